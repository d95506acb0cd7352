"""The kernels for Helium and for RISC-V vectors, under QEMU against the interpreter."""

import numpy as np
import pytest

from cgen._tools.runner import RunOptions
from cgen.targets.arm_cortex_m import helium
from cgen.targets.riscv import vector
from tests.support import layers
from tests.support.kernels import check_kernels, offered

HELIUM, RVV = "cortex-m55", "rv32imc-zve32x"
GENERATORS = {HELIUM: helium.GENERATORS, RVV: vector.GENERATORS}
ROUNDINGS = ("double", "upward", "tonearest")

each_target = pytest.mark.parametrize("target", GENERATORS)


def check(target, calls, **options):
    options = RunOptions(watch_alignment=True, **options)
    return check_kernels(target, GENERATORS[target], calls, options, samples=2)


def convolutions(rng):
    conv = layers.conv2d
    return [
        conv(rng, (1, 1, 5, 64), 24),
        conv(rng, (1, 1, 7, 8), 16, relu=False),
        conv(rng, (1, 1, 3, 13), 7, a_max=90),
        conv(rng, (1, 2, 5, 28), 37, strides=(2, 2), rounding="upward"),
        conv(rng, (1, 1, 4, 300), 5),
        conv(rng, (1, 4, 9, 3), 8, (3, 3), strides=(2, 2)),
        conv(rng, (1, 6, 10, 1), 10, (5, 4), strides=(2, 2)),
        conv(rng, (1, 3, 6, 16), 16, (3, 3), relu=False),
        conv(rng, (1, 2, 4, 100), 3, (2, 3)),
        conv(rng, (1, 2, 4, 1030), 2, (2, 3)),
        conv(rng, (1, 3, 7, 12), 9, (2, 3), groups=3, dilation=(2, 2)),
        conv(rng, (1, 9, 1, 10), 6, (3, 1), padding=(0, 0, 0, 0)),
        conv(rng, (1, 2, 5, 11), 6, (2, 3), dtype="int16", relu=False),
        layers.dense(rng, (1, 640), 20),
        layers.dense(rng, (1, 8), 67, relu=False, multiplier=1234567890, shift=-7),
        layers.dense(rng, (1, 50), 3, dtype="int16", rounding="double"),
        layers.dense(rng, (1, 40), 13, out_dtype="int16", a_min=-30000, a_max=32767),
        layers.dense(rng, (3, 9), 6, out_dtype="int32", a_min=-50, a_max=1 << 20),
    ]


def depthwise_convolutions(rng):
    depthwise = layers.depthwise
    return [
        depthwise(rng, (1, 3, 5, 64)),
        depthwise(rng, (1, 4, 9, 20), strides=(2, 2), relu=False),
        depthwise(rng, (1, 3, 6, 3), (5, 5), a_min=-100, a_max=100),
        depthwise(rng, (1, 3, 5, 141), dilation=(2, 2), rounding="upward"),
        depthwise(rng, (1, 12, 1, 8), (10, 1), padding=(0, 0, 0, 0)),
        depthwise(rng, (1, 2, 4, 14), dtype="int16", relu=False),
        depthwise(rng, (1, 2, 2, 12), (2, 5), padding=(0, 5, 0, 2)),
        depthwise(rng, (1, 2, 3, 9), input_zero_point=0),
    ]


def elementwise(rng):
    return [
        layers.add(rng, (1, 2, 5, 7)),
        layers.add(rng, (1, 1, 9, 16), relu=True, subtract=True),
        layers.add(rng, (1, 2, 3, 10), (1, 1, 1, 10), dtype="int16"),
        layers.add(rng, (1, 2, 3, 5), (1, 1, 1, 1)),
        layers.multiply(rng, (1, 2, 3, 35), (1, 2, 3, 1)),
        layers.multiply(rng, (1, 2, 3, 4), (1, 2, 1, 4), relu=True),
        layers.multiply(rng, (1, 1, 3, 9), dtype="int16"),
        layers.add(rng, (1, 1, 2, 39), (1, 1, 1, 39), dtype="int16"),
        layers.lookup(rng, (1, 2, 9, 31)),
        layers.lookup(rng, (1, 1, 3, 5), dtype="uint8"),
    ]


def pools(rng):
    return [
        layers.max_pool((1, 4, 6, 20), (2, 2), strides=(2, 2)),
        layers.max_pool((1, 5, 7, 131), (3, 3), strides=(2, 2), padding=(1, 1, 1, 1)),
        layers.max_pool((1, 4, 25, 5), (2, 21), dtype="int16"),
        layers.average_pool((1, 4, 6, 7), (2, 2), strides=(2, 2), a_min=-20, a_max=30),
        layers.average_pool((1, 3, 6, 34), (2, 3), padding=(0, 1, 0, 1), dtype="int16"),
        layers.average_pool((1, 1, 6, 9), (1, 2), padding=(0, 0, 0, 1)),
        layers.average_pool((1, 4, 6, 40), (2, 3), division="truncate"),
        layers.average_pool((1, 1, 6, 9), (1, 2), padding=(0, 0, 0, 1), division="truncate"),
        layers.average_pool((1, 6, 5, 64), (6, 5)),
        layers.mean(rng, (1, 3, 22, 37)),
        layers.mean(rng, (1, 3, 3, 6), dtype="int16"),
    ]


def matrix_products(rng):
    return [
        layers.batch_matmul(rng, (2, 3, 16), (2, 9, 16)),
        layers.batch_matmul(rng, (1, 5, 7), (1, 3, 7)),
        layers.batch_matmul(rng, (2, 2, 131), (2, 38, 131), rounding="upward"),
    ]


def extreme_scalings(rng):
    """Left shifts beside the longest right ones, multipliers of 0, ties, and sums that wrap."""
    multiplier = np.array([0, 1 << 30, (1 << 31) - 1, 1 << 30, 1500000001, 1 << 30, 1 << 30])
    weights = rng.integers(-1, 2, (7, 1, 1, 4)).astype("int8")
    small = {"weights": weights, "bias": 3, "input_zero_point": 0, "multiplier": multiplier}
    large = {"weights": np.full((7, 1, 1, 4), -128, "int8"), "multiplier": multiplier}
    cases = [
        {**small, "shift": [0, -1, -31, 1, 0, -2, 2], "rounding": "double"},
        {**small, "shift": [0, -1, -31, 1, 0, -2, 2], "rounding": "upward"},
        {**small, "shift": [0, -1, -31, -3, -4, -2, -1], "rounding": "tonearest"},
        {**large, "bias": (1 << 31) - 9000, "shift": -24, "rounding": "double"},
        {**large, "bias": 9000 - (1 << 31), "shift": -25, "rounding": "upward"},
    ]
    return [layers.conv2d(rng, (1, 1, 40, 4), 7, relu=False, **case) for case in cases]


def shifts_as_products(rng):
    """Every sum is a tie or next to one, up to the longest shift that a product can make."""
    calls = []
    for longest, relu in ((10, False), (11, False), (14, False), (31, True)):
        shift = np.array([0, 1, 2, 3, *[longest] * 4])
        halves = np.array([0, 0, 0, 0, -201, -1, 1, 201]) << min(longest, 20)
        fields = {"bias": halves, "input_zero_point": 0, "output_zero_point": 5, "relu": relu}
        fields |= {"multiplier": 1 << 30, "shift": -shift, "rounding": "double"}
        weights = np.zeros((8, 1, 2, 1), "int8")
        weights[:, 0, 0] = 1
        calls.append(layers.depthwise(rng, (1, 1, 200, 8), (1, 2), weights=weights, **fields))
    return calls


def random_convolution(rng):
    def pair(*choices):
        return tuple(int(value) for value in rng.choice(choices, 2))

    size, dilation = pair(1, 1, 2, 3, 3, 5), pair(1, 1, 1, 2)
    padding = pair(0, 0, 1, 3) + pair(0, 0, 1, 3)
    height, width = (
        (k - 1) * d + 1 + int(rng.integers(0, n)) for k, d, n in zip(size, dilation, (3, 12))
    )
    channels, filters = (int(rng.integers(2, rng.choice([9, 40, 150]))) for _ in range(2))
    dtype = "int16" if rng.random() < 0.2 and channels < 40 else "int8"
    fields = {"padding": padding, "strides": pair(1, 1, 2, 3), "dilation": dilation, "dtype": dtype}
    fields |= {"relu": bool(rng.integers(2))}
    if dtype == "int8":
        fields["rounding"] = str(rng.choice(ROUNDINGS))
    if rng.random() < 0.4:
        return layers.depthwise(rng, (1, height, width, channels), size, **fields)
    groups = int(rng.choice([1, 1, 1, 2]))
    shape = (1, height, width, channels * groups)
    return layers.conv2d(rng, shape, filters * groups, size, groups=groups, **fields)


@each_target
@pytest.mark.parametrize(
    "family",
    [
        convolutions,
        depthwise_convolutions,
        elementwise,
        pools,
        matrix_products,
        extreme_scalings,
        shifts_as_products,
    ],
)
def test_kernels_match_the_interpreter(target, family):
    check(target, family(np.random.default_rng(1)))


@each_target
@pytest.mark.parametrize(
    "seed", [0, *(pytest.param(n, marks=pytest.mark.soak) for n in range(1, 12))]
)
def test_random_convolutions(target, seed):
    rng = np.random.default_rng(seed)
    check(target, [random_convolution(rng) for _ in range(10)])


def test_helium_reads_the_rows_of_a_window_in_place():
    rng, conv = np.random.default_rng(8), layers.conv2d
    calls = [
        conv(rng, (1, 3, 7, 16), 10, (3, 3), strides=(2, 2)),
        conv(rng, (1, 3, 5, 32), 12, (3, 3), relu=False),
        conv(rng, (1, 2, 19, 64), 3, (3, 3)),
        conv(rng, (1, 3, 4, 4), 9, (2, 4), padding=(1, 5, 0, 1)),
        conv(rng, (1, 1, 6, 8), 6, (1, 3), dtype="int16"),
    ]
    check(HELIUM, calls)
    for call in calls:
        bindings = offered(HELIUM, helium.GENERATORS, call)
        assert any(binding.kernel.name.endswith("_rows") for binding in bindings)


def test_a_lagging_epilogue_needs_no_core_register():
    """These have more constants than there are vectors to hold them."""
    rng, clamp = np.random.default_rng(9), {"a_min": -3000, "a_max": 7001}
    scaling = {"multiplier": 1234567890, "shift": -5, "output_zero_point": 1234}
    calls = [
        layers.dense(rng, (1, 64), 29, out_dtype="int16", **scaling, **clamp),
        layers.dense(rng, (5, 32), 13, out_dtype="int16", **scaling, **clamp),
        layers.dense(rng, (3, 530), 14, out_dtype="int32", **scaling, **clamp),
    ]
    check(HELIUM, calls)
    check(HELIUM, calls[:1], compiler="clang")


def one_of_each(rng):
    families = (convolutions, depthwise_convolutions, elementwise, pools, matrix_products)
    return [call for family in families for call in family(rng)[1::3]]


@pytest.mark.parametrize("vlen", [256, 512])
def test_any_vector_length(vlen):
    check(RVV, one_of_each(np.random.default_rng(2)), vlen=vlen)


@each_target
def test_clang_assembles_them_and_interrupts_do_no_harm(target):
    check(target, one_of_each(np.random.default_rng(3)), compiler="clang", interrupts=True)


def test_helium_needs_no_floating_point():
    check(HELIUM, one_of_each(np.random.default_rng(4)), extra_flags=("-mcpu=cortex-m55+nomve.fp",))


def long_sums(depth, shift):
    """The weights are as large as can be, so that samples of extremes reach the bounds."""
    weights = np.repeat(np.array([[-128], [127], [-128], [1], [127]], "int8"), depth, axis=1)
    fields = {"weights": weights, "bias": 0, "multiplier": 1 << 30, "shift": shift}
    return layers.dense(np.random.default_rng(5), (3, depth), 5, False, "int16", **fields)


@each_target
def test_wide_sums_are_taken_while_they_fit_a_word(target):
    check(target, [long_sums(511, shift=-17)])
    assert not offered(target, GENERATORS[target], long_sums(512, shift=-17))


def test_helium_saturates_longer_sums_where_the_clamp_hides_it():
    rng = np.random.default_rng(6)
    weights = rng.choice([-128, 127], (6, 3, 3, 70)).astype("int8")
    calls = [
        long_sums(512, shift=-15),
        long_sums(1501, shift=-14),
        layers.conv2d(rng, (1, 3, 4, 70), 6, (3, 3), dtype="int16", weights=weights),
        layers.dense(rng, (1, 9), 3, False, "int16", bias=[1 << 33, 5, -(1 << 40)], shift=-12),
    ]
    check(HELIUM, calls)
    assert not offered(HELIUM, helium.GENERATORS, long_sums(1501, shift=-16))


@each_target
def test_a_zero_point_is_not_saturated_where_that_would_show(target):
    rng, generators = np.random.default_rng(7), GENERATORS[target]
    nothing = {"weights": np.zeros((2, 4), "int8"), "relu": False, "multiplier": 2**31 - 1}
    wraps = layers.dense(rng, (1, 4), 2, bias=2**31 - 10, shift=0, output_zero_point=99, **nothing)
    assert not offered(target, generators, wraps)
    far = layers.dense(rng, (1, 4), 2, bias=66_000, shift=-1, output_zero_point=-33_000, **nothing)
    check(target, [far])
