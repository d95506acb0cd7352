"""How often each statement runs in one inference, as far as that is known without the inputs.

What the conditions depend on, such as a loop's counter, is evaluated. Where the data decides, each
arm of a branch counts half, and a loop counts the rounds up to its first such exit.
"""

from __future__ import annotations

from collections import defaultdict
from itertools import zip_longest
from typing import NamedTuple

import numpy as np

from cgen._backend.planner.timeline import Aliases
from cgen._base.dtypes import Array
from cgen._ir.relay.evaluation import ConstantEvaluator
from cgen._ir.relay.expr import Expr
from cgen._lowering.layers.program import (
    Assign,
    Block,
    Branch,
    Break,
    Layer,
    Loop,
    Program,
    Statement,
    Tensor,
    reads,
    statements,
    writes,
)
from cgen._lowering.passes.dataflow import leaves

# Counters and flags are small. Following them stops after this many steps.
_LARGEST_FOLLOWED_BYTES = 64
_MOST_EVALUATIONS = 30_000


class Rounds(NamedTuple):
    # For each statement, in the order of the text.
    runs: tuple[float, ...]
    # False if the data decides, or if a loop is too long to follow to its end.
    are_known: bool


def count_rounds(program: Program, aliases: Aliases) -> Rounds:
    walk = _Walk(program, aliases)
    walk.block(program.body, 1)
    return Rounds(tuple(walk.runs[each] for each in statements(program.body)), walk.is_exact)


class _Walk:
    def __init__(self, program: Program, aliases: Aliases) -> None:
        self.runs: defaultdict[Statement, float] = defaultdict(float)
        self.is_exact = True
        self._aliases = aliases
        self._followed = _deciding_roots(program, aliases)
        # The known bytes, by root and offset, since views and removed copies share them.
        self._memory: dict[tuple[Tensor, int], int] = {}
        self._evaluations = 0
        self._guesses = 0

    def block(self, block: Block, share: float) -> float:
        """Returns how much of `share` reaches the end, and does not break out of a loop."""
        for statement in block:
            self.runs[statement] += share
            if isinstance(statement, Layer | Assign):
                self._compute(statement)
            elif isinstance(statement, Branch):
                share = self._branch(statement, share)
            elif isinstance(statement, Loop):
                self._loop(statement, share)
            else:
                return 0
            if not share:
                break
        return share

    def _branch(self, branch: Branch, share: float) -> float:
        condition = self._read(branch.condition)
        if condition is not None:
            return self.block(branch.then if condition else branch.otherwise, share)
        self.is_exact = False
        arms = branch.then, branch.otherwise
        staying = [arm for arm in arms if not _breaks(arm)]
        if len(staying) == 1:
            # The loop may end here. Counting goes on to the end of this round.
            self._guesses += 1
            return self.block(staying[0], share)
        before, passed = self._memory, 0.0
        for arm in arms:
            self._memory = dict(before)
            passed += self.block(arm, share / 2)
        self._memory = before
        self._forget(branch.then + branch.otherwise)
        return passed

    def _loop(self, loop: Loop, share: float) -> None:
        guesses = self._guesses
        while (staying := self.block(loop.body, share)) and self._evaluations < _MOST_EVALUATIONS:
            self._evaluations += 1
            if staying < share or self._guesses > guesses:
                break
        if staying:
            self.is_exact = False
            self._forget(loop.body)
        self._guesses = guesses

    def _compute(self, statement: Layer | Assign) -> None:
        results = writes(statement)
        if self._followed.isdisjoint(map(self._aliases.root, results)):
            return
        self._evaluations += 1
        values = [self._read(tensor) for tensor in reads(statement)]
        if isinstance(statement, Layer):
            # The layer that stands for the caller has a parameter, but no input.
            given: dict[Expr, Array | None] = dict(zip_longest(statement.function.params, values))
            value = ConstantEvaluator(defers_errors=True, given=given).value(
                statement.function.body
            )
            values = [None] * len(results) if value is None else leaves(value)
        for tensor, known in zip(results, values):
            self._write(tensor, known)

    def _places(self, tensor: Tensor) -> list[tuple[Tensor, int]]:
        root, offset = self._aliases.of(tensor)
        is_small = root in self._followed and tensor.nbytes <= _LARGEST_FOLLOWED_BYTES
        return [(root, offset + at) for at in range(tensor.nbytes)] if is_small else []

    def _read(self, tensor: Tensor) -> Array | None:
        root, offset = self._aliases.of(tensor)
        if root.constant is not None:
            data = root.constant.tobytes()[offset : offset + tensor.nbytes]
        else:
            data = bytes(self._memory[at] for at in self._places(tensor) if at in self._memory)
        if len(data) < tensor.nbytes:
            return None
        return np.frombuffer(data, tensor.dtype).reshape(tensor.shape)

    def _write(self, tensor: Tensor, value: Array | None) -> None:
        places = self._places(tensor)
        if value is not None and places:
            self._memory.update(zip(places, np.asarray(value, tensor.dtype).tobytes()))
        else:
            root = self._aliases.root(tensor)
            self._memory = {at: byte for at, byte in self._memory.items() if at[0] is not root}

    def _forget(self, block: Block) -> None:
        for statement in statements(block):
            for tensor in writes(statement):
                self._write(tensor, None)


def _breaks(block: Block) -> bool:
    return any(isinstance(statement, Break) for statement in block)


def _deciding_roots(program: Program, aliases: Aliases) -> set[Tensor]:
    """The small tensors on which a condition depends."""
    sources: defaultdict[Tensor, list[Tensor]] = defaultdict(list)
    pending = []
    for statement in statements(program.body):
        if isinstance(statement, Branch):
            pending.append(statement.condition)
        for tensor in writes(statement):
            sources[aliases.root(tensor)] += reads(statement)
    found: set[Tensor] = set()
    while pending:
        tensor = pending.pop()
        root = aliases.root(tensor)
        if root not in found and tensor.nbytes <= _LARGEST_FOLLOWED_BYTES:
            found.add(root)
            pending += sources[root]
    return found
