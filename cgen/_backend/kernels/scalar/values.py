"""What the operands of a scalar routine can be, and which registers hold them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from cgen._backend.kernels.assembly.pointers import Location

Register = str


@dataclass(frozen=True)
class Shifted:
    """A register shifted left, or by a negative amount arithmetically right."""

    register: Register
    amount: int


# A location stands for the word that is stored there.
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
