"""Thumb-2 assembly: the calling convention, loops, constants, and what instructions cost.

Prices are those of a Cortex-M4 at zero wait states. Write a register list with `listed`, which
spells out each register, so that it can be priced.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

from cgen._base.numbers import round_up
from cgen._kernels.assembly import CountingAssembly, spelled
from cgen._kernels.kernel import Cost

# Every register that a routine may use, in the order in which a register list transfers them.
REGISTERS = (*(f"r{number}" for number in range(13)), "lr")
CALLEE_SAVED = REGISTERS[4:12]

# The largest immediate offset of a single load or store.
MAX_OFFSET = 4095

# The instructions that move one element of each type.
LOAD = {"int8": "ldrsb", "uint8": "ldrb", "int16": "ldrsh", "int32": "ldr"}
STORE = {"int8": "strb", "uint8": "strb", "int16": "strh", "int32": "str"}

_TAKEN_BRANCH = Cost(0, 2)
_LOW = frozenset(REGISTERS[:8])
_SINGLE_LOADS = frozenset({"ldr", "ldrb", "ldrsb", "ldrh", "ldrsh", "vldr"})
_TRANSFERS = frozenset({"ldm", "ldmia", "ldmdb", "stm", "stmia", "stmdb", "push", "pop"})
_FLOAT_TRANSFERS = frozenset({"vldm", "vldmia", "vstm", "vstmia", "vpush", "vpop"})
_LOADS = _SINGLE_LOADS | {"ldrd", "ldm", "ldmia", "ldmdb", "pop", "vldm", "vldmia", "vpop"}
_CYCLES = {
    **dict.fromkeys(("ldrd", "strd", "b", "bl", "bx", "blx"), 3),
    **dict.fromkeys(("vmla", "vmls", "vnmla", "vnmls", "vfma", "vfms", "vfnma", "vfnms"), 3),
    **dict.fromkeys(("sdiv", "udiv"), 7),
    **dict.fromkeys(("vdiv", "vsqrt"), 14),
}
_ALWAYS_NARROW = frozenset({"mov", "bx", "b", "bne", "beq", "bcc", "bcs", "it", "itt", "ite"})
_NARROW_IF_LOW = frozenset(
    {"adds", "subs", "movs", "cmp", "lsls", "lsrs", "asrs", "muls", "ldm", "stm"}
    | {"ldr", "ldrb", "ldrh", "str", "strb", "strh", "sxtb", "sxth", "uxtb", "uxth"}
)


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


def _mnemonic(instruction: str) -> str:
    return instruction.partition(" ")[0].partition(".")[0]


def _words_transferred(instruction: str) -> int:
    """Counts a register list, in which floating-point registers may be ranges such as s0-s7."""
    words = 0
    for item in instruction[instruction.index("{") + 1 : -1].split(", "):
        first, _, last = item.partition("-")
        count = int(last[1:]) - int(first[1:]) + 1 if last else 1
        words += count * (2 if first.startswith("d") else 1)
    return words


def _is_narrow_operand(operand: str, reach: int) -> bool:
    if operand.startswith("#"):
        return operand[1:].isdigit() and int(operand[1:]) <= reach
    return operand in _LOW or operand == "sp"


class Thumb(CountingAssembly):
    """One routine for Armv7-M or later. `feature` is the most demanding one that it uses."""

    def __init__(self, feature: str = "thumb2") -> None:
        super().__init__()
        self.feature = feature
        self._after_load = False

    def cycles(self, instruction: str) -> float:
        mnemonic = _mnemonic(instruction)
        pipelined, self._after_load = self._after_load, mnemonic in _LOADS
        if mnemonic in _SINGLE_LOADS:
            return (1 if pipelined else 2) + (2 if " pc," in instruction else 0)
        if mnemonic in _TRANSFERS or mnemonic in _FLOAT_TRANSFERS:
            return 1 + _words_transferred(instruction) + (2 if "pc}" in instruction else 0)
        return _CYCLES.get(mnemonic, 1)

    def size(self, instruction: str) -> int:
        """An estimate: it knows the commonest 16-bit encodings."""
        mnemonic, _, operands = instruction.partition(" ")
        if mnemonic in _ALWAYS_NARROW and "#" not in operands:
            return 2
        if mnemonic not in _NARROW_IF_LOW or "]," in operands or "]!" in operands:
            return 4
        words = (word.strip("[]{}!") for word in operands.split(", "))
        reach = 124 if mnemonic in ("ldr", "str") else 31
        return 2 if all(_is_narrow_operand(word, reach) for word in words) else 4

    @contextmanager
    def function(self, local_bytes: int = 0, saved: Sequence[str] = CALLEE_SAVED) -> Iterator[None]:
        """The prologue and the return. Within, `lr` is free and `[sp]` starts the locals."""
        pushed = 4 * (len(saved) + 1)
        self.stack_bytes = round_up(pushed + local_bytes, 8) if local_bytes else pushed
        frame = self.stack_bytes - pushed
        self(f"push {listed([*saved, 'lr'])}")
        self.stack_grew(pushed, [*saved, "lr"])
        self.grow_stack(frame)
        yield
        self.grow_stack(-frame)
        self(f"pop {listed([*saved, 'pc'])}")

    def grow_stack(self, size: int) -> None:
        self.add("sp", "sp", -size)
        self.stack_grew(size)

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

    def advance_slot(self, slot: int, amount: int, temporary: str) -> None:
        """Adds a constant to the word at `[sp, #slot]`."""
        if amount:
            self.load_word(temporary, "sp", slot)
            self.add(temporary, temporary, amount)
            self.store_word(temporary, "sp", slot)

    def load_words(self, registers: Sequence[str], pointer: str) -> None:
        """Loads consecutive words into ascending registers, and moves the pointer past them."""
        if len(registers) == 1:
            self(f"ldr {registers[0]}, [{pointer}], #4")
        elif registers:
            self(f"ldm {pointer}!, {listed(registers)}")

    def store_words(self, registers: Sequence[str], pointer: str) -> None:
        """Stores ascending registers as consecutive words, and moves the pointer past them."""
        if len(registers) == 1:
            self(f"str {registers[0]}, [{pointer}], #4")
        elif registers:
            self(f"stm {pointer}!, {listed(registers)}")

    @contextmanager
    def repeat(self, times: float, condition: str = "ne") -> Iterator[None]:
        """A loop whose body ends by setting the flags. `times` is only for the estimate."""
        top = self.new_label()
        self.place(top)
        self._after_load = False
        with self.executed(times):
            yield
            self(f"b{condition} {top}b")
        self.cost += _TAKEN_BRANCH * ((times - 1) * self._times)

    @contextmanager
    def _counting_down(self, times: int, counter: str) -> Iterator[None]:
        with self.repeat(times):
            yield
            self(f"subs {counter}, {counter}, #1")
