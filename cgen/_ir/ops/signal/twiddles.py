"""What an FFT works out at compile time: its passes and its roots of unity.

In fixed point both decide the rounding, so both are KISS FFT's, which TensorFlow Lite Micro uses.
"""

from __future__ import annotations

import math
from collections.abc import Iterable

import numpy as np

from cgen._base.dtypes import Array, integer_range, is_float
from cgen._ir.loops.tensor import check_table

# The sizes that have a butterfly, in the order in which a length is divided by them.
RADICES = (4, 2, 3, 5)


def factors(length: int) -> list[int]:
    """The radix of each pass, from the last to the first. What has no butterfly is one factor."""
    found = []
    for radix in RADICES:
        while length % radix == 0:
            found.append(radix)
            length //= radix
    return found if found and length == 1 else [*found, length]


def roots(length: int, inverse: bool, dtype: str) -> Array:
    """`e^(-2 pi i k / length)` for each k, or the conjugates, as real and imaginary parts."""
    check_table(2 * length)
    return _on_circle((-2 * math.pi * k / length for k in range(length)), inverse, dtype)


def splitting_roots(length: int, inverse: bool, dtype: str) -> Array:
    """Those that relate bin k + 1 of `2 * length` real samples to the same as complex pairs."""
    angles = (-math.pi * ((k + 1) / length + 0.5) for k in range(length // 2))
    return _on_circle(angles, inverse, dtype)


def _on_circle(angles: Iterable[float], inverse: bool, dtype: str) -> Array:
    # A cosine of one half is a tie in fixed point, so its last bit counts: numpy's may differ.
    points = np.array([(math.cos(angle), math.sin(angle)) for angle in angles]).reshape(-1, 2)
    if inverse:
        points[:, 1] *= -1
    if not is_float(dtype):
        points = np.floor(0.5 + integer_range(dtype)[1] * points)
    return points.astype(dtype)
