"""Thumb-2 assembly: the calling convention, loops and constants."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache

from cgen._backend.kernels.assembly import CountingAssembly, spelled
from cgen._base.cores.core import Core
from cgen._base.cores.timing import BasicBlock
from cgen._base.numbers import ceil_div, round_up

from .decoding import decode

# Every register that a routine may use, in the order in which a register list transfers them.
REGISTERS = (*(f"r{number}" for number in range(13)), "lr")
CALLEE_SAVED = REGISTERS[4:12]

# The largest immediate offset of a single load or store.
MAX_OFFSET = 4095

# The instructions that move one element of each type.
LOAD = {"int8": "ldrsb", "uint8": "ldrb", "int16": "ldrsh", "int32": "ldr"}
STORE = {"int8": "strb", "uint8": "strb", "int16": "strh", "int32": "str"}
# What follows `ldr` or `str` for each access of the scalar kernels.
ACCESS_SUFFIXES = {"word": "", "half": "h", "signed half": "sh", "byte": "b", "signed byte": "sb"}

# How far back a 16-bit conditional branch goes, from before itself.
_NARROW_REACH = 252


def listed(registers: Iterable[str]) -> str:
    """A register list. The registers must already be in ascending order."""
    return "{" + ", ".join(registers) + "}"


def address(base: str, offset: int = 0) -> str:
    return f"[{base}, #{offset}]" if offset else f"[{base}]"


def is_immediate(value: int) -> bool:
    """Whether a data-processing instruction can hold these 32 bits."""
    value &= 0xFFFFFFFF
    low, second = value & 0xFF, value & 0xFF00
    if value in (low, low * 0x10001, second * 0x10001, low * 0x1010101):
        return True
    return value // (value & -value) < 256


@cache
def pairs_loads(core: Core) -> bool:
    """Whether a single load starts in the same cycle as a multiplication."""
    pair = [decode("mla r0, r1, r2, r0"), decode("ldr r3, [r4]")]
    return core.timing.cycles([BasicBlock(pair, runs=1)]) == 1


class Thumb(CountingAssembly):
    """One routine for Armv7-M or later."""

    def __init__(self, core: Core, feature: str = "thumb2") -> None:
        super().__init__(core, feature)

    @contextmanager
    def function(self, local_bytes: int = 0, saved: Sequence[str] = CALLEE_SAVED) -> Iterator[None]:
        """The prologue and the return. Within, `lr` is free and `[sp]` starts the locals."""
        pushed = 4 * (len(saved) + 1)
        frame = round_up(pushed + local_bytes, 8) - pushed if local_bytes else 0
        self(f"push {listed([*saved, 'lr'])}")
        self.add("sp", "sp", -frame)
        yield
        self.add("sp", "sp", frame)
        self(f"pop {listed([*saved, 'pc'])}")

    def call(self, label: int) -> None:
        self(f"bl {label}f")

    @contextmanager
    def subroutine(self, label: int, slot: int) -> Iterator[None]:
        self.place(label)
        self.store_word("lr", "sp", slot)
        yield
        self.load_word("pc", "sp", slot)

    def constant(self, register: str, value: int) -> None:
        """Sets a register to any 32 bits, without a literal pool. Keeps the flags."""
        value &= 0xFFFFFFFF
        if is_immediate(value) or is_immediate(~value):
            # Assemblers turn this into MVN where only the complement fits.
            self(f"mov {register}, #{spelled(value)}")
        elif value >> 16:
            self(f"movw {register}, #{value & 0xFFFF:#x}", f"movt {register}, #{value >> 16:#x}")
        else:
            self(f"movw {register}, #{value}")

    def add(self, result: str, source: str, amount: int) -> None:
        """Adds any constant, without another register. Keeps the flags."""
        operation, rest = ("add", amount) if amount >= 0 else ("sub", -amount)
        if rest == 0 and result != source:
            self(f"mov {result}, {source}")
        while rest:
            dropped = 0 if rest <= MAX_OFFSET else rest.bit_length() - 8
            part = rest >> dropped << dropped
            self(f"{operation}{'' if is_immediate(part) else 'w'} {result}, {source}, #{part}")
            source, rest = result, rest - part

    def load(self, mnemonic: str, register: str, base: str, offset: int) -> None:
        """A single load from any distance. The register must not be the base."""
        near = offset if -256 < offset < 0 else offset & MAX_OFFSET
        if near != offset:
            self.add(register, base, offset - near)
            base = register
        self(f"{mnemonic} {register}, {address(base, near)}")

    def load_word(self, register: str, base: str, offset: int = 0) -> None:
        self(f"ldr {register}, {address(base, offset)}")

    def store_word(self, register: str, base: str, offset: int) -> None:
        self(f"str {register}, {address(base, offset)}")

    def load_words(self, registers: Sequence[str], pointer: str) -> None:
        """Loads consecutive words into ascending registers, and moves the pointer past them."""
        if len(registers) == 1 or pairs_loads(self.core):
            self(*(f"ldr {register}, [{pointer}], #4" for register in registers))
        elif registers:
            self(f"ldm {pointer}!, {listed(registers)}")

    def load_slots(self, registers: Sequence[str]) -> None:
        """Loads the first words of the frame into ascending registers."""
        if pairs_loads(self.core):
            for index, register in enumerate(registers):
                self.load_word(register, "sp", 4 * index)
        else:
            self(f"ldm sp, {listed(registers)}")

    def store_words(self, registers: Sequence[str], pointer: str) -> None:
        """Stores ascending registers as consecutive words, and moves the pointer past them."""
        if len(registers) == 1:
            self(f"str {registers[0]}, [{pointer}], #4")
        elif registers:
            self(f"stm {pointer}!, {listed(registers)}")

    @contextmanager
    def repeat(self, times: float, condition: str = "ne") -> Iterator[None]:
        """A loop whose body ends by setting the flags. `times` is only for the estimate."""
        with self.looping(times) as top:
            yield
            self.branch_back(condition, top)

    @contextmanager
    def low_overhead_loop(self, times: int) -> Iterator[None]:
        """Needs Armv8.1-M. Within, `lr` holds the turns that are left, with this one."""
        self.constant("lr", times)
        self("dls lr, lr")
        with self.looping(times) as top:
            yield
            self(f"le lr, {top}b")

    @contextmanager
    def predicated_loop(self, count: int, lanes: int) -> Iterator[None]:
        """A low-overhead loop, in whose last turn no instruction touches the lanes past `count`."""
        self.constant("lr", count)
        self(f"dlstp.{128 // lanes} lr, lr")
        with self.looping(ceil_div(count, lanes)) as top:
            yield
            self(f"letp lr, {top}b")

    def branch_back(self, condition: str, top: int) -> None:
        self(f"b{condition}{'.w' * (self.loop_bytes > _NARROW_REACH)} {top}b")

    @contextmanager
    def _counting_down(self, times: int, counter: str) -> Iterator[None]:
        with self.repeat(times):
            yield
            self(f"subs {counter}, {counter}, #1")
