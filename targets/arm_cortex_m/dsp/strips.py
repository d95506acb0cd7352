"""Convolution from slow flash: each pair of filters is fetched once for a strip of several tiles.

    for each tile:                      im2col adds its patch to the strip
        once the strip is full:
            for each pair of filters:   its record stays in the data cache, or is copied to RAM
                for each tile of the strip:   multiply, requantize, store

Of a record that is only a little too long for the cache, just the start is copied.

The first strip is the short one, so that the last of the wide tiles ends one. A narrow tile at the
end of the row joins a strip that holds all the others, and is otherwise computed by itself.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

from cgen._backend.kernels.kernel import Reuse
from cgen._backend.kernels.patches import TileRun
from cgen._base.cores.core import Core
from cgen._base.cores.instructions import Area
from cgen._base.dtypes import item_bytes
from cgen._base.numbers import ceil_div
from cgen._lowering.layers.forms import Image

from ..thumb import MAX_OFFSET, REGISTERS, Thumb
from . import frame
from .filters import LOOPING_BYTES, PAIR_REGISTERS, PatchTiles, store_pair
from .patch import Patch
from .pipelined import PipelinedProducts
from .products import INPUTS, STREAM, DspProducts
from .rows import longest_loop

# More stack slots. `PATCH` is where the next patch goes, and `OUT_END` where the wide ones end.
_FIRST_PATCH, _PAIR_OUT, _TILE_OUT, _RECORD, _COPY, _FRAME_BYTES = range(
    frame.BYTES, frame.BYTES + 24, 4
)
_COPIED = REGISTERS[2:13]
_COPIES_IN_A_PASS = 4
_COPY_CYCLES_PER_BYTE = 0.6
# A record starts anywhere in a line of the cache.
_CACHE_LINE_BYTES = 32
# The numbers of tiles in a strip that are tried, and the share of the time that must be at stake.
_CACHED_LENGTHS, _COPIED_LENGTHS = (2, 4, 12), (3, 5, 12)
_LEAST_SAVED_CYCLES_PER_BYTE = 0.1
_MAX_SCRATCH_BYTES = 16 * 1024


def strips_of(tiles: PatchTiles, core: Core) -> Iterator[StripTiles]:
    """Those that the core's flash makes worth weighing."""
    loop, flash = tiles.loop, core.flash
    if (
        loop.products.pixels < 3
        or loop.scattered
        or loop.shared_words
        or loop.alike > 1
        or loop.filters % 2
        or tiles.patch.groups > 1
        or loop.epilogue.registers > len(PAIR_REGISTERS)
        or 5 * tiles.result.pixel_bytes > MAX_OFFSET
        or tiles.group_bytes <= flash.data_cache_bytes
    ):
        return
    wide = tiles.result.width // loop.products.pixels
    copies_all = StripTiles(tiles, 1, core).copied_share == 1
    tried = _COPIED_LENGTHS if copies_all else _CACHED_LENGTHS
    for length in dict.fromkeys(ceil_div(wide, ceil_div(wide, most)) for most in tried):
        strips = StripTiles(tiles, length, core)
        uses = length + bool(strips.joined_pixels)
        saved = (
            (uses - 1) * flash.cycles_per_byte - strips.copied_share * _COPY_CYCLES_PER_BYTE
        ) / uses
        if saved >= _LEAST_SAVED_CYCLES_PER_BYTE and strips.scratch_bytes <= _MAX_SCRATCH_BYTES:
            yield strips


@dataclass(frozen=True)
class StripTiles:
    plain: PatchTiles
    # The wide tiles in a full strip.
    length: int
    core: Core
    group_bytes = 0
    frame_bytes = _FRAME_BYTES

    @property
    def patch(self) -> Patch:
        return self.plain.patch

    @property
    def result(self) -> Image:
        return self.plain.result

    @property
    def runs(self) -> list[TileRun]:
        return self.plain.runs

    @property
    def joined_pixels(self) -> int:
        """Of the narrow tile, if it is a part of the strip."""
        return self.result.width % self._pixels if self._strips == 1 else 0

    def reuse(self, rows: int) -> Reuse:
        passes = self._strips + (self.result.width % self._pixels != self.joined_pixels)
        cached = self._record_bytes - self._copied_bytes
        return Reuse(cached and cached + _CACHE_LINE_BYTES, rows * passes)

    @property
    def scratch_bytes(self) -> int:
        return self._strip_bytes + self._joined_bytes + self._copied_bytes

    @property
    def copied_share(self) -> float:
        return self._copied_bytes / self._record_bytes

    @property
    def _pixels(self) -> int:
        return self.plain.loop.products.pixels

    @property
    def _wide_tiles(self) -> int:
        return self.result.width // self._pixels

    @property
    def _strips(self) -> int:
        return ceil_div(self._wide_tiles, self.length)

    @property
    def _strip_bytes(self) -> int:
        return self.length * self.patch.scratch_bytes(self._pixels)

    @property
    def _joined_bytes(self) -> int:
        return self.patch.scratch_bytes(self.joined_pixels) if self.joined_pixels else 0

    @property
    def _record_bytes(self) -> int:
        return 2 * self.plain.group_bytes // self.result.channels

    @property
    def _excess_bytes(self) -> int:
        """What the data cache cannot hold of a record."""
        return max(0, self._record_bytes + _CACHE_LINE_BYTES - self.core.flash.data_cache_bytes)

    @cached_property
    def _head_only(self) -> DspProducts | None:
        """Products whose loop reads what the cache can hold, so that only the head's is copied."""
        products = self.plain.loop.products
        if not self._excess_bytes or self.joined_pixels or isinstance(products, PipelinedProducts):
            return None
        step_bytes = 4 * products.weights.words * len(products.steps()[-1].uses)
        least_head = max(1, ceil_div(self._excess_bytes - 8, step_bytes))
        (fitted,) = self._fitted(least_head * step_bytes + 8).values()
        fitted = replace(fitted, least_head=least_head)
        return fitted if self._excess_bytes <= fitted.head_bytes <= self._record_bytes / 4 else None

    @cached_property
    def _copied_bytes(self) -> int:
        if self._head_only:
            return self._head_only.head_bytes
        return self._record_bytes if self._excess_bytes else 0

    @cached_property
    def _products(self) -> dict[int, DspProducts]:
        return (
            {self._pixels: self._head_only} if self._head_only else self._fitted(self._copied_bytes)
        )

    def _fitted(self, copied: int) -> dict[int, DspProducts]:
        """For each width of tile in a strip. They share what the code cache has left."""
        widths = [pixels for pixels in (self._pixels, self.joined_pixels) if pixels]
        found = {pixels: replace(self.plain.loop.products, pixels=pixels) for pixels in widths}
        asm = Thumb(self.core, "dsp")
        self._pair(asm, found, copied, lambda _: None)
        room = longest_loop(self.core) - asm.loop_bytes - LOOPING_BYTES * len(widths)
        share = room // sum(pixels + 1 for pixels in widths)
        return {
            pixels: replace(found[pixels], code_bytes=share * (pixels + 1)) for pixels in widths
        }

    def prepare(self, asm: Thumb) -> None:
        asm.comment(f"Strips of {self.length} tiles share each fetch of a pair of filters")
        asm.add("r4", "r3", self._strip_bytes)
        asm.store_word("r4", "sp", frame.OUT_END)
        if self._copied_bytes:
            asm.add("r4", "r4", self._joined_bytes)
            asm.store_word("r4", "sp", _COPY)
        missing = -self._wide_tiles % self.length
        asm.add("r3", "r3", missing * self.patch.scratch_bytes(self._pixels))
        asm("ldr r4, [r1]", f"strd r3, r4, [sp, #{_FIRST_PATCH}]")

    def im2col(self, asm: Thumb, run: TileRun) -> None:
        self.plain.im2col(asm, run)
        if run.tile_pixels == self._pixels:
            asm.store_word(INPUTS, "sp", frame.PATCH)

    def multiply(self, asm: Thumb, pixels: int) -> None:
        if pixels == self.joined_pixels:
            self._strip(asm)
        elif pixels < self._pixels:
            asm(f"ldr r0, [sp, #{_PAIR_OUT}]", f"str r0, [sp, #{frame.OUT}]")
            self.plain.multiply(asm, pixels)
        elif not self.joined_pixels:
            not_full = asm.new_label()
            asm(f"ldr r1, [sp, #{frame.OUT_END}]", f"cmp {INPUTS}, r1", f"bne {not_full}f")
            with asm.executed(self._strips / self._wide_tiles):
                self._strip(asm)
                self._start_next_strip(asm)
            asm.place(not_full)

    def _strip(self, asm: Thumb) -> None:
        def multiply(products: DspProducts) -> None:
            products.mark_loop_end(asm)
            if not self._head_only:
                products.emit(asm, "bias")
                return
            products.emit_head(asm, "bias")
            asm.load_word(STREAM, "sp", _RECORD)
            products.emit_loop(asm)

        asm.comment(f"A strip, 2 filters at a time. {INPUTS}: inputs, {STREAM}: constants")
        asm(f"ldr r1, [sp, #{frame.STREAM}]", f"str r1, [sp, #{_RECORD}]")
        with asm.stack_loop(self.result.channels // 2, frame.GROUP_COUNT, "r0"):
            self._pair(asm, self._products, self._copied_bytes, multiply)

    def _pair(
        self,
        asm: Thumb,
        widths: dict[int, DspProducts],
        copied: int,
        multiply: Callable[[DspProducts], None],
    ) -> None:
        """One pair of filters for every tile, after copying so many bytes of its record."""
        result, record = self.result, _COPY if copied else _RECORD
        tiles = self._wide_tiles / self._strips
        # A strip of one wide tile needs no loop, and the narrow one is stored from the same place.
        out = _TILE_OUT if tiles > 1 else _PAIR_OUT

        def tile(products: DspProducts, first_pixel: int, end: str = "") -> None:
            multiply(products)
            asm.comment("Scale and store")
            products.settle(asm)
            asm.load_word("r3", "sp", out)
            if end:
                asm.load_word(end, "sp", frame.OUT_END)
            pixels = range(first_pixel, first_pixel + products.pixels)
            store_pair(asm, products, self.plain.loop.epilogue, result, pixels)

        def rewind() -> None:
            if copied in (0, self._record_bytes):
                asm.add(STREAM, STREAM, -self._record_bytes)
            else:
                asm.load_word(STREAM, "sp", record)

        def next_pair_out() -> None:
            asm(f"adds r3, r3, #{2 * item_bytes(result.dtype)}", f"str r3, [sp, #{_PAIR_OUT}]")

        if copied:
            self._copy_record(asm, copied)
        asm(f"ldr {INPUTS}, [sp, #{_FIRST_PATCH}]", f"ldr {STREAM}, [sp, #{record}]")
        with asm.pointing({STREAM: Area.SCRATCH if copied else Area.CONSTANTS}):
            if tiles > 1:
                asm(f"ldr r3, [sp, #{_PAIR_OUT}]", f"str r3, [sp, #{_TILE_OUT}]")
                next_pair_out()
                with asm.repeat(tiles):
                    tile(widths[self._pixels], 0, end="r2")
                    asm.add("r3", "r3", self._pixels * result.pixel_bytes)
                    asm.store_word("r3", "sp", _TILE_OUT)
                    rewind()
                    asm(f"cmp {INPUTS}, r2")
                if self.joined_pixels:
                    tile(widths[self.joined_pixels], 0)
            else:
                tile(widths[self._pixels], 0)
                if self.joined_pixels:
                    rewind()
                    tile(widths[self.joined_pixels], self._pixels)
                next_pair_out()
        if self.joined_pixels and not copied:
            asm.store_word(STREAM, "sp", _RECORD)
        else:
            asm.advance_slot(_RECORD, self._record_bytes - copied, "r0")

    def _copy_record(self, asm: Thumb, size: int) -> None:
        def copy(words: int) -> None:
            for done in range(0, words, len(_COPIED)):
                asm.load_words(_COPIED[: words - done], "r1")
                asm.store_words(_COPIED[: words - done], "r0")

        asm.comment(f"Copy {size} bytes of the pair's constants to RAM")
        asm(f"ldr r1, [sp, #{_RECORD}]", f"ldr r0, [sp, #{_COPY}]")
        passes, rest = divmod(size // 4, _COPIES_IN_A_PASS * len(_COPIED))
        if passes:
            with asm.loop(passes, "lr"):
                copy(_COPIES_IN_A_PASS * len(_COPIED))
        copy(rest)
        asm.store_word("r1", "sp", _RECORD)

    def _start_next_strip(self, asm: Thumb) -> None:
        asm(f"ldr r0, [sp, #{frame.OUT_END}]", f"ldr r1, [sp, #{_TILE_OUT}]")
        asm.add("r0", "r0", -self._strip_bytes)
        asm.add("r1", "r1", 2 * item_bytes(self.result.dtype) - self.result.pixel_bytes)
        asm(f"str r0, [sp, #{frame.PATCH}]", f"strd r0, r1, [sp, #{_FIRST_PATCH}]")
