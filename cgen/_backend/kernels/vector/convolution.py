"""Convolutions and dense layers: a walk along a result row, a tile of pixels at a time.

A tile's windows are gathered into scratch, unless each already is one run of bytes in the source.
The instruction set's `Products` then takes the tile through all filters.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from functools import lru_cache

from cgen._backend.kernels.assembly import Built
from cgen._backend.kernels.kernel import Kernel, consecutive_rows, window_rows
from cgen._backend.kernels.patches import (
    Run,
    is_worth_peeling,
    row_safe_offset,
    source_column,
    tile_runs,
)
from cgen._backend.kernels.requantization import (
    Bounds,
    accumulator_bounds,
    folded_bias,
    saturated_bounds,
)
from cgen._backend.kernels.vector.gather import Gather
from cgen._backend.kernels.vector.machine import VectorMachine
from cgen._backend.kernels.vector.scaling import (
    STORED_TYPES,
    Epilogue,
    Operation,
    Scaling,
    scaling,
)
from cgen._base.cores.core import Core
from cgen._base.dtypes import Array, item_bytes
from cgen._base.numbers import ceil_div
from cgen._lowering.layers.forms import Form, Image, IntegerConv, Window

# The local words.
_TABLE, _CONSTANTS, _SCRATCH, _COLUMN, _TILES, _RETURN, _GROUPS = range(0, 28, 4)
# A tile that is this rare in its row gets compact code.
_RARE = 8


class Unrolling(IntEnum):
    COMPACT = 0
    LEAN = 1
    FULL = 2


_MOST_COPIES = {Unrolling.COMPACT: 0, Unrolling.LEAN: 8, Unrolling.FULL: 36}


@dataclass(frozen=True)
class Products(ABC):
    """Multiplies a few pixels' windows by all filters of a group, and stores the results."""

    depth: int  # the elements of a window
    filters: int
    dtype: str
    epilogue: Epilogue
    # Of the result's row.
    width: int
    # Bytes between the windows of neighbouring pixels if they are read in place, else None.
    direct_step: int | None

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
    def registers(self) -> int:
        """How many of the machine's registers it uses."""

    @abstractmethod
    def packed(
        self, weights: Array, bias: Array, columns: Sequence[tuple[Operation, Array]]
    ) -> bytes:
        """The constants, from weights that are `[filters, depth]`."""

    @abstractmethod
    def emit(self, asm: VectorMachine, pixels: int, result_step: int, unrolling: Unrolling) -> None:
        """Takes the result, the first window and the constants in registers 1, 3 and 5.

        Keeps register 3, and leaves register 5 past the constants. Results of neighbouring pixels
        are `result_step` bytes apart.
        """

    @property
    @abstractmethod
    def advance(self) -> int:
        """How far `emit` moves the result's register."""


@dataclass(frozen=True)
class _Row:
    """All that a routine depends on."""

    isa: type[VectorMachine]
    core: Core
    products: Products
    source: Image
    result: Image
    window: Window
    groups: int
    padding: int
    unrolling: Unrolling

    @property
    def direct(self) -> bool:
        return self.products.direct_step is not None

    @property
    def runs(self) -> list[Run]:
        return tile_runs(self.source, self.result, self.window, self.products.pixels)


def is_supported(conv: IntegerConv) -> bool:
    narrow_weights = conv.weights.min() >= -128 and conv.weights.max() <= 127
    return bool(narrow_weights) and conv.source.dtype in STORED_TYPES


def horizontal(window: Window) -> Window:
    """Without what only the row pointers depend on, so that more layers share a routine."""
    across = ((1, window.strides[1]), (1, window.dilation[1]), (0, window.padding[1]))
    return Window(window.size, *across)


def convolutions(
    isa: type[VectorMachine], kind: type[Products], form: Form, core: Core
) -> Iterator[Kernel]:
    """For products that are summed in 32 bits."""
    if isinstance(form, IntegerConv):
        yield from _kernels(isa, kind, core, form, accumulator_bounds(form))


def long_convolutions(
    isa: type[VectorMachine], kind: type[Products], form: Form, core: Core
) -> Iterator[Kernel]:
    """For products that are summed in 64 bits and then saturated to 32, where 32 are too few."""
    if not isinstance(form, IntegerConv):
        return
    # The epilogue comes after the saturation, and with it any adjustment.
    if narrowed := saturated_bounds(form.output, accumulator_bounds(form), room=0):
        yield from _kernels(isa, kind, core, form, narrowed)


def _kernels(
    isa: type[VectorMachine], kind: type[Products], core: Core, form: IntegerConv, bounds: Bounds
) -> Iterator[Kernel]:
    # Padding is filled in byte by byte.
    pads_in_bytes = form.source.dtype == "int8" or form.input_zero_point == 0
    if form.depthwise or not is_supported(form) or not pads_in_bytes:
        return
    taps_adjoin = form.groups == form.window.dilation[1] == 1
    if not is_worth_peeling(form, unrolled=not taps_adjoin):
        return
    scaled = scaling(form.output, bounds, form.result.dtype)
    if scaled is None:
        return
    products = _products(kind, form, scaled.epilogue)
    constants = _constants(form, products, scaled)
    source, result = (replace(image, height=1) for image in (form.source, form.result))
    window, padding = horizontal(form.window), form.input_zero_point
    rows = (
        _Row(isa, core, products, source, result, window, form.groups, padding, unrolling)
        for unrolling in reversed(Unrolling)
    )
    for built in dict.fromkeys(map(_routine, rows)):
        yield _kernel(isa, form, products, built, constants)


def _products(kind: type[Products], conv: IntegerConv, epilogue: Epilogue) -> Products:
    source, window, width = conv.source, conv.window, conv.result.width
    depth, filters = conv.weights[0].size, len(conv.weights) // conv.groups
    step = window.strides[1] * source.pixel_bytes
    direct = kind(depth, filters, source.dtype, epilogue, width, step)
    last_column = source_column(window, width - 1, window.size[1] - 1)
    inside = window.padding[1] == 0 and last_column < source.width
    one_run = window.size[0] == conv.groups == 1 and 1 in (window.size[1], window.dilation[1])
    if inside and one_run and direct.patch_bytes == depth * item_bytes(source.dtype):
        return direct
    return replace(direct, direct_step=None)


def _constants(conv: IntegerConv, products: Products, scaled: Scaling) -> bytes:
    weights, bias = conv.weights.reshape(len(conv.weights), -1), folded_bias(conv)
    parts = []
    for first in range(0, len(weights), products.filters):
        group = slice(first, first + products.filters)
        columns = [(operation, values[group]) for operation, values in scaled.columns]
        parts.append(products.packed(weights[group], bias[group], columns))
    return b"".join(parts)


def _kernel(
    isa: type[VectorMachine], conv: IntegerConv, products: Products, built: Built, constants: bytes
) -> Kernel:
    gathered = products.direct_step is None
    buffered = gathered and conv.groups == 1
    tiles = ceil_div(conv.result.width, products.pixels)
    return Kernel(
        f"{isa.title} {built.routine.name}",
        (window_rows(conv.source, conv.window, 1),),
        consecutive_rows(conv.result, 1),
        built.routine,
        built.cost * conv.result.height,
        constants,
        constant_passes=conv.result.height * tiles,
        scratch_bytes=products.pixels * products.patch_bytes if gathered else 0,
        safe_offset=row_safe_offset(
            conv.source, conv.result, conv.window, products.pixels, buffered=buffered
        ),
    )


@lru_cache(maxsize=256)
def _routine(row: _Row) -> Built:
    asm, runs = row.isa(row.core), row.runs
    widths = [run.tile_pixels for run in runs]
    # Runs whose tiles are equally wide call one copy of the products.
    labels = {width: asm.new_label() for width in dict.fromkeys(widths) if widths.count(width) > 1}
    asm.comment("{}: result, {}: windows, {}: constants".format(*asm.registers[1:6:2]))
    with asm.kernel(row.products.registers, _GROUPS + 4):
        _enter(asm, row)
        for run in runs:
            with asm.stack_loop(run.tiles, _TILES, asm.registers[0]):
                _tile(asm, row, run, labels.get(run.tile_pixels))
                if row.result.width > run.tile_pixels:
                    _next_tile(asm, row, run.tile_pixels)
    for width, label in labels.items():
        calls = row.groups * sum(run.tiles for run in runs if run.tile_pixels == width)
        with asm.executed(calls), asm.subroutine(label, _RETURN):
            _multiply(asm, row, width)
    rows, columns = row.window.size
    channels = f"from {row.source.channels} to {row.result.channels} channels"
    name = f"conv{rows}x{columns}_{row.products.pixels}px"
    return asm.built(name, f"{rows}x{columns} convolution {channels}, for one row.")


def _enter(asm: VectorMachine, row: _Row) -> None:
    table, out, constants, scratch = asm.registers[:4]
    asm.load_word(out, out)
    asm.store_word(constants, "sp", _CONSTANTS)
    if row.direct:
        asm.load_word(scratch, table)
        return
    asm.store_word(table, "sp", _TABLE)
    asm.store_word(scratch, "sp", _SCRATCH)
    asm.constant(table, asm.look_back + source_column(row.window, 0) * row.source.pixel_bytes)
    asm.store_word(table, "sp", _COLUMN)


def _tile(asm: VectorMachine, row: _Row, run: Run, label: int | None) -> None:
    temporary, out, stream = (asm.registers[index] for index in (0, 1, 5))
    asm.load_word(stream, "sp", _CONSTANTS)
    with asm.stack_loop(row.groups, _GROUPS, temporary):
        if not row.direct:
            _gather(asm, row, run)
        if label is None:
            _multiply(asm, row, run.tile_pixels)
        else:
            asm.call(label)
        if row.groups > 1:
            asm.add(out, out, row.result.pixel_bytes // row.groups - row.products.advance)
            _move_column(asm, row.source.pixel_bytes // row.groups)


def _gather(asm: VectorMachine, row: _Row, run: Run) -> None:
    table, column, scratch = (asm.registers[index] for index in (0, 2, 3))
    pixel_bytes, patch_bytes = row.source.pixel_bytes, row.products.patch_bytes
    gather = Gather(row.window, pixel_bytes // row.groups, pixel_bytes, patch_bytes, row.padding)
    asm.comment("gather the tile's windows")
    for register, slot in ((table, _TABLE), (column, _COLUMN), (scratch, _SCRATCH)):
        asm.load_word(register, "sp", slot)
    unrolling = _unrolling(row, run.tiles * run.tile_pixels)
    gather.emit(asm, run.inside, _MOST_COPIES[unrolling])
    asm.load_word(scratch, "sp", _SCRATCH)


def _multiply(asm: VectorMachine, row: _Row, pixels: int) -> None:
    share = row.result.width if pixels == row.products.pixels else pixels
    row.products.emit(asm, pixels, row.result.pixel_bytes, _unrolling(row, share))


def _unrolling(row: _Row, pixels: int) -> Unrolling:
    """For code that serves so many of the row's pixels."""
    return Unrolling.COMPACT if _RARE * pixels < row.result.width else row.unrolling


def _next_tile(asm: VectorMachine, row: _Row, pixels: int) -> None:
    out, source = asm.registers[1], asm.registers[3]
    grouped = row.groups > 1
    moved = row.result.pixel_bytes if grouped else row.products.advance
    asm.add(out, out, pixels * row.result.pixel_bytes - moved)
    step = (pixels * row.window.strides[1] - grouped) * row.source.pixel_bytes
    if row.direct:
        asm.add(source, source, step)
    else:
        _move_column(asm, step)


def _move_column(asm: VectorMachine, amount: int) -> None:
    column = asm.registers[2]
    asm.load_word(column, "sp", _COLUMN)
    asm.add(column, column, amount)
    asm.store_word(column, "sp", _COLUMN)
