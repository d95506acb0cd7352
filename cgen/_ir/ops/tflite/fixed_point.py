"""Steps of gemmlowp's fixed-point functions on int32, from which the importer composes the rest."""

from __future__ import annotations

import numpy as np

from cgen._base.dtypes import Array
from cgen._ir.loops import te, tir
from cgen._ir.ops.checks import require_dtype
from cgen._ir.ops.integer import arithmetic, expressions
from cgen._ir.ops.integer.arithmetic import widen
from cgen._ir.ops.shapes import broadcast_shapes
from cgen._ir.ops.tensor.elementwise import map_elements
from cgen._ir.relay.operator import Operator, Pattern, operator
from cgen._ir.relay.types import TensorType


@operator("tflite.rescale", Pattern.BROADCAST)
class TfliteRescale(Operator):
    """The "double" rounding of `data * multiplier * 2^(shift - 31)`. All three broadcast.

    A shift below -31 gives 0, and one above 31 counts as 31.
    """

    def infer(self, data: TensorType, multiplier: TensorType, shift: TensorType) -> TensorType:
        for operand in (data, multiplier, shift):
            require_dtype(operand, ("int32",), "each operand")
        return TensorType(broadcast_shapes(data.shape, multiplier.shape, shift.shape), "int32")

    def reference(self, data: Array, multiplier: Array, shift: Array) -> Array:
        scaled = arithmetic.rescale(data, multiplier, np.clip(shift, -31, 31))
        return np.where(shift < -31, 0, scaled).astype(np.int32)

    def compute(self, data: te.Tensor, multiplier: te.Tensor, shift: te.Tensor) -> te.Tensor:
        def element(value: tir.PrimExpr, factor: tir.PrimExpr, bits: tir.PrimExpr) -> tir.PrimExpr:
            scaled = expressions.rescale(value, factor, expressions.clamp(bits, -31, 31), "double")
            return tir.Select(bits < -31, expressions.int32(0), scaled)

        return map_elements(element, data, multiplier, shift)


class _OfInt32(Operator):
    def infer(self, data: TensorType) -> TensorType:
        require_dtype(data, ("int32",))
        return data


@operator("tflite.leading_zeros", Pattern.ELEMWISE)
class LeadingZeros(_OfInt32):
    def reference(self, data: Array) -> Array:
        return np.asarray(32 - arithmetic.bit_length(widen(data) % 2**32)).astype(np.int32)

    def compute(self, data: te.Tensor) -> te.Tensor:
        return map_elements(te.clz, data)


@operator("tflite.reciprocal", Pattern.ELEMWISE)
class Reciprocal(_OfInt32):
    """`1 / (1 + x)`, where both are fractions of 2^31. A negative `x` counts as 0."""

    def reference(self, data: Array) -> Array:
        half = arithmetic.half_reciprocal(np.maximum(widen(data), 0))
        return arithmetic.saturate(widen(2 * half)).astype(np.int32)

    def compute(self, data: te.Tensor) -> te.Tensor:
        return map_elements(lambda value: expressions.reciprocal(te.max(value, 0)), data)
