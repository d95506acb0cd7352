"""Integer layers for convolutions, matrix products and batch normalization."""

from __future__ import annotations

import dataclasses
import math
from typing import Any

import numpy as np

from cgen._base.dtypes import Array
from cgen._frontends.graph import shape_of
from cgen._frontends.onnx.forms import Grid, Pending, Steps, Weights
from cgen._frontends.onnx.integer_rules import rule
from cgen._frontends.onnx.layer import OnnxLayer
from cgen._frontends.onnx.linear import matrix_product, transposed_window
from cgen._frontends.onnx.normalization import batch_norm_line
from cgen._frontends.onnx.weighted import Filters
from cgen._frontends.onnx.windows import Window, window_of
from cgen._ir.relay.expr import Expr


def _filters(layer: OnnxLayer, weights: Weights | None) -> Filters | None:
    """With input 2 as the bias, which must be the same for all rows."""
    if weights is None or not layer.is_known(2):
        return None
    bias = layer.forms.real(layer.input(2)) if layer.has_input(2) else np.zeros(1)
    return Filters.of(weights, bias) if math.prod(bias.shape[:-1]) == 1 else None


@rule("Conv")
def _conv(layer: OnnxLayer, data: Steps, _: Expr) -> Pending | None:
    filters = _filters(layer, layer.forms.weights.get(layer.input(1)))
    if filters is None or filters.steps.ndim > 4:
        return None
    window, groups = window_of(layer, filters.steps.shape[2:]), layer.attribute("group")
    return Pending(lambda grid: filters.convolution(layer.graph, data, grid, window, groups=groups))


@rule("ConvTranspose")
def _conv_transpose(layer: OnnxLayer, data: Steps, _: Expr) -> Pending | None:
    weights, groups = layer.forms.weights.get(layer.input(1)), layer.attribute("group")
    if weights is None or weights.steps.ndim > 4:
        return None
    channels, per_group, *taps = shape = weights.steps.shape

    def filters_first(array: Array) -> Array:
        grouped = np.broadcast_to(array, shape).reshape(
            groups, channels // groups, per_group, *taps
        )
        return grouped.swapaxes(1, 2).reshape(groups * per_group, channels // groups, *taps)

    filters = _filters(layer, Weights(filters_first(weights.steps), filters_first(weights.scales)))
    window, extra = transposed_window(layer)
    fields: dict[str, Any] = {"groups": groups, "output_padding": (0, *extra)[-2:]}
    if filters is None:
        return None
    return Pending(
        lambda grid: filters.convolution(
            layer.graph, data, grid, window, "integer.conv2d_transpose", **fields
        )
    )


def _dense(layer: OnnxLayer, data: Steps, filters: Filters) -> Pending:
    def with_bias(bias: Array) -> Pending:
        return _dense(layer, data, dataclasses.replace(filters, bias=filters.bias + bias))

    return Pending(lambda grid: filters.dense(layer.graph, data, grid), with_bias)


@rule("Gemm")
def _gemm(layer: OnnxLayer, data: Steps, _: Expr) -> Pending | None:
    graph, alpha, beta = layer.graph, layer.attribute("alpha"), layer.attribute("beta")
    if layer.flag("transA"):
        data = dataclasses.replace(data, stored=graph.swap_last_axes(data.stored))
    weights = layer.forms.weights.get(layer.input(1))
    if weights is None:
        other = layer.forms.steps(layer.input(1))
        if other is None or layer.has_input(2) or not alpha > 0:
            return None
        stored = graph.transpose(other.stored, (1, 0)) if layer.flag("transB") else other.stored
        return _batched(layer, data, Steps(stored, other.scale * alpha, other.zero_point))
    scaled = Weights(
        weights.steps * (-1 if alpha < 0 else 1), weights.scales * np.float64(abs(alpha))
    )
    filters = _filters(layer, scaled if layer.flag("transB") else scaled.transposed())
    if filters is None:
        return None
    return _dense(layer, data, dataclasses.replace(filters, bias=filters.bias * beta))


@rule("MatMul")
def _matmul(layer: OnnxLayer, data: Steps, _: Expr) -> Pending | None:
    weights = layer.forms.weights.get(layer.input(1))
    if weights and weights.steps.ndim == 2 and (filters := Filters.of(weights.transposed())):
        return _dense(layer, data, filters)
    other = layer.forms.steps(layer.input(1))
    return _batched(layer, data, other) if other else None


def _batched(layer: OnnxLayer, left: Steps, right: Steps) -> Pending | None:
    spans = (each.grid.high - each.grid.low for each in (left, right))
    if math.prod(spans) * shape_of(left.stored)[-1] >= 2**31:
        return None

    def store(grid: Grid) -> Expr:
        fields = grid.rescaling(left.scale * right.scale)
        fields["input_zero_points"] = (left.zero_point, right.zero_point)
        return matrix_product(
            layer.graph,
            left.stored,
            right.stored,
            lambda a, b: layer.call("integer.batch_matmul", a, b, **fields),
        )

    return Pending(store)


@rule("BatchNormalization")
def _batch_normalization(layer: OnnxLayer, data: Steps, result: Expr) -> Pending | None:
    """A depthwise convolution of one tap."""
    if not all(map(layer.is_known, range(1, 5))):
        return None
    factor, offset = (layer.forms.real(each).ravel() for each in batch_norm_line(layer))
    batch, channels, *sizes = shape_of(result)
    steps = np.sign(np.nan_to_num(factor)).astype(np.int64).reshape(-1, 1, 1, 1) * 127
    scales = np.where(factor == 0, 1, abs(factor)) / 127
    filters = Filters.of(Weights(steps, scales.reshape(steps.shape)), offset)
    if filters is None:
        return None
    shape = (batch, channels, *(sizes if len(sizes) == 2 else (1, math.prod(sizes))))
    image = dataclasses.replace(data, stored=layer.graph.reshape(data.stored, shape))
    window = Window((1, 1), (1, 1), (1, 1), (0, 0), (0, 0))

    def store(grid: Grid) -> Expr | None:
        scaled = filters.convolution(layer.graph, image, grid, window, groups=channels)
        return scaled and layer.graph.reshape(scaled, shape_of(result))

    return Pending(store)
