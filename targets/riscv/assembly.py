"""RV32 assembly: the calling convention, loops, constants, and how large instructions are.

Every instruction is priced at one cycle. Each line is one machine instruction, so that the count is
right: pseudo-instructions that may expand to several, such as a large `li`, are spelled out here.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from cgen._base.numbers import round_up
from cgen._kernels.assembly import CountingAssembly

ARGUMENTS = tuple(f"a{number}" for number in range(8))
CALLER_SAVED = (*ARGUMENTS, *(f"t{number}" for number in range(7)))
# A routine calls nothing, so `ra` is one more register that it may use if it restores it.
CALLEE_SAVED = (*(f"s{number}" for number in range(12)), "ra")
REGISTERS = (*CALLER_SAVED, *CALLEE_SAVED)

_STACK_ALIGNMENT = 16
# Half of a conditional branch's reach, which holds even if nothing is compressed.
_NEAR_BYTES = 2000
_OPPOSITES = {"bne": "beq", "blt": "bge"}
_POPULAR = frozenset({"s0", "s1", *ARGUMENTS[:6]})


def is_immediate(value: int) -> bool:
    """Whether an arithmetic instruction, a load or a store can hold the value."""
    return -2048 <= value < 2048


def _is_compressed(mnemonic: str, operands: list[str]) -> bool:
    """An estimate: it knows the commonest 16-bit encodings."""
    if mnemonic in ("mv", "ret", "j"):
        return True
    if mnemonic in ("lw", "sw"):
        offset, _, base = operands[1].removesuffix(")").partition("(")
        return base == "sp" or ({base, operands[0]} <= _POPULAR and 0 <= int(offset or 0) < 128)
    in_place = len(operands) == 3 and operands[0] == operands[1]
    if mnemonic == "li" or (mnemonic == "addi" and in_place):
        return operands[-1] in map(str, range(-32, 32))
    if mnemonic in ("srai", "srli"):
        return in_place and operands[0] in _POPULAR
    if mnemonic in ("sub", "and", "or", "xor"):
        return in_place and set(operands) <= _POPULAR
    return in_place and mnemonic in ("add", "slli")


class RiscV(CountingAssembly):
    """One routine for RV32. `feature` is the most demanding one that it uses."""

    def __init__(self, feature: str = "rv32im") -> None:
        super().__init__()
        self.feature = feature

    def size(self, instruction: str) -> int:
        mnemonic, _, operands = instruction.partition(" ")
        return 2 if _is_compressed(mnemonic, operands.split(", ")) else 4

    @contextmanager
    def function(self, local_bytes: int = 0, saved: Sequence[str] = ()) -> Iterator[None]:
        """The prologue and the return. `saved` may name FPU registers. Locals start at `sp`."""
        self.stack_bytes = round_up(local_bytes + 4 * len(saved), _STACK_ALIGNMENT)
        slots = {register: self.stack_bytes - 4 * n for n, register in enumerate(saved, start=1)}
        self.add("sp", "sp", -self.stack_bytes)
        self.stack_grew(self.stack_bytes)
        for register, slot in slots.items():
            self(f"{'fsw' if register[0] == 'f' else 'sw'} {register}, {slot}(sp)")
        for register, slot in slots.items():
            self.saved_at(register, slot)
        yield
        for register, slot in slots.items():
            self(f"{'flw' if register[0] == 'f' else 'lw'} {register}, {slot}(sp)")
        self.add("sp", "sp", self.stack_bytes)
        self.stack_grew(-self.stack_bytes)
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

    def branch_back(self, branch: str, operands: str, label: int, distance: int) -> None:
        """A `bne` or `blt` to a label about `distance` bytes above, however far that is."""
        if distance < _NEAR_BYTES:
            self(f"{branch} {operands}, {label}b")
            return
        done = self.new_label()
        self(f"{_OPPOSITES[branch]} {operands}, {done}f", f"j {label}b")
        self.place(done)

    @contextmanager
    def repeat(self, times: float, first: str, second: str, branch: str = "bne") -> Iterator[None]:
        """Repeats the body while two registers differ. `times` is only for the estimate."""
        top, start = self.new_label(), self.code_bytes
        self.place(top)
        with self.executed(times):
            yield
            self.branch_back(branch, f"{first}, {second}", top, self.code_bytes - start)

    @contextmanager
    def _counting_down(self, times: int, counter: str) -> Iterator[None]:
        with self.repeat(times, counter, "zero"):
            yield
            self.add(counter, counter, -1)
