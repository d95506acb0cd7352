"""Averages of narrow integers, which Relay takes in int32, become `integer.avg_pool2d`."""

from __future__ import annotations

import math
from typing import Any

from cgen._base.dtypes import integer_range
from cgen._ir.ops import integer, nn, qnn, tensor
from cgen._ir.ops.integer.output import NARROW
from cgen._ir.relay.expr import Call, Expr
from cgen._ir.relay.operator import Ints
from cgen._lowering.passes.building import (
    always_meets_image,
    build,
    call_of,
    dtype_of,
    padding_of,
    reshaped,
    shape_of,
)
from cgen._lowering.passes.integers.sums import holds
from cgen._lowering.passes.rewriting import Graph, rule


def _narrow_source(call: Call, terms: int) -> Expr | None:
    """What the operand is widened from, if the sum of so many of its elements cannot wrap."""
    cast = call_of(call.args[0], tensor.Cast)
    if cast is None or dtype_of(cast) not in ("int16", "int32"):
        return None
    dtype = dtype_of(cast.args[0])
    fits = dtype in NARROW and holds(dtype_of(cast), *(terms * n for n in integer_range(dtype)))
    return cast.args[0] if fits else None


def _average(image: Expr, pool_size: Ints, **window: Any) -> Call:
    low, high = integer_range(dtype_of(image))
    attributes = {"division": "truncate", "a_min": low, "a_max": high, **window}
    return build(integer.IntegerAvgPool2D(pool_size=pool_size, **attributes), image)


@rule(nn.AvgPool2D)
def lower_average_pool(call: Call, op: nn.AvgPool2D, graph: Graph) -> Expr | None:
    source, padding = _narrow_source(call, math.prod(op.pool_size)), padding_of(op.window)
    if source is None or op.layout != "NHWC" or set(op.dilation) != {1}:
        return None
    if not always_meets_image(op.window) or (op.count_include_pad and any(op.padding)):
        return None
    means = _average(source, op.pool_size, strides=op.strides, padding=padding)
    return build(tensor.Cast(dtype=dtype_of(call)), means)


@rule(tensor.Mean)
def lower_mean(call: Call, op: tensor.Mean, graph: Graph) -> Expr | None:
    shape = shape_of(call.args[0])
    if len(shape) != 4 or op.reduced_axes(4) != (1, 2):
        return None
    source = _narrow_source(call, shape[1] * shape[2])
    means = source and build(tensor.Cast(dtype=dtype_of(call)), _average(source, shape[1:3]))
    return means and reshaped(means, shape_of(call))


@rule(qnn.QnnAvgPool2D)
def expand_quantized_pool(call: Call, op: qnn.QnnAvgPool2D, graph: Graph) -> Expr | None:
    """With the same quantization on both sides it is a plain average, which cannot saturate."""
    numbers = [graph.number(arg) for arg in call.args[1:]]
    if None in numbers or numbers[:2] != numbers[2:] or dtype_of(call) not in NARROW:
        return None
    means = build(op.plain, build(tensor.Cast(dtype="int32"), call.args[0]))
    return build(tensor.Cast(dtype=dtype_of(call)), means)


RULES = (lower_average_pool, lower_mean, expand_quantized_pool)
