"""Rules for what weighs elements against others: sums, pools, resizing and softmax."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from cgen._base import limits
from cgen._base.dtypes import Array
from cgen._ir.ops import nn, tensor
from cgen._ir.ops.integer.arithmetic import split_factor
from cgen._ir.relay.expr import Call, Expr
from cgen._lowering.passes.building import (
    altered,
    always_meets_image,
    call_of,
    operator_of,
    padding_of,
    rank_of,
    relaid,
    reshaped,
    shape_of,
    transposed,
)
from cgen._lowering.passes.layouts.channels_last import pool_one_row
from cgen._lowering.passes.quantized import words
from cgen._lowering.passes.quantized.elementwise import product_of, with_rank
from cgen._lowering.passes.quantized.graph import GridRequest, QuantizedGraph, stores
from cgen._lowering.passes.quantized.grids import Grid, QuantizedTensor, emit, in_16_bits
from cgen._lowering.passes.quantized.picking import pool_channels_last
from cgen._lowering.passes.quantized.weighted import depthwise
from cgen._lowering.passes.rewriting import Graph

# The bits of all axes' interpolation weights together. The sums then fit 32 bits.
_WEIGHT_BITS = {"int8": 22, "int16": 14}
# Where `integer.softmax` can put its results.
BYTE_SHARES, WORD_SHARES = Grid.of("int8", 2**-8, -128), Grid.of("int16", 2**-16, -32768)


@stores(tensor.Sum, tensor.Mean, nn.GlobalAvgPool2D)
def store_total(call: Call, op: Any, request: GridRequest, graph: QuantizedGraph) -> Expr | None:
    if not (data := graph.quantized.get(call.args[0])):
        return None
    (stored, grid), rank = data, rank_of(data.stored)
    is_pool = isinstance(op, nn.GlobalAvgPool2D)
    axes = tuple(sorted(map(op.layout.index, "HW") if is_pool else op.reduced_axes(rank)))
    count = math.prod(shape_of(stored)[axis] for axis in axes)
    if not 0 < count * (grid.high - grid.low) < 2**31:
        return None
    if (rank, axes) == (4, (2, 3)):
        stored, axes = relaid(stored, "NCHW", "NHWC"), (1, 2)
    fields = request.grid.rescaling(grid.scale / (1 if isinstance(op, tensor.Sum) else count))
    fields |= {"axis": axes, "keepdims": True, "input_zero_point": grid.zero_point}
    sums = emit("integer.sum", stored, **fields)
    sums = sums if stored is data.stored else relaid(sums, "NHWC", "NCHW")
    return reshaped(sums, shape_of(call))


@stores(nn.AvgPool1D, nn.AvgPool2D, nn.AvgPool3D)
def store_whole_window(
    call: Call, op: Any, request: GridRequest, graph: QuantizedGraph
) -> Expr | None:
    sizes = tuple(shape_of(call.args[0])[axis] for axis in op.axes)
    if op.pool_size != sizes or any(op.padding) or set(op.dilation) != {1} or op.ceil_mode:
        return None
    return graph.store(emit("mean", call.args[0], axis=op.axes, keepdims=True), request.grid)


@stores(nn.AvgPool1D, nn.AvgPool2D, takes_affine=True)
def store_average(call: Call, op: Any, request: GridRequest, graph: QuantizedGraph) -> Expr | None:
    data, (grid, affine) = graph.quantized.get(call.args[0]), request
    if not data or op.ceil_mode or affine.offset.any():
        return None
    if op.layout != "NHWC":
        planar = pool_channels_last(call) or pool_one_row.rewrite(call, op, graph)
        return planar and graph.store(planar, *request)
    (_, *sizes, channels), taps = shape_of(data.stored), math.prod(op.pool_size)
    window = {"strides": op.strides, "padding": padding_of(op.window)}
    is_padded, is_dense = any(op.padding), set(op.dilation) == {1}
    if affine.is_identity and is_dense and not (is_padded and op.count_include_pad):
        is_same = Grid.of(grid.dtype, grid.scale, grid.zero_point) == data.grid
        if is_same and always_meets_image(op.window):
            window |= {"pool_size": op.pool_size, "a_min": grid.low, "a_max": grid.high}
            return emit("integer.avg_pool2d", data.stored, **window)
    if channels * max(taps, math.prod(sizes)) > limits.TABLE_ENTRIES:
        return None
    # What remains is a convolution, which counts the padding, and a correction where that is wrong.
    ones, factors = np.ones(op.pool_size, np.int8), affine.gain
    means = depthwise(call.args[0], ones, 1 / taps, "NHWC", dilation=op.dilation, **window)
    if is_padded and not op.count_include_pad:
        image = np.ones((1, *sizes, 1), np.float32)
        inside = graph.value(altered(call, image, count_include_pad=True))
        if inside is None:
            return None
        factors = factors / inside
    if np.all(factors == 1):
        return graph.store(means, grid)
    fine = Grid.of("int16", data.grid.scale / 128)
    # Both factors of the product are rounded.
    if data.grid.dtype != "int8" or not grid.hides(fine.scale * abs(factors)):
        return None
    stored = graph.store(means, fine)
    return stored and product_of(
        "integer.multiply", QuantizedTensor(stored, fine), in_16_bits(factors), grid
    )


class _Blend(NamedTuple):
    """Interpolation along one axis: `sum(take(x, positions) * weights, axis)`."""

    total: Call
    taps: Call
    weights: Array
    axis: int


def _blend(node: Expr, graph: Graph) -> _Blend | None:
    total = call_of(node, tensor.Sum)
    terms = total and call_of(total.args[0], tensor.Multiply)
    taps = terms and call_of(terms.args[0], tensor.Take)
    if not (total and terms and taps) or (weights := graph.value(terms.args[1])) is None:
        return None
    weights = with_rank(weights.astype(np.float64), rank_of(terms))
    axes = operator_of(total).reduced_axes(weights.ndim)
    if len(axes) != 1 or weights.shape[axes[0]] != shape_of(terms)[axes[0]]:
        return None
    adds_up_to_one = np.all(abs(weights.sum(axes) - 1) < 2**-21)
    return _Blend(total, taps, weights, axes[0]) if adds_up_to_one else None


def blends(node: Expr, graph: Graph) -> list[_Blend]:
    """The one or two interpolations that end in the node, if any do."""
    last = _blend(node, graph)
    return [each for each in (last and _blend(last.taps.args[0], graph), last) if each]


@stores(tensor.Sum)
def store_resized(call: Call, _: Any, request: GridRequest, graph: QuantizedGraph) -> Expr | None:
    """Interpolation along one or two axes."""
    stages = blends(call, graph)
    if not stages or not (data := graph.quantized.get(stages[0].taps.args[0])):
        return None
    unit = 1 << _WEIGHT_BITS[data.grid.dtype] // len(stages)
    gain = math.prod(abs(each.weights).sum(each.axis).max() for each in stages)
    roundings = sum(each.weights.shape[each.axis] - 1 for each in stages)
    if not gain < 2:
        return None
    if not request.grid.hides(
        roundings * (data.grid.high - data.grid.low) / (2 * unit) * data.grid.scale
    ):
        return None
    sums = data.stored
    for total, taps, weights, axis in stages:
        # Rounding the running sums keeps each output's weights adding up to the unit.
        running = weights.cumsum(axis) / weights.sum(axis, keepdims=True)
        whole = np.diff(np.rint(running * unit), axis=axis, prepend=0).astype(np.int32)
        wide = emit("cast", altered(taps, sums), dtype="int32")
        sums = altered(total, emit("multiply", wide, whole))
    unit **= len(stages)
    fine = Grid.of("int32", data.grid.scale / unit, data.grid.zero_point * unit)
    return QuantizedTensor(sums, fine).requantized(request.grid)


@stores(nn.Softmax)
def store_softmax(call: Call, op: Any, request: GridRequest, graph: QuantizedGraph) -> Expr | None:
    if not (data := graph.quantized.get(call.args[0])):
        return None
    order = list(range(rank_of(call)))
    order[op.axis], order[-1] = order[-1], order[op.axis]
    rows = data._replace(stored=transposed(data.stored, order))
    softmax = _shares_of_bytes if data.grid.dtype == "int8" else _shares_of_words
    shares = softmax(rows, request.grid)
    return shares and transposed(shares.on(request.grid), order)


def _shares_of_bytes(rows: QuantizedTensor, grid: Grid) -> QuantizedTensor | None:
    # Shares have 16 fractional bits, and their denominator has 12 whole and 19 fractional.
    length, largest = shape_of(rows.stored)[-1], min((grid.high - grid.zero_point) * grid.scale, 1)
    if not 2**-26 < rows.grid.scale < 31 or length >= 2**12:
        return None
    if not grid.hides(max(2**-17, largest * length * 2**-20)):
        return None
    native = grid if grid == BYTE_SHARES else WORD_SHARES
    multiplier, shift = split_factor(rows.grid.scale * 2**26)
    fields = {"multiplier": multiplier, "shift": shift, "out_dtype": native.dtype}
    return QuantizedTensor(emit("integer.softmax", rows.stored, **fields), native)


def _shares_of_words(rows: QuantizedTensor, grid: Grid) -> QuantizedTensor | None:
    # With more, the sum of a row's powers or an exponent would overflow.
    if not grid.is_approximate or shape_of(rows.stored)[-1] >= 2**16 or rows.grid.scale > 2:
        return None
    return QuantizedTensor(words.softmax(emit, rows.stored, rows.grid.scale), words.FRACTIONS)


RULES = (store_total, store_whole_window, store_average, store_resized, store_softmax)
