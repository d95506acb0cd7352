"""From tensors to a `PrimFunc`. Loops are the compiler's job, so a schedule only names results."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NoReturn

from cgen._base.errors import Error
from cgen._ir.loops.expr import Var
from cgen._ir.loops.lowering import lowered
from cgen._ir.loops.nodes import Buffer
from cgen._ir.loops.stmt import PrimFunc
from cgen._ir.loops.tensor import Operation, PlaceholderOp, Tensor

Argument = Tensor | Buffer | Var


class Schedule:
    def __init__(self, ops: Operation | Sequence[Operation]) -> None:
        self.outputs = list(ops) if isinstance(ops, Sequence) else [ops]
        if not all(isinstance(op, Operation) for op in self.outputs):
            raise Error("a schedule is made from operations", remedy="Pass tensor.op.")

    def normalize(self) -> Schedule:
        return self

    def __getitem__(self, stage: object) -> NoReturn:
        remedy = "Remove the scheduling calls: cgen inlines, splits and unrolls by itself."
        raise Error("there is no scheduling language", remedy=remedy)


def create_schedule(ops: Operation | Sequence[Operation]) -> Schedule:
    return Schedule(ops)


def create_prim_func(ops: Sequence[Argument], index_dtype_override: None = None) -> PrimFunc:
    """The function of these arguments: it reads the placeholders and computes the other tensors."""
    return function_of(ops, {})


def function_of(arguments: Sequence[Argument], binds: Mapping[Tensor, Buffer]) -> PrimFunc:
    tensors = [each for each in arguments if isinstance(each, Tensor)]
    if len(set(tensors)) < len(tensors):
        raise Error("a tensor is given twice as an argument")
    buffers = {each: Buffer(each.shape, each.dtype, each.name) for each in tensors} | dict(binds)
    given = [each for each in buffers if isinstance(each.op, PlaceholderOp)]
    results = [each for each in buffers if not isinstance(each.op, PlaceholderOp)]
    params = [buffers[each] if isinstance(each, Tensor) else each for each in arguments]
    return PrimFunc(params, lowered(buffers, given, results))
