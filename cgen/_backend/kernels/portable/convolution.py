"""Convolutions, depthwise ones and dense layers, a row in each call, without scratch.

Pixels whose windows lie inside the image are computed in tiles of a few pixels by a few filters.
The others are computed one by one, and take each tap outside from a pixel of padding that follows
the weights. The compact kernel computes every pixel in that way.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

import numpy as np

from cgen._backend.kernels.kernel import ENTRY_PARAMETERS, Kernel, consecutive_rows, window_rows
from cgen._backend.kernels.packing import aligned, records, tiled
from cgen._backend.kernels.patches import inside_taps, row_safe_offset, source_column
from cgen._backend.kernels.portable.source import Function, Source, index, lanes_for
from cgen._backend.kernels.portable.sums import Sums, drifts, sums_of, tile_filters
from cgen._base.cores.core import Core
from cgen._base.dtypes import Array
from cgen._base.numbers import ceil_div
from cgen._lowering.layers.forms import FloatConv, Form, IntegerConv

# Cores have more registers for floats than for integers, and a 64-bit sum takes two.
_TILE_PIXELS = {"float32": 3, "int32": 2, "int64": 1}
_UNROLLED_TAPS = 5
_PARAMETERS = (*ENTRY_PARAMETERS[:3], "int32_t x")


def convolution_kernels(conv: Form, core: Core) -> Iterator[Kernel]:
    if not isinstance(conv, IntegerConv | FloatConv) or drifts(conv):
        return
    is_depthwise = conv.depthwise and conv.result.channels == conv.groups
    layer = (_Depthwise if is_depthwise else _Grouped)(sums_of(conv))
    yield layer.kernel(range(0), 1)
    pixels = min(_TILE_PIXELS[layer.sums.dtype], len(layer.interior))
    if pixels > 1 or (pixels == 1 and layer.is_padded):
        yield layer.kernel(layer.interior, pixels)


class _Convolution(ABC):
    """The row, its tiles and their stores. A subclass orders the weights and sums the products."""

    name: str

    def __init__(self, sums: Sums, lanes: int, weights: Array) -> None:
        self.sums, self.conv, self.lanes = sums, sums.conv, lanes
        conv = sums.conv
        inside = [
            x
            for x in range(conv.result.width)
            if len(inside_taps(conv.source, conv.window, x)) == conv.window.size[1]
        ]
        self.interior = range(inside[0], inside[-1] + 1) if inside else range(0)
        self.is_padded = len(inside) < conv.result.width
        self._constants = aligned(sums.constants(weights))
        self._padding_offset = len(self._constants)
        if self.is_padded:
            value = conv.input_zero_point if isinstance(conv, IntegerConv) else 0
            count = max(conv.weights.shape[3], lanes)
            self._constants += records(np.full((1, count), value, conv.source.dtype))

    @abstractmethod
    def compute(self, code: Source, pixels: int, at_border: bool) -> None: ...

    def kernel(self, tiled_pixels: range, pixels: int) -> Kernel:
        conv, code = self.conv, Source()
        rest = len(tiled_pixels) % pixels
        whole_tiles = tiled_pixels[: len(tiled_pixels) - rest]
        spans = (
            (range(tiled_pixels.start), 1, self.is_padded),
            (whole_tiles, pixels, False),
            (tiled_pixels[len(whole_tiles) :], rest, False),
            (range(tiled_pixels.stop, conv.result.width), 1, self.is_padded),
        )
        for span, step, at_border in spans:
            if span:
                with code.loop("x", span.stop, step, span.start):
                    code.call(self._tile(step, at_border), "in", "out", "constants", "x")
        entry = code.function(self.name, f"Computes a row of {conv.result.width} pixels.")
        tiles = sum(ceil_div(len(span), step) for span, step, _ in spans if span)
        # No tile ends further into the result, past its first input, than a whole one would.
        safe_offset = row_safe_offset(conv.source, conv.result, conv.window, 1, buffered=False)
        return Kernel(
            f"portable {self.name} {pixels}x{self.lanes}",
            (window_rows(conv.source, conv.window, 1),),
            consecutive_rows(conv.result, 1),
            entry.routine,
            entry.cost(conv.result.height),
            self._constants,
            constant_passes=conv.result.height * tiles,
            safe_offset=safe_offset + (pixels - 1) * conv.result.pixel_bytes,
        )

    def _tile(self, pixels: int, at_border: bool) -> Function:
        conv, code = self.conv, Source()
        self.sums.store.declare(code)
        self.sums.declare_weights(code)
        if at_border:
            start = f"((const char *)constants + {self._padding_offset})"
            code.reader("outside", conv.source.dtype, start)
        code.writer("result", conv.result.dtype, "out[0]", index(x=conv.result.channels))
        self.compute(code, pixels, at_border)
        name = f"{self.name}_border" if at_border else f"{self.name}_{pixels}x{self.lanes}"
        what = "the pixel at column x" if pixels == 1 else f"{pixels} pixels from column x on"
        variables = (pixels + 1) * self.lanes
        return code.function(name, f"Computes {what}.", _PARAMETERS, variables=variables)

    @contextmanager
    def each_tap(self, code: Source, at_border: bool, **channel: int) -> Iterator[None]:
        """Points `source` at each tap of a row in turn, at the channel `index(**channel)`."""
        source, window = self.conv.source, self.conv.window
        with code.loop("tap", window.size[1]):
            column = index(source_column(window, 0), x=window.strides[1], tap=window.dilation[1])
            code(f"const int32_t column = {column};")
            at = index(column=source.channels, **channel)
            if at_border:
                code.reader("source", source.dtype, "in[y]")
                code(
                    f"source = column >= 0 && column < {source.width} ? source + {at} : outside;", 4
                )
            else:
                code.reader("source", source.dtype, "in[y]", at)
            yield

    def point_at_window(self, code: Source, **channel: int) -> None:
        source, window = self.conv.source, self.conv.window
        first = source_column(window, 0) * source.channels
        code.reader("source", source.dtype, "in[y]", index(first, x=self.pixel_step, **channel))

    @property
    def pixel_step(self) -> int:
        """The elements between the windows of neighbouring pixels."""
        return self.conv.window.strides[1] * self.conv.source.channels

    def store(self, code: Source, names: list[list[str]], filters: int, **first: int) -> None:
        """Stores the tile from the filter `index(**first)`. `f` counts up to `filters`."""
        for lane in range(self.lanes):
            is_spare = 0 < filters % self.lanes <= lane
            with code.block(f"if (f + {lane} < {filters})") if is_spare else nullcontext():
                for pixel, row in enumerate(names):
                    element = f"result[{index(pixel * self.conv.result.channels + lane, **first)}]"
                    self.sums.store.emit(code, element, row[lane], lane, **first)


class _Grouped(_Convolution):
    """Weights are ordered by group, tile of filters, tap, channel and filter."""

    name = "conv"

    def __init__(self, sums: Sums) -> None:
        conv = sums.conv
        self._filters = conv.result.channels // conv.groups
        lanes = tile_filters(self._filters)
        by_filter = conv.weights.reshape(conv.groups, self._filters, -1).swapaxes(0, 1)
        super().__init__(sums, lanes, tiled(by_filter, lanes).transpose(2, 0, 3, 1))

    def compute(self, code: Source, pixels: int, at_border: bool) -> None:
        conv = self.conv
        window, depth, has_groups = conv.window, conv.weights.shape[3], conv.groups > 1
        inputs = [f"source[{index(pixel * self.pixel_step, k=1)}]" for pixel in range(pixels)]
        groups = code.loop("group", conv.groups) if has_groups else nullcontext()
        with groups, code.loop("f", self._filters, self.lanes):
            names = self.sums.declare(code, pixels, self.lanes)
            with code.loop("y", window.size[0]):
                if at_border or has_groups or window.dilation[1] > 1:
                    taps = self.each_tap(code, at_border, group=depth * has_groups)
                    with taps, code.loop("k", depth):
                        self.sums.accumulate(code, names, inputs)
                else:
                    self.point_at_window(code)
                    with code.loop("k", window.size[1] * depth):
                        self.sums.accumulate(code, names, inputs)
            self.store(code, names, self._filters, group=self._filters * has_groups, f=1)


class _Depthwise(_Convolution):
    """One filter for each channel. Weights are ordered by tile of channels, tap and channel."""

    name = "depthwise"

    def __init__(self, sums: Sums) -> None:
        conv = sums.conv
        lanes = lanes_for(conv.groups)
        weights = tiled(conv.weights.reshape(conv.groups, -1), lanes)
        super().__init__(sums, lanes, weights.swapaxes(1, 2))

    def compute(self, code: Source, pixels: int, at_border: bool) -> None:
        channels, window = self.conv.groups, self.conv.window
        with code.loop("f", channels, self.lanes):
            names = self.sums.declare(code, pixels, self.lanes)
            with code.loop("y", window.size[0]):
                if at_border or window.size[1] > _UNROLLED_TAPS:
                    with self.each_tap(code, at_border, f=1):
                        self._accumulate(code, names, 1)
                else:
                    self.point_at_window(code, f=1)
                    self._accumulate(code, names, window.size[1])
            self.store(code, names, channels, f=1)

    def _accumulate(self, code: Source, names: list[list[str]], taps: int) -> None:
        tap_step = self.conv.window.dilation[1] * self.conv.groups
        for lane in range(self.lanes):
            for pixel, row in enumerate(names):
                for tap in range(taps):
                    element = f"source[{pixel * self.pixel_step + tap * tap_step + lane}]"
                    weight = f"({self.sums.value_type})weights[{tap * self.lanes + lane}]"
                    code(f"{row[lane]} += {element} * {weight};", 3 if pixel else 4)
        code(f"weights += {taps * self.lanes};")
