"""Fixed-point arithmetic in numpy, for references and for tables. Arrays are int64.

A factor is a multiplier `M` and a shift `e`, and stands for `M * 2^(e - 31)`. Multiplying an int32
by it can round in four ways, and the result always wraps to int32:

- "double", TFLite's: the product to 32 bits, halves up, and a right shift, halves away from zero.
  A left shift comes before the product and can wrap.
- "wide", TFLite's for 64-bit values: `M` is rounded to 15 bits, the product once, halves up.
- "upward" and "tonearest", Relay's: once, halves up or away from zero.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from cgen._base.dtypes import Array
from cgen._ir.ops.checks import require

ROUNDINGS = ("double", "wide", "upward", "tonearest")
# The multiplier and shift that multiply by 1.
UNIT_MULTIPLIER, UNIT_SHIFT = 1 << 30, 1

Numbers = Array | int

# exp(-2^j) for j from -2, and exp(-1/8), all times 2^31.
_EXP_OF_POWERS = (1672461947, 1302514674, 790015084, 290630308, 39332535, 720401, 242)
_EXP_OF_EIGHTH = 1895147668
# Newton's method for 1 / d starts from 48/17 - 32/17 * d. These are times 2^29.
NEWTON_START, NEWTON_SLOPE = 1515870810, -1010580540
# The sum of so many of a softmax's exponentials can pass the range of int32.
SOFTMAX_SATURATES_FROM = 4096


def split_factor(real: float) -> tuple[int, int]:
    """The multiplier and shift nearest to a real factor. Below 2^-32 it is 0."""
    require(0 <= real <= 2**31 - 1, f"its scales give the factor {real:g}, which is out of range")
    fraction, shift = math.frexp(real)
    multiplier = math.floor(fraction * 2**31 + 0.5)
    if multiplier == 2**31:
        multiplier, shift = multiplier // 2, shift + 1
    return (multiplier, shift) if shift >= -31 else (0, 0)


def round_away(values: Any) -> Any:
    """Round floats to whole numbers of the same type. Halves go away from zero."""
    whole = np.trunc(values)
    return whole + np.sign(values) * (abs(values - whole) >= 0.5)


def widen(values: Numbers) -> Array:
    return np.asarray(values).astype(np.int64)


def wrap(values: Numbers) -> Array:
    """What is left of the values in an int32."""
    return widen(widen(values).astype(np.int32))


def saturate(values: Array) -> Array:
    return np.asarray(values.clip(-(2**31), 2**31 - 1))


def high_product(first: Numbers, second: Numbers) -> Array:
    """`first * second / 2^31`. Halves go up."""
    return widen((widen(first) * widen(second) + 2**30) >> 31)


def round_shift(values: Array, bits: Numbers) -> Array:
    """`values / 2^bits`. Halves go away from zero."""
    return widen(np.sign(values) * ((abs(values) + (widen(1) << bits >> 1)) >> bits))


def short_multiplier(multiplier: Numbers) -> Array:
    """The 15 bits that the "wide" rounding keeps."""
    return widen(np.minimum((widen(multiplier) + 2**15) >> 16, 2**15 - 1))


def rescale(
    values: Numbers, multiplier: Numbers, shift: Numbers, rounding: str = "double"
) -> Array:
    multiplier, shift = widen(multiplier), widen(shift)
    left, right = np.maximum(shift, 0), np.maximum(-shift, 0)
    if rounding == "wide":
        product = widen(values) * short_multiplier(multiplier)
        return wrap((product + (1 << (14 - shift))) >> (15 - shift))
    if rounding == "double":
        return round_shift(high_product(wrap(widen(values) << left), multiplier), right)
    # The left shift cancels against the right one, so that the product always fits 64 bits.
    product, bits = wrap(values) * multiplier, 31 - shift
    if rounding == "tonearest":
        return wrap(round_shift(product, bits))
    return wrap((product + (1 << bits >> 1)) >> bits)


def exp(values: Array, integer_bits: int) -> Array:
    """gemmlowp's `2^31 * exp(values / 2^(31 - integer_bits))`, for values that are not positive."""
    quarter_bit = 29 - integer_bits
    rest = values % (1 << quarter_bit) - (1 << quarter_bit)
    # A Taylor series around -1/8 covers the last quarter, and each bit above it is a factor.
    x = (rest << integer_bits) + 2**28
    square = high_product(x, x)
    tail = round_shift(high_product(square, square), 2) + high_product(square, x)
    series = x + round_shift(high_product(tail, 715827883) + square, 1)
    result = _EXP_OF_EIGHTH + high_product(_EXP_OF_EIGHTH, series)
    for bit, power in enumerate(_EXP_OF_POWERS[: integer_bits + 2], quarter_bit):
        result = np.where((rest - values) >> bit & 1, high_product(result, power), result)
    return np.where(values == 0, 2**31 - 1, result)


def half_reciprocal(values: Array) -> Array:
    """gemmlowp's `2^30 / (1 + values / 2^31)`, for values that are not negative."""
    half = (values + 2**31) >> 1
    estimate = NEWTON_START + high_product(half, NEWTON_SLOPE)
    for _ in range(3):
        error = 2**29 - high_product(half, estimate)
        estimate = estimate + saturate(4 * high_product(estimate, error))
    return estimate


def bit_length(values: Array) -> Array:
    """Of values that are not negative."""
    return widen(np.frexp(values)[1])


def softmax_radius(shift: int) -> int:
    """How far below the row's maximum an input still counts."""
    return (31 << 26) >> shift


def softmax_powers(multiplier: int, shift: int) -> Array:
    """`2^31 * exp` of an input that lies 0 to 255 steps below the row's maximum."""
    steps, radius = np.arange(256), softmax_radius(shift)
    powers = exp(high_product(-np.minimum(steps, radius) << shift, multiplier), 5)
    return np.where(steps <= radius, powers, 0)


def softmax_table(multiplier: int, shift: int) -> Array:
    """The powers as int32, up to their first 0."""
    powers = softmax_powers(multiplier, shift).astype(np.int32)
    return powers[: np.flatnonzero(powers)[-1] + 2]
