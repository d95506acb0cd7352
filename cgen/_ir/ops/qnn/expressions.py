"""Relay's quantized arithmetic as tensor expressions, without floating point.

Parameters are arrays that broadcast against the data: one number, or a vector along one axis.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from cgen._base.dtypes import Array, Shape, integer_range
from cgen._ir.loops import te, tir
from cgen._ir.ops.nn.stages import clamped
from cgen._ir.ops.qnn.arithmetic import multipliers_and_shifts
from cgen._ir.ops.tensor.elementwise import Index


def parameter(values: Array, index: Index, name: str) -> tir.PrimExpr:
    """The value for the element at `index`: a literal if all are alike, otherwise from a table."""
    if len(np.unique(values)) <= 1:
        return tir.const(values.flat[0].item() if values.size else 0, values.dtype.name)
    return te.constant(values.ravel(), name)[index[int(np.argmax(values.shape)) - values.ndim]]


def scale(
    value: tir.PrimExpr, factors: Array, index: Index, rounding: str = "UPWARD"
) -> tir.PrimExpr:
    """An int32 value times its real factor. A left shift shortens the right shift instead."""
    if np.all(factors == 1):
        return value
    multipliers, shifts = multipliers_and_shifts(factors)
    right = parameter(np.asarray(31 - shifts, np.uint8), index, "shifts").astype("int64")
    product = value.astype("int64") * parameter(multipliers, index, "multipliers").astype("int64")
    half = tir.const(1, "int64") << (right - 1)
    if rounding == "TONEAREST":
        half -= (value < 0).astype("int64")
    return ((product + half) >> right).astype("int32")


def saturate(value: tir.PrimExpr, dtype: str) -> tir.PrimExpr:
    """An int32 value clamped to an integer type, and converted to it."""
    low, high = integer_range(dtype)
    int32_low, int32_high = integer_range("int32")
    if low > int32_low:
        value = clamped(value, low, min(high, int32_high))
    return value.astype(dtype)


def center(value: tir.PrimExpr, zero_point: Array, index: Index) -> tir.PrimExpr:
    return value.astype("int32") - parameter(zero_point, index, "zero_points")


@dataclass(frozen=True)
class Rescaled:
    """A tensor seen in another scale and zero point, as int32."""

    tensor: te.Tensor
    factors: Array
    zero_point: Array
    output_zero: Array
    rounding: str = "UPWARD"
    dtype: str = "int32"

    @property
    def concrete_shape(self) -> Shape:
        return self.tensor.concrete_shape

    def __getitem__(self, index: tuple[Any, ...]) -> tir.PrimExpr:
        if np.all(self.factors == 1):
            offsets = np.asarray(np.subtract(self.zero_point, self.output_zero), np.int32)
            return center(self.tensor[index], offsets, index)
        centered = center(self.tensor[index], self.zero_point, index)
        return scale(centered, self.factors, index, self.rounding) + int(self.output_zero.item())
