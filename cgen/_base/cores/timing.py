"""How long instructions take on a core, with memory that never waits.

Each core has one `Timing`. It ranks kernels, estimates a model, and prices what QEMU executed.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from cgen._base.cores.instructions import Instruction, Jump, Kind


class Pipeline(ABC):
    """Follows instructions through an in-order core."""

    # The cycles that have passed.
    now: int = 0

    @abstractmethod
    def start(self, instruction: Instruction) -> int:
        """The cycle in which the instruction would start, if it came next."""

    @abstractmethod
    def issue(self, instruction: Instruction) -> None: ...

    @abstractmethod
    def refill(self) -> None:
        """The last instruction jumped, so the next one cannot overlap with it."""


class BasicBlock(NamedTuple):
    """Instructions that run in a row. Only the last can jump."""

    instructions: Sequence[Instruction]
    runs: float
    # How many of those runs end in a jump, and whether that leads back to the block's own start.
    jumps: float = 0
    is_loop: bool = False


@dataclass(frozen=True, eq=False)
class Timing:
    pipeline: Callable[[], Pipeline]
    # The cycles that a taken branch adds.
    jump_cycles: Callable[[Instruction], int]
    # The mean for an instruction of compiled C, whose code is not known when kernels are chosen.
    c_cycles: float
    # Where branches are predicted: what it costs when one goes the rarer way.
    misprediction_cycles: int = 0
    # A sentence for users on how rules like these compared with real boards, if they ever did.
    evidence: str = ""
    # How many orders of a block the scheduler tries: none if neighbours never affect each other,
    # and one if they rarely do.
    orders_tried: int = 3

    def cycles(self, blocks: Iterable[BasicBlock]) -> float:
        """Blocks come in the order of their addresses."""
        pipeline, total = self.pipeline(), 0.0
        for block in blocks:
            last, exits = block.instructions[-1], block.runs - block.jumps
            cycles = _pass_through(pipeline, block)
            if block.is_loop:
                pipeline.refill()
                total += exits * cycles + block.jumps * _pass_through(pipeline, block)
            else:
                total += block.runs * cycles
            if block.jumps:
                total += block.jumps * self.jump_cycles(last)
                total += min(block.jumps, exits) * self.misprediction_cycles
            if last.jump is Jump.ALWAYS:
                pipeline.refill()
        return total


def _pass_through(pipeline: Pipeline, block: BasicBlock) -> int:
    before, issue = pipeline.now, pipeline.issue
    for instruction in block.instructions:
        issue(instruction)
    return pipeline.now - before


class SingleIssue(Pipeline):
    """Runs one instruction at a time. Only a load affects the one after it."""

    def __init__(
        self, cycles: Callable[[Instruction], int], *, load_overlap: int = 0, load_use: int = 0
    ) -> None:
        """Needing a load's value costs `load_use`. A load that does not saves `load_overlap`."""
        self._cycles, self._load_overlap, self._load_use = cycles, load_overlap, load_use
        self._load: Instruction | None = None

    def start(self, instruction: Instruction) -> int:
        if self._load is None:
            return self.now
        needed = instruction.operands + instruction.address
        waits = any(register in needed for register in self._load.writes)
        overlaps = instruction.kind is Kind.LOAD and not waits
        return self.now + waits * self._load_use - overlaps * self._load_overlap

    def issue(self, instruction: Instruction) -> None:
        self.now = (self.start(instruction) if self._load else self.now) + self._cycles(instruction)
        self._load = instruction if instruction.kind is Kind.LOAD else None

    def refill(self) -> None:
        self._load = None
