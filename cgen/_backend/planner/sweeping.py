"""Gives addresses in one pass over time, where too many blocks are live together for a search.

The search of `packing` keeps every pair of such blocks, which is quadratic in, for instance, a
model's outputs. A sweep takes about linear time, and lets no block overlap another.
"""

from __future__ import annotations

import bisect
import heapq
from collections.abc import Iterable, Mapping, Sequence

from cgen._backend.planner.packing import UNBOUNDED, Lifetime, Offsets, Overlap, Packer

# A search may keep this many pairs, and this many more for each block.
_PAIRS = 100_000
_PAIRS_PER_BLOCK = 32


class Sweeper:
    """Stands in for a `Packer`. Sizes are multiples of the alignment, so all addresses are too."""

    def __init__(self, blocks: Sequence[Lifetime]) -> None:
        self._blocks = blocks

    def pack(self, lower_bound: int = 0, bisections: int = 0) -> Offsets:
        return self.first_fit(self._blocks)

    def first_fit(self, order: Iterable[Lifetime], size: int = UNBOUNDED) -> Offsets:
        """The order decides only between blocks that are born together."""
        offsets: Offsets = {}
        gaps = _Gaps(size)
        live: list[tuple[int, int, int]] = []
        for block in sorted(order, key=lambda block: block.first):
            while live and live[0][0] < block.first:
                gaps.give_back(*heapq.heappop(live)[1:])
            if not block.size:
                offsets[block] = 0
            elif (start := gaps.take(block.size)) is not None:
                offsets[block] = start
                heapq.heappush(live, (block.last, start, start + block.size))
        return offsets


class _Gaps:
    """The free ranges of a memory, ascending. No two touch."""

    def __init__(self, size: int) -> None:
        self._ranges = [(0, size)]

    def take(self, size: int) -> int | None:
        for index, (start, stop) in enumerate(self._ranges):
            if start + size <= stop:
                self._ranges[index : index + 1] = [(start + size, stop)] * (start + size < stop)
                return start
        return None

    def give_back(self, start: int, stop: int) -> None:
        ranges = self._ranges
        index = bisect.bisect(ranges, (start, stop))
        if index < len(ranges) and ranges[index][0] == stop:
            stop = ranges.pop(index)[1]
        if index and ranges[index - 1][1] == start:
            ranges[index - 1] = (ranges[index - 1][0], stop)
        else:
            ranges.insert(index, (start, stop))


def packer_for(
    blocks: Sequence[Lifetime],
    alignment: int,
    overlaps: Mapping[tuple[Lifetime, Lifetime], Overlap] | None = None,
) -> Packer | Sweeper:
    if _pairs_live_together(blocks) > _PAIRS + _PAIRS_PER_BLOCK * len(blocks):
        return Sweeper(blocks)
    return Packer(blocks, alignment, overlaps)


def _pairs_live_together(blocks: Sequence[Lifetime]) -> int:
    births = sorted(block.first for block in blocks if block.size)
    deaths = sorted(block.last for block in blocks if block.size)
    return sum(older - bisect.bisect_left(deaths, time) for older, time in enumerate(births))
