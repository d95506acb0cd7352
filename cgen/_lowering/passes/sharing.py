"""Common subexpression elimination: equal operators on the same operands become one node."""

from __future__ import annotations

from collections.abc import Callable, Hashable

from cgen._ir.relay.expr import Constant, Expr, Tuple, TupleGetItem
from cgen._ir.relay.operator import Operator
from cgen._lowering.passes.rewriting import Graph, apply_rules, rule

# Constants up to this size are compared by value, larger ones by identity.
_COMPARED_BYTES = 1024


def share_common(expr: Expr, skip: Callable[[Expr], bool] | None = None) -> Expr:
    """Calls without operands cost nothing to repeat, and stay apart like those to `skip`."""
    first: dict[Hashable, Expr] = {}

    @rule(Operator, TupleGetItem, any_shape=True)
    def reuse(node: Expr, op: Operator | None, graph: Graph) -> Expr | None:
        if not node.children() or (skip and skip(node)):
            return None
        action = node.index if isinstance(node, TupleGetItem) else op
        earlier = first.setdefault((action, *map(_key, node.children())), node)
        return None if earlier is node else earlier

    return apply_rules(expr, [reuse])


def _key(operand: Expr) -> Hashable:
    if isinstance(operand, Constant) and operand.array.nbytes <= _COMPARED_BYTES:
        return operand.array.dtype.name, operand.array.shape, operand.array.tobytes()
    return tuple(map(_key, operand.fields)) if isinstance(operand, Tuple) else operand
