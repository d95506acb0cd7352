"""From a program and a goal to a checked plan."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from cgen._backend.planner.arrival import streaming_bindings, with_arrival
from cgen._backend.planner.binding import Binding, Kernels
from cgen._backend.planner.checker import check_plan
from cgen._backend.planner.copies import own_outputs, remove_copies, sequence_copies
from cgen._backend.planner.flash import flash_bytes
from cgen._backend.planner.goal import Goal
from cgen._backend.planner.layout import Layout
from cgen._backend.planner.ordering import order_layers
from cgen._backend.planner.packing import Lifetime, most_live_bytes
from cgen._backend.planner.plan import Plan
from cgen._backend.planner.search import LONGEST_CHAIN, Choice, Search
from cgen._backend.planner.segment import Liveness, Segment
from cgen._backend.planner.step_limit import KernelsWithin, kernels_within
from cgen._backend.planner.timeline import Aliases, Timeline
from cgen._backend.planner.views import remove_views
from cgen._base import limits
from cgen._base.cores.core import GENERIC, Core
from cgen._base.dtypes import item_bytes
from cgen._base.errors import Error
from cgen._lowering.layers.program import Layer, Program, statements, writes

# What counts as nearly free. By default 1% more time must buy 20% of the RAM or 10% of the flash.
_RAM_WEIGHT = 0.05
FLASH_WEIGHT = 0.1
# More RAM can hide the waits for flash. By default a model takes at most this much more for it, so
# that it needs about the same RAM on every chip with its core.
_RAM_FOR_SLOW_FLASH = 1.1
# The goal "ram" stops at this much of the default's time. A RAM budget may go on.
RAM_SLOWDOWN = 1.2
# Under a flash goal or budget, flash is tried at these weights. At the last, nothing else counts.
_FLASH_WEIGHTS = (FLASH_WEIGHT, 0.3, 1.0, 3.0, 10.0, 100.0, 1e6)
# Estimates assume perfect packing, so a few of the best choices are really packed.
_FINALISTS = 4


class RamError(Error):
    """No plan fits the budget or the pools."""

    def __init__(self, cause: str, remedy: str, smallest: Plan) -> None:
        super().__init__(cause, remedy=remedy)
        self.smallest = smallest


def make_plan(program: Program, goal: Goal, kernels: Kernels, target: Core = GENERIC) -> Plan:
    program = sequence_copies(own_outputs(program, goal.external_io))
    alignment = _widest_element(program)
    program, aliases = remove_views(program, alignment, goal.external_io)
    within = kernels_within(goal, _layers(program), kernels, target)
    if within:
        kernels, goal = within, replace(goal, step=within.step)
    program = order_layers(remove_copies(program, aliases, kernels, goal.external_io), aliases)
    # Making kernels takes most of the time, so what is plainly too large is refused before that.
    _require_within(_least_ram(program, aliases), limits.RAM_BYTES, "RAM")
    if goal.by_rows:
        program = with_arrival(program, aliases)
    if within:
        within.require_all(layer for layer in _layers(program) if layer is not program.arrival)
    candidates = candidates_of(program, aliases, alignment, kernels, goal, target)
    ports = program.inputs + program.outputs if goal.external_io else ()
    liveness = Liveness(
        program, aliases, _with_scratch(alignment, candidates), outside={*program.state, *ports}
    )
    plan = _Planner(liveness, goal, candidates, target).best()
    _require_within(sum(plan.pools.values()) + plan.state_bytes, limits.RAM_BYTES, "RAM")
    _require_within(plan.constant_bytes, limits.CONSTANT_BYTES, "constants")
    check_plan(plan)
    return plan


def _layers(program: Program) -> list[Layer]:
    return [layer for layer in statements(program.body) if isinstance(layer, Layer)]


def candidates_of(
    program: Program, aliases: Aliases, alignment: int, kernels: Kernels, goal: Goal, target: Core
) -> dict[Layer, Sequence[Binding]]:
    own = {layer: () if layer is program.arrival else kernels(layer) for layer in _layers(program)}
    # Rows arrive as aligned as the arena is, which a kernel's scratch may decide.
    alignment = _with_scratch(alignment, own)
    more = (
        streaming_bindings(program, aliases, alignment, goal.step, target) if goal.by_rows else {}
    )
    if isinstance(kernels, KernelsWithin):
        more = {layer: kernels.fitted(bindings) for layer, bindings in more.items()}
    return {layer: [*bindings, *more.get(layer, ())] for layer, bindings in own.items()}


def _with_scratch(alignment: int, candidates: Mapping[Layer, Sequence[Binding]]) -> int:
    bindings = (each for found in candidates.values() for each in found)
    return max([alignment, *(each.kernel.scratch_alignment for each in bindings)])


def _least_ram(program: Program, aliases: Aliases) -> int:
    """No plan can shrink the tensors that were made longer ago than a chain lasts."""
    timeline = Timeline(program, aliases)
    return most_live_bytes(
        Lifetime(root.name, root.nbytes, first + LONGEST_CHAIN, timeline.last[root])
        for root, first in timeline.first.items()
        if root.constant is None and first + LONGEST_CHAIN <= timeline.last[root]
    )


def _require_within(size: int, limit: int, what: str) -> None:
    if size > limit:
        raise Error(
            f"the model needs at least {size:,} bytes of {what}, "
            f"above the limit of {limit >> 20} MiB",
            remedy="Use a smaller input or model.",
        )


def _widest_element(program: Program) -> int:
    """In bytes, and at least the 4 that kernels count on."""
    tensors = [*program.inputs, *program.outputs, *program.state]
    tensors += [tensor for statement in statements(program.body) for tensor in writes(statement)]
    return max([4, *(item_bytes(tensor.dtype) for tensor in tensors)])


class _Planner:
    def __init__(
        self,
        liveness: Liveness,
        goal: Goal,
        candidates: dict[Layer, Sequence[Binding]],
        target: Core,
    ) -> None:
        self._target = target
        self._goal = goal
        self._search = Search(liveness, candidates)
        self._layout = Layout(liveness, goal)
        self._plans: dict[tuple[Segment, ...], Plan] = {}

    def best(self) -> Plan:
        goal = self._goal
        enough = 0 if goal.optimize == "flash" else goal.flash or math.inf
        scale = self._search.cycles_per_flash_byte()
        plans = []
        for weight in _FLASH_WEIGHTS if enough < math.inf else [FLASH_WEIGHT]:
            plans.append(self._at_flash_price(weight * scale))
            if self._fits_ram(plans[-1]) and self._fits_flash(plans[-1], enough):
                return plans[-1]
        # The least RAM must not depend on the other goals, since the error states it.
        plans.append(self._smallest(FLASH_WEIGHT * scale))
        fitting = [plan for plan in plans if self._fits_ram(plan)]
        if not fitting:
            raise self._too_much_ram(min(plans, key=lambda plan: plan.ram))
        least_flash = min(fitting, key=self._flash)
        if not self._fits_flash(least_flash, goal.flash or math.inf):
            raise self._too_much_flash(least_flash)
        return least_flash

    def _at_flash_price(self, price: float) -> Plan:
        goal = self._goal
        if goal.optimize == "ram" and self._fits_ram(self._small(price)):
            return self._small(price)
        if goal.optimize == "speed" and goal.ram is None and not goal.pools:
            return self._balanced(price)
        within_budget = filter(self._fits_ram, map(self._plan, self._within_budget(price)))
        return next(within_budget, None) or self._smallest(price)

    def _balanced(self, price: float) -> Plan:
        """The fastest plan, but for savings that are nearly free."""

        def badness(choice: Choice, ram: int) -> float:
            stack = max((m.stack_bytes for s in choice.segments for m in s.members), default=0)
            return (1 + choice.expense) * math.pow(1 + ram + stack, _RAM_WEIGHT)

        # Whoever holds the inputs and outputs, a saving is weighed against all the RAM.
        ports = self._layout.port_bytes
        fixed = self._layout.state_bytes + ports
        choices = self._search.frontier(price)
        unstalled = (c._replace(expense=c.expense - c.stall_cycles) for c in choices)
        usual = min(unstalled, key=lambda c: badness(c, c.ram + fixed))
        most = (usual.ram + fixed) * _RAM_FOR_SLOW_FLASH
        affordable = [choice for choice in choices if choice.ram + fixed <= most]
        ranked = sorted(affordable, key=lambda c: badness(c, c.ram + fixed))
        finalists = ranked[:_FINALISTS]
        return self._plan(min(finalists, key=lambda c: badness(c, self._plan(c).ram + ports)))

    def _within_budget(self, price: float) -> Iterator[Choice]:
        """Choices that may fit, cheapest first."""
        room = (self._ram_budget() or math.inf) - self._layout.state_bytes
        room -= self._layout.progress_bytes
        if first := self._search.cheapest(room, price):
            yield first
            yield from (choice for choice in self._search.frontier(price) if choice.ram < first.ram)

    def _small(self, price: float) -> Plan:
        """The least RAM that does not cost too much time."""
        balanced = self._balanced(price)
        # Without waits for flash, so that the least RAM is about the same on every chip.
        most = RAM_SLOWDOWN * sum(binding.zero_wait_cycles for binding in balanced.bindings)
        quick = [c for c in self._search.frontier(price) if c.cycles - c.stall_cycles <= most]
        return self._least_ram(quick, balanced)

    def _smallest(self, price: float) -> Plan:
        return self._least_ram(self._search.frontier(price), self._small(price))

    def _least_ram(self, frontier: Sequence[Choice], rival: Plan) -> Plan:
        plans = [*map(self._plan, frontier[-_FINALISTS:]), rival]
        return min(plans, key=lambda plan: (plan.ram, plan.cycles))

    def _plan(self, choice: Choice) -> Plan:
        if choice.segments not in self._plans:
            self._plans[choice.segments] = self._layout.plan(choice.segments)
        return self._plans[choice.segments]

    def _ram_budget(self) -> int | None:
        goal = self._goal
        pools = sum(size for _, size in goal.pools) + self._layout.state_bytes
        return min(filter(None, (goal.ram, pools if goal.pools else None)), default=None)

    def _fits_ram(self, plan: Plan) -> bool:
        return not self._overfull_pools(plan) and plan.ram <= (self._goal.ram or math.inf)

    def _flash(self, plan: Plan) -> int:
        return flash_bytes(plan, self._target) + self._goal.other_flash

    def _fits_flash(self, plan: Plan, room: float) -> bool:
        return room == math.inf or self._flash(plan) <= room

    def _overfull_pools(self, plan: Plan) -> list[tuple[str, int, int]]:
        """The name of each, its size, and what the plan puts in it."""
        filled = zip(self._goal.pools, plan.needed_pools.values())
        return [(name, size, used) for (name, size), used in filled if used > size]

    def _too_much_ram(self, plan: Plan) -> Error:
        segments = next(segments for segments, made in self._plans.items() if made is plan)
        peak = max(segments, key=lambda segment: segment.ram, default=None)
        where = f"or shrink the layers at the peak:{_listed(peak.members)}" if peak else ""
        where = where or "or shrink its inputs and outputs."
        if self._goal.ram is not None and plan.ram > self._goal.ram:
            cause = f"the model needs at least {plan.ram} bytes of RAM, not {self._goal.ram}"
            return RamError(cause, f"Use --ram {plan.ram}, {where}", plan)
        name, size, used = self._overfull_pools(plan)[0]
        cause = f"the model needs at least {used} bytes in the pool {name}, not {size}"
        return RamError(cause, f"Use --pool {name}={used}, {where}", plan)

    def _too_much_flash(self, plan: Plan) -> Error:
        heaviest = sorted(plan.bindings, key=lambda binding: -binding.constant_bytes)[:3]
        flash = self._flash(plan)
        return Error(
            f"the model needs at least {flash} bytes of flash, not {self._goal.flash} "
            f"({plan.constant_bytes} of constants, and "
            f"up to {flash - plan.constant_bytes} of code and libraries)",
            remedy=f"Use --flash {flash}, or shrink the largest layers:{_listed(heaviest)}",
        )


def _listed(bindings: Sequence[Binding]) -> str:
    return "".join(f"\n    {each.layer.name!r} {list(each.output.shape)}" for each in bindings)
