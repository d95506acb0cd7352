"""Turns chosen segments into a plan, by giving every tensor, row and scratch its address."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

from cgen._backend.planner.goal import Goal
from cgen._backend.planner.packing import Lifetime, Overlap, extent, most_live_bytes
from cgen._backend.planner.plan import ARENA, PROGRESS_BYTES, STATE, Address, PlacedSegment, Plan
from cgen._backend.planner.schedule import RowSchedule
from cgen._backend.planner.segment import Liveness, Segment
from cgen._backend.planner.sweeping import packer_for
from cgen._base.numbers import round_up
from cgen._lowering.layers.program import Tensor

_Overlaps = dict[tuple[Lifetime, Lifetime], Overlap]

# Rows are many and small, so a long search gains little.
_ROW_BISECTIONS = 2


class _Workspace(NamedTuple):
    """A segment's scratch, followed by its inner rows."""

    size: int
    rows: dict[Tensor, tuple[int, ...]]


class Layout:
    def __init__(self, liveness: Liveness, goal: Goal) -> None:
        self._liveness = liveness
        self._pools = goal.pools
        self._step_limit = goal.step
        self.progress_bytes = round_up(PROGRESS_BYTES * goal.runs_in_steps, liveness.alignment)
        self._workspace = cache(self._pack_workspace)
        program = liveness.program
        self._ports = program.inputs + program.outputs if goal.external_io else ()
        self._state_offsets, self.state_bytes = self._back_to_back(program.state, 0)
        self.port_bytes = self._back_to_back(self._ports, 0)[1]

    def plan(self, segments: Sequence[Segment]) -> Plan:
        """The last pool takes what the others cannot, so it may exceed its size."""
        tensors = self._lifetimes(segments)
        workspaces = {segment: self._workspace_lifetime(segment) for segment in segments}
        overlaps = {segment: self._overlaps(segment, tensors) for segment in segments}
        bounds = [segment.ram_with(workspaces[segment].size) for segment in segments]
        blocks, pools = self._fill_pools(
            self._heat(tensors, workspaces),
            {pair: overlap for each in overlaps.values() for pair, overlap in each.items()},
            max(bounds, default=0),
        )
        placed = {
            segment.members[0].layer: self._placed(
                segment, blocks[block], overlaps[segment], blocks
            )
            for segment, block in workspaces.items()
        }
        roots = {root: blocks[block] for root, block in tensors.items()}
        roots.update({root: Address(STATE, at) for root, at in self._state_offsets.items()})
        progress_offset = pools[ARENA] if self.progress_bytes else None
        arena_without_ports = pools[ARENA] + self.progress_bytes
        port_offsets, pools[ARENA] = self._back_to_back(self._ports, arena_without_ports)
        return Plan(
            self._liveness.program,
            self._liveness.aliases,
            self._liveness.alignment,
            placed,
            roots,
            pools,
            self.state_bytes,
            blocks,
            port_offsets,
            arena_without_ports,
            progress_offset,
            self._step_limit,
        )

    def _back_to_back(self, tensors: Sequence[Tensor], start: int) -> tuple[dict[Tensor, int], int]:
        sizes = (round_up(tensor.nbytes, self._liveness.alignment) for tensor in tensors)
        *offsets, end = itertools.accumulate(sizes, initial=start)
        return dict(zip(tensors, offsets)), end

    def _lifetimes(self, segments: Sequence[Segment]) -> dict[Tensor, Lifetime]:
        """A segment's layers run in turn, so what one of them needs is needed throughout it."""
        during = {
            time: segment for segment in segments for time in range(segment.first, segment.last + 1)
        }
        inner = {root for segment in segments for root in segment.inner}
        lifetimes = {}
        for root, size in self._liveness.sizes.items():
            first, last = self._liveness.timeline.first[root], self._liveness.timeline.last[root]
            first = during[first].first if first in during else first
            last = during[last].last if last in during else last
            if root not in inner:
                lifetimes[root] = Lifetime(root.name, size, first, last)
        return lifetimes

    def _pack_workspace(self, segment: Segment, schedule: RowSchedule) -> _Workspace:
        start = segment.scratch_offsets[-1]
        rows = segment.inner_rows(schedule)
        packer = packer_for(list(rows.values()), self._liveness.alignment)
        offsets = packer.pack(most_live_bytes(rows.values()), _ROW_BISECTIONS)
        tables = {}
        for member in segment.members:
            root = self._liveness.aliases.root(member.output)
            if root in segment.inner:
                # A row that nothing needs is never made, so it may point anywhere.
                made = (rows.get((root, row)) for row in range(member.kernel.output.rows))
                tables[root] = tuple(start + offsets[row] if row else 0 for row in made)
        return _Workspace(start + extent(offsets), tables)

    def _workspace_lifetime(self, segment: Segment) -> Lifetime:
        kind = "rows and scratch" if segment.inner else "scratch"
        size = self._workspace(segment, segment.downwards).size
        name = f"{kind} of {segment.members[0].layer.name}"
        return Lifetime(name, size, segment.first, segment.last, is_workspace=True)

    def _overlaps(self, segment: Segment, tensors: dict[Tensor, Lifetime]) -> _Overlaps:
        room = self._workspace(segment, segment.downwards).size
        both_ways = (
            segment.upwards is not None and self._workspace(segment, segment.upwards).size <= room
        )
        return {
            (tensors[source], tensors[result]): overlap
            for (source, result), overlap in segment.overlaps(both_ways).items()
        }

    def _heat(
        self, tensors: dict[Tensor, Lifetime], workspaces: dict[Segment, Lifetime]
    ) -> dict[Lifetime, float]:
        """For each block, the cycles of the layers that use it, for each of its bytes."""
        cycles: Counter[Lifetime] = Counter()
        for segment, workspace in workspaces.items():
            for member in segment.members:
                roots = map(self._liveness.aliases.root, (*member.operands, *member.layer.outputs))
                for block in {workspace, *(tensors[root] for root in roots if root in tensors)}:
                    cycles[block] += round(member.cycles)
        blocks = (*tensors.values(), *workspaces.values())
        return {block: cycles[block] / max(block.size, 1) for block in blocks}

    def _fill_pools(
        self, heat: dict[Lifetime, float], overlaps: _Overlaps, lower_bound: int
    ) -> tuple[dict[Lifetime, Address], dict[str, int]]:
        """Each pool takes all that is left if it can, and else the hottest blocks that fit."""
        alignment = self._liveness.alignment
        names = [ARENA, *(name for name, _ in self._pools[1:])]
        rooms = [size for _, size in self._pools[:-1]]
        if rooms:
            rooms[0] -= self.progress_bytes
        addresses: dict[Lifetime, Address] = {}
        sizes = {}
        for name, room in itertools.zip_longest(names, rooms):
            left = [block for block in heat if block not in addresses]
            packer = packer_for(left, alignment, overlaps)
            offsets = packer.pack(0 if addresses else lower_bound)
            if room is not None and extent(offsets) > room:
                offsets = packer.first_fit(sorted(left, key=heat.__getitem__, reverse=True), room)
            addresses.update({block: Address(name, at) for block, at in offsets.items()})
            # C has no array of no bytes.
            sizes[name] = max(extent(offsets), alignment)
        return addresses, sizes

    def _placed(
        self, segment: Segment, workspace: Address, overlaps: _Overlaps, at: dict[Lifetime, Address]
    ) -> PlacedSegment:
        schedule = segment.downwards
        for (source, result), overlap in overlaps.items():
            distance = at[result].offset - at[source].offset
            above = overlap.at_least <= distance < source.size and distance > overlap.at_most
            if at[source].region == at[result].region and above and segment.upwards is not None:
                schedule = segment.upwards
        scratch = tuple(map(workspace.plus, segment.scratch_offsets[:-1]))
        rows = self._workspace(segment, schedule).rows
        return PlacedSegment(
            segment.members, tuple(schedule.calls), schedule.upwards, scratch, rows, workspace
        )
