"""Reading and replacing a block whose position is known only at run time.

The position is moved as far as is needed to keep the block inside the data.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from cgen._base.dtypes import Array, Shape
from cgen._ir.loops import te, tir
from cgen._ir.ops import checks
from cgen._ir.ops.integer.expressions import clamp, int32
from cgen._ir.ops.shapes import shape_text
from cgen._ir.relay.operator import Ints, Operator, Pattern, operator
from cgen._ir.relay.types import TensorType


def _require_block(data: TensorType, begin: TensorType, size: Shape) -> None:
    shape = checks.fixed_shape(data)
    checks.require_dtype(begin, ("int32", "int64"), "the position")
    checks.require_shape(begin, (data.rank,), "the position")
    checks.require(
        len(size) == len(shape) and all(0 <= part <= whole for part, whole in zip(size, shape)),
        f"a block of {shape_text(size)} does not fit in {shape_text(shape)}",
    )


def _block(data: Array, begin: Array, size: Sequence[int]) -> tuple[slice, ...]:
    room = (whole - part for whole, part in zip(data.shape, size))
    starts = (min(max(start, 0), most) for start, most in zip(begin.tolist(), room))
    return tuple(slice(start, start + part) for start, part in zip(starts, size))


def _starts(data: te.Tensor, begin: te.Tensor, size: Sequence[int]) -> list[tir.PrimExpr]:
    return [
        int32(clamp(begin(axis), 0, whole - part) if part < whole else 0)
        for axis, (whole, part) in enumerate(zip(data.concrete_shape, size))
    ]


@operator("tflite.dynamic_slice", Pattern.INJECTIVE)
class DynamicSlice(Operator):
    size: Ints

    def infer(self, data: TensorType, begin: TensorType) -> TensorType:
        _require_block(data, begin, self.size)
        return TensorType(self.size, data.dtype)

    def reference(self, data: Array, begin: Array) -> Array:
        return np.asarray(data[_block(data, begin, self.size)])

    def compute(self, data: te.Tensor, begin: te.Tensor) -> te.Tensor:
        starts = _starts(data, begin, self.size)
        return te.compute(self.size, lambda *index: data(*map(tir.add, starts, index)), "block")


# Left unfused, it has a kernel that touches only the block.
@operator("tflite.dynamic_update_slice", Pattern.OPAQUE)
class DynamicUpdateSlice(Operator):
    def infer(self, data: TensorType, update: TensorType, begin: TensorType) -> TensorType:
        checks.same_dtype(data, update)
        _require_block(data, begin, checks.fixed_shape(update, "the update"))
        return data

    def reference(self, data: Array, update: Array, begin: Array) -> Array:
        result = data.copy()
        result[_block(data, begin, update.shape)] = update
        return result

    def compute(self, data: te.Tensor, update: te.Tensor, begin: te.Tensor) -> te.Tensor:
        size = update.concrete_shape
        starts = _starts(data, begin, size)

        def element(*index: tir.Var) -> tir.PrimExpr:
            within = [at - start for at, start in zip(index, starts)]
            partial = zip(within, size, data.concrete_shape)
            inside = [te.all(at >= 0, at < part) for at, part, whole in partial if part < whole]
            return te.if_then_else(te.all(*inside), update(*within), data(*index))

        return te.compute(data.shape, element, "updated")
