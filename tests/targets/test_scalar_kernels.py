"""The scalar kernels, on each of their three instruction sets, against the interpreter."""

import numpy as np
import pytest

from cgen._tools.runner import RunOptions
from cgen.targets.arm_cortex_m import armv6m, armv7m
from cgen.targets.riscv import scalar
from tests.support.kernels import check_kernels
from tests.support.layers import add, conv2d, dense, depthwise, multiply, pick

GENERATORS = {
    "rv32imc": scalar.GENERATORS,
    "cortex-m3": armv7m.GENERATORS,
    "cortex-m0": armv6m.GENERATORS,
}
ROUNDINGS = ("double", "upward", "tonearest")

pytestmark = pytest.mark.parametrize("target", GENERATORS)


def check(target, calls, **options):
    return check_kernels(target, GENERATORS[target], calls, RunOptions(**options))


def random_output(rng):
    fields = {"relu": pick(rng, True, False), "rounding": pick(rng, *ROUNDINGS)}
    if rng.random() < 0.3:
        fields["a_min"], fields["a_max"] = sorted(rng.integers(-128, 128, 2).tolist())
    return fields


def random_window(rng):
    """An image's height and width, and the fields of a window that fits it."""
    size = (pick(rng, 1, 1, 2, 3, 5), pick(rng, 1, 2, 3, 3, 5, 7))
    dilation = (pick(rng, 1, 1, 2), pick(rng, 1, 1, 1, 3))
    spans = [(taps - 1) * step + 1 for taps, step in zip(size, dilation)]
    padding = tuple(int(rng.integers(span + 1)) for span in 2 * spans)
    height = max(1, spans[0] - padding[0] - padding[2]) + int(rng.integers(4))
    width = max(1, spans[1] - padding[1] - padding[3]) + pick(rng, 0, 1, 2, 4, 7, 13, 20)
    strides = (pick(rng, 1, 2), pick(rng, 1, 1, 2, 3))
    window = {"size": size, "dilation": dilation, "padding": padding, "strides": strides}
    return (height, width), window


def random_convolution(rng):
    sizes, window = random_window(rng)
    groups = pick(rng, 1, 1, 1, 2)
    channels, filters = groups * pick(rng, 1, 2, 3, 8, 13), groups * int(rng.integers(1, 22))
    fields = {**window, **random_output(rng)}
    return conv2d(rng, (1, *sizes, channels), filters, groups=groups, **fields)


def random_depthwise(rng):
    sizes, window = random_window(rng)
    source, fields = (1, *sizes, pick(rng, 2, 3, 8, 12, 35)), {**window, **random_output(rng)}
    return depthwise(rng, source, depth_multiplier=pick(rng, 1, 1, 1, 2, 3), **fields)


def random_dense(rng):
    source = (pick(rng, 1, 1, 2, 7), int(rng.integers(1, 300)))
    return dense(rng, source, int(rng.integers(1, 45)), **random_output(rng))


def random_binary(rng):
    shape = (1, int(rng.integers(1, 4)), int(rng.integers(1, 6)), int(rng.integers(1, 30)))
    other = pick(rng, shape, shape, (1, 1, 1, shape[3]))
    if rng.random() < 0.4:
        return multiply(rng, shape, other, **random_output(rng))
    return add(rng, shape, other, subtract=pick(rng, True, False), **random_output(rng))


KINDS = (random_convolution, random_depthwise, random_dense, random_binary)


@pytest.mark.parametrize(
    "seed", [0, *(pytest.param(n, marks=pytest.mark.soak) for n in range(1, 25))]
)
def test_random_layers(target, seed):
    rng = np.random.default_rng([seed, list(GENERATORS).index(target)])
    check(target, [kind(rng) for kind in KINDS for _ in range(4)])


def weights_of_magnitude(total, filters, depth=None):
    """Filters of one sign each, whose magnitudes add up to `total`."""
    depth = depth or -(-total // 127)
    magnitudes = np.diff(np.linspace(0, total, depth + 1).round())
    return np.outer([(-1) ** n for n in range(filters)], magnitudes).astype("int8")


def test_sums_that_just_fit_a_shared_accumulator_and_those_that_do_not(target):
    rng = np.random.default_rng(1)
    calls = []
    for total in (255, 256, 8191, 8192, 65535, 65536):
        weights = weights_of_magnitude(total, 5)
        # The sums reach 128 times the total, and must not be hidden by the clamp.
        scale = {"multiplier": 1 << 30, "shift": 1 - total.bit_length(), "bias": 0}
        zero_points = {"input_zero_point": 0, "output_zero_point": 0}
        source = (5, weights.shape[1])
        calls.append(dense(rng, source, 5, relu=False, weights=weights, **scale, **zero_points))
    check_kernels(target, GENERATORS[target], calls, samples=5)


def test_sums_that_just_fit_the_denser_groups_whole_or_in_spans(target):
    rng, calls = np.random.default_rng(8), []
    for total, width in [(1023, 7), (2047, 10), (4095, 16), (4096, 9), (16383, 7), (4 * 4095, 8)]:
        depth = -(-total // 127 // 4) * 4
        weights = weights_of_magnitude(total, 4, depth).reshape(4, 1, 1, depth)
        scale = {"multiplier": 1 << 30, "shift": 1 - total.bit_length(), "bias": 0}
        fields = {"input_zero_point": 0, "output_zero_point": 0, "relu": False, **scale}
        calls.append(conv2d(rng, (1, 1, width, depth), 4, weights=weights, **fields))
    check_kernels(target, GENERATORS[target], calls, samples=8)


def test_long_sums_are_cut_into_spans(target):
    rng = np.random.default_rng(9)
    calls = [
        conv2d(rng, (1, 2, 9, 32), 9, (3, 3), relu=False),
        conv2d(rng, (1, 1, 8, 126), 8, shift=[1, -9] * 4, multiplier=[9, 2**30] * 4),
        conv2d(rng, (1, 1, 16, 250), 1),
    ]
    check(target, calls, watch_alignment=True)


def test_sums_that_just_leave_room_for_two_more_bits_and_those_that_do_not(target):
    rng, calls = np.random.default_rng(3), []
    # The sums reach 128 times the total: below 2^29, and above it.
    for total in (4_100_000, 4_400_000):
        weights = weights_of_magnitude(total, 2)
        scale = {"multiplier": 2_000_000_011, "shift": -3, "rounding": "double", "bias": 0}
        fields = {"input_zero_point": 0, "output_zero_point": 0, "relu": False, **scale}
        calls.append(dense(rng, (1, weights.shape[1]), 2, weights=weights, **fields))
    check_kernels(target, GENERATORS[target], calls, samples=8)


def test_weights_of_minus_128(target):
    rng = np.random.default_rng(2)

    def extremes(*shape):
        return rng.choice([-128, 127], shape).astype("int8")

    calls = [
        conv2d(rng, (1, 2, 7, 3), 5, (2, 2), relu=False, weights=extremes(5, 2, 2, 3)),
        depthwise(rng, (1, 3, 4, 2), relu=False, weights=extremes(2, 3, 3, 1)),
        dense(rng, (1, 9), 8, relu=False, weights=extremes(8, 9)),
    ]
    check(target, calls)


def test_unusual_scalings(target):
    rng = np.random.default_rng(3)
    small = rng.integers(-1, 2, (4, 3)).astype("int8")
    big_bias = [2**31 - 10**6, 10**6 - 2**31, 2**30, -(2**30)]
    calls = []
    for rounding in ROUNDINGS:
        common = {"relu": False, "rounding": rounding}
        ties = {"weights": small, "bias": 0, "multiplier": 1 << 30}
        calls += [
            dense(rng, (4, 3), 4, shift=[2, 1, 0, -1], **ties, **common),
            dense(rng, (4, 3), 4, bias=big_bias, shift=[-31, -25, -24, -30], **common),
            depthwise(
                rng,
                (1, 2, 6, 4),
                shift=[1, -8, -9, -31],
                multiplier=[9, 0, 2**31 - 1, 2**30],
                **common,
            ),
        ]
    check(target, calls)


def test_additions_that_are_not_one_rounding(target):
    rng = np.random.default_rng(4)
    each_rounded = {"left_shift": 0, "rounding": "upward", "multiplier": 1 << 30}
    calls = [add(rng, (1, 2, 9, 11), shift=shift, **each_rounded) for shift in (1, 0, -2)]
    assert check(target, calls) == {"add_by_table", "add_by_table_compact"}


def test_offsets_and_loops_beyond_the_reach_of_an_instruction(target):
    rng = np.random.default_rng(5)
    calls = [
        conv2d(rng, (1, 1, 7, 1100), 3, (1, 2)),
        conv2d(rng, (1, 1, 7, 2), 1500),
        depthwise(rng, (1, 2, 7, 1030)),
        depthwise(rng, (1, 2, 60, 2), (2, 45), padding=(0, 0, 0, 0)),
    ]
    check(target, calls)


def test_tiles_that_span_the_rows_of_narrow_images(target):
    rng = np.random.default_rng(6)
    calls = [
        conv2d(rng, (1, 11, 1, 8), 6, (3, 1), dilation=(2, 1)),
        conv2d(rng, (1, 1, 14, 20), 9, (1, 4), strides=(1, 2)),
        conv2d(rng, (1, 7, 5, 4), 6, (3, 3), groups=2),
        conv2d(rng, (1, 6, 3, 40), 3, (3, 3)),
        depthwise(rng, (1, 12, 1, 16), (5, 1)),
    ]
    assert any(name.endswith("_rows") for name in check(target, calls))


def test_clang_assembles_the_routines_and_no_access_is_unaligned(target):
    rng = np.random.default_rng(7)
    calls = [
        conv2d(rng, (1, 2, 7, 3), 5, (3, 3), a_min=-100, a_max=90),
        depthwise(rng, (1, 2, 7, 3), shift=[0, -8, -9], relu=False),
        dense(rng, (1, 33), 23, relu=False),
        add(rng, (1, 1, 3, 7)),
    ]
    check(target, calls, compiler="clang", watch_alignment=True)
