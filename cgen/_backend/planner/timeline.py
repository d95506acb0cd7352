"""Where each tensor is stored, and from when to when that storage is needed."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from cgen._lowering.layers.program import (
    Block,
    Branch,
    Layer,
    Loop,
    Program,
    Statement,
    Tensor,
    reads,
    writes,
)


class Alias(NamedTuple):
    root: Tensor
    offset: int


class Aliases:
    """Tensors that lie inside others. One that lies in no other is a root, and gets an address."""

    def __init__(self) -> None:
        self._parents: dict[Tensor, Alias] = {}

    def nest(self, inner: Tensor, outer: Tensor, offset: int) -> None:
        self._parents[inner] = Alias(outer, offset)

    def of(self, tensor: Tensor) -> Alias:
        root, offset = tensor, 0
        while root in self._parents:
            root, step = self._parents[root]
            offset += step
        if root is not tensor:
            self._parents[tensor] = Alias(root, offset)
        return Alias(root, offset)

    def root(self, tensor: Tensor) -> Tensor:
        return self.of(tensor).root

    def fills_root(self, tensor: Tensor) -> bool:
        return tensor.nbytes == self.root(tensor).nbytes


class Timeline:
    """Numbers the statements in the order of the text, and gives each root an interval of them.

    Inputs are there at time 0, before any statement, and outputs still at `end`. A root that is
    used both inside and outside a loop is needed for all of it.
    """

    def __init__(self, program: Program, aliases: Aliases) -> None:
        self.time: dict[Statement, int] = {}
        self.touches: dict[Tensor, list[int]] = defaultdict(list)
        self._aliases = aliases
        self._clock = itertools.count(1)
        self._loops: list[tuple[int, int]] = []
        self._touch(program.given, 0)
        self._number(program.body)
        self.end = next(self._clock)
        self._touch(program.outputs + program.state, self.end)
        self.first = {root: times[0] for root, times in self.touches.items()}
        self.last = {root: times[-1] for root, times in self.touches.items()}
        self._extend_over_loops()

    def merge(self, inner: Tensor, outer: Tensor) -> None:
        """Take note that one root now lies in another."""
        self.touches[outer] = sorted(self.touches[outer] + self.touches[inner])
        self.first[outer] = min(self.first[outer], self.first[inner])
        self.last[outer] = max(self.last[outer], self.last[inner])

    def _touch(self, tensors: tuple[Tensor, ...], time: int) -> None:
        for tensor in tensors:
            self.touches[self._aliases.root(tensor)].append(time)

    def _number(self, block: Block) -> None:
        for statement in block:
            now = self.time[statement] = next(self._clock)
            self._touch(reads(statement) + writes(statement), now)
            if isinstance(statement, Branch):
                self._number(statement.then + statement.otherwise)
            elif isinstance(statement, Loop):
                self._number(statement.body)
                self._loops.append((now, next(self._clock)))

    def _extend_over_loops(self) -> None:
        for start, stop in self._loops:
            for root, first in self.first.items():
                last = self.last[root]
                if (start < first < stop) != (start < last < stop):
                    self.first[root], self.last[root] = min(first, start), max(last, stop)


def runs(block: Block, kinds: tuple[type, ...] = (Layer,)) -> Iterator[list[Statement]]:
    """The longest sequences of consecutive statements of these kinds, at any depth."""
    for wanted, group in itertools.groupby(block, lambda statement: isinstance(statement, kinds)):
        if wanted:
            yield list(group)
            continue
        for statement in group:
            if isinstance(statement, Branch):
                yield from runs(statement.then, kinds)
                yield from runs(statement.otherwise, kinds)
            elif isinstance(statement, Loop):
                yield from runs(statement.body, kinds)
