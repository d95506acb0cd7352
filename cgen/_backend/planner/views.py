"""Removes the layers that only give bytes another name: reshapes, slices and concatenations.

Whether a layer does is found by running it on the positions of its inputs' elements, so one test
covers every operator and attribute, such as a transpose of axes of length 1.
"""

from __future__ import annotations

import math
from collections import defaultdict
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from cgen._backend.planner.timeline import Aliases, Timeline
from cgen._base.dtypes import Array, item_bytes
from cgen._lowering.layers.positions import is_traceable, trace_positions
from cgen._lowering.layers.program import Assign, Layer, Program, Tensor, map_statements, statements
from cgen._lowering.passes.dataflow import moves_data_only

# A small slice is copied if it would keep its large parent alive for more statements than this.
_SLICE_PATIENCE = 4


class _View(NamedTuple):
    inner: Tensor
    outer: Tensor
    offset: int


def remove_views(program: Program, alignment: int, external_io: bool) -> tuple[Program, Aliases]:
    """The program without its views, and where their tensors lie."""
    finder = _ViewFinder(program, alignment, external_io)
    body = map_statements(program.body, Layer, lambda layer: [] if finder.take(layer) else [layer])
    return replace(program, body=body), finder.aliases


class _ViewFinder:
    def __init__(self, program: Program, alignment: int, external_io: bool) -> None:
        self.aliases = Aliases()
        self._alignment = alignment
        self._timeline = Timeline(program, Aliases())
        self._assigned_at: dict[Tensor, list[int]] = defaultdict(list)
        self._needed_until = dict(self._timeline.last)
        for statement in reversed(list(statements(program.body))):
            if isinstance(statement, Assign):
                self._assigned_at[statement.destinations[0]].append(self._timeline.time[statement])
            elif isinstance(statement, Layer) and moves_data_only(statement.function):
                until = max(self._needed_until[output] for output in statement.outputs)
                for source in statement.inputs:
                    self._needed_until[source] = max(self._needed_until[source], until)
        self._state = set(program.state)
        self._immovable = {*self._assigned_at, *program.state}
        self._immovable.update(program.inputs if external_io else ())

    def take(self, layer: Layer) -> bool:
        """Record the layer as views if it can be. Then there is nothing left to compute."""
        if not any(output.nbytes for output in layer.outputs):
            return True
        if not is_traceable(layer) or not all(t.nbytes for t in layer.outputs):
            return False
        starts, results = trace_positions(layer)
        slices = _as_slices(layer, starts, results)
        parts = slices if slices and self._may_slice(layer, slices) else []
        if not parts and len(layer.inputs) > 1:
            parts = self._movable(_as_concatenation(layer, starts, results))
        for part in parts:
            self.aliases.nest(*part)
        return bool(parts)

    def _may_slice(self, layer: Layer, parts: list[_View]) -> bool:
        now = self._timeline.time[layer]
        taken = sum(part.inner.nbytes for part in parts)
        for inner, outer, offset in parts:
            root, until = self.aliases.root(outer), self._needed_until[inner]
            overwritten = any(now < time <= until for time in self._assigned_at.get(root, ()))
            small = 2 * taken < outer.nbytes
            lingers = until > self._timeline.last[outer] + _SLICE_PATIENCE
            # Accessors hand out pointers into the arena, never into flash or the state.
            is_outside = root.constant is not None or root in self._state
            leaves_arena = is_outside and until == self._timeline.end
            if offset % self._alignment or overwritten or leaves_arena or (small and lingers):
                return False
        return True

    def _movable(self, parts: list[_View]) -> list[_View]:
        """The parts' roots, if all of them can be made where the concatenation wants them."""
        moved = [part._replace(inner=self.aliases.root(part.inner)) for part in parts]
        distinct = len({part.inner for part in moved}) == len(moved)
        fit = all(
            root.nbytes == part.inner.nbytes
            and root not in self._immovable
            and root.constant is None
            and offset % self._alignment == 0
            for part, (root, _, offset) in zip(parts, moved)
        )
        return moved if distinct and fit else []


def _is_run(positions: Array) -> bool:
    return bool(np.all(np.diff(positions) == 1))


def _as_slices(layer: Layer, starts: list[int], results: list[Array]) -> list[_View]:
    parts = []
    for output, positions in zip(layer.outputs, results):
        first, last = np.searchsorted(starts, positions[[0, -1]], side="right") - 1
        if first != last or not _is_run(positions):
            return []
        offset = (int(positions[0]) - starts[first]) * item_bytes(output.dtype)
        parts.append(_View(output, layer.inputs[first], offset))
    return parts


def _as_concatenation(layer: Layer, starts: list[int], results: list[Array]) -> list[_View]:
    output, positions = layer.outputs[0], results[0]
    if len(results) > 1 or output.nbytes != sum(source.nbytes for source in layer.inputs):
        return []
    parts = []
    for source, start in zip(layer.inputs, starts):
        size, at = math.prod(source.shape), int(np.argmax(positions == start))
        if not np.array_equal(positions[at : at + size], np.arange(start, start + size)):
            return []
        parts.append(_View(source, output, at * item_bytes(output.dtype)))
    return parts
