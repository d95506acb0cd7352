"""Elementwise int8 chains with constants for each channel, as one pass."""

import numpy as np
import pytest

from cgen._backend.kernels import portable
from cgen._ir.ops import integer, tensor
from cgen._ir.relay.analysis import free_vars
from cgen._ir.relay.expr import Constant, Function, apply
from cgen._lowering.layers.forms import LINE_SHIFT, Piecewise
from cgen._lowering.layers.program import Layer, Tensor
from cgen._lowering.layers.splitting import split_layer
from cgen._lowering.passes.dataflow import evaluate_dataflow
from cgen.targets.arm_cortex_m import armv7m, helium
from cgen.targets.riscv import vector
from tests.support.kernels import check_kernels, layer_of
from tests.support.layers import add, lookup, multiply, operand, pick

GENERATORS = {
    "generic": portable.GENERATORS,
    "cortex-m4": (*armv7m.GENERATORS, *portable.GENERATORS),
    "cortex-m55": helium.GENERATORS,
    "rv32imc-zve32x": vector.GENERATORS,
}


def by_channel(rng, x):
    return Constant(rng.integers(-127, 128, x.tensor_type.shape[-1]).astype("int8"))


def scalar(value):
    return Constant(np.array(value, "int8"))


def batch_norm(rng, x):
    scaled = multiply(rng, x, by_channel(rng, x))
    return add(
        rng,
        scaled,
        by_channel(rng, x),
        **pick(rng, {}, {"relu": True}, {"a_min": -20, "a_max": 37}),
    )


def prelu(rng, x):
    negative = multiply(rng, x, by_channel(rng, x))
    zero_point, op = negative.operator.input_zero_points[0], negative.operator
    rescaling = integer.IntegerRequantize(
        input_zero_point=zero_point,
        multiplier=int(rng.integers(1 << 30, 1 << 31)),
        shift=pick(rng, 0, 1),
        output_zero_point=op.output_zero_point,
        out_dtype="int8",
        a_min=-128,
        a_max=127,
    )
    is_negative = apply(tensor.Less(), x, scalar(zero_point))
    return apply(tensor.Where(), is_negative, negative, apply(rescaling, x))


def maximum(rng, x):
    """Some slopes pass 1, so the channels differ in which operand wins."""
    zero_point = int(rng.integers(-100, 100))
    same = {"input_zero_points": (zero_point, 0), "output_zero_point": zero_point}
    sloped = multiply(rng, x, by_channel(rng, x), shift=-5, **same)
    return apply(tensor.Maximum(), x, sloped)


def prelu_and_bias(rng, x):
    return add(rng, prelu(rng, x), by_channel(rng, x))


CHAINS = (batch_norm, prelu, maximum, prelu_and_bias)


@pytest.mark.parametrize("target", GENERATORS)
def test_kernels(target):
    rng = np.random.default_rng(list(GENERATORS).index(target))
    shapes = [(1, 2, 7, 5), (1, 3, 8, 2), (1, 45), (2, 9, 16), (1, 1, 2, 70), (1, 1, 19, 300)]
    chains = [chain(rng, operand(pick(rng, *shapes))) for chain in 2 * CHAINS]
    names = check_kernels(target, GENERATORS[target], chains)
    assert all("piecewise" in name for name in names)


def through(lines, values):
    for line in lines:
        values = (values * line.slope + line.offset) >> LINE_SHIFT
        values = values.clip(*line.bounds) if line.bounds else values
    return values


@pytest.mark.parametrize("chain", CHAINS)
def test_every_input_of_every_channel(chain):
    layer = layer_of(chain(np.random.default_rng(5), operand((256, 64))))
    values = np.arange(-128, 128)[:, None].repeat(64, 1)
    (expected,) = evaluate_dataflow(layer.function, [values.astype("int8")])
    if bend := layer.form.bend:
        below, above = (through(side, values) for side in (bend.below, bend.above))
        values = np.where(values < bend.pivot, below, above)
    np.testing.assert_array_equal(through(layer.form.lines, values), expected)


def forms_of(call):
    params = free_vars(call)
    *inputs, output = (Tensor("t", n.tensor_type.shape, "int8") for n in (*params, call))
    layers = split_layer(Layer("", Function(params, call), tuple(inputs), (output,)))
    return [type(layer.form).__name__ for layer in layers]


def test_a_chain_starts_after_what_lines_cannot_compute():
    rng, shape = np.random.default_rng(6), (1, 4, 4, 8)
    assert forms_of(batch_norm(rng, lookup(rng, shape))) == ["Lookup", Piecewise.__name__]
    assert forms_of(batch_norm(rng, add(rng, shape))) == ["Add", Piecewise.__name__]


def test_constants_that_vary_by_pixel_make_no_chain():
    rng, x = np.random.default_rng(7), operand((1, 8, 8))
    scaled = multiply(rng, x, Constant(rng.integers(-127, 128, (8, 1)).astype("int8")))
    assert forms_of(add(rng, scaled, by_channel(rng, x))) == ["Multiply", "Add"]
