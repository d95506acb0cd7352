"""Quantization of float32 to bytes that needs no division, and no other float instruction."""

from __future__ import annotations

import math

import numpy as np

from cgen._base.dtypes import Array
from cgen._ir.loops import te, tir
from cgen._ir.ops.checks import require, require_choice, require_dtype
from cgen._ir.ops.integer.output import BYTES, require_clamp, require_within
from cgen._ir.ops.tensor.elementwise import map_elements
from cgen._ir.relay.operator import DType, Operator, Pattern, operator
from cgen._ir.relay.types import TensorType

# Within these, neither a subnormal number nor an overflow comes near a step.
SCALES = (2.0**-60, 2.0**60)

_INFINITY_BITS = 0x7F800000
# A step begins within so many floats of the one nearest to its half.
_NEAR = np.arange(-4, 5, dtype=np.int32)


@operator("integer.quantize", Pattern.ELEMWISE)
class IntegerQuantize(Operator):
    """`round(data / scale) + zero_point`, clamped. The division is that of float32."""

    scale: float
    zero_point: int
    a_min: int
    a_max: int
    out_dtype: DType
    halves_to_even: bool = False
    nan_result: int = 0

    def infer(self, data: TensorType) -> TensorType:
        require_dtype(data, ("float32",))
        require_choice(self.out_dtype, BYTES, "out_dtype")
        require_clamp(self.a_min, self.a_max, self.out_dtype)
        require(self.a_min <= self.zero_point <= self.a_max, "zero_point must lie within the clamp")
        require_within(self.nan_result, self.out_dtype, "nan_result")
        require(SCALES[0] <= self.scale <= SCALES[1], "scale must lie from 2^-60 to 2^60")
        return TensorType(data.shape, self.out_dtype)

    def _steps(self, data: Array) -> Array:
        with np.errstate(all="ignore"):
            ratio = np.asarray(data / np.float32(self.scale), np.float64)
            away = np.trunc(ratio + np.copysign(0.5, ratio))
            return np.asarray(np.rint(ratio) if self.halves_to_even else away)

    def reference(self, data: Array) -> Array:
        stored = (self._steps(data) + self.zero_point).clip(self.a_min, self.a_max)
        return np.where(np.isnan(data), self.nan_result, stored).astype(self.out_dtype)

    def thresholds(self) -> Array:
        """The bits of the least float that gives 1 step, 2 steps, and so on up to the clamp."""
        steps = np.arange(max(self.zero_point - self.a_min, self.a_max - self.zero_point, 1))
        halves = (steps + 0.5).astype(np.float32) * np.float32(self.scale)
        bits = halves.view(np.int32)[:, None] + _NEAR
        passed = self._steps(bits.view(np.float32)) > steps[:, None]
        return np.asarray(bits[steps, passed.argmax(axis=1)])

    def compute(self, data: te.Tensor) -> te.Tensor:
        """A rough quotient from 16 bits of the mantissa says which threshold decides."""
        thresholds = self.thresholds()
        table = te.constant(thresholds, "thresholds")
        fraction, exponent = math.frexp(1 / self.scale)

        def element(value: tir.PrimExpr) -> tir.PrimExpr:
            bits = tir.reinterpret("int32", value)
            magnitude = bits & 0x7FFFFFFF
            capped = tir.min(magnitude, int(thresholds[-1]))
            product = ((capped >> 8) & 0x7FFF | 0x8000) * int(fraction * (1 << 15))
            whole = product >> tir.min(127 + 30 - exponent - (capped >> 23), 31)
            steps = whole + (capped >= table(whole)).astype("int32")
            stored = self.zero_point + tir.Select(bits < 0, -steps, steps)
            if self.zero_point + len(thresholds) > self.a_max:
                stored = tir.min(stored, self.a_max)
            if self.zero_point - len(thresholds) < self.a_min:
                stored = tir.max(stored, self.a_min)
            is_nan = magnitude > _INFINITY_BITS
            return tir.Select(is_nan, self.nan_result, stored).astype(self.out_dtype)

        return map_elements(element, data)
