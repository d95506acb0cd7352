"""Normalizations, by stored statistics or by those of the data."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from cgen._frontends.graph import dtype_of, shape_of
from cgen._frontends.onnx.layer import OnnxLayer, converts
from cgen._frontends.onnx.tensors import dtype_named
from cgen._ir.ops.checks import require, require_broadcast, require_min_rank, require_shape
from cgen._ir.ops.shapes import normalize_axes
from cgen._ir.relay.expr import Constant, Expr


def _per_channel(layer: OnnxLayer, index: int, data: Expr) -> Expr:
    """A vector of the data's type, shaped to broadcast along axis 1."""
    _, channels, *sizes = shape_of(data)
    require_shape(layer.input(index).tensor_type, (channels,), f"input {index}")
    vector = layer.graph.cast(layer.input(index), dtype_of(data))
    return layer.graph.reshape(vector, (channels, *[1] * len(sizes)))


@converts("BatchNormalization")
def _batch_normalization(layer: OnnxLayer) -> Expr:
    layer.ignore("momentum")
    is_training = layer.flag("training_mode") or any(layer.node.output[1:])
    require(not is_training, "it is in training mode", "Export the model in evaluation mode.")
    call, data = layer.call, layer.input(0)
    require_min_rank(data.tensor_type, 2)
    scale, bias, mean, variance = (_per_channel(layer, index, data) for index in range(1, 5))
    factor = call("divide", scale, call("sqrt", call("add", variance, layer.attribute("epsilon"))))
    offset = call("subtract", bias, call("multiply", mean, factor))
    return call("add", call("multiply", data, factor), offset)


def _mean(layer: OnnxLayer, data: Expr, axes: Sequence[int]) -> Expr:
    return layer.call("mean", data, axis=tuple(axes), keepdims=True)


def _inverse_root(layer: OnnxLayer, data: Expr, axes: Sequence[int]) -> Expr:
    """One over the root of the mean square."""
    square = _mean(layer, layer.call("multiply", data, data), axes)
    return layer.call("rsqrt", layer.call("add", square, layer.attribute("epsilon")))


def _standardized(layer: OnnxLayer, data: Expr, axes: Sequence[int]) -> list[Expr]:
    """The data with mean 0 and variance 1, the mean, and one over the deviation."""
    working = _stashed(layer, data)
    mean = _mean(layer, working, axes)
    centered = layer.call("subtract", working, mean)
    inverse = _inverse_root(layer, centered, axes)
    return [
        layer.graph.cast(layer.call("multiply", centered, inverse), dtype_of(data)),
        mean,
        inverse,
    ]


def _stashed(layer: OnnxLayer, data: Expr) -> Expr:
    """In the type that the statistics are computed in."""
    code = layer.attribute("stash_type")
    is_kept = code is None or dtype_of(data) == "float64"
    return data if is_kept else layer.graph.cast(data, dtype_named(code))


def _scaled(layer: OnnxLayer, data: Expr) -> Expr:
    for index, operator in ((1, "multiply"), (2, "add")):
        if layer.has_input(index):
            require_broadcast(shape_of(layer.input(index)), shape_of(data))
            data = layer.call(operator, data, layer.input(index))
    return data


@converts("LayerNormalization")
def _layer_normalization(layer: OnnxLayer) -> list[Expr]:
    data = layer.input(0)
    result, *statistics = _standardized(layer, data, range(layer.axis(), len(shape_of(data))))
    dtype = dtype_named(layer.attribute("stash_type"))
    return [_scaled(layer, result), *(layer.graph.cast(each, dtype) for each in statistics)]


@converts("RMSNormalization")
def _rms_normalization(layer: OnnxLayer) -> Expr:
    data = _stashed(layer, layer.input(0))
    inverse = _inverse_root(layer, data, range(layer.axis(), len(shape_of(data))))
    normalized = layer.call("multiply", data, inverse)
    return _scaled(layer, layer.graph.cast(normalized, dtype_of(layer.input(1))))


def _scaled_channels(layer: OnnxLayer, data: Expr) -> Expr:
    scale, bias = (_per_channel(layer, index, data) for index in (1, 2))
    return layer.call("add", layer.call("multiply", data, scale), bias)


@converts("InstanceNormalization")
def _instance_normalization(layer: OnnxLayer) -> Expr:
    data = layer.input(0)
    require_min_rank(data.tensor_type, 3)
    return _scaled_channels(layer, _standardized(layer, data, range(2, len(shape_of(data))))[0])


@converts("GroupNormalization")
def _group_normalization(layer: OnnxLayer) -> Expr:
    graph, data, groups = layer.graph, layer.input(0), layer.attribute("num_groups")
    require_min_rank(data.tensor_type, 2)
    batch, channels, *sizes = shape = shape_of(data)
    require(groups > 0 and channels % groups == 0, f"{channels} channels make no {groups} groups")
    grouped = graph.reshape(data, (batch, groups, channels // groups * math.prod(sizes)))
    result = _standardized(layer, grouped, (2,))[0]
    # Before opset 21, the scale and the bias are those of a whole group.
    if layer.version < 21:
        return graph.reshape(_scaled_channels(layer, result), shape)
    return _scaled_channels(layer, graph.reshape(result, shape))


@converts("MeanVarianceNormalization")
def _mean_variance_normalization(layer: OnnxLayer) -> Expr:
    call, data = layer.call, layer.input(0)
    rank = len(shape_of(data))
    axes = normalize_axes(layer.attribute("axes") or range(rank), rank)
    centered = call("subtract", data, _mean(layer, data, axes))
    deviation = call("sqrt", _mean(layer, call("multiply", centered, centered), axes))
    return call("divide", centered, call("add", deviation, layer.attribute("epsilon", 1e-9)))


def divided_unless_zero(layer: OnnxLayer, data: Expr, norm: Expr) -> Expr:
    return layer.call("divide", data, layer.call("where", layer.call("equal", norm, 0), 1, norm))


@converts("LpNormalization")
def _lp_normalization(layer: OnnxLayer) -> Expr:
    data, axes = layer.input(0), Constant(np.array([layer.axis()], np.int64))
    norm = layer.emit(f"ReduceL{layer.choice('p', (1, 2))}", data, axes)
    return divided_unless_zero(layer, data, norm)


@converts("LRN")
def _lrn(layer: OnnxLayer) -> Expr:
    attributes = {name: layer.attribute(name) for name in ("size", "bias", "alpha", "beta")}
    return layer.call("nn.lrn", layer.input(0), axis=1, **attributes)
