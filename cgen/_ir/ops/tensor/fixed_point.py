"""Multiplication of int32 by `multiplier * 2**(shift - 31)`.

The product has 64 bits and is rounded once, halves upward. The result wraps into 32 bits.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from cgen._base.dtypes import Array, integer_range
from cgen._ir.loops import te, tir
from cgen._ir.ops.checks import require, require_dtype, require_shape
from cgen._ir.ops.shapes import normalize_axes
from cgen._ir.ops.tensor.elementwise import UnaryOperator
from cgen._ir.relay.operator import Ints, Operator, Pattern, operator
from cgen._ir.relay.types import TensorType

FRACTION_BITS = 31
# Any longer shift to the right also gives zero.
LONGEST_SHIFT = 32


def _scaled_array(data: Array, multiplier: Any, left: Any, right: Any) -> Array:
    with np.errstate(over="ignore"):
        product = data.astype(np.int64) * multiplier * np.power(np.int64(2), left)
        halves = product // np.power(np.int64(2), right + FRACTION_BITS - 1)
        return np.asarray((halves + 1) // 2).astype(np.int32)


def _scaled_element(
    x: tir.PrimExpr, multiplier: tir.PrimExpr, left: tir.PrimExpr, right: tir.PrimExpr
) -> tir.PrimExpr:
    product = (x.astype("int64") * multiplier.astype("int64")) << left.astype("int64")
    dropped = (right + FRACTION_BITS).astype("int64")
    half = tir.const(1, "int64") << (dropped - 1)
    return ((product + half) >> dropped).astype("int32")


@operator("fixed_point_multiply", Pattern.ELEMWISE)
class FixedPointMultiply(UnaryOperator):
    multiplier: int
    shift: int

    dtypes = ("int32",)

    def factor(self) -> tuple[int, int, int]:
        """The multiplier, the left shift and the right shift."""
        return self.multiplier, max(self.shift, 0), min(max(-self.shift, 0), LONGEST_SHIFT)

    def infer(self, data: TensorType) -> TensorType:
        lowest, highest = integer_range("int32")
        require(lowest <= self.multiplier <= highest, f"multiplier {self.multiplier} is no int32")
        require(self.shift <= LONGEST_SHIFT, f"shift {self.shift} is above {LONGEST_SHIFT}")
        return super().infer(data)

    def on_arrays(self, x: Array) -> Array:
        return _scaled_array(x, *self.factor())

    def on_elements(self, x: tir.PrimExpr) -> tir.PrimExpr:
        return _scaled_element(x, *(tir.const(part, "int32") for part in self.factor()))


@operator("fixed_point_multiply_per_axis", Pattern.BROADCAST)
class FixedPointMultiplyPerAxis(Operator):
    """The factor varies along `axes`. As in TVM, the right shift applies whatever its flag says."""

    is_lshift_required: bool = False
    is_rshift_required: bool = False
    axes: Ints

    def infer(
        self, data: TensorType, multiplier: TensorType, lshift: TensorType, rshift: TensorType
    ) -> TensorType:
        require_dtype(data, ["int32"])
        shape = [data.shape[axis] for axis in normalize_axes(self.axes, data.rank)]
        parts = {"the multiplier": multiplier, "the left shift": lshift, "the right shift": rshift}
        for what, part in parts.items():
            require_dtype(part, ["int32"], what)
            require_shape(part, shape, what)
        return data

    def reference(self, data: Array, multiplier: Array, lshift: Array, rshift: Array) -> Array:
        last = range(-len(self.axes), 0)
        left, right = np.clip([lshift, rshift], 0, LONGEST_SHIFT).astype(np.int64)
        moved = np.moveaxis(data, self.axes, last)
        scaled = _scaled_array(moved, multiplier, left * self.is_lshift_required, right)
        return np.moveaxis(scaled, last, self.axes)

    def compute(
        self, data: te.Tensor, multiplier: te.Tensor, lshift: te.Tensor, rshift: te.Tensor
    ) -> te.Tensor:
        def element(*index: tir.PrimExpr) -> tir.PrimExpr:
            channel = tuple(index[axis] for axis in self.axes)
            left, right = (tir.max(tir.min(x[channel], LONGEST_SHIFT), 0) for x in (lshift, rshift))
            if not self.is_lshift_required:
                left = tir.const(0, "int32")
            return _scaled_element(data[index], multiplier[channel], left, right)

        return te.compute(data.concrete_shape, element)
