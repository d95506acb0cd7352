"""Spells out the operators that act differently in training, as they act at inference."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from cgen._ir.ops import nn, tensor
from cgen._ir.relay.expr import Call, Constant, Expr, TupleGetItem
from cgen._lowering.passes.building import (
    along_axis,
    altered,
    build,
    call_of,
    dtype_of,
    operator_of,
    rank_of,
    shape_of,
)
from cgen._lowering.passes.rewriting import Graph, rule

# The rounding error, in deviations, that spelling a batch norm as a scale and a shift may add.
_LARGEST_ERROR = 1e-5


def _number(value: float, like: Expr) -> Constant:
    return Constant(np.array(value, dtype_of(like)))


def _deviation(variance: Expr, epsilon: float) -> Expr:
    return build(tensor.Sqrt(), build(tensor.Add(), variance, _number(epsilon, variance)))


@rule(TupleGetItem, any_shape=True)
def drop_dropout(item: TupleGetItem, _: None, graph: Graph) -> Expr | None:
    call = call_of(item.tuple_value, nn.Dropout)
    return call.args[0] if call and item.index == 0 else None


def _in_float32(call: Call) -> Call:
    return altered(call, *(build(tensor.Cast(dtype="float32"), arg) for arg in call.args))


@rule(nn.LayerNorm, nn.InstanceNorm, nn.GroupNorm, nn.L2Normalize, any_shape=True)
def widen_half_norm(call: Call, _: Any, graph: Graph) -> Expr | None:
    """The squares on the way to a float16 result may not fit float16."""
    is_half = dtype_of(call) == "float16"
    return build(tensor.Cast(dtype="float16"), _in_float32(call)) if is_half else None


def _batch_norm(item: TupleGetItem) -> Call | None:
    return call_of(item.tuple_value, nn.BatchNorm) if item.index == 0 else None


@rule(TupleGetItem)
def widen_half_batch_norm(item: TupleGetItem, _: None, graph: Graph) -> Expr | None:
    call = _batch_norm(item)
    if call is None or dtype_of(item) != "float16":
        return None
    wide = _in_float32(call)
    result = TupleGetItem(wide, 0, item.span)
    result.known_type = wide.args[0].checked_type
    return build(tensor.Cast(dtype="float16"), result)


@rule(TupleGetItem)
def center_before_batch_norm(item: TupleGetItem, _: None, graph: Graph) -> Expr | None:
    """A mean of many deviations is subtracted first: scaled, the data would lose its digits."""
    call = _batch_norm(item)
    if call is None:
        return None
    op, (data, gamma, beta, mean, variance) = operator_of(call), call.args
    deviations = graph.value(build(tensor.Divide(), mean, _deviation(variance, op.epsilon)))
    most = _LARGEST_ERROR / np.finfo(dtype_of(data)).eps
    if graph.number(mean) == 0 or (deviations is not None and (abs(deviations) < most).all()):
        return None
    centered = build(tensor.Subtract(), data, along_axis(mean, op.axis, rank_of(data)))
    zeros = np.zeros(shape_of(mean), dtype_of(mean))
    return TupleGetItem(altered(call, centered, gamma, beta, zeros), 0, item.span)


@rule(TupleGetItem, any_shape=True)
def expand_batch_norm(item: TupleGetItem, _: None, graph: Graph) -> Expr | None:
    call = _batch_norm(item)
    if call is None:
        return None
    op, (data, gamma, beta, mean, variance) = operator_of(call), call.args
    scale = build(tensor.Divide(), _number(1, data), _deviation(variance, op.epsilon))
    if op.scale:
        scale = build(tensor.Multiply(), scale, gamma)
    shift = build(tensor.Multiply(), build(tensor.Negative(), mean), scale)
    if op.center:
        shift = build(tensor.Add(), shift, beta)
    scaled = build(tensor.Multiply(), data, along_axis(scale, op.axis, rank_of(data)))
    result = build(tensor.Add(), scaled, along_axis(shift, op.axis, rank_of(data)))
    result.span = item.span or call.span
    return result


def _standardized(data: Expr, axes: Iterable[int], epsilon: float) -> Expr:
    axis = tuple(axes)
    mean = build(tensor.Mean(axis=axis, keepdims=True), data)
    variance = build(tensor.Variance(axis=axis, keepdims=True), data, mean)
    return build(
        tensor.Divide(), build(tensor.Subtract(), data, mean), _deviation(variance, epsilon)
    )


def _affine(normal: Expr, call: Call, op: Any) -> Expr:
    gamma, beta = (along_axis(vector, op.axis, rank_of(call)) for vector in call.args[1:])
    scaled = build(tensor.Multiply(), normal, gamma) if op.scale else normal
    return build(tensor.Add(), scaled, beta) if op.center else scaled


@rule(nn.LayerNorm, any_shape=True)
def expand_layer_norm(call: Call, op: nn.LayerNorm, graph: Graph) -> Expr | None:
    return _affine(_standardized(call.args[0], [op.axis], op.epsilon), call, op)


@rule(nn.InstanceNorm, any_shape=True)
def expand_instance_norm(call: Call, op: nn.InstanceNorm, graph: Graph) -> Expr | None:
    axes = [axis for axis in range(1, rank_of(call)) if axis != op.axis % rank_of(call)]
    return _affine(_standardized(call.args[0], axes, op.epsilon), call, op) if axes else None


@rule(nn.GroupNorm)
def expand_group_norm(call: Call, op: nn.GroupNorm, graph: Graph) -> Expr | None:
    shape, axis = shape_of(call), op.axis % rank_of(call)
    grouped = (*shape[:axis], op.num_groups, shape[axis] // op.num_groups, *shape[axis + 1 :])
    groups = build(tensor.Reshape(newshape=grouped), call.args[0])
    normal = _standardized(groups, range(axis + 1, len(grouped)), op.epsilon)
    return _affine(build(tensor.Reshape(newshape=shape), normal), call, op)


@rule(nn.L2Normalize, any_shape=True)
def expand_l2_normalize(call: Call, op: nn.L2Normalize, graph: Graph) -> Expr | None:
    (data,) = call.args
    if op.axis == ():
        return None  # To `sum`, no axis means all of them.
    total = build(tensor.Sum(axis=op.axis, keepdims=True), build(tensor.Multiply(), data, data))
    length = build(tensor.Sqrt(), build(tensor.Maximum(), total, _number(op.eps, data)))
    return build(tensor.Divide(), data, length)


# These leave no statistics to compute at run time. The others are faster as one operator.
STORED_STATISTICS = (
    drop_dropout,
    widen_half_batch_norm,
    center_before_batch_norm,
    expand_batch_norm,
)
# As TVM spells them.
RULES = (
    drop_dropout,
    expand_batch_norm,
    widen_half_norm,
    expand_layer_norm,
    expand_instance_norm,
    expand_group_norm,
    expand_l2_normalize,
)
