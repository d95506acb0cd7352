"""Winograd's F(2,3) along the rows: two pixels of a three-tap convolution in four products.

With the columns d0 to d3 and the taps g0 to g2, and each product summed over rows and channels:

    a = (d1 + d2)(g0 + g1 + g2)        left  = (a + b) / 2 + (d0 - d2) g0
    b = (d2 - d1)(g0 - g1 + g2)        right = (a - b) / 2 + (d3 - d1) g2

`a + b` is even, so this is exact. All operands fit 16 bits, which the weights then take in flash.
The scratch holds four patches, one for each product; one subroutine sums any of them.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from cgen._backend.kernels.packing import PackedConstants, records, tiled, words
from cgen._backend.kernels.patches import TileRun, source_column, tile_runs
from cgen._backend.kernels.requantization import folded_bias
from cgen._base.cores.core import Core
from cgen._base.cores.instructions import Area
from cgen._base.dtypes import Array, item_bytes
from cgen._base.numbers import ceil_div
from cgen._lowering.layers.forms import Image, IntegerConv, Window

from ..thumb import MAX_OFFSET, REGISTERS, Thumb, listed
from . import frame
from .epilogue import DspEpilogue, DspScaling
from .filters import LOOPING_BYTES, PAIR_REGISTERS, store_pair
from .im2col import WIDEN
from .patch import Patch
from .pipelined import products_for
from .products import INPUTS, STREAM, DspProducts, WeightStorage
from .rows import longest_loop, tile_code_bytes

# For each product, the operation on two of the four columns.
_TRANSFORM = (("sadd16", 1, 2), ("ssub16", 2, 1), ("ssub16", 0, 2), ("ssub16", 3, 1))
_SUBROUTINE_BYTES = 16
_SPARE = REGISTERS[2:8]
_ROW_CURSOR, _INNER_RETURN, _SPILLED = frame.BYTES, frame.BYTES + 4, frame.BYTES + 8
# With less work for each tile, or for each weight, the transforms or the flash do not pay.
_MIN_FILTERS, _MIN_DEPTH, _MIN_WIDTH, _MIN_PIXELS = 8, 24, 4, 128
_MAX_WEIGHTS = 16 * 1024


def suits_winograd(conv: IntegerConv, scaling: DspScaling) -> bool:
    source, result, window = conv.source, conv.result, conv.window
    return (
        (window.size[1], window.strides[1], window.dilation[1], conv.groups) == (3, 1, 1, 1)
        and item_bytes(source.dtype) == 1
        and source.channels % 4 == result.channels % 2 == 0
        and result.channels >= _MIN_FILTERS
        and window.size[0] * source.channels >= _MIN_DEPTH
        and result.width >= _MIN_WIDTH
        and result.width * result.height >= _MIN_PIXELS
        and 5 * result.pixel_bytes <= MAX_OFFSET
        and conv.weights.size <= _MAX_WEIGHTS
        and abs(conv.weights.astype(np.int64)).max() <= 256
        and scaling.epilogue.registers <= len(PAIR_REGISTERS)
        and sums_fit(conv, scaling, 2)
    )


def sums_fit(conv: IntegerConv, scaling: DspScaling, times: int) -> bool:
    """Whether so many times each sum does not wrap, except in a filter whose multiplier is 0."""
    magnitudes = abs(conv.weights.astype(np.int64)).sum(axis=(1, 2, 3))
    largest = abs(adjusted_bias(conv, scaling)) + 255 * magnitudes
    return bool(((times * largest < 1 << 31) | (scaling.words[:, 0] == 0)).all())


def in_steps(weights: Array) -> Array:
    """`[filter, step, half]`. A word of four channels gives its even bytes, then its odd bytes."""
    return weights.reshape(len(weights), -1, 2, 2).swapaxes(2, 3).reshape(len(weights), -1, 2)


def winograd_constants(conv: IntegerConv, scaling: DspScaling) -> PackedConstants:
    """For each pair of filters: doubled biases, then weights and epilogue words as they are met."""
    g0, g1, g2 = np.moveaxis(conv.weights.astype(np.int16), 2, 0)
    a, b, left, right = (
        tiled(in_steps(each), 2).swapaxes(1, 2) for each in (g0 + g1 + g2, g0 - g1 + g2, g0, g2)
    )
    bias, finish = (
        tiled(words(each), 2) for each in (2 * adjusted_bias(conv, scaling), scaling.words)
    )
    layout = "for each 2 filters: biases; 3 transformed weight sets; scaling; the 4th set; scaling"
    return PackedConstants(records(bias, a, b, left, finish, right, finish), layout)


def adjusted_bias(conv: IntegerConv, scaling: DspScaling) -> Array:
    return np.asarray(folded_bias(conv) + scaling.adjustment)


@dataclass(frozen=True)
class WinogradTiles:
    patch: Patch
    result: Image
    epilogue: DspEpilogue
    zero_point: int
    core: Core
    group_bytes = 0
    pixels_together = 2
    frame_bytes = _SPILLED + 4 * len(_SPARE)

    @cached_property
    def runs(self) -> list[TileRun]:
        pixels = 4 if self.result.width in (4, 7, 8) else 6
        return tile_runs(self.patch.source, self.result, self.patch.window, pixels)

    @property
    def scratch_bytes(self) -> int:
        return len(_TRANSFORM) * self._products(self.runs[0].tile_pixels).input_bytes

    def _fitted_products(self, pixels: int) -> DspProducts:
        """Unrolled no further than lets the whole loop over the filters fit the code cache."""
        products, asm = self._products(pixels), Thumb(self.core, "dsp")
        self._pair_of_filters(asm, products, pixels, subroutine=1)
        room = products.code_bytes - asm.loop_bytes - _SUBROUTINE_BYTES - LOOPING_BYTES
        return replace(products, code_bytes=tile_code_bytes(self, pixels, room))

    def _products(self, pixels: int) -> DspProducts:
        """Each product is a pointwise convolution of the pixels that are transformed together."""
        pairs = ceil_div(pixels, self.pixels_together)
        depth = self.patch.window.size[0] * self.patch.channels
        transformed = Patch(Image(1, pairs, depth, "int16"), Window(), groups=1)
        return products_for(self.core)(
            transformed, pairs, 1, WeightStorage.HALFWORDS, False, longest_loop(self.core)
        )

    def prepare(self, asm: Thumb) -> None:
        asm.comment("Winograd's F(2,3) along the row")

    def im2col(self, asm: Thumb, run: TileRun) -> None:
        asm.comment(f"Transform the inputs of a {run.tile_pixels}-pixel tile")
        asm(f"ldr r0, [sp, #{frame.PATCH}]", f"ldr r2, [sp, #{frame.ROWS}]")
        with asm.stack_loop(self.patch.window.size[0], frame.ROW_COUNT, "r1"):
            asm("ldr r1, [r2], #4", f"str r2, [sp, #{_ROW_CURSOR}]")
            asm(f"ldr r2, [sp, #{frame.COLUMN}]", "add r1, r1, r2")
            with asm.loop(self.patch.channels // 4, "lr"):
                for rotation in ("", ", ror #8"):
                    self._transform_step(asm, run, rotation)
                asm("adds r1, r1, #4")
            asm(f"ldr r2, [sp, #{_ROW_CURSOR}]")

    def _transform_step(self, asm: Thumb, run: TileRun, rotation: str) -> None:
        source, products = self.patch.source, self._products(run.tile_pixels)
        results, columns = (
            REGISTERS[2:][: products.pixels],
            REGISTERS[5:][: 2 * products.pixels + 2],
        )
        first = source_column(self.patch.window, run.start)
        inside = [index for index in range(len(columns)) if 0 <= first + index < source.width]
        for index in inside:
            asm.load("ldr", columns[index], "r1", index * source.pixel_bytes)
        for index, register in enumerate(columns):
            if index in inside:
                asm(f"{WIDEN[source.dtype]} {register}, {register}{rotation}")
            else:
                asm.constant(register, (self.zero_point & 0xFFFF) * 0x10001)
        distance = products.input_bytes
        moves = (distance, distance, distance, 4 * len(results) - 3 * distance)
        for (operation, left, right), move in zip(_TRANSFORM, moves):
            for result, x, y in zip(results, columns[left::2], columns[right::2]):
                asm(f"{operation} {result}, {x}, {y}")
            asm(f"stm r0, {listed(results)}" if len(results) > 1 else f"str {results[0]}, [r0]")
            asm.add("r0", "r0", move)

    def multiply(self, asm: Thumb, pixels: int) -> None:
        products = self._fitted_products(pixels)
        subroutine, start = asm.new_label(), asm.new_label()
        passes = self.result.channels // 2
        asm(f"b {start}f")
        with asm.executed(len(_TRANSFORM) * passes):
            asm.place(subroutine)
            _add_product(asm, products)
        asm.place(start)
        asm(f"ldr r3, [sp, #{frame.OUT}]", f"ldr {STREAM}, [sp, #{frame.STREAM}]")
        asm.add("r2", "r3", self.result.pixel_bytes)
        asm(f"str r2, [sp, #{frame.OUT_END}]")
        with asm.repeat(passes):
            self._pair_of_filters(asm, products, pixels, subroutine)
            asm.add("r3", "r3", 2 * item_bytes(self.result.dtype))
            asm(f"str r3, [sp, #{frame.OUT}]", "cmp r3, r2")

    def _pair_of_filters(
        self, asm: Thumb, products: DspProducts, pixels: int, subroutine: int
    ) -> None:
        sums, call = products.sums, ("mov r2, lr", f"bl {subroutine}b")
        spare, point = _SPARE[-len(sums) :], f"add r2, sp, #{_SPILLED}"
        asm(f"ldr {INPUTS}, [sp, #{frame.PATCH}]")
        asm.load_words(sums[-2:], STREAM)
        asm(*(f"mov {total}, {sums[-2 + index % 2]}" for index, total in enumerate(sums[:-2])))
        asm(*call, point, f"stm r2, {listed(sums)}", *call, point, f"ldm r2, {listed(spare)}")
        asm.comment("From a and a + b to (a - b) / 2 and (a + b) / 2")
        for a, total in zip(spare, sums):
            asm(f"asr {total}, {total}, #1", f"sub {a}, {a}, {total}")
        for index in range(0, len(spare), 2):
            asm(f"strd {spare[index]}, {spare[index + 1]}, [sp, #{_SPILLED + 4 * index}]")
        asm(*call)
        self._store(asm, products, range(0, pixels, 2))
        asm(point, f"ldm r2, {listed(sums)}", *call)
        self._store(asm, products, range(1, pixels, 2))

    def _store(self, asm: Thumb, products: DspProducts, pixels: range) -> None:
        """Leaves `OUT_END` and `OUT` in r2 and r3."""
        asm(f"ldrd r2, r3, [sp, #{frame.OUT_END}]")
        with asm.pointing({STREAM: Area.CONSTANTS}):
            store_pair(asm, products, self.epilogue, self.result, pixels)


def _add_product(asm: Thumb, products: DspProducts) -> None:
    """The subroutine. One of the sums lives in lr, so the caller passes it in r2."""
    asm(f"str lr, [sp, #{_INNER_RETURN}]", "mov lr, r2")
    products.mark_loop_end(asm)
    products.emit(asm, "sums")
    asm(f"ldr pc, [sp, #{_INNER_RETURN}]")
