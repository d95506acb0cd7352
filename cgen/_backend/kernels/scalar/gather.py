"""Copies the windows of a tile's pixels into scratch, as the operands that a product loop reads.

For each tap and channel there is one word for each accumulator of a filter, packed as `lanes`
describes. A lone pixel can also be gathered as plain bytes. Taps outside the image are given the
zero point, so that the product loop knows nothing of borders.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import groupby

from cgen._backend.kernels.assembly.pointers import Location, Pointer
from cgen._backend.kernels.kernel import Built
from cgen._backend.kernels.scalar.lanes import ALONE, Group
from cgen._backend.kernels.scalar.machine import ScalarMachine
from cgen._backend.kernels.scalar.values import Register, Shifted
from cgen._base.cores.core import Core

_PARAMETERS = ("const void *const *rows", "int offset", "void *operands")
_UNROLL = 4


@dataclass(frozen=True)
class Pixel:
    """Where the first tap of a pixel's window lies, and which horizontal taps are inside."""

    row: int  # the index of a row pointer
    offset: int  # bytes from that of the tile's first pixel
    inside: range


@dataclass(frozen=True)
class Gather:
    pixels: tuple[Pixel, ...]
    # None for one pixel as bytes.
    groups: tuple[Group, ...] | None
    window_size: tuple[int, int]
    # From one tap to the next: row pointers downwards, and bytes to the right.
    tap_rows: int
    tap_bytes: int
    channels: int
    zero_point: int
    compact: bool


@lru_cache(maxsize=512)
def gather_routine(isa: type[ScalarMachine], core: Core, gather: Gather) -> Built:
    machine = isa(core)
    table, column, operands = machine.pointer(), machine.take(), machine.pointer()
    row_indices = sorted({pixel.row for pixel in gather.pixels})
    offset = machine.set_aside(column, needed=len(row_indices) + 3)
    with machine.loop(gather.window_size[0], table):
        machine.code.comment("one row of the window")
        rows = {index: machine.pointer() for index in row_indices}
        for index, row in rows.items():
            machine.add(row.register, table.at(4 * index), offset)
        table.advance(4 * gather.tap_rows)
        _gather_row(machine, gather, rows, operands)
    count = len(gather.pixels)
    summary = f"Gathers the windows of {count} pixels." if count > 1 else "Gathers one window."
    return machine.finish(f"gather_{count}", summary, _PARAMETERS)


def _gather_row(
    machine: ScalarMachine, gather: Gather, rows: dict[int, Pointer], operands: Pointer
) -> None:
    def who_is_inside(tap: int) -> list[bool]:
        return [tap in pixel.inside for pixel in gather.pixels]

    gap = gather.tap_bytes - gather.channels
    for inside, alike in groupby(range(gather.window_size[1]), key=who_is_inside):
        taps = len(list(alike))
        runs, length = (taps, gather.channels) if gap else (1, taps * gather.channels)
        with machine.loop(runs, operands):
            for _ in machine.steps(length, operands, 1 if gather.compact else _UNROLL):
                sources = [
                    rows[pixel.row].at(pixel.offset) if present else gather.zero_point
                    for pixel, present in zip(gather.pixels, inside)
                ]
                _gather_step(machine, gather, sources, operands)
                for row in rows.values():
                    row.advance(1)
            for row in rows.values():
                row.advance(gap)


def _gather_step(
    machine: ScalarMachine, gather: Gather, sources: Sequence[Location | int], operands: Pointer
) -> None:
    if gather.groups is None:
        machine.write_byte(_fetch(machine, sources[0]), operands)
        return
    remaining = iter(sources)
    for group in gather.groups:
        members = [next(remaining) for _ in range(group.sums)]
        with machine.scope():
            if group == ALONE:
                machine.write_words([_fetch(machine, members[0])], operands)
            else:
                _pack_group(machine, group, members, operands)


def _pack_group(
    machine: ScalarMachine, group: Group, members: Sequence[Location | int], operands: Pointer
) -> None:
    shared: Register | Shifted = _fetch(machine, members[-1])
    batch = group.words if machine.free > group.words else 1
    for first in range(0, group.words, batch):
        with machine.scope():
            packed = [_fetch(machine, source) for source in members[first : first + batch]]
            for word, register in enumerate(packed, start=first):
                shared = machine.shifted(shared, -group.spare_bits if word else group.field_bits)
                machine.add(register, register, shared)
            machine.write_words(packed, operands)


def _fetch(machine: ScalarMachine, source: Location | int) -> Register:
    register = machine.take()
    if isinstance(source, Location):
        machine.load(register, source, "signed byte")
    else:
        machine.move(register, source)
    return register
