"""The tables of a log-mel or MFCC front end, as librosa and SciPy define them."""

from __future__ import annotations

import math
from collections.abc import Callable
from numbers import Real
from typing import Any

import numpy as np

from cgen._base.dtypes import Array
from cgen._ir.loops.tensor import check_table
from cgen._ir.ops.checks import require, require_choice

_WINDOWS: dict[str, Callable[[int], Array]] = {
    "hann": np.hanning,
    "hamming": np.hamming,
    "blackman": np.blackman,
    "bartlett": np.bartlett,
    "boxcar": np.ones,
}

# Slaney's scale is linear up to a knee. Above it, 27 mels are a factor of 6.4.
_KNEE_HZ, _KNEE_MEL = 1000, 15
_LOG_PER_MEL = math.log(6.4) / 27


def window_weights(window: Any, length: int) -> Array:
    """From a name, which means the periodic form, from a function of the length, or as given."""
    remedy = f"Give one of {', '.join(_WINDOWS)}, or an array as scipy.signal.get_window makes."
    if isinstance(window, str):
        require(window in _WINDOWS, f"there is no window {window!r}", remedy)
        return _WINDOWS[window](length + 1)[:-1] if length > 1 else np.ones(1)
    weights = window(length) if callable(window) else window
    is_list = isinstance(weights, np.ndarray | list) and np.shape(weights) == (length,)
    require(is_list, f"the window is not {length} numbers", remedy)
    return np.asarray(weights, np.float64)


def _to_mel(hertz: float, htk: bool) -> float:
    if htk:
        return 2595 * math.log10(1 + hertz / 700)
    if hertz < _KNEE_HZ:
        return hertz * _KNEE_MEL / _KNEE_HZ
    return _KNEE_MEL + math.log(hertz / _KNEE_HZ) / _LOG_PER_MEL


def _to_hertz(mels: Array, htk: bool) -> Array:
    if htk:
        return np.asarray(700 * (10 ** (mels / 2595) - 1))
    above = _KNEE_HZ * np.exp((mels - _KNEE_MEL) * _LOG_PER_MEL)
    return np.asarray(np.where(mels < _KNEE_MEL, mels * _KNEE_HZ / _KNEE_MEL, above))


def mel_filters(
    bins: Array, count: int, span: tuple[float, float], htk: bool, norm: str | float | None
) -> Array:
    """A triangle in each row, over the frequencies `bins`. Each peaks where the next begins."""
    check_table(count * len(bins))
    low, high = span
    require(0 <= low < high < math.inf, f"fmin and fmax, {low} and {high}, are not a rising range")
    corners = _to_hertz(np.linspace(_to_mel(low, htk), _to_mel(high, htk), count + 2), htk)
    filters = np.array([np.interp(bins, corners[at : at + 3], [0, 1, 0]) for at in range(count)])
    if norm is None:
        return filters
    if norm == "slaney":
        return np.asarray(filters * 2 / (corners[2:] - corners[:-2])[:, None])
    is_order = isinstance(norm, Real) and float(norm) > 0
    require(is_order, f"norm must be 'slaney', None or a positive number, not {norm!r}")
    sizes = np.linalg.norm(filters, float(norm), axis=1, keepdims=True)
    return np.asarray(filters / np.where(sizes > 0, sizes, 1))


def cosine_transform(size: int, kind: int, norm: str | None) -> Array:
    """The matrix of `scipy.fft.dct`, with a row for each coefficient."""
    require_choice(kind, (1, 2, 3), "dct_type")
    require_choice(norm, ("ortho", None), "norm")
    require(size > 1 or kind != 1, "dct_type 1 needs two bands or more")
    check_table(size * size)
    at = np.arange(size)
    # A transform mirrors its ends. Where it mirrors about an element, that counts once, not twice.
    once = {1: ([0, -1], [0, -1]), 2: ([0], []), 3: ([], [0])}
    sides = []
    for ends in once[kind]:
        counts = np.full(size, 2.0)
        counts[ends] = 1
        sides.append((at + (0 if ends else 0.5), counts))
    (rows, row_counts), (columns, column_counts) = sides
    period = size - 1 if kind == 1 else size
    cosines = np.cos(np.pi * np.outer(rows, columns) / period)
    if norm is None:
        return np.asarray(cosines * column_counts)
    return np.asarray(cosines * np.sqrt(np.outer(row_counts, column_counts) / (2 * period)))
