"""Gathers a float32 softmax or normalization along the last axis into one layer.

However a model spells it, it is reductions of each row, and arithmetic on elements and on what
the reductions gave. Such a layer can finish one row before it begins the next.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

from cgen._base.dtypes import Shape
from cgen._ir.ops import nn, tensor
from cgen._ir.ops.nn.softmax import ExactSoftmax
from cgen._ir.ops.tensor.elementwise import Elementwise
from cgen._ir.relay.expr import Constant, Expr
from cgen._ir.relay.traversal import users_of
from cgen._lowering.passes.building import call_of, dtype_of, operator_of, shape_of, size_of
from cgen._lowering.passes.fusion import MAX_GROUP, MAX_OPERANDS

# The operators that a formula computes element by element.
ARITHMETIC = (Elementwise, tensor.Where, nn.Relu, nn.LeakyRelu)


def reduces_rows(node: Expr) -> bool:
    """Whether it is a softmax along the last axis, or a statistic of it that keeps the axis."""
    if not (call := call_of(node, ExactSoftmax, tensor.Sum, tensor.Mean, tensor.Variance)):
        return False
    op, rank = operator_of(call), len(shape_of(call.args[0]))
    if isinstance(op, ExactSoftmax):
        return bool(op.axis % rank == rank - 1)
    return bool(op.keepdims and tuple(op.reduced_axes(rank)) == (rank - 1,))


def row_groups(order: Sequence[Expr], taken: Iterable[Expr]) -> Iterator[list[Expr]]:
    """Each has its result first, and none of the nodes that are `taken`."""
    if not any(map(reduces_rows, order)):
        return
    users = users_of(order[-1])
    free = {node: place for place, node in enumerate(order) if _is_float_work(node)}
    for node in taken:
        free.pop(node, None)
    for root in reversed(order):
        if root in free and dtype_of(root) == "float32" and _fits(root, shape_of(root)):
            group = _grown(root, free, users)
            if any(map(reduces_rows, group)):
                for node in group:
                    del free[node]
                yield group


def _is_float_work(node: Expr) -> bool:
    is_known = reduces_rows(node) or call_of(node, *ARITHMETIC)
    if not is_known or call_of(node, tensor.StopFusion) or not size_of(node):
        return False
    return {dtype_of(each) for each in (node, *node.children())} <= {"float32", "bool"}


def _fits(node: Expr, shape: Shape) -> bool:
    """Whether it has a value for each element of `shape`, or one for each row."""
    if reduces_rows(node):
        return shape_of(node.children()[0]) == shape and shape[-1] > 1
    return shape_of(node) in (shape, (*shape[:-1], 1))


def _grown(root: Expr, free: dict[Expr, int], users: dict[Expr, list[Expr]]) -> list[Expr]:
    def with_operands_of(node: Expr) -> set[Expr]:
        tensors = (x for x in node.children() if not isinstance(x, Constant) or size_of(x) > 1)
        return (operands - {node}).union(tensors)

    group, operands = [root], set[Expr]()
    operands = with_operands_of(root)
    while len(group) < MAX_GROUP:
        joining = [
            node
            for node in operands & free.keys()
            if set(users[node]).issubset(group)
            and _fits(node, shape_of(root))
            and len(with_operands_of(node)) <= MAX_OPERANDS
        ]
        if not joining:
            break
        group.append(max(joining, key=free.__getitem__))
        operands = with_operands_of(group[-1])
    return group
