"""Whether a model fits a part's memories, the plan that does, and both for every known part."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial

from cgen._backend.emit.stack import stack_bound
from cgen._backend.kernels.generic import KnownKernels
from cgen._backend.planner.binding import Kernels, kernels_for, priced_for
from cgen._backend.planner.estimate import estimate_of
from cgen._backend.planner.flash import flash_bytes
from cgen._backend.planner.goal import Goal
from cgen._backend.planner.plan import Plan
from cgen._backend.planner.planning import make_plan
from cgen._backend.planner.rounds import count_rounds
from cgen._base.cores.core import Core, all_parts, find_target
from cgen._base.errors import Error
from cgen._ir.relay.module import IRModule
from cgen._lowering.layers.lowering import optimized_program, split_program
from cgen._lowering.layers.program import Program
from cgen._lowering.sliding.windows import find_window
from cgen._tools.planning import best_plan


@dataclass(frozen=True)
class Fit:
    """The fields are those of `cgen fit --json`."""

    part: str
    fits: bool
    # What the model takes, as `cgen compile` gives it for this part. The stack is a bound.
    ram: int
    stack: int
    flash: int
    # Modelled.
    cycles: int
    milliseconds: float | None
    rounds_are_known: bool
    # What the part has.
    core: str
    megahertz: float
    part_ram: int
    part_flash: int
    # "RAM", "flash", both or neither.
    lacks: tuple[str, ...]


def shortages(plan: Plan, goal: Goal, target: Core) -> dict[str, str]:
    """The part's memories that are too small, with figures. Pools are the user's to place."""
    part, found = target.part, {}
    if part is None:
        return {}
    ram = plan.ram + stack_bound(plan)
    if ram > part.ram_bytes and not goal.pools:
        found["RAM"] = f"{ram:,} bytes of RAM with its stack, of {part.ram_bytes:,} in one block"
    flash = flash_bytes(plan, target) + goal.other_flash
    if flash > part.flash_bytes:
        found["flash"] = f"up to {flash:,} bytes of flash, of {part.flash_bytes:,}"
    return found


def warn_of_shortages(name: str, plan: Plan, goal: Goal, target: Core) -> None:
    if lacking := shortages(plan, goal, target):
        warnings.warn(
            f"{name} does not fit {target.label}: it needs {' and '.join(lacking.values())}. "
            "`cgen fit` lists the parts that it does fit.",
            stacklevel=3,
        )


def fitted_plan(
    program: Program, goal: Goal, target: Core, plan_of: Callable[[Program, Goal], Plan]
) -> Plan:
    """The goal's plan, unless that is too large for the part and another is not.

    `program` is optimized. `plan_of` takes one that is split into layers.
    """

    def best(goal: Goal) -> Plan:
        return best_plan(program, goal, target, lambda layers: plan_of(layers, goal))

    plan = best(goal)
    if target.part is None or not shortages(plan, goal, target):
        return plan
    ram, flash = target.part.ram_bytes - stack_bound(plan), target.part.flash_bytes
    within = replace(
        goal,
        ram=goal.ram if goal.pools else max(min(goal.ram or ram, ram), 1),
        flash=min(goal.flash or flash, flash),
    )
    try:
        return best(within)
    except Error:
        # The part may have external memories, so this is worth only a warning.
        return plan


def fit_every_part(module: IRModule) -> list[Fit]:
    """In the order of the parts' lists."""
    known: KnownKernels = {}
    cores = dict.fromkeys(part.core for part in all_parts())
    fits = {fit.part: fit for core in cores for fit in _fits(module, find_target(core), known)}
    return [fits[part.name] for part in all_parts()]


def _fits(module: IRModule, core: Core, known: KnownKernels) -> Iterator[Fit]:
    """Lowering, kernels and rounds take most of the time, and are the same for a core's parts."""
    program, kernels, goal = optimized_program(module, core), kernels_for(core, known), Goal()
    # With a sliding window, each part may keep other rows, and so have other layers.
    shared = None if find_window(program) else split_program(program)
    rounds = None
    for part in (each for each in all_parts() if each.core == core.name):
        target = find_target(part.name)
        plan_of = partial(_plan, shared, priced_for(target, kernels), target)
        plan = fitted_plan(program, goal, target, plan_of)
        if rounds is None or shared is None:
            rounds = count_rounds(plan.program, plan.aliases)
        cycles = estimate_of(plan, target, rounds).cycles
        lacks = tuple(shortages(plan, goal, target))
        yield Fit(
            part=part.name,
            fits=not lacks,
            ram=plan.ram,
            stack=stack_bound(plan),
            flash=flash_bytes(plan, target),
            cycles=cycles,
            milliseconds=target.milliseconds(cycles),
            rounds_are_known=rounds.are_known,
            core=part.core,
            megahertz=part.megahertz,
            part_ram=part.ram_bytes,
            part_flash=part.flash_bytes,
            lacks=lacks,
        )


def _plan(
    shared: Program | None, kernels: Kernels, target: Core, layers: Program, goal: Goal
) -> Plan:
    return make_plan(shared or layers, goal, kernels, target)
