"""Makes every `Assign` a single copy, and removes those whose tensors can share an address."""

from __future__ import annotations

import bisect
from dataclasses import replace

from cgen._backend.planner.binding import Binding, Kernels
from cgen._backend.planner.overlap import Crossing
from cgen._backend.planner.timeline import Aliases, Timeline, runs
from cgen._lowering.layers.program import Assign, Layer, Program, Statement, Tensor, map_statements


def own_outputs(program: Program, external_io: bool) -> Program:
    """Copy into a tensor of its own each output that cannot be handed out where it lies."""
    copies: list[Statement] = []
    outputs = []
    for output in program.outputs:
        if external_io or output.constant is not None:
            copy = replace(output, constant=None)
            copies.append(Assign((copy,), (output,)))
            output = copy
        outputs.append(output)
    return replace(program, outputs=tuple(outputs), body=(*program.body, *copies))


def sequence_copies(program: Program) -> Program:
    return replace(program, body=map_statements(program.body, Assign, _single_copies))


def _single_copies(assign: Assign) -> list[Statement]:
    pairs = zip(assign.destinations, assign.sources)
    pending = {target: source for target, source in pairs if target is not source and target.nbytes}
    copies: list[Statement] = []
    while pending:
        needed = set(pending.values())
        free = [target for target in pending if target not in needed]
        if not free:
            # Only cycles are left. Setting one value aside opens one.
            blocked = next(iter(pending))
            spare = replace(blocked)
            copies.append(Assign((spare,), (blocked,)))
            pending = {t: spare if source is blocked else source for t, source in pending.items()}
        copies += [Assign((target,), (pending.pop(target),)) for target in free]
    return copies


def remove_copies(
    program: Program, aliases: Aliases, kernels: Kernels, external_io: bool
) -> Program:
    """Give a copy's two tensors one address, wherever that loses no value that is still needed."""
    merger = _Merger(program, aliases, kernels, external_io)
    dropped = {
        copy
        for run in runs(program.body, (Layer, Assign))
        for copy in run
        if isinstance(copy, Assign) and merger.take(copy, run[0])
    }
    body = map_statements(program.body, Assign, lambda copy: [] if copy in dropped else [copy])
    return replace(program, body=body)


class _Merger:
    def __init__(
        self, program: Program, aliases: Aliases, kernels: Kernels, external_io: bool
    ) -> None:
        self._aliases = aliases
        self._kernels = kernels
        self._timeline = Timeline(program, aliases)
        self._layers = {
            time: layer for layer, time in self._timeline.time.items() if isinstance(layer, Layer)
        }
        self._outside = {*program.state, *(program.inputs + program.outputs) * external_io}

    def take(self, copy: Assign, run_start: Statement) -> bool:
        timeline, now = self._timeline, self._timeline.time[copy]
        source, target = map(self._aliases.root, copy.sources + copy.destinations)
        if source is target or source.constant is not None or source.nbytes != target.nbytes:
            return False
        hands_over = timeline.last[source] == now == timeline.first[target]
        is_local = (
            timeline.time[run_start] <= timeline.first[source] <= timeline.last[source] == now
        )
        if not (
            (hands_over and self._outside.isdisjoint((source, target)))
            or (is_local and self._is_free_for(target, source, now))
        ):
            return False
        self._aliases.nest(source, target, 0)
        timeline.merge(source, target)
        return True

    def _is_free_for(self, target: Tensor, source: Tensor, now: int) -> bool:
        """Whether the target's old value is dead when the source is written, or dies in that."""
        born, uses = self._timeline.first[source], self._timeline.touches[target]
        meanwhile = set(uses[bisect.bisect_left(uses, born) : bisect.bisect_left(uses, now)])
        if meanwhile == {born} and born in self._layers:
            ways = self._kernels(self._layers[born])
            return all(self._works_in_place(way, target, source) for way in ways)
        return not meanwhile

    def _works_in_place(self, binding: Binding, old: Tensor, new: Tensor) -> bool:
        aliases, outputs = self._aliases, binding.layer.outputs
        read = [operand for operand in binding.operands if aliases.root(operand) is old]
        if len(outputs) > 1 or aliases.root(binding.output) is not new or not read:
            return False
        is_whole = all(map(aliases.fills_root, [*read, *outputs]))
        return is_whole and Crossing([binding], aliases, old, 0).works_in_place()
