"""QuantizeLinear, DequantizeLinear, and quantization by the range that data has at run time."""

from __future__ import annotations

import math

import numpy as np

from cgen._base.dtypes import Array, integer_range, is_float
from cgen._base.numbers import ceil_div
from cgen._frontends.graph import dtype_of, shape_of
from cgen._frontends.onnx.forms import OFFSETS, Grid, Steps, Weights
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

_STORED = ("int8", "uint8", "int16", "uint16")
# Adding this to a small float32 rounds it, halves to even, and leaves the result in the low bits.
# That takes one instruction, where a call of nearbyintf takes dozens.
_ROUNDER = 1.5 * 2**23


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


def _grid(layer: OnnxLayer, scales: Expr, zero_points: Expr) -> Grid | None:
    """The one grid of the whole tensor, if it has one that the integer operators can use."""
    graph, dtype = layer.graph, dtype_of(zero_points)
    if dtype not in _STORED or dtype_of(scales) != "float32":
        return None
    if not graph.is_known(scales) or not graph.is_known(zero_points):
        return None
    scale, zero_point = (np.unique(graph.evaluate(each)) for each in (scales, zero_points))
    if scale.size != 1 or zero_point.size != 1 or not 0 < scale.item() < math.inf:
        return None
    signed_zero = zero_point.item() - OFFSETS.get(dtype, 0)
    return Grid.of(dtype.removeprefix("u"), scale.item(), signed_zero)


def _declare(layer: OnnxLayer, integers: Expr, grid: Grid) -> None:
    layer.forms.declared.append((layer.forms.signed(integers), (grid.scale, grid.zero_point)))


@converts("QuantizeLinear", "com.microsoft.QuantizeLinear")
def _quantize_linear(layer: OnnxLayer) -> Expr:
    layer.ignore("saturate")  # concerns 8-bit floats, which are refused
    graph, call, forms, data = layer.graph, layer.call, layer.forms, layer.input(0)
    if layer.schema is None:
        return layer.emit("QuantizeLinear", *layer.values, **layer.unread_attributes())
    code, precision = layer.attribute("output_dtype"), layer.attribute("precision")
    implied = dtype_of(layer.input(2)) if layer.has_input(2) else "uint8"
    dtype = dtype_named(code) if code else implied
    require_choice(dtype, _STORED, "the quantized type")
    scales, zero_points = _parameters(layer, dtype)
    grid = _grid(layer, scales, zero_points)
    stored = forms.store(data, grid) if grid else None
    if stored is None:
        working = dtype_named(precision) if precision else dtype_of(scales)
        ratio = call("divide", graph.cast(data, working), graph.cast(scales, working))
        stored = rounded_steps(layer, ratio, zero_points)
    result = forms.as_declared(stored, dtype)
    if grid:
        _declare(layer, result, grid)
    return result


def rounded_steps(layer: OnnxLayer, ratio: Expr, zero_points: Expr) -> Expr:
    """`round(ratio) + zero_points`, saturated, as the signed twin of the zero points' type."""
    graph, call, signed = layer.graph, layer.call, layer.forms.signed(zero_points)
    dtype, zeros = dtype_of(signed), graph.cast(signed, "float32")
    low, high = (call("subtract", bound, zeros) for bound in integer_range(dtype))
    bounded = call("minimum", call("maximum", graph.cast(ratio, "float32"), low), high)
    steps = call("reinterpret", call("add", bounded, _ROUNDER), dtype="int32")
    return graph.cast(call("add", steps, graph.cast(signed, "int32")), dtype)


@converts("DequantizeLinear", "com.microsoft.DequantizeLinear")
def _dequantize_linear(layer: OnnxLayer) -> Expr:
    if layer.schema is None:
        return layer.emit("DequantizeLinear", *layer.values, **layer.unread_attributes())
    widened = {i: Constant(v.array) for i, v in enumerate(layer.values) if isinstance(v, Packed)}
    layer = layer.with_inputs(widened)
    graph, forms, data = layer.graph, layer.forms, layer.input(0)
    scales, zero_points = _parameters(layer, dtype_of(data))
    grid = _grid(layer, scales, zero_points)
    if all(map(layer.is_known, range(3))):
        real = forms.dequantized(known_weights(layer, data, zero_points, graph.evaluate(scales)))
    else:
        values, zeros = (graph.cast(forms.signed(x), "float32") for x in (data, zero_points))
        steps = layer.call("subtract", values, zeros)
        real = layer.call("multiply", steps, graph.cast(scales, "float32"))
    code = layer.attribute("output_dtype")
    dtype = dtype_named(code) if code else dtype_of(scales)
    require(is_float(dtype), f"it cannot give {dtype}", DAMAGED)
    real = graph.cast(real, dtype)
    if grid and dtype == "float32":
        forms.of[real] = Steps(forms.signed(data), grid.scale, grid.zero_point)
        _declare(layer, data, grid)
    return real


def known_weights(layer: OnnxLayer, data: Expr, zero_points: Expr, scales: Array) -> Weights:
    require_broadcast(shape_of(zero_points), shape_of(data))
    stored = layer.graph.evaluate(data)
    wide = np.dtype(np.int16 if stored.itemsize == 1 else np.int64)
    layer.budget.count_bytes(stored.size * wide.itemsize)
    steps = np.asarray(stored.astype(wide) - layer.graph.evaluate(zero_points))
    return Weights(steps, scales.reshape(scales.shape or (1,) * steps.ndim))


def dynamically_quantized(layer: OnnxLayer, data: Expr) -> list[Expr]:
    """The data as uint8, its scale and its zero point."""
    graph, call = layer.graph, layer.call
    require_dtype(data.tensor_type, ("float32",))
    low = call("minimum", call("min", data), 0)
    span = call("subtract", call("maximum", call("max", data), 0), low)
    scale = call("where", call("equal", span, 0), 1, call("divide", span, 255))
    origin = call("onnx.round", graph.clip(call("negative", call("divide", low, scale)), 0, 255))
    signed_zero = graph.cast(call("subtract", origin, OFFSETS["uint8"]), "int8")
    zero_point = layer.forms.as_declared(signed_zero, "uint8")
    stored = rounded_steps(layer, call("divide", data, scale), zero_point)
    return [layer.forms.as_declared(stored, "uint8"), scale, zero_point]


@converts("DynamicQuantizeLinear")
def _dynamic_quantize_linear(layer: OnnxLayer) -> list[Expr]:
    return dynamically_quantized(layer, layer.input(0))
