"""Chooses kernels and fusion together: the cheapest segments that each fit a number of bytes.

A run of consecutive layers is cut into segments by dynamic programming. A segment of several layers
is a chain. Flash enters as a price in cycles for each byte, so one search serves every goal.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache
from typing import NamedTuple

from cgen._backend.kernels.kernel import Reduction
from cgen._backend.planner.binding import Binding
from cgen._backend.planner.segment import Liveness, Segment, can_follow
from cgen._backend.planner.timeline import runs
from cgen._lowering.layers.program import Layer

LONGEST_CHAIN = 32
# A chain is tried with kernels chosen at each of these rates of its cycles against its memory.
_THRIFT = (0.02, 0.15, 1.0, 50.0)
_CHAIN_TABLE_BYTES_PER_CALL = 3
# Neighbouring points of the frontier differ by at least this share of memory.
_FRONTIER_STEP = 0.01


class Choice(NamedTuple):
    segments: tuple[Segment, ...]
    # Cycles, plus flash at its price.
    expense: float

    @property
    def ram(self) -> int:
        return max((segment.ram for segment in self.segments), default=0)

    @property
    def cycles(self) -> float:
        return sum(segment.cycles for segment in self.segments)

    @property
    def stall_cycles(self) -> float:
        """The part of its cycles, and so of its expense, in which it waits for flash."""
        return sum(member.stall_cycles for segment in self.segments for member in segment.members)


class Search:
    def __init__(self, liveness: Liveness, candidates: Mapping[Layer, Sequence[Binding]]) -> None:
        self._liveness = liveness
        self._candidates = candidates
        self._runs = [
            [layer for layer in run if isinstance(layer, Layer)]
            for run in runs(liveness.program.body)
        ]
        self._segment = cache(lambda members: Segment(members, liveness))
        self._least_alone = {
            layer: min(self._segment((binding,)).ram for binding in bindings)
            for layer, bindings in candidates.items()
        }
        self._flash = _flash_shares(candidates)
        self._options = cache(self._list_options)
        self.frontier = cache(self._trace_frontier)

    def cycles_per_flash_byte(self) -> float:
        """The ratio of the two for the fastest kernels, which gives prices a scale."""
        fastest = [min(found, key=lambda one: one.cycles) for found in self._candidates.values()]
        flash = sum(self._flash[binding] for binding in fastest)
        return (1 + sum(binding.cycles for binding in fastest)) / (1 + flash)

    def cheapest(self, ram: float, flash_price: float) -> Choice | None:
        """The cheapest choice in which no segment needs more than `ram` bytes."""
        chosen: list[Segment] = []
        total = 0.0
        for options in self._options(flash_price):
            best: list[tuple[float, Segment | None]] = [(0, None)]
            for ending_here in options:
                fitting = (
                    (best[-len(segment.members)][0] + expense, segment)
                    for segment, expense in ending_here
                    if segment.ram <= ram
                )
                best.append(min(fitting, key=lambda pair: pair[0], default=(math.inf, None)))
            total += best[-1][0]
            if total == math.inf:
                return None
            while (last := best[-1][1]) is not None:
                chosen.append(last)
                del best[-len(last.members) :]
        return Choice(tuple(sorted(chosen, key=lambda segment: segment.first)), total)

    def _trace_frontier(self, flash_price: float) -> list[Choice]:
        """Choices from the cheapest to the smallest, each the cheapest for its memory."""
        least = self._least_ram(flash_price)
        found: list[Choice] = []
        ram = math.inf
        while not found or found[-1].ram > least:
            choice = self.cheapest(ram, flash_price)
            assert choice is not None
            found.append(choice)
            ram = max(least, choice.ram * (1 - _FRONTIER_STEP))
        return found

    def _least_ram(self, flash_price: float) -> float:
        overall = 0.0
        for options in self._options(flash_price):
            least = [0.0]
            for ending_here in options:
                sizes = (max(least[-len(s.members)], s.ram) for s, _ in ending_here)
                least.append(min(sizes, default=math.inf))
            overall = max(overall, least[-1])
        return overall

    def _list_options(self, flash_price: float) -> list[list[list[tuple[Segment, float]]]]:
        """For each run and each of its layers, the segments that end there, with their expense."""

        def expense(binding: Binding) -> float:
            return binding.cycles + flash_price * self._flash[binding]

        listed = []
        for run in self._runs:
            options: list[list[tuple[Segment, float]]] = [[] for _ in run]
            for start, layer in enumerate(run):
                alone = [(binding,) for binding in self._candidates[layer]]
                chains = self._chains(run[start : start + LONGEST_CHAIN], expense)
                offered = list(dict.fromkeys([*alone, *chains]))
                if layer is self._liveness.program.arrival:
                    offered = self._for_arrival(offered)
                for members in offered:
                    calls = sum(member.kernel.calls for member in members) * (len(members) > 1)
                    tables = flash_price * calls * _CHAIN_TABLE_BYTES_PER_CALL
                    total = sum(map(expense, members)) + tables + calls
                    options[start + len(members) - 1].append((self._segment(members), total))
            listed.append(options)
        return listed

    def _for_arrival(self, offered: list[tuple[Binding, ...]]) -> list[tuple[Binding, ...]]:
        """The chains in which the input is never whole. Failing those, its rows are collected."""
        direct, *staged = self._candidates[offered[0][0].layer]
        frame = self._liveness.aliases.root(direct.output)
        fused = (members for members in offered if frame in self._segment(members).inner)
        return [(direct, *members[1:]) for members in fused] or [((staged or [direct])[0],)]

    def _chains(
        self, layers: Sequence[Layer], expense: Callable[[Binding], float]
    ) -> Iterator[tuple[Binding, ...]]:
        """The chains that begin with the first layer and could save memory."""
        liveness = self._liveness
        start = liveness.timeline.time[layers[0]]
        streaming: list[list[Binding]] = []
        narrowest_inside = math.inf
        # The caller's rows are fused with all that read them, even where that saves nothing.
        due = None
        if layers[0] is liveness.program.arrival:
            due = liveness.timeline.last[liveness.aliases.root(layers[0].outputs[0])]
        for count, layer in enumerate(layers, 1):
            leanest = [min(found, key=_rows_held) for found in streaming]
            usable = [
                binding
                for binding in self._candidates[layer]
                if binding.streams and can_follow(leanest, binding, liveness.aliases)
            ]
            if not usable:
                return
            streaming.append(usable)
            ends = max(liveness.carried[start], liveness.carried[start + count])
            tallest = max(self._least_alone[layer] for layer in layers[:count])
            # Cutting a chain where it is no wider than at its ends loses nothing.
            if count > 1 and (ends < min(narrowest_inside, tallest) or start + count - 1 == due):
                yield from self._kernels_for_chain(streaming, ends, expense)
            narrowest_inside = min(narrowest_inside, liveness.carried[start + count])
            if narrowest_inside <= liveness.carried[start] and start + count > (due or 0):
                return

    def _kernels_for_chain(
        self, streaming: list[list[Binding]], ends: int, expense: Callable[[Binding], float]
    ) -> Iterator[tuple[Binding, ...]]:
        least_expense = sum(min(map(expense, found)) for found in streaming)
        least_memory = ends + sum(min(map(_rows_held, found)) for found in streaming)
        for thrift in _THRIFT:
            byte_price = thrift * least_expense / least_memory
            members: list[Binding] = []
            for found in streaming:
                usable = [one for one in found if can_follow(members, one, self._liveness.aliases)]
                if not usable:
                    break
                members.append(min(usable, key=lambda b: expense(b) + byte_price * _rows_held(b)))
            else:
                yield tuple(_using_shared_scratch(members, streaming, expense))


def _using_shared_scratch(
    members: Sequence[Binding], streaming: list[list[Binding]], expense: Callable[[Binding], float]
) -> Iterator[Binding]:
    """Members take turns in one scratch, so each may as well use all that the largest needs."""
    kernels = [member.kernel for member in members if not isinstance(member.kernel, Reduction)]
    room = max((kernel.scratch_bytes for kernel in kernels), default=0)

    def can_replace(member: Binding, other: Binding) -> bool:
        old, new = member.kernel, other.kernel
        return (
            not isinstance(old, Reduction)
            and not isinstance(new, Reduction)
            and (new.inputs, new.output, other.operands)
            == (old.inputs, old.output, member.operands)
            and (new.safe_offset, new.in_place) == (old.safe_offset, old.in_place)
            and new.scratch_bytes <= room
        )

    for member, found in zip(members, streaming):
        yield min([member, *(other for other in found if can_replace(member, other))], key=expense)


def _rows_held(binding: Binding) -> int:
    """Roughly what a kernel adds to a chain's memory. Most scratch is shared, so counts less."""
    kernel = binding.kernel
    windows = [*binding.inputs, (binding.output, kernel.output)]
    rows = sum(len(reach.offsets) * binding.row_bytes(tensor, reach) for tensor, reach in windows)
    return rows // 2 + kernel.scratch_bytes // (1 if isinstance(kernel, Reduction) else 2)


def _flash_shares(candidates: Mapping[Layer, Sequence[Binding]]) -> dict[Binding, float]:
    """Each kernel's flash, with a routine split among the layers that could share it."""
    users = Counter(
        routine
        for bindings in candidates.values()
        for routine in {routine for binding in bindings for routine in binding.routines}
    )
    return {
        binding: binding.constant_bytes
        + binding.call_code_bytes
        + sum(routine.code_bytes / users[routine] for routine in binding.routines)
        for bindings in candidates.values()
        for binding in bindings
    }
