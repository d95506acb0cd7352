"""Gives addresses to blocks with lifetimes, in as little memory as it can find.

Blocks that are live together must not share a byte, unless an `Overlap` says how they may.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from cgen._base.numbers import round_up

UNBOUNDED = 1 << 62

_BISECTIONS = 6
# How many placements a search for one size may take back.
_BACKTRACKS = 600


@dataclass(frozen=True, eq=False)
class Lifetime:
    name: str
    size: int
    first: int
    last: int
    is_workspace: bool = False


class Overlap(NamedTuple):
    """The distances from an input's address up to an output's at which the output may lie."""

    at_most: int
    at_least: int
    zero: bool = False

    def shared_bytes(self, input_size: int, output_size: int) -> int:
        """The most memory that the overlap can save."""
        below, above = self.at_most + output_size, input_size - self.at_least
        return min(input_size, output_size, max(below, above, output_size * self.zero))


Offsets = dict[Lifetime, int]


def extent(offsets: Offsets) -> int:
    return max((offset + block.size for block, offset in offsets.items()), default=0)


class Packer:
    def __init__(
        self,
        blocks: Sequence[Lifetime],
        alignment: int,
        overlaps: Mapping[tuple[Lifetime, Lifetime], Overlap] | None = None,
    ) -> None:
        self._blocks = blocks
        self._alignment = alignment
        # For each block, its neighbours in time, each with the open intervals of distances from
        # the neighbour's address at which the block must not lie.
        self._banned: dict[Lifetime, list[tuple[Lifetime, int, int]]] = {b: [] for b in blocks}
        overlaps = overlaps or {}
        live: list[Lifetime] = []
        for block in sorted(blocks, key=lambda block: block.first):
            live = [other for other in live if other.last >= block.first]
            for other in live if block.size else ():
                self._keep_apart(other, block, overlaps.get((other, block)))
            live += [block] if block.size else []

    def _keep_apart(self, earlier: Lifetime, later: Lifetime, overlap: Overlap | None) -> None:
        low, high, zero = overlap or Overlap(-later.size, earlier.size)
        for start, stop in [(low, 0), (0, high)] if zero and low < 0 < high else [(low, high)]:
            self._banned[later].append((earlier, start, stop))
            self._banned[earlier].append((later, -stop, -start))

    def pack(self, lower_bound: int = 0, bisections: int = _BISECTIONS) -> Offsets:
        """The best packing found in so many searches. Stops as soon as it meets `lower_bound`."""
        orders = [
            sorted(self._blocks, key=lambda block: (block.first, -block.size)),
            sorted(self._blocks, key=lambda block: (-block.size, block.first)),
            sorted(self._blocks, key=lambda block: (-block.last, -block.size)),
        ]
        best = min((self.first_fit(order) for order in orders), key=extent)
        hopeless = lower_bound - self._alignment
        for attempt in range(bisections):
            if extent(best) <= round_up(hopeless + 1, self._alignment):
                break
            size = (hopeless + extent(best)) // 2 if attempt else lower_bound
            found = next(filter(None, (self._fit(order, size) for order in orders)), None)
            best, hopeless = (found, hopeless) if found else (best, size)
        return best

    def first_fit(self, order: Iterable[Lifetime], size: int = UNBOUNDED) -> Offsets:
        """Put each block as low as it goes. One that finds no room within `size` is left out."""
        offsets: Offsets = {}
        for block in order:
            for lowest in self._edges(block, offsets, size)[:1]:
                offsets[block] = lowest
        return offsets

    def _fit(self, order: Sequence[Lifetime], size: int) -> Offsets | None:
        """Search depth first, trying each block at both ends of each gap."""
        offsets: Offsets = {}
        untried: list[list[int]] = []
        backtracks = _BACKTRACKS + len(order)
        while len(offsets) < len(order):
            edges = self._edges(order[len(offsets)], offsets, size)
            # Near a wall a block leaves the largest gap. `pop` takes the last.
            room = size - order[len(offsets)].size
            untried.append(sorted(edges, key=lambda at: (-min(at, room - at), -at)))
            while not untried[-1]:
                untried.pop()
                backtracks -= 1
                if not untried or not backtracks:
                    return None
                offsets.popitem()
            offsets[order[len(offsets)]] = untried[-1].pop()
        return offsets

    def _edges(self, block: Lifetime, offsets: Offsets, size: int) -> list[int]:
        """The lowest and the highest address of each gap that the block fits, ascending."""
        banned = sorted(
            (offsets[other] + start, offsets[other] + stop)
            for other, start, stop in self._banned[block]
            if other in offsets
        )
        ceiling = size - block.size
        edges, low = [], 0
        for start, stop in [*banned, (ceiling, ceiling)]:
            high = min(start, ceiling) // self._alignment * self._alignment
            if low <= high:
                edges += [low, high]
            low = max(low, round_up(stop, self._alignment))
        return list(dict.fromkeys(edges))


def most_live_bytes(blocks: Iterable[Lifetime]) -> int:
    """A size that no packing without overlaps can go below."""
    changes = sorted(
        change for b in blocks for change in ((b.first, b.size), (b.last + 1, -b.size))
    )
    live = peak = 0
    for _, change in changes:
        live += change
        peak = max(peak, live)
    return peak
