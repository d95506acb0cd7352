"""Interleaves the calls of a few layers, so that only some rows between them exist at a time.

A layer is called when its consumer needs the rows, and each row is computed once. A row then has
a lifetime of its own, and takes whatever room is free: a ring buffer is the simplest outcome, but
rows of different layers share room too.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import NamedTuple

from cgen._backend.kernels.kernel import Reduction
from cgen._backend.planner.arrival import Arrival
from cgen._backend.planner.binding import Binding
from cgen._backend.planner.packing import Lifetime
from cgen._backend.planner.timeline import Aliases
from cgen._base.numbers import round_up
from cgen._lowering.layers.program import Tensor

NEVER = -1


class KernelCall(NamedTuple):
    member: int
    number: int


class RowSchedule:
    """The order of all calls. A time is a position in `calls`.

    Going `upwards` takes each layer's calls from the bottom of the image to the top.
    """

    def __init__(
        self,
        members: Sequence[Binding],
        inner: Collection[Tensor],
        aliases: Aliases,
        upwards: bool = False,
    ) -> None:
        self.calls: list[KernelCall] = []
        self.upwards = upwards
        # For each member and operand, when each row is last read; for each member, when each
        # row of its result is written.
        self.read_at = [[[NEVER] * reach.rows for reach in m.kernel.inputs] for m in members]
        self.written_at = [[NEVER] * member.kernel.output.rows for member in members]
        self._members = members
        self._made = [0] * len(members)
        self._results = [aliases.root(member.output) for member in members]
        producers = {root: position for position, root in enumerate(self._results)}
        self._producers = [
            [producers.get(aliases.root(operand), position) for operand in member.operands]
            for position, member in enumerate(members)
        ]
        self._inner = [position for position, root in enumerate(self._results) if root in inner]
        sinks = [position for position in range(len(members)) if position not in self._inner]
        # Nothing needs the rows of a chain that only feeds an empty tensor, but C needs a turn.
        self._run(sinks or [len(members) - 1])
        # The caller's rows are all asked for, even the last ones where a stride passes them by.
        self._run([0] if isinstance(members[0].kernel, Arrival) else [])

    def _run(self, sinks: list[int]) -> None:
        totals = [member.kernel.calls for member in self._members]
        while sinks := [sink for sink in sinks if self._made[sink] < totals[sink]]:
            self._call(min(sinks, key=lambda sink: (self._made[sink] + 1) / totals[sink]))

    def _call(self, position: int) -> None:
        kernel = self._members[position].kernel
        made = self._made[position]
        index = kernel.calls - 1 - made if self.upwards else made
        rows = [reach.touched(index) for reach in kernel.inputs]
        for producer, needed in zip(self._producers[position], rows):
            for row in needed if producer != position else ():
                while self.written_at[producer][row] == NEVER:
                    self._call(producer)
        now = len(self.calls)
        self.calls.append(KernelCall(position, index))
        self._made[position] += 1
        for times, needed in zip(self.read_at[position], rows):
            for row in needed:
                times[row] = now
        if not isinstance(kernel, Reduction):
            for row in kernel.output.touched(index):
                self.written_at[position][row] = now
        elif made + 1 == kernel.calls:
            # `finish` reads no input, so it counts as a moment of its own.
            self.written_at[position][0] = now + 1

    def inner_rows(self, alignment: int) -> dict[tuple[Tensor, int], Lifetime]:
        """The lifetime of each row that only passes from one member to others."""
        lifetimes = {}
        for position in self._inner:
            member, root = self._members[position], self._results[position]
            size = round_up(member.row_bytes(root, member.kernel.output), alignment)
            readings = [
                times
                for consumer, producers in enumerate(self._producers)
                for producer, times in zip(producers, self.read_at[consumer])
                if producer == position != consumer
            ]
            for row, times in enumerate(zip(self.written_at[position], *readings)):
                if times[0] != NEVER:
                    lifetimes[root, row] = Lifetime(root.name, size, times[0], max(times))
        return lifetimes
