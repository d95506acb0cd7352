"""Elementwise chains, softmax and normalizations on Helium, under QEMU against the interpreter."""

import numpy as np
import pytest

from cgen._ir.ops import nn, tensor
from cgen._ir.relay.expr import Constant, apply
from cgen._tools.runner import RunOptions
from cgen.targets.arm_cortex_m.helium_float import GENERATORS
from tests.support.kernels import check_kernels, offered
from tests.support.layers import module_of, operand
from tests.support.running import check_model

TARGET = "cortex-m55"
SEEDS = [0, *(pytest.param(seed, marks=pytest.mark.soak) for seed in range(1, 17))]
UNARY = (
    *(tensor.Tanh(), tensor.Sigmoid(), tensor.Erf(), tensor.Abs(), tensor.Negative()),
    *(nn.Relu(), nn.LeakyRelu(alpha=0.1), tensor.Clip(a_min=-0.5, a_max=1.5)),
)
BINARY = (tensor.Add(), tensor.Subtract(), tensor.Multiply(), tensor.Maximum(), tensor.Minimum())
ROW_MEAN = tensor.Mean(axis=(-1,), keepdims=True)


def floats(*shape):
    return operand(shape, "float32")


def constant(values):
    return Constant(np.array(values, "float32"))


def sliced(x, start, stop, step=1):
    return apply(tensor.StridedSlice(begin=(start,), end=(stop,), strides=(step,), axes=(1,)), x)


def rms_norm(x):
    squares = apply(ROW_MEAN, apply(tensor.Multiply(), x, x))
    root = apply(tensor.Sqrt(), apply(tensor.Add(), squares, constant(0.01)))
    return apply(tensor.Divide(), x, root)


def centered(x):
    return apply(tensor.Subtract(), x, apply(ROW_MEAN, x))


def softmax(x):
    return apply(nn.Softmax(), x)


def random_formula(rng):
    def pick(*choices):
        return choices[rng.integers(len(choices))]

    def other():
        sizes = [pick(size, size, 1) for size in shape]
        return pick(floats(*sizes), constant(rng.normal(size=sizes)), constant(0.75), *values)

    def masked(x):
        mask = Constant(rng.random([pick(size, 1) for size in shape[:-1]] + shape[-1:]) < 0.5)
        compared = apply(pick(tensor.Less(), tensor.GreaterEqual()), floats(*shape), constant(0.1))
        return apply(tensor.Where(), pick(mask, compared), x, other())

    shape = [*rng.integers(1, 5, 2).tolist(), int(rng.integers(2, 20))]
    values = [floats(*shape)]
    for _ in range(rng.integers(1, 5)):
        x = values[-1]
        plain = apply(pick(*UNARY), x), apply(pick(*BINARY), *[x, other()][:: pick(1, -1)])
        values.append(pick(*plain, *plain, masked(x), softmax(x), rms_norm(x), centered(x)))
    return values[-1]


@pytest.mark.parametrize("seed", SEEDS)
def test_random_formulas(seed):
    rng = np.random.default_rng(seed)
    calls = [random_formula(rng) for _ in range(24)]
    tuned = [call for call in calls if offered(TARGET, GENERATORS, call)]
    assert len(tuned) > 18
    check_kernels(TARGET, GENERATORS, tuned, samples=1)


@pytest.mark.parametrize("options", [RunOptions(interrupts=True), RunOptions(compiler="clang")])
def test_moves_and_whole_operators(options):
    gates, scale = floats(3, 20), constant(np.arange(7))
    first, second = (sliced(gates, at, at + 10) for at in (0, 10))
    calls = [
        apply(tensor.Multiply(), apply(tensor.Sigmoid(), first), apply(tensor.Tanh(), second)),
        apply(tensor.Exp(), apply(tensor.Transpose(axes=(2, 0, 3, 1)), floats(2, 5, 3, 2))),
        apply(tensor.Transpose(axes=(1, 0, 2)), floats(3, 2, 6)),
        apply(tensor.Divide(), sliced(floats(2, 9), 8, 0, -1), constant(3)),
        apply(nn.LayerNorm(), floats(2, 3, 7), scale, scale),
        apply(nn.L2Normalize(eps=1e-6, axis=(1,)), floats(3, 1030)),
    ]
    check_kernels(TARGET, GENERATORS, calls, options, samples=1)


def test_a_mask_behind_many_operands():
    total = floats(9)
    for _ in range(4):
        total = apply(tensor.Add(), total, floats(9))
    masked = apply(tensor.Where(), Constant(np.arange(9) % 3 == 0), floats(9), floats(9))
    check_kernels(TARGET, GENERATORS, [apply(tensor.Add(), total, masked)], samples=1)


def test_a_divisor_that_may_be_tiny_is_left_to_the_scalar_unit():
    square = apply(tensor.Multiply(), *[floats(8)] * 2)
    assert not offered(TARGET, GENERATORS, apply(tensor.Divide(), floats(8), square))


def test_a_subnormal_number_is_more_than_zero():
    x = floats(64)
    positive = apply(tensor.Greater(), x, constant(0))
    step = apply(tensor.Where(), positive, constant(1), apply(tensor.Tanh(), x))
    check_model(module_of(step), TARGET, [[np.full(64, 1e-40, "float32")]])
    sloped = apply(tensor.Multiply(), x, constant(np.arange(64)))
    assert offered(TARGET, GENERATORS, apply(tensor.Where(), positive, x, sloped))


@pytest.mark.parametrize("target", [TARGET, "cortex-m4"])
@pytest.mark.parametrize("optimize", ["speed", "ram"])
def test_rows_with_extreme_values(target, optimize):
    rows = np.random.default_rng(0).normal(size=(9, 11))
    rows[[0, 1, 2], [3, 10, 0]] = np.nan, np.inf, -np.inf
    rows[3], rows[4] = -np.inf, 1000
    rows[5:8] *= [[1e-30], [100], [1e18]]
    x = floats(*rows.shape)
    bounded = apply(tensor.Maximum(), apply(nn.Relu(), x), apply(tensor.Negative(), x))
    results = softmax(x), rms_norm(centered(x)), apply(tensor.Tanh(), bounded)
    model = module_of(*results)
    check_model(model, target, [[rows.astype("float32")]], optimize=optimize)
