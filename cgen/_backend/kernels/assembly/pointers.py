"""Pointers that move lazily: a load takes its distance as an offset for as long as that reaches."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from cgen._base.cores.instructions import Area


@dataclass(eq=False)
class Pointer:
    """An address in a register. Both numbers count bytes from where the pointer started."""

    register: str
    # Where the register points.
    held: int = 0
    # Where the routine has advanced to, which costs no instruction.
    position: int = 0
    area: Area = Area.ANY

    def advance(self, amount: int) -> None:
        self.position += amount

    def at(self, offset: int = 0) -> Location:
        return Location(self, self.position + offset)

    @property
    def next(self) -> Location:
        """Where the register points, for a vector access that moves it on by itself."""
        return Location(self, self.held, increments=True)

    def seek(self, position: int, add: Callable[[str, str, int], None]) -> None:
        """Moves the register. `add` emits the sum of a register and a constant."""
        if position != self.held:
            add(self.register, self.register, position - self.held)
            self.held = position


@dataclass(frozen=True)
class Location:
    """A place in memory that stays the same while its pointer moves."""

    pointer: Pointer
    position: int
    increments: bool = False

    @property
    def offset(self) -> int:
        """From the register as it is now."""
        return self.position - self.pointer.held
