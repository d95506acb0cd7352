"""Proves of a plan that no byte is overwritten while it is still needed.

It replays the plan on a model of memory that records whose bytes lie where, and asserts that each
read finds the right ones. It uses none of the lifetimes or overlaps that made the plan. With
`--step` or `--io rows` it also checks the length of each turn, and the order and place of the rows.
"""

from __future__ import annotations

import bisect
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from cgen._backend.kernels.kernel import Reach, Reduction
from cgen._backend.planner.arrival import Arrival
from cgen._backend.planner.binding import Binding
from cgen._backend.planner.bounds import STEP_INSTRUCTIONS, turn_instructions
from cgen._backend.planner.plan import ARENA, PROGRESS_BYTES, STATE, Address, PlacedSegment, Plan
from cgen._lowering.layers.program import Assign, Block, Branch, Break, Layer, Loop, Tensor

# Whose bytes these are: a root or a kernel's scratch, and the address that its byte 0 would have.
_Owner = tuple[object, int] | None


class _Range(NamedTuple):
    region: str | Tensor
    start: int
    stop: int
    owner: _Owner

    def meets(self, other: _Range) -> bool:
        return self.region == other.region and max(self.start, other.start) < min(
            self.stop, other.stop
        )


class _Contents:
    """For each region, the owner from each boundary up to the next."""

    def __init__(self) -> None:
        self._regions: dict[str | Tensor, tuple[list[int], list[_Owner]]] = {}

    def write(self, where: _Range) -> None:
        starts, owners = self._regions.setdefault(where.region, ([0], [None]))
        low = bisect.bisect_left(starts, where.start)
        high = bisect.bisect_right(starts, where.stop)
        if where.start < where.stop:
            owners[low:high] = [where.owner, owners[high - 1]]
            starts[low:high] = [where.start, where.stop]

    def holds(self, where: _Range) -> bool:
        starts, owners = self._regions.get(where.region, ([0], [None]))
        low = bisect.bisect_right(starts, where.start) - 1
        high = bisect.bisect_left(starts, where.stop)
        return where.start == where.stop or all(owner == where.owner for owner in owners[low:high])

    def ranges(self) -> Iterator[_Range]:
        for region, (starts, owners) in self._regions.items():
            for start, stop, owner in zip(starts, starts[1:], owners):
                yield _Range(region, start, stop, owner)

    @staticmethod
    def common_to(paths: list[_Contents]) -> _Contents:
        """What holds whichever of the paths was taken."""
        merged = _Contents()
        for index, path in enumerate(paths):
            others = paths[:index] + paths[index + 1 :]
            for where in path.ranges():
                if where.owner and all(other.holds(where) for other in others):
                    merged.write(where)
        return merged


def check_plan(plan: Plan) -> None:
    program, replay = plan.program, _Replay(plan)
    contents = _Contents()
    for tensor in program.given:
        contents.write(replay.whole(tensor))
    after = replay.block(program.body, contents, breaks=[])
    for tensor in program.outputs + program.state if after else ():
        replay.read(replay.whole(tensor), after or contents)


class _Replay:
    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._sizes = {**plan.pools, STATE: plan.state_bytes}
        if plan.progress_offset is not None:
            assert plan.progress_offset + PROGRESS_BYTES <= plan.arena_without_ports
            self._sizes[ARENA] = plan.progress_offset
        self._written: list[_Range] = []
        self._written_in: dict[Loop, list[_Range]] = {}

    def whole(self, tensor: Tensor) -> _Range:
        return self._range(tensor, self._plan.address(tensor), 0, tensor.nbytes)

    def _range(self, tensor: Tensor, address: Address, first_byte: int, size: int) -> _Range:
        root, offset = self._plan.aliases.of(tensor)
        owner = (root, address.offset - offset - first_byte)
        return _Range(address.region, address.offset, address.offset + size, owner)

    def read(self, where: _Range, contents: _Contents) -> None:
        in_flash = isinstance(where.region, Tensor) and where.region.constant is not None
        assert in_flash or contents.holds(where), f"overwritten or never written: {where}"

    def _write(self, where: _Range, contents: _Contents) -> None:
        if isinstance(where.region, Tensor):
            assert where.region in self._plan.program.outputs, f"read-only: {where}"
        else:
            assert 0 <= where.start <= where.stop <= self._sizes[where.region], f"outside: {where}"
        contents.write(where)
        self._written.append(where)

    def block(self, block: Block, contents: _Contents, breaks: list[_Contents]) -> _Contents | None:
        """The contents after the block, or None if no path reaches its end."""
        for statement in block:
            paths: list[_Contents] = []
            if isinstance(statement, Layer):
                if statement in self._plan.segments:
                    self._segment(self._plan.segments[statement], contents)
                continue
            if isinstance(statement, Assign):
                source, target = map(self.whole, statement.sources + statement.destinations)
                self.read(source, contents)
                assert not source.meets(target), f"a copy overlaps: {target}"
                self._write(target, contents)
                continue
            if isinstance(statement, Branch):
                self.read(self.whole(statement.condition), contents)
                for arm in (statement.then, statement.otherwise):
                    paths += filter(
                        None, [self.block(arm, _Contents.common_to([contents]), breaks)]
                    )
            elif isinstance(statement, Loop):
                self.block(statement.body, self._before_any_round(statement, contents), paths)
            elif isinstance(statement, Break):
                breaks.append(contents)
            if not paths:
                return None
            contents = _Contents.common_to(paths)
        return contents

    def _before_any_round(self, loop: Loop, contents: _Contents) -> _Contents:
        """What holds on entry, less all that a round may give another owner."""
        if loop not in self._written_in:
            start = len(self._written)
            self.block(loop.body, _Contents.common_to([contents]), breaks=[])
            self._written_in[loop] = list(dict.fromkeys(self._written[start:]))
        for where in self._written_in[loop]:
            if not contents.holds(where):
                contents.write(where._replace(owner=None))
        return contents

    def _segment(self, segment: PlacedSegment, contents: _Contents) -> None:
        for position, member in enumerate(segment.members):
            if limit := self._plan.step_limit:
                longest = STEP_INSTRUCTIONS + turn_instructions(member)
                assert longest <= limit, f"a turn of {member.layer.name} is too long"
            if isinstance(member.kernel, Arrival):
                self._check_arrival(segment, position, member.kernel)
        for item in range(segment.members[0].batch):
            for position, index in segment.calls:
                self._call(segment, position, item, index, contents)

    def _check_arrival(self, segment: PlacedSegment, position: int, kernel: Arrival) -> None:
        member = segment.members[position]
        asked = [call.number for call in segment.calls if call.member == position]
        assert asked == list(range(kernel.calls)), "rows are not asked for in order, each once"
        rows = (self._rows(segment, member, member.output, kernel.output, 0, row) for row in asked)
        starts = (
            [segment.scratch[position].offset] if kernel.is_staged else [r.start for (r,) in rows]
        )
        assert not any(start % self._plan.alignment for start in starts), "a row is unaligned"

    def _call(
        self, segment: PlacedSegment, position: int, item: int, index: int, contents: _Contents
    ) -> None:
        member, (region, start) = segment.members[position], segment.scratch[position]
        kernel = member.kernel
        scratch = _Range(region, start, start + kernel.scratch_bytes, (member, 0))
        inputs = [self._rows(segment, member, t, reach, item, index) for t, reach in member.inputs]
        reduces = isinstance(kernel, Reduction)
        outputs = [
            self._rows(segment, member, tensor, kernel.output, item, index)
            for tensor in member.layer.outputs
            if not reduces or index == kernel.calls - 1
        ]
        if reduces and index:
            self.read(scratch, contents)
        self._write(scratch, contents)
        for slot, rows in enumerate(inputs):
            for row in rows:
                self.read(row, contents)
            for number, written in enumerate(outputs):
                clash = any(row.meets(other) for row in rows for other in written)
                permitted = reduces or (number == 0 and _may_overlap(member, slot, rows, written))
                assert permitted or not clash, f"{member.layer.name} writes over what it reads"
        for row in (row for rows in outputs for row in rows):
            self._write(row, contents)
        for where in (scratch, *(row for rows in outputs for row in rows)):
            self.read(where, contents)

    def _rows(
        self,
        segment: PlacedSegment,
        member: Binding,
        tensor: Tensor,
        reach: Reach,
        item: int,
        index: int,
    ) -> list[_Range]:
        size = member.row_bytes(tensor, reach)
        table = segment.rows.get(self._plan.aliases.root(tensor))
        ranges = []
        for row in reach.touched(index):
            first_byte = (item * reach.rows + row) * size
            address = self._plan.address(tensor).plus(first_byte)
            address = segment.workspace.plus(table[row]) if table else address
            ranges.append(self._range(tensor, address, first_byte, size))
        return ranges


def _may_overlap(member: Binding, slot: int, inputs: list[_Range], outputs: list[_Range]) -> bool:
    """Whether the kernel has promised to be right with its rows lying so."""
    rows_touch = (
        above.stop == below.start for rows in (inputs, outputs) for above, below in pairwise(rows)
    )
    if not inputs or not all(rows_touch):
        return False
    head_start, safe_offset = inputs[0].start - outputs[0].start, member.safe_offset(slot)
    return (member.in_place(slot) and head_start == 0) or (
        safe_offset is not None and head_start >= safe_offset
    )
