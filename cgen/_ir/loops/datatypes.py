"""Types of the loop IR: the element types, vectors of them such as "float32x4", and "handle"."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from cgen._base.dtypes import DTYPES, FLOATS, INTEGERS, integer_range, item_bytes
from cgen._base.errors import Error

HANDLE = "handle"
RANGES = {dtype: integer_range(dtype) for dtype in ("bool", *INTEGERS)}
_BITS = {dtype: 8 * item_bytes(dtype) for dtype in DTYPES} | {"bool": 1, HANDLE: 64}
_ALIASES = {"int": "int32", "uint": "uint32", "float": "float32", "uint1": "bool"}


@dataclass(frozen=True)
class PrimType:
    dtype: str


@dataclass(frozen=True)
class PointerType:
    element_type: PrimType
    storage_scope: str = ""


def checked(dtype: object) -> str:
    """The usual spelling of a type given by name or as a numpy type."""
    if isinstance(dtype, str) and dtype in _BITS:
        return dtype
    name = np.dtype(dtype).name if isinstance(dtype, np.dtype | type) else str(dtype)
    scalar, separator, count = name.partition("x")
    scalar = _ALIASES.get(scalar, scalar)
    if scalar not in DTYPES or (separator and not (count.isdecimal() and int(count) > 0)):
        raise Error(f"unknown data type {name!r}", remedy=f"Use one of {', '.join(DTYPES)}.")
    return with_lanes(scalar, int(count or 1))


def element(dtype: str) -> str:
    return dtype.partition("x")[0]


def lanes(dtype: str) -> int:
    return int(dtype.partition("x")[2] or 1)


def with_lanes(dtype: str, count: int) -> str:
    return element(dtype) if count == 1 else f"{element(dtype)}x{count}"


def bits(dtype: str) -> int:
    return _BITS[element(dtype)]


def is_floating(dtype: str) -> bool:
    """Whether this is a float or a vector of floats."""
    return element(dtype) in FLOATS


def is_signed(dtype: str) -> bool:
    return dtype.startswith("int")


def holds(dtype: str, low: int, high: int) -> bool:
    lowest, highest = RANGES[dtype]
    return lowest <= low and high <= highest


def of_number(value: float) -> str:
    """Python's numbers are int32 and float32, unless they need 64 bits."""
    if isinstance(value, bool):
        return "bool"
    if isinstance(value, float):
        return "float64" if 3.40282347e38 < abs(value) < float("inf") else "float32"
    for dtype in ("int32", "int64", "uint64"):
        if holds(dtype, value, value):
            return dtype
    raise Error(f"the integer {value} does not fit 64 bits")


def promoted(left: str, right: str) -> str:
    """TVM's common type: a float before an integer, then the wider, then the unsigned."""
    if left == right:
        return left
    counts = {lanes(left), lanes(right)}
    if HANDLE in (left, right) or len(counts - {1}) > 1:
        raise Error(f"cannot match the types {left} and {right}")
    winner = max(left, right, key=lambda each: (is_floating(each), bits(each), not is_signed(each)))
    return with_lanes(winner, max(counts))
