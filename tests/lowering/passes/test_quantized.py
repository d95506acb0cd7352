"""Relay between dequantize and quantize becomes integer layers, within a step of the floats."""

import numpy as np
import pytest

from cgen import relay
from cgen._frontends.loading import load_model
from cgen._lowering.passes.dataflow import evaluate_dataflow, operator_calls
from cgen._lowering.passes.quantized import lower_quantized

RNG = np.random.default_rng(0)


def weights(*shape, axis=0):
    stored = relay.const(RNG.integers(-127, 128, shape, np.int8))
    scales = relay.const(RNG.uniform(0.001, 0.002, shape[axis]).astype(np.float32))
    return relay.qnn.op.dequantize(stored, scales, relay.const(0), axis=axis)


def numbers(*shape):
    return relay.const(RNG.normal(size=shape).astype(np.float32))


def convolution(x):
    sums = relay.nn.conv2d(x, weights(3, 3, 4, 5, axis=3), data_layout="NHWC", kernel_layout="HWIO")
    return relay.nn.relu(relay.nn.bias_add(sums, numbers(5), axis=3) * numbers(5) + numbers(5))


def elu(x):
    return relay.where(relay.less(x, relay.const(0.0)), relay.exp(x) - relay.const(1.0), x)


LAYERS = {
    "convolution": (convolution, ["integer.conv2d"]),
    "dense": (
        lambda x: relay.nn.dense(relay.nn.batch_flatten(x), weights(3, 144)) + numbers(3),
        ["nn.batch_flatten", "integer.dense"],
    ),
    "halves": (lambda x: relay.add(*relay.split(x, 2, 3)), ["split", "integer.add"]),
    "mean": (lambda x: relay.mean(x, (1, 2), keepdims=True), ["integer.sum"]),
    "elu": (elu, ["integer.lookup"]),
}


@pytest.mark.parametrize(
    ("name", "dtype"),
    [(name, "int8") for name in LAYERS] + [(name, "int16") for name in LAYERS if name != "elu"],
)
def test_a_layer_is_one_integer_operator(name, dtype):
    (define, expected), most = LAYERS[name], np.iinfo(dtype).max
    x = relay.var("x", shape=(1, 6, 6, 4), dtype=dtype)
    real = define(relay.qnn.op.dequantize(x, relay.const(2 / most), relay.const(3)))
    y = relay.qnn.op.quantize(real, relay.const(4 / most), relay.const(-5), out_dtype=dtype)
    module = load_model(relay.Function([x], y))
    function, lowered = module["main"], lower_quantized(module)["main"]
    assert [op.op_name for _, op in operator_calls(lowered.body)] == expected
    sample = [np.random.default_rng(1).integers(-most, most, (1, 6, 6, 4), dtype)]
    (before,), (after,) = (evaluate_dataflow(each, sample) for each in (function, lowered))
    assert abs(before.astype(int) - after).max() <= 1
