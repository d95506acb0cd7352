"""Every scaling that the proofs offer equals the reference arithmetic, at every step."""

import numpy as np
import pytest

from cgen._backend.kernels.requantization import (
    exact_scaling,
    linear_scaling,
    saturated_bounds,
    signed_scaling,
    uniform_bounds,
)
from cgen._ir.ops.integer.arithmetic import rescale
from cgen._lowering.layers.forms import Requantization, Rescale


def requantization(multiplier, shift, rounding, zero_point=0, low=-128, high=127):
    factor = Rescale(np.array([multiplier]), np.array([shift]), rounding)
    return Requantization(factor, zero_point, low, high)


def reference(output, x):
    factor = output.rescale
    scaled = rescale(x, factor.multiplier, factor.shift, factor.rounding)
    return np.clip(scaled.astype(np.int64) + output.zero_point, output.low, output.high)


def values_around_every_step(output, low, high):
    """Both sides are monotonic, so they agree everywhere if they agree on these."""
    levels = np.linspace(output.low, output.high, 256).round()
    below, above = np.full(len(levels), low), np.full(len(levels), high)
    while (above - below > 1).any():
        middle = (below + above) // 2
        reached = reference(output, middle) >= levels
        below, above = np.where(reached, below, middle), np.where(reached, middle, above)
    return np.concatenate([below, above, [low, high]])


def offered_results(output, bounds, x):
    if exact := exact_scaling(output.rescale, bounds):
        yield "exact", exact(x) + output.zero_point
    if signed := signed_scaling(output, bounds):
        rounded = (2 * x * signed.multiplier + 2**31) >> 32
        yield "signed", (rounded + (x >> 31) + signed.offset) >> signed.shift
    for max_shift in (21, 6):
        if line := linear_scaling(output, bounds, max_shift=max_shift):
            high = (x + line.adjustment) * line.multiplier >> 32
            yield f"linear {max_shift}", (high + line.offset) >> line.shift


@pytest.mark.parametrize("rounding", ["double", "upward", "tonearest", "wide"])
def test_scalings_match_the_reference(rounding):
    rng = np.random.default_rng(0)
    seen = set()
    for _ in range(250):
        multiplier = int(rng.choice([0, 2**30, 2**31 - 1, *rng.integers(2**30, 2**31, 6)]))
        shift = int(rng.choice([*rng.integers(-13, -3, 3), rng.integers(-31, 4)]))
        limit = int(rng.choice([128, 128, 32768]))
        zero_point = int(rng.integers(-128, 128))
        floor = int(rng.choice([-limit, zero_point]))
        output = requantization(multiplier, shift, rounding, zero_point, floor, limit - 1)
        size = 2 ** int(rng.integers(4, 32))
        low, high = sorted(int(end) for end in rng.integers(-size, size, 2))
        x = values_around_every_step(output, low, high)
        for name, result in offered_results(output, uniform_bounds(low, high), x):
            clamped = np.clip(result, output.low, output.high)
            np.testing.assert_array_equal(clamped, reference(output, x), f"{name} {output}")
            seen.add(name)
    assert {"exact", "linear 21", "linear 6"} <= seen


def test_two_roundings_are_a_line_only_above_the_zero_point():
    bounds = uniform_bounds(-(2**20), 2**20)
    assert linear_scaling(requantization(1234567890, -9, "double", -128), bounds)
    assert not linear_scaling(requantization(1234567890, -9, "double", 3), bounds)


def test_nothing_is_offered_past_its_bound():
    output = requantization(1234567890, -9, "double")
    assert signed_scaling(output, uniform_bounds(-(2**30), 2**30 - 1))
    assert not signed_scaling(output, uniform_bounds(-(2**30), 2**30))
    left = requantization(1234567890, 2, "double").rescale
    assert exact_scaling(left, uniform_bounds(0, 2**28 - 1))
    assert not exact_scaling(left, uniform_bounds(0, 2**28))
    assert not exact_scaling(requantization(2**30, 31, "upward").rescale, uniform_bounds(-1, 0))


@pytest.mark.parametrize(
    ("shift", "size", "saturates"), [(-14, 2**33, True), (-16, 2**33, False), (-3, 2**36, False)]
)
def test_long_sums_saturate_only_where_the_result_is_clamped(shift, size, saturates):
    output = requantization(2**30 + 2**29, shift, "wide", 0, -32768, 32767)
    assert bool(saturated_bounds(output, uniform_bounds(-size, size))) == saturates
