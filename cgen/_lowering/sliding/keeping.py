"""Chooses the streams whose rows are kept, which trades state against time.

A choice is judged by estimates, in about instructions. The planner then has the last word.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import dataclass

from cgen._lowering.sliding.streams import Stream

# To begin a layer, and to copy a byte.
_CALL_COST, _BYTE_COST = 100, 1
# Rows in more pieces than this are computed with all between them.
_MOST_PIECES = 3
# As in the planner: 1% more time must buy 20% of the RAM.
_RAM_WEIGHT = 0.05
# The planner may have to try each.
_MOST_CHOICES = 8
# Another hop is worth naming if it takes at most this much of the time.
_FASTER = 0.8


@dataclass(frozen=True, eq=False)
class Keeping:
    hop: int
    # The rows of a stream that are state. The last of them are the new ones.
    kept: Mapping[Stream, range]
    # The rows that each run computes, in order and apart. For the window, those that it is given.
    computed: Mapping[Stream, Sequence[range]]
    cost: float
    state_bytes: int
    # With a guess at the arena.
    ram: int


def shift_of(stream: Stream, hop: int) -> int:
    """By how many rows it slides in a run, or 0 if those are not whole."""
    return 0 if hop % stream.period else int(hop * stream.rate)


def keeping(streams: Sequence[Stream], hop: int, passed: Set[Stream], rest: float) -> Keeping:
    """Keeps rows as late as it can, but not those of `passed`. `rest` costs what does not slide."""
    needed: dict[Stream, list[range]] = defaultdict(list)
    kept, computed, cost, arena = {}, {}, rest, 0
    for stream in reversed(streams):
        rows = _merged([range(stream.length)] if stream.is_needed_whole else needed[stream])
        arena = max(arena, sum(map(len, rows)) * stream.row_bytes)
        steady, shift = stream.steady, shift_of(stream, hop)
        new = range(steady.stop - shift, steady.stop)
        starts = (max(each.start, steady.start) for each in rows if each.stop > steady.start)
        oldest = min(starts, default=steady.stop)
        may_keep = stream.rule is None or (stream.may_be_kept and stream not in passed)
        if may_keep and shift and oldest < new.start:
            kept[stream] = range(oldest, steady.stop)
            before = (range(each.start, min(each.stop, oldest)) for each in rows)
            after = (range(max(each.start, steady.stop), each.stop) for each in rows)
            rows = _merged([*before, new, *after])
            cost += _CALL_COST + len(kept[stream]) * stream.row_bytes * _BYTE_COST
        if len(rows) > _MOST_PIECES and stream.rule:
            rows = [range(rows[0].start, rows[-1].stop)]
        computed[stream] = rows
        if stream.rule and not stream.is_view:
            cost += len(rows) * _CALL_COST + sum(map(len, rows)) * stream.row_cost
        for source in stream.sources:
            needed[source] += map(stream.rule.reads, rows) if stream.rule else ()
    state = sum(len(rows) * stream.row_bytes for stream, rows in kept.items())
    return Keeping(hop, kept, computed, cost, state, state + arena)


def _merged(pieces: Iterable[range]) -> list[range]:
    result: list[range] = []
    for rows in sorted(filter(None, pieces), key=lambda rows: rows.start):
        if result and rows.start <= result[-1].stop:
            result[-1] = range(result[-1].start, max(result[-1].stop, rows.stop))
        else:
            result.append(rows)
    return result


def trade(streams: Sequence[Stream], hop: int, rest: float) -> list[Keeping]:
    """The fastest choice but for savings that are nearly free, then ever smaller ones."""
    passed = set[Stream]()
    current = keeping(streams, hop, passed, rest)
    tried = [current]
    # Ever less deep.
    for stream in current.kept:
        tried.append(keeping(streams, hop, set(streams[streams.index(stream) :]), rest))
    # Without whichever streams buy the least time for their bytes.
    while options := [stream for stream in current.kept if stream.rule]:
        without = {each: keeping(streams, hop, passed | {each}, rest) for each in options}
        tried += without.values()
        options.sort(key=lambda each: _loss(current, without[each]))
        passed.update(options[: 1 + len(options) // 8])
        current = keeping(streams, hop, passed, rest)
        tried.append(current)
    frontier = [min(tried, key=lambda each: each.cost * math.pow(1 + each.ram, _RAM_WEIGHT))]
    for each in sorted(tried, key=lambda each: (each.cost, each.ram)):
        if each.ram < frontier[-1].ram:
            frontier.append(each)
    if len(frontier) <= _MOST_CHOICES:
        return frontier
    spacing = (len(frontier) - 1) / (_MOST_CHOICES - 1)
    return [frontier[round(at * spacing)] for at in range(_MOST_CHOICES)]


def _loss(old: Keeping, new: Keeping) -> float:
    """The time that is lost for each byte that is saved."""
    return (new.cost - old.cost) / max(old.ram - new.ram, 1)


def faster_hops(streams: Sequence[Stream], hop: int, rest: float) -> dict[int, float]:
    """The nearest hops that strides divide where they do not divide this one, with their gains."""
    periods = {each.period for each in streams if hop % each.period}
    near = {(hop // period + step) * period for period in periods for step in (0, 1)}
    cost = keeping(streams, hop, set(), rest).cost
    costs = {
        other: keeping(streams, other, set(), rest).cost
        for other in sorted(near)
        if 0 < other < streams[0].length
    }
    return {other: cost / each for other, each in costs.items() if each <= _FASTER * cost}
