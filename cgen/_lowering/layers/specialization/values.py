"""What an expression is worth at compile time: a known structure with tensors at its leaves.

A tensor is a typed node of dataflow. A reference is a `Cell`, whose contents are in a store.
Everything else is a `Compound`. Values never change.
"""

from __future__ import annotations

import enum
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass

from cgen._ir.relay.diagnostics import DiagnosticError
from cgen._ir.relay.expr import Expr, Function, error_at
from cgen._lowering.layers.specialization.tasks import Task, complete


class Cell:
    """The identity of a reference."""


class Structure(enum.Enum):
    TUPLE = enum.auto()
    # One of several values, decided at run time. A flag precedes each, and exactly one is set.
    CHOICE = enum.auto()
    # A variable that a closure captured before it was bound. The one field is a cell for its value.
    PROMISE = enum.auto()


@dataclass(frozen=True)
class Constructed:
    """A value of a data type, or if not `applied`, the constructor as a function."""

    name: str
    applied: bool = True


# The fields of a `Function` are the values that it captured.
Kind = Structure | Constructed | Function


@dataclass(frozen=True, eq=False, repr=False)
class Compound:
    kind: Kind
    fields: tuple[Value, ...]
    # Equal for two compounds that differ only in the contents of their tensors.
    outline: int
    cells: tuple[Cell, ...]


Value = Expr | Cell | Compound
Store = dict[Cell, Value]


class UnboundedError(DiagnosticError):
    """Memory depends on a value that is not known. Unrolling a loop around it may yet help."""


def unbounded_at(node: Expr, cause: str, remedy: str) -> UnboundedError:
    error = UnboundedError(cause, remedy=remedy)
    located = error_at(node, cause)
    error.place, error.position = located.place, located.position
    return error


class Compounds:
    """Makes compounds, and numbers their outlines so that comparing two takes no walk."""

    def __init__(self) -> None:
        self._numbers: dict[Hashable, int] = {}

    def number(self, key: Hashable) -> int:
        return self._numbers.setdefault(key, len(self._numbers))

    def make(self, kind: Kind, parts: Iterable[Value]) -> Compound:
        fields = tuple(parts)
        outline = self.number((kind, *map(_outline, fields)))
        cells = dict.fromkeys(cell for field in fields for cell in cells_of(field))
        return Compound(kind, fields, outline, tuple(cells))

    def tuple_of(self, fields: Iterable[Value]) -> Compound:
        return self.make(Structure.TUPLE, fields)

    def mapped(self, whole: Compound, replace: Callable[[Value], Value]) -> Compound:
        """The structure with its parts replaced, from left to right and from the outside in."""

        def rebuild(compound: Compound) -> Task[Compound]:
            fields = []
            for part in map(replace, compound.fields):
                fields.append((yield rebuild(part)) if isinstance(part, Compound) else part)
            return self.make(compound.kind, fields)

        return complete(rebuild(whole))


def _outline(value: Value) -> Hashable:
    if isinstance(value, Expr):
        return value.known_type
    return value.outline if isinstance(value, Compound) else value


def cells_of(value: Value) -> tuple[Cell, ...]:
    if isinstance(value, Compound):
        return value.cells
    return (value,) if isinstance(value, Cell) else ()


def reachable_cells(start: Iterable[Cell], store: Store) -> list[Cell]:
    found = list(dict.fromkeys(start))
    seen = set(found)
    for cell in found:
        news = [inner for inner in cells_of(store[cell]) if inner not in seen]
        seen.update(news)
        found += news
    return found


def parts_of(value: Value) -> Iterator[Value]:
    """The value and all within it, from left to right. A shared part comes once for each use."""
    pending = [value]
    while pending:
        part = pending.pop()
        yield part
        if isinstance(part, Compound):
            pending += reversed(part.fields)


def fields_of(value: Value) -> tuple[Value, ...]:
    assert isinstance(value, Compound), value
    return value.fields


def is_choice(value: Value) -> bool:
    return isinstance(value, Compound) and value.kind is Structure.CHOICE


def promised_cell(value: Value | None) -> Cell | None:
    is_promise = isinstance(value, Compound) and value.kind is Structure.PROMISE
    return cells_of(value)[0] if value is not None and is_promise else None


def options_of(choice: Value) -> list[tuple[Expr, Value]]:
    """Each flag with the value that it stands for."""
    fields = fields_of(choice)
    return [(as_tensor(flag), option) for flag, option in zip(fields[::2], fields[1::2])]


def as_tensor(value: Value) -> Expr:
    assert isinstance(value, Expr), value
    return value
