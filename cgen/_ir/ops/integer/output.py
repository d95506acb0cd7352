"""How an integer layer stores its sums: rescale, add the zero point, clamp."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from cgen._base.dtypes import Array, integer_range
from cgen._ir.loops import te, tir
from cgen._ir.ops.checks import require, require_choice, require_dtype
from cgen._ir.ops.integer import arithmetic, expressions
from cgen._ir.ops.integer.arithmetic import ROUNDINGS, UNIT_MULTIPLIER, UNIT_SHIFT, Numbers
from cgen._ir.ops.integer.expressions import Number
from cgen._ir.ops.shapes import Dim
from cgen._ir.relay.operator import DType, Operator
from cgen._ir.relay.types import TensorType

BYTES = ("int8", "uint8")
NARROW = (*BYTES, "int16")
STORED = (*NARROW, "uint16", "int32")


def require_operand(tensor: TensorType, zero_point: int, dtypes: tuple[str, ...]) -> None:
    require_dtype(tensor, dtypes)
    require_within(zero_point, tensor.dtype, "an input zero point")


def require_within(value: int, dtype: str, what: str) -> None:
    low, high = integer_range(dtype)
    require(low <= value <= high, f"{what} must lie within {dtype}, but it is {value}")


def require_clamp(low: int, high: int, dtype: str) -> None:
    require_within(low, dtype, "a_min")
    require_within(high, dtype, "a_max")
    require(low <= high, f"a_min, {low}, is above a_max, {high}")


def clamp_within(value: tir.PrimExpr, low: int, high: int, dtype: str) -> tir.PrimExpr:
    """An int32 value, clamped and cast."""
    if (low, high) != integer_range("int32"):
        value = expressions.clamp(value, low, high)
    return value.astype(dtype)


class Requantized(Operator):
    """The clamp applies after the zero point. Sums wrap at 32 bits unless the rounding is wide."""

    output_zero_point: int = 0
    a_min: int
    a_max: int
    out_dtype: DType
    rounding: str = "double"

    def result_type(self, shape: Iterable[Dim]) -> TensorType:
        require_choice(self.out_dtype, STORED, "out_dtype")
        require_choice(self.rounding, ROUNDINGS, "rounding")
        require_within(self.output_zero_point, "int32", "output_zero_point")
        require_clamp(self.a_min, self.a_max, self.out_dtype)
        return TensorType(shape, self.out_dtype)

    def require_factor(self, multiplier: Numbers, shift: Numbers) -> None:
        multipliers, shifts = np.asarray(multiplier), np.asarray(shift)
        most = 14 if self.rounding == "wide" else 31
        fits = np.all((multipliers >= 0) & (multipliers < 2**31))
        require(fits, "a multiplier must lie from 0 to 2^31 - 1")
        require(np.all((shifts >= -31) & (shifts <= most)), f"a shift must lie from -31 to {most}")

    def stored(self, sums: Array, multiplier: Numbers, shift: Numbers) -> Array:
        self.require_factor(multiplier, shift)
        scaled = arithmetic.rescale(sums, multiplier, shift, self.rounding)
        moved = arithmetic.wrap(scaled + self.output_zero_point)
        return np.asarray(moved.clip(self.a_min, self.a_max)).astype(self.out_dtype)

    def store(
        self, total: tir.PrimExpr, multiplier: Number, shift: Number, may_grow: bool = True
    ) -> tir.PrimExpr:
        scaled = expressions.rescale(total, multiplier, shift, self.rounding, may_grow)
        return clamp_within(scaled + self.output_zero_point, self.a_min, self.a_max, self.out_dtype)

    def sum_dtype(self, terms: int, *factors: te.Tensor) -> str:
        """The narrowest type that gives the right sum of products of these tensors' elements."""
        bound = terms
        for tensor in factors:
            low, high = integer_range(tensor.dtype)
            bound *= high - low
        return "int64" if self.rounding == "wide" and bound >= 2**31 else "int32"


class OneFactor(Requantized):
    """A layer with one factor for all its elements. The default is exactly 1."""

    multiplier: int = UNIT_MULTIPLIER
    shift: int = UNIT_SHIFT

    def result_type(self, shape: Iterable[Dim]) -> TensorType:
        self.require_factor(self.multiplier, self.shift)
        return super().result_type(shape)
