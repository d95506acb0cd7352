"""Every DSP convolution, depthwise and dense kernel gives the interpreter's bits under QEMU."""

from dataclasses import replace

import numpy as np
import pytest

from cgen._tools.runner import RunOptions
from cgen.targets.arm_cortex_m.dsp import GENERATORS
from cgen.targets.arm_cortex_m.dsp.convolution import convolutions
from tests.support.kernels import check_kernels, offered
from tests.support.layers import conv2d, dense, depthwise, pick

ROUNDINGS = ("double", "upward", "tonearest")
SEEDS = [0, *(pytest.param(seed, marks=pytest.mark.soak) for seed in range(1, 12))]


# One has kernels for slow flash, and the other for dual issue.
on_both_cores = pytest.mark.parametrize("core", ["cortex-m4", "cortex-m7"])


def check(calls, core="cortex-m4", **options):
    return check_kernels(core, GENERATORS, calls, RunOptions(**options))


def only(method):
    def generate(form, core):
        return (kernel for kernel in convolutions(form, core) if method in kernel.name)

    return [generate]


def random_geometry(rng):
    size = pick(rng, (1, 1), (3, 3), (3, 3), (5, 5), (2, 2), (1, 4), (5, 1), (4, 3), (2, 9))
    dilation = pick(rng, (1, 1), (1, 1), (2, 2), (1, 3))
    sizes = [(taps - 1) * step + int(rng.integers(1, 3)) for taps, step in zip(size, dilation)]
    sizes[1] += pick(rng, 0, 0, 2, 5, 14)
    padding = pick(rng, "same", "same", (0, 0, 0, 0), tuple(map(int, rng.integers(0, 5, 4))))
    strides = pick(rng, (1, 1), (1, 1), (2, 2), (1, 3))
    return sizes, {"size": size, "dilation": dilation, "padding": padding, "strides": strides}


def random_arithmetic(rng):
    if rng.random() < 0.2:
        return {
            "dtype": "int16",
            "relu": pick(rng, True, False),
            "rounding": pick(rng, "wide", "double"),
        }
    clamp = pick(rng, {}, {}, {"a_min": -70, "a_max": 90})
    return {"relu": pick(rng, True, False), "rounding": pick(rng, *ROUNDINGS), **clamp}


def random_convolution(rng):
    sizes, geometry = random_geometry(rng)
    groups = pick(rng, 1, 1, 1, 2, 3)
    channels = groups * pick(rng, 1 if groups == 1 else 2, 3, 4, 6, 7, 8, 20)
    filters = groups * int(rng.integers(1, 8))
    fields = {**geometry, **random_arithmetic(rng), "groups": groups}
    return conv2d(rng, (1, *sizes, channels), filters, **fields)


def random_depthwise(rng):
    sizes, geometry = random_geometry(rng)
    fields = {**geometry, **random_arithmetic(rng), "depth_multiplier": pick(rng, 1, 1, 1, 2, 3)}
    return depthwise(rng, (1, *sizes, pick(rng, 2, 3, 4, 8, 13)), **fields)


def random_dense(rng):
    shape = (pick(rng, 1, 1, 2, 7), pick(rng, 1, 5, 8, 42, 64, 140, 333))
    one_factor = pick(rng, {}, {"multiplier": 1234567890, "shift": -9})
    return dense(rng, shape, int(rng.integers(1, 14)), **random_arithmetic(rng), **one_factor)


@pytest.mark.parametrize("layer", [random_convolution, random_depthwise, random_dense])
@pytest.mark.parametrize("seed", SEEDS)
@on_both_cores
def test_random_layers(layer, seed, core):
    rng = np.random.default_rng(seed)
    count = 16 if core == "cortex-m4" else 10
    check([layer(rng) for _ in range(count)], core, compiler="clang" if seed % 2 else None)


@on_both_cores
def test_one_dimensional_layers(core):
    rng = np.random.default_rng(0)
    names = check(
        [
            conv2d(rng, (1, 10, 1, 8), 6, (3, 1)),
            conv2d(rng, (1, 1, 23, 3), 5, (1, 5), strides=(1, 2), relu=False),
            conv2d(rng, (1, 1, 40, 1), 4, (1, 9), dilation=(1, 2)),
            conv2d(rng, (1, 9, 1, 6), 4, (2, 1), groups=2, dilation=(3, 1), dtype="int16"),
            conv2d(rng, (1, 8, 1, 4), 3, (2, 1), multiplier=1 << 30, shift=1),
            depthwise(rng, (1, 9, 1, 8), (5, 1)),
            depthwise(rng, (1, 12, 1, 12), (10, 1), padding=(0, 0, 0, 0), relu=False),
            depthwise(rng, (1, 30, 1, 6), (27, 1), padding=(0, 0, 0, 0)),
        ],
        core,
    )
    assert {"dsp conv3x1_3x2", "dsp depthwise5x1_1x4"} <= names


@pytest.mark.parametrize("seed", SEEDS)
@on_both_cores
def test_winograd(seed, core):
    rng = np.random.default_rng(seed)
    extreme = rng.choice(np.array([-128, 127], "int8"), (8, 3, 3, 8))
    calls = [
        conv2d(rng, (1, 16, 8, 8), 8, (3, 3), weights=extreme, relu=False),
        conv2d(rng, (1, 7, int(rng.integers(19, 25)), 20), 10, (3, 3), rounding="upward"),
        conv2d(rng, (1, 1, 133, 24), 8, (1, 3), padding=(0, 0, 0, 0), dtype="uint8"),
        conv2d(rng, (1, 30, 9, 12), 8, (2, 3), padding=(1, 4, 0, 1), strides=(2, 1), a_max=30),
    ]
    for call in calls:
        assert any("winograd" in binding.kernel.name for binding in offered(core, GENERATORS, call))
    check(calls, core, compiler="clang" if seed % 2 else None)


@pytest.mark.parametrize("seed", SEEDS)
@on_both_cores
def test_wide_winograd(seed, core):
    rng = np.random.default_rng(seed)
    extreme = rng.choice(np.array([-128, 127], "int8"), (8, 3, 3, 8))
    calls = [
        conv2d(rng, (1, 16, int(rng.integers(25, 37)), 8), 8, (3, 3), weights=extreme, relu=False),
        conv2d(rng, (1, 20, 15, 24), 10, (1, 3), padding=(0, 2, 0, 0), dtype="uint8"),
    ]
    wide = only("wide_winograd")
    assert check_kernels(core, wide, calls, RunOptions(compiler="clang" if seed % 2 else None))


@pytest.mark.parametrize("seed", SEEDS)
def test_strips(seed):
    rng = np.random.default_rng(seed)
    width = int(rng.integers(13, 30))
    calls = [
        conv2d(rng, (1, 2, 5, 40), 8),  # A wide tile and a narrow one, from the cache.
        conv2d(rng, (1, 1, width, 128), 4, relu=False),  # The start of each record is copied.
        conv2d(rng, (1, 2, width, 20), 4, (3, 3), rounding="upward"),  # All of it is.
        conv2d(rng, (1, 3, 2 * width, 3), 10, (3, 3), strides=(2, 2), dtype="uint8"),
        conv2d(rng, (1, 1, 11, 12), 16, dtype="int16", rounding="wide"),
    ]
    check_kernels("cortex-m4", only("strips"), calls, seed=seed)


def test_strips_are_offered_only_for_slow_flash_and_priced_by_its_cache():
    call = conv2d(np.random.default_rng(0), (1, 1, 24, 64), 16)
    assert not offered("cortex-m7", only("strips"), call)
    found = offered("cortex-m4", GENERATORS, call)

    def gain(cache_bytes):
        core = found[0].core
        core = replace(core, flash=core.flash._replace(data_cache_bytes=cache_bytes))
        cycles = {True: [], False: []}
        for binding in found:
            cycles["strips" in binding.kernel.name].append(replace(binding, core=core).cycles)
        return min(cycles[False]) / min(cycles[True])

    assert gain(128) < 1.02 < 1.1 < gain(256)


def test_eight_filters_at_a_time():
    rng = np.random.default_rng(0)
    calls = [
        dense(rng, (1, 132), 16),
        dense(rng, (1, 37), 8, multiplier=1234567890, shift=-9, relu=False),
        conv2d(rng, (1, 4, 1, 6), 16, (2, 1), groups=2, rounding="upward"),
    ]
    assert "dsp conv1x1_1x8_direct" in check_kernels("cortex-m4", only("1x8"), calls)


@on_both_cores
def test_weights_of_16_bits(core):
    rng = np.random.default_rng(0)

    def wide(*shape):
        return {"weights": rng.integers(-3000, 3000, shape).astype("int16"), "shift": -12}

    check(
        [
            conv2d(rng, (1, 4, 7, 5), 5, (3, 3), **wide(5, 3, 3, 5)),
            dense(rng, (1, 24), 6, **wide(6, 24)),
            depthwise(rng, (1, 4, 7, 4), **wide(4, 3, 3, 1)),
            depthwise(
                rng, (1, 8, 1, 4), (8, 1), dtype="int16", rounding="double", **wide(4, 8, 1, 1)
            ),
        ],
        core,
    )


@pytest.mark.parametrize("depth", [512, 520, 2000])
@on_both_cores
def test_sums_on_both_sides_of_32_bits(depth, core):
    rng = np.random.default_rng(0)
    weights = rng.integers(-127, 128, (5, depth)).astype("int8")
    weights[:2] = [[127], [-127]]
    call = dense(rng, (2, depth), 5, dtype="int16", weights=weights, shift=-12, relu=False)
    bodies = [binding.kernel.entry.body for binding in offered(core, GENERATORS, call)]
    assert all(("smlald" in body) == (depth > 512) for body in bodies)
    check_kernels(core, GENERATORS, [call], samples=12)


def test_long_sums_that_do_not_saturate_are_left_to_other_kernels():
    weights = np.full((2, 600), 127, "int8")
    rng = np.random.default_rng(0)
    assert not offered(
        "cortex-m4", GENERATORS, dense(rng, (1, 600), 2, dtype="int16", weights=weights, shift=-20)
    )


@on_both_cores
def test_distances_beyond_an_immediate_offset(core):
    rng = np.random.default_rng(0)
    check(
        [
            conv2d(rng, (1, 2, 9, 1200), 3, (1, 3), dilation=(1, 2)),
            conv2d(rng, (1, 1, 4, 4), 2100),
            depthwise(rng, (1, 2, 9, 1100), (2, 3)),
        ],
        core,
    )


@pytest.mark.parametrize("rounding", ROUNDINGS)
def test_extreme_factors(rounding):
    rng = np.random.default_rng(0)
    small = {"weights": rng.integers(-1, 2, (4, 1, 1, 4)).astype("int8"), "bias": [0, 3, -9, 40]}
    factors = [
        {"multiplier": 1 << 30, "shift": [-1, -2, -3, -4], **small},
        {"multiplier": [1 << 30, 1500000001, 2**31 - 1, 0], "shift": [0, 2, -1, 0], **small},
        {
            "multiplier": 2**31 - 1,
            "shift": [-31, -30, -24, -20],
            "bias": [2**31 - 9, -(2**31), 2**30, 9],
        },
        {"multiplier": [0, 1, 1 << 30, 1 << 20], "shift": -6},
    ]
    calls = [conv2d(rng, (1, 1, 30, 4), 4, rounding=rounding, relu=False, **f) for f in factors]
    calls.append(depthwise(rng, (1, 6, 5, 4), (3, 1), rounding=rounding, shift=[0, -8, -1, -31]))
    calls.append(depthwise(rng, (1, 3, 9, 4), rounding=rounding, shift=[1, -8, -1, -31]))
    check(calls)


def _packs(call):
    """The sums of packed weights are taken apart before they are scaled."""
    body = offered("cortex-m4", GENERATORS, call)[0].kernel.entry.body
    return "sub " in body.partition("Scale and store")[2].splitlines()[1]


@pytest.mark.parametrize(("depth", "packs"), [(508, True), (524, False)])
def test_both_sides_of_the_bound_on_packed_sums(depth, packs):
    rng = np.random.default_rng(0)
    weights = (
        np.full((4, 1, 1, depth), 127, "int8")
        * np.array([1, 1, -1, -1], "int8")[:, None, None, None]
    )
    fields = {"weights": weights, "input_zero_point": 0, "multiplier": 1234567890, "shift": -15}
    call = conv2d(rng, (1, 1, 5, depth), 4, rounding="upward", relu=False, **fields)
    assert _packs(call) == packs
    check_kernels("cortex-m4", GENERATORS, [call], samples=12)


@pytest.mark.parametrize(("first", "packs"), [(0, True), (-1, False)])
def test_a_weight_of_minus_128_packs_only_beside_no_borrow(first, packs):
    rng = np.random.default_rng(0)
    weights = np.array([[first, -128, 5, 127], [-128, 127, -128, -127]], "int8")[:, None, None]
    call = conv2d(rng, (1, 2, 5, 4), 2, weights=weights)
    assert _packs(call) == packs
    check([call])


def test_clang_assembles_the_kernels_and_interrupts_do_not_disturb_them():
    rng = np.random.default_rng(99)
    layers = (random_convolution, random_depthwise, random_dense)
    check([layer(rng) for layer in layers for _ in range(3)], compiler="clang", interrupts=True)
