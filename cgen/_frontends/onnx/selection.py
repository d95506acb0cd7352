"""Operators that select by data, and so give counted tensors."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from cgen._base.dtypes import Array
from cgen._frontends.graph import Argument, shape_of
from cgen._frontends.onnx.counted import Count, Counted
from cgen._frontends.onnx.layer import OnnxLayer, Value, converts
from cgen._frontends.onnx.tensors import DAMAGED
from cgen._ir.ops.checks import require, require_rank, require_shape
from cgen._ir.ops.shapes import normalize_axis
from cgen._ir.relay.expr import Constant, Expr, Tuple


def _without_padding(layer: OnnxLayer, index: int, fill: Argument) -> Expr:
    value = layer.value(index)
    return value.filled(layer.graph, fill) if isinstance(value, Counted) else layer.input(index)


def _is_known(layer: OnnxLayer, index: int) -> bool:
    return not isinstance(layer.value(index), Counted) and layer.is_known(index)


def _marked(layer: OnnxLayer, index: int, what: str) -> Array:
    """The coordinates of a known input's elements that are not 0, with a row for each axis."""
    marks = layer.constant(index, what)
    layer.budget.count_table(marks.ndim, int(np.count_nonzero(marks)))
    return np.argwhere(marks).T.astype(np.int64)


def _true_positions(layer: OnnxLayer, marks: Expr) -> Counted:
    graph = layer.graph
    mask = graph.reshape(graph.cast(marks, "bool"), (-1,))
    positions, count = graph.fields(layer.call("onnx.non_zero", mask))
    return Counted(layer.call("maximum", positions, 0), 0, Count(count, shape_of(mask)[0]))


def _marked_by_data(layer: OnnxLayer, index: int) -> tuple[Counted, tuple[int, ...]]:
    """Flat positions, and their tensor's shape. One mask gives all its users the same count."""
    marks, found = _without_padding(layer, index, 0), layer.scope.context.selections
    key = layer.value(index)
    if key not in found:
        found[key] = _true_positions(layer, marks)
    return found[key], shape_of(marks)


def _unravelled(layer: OnnxLayer, positions: Expr, shape: Sequence[int]) -> list[Expr]:
    strides = (math.prod(shape[axis + 1 :]) for axis in range(len(shape)))
    quotients = (layer.call("divide", positions, stride) for stride in strides)
    return [layer.call("mod", quotient, size) for quotient, size in zip(quotients, shape)]


def _stacked(layer: OnnxLayer, coordinates: Sequence[Expr], axis: int) -> Expr:
    return layer.graph.cast(layer.call("stack", Tuple(coordinates), axis=axis), "int64")


@converts("NonZero")
def _non_zero(layer: OnnxLayer) -> Value:
    if _is_known(layer, 0):
        return Constant(_marked(layer, 0, "input"))
    positions, shape = _marked_by_data(layer, 0)
    require(shape and 0 not in shape, "its input needs an axis and an element")
    coordinates = _unravelled(layer, positions.padded, shape)
    return Counted(_stacked(layer, coordinates, axis=0), 1, positions.count)


@converts("Compress")
def _compress(layer: OnnxLayer) -> Value:
    require_rank(_without_padding(layer, 1, 0).tensor_type, 1, "the condition")
    data, axis = layer.value(0), layer.attribute("axis")
    if axis is None:
        data = layer.graph.reshape(layer.input(0), (-1,))
    if _is_known(layer, 1):
        positions: Value = Constant(_marked(layer, 1, "condition").ravel())
    else:
        positions, _ = _marked_by_data(layer, 1)
    rank = len(shape_of(data.padded if isinstance(data, Counted) else layer.input(0)))
    attributes = {"axis": normalize_axis(axis or 0, rank)}
    return layer.scope.emit("Gather", [data, positions], attributes)


@converts("NonMaxSuppression")
def _non_max_suppression(layer: OnnxLayer) -> Value:
    graph, call = layer.graph, layer.call
    # NaN passes no threshold, so a row that is not valid is never selected.
    boxes, scores = _without_padding(layer, 0, 0), _without_padding(layer, 1, math.nan)
    require_rank(scores.tensor_type, 3, "the scores")
    batch, _, count = shape_of(scores)
    require_shape(boxes.tensor_type, (batch, count, 4), "the boxes")
    corners = _corners(layer, boxes)
    most = min(layer.number(2, "maximum number of boxes"), count) if layer.has_input(2) else 0
    if most <= 0 or 0 in shape_of(scores):
        return Constant(np.zeros((0, 3), np.int64))
    if layer.has_input(3) and layer.is_known(3):
        overlap = layer.number(3, "IoU threshold")
        require(0 <= overlap <= 1, f"its IoU threshold, {overlap}, is not from 0 to 1", DAMAGED)
    thresholds = (
        graph.reshape(layer.optional(index) or Constant(np.float32(default)), ())
        for index, default in ((3, 0), (4, -math.inf))
    )
    attributes = {"most": most, "inclusive": not layer.has_input(4)}
    chosen = call("onnx.select_boxes", corners, scores, *thresholds, **attributes)
    slots = _true_positions(layer, call("greater_equal", chosen, 0))
    item, class_, _ = _unravelled(layer, slots.padded, shape_of(chosen))
    box = call("maximum", call("take", graph.reshape(chosen, (-1,)), slots.padded, axis=0), 0)
    return Counted(_stacked(layer, (item, class_, box), axis=1), 0, slots.count)


def _corners(layer: OnnxLayer, boxes: Expr) -> Expr:
    """The low corner, then the high one."""
    call, (first, second) = layer.call, layer.graph.split(boxes, (2, 2), -1)
    if layer.flag("center_point_box"):
        half = call("multiply", second, 0.5)
        return layer.graph.concatenate([call(op, first, half) for op in ("subtract", "add")], 2)
    return layer.graph.concatenate([call(op, first, second) for op in ("minimum", "maximum")], 2)
