"""The loop over a group's filters for one tile of pixels, and the tiles that it makes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from cgen._backend.kernels.patches import TileRun, source_column, tile_runs
from cgen._base.cores.core import Core
from cgen._base.cores.instructions import Area
from cgen._base.dtypes import item_bytes
from cgen._base.numbers import ceil_div
from cgen._lowering.layers.forms import Image

from ..thumb import REGISTERS, STORE, Thumb, address
from . import frame
from .epilogue import DspEpilogue
from .im2col import DspIm2col
from .patch import Patch
from .products import INPUTS, STREAM, DspProducts
from .rows import longest_loop, tile_code_bytes

_END, _OUT = "r2", "r3"
# The stack slot of the epilogue's words, if all filters have the same. Flash would be slower.
_SHARED_WORDS = frame.BYTES
# Gathering is unrolled in proportion to the products.
_CODE_BYTES_PER_GATHERED_WORD = 40
# The biases' load and the loops' branches, and a word of flash that the loop only partly fills.
LOOPING_BYTES = 48
# What is free for the epilogue beside the sums of three pixels.
PAIR_REGISTERS = REGISTERS[4:8]


@dataclass(frozen=True)
class FilterLoop:
    products: DspProducts
    result: Image
    epilogue: DspEpilogue
    shared_words: bool
    # Each pixel of the tile lies in a row of its own.
    scattered: bool
    # So many neighbours of a tile share the epilogue's words, as the filters of one gate do.
    alike: int = 1

    @property
    def filters(self) -> int:
        return self.result.channels // self.products.patch.groups

    def fitted(self, core: Core) -> FilterLoop:
        """Unrolled no further than lets the whole loop, with its epilogue, fit the code cache."""
        asm = Thumb(core, "dsp")
        self._finish(asm, asm.new_label())
        room = longest_loop(core) - asm.loop_bytes - LOOPING_BYTES
        code_bytes = min(self.products.code_bytes, room)
        return replace(self, products=replace(self.products, code_bytes=code_bytes))

    def emit(self, asm: Thumb) -> None:
        products = self.products
        asm.comment(f"A {products.pixels}-pixel tile, {2 * products.pairs} filters at a time")
        asm.comment(f"{INPUTS}: inputs, {STREAM}: constants, {products.sums[0]} and up: sums")
        asm.load_slots([INPUTS, _END, _OUT])
        asm(f"ldr {STREAM}, [sp, #{frame.STREAM}]")
        asm.add(_END, _OUT, self.filters * item_bytes(self.result.dtype))
        asm(f"str {_END}, [sp, #{frame.OUT_END}]")
        products.mark_loop_end(asm)
        done = asm.new_label()
        passes = ceil_div(self.filters, 2 * products.pairs)
        with asm.pointing({STREAM: Area.CONSTANTS}), asm.repeat(passes):
            products.emit(asm, "bias")
            self._finish(asm, done)
        if self.filters % (2 * products.pairs):
            asm.place(done)
            asm(f"str {_OUT}, [sp, #{frame.OUT}]")

    def _finish(self, asm: Thumb, done: int) -> None:
        """Scales and stores the tile, and compares for the next. A last tile may leave early."""
        products, epilogue = self.products, self.epilogue
        tile = 2 * products.pairs
        asm.comment("Scale and store")
        products.settle(asm)
        free = list(REGISTERS[4 : -len(products.sums)])
        temporaries = max(epilogue.temporaries, self.scattered)
        crowded = epilogue.words + temporaries > len(free)
        if crowded:
            free = [INPUTS, _END, *free]
            asm(f"ldr {_OUT}, [sp, #{frame.OUT}]")
        else:
            asm.load_slots([INPUTS, _END, _OUT])
        spares = free[len(free) - temporaries :]
        is_shared = self.shared_words or self.alike > 1
        batch = 1 if is_shared else (len(free) - temporaries) // epilogue.words
        for index in range(tile):
            if index and index == self.filters % tile:
                self._compare(asm, spares[0] if crowded else None)
                asm(f"beq {done}f")
            if self.shared_words and index == 0:
                for word, register in enumerate(free[: epilogue.words]):
                    asm.load_word(register, "sp", _SHARED_WORDS + 4 * word)
            elif not self.shared_words and index % (batch * self.alike) == 0:
                asm.load_words(free[: min(batch, tile - index) * epilogue.words], STREAM)
            held = free[index % batch * epilogue.words :][: epilogue.words]
            self._store_filter(asm, index, [*held, *spares])
        asm(f"str {_OUT}, [sp, #{frame.OUT}]")
        if crowded:
            asm.load_slots([INPUTS, _END])
        self._compare(asm, None)

    def _compare(self, asm: Thumb, spare: str | None) -> None:
        if spare:
            asm(f"ldr {spare}, [sp, #{frame.OUT_END}]")
        asm(f"cmp {_OUT}, {spare or _END}")

    def _store_filter(self, asm: Thumb, index: int, registers: Sequence[str]) -> None:
        store = STORE[self.result.dtype]
        raised = self.products.packed and index % 2 == 1
        for pixel, value in reversed(list(enumerate(self.products.accumulators(index)))):
            self.epilogue.emit(asm, value, registers, raised)
            if pixel == 0:
                asm(f"{store} {value}, [{_OUT}], #{item_bytes(self.result.dtype)}")
            elif self.scattered:
                asm(f"ldr {registers[-1]}, [sp, #{frame.OUT_DISTANCES + 4 * (pixel - 1)}]")
                asm(f"{store} {value}, [{_OUT}, {registers[-1]}]")
            else:
                asm(f"{store} {value}, {address(_OUT, pixel * self.result.pixel_bytes)}")


def store_pair(
    asm: Thumb, products: DspProducts, epilogue: DspEpilogue, result: Image, pixels: range
) -> None:
    """Scales the settled sums of two filters, and stores them for these pixels, counted from r3."""
    batch = 2 if 2 * epilogue.registers <= len(PAIR_REGISTERS) else 1
    for index in range(2):
        if index % batch == 0:
            asm.load_words(PAIR_REGISTERS[: batch * epilogue.words], STREAM)
        held = PAIR_REGISTERS[index % batch * epilogue.words :]
        for pixel, value in zip(pixels, products.accumulators(index)):
            epilogue.emit(asm, value, held, raised=products.packed and index == 1)
            offset = pixel * result.pixel_bytes + index * item_bytes(result.dtype)
            asm(f"{STORE[result.dtype]} {value}, {address(_OUT, offset)}")


@dataclass(frozen=True)
class PatchTiles:
    """The plain method: each tile's patch times every filter."""

    loop: FilterLoop
    zero_point: int
    group_bytes: int
    # Of a scattered loop, the rows that a call has pointers to, as columns of the patch.
    pointed_columns: tuple[int, ...]

    @property
    def frame_bytes(self) -> int:
        return _SHARED_WORDS + 4 * self.loop.epilogue.words * self.loop.shared_words

    @property
    def patch(self) -> Patch:
        return self.loop.products.patch

    @property
    def result(self) -> Image:
        return self.loop.result

    @cached_property
    def runs(self) -> list[TileRun]:
        pixels = self.loop.products.pixels
        if self.loop.scattered:
            return [TileRun(0, 1, (range(0),) * pixels)]
        return tile_runs(self.patch.source, self.result, self.patch.window, pixels)

    def narrowed(self, pixels: int) -> PatchTiles:
        code_bytes = tile_code_bytes(self, pixels, self.loop.products.code_bytes)
        products = replace(self.loop.products, pixels=pixels, code_bytes=code_bytes)
        return replace(self, loop=replace(self.loop, products=products))

    def prepare(self, asm: Thumb) -> None:
        loop = self.loop
        if loop.shared_words:
            registers = PAIR_REGISTERS[: loop.epilogue.words]
            asm.load_words(registers, "r2")
            for word, register in enumerate(registers):
                asm.store_word(register, "sp", _SHARED_WORDS + 4 * word)
        if loop.products.direct:
            asm("ldr r3, [r0]")
        for pixel in range(1, loop.products.pixels if loop.scattered else 1):
            asm("ldr r4, [r1]", f"ldr r5, [r1, #{4 * pixel}]", "subs r5, r5, r4")
            asm(f"str r5, [sp, #{frame.OUT_DISTANCES + 4 * (pixel - 1)}]")

    def im2col(self, asm: Thumb, run: TileRun) -> None:
        products = self.narrowed(run.tile_pixels).loop.products
        if not products.direct:
            DspIm2col(
                self.patch,
                run.tile_pixels,
                source_column(self.patch.window, run.start),
                self.pointed_columns,
                self.zero_point,
                unrolled_words=products.code_bytes // _CODE_BYTES_PER_GATHERED_WORD,
            ).emit(asm)

    def multiply(self, asm: Thumb, pixels: int) -> None:
        self.narrowed(pixels).loop.emit(asm)
