"""The walk along one row of a windowed layer's result, which every family of kernels takes.

    for each run of tiles that meet the borders alike:      code of its own
        for each tile of pixels in the run:                 a loop
            for each group of filters:                      a loop
                im2col, multiply, requantize, store         the family's own code

A family supplies its loops, and the instructions that move its pointers on.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from enum import IntEnum
from typing import Generic, Protocol, TypeVar

from cgen._backend.kernels.patches import TileRun, Windowed, source_column, tile_runs
from cgen._lowering.layers.forms import Image, Window

Counter = TypeVar("Counter")

# Code that serves less than one in this many of a row's pixels is not worth unrolling.
_RARE = 8


class Level(IntEnum):
    """The loops of a kernel, outermost first. The walk makes the first two."""

    TILES = 0
    GROUPS = 1
    FILTERS = 2
    ROWS = 3
    DEPTH = 4


@dataclass(frozen=True)
class Row:
    """The geometry of one row of the result."""

    source: Image
    result: Image
    window: Window
    # The groups of filters that the walk loops over. Each reads its own share of the channels.
    groups: int = 1

    @staticmethod
    def of(form: Windowed, groups: int = 1) -> Row:
        """Without what only the row pointers depend on, so that more layers share a routine."""
        window = form.window
        across = ((1, window.strides[1]), (1, window.dilation[1]), (0, window.padding[1]))
        images = replace(form.source, height=1), replace(form.result, height=1)
        return Row(*images, Window(window.size, *across), groups)

    @property
    def first_tap_offset(self) -> int:
        """Bytes from the start of a source row to the first window. Negative under padding."""
        return source_column(self.window, 0) * self.source.pixel_bytes

    @property
    def window_step(self) -> int:
        """Bytes between the windows of neighbouring pixels."""
        return self.window.strides[1] * self.source.pixel_bytes

    @property
    def group_step(self) -> int:
        """Bytes between the channels of neighbouring groups in the source."""
        return self.source.pixel_bytes // self.groups

    def runs(self, tile_pixels: int = 1) -> list[TileRun]:
        return tile_runs(self.source, self.result, self.window, tile_pixels)

    def is_rare(self, pixels: int) -> bool:
        """Whether code that serves so many of the row's pixels should be compact."""
        return _RARE * pixels < self.result.width


@dataclass(frozen=True)
class Visit(Generic[Counter]):
    """The innermost place of the walk, with what the two loops around it gave as counters."""

    run: TileRun
    tile: Counter
    group: Counter


def walk_row(
    row: Row,
    runs: Sequence[TileRun],
    loop: Callable[[int, Level], AbstractContextManager[Counter]],
    next_tile: Callable[[int, int], None] | None = None,
    next_group: Callable[[], None] | None = None,
    *,
    more_follow: bool = False,
) -> Iterator[Visit[Counter]]:
    """Yields once for each run, inside its loops, for the caller to emit one group of one tile.

    Code that moves pointers, and does not compute addresses from the counters, gives two more:
    `next_group` moves the source on by `row.group_step`, and is left out if there is one group.
    `next_tile` gets the pixels just computed, and the bytes that the source still has to move.
    It is left out after the last tile, unless `more_follow` in another walk.
    """
    grouped = row.groups > 1
    for run in runs:
        with loop(run.tiles, Level.TILES) as tile:
            with loop(row.groups, Level.GROUPS) as group:
                yield Visit(run, tile, group)
                if next_group and grouped:
                    next_group()
            if next_tile and (more_follow or run is not runs[-1] or run.tiles > 1):
                passed = row.source.pixel_bytes if grouped else 0
                next_tile(run.tile_pixels, run.tile_pixels * row.window_step - passed)


class Subroutines(Protocol):
    """An `Assembly` that can call code further down, which runs in the caller's frame."""

    def new_label(self) -> int: ...

    def executed(self, times: float) -> AbstractContextManager[None]: ...

    def call(self, label: int) -> None: ...

    def subroutine(self, label: int, slot: int) -> AbstractContextManager[None]: ...


class SharedProducts:
    """After im2col the borders are gone, so runs of equally wide tiles call one product loop."""

    def __init__(
        self, asm: Subroutines, row: Row, runs: Sequence[TileRun], multiply: Callable[[int], None]
    ) -> None:
        """`multiply` emits the product loop for a tile of so many pixels."""
        self._asm, self._row, self._runs, self._multiply = asm, row, runs, multiply
        widths = [run.tile_pixels for run in runs]
        shared = (width for width in dict.fromkeys(widths) if widths.count(width) > 1)
        self._labels = {width: asm.new_label() for width in shared}

    def multiply(self, run: TileRun) -> None:
        if run.tile_pixels in self._labels:
            self._asm.call(self._labels[run.tile_pixels])
        else:
            self._multiply(run.tile_pixels)

    def emit_subroutines(self, return_slot: int) -> None:
        """They follow the routine's return."""
        for width, label in self._labels.items():
            tiles = sum(run.tiles for run in self._runs if run.tile_pixels == width)
            calls = tiles * self._row.groups
            with self._asm.executed(calls), self._asm.subroutine(label, return_slot):
                self._multiply(width)
