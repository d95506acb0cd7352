"""QuantizeLinear, DequantizeLinear, and quantization by the range that data has at run time."""

from __future__ import annotations

import math

import numpy as np

from cgen._base.dtypes import Array, is_float
from cgen._base.numbers import ceil_div
from cgen._frontends.graph import dtype_of, shape_of
from cgen._frontends.onnx.layer import OnnxLayer, converts
from cgen._frontends.onnx.tensors import DAMAGED, Packed, dtype_named
from cgen._ir.ops.checks import (
    require,
    require_broadcast,
    require_choice,
    require_dtype,
    require_float,
    require_shape,
)
from cgen._ir.ops.shapes import replaced
from cgen._ir.relay.expr import Constant, Expr
from cgen._ir.relay.operator import OPERATORS
from cgen._ir.relay.scales import Quantization
from cgen._lowering.passes.integers.sums import narrowest
from cgen._lowering.passes.quantized.grids import rounded_steps

_STORED = ("int8", "uint8", "int16", "uint16")


def _spread(layer: OnnxLayer, numbers: Expr) -> Expr:
    """Scales or zero points, shaped to broadcast against the data."""
    graph, shape, block = layer.graph, shape_of(layer.input(0)), layer.attribute("block_size", 0)
    layer.ignore("axis")
    if math.prod(shape_of(numbers)) == 1:
        return graph.reshape(numbers, ())
    require(layer.attribute("axis") is not None, "it needs one scale for the whole tensor")
    axis = layer.axis()
    if block <= 0:
        require_shape(numbers.tensor_type, (shape[axis],), "its scales and zero points")
        return graph.reshape(numbers, replaced([1] * len(shape), axis, shape[axis]))
    wanted = replaced(shape, axis, ceil_div(shape[axis], block))
    require_shape(numbers.tensor_type, wanted, "its scales and zero points")
    layer.budget.count_table(shape[axis])
    blocks = (np.arange(shape[axis]) // block).astype(np.int32)
    return layer.call("take", numbers, blocks, axis=axis, mode="fast")


def _parameters(layer: OnnxLayer, dtype: str) -> tuple[Expr, Expr]:
    """The scales and the zero points of integers of this type."""
    require_float(layer.input(1).tensor_type, "the scale")
    zero_points = layer.optional(2) or Constant(np.zeros((), dtype))
    require(dtype_of(zero_points) == dtype, f"its zero point must be {dtype}", DAMAGED)
    return _spread(layer, layer.input(1)), _spread(layer, zero_points)


def _per_tensor(layer: OnnxLayer, scales: Expr, zero_points: Expr) -> Quantization | None:
    """The one known scale and zero point of the whole tensor, if it has them."""
    graph, dtype = layer.graph, dtype_of(zero_points)
    if dtype not in _STORED or dtype_of(scales) != "float32":
        return None
    if not graph.is_known(scales) or not graph.is_known(zero_points):
        return None
    scale, zero_point = (np.unique(graph.evaluate(each)) for each in (scales, zero_points))
    if scale.size != 1 or zero_point.size != 1 or not 0 < scale.item() < math.inf:
        return None
    return scale.item(), zero_point.item()


def convert_per_tensor(
    layer: OnnxLayer, name: str, data: Expr, quantization: Quantization, dtype: str
) -> Expr:
    """A `qnn.quantize` or `qnn.dequantize`, from which `lower_quantized` makes integer layers."""
    layer.scope.context.is_quantized = True
    parameters = np.array(quantization[0], np.float32), np.array(quantization[1], np.int32)
    return layer.graph.apply(OPERATORS[name](out_dtype=dtype), data, *parameters, fold=False)


@converts("QuantizeLinear", "com.microsoft.QuantizeLinear")
def _quantize_linear(layer: OnnxLayer) -> Expr:
    layer.ignore("saturate")  # concerns 8-bit floats, which are refused
    graph, data = layer.graph, layer.input(0)
    if layer.schema is None:
        return layer.emit("QuantizeLinear", *layer.values, **layer.unread_attributes())
    code, precision = layer.attribute("output_dtype"), layer.attribute("precision")
    implied = dtype_of(layer.input(2)) if layer.has_input(2) else "uint8"
    dtype = dtype_named(code) if code else implied
    require_choice(dtype, _STORED, "the quantized type")
    scales, zero_points = _parameters(layer, dtype)
    working = dtype_named(precision) if precision else dtype_of(scales)
    data, quantization = graph.cast(data, working), _per_tensor(layer, scales, zero_points)
    if quantization and working == "float32" and not graph.is_known(data):
        result = convert_per_tensor(layer, "qnn.quantize", data, quantization, dtype)
    else:
        ratio = layer.call("divide", data, graph.cast(scales, working))
        result = rounded_steps(layer.call, graph.cast(ratio, "float32"), zero_points)
    if quantization:
        layer.scope.context.quantizations.append((result, quantization))
    return result


@converts("DequantizeLinear", "com.microsoft.DequantizeLinear")
def _dequantize_linear(layer: OnnxLayer) -> Expr:
    if layer.schema is None:
        return layer.emit("DequantizeLinear", *layer.values, **layer.unread_attributes())
    widened = {i: Constant(v.array) for i, v in enumerate(layer.values) if isinstance(v, Packed)}
    layer = layer.with_inputs(widened)
    graph, data = layer.graph, layer.input(0)
    scales, zero_points = _parameters(layer, dtype_of(data))
    if quantization := _per_tensor(layer, scales, zero_points):
        layer.scope.context.quantizations.append((data, quantization))
        real = convert_per_tensor(layer, "qnn.dequantize", data, quantization, "float32")
    elif all(map(layer.is_known, range(3))):
        # The cast is left for run time, so that the weights stay small in flash.
        steps = centered_weights(layer, data, zero_points)
        floats = graph.apply(OPERATORS["cast"](dtype=dtype_of(scales)), steps, fold=False)
        real = layer.call("multiply", floats, scales)
    else:
        centered = layer.call("subtract", *(graph.cast(x, "float32") for x in (data, zero_points)))
        real = layer.call("multiply", centered, graph.cast(scales, "float32"))
    code = layer.attribute("output_dtype")
    dtype = dtype_named(code) if code else dtype_of(scales)
    require(is_float(dtype), f"it cannot give {dtype}", DAMAGED)
    return graph.cast(real, dtype)


def centered_weights(layer: OnnxLayer, data: Expr, zero_points: Expr) -> Array:
    """Known integers less their zero points."""
    require_broadcast(shape_of(zero_points), shape_of(data))
    stored = layer.graph.evaluate(data)
    wide = np.dtype(np.int16 if stored.itemsize == 1 else np.int64)
    layer.budget.count_bytes(stored.size * wide.itemsize)
    return narrowest(np.asarray(stored.astype(wide) - layer.graph.evaluate(zero_points)))


def dynamically_quantized(layer: OnnxLayer, data: Expr) -> list[Expr]:
    """The data as uint8, its scale and its zero point."""
    graph, call = layer.graph, layer.call
    require_dtype(data.tensor_type, ("float32",))
    low = call("minimum", call("min", data), 0)
    span = call("subtract", call("maximum", call("max", data), 0), low)
    scale = call("where", call("equal", span, 0), 1, call("divide", span, 255))
    origin = call("onnx.round", graph.clip(call("negative", call("divide", low, scale)), 0, 255))
    zero_point = graph.cast(origin, "uint8")
    return [rounded_steps(call, call("divide", data, scale), zero_point), scale, zero_point]


@converts("DynamicQuantizeLinear")
def _dynamic_quantize_linear(layer: OnnxLayer) -> list[Expr]:
    return dynamically_quantized(layer, layer.input(0))
