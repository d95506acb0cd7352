"""The program while it is being drafted: blocks that can still grow, and dataflow placed in them.

A node of dataflow is computed where it was made. One that depends on constants alone has no place:
each subgraph that uses it gets it as an expression, so weights stay constants everywhere. A slot is
a variable that assignments write.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from cgen._ir.relay.evaluation import zeros_of
from cgen._ir.relay.expr import Constant, Expr, Var
from cgen._ir.relay.traversal import copy_node
from cgen._ir.relay.types import TensorType
from cgen._lowering.layers.program import Break, Fail

# Constants up to this many elements are compared by value, and are computed at once.
SMALL = 64


@dataclass(eq=False)
class Section:
    """A block of the program. `owner` is the branch or loop in `parent` that it belongs to."""

    parent: Section | None = None
    owner: Fork | DraftLoop | None = None
    depth: int = 0
    in_loop: bool = False
    statements: list[Copies | Fork | DraftLoop | Break | Fail] = field(default_factory=list)


@dataclass(eq=False)
class Copies:
    # Each slot with its new value.
    pairs: list[tuple[Var, Expr]]


@dataclass(eq=False)
class Fork:
    condition: Expr
    sections: list[Section] = field(default_factory=list)


@dataclass(eq=False)
class DraftLoop:
    sections: list[Section] = field(default_factory=list)
    # The sections that end in a `Break` of this loop.
    exits: list[Section] = field(default_factory=list)


class ProgramPoint(NamedTuple):
    section: Section
    # The number of the section's statements that come before.
    position: int
    time: int


class Draft:
    def __init__(self) -> None:
        self.root = self.section = Section()
        self.places: dict[Expr, ProgramPoint] = {}
        self.true, self.false = Constant(np.array(True)), Constant(np.array(False))

    def here(self) -> ProgramPoint:
        return ProgramPoint(self.section, len(self.section.statements), len(self.places))

    def go_back(self, place: ProgramPoint) -> None:
        """Forget all that was drafted since."""
        self.section = place.section
        del place.section.statements[place.position :]

    def place(self, node: Expr) -> None:
        self.places[node] = self.here()

    def is_static(self, node: Expr) -> bool:
        return node not in self.places

    def precedes(self, node: Expr, place: ProgramPoint) -> bool:
        return self.is_static(node) or self.places[node].time < place.time

    def slot(self, type_: TensorType, name: str) -> Var:
        slot = Var(name, type_)
        self.place(slot)
        return slot

    def pinned(self, node: Expr) -> Expr:
        """The node as something that has an address: an expression of constants gets a place."""
        if isinstance(node, Constant) or not self.is_static(node):
            return node
        copy = copy_node(node, node.children())
        copy.known_type = node.known_type
        self.place(copy)
        return copy

    def assign(self, pairs: Sequence[tuple[Var, Expr | None]]) -> None:
        """All at once. None stands for a value that will not be used; the slot is cleared."""
        changes = [
            (slot, zeros_of(slot.tensor_type) if value is None else self.pinned(value))
            for slot, value in pairs
            if value is not slot
        ]
        if changes:
            self.section.statements.append(Copies(changes))

    def fork(self, condition: Expr) -> list[Section]:
        return self._open(Fork(self.pinned(condition)), 2)

    def repeat(self) -> DraftLoop:
        """Begin a loop, and go on in its body."""
        loop = DraftLoop()
        (self.section,) = self._open(loop, 1)
        return loop

    def _open(self, owner: Fork | DraftLoop, count: int) -> list[Section]:
        outer = self.section
        outer.statements.append(owner)
        in_loop = outer.in_loop or isinstance(owner, DraftLoop)
        owner.sections += [Section(outer, owner, outer.depth + 1, in_loop) for _ in range(count)]
        return owner.sections


def same_tensor(first: Expr, second: Expr) -> bool:
    if first is second:
        return True
    if not isinstance(first, Constant) or not isinstance(second, Constant):
        return False
    comparable = first.known_type == second.known_type and first.array.size <= SMALL
    return comparable and first.array.tobytes() == second.array.tobytes()
