"""The timing of Cortex-M55, on which a vector instruction keeps one of three pipes for two cycles.

Neighbours overlap only if their pipes differ. The rules are those of Arm's scheduling model in LLVM
(`ARMScheduleM55.td`). It says nothing of branches, so they cost what they do on Cortex-M4.
"""

from __future__ import annotations

from enum import IntEnum
from functools import lru_cache
from typing import NamedTuple

from cgen._base.cores.instructions import Instruction, Kind
from cgen._base.cores.timing import Pipeline, Timing

from .timings import words_moved


class _Pipe(IntEnum):
    SCALAR = 0
    MEMORY = 1
    INTEGER = 2
    MULTIPLIER = 3  # also for floats


_PRODUCTS = ("vmul", "vrmul", "vml", "vrml", "vqdm", "vqrdm", "vfm", "vcm", "vcvt", "vrint")
_SUMS_ACROSS = ("vaddv", "vaddlv")
_NARROWING = ("vmovn", "vqmov", "vshrn", "vrshrn", "vqshrn", "vqshrun", "vqrshrn", "vqrshrun")


class _Rule(NamedTuple):
    pipe: int = _Pipe.SCALAR
    # The cycles for which it keeps its pipe, and for which nothing else can start.
    busy: int = 1
    stall: int = 1
    latency: int = 1
    # How much sooner its result can be an accumulator, or be stored.
    bypass: int = 1
    # Whether it can share the cycle of a 16-bit instruction before it.
    pairs: bool = False


def _vector_rule(instruction: Instruction) -> _Rule:
    mnemonic, word = instruction.mnemonic, instruction.text.partition(" ")[0]
    multiplies = mnemonic.startswith(_PRODUCTS + _SUMS_ACROSS)
    is_float = ".f" in word or mnemonic.startswith("vpt")
    pipe = _Pipe.MULTIPLIER if multiplies or is_float else _Pipe.INTEGER
    to_core = any(name[0] in "rl" for name in instruction.writes)
    if to_core or mnemonic.startswith(_NARROWING):
        return _Rule(pipe, busy=2, latency=3, bypass=int(pipe is _Pipe.MULTIPLIER))
    rounds = mnemonic.startswith(("vrsh", "vqsh", "vqrsh"))
    return _Rule(pipe, busy=2, latency=2 if multiplies or rounds else 1)


def _memory_rule(instruction: Instruction) -> _Rule:
    if cycles := (words_moved(instruction) + 1) // 2:
        return _Rule(_Pipe.MEMORY, cycles, cycles, cycles + 1)
    if len(instruction.address) > 2:  # a gather or a scatter, two lanes at a time
        cycles = {"b": 8, "h": 4}.get(instruction.mnemonic[4], 2)
        return _Rule(_Pipe.MEMORY, busy=cycles, latency=cycles)
    return (
        _Rule(_Pipe.MEMORY, busy=2) if "q" in instruction.text else _Rule(_Pipe.MEMORY, latency=2)
    )


@lru_cache(maxsize=1 << 16)
def _rule(instruction: Instruction) -> _Rule:
    kind, mnemonic = instruction.kind, instruction.mnemonic
    if instruction.access:
        return _memory_rule(instruction)
    if kind is Kind.VECTOR and "q" in instruction.text:
        return _vector_rule(instruction)
    if kind is Kind.FLOAT:
        return _Rule(_Pipe.MULTIPLIER, latency=2)
    if kind is Kind.DIVIDE:
        cycles = 16 if mnemonic[0] == "v" else 7
        return _Rule(stall=cycles, latency=cycles)
    extends = mnemonic.startswith(("sxt", "uxt"))
    is_slow = kind is Kind.MULTIPLY or instruction.shifted or (kind is Kind.DSP and not extends)
    is_simple = extends or kind is Kind.BRANCH or mnemonic.startswith(("it", "nop", "mov"))
    is_simple |= mnemonic in ("add", "sub") and "#" in instruction.text
    return _Rule(latency=2 if is_slow else 1, pairs=is_simple and instruction.size == 2)


class OverlappingBeats(Pipeline):
    def __init__(self) -> None:
        self._ready: dict[str, int] = {}
        self._ready_late: dict[str, int] = {}
        self._free = [0] * len(_Pipe)
        self._may_pair = False

    def start(self, instruction: Instruction) -> int:
        return self._start(instruction, _rule(instruction))

    def _start(self, instruction: Instruction, rule: _Rule) -> int:
        start = self.now - (self._may_pair and rule.pairs)
        if rule.pipe and self._free[rule.pipe] > start:
            start = self._free[rule.pipe]
        for table, names in (
            (self._ready, instruction.operands + instruction.address),
            (self._ready_late, instruction.late),
        ):
            for name in names:
                if table.get(name, 0) > start:
                    start = table[name]
        return start

    def issue(self, instruction: Instruction) -> None:
        rule = _rule(instruction)
        start = self._start(instruction, rule)
        self._may_pair = instruction.size == 2 and start >= self.now
        self._free[rule.pipe], self.now = start + rule.busy, start + rule.stall
        if instruction.increment:
            self._ready[instruction.increment.register] = start + 1
        for name in instruction.writes:
            # A branch can share the cycle of the comparison that it tests.
            self._ready[name] = start + rule.latency - (name == "nzcv")
            self._ready_late[name] = start + rule.latency - rule.bypass

    def refill(self) -> None:
        self._may_pair = False


def _jump_cycles(branch: Instruction) -> int:
    """Once a low-overhead loop runs, its last instruction is not even fetched."""
    return -1 if branch.mnemonic in ("le", "letp") else 2


_EVIDENCE = (
    "A separate model of this pipeline, without memory stalls, came within 8% of four "
    "published layers on an Apollo510."
)
CORTEX_M55 = Timing(OverlappingBeats, _jump_cycles, c_cycles=1.4, evidence=_EVIDENCE)
