"""Armv6-M assembly: the calling convention, and constants without literal pools."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from cgen._backend.kernels.assembly import Assembly
from cgen._base.cores.core import Core
from cgen._base.numbers import round_up

from ..thumb import REGISTERS, listed

LOW_REGISTERS = REGISTERS[:8]

_SAVED_LOW, _SAVED_HIGH = REGISTERS[4:8], REGISTERS[8:12]


class Armv6(Assembly):
    def __init__(self, core: Core) -> None:
        super().__init__(core, "thumb")

    @contextmanager
    def function(self, local_bytes: int, used: set[str]) -> Iterator[None]:
        """The prologue and the return. Within, `lr` is free and `[sp]` starts the locals."""
        high = [register for register in _SAVED_HIGH if register in used]
        # High registers can only be pushed and popped by way of low ones.
        ferries = _SAVED_LOW[: len(high)]
        low = [register for register in _SAVED_LOW if register in used or register in ferries]
        pushed = 4 * (len(low) + len(high) + 1)
        frame = round_up(pushed + local_bytes, 8) - pushed if local_bytes else 0
        self(f"push {listed([*low, 'lr'])}")
        if high:
            self(*(f"mov {ferry}, {register}" for ferry, register in zip(ferries, high)))
            self(f"push {listed(ferries)}")
        if frame:
            self(f"sub sp, #{frame}")
        yield
        if frame:
            self(f"add sp, #{frame}")
        if high:
            self(f"pop {listed(ferries)}")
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
        self(f"push {{{register}}}")
        yield
        self(f"pop {{{register}}}")
