"""The product of two 8-bit matrices that are both known only at run time.

A tile is two rows of each. SXTAB16 widens their values and subtracts the zero point in one.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from cgen._backend.kernels.kernel import Kernel
from cgen._backend.kernels.offers import rowwise_kernel
from cgen._backend.kernels.packing import PackedConstants, whole_and_rest, words
from cgen._backend.kernels.requantization import product_bounds
from cgen._base.cores.core import Core
from cgen._base.dtypes import item_bytes
from cgen._lowering.layers.forms import Form, MatMul

from ..thumb import LOAD, MAX_OFFSET, REGISTERS, STORE, Thumb, address, listed
from .epilogue import DspEpilogue, best_scaling

_LEFT, _RIGHT = "r0", "r1"
_ZERO_POINTS, _LEFT_VALUES, _RIGHT_VALUES = REGISTERS[2:4], REGISTERS[4:8], REGISTERS[8:10]
_SUMS = REGISTERS[10:]
_OUT, _CONSTANTS, _RIGHT_START, _ROW_COUNT, _COLUMN_COUNT, _DEPTH_COUNT, _FRAME_BYTES = range(
    0, 28, 4
)
_UNROLLED_WORDS = 8


def matrix_products(form: Form, core: Core) -> Iterator[Kernel]:
    if not isinstance(form, MatMul) or (form.source.dtype, form.other.dtype) != ("int8", "int8"):
        return
    bounds = product_bounds(form, form.source.channels)
    scaling = best_scaling(form.output, bounds, form.result.dtype)
    furthest_store = form.result.pixel_bytes + item_bytes(form.result.dtype)
    if scaling is None or furthest_store > MAX_OFFSET:
        return
    halves = [(-zero & 0xFFFF) * 0x10001 for zero in form.input_zero_points]
    asm = Thumb(core, "dsp")
    _MatrixProduct(form, scaling.epilogue).emit(asm)
    summary = f"Multiplies {form.source.width} rows with {form.other.width} rows."
    data = words(np.concatenate([halves, scaling.adjustment, scaling.words[0]])).tobytes()
    constants = PackedConstants(data, "each operand's negated zero point, twice; bias; scaling")
    operands, built = (form.source, form.other), asm.built("matmul", summary)
    yield rowwise_kernel("dsp matmul_2x2", operands, form.result, built, constants)


@dataclass(frozen=True)
class _MatrixProduct:
    form: MatMul
    epilogue: DspEpilogue

    def emit(self, asm: Thumb) -> None:
        depth, result = self.form.source.channels, self.form.result
        with asm.function(_FRAME_BYTES):
            asm("ldr r1, [r1]", f"ldrd {_LEFT}, r3, [r0]", "stm sp, {r1, r2, r3}")
            for row_tiles, rows in whole_and_rest(result.width, 2):
                with asm.stack_loop(row_tiles, _ROW_COUNT, "r2"):
                    asm(f"ldr {_RIGHT}, [sp, #{_RIGHT_START}]")
                    for column_tiles, columns in whole_and_rest(result.channels, 2):
                        with asm.stack_loop(column_tiles, _COLUMN_COUNT, "r2"):
                            self._tile(asm, rows, columns)
                    asm.add(_LEFT, _LEFT, rows * depth)
                    asm.advance_slot(_OUT, (rows - 1) * result.pixel_bytes, "r2")

    def _tile(self, asm: Thumb, rows: int, columns: int) -> None:
        depth, sums = self.form.source.channels, _SUMS[: rows * columns]
        asm(f"ldr r2, [sp, #{_CONSTANTS}]", f"ldm r2, {listed([*_ZERO_POINTS, sums[0]])}")
        asm(*(f"mov {total}, {sums[0]}" for total in sums[1:]))
        # Rows that are not aligned are read byte by byte.
        size, step = (4, self._word) if depth % 4 == 0 else (1, self._byte)
        passes, rest = divmod(depth // size, _UNROLLED_WORDS)
        looped = passes * _UNROLLED_WORDS * size
        if passes:
            with asm.stack_loop(passes, _DEPTH_COUNT, _LEFT_VALUES[0]):
                for index in range(_UNROLLED_WORDS):
                    step(asm, rows, columns, index * size)
                for pointer in (_LEFT, _RIGHT):
                    asm.add(pointer, pointer, _UNROLLED_WORDS * size)
        for index in range(rest):
            step(asm, rows, columns, index * size)
        asm.add(_LEFT, _LEFT, -looped)
        asm.add(_RIGHT, _RIGHT, columns * depth - looped)
        self._store(asm, rows, columns)

    def _word(self, asm: Thumb, rows: int, columns: int, offset: int) -> None:
        depth = self.form.source.channels
        left = [_LEFT_VALUES[2 * row :][:2] for row in range(rows)]
        for row, (_, odd) in enumerate(left):
            asm.load("ldr", odd, _LEFT, row * depth + offset)
        for column in range(columns):
            asm.load("ldr", _RIGHT_VALUES[1], _RIGHT, column * depth + offset)
            unwidened = [(pair, _ZERO_POINTS[0]) for pair in left if column == 0]
            for (even, odd), zero in [*unwidened, (_RIGHT_VALUES, _ZERO_POINTS[1])]:
                asm(f"sxtab16 {even}, {zero}, {odd}", f"sxtab16 {odd}, {zero}, {odd}, ror #8")
            for row, pair in enumerate(left):
                total = _SUMS[row * columns + column]
                asm(*(f"smlad {total}, {a}, {b}, {total}" for a, b in zip(pair, _RIGHT_VALUES)))

    def _byte(self, asm: Thumb, rows: int, columns: int, offset: int) -> None:
        left, right = _LEFT_VALUES[:rows], _RIGHT_VALUES[:columns]
        for values, pointer in ((left, _LEFT), (right, _RIGHT)):
            for index, value in enumerate(values):
                asm.load(LOAD["int8"], value, pointer, index * self.form.source.channels + offset)
        for values, zero in zip((left, right), _ZERO_POINTS):
            asm(*(f"add {value}, {value}, {zero}" for value in values))
        for index, total in enumerate(_SUMS[: rows * columns]):
            asm(f"smlabb {total}, {left[index // columns]}, {right[index % columns]}, {total}")

    def _store(self, asm: Thumb, rows: int, columns: int) -> None:
        result, registers = self.form.result, REGISTERS[4:10]
        size = item_bytes(result.dtype)
        asm(f"ldrd r2, r3, [sp, #{_OUT}]", "adds r3, r3, #12")
        asm.load_words(registers[: self.epilogue.words], "r3")
        for index, total in enumerate(_SUMS[: rows * columns]):
            row, column = divmod(index, columns)
            self.epilogue.emit(asm, total, registers)
            offset = row * result.pixel_bytes + column * size
            asm(f"{STORE[result.dtype]} {total}, {address('r2', offset)}")
        asm(f"adds r2, r2, #{columns * size}", f"str r2, [sp, #{_OUT}]")
