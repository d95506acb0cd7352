"""The patch: the inputs of a tile of neighbouring pixels, widened to 16 bits in the scratch.

SMLAD multiplies two pairs of halfwords, so the values under one column of the window are paired
off. A *step* is one such pair. It is stored as a word for each *lane*, a column that the tile
reads. Neighbouring pixels read the same columns with different taps, so they share lanes.
"""

from __future__ import annotations

from dataclasses import dataclass
from enum import Enum
from functools import cached_property

import numpy as np

from cgen._base.dtypes import Array, item_bytes
from cgen._lowering.layers.forms import Image, Window


class Pairing(Enum):
    """How a unit of the source becomes steps. Each step is two (row, tap, channel) offsets."""

    BYTE_WORD = (((0, 0, 0), (0, 0, 2)), ((0, 0, 1), (0, 0, 3)))
    CHANNELS = (((0, 0, 0), (0, 0, 1)),)
    ROWS = (((0, 0, 0), (1, 0, 0)),)
    # For the one value that is left when a column has an odd number. It serves every other tap.
    TAPS = (((0, 0, 0), (0, 1, 0)),)

    def extent(self, axis: int) -> int:
        return 1 + int(np.array(self.value)[..., axis].max())


@dataclass(frozen=True)
class Sweep:
    """Pairs off some channels of some rows of the window, row by row."""

    pairing: Pairing
    rows: range
    channels: range

    @property
    def steps(self) -> int:
        return len(self.rows) * len(self.channels) * len(self.pairing.value)


@dataclass(frozen=True)
class Lanes:
    """The words of one step."""

    # For each word, its column, counted from the first that the tile reads.
    columns: tuple[int, ...]
    # For each tap in turn, the word of each pixel. A word is never needed again after a gap.
    uses: tuple[tuple[int, ...], ...]


@dataclass(frozen=True)
class Patch:
    source: Image
    window: Window
    groups: int

    @property
    def channels(self) -> int:
        return self.source.channels // self.groups

    @property
    def word_aligned(self) -> bool:
        return self.channels * item_bytes(self.source.dtype) % 4 == 0

    @cached_property
    def sweeps(self) -> tuple[Sweep, ...]:
        """In the order of the scratch. Only the first can pair taps."""
        rows, channels = self.window.size[0], self.channels
        if self.word_aligned and item_bytes(self.source.dtype) == 1:
            return (Sweep(Pairing.BYTE_WORD, range(rows), range(0, channels, 4)),)
        if channels % 2 == 0:
            return (Sweep(Pairing.CHANNELS, range(rows), range(0, channels, 2)),)
        odd = rows % 2
        sweeps = (
            Sweep(Pairing.TAPS, range(odd), range(1)),
            Sweep(Pairing.CHANNELS, range(odd), range(1, channels, 2)),
            Sweep(Pairing.ROWS, range(odd, rows, 2), range(channels)),
        )
        return tuple(sweep for sweep in sweeps if sweep.steps)

    def taps(self, pairing: Pairing) -> list[int]:
        """The horizontal taps, ordered so that those which share lanes follow each other."""
        stride, dilation = self.window.strides[1], self.window.dilation[1]
        taps = range(0, self.window.size[1], pairing.extent(1))
        return sorted(taps, key=lambda tap: tap * dilation % stride)

    def lanes(self, pairing: Pairing, pixels: int) -> Lanes:
        stride, dilation = self.window.strides[1], self.window.dilation[1]
        columns: list[int] = []
        uses: list[tuple[int, ...]] = []
        for tap in self.taps(pairing):
            held = {columns[word]: word for word in uses[-1]} if uses else {}
            needed = [pixel * stride + tap * dilation for pixel in range(pixels)]
            for column in needed:
                if column not in held:
                    held[column] = len(columns)
                    columns.append(column)
            uses.append(tuple(held[column] for column in needed))
        return Lanes(tuple(columns), tuple(uses))

    def columns(self, pixels: int) -> tuple[int, ...]:
        """Every column that a tile reads, from the left."""
        stride, dilation = self.window.strides[1], self.window.dilation[1]
        taps = range(self.window.size[1])
        return tuple(sorted({x * stride + tap * dilation for x in range(pixels) for tap in taps}))

    def scratch_bytes(self, pixels: int) -> int:
        return sum(
            4 * sweep.steps * len(self.lanes(sweep.pairing, pixels).columns)
            for sweep in self.sweeps
        )

    def ordered(self, weights: Array) -> Array:
        """`[filters, rows, taps, channels]` as `[filters, uses, 2]`, in the order of use."""
        with_zero_tap = np.pad(weights, ((0, 0), (0, 0), (0, 1), (0, 0)))
        parts = []
        for sweep in self.sweeps:
            offsets = np.array(sweep.pairing.value)[:, None]  # [step, tap, half, axis]
            rows = np.array(sweep.rows)[:, None, None, None, None] + offsets[..., 0]
            taps = np.array(self.taps(sweep.pairing))[:, None] + offsets[..., 1]
            channels = np.array(sweep.channels)[:, None, None, None] + offsets[..., 2]
            parts.append(with_zero_tap[:, rows, taps, channels].reshape(len(weights), -1, 2))
        return np.concatenate(parts, axis=1)
