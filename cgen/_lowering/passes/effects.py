"""Which parts of a program touch references, so that passes keep them and their order."""

from __future__ import annotations

from cgen._ir.relay.adt import Constructor
from cgen._ir.relay.expr import Call, Expr, Function, RefCreate, RefRead, RefWrite
from cgen._ir.relay.module import IRModule
from cgen._ir.relay.traversal import post_order, use_counts

_REFERENCES = (RefCreate, RefRead, RefWrite)


def has_references(module: IRModule) -> bool:
    functions = module.relay_functions().values()
    return any(isinstance(node, _REFERENCES) for each in functions for node in post_order(each))


def effectful_nodes(expr: Expr) -> set[Expr]:
    """The nodes whose evaluation may touch a reference. Making a closure runs none of it."""
    found: set[Expr] = set()
    for node in post_order(expr):
        is_call = isinstance(node, Call) and node.operator is None
        runs_code = is_call and not isinstance(node.children()[0], Constructor)
        inherits = not isinstance(node, Function) and not found.isdisjoint(node.children())
        if runs_code or inherits or isinstance(node, _REFERENCES):
            found.add(node)
    return found


def shares_effects(expr: Expr) -> bool:
    """Whether an effect has several users. It happens at the first, so none of them may go."""
    uses = use_counts(expr)
    return any(uses[node] > 1 for node in effectful_nodes(expr))
