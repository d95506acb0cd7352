"""Interval analysis: the lowest and highest value that each channel of a tensor can hold.

A channel is a position on the last axis. The bounds hold for every input and at every pixel.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from cgen._base.dtypes import Array, integer_range
from cgen._ir.ops import integer, nn, tensor
from cgen._ir.ops.integer.arithmetic import rescale, widen
from cgen._ir.ops.integer.output import STORED
from cgen._ir.relay.expr import Call, Constant, Expr
from cgen._ir.relay.types import TensorType
from cgen._lowering.passes.building import (
    RESHAPES,
    always_meets_image,
    call_of,
    dtype_of,
    operator_of,
    reads_padding,
    shape_of,
    size_of,
)

# Below this, nothing wraps while a sum is rescaled and moved, so its order is kept.
_NO_WRAP = 2**30
# Longer axes are not followed, to bound the memory that this takes.
_MOST_CHANNELS = 1 << 20


class ValueRange(NamedTuple):
    low: Array
    high: Array


def has_channels(node: Expr) -> bool:
    type_ = node.checked_type
    is_integer_tensor = isinstance(type_, TensorType) and type_.dtype in STORED
    shape = shape_of(node) if is_integer_tensor else ()
    return bool(shape) and 0 not in shape and shape[-1] <= _MOST_CHANNELS


def filter_arrays(node: Expr) -> list[Array] | None:
    """The weights, bias, multipliers and shifts of a convolution or dense layer, if constant."""
    call = call_of(node, integer.IntegerConv2D, integer.IntegerDense)
    arrays = [arg.array for arg in call.args[1:] if isinstance(arg, Constant)] if call else []
    return arrays if len(arrays) == 4 else None


def is_padded(layer: Call) -> bool:
    if not isinstance(layer.operator, integer.IntegerConv2D):
        return False
    window = layer.operator.window(shape_of(layer.args[1]))
    return reads_padding(window, shape_of(layer.args[0])[1:3])


def channel_ranges(order: Sequence[Expr]) -> dict[Expr, ValueRange]:
    """The ranges of all integer tensors among `order`, which is in post order."""
    ranges: dict[Expr, ValueRange] = {}
    for node in filter(has_channels, order):
        found = None
        if isinstance(node, Call) and node.args and node.args[0] in ranges:
            found = _derived(node, node.operator, [ranges[a] for a in node.args if a in ranges])
        bounds = found or _clamp(node)
        channels = shape_of(node)[-1]
        ranges[node] = ValueRange(*(np.broadcast_to(widen(bound), channels) for bound in bounds))
    return ranges


def _clamp(node: Expr) -> tuple[int, int]:
    op = operator_of(node)
    if hasattr(op, "a_min") and not isinstance(op, tensor.Clip):
        return op.a_min, op.a_max
    return integer_range(dtype_of(node))


def _derived(call: Call, op: Any, operands: list[ValueRange]) -> ValueRange | None:
    source = operands[0]
    if arrays := filter_arrays(call):
        return _filtered(call, source, *arrays)
    match op:
        case integer.IntegerAvgPool2D() if dtype_of(call) != "int32":
            is_small = np.prod(op.pool_size) < 2**15
            return ValueRange(*np.clip(source, op.a_min, op.a_max)) if is_small else None
        case nn.MaxPool2D(layout="NHWC") if always_meets_image(op.window):
            return source
        case tensor.Clip():
            return ValueRange(*(op.reference(bound.astype(dtype_of(call))) for bound in source))
        case integer.IntegerSum() if keeps_last_axis(call):
            count = size_of(call.args[0]) // size_of(call)
            sums = ValueRange(*((bound - op.input_zero_point) * count for bound in source))
            return _stored(op, sums, op.multiplier, op.shift)
        case integer.IntegerAdd() | integer.IntegerMultiply() if len(operands) == 2:
            return _where_constant(call, operands, [])
        case integer.IntegerLookup() if isinstance(call.args[1], Constant):
            return _where_constant(call, [source], [call.args[1].array])
    repeats, rest = divmod(shape_of(call)[-1], len(source.low))
    if isinstance(op, RESHAPES) and not rest:
        return ValueRange(*(np.tile(bound, repeats) for bound in source))
    return None


def keeps_last_axis(total: Call) -> bool:
    rank = len(shape_of(total.args[0]))
    return all(axis % rank != rank - 1 for axis in operator_of(total).axis)


def _where_constant(call: Call, operands: list[ValueRange], tables: list[Array]) -> ValueRange:
    """Of an elementwise operator: one value where all operands have one."""
    points = [each.low.astype(dtype_of(arg)) for each, arg in zip(operands, call.args)]
    values = operator_of(call).reference(*points, *tables).astype(np.int64)
    is_constant = sum(each.high - each.low for each in operands) == 0
    return ValueRange(*(np.where(is_constant, values, bound) for bound in _clamp(call)))


def _filtered(call: Call, source: ValueRange, *arrays: Array) -> ValueRange:
    weights, bias, multiplier, shift = arrays
    op = operator_of(call)
    low, high = (bound - op.input_zero_point for bound in source)
    if is_padded(call):
        low, high = np.minimum(low, 0), np.maximum(high, 0)
    groups, depth = getattr(op, "groups", 1), weights.shape[-1]
    taps = weights.reshape(groups, len(weights) // groups, -1, depth)
    rising, falling = (part(taps, 0).sum(2, dtype=np.int64) for part in (np.maximum, np.minimum))
    low, high = (bound.reshape(groups, 1, depth) for bound in (low, high))
    least = (rising * low + falling * high).sum(-1).ravel()
    most = (rising * high + falling * low).sum(-1).ravel()
    return _stored(op, ValueRange(least + bias, most + bias), multiplier, shift)


def _stored(op: Any, sums: ValueRange, multiplier: Any, shift: Any) -> ValueRange:
    largest = abs(np.array(sums, np.float64)).max(0) * 2.0 ** np.maximum(shift, 0)
    is_ordered = largest + abs(op.output_zero_point) < _NO_WRAP
    scaled = rescale(np.array(sums), multiplier, shift, op.rounding) + op.output_zero_point
    low, high = scaled.clip(op.a_min, op.a_max)
    return ValueRange(np.where(is_ordered, low, op.a_min), np.where(is_ordered, high, op.a_max))
