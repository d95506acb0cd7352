"""How far a result may lie over an input whose rows are finished by the time it is written."""

from __future__ import annotations

from collections.abc import Sequence

from cgen._backend.kernels.kernel import Reach
from cgen._backend.planner.binding import Binding
from cgen._backend.planner.schedule import NEVER, RowSchedule
from cgen._backend.planner.timeline import Aliases
from cgen._lowering.layers.program import Tensor


class Crossing:
    """One input and one result of a segment, both whole roots, seen under one schedule."""

    def __init__(
        self, members: Sequence[Binding], aliases: Aliases, source: Tensor, producer: int
    ) -> None:
        self._members = members
        self._source = source
        self._producer = producer
        self._result = members[producer].output
        self._readings = [
            (position, slot, reach)
            for position, member in enumerate(members)
            for slot, (operand, reach) in enumerate(member.inputs)
            if aliases.root(operand) is source
        ]

    def head_start(self, schedule: RowSchedule) -> int:
        """By how many bytes the result must begin before the input, in the direction of travel."""
        needed = max(self._clearance(schedule, *reading[:2]) for reading in self._readings)
        if len(self._members) == 1 and not schedule.upwards:
            within = (self._within_calls(slot, reach) for _, slot, reach in self._readings)
            between = (self._clearance(schedule, 0, slot, 1) for _, slot, _ in self._readings)
            needed = min(needed, max(*within, *between))
        return needed

    def works_in_place(self) -> bool:
        """The result may have the input's very address."""
        kernel = self._members[0].kernel
        if len(self._members) > 1:
            return False
        each_call = all(self._members[0].in_place(slot) for _, slot, _ in self._readings)
        if kernel.calls == 1:
            # The kernel's promise is for rows that lie back to back from that address.
            read = (list(reach.touched(0)) for _, _, reach in self._readings)
            return each_call and all(rows == list(range(len(rows))) for rows in read)
        same_rows = all(reach == kernel.output for _, _, reach in self._readings)
        return each_call and same_rows and self._source.nbytes == self._result.nbytes

    def _clearance(self, schedule: RowSchedule, position: int, slot: int, delay: int = 0) -> int:
        """Each row must end before the first input row still read `delay` calls after it."""
        direction = -1 if schedule.upwards else 1
        read_at = schedule.read_at[position][slot][::direction]
        written_at = schedule.written_at[self._producer][::direction]
        source_row = self._source.nbytes // len(read_at)
        result_row = self._result.nbytes // len(written_at)
        needed, unfinished = -self._source.nbytes, 0
        for row, time in enumerate(written_at):
            assert time != NEVER
            while unfinished < len(read_at) and read_at[unfinished] < time + delay:
                unfinished += 1
            if unfinished < len(read_at):
                needed = max(needed, (row + 1) * result_row - unfinished * source_row)
        return needed

    def _within_calls(self, slot: int, reach: Reach) -> int:
        """The head start that gives each call the kernel's safe offset."""
        kernel, safe_offset = self._members[0].kernel, self._members[0].safe_offset(slot)
        if safe_offset is None:
            return self._result.nbytes
        source_row = self._source.nbytes // reach.rows
        result_row = self._result.nbytes // kernel.output.rows
        needed = -self._source.nbytes
        for call in range(kernel.calls):
            rows = reach.touched(call)
            if rows and rows[-1] - rows[0] != len(rows) - 1:
                # The safe offset holds only for rows that lie back to back.
                return self._result.nbytes
            for first in rows[:1]:
                start = kernel.output.touched(call)[0] * result_row
                needed = max(needed, start - first * source_row + safe_offset)
        return needed
