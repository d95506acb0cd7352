"""RV32 assembly: the calling convention, loops and constants.

Each line is one machine instruction, so that the count is right: pseudo-instructions that may
expand to several, such as a large `li`, are spelled out here.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from cgen._backend.kernels.assembly import CountingAssembly
from cgen._base.cores.core import Core
from cgen._base.numbers import round_up

ARGUMENTS = tuple(f"a{number}" for number in range(8))
CALLER_SAVED = (*ARGUMENTS, *(f"t{number}" for number in range(7)))
# A routine calls nothing, so `ra` is one more register that it may use if it restores it.
CALLEE_SAVED = (*(f"s{number}" for number in range(12)), "ra")
REGISTERS = (*CALLER_SAVED, *CALLEE_SAVED)

_STACK_ALIGNMENT = 16
# Half of a conditional branch's reach, which holds even if nothing is compressed.
_NEAR_BYTES = 2000
_OPPOSITES = {"bne": "beq", "blt": "bge"}


def is_immediate(value: int) -> bool:
    """Whether an arithmetic instruction, a load or a store can hold the value."""
    return -2048 <= value < 2048


class RiscV(CountingAssembly):
    def __init__(self, core: Core, feature: str = "rv32im") -> None:
        super().__init__(core, feature)

    @contextmanager
    def function(self, local_bytes: int = 0, saved: Sequence[str] = ()) -> Iterator[None]:
        """The prologue and the return. `saved` may name FPU registers. Locals start at `sp`."""
        frame = round_up(local_bytes + 4 * len(saved), _STACK_ALIGNMENT)
        slots = {register: frame - 4 * n for n, register in enumerate(saved, start=1)}
        self.add("sp", "sp", -frame)
        for register, slot in slots.items():
            self(f"{'fsw' if register[0] == 'f' else 'sw'} {register}, {slot}(sp)")
        yield
        for register, slot in slots.items():
            self(f"{'flw' if register[0] == 'f' else 'lw'} {register}, {slot}(sp)")
        self.add("sp", "sp", frame)
        self("ret")

    def constant(self, register: str, value: int) -> None:
        low = (value + 2048) % 4096 - 2048
        high = (value - low) >> 12 & 0xFFFFF
        if high == 0:
            self(f"li {register}, {low}")
        else:
            self(f"lui {register}, {high:#x}")
            self.add(register, register, low)

    def add(self, result: str, source: str, amount: int, temporary: str | None = None) -> None:
        """Adds any constant. In place, more than 4,094 takes `temporary`."""
        if amount == 0:
            if result != source:
                self(f"mv {result}, {source}")
        elif is_immediate(amount):
            self(f"addi {result}, {source}, {amount}")
        elif abs(amount) <= 4094:
            half = amount // 2
            self(f"addi {result}, {source}, {half}", f"addi {result}, {result}, {amount - half}")
        else:
            holder = temporary if result == source else result
            assert holder is not None
            self.constant(holder, amount)
            self(f"add {result}, {source}, {holder}")

    def load_word(self, register: str, base: str, offset: int = 0) -> None:
        self(f"lw {register}, {offset}({base})")

    def store_word(self, register: str, base: str, offset: int) -> None:
        self(f"sw {register}, {offset}({base})")

    def branch_back(self, branch: str, operands: str, label: int) -> None:
        """A `bne` or `blt` to the top of the loop, however far that is."""
        if self.loop_bytes < _NEAR_BYTES:
            self(f"{branch} {operands}, {label}b")
            return
        done = self.new_label()
        self(f"{_OPPOSITES[branch]} {operands}, {done}f", f"j {label}b")
        self.place(done)

    @contextmanager
    def repeat(self, times: float, first: str, second: str, branch: str = "bne") -> Iterator[None]:
        """Repeats the body while two registers differ. `times` is only for the estimate."""
        with self.looping(times) as top:
            yield
            self.branch_back(branch, f"{first}, {second}", top)

    @contextmanager
    def _counting_down(self, times: int, counter: str) -> Iterator[None]:
        with self.repeat(times, counter, "zero"):
            yield
            self.add(counter, counter, -1)
