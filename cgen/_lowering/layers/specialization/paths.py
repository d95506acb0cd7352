"""Splits the evaluation where the data decides, and joins the paths again.

A path stays open until its value is needed. So the branches of a whole tail position, however deep,
meet in one join, and each copies its results once.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

from cgen._ir.relay.expr import Expr, Function, Var
from cgen._lowering.layers.specialization.budget import UnrollBudget
from cgen._lowering.layers.specialization.draft import Draft, ProgramPoint, Section, same_tensor
from cgen._lowering.layers.specialization.tasks import Task
from cgen._lowering.layers.specialization.values import (
    Cell,
    Compound,
    Compounds,
    Store,
    Structure,
    Value,
    as_tensor,
    cells_of,
    fields_of,
    is_choice,
    options_of,
    reachable_cells,
    unbounded_at,
)


class Exit(NamedTuple):
    """The open end of a path. If it `jumps`, the value is the state for a loop's next round."""

    section: Section
    store: Store
    value: Value
    jumps: bool = False


class Mark(NamedTuple):
    """The moment before a construct."""

    place: ProgramPoint
    store: Store


Exits = Task[list[Exit]]


class Paths:
    """Knows the current path: where it drafts, and what its references hold."""

    def __init__(self, draft: Draft) -> None:
        self.draft = draft
        self.compounds = Compounds()
        self.budget = UnrollBudget()
        self.store: Store = {}
        # Marks and exits keep the store, so the first write after one of them copies it.
        self._is_shared = False

    def write(self, cell: Cell, value: Value) -> None:
        if self._is_shared:
            self.store, self._is_shared = dict(self.store), False
        self.store[cell] = value

    def mark(self) -> Mark:
        self._is_shared = True
        return Mark(self.draft.here(), self.store)

    def go_on(self, section: Section, store: Store) -> None:
        self.draft.section, self.store, self._is_shared = section, store, True

    def go_back(self, mark: Mark) -> None:
        self.draft.go_back(mark.place)
        self.go_on(mark.place.section, mark.store)

    def exit(self, value: Value, jumps: bool = False) -> list[Exit]:
        self._is_shared = True
        return [Exit(self.draft.section, self.store, value, jumps)]

    def branch(
        self, node: Expr, options: Sequence[tuple[Expr, Value]], follow: Callable[[Value], Exits]
    ) -> Exits:
        """Follow the first option whose flag is set, or else the last, whose flag is not read."""
        exits: list[Exit] = []
        store = self.mark().store
        for flag, option in options[:-1]:
            self.budget.check_nesting(self.draft.section.depth, node)
            then, otherwise = self.draft.fork(flag)
            self.go_on(then, store)
            exits += yield follow(option)
            self.go_on(otherwise, store)
        exits += yield follow(options[-1][1])
        return exits

    def join(self, node: Expr, exits: Sequence[Exit], start: Mark) -> Task[Value]:
        """Go on after the construct that began at `start`, with the value of whichever path ran."""
        if len(exits) == 1:
            self.go_on(start.place.section, exits[0].store)
            return exits[0].value
        join = _Join(self, node, len(exits), start.place)
        value: Value = yield join.merge({at: each.value for at, each in enumerate(exits)})
        contents: dict[Cell, dict[int, Value]] = {}
        for at, each in enumerate(exits):
            for cell in reachable_cells([*start.store, *cells_of(each.value)], each.store):
                contents.setdefault(cell, {})[at] = each.store[cell]
        store = {}
        for cell, values in contents.items():
            store[cell] = yield join.merge(values)
        for each, copies in zip(exits, join.copies):
            self.draft.section = each.section
            self.draft.assign(copies)
        self.go_on(start.place.section, store)
        return value


class _Join:
    """Merges values, which are given by the numbers of the paths that have them."""

    def __init__(self, paths: Paths, node: Expr, count: int, start: ProgramPoint) -> None:
        self.copies: list[list[tuple[Var, Expr | None]]] = [[] for _ in range(count)]
        self._paths = paths
        self._node = node
        self._start = start
        self._slots: dict[tuple[Expr | None, ...], Var] = {}

    def merge(self, values: dict[int, Value]) -> Task[Value]:
        first = next(iter(values.values()))
        on_all_paths = len(values) == len(self.copies)
        if on_all_paths and all(value is first for value in values.values()):
            return first
        self._paths.budget.spend(1, self._node)
        if isinstance(first, Expr):
            return self._tensor({at: as_tensor(value) for at, value in values.items()})
        draft = self._paths.draft
        flags: dict[Hashable, dict[int, Expr]] = {}
        alike: dict[Hashable, dict[int, Value]] = {}
        for at, value in values.items():
            for flag, option in options_of(value) if is_choice(value) else [(draft.true, value)]:
                head = _head(option)
                flags.setdefault(head, dict.fromkeys(values, draft.false))[at] = flag
                alike.setdefault(head, {})[at] = option
        fields: list[Value] = []
        for head in sorted(alike, key=self._paths.compounds.number):
            fields += [self._tensor(flags[head]), (yield self._merge_alike(alike[head]))]
        return (
            fields[1] if len(alike) == 1 else self._paths.compounds.make(Structure.CHOICE, fields)
        )

    def _merge_alike(self, values: dict[int, Value]) -> Task[Value]:
        first = next(iter(values.values()))
        if not isinstance(first, Compound):
            return first
        fields = []
        for column in zip(*map(fields_of, values.values())):
            fields.append((yield self.merge(dict(zip(values, column)))))
        return self._paths.compounds.make(first.kind, fields)

    def _tensor(self, tensors: dict[int, Expr]) -> Expr:
        draft, (first, *others) = self._paths.draft, tensors.values()
        if all(same_tensor(first, other) for other in others) and (
            len(tensors) == len(self.copies) or draft.precedes(first, self._start)
        ):
            return first
        for other in others:
            if other.known_type != first.known_type:
                raise unbounded_at(
                    self._node,
                    f"memory depends on the data: this is a {first.known_type} on one path, "
                    f"and a {other.known_type} on another",
                    "Give the tensor one shape on all paths.",
                )
        sources = tuple(tensors.get(at) for at in range(len(self.copies)))
        if sources not in self._slots:
            self._slots[sources] = draft.slot(first.tensor_type, "chosen")
            for copies, source in zip(self.copies, sources):
                copies.append((self._slots[sources], source))
        return self._slots[sources]


def _head(option: Value) -> Hashable:
    """Options with the same head merge field by field."""
    if not isinstance(option, Compound):
        return option
    # Two closures of one polymorphic function may have captured values of different types.
    return option.outline if isinstance(option.kind, Function) else option.kind
