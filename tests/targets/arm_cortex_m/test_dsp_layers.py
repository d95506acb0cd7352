"""The DSP kernels for elementwise layers, pools, reductions and matrix products, under QEMU."""

import numpy as np
import pytest

from cgen._ir.ops import nn, tensor
from cgen._ir.relay.expr import apply
from cgen._tools.runner import RunOptions
from cgen.targets.arm_cortex_m.dsp import GENERATORS
from tests.support import layers
from tests.support.kernels import check_kernels, offered

SEEDS = [0, *(pytest.param(seed, marks=pytest.mark.soak) for seed in range(1, 8))]
CLAMP = {"a_min": -50, "a_max": 77}
RELAY_ADD = {"left_shift": 0, "multiplier": 1 << 30, "shift": 1, "input_shifts": (0, 1)}


def check(calls, seed, core="cortex-m4"):
    options = RunOptions(compiler="clang") if seed % 2 else RunOptions()
    return check_kernels(core, GENERATORS, calls, options, seed=seed)


@pytest.mark.parametrize("seed", SEEDS)
def test_elementwise_layers(seed):
    rng, shape = np.random.default_rng(seed), (1, 3, 5, 7)
    halves = {"input_multipliers": (1 << 30, 1 << 30), "rounding": "tonearest"}
    calls = [
        layers.add(rng, (1, 8, 16, 32)),
        layers.add(rng, shape, relu=True, subtract=True),
        layers.add(rng, shape, **CLAMP),
        layers.add(rng, (1, 8, 16, 32), rounding="upward", **RELAY_ADD),
        layers.add(rng, shape, rounding="upward", subtract=True, **RELAY_ADD, **CLAMP),
        layers.add(rng, shape, **RELAY_ADD, **halves),
        layers.add(rng, shape, dtype="int16"),
        layers.add(rng, shape, dtype="int16", relu=True, subtract=True, rounding="upward"),
        layers.add(rng, shape, dtype="int16", **RELAY_ADD, **halves),
        layers.multiply(rng, shape),
        layers.multiply(rng, shape, relu=True, rounding="upward"),
        layers.multiply(rng, shape, dtype="int16"),
        layers.multiply(rng, shape, multiplier=1 << 30, shift=1),
        layers.lookup(rng, shape),
        layers.lookup(rng, (1, 1), dtype="uint8"),
    ]
    for other in [(1, 1, 1, 7), (1, 3, 5, 1), (1, 3, 1, 7), (1, 1, 5, 7), (1, 1, 1, 1)]:
        calls += [layers.add(rng, shape, other), layers.multiply(rng, shape, other)]
    check(calls, seed)


@pytest.mark.parametrize("fields", [{}, {"rounding": "upward", **RELAY_ADD}])
def test_ordinary_sums_need_no_tables(fields):
    call = layers.add(np.random.default_rng(1), (1, 4, 4, 8), **fields)
    assert all(
        len(binding.kernel.constants) <= 16 for binding in offered("cortex-m4", GENERATORS, call)
    )


@pytest.mark.parametrize("seed", SEEDS)
def test_pools(seed):
    rng = np.random.default_rng(seed)
    calls = []
    for dtype, channels in [("int8", 8), ("int8", 3), ("uint8", 4), ("int16", 2), ("int16", 3)]:
        shape = (1, 7, 9, channels)
        size = tuple(int(taps) for taps in rng.integers(1, 4, 2))
        strides = tuple(int(step) for step in rng.integers(1, 3, 2))
        across = (0, size[1] // 2, 0, size[1] // 2)
        division = ("nearest", "truncate")[channels % 2]
        padding = layers.same_padding(shape[1:3], size, strides)
        maximum = layers.max_pool(shape, size, dtype, strides=strides, padding=padding)
        calls += [
            maximum,
            apply(tensor.Clip(a_min=3.0, a_max=100.0), maximum),
            layers.average_pool(
                shape, size, dtype, strides=strides, padding=across, division=division
            ),
            layers.average_pool((1, 4, 11, channels), (4, 11), dtype, division=division),
            layers.mean(rng, shape, dtype),
        ]
    calls.append(layers.average_pool((1, 6, 6, 4), (2, 2), **CLAMP))
    assert "dsp global_sum" in check(calls, seed)


def test_an_average_over_padding_rows_is_left_to_other_kernels():
    assert not offered(
        "cortex-m4", GENERATORS, layers.average_pool((1, 6, 6, 4), (3, 3), padding=(1, 1, 1, 1))
    )


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("core", ["cortex-m4", "cortex-m7"])
def test_dense_layers_over_an_image(seed, core):
    rng = np.random.default_rng(seed)

    def over(shape, filters, **fields):
        flat = apply(nn.BatchFlatten(), layers.operand(shape))
        return layers.dense(rng, flat, filters, **fields)

    def heavy(width):
        weights = np.full((2, 8 * width), -127, "int8")
        return over((1, 2, width, 4), 2, weights=weights, shift=-17, relu=False)

    calls = [over((1, 5, 3, 4), 7), over((1, 3, 9, 20), 1, relu=False), heavy(129), heavy(130)]
    halfwords = rng.integers(-255, 256, (5, 24)).astype("int16")
    calls.append(over((1, 3, 2, 4), 5, weights=halfwords, shift=-11, relu=False))
    assert "dsp dense_rows" in check(calls, seed, core)


@pytest.mark.parametrize("seed", SEEDS)
def test_matrix_products(seed):
    rng = np.random.default_rng(seed)
    sizes = [(2, 5, 3, 8), (1, 4, 6, 76), (3, 1, 1, 5), (1, 3, 5, 19)]
    check([layers.batch_matmul(rng, (b, m, k), (b, n, k)) for b, m, n, k in sizes], seed)


@pytest.mark.parametrize(("columns", "taken"), [(1022, True), (1023, False)])
def test_a_matrix_product_is_taken_while_its_stores_are_in_reach(columns, taken):
    whole = {"out_dtype": "int32", "a_min": -(2**31), "a_max": 2**31 - 1}
    call = layers.batch_matmul(np.random.default_rng(0), (1, 2, 4), (1, columns, 4), **whole)
    assert bool(offered("cortex-m4", GENERATORS, call)) == taken
