"""Relay's quantized arithmetic on arrays, which the references and compile-time tables use.

A real factor is `multiplier * 2**(shift - 31)`. A product with it is rounded once: halves go up
under UPWARD, and away from zero under TONEAREST. Everything else wraps around in int32.
"""

from __future__ import annotations

import numpy as np

from cgen._base.dtypes import Array, integer_range
from cgen._ir.ops.checks import require
from cgen._ir.ops.integer.arithmetic import round_away, split_factor

# From this factor on, all but the smallest few int32 overflow.
_FACTOR_LIMIT = 1 << 29


def multiplier_and_shift(factor: float) -> tuple[int, int]:
    """A real factor in fixed point. The multiplier is 0, or its magnitude is 2**30 or more."""
    require(
        abs(factor) < _FACTOR_LIMIT,
        f"a factor of {factor:g} between quantized values does not fit in 32 bits",
        "Check the scales.",
    )
    multiplier, shift = split_factor(abs(factor))
    return (-multiplier if factor < 0 else multiplier), shift


def multipliers_and_shifts(factors: Array) -> tuple[Array, Array]:
    """`multiplier_and_shift` of each element, as two int32 arrays of the same shape."""
    pairs = np.array([multiplier_and_shift(float(f)) for f in factors.flat], np.int32)
    pairs = pairs.reshape(*factors.shape, 2)
    return pairs[..., 0], pairs[..., 1]


def scale_ratio(input_scale: Array, output_scale: Array) -> Array:
    """The factors of a requantization: float32 scales, divided in float64."""
    require(
        np.all(input_scale >= 0) and np.all(output_scale > 0),
        "a scale is negative or not a number, or the output's scale is zero",
    )
    return np.asarray(input_scale.astype(np.float64) / output_scale.astype(np.float64).item())


def scaled(values: Array, factors: Array, rounding: str = "UPWARD") -> Array:
    """int32 values times real factors, in fixed point."""
    multipliers, shifts = (part.astype(np.int64) for part in multipliers_and_shifts(factors))
    products = (values.astype(np.int64) << np.maximum(shifts, 0)) * multipliers
    right = 31 + np.maximum(-shifts, 0)
    halves = (1 << (right - 1)) - ((values < 0) & (rounding == "TONEAREST"))
    return np.asarray((products + halves) >> right).astype(np.int32)


def saturated(values: Array, dtype: str) -> Array:
    return np.asarray(np.clip(values.astype(np.int64), *integer_range(dtype))).astype(dtype)


def requantized(
    values: Array, factors: Array, zero_point: Array, output_zero: Array, rounding: str = "UPWARD"
) -> Array:
    """The values in another scale and zero point, as int32. The arguments broadcast."""
    centered = np.asarray(np.subtract(values.astype(np.int32), zero_point))
    return np.asarray(np.add(scaled(centered, factors, rounding), output_zero.reshape(())))


def quantized(values: Array, scale: Array, zero_point: Array, dtype: str) -> Array:
    """float32 values as integers. Not-a-number gives 0."""
    with np.errstate(all="ignore"):
        steps = round_away(values / scale) + zero_point.astype(np.float32)
    bounded = np.clip(np.nan_to_num(steps).astype(np.float64), *integer_range(dtype))
    return np.asarray(bounded).astype(dtype)


def dequantized(values: Array, scale: Array, zero_point: Array) -> Array:
    return np.asarray(np.subtract(values.astype(np.int32), zero_point).astype(np.float32) * scale)
