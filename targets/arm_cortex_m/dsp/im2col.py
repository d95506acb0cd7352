"""im2col: widens a tile's windows into its patch in scratch.

Columns outside the image are known at compile time, and never read.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import cycle

from cgen._base.dtypes import item_bytes

from ..thumb import LOAD, REGISTERS, Thumb, address
from . import frame
from .patch import Pairing, Patch, Sweep

_PATCH, _ROW, _TABLE, _COUNTER = "r0", "r1", "r12", "lr"
_DATA = REGISTERS[2:12]
# Pairs that are put together from single values need a spare, and pairs of rows a second pointer.
_SPARE, _SECOND_ROW = "r11", "r10"

WIDEN = {"int8": "sxtb16", "uint8": "uxtb16"}


@dataclass(frozen=True)
class DspIm2col:
    patch: Patch
    pixels: int
    first_column: int
    # Where each column has a pointer of its own, because it is really a row: which have them.
    pointed_columns: tuple[int, ...]
    zero_point: int
    # Loops are unrolled to about this many words.
    unrolled_words: int

    def emit(self, asm: Thumb) -> None:
        asm.comment(f"im2col: widen the inputs of a {self.pixels}-pixel tile")
        asm(f"ldr {_PATCH}, [sp, #{frame.PATCH}]", f"ldr {_TABLE}, [sp, #{frame.ROWS}]")
        for sweep in self.patch.sweeps:
            with asm.stack_loop(len(sweep.rows), frame.ROW_COUNT, _ROW):
                self._point_at_rows(asm, sweep)
                self._channels(asm, sweep)

    def _point_at_rows(self, asm: Thumb, sweep: Sweep) -> None:
        column = f"[sp, #{frame.COLUMN}]"
        if self.pointed_columns:
            asm(f"ldr {_ROW}, {column}")
            return
        pointers = _row_pointers(sweep.pairing)
        if sweep.pairing is Pairing.TAPS and self.patch.channels > 1:
            asm(f"ldr {_ROW}, [{_TABLE}]")  # The next sweep takes the rest of this row.
        else:
            asm.load_words(pointers, _TABLE)
        asm(f"ldr {_DATA[0]}, {column}", *(f"add {row}, {row}, {_DATA[0]}" for row in pointers))

    def _channels(self, asm: Thumb, sweep: Sweep) -> None:
        lanes = len(self.patch.lanes(sweep.pairing, self.pixels).columns)
        units = len(sweep.channels)
        unrolled = max(1, self.unrolled_words // (lanes * len(sweep.pairing.value)))
        passes, rest = divmod(units, unrolled) if units > unrolled + 1 else (0, units)
        if passes:
            with asm.loop(passes, _COUNTER):
                self._units(asm, sweep.pairing, sweep.channels[:unrolled])
                for row in _row_pointers(sweep.pairing):
                    asm.add(row, row, unrolled * sweep.channels.step * self._item_bytes)
        self._units(asm, sweep.pairing, sweep.channels[:rest])

    def _units(self, asm: Thumb, pairing: Pairing, channels: range) -> None:
        """Builds as many words at a time as there are registers, and stores them together."""
        columns = self.patch.lanes(pairing, self.pixels).columns
        words = [
            (channel, step, column)
            for channel in channels
            for step in range(len(pairing.value))
            for column in columns
        ]
        registers = _DATA if self.patch.word_aligned else _DATA[:-2]
        unit = len(words) // max(len(channels), 1)
        batch = len(registers) // unit * unit if 0 < unit <= len(registers) else len(registers)
        for start in range(0, len(words), batch):
            held = list(zip(words[start : start + batch], registers))
            if pairing is Pairing.BYTE_WORD:
                self._widen_words(asm, held)
            else:
                # They take turns, so that several loads can be under way.
                spares = cycle([_SPARE, *registers[len(held) :]])
                for (channel, _, column), register in held:
                    self._pair(asm, register, next(spares), pairing, column, channel)
            asm.store_words(registers[: len(held)], _PATCH)

    def _widen_words(self, asm: Thumb, held: Sequence[tuple[tuple[int, int, int], str]]) -> None:
        """One load serves both steps of a word, if they are in the same batch."""
        loaded: dict[tuple[int, int], str] = {}
        for (channel, _, column), register in reversed(held):
            if self._inside(column) and (channel, column) not in loaded:
                loaded[channel, column] = register
                self._load(asm, "ldr", register, _ROW, column, channel)
        for (channel, step, column), register in held:
            if self._inside(column):
                word = loaded[channel, column] + (", ror #8" if step else "")
                asm(f"{WIDEN[self.patch.source.dtype]} {register}, {word}")
            else:
                asm.constant(register, self._padding)

    def _pair(
        self, asm: Thumb, register: str, spare: str, pairing: Pairing, column: int, channel: int
    ) -> None:
        row, tap, next_channel = pairing.value[0][1]
        next_column = column + tap * self.patch.window.dilation[1]
        if not self._inside(column) and not self._inside(next_column):
            asm.constant(register, self._padding)
        elif self.patch.word_aligned:
            self._load(asm, "ldr", register, _ROW, column, channel)
        else:
            self._value(asm, register, _ROW, column, channel)
            # A column that no tap reads has the weight 0, so the upper half may hold anything.
            if next_column in self._columns:
                second_row = _SECOND_ROW if row else _ROW
                self._value(asm, spare, second_row, next_column, channel + next_channel)
                asm(f"pkhbt {register}, {register}, {spare}, lsl #16")

    def _value(self, asm: Thumb, register: str, row: str, column: int, channel: int) -> None:
        if self._inside(column):
            self._load(asm, LOAD[self.patch.source.dtype], register, row, column, channel)
        else:
            asm.constant(register, self._padding)

    def _load(
        self, asm: Thumb, mnemonic: str, register: str, row: str, column: int, channel: int
    ) -> None:
        offset = channel * self._item_bytes
        if not self.pointed_columns:
            asm.load(mnemonic, register, row, column * self.patch.source.pixel_bytes + offset)
            return
        asm(f"ldr {register}, {address(_TABLE, 4 * self.pointed_columns.index(column))}")
        if offset:
            asm(f"add {register}, {register}, {row}")
        asm(f"{mnemonic} {register}, [{register}, {f'#{offset}' if offset else row}]")

    def _inside(self, column: int) -> bool:
        return (
            bool(self.pointed_columns) or 0 <= self.first_column + column < self.patch.source.width
        )

    @cached_property
    def _columns(self) -> tuple[int, ...]:
        return self.patch.columns(self.pixels)

    @property
    def _item_bytes(self) -> int:
        return item_bytes(self.patch.source.dtype)

    @property
    def _padding(self) -> int:
        return (self.zero_point & 0xFFFF) * 0x10001


def _row_pointers(pairing: Pairing) -> tuple[str, ...]:
    return (_ROW, _SECOND_ROW) if pairing is Pairing.ROWS else (_ROW,)
