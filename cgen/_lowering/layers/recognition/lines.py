"""Fits lines in fixed point exactly through tables of int8 values, `[input, channel]`."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from cgen._base.dtypes import Array, integer_range
from cgen._lowering.layers.forms import LINE_SHIFT, Line

BYTE = integer_range("int8")

_MOST_LINES = 3
# With slopes and products within these, no sum passes 32 bits.
_STEEPEST, _FARTHEST = 1 << 22, 1 << 29


def fitted_lines(
    stages: Sequence[Array], bounds: tuple[int, int], *, pinned: bool = False
) -> tuple[Line, ...]:
    """The fewest lines that lead from the first table to the last, by way of any between them.

    Each channel may take a way of its own. Empty if one has none. If they are `pinned`, the
    result of the first row needs no clamp.
    """
    channels = stages[0].shape[1]
    # For each stage: `[line, slope or offset, channel]`, and how many lines each channel uses.
    ways = [np.tile(np.array([[1 << LINE_SHIFT], [0]]), (_MOST_LINES, 1, channels))]
    lengths = [np.zeros(channels, int)]
    for index, stage in enumerate(stages[1:], 1):
        is_last = index == len(stages) - 1
        limits = _limits(stage, bounds if is_last else BYTE, pinned and is_last)
        way, length = ways[0].copy(), np.full(channels, _MOST_LINES + 1)
        for earlier, its_way, its_length in zip(stages, ways, lengths):
            tried = np.flatnonzero(its_length + 1 < length)
            line, fits = _fit(earlier[:, tried], *limits[:, :, tried])
            found = tried[fits]
            way[..., found], length[found] = its_way[..., found], its_length[found] + 1
            way[its_length[found], :, found] = line[:, fits].T
        ways.append(way)
        lengths.append(length)
    count = lengths[-1].max()
    return _with_clamps(stages[0], ways[-1][:count], bounds) if count <= _MOST_LINES else ()


def _limits(results: Array, bounds: tuple[int, int], pinned: bool) -> Array:
    """The least and the most that a line may give, before its shift, for each result."""
    is_open = (np.arange(len(results)) >= pinned)[:, None]
    least = np.where(is_open & (results == bounds[0]), -_FARTHEST, results << LINE_SHIFT)
    most = np.where(is_open & (results == bounds[1]), _FARTHEST, (results + 1 << LINE_SHIFT) - 1)
    return np.stack([least, most])


def _fit(inputs: Array, least: Array, most: Array) -> tuple[Array, Array]:
    """Slopes and offsets, and where they fit. The misfit is convex in the slope, so it bisects."""
    columns = np.arange(inputs.shape[1])
    start, stop = np.full(len(columns), -_STEEPEST), np.full(len(columns), _STEEPEST)
    while True:
        slope = (start + stop) >> 1
        floors, ceilings = least - slope * inputs, most - slope * inputs
        floor, ceiling = (floors.argmax(0), columns), (ceilings.argmin(0), columns)
        fits = floors[floor] <= ceilings[ceiling]
        unsolved = ~fits & (start < stop)
        if not unsolved.any():
            # Of the offsets that fit, the one nearest to 0.
            return np.stack([slope, np.minimum(floors[floor].clip(0), ceilings[ceiling])]), fits
        too_flat = inputs[floor] > inputs[ceiling]
        start = np.where(unsolved & too_flat, slope + 1, start)
        stop = np.where(unsolved & ~too_flat, slope, stop)


def _with_clamps(values: Array, way: Array, bounds: tuple[int, int]) -> tuple[Line, ...]:
    lines = []
    for number, (slope, offset) in enumerate(way, 1):
        limits = bounds if number == len(way) else BYTE
        unclamped = (values * slope + offset) >> LINE_SHIFT
        values = unclamped.clip(*limits)
        lines.append(Line(slope, offset, limits if (values != unclamped).any() else None))
    return tuple(lines)
