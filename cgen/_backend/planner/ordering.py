"""Orders independent layers so that the least memory is live at once, by a beam search."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import replace
from typing import NamedTuple

from cgen._backend.planner.timeline import Aliases, Timeline, runs
from cgen._lowering.layers.program import Layer, Program, Statement, Tensor, map_statements

# The search keeps about this many partial orders in all, shared among a run's positions.
_EFFORT = 20_000
_WIDEST_BEAM = 256
# Of the layers that are ready, only the first few in the given order are tried.
_CHOICES = 8


class _Prefix(NamedTuple):
    """The beginning of an order. Sets of layers are bit masks."""

    peak: int
    live: int
    done: int
    ready: int
    newest: int
    before: _Prefix | None


def order_layers(program: Program, aliases: Aliases) -> Program:
    timeline = Timeline(program, aliases)
    moved: dict[Statement, Layer] = {}
    for run in runs(program.body):
        layers = [layer for layer in run if isinstance(layer, Layer)]
        moved.update(zip(run, _OrderSearch(layers, aliases, timeline).best_order()))
    return replace(program, body=map_statements(program.body, Layer, lambda old: [moved[old]]))


class _OrderSearch:
    def __init__(self, layers: list[Layer], aliases: Aliases, timeline: Timeline) -> None:
        self._layers = layers
        self._needs = [0] * len(layers)
        self._followers: list[list[int]] = [[] for _ in layers]
        self._users: dict[Tensor, int] = defaultdict(int)
        self._roots: list[list[Tensor]] = []
        writers: dict[Tensor, list[int]] = defaultdict(list)
        readers: dict[Tensor, list[int]] = defaultdict(list)
        for index, layer in enumerate(layers):
            read = [aliases.root(tensor) for tensor in layer.inputs]
            written = [aliases.root(tensor) for tensor in layer.outputs]
            earlier = {other for root in read for other in writers[root]}
            earlier.update(other for root in written for other in readers[root] + writers[root])
            for other in earlier:
                self._needs[index] |= 1 << other
                self._followers[other].append(index)
            for roots, accessors in ((read, readers), (written, writers)):
                for root in roots:
                    accessors[root].append(index)
                    self._users[root] |= 1 << index
            self._roots.append(list(dict.fromkeys(read + written)))
        start, stop = timeline.time[layers[0]], timeline.time[layers[-1]]
        self._born = {root for root in self._users if timeline.first[root] >= start}
        self._dying = {root for root in self._users if timeline.last[root] <= stop}

    def best_order(self) -> list[Layer]:
        ready = sum(1 << index for index, needs in enumerate(self._needs) if not needs)
        given = empty = _Prefix(0, 0, 0, ready, -1, None)
        beam, width = [empty], min(_WIDEST_BEAM, 1 + _EFFORT // len(self._layers))
        for index in range(len(self._layers)):
            given = self._extend(given, index)
            beam = self._widen(beam)[:width]
        # The given order finishes one branch before the next, which suits fusion. It wins ties.
        prefix = beam[0] if beam[0].peak < given.peak else given
        order = []
        while prefix.before is not None:
            order.append(self._layers[prefix.newest])
            prefix = prefix.before
        return order[::-1]

    def _widen(self, beam: list[_Prefix]) -> list[_Prefix]:
        best: dict[int, _Prefix] = {}
        for prefix in beam:
            ready = prefix.ready
            for _ in range(min(_CHOICES, ready.bit_count())):
                lowest = ready & -ready
                ready ^= lowest
                longer = self._extend(prefix, lowest.bit_length() - 1)
                if longer.done not in best or longer.peak < best[longer.done].peak:
                    best[longer.done] = longer
        return sorted(best.values(), key=lambda prefix: (prefix.peak, prefix.live))

    def _extend(self, prefix: _Prefix, index: int) -> _Prefix:
        done = prefix.done | 1 << index
        during, freed = prefix.live, 0
        for root in self._roots[index]:
            if root in self._born and not self._users[root] & prefix.done:
                during += root.nbytes
            if root in self._dying and not self._users[root] & ~done:
                freed += root.nbytes
        ready = prefix.ready ^ 1 << index
        ready |= sum(
            1 << after for after in self._followers[index] if not self._needs[after] & ~done
        )
        return _Prefix(max(prefix.peak, during), during - freed, done, ready, index, prefix)
