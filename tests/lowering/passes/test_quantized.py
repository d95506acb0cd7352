"""Relay between dequantize and quantize becomes integer layers, within a step of the floats."""

import numpy as np
import pytest

from cgen import relay
from cgen._frontends.loading import load_model
from cgen._ir.interpreter import run_model
from cgen._lowering.passes.dataflow import operator_calls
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


def joined_weights(x):
    halves = [weights(2, 144), relay.take(weights(3, 144), relay.const([2, 0]), axis=0)]
    return relay.nn.dense(relay.nn.batch_flatten(x), relay.concatenate(halves, 0))


def through_let(x):
    y = relay.var("y", shape=(1, 6, 6, 4))
    return relay.Let(y, x, relay.mean(y, (1, 2), keepdims=True))


LAYERS = {
    "joined weights": (joined_weights, ["nn.batch_flatten", "integer.dense"]),
    "let": (through_let, ["integer.sum"]),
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
    lowered = lower_quantized(module)
    assert [op.op_name for _, op in operator_calls(lowered["main"])] == expected
    sample = [np.random.default_rng(1).integers(-most, most, (1, 6, 6, 4), dtype)]
    (before,), (after,) = (run_model(each, [sample])[0] for each in (module, lowered))
    assert abs(before.astype(int) - after).max() <= 1


@pytest.mark.parametrize(
    "define",
    [
        lambda x: relay.nn.layer_norm(x, numbers(4), numbers(4)),
        lambda x: relay.nn.batch_norm(x, *map(numbers, [4] * 3), relay.exp(numbers(4)), axis=3)[0],
    ],
)
def test_a_normalization_needs_no_floats(define):
    x = relay.var("x", shape=(1, 6, 6, 4), dtype="int8")
    real = define(relay.qnn.op.dequantize(x, relay.const(0.02), relay.const(3)))
    module = load_model(
        relay.Function([x], relay.qnn.op.quantize(real, relay.const(0.04), relay.const(0)))
    )
    lowered, sample = lower_quantized(module), [RNG.integers(-128, 128, (1, 6, 6, 4), np.int8)]
    assert all(call.checked_type.dtype != "float32" for call, _ in operator_calls(lowered["main"]))
    (before,), (after,) = (run_model(each, [sample])[0] for each in (module, lowered))
    assert abs(before.astype(int) - after).max() <= 1


LOOP = """#[version = "0.0.5"]
def @loop(%i: int32, %rows: Tensor[(3, 4), float32], %sum: Tensor[(4), int8]) -> Tensor[(4), int8] {
  if (less(%i, 3)) {
    %0 = take(%rows, %i, axis=0);
    %1 = qnn.dequantize(%sum, 0.25f, 0, out_dtype="float32");
    %2 = add(%0, %1);
    %3 = qnn.quantize(%2, 0.25f, 0, out_dtype="int8");
    %4 = add(%i, 1);
    @loop(%4, %rows, %3)
  } else { %sum }
}
def @main(%x: Tensor[(3, 4), int8], %start: Tensor[(4), int8]) {
  %5 = qnn.dequantize(%x, 0.5f, 1, out_dtype="float32");
  @loop(0, %5, %start)
}"""


def test_a_loop_takes_the_integers_of_what_was_dequantized_before_it():
    module = load_model(relay.fromtext(LOOP))
    lowered = lower_quantized(module)
    assert "float32" not in lowered.astext()
    sample = [np.arange(12, dtype=np.int8).reshape(3, 4), np.ones(4, np.int8)]
    assert np.array_equal(run_model(module, [sample]), run_model(lowered, [sample]))


FLOAT_RESULTS = {
    "convolution": convolution,
    "dense": LAYERS["dense"][0],
    "one row": lambda x: relay.nn.conv1d(relay.reshape(x, (1, 4, 36)), weights(5, 4, 3)),
    "depthwise": lambda x: relay.nn.conv2d(x, weights(6, 1, 3, 3), groups=6),
    "transposed": lambda x: relay.nn.conv2d_transpose(x, weights(6, 2, 2, 2, axis=1), (2, 2)),
}


@pytest.mark.parametrize("name", FLOAT_RESULTS)
def test_a_product_with_a_float_result_sums_in_integers(name):
    x = relay.var("x", shape=(1, 6, 6, 4), dtype="int8")
    y = FLOAT_RESULTS[name](relay.qnn.op.dequantize(x, relay.const(0.02), relay.const(3)))
    module = load_model(relay.Function([x], y))
    lowered = lower_quantized(module)
    names = [op.op_name for _, op in operator_calls(lowered["main"])]
    products = [each for each in names if "conv" in each or "dense" in each]
    assert [each.split(".")[0] for each in products] == ["integer"]
    sample = [np.random.default_rng(1).integers(-128, 128, (1, 6, 6, 4), "int8")]
    (before,), (after,) = (run_model(each, [sample])[0] for each in (module, lowered))
    np.testing.assert_allclose(after, before, 1e-5, 1e-5)
