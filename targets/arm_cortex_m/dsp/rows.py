"""The routine of a convolution: the row walk, with a method's im2col and products plugged in."""

from __future__ import annotations

from collections.abc import Hashable
from contextlib import AbstractContextManager
from functools import lru_cache, partial
from typing import Protocol

from cgen._backend.kernels.kernel import Built
from cgen._backend.kernels.patches import TileRun
from cgen._backend.kernels.walk import Level, Row, SharedProducts, walk_row
from cgen._base.cores.core import Core
from cgen._lowering.layers.forms import Image

from ..thumb import Thumb
from . import frame
from .patch import Patch

# How far a tile is unrolled that serves few of the pixels in its row.
_RARE_CODE_BYTES = 360
_LONG_LOOP_BYTES = 3072


class Tiles(Hashable, Protocol):
    """One method of convolution, with all that its code depends on."""

    @property
    def patch(self) -> Patch: ...

    @property
    def result(self) -> Image: ...

    @property
    def runs(self) -> list[TileRun]: ...

    @property
    def group_bytes(self) -> int:
        """The size of one group's constants."""

    @property
    def frame_bytes(self) -> int: ...

    def prepare(self, asm: Thumb) -> None:
        """Runs first, with the arguments in r0 to r3. It may change `constants` and `scratch`."""

    def im2col(self, asm: Thumb, run: TileRun) -> None: ...

    def multiply(self, asm: Thumb, pixels: int) -> None:
        """Stores one group of the tile, and leaves `OUT` behind the first pixel's."""


@lru_cache(maxsize=256)
def row_routine(core: Core, tiles: Tiles, name: str, summary: str) -> Built:
    asm, row, runs = Thumb(core, "dsp"), _row(tiles), tiles.runs
    shared = SharedProducts(asm, row, runs, partial(tiles.multiply, asm))

    def loop(times: int, level: Level) -> AbstractContextManager[None]:
        slot = frame.TILE_COUNT if level is Level.TILES else frame.GROUP_COUNT
        return asm.stack_loop(times, slot, "r0")

    def next_group() -> None:
        asm.advance_slot(frame.COLUMN, row.group_step, "r0")
        asm.advance_slot(frame.STREAM, tiles.group_bytes, "r0")

    def next_tile(pixels: int, source_bytes: int) -> None:
        if row.groups > 1:
            asm.advance_slot(frame.STREAM, -tiles.group_bytes * row.groups, "r0")
        asm(f"ldrd r0, r1, [sp, #{frame.OUT}]")
        asm.add("r0", "r0", (pixels - 1) * row.result.pixel_bytes)
        asm.add("r1", "r1", source_bytes)
        asm(f"strd r0, r1, [sp, #{frame.OUT}]")

    asm.comment(frame.LEGEND)
    with asm.function(tiles.frame_bytes):
        tiles.prepare(asm)
        asm(f"str r3, [sp, #{frame.PATCH}]", f"strd r2, r0, [sp, #{frame.STREAM}]", "ldr r2, [r1]")
        asm.constant("r3", row.first_tap_offset)
        asm(f"strd r2, r3, [sp, #{frame.OUT}]")
        for visit in walk_row(row, runs, loop, next_tile, next_group):
            tiles.im2col(asm, visit.run)
            shared.multiply(visit.run)
    shared.emit_subroutines(frame.RETURN)
    return asm.built(name, summary)


def longest_loop(core: Core) -> int:
    """In bytes. Where leaving an inner loop is mispredicted, it pays to unroll further."""
    flash = core.flash
    cached = not flash.wait_states or flash.code_cache_bytes > _LONG_LOOP_BYTES
    return _LONG_LOOP_BYTES if cached and core.timing.misprediction_cycles else flash.loop_bytes


def tile_code_bytes(tiles: Tiles, pixels: int, usual: int) -> int:
    """How far to unroll a tile, which may be a narrow one at the end of a long row."""
    rare = pixels < tiles.runs[0].tile_pixels and _row(tiles).is_rare(pixels)
    return min(usual, _RARE_CODE_BYTES) if rare else usual


def _row(tiles: Tiles) -> Row:
    return Row(tiles.patch.source, tiles.result, tiles.patch.window, tiles.patch.groups)
