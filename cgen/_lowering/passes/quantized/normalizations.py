"""Normalizations by the statistics of int8 data, in integers.

For a row of `n` stored values with the sum `s`, the normalized value is `(n * x - s) / sqrt(v)`,
where `v = n * sum(x * x) - s * s` plus epsilon in those units. Only the rows' numbers need 64 bits.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from cgen._ir.ops import tensor
from cgen._ir.relay.expr import Call, Expr
from cgen._lowering.passes.algebra import clipped
from cgen._lowering.passes.building import call_of, operator_of, rank_of, shape_of
from cgen._lowering.passes.quantized.graph import GridRequest, QuantizedGraph, stores
from cgen._lowering.passes.quantized.grids import emit

# The fractional bits of the deviation, of its inverse, and of a normalized value.
_ROOT_BITS, _INVERSE_BITS, _NORMAL_BITS = 6, 40, 16
# With more, a row's sum of squares or its variance with those bits would overflow.
_LONGEST_ROW = 1 << 16


def _cast(node: Expr, dtype: str) -> Expr:
    return emit("cast", node, dtype=dtype)


def _normalized(stored: Expr, axes: tuple[int, ...], count: int, epsilon: int) -> Expr:
    """In int64, with `_NORMAL_BITS` fractional bits."""
    x = _cast(stored, "int32")
    total, squares = (emit("sum", t, axis=axes, keepdims=True) for t in (x, emit("multiply", x, x)))
    wide, spread = _cast(total, "int64"), emit("multiply", _cast(squares, "int64"), count)
    variance = emit("subtract", spread, emit("multiply", wide, wide))
    fine = emit("add", emit("left_shift", variance, 2 * _ROOT_BITS), epsilon)
    inverse = emit("divide", 1 << _INVERSE_BITS + _ROOT_BITS, emit("onnx.integer_sqrt", fine))
    centered = _cast(emit("subtract", emit("multiply", x, count), total), "int64")
    return emit("right_shift", emit("multiply", centered, inverse), _INVERSE_BITS - _NORMAL_BITS)


def _scaled(normal: Expr, request: GridRequest) -> Expr | None:
    """The gain gets as many fractional bits as fit 32."""
    grid, (gain, offset) = request
    bits = min(30 - math.frexp(abs(gain).max() / grid.scale)[1], 24)
    shift = bits + _NORMAL_BITS
    offsets = np.asarray(np.rint((offset / grid.scale + grid.zero_point + 0.5) * 2.0**shift))
    factors = np.asarray(np.rint(gain / grid.scale * 2.0**bits))
    if bits < 16 or not np.all(abs(factors) < 2**31) or not np.all(abs(offsets) < 2**61):
        return None
    product = emit("multiply", normal, factors.astype(np.int64))
    steps = emit("right_shift", emit("add", product, offsets.astype(np.int64)), shift)
    return _cast(clipped(_cast(steps, "int32"), grid.low, grid.high), grid.dtype)


@stores(tensor.Multiply, takes_affine=True)
def store_normalized(
    call: Call, _: Any, request: GridRequest, graph: QuantizedGraph
) -> Expr | None:
    """Takes `c * rsqrt(mean(c * c) + epsilon)`, where `c = x - mean(x)`."""
    centered, root = call_of(call.args[0], tensor.Subtract), call_of(call.args[1], tensor.Rsqrt)
    mean = centered and call_of(centered.args[1], tensor.Mean)
    total = root and call_of(root.args[0], tensor.Add)
    variance = total and call_of(total.args[0], tensor.Mean)
    square = variance and call_of(variance.args[0], tensor.Multiply)
    if not (centered and mean and total and variance and square):
        return None
    op, data, epsilon = (
        operator_of(mean),
        graph.quantized.get(mean.args[0]),
        graph.number(total.args[1]),
    )
    is_match = square.args == (centered, centered) and mean.args[0] is centered.args[0]
    if not (is_match and op == variance.operator and op.keepdims and data) or epsilon is None:
        return None
    axes = op.reduced_axes(rank_of(centered))
    count = math.prod(shape_of(centered)[axis] for axis in axes)
    epsilon *= (count / data.grid.scale) ** 2 * 4**_ROOT_BITS
    if data.grid.dtype != "int8" or count > _LONGEST_ROW or not 0 <= epsilon < 2**60:
        return None
    return _scaled(_normalized(data.stored, axes, count, max(round(epsilon), 1)), request)
