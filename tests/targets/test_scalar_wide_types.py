"""The scalar kernels with int16 activations, wider weights and results, and 64-bit sums."""

import numpy as np
import pytest

from cgen._lowering.passes.integers.sums import plain_sums, stored_as
from tests.support.kernels import check_kernels, offered
from tests.support.layers import conv2d, dense, depthwise, pick
from tests.targets.test_scalar_kernels import GENERATORS, ROUNDINGS, random_window

pytestmark = pytest.mark.parametrize("target", GENERATORS)


def random_types(rng):
    fields = {"dtype": "int16", "relu": pick(rng, True, False)}
    clamp = {"a_min": -int(rng.integers(200, 9000)), "a_max": int(rng.integers(200, 9000))}
    others = (
        {"rounding": pick(rng, *ROUNDINGS), "input_zero_point": -77, "output_zero_point": 1000},
        {**stored_as("int8"), "shift": -17},
        {**stored_as("int16"), "dtype": "int8", "shift": -1},
        {**plain_sums(), "dtype": "int8", "multiplier": 1 << 30, "shift": 1},
    )
    return fields | pick(rng, {}, {}, {}, clamp, *others)


def random_layers(rng):
    (sizes, window), groups = random_window(rng), pick(rng, 1, 1, 1, 2)
    channels, filters = groups * pick(rng, 2, 3, 8), groups * int(rng.integers(1, 22))
    yield conv2d(rng, (1, *sizes, channels), filters, groups=groups, **window, **random_types(rng))
    (sizes, window), copies = random_window(rng), pick(rng, 1, 1, 1, 2)
    source = (1, *sizes, pick(rng, 2, 3, 8, 35))
    yield depthwise(rng, source, depth_multiplier=copies, **window, **random_types(rng))
    source = (pick(rng, 1, 1, 7), int(rng.integers(1, 300)))
    yield dense(rng, source, int(rng.integers(1, 45)), **random_types(rng))


@pytest.mark.parametrize(
    "seed", [0, *(pytest.param(n, marks=pytest.mark.soak) for n in range(1, 12))]
)
def test_random_layers(target, seed):
    rng = np.random.default_rng([seed, list(GENERATORS).index(target)])
    check_kernels(target, GENERATORS[target], [c for _ in range(4) for c in random_layers(rng)])


def test_depthwise_weights_of_nine_bits(target):
    rng = np.random.default_rng(1)
    weights = rng.integers(-255, 256, (6, 3, 3, 1)).astype("int16")
    calls = [depthwise(rng, (1, 3, width, 6), weights=weights, shift=-9) for width in (2, 9)]
    check_kernels(target, GENERATORS[target], calls)


def long_layer(rng, pixels, depth, **fields):
    """Filters of one sign reach their bounds, and the others give results inside the clamp."""
    weights = rng.integers(-127, 128, (5, depth)).astype("int8")
    weights[0], weights[1] = 127, -127
    return dense(rng, (pixels, depth), 5, False, "int16", weights=weights, **fields)


def test_sums_that_pass_32_bits(target):
    rng = np.random.default_rng(2)
    calls = [
        long_layer(rng, 1, 516 * 2),
        long_layer(rng, 5, 1500, shift=-14, multiplier=1_200_000_000),
        long_layer(rng, 2, 40, bias=[1 << 31, -1 << 31, 1 << 35, -1 << 33, 5]),
    ]
    check_kernels(target, GENERATORS[target], calls, samples=8)


def test_long_sums_that_the_clamp_does_not_hide_are_left_to_other_kernels(target):
    assert not offered(
        target, GENERATORS[target], long_layer(np.random.default_rng(3), 1, 1200, shift=-17)
    )
