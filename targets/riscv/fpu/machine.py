"""Float kernels on RV32 with the F extension.

a0 is the next row pointer, a1 the result, a2 the stream and a3 the column. No load moves its
pointer, so the stream is read at growing offsets, and catches up where a loop begins or ends.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from cgen._backend.kernels.assembly.pointers import Pointer
from cgen._backend.kernels.floating.machine import (
    FLOAT_BYTES,
    BaseOffset,
    FloatBounds,
    FloatMachine,
    Product,
)
from cgen._backend.kernels.kernel import Routine
from cgen._backend.kernels.walk import Level
from cgen._base.cores.core import Core

from ..assembly import RiscV

_ROWS, _COLUMN, _TEMPORARY = "a0", "a3", "a4"
_COUNTERS = dict(zip(Level, ("t2", "t3", "t4", "t5", "t6")))
_BOUNDS = ("ft0", "ft1")
_CALLEE_SAVED = tuple(f"fs{number}" for number in range(12))


class RiscVFpu(FloatMachine):
    name = "fpu"
    registers = (
        *(f"ft{number}" for number in range(len(_BOUNDS), 12)),
        *(f"fa{number}" for number in range(8)),
        *_CALLEE_SAVED,
    )
    weight_batch = 2
    sources = ("a5", "a6", "a7", "t0", "t1")
    result, stream = "a1", "a2"
    reach = 2044
    product_bytes = 7

    asm: RiscV

    def __init__(self, core: Core, bounds: FloatBounds) -> None:
        super().__init__(core, bounds)
        self.asm = RiscV(core, self.name)
        self._stream = Pointer(self.stream)

    @classmethod
    def _saved(cls, used: int) -> list[str]:
        return [each for each in cls.registers[:used] if each in _CALLEE_SAVED]

    @classmethod
    def entry(cls, routine: Routine, used: int) -> Routine:
        """The routine saves 32 bits of a register. Under ilp32d the compiler saves all 64."""
        saved = [f'"{each}"' for each in cls._saved(used)]
        if not saved:
            return routine
        # On both sides of the call, so that the compiler can neither save later nor restore sooner.
        clobber = (
            "#ifdef __riscv_float_abi_double",
            f'__asm__ volatile("" ::: {", ".join(saved)});',
            "#endif",
        )
        body = "\n".join([*clobber, f"{routine.name}(in, out, constants, scratch);", *clobber])
        summary = "Keeps the doubles of a caller that has them, around the row."
        return Routine(
            f"run_{routine.name}", summary, routine.parameters, body, 0, (routine,), inline=True
        )

    @contextmanager
    def function(self, used: int) -> Iterator[None]:
        asm = self.asm
        with asm.function(saved=self._saved(used)):
            asm(f"lw {self.result}, 0({self.result})", f"li {_COLUMN}, 0")
            for register, bound in zip(_BOUNDS, self.bounds):
                if bound is not None:
                    asm.constant(_TEMPORARY, bound)
                    asm(f"fmv.w.x {register}, {_TEMPORARY}")
            yield

    def stream_second_operand(self) -> None:
        self.asm.load_word(self.stream, _ROWS, 4)

    @contextmanager
    def loop(self, times: int, level: Level) -> Iterator[None]:
        if times == 1:
            yield
            return
        self.add(self.stream, self.stream, 0)
        with self.asm.loop(times, _COUNTERS[level]):
            yield
            self.add(self.stream, self.stream, 0)

    def add(self, result: str, pointer: str, amount: int) -> None:
        if pointer == self.stream:
            amount, self._stream = amount + self._stream.position, Pointer(self.stream)
        self.asm.add(result, pointer, amount, _TEMPORARY)

    def move_column(self, amount: int) -> None:
        self.add(_COLUMN, _COLUMN, amount)

    @contextmanager
    def each_row(self, rows: int) -> Iterator[None]:
        source, step = self.sources[0], 4 if rows > 1 else 0
        with self.loop(rows, Level.ROWS):
            self.asm(f"lw {source}, 0({_ROWS})", f"add {source}, {source}, {_COLUMN}")
            self.add(_ROWS, _ROWS, step)
            yield
        self.add(_ROWS, _ROWS, -step * rows)

    def _next(self, size: int) -> str:
        """The operand that reads so many bytes of the stream."""
        if self._stream.position > self.reach:
            self.add(self.stream, self.stream, 0)
        location = self._stream.at()
        self._stream.advance(size)
        return f"{location.offset}({self.stream})"

    def read_floats(self, registers: Sequence[str]) -> None:
        for register in registers:
            self.asm(f"flw {register}, {self._next(FLOAT_BYTES)}")

    def read_bytes(self, registers: Sequence[str]) -> None:
        for register in registers:
            self.asm(f"lb {_TEMPORARY}, {self._next(1)}", f"fcvt.s.w {register}, {_TEMPORARY}")

    def load(self, register: str, place: BaseOffset, count: int) -> None:
        self.asm(f"flw {register}, {place.offset}({place.pointer})")

    def store(self, register: str, place: BaseOffset, count: int) -> None:
        self.asm(f"fsw {register}, {place.offset}({place.pointer})")

    def clear(self, registers: Sequence[str]) -> None:
        self.asm(*(f"fmv.w.x {register}, zero" for register in registers))

    def copy(self, target: str, source: str) -> None:
        self.asm(f"fmv.s {target}, {source}")

    def update(self, operation: str, target: str, operand: str) -> None:
        self.asm(f"f{operation}.s {target}, {target}, {operand}")

    def accumulate(self, products: Sequence[Product]) -> None:
        self.asm(*(f"fmadd.s {total}, {a}, {b}, {total}" for total, a, b in products))

    def clamp(self, registers: Sequence[str], spare: str) -> None:
        """FMAX and FMIN would drop a NaN, so one branches around them."""
        limits = zip(("fmax.s", "fmin.s"), _BOUNDS, self.bounds)
        steps = [(mnemonic, held) for mnemonic, held, bound in limits if bound is not None]
        for value in registers if steps else ():
            done = self.asm.new_label()
            self.asm(f"feq.s {_TEMPORARY}, {value}, {value}", f"beqz {_TEMPORARY}, {done}f")
            self.asm(*(f"{mnemonic} {value}, {value}, {held}" for mnemonic, held in steps))
            self.asm.place(done)
