"""What other amounts of RAM would cost or save, for the layers of a plan."""

from __future__ import annotations

from cgen._planner.binding import kernels_for
from cgen._planner.goal import Goal
from cgen._planner.layout import Layout
from cgen._planner.plan import Plan
from cgen._planner.planning import FLASH_WEIGHT
from cgen._planner.search import Search
from cgen._planner.stage import Memory
from cgen._target import Target

_MOST_PLANS = 16


def alternatives(plan: Plan, target: Target) -> list[Plan]:
    """Plans for one arena, from the smallest to the fastest. Each is faster than the one before."""
    kernels = kernels_for(target)
    candidates = {each.layer: kernels(each.layer) for each in plan.bindings}
    outside = {*plan.program.state, *plan.port_offsets}
    memory = Memory(plan.program, plan.homes, plan.alignment, outside)
    search = Search(memory, candidates)
    choices = search.frontier(FLASH_WEIGHT * search.cycles_per_flash_byte())
    last = len(choices) - 1
    spread = sorted({step * last // (_MOST_PLANS - 1) for step in range(_MOST_PLANS)})
    layout = Layout(memory, Goal(external_io=bool(plan.port_offsets)))
    plans = [layout.plan(choices[index].stages) for index in spread]
    best: list[Plan] = []
    for each in sorted(plans, key=lambda each: (each.ram, each.cycles)):
        if not best or each.cycles < best[-1].cycles:
            best.append(each)
    return best
