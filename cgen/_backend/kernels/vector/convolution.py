"""Convolutions and dense layers: a walk along a result row, a tile of pixels at a time.

A tile's windows are gathered into scratch, unless each already is one run of bytes in the source.
The instruction set's `VectorProducts` then takes the tile through all filters. Some can also follow
a pointer to each row of a window. Then only the tiles at a border are gathered.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from enum import IntEnum
from functools import lru_cache
from itertools import groupby
from typing import ClassVar

from cgen._backend.kernels.kernel import Built, Kernel
from cgen._backend.kernels.offers import window_kernel
from cgen._backend.kernels.packing import PackedConstants
from cgen._backend.kernels.patches import (
    TileRun,
    inside_taps,
    is_worth_peeling,
    source_column,
)
from cgen._backend.kernels.requantization import (
    Bounds,
    accumulator_bounds,
    folded_bias,
    saturated_bounds,
)
from cgen._backend.kernels.vector.im2col import VectorIm2col
from cgen._backend.kernels.vector.machine import VectorMachine
from cgen._backend.kernels.vector.scaling import (
    STORED_TYPES,
    LaneOp,
    VectorEpilogue,
    VectorScaling,
    scaling,
)
from cgen._backend.kernels.walk import Level, Row, SharedProducts, walk_row
from cgen._base.cores.core import Core
from cgen._base.dtypes import Array, item_bytes
from cgen._lowering.layers.forms import Form, IntegerConv, Window

# The slots of the stack frame.
_TABLE, _CONSTANTS, _SCRATCH, _COLUMN, _TILES, _RETURN, _GROUPS, ROW_SLOTS = range(0, 32, 4)


class Unrolling(IntEnum):
    COMPACT = 0
    LEAN = 1
    FULL = 2


_MOST_COPIES = {Unrolling.COMPACT: 0, Unrolling.LEAN: 8, Unrolling.FULL: 36}
# In deeper windows only the multiplier's time counts, so the epilogue should spare it.
_SHALLOW_DEPTH = 192


@dataclass(frozen=True)
class VectorProducts(ABC):
    """Multiplies a few pixels' windows by all filters of a group, and stores the results."""

    # Which of the machine's registers points at the result.
    result_register: ClassVar[int] = 1

    depth: int  # the elements of a window
    filters: int
    dtype: str
    epilogue: VectorEpilogue
    # Of the result's row.
    width: int
    # Bytes between the windows of neighbouring pixels if they are read in place, else None.
    direct_step: int | None
    # Whether every window starts on a word.
    is_aligned: bool
    groups: int
    # If not 0, the frame has a pointer to each of so many rows of the first window, from
    # `ROW_SLOTS` on and `look_back` ahead. The slot after them may be read too.
    rows: int = 0

    @property
    def is_direct(self) -> bool:
        """Whether the windows are runs of one source row."""
        return self.direct_step is not None and not self.rows

    @property
    def can_follow_rows(self) -> bool:
        return False

    @property
    def source_step(self) -> int:
        return self.patch_bytes if self.direct_step is None else self.direct_step

    @property
    @abstractmethod
    def patch_bytes(self) -> int:
        """What is read of each window, which may be more than its elements."""

    @property
    @abstractmethod
    def pixels(self) -> int:
        """In a whole tile."""

    @property
    @abstractmethod
    def layout(self) -> str:
        """What `packed` gives, in words."""

    @property
    @abstractmethod
    def registers(self) -> int:
        """How many of the machine's registers it uses."""

    @abstractmethod
    def packed(self, weights: Array, bias: Array, columns: Sequence[tuple[LaneOp, Array]]) -> bytes:
        """The constants, from weights that are `[filters, depth]`."""

    @abstractmethod
    def emit(self, asm: VectorMachine, pixels: int, result_step: int, unrolling: Unrolling) -> None:
        """Takes the first window, unless it has `rows`, in register 3, and the constants in 5.

        Keeps a direct window's register, and leaves register 5 at the next group's constants.
        Results of neighbouring pixels are `result_step` bytes apart.
        """

    def tiles(
        self, asm: VectorMachine, pixels: int, result_step: int, unrolling: Unrolling
    ) -> AbstractContextManager[None]:
        """Surrounds all of a row's tiles of one width. Within, each may leave work to the next."""
        return nullcontext()

    @property
    @abstractmethod
    def advance(self) -> int:
        """How far `emit` moves the result's register."""


def is_supported(conv: IntegerConv) -> bool:
    return conv.weights_fit(8) and conv.source.dtype in STORED_TYPES


def convolutions(
    isa: type[VectorMachine], kind: type[VectorProducts], form: Form, core: Core
) -> Iterator[Kernel]:
    """For products that are summed in 32 bits."""
    if isinstance(form, IntegerConv):
        yield from _kernels(isa, kind, core, form, accumulator_bounds(form))


def long_convolutions(
    isa: type[VectorMachine], kind: type[VectorProducts], form: Form, core: Core
) -> Iterator[Kernel]:
    """For products that are summed in 64 bits and then saturated to 32, where 32 are too few."""
    if not isinstance(form, IntegerConv):
        return
    # The epilogue comes after the saturation, and with it any adjustment.
    if narrowed := saturated_bounds(form.output, accumulator_bounds(form), room=0):
        yield from _kernels(isa, kind, core, form, narrowed)


def _kernels(
    isa: type[VectorMachine],
    kind: type[VectorProducts],
    core: Core,
    form: IntegerConv,
    bounds: Bounds,
) -> Iterator[Kernel]:
    # Padding is filled in byte by byte.
    pads_in_bytes = form.source.dtype == "int8" or form.input_zero_point == 0
    if form.depthwise or not is_supported(form) or not pads_in_bytes:
        return
    taps_adjoin = form.groups == form.window.dilation[1] == 1
    if not is_worth_peeling(form, unrolled=not taps_adjoin):
        return
    is_shallow = form.weights[0].size <= _SHALLOW_DEPTH
    scaled = scaling(
        form.output, bounds, form.result.dtype, "if shorter" if is_shallow else "never"
    )
    if scaled is None:
        return
    products = _products(kind, form, scaled.epilogue)
    constants = _constants(form, products, scaled)
    row, zero_point = Row.of(form, form.groups), form.input_zero_point
    variants = [(products, each) for each in reversed(Unrolling)]
    if by_rows := _by_rows(form, products):
        variants.insert(0, (by_rows, Unrolling.FULL))
    routines = {_routine(isa, core, row, each, zero_point, how): each for each, how in variants}
    for built, each in routines.items():
        yield window_kernel(
            f"{isa.title} {built.routine.name}",
            form,
            built,
            constants,
            each.pixels,
            buffered=each.direct_step is None and form.groups == 1,
            scratch_bytes=_scratch_bytes(row, each),
        )


def _by_rows(conv: IntegerConv, gathering: VectorProducts) -> VectorProducts | None:
    """The same constants serve both."""
    window, pixel_bytes = conv.window, conv.source.pixel_bytes
    adjoin = conv.groups == window.dilation[1] == 1 and window.strides[1] <= window.size[1]
    if gathering.is_direct or not adjoin:
        return None
    step, aligned = window.strides[1] * pixel_bytes, pixel_bytes % 4 == 0
    products = replace(gathering, direct_step=step, is_aligned=aligned, rows=window.size[0])
    return products if products.can_follow_rows else None


def _tile_window(row: Row, pixels: int) -> Window:
    """One window over all that a tile reads."""
    rows, columns = row.window.size
    return replace(row.window, size=(rows, columns + (pixels - 1) * row.window.strides[1]))


def _scratch_bytes(row: Row, products: VectorProducts) -> int:
    if products.direct_step is None:
        return products.pixels * products.patch_bytes
    if all(run.is_interior(row.window) for run in row.runs()):
        return 0
    return _tile_window(row, products.pixels).taps * row.source.pixel_bytes


def _products(
    kind: type[VectorProducts], conv: IntegerConv, epilogue: VectorEpilogue
) -> VectorProducts:
    source, window, width = conv.source, conv.window, conv.result.width
    depth, filters = conv.weights[0].size, len(conv.weights) // conv.groups
    step = window.strides[1] * source.pixel_bytes
    aligned = source.row_bytes % 4 == step % 4 == 0
    direct = kind(depth, filters, source.dtype, epilogue, width, step, aligned, conv.groups)
    last_column = source_column(window, width - 1, window.size[1] - 1)
    inside = window.padding[1] == 0 and last_column < source.width
    one_run = window.size[0] == conv.groups == 1 and 1 in (window.size[1], window.dilation[1])
    if inside and one_run and direct.patch_bytes == depth * item_bytes(source.dtype):
        return direct
    return replace(direct, direct_step=None, is_aligned=True)


def _constants(
    conv: IntegerConv, products: VectorProducts, scaled: VectorScaling
) -> PackedConstants:
    weights, bias = conv.weights.reshape(len(conv.weights), -1), folded_bias(conv)
    parts = []
    for first in range(0, len(weights), products.filters):
        group = slice(first, first + products.filters)
        columns = [(operation, values[group]) for operation, values in scaled.columns]
        parts.append(products.packed(weights[group], bias[group], columns))
    return PackedConstants(b"".join(parts), products.layout)


@lru_cache(maxsize=256)
def _routine(
    isa: type[VectorMachine],
    core: Core,
    row: Row,
    products: VectorProducts,
    zero_point: int,
    unrolling: Unrolling,
) -> Built:
    asm = isa(core)
    _RowEmitter(asm, row, products, zero_point, unrolling).emit()
    rows, columns = row.window.size
    channels = f"from {row.source.channels} to {row.result.channels} channels"
    name = f"conv{rows}x{columns}_{products.pixels}px{'_rows' * bool(products.rows)}"
    return asm.built(name, f"{rows}x{columns} convolution {channels}, for one row.")


@dataclass(frozen=True)
class _RowEmitter:
    asm: VectorMachine
    row: Row
    products: VectorProducts
    zero_point: int
    unrolling: Unrolling

    def emit(self) -> None:
        asm, row, runs = self.asm, self.row, self.row.runs(self.products.pixels)
        shared, rows = SharedProducts(asm, row, runs, self._multiply), self.products.rows
        asm.comment(
            "{}: result, {}: windows, {}: constants".format(self._out, *asm.registers[3:6:2])
        )
        with asm.kernel(self.products.registers, ROW_SLOTS + 4 * (rows + bool(rows))):
            self._enter()
            for pixels, alike in groupby(runs, lambda run: run.tile_pixels):
                with self.products.tiles(asm, *self._tile(pixels)):
                    self._walk(list(alike), shared, more_follow=pixels != runs[-1].tile_pixels)
        shared.emit_subroutines(_RETURN)

    @property
    def _out(self) -> str:
        return self.asm.registers[self.products.result_register]

    def _walk(self, runs: list[TileRun], shared: SharedProducts, *, more_follow: bool) -> None:
        moves = self._next_tile, self._next_group
        for visit in walk_row(self.row, runs, self._loop, *moves, more_follow=more_follow):
            if self.products.rows:
                self._point_at_rows(visit.run)
            elif not self.products.is_direct:
                self._im2col(visit.run, self.row.window, visit.run.inside)
            shared.multiply(visit.run)

    def _enter(self) -> None:
        asm = self.asm
        table, out, constants, scratch = asm.registers[:4]
        asm.load_word(self._out, out)
        asm.store_word(constants, "sp", _CONSTANTS)
        if self.products.is_direct:
            asm.load_word(scratch, table)
            return
        asm.store_word(table, "sp", _TABLE)
        asm.store_word(scratch, "sp", _SCRATCH)
        asm.constant(table, asm.look_back + self.row.first_tap_offset)
        asm.store_word(table, "sp", _COLUMN)

    def _loop(self, times: int, level: Level) -> AbstractContextManager[None]:
        asm = self.asm
        if level is Level.GROUPS:  # Each tile reads the constants from their start.
            asm.load_word(asm.registers[5], "sp", _CONSTANTS)
        return asm.stack_loop(times, _TILES if level is Level.TILES else _GROUPS, asm.registers[0])

    def _point_at_rows(self, run: TileRun) -> None:
        asm, row, rows = self.asm, self.row, self.products.rows
        table, column, scratch = (asm.registers[index] for index in (0, 2, 3))
        if run.is_interior(row.window):
            asm.load_word(table, "sp", _TABLE)
            asm.load_word(column, "sp", _COLUMN)
            for index, each in enumerate(
                asm.each_row(rows, table, column, rolled=False, apart=True)
            ):
                asm.store_word(each.register, "sp", ROW_SLOTS + 4 * index)
            return
        window = _tile_window(row, run.tile_pixels)
        self._im2col(run, window, (inside_taps(row.source, window, run.start),))
        for index in range(rows):
            asm.add(table, scratch, asm.look_back + index * window.size[1] * row.source.pixel_bytes)
            asm.store_word(table, "sp", ROW_SLOTS + 4 * index)

    def _im2col(self, run: TileRun, window: Window, inside: tuple[range, ...]) -> None:
        asm, row, patch_bytes = self.asm, self.row, self.products.patch_bytes
        table, column, scratch = (asm.registers[index] for index in (0, 2, 3))
        asm.comment("im2col: gather the tile's windows")
        for register, slot in ((table, _TABLE), (column, _COLUMN), (scratch, _SCRATCH)):
            asm.load_word(register, "sp", slot)
        im2col = VectorIm2col(
            window, row.group_step, row.source.pixel_bytes, patch_bytes, self.zero_point
        )
        im2col.emit(asm, inside, _MOST_COPIES[self._unrolling(run.tiles * run.tile_pixels)])
        asm.load_word(scratch, "sp", _SCRATCH)

    def _multiply(self, pixels: int) -> None:
        self.products.emit(self.asm, *self._tile(pixels))

    def _tile(self, pixels: int) -> tuple[int, int, Unrolling]:
        result = self.row.result
        served = result.width if pixels == self.products.pixels else pixels
        return pixels, result.pixel_bytes, self._unrolling(served)

    def _unrolling(self, served_pixels: int) -> Unrolling:
        return Unrolling.COMPACT if self.row.is_rare(served_pixels) else self.unrolling

    def _next_group(self) -> None:
        out, row = self._out, self.row
        self.asm.add(out, out, row.result.pixel_bytes // row.groups - self.products.advance)
        self._move_column(row.group_step)

    def _next_tile(self, pixels: int, source_bytes: int) -> None:
        asm, pixel_bytes = self.asm, self.row.result.pixel_bytes
        out, source = self._out, asm.registers[3]
        moved = pixel_bytes if self.row.groups > 1 else self.products.advance
        asm.add(out, out, pixels * pixel_bytes - moved)
        if self.products.is_direct:
            asm.add(source, source, source_bytes)
        else:
            self._move_column(source_bytes)

    def _move_column(self, amount: int) -> None:
        self.asm.advance_slot(_COLUMN, amount, self.asm.registers[2])
