"""Indices that come from data, brought into range so that generated code stays inside its tensors.

They may have any integer type. Each rule exists once for loop expressions and once for arrays.
"""

from __future__ import annotations

import numpy as np

from cgen._base.dtypes import Array, integer_range
from cgen._ir.loops import tir


def clamp(value: tir.PrimExpr, low: int, high: int) -> tir.PrimExpr:
    """The nearest index from `low` to `high`, a range that holds 0."""
    lowest, highest = integer_range(value.dtype)
    if highest > high:
        value = tir.min(value, tir.const(max(high, 0), value.dtype))
    if lowest < low:
        value = tir.max(value, tir.const(low, value.dtype))
    return value.astype("int32" if high < 1 << 31 else "int64")


def clamp_array(values: Array, low: int, high: int) -> Array:
    lowest, highest = integer_range(values.dtype.name)
    return np.asarray(np.clip(values, max(low, lowest), min(high, highest)), np.int64)


def from_either_end(value: tir.PrimExpr, size: int, slack: int = 0) -> tir.PrimExpr:
    """A position along an axis, counted from the end if negative, and at most `slack` outside."""
    position = clamp(value, -size - slack, size - 1 + slack)
    if value.dtype.startswith("uint"):
        return position
    return tir.Select(position < 0, position + size, position)


def valid_positions(values: Array, size: int) -> Array:
    """The nearest indices that numpy accepts along an axis."""
    return clamp_array(values, -size, size - 1)
