"""Turns loops into a function that stops after so many instructions, and goes on when called again.

What is short enough stays as it is. The loops and choices around that become jumps between
numbered blocks, and their variables move to the scratch. The order of all accesses is kept.
"""

from __future__ import annotations

import itertools
import math
from dataclasses import dataclass, field
from typing import NamedTuple

from cgen._ir.loops import expr as e
from cgen._ir.loops import stmt as s
from cgen._ir.loops.datatypes import HANDLE, RANGES
from cgen._ir.loops.facts import Facts, loop_end
from cgen._ir.loops.intervals import Interval
from cgen._ir.loops.nodes import Buffer, Select
from cgen._ir.loops.visit import mentioned, written
from cgen._ir.loops.worst_case import Processor, most_instructions

# Finding a block among some thousand, charging for it, and leaving it.
_BLOCK_INSTRUCTIONS = 64
# What a run of a loop's rounds leaves for counting and jumping.
_COUNTING_INSTRUCTIONS = 96
# An array of one element would become a variable of the C function.
_KEPT_SHAPE = (2,)


class Resumable(NamedTuple):
    body: s.Stmt
    # Of one call. It is over the limit only if some single statement is.
    most_instructions: float


def resumable(body: s.Stmt, place: Buffer, limit: int, processor: Processor) -> Resumable:
    """`place[0]` is 0 for the first call, and again when the last has returned."""
    # The block that does not fit any more is found too.
    room: float = limit - _BLOCK_INSTRUCTIONS
    cutter = _Cutter(place, room, processor)
    cutter.emit(body)
    cutter.jump(last := cutter.label())
    blocks = cutter.blocks
    room = max(room, *(block.instructions for block in blocks.values()))
    if room == math.inf:
        return Resumable(body, room)
    left = Buffer((), "int32", "instructions_left")
    cases = [_charged(blocks[label], left) for label in range(last)]
    cases.append(s.sequence([_store(place, 0), _store(left, -1)]))
    loop = s.While(left[0] >= 0, _dispatch(place[0], cases, 0))
    declarations = [*map(s.Declare, cutter.arrays), s.Declare(left, e.const(round(room), "int32"))]
    return Resumable(s.sequence([*declarations, loop]), room + _BLOCK_INSTRUCTIONS)


@dataclass
class _Block:
    statements: list[s.Stmt] = field(default_factory=list)
    instructions: float = _BLOCK_INSTRUCTIONS


def _store(buffer: Buffer, value: e.Operand) -> s.Stmt:
    return s.BufferStore(buffer, value, [0])


def _charged(block: _Block, left: Buffer) -> s.Stmt:
    charge = _store(left, left[0] - int(block.instructions))
    return s.sequence([charge, s.IfThenElse(left[0] >= 0, s.sequence(block.statements))])


def _dispatch(label: e.PrimExpr, cases: list[s.Stmt], first: int) -> s.Stmt:
    if len(cases) == 1:
        return cases[0]
    half = len(cases) // 2
    below, above = (
        _dispatch(label, cases[:half], first),
        _dispatch(label, cases[half:], first + half),
    )
    return s.IfThenElse(label < first + half, below, above)


class _Cutter:
    def __init__(self, place: Buffer, room: float, processor: Processor) -> None:
        self.blocks: dict[int, _Block] = {}
        self.arrays: list[Buffer] = []
        self._place = place
        self._room = room
        self._processor = processor
        self._labels = itertools.count()
        # Where the variables and the scalar buffers around the present statement are kept.
        self._variables: dict[e.Var, Buffer] = {}
        self._scalars: dict[Buffer, Buffer] = {}
        self._begin(self.label())

    def label(self) -> int:
        return next(self._labels)

    def _begin(self, label: int) -> None:
        self._block = self.blocks[label] = _Block()

    def jump(self, label: int) -> None:
        self._block.statements.append(_store(self._place, label))

    def _branch(self, condition: e.PrimExpr, then: int, otherwise: int) -> None:
        self._append(_store(self._place, Select(condition, e.const(then), e.const(otherwise))))

    def _append(self, statement: s.Stmt, instructions: float | None = None) -> None:
        instructions = self._price(statement) if instructions is None else instructions
        if self._block.statements and self._block.instructions + instructions > self._room:
            self.jump(following := self.label())
            self._begin(following)
        self._block.statements.append(self._wrapped(statement))
        self._block.instructions += instructions

    def _wrapped(self, statement: s.Stmt) -> s.Stmt:
        """It works on copies of what is kept, so that its own loops stay as fast as they were."""
        used, changed = mentioned(statement), written(statement)
        scalars = [(own, kept) for own, kept in self._scalars.items() if own.data in used]
        loads = [s.Declare(own, kept[0]) for own, kept in scalars]
        stores = [_store(kept, own[0]) for own, kept in scalars if own.data in changed]
        bindings = [(var, kept[0]) for var, kept in self._variables.items() if var in used]
        return s.with_bindings(bindings, s.sequence([*loads, statement, *stores]))

    def _price(self, statement: s.Stmt) -> float:
        return most_instructions(self._wrapped(statement), Facts(), self._processor)

    def _bounds(self, value: e.PrimExpr) -> Interval:
        facts = Facts()
        for var, kept in self._variables.items():
            facts = facts.ranging(var, *kept.limits) if kept.limits else facts
        return facts.bounds(value)

    def _kept(self, name: str, dtype: str, limits: tuple[int, int] | None = None) -> Buffer:
        self.arrays.append(Buffer(_KEPT_SHAPE, dtype, f"kept_{name}", limits=limits))
        return self.arrays[-1]

    def _keep(self, var: e.Var, value: e.PrimExpr, limits: tuple[int, int] | None = None) -> Buffer:
        if limits is None and var.dtype in RANGES:
            limits = self._bounds(value)
        kept = self._kept(var.name, var.dtype, limits)
        self._append(_store(kept, value.astype(var.dtype)))
        self._variables[var] = kept
        return kept

    def emit(self, statement: s.Stmt) -> None:
        if isinstance(statement, s.Declare):
            self._declare(statement)
            return
        instructions = self._price(statement)
        if _BLOCK_INSTRUCTIONS + instructions <= self._room:
            self._append(statement, instructions)
            return
        variables, scalars = dict(self._variables), dict(self._scalars)
        match statement:
            case s.SeqStmt():
                for part in statement.seq:
                    self.emit(part)
            case s.LetStmt() if statement.var.dtype != HANDLE:
                self._keep(statement.var, statement.value)
                self.emit(statement.body)
            case s.For():
                self._loop(statement)
            case s.While():
                self._while(statement)
            case s.IfThenElse():
                self._choice(statement)
            case _:
                self._append(statement, instructions)
        self._variables, self._scalars = variables, scalars

    def _declare(self, declaration: s.Declare) -> None:
        buffer, value = declaration.buffer, declaration.value
        if buffer.size != 1:
            self.arrays.append(buffer)
            return
        kept = self._kept(buffer.name, buffer.dtype)
        self._append(_store(kept, e.const(0, buffer.dtype) if value is None else value))
        self._scalars[buffer] = kept

    def _choice(self, choice: s.IfThenElse) -> None:
        arms, after = [self.label() for _ in choice.bodies], self.label()
        self._branch(choice.condition, *[*arms, after][:2])
        for label, body in zip(arms, choice.bodies):
            self._begin(label)
            self.emit(body)
            self.jump(after)
        self._begin(after)

    def _while(self, loop: s.While) -> None:
        top, after = self.label(), self.label()
        self._branch(loop.condition, top, after)
        self._begin(top)
        self.emit(loop.body)
        self._branch(loop.condition, top, after)
        self._begin(after)

    def _loop(self, loop: s.For) -> None:
        """Each visit of its block makes as many rounds as fit, or else a part of one."""
        end = loop_end(loop)
        low, high = self._bounds(loop.min).low, self._bounds(end).high
        first, stop = (e.Var(f"{loop.loop_var.name}_{side}", end.dtype) for side in ("from", "to"))
        if not isinstance(end, e.IntImm):
            self._keep(last := e.Var(f"{loop.loop_var.name}_end", end.dtype), end)
            end = last
        counter = self._keep(first, loop.min, (low, max(low, high - 1)))
        top, after = self.label(), self.label()
        if self._bounds(loop.min).high < self._bounds(end).low:
            self.jump(top)
        else:
            # The counter may begin beyond its limits here, so they must not decide this test.
            self._branch(loop.min < end, top, after)
        self._begin(top)
        rounds, instructions = self._rounds_that_fit(loop, first)
        if rounds > 1 and high + rounds <= RANGES[end.dtype][1]:
            run = s.For(loop.loop_var, first, e.Sub(stop, first), loop.kind, loop.body)
            self._append(s.LetStmt(stop, e.Min(first + rounds, end), run), instructions)
        else:
            rounds = 1
            self.emit(s.LetStmt(loop.loop_var, first.astype(loop.loop_var.dtype), loop.body))
        again = Select(first + rounds < end, e.const(top), e.const(after))
        self._append(s.sequence([_store(self._place, again), _store(counter, first + rounds)]))
        self._begin(after)

    def _rounds_that_fit(self, loop: s.For, first: e.Var) -> tuple[int, float]:
        """And their instructions."""
        one, two = (
            self._price(s.For(loop.loop_var, first, rounds, loop.kind, loop.body))
            for rounds in (1, 2)
        )
        spare = self._room - _BLOCK_INSTRUCTIONS - _COUNTING_INSTRUCTIONS - two
        if spare < 0:
            return 1, one
        more = int(spare // (two - one))
        return 2 + more, two + more * (two - one) + _COUNTING_INSTRUCTIONS / 4
