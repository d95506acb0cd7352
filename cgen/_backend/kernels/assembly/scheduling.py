"""Reorders the instructions of each hot basic block, so that the core's pipeline waits less.

This is list scheduling: of the instructions whose predecessors are placed, the one that can start
soonest comes next. Several ways to break ties are tried, and the written order stays unless one is
faster. No instruction is added or removed, and none changes its size.
"""

from __future__ import annotations

from bisect import insort
from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache
from itertools import islice

from cgen._backend.kernels.assembly.code import Code, Comment, Loop, Region, basic_blocks, lines
from cgen._backend.kernels.assembly.dependences import Bundle, dependent_bundles
from cgen._base.cores.instructions import Area, Instruction, InstructionSet, Jump, Kind, in_area
from cgen._base.cores.timing import BasicBlock, Pipeline, Timing

Block = tuple[Instruction, ...]

# A block that runs less than this share of a routine's instructions is left as it was written.
_HOT_SHARE = 1 / 400
# How many of the most urgent instructions are weighed for each place.
_CANDIDATES = 8
# Their results come late on most cores.
_SLOW_KINDS = (Kind.LOAD, Kind.LOAD_MULTIPLE, Kind.MULTIPLY, Kind.FLOAT, Kind.VECTOR)
# The units that a core has only one of, the most restricted first.
_SCARCITY = {Kind.DSP: 0, Kind.MULTIPLY: 1, Kind.VECTOR: 1, Kind.FLOAT: 1}


def scheduled(code: Code, instruction_set: InstructionSet, timing: Timing) -> Code:
    if not timing.orders_tried:
        return code
    executed = sum(len(block.instructions) * block.runs for block in basic_blocks(code))
    scheduler = _Scheduler(instruction_set, timing, executed * _HOT_SHARE, _is_frame_private(code))
    return scheduler.part(code, runs=1, is_loop=False)


def _is_frame_private(code: Code) -> bool:
    """Whether the address in `sp` never gets into another register, or into memory."""
    return not any(
        "sp" in line.operands + line.late and line.writes != ("sp",)
        for line in lines(code)
        if isinstance(line, Instruction)
    )


class _Scheduler:
    def __init__(
        self, instruction_set: InstructionSet, timing: Timing, hot: float, private_frame: bool
    ) -> None:
        self._instruction_set, self._timing = instruction_set, timing
        self._hot, self._private_frame = hot, private_frame

    def part(self, code: Code, runs: float, is_loop: bool) -> Code:
        done: Code = []
        pending: list[Instruction | Comment] = []
        for item in code:
            if isinstance(item, Instruction | Comment):
                pending.append(item)
                if isinstance(item, Comment) or item.jump is Jump.NEVER:
                    continue
            done += self._straight(pending, runs, is_loop and len(pending) == len(code))
            pending = []
            if isinstance(item, Loop):
                body = self.part(item.body, runs * item.trips, is_loop=True)
                done.append(Loop(item.label, item.trips, body))
            elif isinstance(item, Region):
                done.append(Region(item.times, self.part(item.body, runs * item.times, False)))
            elif not isinstance(item, Instruction):
                done.append(item)
        return [*done, *self._straight(pending, runs, is_loop=False)]

    def _straight(
        self, code: list[Instruction | Comment], runs: float, is_loop: bool
    ) -> list[Instruction | Comment]:
        """A comment keeps its position, around which its instructions still gather."""
        block = tuple(each for each in code if isinstance(each, Instruction))
        if len(block) < 3 or len(block) * runs < self._hot:
            return code
        order = iter(
            _best_order(block, self._instruction_set, self._timing, is_loop, self._private_frame)
        )
        return [each if isinstance(each, Comment) else next(order) for each in code]


@lru_cache(maxsize=1 << 12)
def _best_order(
    block: Block, instruction_set: InstructionSet, timing: Timing, is_loop: bool, private: bool
) -> Block:
    def cycles(order: Block) -> float:
        return timing.cycles([BasicBlock(order, 8, 7, True) if is_loop else BasicBlock(order, 1)])

    bundles = dependent_bundles([_placed(each, private) for each in block], instruction_set)
    best, fewest = block, cycles(block)
    for urgency in islice(_urgencies(bundles), timing.orders_tried):
        pipeline = timing.pipeline()
        if is_loop:  # Results of the round before may still be under way.
            for instruction in best[-_CANDIDATES:]:
                pipeline.issue(instruction)
            pipeline.refill()
        order = tuple(_instructions(_list_scheduled(bundles, urgency, pipeline), instruction_set))
        if (found := cycles(order)) < fewest:
            best, fewest = order, found
    return best


def _placed(instruction: Instruction, private_frame: bool) -> Instruction:
    on_stack = instruction.access and instruction.access.base == "sp"
    if on_stack:
        return in_area(instruction, Area.PRIVATE_FRAME if private_frame else Area.FRAME)
    return instruction


def _urgencies(bundles: list[Bundle]) -> Iterator[list[int]]:
    """The indices of the bundles, the most urgent first, by each of several rules."""
    indices = range(len(bundles))
    # About the cycles from the start of each bundle to the end of the block.
    heights = [0] * len(bundles)
    for index in reversed(indices):
        bundle = bundles[index]
        for earlier in bundle.after:
            is_slow = bundles[earlier].instructions[-1].kind in _SLOW_KINDS
            height = heights[index] + (earlier in bundle.producers) * (1 + is_slow)
            heights[earlier] = max(heights[earlier], height)
    by_height = sorted(indices, key=lambda index: -heights[index])
    yield by_height
    yield list(indices)
    yield sorted(by_height, key=lambda index: _SCARCITY.get(bundles[index].instructions[0].kind, 2))


def _list_scheduled(
    bundles: list[Bundle], urgency: list[int], pipeline: Pipeline
) -> Iterator[Bundle]:
    ranked = [bundles[index] for index in urgency]
    followers: list[list[int]] = [[] for _ in bundles]
    for rank, bundle in enumerate(ranked):
        for earlier in bundle.after:
            followers[earlier].append(rank)
    waiting = [len(bundle.after) for bundle in ranked]
    ready = [rank for rank, count in enumerate(waiting) if not count]
    while ready:
        starts = [pipeline.start(ranked[rank].instructions[0]) for rank in ready[:_CANDIDATES]]
        chosen = ready.pop(starts.index(min(starts)))
        for instruction in ranked[chosen].instructions:
            pipeline.issue(instruction)
        yield ranked[chosen]
        for rank in followers[urgency[chosen]]:
            waiting[rank] -= 1
            if not waiting[rank]:
                insort(ready, rank)


def _instructions(
    bundles: Iterator[Bundle], instruction_set: InstructionSet
) -> Iterator[Instruction]:
    """The instructions of bundles, with new offsets for accesses that crossed an increment."""
    moved: dict[str, int] = defaultdict(int)
    for bundle in bundles:
        first = bundle.instructions[0]
        if first.access and bundle.base_moved not in (None, moved[first.access.base]):
            assert bundle.base_moved is not None
            displaced = instruction_set.displaced(
                first, bundle.base_moved - moved[first.access.base]
            )
            assert displaced is not None
            yield displaced
        else:
            yield from bundle.instructions
        if first.increment:
            moved[first.increment.register] += first.increment.amount
