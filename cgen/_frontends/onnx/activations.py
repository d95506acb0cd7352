"""Activation functions that Relay spells with several operators, and softmax."""

from __future__ import annotations

import math

from cgen._base.dtypes import is_float
from cgen._frontends.formulas import gelu
from cgen._frontends.graph import dtype_of, shape_of
from cgen._frontends.onnx.arithmetic import log1p
from cgen._frontends.onnx.layer import OnnxLayer, converts
from cgen._ir.ops.checks import require, require_broadcast
from cgen._ir.relay.expr import Expr


def _clip_bounds(layer: OnnxLayer) -> tuple[float, float]:
    low, high = (
        layer.number(index, name) if layer.has_input(index) else layer.attribute(name, default)
        for index, name, default in ((1, "min", -math.inf), (2, "max", math.inf))
    )
    # Where the bounds cross, the upper one wins.
    return min(low, high), high


@converts("Clip")
def _clip(layer: OnnxLayer) -> Expr:
    x = layer.input(0)
    # A float cannot hold every bound of a 64-bit integer.
    if layer.is_known(1) and layer.is_known(2) and not dtype_of(x).endswith("int64"):
        return layer.graph.clip(x, *_clip_bounds(layer))
    for index, operator in ((1, "maximum"), (2, "minimum")):
        if layer.has_input(index):
            x = layer.call(operator, x, layer.graph.reshape(layer.input(index), ()))
    return x


@converts("LeakyRelu")
def _leaky_relu(layer: OnnxLayer) -> Expr:
    return layer.call("nn.leaky_relu", layer.input(0), alpha=layer.attribute("alpha"))


@converts("PRelu")
def _prelu(layer: OnnxLayer) -> Expr:
    x, slope = layer.inputs()
    require_broadcast(shape_of(slope), shape_of(x))
    return layer.call("where", layer.call("less", x, 0), layer.call("multiply", x, slope), x)


@converts("ThresholdedRelu")
def _thresholded_relu(layer: OnnxLayer) -> Expr:
    x = layer.input(0)
    return layer.call("where", layer.call("greater", x, layer.attribute("alpha")), x, 0)


@converts("Elu", "Selu", "Celu")
def _exponential_unit(layer: OnnxLayer) -> Expr:
    call, x, alpha = layer.call, layer.input(0), layer.attribute("alpha")
    power = call("exp", call("divide", x, alpha) if layer.kind == "Celu" else x)
    unit = call("where", call("less", x, 0), call("multiply", call("subtract", power, 1), alpha), x)
    return call("multiply", unit, layer.attribute("gamma")) if layer.kind == "Selu" else unit


def _ramp(layer: OnnxLayer, alpha: float, beta: float) -> Expr:
    line = layer.call("add", layer.call("multiply", layer.input(0), alpha), beta)
    return layer.graph.clip(line, 0, 1)


@converts("HardSigmoid")
def _hard_sigmoid(layer: OnnxLayer) -> Expr:
    return _ramp(layer, layer.attribute("alpha"), layer.attribute("beta"))


@converts("HardSwish")
def _hard_swish(layer: OnnxLayer) -> Expr:
    return layer.call("multiply", layer.input(0), _ramp(layer, 1 / 6, 0.5))


@converts("Swish")
def _swish(layer: OnnxLayer) -> Expr:
    call, x = layer.call, layer.input(0)
    return call("multiply", x, call("sigmoid", call("multiply", x, layer.attribute("alpha"))))


@converts("Softsign")
def _softsign(layer: OnnxLayer) -> Expr:
    x = layer.input(0)
    return layer.call("divide", x, layer.call("add", layer.call("abs", x), 1))


@converts("Softplus")
def _softplus(layer: OnnxLayer) -> Expr:
    call, x = layer.call, layer.input(0)
    tail = call("exp", call("negative", call("abs", x)))
    return call("add", call("nn.relu", x), log1p(layer, tail))


@converts("Mish")
def _mish(layer: OnnxLayer) -> Expr:
    return layer.call("multiply", layer.input(0), layer.call("tanh", _softplus(layer)))


@converts("Gelu", "com.microsoft.Gelu")
def _gelu(layer: OnnxLayer) -> Expr:
    is_approximate = layer.choice("approximate", ("none", "tanh"), "none") == "tanh"
    return gelu(layer.graph, layer.input(0), is_approximate)


@converts("Shrink")
def _shrink(layer: OnnxLayer) -> Expr:
    call, dtype = layer.call, dtype_of(layer.input(0))
    x = layer.input(0) if is_float(dtype) else layer.graph.cast(layer.input(0), "float32")
    bias, bound = layer.attribute("bias"), layer.attribute("lambd")
    above = call("where", call("greater", x, bound), call("subtract", x, bias), 0)
    shrunk = call("where", call("less", x, -bound), call("add", x, bias), above)
    return layer.graph.cast(shrunk, dtype)


def _softmax_rows(layer: OnnxLayer, data: Expr) -> tuple[Expr, int]:
    """The data and the axis to work along. Before opset 13, all later axes count as that one."""
    axis = layer.axis()
    if layer.version < 13:
        shape = shape_of(data)
        data = layer.graph.reshape(data, (*shape[:axis], math.prod(shape[axis:])))
    return data, axis


@converts("Softmax", "LogSoftmax")
def _softmax(layer: OnnxLayer) -> Expr:
    data, axis = _softmax_rows(layer, layer.input(0))
    name = "nn.softmax" if layer.kind == "Softmax" else "nn.log_softmax"
    return layer.graph.reshape(layer.call(name, data, axis=axis), shape_of(layer.input(0)))


@converts("Hardmax")
def _hardmax(layer: OnnxLayer) -> Expr:
    data, axis = _softmax_rows(layer, layer.input(0))
    largest = layer.call("argmax", data, axis=(axis,))
    depth, dtype = shape_of(data)[axis], dtype_of(data)
    marked = layer.call("one_hot", largest, 1, 0, depth=depth, axis=axis, dtype=dtype)
    return layer.graph.reshape(marked, shape_of(layer.input(0)))


@converts("Dropout")
def _dropout(layer: OnnxLayer) -> list[Expr]:
    layer.ignore("ratio", "seed")
    if layer.has_input(2) and layer.number(2, "training_mode"):
        is_idle = layer.has_input(1) and layer.number(1, "ratio") == 0
        require(is_idle, "it is in training mode", "Export the model in evaluation mode.")
    data = layer.input(0)
    mask_dtype = "bool" if layer.version >= 10 else dtype_of(data)
    return [data, layer.call("ones", shape=shape_of(data), dtype=mask_dtype)]
