"""What one inference of a plan executes and how long it takes, without a toolchain.

It is on the terms of `cgen bench`: a part waits for its flash, and a bare core does not.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from cgen._backend.kernels.kernel import Cost
from cgen._backend.planner.binding import Binding
from cgen._backend.planner.plan import PlacedSegment, Plan
from cgen._backend.planner.rounds import Rounds, count_rounds
from cgen._base.cores.core import Core
from cgen._lowering.layers.program import Assign, Layer, statements

# What the function that runs the model executes: in all, for a copy, and for a turn in a chain.
_RUN_INSTRUCTIONS, _COPY_INSTRUCTIONS, _TURN_INSTRUCTIONS = 20, 10, 12
# For a turn in `NAME_step`.
_PHASE_TURN_INSTRUCTIONS = 30


class Effort(NamedTuple):
    instructions: float
    cycles: float


class Estimate(NamedTuple):
    instructions: int
    cycles: int
    layers: Mapping[Layer, Effort]
    # See `Rounds`.
    rounds_are_known: bool


def estimate_of(plan: Plan, target: Core, rounds: Rounds | None = None) -> Estimate:
    """`rounds` may be those of another plan with the same statements."""
    rounds = rounds or count_rounds(plan.program, plan.aliases)
    runs = dict(zip(statements(plan.program.body), rounds.runs, strict=True))
    layers = {
        member.layer: _layer_effort(member, segment, plan, runs[member.layer])
        for segment in plan.segments.values()
        for member in segment.members
    }
    rest = Cost(c_instructions=_RUN_INSTRUCTIONS)
    for statement, times in runs.items():
        if isinstance(statement, Assign):
            copied = ("copy a byte", statement.destinations[0].nbytes)
            rest += Cost(c_instructions=_COPY_INSTRUCTIONS, operations=(copied,)) * times
    instructions = rest.instructions + rest.operation_instructions(target)
    instructions += sum(each.instructions for each in layers.values())
    cycles = rest.cycles(target) + sum(each.cycles for each in layers.values())
    return Estimate(round(instructions), round(cycles), layers, rounds.are_known)


def _layer_effort(binding: Binding, segment: PlacedSegment, plan: Plan, runs: float) -> Effort:
    core = binding.core
    turn = _PHASE_TURN_INSTRUCTIONS if plan.runs_in_steps else _TURN_INSTRUCTIONS
    turns = turn * binding.batch * binding.kernel.calls * plan.takes_turns(segment)
    cycles = binding.zero_wait_cycles + turns * core.timing.c_cycles
    stalls = _stalls(binding, segment, plan, runs) if core.part else 0
    return Effort((binding.instructions + turns) * runs, cycles * runs + stalls)


def _stalls(binding: Binding, segment: PlacedSegment, plan: Plan, runs: float) -> float:
    """A binding knows its stalls when it runs alone and once. Others evict what it leaves."""
    flash, first = binding.core.flash, min(runs, 1)
    stalls = binding.stall_cycles * runs
    if plan.constant_bytes <= flash.data_cache_bytes:
        stalls -= binding.constant_bytes * flash.cycles_per_byte * (runs - first)
    loads = first if plan.running_code_bytes <= flash.code_cache_bytes else runs
    if (
        len(segment.members) > 1
        and sum(each.running_code_bytes for each in segment.members) > flash.code_cache_bytes
    ):
        loads *= binding.kernel.calls
    return stalls + loads * binding.loading_stalls
