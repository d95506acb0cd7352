"""Depthwise convolutions: a tile of neighbouring pixels, through all channels, from the rows as
they lie. Each input of a tile is loaded once for every tap that reads it.

Taps outside the image are left out. In their place a filter has one bias for each way in which a
window of the layer meets the borders. The constants hold a record for each tile of channels: the
biases, the weights as `[row][channel][tap]` padded to a word, and the epilogue words.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import cycle

from cgen._backend.kernels.assembly.pointers import Location, Pointer
from cgen._backend.kernels.c_builder import CALLER, CBuilder
from cgen._backend.kernels.kernel import Built, Kernel
from cgen._backend.kernels.offers import window_kernel
from cgen._backend.kernels.packing import PackedConstants, for_each, padded, records, tiled, words
from cgen._backend.kernels.patches import border_cases
from cgen._backend.kernels.requantization import border_biases
from cgen._backend.kernels.scalar.epilogue import ScalarEpilogue, ScalarScaling
from cgen._backend.kernels.scalar.layer import walk_in_c
from cgen._backend.kernels.scalar.machine import LOADS, ScalarMachine
from cgen._backend.kernels.scalar.values import Place, Register
from cgen._backend.kernels.walk import Row
from cgen._base.cores.core import Core
from cgen._base.cores.instructions import Area
from cgen._base.dtypes import item_bytes
from cgen._base.numbers import ceil_div
from cgen._lowering.layers.forms import IntegerConv, Window

_PARAMETERS = ("const void *const *rows", "int offset", "const void *constants", "void *out")
# Every border pixel of a window this wide has code of its own, and a wider one would need too much.
_MAX_WIDTH = 64
_COMPACT_PIXELS = 2


@dataclass(frozen=True)
class _Shape:
    window: Window
    channels: int
    multiplier: int
    tile_channels: int
    # The inside taps that each of a filter's biases is for.
    borders: tuple[range, ...]
    epilogue: ScalarEpilogue
    unrolled: bool
    source_bytes: int
    weight_bytes: int


def depthwise_kernels(
    isa: type[ScalarMachine], core: Core, conv: IntegerConv, scaling: ScalarScaling
) -> Iterator[Kernel]:
    if conv.window.size[1] > _MAX_WIDTH:
        return
    most, width = isa.tuning.depthwise_accumulators, conv.result.width
    pixels = ceil_div(width, ceil_div(width, most))
    single = conv.result.channels == conv.source.channels
    counts = range(most // pixels if single else 1, 0, -1)
    channels = next(count for count in counts if conv.source.channels % count == 0)
    unrolled = conv.window.taps * pixels * channels <= isa.tuning.loop_products(core)
    yield _kernel(isa, core, conv, scaling, (pixels, channels), unrolled)
    if unrolled or pixels * channels > _COMPACT_PIXELS:
        yield _kernel(isa, core, conv, scaling, (min(width, _COMPACT_PIXELS), 1), unrolled=False)


def _kernel(
    isa: type[ScalarMachine],
    core: Core,
    conv: IntegerConv,
    scaling: ScalarScaling,
    tile: tuple[int, int],
    unrolled: bool,
) -> Kernel:
    row, window, (pixels, channels) = Row.of(conv), conv.window, tile
    borders, multiplier = border_cases(row.runs(pixels)), conv.result.channels // conv.groups
    sizes = item_bytes(conv.source.dtype), 1 if conv.weights_fit(8) else 2
    shape = _Shape(
        window, conv.groups, multiplier, channels, borders, scaling.epilogue, unrolled, *sizes
    )
    code = CBuilder(CALLER)
    for run, _, source_offset, out in walk_in_c(code, row, pixels):
        code.call(_routine(isa, core, shape, run.inside), "in", source_offset, "constants", out)
    name = f"depthwise_{pixels}x{channels}" + ("" if unrolled else "_rolled")
    summary = f"A {window.size[0]}x{window.size[1]} depthwise convolution."
    constants = _constants(conv, scaling, shape)
    return window_kernel(name, conv, code.built(name, summary), constants, pixels)


def _constants(conv: IntegerConv, scaling: ScalarScaling, shape: _Shape) -> PackedConstants:
    weights, size = conv.weights[..., 0], shape.tile_channels
    biases = border_biases(conv, shape.borders) + scaling.adjustment[:, None]
    by_row = tiled(weights.astype(f"<i{shape.weight_bytes}"), size).transpose(0, 2, 1, 3)
    flat = padded(by_row.reshape(len(by_row), -1), 4 // shape.weight_bytes, axis=1)
    layout = f"{for_each(size, 'filter')}: biases for each border case; weights by row; scaling"
    return PackedConstants(
        records(tiled(words(biases), size), flat, tiled(scaling.words, size)), layout
    )


@lru_cache(maxsize=512)
def _routine(
    isa: type[ScalarMachine], core: Core, shape: _Shape, inside: tuple[range, ...]
) -> Built:
    tile = _DepthwiseTile(isa(core), shape, inside)
    tile.emit()
    summary = f"Convolves each of {shape.channels} channels along a {len(inside)}-pixel tile."
    return tile.machine.finish(f"depthwise_{len(inside)}", summary, _PARAMETERS)


class _DepthwiseTile:
    def __init__(self, machine: ScalarMachine, shape: _Shape, inside: tuple[range, ...]) -> None:
        self.machine, self.shape, self.inside = machine, shape, inside
        self.table, column = machine.pointer(), machine.take()
        self.constants, self.out = machine.pointer(Area.CONSTANTS), machine.pointer(Area.RESULT)
        # Besides the accumulators: a row, an input, a product or a second input, and three weights.
        self.needed = 3 + min(shape.window.size[1], 3)
        self.offset: Place = machine.set_aside(column, self.needed)
        # For an accumulator that has no value yet, the one that holds its bias.
        self.biases: dict[Register, Register] = {}
        # Where there are registers for them, the window's rows keep theirs from channel to channel.
        self.rows: list[Pointer] = []

    def emit(self) -> None:
        machine, shape = self.machine, self.shape
        height, sums_count = shape.window.size[0], shape.tile_channels * len(self.inside)
        spare = machine.free - sums_count - max(self.needed, shape.window.size[1] + 3)
        if shape.unrolled and shape.multiplier == 1 and spare >= height:
            self.rows = [self._row(self.table.at(4 * y)) for y in range(height)]
        with machine.loop(shape.channels // shape.tile_channels, self.constants):
            with machine.loop(shape.multiplier, self.constants):
                sums = [machine.accumulators(len(self.inside)) for _ in range(shape.tile_channels)]
                for channel in sums:
                    self._load_biases(channel)
                with machine.parked(self.out, self.needed):
                    self._multiply(sums)
                machine.code.comment("requantize and store")
                for channel in sums:
                    self._finish(channel)
            if not self.rows:
                machine.add(self.offset, self.offset, shape.tile_channels * shape.source_bytes)

    def _row(self, start: Location) -> Pointer:
        row = self.machine.pointer(Area.SOURCE)
        self.machine.add(row.register, start, self.offset)
        return row

    def _load_biases(self, sums: list[Register]) -> None:
        """Of the pixels with one bias, the last holds it until the others have made a start."""
        holders: dict[range, Register] = {}
        for total, taps in reversed(list(zip(sums, self.inside))):
            if taps not in holders:
                holders[taps] = total
                self.machine.move(total, self.constants.at(4 * self.shape.borders.index(taps)))
            elif taps and self.shape.unrolled:
                self.biases[total] = holders[taps]
            else:
                self.machine.move(total, holders[taps])
        self.constants.advance(4 * len(self.shape.borders))

    def _multiply(self, sums: list[list[Register]]) -> None:
        machine, window = self.machine, self.shape.window
        height = window.size[0]
        unroll = height if self.shape.unrolled else 1
        for y in machine.steps(height, self.table, unroll):
            machine.code.comment("one row of the window")
            row = self.rows[y] if self.rows else self._row(self.table.at())
            self.table.advance(4)
            for channel in sums:
                with machine.scope():
                    self._multiply_row(channel, row)
                row.advance(self.shape.source_bytes)
        self.table.advance(-4 * height)
        self.constants.advance(-window.taps * len(sums) * self.shape.weight_bytes % 4)

    def _multiply_row(self, sums: list[Register], row: Pointer) -> None:
        machine, window = self.machine, self.shape.window
        width, spare = window.size[1], machine.take()
        size, weight_size = self.shape.source_bytes, self.shape.weight_bytes
        room = machine.free - machine.borrows_for_products
        weights = machine.take_several(ceil_div(width, ceil_div(width, room)))
        # With several registers for inputs, the scheduler can gather their loads.
        values = cycle([spare, *machine.take_several(min(2, room - len(weights)))])
        for first in range(0, width, len(weights)):
            uses: dict[int, list[tuple[Register, Register]]] = defaultdict(list)
            for tap, weight in zip(range(first, width), weights):
                readers = [x for x, taps in enumerate(self.inside) if tap in taps]
                if readers:
                    machine.load(weight, self.constants.at(tap * weight_size), LOADS[weight_size])
                for x in readers:
                    uses[x * window.strides[1] + tap * window.dilation[1]].append((sums[x], weight))
            for (column, products), value in zip(sorted(uses.items()), values):
                machine.load(value, row.at(column * self.shape.channels * size), LOADS[size])
                for total, weight in products:
                    addend, spent = self.biases.pop(total, total), total == products[-1][0]
                    machine.multiply_add(total, value, weight, addend, spent)
        self.constants.advance(width * weight_size)

    def _finish(self, sums: list[Register]) -> None:
        machine, shape = self.machine, self.shape
        size = shape.epilogue.result_bytes
        working = 3 if shape.epilogue.method == "exact" else 1
        with machine.scope():
            scaling = machine.read_values(shape.epilogue.words, self.constants, working=working)
            if len(sums) > 1:
                scaling = shape.epilogue.held(machine, scaling)
            for x, total in enumerate(sums):
                with machine.scope():
                    register = machine.in_register(total)
                    shape.epilogue.emit(machine, register, scaling)
                    offset = x * shape.channels * shape.multiplier
                    shape.epilogue.store(machine, register, self.out.at(offset * size))
        self.out.advance(size)
