"""The integer side of a float kernel in Thumb-2, which the FPU and Helium share.

r0 is the next row pointer, r1 the result, r2 the stream, and r3 and lr count the two inner loops.
The column and the outer counters lie on the stack, above the saved float registers. No argument is
a float, so the hard and the softfp calling conventions agree.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import ClassVar

from cgen._backend.kernels.floating.machine import FloatBounds, FloatMachine
from cgen._backend.kernels.walk import Level
from cgen._base.cores.core import Core
from cgen._base.numbers import round_up

from ..thumb import Thumb, address

TEMPORARY = "r12"

_ROWS = "r0"
_COUNTERS = {Level.ROWS: "r3", Level.DEPTH: "lr"}
_FIRST_CALLEE_SAVED = 16
# The column's slot follows those of the outer counters.
_COLUMN = len(Level) - len(_COUNTERS)


class ThumbMachine(FloatMachine):
    result, stream = "r1", "r2"
    # The single-precision registers that come before the first of `registers`.
    reserved: ClassVar[int] = 0

    asm: Thumb

    def __init__(self, core: Core, bounds: FloatBounds) -> None:
        super().__init__(core, bounds)
        self.asm = Thumb(core, self.name)
        self._saved_words = 0

    def _slot(self, index: int) -> int:
        return 4 * (self._saved_words + index)

    @contextmanager
    def function(self, used: int) -> Iterator[None]:
        asm, end = self.asm, round_up(self.reserved + used * self.lanes, 2)
        self._saved_words = max(end - _FIRST_CALLEE_SAVED, 0)
        saved = f"{{s{_FIRST_CALLEE_SAVED}-s{end - 1}}}"
        with asm.function(self._slot(_COLUMN + 1)):
            if self._saved_words:
                asm(f"vstmia sp, {saved}")
            asm(f"ldr {self.result}, [{self.result}]", f"mov {TEMPORARY}, #0")
            asm(f"str {TEMPORARY}, {address('sp', self._slot(_COLUMN))}")
            yield
            if self._saved_words:
                asm(f"vldmia sp, {saved}")

    def stream_second_operand(self) -> None:
        self.asm.load_word(self.stream, _ROWS, 4)

    def loop(self, times: int, level: Level) -> AbstractContextManager[None]:
        if level in _COUNTERS:
            return self.asm.loop(times, _COUNTERS[level])
        return self.asm.stack_loop(times, self._slot(level), TEMPORARY)

    def add(self, result: str, pointer: str, amount: int) -> None:
        self.asm.add(result, pointer, amount)

    def move_column(self, amount: int) -> None:
        self.asm.advance_slot(self._slot(_COLUMN), amount, TEMPORARY)

    @contextmanager
    def each_row(self, rows: int) -> Iterator[None]:
        asm, source = self.asm, self.sources[0]
        with self.loop(rows, Level.ROWS):
            asm(f"ldr {source}, [{_ROWS}]{', #4' if rows > 1 else ''}")
            asm(f"ldr {TEMPORARY}, {address('sp', self._slot(_COLUMN))}")
            asm(f"add {source}, {source}, {TEMPORARY}")
            yield
        if rows > 1:
            asm.add(_ROWS, _ROWS, -4 * rows)

    def update(self, operation: str, target: str, operand: str) -> None:
        self.asm(f"v{operation}.f32 {target}, {target}, {operand}")
