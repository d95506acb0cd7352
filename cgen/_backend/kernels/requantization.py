"""Proofs that turn a requantization into a few 32-bit instructions with the same bits.

There are three ways to scale an accumulator `x`, cheapest first: `LinearScaling`, `SignedScaling`
and `ExactScaling`. Each is offered only if it is right for every `x` within the given bounds, once
the result has been clamped. `high(a, b)` stands for `(a * b) >> 32`. Arrays are int64, with an item
for each channel.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import product

import numpy as np

from cgen._base.dtypes import Array, integer_range
from cgen._lowering.layers.forms import (
    Binary,
    GlobalSum,
    IntegerConv,
    MatMul,
    Requantization,
    Rescale,
)

_INT32_LOW, _INT32_HIGH = integer_range("int32")
_WORD = 1 << 32
_HUGE = 1 << 62
# With more output levels than this, comparing two scalings step by step would take too long.
_MAX_LEVELS = 256
# The offset grows by up to half of any adjustment, and must stay small.
_MAX_CENTRING = 1 << 22
# Each channel has a row of all the levels, so a few at a time keep the arrays small.
_CHANNELS_AT_ONCE = 32


@dataclass(frozen=True, eq=False)
class Bounds:
    """The lowest and the highest value of each channel's accumulator, bias included."""

    low: Array
    high: Array

    def fit(self, bits: Array | int) -> Array:
        """For each channel, whether a signed integer of this many bits holds every value."""
        limit = np.int64(1) << np.maximum(bits, 0) >> 1
        return np.asarray((self.low >= -limit) & (self.high < limit))

    def merged(self) -> Bounds:
        """One pair of bounds for all channels."""
        return uniform_bounds(int(self.low.min()), int(self.high.max()))

    def moved(self, amount: Array) -> Bounds:
        return Bounds(self.low + amount, self.high + amount)

    def wrapped(self) -> Bounds:
        """Of the values' low 32 bits."""
        fit = self.fit(32)
        return Bounds(np.where(fit, self.low, _INT32_LOW), np.where(fit, self.high, _INT32_HIGH))


def uniform_bounds(low: int, high: int) -> Bounds:
    """The bounds of a layer whose channels all share one requantization."""
    return Bounds(np.array([low], np.int64), np.array([high], np.int64))


def folded_bias(conv: IntegerConv) -> Array:
    """The bias for sums over the stored inputs, with the zero point still in them."""
    sums = conv.weights.reshape(len(conv.weights), -1).sum(axis=1, dtype=np.int64)
    return np.asarray(conv.bias - conv.input_zero_point * sums)


def border_biases(conv: IntegerConv, borders: Sequence[range]) -> Array:
    """`[filter, border]` folded biases, for a kernel that sums only these horizontal taps."""
    sums = [conv.weights[:, :, taps].sum(axis=(1, 2, 3), dtype=np.int64) for taps in borders]
    return np.asarray(conv.bias[:, None] - conv.input_zero_point * np.stack(sums, axis=1))


def accumulator_bounds(conv: IntegerConv) -> Bounds:
    """What the weights allow. Sums wrap at 32 bits, except under the "wide" rounding."""
    weights = conv.weights.reshape(len(conv.weights), -1)
    positive = np.maximum(weights, 0).sum(axis=1, dtype=np.int64)
    negative = np.minimum(weights, 0).sum(axis=1, dtype=np.int64)
    least, most = (limit - conv.input_zero_point for limit in integer_range(conv.source.dtype))
    least, most = min(least, 0), max(most, 0)  # Padding adds nothing.
    bounds = Bounds(
        conv.bias + positive * least + negative * most,
        conv.bias + positive * most + negative * least,
    )
    return bounds if conv.output.rescale.rounding == "wide" else bounds.wrapped()


def product_bounds(form: Binary | MatMul, terms: int = 1) -> Bounds:
    """Of a sum of so many products of the two operands, each less its zero point."""
    ends = (
        [limit - zero_point for limit in integer_range(image.dtype)]
        for image, zero_point in zip((form.source, form.other), form.input_zero_points)
    )
    # Two int32 operands can pass 64 bits, and any bound past 32 serves as well.
    corners = [max(-_HUGE, min(a * b * terms, _HUGE)) for a, b in product(*ends)]
    return uniform_bounds(min(corners), max(corners))


def global_sum_bounds(form: GlobalSum) -> Bounds:
    pixels = form.source.height * form.source.width
    low, high = (limit - form.input_zero_point for limit in integer_range(form.source.dtype))
    return uniform_bounds(low * pixels, high * pixels)


def used_multiplier(rescale: Rescale) -> Array:
    """The "wide" rounding keeps only the upper 15 bits."""
    if rescale.rounding != "wide":
        return rescale.multiplier
    return np.asarray(np.minimum((rescale.multiplier + (1 << 15)) >> 16, (1 << 15) - 1) << 16)


def scaled_bound(rescale: Rescale, largest: Array | int) -> int:
    """What no value of this magnitude passes once it is rescaled, however that rounds."""
    return int(np.max(largest * (used_multiplier(rescale) * 2.0 ** (rescale.shift - 31)))) + 2


@dataclass(frozen=True, eq=False)
class ExactScaling:
    """`((x << left) * multiplier + offset) >> 32 >> shift`, with a 64-bit product and offset.

    Where `x < 0` the offset is `negative_offset`. The zero point is not included.
    """

    left: Array
    multiplier: Array
    offset: Array
    negative_offset: Array
    shift: Array

    def __call__(self, x: Array) -> Array:
        offset = np.where(x < 0, self.negative_offset, self.offset)
        return np.asarray(((x << self.left) * self.multiplier + offset) >> (32 + self.shift))


def exact_scaling(rescale: Rescale, bounds: Bounds) -> ExactScaling | None:
    """Serves every rounding. None if `x << left` may not fit 32 bits."""
    multiplier, shift, _ = np.broadcast_arrays(used_multiplier(rescale), rescale.shift, bounds.low)
    right = np.maximum(-shift, 0)
    # Without a right shift the product is doubled, so that the result starts in its high word.
    left = np.where((right > 0) | (multiplier == 0), 0, shift + 1)
    if (multiplier < 0).any() or (right > 31).any() or not bounds.fit(32 - left).all():
        return None
    high_shift = np.maximum(right - 1, 0)
    offset = np.int64(1) << (31 + high_shift)
    if rescale.rounding == "double":
        first_half = np.where(right > 0, 1 << 30, 0)
        return ExactScaling(left, multiplier, offset + first_half, offset - first_half, high_shift)
    return ExactScaling(
        left, multiplier, offset, offset - (rescale.rounding == "tonearest"), high_shift
    )


def saturated_bounds(output: Requantization, bounds: Bounds, room: int = 1 << 24) -> Bounds | None:
    """For sums of more than 32 bits: the bounds to prove a scaling for, if saturating a sum to
    32 bits changes no result. Any scaling that fits them also serves what is saturated.

    They leave `room` for an adjustment, which must then be added before saturating.
    """
    ends = (
        np.clip(end, _INT32_LOW + room, _INT32_HIGH - room) for end in (bounds.low, bounds.high)
    )
    inner = Bounds(*ends)
    exact = exact_scaling(output.rescale, inner)
    if exact is None or bounds.fit(32).all():
        return None
    first, last = _output_range(exact, output, inner)
    low_is_safe = (inner.low <= bounds.low) | (first == output.low)
    high_is_safe = (inner.high >= bounds.high) | (last == output.high)
    # A scaled sum wraps at 32 bits before it is clamped, and its product at 64.
    unwrapped = bounds.fit(np.minimum(32 + exact.shift, 48))
    is_safe = (low_is_safe & high_is_safe & unwrapped) | (exact.multiplier == 0)
    return inner if is_safe.all() else None


@dataclass(frozen=True, eq=False)
class SignedScaling:
    """`(((2x * multiplier + 2^31) >> 32) + (x >> 31) + offset) >> shift`, zero point included."""

    multiplier: Array
    offset: Array
    shift: Array


def signed_scaling(output: Requantization, bounds: Bounds) -> SignedScaling | None:
    """The "double" rounding, for outputs that go below their zero point."""
    exact = exact_scaling(output.rescale, bounds)
    if exact is None or output.rescale.rounding != "double":
        return None
    first, last = _output_range(exact, output, bounds)
    constant = first == last
    shift = np.where(constant, 1, exact.shift + 1)
    offset = (np.where(constant, first, output.zero_point) << shift) + (1 << (shift - 1))
    if not (constant | (bounds.fit(31) & (exact.left == 0) & (abs(offset) < 1 << 30))).all():
        return None
    return SignedScaling(np.where(constant, 0, exact.multiplier), offset, shift)


@dataclass(frozen=True, eq=False)
class LinearScaling:
    """`(high(x + adjustment, multiplier) + offset) >> shift`, zero point included.

    The adjustment belongs in the bias. Nothing here overflows 32 bits, except `x` itself in a
    channel whose multiplier is 0.
    """

    adjustment: Array
    multiplier: Array
    offset: Array
    shift: Array


def linear_scaling(
    output: Requantization, bounds: Bounds, *, common_shift: bool = False, max_shift: int = 21
) -> LinearScaling | None:
    """Finds a line that steps to each output level at the same `x` as the true rounding does.

    The offset moves the line only by whole high words, so the adjustment supplies the fraction.
    With `common_shift` all channels get one shift, for an instruction to hold. That shortens some
    multipliers, which is often harmless, as a narrow output has few steps to hit.
    """
    levels = (output.zero_point, output.low, output.high)
    ends = (tuple(bounds.low.tolist()), tuple(bounds.high.tolist()))
    return _linear_scaling(output.rescale, levels, ends, common_shift, max_shift)


@lru_cache(maxsize=8)
def _linear_scaling(
    rescale: Rescale,
    levels: tuple[int, int, int],
    ends: tuple[tuple[int, ...], ...],
    common_shift: bool,
    max_shift: int,
) -> LinearScaling | None:
    """Every framing and tile of a layer asks for the same proof, so the last few are kept."""
    output = Requantization(rescale, *levels)
    bounds = Bounds(*np.array(ends, np.int64))
    exact = exact_scaling(output.rescale, bounds)
    if exact is None:
        return None
    first, last = _output_range(exact, output, bounds)
    varies = first != last
    if (exact.left[varies] > 0).any():
        return None
    shift = np.where(varies, np.minimum(exact.shift, max_shift), 0)
    if common_shift:
        shift = np.full_like(shift, shift[varies].min(initial=max_shift))
    dropped = np.maximum(exact.shift - shift, 0)
    nearest = (exact.multiplier + (1 << dropped >> 1)) >> dropped
    line = LinearScaling(np.zeros_like(shift), np.zeros_like(shift), first << shift, shift)
    windows = _OffsetWindows(exact, output, bounds, shift)
    unsolved = np.flatnonzero(varies)
    for nudge in (0, 1, -1):
        unsolved = _solve(line, unsolved, np.clip(nearest + nudge, 0, _INT32_HIGH), windows)
    safe = (bounds.moved(line.adjustment).fit(32) | ~varies) & (abs(line.offset) < 1 << 30)
    return line if len(unsolved) == 0 and safe.all() else None


def _output_range(
    exact: ExactScaling, output: Requantization, bounds: Bounds
) -> tuple[Array, Array]:
    first, last = (exact(x) + output.zero_point for x in (bounds.low, bounds.high))
    return np.clip(first, output.low, output.high), np.clip(last, output.low, output.high)


class _OffsetWindows:
    """The 64-bit offsets for which `(x * multiplier + offset) >> 32 >> shift` is right."""

    def __init__(
        self, exact: ExactScaling, output: Requantization, bounds: Bounds, shift: Array
    ) -> None:
        self._exact, self._output, self._bounds, self._shift = exact, output, bounds, shift
        self._first, self._last = _output_range(exact, output, bounds)
        self._few_levels = output.high - output.low < _MAX_LEVELS

    def least_adjustment(self, channel: int) -> int:
        """Centring the accumulator's range on 0 leaves it the most room."""
        middle = int(self._bounds.low[channel] + self._bounds.high[channel]) // 2
        return -middle if self._few_levels and abs(middle) < _MAX_CENTRING else 0

    def __call__(self, channels: Array, multiplier: Array) -> list[range]:
        if self._few_levels:
            starts, stops = self._from_steps(channels, multiplier)
        else:
            starts, stops = self._from_formula(channels, multiplier)
        zeros = [self._output.zero_point << (32 + int(shift)) for shift in self._shift[channels]]
        return [range(int(a) + zero, int(b) + zero) for a, b, zero in zip(starts, stops, zeros)]

    def _from_formula(self, channels: Array, multiplier: Array) -> tuple[Array, Array]:
        """Only the true offset, and only where the sign of `x` does not change it."""
        exact = self._exact
        unsigned = (exact.offset == exact.negative_offset) | (
            self._first >= self._output.zero_point
        )
        same = (unsigned & (exact.shift == self._shift))[channels]
        offset = exact.offset[channels]
        return offset, offset + (same & (multiplier == exact.multiplier[channels]))

    def _from_steps(self, channels: Array, multiplier: Array) -> tuple[Array, Array]:
        """At each step the line must have reached the level, and just before it must not."""
        exact, output = self._exact, self._output

        def column(values: Array) -> Array:
            return np.asarray(values[channels, None])

        # One level past each end, where there is one, keeps the line from straying there.
        levels = np.arange(output.low + 1, output.high + 1)
        levels = np.clip(levels, column(self._first), column(self._last) + 1) - output.zero_point
        offset = np.where(levels > 0, column(exact.offset), column(exact.negative_offset))
        # Halved terms cannot overflow; the odd bit of the offset is carried separately.
        half = (levels << (31 + column(exact.shift))) - (offset >> 1)
        quotient, rest = np.divmod(half, column(exact.multiplier))
        steps = 2 * quotient - ((offset & 1) - 2 * rest) // column(exact.multiplier)
        low, high = column(self._bounds.low), column(self._bounds.high)
        steps = np.clip(steps, low, high + 1)
        needed = (levels << (32 + column(self._shift))) - steps * multiplier[:, None]
        starts = needed.max(axis=1, where=steps <= high, initial=-(1 << 62))
        stops = needed.min(axis=1, where=steps > low, initial=1 << 62) + multiplier
        return starts, stops


def _solve(
    line: LinearScaling, channels: Array, multipliers: Array, windows: _OffsetWindows
) -> Array:
    """Fills in those channels of `line` that the multipliers suit, and returns the others."""
    starts = range(0, len(channels), _CHANNELS_AT_ONCE)
    parts = (channels[start : start + _CHANNELS_AT_ONCE] for start in starts)
    found = (window for part in parts for window in windows(part, multipliers[part]))
    unsolved = []
    for channel, window in zip(channels, found):
        multiplier = int(multipliers[channel])
        adjustment = _adjustment(multiplier, window, windows.least_adjustment(channel))
        if adjustment is None:
            unsolved.append(channel)
            continue
        line.adjustment[channel], line.multiplier[channel] = adjustment, multiplier
        line.offset[channel] = -((adjustment * multiplier - window.start) // _WORD)
    return np.array(unsolved, np.int64)


def _adjustment(multiplier: int, window: range, least: int) -> int | None:
    """The first `n >= least` whose product, plus some whole words, lies in the window."""
    if window.stop <= window.start:
        return None
    start = (window.start - least * multiplier) % _WORD
    end = start + window.stop - window.start - 1
    more = 0 if start == 0 or end >= _WORD else _least_multiple(multiplier, _WORD, start, end)
    return None if more is None else least + more


def _least_multiple(step: int, modulus: int, start: int, end: int) -> int | None:
    """The least `n` with `start <= n * step % modulus <= end`, by Euclid's descent."""
    if step == 0:
        return None
    count = -(-start // step)
    if count * step <= end:
        return count
    wraps = _least_multiple(modulus % step, step, -end % step, -start % step)
    return None if wraps is None else -(-(start + wraps * modulus) // step)
