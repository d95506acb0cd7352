"""Finds the loops among calls in tail position, and drafts them.

The state of a call is its callee, its arguments and the references that they reach. Its outline is
all of that but the values of its tensors. When a chain of tail calls comes back to a state of the
same outline, that is a loop; until then it is inlined, so a walk over a list unrolls.

The body is specialized again with a slot, which is a variable, for each tensor that changed, until
no more do. All other tensors, weights above all, stay what they were before the loop.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field

from cgen._base.errors import Error
from cgen._ir.relay.expr import Expr, Var
from cgen._ir.relay.types import TensorType
from cgen._lowering.layers.program import Break
from cgen._lowering.layers.specialization.draft import DraftLoop, same_tensor
from cgen._lowering.layers.specialization.paths import Exit, Exits, Mark, Paths
from cgen._lowering.layers.specialization.values import (
    Cell,
    Compound,
    UnboundedError,
    Value,
    cells_of,
    fields_of,
    is_choice,
    options_of,
    parts_of,
    reachable_cells,
)

# Specializes a function's body, given the closure followed by the arguments.
Enter = Callable[[Sequence[Value], "Chain"], Exits]
# Walking so many parts of a state costs one step of the budget.
_PARTS_PER_STEP = 8


@dataclass(frozen=True)
class Policy:
    """What all chains of one program share."""

    # Whether to unroll each loop that goes round without asking the data.
    unrolls_counted_loops: bool = False
    # For a call and the outline of its state, the positions of the tensors that changed last time.
    # Starting from these keeps the work for nested loops from doubling with each level.
    hints: dict[Hashable, list[int]] = field(default_factory=dict)


class _Entry:
    """A state with which a round can begin. Mutually recursive functions have one each."""

    def __init__(self, state: Compound, tensors: list[Expr], flag: Var) -> None:
        self.state = state
        self.tensors = tensors
        self.slots: dict[int, Var] = {}
        self.flag = flag


class _Loop:
    """A call that is being specialized, and that is a loop if a jump comes back to it."""

    def __init__(self, site: Expr, outline: int, start: Mark, depth: int) -> None:
        self.site = site
        self.start = start
        self.depth = depth
        # The outlines that belong to this loop, and the entries of those that were jumped to.
        self.outlines = [outline]
        self.entries: dict[int, _Entry] = {}
        # The outlines that were inlined on the way to a jump in this pass.
        self.inlined: set[int] = set()
        self.is_stale = False


class Chain:
    """A call that is not in tail position, with all the tail calls that follow from it."""

    def __init__(self, paths: Paths, enter: Enter, policy: Policy, first: Compound) -> None:
        self._paths = paths
        self._draft = paths.draft
        self._enter = enter
        self._policy = policy
        self._loops: dict[int, _Loop] = {}
        self._unrolled: set[int] = set()
        # The caller may hold these references too, so they keep their identity.
        self._shared = reachable_cells(first.cells, paths.store)
        self._own: list[Cell] = []

    def call(self, site: Expr, call: Compound) -> Exits:
        state, cells = self._state(site, call)
        if choice := self._growing_choice(site, state, cells):
            return (yield from self._call_each_option(site, state, choice))
        state = self._renamed(site, state, cells)
        earlier = self._loops.get(state.outline)
        if earlier and not self._is_counted(earlier):
            return self._paths.exit(state, jumps=True)
        if earlier or state.outline in self._unrolled:
            return (yield from self._run(state))
        loop = _Loop(site, state.outline, self._paths.mark(), len(self._loops))
        self._loops[state.outline] = loop
        try:
            return (yield from self._inline_or_loop(loop, state))
        except UnboundedError as error:
            if not loop.entries:
                raise
            refusal = error
        finally:
            for outline in loop.outlines:
                del self._loops[outline]
        return (yield from self._unroll(loop, state, refusal))

    def _is_counted(self, loop: _Loop) -> bool:
        """Whether the policy unrolls it, since no branch lies between its start and here."""
        is_direct = self._draft.section is loop.start.place.section
        return self._policy.unrolls_counted_loops and is_direct

    def _state(self, site: Expr, call: Compound) -> tuple[Compound, list[Cell]]:
        """The state, and those of its references that were made within the chain."""
        store, compounds = self._paths.store, self._paths.compounds
        cells = reachable_cells([*self._shared, *call.cells], store)
        self._paths.budget.spend(len(cells) // _PARTS_PER_STEP, site)
        state = compounds.tuple_of([call, *cells, *(store[cell] for cell in cells)])
        return state, cells[len(self._shared) :]

    def _growing_choice(self, site: Expr, state: Compound, cells: list[Cell]) -> Value | None:
        """A choice between references of an earlier call and new ones gains options each round."""
        old = set(self._own).intersection(cells)
        new = set(cells) - old
        for choice in filter(is_choice, self._parts(site, state)) if old and new else ():
            held = [set(cells_of(option)) for _, option in options_of(choice)]
            if any(each & new for each in held) and any(
                each & old and not each & new for each in held
            ):
                return choice
        return None

    def _call_each_option(self, site: Expr, state: Compound, choice: Value) -> Exits:
        def follow(option: Value) -> Exits:
            chosen = self._paths.compounds.mapped(state, lambda v: option if v is choice else v)
            return self.call(site, self._restore(chosen))

        return self._paths.branch(site, options_of(choice), follow)

    def _renamed(self, site: Expr, state: Compound, cells: list[Cell]) -> Compound:
        """The chain's references get their names in order, so that outlines can recur."""
        self._own += [Cell() for _ in cells[len(self._own) :]]
        if cells == self._own[: len(cells)]:
            return state
        self._parts(site, state)  # This charges for the walk.
        names: dict[Value, Value] = dict(zip(cells, self._own))
        return self._paths.compounds.mapped(state, lambda part: names.get(part, part))

    def _restore(self, state: Value) -> Compound:
        """Give the state's references their contents. What is left is the call."""
        call, *references = fields_of(state)
        for cell, value in zip(references, references[len(references) // 2 :]):
            assert isinstance(cell, Cell)
            if self._paths.store.get(cell) is not value:
                self._paths.write(cell, value)
        assert isinstance(call, Compound)
        return call

    def _run(self, state: Value) -> Exits:
        return self._enter(self._restore(state).fields, self)

    def _parts(self, site: Expr, state: Value) -> list[Value]:
        parts = []
        for part in parts_of(state):
            parts.append(part)
            self._paths.budget.spend(len(parts) % _PARTS_PER_STEP == 0, site)
        return parts

    def _tensors(self, site: Expr, state: Value) -> list[Expr]:
        return [part for part in self._parts(site, state) if isinstance(part, Expr)]

    def _inline_or_loop(self, loop: _Loop, state: Compound) -> Exits:
        hints, hint = self._policy.hints, (loop.site, state.outline)
        if hint in hints:
            self._add_slots(self._entry(loop, state), hints[hint])
        repeat = None
        while True:
            if loop.entries:
                repeat = self._begin(loop, state)
            exits: list[Exit] = yield self._round(loop) if repeat else self._run(state)
            jumps = [_state_of(each) for each in exits if each.jumps]
            if self._belongs_further_out(loop, jumps) or not (jumps or repeat):
                return exits
            first = self._entry(loop, state)
            for jump in jumps:
                self._widen(loop, jump)
            if repeat and not loop.is_stale:
                hints[hint] = list(first.slots)
                return (yield from self._finish(loop, repeat, exits))

    def _belongs_further_out(self, loop: _Loop, jumps: list[Compound]) -> bool:
        """A call on the way to an outer loop's jump is inlined once. Else it joins that loop."""
        targets = [self._loops[jump.outline] for jump in jumps]
        outer = max((t for t in targets if t is not loop), key=lambda t: t.depth, default=None)
        if outer is None:
            return False
        if loop.entries or loop in targets or loop.outlines[0] in outer.inlined:
            self._loops.update(dict.fromkeys(loop.outlines, outer))
            outer.outlines += loop.outlines
            outer.is_stale, loop.outlines = True, []
        else:
            outer.inlined.add(loop.outlines[0])
        return True

    def _entry(self, loop: _Loop, state: Compound) -> _Entry:
        if state.outline not in loop.entries:
            flag = self._draft.slot(TensorType((), "bool"), "turn")
            entry = _Entry(state, self._tensors(loop.site, state), flag)
            loop.entries[state.outline], loop.is_stale = entry, True
            early = [self._draft.precedes(each, loop.start.place) for each in entry.tensors]
            self._add_slots(entry, [at for at, is_early in enumerate(early) if not is_early])
        return loop.entries[state.outline]

    def _add_slots(self, entry: _Entry, positions: Sequence[int]) -> None:
        for at in positions:
            slot = self._draft.slot(entry.tensors[at].tensor_type, "carried")
            entry.tensors[at] = entry.slots[at] = slot

    def _widen(self, loop: _Loop, jump: Compound) -> None:
        entry = self._entry(loop, jump)
        changed = [
            at
            for at, tensor in enumerate(self._tensors(loop.site, jump))
            if at not in entry.slots and not same_tensor(tensor, entry.tensors[at])
        ]
        self._add_slots(entry, changed)
        loop.is_stale |= bool(changed)

    def _copies(self, loop: _Loop, state: Compound) -> list[tuple[Var, Expr | None]]:
        """What makes the next round begin with this state."""
        target, tensors = loop.entries[state.outline], self._tensors(loop.site, state)
        true, false = self._draft.true, self._draft.false
        flags = [(each.flag, true if each is target else false) for each in loop.entries.values()]
        return [*((slot, tensors[at]) for at, slot in sorted(target.slots.items())), *flags]

    def _begin(self, loop: _Loop, state: Compound) -> DraftLoop:
        self._paths.go_back(loop.start)
        self._paths.budget.check_nesting(self._draft.section.depth, loop.site)
        loop.is_stale, loop.inlined = False, set()
        _, *later = loop.entries.values()
        unused = [(slot, None) for entry in later for slot in entry.slots.values()]
        self._draft.assign([*self._copies(loop, state), *unused])
        return self._draft.repeat()

    def _round(self, loop: _Loop) -> Exits:
        options = [(entry.flag, self._general(entry)) for entry in loop.entries.values()]
        return self._paths.branch(loop.site, options, self._run)

    def _general(self, entry: _Entry) -> Compound:
        tensors = iter(entry.tensors)
        return self._paths.compounds.mapped(
            entry.state, lambda part: next(tensors) if isinstance(part, Expr) else part
        )

    def _finish(self, loop: _Loop, repeat: DraftLoop, exits: list[Exit]) -> Exits:
        for each in exits:
            if each.jumps:
                self._draft.section = each.section
                self._draft.assign(self._copies(loop, _state_of(each)))
        ends = [each for each in exits if not each.jumps]
        if not ends:
            return []
        value = yield self._paths.join(loop.site, ends, loop.start)
        for each in ends:
            each.section.statements.append(Break())
            repeat.exits.append(each.section)
        return self._paths.exit(value)

    def _unroll(self, loop: _Loop, state: Compound, refusal: Error) -> Exits:
        """The body may only need to know the counter. If that does not help, the refusal stands."""
        self._paths.go_back(loop.start)
        self._unrolled.update(loop.outlines)
        try:
            exits: list[Exit] = yield self._run(state)
        except Error:
            raise refusal from None
        return exits


def _state_of(jump: Exit) -> Compound:
    assert isinstance(jump.value, Compound)
    return jump.value
