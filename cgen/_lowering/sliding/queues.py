"""The Relay for a tensor of state that slides along an axis, and how to know it again."""

from __future__ import annotations

from typing import NamedTuple

from cgen._ir.ops import tensor
from cgen._ir.relay.expr import Expr, Tuple, Var
from cgen._lowering.passes.building import build, call_of, operator_of, rank_of, shape_of


class Queue(NamedTuple):
    before: Var
    newest: Expr
    axis: int

    def after(self) -> Expr:
        """It is a layer of its own that copies, which the planner can then run in place."""
        length, hop = (shape_of(each)[self.axis] for each in (self.before, self.newest))
        staying = sliced(self.before, self.axis, range(hop, length))
        return joined([staying, build(tensor.StopFusion(), self.newest)], self.axis)


def queue_of(after: Expr) -> Queue | None:
    """Undoes `Queue.after`."""
    join = call_of(after, tensor.Concatenate)
    parts = join.args[0].children() if join and isinstance(join.args[0], Tuple) else ()
    if len(parts) != 2 or not call_of(parts[1], tensor.StopFusion):
        return None
    staying = call_of(parts[0], tensor.StridedSlice)
    before = staying.args[0] if staying else None
    if not isinstance(before, Var) or before.checked_type != after.checked_type:
        return None
    queue = Queue(before, parts[1].children()[0], operator_of(after).axis % rank_of(after))
    is_same = operator_of(queue.after().children()[0].children()[0]) == operator_of(parts[0])
    return queue if is_same else None


def sliced(node: Expr, axis: int, rows: range) -> Expr:
    if len(rows) == shape_of(node)[axis]:
        return node
    part = tensor.StridedSlice(begin=(rows.start,), end=(rows.stop,), strides=(1,), axes=(axis,))
    return build(part, node)


def joined(parts: list[Expr], axis: int) -> Expr:
    return parts[0] if len(parts) == 1 else build(tensor.Concatenate(axis=axis), Tuple(parts))
