"""Convolutions, depthwise ones and dense layers, a row in each call, without scratch.

Pixels whose windows lie inside the image are computed in tiles of a few pixels by a few filters.
The others are computed one by one, and take each tap outside from a pixel of padding that follows
the weights. The compact kernel computes every pixel in that way.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace

import numpy as np

from cgen._backend.kernels.c_builder import CBuilder, CIndex, variable
from cgen._backend.kernels.kernel import (
    ENTRY_PARAMETERS,
    Built,
    Kernel,
)
from cgen._backend.kernels.offers import window_kernel
from cgen._backend.kernels.packing import PackedConstants, aligned, records, tiled
from cgen._backend.kernels.patches import inside_taps, source_column
from cgen._backend.kernels.portable.soft_float import sums_in_integers
from cgen._backend.kernels.portable.sums import Sums, drifts, lanes_for, sums_of, tile_filters
from cgen._base.cores.core import Core
from cgen._base.dtypes import Array
from cgen._base.numbers import ceil_div
from cgen._lowering.layers.forms import FloatConv, Form, IntegerConv

# Cores have more registers for floats than for integers, and a 64-bit sum takes two.
_TILE_PIXELS = {"float32": 3, "int32": 2, "int64": 1}
_UNROLLED_TAPS = 5
_PARAMETERS = (*ENTRY_PARAMETERS[:3], "int32_t x")
_X = variable("x")


def convolution_kernels(conv: Form, core: Core) -> Iterator[Kernel]:
    if (
        not isinstance(conv, IntegerConv | FloatConv)
        or drifts(conv)
        or sums_in_integers(conv, core)
    ):
        return
    is_depthwise = conv.depthwise and conv.result.channels == conv.groups
    layer = (_Depthwise if is_depthwise else _Grouped)(sums_of(conv))
    yield layer.kernel(range(0), 1)
    pixels = min(_TILE_PIXELS[layer.sums.dtype], len(layer.interior))
    if pixels > 1 or (pixels == 1 and layer.is_padded):
        yield layer.kernel(layer.interior, pixels)


class _PortableConvolution(ABC):
    """The row, its tiles and their stores. A subclass orders the weights and sums the products."""

    name: str

    def __init__(self, sums: Sums, lanes: int, weights: Array, order: str) -> None:
        self.sums, self.conv, self.lanes = sums, sums.conv, lanes
        conv = sums.conv
        inside = [
            x
            for x in range(conv.result.width)
            if len(inside_taps(conv.source, conv.window, x)) == conv.window.size[1]
        ]
        self.interior = range(inside[0], inside[-1] + 1) if inside else range(0)
        self.is_padded = len(inside) < conv.result.width
        data, layout = sums.constants(weights, order)
        data = aligned(data)
        self._padding_offset = len(data)
        if self.is_padded:
            value = conv.input_zero_point if isinstance(conv, IntegerConv) else 0
            count = max(conv.weights.shape[3], lanes)
            data += records(np.full((1, count), value, conv.source.dtype))
            layout += "; a pixel of padding"
        self._constants = PackedConstants(data, layout)

    @abstractmethod
    def compute(self, code: CBuilder, pixels: int, at_border: bool) -> None: ...

    def kernel(self, tiled_pixels: range, pixels: int) -> Kernel:
        conv, code = self.conv, CBuilder()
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
                with code.loop("x", span.stop, step, span.start) as x:
                    code.call(self._tile(step, at_border), "in", "out", "constants", x)
        entry = code.built(self.name, f"Computes a row of {conv.result.width} pixels.")
        tiles = sum(ceil_div(len(span), step) for span, step, _ in spans if span)
        kernel = window_kernel(
            f"portable {self.name} {pixels}x{self.lanes}", conv, entry, self._constants
        )
        # No tile ends further into the result, past its first input, than a whole one would.
        assert kernel.safe_offset is not None
        safe_offset = kernel.safe_offset + (pixels - 1) * conv.result.pixel_bytes
        return replace(kernel, constant_passes=conv.result.height * tiles, safe_offset=safe_offset)

    def _tile(self, pixels: int, at_border: bool) -> Built:
        conv, code = self.conv, CBuilder()
        self.sums.store.declare(code)
        self.sums.declare_weights(code)
        if at_border:
            start = f"((const char *)constants + {self._padding_offset})"
            code.reader("outside", conv.source.dtype, start)
        code.writer("result", conv.result.dtype, "out[0]", _X * conv.result.channels)
        self.compute(code, pixels, at_border)
        name = f"{self.name}_border" if at_border else f"{self.name}_{pixels}x{self.lanes}"
        what = "the pixel at column x" if pixels == 1 else f"{pixels} pixels from column x on"
        variables = (pixels + 1) * self.lanes
        return code.built(name, f"Computes {what}.", _PARAMETERS, variables=variables)

    @contextmanager
    def each_tap(
        self, code: CBuilder, at_border: bool, y: CIndex, channel: CIndex
    ) -> Iterator[None]:
        """Points `source` at a channel of each tap in row `y` of the window in turn."""
        source, window = self.conv.source, self.conv.window
        with code.loop("tap", window.size[1]) as tap:
            column = _X * window.strides[1] + tap * window.dilation[1] + source_column(window, 0)
            code(f"const int32_t column = {column};")
            at = variable("column") * source.channels + channel
            if at_border:
                code.reader("source", source.dtype, f"in[{y}]")
                code(
                    f"source = column >= 0 && column < {source.width} ? source + {at} : outside;", 4
                )
            else:
                code.reader("source", source.dtype, f"in[{y}]", at)
            yield

    def point_at_window(self, code: CBuilder, y: CIndex, channel: CIndex | int = 0) -> None:
        source, window = self.conv.source, self.conv.window
        first = source_column(window, 0) * source.channels
        code.reader("source", source.dtype, f"in[{y}]", _X * self.pixel_step + channel + first)

    @property
    def pixel_step(self) -> int:
        """The elements between the windows of neighbouring pixels."""
        return self.conv.window.strides[1] * self.conv.source.channels

    def store(self, code: CBuilder, names: list[list[str]], filters: int, first: CIndex) -> None:
        """Stores the tile from the filter `first` on. Spare lanes occur only in a loop over `f`."""
        for lane in range(self.lanes):
            is_spare = 0 < filters % self.lanes <= lane
            with code.block(f"if (f + {lane} < {filters})") if is_spare else nullcontext():
                for pixel, row in enumerate(names):
                    element = f"result[{first + pixel * self.conv.result.channels + lane}]"
                    self.sums.store.emit(code, element, row[lane], first + lane)


class _Grouped(_PortableConvolution):
    """Each filter reads all the channels of its group."""

    name = "conv"

    def __init__(self, sums: Sums) -> None:
        conv = sums.conv
        self._filters = conv.result.channels // conv.groups
        lanes = tile_filters(self._filters)
        by_filter = conv.weights.reshape(conv.groups, self._filters, -1).swapaxes(0, 1)
        order = f"group, tile of {lanes} filters, tap, channel and filter"
        super().__init__(sums, lanes, tiled(by_filter, lanes).transpose(2, 0, 3, 1), order)

    def compute(self, code: CBuilder, pixels: int, at_border: bool) -> None:
        conv = self.conv
        window, depth, has_groups = conv.window, conv.weights.shape[3], conv.groups > 1

        def accumulate(steps: int) -> None:
            with code.loop("k", steps) as k:
                inputs = [f"source[{k + pixel * self.pixel_step}]" for pixel in range(pixels)]
                self.sums.accumulate(code, names, inputs)

        with (
            code.loop("group", conv.groups) as group,
            code.loop("f", self._filters, self.lanes) as f,
        ):
            names = self.sums.declare(code, pixels, self.lanes)
            with code.loop("y", window.size[0]) as y:
                if at_border or has_groups or window.dilation[1] > 1:
                    with self.each_tap(code, at_border, y, group * depth):
                        accumulate(depth)
                else:
                    self.point_at_window(code, y)
                    accumulate(window.size[1] * depth)
            self.store(code, names, self._filters, group * self._filters + f)


class _Depthwise(_PortableConvolution):
    """One filter for each channel."""

    name = "depthwise"

    def __init__(self, sums: Sums) -> None:
        conv = sums.conv
        lanes = lanes_for(conv.groups)
        weights = tiled(conv.weights.reshape(conv.groups, -1), lanes)
        super().__init__(
            sums, lanes, weights.swapaxes(1, 2), f"tile of {lanes} channels, tap and channel"
        )

    def compute(self, code: CBuilder, pixels: int, at_border: bool) -> None:
        channels, window = self.conv.groups, self.conv.window
        with code.loop("f", channels, self.lanes) as f:
            names = self.sums.declare(code, pixels, self.lanes)
            with code.loop("y", window.size[0]) as y:
                if at_border or window.size[1] > _UNROLLED_TAPS:
                    with self.each_tap(code, at_border, y, f):
                        self._accumulate(code, names, 1)
                else:
                    self.point_at_window(code, y, f)
                    self._accumulate(code, names, window.size[1])
            self.store(code, names, channels, f)

    def _accumulate(self, code: CBuilder, names: list[list[str]], taps: int) -> None:
        tap_step = self.conv.window.dilation[1] * self.conv.groups
        for lane in range(self.lanes):
            for pixel, row in enumerate(names):
                for tap in range(taps):
                    element = f"source[{pixel * self.pixel_step + tap * tap_step + lane}]"
                    weight = f"({self.sums.value_type})weights[{tap * self.lanes + lane}]"
                    product = f"{row[lane]} += {element} * {weight};"
                    code(product, 3 if pixel else 4, *self.sums.product_operations)
        code(f"weights += {taps * self.lanes};")
