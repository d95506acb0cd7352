"""The code of one routine: instructions, in loops whose trip counts are known."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from cgen._base.cores.instructions import Instruction, Jump
from cgen._base.cores.timing import BasicBlock


class Label(NamedTuple):
    """Numeric, so that routines cannot clash. An instruction refers to it as `Nf` or `Nb`."""

    number: int


class Comment(NamedTuple):
    text: str


@dataclass(eq=False)
class Loop:
    """The body ends with the branch back to the label."""

    label: Label
    trips: float
    body: Code = field(default_factory=list)


@dataclass(eq=False)
class Region:
    """Runs `times` as often as the code around it: a subroutine more, and a rare path less."""

    times: float
    body: Code = field(default_factory=list)


Code = list[Instruction | Label | Comment | Loop | Region]


def lines(code: Code) -> list[Instruction | Label | Comment]:
    """In the order of their addresses."""
    flat: list[Instruction | Label | Comment] = []
    for item in code:
        if isinstance(item, Loop):
            flat += [item.label, *lines(item.body)]
        elif isinstance(item, Region):
            flat += lines(item.body)
        else:
            flat.append(item)
    return flat


def code_bytes(code: Code) -> int:
    return sum(line.size for line in lines(code) if isinstance(line, Instruction))


def basic_blocks(code: Code, runs: float = 1) -> Iterator[BasicBlock]:
    """With how often each runs. A conditional branch that closes no loop counts as not taken."""
    pending: list[Instruction] = []
    for item in code:
        if isinstance(item, Instruction):
            pending.append(item)
            if item.jump is not Jump.NEVER:
                yield BasicBlock(pending, runs, runs * (item.jump is Jump.ALWAYS))
                pending = []
        elif isinstance(item, Loop | Region):
            if pending:
                yield BasicBlock(pending, runs)
                pending = []
            if isinstance(item, Loop):
                yield from _loop_blocks(item, runs)
            else:
                yield from basic_blocks(item.body, runs * item.times)
    if pending:
        yield BasicBlock(pending, runs)


def _loop_blocks(loop: Loop, entries: float) -> Iterator[BasicBlock]:
    *earlier, last = basic_blocks(loop.body, entries * loop.trips)
    repeats = entries * (loop.trips - 1)
    yield from earlier
    if last.instructions[-1].jump is Jump.ALWAYS:  # A conditional branch before it leaves the loop.
        yield BasicBlock(last.instructions, repeats, repeats)
    else:
        yield BasicBlock(last.instructions, last.runs, repeats, is_loop=not earlier)
