"""The portable kernels against the interpreter, on the host with sanitizers and on a small core."""

import numpy as np
import pytest

from cgen._backend.kernels.kernel import Reduction
from cgen._backend.kernels.portable import GENERATORS
from cgen._ir.ops.integer.arithmetic import ROUNDINGS
from cgen._tools.runner import RunOptions
from tests.support import float_layers, layers
from tests.support.kernels import check_kernels, offered

NARROW = ("int8", "uint8", "int16")
STRICT = ("-pedantic", "-Wshadow")


def check(calls):
    return check_kernels(
        "generic", GENERATORS, calls, RunOptions(optimization="-O0", sanitize=True)
    )


def pools(rng):
    calls = [
        float_layers.average_pool((1, 5, 6, 6), (5, 6)),
        float_layers.average_pool((1, 4, 7, 3), (2, 3), strides=(2, 2), padding=(0, 1, 0, 1)),
        float_layers.clamped(layers.max_pool((1, 5, 6, 5), (3, 4), "float32"), (-0.5, 1)),
        layers.max_pool((1, 4, 3, 4), (4, 3), "float32"),
        layers.average_pool((1, 20, 15, 2), (20, 15)),
        layers.average_pool((1, 16, 16, 1), (16, 16), division="truncate", a_min=-3, a_max=90),
    ]
    for dtype in NARROW:
        calls += [
            layers.max_pool((1, 5, 7, 3), (3, 3), dtype, strides=(2, 2), padding=(1, 1, 1, 1)),
            layers.max_pool((1, 6, 2, 8), (6, 2), dtype),
            layers.average_pool((1, 4, 9, 6), (3, 4), dtype, padding=(0, 2, 0, 1)),
            layers.average_pool((1, 4, 6, 5), (2, 2), dtype, strides=(2, 2)),
            layers.average_pool((1, 25, 5, 12), (25, 5), dtype),
            layers.mean(rng, (1, 7, 3, 10), dtype),
        ]
    return calls


def random_integer_conv(rng):
    shape, filters, fields = float_layers.random_geometry(rng)
    fields |= {"dtype": str(rng.choice(NARROW)), "rounding": str(rng.choice(ROUNDINGS))}
    return layers.conv2d(rng, shape, filters, relu=rng.random() < 0.5, **fields)


def test_pools_and_global_sums():
    names = check(pools(np.random.default_rng(0)))
    assert {"portable row_sum", "portable row_maximum", "portable average_pool"} <= names


def test_an_average_over_padding_rows_is_left_to_generic_loops():
    assert not offered(
        "generic", GENERATORS, layers.average_pool((1, 5, 5, 4), (3, 3), padding=(1, 1, 1, 1))
    )


def test_a_dense_layer_over_an_image_can_take_it_row_by_row():
    rng, valid = np.random.default_rng(1), (0, 0, 0, 0)
    heavy = np.full((2, 3, 5, 40), -128, "int8")
    calls = [
        layers.conv2d(rng, (1, 4, 3, 5), 10, (4, 3), valid),
        layers.conv2d(rng, (1, 3, 5, 40), 2, (3, 5), valid, dtype="int16", weights=heavy),
        float_layers.conv2d(rng, (1, 5, 2, 3), 7, (5, 2), valid, hybrid=True),
    ]
    for call in calls:
        assert any(
            isinstance(one.kernel, Reduction) for one in offered("generic", GENERATORS, call)
        )
    check(calls)


def test_elementwise_layers_and_matrix_products():
    rng = np.random.default_rng(2)
    calls = [layers.lookup(rng, (1, 3, 5, 4), dtype) for dtype in ("int8", "uint8")]
    for dtype in NARROW:
        for make in (layers.add, layers.multiply):
            others = (None, (1, 1, 1, 5), (1, 3, 4, 1))
            calls += [make(rng, (1, 3, 4, 5), other, dtype=dtype) for other in others]
        calls.append(layers.batch_matmul(rng, (2, 3, 9), (2, 6, 9), dtype))
    for rounding in ROUNDINGS:
        calls.append(layers.add(rng, (1, 40), dtype="int16", subtract=True, rounding=rounding))
    check(calls)


@pytest.mark.parametrize("rounding", ROUNDINGS)
def test_extreme_factors_and_sums_that_wrap(rounding):
    rng = np.random.default_rng(3)
    most = 14 if rounding == "wide" else 31
    fields = {
        "shift": [-31, -20, -9, -1, 0, 1, 5, most],
        "multiplier": [2**31 - 1, 2**30, 0, 1, 12345, 2**30 + 1, 77, 3],
        "rounding": rounding,
        "relu": False,
    }
    whole = {"out_dtype": "int32", "a_min": -(2**31), "a_max": 2**31 - 1}
    heavy = rng.choice([-32768, 32767], (8, 20)).astype("int16")
    calls = [
        layers.dense(rng, (9, 20), 8, **fields),
        layers.dense(rng, (9, 20), 8, bias=[2**31 - 9, -(2**31)] * 4, **fields, **whole),
        layers.dense(rng, (9, 20), 8, dtype="int16", weights=heavy, **fields, **whole),
        layers.dense(rng, (9, 20), 1, dtype="int16", bias=-(2**33), shift=-20, rounding=rounding),
    ]
    check(calls)


def test_float_convolutions():
    check(float_layers.edge_cases(np.random.default_rng(4)))


@pytest.mark.parametrize(
    "seed", [0, *(pytest.param(n, marks=pytest.mark.soak) for n in range(1, 9))]
)
def test_random_convolutions(seed):
    rng = np.random.default_rng(seed)
    calls = [random_integer_conv(rng) for _ in range(16)]
    check(calls + [float_layers.random_conv2d(rng) for _ in range(6)])


@pytest.mark.parametrize(
    "options",
    [RunOptions(compiler="clang", extra_flags=STRICT), RunOptions(optimization="-O3 -flto")],
)
def test_other_compilers_and_levels(options):
    rng = np.random.default_rng(6)
    calls = [*pools(rng)[::4], layers.add(rng, (1, 9), dtype="int16"), layers.lookup(rng, (1, 7))]
    calls += [random_integer_conv(rng), float_layers.random_conv2d(rng)]
    check_kernels("generic", GENERATORS, calls, options)


def test_on_a_core_that_traps_unaligned_access():
    rng = np.random.default_rng(5)
    calls = [*pools(rng)[::3], *(random_integer_conv(rng) for _ in range(4))]
    check_kernels("cortex-m0", GENERATORS, [*calls, float_layers.random_conv2d(rng)])
