"""One machine instruction as a record: what it reads, writes and touches in memory.

Kernels write instructions as text, and an instruction set decodes each text once. The same decoder
reads a disassembly, so one timing prices a kernel that is being weighed, and a program that ran.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import lru_cache
from typing import NamedTuple

# Registers that overlap are named by their parts, such as the four `s` of a `q`. State that
# instructions share, such as the condition flags, counts as a register too.
Registers = tuple[str, ...]


class Kind(Enum):
    ALU = auto()
    DSP = auto()  # packing, extension, saturation, and arithmetic on parts of a word
    MULTIPLY = auto()
    DIVIDE = auto()  # of integers or floats; also a square root
    LOAD = auto()
    STORE = auto()
    LOAD_MULTIPLE = auto()
    STORE_MULTIPLE = auto()
    BRANCH = auto()
    FLOAT = auto()
    VECTOR = auto()


class Jump(Enum):
    NEVER = auto()
    SOMETIMES = auto()
    ALWAYS = auto()


class Area(Enum):
    """Which memory an access is known to touch. Areas share no byte, unless it says so here."""

    ANY = auto()
    # What nothing writes while the routine runs.
    CONSTANTS = auto()
    # An operand. The result may overwrite it, but never a byte that is still to be read.
    SOURCE = auto()
    RESULT = auto()
    SCRATCH = auto()
    # The routine's own stack. It is private if only `sp` points at it, and then not even in `ANY`.
    FRAME = auto()
    PRIVATE_FRAME = auto()


class Access(NamedTuple):
    """Bytes of memory, counted from what the base register held before the instruction."""

    base: str
    offset: int | None  # None if a register gives it
    size: int
    area: Area = Area.ANY


class Increment(NamedTuple):
    register: str
    amount: int


@dataclass(frozen=True, eq=False, slots=True)
class Instruction:
    text: str
    # Without its condition, its flag-setting suffix and its element type.
    mnemonic: str
    kind: Kind
    size: int
    writes: Registers = ()
    # Pipelines need operands at different times, so those that it reads come in three groups.
    operands: Registers = ()
    address: Registers = ()
    # An accumulator, or the data of a store.
    late: Registers = ()
    # Those of `operands` that pass through the shifter first.
    shifted: Registers = ()
    access: Access | None = None
    # A constant that it adds to a register in place. A written-back base is not among `writes`.
    increment: Increment | None = None
    jump: Jump = Jump.NEVER
    # How many of the instructions that follow it are conditional on it.
    guards: int = 0
    # It has effects that these fields do not tell, so no instruction may move across it.
    is_opaque: bool = False

    @property
    def changes(self) -> Registers:
        """Every register that it writes, a written-back base too."""
        if self.increment and self.access:
            return (*self.writes, self.increment.register)
        return self.writes

    @property
    def reads(self) -> Registers:
        return self.operands + self.address + self.late

    @property
    def stores(self) -> bool:
        return self.kind in (Kind.STORE, Kind.STORE_MULTIPLE)


@lru_cache(maxsize=1 << 16)
def in_area(instruction: Instruction, area: Area) -> Instruction:
    assert instruction.access is not None
    assert not (instruction.stores and area in (Area.CONSTANTS, Area.SOURCE)), instruction.text
    return replace(instruction, access=instruction.access._replace(area=area))


@dataclass(frozen=True, eq=False)
class InstructionSet:
    decode: Callable[[str], Instruction]
    # The same access so many bytes further on, if an instruction of the same size can make it.
    displaced: Callable[[Instruction, int], Instruction | None]
    # What a routine must preserve, each with its name in an unwind directive.
    callee_saved: Mapping[str, str]
    # What puts the assembler into the syntax and the state that the kernels are written for.
    directives: tuple[str, ...] = ()
    # What makes `objdump` spell instructions as `decode` reads them.
    disassembler_flags: tuple[str, ...] = ()
