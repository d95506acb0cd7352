"""Operators of dynamic quantization: products of bytes as int32 sums, or as floats."""

from __future__ import annotations

import math

import numpy as np

from cgen._base.dtypes import Array
from cgen._frontends.graph import dtype_of, shape_of
from cgen._frontends.onnx.layer import OnnxLayer, as_tensor, converts
from cgen._frontends.onnx.linear import dense, require_multipliable
from cgen._frontends.onnx.model import MS
from cgen._frontends.onnx.quantization import centered_weights, dynamically_quantized
from cgen._frontends.onnx.tensors import DAMAGED
from cgen._frontends.onnx.windows import window_of
from cgen._ir.ops.checks import require, require_broadcast, require_dtype, require_rank
from cgen._ir.relay.expr import Constant, Expr


def _zero_point(layer: OnnxLayer, index: int, data: Expr, trailing: int = 0) -> Expr:
    """Shaped to broadcast. A vector runs along the axis that has `trailing` axes after it."""
    zero_point = layer.optional(index) or Constant(np.zeros((), dtype_of(data)))
    require(dtype_of(zero_point) == dtype_of(data), "a zero point has the wrong type", DAMAGED)
    shape = shape_of(zero_point)
    shape = () if math.prod(shape) == 1 else (*shape, *[1] * trailing) if len(shape) == 1 else shape
    require_broadcast(shape, shape_of(data))
    return layer.graph.reshape(zero_point, shape)


def _centered(layer: OnnxLayer, data: Expr, zero_point: Expr) -> Expr:
    return layer.call("subtract", *(layer.graph.cast(x, "int32") for x in (data, zero_point)))


def _known_weights(layer: OnnxLayer, weights: Expr, zero_point: Expr) -> Array | None:
    """Less their zero point, in int16."""
    is_known = layer.graph.is_known(weights) and layer.graph.is_known(zero_point)
    return centered_weights(layer, weights, zero_point).astype(np.int16) if is_known else None


def _less_zero_point(layer: OnnxLayer, sums: Expr, totals: Array, zero_point: Expr) -> Expr:
    """The data's zero point is known only at run time, so its share of the sums comes off last."""
    share = layer.call("multiply", layer.graph.cast(zero_point, "int32"), totals.astype(np.int32))
    return layer.call("subtract", sums, share)


def integer_product(layer: OnnxLayer, left: Expr, right: Expr, zeros: tuple[Expr, Expr]) -> Expr:
    """`(left - zeros[0]) @ (right - zeros[1])` in int32."""
    require_multipliable(left, right)
    for operand in (left, right):
        require_dtype(operand.tensor_type, ("int8", "uint8"))
    is_matrix = len(shape_of(right)) == 2 and not shape_of(zeros[0])
    weights = _known_weights(layer, right, zeros[1]) if is_matrix else None
    if weights is None:
        return layer.emit(
            "MatMul", _centered(layer, left, zeros[0]), _centered(layer, right, zeros[1])
        )
    sums = dense(layer.graph, layer.graph.cast(left, "int16"), Constant(weights.T.copy()), "int32")
    return _less_zero_point(layer, sums, weights.sum(axis=0), zeros[0])


@converts("MatMulInteger")
def _matmul_integer(layer: OnnxLayer) -> Expr:
    left, right = layer.input(0), layer.input(1)
    zeros = _zero_point(layer, 2, left, trailing=1), _zero_point(layer, 3, right)
    return integer_product(layer, left, right, zeros)


@converts("ConvInteger")
def _conv_integer(layer: OnnxLayer) -> Expr:
    graph, data, weights = layer.graph, layer.input(0), layer.input(1)
    rank = len(shape_of(data))
    data_zero, weight_zero = _zero_point(layer, 2, data), _zero_point(layer, 3, weights, rank - 1)
    require(not shape_of(data_zero), "its data must have one zero point", DAMAGED)
    operands = _centered(layer, data, data_zero), _centered(layer, weights, weight_zero)
    plain = as_tensor(
        layer.scope.emit("Conv", operands, layer.unread_attributes(), check_types=False)
    )
    filters = _known_weights(layer, weights, weight_zero)
    if filters is None or rank > 4:
        return plain
    window = window_of(layer, shape_of(weights)[2:])
    widths = [(0, 0), (0, 0), *zip(window.before, window.after)]
    padded = graph.cast(graph.pad(data, widths, data_zero), "int16")
    fields = {"groups": layer.attribute("group"), "out_dtype": "int32"}
    fields |= window.padded_by([0] * (rank - 2), True).attributes
    sums = layer.call(f"nn.conv{rank - 2}d", padded, filters, **fields)
    totals = filters.sum(axis=tuple(range(1, rank)), keepdims=True)[:, 0]
    return _less_zero_point(layer, sums, totals, data_zero)


def scaled_product(layer: OnnxLayer, left: list[Expr], right: list[Expr]) -> Expr:
    """The real product of two matrices, each given as integers, scale and zero point."""
    (a, a_scale, a_zero), (b, b_scale, b_zero) = left, right
    sums = layer.graph.cast(integer_product(layer, a, b, (a_zero, b_zero)), "float32")
    return layer.call("multiply", sums, layer.call("multiply", a_scale, b_scale))


def _operand(layer: OnnxLayer, data: int, scale: int, zero_point: int) -> list[Expr]:
    return [
        layer.input(data),
        layer.input(scale),
        _zero_point(layer, zero_point, layer.input(data)),
    ]


def _plus(layer: OnnxLayer, value: Expr, index: int) -> Expr:
    return layer.call("add", value, layer.input(index)) if layer.has_input(index) else value


@converts(MS + "DynamicQuantizeMatMul")
def _dynamic_quantize_matmul(layer: OnnxLayer) -> Expr:
    left = dynamically_quantized(layer, layer.input(0))
    return _plus(layer, scaled_product(layer, left, _operand(layer, 1, 2, 3)), 4)


@converts(MS + "MatMulIntegerToFloat")
def _matmul_integer_to_float(layer: OnnxLayer) -> Expr:
    return _plus(
        layer, scaled_product(layer, _operand(layer, 0, 2, 4), _operand(layer, 1, 3, 5)), 6
    )


def _float_attribute(layer: OnnxLayer, name: str, default: float) -> float:
    value = layer.attribute(name, default)
    require(isinstance(value, float), f"the attribute {name} has the wrong type", DAMAGED)
    return float(value)


@converts(MS + "QAttention")
def _attention(layer: OnnxLayer) -> Expr:
    graph, call, heads = layer.graph, layer.call, layer.choice("num_heads", range(1, 1025))
    require(not layer.has_input(8), "a past state is not supported")
    require_rank(layer.input(0).tensor_type, 3)
    joint = _plus(
        layer, scaled_product(layer, _operand(layer, 0, 3, 6), _operand(layer, 1, 4, 7)), 2
    )
    batch, length, width = shape_of(joint)
    by_head = graph.transpose(graph.reshape(joint, (batch, length, 3, heads, -1)), (2, 0, 3, 1, 4))
    shape = shape_of(by_head)[1:]
    query, key, value = (graph.reshape(x, shape) for x in graph.split(by_head, (1, 1, 1), 0))
    scale = _float_attribute(layer, "scale", 0.0) or max(shape[-1], 1) ** -0.5
    scores = call(
        "multiply", layer.emit("MatMul", query, graph.transpose(key, (0, 1, 3, 2))), scale
    )
    hidden = _float_attribute(layer, "mask_filter_value", -10000.0)
    if layer.has_input(5):
        is_seen = _seen_keys(layer, batch, length)
        scores = call("where", is_seen, scores, call("add", scores, hidden))
    if layer.flag("unidirectional"):
        order = Constant(np.arange(length, dtype=np.int32))
        is_earlier = call("less_equal", order, graph.reshape(order, (length, 1)))
        scores = call("where", is_earlier, scores, -math.inf)
    mixed = layer.emit("MatMul", call("nn.softmax", scores, axis=-1), value)
    return graph.reshape(graph.transpose(mixed, (0, 2, 1, 3)), (batch, length, width // 3))


def _seen_keys(layer: OnnxLayer, batch: int, length: int) -> Expr:
    """From a mask that gives each sequence's length, or a flag for each key."""
    graph, mask = layer.graph, layer.input(5)
    if shape_of(mask) == (batch,):
        lengths = graph.reshape(mask, (batch, 1, 1, 1))
        return layer.call("greater", lengths, np.arange(length, dtype=np.int32))
    return layer.call("greater", graph.reshape(mask, (batch, 1, 1, length)), 0)


@converts(MS + "QEmbedLayerNormalization")
def _embed_layer_normalization(layer: OnnxLayer) -> list[Expr]:
    call, words = layer.call, layer.input(0)
    require_rank(words.tensor_type, 2, "the words")

    def real(index: int, rows: Expr | None = None) -> Expr:
        stored = (
            layer.input(index) if rows is None else layer.emit("Gather", layer.input(index), rows)
        )
        return layer.emit(
            "DequantizeLinear", stored, layer.input(index + 6), layer.input(index + 11)
        )

    batch, length = shape_of(words)
    layer.budget.count_table(length)
    total = call("add", real(2, words), real(3, Constant(np.arange(length, dtype=np.int64))))
    if layer.has_input(1):
        total = call("add", total, real(4, layer.input(1)))
    epsilon = _float_attribute(layer, "epsilon", 1e-12)
    result = layer.emit("LayerNormalization", total, real(5), real(6), epsilon=epsilon)
    if not layer.has_input(7):
        return [result, call("zeros", shape=(batch,), dtype="int32")]
    is_word = layer.graph.cast(call("equal", layer.input(7), 1), "int32")
    return [result, call("sum", is_word, axis=(1,))]
