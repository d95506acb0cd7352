"""More sums of products than accumulators, such as eight in five, with nothing to do in the loop.

A sum of int8 products rarely needs 32 bits. If it fits a field of `n` bits, the other `32 - n` bits
of its accumulator can carry a slice of one more sum, a shared one. Operand `j` of a group is

    own[j] + (shared << (n - j * (32 - n)))

so that accumulator 0 ends with the lowest slice of the shared sum above its own sum. In accumulator
1 that slice overlaps the own sum, but is known by then and can be subtracted, and the next slice
lies above; and so on. Where a shared sum ends below the top of a word, the next one starts there.
All of this holds modulo 2^32, so overflow on the way does no harm.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np

from cgen._backend.kernels.scalar.machine import ScalarMachine
from cgen._backend.kernels.scalar.values import Place, Register, Shifted, Value
from cgen._base.dtypes import Array


class Slice(NamedTuple):
    """What one accumulator carries of a shared sum."""

    # The sum's place among those of its group, and how far left it is shifted in this word.
    member: int
    shift: int
    begins: bool
    ends: bool


class Lane(NamedTuple):
    """One accumulator: the place of its own sum in the group, and the slices above that sum."""

    member: int
    slices: tuple[Slice, ...]


@dataclass(frozen=True)
class LaneGroup:
    """Sums that share accumulators. They come in the order in which they can be told apart."""

    words: int
    sums: int

    @property
    def field_bits(self) -> int:
        return 32 * self.words // self.sums

    @property
    def spare_bits(self) -> int:
        return 32 - self.field_bits

    @property
    def lanes(self) -> tuple[Lane, ...]:
        return _lanes(self)

    @property
    def separating_instructions(self) -> int:
        """About what `separated` takes: four for each slice, so none for a lone sum."""
        return 4 * sum(len(lane.slices) for lane in self.lanes)


@cache
def _lanes(group: LaneGroup) -> tuple[Lane, ...]:
    bits, spare, lanes = group.field_bits, group.spare_bits, []
    for word in range(group.words):
        slices = []
        for shared in range(group.sums - group.words):
            shift = bits + shared * bits - word * spare
            if 0 < shift < 32:
                last_word = ((shared + 1) * bits - 1) // spare
                slices.append(
                    Slice(last_word + 1 + shared, shift, shift >= bits, word == last_word)
                )
        lanes.append(
            Lane(word + min(word * spare // bits, group.sums - group.words), tuple(slices))
        )
    return tuple(lanes)


ALONE = LaneGroup(1, 1)
FOUR_IN_THREE = LaneGroup(3, 4)
# Those with one shared sum, and those with several, each the densest first.
_SIMPLE = (LaneGroup(1, 2), LaneGroup(2, 3), FOUR_IN_THREE, ALONE)
_GROUPS = (*_SIMPLE, LaneGroup(4, 7), LaneGroup(3, 5), LaneGroup(5, 8), LaneGroup(5, 7))


def sum_bits(weights: Array, spans: int = 1) -> int:
    """The field that holds any filter's sum over any int8 inputs, in each part of its weights."""
    parts = weights.reshape(len(weights), spans, -1).astype(np.int64)
    return min(32, (128 * int(np.abs(parts).sum(axis=2).max())).bit_length() + 1)


def simple_group(bits: int) -> LaneGroup:
    """The densest group with one shared sum, which takes the fewest registers to pack."""
    return next(group for group in _SIMPLE if group.field_bits >= bits)


@cache
def groups_for(sums: int, bits: int) -> tuple[LaneGroup, ...]:
    """The groups that hold so many sums in the fewest words, and then are the least work."""
    ways = [
        (group, *groups_for(sums - group.sums, bits))
        for group in _GROUPS
        if group.sums <= sums and group.field_bits >= bits
    ]
    return min(ways, key=lambda way: (word_count(way), separating_instructions(way)), default=())


def word_count(groups: Sequence[LaneGroup]) -> int:
    return sum(group.words for group in groups)


def separating_instructions(groups: Sequence[LaneGroup]) -> int:
    return sum(group.separating_instructions for group in groups)


def separated(
    machine: ScalarMachine, group: LaneGroup, accumulators: Sequence[Place]
) -> Iterator[tuple[Register, Value]]:
    """Each sum of a group in turn, with a register that is free to receive it.

    Every item is a scope. Accumulators in work registers are changed.
    """
    if group == ALONE:
        with machine.scope():
            register = machine.in_register(accumulators[0])
            yield register, register
        return
    with machine.scope():
        # The bits of the shared sums that are known so far, at the top of the word.
        known = machine.take()
        for lane, accumulator in zip(group.lanes, accumulators):
            first, *following = lane.slices
            with machine.scope():
                own = machine.take()
                with machine.scope():
                    whole = machine.in_register(accumulator)
                    raised = Shifted(whole, group.spare_bits)
                    if first.begins:
                        machine.move(own, raised)
                    else:
                        machine.subtract(own, raised, known)
                    value = machine.shifted(own, -group.spare_bits)
                    machine.subtract(known, whole, value)
                yield own, value
            with machine.scope():
                if following:
                    shared = machine.take()
                    machine.move(shared, Shifted(known, group.spare_bits - first.shift))
                    machine.move(shared, Shifted(shared, -group.spare_bits))
                    machine.subtract(known, known, Shifted(shared, first.shift))
                    yield shared, shared
                elif first.ends:
                    yield known, machine.shifted(known, -first.shift)
