"""What all kernels for one convolution share: its filters cut into passes, and its gathering."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from cgen._backend.kernels.assembly import Built
from cgen._backend.kernels.packing import words
from cgen._backend.kernels.patches import source_column
from cgen._backend.kernels.requantization import folded_bias
from cgen._backend.kernels.scalar.driver import Address, Driver, Index
from cgen._backend.kernels.scalar.epilogue import Scaling
from cgen._backend.kernels.scalar.gather import Gather, Pixel, gather_routine
from cgen._backend.kernels.scalar.lanes import Group
from cgen._backend.kernels.scalar.machine import ScalarMachine
from cgen._base.cores.core import Core
from cgen._base.dtypes import Array
from cgen._lowering.layers.forms import IntegerConv


@dataclass(frozen=True)
class Pass:
    """Equal tiles of filters that one call of a product loop takes, in a group of filters."""

    first: int
    filters: int  # in a tile
    tiles: int


@dataclass(frozen=True)
class Constants:
    """The records of every pass, for one group of filters after another."""

    passes: tuple[Pass, ...]
    pass_bytes: tuple[int, ...]
    data: bytes

    def multiply(
        self, driver: Driver, routines: Sequence[Built], source: Address, out: Address, group: Index
    ) -> None:
        """Calls the routine of each pass, for one group. `out` is where a whole pixel starts."""
        filters = sum(each.filters * each.tiles for each in self.passes)
        records = Address("constants", read_only=True) + group * sum(self.pass_bytes)
        for each, routine, size in zip(self.passes, routines, self.pass_bytes):
            driver.call(routine, source, records, out + (group * filters + each.first))
            records += size


class ScalarConv:
    def __init__(
        self, isa: type[ScalarMachine], core: Core, conv: IntegerConv, scaling: Scaling
    ) -> None:
        self.isa, self.core, self.conv, self.epilogue = isa, core, conv, scaling.epilogue
        self.weights = conv.weights.reshape(len(conv.weights), -1)
        self.steps: int = self.weights.shape[1]
        # Both of one group.
        self.channels = conv.source.channels // conv.groups
        self.filters = conv.result.channels // conv.groups
        bias = words(folded_bias(conv) + scaling.adjustment)
        self._channel_words = np.column_stack([bias, scaling.words])

    @property
    def summary(self) -> str:
        height, width = self.conv.window.size
        return f"A {height}x{width} convolution to {self.conv.result.channels} channels."

    def constants(
        self, sizes: Sequence[int], lay_out: Callable[[Array, Array, int], bytes]
    ) -> Constants:
        """Makes as many tiles of each size as there are filters left for, and one of the rest.

        `lay_out` gets the weights and the channel words of a pass, and the size of its tiles.
        """
        passes, first = [], 0
        for size in (*sizes, None):
            left = self.filters - first
            filters = left if size is None else size
            if 0 < filters <= left:
                passes.append(Pass(first, filters, left // filters))
                first += left // filters * filters
        records = []
        for group in range(self.conv.groups):
            for each in passes:
                start = group * self.filters + each.first
                part = slice(start, start + each.filters * each.tiles)
                records.append(lay_out(self.weights[part], self._channel_words[part], each.filters))
        sizes = [len(record) for record in records[: len(passes)]]
        return Constants(tuple(passes), tuple(sizes), b"".join(records))

    def source_offset(self, x: Index, group: Index) -> Index:
        """From the start of a row to the first tap of result pixel `x`."""
        window = self.conv.window
        column = x * window.strides[1] + source_column(window, 0)
        return column * self.conv.source.pixel_bytes + group * self.channels

    def neighbours(self, inside: Sequence[range]) -> tuple[Pixel, ...]:
        stride = self.conv.window.strides[1] * self.conv.source.pixel_bytes
        return tuple(Pixel(0, x * stride, taps) for x, taps in enumerate(inside))

    def gather(
        self,
        pixels: tuple[Pixel, ...],
        groups: tuple[Group, ...] | None,
        compact: bool,
        tap_rows: int = 1,
    ) -> Built:
        window = self.conv.window
        tap_bytes = window.dilation[1] * self.conv.source.pixel_bytes
        # A routine that does not need the zero point can serve layers that differ in it.
        meets_border = any(len(pixel.inside) < window.size[1] for pixel in pixels)
        zero_point = self.conv.input_zero_point if meets_border else 0
        gather = Gather(
            pixels, groups, window.size, tap_rows, tap_bytes, self.channels, zero_point, compact
        )
        return gather_routine(self.isa, self.core, gather)
