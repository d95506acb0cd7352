"""The state machine of `NAME_step`. Each statement of the plan is a phase, of one or more turns.

A step makes turns until it needs a row, or until the next might take more than is left of its
budget. Where it stands is kept in the arena.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

from cgen._backend.emit.body import Body
from cgen._backend.emit.layers import LayerFunction
from cgen._backend.emit.symbols import Symbols
from cgen._backend.emit.text import block, grouped, indented, table, times
from cgen._backend.planner.arrival import Arrival
from cgen._backend.planner.bounds import STEP_INSTRUCTIONS, TURN_INSTRUCTIONS, turn_instructions
from cgen._backend.planner.plan import PlacedSegment, Plan, number_bytes
from cgen._base.numbers import ceil_div
from cgen._ir.loops.worst_case import BYTE_COPY
from cgen._lowering.layers.program import (
    Assign,
    Block,
    Branch,
    Break,
    Layer,
    Loop,
    Statement,
    statements,
)

_DONE = 0
_CHARGE = "budget -="
# Calling `memcpy`, and what that spends on the ends.
_COPY_INSTRUCTIONS = 100
_TURN, _SLICE = "progress->turn", "&progress->slice"


class _Exits(NamedTuple):
    """The phases that follow a statement's end, and a `Break` in it."""

    after: int
    outside_loop: int


class Phases(Body):
    """`run` is the body of the function that takes one step."""

    def __init__(self, plan: Plan, symbols: Symbols) -> None:
        self._numbers = {
            statement: number
            for number, statement in enumerate(
                filter(plan.is_phase, statements(plan.program.body)), 1
            )
        }
        self.first = self._start(plan.program.body, _DONE)
        self.next_row: list[str] = []
        self.counts_turns = False
        super().__init__(plan, symbols)

    def _start(self, body: Block, otherwise: int) -> int:
        return next((self._numbers[each] for each in body if each in self._numbers), otherwise)

    def _run(self) -> list[str]:
        cases = list(self._cases(self._plan.program.body, _Exits(_DONE, _DONE)))
        lines = ["switch (progress->phase) {", *cases]
        lines += ["default: /* Done, or an error. */", "    return (int)progress->phase;", "}"]
        budget = []
        if self._plan.step_limit and any(_CHARGE in line for line in cases):
            budget = [
                "/* Each turn is charged the most instructions that it can take. */",
                f"int32_t budget = {self._plan.step_limit - STEP_INSTRUCTIONS};",
            ]
        return [*budget, *block("for (;;)", lines)]

    def _cases(self, body: Block, exits: _Exits) -> Iterator[str]:
        phases = [statement for statement in body if statement in self._numbers]
        following = [*map(self._numbers.__getitem__, phases[1:]), exits.after]
        for statement, after in zip(phases, following):
            yield f"case {self._numbers[statement]}:"
            yield from indented([*self._phase(statement, exits._replace(after=after)), "break;"])
            if isinstance(statement, Branch):
                yield from self._cases(statement.then, exits._replace(after=after))
                yield from self._cases(statement.otherwise, exits._replace(after=after))
            elif isinstance(statement, Loop):
                yield from self._cases(statement.body, _Exits(self._numbers[statement], after))

    def _phase(self, statement: Statement, exits: _Exits) -> list[str]:
        if isinstance(statement, Layer):
            return self._segment_cases(self._plan.segments[statement], exits.after)
        if isinstance(statement, Assign):
            return self._copy_in_turns(statement, exits.after)
        if isinstance(statement, Branch):
            arms = (self._start(arm, exits.after) for arm in (statement.then, statement.otherwise))
            target = f"*({self._pointer(statement.condition)}) ? {' : '.join(map(str, arms))}"
        elif isinstance(statement, Loop):
            target = str(self._start(statement.body, self._numbers[statement]))
        elif isinstance(statement, Break):
            target = str(exits.outside_loop)
        else:
            target = f"{self._symbols.prefix.upper()}ERROR_NO_MATCH"
        return [*self._charge(TURN_INSTRUCTIONS), f"progress->phase = {target};"]

    def _charge(self, instructions: float) -> list[str]:
        if not self._plan.step_limit:
            return []
        busy = f"return {self._symbols.prefix.upper()}BUSY;"
        return block(f"if (({_CHARGE} {math.ceil(instructions)}) < 0)", [busy])

    def _count(self, turns: int, after: int) -> str:
        if turns == 1:
            return f"progress->phase = {after};"
        self.counts_turns = True
        return f"{self._symbols.prefix}count_turn(progress, {turns}, {after});"

    def _copy_in_turns(self, copy: Assign, after: int) -> list[str]:
        total, around = copy.destinations[0].nbytes, TURN_INSTRUCTIONS + _COPY_INSTRUCTIONS
        room = (self._plan.step_limit or math.inf) - STEP_INSTRUCTIONS - around
        if total * BYTE_COPY <= room:
            return [
                *self._charge(around + total * BYTE_COPY),
                self._copy(copy),
                self._count(1, after),
            ]
        size = int(room) // BYTE_COPY // 4 * 4
        turns, last = ceil_div(total, size), total % size
        count = f"{_TURN} < {turns - 1} ? {size} : {last}" if last else str(size)
        work = self._copy(copy, times(_TURN, size), count)
        return [*self._charge(around + size * BYTE_COPY), work, self._count(turns, after)]

    def _segment_cases(self, segment: PlacedSegment, after: int) -> list[str]:
        layers = self._define_layers(segment)
        (first, *others), kernel = layers, segment.members[0].kernel
        if isinstance(kernel, Arrival):
            self._define_next_row(first)
        if others:
            return self._chain(segment, layers, after)
        binding = segment.members[0]
        turns = binding.batch * kernel.calls
        if isinstance(kernel, Arrival) and not kernel.is_staged:
            return self._ask(_TURN, turns, after)
        price = turn_instructions(binding)
        if isinstance(kernel, Arrival):
            # Even turns ask for a row, and odd ones copy it.
            asks = block(f"if ({_TURN} % 2 == 0)", self._ask(f"{_TURN} / 2", 2 * turns, after))
            work = first.invocation(f"{_TURN} / 2", _SLICE)
            return [*asks, *self._charge(price), work, self._count(2 * turns, after)]
        if not self._plan.takes_turns(segment):
            return [*self._charge(price * turns), first.invocation(), self._count(1, after)]
        work = first.invocation(_TURN, _SLICE)
        count = [self._count(turns, after)]
        if turns == 1:
            count = block("if (progress->slice == 0)", count)
        return [*self._charge(price), work, *count]

    def _ask(self, row: str, turns: int, after: int) -> list[str]:
        needs_row = f"return {self._symbols.prefix.upper()}NEEDS_ROW;"
        return [f"progress->row = {row};", self._count(turns, after), needs_row]

    def _define_next_row(self, arrival: LayerFunction) -> None:
        regions, pointer = arrival.row_for_caller("progress->row")
        self.next_row = [
            *map(self._pointers.definition, regions),
            f"return (void *){grouped(pointer)};",
        ]

    def _chain(self, segment: PlacedSegment, layers: list[LayerFunction], after: int) -> list[str]:
        name, turns = self._chain_name(layers), len(segment.calls)
        numbers = [call.number for call in segment.calls]
        tables = [
            "/* These layers take turns, so only a few rows between them exist at a time. For each",
            " * turn: which of them has it, and which of its calls that is. */",
            *table(f"static const uint8_t {name}_turns[]", (call.member for call in segment.calls)),
            *table(f"static const uint{8 * number_bytes(numbers)}_t {name}_calls[]", numbers),
        ]
        self.functions.append(tables)
        call = f"{name}_calls[{_TURN}]"
        lines = [f"switch ({name}_turns[{_TURN}]) {{"]
        for position, (layer, member) in enumerate(zip(layers, segment.members)):
            if isinstance(member.kernel, Arrival):
                work = self._ask(call, turns, after)
            else:
                work = [*self._charge(turn_instructions(member)), layer.invocation(call, _SLICE)]
                work.append("break;")
            lines += [f"case {position}:", *indented(work)]
        return [*lines, "}", self._count(turns, after)]
