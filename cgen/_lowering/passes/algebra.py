"""Exact clean-ups, which also give each operation one spelling for later rules to match.

Afterwards a constant is the second operand, a bias is an `add`, and a bound is a `clip`.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from cgen._base.dtypes import integer_range, is_float, is_integer, item_bytes
from cgen._ir.ops import nn, tensor
from cgen._ir.relay.expr import Call, Constant, Expr, Tuple
from cgen._ir.relay.operator import Operator
from cgen._lowering.passes.building import (
    RESHAPES,
    along_axis,
    altered,
    build,
    call_of,
    dtype_of,
    rank_of,
    reshaped,
    shape_of,
    transposed,
)
from cgen._lowering.passes.rewriting import Graph, rule

CLAMPS = (tensor.Clip, nn.Relu)


def clamp_bounds(clamp: Call) -> tuple[Any, Any]:
    """The bounds of a clip or a ReLU, as values of its type. The first is never the greater."""
    op = clamp.operator
    clip = op if isinstance(op, tensor.Clip) else tensor.Clip(a_min=0.0, a_max=math.inf)
    low, high = clip.bounds(dtype_of(clamp))
    return low, max(low, high)


def nested_bounds(inner: tuple[Any, Any], outer: tuple[Any, Any]) -> tuple[Any, Any]:
    """The one clamp that does what `inner` and then `outer` do."""
    low, high = (min(max(bound, outer[0]), outer[1]) for bound in inner)
    return low, high


def clipped(node: Expr, low: float, high: float) -> Call:
    return build(tensor.Clip(a_min=float(low), a_max=float(high)), node)


def widens(source: str, target: str) -> bool:
    """Whether the integer type `target` holds every value of the integer type `source`."""
    return is_integer(source) and is_integer(target) and np.can_cast(source, target)


def _has_float_bounds(dtype: str) -> bool:
    """A clip's bounds are floats, which do not hold all 64-bit integers."""
    return is_float(dtype) or (is_integer(dtype) and item_bytes(dtype) < 8)


@rule(tensor.Copy, tensor.Cast, tensor.BroadcastTo, tensor.Tile, tensor.Repeat, *RESHAPES)
def drop_same_type(call: Call, op: Operator, graph: Graph) -> Expr | None:
    is_same = call.checked_type == call.args[0].checked_type
    return call.args[0] if is_same and not isinstance(op, tensor.StopFusion) else None


@rule(nn.Pad)
def drop_empty_pad(call: Call, op: nn.Pad, graph: Graph) -> Expr | None:
    return None if any(map(any, op.pad_width)) else call.args[0]


@rule(tensor.StridedSlice)
def drop_whole_slice(call: Call, op: tensor.StridedSlice, graph: Graph) -> Expr | None:
    parts = zip(op.slices(rank_of(call)), shape_of(call.args[0]))
    return call.args[0] if all(range(size)[part] == range(size) for part, size in parts) else None


@rule(*RESHAPES)
def merge_reshapes(call: Call, op: Operator, graph: Graph) -> Expr | None:
    if inner := call_of(call.args[0], *RESHAPES):
        return reshaped(inner.args[0], shape_of(call))
    return None if type(op) is tensor.Reshape else reshaped(call.args[0], shape_of(call))


@rule(tensor.CastLike)
def plain_cast(call: Call, _: Operator, graph: Graph) -> Expr | None:
    return build(tensor.Cast(dtype=dtype_of(call)), call.args[0])


@rule(tensor.Cast)
def merge_casts(call: Call, _: Operator, graph: Graph) -> Expr | None:
    inner = call_of(call.args[0], tensor.Cast)
    if inner and widens(dtype_of(inner.args[0]), dtype_of(inner)):
        return altered(call, inner.args[0])
    return None


@rule(tensor.LayoutTransform)
def layout_as_transpose(call: Call, op: tensor.LayoutTransform, graph: Graph) -> Expr | None:
    if not (op.src_layout + op.dst_layout).isalpha():
        return None
    return transposed(call.args[0], map(op.src_layout.index, op.dst_layout))


@rule(tensor.Transpose)
def transpose_as_reshape(call: Call, op: tensor.Transpose, graph: Graph) -> Expr | None:
    """Moving axes of size 1 moves no element."""
    shape = shape_of(call.args[0])
    moved = [axis for axis in op.permutation(len(shape)) if shape[axis] > 1]
    return reshaped(call.args[0], shape_of(call)) if moved == sorted(moved) else None


@rule(nn.BiasAdd)
def bias_as_add(call: Call, op: nn.BiasAdd, graph: Graph) -> Expr | None:
    data, bias = call.args
    return build(tensor.Add(), data, along_axis(bias, op.axis, rank_of(call)))


@rule(tensor.Add, tensor.Multiply, tensor.Maximum, tensor.Minimum)
def constant_second(call: Call, _: Operator, graph: Graph) -> Expr | None:
    first, second = call.args
    is_swapped = graph.stored_bytes(first) is not None and graph.stored_bytes(second) is None
    return altered(call, second, first) if is_swapped else None


@rule(tensor.Subtract)
def subtract_as_add(call: Call, _: Operator, graph: Graph) -> Expr | None:
    data, amount = call.args
    if not isinstance(amount, Constant) or amount.array.dtype.kind not in "if":
        return None
    return build(tensor.Add(), data, np.negative(amount.array))


@rule(tensor.Add, tensor.Multiply, tensor.Divide)
def drop_neutral_operand(call: Call, op: Operator, graph: Graph) -> Expr | None:
    """A float sum stays, since adding 0 changes the sign of -0."""
    data, other = call.args
    if graph.stored_bytes(data) is not None or shape_of(data) != shape_of(call):
        return None
    if isinstance(op, tensor.Add):
        return data if is_integer(dtype_of(call)) and graph.number(other) == 0 else None
    return data if graph.number(other) == 1 else None


@rule(tensor.Add, tensor.Multiply)
def filled_as_number(call: Call, _: Operator, graph: Graph) -> Expr | None:
    data, filled = call.args[0], call_of(call.args[1], tensor.Full)
    return altered(call, data, filled.args[0]) if filled and _stands_for(filled, call) else None


def _stands_for(filled: Call, user: Call) -> bool:
    """Whether the number that a tensor is filled with can take its place."""
    number = filled.args[0]
    is_same = rank_of(number) == 0 and dtype_of(number) == dtype_of(filled)
    return is_same and shape_of(user.args[0]) == shape_of(user)


@rule(tensor.Where)
def drop_settled_choice(call: Call, _: Operator, graph: Graph) -> Expr | None:
    condition = graph.number(call.args[0])
    chosen = call.args[1 if condition else 2]
    return chosen if condition is not None and shape_of(chosen) == shape_of(call) else None


@rule(tensor.Maximum, tensor.Minimum)
def extreme_as_clip(call: Call, op: Operator, graph: Graph) -> Expr | None:
    data, bound = call.args[0], graph.number(call.args[1])
    if bound is None or shape_of(data) != shape_of(call) or not _has_float_bounds(dtype_of(call)):
        return None
    is_lower = isinstance(op, tensor.Maximum)
    return clipped(data, bound, math.inf) if is_lower else clipped(data, -math.inf, bound)


@rule(*CLAMPS)
def merge_clamps(call: Call, _: Operator, graph: Graph) -> Expr | None:
    dtype = dtype_of(call)
    if not _has_float_bounds(dtype):
        return None
    if clamp_bounds(call) == (integer_range(dtype) if is_integer(dtype) else (-math.inf, math.inf)):
        return call.args[0]
    if inner := graph.private(call.args[0], *CLAMPS):
        return clipped(inner.args[0], *nested_bounds(clamp_bounds(inner), clamp_bounds(call)))
    return None


@rule(tensor.Concatenate)
def drop_single_join(call: Call, _: Operator, graph: Graph) -> Expr | None:
    parts = call.args[0]
    return parts[0] if isinstance(parts, Tuple) and len(parts) == 1 else None


RULES = (
    drop_same_type,
    drop_empty_pad,
    drop_whole_slice,
    drop_single_join,
    merge_reshapes,
    plain_cast,
    merge_casts,
    layout_as_transpose,
    bias_as_add,
    constant_second,
    subtract_as_add,
    drop_neutral_operand,
    filled_as_number,
    drop_settled_choice,
    extreme_as_clip,
    merge_clamps,
)
