"""Integer operators that work element by element."""

from __future__ import annotations

import numpy as np

from cgen._base.dtypes import Array, integer_range
from cgen._ir.loops import te, tir
from cgen._ir.ops.checks import require, require_dtype, require_shape
from cgen._ir.ops.integer import arithmetic, expressions
from cgen._ir.ops.integer.arithmetic import UNIT_MULTIPLIER, UNIT_SHIFT, widen
from cgen._ir.ops.integer.expressions import int32
from cgen._ir.ops.integer.output import BYTES, STORED, OneFactor, require_operand
from cgen._ir.ops.shapes import broadcast_shapes
from cgen._ir.ops.tensor.elementwise import map_elements
from cgen._ir.relay.operator import Ints, Operator, Pattern, operator
from cgen._ir.relay.types import TensorType


@operator("integer.requantize", Pattern.ELEMWISE)
class IntegerRequantize(OneFactor):
    input_zero_point: int = 0

    def infer(self, data: TensorType) -> TensorType:
        require_operand(data, self.input_zero_point, STORED)
        return self.result_type(data.shape)

    def reference(self, data: Array) -> Array:
        steps = arithmetic.wrap(widen(data) - self.input_zero_point)
        return self.stored(steps, self.multiplier, self.shift)

    def compute(self, data: te.Tensor) -> te.Tensor:
        def element(value: tir.PrimExpr) -> tir.PrimExpr:
            return self.store(int32(value) - self.input_zero_point, self.multiplier, self.shift)

        return map_elements(element, data)


@operator("integer.lookup", Pattern.INJECTIVE)
class IntegerLookup(Operator):
    """`table[data - lowest]`, where `lowest` is the lowest value of the data's 8-bit type."""

    def infer(self, data: TensorType, table: TensorType) -> TensorType:
        require_dtype(data, BYTES)
        require_shape(table, (256,), "the table")
        return TensorType(data.shape, table.dtype)

    def reference(self, data: Array, table: Array) -> Array:
        return np.asarray(table[widen(data) - np.iinfo(data.dtype).min])

    def compute(self, data: te.Tensor, table: te.Tensor) -> te.Tensor:
        lowest, _ = integer_range(data.dtype)
        return map_elements(lambda value: table(int32(value) - lowest), data)


class _Binary(OneFactor):
    """Two operands that broadcast, each less its zero point."""

    input_zero_points: Ints = (0, 0)

    def infer(self, a: TensorType, b: TensorType) -> TensorType:
        require(len(self.input_zero_points) == 2, "input_zero_points needs two numbers")
        for operand, zero_point in zip((a, b), self.input_zero_points):
            require_operand(operand, zero_point, STORED)
        return self.result_type(broadcast_shapes(a.shape, b.shape))

    def reference(self, a: Array, b: Array) -> Array:
        first, second = (widen(x) - zero for x, zero in zip((a, b), self.input_zero_points))
        combined = arithmetic.wrap(self.combined(first, second))
        return self.stored(combined, self.multiplier, self.shift)

    def compute(self, a: te.Tensor, b: te.Tensor) -> te.Tensor:
        def element(*values: tir.PrimExpr) -> tir.PrimExpr:
            first, second = (int32(x) - zero for x, zero in zip(values, self.input_zero_points))
            return self.store(self.combine(first, second), self.multiplier, self.shift)

        return map_elements(element, a, b)

    def combined(self, first: Array, second: Array) -> Array:
        raise NotImplementedError

    def combine(self, first: tir.PrimExpr, second: tir.PrimExpr) -> tir.PrimExpr:
        raise NotImplementedError


@operator("integer.add", Pattern.BROADCAST)
class IntegerAdd(_Binary):
    """Each operand is shifted left and multiplied by its own factor before the sum."""

    left_shift: int = 0
    input_multipliers: Ints = (UNIT_MULTIPLIER, UNIT_MULTIPLIER)
    input_shifts: Ints = (UNIT_SHIFT, UNIT_SHIFT)
    subtract: bool = False

    def infer(self, a: TensorType, b: TensorType) -> TensorType:
        require(0 <= self.left_shift < 31, "left_shift must lie from 0 to 30")
        require(
            len(self.input_multipliers) == len(self.input_shifts) == 2,
            "input_multipliers and input_shifts need two numbers each",
        )
        self.require_factor(np.array(self.input_multipliers), np.array(self.input_shifts))
        return super().infer(a, b)

    def combined(self, first: Array, second: Array) -> Array:
        first, second = (
            arithmetic.rescale(arithmetic.wrap(steps << self.left_shift), m, e, self.rounding)
            for steps, m, e in zip((first, second), self.input_multipliers, self.input_shifts)
        )
        return first - second if self.subtract else first + second

    def combine(self, first: tir.PrimExpr, second: tir.PrimExpr) -> tir.PrimExpr:
        factors = zip((first, second), self.input_multipliers, self.input_shifts)
        first, second = (
            expressions.rescale(steps << self.left_shift, multiplier, shift, self.rounding)
            for steps, multiplier, shift in factors
        )
        return first - second if self.subtract else first + second


@operator("integer.multiply", Pattern.BROADCAST)
class IntegerMultiply(_Binary):
    def combined(self, first: Array, second: Array) -> Array:
        return np.asarray(first * second)

    def combine(self, first: tir.PrimExpr, second: tir.PrimExpr) -> tir.PrimExpr:
        return first * second
