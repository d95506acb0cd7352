"""Depthwise convolutions: channels in the lanes, and one or two neighbouring pixels at a time.

The two pixels share each load of weights and of scaling constants, and the columns that both read.
Each way in which a tile meets the borders has its own code. Its taps outside the image read the
zero point, or else are left out, at the price of biases of their own for such pixels.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from cgen._backend.kernels.assembly.pointers import Pointer
from cgen._backend.kernels.kernel import Built, Kernel
from cgen._backend.kernels.offers import window_kernel
from cgen._backend.kernels.packing import PackedConstants, for_each, records, tiled
from cgen._backend.kernels.patches import TileRun, border_cases
from cgen._backend.kernels.requantization import accumulator_bounds, border_biases, folded_bias
from cgen._backend.kernels.vector.convolution import is_supported
from cgen._backend.kernels.vector.machine import ROW_REGISTERS, Tap, VectorMachine
from cgen._backend.kernels.vector.scaling import (
    STORED_TYPES,
    LaneOp,
    VectorEpilogue,
    VectorScaling,
    scaling,
)
from cgen._backend.kernels.walk import Level, Row, walk_row
from cgen._base.cores.core import Core
from cgen._base.cores.instructions import Area
from cgen._base.dtypes import item_bytes
from cgen._base.numbers import ceil_div, round_up
from cgen._lowering.layers.forms import Form, IntegerConv, Window

# The code for the product of a tap and a pixel, with its share of the epilogue.
_PRODUCT_BYTES = 25
# The machine's registers from here on point at the biases of pixels at a border.
_FIRST_BIAS = 9


@dataclass(frozen=True, kw_only=True)
class _DepthwiseRow(Row):
    """All that a routine depends on."""

    isa: type[VectorMachine]
    core: Core
    zero_point: int
    epilogue: VectorEpilogue
    pixels: int
    compact: bool
    # The taps inside the image of the pixels that have their own biases, which follow the strips.
    borders: tuple[range, ...] = ()
    borders_offset: int = 0

    @property
    def padding(self) -> int | None:
        return None if self.borders or self.zero_point == 0 else self.zero_point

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
    scaled = scaling(form.output, accumulator_bounds(form), result.dtype, isa.shifts_by_products)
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
    borders = tuple(taps for taps in border_cases(row.runs()) if len(taps) < window.size[1])
    if borders and form.input_zero_point:
        built = _routine(replace(fast, borders=borders, borders_offset=len(constants.data)))
        name = f"{isa.title} {built.routine.name}"
        biases = (
            isa.strip_words(LaneOp.ADD, each, fast.lanes) for each in border_biases(form, borders).T
        )
        data = constants.data + b"".join(map(records, biases))
        more = PackedConstants(data, f"{constants.layout}; then the biases at each border")
        yield window_kernel(name, form, built, more, fast.pixels)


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

    def next_tile(pixels: int, source_bytes: int) -> None:
        asm.add(out, out, pixels * row.result.pixel_bytes - target.held)
        asm.add(column, column, source_bytes - (left.held - asm.look_back))

    def loop(times: int, _: Level) -> AbstractContextManager[None]:
        return asm.loop(times, asm.registers[8])

    with asm.kernel(used=_FIRST_BIAS + min(row.pixels, len(row.borders))):
        asm.load_word(out, out)
        asm.constant(column, asm.look_back + row.first_tap_offset)
        for visit in walk_row(row, row.runs(row.pixels), loop, next_tile):
            target, left = Pointer(out), Pointer(column, asm.look_back)
            _tile(asm, row, visit.run, target, left)
    rows, columns = row.window.size
    summary = f"{rows}x{columns} depthwise convolution of {row.source.channels} channels."
    return asm.built(f"depthwise{rows}x{columns}_{row.pixels}px", summary)


def _tile(
    asm: VectorMachine, row: _DepthwiseRow, run: TileRun, target: Pointer, column: Pointer
) -> None:
    table, _, constants = asm.registers[:3]
    stream = Pointer(asm.registers[5])
    channels, pixels, rows = row.source.channels, run.tile_pixels, row.window.size[0]
    rare = row.is_rare(run.tiles * pixels)
    rolled = rows > 1 and (
        row.compact or rare or row.window.taps * pixels > _most_products(row.core)
    )
    asm.comment(f"{pixels}-pixel tiles from column {run.start} on, strip by strip of channels")
    asm.add(stream.register, constants, 0)
    apart = not rolled and rows <= len(ROW_REGISTERS)
    sources: Iterable[Pointer] = asm.each_row(
        rows, table, column.register, rolled=rolled, apart=apart
    )
    moving = [column]
    if apart:  # Each row keeps its register for all strips.
        sources = moving = list(sources)
    steps = dict.fromkeys(moving, item_bytes(row.source.dtype))
    steps[target] = item_bytes(row.result.dtype)
    biases = _point_at_biases(asm, row, run, stream)
    areas = {each.register: Area.CONSTANTS for each in (stream, *biases)}
    areas[target.register] = Area.RESULT
    # Pixels with the same biases can both start from the last one's vector.
    shares = not rolled and len(set(biases)) == 1
    shares &= row.padding is not None or run.is_interior(row.window)
    with asm.pointing(areas), _strips(asm, channels, row.lanes, steps):
        if stream not in biases:
            asm.add(stream.register, stream.register, 4 * row.lanes)
        for pixel in reversed(range(pixels)):
            if biases[pixel] not in biases[pixel + 1 :]:
                asm.read_words(pixel, biases[pixel])
            elif not shares:
                asm.duplicate(pixel, pixel + 1)
        for index, source in enumerate(sources):
            taps = [_tap(row, run, source, tap) for tap in _tap_order(row.window)]
            asm.add_taps(taps, stream, row.source.dtype, row.padding, starts=shares and index == 0)
        places = [target.at(pixel * row.result.pixel_bytes) for pixel in range(pixels)]
        asm.finish(row.epilogue, places, stream)


def _point_at_biases(
    asm: VectorMachine, row: _DepthwiseRow, run: TileRun, stream: Pointer
) -> list[Pointer]:
    """For each pixel. Only those at a border may have other biases than the stream's."""
    pointers: dict[range, Pointer] = {}
    for taps in dict.fromkeys(run.inside):
        if taps in row.borders:
            pointers[taps] = Pointer(asm.registers[_FIRST_BIAS + len(pointers)])
            before = row.borders.index(taps) * round_up(row.source.channels, row.lanes)
            asm.add(pointers[taps].register, stream.register, row.borders_offset + 4 * before)
    return [pointers.get(taps, stream) for taps in run.inside]


@contextmanager
def _strips(
    asm: VectorMachine, channels: int, lanes: int, item_sizes: dict[Pointer, int]
) -> Iterator[None]:
    """Each strip moves these pointers on by its channels, unless it is the only one."""
    starts, strips = {each: each.held for each in item_sizes}, ceil_div(channels, lanes)
    with asm.strips(channels, lanes):
        yield
        if strips > 1:
            for pointer, size in item_sizes.items():
                asm.seek(pointer, starts[pointer] + lanes * size)
                pointer.held = starts[pointer] + strips * lanes * size


def _tap(row: _DepthwiseRow, run: TileRun, source: Pointer, tap: int) -> Tap:
    first = tap * row.window.dilation[1] * row.source.pixel_bytes
    return tuple(
        source.at(first + pixel * row.window_step) if tap in inside else None
        for pixel, inside in enumerate(run.inside)
    )
