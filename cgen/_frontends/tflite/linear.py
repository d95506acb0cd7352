"""Convolutions and matrix products, in float32, with int8 weights under floats, and in integers."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import tflite

from cgen._base.dtypes import Array
from cgen._frontends.graph import dtype_of, shape_of
from cgen._frontends.tflite.images import image_shape, same_padding, strides_of, window_padding
from cgen._frontends.tflite.layer import FLOAT_OR_QUANTIZED, QUANTIZED, TfliteLayer, converts
from cgen._frontends.tflite.model import TfliteTensor
from cgen._frontends.tflite.quantization import (
    activate,
    along_axis,
    dequantize,
    factor,
    fused_activation,
    stored_as,
)
from cgen._ir.ops.checks import require, require_dtype, require_min_rank, require_rank
from cgen._ir.ops.integer.arithmetic import split_factor
from cgen._ir.ops.shapes import broadcast_shapes, shape_text
from cgen._ir.relay.expr import Constant, Expr


@dataclass(frozen=True)
class TfliteWeights:
    """A tensor of weights, and its value arranged with the filters on the first axis."""

    tensor: TfliteTensor
    value: Expr

    @property
    def filters(self) -> int:
        return shape_of(self.value)[0]

    def real(self, layer: TfliteLayer) -> Expr:
        # TensorFlow 1 declared hybrid weights as uint8, but stored int8 in them.
        require(
            self.tensor.dtype != "uint8",
            f"the weights {self.tensor.name!r} are uint8",
            "Convert the model with TensorFlow 2.",
        )
        return dequantize(layer, self.tensor, self.value, axis=0)

    def integers(self, layer: TfliteLayer) -> Expr:
        """With zero point 0."""
        require_dtype(self.value.tensor_type, QUANTIZED, "the weights of an integer layer")
        if not self.tensor.zero_points.any():
            return self.value
        require(
            self.tensor.dtype == "int8" and self.tensor.scales.size == 1,
            f"the weights {self.tensor.name!r} have a zero point other than 0",
        )
        return layer.call("subtract", layer.graph.cast(self.value, "int16"), self.tensor.zero_point)

    def factors(self, input_scale: float, output_scale: float) -> Array:
        """Two rows, with each filter's multiplier and shift."""
        require(self.tensor.is_quantized, f"the weights {self.tensor.name!r} have no scale")
        scales = along_axis(self.tensor, self.tensor.scales, self.value, 0).ravel().tolist()
        pairs = [split_factor(input_scale * scale / output_scale) for scale in scales]
        return np.broadcast_to(np.array(pairs, np.int32).T, (2, self.filters)).copy()


def weights_at(layer: TfliteLayer, index: int, rank: int, filter_axis: int = 0) -> TfliteWeights:
    tensor, value = layer.tensor(index), layer.input(index)
    require_rank(value.tensor_type, rank, "the weights")
    require(
        tensor.scales.size <= 1 or tensor.quantized_axis == filter_axis,
        f"the weights have their scales along axis {tensor.quantized_axis}, not {filter_axis}",
    )
    layer.graph.budget.count_table(shape_of(value)[filter_axis])  # their biases and factors
    axes = list(range(rank))
    axes[0], axes[filter_axis] = filter_axis, 0
    return TfliteWeights(tensor, layer.graph.transpose(value, axes))


def bias_at(layer: TfliteLayer, index: int, filters: int, dtype: str) -> Expr:
    """The bias as a vector of an integer type; zeros if there is none."""
    if not layer.has_input(index):
        return Constant(np.zeros(filters, dtype))
    bias = layer.graph.reshape(layer.input(index), (filters,))
    allowed = ("int16", "int32", "int64") if dtype == "int64" else ("int32",)
    require_dtype(bias.tensor_type, allowed, "the bias")
    return layer.graph.cast(bias, dtype)


def float_layer(
    layer: TfliteLayer, kind: str, data: Expr, weights: TfliteWeights, bias: int, **attributes: Any
) -> Expr:
    """`nn.<kind>` and the bias at that position, if there is one."""
    if kind == "dense":
        attributes["units"] = weights.filters
    else:
        attributes |= {"data_layout": "NHWC", "kernel_layout": "OHWI", "channels": weights.filters}
        attributes["kernel_size"] = shape_of(weights.value)[1:3]
    result = layer.call(f"nn.{kind}", data, weights.real(layer), **attributes)
    if not layer.has_input(bias):
        return result
    vector = layer.graph.reshape(layer.input(bias), (weights.filters,))
    return layer.call("nn.bias_add", result, vector, axis=result.tensor_type.rank - 1)


def _weighted(
    layer: TfliteLayer,
    kind: str,
    data: Expr,
    weights: TfliteWeights,
    source: int = 0,
    **attributes: Any,
) -> Expr:
    """A layer whose data is input `source`, and whose bias follows the data and the weights."""
    activation, bias_index = fused_activation(layer), max(source, 1) + 1
    is_wide = _sums_in_64_bits(layer, bias_index) and dtype_of(data) == "int16"
    if dtype_of(data) == "float32":
        result = float_layer(layer, kind, data, weights, bias_index, **attributes)
        return activate(layer, result, activation)
    return layer.call(
        f"integer.{kind}",
        data,
        weights.integers(layer),
        bias_at(layer, bias_index, weights.filters, "int64" if is_wide else "int32"),
        *weights.factors(layer.tensor(source).scale, layer.output.scale),
        input_zero_point=layer.tensor(source).zero_point,
        rounding="wide" if is_wide else "double",
        **stored_as(layer.output, activation),
        **attributes,
    )


def _sums_in_64_bits(layer: TfliteLayer, bias: int) -> bool:
    """Whether a layer of int16 data does. Only two operators have a 32-bit form."""
    declared = layer.choice("QuantizedBiasType", tflite.TensorType).lower()
    dtype = layer.tensor(bias).dtype if layer.has_input(bias) else declared
    return dtype != "int32" or layer.kind not in ("CONV_2D", "FULLY_CONNECTED")


@converts("CONV_2D", "DEPTHWISE_CONV_2D", dtypes=FLOAT_OR_QUANTIZED)
def _conv_2d(layer: TfliteLayer) -> Expr:
    data = layer.input(0)
    channels = image_shape(data)[3]
    layer.ignore("DepthMultiplier")  # the shapes tell it
    weights = weights_at(layer, 1, rank=4, filter_axis=0 if layer.kind == "CONV_2D" else 3)
    _, height, width, per_group = image_shape(weights.value)
    dilation = (layer.option("DilationHFactor"), layer.option("DilationWFactor"))
    reach = [(size - 1) * step + 1 for size, step in zip((height, width), dilation)]
    return _weighted(
        layer,
        "conv2d",
        data,
        weights,
        strides=strides_of(layer),
        padding=window_padding(layer, data, reach),
        dilation=dilation,
        groups=max(channels // per_group, 1),
    )


@converts("TRANSPOSE_CONV", dtypes=FLOAT_OR_QUANTIZED, data=2)
def _transpose_conv(layer: TfliteLayer) -> Expr:
    data, weights = layer.input(2), weights_at(layer, 1, rank=4)
    wanted, strides = layer.ints(0, "output shape", 4)[1:3], strides_of(layer)
    is_same = layer.choice("Padding", tflite.Padding) == "SAME"
    before, after = [], []
    for axis, (size, stride) in enumerate(zip(wanted, strides), 1):
        taps = image_shape(weights.value)[axis]
        before.append(same_padding(size, taps, stride) // 2 if is_same else 0)
        after.append((image_shape(data)[axis] - 1) * stride + taps - before[-1] - size)
    return _weighted(
        layer,
        "conv2d_transpose",
        data,
        weights,
        source=2,
        strides=strides,
        padding=(*before, *(max(cut, 0) for cut in after)),
        output_padding=tuple(max(-cut, 0) for cut in after),
    )


@converts("FULLY_CONNECTED", dtypes=FLOAT_OR_QUANTIZED)
def _fully_connected(layer: TfliteLayer) -> Expr:
    data, weights = layer.input(0), weights_at(layer, 1, rank=2)
    layer.ignore("AsymmetricQuantizeInputs")  # float activations are never quantized here
    rows = layer.graph.reshape(data, (-1, shape_of(weights.value)[1]))
    result = _weighted(layer, "dense", rows, weights)
    if layer.option("KeepNumDims"):
        return layer.graph.reshape(result, (*shape_of(data)[:-1], weights.filters))
    return result


@converts("BATCH_MATMUL", dtypes=FLOAT_OR_QUANTIZED)
def _batch_matmul(layer: TfliteLayer) -> Expr:
    layer.ignore("AsymmetricQuantizeInputs")
    left = _matrices(layer, 0, transposed=layer.option("AdjX"))
    right = _matrices(layer, 1, transposed=not layer.option("AdjY"))
    (*left_batch, rows, depth), (*right_batch, columns, other) = shape_of(left), shape_of(right)
    require(
        depth == other,
        f"cannot multiply {shape_text((rows, depth))} by {shape_text((other, columns))}",
    )
    batch = broadcast_shapes(left_batch, right_batch)
    if isinstance(right, Constant) and math.prod(right_batch) == 1:
        product = _product_with_constant(layer, left, layer.graph.reshape(right, (columns, depth)))
    else:
        product = _batched_product(layer, batch, left, right)
    return layer.graph.reshape(product, (*batch, rows, columns))


def _matrices(layer: TfliteLayer, index: int, transposed: bool) -> Expr:
    value = layer.input(index)
    require_min_rank(value.tensor_type, 2, "each operand")
    require(layer.tensor(index).scales.size <= 1, "an operand has a scale for each channel")
    return layer.graph.swap_last_axes(value) if transposed else value


def _product_with_constant(layer: TfliteLayer, left: Expr, matrix: Expr) -> Expr:
    rows = layer.graph.reshape(left, (-1, shape_of(matrix)[1]))
    return _weighted(layer, "dense", rows, TfliteWeights(layer.tensor(1), matrix))


def _batched_product(layer: TfliteLayer, batch: tuple[int, ...], left: Expr, right: Expr) -> Expr:
    def stacked(value: Expr) -> Expr:
        size = shape_of(value)[-2:]
        whole = layer.graph.broadcast(value, (*batch, *size))
        return layer.graph.reshape(whole, (math.prod(batch), *size))

    first, second = layer.tensor(0), layer.tensor(1)
    if first.dtype == "float32":
        real = dequantize(layer, second, stacked(right))
        return layer.call("nn.batch_matmul", stacked(left), real, transpose_b=True)
    return layer.call(
        "integer.batch_matmul",
        stacked(left),
        stacked(right),
        input_zero_points=(first.zero_point, second.zero_point),
        rounding="wide" if first.dtype == "int16" else "double",
        **factor(first.scale * second.scale / layer.output.scale),
        **stored_as(layer.output),
    )
