"""From a module to its plan. With a sliding window, the goal also decides which rows are kept."""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable

from cgen._backend.planner.flash import flash_bytes
from cgen._backend.planner.goal import Goal
from cgen._backend.planner.plan import Plan
from cgen._backend.planner.planning import RAM_SLOWDOWN, RamError
from cgen._base.cores.core import Core
from cgen._base.errors import Error
from cgen._lowering.layers.lowering import split_program
from cgen._lowering.layers.program import Program
from cgen._lowering.sliding.keeping import Keeping
from cgen._lowering.sliding.windows import WindowState, find_window

# Kernels are less efficient on few rows, so an estimated gain below this is put to the test.
_CERTAIN_GAIN = 2
_HOPS_NAMED = 3


def best_plan(program: Program, goal: Goal, core: Core, plan: Callable[[Program], Plan]) -> Plan:
    """`program` is optimized. `plan` takes one that is split into layers."""
    window = find_window(program)
    if window is None:
        return plan(split_program(program))
    _warn_of_strides(window)
    plain = window.only_window
    plans: list[Plan] = []
    refusals: list[Error] = []

    def attempt(choice: Keeping) -> None:
        try:
            plans.append(plan(split_program(window.rewritten(choice))))
        except Error as error:
            refusals.append(error)

    # Each choice is tried in the end, unless its state alone is too large.
    pending = sorted(_in_order(window, goal), key=lambda c: c.state_bytes >= (goal.ram or math.inf))
    while pending and not plans:
        choice = pending.pop(0)
        if choice.state_bytes <= min(map(_least_ram, refusals), default=math.inf):
            attempt(choice)
        # Smaller choices help with memory. Against anything else only the plain window may.
        if refusals and not isinstance(refusals[-1], RamError) and goal.flash is None:
            pending = [each for each in pending if each is plain]
    if not plans:
        raise min(reversed(refusals), key=lambda e: isinstance(e, RamError) and _least_ram(e))
    is_close = plain.cost < _CERTAIN_GAIN * choice.cost
    if plain in pending and (is_close or goal.optimize == "flash"):
        attempt(plain)
    if goal.optimize == "flash":
        return min(plans, key=lambda each: flash_bytes(each, core))
    if goal.optimize == "ram":
        most = RAM_SLOWDOWN * min(each.cycles for each in plans)
        return min((each for each in plans if each.cycles <= most), key=lambda each: each.ram)
    return min(plans, key=lambda each: each.cycles)


def _in_order(window: WindowState, goal: Goal) -> list[Keeping]:
    """The one that suits the goal best, then those that may fit where it does not."""
    choices, plain = window.choices, window.only_window
    if goal.optimize == "ram":
        quick = sum(each.cost <= RAM_SLOWDOWN * choices[0].cost for each in choices)
        choices = [*choices[quick - 1 :], *choices[: quick - 1]]
    same = [each for each in choices if each.kept == plain.kept]
    return [plain if each in same else each for each in choices] + [plain] * (not same)


def _least_ram(refusal: Error) -> float:
    return refusal.smallest.ram if isinstance(refusal, RamError) else math.inf


def _warn_of_strides(window: WindowState) -> None:
    gains = window.faster_hops()
    if named := sorted(sorted(gains, key=lambda hop: -gains[hop])[:_HOPS_NAMED]):
        hops = " or ".join(f"{hop} (about {gains[hop]:.1f} times)" for hop in named)
        warnings.warn(
            f"the model's strides do not divide a hop of {window.hop}, so rows are computed again "
            f"in each run. A run would be faster with a hop of {hops}.",
            stacklevel=4,
        )
