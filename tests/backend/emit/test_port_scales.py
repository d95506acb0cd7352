"""An input or output keeps its scale across whatever only moves its values."""

import numpy as np
import pytest

import cgen
from cgen import relay
from cgen._frontends.onnx import import_onnx
from tests.support.onnx_builder import Builder

ONNX_MOVES = {
    "transpose": lambda b, x: b.Transpose(x, perm=[0, 3, 1, 2]),
    "reshape": lambda b, x: b.Unsqueeze(b.Squeeze(b.Reshape(x, [1, 2, 2, -1]), [0]), [1]),
    "slice": lambda b, x: b.Slice(x, [1], [3], [3]),
    "concat": lambda b, x: b.Concat(x, b.Identity(x), axis=1),
    "split": lambda b, x: b.Split(x, num_outputs=2, axis=3, outputs=2)[1],
    "pad": lambda b, x: b.Pad(x, [0, 1, 1, 0] * 2),
    "gather": lambda b, x: b.Gather(x, [1, 0, 1], axis=2),
    "tile": lambda b, x: b.Expand(b.Tile(x, [1, 2, 1, 1]), [2, 1, 1, 1]),
    "max pool": lambda b, x: b.MaxPool(x, kernel_shape=[1, 1]),
}
RELAY_MOVES = {
    "transpose": relay.transpose,
    "reshape": lambda x: relay.squeeze(relay.reshape(x, (1, 4, -1))),
    "slice": lambda x: relay.strided_slice(x, [1, 1], [4, 4]),
    "concatenate": lambda x: relay.concatenate([x, x], 0),
    "split": lambda x: relay.split(x, 2, 1)[1],
    "pad": lambda x: relay.nn.pad(x, [(1, 1), (0, 0)]),
    "take": lambda x: relay.take(x, relay.const([1, 0]), 0),
}


def _scales(model):
    compiled = cgen.compile(model)
    ports = (*compiled.inputs, *compiled.outputs)
    assert ("MODEL_INPUT0_SCALE" in compiled.files["model.h"]) == bool(ports[0].scale)
    return [(port.scale, port.zero_point) for port in ports]


def _dequantized(x, scale=0.5):
    return relay.qnn.op.dequantize(x, relay.const(scale), relay.const(3))


def _quantized(x, scale=0.25):
    return relay.qnn.op.quantize(x, relay.const(scale), relay.const(7))


@pytest.mark.parametrize("dtype", ["int8", "uint8"])
@pytest.mark.parametrize("move", ONNX_MOVES.values(), ids=ONNX_MOVES)
def test_onnx(move, dtype):
    b = Builder()
    x = move(b, b.given(np.zeros((1, 2, 4, 4), dtype)))
    real = b.Sigmoid(b.DequantizeLinear(x, 0.5, np.array(3, dtype)))
    y = move(b, b.QuantizeLinear(real, 0.25, np.array(7, dtype)))
    assert _scales(import_onnx(b.model(y))) == [(0.5, 3), (0.25, 7)]


@pytest.mark.parametrize("move", RELAY_MOVES.values(), ids=RELAY_MOVES)
def test_relay(move):
    x = relay.var("x", shape=(4, 4), dtype="int8")
    y = move(_quantized(relay.sigmoid(_dequantized(move(x)))))
    assert _scales(relay.Function([x], y)) == [(0.5, 3), (0.25, 7)]


def test_each_operand_of_a_qnn_operator_has_its_own():
    x, y, t = (relay.var(name, shape=(4, 4), dtype="int8") for name in "xyt")
    total = relay.qnn.op.add(t, y, *map(relay.const, (0.5, 1, 0.25, 2, 2.0, 3)))
    function = relay.Function([x, y], relay.Let(t, relay.transpose(x), total))
    assert _scales(function) == [(0.5, 1), (0.25, 2), (2.0, 3)]


def test_two_scales_or_arithmetic_leave_none():
    x, y = (relay.var(name, shape=(4,), dtype="int8") for name in "xy")
    halves = relay.split(x, 2)
    parts = [_dequantized(halves[0]), _dequantized(halves[1], 2.0), _dequantized(y + y)]
    joined = relay.concatenate([_quantized(part, 1.0 + at) for at, part in enumerate(parts)], 0)
    assert _scales(relay.Function([x, y], joined)) == [(None, 0)] * 3


def test_an_attribute_has_the_last_word():
    x = relay.var("x", shape=(4,), dtype="int8")
    function = relay.Function([x], _quantized(_dequantized(x))).with_attr("input_scales", [0.0])
    assert _scales(function) == [(None, 0), (0.25, 7)]
