"""A segment is one layer, or a few consecutive ones that run row by row, with their kernels."""

from __future__ import annotations

import itertools
from collections.abc import Collection, Sequence
from functools import cached_property

from cgen._backend.kernels.kernel import Reduction
from cgen._backend.planner.arrival import Arrival
from cgen._backend.planner.binding import Binding
from cgen._backend.planner.overlap import Crossing
from cgen._backend.planner.packing import Lifetime, Overlap, most_live_bytes
from cgen._backend.planner.schedule import RowSchedule
from cgen._backend.planner.timeline import Aliases, Timeline
from cgen._base.numbers import round_up
from cgen._lowering.layers.program import Layer, Program, Tensor


class Liveness:
    """What the pools must hold over time, if no layers run row by row."""

    def __init__(
        self, program: Program, aliases: Aliases, alignment: int, outside: Collection[Tensor]
    ):
        self.program = program
        self.aliases = aliases
        self.alignment = alignment
        self.timeline = Timeline(program, aliases)
        self.sizes = {
            root: round_up(root.nbytes, alignment)
            for root in self.timeline.first
            if root.constant is None and root not in outside
        }
        changes = [0] * (self.timeline.end + 2)
        for root, size in self.sizes.items():
            changes[self.timeline.first[root] + 1] += size
            changes[self.timeline.last[root] + 1] -= size
        # The bytes that were made before each time, and are needed then or later.
        self.carried = list(itertools.accumulate(changes))

    def interval(self, layers: Sequence[Layer]) -> tuple[int, int]:
        return self.timeline.time[layers[0]], self.timeline.time[layers[-1]]


class Segment:
    def __init__(self, members: Sequence[Binding], liveness: Liveness) -> None:
        self.members = tuple(members)
        self.first, self.last = liveness.interval([member.layer for member in members])
        self.cycles = sum(member.cycles for member in members)
        self._liveness = liveness
        timeline, aliases = liveness.timeline, liveness.aliases
        results = dict.fromkeys(aliases.root(t) for member in members for t in member.layer.outputs)
        born = [r for r in results if r in liveness.sizes and timeline.first[r] >= self.first]
        # Roots of which only some rows exist at a time.
        self.inner = [r for r in born if len(members) > 1 and timeline.last[r] <= self.last]
        self._born = [root for root in born if root not in self.inner]

    @cached_property
    def downwards(self) -> RowSchedule:
        return RowSchedule(self.members, self.inner, self._liveness.aliases)

    @cached_property
    def upwards(self) -> RowSchedule | None:
        """The other direction lets a result lie above its input, so that tensors do not drift."""
        kernels = [member.kernel for member in self.members]
        if len(self._crossings) != 1 or any(isinstance(k, Reduction | Arrival) for k in kernels):
            return None
        return RowSchedule(self.members, self.inner, self._liveness.aliases, upwards=True)

    @cached_property
    def scratch_offsets(self) -> list[int]:
        """Where each member's scratch begins, and last, where the scratch of all of them ends."""
        sizes = [round_up(m.kernel.scratch_bytes, self._liveness.alignment) for m in self.members]
        kept = [isinstance(member.kernel, Reduction) for member in self.members]
        end = max((size for size, keeps in zip(sizes, kept) if not keeps), default=0)
        offsets = []
        for size, keeps in zip(sizes, kept):
            offsets.append(end if keeps else 0)
            end += size if keeps else 0
        return [*offsets, end]

    def inner_rows(self, schedule: RowSchedule) -> dict[tuple[Tensor, int], Lifetime]:
        return schedule.inner_rows(self._liveness.alignment)

    @cached_property
    def _crossings(self) -> dict[tuple[Tensor, Tensor], Crossing]:
        """Each input that dies in this segment, paired with each result that is born in it."""
        liveness, aliases = self._liveness, self._liveness.aliases
        if any(member.batch > 1 for member in self.members):
            return {}
        operands = [tensor for member in self.members for tensor in member.operands]
        results = [tensor for member in self.members for tensor in member.layer.outputs]
        partial = {aliases.root(t) for t in operands + results if not aliases.fills_root(t)}
        dying = [
            root
            for root in dict.fromkeys(map(aliases.root, operands))
            if liveness.sizes.get(root)
            and root not in partial
            and liveness.timeline.first[root] < self.first
            and liveness.timeline.last[root] <= self.last
        ]
        return {
            (source, result): Crossing(self.members, aliases, source, position)
            for position, member in enumerate(self.members)
            if (result := aliases.root(member.output)) in self._born and result not in partial
            for source in dying
        }

    def overlaps(self, both_ways: bool) -> dict[tuple[Tensor, Tensor], Overlap]:
        found = {}
        upwards = self.upwards if both_ways else None
        for (source, result), crossing in self._crossings.items():
            at_most = -min(crossing.head_start(self.downwards), result.nbytes)
            at_least = self._liveness.sizes[source]
            if upwards is not None:
                ends_level = source.nbytes - result.nbytes
                at_least = min(at_least, ends_level + crossing.head_start(upwards))
            found[source, result] = Overlap(at_most, at_least, crossing.works_in_place())
        return found

    @cached_property
    def ram(self) -> int:
        """The bytes live during this segment, if everything packs perfectly."""
        rows = most_live_bytes(self.inner_rows(self.downwards).values()) if self.inner else 0
        return self.ram_with(self.scratch_offsets[-1] + rows)

    def ram_with(self, workspace_bytes: int) -> int:
        sizes = self._liveness.sizes
        savings = (
            overlap.shared_bytes(sizes[source], sizes[result])
            for (source, result), overlap in self.overlaps(both_ways=False).items()
        )
        whole = self._liveness.carried[self.first] + sum(sizes[root] for root in self._born)
        return round_up(whole - max(savings, default=0), self._liveness.alignment) + workspace_bytes


def can_follow(members: Sequence[Binding], newcomer: Binding, aliases: Aliases) -> bool:
    """Whether `newcomer` can run row by row behind `members`, which can do so themselves."""
    result = aliases.root(newcomer.output)
    for member in members:
        made = aliases.root(member.output)
        if result is made or any(aliases.root(operand) is result for operand in member.operands):
            return False
        for operand, reach in newcomer.inputs:
            same_rows = reach.rows == member.kernel.output.rows > 1
            whole = aliases.fills_root(operand) and aliases.fills_root(member.output)
            if aliases.root(operand) is made and not (same_rows and whole):
                return False
    return True
