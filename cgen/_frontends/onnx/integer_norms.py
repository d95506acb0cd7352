"""Normalizations by the statistics of int8 data, in integers.

For a row of `n` stored values with the sum `s`, the normalized value is `(n * x - s) / sqrt(v)`,
where `v = n * sum(x * x) - s * s` plus epsilon in those units. Only the rows' numbers need 64 bits.
"""

from __future__ import annotations

import math

import numpy as np

from cgen._base.dtypes import Array
from cgen._frontends.graph import dtype_of, shape_of
from cgen._frontends.onnx.forms import Grid, Pending, Steps, fits
from cgen._frontends.onnx.integer_rules import rule
from cgen._frontends.onnx.layer import OnnxLayer
from cgen._ir.relay.expr import Expr

# The fractional bits of the deviation, of its inverse, and of a normalized value.
_ROOT_BITS, _INVERSE_BITS, _NORMAL_BITS = 6, 40, 16
# With more, a row's sum of squares or its variance with those bits would overflow.
_LONGEST_ROW = 1 << 16


def _normalized(layer: OnnxLayer, data: Steps, axes: tuple[int, ...]) -> Expr | None:
    """In int64, with `_NORMAL_BITS` fractional bits."""
    graph, call = layer.graph, layer.call
    count = math.prod(shape_of(data.stored)[axis] for axis in axes)
    epsilon = layer.attribute("epsilon") * (count / data.scale) ** 2 * 4**_ROOT_BITS
    if dtype_of(data.stored) != "int8" or count > _LONGEST_ROW or not 0 <= epsilon < 2**60:
        return None
    x = graph.cast(data.stored, "int32")
    total, squares = (
        call("sum", terms, axis=axes, keepdims=True) for terms in (x, call("multiply", x, x))
    )
    wide = graph.cast(total, "int64")
    spread = call("multiply", graph.cast(squares, "int64"), count)
    variance = call(
        "left_shift", call("subtract", spread, call("multiply", wide, wide)), 2 * _ROOT_BITS
    )
    root = call("onnx.integer_sqrt", call("add", variance, max(round(epsilon), 1)))
    inverse = call("divide", 1 << _INVERSE_BITS + _ROOT_BITS, root)
    centered = graph.cast(call("subtract", call("multiply", x, count), total), "int64")
    return call("right_shift", call("multiply", centered, inverse), _INVERSE_BITS - _NORMAL_BITS)


def _scaled(
    layer: OnnxLayer, normal: Expr | None, gain: Array, bias: Array, grid: Grid
) -> Expr | None:
    """`normal * gain + bias` on the grid. The gain has as many fractional bits as fit 32."""
    graph, call = layer.graph, layer.call
    bits = min(30 - math.frexp(abs(gain).max() / grid.scale)[1], 24)
    shift = bits + _NORMAL_BITS
    offsets = np.rint((bias / grid.scale + grid.zero_point + 0.5) * 2.0**shift)
    factors = np.rint(gain / grid.scale * 2.0**bits)
    is_held = bits >= 16 and fits(factors, "int32") and np.all(abs(offsets) < 2**61)
    if normal is None or not is_held:
        return None
    product = call("multiply", normal, factors.astype(np.int64))
    steps = call("right_shift", call("add", product, offsets.astype(np.int64)), shift)
    return graph.cast(graph.clip(graph.cast(steps, "int32"), grid.low, grid.high), grid.dtype)


@rule("LayerNormalization", "InstanceNormalization")
def _normalization(layer: OnnxLayer, data: Steps, result: Expr) -> Pending | None:
    if not layer.is_known(1) or not layer.is_known(2):
        return None
    rank, gain = len(shape_of(result)), layer.forms.real(layer.input(1))
    bias = layer.forms.real(layer.input(2)) if layer.has_input(2) else np.zeros(1)
    if layer.kind == "InstanceNormalization":
        gain, bias = (vector.reshape(-1, *[1] * (rank - 2)) for vector in (gain, bias))
    axes = tuple(range(layer.axis() if layer.kind == "LayerNormalization" else 2, rank))
    return Pending(lambda grid: _scaled(layer, _normalized(layer, data, axes), gain, bias, grid))
