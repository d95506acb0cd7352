"""What the operators mean on single values. The folder and the emitted C both follow this.

Every operator is total. Integers wrap, a zero divisor gives 0, and a shift by a count outside
the type's width shifts every bit out. `min` and `max` pass a NaN on.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from cgen._ir.loops.datatypes import RANGES, bits


def wrap(value: int, dtype: str) -> int:
    low, high = RANGES[dtype]
    return (value - low) % (high - low + 1) + low


def convert(value: float, dtype: str) -> Any:
    """Cast a number. A float saturates to an integer of at least 32 bits, and NaN becomes 0."""
    if dtype == "bool":
        return int(value != 0)
    if dtype not in RANGES:
        with np.errstate(over="ignore"):
            return float(np.asarray(value).astype(dtype))
    if isinstance(value, float):
        low, high = RANGES[dtype if bits(dtype) >= 32 else "int32"]
        value = 0 if math.isnan(value) else int(min(max(value, low), high))
    return wrap(value, dtype)


def divide(a: Any, b: Any) -> Any:
    """C's quotient, which for integers rounds towards zero."""
    if isinstance(a, float):
        with np.errstate(all="ignore"):
            return float(np.float64(a) / b)
    if b == 0:
        return 0
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


def remainder(a: int, b: int) -> int:
    return a - divide(a, b) * b if b else 0


def floor_divide(a: int, b: int) -> int:
    return a // b if b else 0


def floor_modulo(a: int, b: int) -> int:
    return a % b if b else 0


def minimum(a: float, b: float) -> float:
    return b if b < a or math.isnan(b) else a


def maximum(a: float, b: float) -> float:
    return b if b > a or math.isnan(b) else a


def shift_left(a: int, count: int) -> int:
    return a << count if 0 <= count < 64 else 0


def shift_right(a: int, count: int) -> int:
    return a >> (count if 0 <= count < 64 else 64)


def _round_half_away(value: float) -> float:
    fraction, whole = math.modf(value)
    return whole + math.copysign(1.0, value) if abs(fraction) >= 0.5 else whole


# The intrinsics whose result is exact, so that folding them cannot differ from any C library.
_EXACT_INTRINSICS: dict[str, Callable[[Any], Any]] = {
    "abs": abs,
    "ceil": np.ceil,
    "floor": np.floor,
    "isinf": math.isinf,
    "isnan": math.isnan,
    "nearbyint": np.rint,
    "round": _round_half_away,
    "trunc": np.trunc,
}


def intrinsic(name: str, value: Any, source: str, result: str) -> Any:
    """The value of a unary intrinsic, or None for one that is left to the C library."""
    if name in _EXACT_INTRINSICS:
        return _EXACT_INTRINSICS[name](value)
    if name == "reinterpret":
        return np.array(value, source).view(result).item()
    if name in ("clz", "popcount"):
        pattern: int = value % (1 << bits(source))
        return pattern.bit_count() if name == "popcount" else bits(source) - pattern.bit_length()
    return None
