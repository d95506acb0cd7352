"""What all kernels for one convolution share: its filters cut into passes, and its im2col."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from cgen._backend.kernels.c_builder import OUT, CAddress, CBuilder, CIndex
from cgen._backend.kernels.kernel import Built
from cgen._backend.kernels.packing import PackedConstants, for_each, words
from cgen._backend.kernels.patches import TileRun
from cgen._backend.kernels.requantization import accumulator_bounds, folded_bias
from cgen._backend.kernels.scalar.epilogue import ScalarScaling
from cgen._backend.kernels.scalar.im2col import Pixel, ScalarIm2col, im2col_routine
from cgen._backend.kernels.scalar.lanes import LaneGroup, sum_bits
from cgen._backend.kernels.scalar.long_sums import coarse_bias, span_counts
from cgen._backend.kernels.scalar.machine import ScalarMachine
from cgen._backend.kernels.walk import Level, Row, walk_row
from cgen._base.cores.core import Core
from cgen._base.dtypes import Array, item_bytes
from cgen._lowering.layers.forms import IntegerConv


@dataclass(frozen=True)
class FilterPass:
    """Equal tiles of filters that one call of a product loop takes, in a group of filters."""

    first: int
    filters: int  # in a tile
    tiles: int


@dataclass(frozen=True)
class PassRecords:
    """The records of every pass, for one group of filters after another."""

    passes: tuple[FilterPass, ...]
    pass_bytes: tuple[int, ...]
    packed: PackedConstants
    result_bytes: int

    def multiply(
        self,
        code: CBuilder,
        routines: Sequence[Built],
        source: CAddress,
        out: CAddress,
        group: CIndex,
    ) -> None:
        """Calls the routine of each pass, for one group. `out` is where a whole pixel starts."""
        filters = sum(each.filters * each.tiles for each in self.passes)
        records = CAddress("constants", read_only=True) + group * sum(self.pass_bytes)
        for each, routine, size in zip(self.passes, routines, self.pass_bytes):
            code.call(
                routine, source, records, out + (group * filters + each.first) * self.result_bytes
            )
            records += size


class TileCall(NamedTuple):
    """One group of a tile, as the C that calls the assembly routines sees it."""

    run: TileRun
    group: CIndex
    # Bytes from the start of a source row to the first tap, and where the first pixel starts.
    source_offset: CIndex
    out: CAddress


def walk_in_c(code: CBuilder, row: Row, tile_pixels: int) -> Iterator[TileCall]:
    """The row walk as C loops, for cores whose registers the product loops need for themselves."""

    def loop(times: int, level: Level) -> AbstractContextManager[CIndex]:
        return code.loop("tile" if level is Level.TILES else "group", times)

    for visit in walk_row(row, row.runs(tile_pixels), loop):
        x = visit.tile * tile_pixels + visit.run.start
        offset = x * row.window_step + visit.group * row.group_step + row.first_tap_offset
        yield TileCall(visit.run, visit.group, offset, OUT + x * row.result.pixel_bytes)


class ScalarConv:
    def __init__(
        self, isa: type[ScalarMachine], core: Core, conv: IntegerConv, scaling: ScalarScaling
    ) -> None:
        self.isa, self.core, self.conv, self.epilogue = isa, core, conv, scaling.epilogue
        self.row = Row.of(conv, conv.groups)
        self.weights = conv.weights.reshape(len(conv.weights), -1)
        self.steps: int = self.weights.shape[1]
        # Both of one group.
        self.channels = conv.source.channels // conv.groups
        self.filters = conv.result.channels // conv.groups
        bias = words(folded_bias(conv) + scaling.adjustment)
        self.source_bytes = item_bytes(conv.source.dtype)
        self.has_long_sums = not accumulator_bounds(conv).fit(32).all()
        # The numbers of equal spans into which a sum may be cut, ascending.
        self.span_counts = span_counts(conv, self.has_long_sums)
        coarse = [coarse_bias(conv)] if self.has_long_sums else []
        self._channel_words = np.column_stack([*coarse, bias, scaling.words])

    @property
    def sums_bytes(self) -> bool:
        """Whether its sums can share accumulators."""
        return self.source_bytes == 1 and not self.has_long_sums

    def sum_bits(self, spans: int = 1) -> int:
        return sum_bits(self.weights, spans) if self.sums_bytes else 32

    @property
    def summary(self) -> str:
        height, width = self.conv.window.size
        return f"A {height}x{width} convolution to {self.conv.result.channels} channels."

    def constants(
        self, sizes: Sequence[int], lay_out: Callable[[Array, Array, int], bytes]
    ) -> PassRecords:
        """Makes as many tiles of each size as there are filters left for, and one of the rest.

        `lay_out` gets the weights and the channel words of a pass, and the size of its tiles.
        """
        passes, first = [], 0
        for size in (*sizes, None):
            left = self.filters - first
            filters = left if size is None else size
            if 0 < filters <= left:
                passes.append(FilterPass(first, filters, left // filters))
                first += left // filters * filters
        records = []
        for group in range(self.conv.groups):
            for each in passes:
                start = group * self.filters + each.first
                part = slice(start, start + each.filters * each.tiles)
                records.append(lay_out(self.weights[part], self._channel_words[part], each.filters))
        sizes = [len(record) for record in records[: len(passes)]]
        tile = for_each(passes[0].filters, "filter")
        layout = f"{tile}: weights by tap, channel and filter; each one's bias and scaling"
        packed = PackedConstants(b"".join(records), layout)
        return PassRecords(tuple(passes), tuple(sizes), packed, self.epilogue.result_bytes)

    def neighbours(self, inside: Sequence[range]) -> tuple[Pixel, ...]:
        return tuple(Pixel(0, x * self.row.window_step, taps) for x, taps in enumerate(inside))

    def im2col(
        self,
        pixels: tuple[Pixel, ...],
        groups: tuple[LaneGroup, ...] | None,
        compact: bool,
        tap_rows: int = 1,
    ) -> Built:
        window = self.conv.window
        tap_bytes = window.dilation[1] * self.conv.source.pixel_bytes
        # A routine that does not need the zero point can serve layers that differ in it.
        meets_border = any(len(pixel.inside) < window.size[1] for pixel in pixels)
        zero_point = self.conv.input_zero_point if meets_border else 0
        taps = (window.size, tap_rows, tap_bytes, self.channels)
        im2col = ScalarIm2col(pixels, groups, *taps, zero_point, compact, self.source_bytes)
        return im2col_routine(self.isa, self.core, im2col)
