"""The fixed-point arithmetic that `arithmetic` defines, as loop expressions on int32."""

from __future__ import annotations

from cgen._ir.loops import te, tir
from cgen._ir.ops.integer.arithmetic import NEWTON_SLOPE, NEWTON_START, UNIT_MULTIPLIER, UNIT_SHIFT

Number = tir.PrimExpr | int


def int32(value: Number) -> tir.PrimExpr:
    return tir.const(value, "int32") if isinstance(value, int) else value.astype("int32")


def int64(value: Number) -> tir.PrimExpr:
    return tir.const(value, "int64") if isinstance(value, int) else value.astype("int64")


def clamp(value: tir.PrimExpr, low: int, high: int) -> tir.PrimExpr:
    return te.max(te.min(value, high), low)


def high_product(first: Number, second: Number) -> tir.PrimExpr:
    return int32((int64(first) * int64(second) + (1 << 30)) >> 31)


def round_shift(value: tir.PrimExpr, bits: Number) -> tir.PrimExpr:
    """Halves go away from zero. Comparing the remainder cannot overflow, as adding a half could."""
    if isinstance(bits, int) and bits == 0:
        return value
    mask = (tir.const(1, value.dtype) << bits) - 1
    threshold = (mask >> 1) + (value < 0).astype(value.dtype)
    return (value >> bits) + ((value & mask) > threshold).astype(value.dtype)


def rescale(
    value: tir.PrimExpr, multiplier: Number, shift: Number, rounding: str, may_grow: bool = True
) -> tir.PrimExpr:
    """`may_grow` is false if `shift`, although not a number, is known to be at most 0."""
    if rounding == "wide":
        short = te.min(((int32(multiplier) >> 15) + 1) >> 1, 2**15 - 1)
        return int32((int64(value) * int64(short) + (int64(1) << (14 - shift))) >> (15 - shift))
    value = int32(value)
    if _is_half(multiplier) and isinstance(shift, int) and shift == UNIT_SHIFT:
        return value << 1 >> 1 if rounding == "double" else value
    if rounding == "double":
        left, right = _left_and_right(shift, may_grow)
        return round_shift(high_product(value << left, multiplier), right)
    if (
        rounding == "tonearest"
        and _is_half(multiplier)
        and isinstance(shift, int)
        and -31 < shift < 1
    ):
        return round_shift(value, 1 - shift)
    product, bits = int64(value) * int64(multiplier), 31 - shift
    if rounding == "tonearest":
        return int32(round_shift(product, bits))
    return int32((product + (int64(1) << bits >> 1)) >> bits)


def _is_half(multiplier: Number) -> bool:
    return isinstance(multiplier, int) and multiplier == UNIT_MULTIPLIER


def _left_and_right(shift: Number, may_grow: bool) -> tuple[Number, Number]:
    if isinstance(shift, int):
        return max(shift, 0), max(-shift, 0)
    return (te.max(shift, 0), te.max(-shift, 0)) if may_grow else (0, -shift)


def reciprocal(value: tir.PrimExpr) -> tir.PrimExpr:
    """`2^31 / (1 + value / 2^31)`, saturated, for a value that is not negative."""
    half = (value >> 1) + (1 << 30)
    estimate = NEWTON_START + high_product(half, NEWTON_SLOPE)
    for _ in range(3):
        # The correction is under 1/17 of the estimate, so it needs no saturation.
        estimate += high_product(estimate, (1 << 29) - high_product(half, estimate)) * 4
    return tir.Select(estimate >= 1 << 30, int32(2**31 - 1), estimate * 2)
