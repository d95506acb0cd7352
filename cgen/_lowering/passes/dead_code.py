"""Removes the lets whose variable nothing reads, unless their value has an effect.

Outside lets there is no dead code: a node that the result does not reach is not in the graph.
"""

from __future__ import annotations

from collections import Counter

from cgen._ir.relay.analysis import free_vars
from cgen._ir.relay.blocks import LetBinding, evaluation_order
from cgen._ir.relay.expr import Expr, Function, Let, Var
from cgen._ir.relay.traversal import post_order, with_children
from cgen._lowering.passes.effects import effectful_nodes, shares_effects


def remove_dead_code(expr: Expr, has_effects: bool, inline_once: bool = False) -> Expr:
    """With `inline_once`, a value without effects also replaces a variable that is read once."""
    if has_effects and shares_effects(expr):
        return expr
    effectful = effectful_nodes(expr) if has_effects else set()
    nodes = post_order(expr)
    lets = [node for node in nodes if isinstance(node, Let)]
    # Inside a function, a value from outside would be computed again on each call.
    functions = [node for node in nodes if isinstance(node, Function)] if inline_once else []
    captured = {variable for function in functions for variable in free_vars(function)}
    optional = {let.var: let.value for let in lets if let.value not in effectful}
    reads = _live_reads(expr, optional)
    rebuilt: dict[Expr, Expr] = {}
    dropped: set[Expr] = set()
    for node in evaluation_order(expr):
        if isinstance(node, LetBinding):
            is_inlined = inline_once and reads[node.var] == 1 and node.var not in captured
            if node.var in optional and (is_inlined or not reads[node.var]):
                dropped.add(node.var)
            rebuilt[node.var] = rebuilt[node.value] if node.var in dropped else node.var
        elif isinstance(node, Let) and node.var in dropped:
            rebuilt[node] = rebuilt[node.body]
        elif node not in rebuilt:
            rebuilt[node] = with_children(node, [rebuilt[child] for child in node.children()])
    return rebuilt[expr]


def _live_reads(expr: Expr, optional: dict[Var, Expr]) -> Counter[Expr]:
    """How often live code reads each node. An optional value lives once its variable is read."""

    def needs(node: Expr) -> list[Expr]:
        if isinstance(node, Let):
            return [node.body] if node.var in optional else [node.value, node.body]
        return [optional[node]] if node in optional else list(node.children())

    return Counter(part for node in post_order(expr, needs) for part in needs(node))
