"""Offers the planner only kernels whose turns fit the limit of `--step`.

A tuned kernel whose calls are too long is cut into slices. Where even those are too long, generic
loops take the layer, since they can stop after any statement.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache

from cgen._backend.kernels.generic import KnownKernels, LoopsKernel, loop_kernels, sliced_loops
from cgen._backend.planner.binding import Binding, Kernels
from cgen._backend.planner.bounds import (
    STEP_INSTRUCTIONS,
    TURN_INSTRUCTIONS,
    around_kernel,
    processor_of,
    turn_instructions,
)
from cgen._backend.planner.goal import Goal
from cgen._backend.planner.slicing import Slicer
from cgen._base.cores.core import Core
from cgen._base.errors import Error
from cgen._lowering.layers.framings import framings
from cgen._lowering.layers.program import Layer

# Leaves room to copy a few words in each turn.
LEAST_STEP = STEP_INSTRUCTIONS + TURN_INSTRUCTIONS + 200
# A step's budget is an int32_t.
_LONGEST_STEP = (1 << 31) - 1
# A layer with less than this share of a step's time does not set the pace.
_NOTABLE_SHARE = 0.1
# Slices and the state machine run less smoothly than whole layers.
_PACE_MARGIN = 1.1


def kernels_within(
    goal: Goal, layers: Iterable[Layer], kernels: Kernels, core: Core
) -> KernelsWithin | None:
    """A time becomes the instructions that fit it at the modelled pace of the slowest layer."""
    if goal.step_cycles is None:
        return None if goal.step is None else KernelsWithin(kernels, goal.step, core)
    fastest = [min(kernels(layer), key=lambda each: each.cycles) for layer in layers]
    notable = _NOTABLE_SHARE * min(goal.step_cycles, sum(each.cycles for each in fastest))
    paces = (
        (each.cycles if core.part else each.zero_wait_cycles) / each.instructions
        for each in fastest
        if each.cycles >= notable
    )
    pace = _PACE_MARGIN * max(paces, default=core.timing.c_cycles)
    return KernelsWithin(kernels, int(goal.step_cycles / pace), core, pace)


class KernelsWithin:
    """Stands in for `Kernels`. A layer that cannot keep to the limit gets none."""

    def __init__(self, kernels: Kernels, step: int, core: Core, pace: float | None = None) -> None:
        """`pace` is the cycles for each instruction, if the limit was given as a time."""
        self.step = min(step, _LONGEST_STEP)
        self._kernels = kernels
        self._pace = pace
        self._room = self.step - STEP_INSTRUCTIONS
        self._core = core
        self._known: KnownKernels = {}
        self._sliced_loops = cache(sliced_loops)
        self._bindings = cache(self._list_bindings)

    def __call__(self, layer: Layer) -> Sequence[Binding]:
        return self._bindings(layer)

    def require_all(self, layers: Iterable[Layer]) -> None:
        least = {layer: self._least_step(layer) for layer in layers if not self(layer)}
        worst = max(least, key=least.__getitem__, default=None)
        if worst is not None and least[worst] == math.inf:
            raise Error(
                f"--step cannot bound the layer {worst.name!r}, which calls C of your own",
                remedy="Write its operator as a tensor expression, or leave --step out.",
            )
        needed = max([LEAST_STEP, *map(math.ceil, least.values())])
        if needed > self.step:
            where = ""
            if worst is not None and least[worst] >= LEAST_STEP:
                where = f", for the layer {worst.name!r} {list(worst.outputs[0].shape)}"
            least_time = self._pace and self._core.milliseconds((needed + 1) * self._pace)
            advice = f"{math.ceil(1000 * least_time)}us" if least_time else needed
            raise Error(
                f"a step needs at least {needed} instructions, not {self.step}{where}",
                remedy=f"Use --step {advice} or more. Long steps cost the least time.",
            )

    def _fits(self, binding: Binding) -> bool:
        return turn_instructions(binding) <= self._room

    def _list_bindings(self, layer: Layer) -> list[Binding]:
        plain = self._kernels(layer)
        if not isinstance(plain[0].kernel, LoopsKernel):
            tuned = [*plain, *self._sliced_tuned(layer, plain)]
            if fitting := list(filter(self._fits, tuned)):
                return fitting
        elif all(map(self._fits, plain)):
            return list(plain)
        return self.fitted(self._generic(layer))

    def fitted(self, generic: Iterable[Binding]) -> list[Binding]:
        """Those that keep to the limit, as they are or in slices."""
        cut = (each if self._fits(each) else self._cut(each, self._room) for each in generic)
        return list(filter(self._fits, cut))

    def _generic(self, layer: Layer) -> list[Binding]:
        plain = self._kernels(layer)
        if all(isinstance(each.kernel, LoopsKernel) and each.kernel.loops for each in plain):
            return list(plain)
        offers = loop_kernels(layer, self._known, only_loops=True)
        return [Binding(self._core, layer, *offer) for offer in offers]

    def _cut(self, binding: Binding, room: int) -> Binding:
        limit = room - around_kernel(binding)
        kernel = self._sliced_loops(binding.kernel, limit, processor_of(self._core))
        return replace(binding, kernel=kernel)

    def _least_step(self, layer: Layer) -> float:
        finest = [self._cut(each, 0) for each in self._generic(layer)]
        return STEP_INSTRUCTIONS + min(map(turn_instructions, [*self._kernels(layer), *finest]))

    def _sliced_tuned(self, layer: Layer, plain: Sequence[Binding]) -> Iterator[Binding]:
        """For each framing whose fastest kernel takes too long."""
        if self._room < TURN_INSTRUCTIONS:
            return
        for way in framings(layer):
            rows = way.batch * way.form.result.height
            alike = [each for each in plain if each.batch * each.kernel.output.rows == rows]
            fastest = min(alike or plain, key=lambda each: each.cycles)
            if self._fits(fastest):
                continue
            work = (turn_instructions(fastest) - around_kernel(fastest)) * fastest.kernel.calls
            limit = self._room - max(map(around_kernel, alike or plain))
            row = work * fastest.batch / rows
            for kernel in Slicer(way.form, way.batch, limit, self._core).kernels(row):
                yield Binding(self._core, layer, kernel, way.operands, way.batch, way.padding)
