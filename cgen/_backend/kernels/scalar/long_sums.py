"""Sums of more than 32 bits, as the "wide" rounding has them, in 32-bit accumulators.

Such a sum is cut into spans, each of which fits a word. Their total may wrap, so a coarse total of
their upper bits goes with it. Where that shows the sum to pass 2^30, the total is brought back to
about there. This changes no result, as long as the clamp hides all that lies beyond.
"""

from __future__ import annotations

import numpy as np

from cgen._backend.kernels.packing import words
from cgen._backend.kernels.requantization import Bounds, folded_bias, saturated_bounds
from cgen._backend.kernels.scalar.machine import ScalarMachine
from cgen._backend.kernels.scalar.values import Place
from cgen._base.dtypes import Array, integer_range
from cgen._lowering.layers.forms import IntegerConv

COARSE_SHIFT = 15

# Each span keeps a tile's accumulators on the stack.
_MOST_SPANS = 8
_COARSE_RANGE = integer_range("int16")
_LIMIT = -_COARSE_RANGE[0] << COARSE_SHIFT
# The coarse total drops the low bits of the bias and of each span.
_SLACK = (_MOST_SPANS + 1) << COARSE_SHIFT


def span_counts(conv: IntegerConv, is_long: bool) -> list[int]:
    """The numbers of equal spans into which a filter's sum may be cut. Those of a long one fit."""
    filters, largest = len(conv.weights), -integer_range(conv.source.dtype)[0]

    def fits(count: int) -> bool:
        magnitudes = abs(conv.weights.reshape(filters, count, -1).astype(np.int64)).sum(axis=2)
        return int(magnitudes.max()) * largest < 1 << 31

    counts = (count for count in range(1, _MOST_SPANS + 1) if conv.weights[0].size % count == 0)
    return [count for count in counts if not is_long or fits(count)]


def long_sum_bounds(conv: IntegerConv, bounds: Bounds) -> Bounds | None:
    """Those of the saturated sums. None if spans or saturating do not suit the layer."""
    if conv.depthwise or not bounds.fit(30 + COARSE_SHIFT).all() or not span_counts(conv, True):
        return None
    if saturated_bounds(conv.output, bounds, room=(1 << 31) - _LIMIT + _SLACK) is None:
        return None
    reach = np.full_like(bounds.low, _LIMIT + _SLACK)
    return Bounds(-reach, reach)


def coarse_bias(conv: IntegerConv) -> Array:
    return words(folded_bias(conv) >> COARSE_SHIFT)


def saturate(machine: ScalarMachine, total: Place, coarse: Place) -> None:
    """Takes from the total what clamping takes from the coarse total."""
    with machine.scope():
        change = machine.take()
        machine.add(change, coarse, -machine.clamp_origin(*_COARSE_RANGE))
        machine.clamp(change, *_COARSE_RANGE)
        machine.subtract(change, change, coarse)
        machine.compute("left", change, change, COARSE_SHIFT)
        machine.add(total, total, change)
