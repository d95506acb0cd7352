"""im2col: copies the windows of a tile's pixels into scratch, as a product loop reads them.

For each tap and channel there is one word for each accumulator of a filter, packed as `lanes`
describes. A lone pixel can also be gathered as plain elements. Taps outside the image are given the
zero point, so that the product loop knows nothing of borders.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import groupby

from cgen._backend.kernels.assembly.pointers import Location, Pointer
from cgen._backend.kernels.kernel import Built
from cgen._backend.kernels.scalar.lanes import ALONE, LaneGroup
from cgen._backend.kernels.scalar.machine import LOADS, ScalarMachine
from cgen._backend.kernels.scalar.values import Register, Shifted
from cgen._base.cores.core import Core
from cgen._base.cores.instructions import Area

_PARAMETERS = ("const void *const *rows", "int offset", "void *operands")
_UNROLL = 4
# A byte that is shifted no further than this can be shifted back.
_LOSSLESS_SHIFT = 24


@dataclass(frozen=True)
class Pixel:
    """Where the first tap of a pixel's window lies, and which horizontal taps are inside."""

    row: int  # the index of a row pointer
    offset: int  # bytes from that of the tile's first pixel
    inside: range


@dataclass(frozen=True)
class ScalarIm2col:
    pixels: tuple[Pixel, ...]
    # None for one pixel as plain elements.
    groups: tuple[LaneGroup, ...] | None
    window_size: tuple[int, int]
    # From one tap to the next: row pointers downwards, and bytes to the right.
    tap_rows: int
    tap_bytes: int
    channels: int
    zero_point: int
    compact: bool
    item_bytes: int


@lru_cache(maxsize=512)
def im2col_routine(isa: type[ScalarMachine], core: Core, im2col: ScalarIm2col) -> Built:
    machine = isa(core)
    table, column, operands = machine.pointer(), machine.take(), machine.pointer(Area.SCRATCH)
    row_indices = sorted({pixel.row for pixel in im2col.pixels})
    offset = machine.set_aside(column, needed=len(row_indices) + 3)
    with machine.loop(im2col.window_size[0], table):
        machine.code.comment("one row of the window")
        rows = {index: machine.pointer(Area.SOURCE) for index in row_indices}
        for index, row in rows.items():
            machine.add(row.register, table.at(4 * index), offset)
        table.advance(4 * im2col.tap_rows)
        _gather_row(machine, im2col, rows, operands)
    count = len(im2col.pixels)
    summary = f"Gathers the windows of {count} pixels." if count > 1 else "Gathers one window."
    return machine.finish(f"im2col_{count}", summary, _PARAMETERS)


def _gather_row(
    machine: ScalarMachine, im2col: ScalarIm2col, rows: dict[int, Pointer], operands: Pointer
) -> None:
    def who_is_inside(tap: int) -> list[bool]:
        return [tap in pixel.inside for pixel in im2col.pixels]

    gap = im2col.tap_bytes - im2col.channels * im2col.item_bytes
    for inside, alike in groupby(range(im2col.window_size[1]), key=who_is_inside):
        taps = len(list(alike))
        runs, length = (taps, im2col.channels) if gap else (1, taps * im2col.channels)
        with machine.loop(runs, operands):
            for _ in machine.steps(length, operands, 1 if im2col.compact else _UNROLL):
                sources = [
                    rows[pixel.row].at(pixel.offset) if present else im2col.zero_point
                    for pixel, present in zip(im2col.pixels, inside)
                ]
                _gather_step(machine, im2col, sources, operands)
                for row in rows.values():
                    row.advance(im2col.item_bytes)
            for row in rows.values():
                row.advance(gap)


def _gather_step(
    machine: ScalarMachine,
    im2col: ScalarIm2col,
    sources: Sequence[Location | int],
    operands: Pointer,
) -> None:
    size = im2col.item_bytes
    if im2col.groups is None:
        machine.write(_fetch(machine, sources[0], size=size), operands, size)
        return
    remaining = iter(sources)
    for group in im2col.groups:
        members = [next(remaining) for _ in range(group.sums)]
        with machine.scope():
            if group == ALONE:
                machine.write_words([_fetch(machine, members[0], size=size)], operands)
            else:
                _pack_group(machine, group, members, operands)


def _pack_group(
    machine: ScalarMachine, group: LaneGroup, members: Sequence[Location | int], operands: Pointer
) -> None:
    register, held = machine.take(), 0
    shared: Register | Shifted = register
    batch = group.words if machine.free > group.words else 1
    for first in range(0, group.words, batch):
        lanes = group.lanes[first : first + batch]
        with machine.scope():
            packed = [_fetch(machine, members[lane.member]) for lane in lanes]
            for word, lane in zip(packed, lanes):
                for part in lane.slices:
                    if part.begins:
                        shared, held = _fetch(machine, members[part.member], register), 0
                    if part.shift > _LOSSLESS_SHIFT:
                        machine.add(word, word, Shifted(register, part.shift))
                    else:
                        shared, held = machine.shifted(shared, part.shift - held), part.shift
                        machine.add(word, word, shared)
            machine.write_words(packed, operands)


def _fetch(
    machine: ScalarMachine, source: Location | int, into: Register = "", size: int = 1
) -> Register:
    register = into or machine.take()
    if isinstance(source, Location):
        machine.load(register, source, LOADS[size])
    else:
        machine.move(register, source)
    return register
