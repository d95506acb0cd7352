"""Depthwise convolution of one channel at a time, along a tile of neighbouring pixels.

Each value of a row is loaded once for the whole tile. Two neighbours are packed into a word where
several pixels can then take both with one SMLAD. Taps outside the image are left out, so pixels at
a border have biases of their own. A filter's record is its biases, then a few words of
weights for each part of each row, then the words of the epilogue.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from cgen._backend.kernels.packing import PackedConstants, padded, records, words
from cgen._backend.kernels.patches import TileRun, border_cases
from cgen._backend.kernels.requantization import border_biases
from cgen._backend.kernels.walk import Level, Row, walk_row
from cgen._base.cores.instructions import Area
from cgen._base.dtypes import Array, item_bytes
from cgen._base.numbers import ceil_div
from cgen._lowering.layers.forms import IntegerConv

from ..thumb import LOAD, MAX_OFFSET, REGISTERS, STORE, Thumb, address
from .epilogue import DspEpilogue, DspScaling

_ROW, _STREAM, _CHANNEL = "r0", "r1", "r2"
_FIRST_VALUE = 3
_MAX_WEIGHT_WORDS = 4
_COMPACT_PIXELS = 5
# The code for the product of a tap and a pixel, with its share of the loads.
_PRODUCT_BYTES = 6.4

# Stack slots. The row pointers come last; each points one pixel past the tile's first column.
_OUT, _CONSTANTS, _TILE_COUNT, _FILTER_COUNT, _ROW_POINTERS = 0, 4, 8, 12, 16
MAX_ROWS = 24


@dataclass(frozen=True)
class _TapProduct:
    pixel: int
    mnemonic: str
    word: int


@dataclass(frozen=True)
class Sliding:
    row: Row
    epilogue: DspEpilogue
    # Has narrow tiles, and loops over the rows of the window however few they are.
    compact: bool
    # Two words of weights are stored as the even and the odd bytes of one.
    byte_weights: bool
    cache_bytes: int
    # A third register for values lets the next columns be loaded during the products of these.
    loads_ahead: bool

    @cached_property
    def parts(self) -> list[list[tuple[int, int]]]:
        """A row of the window, cut to fit the registers. Each word holds two taps."""
        taps, window = self.row.window.size[1], self.row.window
        # Without a stride, a packed pair of columns meets every two neighbouring taps.
        shares = window.strides[1] == 1 and self.row.result.width > 1
        longest = _MAX_WEIGHT_WORDS + 1 if shares else 2 * _MAX_WEIGHT_WORDS
        size = ceil_div(taps, ceil_div(taps, longest))
        parts = []
        for start in range(0, taps, size):
            last = min(start + size, taps) - 1
            firsts = range(start, max(last, start + 1)) if shares else range(start, last + 1, 2)
            parts.append([(tap, min(tap + 1, last)) for tap in firsts])
        return parts

    @cached_property
    def runs(self) -> list[TileRun]:
        room = len(REGISTERS) - self._first_sum - self._loops_over_rows
        room = min(room, _COMPACT_PIXELS) if self.compact else room
        widest = min(room, 1 + MAX_OFFSET // self.row.result.pixel_bytes)
        pixels = ceil_div(self.row.result.width, ceil_div(self.row.result.width, widest))
        return self.row.runs(pixels)

    @cached_property
    def borders(self) -> tuple[range, ...]:
        return border_cases(self.runs)

    @property
    def _first_weight(self) -> int:
        return _FIRST_VALUE + 2 + self.loads_ahead

    @property
    def _first_sum(self) -> int:
        # The epilogue has every register before the sums, except the stream, channel and result.
        return max(self._first_weight + max(map(len, self.parts)), 3 + self.epilogue.registers)

    @property
    def _loops_over_rows(self) -> bool:
        pixels = min(len(REGISTERS) - self._first_sum, self.row.result.width)
        too_long = pixels * self.row.window.taps * _PRODUCT_BYTES > self.cache_bytes
        return self.row.window.size[0] > 1 and (self.compact or too_long)

    def constants(self, conv: IntegerConv, scaling: DspScaling) -> PackedConstants:
        weights = conv.weights[..., 0].astype(np.int64)
        biases = border_biases(conv, self.borders) + scaling.adjustment[:, None]
        parts = [weights[:, :, np.array(part)].astype(np.int16) for part in self.parts]
        if self.byte_weights:
            parts = [_interleaved(part) for part in parts]
        data = records(words(biases), np.concatenate(parts, axis=2), words(scaling.words))
        return PackedConstants(
            data, "for each filter: a bias for each border case; pairs of taps; scaling"
        )

    def emit(self, asm: Thumb) -> None:
        rows, pixel_bytes = self.row.window.size[0], self.row.source.pixel_bytes
        asm.comment(
            f"Stack: {_OUT} next result, {_CONSTANTS} constants, {_ROW_POINTERS} and up rows"
        )
        asm.comment(f"{_ROW}: row, {_STREAM}: constants, {_CHANNEL}: channel, counting up to 0")
        with asm.function(_ROW_POINTERS + 4 * rows):
            asm("ldr r1, [r1]", f"strd r1, r2, [sp, #{_OUT}]")
            for row in range(rows):
                asm(f"ldr r1, {address('r0', 4 * row)}")
                asm.add("r1", "r1", (1 - self.row.window.padding[1]) * pixel_bytes)
                asm(f"str r1, [sp, #{_ROW_POINTERS + 4 * row}]")
            loop, next_tile = partial(self._loop, asm), partial(self._next_tile, asm)
            for visit in walk_row(self.row, self.runs, loop, next_tile):
                self._tile(asm, visit.run)

    @staticmethod
    def _loop(asm: Thumb, times: int, _: Level) -> AbstractContextManager[None]:
        return asm.stack_loop(times, _TILE_COUNT, "r0")

    def _next_tile(self, asm: Thumb, pixels: int, distance: int) -> None:
        asm.advance_slot(_OUT, (pixels - 1) * self.row.result.pixel_bytes, "r0")
        for row in range(self.row.window.size[0]):
            asm.advance_slot(_ROW_POINTERS + 4 * row, distance, "r0")

    def _tile(self, asm: Thumb, run: TileRun) -> None:
        asm.comment(f"A {run.tile_pixels}-pixel tile, one channel at a time")
        asm(f"ldr {_STREAM}, [sp, #{_CONSTANTS}]")
        asm.constant(_CHANNEL, -self.row.source.pixel_bytes)
        with asm.pointing({_STREAM: Area.CONSTANTS}), asm.repeat(self.row.source.channels):
            multiplier = self.row.result.channels // self.row.source.channels
            with asm.stack_loop(multiplier, _FILTER_COUNT, _ROW):
                self._filter(asm, run)
            asm(f"adds {_CHANNEL}, {_CHANNEL}, #{item_bytes(self.row.source.dtype)}")

    def _filter(self, asm: Thumb, run: TileRun) -> None:
        sums = REGISTERS[self._first_sum :][: run.tile_pixels]
        addends = self._load_biases(asm, run, sums)
        rows = self.row.window.size[0]
        unused = REGISTERS[self._first_sum + len(sums) : len(REGISTERS) - self._loops_over_rows]
        values = deque([*REGISTERS[_FIRST_VALUE : self._first_weight], *unused])
        if self._loops_over_rows:
            cursor = REGISTERS[-1]
            asm(f"add {cursor}, sp, #{_ROW_POINTERS}")
            with asm.repeat(rows):
                asm(f"ldr {_ROW}, [{cursor}], #4")
                self._row(asm, run, sums, addends, values)
                asm(f"add {_ROW}, sp, #{_ROW_POINTERS + 4 * rows}", f"cmp {cursor}, {_ROW}")
        else:
            for row in range(rows):
                asm(f"ldr {_ROW}, [sp, #{_ROW_POINTERS + 4 * row}]")
                self._row(asm, run, sums, addends, values)
        self._store(asm, sums)

    def _load_biases(self, asm: Thumb, run: TileRun, sums: Sequence[str]) -> list[str]:
        """Returns where each pixel's sum starts. Of pixels with the same taps the rightmost
        starts last, so the others can start from its register."""
        holders = {taps: pixel for pixel, taps in enumerate(run.inside)}
        in_order = self.row.window.dilation[1] == 1 and not self._loops_over_rows
        addends = [
            sums[holders[taps] if taps and in_order else pixel]
            for pixel, taps in enumerate(run.inside)
        ]
        loads = [
            (4 * self.borders.index(taps), total)
            for total, addend, taps in zip(sums, addends, run.inside)
            if total == addend
        ]
        skipped = 4 * len(self.borders)
        *others, (first_offset, first) = sorted(loads, reverse=True)
        for offset, total in others:
            asm.load("ldr", total, _STREAM, offset)
        if first_offset == 0 and skipped < 256:
            asm(f"ldr {first}, [{_STREAM}], #{skipped}")
        else:
            asm.load("ldr", first, _STREAM, first_offset)
            asm.add(_STREAM, _STREAM, skipped)
        return addends

    def _row(
        self, asm: Thumb, run: TileRun, sums: Sequence[str], addends: list[str], values: deque[str]
    ) -> None:
        """`values` are registers, of which the first has been free for longest."""
        asm(f"add {_ROW}, {_ROW}, {_CHANNEL}")
        for part in self.parts:
            weights = REGISTERS[self._first_weight :][: len(part)]
            self._load_weights(asm, weights)
            for columns, products in self._groups(run, part):
                held = [values.popleft() for _ in columns]
                for column, register in reversed(list(zip(columns, held))):
                    offset = column * self.row.source.pixel_bytes
                    asm.load(LOAD[self.row.source.dtype], register, _ROW, offset)
                if len(held) > 1:
                    asm(f"pkhbt {held[-1]}, {held[0]}, {held[1]}, lsl #16")
                values += held
                for product in products:
                    total, addend = sums[product.pixel], addends[product.pixel]
                    operands = f"{held[-1]}, {weights[product.word]}"
                    asm(f"{product.mnemonic} {total}, {operands}, {addend}")
                    addends[product.pixel] = total

    def _load_weights(self, asm: Thumb, registers: Sequence[str]) -> None:
        if not self.byte_weights:
            asm.load_words(registers, _STREAM)
            return
        asm.load_words(registers[::2], _STREAM)
        for even, odd in zip(registers[::2], registers[1::2]):
            asm(f"sxtb16 {odd}, {even}, ror #8")
        asm(*(f"sxtb16 {even}, {even}" for even in registers[::2]))

    def _groups(
        self, run: TileRun, part: list[tuple[int, int]]
    ) -> list[tuple[list[int], list[_TapProduct]]]:
        """Columns that are loaded together, from the left, with the products that use them."""
        stride, dilation = self.row.window.strides[1], self.row.window.dilation[1]
        readers: dict[int, dict[int, int]] = {}  # column -> pixel -> tap
        for pixel, inside in enumerate(run.inside):
            for tap in range(part[0][0], part[-1][1] + 1):
                if tap in inside:
                    readers.setdefault(pixel * stride + tap * dilation, {})[pixel] = tap
        groups = []
        while readers:
            column = min(readers)
            left = readers.pop(column)
            right = readers.get(column + dilation, {})
            both = [pixel for pixel, tap in left.items() if (tap, right.get(pixel)) in part]
            if len(both) < 2:
                groups.append(([column], _singles(left, "b", part)))
                continue
            products = [
                _TapProduct(pixel, "smlad", part.index((left.pop(pixel), right.pop(pixel))))
                for pixel in both
            ]
            products += _singles(left, "b", part)
            products += _singles(readers.pop(column + dilation), "t", part)
            groups.append(([column, column + dilation], sorted(products, key=lambda p: p.pixel)))
        return groups

    def _store(self, asm: Thumb, sums: Sequence[str]) -> None:
        registers = REGISTERS[3 : self._first_sum]
        asm.comment("Scale and store")
        asm.load_words(registers[: self.epilogue.words], _STREAM)
        asm(f"ldr {_ROW}, [sp, #{_OUT}]")
        store = STORE[self.row.result.dtype]
        for pixel, value in reversed(list(enumerate(sums))):
            self.epilogue.emit(asm, value, registers)
            if pixel:
                asm(f"{store} {value}, {address(_ROW, pixel * self.row.result.pixel_bytes)}")
            else:
                asm(f"{store} {value}, [{_ROW}], #{item_bytes(self.row.result.dtype)}")
        asm(f"str {_ROW}, [sp, #{_OUT}]")


def _interleaved(weights: Array) -> Array:
    """`[filter, row, word, half]`, with each two words in the bytes of one."""
    filters, rows = weights.shape[:2]
    pairs = padded(weights.astype(np.int8), 2, axis=2).reshape(filters, rows, -1, 2, 2)
    return pairs.swapaxes(3, 4)


def _singles(readers: dict[int, int], half: str, part: list[tuple[int, int]]) -> list[_TapProduct]:
    """The products of the bottom or the top `half` of the value, "b" or "t"."""
    products = []
    for pixel, tap in readers.items():
        word = next(index for index, taps in enumerate(part) if tap in taps)
        products.append(
            _TapProduct(pixel, f"smla{half}{'b' if part[word][0] == tap else 't'}", word)
        )
    return products
