"""What the operands of a scalar routine can be, and which registers hold them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

Register = str


@dataclass(eq=False)
class Pointer:
    """An address in a register, which is moved only when it has to be.

    Both numbers count bytes from where the pointer started. Their difference goes into the offsets
    of loads and stores, so that an unrolled loop moves each pointer once.
    """

    register: Register
    # Where the routine has advanced to.
    position: int = 0
    # Where the register points.
    held: int = 0

    def advance(self, amount: int) -> None:
        self.position += amount

    def at(self, offset: int = 0) -> Location:
        return Location(self, self.position + offset)


@dataclass(frozen=True)
class Location:
    """A place that stays the same while its pointer advances. As a value, the word stored there."""

    pointer: Pointer
    position: int

    @property
    def offset(self) -> int:
        return self.position - self.pointer.held


@dataclass(frozen=True)
class Shifted:
    """A register shifted left, or by a negative amount arithmetically right."""

    register: Register
    amount: int


Place = Register | Location
Value = Place | Shifted | int


class Registers:
    """Hands out registers, the first free ones first, until the end of the enclosing scope."""

    def __init__(self) -> None:
        self.taken: list[Register] = []
        # All that have been handed out since the innermost loop began.
        self.touched: set[Register] = set()

    def free(self, among: Sequence[Register]) -> list[Register]:
        return [register for register in among if register not in self.taken]

    def take(self, count: int, among: Sequence[Register]) -> list[Register]:
        chosen = self.free(among)[:count]
        assert len(chosen) == count, "out of registers"
        self.taken += chosen
        self.touched.update(chosen)
        return chosen

    def release(self, register: Register) -> None:
        self.taken.remove(register)

    @contextmanager
    def scope(self) -> Iterator[None]:
        before = set(self.taken)
        yield
        self.taken = [register for register in self.taken if register in before]
