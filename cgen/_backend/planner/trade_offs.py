"""What other amounts of RAM would cost or save, for the layers of a plan."""

from __future__ import annotations

from cgen._backend.planner.binding import kernels_for
from cgen._backend.planner.goal import Goal
from cgen._backend.planner.layout import Layout
from cgen._backend.planner.plan import Plan
from cgen._backend.planner.planning import FLASH_WEIGHT, candidates_of
from cgen._backend.planner.search import Search
from cgen._backend.planner.segment import Liveness
from cgen._backend.planner.step_limit import KernelsWithin
from cgen._base.cores.core import Core

_MOST_PLANS = 16


def alternatives(plan: Plan, target: Core) -> list[Plan]:
    """Plans for one arena, from the smallest to the fastest. Each is faster than the one before."""
    by_rows = plan.program.arrival is not None
    goal = Goal(external_io=bool(plan.port_offsets), by_rows=by_rows, step=plan.step_limit)
    kernels = kernels_for(target)
    if goal.step is not None:
        kernels = KernelsWithin(kernels, goal.step, target)
    candidates = candidates_of(plan.program, plan.aliases, plan.alignment, kernels, goal, target)
    outside = {*plan.program.state, *plan.port_offsets}
    liveness = Liveness(plan.program, plan.aliases, plan.alignment, outside)
    search = Search(liveness, candidates)
    choices = search.frontier(FLASH_WEIGHT * search.cycles_per_flash_byte())
    last = len(choices) - 1
    spread = sorted({step * last // (_MOST_PLANS - 1) for step in range(_MOST_PLANS)})
    layout = Layout(liveness, goal)
    plans = [layout.plan(choices[index].segments) for index in spread]
    best: list[Plan] = []
    for each in sorted(plans, key=lambda each: (each.ram, each.cycles)):
        if not best or each.cycles < best[-1].cycles:
            best.append(each)
    return best
