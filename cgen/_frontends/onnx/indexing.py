"""Operators that read or write at positions which a tensor gives. Negative ones count backwards."""

from __future__ import annotations

import math

import numpy as np

from cgen._base.dtypes import Array, Shape
from cgen._frontends.graph import dtype_of, shape_of
from cgen._frontends.onnx.layer import OnnxLayer, converts
from cgen._frontends.onnx.tensors import DAMAGED
from cgen._ir.ops.checks import require, require_min_rank, require_rank, require_shape
from cgen._ir.ops.shapes import normalize_axis, replaced
from cgen._ir.relay.expr import Constant, Expr

_REDUCTIONS = {"none": "update", "add": "add", "mul": "mul", "max": "max", "min": "min"}


def _indices(layer: OnnxLayer, sizes: int | Shape) -> Expr:
    """Input 1. Known indices are checked, counted from the front, and stored in 32 bits."""
    if not layer.is_known(1):
        return layer.input(1)
    indices, bounds = layer.constant(1, "indices"), np.array(sizes, np.int64)
    require(np.all((-bounds <= indices) & (indices < bounds)), "an index is out of range")
    return Constant(np.where(indices < 0, indices + bounds, indices).astype(np.int32))


@converts("Gather")
def _gather(layer: OnnxLayer) -> Expr:
    graph, data, axis = layer.graph, layer.input(0), layer.axis()
    indices = _indices(layer, shape_of(data)[axis])
    if isinstance(indices, Constant) and indices.array.size:
        positions = indices.array.ravel()
        if np.all(np.diff(positions) == 1):
            part = graph.slice_axis(data, axis, range(int(positions[0]), int(positions[-1]) + 1))
            return graph.reshape(part, replaced(shape_of(data), axis, *shape_of(indices)))
    return layer.call("take", data, indices, axis=axis, mode="fast")


@converts("GatherElements")
def _gather_elements(layer: OnnxLayer) -> Expr:
    data, axis = layer.input(0), layer.axis()
    return layer.call("gather", data, _indices(layer, shape_of(data)[axis]), axis=axis)


def _coordinates(layer: OnnxLayer, batch_rank: int = 0) -> Expr:
    """ONNX has the coordinates along the last axis of the indices, and Relay along the first."""
    require_min_rank(layer.input(1).tensor_type, 1, "the indices")
    *leading, count = shape_of(layer.input(1))
    sizes = shape_of(layer.input(0))[batch_rank : batch_rank + count]
    require(0 < count == len(sizes), f"the data has no {count} axes to index", DAMAGED)
    return layer.graph.transpose(_indices(layer, sizes), (len(leading), *range(len(leading))))


@converts("GatherND")
def _gather_nd(layer: OnnxLayer) -> Expr:
    batch_rank = layer.attribute("batch_dims", 0)
    coordinates = _coordinates(layer, batch_rank)
    return layer.call("gather_nd", layer.input(0), coordinates, batch_dims=batch_rank)


def _reduction(layer: OnnxLayer) -> str:
    return _REDUCTIONS[layer.choice("reduction", _REDUCTIONS, "none")]


@converts("Scatter", "ScatterElements")
def _scatter_elements(layer: OnnxLayer) -> Expr:
    data, axis = layer.input(0), layer.axis()
    operands = data, _indices(layer, shape_of(data)[axis]), layer.input(2)
    return layer.call("scatter_elements", *operands, axis=axis, reduction=_reduction(layer))


@converts("ScatterND")
def _scatter_nd(layer: OnnxLayer) -> Expr:
    data, updates, mode = layer.input(0), layer.input(2), _reduction(layer)
    coordinates = _coordinates(layer)
    scattered = layer.call("scatter_nd", data, coordinates, updates, mode=mode)
    box = _box(coordinates.array) if isinstance(coordinates, Constant) else None
    if mode != "update" or box is None:
        return scattered
    # PyTorch assigns to a slice by listing every position in it.
    begin, size = box
    rest = shape_of(data)[len(size) :]
    block = layer.graph.reshape(updates, (*size, *rest))
    if shape_of(block) == shape_of(data):
        return block
    corner = np.array([*begin, *[0] * len(rest)], np.int32)
    return layer.call("tflite.dynamic_update_slice", data, block, corner)


def _box(coordinates: Array) -> tuple[list[int], list[int]] | None:
    """The corner and the size of the block that the coordinates list in row-major order."""
    points = coordinates.reshape(len(coordinates), -1)
    if not points.size:
        return None
    begin, size = points[:, 0].tolist(), (points[:, -1] - points[:, 0] + 1).tolist()
    if min(size) < 1 or math.prod(size) != points.shape[1]:
        return None
    is_box = np.array_equal(points - points[:, :1], np.indices(size).reshape(points.shape))
    return (begin, size) if is_box else None


@converts("TensorScatter")
def _tensor_scatter(layer: OnnxLayer) -> Expr:
    graph, cache, update, axis = layer.graph, layer.input(0), layer.input(1), layer.axis()
    shape = shape_of(update)
    require_rank(update.tensor_type, len(shape_of(cache)), "the update")
    ones = (1,) * len(shape)
    layer.budget.count_table(shape[axis])
    positions: Expr = Constant(np.arange(shape[axis]).reshape(replaced(ones, axis, shape[axis])))
    if layer.has_input(2):
        starts = graph.reshape(layer.input(2), (shape[0], *ones[1:]))
        positions = layer.call("add", positions, starts)
    if layer.choice("mode", ("linear", "circular")) == "circular":
        positions = layer.call("floor_mod", positions, shape_of(cache)[axis])
    return layer.call(
        "scatter_elements", cache, graph.broadcast(positions, shape), update, axis=axis
    )


@converts("OneHot")
def _one_hot(layer: OnnxLayer) -> Expr:
    graph, call, values = layer.graph, layer.call, layer.input(2)
    indices, depth = graph.cast(layer.input(0), "int64"), layer.number(1, "depth")
    require(1 <= depth < 2**31, f"its depth, {depth}, is out of range")
    require_shape(values.tensor_type, (2,), "the values")
    axis = normalize_axis(layer.attribute("axis"), len(shape_of(indices)) + 1)
    indices = call("where", call("less", indices, 0), call("add", indices, int(depth)), indices)
    off, on = (graph.reshape(part, ()) for part in graph.split(values, (1, 1), 0))
    return call("one_hot", indices, on, off, depth=int(depth), axis=axis, dtype=dtype_of(values))


@converts("ReverseSequence")
def _reverse_sequence(layer: OnnxLayer) -> Expr:
    axes = {"seq_axis": layer.axis("time_axis"), "batch_axis": layer.axis("batch_axis")}
    return layer.call("reverse_sequence", *layer.inputs(), **axes)
