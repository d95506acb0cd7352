"""Winograd's F(4,3) along the rows: four pixels of a three-tap convolution in six products.

The matrices are those for the points 0, 1, -1, 2, -2 and infinity (Lavin and Gray, 2015). That of
the weights is taken 24 times, which makes it whole, so the results are exact multiples of 24.
A tile is up to three *quads* of pixels, so each fetch of a weight serves twelve.

The inputs are transformed two at a time, by plain additions with shifts. These are right for both
halves of a word if the lower half never goes below zero. So that half is raised by constants, and
each product has a bias that takes them off again.

The scratch holds six patches, one for each product, and then the sums of the six products.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from cgen._backend.kernels.packing import PackedConstants, records, tiled, words
from cgen._backend.kernels.patches import TileRun, source_column, tile_runs
from cgen._base.cores.instructions import Area
from cgen._base.dtypes import integer_range, item_bytes
from cgen._base.numbers import ceil_div
from cgen._lowering.layers.forms import IntegerConv

from ..thumb import MAX_OFFSET, REGISTERS, STORE, Thumb, address
from . import frame
from .epilogue import DspScaling
from .filters import LOOPING_BYTES, PAIR_REGISTERS
from .products import INPUTS, STREAM, DspProducts
from .rows import tile_code_bytes
from .winograd import WinogradTiles, adjusted_bias, in_steps, sums_fit

_QUAD, _PRODUCTS, _SCALE = 4, 6, 24
_INPUT_MATRIX = np.array(
    [
        [4, 0, -5, 0, 1, 0],
        [0, -4, -4, 1, 1, 0],
        [0, 4, -4, -1, 1, 0],
        [0, -2, -1, 2, 1, 0],
        [0, 2, -1, -2, 1, 0],
        [0, 4, 0, -5, 0, 1],
    ]
)
_WEIGHT_MATRIX = np.array([[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]])
# Every transformed input has one of the last two columns in it once, and is at least -8 * 255.
_RAISED_COLUMNS, _RAISED_BY = (4, 5), 2048

_SIGN_OFFSET, _SUMS_CURSOR, _SUMS_END = "r12", frame.BYTES + 4, frame.BYTES + 8
# The weights take four times the flash, which only a layer with many pixels repays.
_MIN_WIDTH, _MIN_PIXELS, _MAX_WEIGHTS = 8, 256, 10 * 1024


def suits_wide_winograd(conv: IntegerConv, scaling: DspScaling) -> bool:
    """Of a layer that `suits_winograd`."""
    result, depth = conv.result, conv.window.size[0] * conv.source.channels
    return (
        result.width >= _MIN_WIDTH
        and result.width * result.height >= _MIN_PIXELS
        and conv.weights.size <= _MAX_WEIGHTS
        and 3 * _QUAD * result.pixel_bytes <= MAX_OFFSET
        and _PRODUCTS * 3 * 2 * depth <= MAX_OFFSET
        and sums_fit(conv, scaling, _SCALE)
    )


def wide_winograd_constants(conv: IntegerConv, scaling: DspScaling) -> PackedConstants:
    weights = np.einsum("pt,frtc->pfrc", _WEIGHT_MATRIX, conv.weights.astype(np.int64))
    raised = np.full(_PRODUCTS, -integer_range(conv.source.dtype)[0])
    raised[list(_RAISED_COLUMNS)] += _RAISED_BY
    lower_halves = np.array([in_steps(each)[..., 0].sum(axis=1) for each in weights])
    biases = -(_INPUT_MATRIX @ raised)[:, None] * lower_halves
    biases[1] += _SCALE * adjusted_bias(conv, scaling)  # Every pixel has this product in it once.
    fields = []
    for bias, each in zip(biases, weights.astype(np.int16)):
        fields += [tiled(words(bias), 2), tiled(in_steps(each), 2).swapaxes(1, 2)]
    layout = "for each 2 filters: 6 times biases and transformed weights; scaling"
    return PackedConstants(records(*fields, tiled(words(scaling.words), 2)), layout)


@dataclass(frozen=True)
class WideWinogradTiles(WinogradTiles):
    frame_bytes = _SUMS_END + 4
    pixels_together = _QUAD

    @cached_property
    def runs(self) -> list[TileRun]:
        # Two tiles of two quads need less code and scratch than one of three and one of one.
        quads = 2 if ceil_div(self.result.width, _QUAD) in (2, 4) else 3
        return tile_runs(self.patch.source, self.result, self.patch.window, quads * _QUAD)

    @property
    def scratch_bytes(self) -> int:
        products = self._products(self.runs[0].tile_pixels)
        return _PRODUCTS * (products.input_bytes + 4 * len(products.sums))

    def prepare(self, asm: Thumb) -> None:
        asm.comment("Winograd's F(4,3) along the row")

    def im2col(self, asm: Thumb, run: TileRun) -> None:
        if self.patch.source.dtype == "int8":
            asm.constant(_SIGN_OFFSET, 128)
        with asm.pointing({"r0": Area.SCRATCH, "r1": Area.SOURCE}):
            super().im2col(asm, run)

    def _transform_step(self, asm: Thumb, run: TileRun, rotation: str) -> None:
        products = self._products(run.tile_pixels)
        for quad in range(products.pixels):
            d0, d1, d2, d3, d4, d5 = self._load_columns(asm, run, quad, rotation)
            a, b = REGISTERS[8:10]
            asm(f"sub {a}, {d4}, {d2}, lsl #2", f"sub {b}, {d3}, {d1}, lsl #2")
            asm(f"sub {d4}, {d4}, {d2}", f"sub {d0}, {d0}, {d2}")
            asm(f"sub {d5}, {d5}, {d3}", f"sub {d3}, {d3}, {d1}")
            results = (
                ("add", d0, f"{d4}, {d0}, lsl #2"),
                ("add", d1, f"{a}, {b}"),
                ("sub", d2, f"{a}, {b}"),
                ("add", a, f"{d4}, {d3}, lsl #1"),
                ("sub", b, f"{d4}, {d3}, lsl #1"),
                ("sub", d5, f"{d5}, {d3}, lsl #2"),
            )
            for product, (operation, result, operands) in enumerate(results):
                asm(f"{operation} {result}, {operands}")
                asm.store_word(result, "r0", product * products.input_bytes + 4 * quad)
        asm.add("r0", "r0", 4 * products.pixels)

    def _load_columns(self, asm: Thumb, run: TileRun, quad: int, rotation: str) -> list[str]:
        source, registers = self.patch.source, list(REGISTERS[2:8])
        first = source_column(self.patch.window, run.start) + _QUAD * quad
        inside = [index for index in range(len(registers)) if 0 <= first + index < source.width]
        for index in inside:
            asm.load("ldr", registers[index], "r1", (_QUAD * quad + index) * source.pixel_bytes)
        padding = self.zero_point * 0x10001 - integer_range(source.dtype)[0]
        for index, register in enumerate(registers):
            if index not in inside:
                asm.constant(register, padding)
            elif source.dtype == "int8":
                asm(f"sxtab16 {register}, {_SIGN_OFFSET}, {register}{rotation}")
            else:
                asm(f"uxtb16 {register}, {register}{rotation}")
            asm.add(register, register, _RAISED_BY * (index in _RAISED_COLUMNS))
        return registers

    def multiply(self, asm: Thumb, pixels: int) -> None:
        products, rest = self._products(pixels), Thumb(self.core, "dsp")
        self._finish(rest, products, pixels)
        room = products.code_bytes - rest.loop_bytes - 2 * LOOPING_BYTES
        products = replace(products, code_bytes=tile_code_bytes(self, pixels, room))
        sums_bytes = _PRODUCTS * 4 * len(products.sums)
        asm(f"ldr r2, [sp, #{frame.PATCH}]", f"ldr {STREAM}, [sp, #{frame.STREAM}]")
        asm.add("r2", "r2", _PRODUCTS * products.input_bytes + sums_bytes)
        asm.store_word("r2", "sp", _SUMS_END)
        pairs = self.result.channels // 2
        with asm.pointing({STREAM: Area.CONSTANTS}), asm.stack_loop(pairs, frame.GROUP_COUNT, "r2"):
            asm(f"ldr {INPUTS}, [sp, #{frame.PATCH}]", f"ldr r2, [sp, #{_SUMS_END}]")
            asm.add("r2", "r2", -sums_bytes)
            asm.store_word("r2", "sp", _SUMS_CURSOR)
            with asm.repeat(_PRODUCTS):
                products.mark_loop_end(asm)
                products.emit(asm, "bias")
                asm(f"ldr r2, [sp, #{_SUMS_CURSOR}]", f"ldr r3, [sp, #{_SUMS_END}]")
                asm.store_words(products.sums, "r2")
                asm(f"str r2, [sp, #{_SUMS_CURSOR}]", "cmp r2, r3")
            self._finish(asm, products, pixels)

    def _finish(self, asm: Thumb, products: DspProducts, pixels: int) -> None:
        """`INPUTS` has passed the patches, and so points at the sums."""
        result, values = self.result, REGISTERS[8:]
        m0, m1, m2, m3, m4, m5 = values
        asm.comment(f"From the products to the pixels. r2: 2^32 / {_SCALE}, r3: next result")
        asm.constant("r2", round((1 << 32) / _SCALE))
        asm.load_word("r3", "sp", frame.OUT)
        areas = {INPUTS: Area.SCRATCH, "r3": Area.RESULT}
        with asm.pointing(areas), asm.stack_loop(2, frame.ROW_COUNT, PAIR_REGISTERS[0]):
            asm.load_words(PAIR_REGISTERS[: self.epilogue.words], STREAM)
            for quad in range(products.pixels):
                for product, value in enumerate(values):
                    asm.load_word(value, INPUTS, 4 * product * len(products.sums) + 8 * quad)
                asm(f"add {m1}, {m1}, {m2}", f"add {m3}, {m3}, {m4}")
                asm(f"sub {m2}, {m1}, {m2}, lsl #1", f"sub {m4}, {m3}, {m4}, lsl #1")
                asm(f"add {m0}, {m0}, {m1}", f"add {m0}, {m0}, {m3}")
                asm(f"add {m5}, {m5}, {m2}", f"add {m5}, {m5}, {m4}, lsl #3")
                asm(f"add {m2}, {m2}, {m4}, lsl #1", f"add {m1}, {m1}, {m3}, lsl #2")
                for pixel, value in zip(range(_QUAD * quad, pixels), (m0, m2, m1, m5)):
                    asm(f"smmulr {value}, {value}, r2")
                    self.epilogue.emit(asm, value, PAIR_REGISTERS)
                    place = address("r3", pixel * result.pixel_bytes)
                    asm(f"{STORE[result.dtype]} {value}, {place}")
            asm.add(INPUTS, INPUTS, 4)
            asm.add("r3", "r3", item_bytes(result.dtype))
        asm.store_word("r3", "sp", frame.OUT)
