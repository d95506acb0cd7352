"""Rules for convolutions and matrix products. A requested gain and offset join their constants."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from cgen._base.dtypes import Array
from cgen._ir.ops import integer, nn
from cgen._ir.ops.integer.arithmetic import split_factor
from cgen._ir.relay.expr import Call, Expr
from cgen._ir.relay.operator import Operator
from cgen._lowering.passes.building import (
    build,
    rank_of,
    relaid,
    reshaped,
    shape_of,
    transposed,
    varies_only_along,
)
from cgen._lowering.passes.integers.products import integer_convolution
from cgen._lowering.passes.integers.sums import holds, narrowest
from cgen._lowering.passes.layouts.channels_last import convolve_one_row
from cgen._lowering.passes.quantized.elementwise import product_of, with_rank
from cgen._lowering.passes.quantized.graph import GridRequest, QuantizedGraph, stores
from cgen._lowering.passes.quantized.grids import Affine, QuantizedTensor, emit
from cgen._lowering.passes.weights import Hybrid, quantized_weights

# A filter that can move its output by less than this part of a step gives its bias alone.
_FAINT = 2.0**-6
# The multiplier of a smaller factor can be 0.
_SMALLEST_FACTOR = 2.0**-31


def _layer(
    kind: Any,
    data: QuantizedTensor,
    filters: Hybrid,
    request: GridRequest,
    axis: int,
    **geometry: Any,
) -> Expr | None:
    """None unless integers hold its sums finely enough. `axis` is the request's for the filters."""
    grid, count, rank = request.grid, len(filters.stored), rank_of(data.stored)
    scales = filters.scales.reshape(count, -1)
    if not all(varies_only_along(each.shape, axis, rank) for each in request.affine):
        return None
    if not np.all((scales == scales[:, :1]) & (scales > 0)):
        return None
    gain, offset = (np.resize(each, count) for each in request.affine)
    scales = scales[:, 0] * np.where(gain == 0, 1, abs(gain)) * data.grid.scale
    weights = filters.stored.reshape(count, -1) * np.sign(gain).astype(np.int32)[:, None]
    products = abs(weights).sum(axis=1) * float(data.grid.reach)
    # Counted in the tiny steps of a faint filter, its bias would be beyond any integer.
    is_faint = (products * scales < _FAINT * grid.scale) & (offset != 0)
    weights[is_faint], scales[is_faint] = 0, _FAINT * grid.scale
    bias, factors = np.rint(offset / scales), scales / grid.scale
    bounds, weights = products + abs(bias), narrowest(weights).reshape(filters.stored.shape)
    if weights.itemsize > 2 or not np.all((bounds < 2**47) & (factors < 2**13)):
        return None
    lost = np.where(factors < _SMALLEST_FACTOR, bounds * scales, 0)
    if not grid.hides(lost + abs(bias * scales - offset)):
        return None
    is_narrow = holds("int32", bounds.max())
    fields = {**grid.attributes, "rounding": "upward" if is_narrow else "wide", **geometry}
    op = kind(input_zero_point=data.grid.zero_point, **fields)
    multipliers, shifts = np.array([*map(split_factor, factors)], np.int32).T
    bias = bias.astype(np.int32 if is_narrow else np.int64)
    return build(op, data.stored, weights, bias, multipliers, shifts)


@stores(nn.Conv2D, nn.Conv2DTranspose, takes_affine=True)
def store_convolution(
    call: Call, op: Any, request: GridRequest, graph: QuantizedGraph
) -> Expr | None:
    data, weights = graph.quantized.get(call.args[0]), quantized_weights(call.args[1], graph)
    if not (data and weights):
        return None
    kind, geometry, filters_of = integer_convolution(call, op)
    image = data._replace(stored=relaid(data.stored, op.data_layout, "NHWC"))
    filters, axis = Hybrid(*map(filters_of, weights)), op.result_layout.index("C")
    layer = _layer(kind, image, filters, request, axis, **geometry)
    return layer and relaid(layer, "NHWC", op.result_layout)


@stores(nn.Conv1D, nn.Conv1DTranspose, takes_affine=True)
def store_one_row(call: Call, op: Any, request: GridRequest, graph: QuantizedGraph) -> Expr | None:
    planar = convolve_one_row.rewrite(call, op, graph)
    return planar and graph.store(planar, *request)


@stores(nn.Dense, takes_affine=True)
def store_dense(call: Call, _: Any, request: GridRequest, graph: QuantizedGraph) -> Expr | None:
    data, weights = graph.quantized.get(call.args[0]), quantized_weights(call.args[1], graph)
    if data and weights and (layer := _layer(integer.IntegerDense, data, weights, request, -1)):
        return layer
    stacks = (reshaped(arg, (1, -1, shape_of(arg)[-1])) for arg in call.args)
    product = reshaped(emit("nn.batch_matmul", *stacks, transpose_b=True), shape_of(call))
    return graph.store(product, *request)


@stores(nn.BatchMatmul, takes_affine=True)
def store_matmul(call: Call, op: Any, request: GridRequest, graph: QuantizedGraph) -> Expr | None:
    (first, second), (gain, offset) = map(graph.quantized.get, call.args), request.affine
    if not (first and second) or offset.any() or gain.size > 1 or not 0 < gain.item() < math.inf:
        return None
    if op.transpose_a:
        first = first._replace(stored=transposed(first.stored, (0, 2, 1)))
    if not op.transpose_b:
        second = second._replace(stored=transposed(second.stored, (0, 2, 1)))
    depth = shape_of(first.stored)[-1]
    return product_of("integer.batch_matmul", first, second, request.grid, gain.item(), depth)


def depthwise(data: Expr, taps: Array, scale: float, layout: str, **window: Any) -> Expr:
    """The float convolution of each channel with the same quantized taps."""
    channels = shape_of(data)[layout.index("C")]
    stored = np.broadcast_to(taps, (channels, 1, *taps.shape))
    weights = Hybrid(stored, np.full((1, 1, 1, 1), scale, np.float32)).spelled()
    return emit("nn.conv2d", data, weights, groups=channels, data_layout=layout, **window)


@stores(Operator, takes_affine=True)
def scale_channels(call: Call, _: Any, request: GridRequest, graph: QuantizedGraph) -> Expr | None:
    """A gain and an offset for each channel, as of batch normalization, are a filter of one tap."""
    if call not in graph.quantized or not (shape := shape_of(call)):
        return None
    axis = int(np.argmax(with_rank(np.add(*request.affine), len(shape)).shape))
    if not all(varies_only_along(each.shape, axis, len(shape)) for each in request.affine):
        return None
    sizes = shape[axis + 1 :] if len(shape) == axis + 3 else (1, math.prod(shape[axis + 1 :]))
    image = reshaped(call, (math.prod(shape[:axis]), shape[axis], *sizes))
    copy = depthwise(image, np.full((1, 1), 127, np.int8), 1 / 127, "NCHW")
    affine = Affine(*(each.reshape(-1, 1, 1) for each in request.affine))
    stored = graph.store(copy, request.grid, affine)
    return stored and reshaped(stored, shape)


RULES = (store_convolution, store_one_row, store_dense, store_matmul, scale_channels)
