"""Depthwise convolutions: channels in the lanes, and one or two neighbouring pixels at a time.

The two pixels share each load of weights and of scaling constants, and the columns that both read.
Each way in which a tile meets the borders has its own code.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from cgen._backend.kernels.assembly.pointers import Pointer
from cgen._backend.kernels.kernel import Built, Kernel
from cgen._backend.kernels.offers import window_kernel
from cgen._backend.kernels.packing import PackedConstants, for_each, records, tiled
from cgen._backend.kernels.patches import TileRun
from cgen._backend.kernels.requantization import accumulator_bounds, folded_bias
from cgen._backend.kernels.vector.convolution import is_supported
from cgen._backend.kernels.vector.machine import VectorMachine
from cgen._backend.kernels.vector.scaling import (
    STORED_TYPES,
    LaneOp,
    VectorEpilogue,
    VectorScaling,
    scaling,
)
from cgen._backend.kernels.walk import Level, Row, walk_row
from cgen._base.cores.core import Core
from cgen._base.dtypes import item_bytes
from cgen._base.numbers import round_up
from cgen._lowering.layers.forms import Form, IntegerConv, Window

# The code for the product of a tap and a pixel, with its share of the epilogue.
_PRODUCT_BYTES = 25
# Factors 0 and 1 hold columns of the source.
_WEIGHTS = 2


@dataclass(frozen=True, kw_only=True)
class _DepthwiseRow(Row):
    """All that a routine depends on."""

    isa: type[VectorMachine]
    core: Core
    zero_point: int
    epilogue: VectorEpilogue
    pixels: int
    compact: bool

    @property
    def lanes(self) -> int:
        return self.isa.product_lanes(self.source.channels)


def depthwise_convolutions(isa: type[VectorMachine], form: Form, core: Core) -> Iterator[Kernel]:
    if not isinstance(form, IntegerConv) or not form.depthwise or not is_supported(form):
        return
    source, result, window = form.source, form.result, form.window
    most_products = _most_products(core)
    if result.channels != source.channels or window.size[1] > most_products:
        return
    scaled = scaling(form.output, accumulator_bounds(form), result.dtype)
    if scaled is None or result.dtype not in STORED_TYPES:
        return
    constants = _constants(isa, form, scaled)
    row = Row.of(form)
    fast = _DepthwiseRow(
        row.source,
        row.result,
        row.window,
        isa=isa,
        core=core,
        zero_point=form.input_zero_point,
        epilogue=scaled.epilogue,
        pixels=min(2, result.width, most_products // window.size[1]),
        compact=False,
    )
    rows = (fast, replace(fast, compact=True), replace(fast, pixels=1, compact=True))
    for built, pixels in {_routine(each): each.pixels for each in rows}.items():
        yield window_kernel(f"{isa.title} {built.routine.name}", form, built, constants, pixels)


def _most_products(core: Core) -> int:
    return core.flash.loop_bytes // _PRODUCT_BYTES


def _tap_order(window: Window) -> list[int]:
    """Where possible, a tap of the first pixel reads the column that the second has just read."""
    return sorted(range(window.size[1]), key=lambda t: t * window.dilation[1] % window.strides[1])


def _constants(
    isa: type[VectorMachine], conv: IntegerConv, scaled: VectorScaling
) -> PackedConstants:
    lanes = isa.product_lanes(conv.source.channels)
    taps = conv.weights[:, :, _tap_order(conv.window)].reshape(len(conv.weights), -1)
    weights = tiled(taps.astype(np.int8), lanes).swapaxes(1, 2)
    bias = isa.strip_words(LaneOp.ADD, folded_bias(conv), lanes)
    data = records(bias, weights, *(isa.strip_words(*column, lanes) for column in scaled.columns))
    return PackedConstants(data, f"{for_each(lanes, 'channel')}: biases; weights by tap; scaling")


@lru_cache(maxsize=256)
def _routine(row: _DepthwiseRow) -> Built:
    asm = row.isa(row.core)
    _, out, _, column = asm.registers[:4]
    # Only if there are several strips of channels do they move the pointers on.
    passed = round_up(row.source.channels, row.lanes) if row.source.channels > row.lanes else 0

    def next_tile(pixels: int, source_bytes: int) -> None:
        moved = passed * item_bytes(row.result.dtype) if passed else target.held
        asm.add(out, out, pixels * row.result.pixel_bytes - moved)
        asm.add(column, column, source_bytes - passed * item_bytes(row.source.dtype))

    def loop(times: int, _: Level) -> AbstractContextManager[None]:
        return asm.loop(times, asm.registers[8])

    with asm.kernel(used=9):
        asm.load_word(out, out)
        asm.constant(column, asm.look_back + row.first_tap_offset)
        for visit in walk_row(row, row.runs(row.pixels), loop, next_tile):
            target = Pointer(out)
            _tile(asm, row, visit.run, target)
    rows, columns = row.window.size
    summary = f"{rows}x{columns} depthwise convolution of {row.source.channels} channels."
    return asm.built(f"depthwise{rows}x{columns}_{row.pixels}px", summary)


def _tile(asm: VectorMachine, row: _DepthwiseRow, run: TileRun, target: Pointer) -> None:
    table, _, constants, column = asm.registers[:4]
    stream = Pointer(asm.registers[5])
    channels, pixels = row.source.channels, run.tile_pixels
    source_item, result_item = item_bytes(row.source.dtype), item_bytes(row.result.dtype)
    rare = row.is_rare(run.tiles * pixels)
    rows = row.window.size[0]
    rolled = rows > 1 and (
        row.compact or rare or row.window.taps * pixels > _most_products(row.core)
    )
    asm.comment(f"{pixels}-pixel tiles from column {run.start} on, strip by strip of channels")
    asm.add(stream.register, constants, 0)
    with asm.strips(channels, row.lanes):
        # The first products of a second pixel can start from the bias in the first one's sums.
        asm.read_words(0, stream)
        if rolled and pixels > 1:
            asm.duplicate(1, 0)
        for index, source in enumerate(asm.each_row(rows, table, column, rolled=rolled)):
            _window_row(asm, row, run, source, stream, starts=index == 0 and not rolled)
        places = [target.at(pixel * row.result.pixel_bytes) for pixel in range(pixels)]
        asm.finish(row.epilogue, places, stream)
        if channels > row.lanes:
            asm.seek(target, row.lanes * result_item)
            asm.add(column, column, row.lanes * source_item)


def _window_row(
    asm: VectorMachine,
    row: _DepthwiseRow,
    run: TileRun,
    source: Pointer,
    stream: Pointer,
    *,
    starts: bool,
) -> None:
    window = row.window
    # The column that each factor holds; None stands for the zero point.
    held: list[int | None] = [-1, -1]
    for number, tap in enumerate(_tap_order(window)):
        columns = [
            pixel * window.strides[1] + tap * window.dilation[1] if tap in inside else None
            for pixel, inside in enumerate(run.inside)
        ]
        for column in columns:
            if column in held:
                continue
            factor = int(held[0] in columns)
            held[factor] = column
            if column is None:
                asm.splat_factor(factor, row.zero_point)
            else:
                place = source.at(column * row.source.pixel_bytes)
                asm.read_factor(factor, place, row.source.dtype)
        asm.read_factor(_WEIGHTS, stream.next, "int8")
        for pixel, column in reversed(list(enumerate(columns))):
            start = 0 if starts and number == 0 else pixel
            asm.add_product(pixel, start, held.index(column), _WEIGHTS)
