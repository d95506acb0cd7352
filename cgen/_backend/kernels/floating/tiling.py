"""Chooses the tile of sums that a float kernel keeps in registers, and packs constants for it.

Each tile of filters has one record: its biases, then its weights by tap and channel. With int8
weights the record is the weights, padded to a word, then the scales and the biases. Large biases
follow the weights too: a sum that started from one would round each product to its last place.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from itertools import product

import numpy as np

from cgen._backend.kernels.floating.machine import FLOAT_BYTES, FloatBounds, FloatMachine
from cgen._backend.kernels.packing import PackedConstants, for_each, padded, records, whole_and_rest
from cgen._base.numbers import ceil_div, round_up
from cgen._lowering.layers.forms import FloatConv, Image, Window
from cgen._lowering.passes.scales import is_small_shift

# A depthwise tile holds the weights of this many horizontal taps at a time.
HELD_TAPS = 3

_MAX_VECTORS = 12
_MAX_DEPTHWISE_PIXELS = 8
# A last tile of another size is more code, so it must save this share of the loads.
_REMAINDER_PENALTY = 1.1
# In loads: what one step or one depthwise row costs a tile, and what converting a weight does.
_STEP_OVERHEAD = 2
_ROW_OVERHEAD = 8
_CONVERSION = 2


@dataclass(frozen=True)
class Shape:
    """All that the code of a layer depends on."""

    source: Image
    result: Image
    window: Window
    groups: int
    has_int8_weights: bool
    bounds: FloatBounds
    adds_biases_last: bool

    @staticmethod
    def of(conv: FloatConv) -> Shape:
        bounds = FloatBounds(_bits(conv.low, -math.inf), _bits(conv.high, math.inf))
        has_int8_weights = conv.weight_scales is not None
        adds_biases_last = has_int8_weights or not is_small_shift(conv.bias)
        geometry = conv.source, conv.result, conv.window, conv.groups
        return Shape(*geometry, has_int8_weights, bounds, adds_biases_last)

    @property
    def is_depthwise(self) -> bool:
        """Filter `f` reads channel `f`, so neighbouring filters read a vector of inputs."""
        return self.source.channels == self.result.channels == self.groups > 1

    @property
    def taps_adjoin(self) -> bool:
        """What a filter reads with neighbouring horizontal taps is one span of memory."""
        return self.groups == 1 and self.window.dilation[1] == 1

    @property
    def depth(self) -> int:
        return self.source.channels // self.groups

    @property
    def blocks(self) -> int:
        """Filters are cut into tiles block by block."""
        return 1 if self.is_depthwise else self.groups

    @property
    def block_filters(self) -> int:
        return self.result.channels // self.blocks

    def step_bytes(self, filters: int, lanes: int) -> int:
        """Of one weight for each filter of a tile, in whole vectors."""
        return round_up(filters, lanes) * (1 if self.has_int8_weights else FLOAT_BYTES)


def _bits(bound: float, unbounded: float) -> int | None:
    with np.errstate(over="ignore"):
        rounded = np.array(bound, np.float32)
    return None if rounded == unbounded else int(rounded.view(np.uint32))


@dataclass(frozen=True)
class CodeBudget:
    """How much code a kernel may spend: the most sums in a tile, and bytes of unrolled products."""

    sums: int
    unrolled_bytes: int


FAST = CodeBudget(sums=24, unrolled_bytes=400)
COMPACT = CodeBudget(sums=4, unrolled_bytes=0)


@dataclass(frozen=True)
class Tiling:
    """The registers are the sums, pixel by pixel, then the weights, then the inputs."""

    pixels: int
    vectors: int
    weights: int
    inputs: int
    unrolled_bytes: int

    @property
    def registers(self) -> int:
        return self.pixels * self.vectors + self.weights + self.inputs


def choose_tiling(isa: type[FloatMachine], shape: Shape, budget: CodeBudget) -> Tiling:
    """Of the tiles that fit, the one that loads least."""
    most_pixels = _MAX_DEPTHWISE_PIXELS if shape.is_depthwise else len(isa.sources)
    vectors = ceil_div(shape.block_filters, isa.lanes)
    sizes = product(
        range(1, min(most_pixels, shape.result.width) + 1), range(1, min(_MAX_VECTORS, vectors) + 1)
    )
    tilings = (
        _tiling(isa, shape, budget, *size) for size in sizes if math.prod(size) <= budget.sums
    )
    fitting = (tiling for tiling in tilings if tiling.registers <= len(isa.registers))
    return min(fitting, key=lambda tiling: _loads(isa, shape, tiling))


def _tiling(
    isa: type[FloatMachine], shape: Shape, budget: CodeBudget, pixels: int, vectors: int
) -> Tiling:
    if shape.is_depthwise:
        weights, inputs = vectors * min(shape.window.size[1], HELD_TAPS), vectors
    else:
        weights, inputs = min(vectors, isa.weight_batch), 0 if isa.input_registers else pixels
    return Tiling(pixels, vectors, weights, inputs, budget.unrolled_bytes)


def _loads(isa: type[FloatMachine], shape: Shape, tiling: Tiling) -> float:
    """For a row of the result: in one step along the depth, or in one row of a depthwise window."""
    width, vectors = shape.result.width, ceil_div(shape.block_filters, isa.lanes)
    across, down = ceil_div(width, tiling.pixels), ceil_div(vectors, tiling.vectors)
    weights = across * vectors * (1 + _CONVERSION * shape.has_int8_weights)
    if shape.is_depthwise:
        taps, stride = shape.window.size[1], shape.window.strides[1]
        columns = across * taps + (width - across) * min(stride, taps)
        loads: float = weights * taps + columns * vectors + across * down * _ROW_OVERHEAD
    else:
        loads = weights + down * width / isa.inputs_per_load + across * down * _STEP_OVERHEAD
    remainders = (width % tiling.pixels > 0) + (vectors % tiling.vectors > 0)
    return loads * _REMAINDER_PENALTY**remainders


def constants(conv: FloatConv, shape: Shape, vectors: int, lanes: int) -> PackedConstants:
    """Zeros fill a tile's last vector."""
    scales = [] if conv.weight_scales is None else [conv.weight_scales]
    fields = (conv.weights, *scales, conv.bias)
    by_block = [field.reshape(shape.blocks, shape.block_filters, -1) for field in fields]
    first, parts = 0, []
    for tiles, filters in whole_and_rest(shape.block_filters, vectors * lanes):
        count = shape.blocks * tiles
        cut = (field[:, first : first + tiles * filters] for field in by_block)
        weights, *factors = (
            padded(field.reshape(count, filters, -1), lanes, axis=1)
            .swapaxes(1, 2)
            .reshape(count, -1)
            for field in cut
        )
        weights = padded(weights, 4, axis=1) if scales else weights
        ordered = (weights, *factors) if shape.adds_biases_last else (*factors, weights)
        parts.append(np.frombuffer(records(*ordered), np.uint8).reshape(shape.blocks, -1))
        first += tiles * filters
    names = ["weights by tap, channel and filter", *["scales"] * len(scales)]
    names.insert(len(names) if shape.adds_biases_last else 0, "biases")
    size = min(vectors * lanes, shape.block_filters)
    return PackedConstants(records(*parts), f"{for_each(size, 'filter')}: {'; '.join(names)}")
