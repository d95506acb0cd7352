"""Three sums of products in two accumulators, or four in three, with nothing to do in the loop.

A sum of int8 products rarely needs 32 bits. If it fits a field of `n` bits, the other `32 - n` bits
of its accumulator can carry a slice of one more sum, the shared one. Operand `j` of a group is

    own[j] + (shared << (n - j * (32 - n)))

so that accumulator 0 ends with the lowest slice of the shared sum above its own sum. In accumulator
1 that slice overlaps the own sum, but is known by then and can be subtracted, and the next slice
lies above; and so on. All of this holds modulo 2^32, so overflow on the way does no harm.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from cgen._backend.kernels.scalar.machine import ScalarMachine
from cgen._backend.kernels.scalar.values import Place, Register, Shifted, Value
from cgen._base.dtypes import Array


@dataclass(frozen=True)
class LaneGroup:
    """Sums that share accumulators. The shared one is the last."""

    words: int
    sums: int

    @property
    def field_bits(self) -> int:
        return 32 * self.words // self.sums

    @property
    def spare_bits(self) -> int:
        return 32 - self.field_bits

    def shared_shift(self, word: int) -> int:
        return self.field_bits - word * self.spare_bits

    def fits(self, weights: Array) -> bool:
        """Whether a field holds each filter's sum over any int8 inputs."""
        magnitudes = np.abs(weights.reshape(len(weights), -1).astype(np.int64)).sum(axis=1)
        return self == ALONE or 128 * int(magnitudes.max()) < 1 << (self.field_bits - 1)


ALONE = LaneGroup(1, 1)
FOUR_IN_THREE = LaneGroup(3, 4)
_DENSEST_FIRST = (LaneGroup(1, 2), LaneGroup(2, 3), FOUR_IN_THREE, ALONE)


def densest_group(weights: Array) -> LaneGroup:
    return next(group for group in _DENSEST_FIRST if group.fits(weights))


def groups_for(sums: int, group: LaneGroup) -> tuple[LaneGroup, ...]:
    """Whole groups, then a word for each sum that is left."""
    return (group,) * (sums // group.sums) + (ALONE,) * (sums % group.sums)


def word_count(groups: Sequence[LaneGroup]) -> int:
    return sum(group.words for group in groups)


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
        # The bits of the shared sum that are known so far, at the top of the word.
        known = machine.take()
        for word, accumulator in enumerate(accumulators):
            with machine.scope():
                own = machine.take()
                with machine.scope():
                    whole = machine.in_register(accumulator)
                    raised = Shifted(whole, group.spare_bits)
                    if word == 0:
                        machine.move(own, raised)
                    else:
                        machine.subtract(own, raised, known)
                    value = machine.shifted(own, -group.spare_bits)
                    machine.subtract(known, whole, value)
                yield own, value
        with machine.scope():
            yield known, machine.shifted(known, -group.shared_shift(group.words - 1))
