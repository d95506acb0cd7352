"""The routine of a convolution: it walks the tiles of a result row, gathering and multiplying."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Protocol

from cgen._backend.kernels.assembly import Built
from cgen._backend.kernels.patches import Run, source_column
from cgen._base.cores.core import Core
from cgen._base.dtypes import item_bytes
from cgen._lowering.layers.forms import Image

from ..thumb import Thumb
from . import frame
from .patch import Patch

# A tile that is this rare in its row is not worth unrolling far.
_RARE = 8
_RARE_CODE_BYTES = 200


class Tiles(Hashable, Protocol):
    """One method of convolution, with all that its code depends on."""

    @property
    def patch(self) -> Patch: ...

    @property
    def result(self) -> Image: ...

    @property
    def runs(self) -> list[Run]: ...

    @property
    def group_bytes(self) -> int:
        """The size of one group's constants."""

    @property
    def frame_bytes(self) -> int: ...

    def prepare(self, asm: Thumb) -> None:
        """Runs first, with the arguments in r0 to r3. It may change `constants` and `scratch`."""

    def gather(self, asm: Thumb, run: Run) -> None: ...

    def multiply(self, asm: Thumb, pixels: int) -> None:
        """Stores one group of the tile, and leaves `OUT` behind the first pixel's."""


@lru_cache(maxsize=256)
def row_routine(core: Core, tiles: Tiles, name: str, summary: str) -> Built:
    asm = Thumb(core, "dsp")
    runs = tiles.runs
    widths = [run.tile_pixels for run in runs]
    # Runs whose tiles have the same width call one copy of the filter loop.
    labels = {width: asm.new_label() for width in dict.fromkeys(widths) if widths.count(width) > 1}
    asm.comment(frame.LEGEND)
    with asm.function(tiles.frame_bytes):
        tiles.prepare(asm)
        asm(f"str r3, [sp, #{frame.PATCH}]", f"strd r2, r0, [sp, #{frame.STREAM}]", "ldr r2, [r1]")
        asm.constant("r3", source_column(tiles.patch.window, 0) * tiles.patch.source.pixel_bytes)
        asm(f"strd r2, r3, [sp, #{frame.OUT}]")
        for run in runs:
            with asm.stack_loop(run.tiles, frame.TILE_COUNT, "r0"):
                _tile(asm, tiles, run, labels.get(run.tile_pixels))
                if run is not runs[-1] or run.tiles > 1:
                    _next_tile(asm, tiles, run.tile_pixels)
    for width, label in labels.items():
        calls = sum(run.tiles for run in runs if run.tile_pixels == width)
        asm.place(label)
        with asm.executed(calls * tiles.patch.groups):
            asm(f"str lr, [sp, #{frame.RETURN}]")
            tiles.multiply(asm, width)
            asm(f"ldr pc, [sp, #{frame.RETURN}]")
    return asm.built(name, summary)


def tile_code_bytes(tiles: Tiles, pixels: int, usual: int) -> int:
    """How far to unroll a tile, which may be a narrow one at the end of a long row."""
    rare = pixels < tiles.runs[0].tile_pixels and tiles.result.width > _RARE * pixels
    return min(usual, _RARE_CODE_BYTES) if rare else usual


def _tile(asm: Thumb, tiles: Tiles, run: Run, label: int | None) -> None:
    with _each_group(asm, tiles):
        tiles.gather(asm, run)
        if label is None:
            tiles.multiply(asm, run.tile_pixels)
        else:
            asm(f"bl {label}f")


@contextmanager
def _each_group(asm: Thumb, tiles: Tiles) -> Iterator[None]:
    """Leaves `COLUMN` one pixel further on, if there are several groups."""
    patch = tiles.patch
    with asm.stack_loop(patch.groups, frame.GROUP_COUNT, "r0"):
        yield
        if patch.groups > 1:
            asm.advance_slot(frame.COLUMN, patch.channels * item_bytes(patch.source.dtype), "r0")
            asm.advance_slot(frame.STREAM, tiles.group_bytes, "r0")
    if patch.groups > 1:
        asm.advance_slot(frame.STREAM, -tiles.group_bytes * patch.groups, "r0")


def _next_tile(asm: Thumb, tiles: Tiles, pixels: int) -> None:
    patch = tiles.patch
    columns = pixels * patch.window.strides[1] - (patch.groups > 1)
    asm(f"ldrd r0, r1, [sp, #{frame.OUT}]")
    asm.add("r0", "r0", (pixels - 1) * tiles.result.pixel_bytes)
    asm.add("r1", "r1", columns * patch.source.pixel_bytes)
    asm(f"strd r0, r1, [sp, #{frame.OUT}]")
