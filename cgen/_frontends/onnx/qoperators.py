"""Operators that take quantized tensors together with their scales and zero points.

One with a quantized result is a standard operator between DequantizeLinear and QuantizeLinear,
and is translated as just that.
"""

from __future__ import annotations

import numpy as np

from cgen._frontends.graph import dtype_of
from cgen._frontends.onnx.layer import OnnxLayer, as_tensor, converts
from cgen._frontends.onnx.model import MS
from cgen._frontends.onnx.windows import channels_first, channels_last
from cgen._ir.ops.checks import require, require_min_rank
from cgen._ir.relay.expr import Constant, Expr


def _real(layer: OnnxLayer, index: int, axis: int = 0) -> Expr:
    """The input at `index`, which its scale and its zero point follow."""
    operands = layer.input(index), layer.input(index + 1), layer.optional(index + 2)
    return layer.emit("DequantizeLinear", *operands, axis=axis)


def _stored(layer: OnnxLayer, real: Expr, scale: int, like: int = 0) -> Expr:
    """Quantized by the scale at this position and the zero point after it."""
    zero_point = layer.optional(scale + 1) or Constant(np.zeros((), dtype_of(layer.input(like))))
    return layer.emit("QuantizeLinear", real, layer.input(scale), zero_point)


def _bias(layer: OnnxLayer, index: int, factor: float = 1.0) -> Expr | None:
    """An int32 bias, whose scale is the product of those of the data and of the weights."""
    if not layer.has_input(index):
        return None
    scales = layer.call("multiply", layer.call("multiply", layer.input(1), layer.input(4)), factor)
    return layer.emit("DequantizeLinear", layer.input(index), scales, axis=-1)


@converts("QLinearConv")
def _conv(layer: OnnxLayer) -> Expr:
    operands = _real(layer, 0), _real(layer, 3), _bias(layer, 8)
    return _stored(layer, layer.emit("Conv", *operands, **layer.unread_attributes()), 6)


@converts("QLinearMatMul")
def _matmul(layer: OnnxLayer) -> Expr:
    return _stored(layer, layer.emit("MatMul", _real(layer, 0, -2), _real(layer, 3, -1)), 6)


@converts(MS + "QGemm")
def _gemm(layer: OnnxLayer) -> Expr:
    attributes, alpha = layer.unread_attributes(), layer.attribute("alpha", 1.0)
    require(isinstance(alpha, float) and "beta" not in attributes, "it has a wrong attribute")
    weights = _real(layer, 3, 0 if layer.flag("transB") else 1)
    real = layer.emit("Gemm", _real(layer, 0), weights, _bias(layer, 6, alpha), **attributes)
    return _stored(layer, real, 7) if layer.has_input(7) else real


@converts(MS + "QLinearAdd", MS + "QLinearMul")
def _binary(layer: OnnxLayer) -> Expr:
    kind = layer.kind.removeprefix(MS + "QLinear")
    return _stored(layer, layer.emit(kind, _real(layer, 0), _real(layer, 3)), 6)


_UNARY = ("AveragePool", "GlobalAveragePool", "LeakyRelu", "Sigmoid")


@converts(*(f"{MS}QLinear{kind}" for kind in _UNARY))
def _unary(layer: OnnxLayer) -> Expr:
    graph, kind, data = layer.graph, layer.kind.removeprefix(MS + "QLinear"), _real(layer, 0)
    if not (kind.endswith("Pool") and layer.flag("channels_last")):
        return _stored(layer, layer.emit(kind, data, **layer.unread_attributes()), 3)
    require_min_rank(data.tensor_type, 3)
    planar = layer.with_inputs({0: channels_first(graph, layer.input(0))})
    real = layer.emit(kind, _real(planar, 0), **layer.unread_attributes())
    return channels_last(graph, _stored(layer, real, 3))


@converts(MS + "QLinearReduceMean")
def _reduce_mean(layer: OnnxLayer) -> Expr:
    mean = as_tensor(
        layer.scope.emit("ReduceMean", [_real(layer, 0)], layer.unread_attributes(), opset=13)
    )
    return _stored(layer, mean, 3)


@converts(MS + "QLinearSoftmax")
def _softmax(layer: OnnxLayer) -> Expr:
    opset = 11 if layer.choice("opset", range(1, 100)) < 13 else 13
    attributes = {"axis": layer.attribute("axis", -1)}
    return _stored(
        layer, as_tensor(layer.scope.emit("Softmax", [_real(layer, 0)], attributes, opset)), 3
    )


@converts(MS + "QLinearConcat")
def _concat(layer: OnnxLayer) -> Expr:
    parts = [_real(layer, index) for index in range(2, len(layer.values), 3)]
    return _stored(layer, layer.emit("Concat", *parts, **layer.unread_attributes()), 0, like=2)


@converts(MS + "QLinearWhere")
def _where(layer: OnnxLayer) -> Expr:
    chosen = layer.emit("Where", layer.input(0), _real(layer, 1), _real(layer, 4))
    return _stored(layer, chosen, 7, like=1)
