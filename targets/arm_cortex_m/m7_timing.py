"""The timing of Cortex-M7, which starts up to two instructions in each cycle.

Arm publishes no table for it. The rules are those of Arm's scheduling model in LLVM
(`ARMScheduleM7.td`), and of jnk0le's measurements on an STM32H743.
"""

from __future__ import annotations

from enum import IntFlag, auto
from functools import lru_cache
from typing import NamedTuple

from cgen._base.cores.instructions import Access, Instruction, Kind
from cgen._base.cores.timing import Pipeline, Timing

from .timings import words_moved


class _Unit(IntFlag):
    """A pair of instructions cannot share one of these."""

    NONE = 0
    FIRST_SLOT = auto()
    MULTIPLIER_OR_STORE = auto()
    SHIFTER = auto()
    FPU = auto()
    BRANCH = auto()


_UNITS = {
    Kind.DSP: _Unit.FIRST_SLOT,
    Kind.MULTIPLY: _Unit.MULTIPLIER_OR_STORE,
    Kind.STORE: _Unit.MULTIPLIER_OR_STORE,
    Kind.FLOAT: _Unit.FPU,
    Kind.BRANCH: _Unit.BRANCH,
}
_FIRST_SLOT = int(_Unit.FIRST_SLOT)
# The ways to read a register, each of which waits for its own bypass.
_PLAIN, _EARLY, _FACTOR, _ADDEND, _STORED = range(5)


class _Rule(NamedTuple):
    units: int
    # The cycles for which it has the core to itself; 0 if it can pair.
    alone: int
    # Each register that it reads, and in which way.
    needs: tuple[tuple[str, int], ...]
    # For each way to read its result: the cycles from its start until a reader can start.
    latencies: tuple[int, ...]
    load: Access | None


def _latency(instruction: Instruction) -> int:
    if instruction.kind is Kind.FLOAT:
        to_core = any(not name.startswith(("s", "f")) for name in instruction.writes)
        return 5 if instruction.late else 1 if to_core else 3
    narrow_load = instruction.kind is Kind.LOAD and instruction.mnemonic not in ("ldr", "vldr")
    saturates = instruction.mnemonic.startswith(("ssat", "usat", "q", "uq"))
    return 2 if instruction.kind is Kind.MULTIPLY or narrow_load or saturates else 1


@lru_cache(maxsize=1 << 16)
def _rule(instruction: Instruction) -> _Rule:
    kind = instruction.kind
    alone = (words_moved(instruction) + 1) // 2
    if kind is Kind.DIVIDE:
        alone = 16 if instruction.mnemonic[0] == "v" else 7
    latency = alone or _latency(instruction)
    forwards_early = instruction.mnemonic[:3] in ("add", "sub", "mov") and not instruction.shifted
    loads_words = kind is Kind.LOAD_MULTIPLE or (kind is Kind.LOAD and latency == 1)
    addend = 3 if kind is Kind.FLOAT else latency - 1
    needs = (
        *((name, _FACTOR if kind is Kind.MULTIPLY else _PLAIN) for name in instruction.operands),
        *((name, _EARLY) for name in instruction.address + instruction.shifted),
        *((name, _STORED if kind is Kind.STORE else _ADDEND) for name in instruction.late),
    )
    return _Rule(
        int(_UNITS.get(kind, _Unit.NONE) | (_Unit.SHIFTER if instruction.shifted else _Unit.NONE)),
        alone,
        # A condition is tested late enough to pair with the comparison that sets it.
        tuple((name, _ADDEND if name == "nzcv" else way) for name, way in needs),
        (latency, latency + (not forwards_early), latency + loads_words, addend, latency - 2),
        instruction.access if kind is Kind.LOAD else None,
    )


_WRITTEN_BACK = (1, 1, 1, 0, -1)


class DualIssue(Pipeline):
    def __init__(self) -> None:
        # For each register: when its last writer started, and that one's latencies.
        self._written: dict[str, tuple[int, tuple[int, ...]]] = {}
        # The instruction of the last cycle, if its second slot is still open.
        self._leader: _Rule | None = None

    def start(self, instruction: Instruction) -> int:
        return self._start(_rule(instruction))

    def _start(self, rule: _Rule) -> int:
        leader, start = self._leader, self.now
        if leader and not rule.alone and not rule.units & (leader.units | _FIRST_SLOT):
            start -= not (leader.load and rule.load and _may_share_bank(leader.load, rule.load))
        for name, way in rule.needs:
            if written := self._written.get(name):
                ready = written[0] + written[1][way]
                start = ready if ready > start else start
        return start

    def issue(self, instruction: Instruction) -> None:
        rule = _rule(instruction)
        start = self._start(rule)
        self._leader = None if start < self.now or rule.alone else rule
        self.now = start + (rule.alone or 1)
        if instruction.increment:
            self._written[instruction.increment.register] = start, _WRITTEN_BACK
        for name in instruction.writes:
            self._written[name] = start, rule.latencies

    def refill(self) -> None:
        self._leader = None


def _may_share_bank(first: Access, second: Access) -> bool:
    """Two loads pair only if one reads an even word and the other an odd one."""
    if first.base != second.base or first.offset is None or second.offset is None:
        return True
    return (first.offset - second.offset) % 8 != 4


_EVIDENCE = (
    "A separate model of this pipeline, without memory stalls, came within 5% of 13 "
    "published routines of 14 on an STM32F767."
)
CORTEX_M7 = Timing(DualIssue, lambda _: 0, c_cycles=0.9, misprediction_cycles=6, evidence=_EVIDENCE)
