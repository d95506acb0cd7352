"""Turns chosen stages into a plan, by giving every tensor, row and scratch its address."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

from cgen._base.numbers import round_up
from cgen._layers.program import Tensor
from cgen._planner.goal import Goal
from cgen._planner.packing import Lifetime, Overlap, extent, most_live_bytes
from cgen._planner.plan import ARENA, STATE, Address, Plan, Step
from cgen._planner.schedule import Schedule
from cgen._planner.stage import Memory, Stage
from cgen._planner.sweeping import packer_for

_Overlaps = dict[tuple[Lifetime, Lifetime], Overlap]

# Rows are many and small, so a long search gains little.
_ROW_BISECTIONS = 2


class _Workspace(NamedTuple):
    """A stage's scratch, followed by its inner rows."""

    size: int
    rows: dict[Tensor, tuple[int, ...]]


class Layout:
    def __init__(self, memory: Memory, goal: Goal) -> None:
        self._memory = memory
        self._pools = goal.pools
        self._workspace = cache(self._pack_workspace)
        program = memory.program
        self._ports = program.inputs + program.outputs if goal.external_io else ()
        self._state_offsets, self.state_bytes = self._back_to_back(program.state, 0)
        self.port_bytes = self._back_to_back(self._ports, 0)[1]

    def plan(self, stages: Sequence[Stage]) -> Plan:
        """The last pool takes what the others cannot, so it may exceed its size."""
        tensors = self._lifetimes(stages)
        workspaces = {stage: self._workspace_lifetime(stage) for stage in stages}
        overlaps = {stage: self._overlaps(stage, tensors) for stage in stages}
        bounds = [stage.ram_with(workspaces[stage].size) for stage in stages]
        blocks, pools = self._fill_pools(
            self._heat(tensors, workspaces),
            {pair: overlap for each in overlaps.values() for pair, overlap in each.items()},
            max(bounds, default=0),
        )
        steps = {
            stage.members[0].layer: self._step(stage, blocks[block], overlaps[stage], blocks)
            for stage, block in workspaces.items()
        }
        roots = {root: blocks[block] for root, block in tensors.items()}
        roots.update({root: Address(STATE, at) for root, at in self._state_offsets.items()})
        arena_without_ports = pools[ARENA]
        port_offsets, pools[ARENA] = self._back_to_back(self._ports, arena_without_ports)
        memory = self._memory
        return Plan(
            memory.program,
            memory.homes,
            memory.alignment,
            steps,
            roots,
            pools,
            self.state_bytes,
            blocks,
            port_offsets,
            arena_without_ports,
        )

    def _back_to_back(self, tensors: Sequence[Tensor], start: int) -> tuple[dict[Tensor, int], int]:
        sizes = (round_up(tensor.nbytes, self._memory.alignment) for tensor in tensors)
        *offsets, end = itertools.accumulate(sizes, initial=start)
        return dict(zip(tensors, offsets)), end

    def _lifetimes(self, stages: Sequence[Stage]) -> dict[Tensor, Lifetime]:
        """A stage's layers run in turn, so what one of them needs is needed for all the stage."""
        during = {time: stage for stage in stages for time in range(stage.first, stage.last + 1)}
        inner = {root for stage in stages for root in stage.inner}
        lifetimes = {}
        for root, size in self._memory.sizes.items():
            first, last = self._memory.timeline.first[root], self._memory.timeline.last[root]
            first = during[first].first if first in during else first
            last = during[last].last if last in during else last
            if root not in inner:
                lifetimes[root] = Lifetime(root.name, size, first, last)
        return lifetimes

    def _pack_workspace(self, stage: Stage, schedule: Schedule) -> _Workspace:
        start = stage.scratch_offsets[-1]
        rows = stage.inner_rows(schedule)
        packer = packer_for(list(rows.values()), self._memory.alignment)
        offsets = packer.pack(most_live_bytes(rows.values()), _ROW_BISECTIONS)
        tables = {}
        for member in stage.members:
            root = self._memory.homes.root(member.output)
            if root in stage.inner:
                # A row that nothing needs is never made, so it may point anywhere.
                made = (rows.get((root, row)) for row in range(member.kernel.output.rows))
                tables[root] = tuple(start + offsets[row] if row else 0 for row in made)
        return _Workspace(start + extent(offsets), tables)

    def _workspace_lifetime(self, stage: Stage) -> Lifetime:
        kind = "rows and scratch" if stage.inner else "scratch"
        size = self._workspace(stage, stage.downwards).size
        name = f"{kind} of {stage.members[0].layer.name}"
        return Lifetime(name, size, stage.first, stage.last, is_workspace=True)

    def _overlaps(self, stage: Stage, tensors: dict[Tensor, Lifetime]) -> _Overlaps:
        room = self._workspace(stage, stage.downwards).size
        both_ways = stage.upwards is not None and self._workspace(stage, stage.upwards).size <= room
        return {
            (tensors[source], tensors[result]): overlap
            for (source, result), overlap in stage.overlaps(both_ways).items()
        }

    def _heat(
        self, tensors: dict[Tensor, Lifetime], workspaces: dict[Stage, Lifetime]
    ) -> dict[Lifetime, float]:
        """For each block, the cycles of the layers that use it, for each of its bytes."""
        cycles: Counter[Lifetime] = Counter()
        for stage, workspace in workspaces.items():
            for member in stage.members:
                roots = map(self._memory.homes.root, (*member.operands, *member.layer.outputs))
                for block in {workspace, *(tensors[root] for root in roots if root in tensors)}:
                    cycles[block] += round(member.cycles)
        blocks = (*tensors.values(), *workspaces.values())
        return {block: cycles[block] / max(block.size, 1) for block in blocks}

    def _fill_pools(
        self, heat: dict[Lifetime, float], overlaps: _Overlaps, lower_bound: int
    ) -> tuple[dict[Lifetime, Address], dict[str, int]]:
        """Each pool takes all that is left if it can, and else the hottest blocks that fit."""
        alignment = self._memory.alignment
        names = [ARENA, *(name for name, _ in self._pools[1:])]
        rooms = [size for _, size in self._pools[:-1]]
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

    def _step(
        self, stage: Stage, workspace: Address, overlaps: _Overlaps, at: dict[Lifetime, Address]
    ) -> Step:
        schedule = stage.downwards
        for (source, result), overlap in overlaps.items():
            distance = at[result].offset - at[source].offset
            above = overlap.at_least <= distance < source.size and distance > overlap.at_most
            if at[source].region == at[result].region and above and stage.upwards is not None:
                schedule = stage.upwards
        scratch = tuple(map(workspace.plus, stage.scratch_offsets[:-1]))
        rows = self._workspace(stage, schedule).rows
        return Step(
            stage.members, tuple(schedule.calls), schedule.upwards, scratch, rows, workspace
        )
