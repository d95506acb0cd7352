"""Quantized graphs: within a step of ONNX Runtime, in integers alone, on the tuned kernels."""

import numpy as np
import pytest
from onnx import TensorProto, helper

from cgen._base.dtypes import is_float
from cgen._frontends.onnx import import_onnx
from cgen._ir.relay.signature import signature_of
from cgen._ir.relay.traversal import post_order
from cgen._ir.relay.types import TensorType
from tests.frontends.onnx import quantized
from tests.frontends.onnx.quantized import DYNAMIC, LAYERS, NETWORKS, QDQ_LAYERS, SCHEMES
from tests.support.onnx_builder import Builder, assert_matches_oracle, built
from tests.support.running import check_model

CASES = [(name, scheme) for name in LAYERS for scheme in SCHEMES]
CASES += [(name, scheme) for name in QDQ_LAYERS for scheme in SCHEMES if scheme.startswith("qdq")]
CASES += [(name, "qdq_uint16") for name in ("conv", "gemm", "add", "multiply", "mean")]


def float_layers(model):
    """The kinds of the nodes whose names are on calls that give floats."""
    kinds = {node.name or node.output[0]: node.op_type for node in model.graph.node}
    nodes = [node for node in post_order(import_onnx(model)["main"].body) if node.layer_name]
    tensors = [node for node in nodes if isinstance(node.checked_type, TensorType)]
    return {kinds[node.layer_name] for node in tensors if is_float(node.checked_type.dtype)}


@pytest.mark.parametrize(("name", "scheme"), CASES)
def test_a_layer_is_integer_code_within_one_step(name, scheme):
    model, sample = quantized.statically_quantized({**LAYERS, **QDQ_LAYERS}[name], scheme)
    assert_matches_oracle(model, sample, atol=1.001 * quantized.largest_step(model))
    assert float_layers(model) <= {"QuantizeLinear", "DequantizeLinear"}


@pytest.mark.parametrize("scheme", SCHEMES)
@pytest.mark.parametrize("name", NETWORKS)
def test_a_network_is_integer_code(name, scheme):
    model, sample = quantized.statically_quantized(NETWORKS[name], scheme)
    assert_matches_oracle(model, sample, atol=3.001 * quantized.largest_step(model))
    assert float_layers(model) <= {"QuantizeLinear", "DequantizeLinear"}


def test_a_network_runs_under_qemu():
    model, sample = quantized.statically_quantized(NETWORKS["u_network"], "qoperator_uint8")
    check_model(import_onnx(model), "cortex-m4", samples=[list(sample.values())])


@pytest.mark.parametrize(
    "name",
    [pytest.param(n, marks=() if n == "layer_norm" else pytest.mark.soak) for n in QDQ_LAYERS],
)
def test_a_layer_compiles(name):
    model, sample = quantized.statically_quantized(QDQ_LAYERS[name], "qdq_int8")
    check_model(import_onnx(model), samples=[list(sample.values())])


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int16", "uint16"])
def test_quantizing_rounds_halves_to_even_and_saturates(dtype):
    b = Builder()
    x = b.given(np.float32([-1e9, -1.25, -0.75, -0.25, 0.25, 0.75, 1.25, 0.3, 1e9]))
    model = b.model(b.QuantizeLinear(x, 0.5, np.array(5, dtype)))
    assert_matches_oracle(model, b.sample, atol=0)
    check_model(import_onnx(model), samples=[list(b.sample.values())])


def test_integer_inputs_and_outputs_have_their_scales():
    b = Builder()
    real = b.DequantizeLinear(b.given(np.uint8([0, 9, 255])), 0.5, np.uint8(7))
    model = b.model(b.QuantizeLinear(b.Tanh(real), 0.25, np.int8(-3)))
    signature = signature_of(import_onnx(model)["main"])
    ports = [(p.dtype, p.scale, p.zero_point) for p in (*signature.inputs, *signature.outputs)]
    assert ports == [("uint8", 0.5, 7), ("int8", 0.25, -3)]
    assert_matches_oracle(model, b.sample, atol=0)
    assert not float_layers(model)


@pytest.mark.parametrize("scales", [0.01, np.linspace(0.005, 0.02, 4)], ids=["tensor", "channel"])
def test_weights_that_the_graph_quantizes_and_transposes_stay_integers(scales):
    def define(b):
        grid = scales, np.zeros(np.shape(scales), np.int8)
        weights = b.DequantizeLinear(
            b.QuantizeLinear(b.weights(4, 9), *grid, axis=0), *grid, axis=0
        )
        x = b.DequantizeLinear(
            b.given(b.rng.integers(0, 256, (2, 9), np.uint8)), 0.02, np.uint8(99)
        )
        return b.QuantizeLinear(b.MatMul(x, b.Transpose(weights)), 0.03, np.uint8(120))

    model, sample = built(define)
    assert_matches_oracle(model, sample, atol=1)
    assert not float_layers(model)


def test_four_bit_weights_in_blocks():
    b = Builder()
    steps = b.rng.integers(-8, 8, 24).tolist()
    b.initializers.append(helper.make_tensor("packed", TensorProto.INT4, (8, 3), steps))
    weights = b.DequantizeLinear("packed", abs(b.random(2, 3)), axis=0, block_size=4)
    assert_matches_oracle(b.model(b.MatMul(b.input(2, 8), weights)), b.sample)


def real_input(b, shape, scale, dtype=np.int8):
    bounds = np.iinfo(dtype)
    return b.DequantizeLinear(b.given(b.rng.integers(bounds.min, bounds.max, shape, dtype)), scale)


def test_a_filter_that_has_died_keeps_its_bias():
    b = Builder()
    weights = b.DequantizeLinear(np.full((2, 2, 1, 1), 99, np.int8), [1e-11, 0.01], axis=0)
    sums = b.Conv(real_input(b, (1, 2, 3, 3), 0.05), weights, [1.0, 2.0])
    model = b.model(b.QuantizeLinear(sums, 0.05, np.int8(0)))
    assert_matches_oracle(model, b.sample, atol=1)
    assert not float_layers(model)


def coarse_product(b):
    return b.MatMul(real_input(b, (2, 1), 1.0), b.DequantizeLinear(np.int8([[0, 1]]), 1.0))


def bilinear(b):
    return b.Resize(real_input(b, (1, 1, 4, 4), 0.05), None, [1, 1, 1.7, 2.3], mode="linear")


def padded_average(b):
    return b.AveragePool(real_input(b, (1, 2, 9, 9), 0.05), kernel_shape=[5, 5], pads=[2] * 4)


# Each layer, with an output scale that is finer than its integer form could meet.
TOO_FINE = {
    "bias": (lambda b: b.Add(coarse_product(b), [0.4, 0.4]), 0.1),
    "prelu": (lambda b: b.PRelu(real_input(b, (9, 2), 0.05, np.int16), [9.0, 0.01]), 0.02),
    "bilinear": (bilinear, 2e-4),
    "padded_average": (padded_average, 1e-4),
    "softmax": (lambda b: b.Softmax(real_input(b, (1, 9), 0.001)), 5e-6),
    "long_softmax": (lambda b: b.Softmax(real_input(b, (1, 6000), 1e-4)), 2e-5),
}


@pytest.mark.parametrize("name", TOO_FINE)
def test_a_fine_output_is_still_within_one_step(name):
    b, (define, scale) = Builder(), TOO_FINE[name]
    zero_point = np.int8(0) if name == "long_softmax" else np.int16(0)
    assert_matches_oracle(b.model(b.QuantizeLinear(define(b), scale, zero_point)), b.sample, atol=1)


def test_a_long_chain_of_biases_needs_no_deep_recursion():
    b = Builder()
    sums = coarse_product(b)
    for _ in range(600):
        sums = b.Add(sums, [1.0, 0.0])
    assert_matches_oracle(b.model(b.QuantizeLinear(sums, 8.0, np.int8(0))), b.sample, atol=1)


def test_layers_wait_for_a_later_quantization():
    def define(b):
        weights = b.DequantizeLinear(b.rng.integers(-127, 128, (9, 4), np.int8), 0.01)
        sums = b.MatMul(real_input(b, (2, 9), 0.02), weights)
        flat = b.Flatten(b.Clip(b.Add(sums, b.random(4)), 0.0, 2.0), axis=0)
        return b.QuantizeLinear(flat, 0.03, np.int8(-20))

    model, sample = built(define)
    assert_matches_oracle(model, sample, atol=1)
    assert not float_layers(model)


@pytest.mark.parametrize(
    "options",
    [{"per_channel": True}, {"weight_type": quantized.UINT8}],
    ids=["int8", "uint8"],
)
@pytest.mark.parametrize("name", DYNAMIC)
def test_dynamic_quantization(name, options):
    model, sample = quantized.dynamically_quantized(DYNAMIC[name], reduce_range=True, **options)
    assert any("Q" in node.op_type for node in model.graph.node)
    assert_matches_oracle(model, sample, atol=1e-4)


def real_weights(b, *shape):
    return b.DequantizeLinear(b.rng.integers(0, 256, shape, np.uint8), 0.004, np.uint8(120))


def real(b, *shape):
    return real_input(b, shape, 0.02)


# Nodes that become several Relay operators, which the pass must put together again.
SPELLED_OUT = {
    "scaled_gemm": lambda b: b.Gemm(
        real(b, 9, 2), real_weights(b, 9, 4), b.random(4), alpha=-0.5, beta=2.0, transA=1
    ),
    "gemm_of_inputs": lambda b: b.Gemm(real(b, 2, 9), real(b, 4, 9), alpha=0.25, transB=1),
    "vector_product": lambda b: b.Add(b.MatMul(real(b, 9), real_weights(b, 9, 4)), b.random(4)),
    "transposed_1d": lambda b: b.ConvTranspose(
        real(b, 1, 4, 5), real_weights(b, 4, 3, 3), b.random(6), group=2, strides=[2]
    ),
    "average_1d": lambda b: b.AveragePool(real(b, 1, 3, 9), kernel_shape=[3], pads=[1, 1]),
    "whole_volume": lambda b: b.AveragePool(real(b, 1, 2, 2, 3, 4), kernel_shape=[2, 3, 4]),
    "rounded_up_average": lambda b: b.AveragePool(
        real(b, 1, 2, 6, 6), kernel_shape=[3, 3], strides=[2, 2], ceil_mode=1, count_include_pad=1
    ),
    "batch_norm_of_rows": lambda b: b.BatchNormalization(
        real(b, 3, 4), *b.random(3, 4), abs(b.random(4)) + 1
    ),
    "largest": lambda b: b.TopK(real(b, 2, 9), [3], outputs=2)[0],
    "moved_table": lambda b: b.Elu(b.Transpose(b.Tanh(real(b, 2, 3)))),
    "reflection": lambda b: b.Pad(real(b, 3, 4), [1, 1, 1, 1], mode="reflect"),
    "cubic": lambda b: b.Resize(real(b, 1, 1, 4, 4), None, [1, 1, 1.5, 2], mode="cubic"),
}


@pytest.mark.parametrize("name", SPELLED_OUT)
def test_a_node_of_several_operators_is_integer_code(name):
    model, sample = built(lambda b: b.QuantizeLinear(SPELLED_OUT[name](b), 0.04, np.uint8(130)))
    assert_matches_oracle(model, sample, atol=1)
    assert not float_layers(model)


def test_interpolated_bytes_are_rounded_in_integers():
    b = Builder()
    x = b.given(b.rng.integers(0, 256, (1, 1, 4, 4), np.uint8))
    model = b.model(b.Resize(x, None, [1, 1, 2, 1.5], mode="linear"))
    assert_matches_oracle(model, b.sample, atol=1)
    assert not float_layers(model)
    assert signature_of(import_onnx(model)["main"]).inputs[0].scale is None
