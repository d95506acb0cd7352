"""Armv6-M assembly: the calling convention, constants without literal pools, and prices.

Prices are those of a Cortex-M0 with the fast multiplier, at zero wait states.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from cgen._base.numbers import round_up
from cgen._kernels.assembly import Assembly

from ..thumb import REGISTERS, listed

LOW_REGISTERS = REGISTERS[:8]

_SAVED_LOW, _SAVED_HIGH = REGISTERS[4:8], REGISTERS[8:12]
# A loop's branch is nearly always taken.
_BRANCH_CYCLES = {"bne": 3, "b": 3, "bl": 4}


class Armv6(Assembly):
    feature = "thumb"

    def cycles(self, instruction: str) -> float:
        mnemonic = instruction.partition(" ")[0]
        if "{" in instruction:
            return 2 + instruction[instruction.index("{") :].count(",") + 2 * ("pc}" in instruction)
        return 2 if mnemonic.startswith(("ldr", "str")) else _BRANCH_CYCLES.get(mnemonic, 1)

    def size(self, instruction: str) -> int:
        return 4 if instruction.startswith("bl ") else 2

    @contextmanager
    def function(self, local_bytes: int, used: set[str]) -> Iterator[None]:
        """The prologue and the return. Within, `lr` is free and `[sp]` starts the locals."""
        high = [register for register in _SAVED_HIGH if register in used]
        # High registers can only be pushed and popped by way of low ones.
        ferries = _SAVED_LOW[: len(high)]
        low = [register for register in _SAVED_LOW if register in used or register in ferries]
        pushed = 4 * (len(low) + len(high) + 1)
        frame = round_up(pushed + local_bytes, 8) - pushed if local_bytes else 0
        self.stack_bytes += pushed + frame
        self(f"push {listed([*low, 'lr'])}")
        self.stack_grew(4 * len(low) + 4, [*low, "lr"])
        if high:
            self(*(f"mov {ferry}, {register}" for ferry, register in zip(ferries, high)))
            self(f"push {listed(ferries)}")
            self.stack_grew(4 * len(high), high)
        if frame:
            self(f"sub sp, #{frame}")
            self.stack_grew(frame)
        yield
        if frame:
            self(f"add sp, #{frame}")
            self.stack_grew(-frame)
        if high:
            self(f"pop {listed(ferries)}")
            self.stack_grew(-4 * len(high))
            self(*(f"mov {register}, {ferry}" for ferry, register in zip(ferries, high)))
        self(f"pop {listed([*low, 'pc'])}")

    def constant(self, register: str, value: int) -> None:
        """Builds any 32 bits in a low register, eight at a time."""
        value &= 0xFFFFFFFF
        if value >> 31:
            self.constant(register, ~value)
            self(f"mvns {register}, {register}")
            return
        below = max(0, value.bit_length() - 8)
        self(f"movs {register}, #{value >> below}")
        while below:
            rest = value & ((1 << below) - 1)
            next_below = max(0, rest.bit_length() - 8)
            self(f"lsls {register}, {register}, #{below - next_below}")
            if rest:
                self(f"adds {register}, #{rest >> next_below}")
            below = next_below

    @contextmanager
    def borrowed(self, register: str) -> Iterator[None]:
        """Frees a register for instructions that do not use the stack."""
        self.stack_bytes = 4
        self(f"push {{{register}}}")
        self.stack_grew(4)
        yield
        self(f"pop {{{register}}}")
        self.stack_grew(-4)
