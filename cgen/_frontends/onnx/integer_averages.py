"""Integer layers that weigh elements against their neighbours: sums, pools, Resize and Softmax."""

from __future__ import annotations

import dataclasses
import math
from typing import Any

import numpy as np

from cgen._frontends.graph import dtype_of, shape_of
from cgen._frontends.onnx.activations import softmax_rows
from cgen._frontends.onnx.forms import Grid, Pending, Steps
from cgen._frontends.onnx.integer_arithmetic import in_16_bits, product_of
from cgen._frontends.onnx.integer_rules import rule
from cgen._frontends.onnx.layer import OnnxLayer
from cgen._frontends.onnx.pooling import average_divisors, pool_windows, spatial_axes
from cgen._frontends.onnx.reductions import reduced_axes
from cgen._frontends.onnx.resizing import integer_sums
from cgen._frontends.onnx.weighted import Filters
from cgen._frontends.onnx.windows import on_image
from cgen._ir.ops.integer.arithmetic import split_factor
from cgen._ir.relay.expr import Expr


def _total(
    layer: OnnxLayer, data: Steps, axes: tuple[int, ...], divisor: int, result: Expr
) -> Pending:
    graph, shape = layer.graph, shape_of(data.stored)

    def store(grid: Grid) -> Expr | None:
        if math.prod(shape[axis] for axis in axes) * (data.grid.high - data.grid.low) >= 2**31:
            return None
        fields = {"input_zero_point": data.zero_point, **grid.rescaling(data.scale / divisor)}

        def summed(value: Expr, along: tuple[int, ...]) -> Expr:
            return layer.call("integer.sum", value, axis=along, keepdims=True, **fields)

        if len(shape) == 4 and sorted(axes) == [2, 3]:
            sums = on_image(graph, data.stored, lambda image: summed(image, (1, 2)))
        else:
            sums = summed(data.stored, axes)
        return graph.reshape(sums, shape_of(result))

    return Pending(store)


@rule("GlobalAveragePool", "ReduceMean", "ReduceSum")
def _reduction(layer: OnnxLayer, data: Steps, result: Expr) -> Pending | None:
    axes = spatial_axes(layer) if layer.kind == "GlobalAveragePool" else reduced_axes(layer)
    count = math.prod(shape_of(data.stored)[axis] for axis in axes)
    return _total(layer, data, axes, 1 if layer.kind == "ReduceSum" else max(count, 1), result)


@rule("AveragePool")
def _average_pool(layer: OnnxLayer, data: Steps, result: Expr) -> Pending | None:
    graph, (_, window) = layer.graph, pool_windows(layer)
    _, channels, *sizes = shape_of(data.stored)
    taps, is_padded = math.prod(window.kernel), any(window.padding)
    if window.kernel == tuple(sizes) == window.spans and not is_padded:
        return _total(layer, data, spatial_axes(layer), taps, result)
    divisors = average_divisors(layer, result)
    if len(sizes) == 3 or not divisors.all():
        return None
    counts_inside = not (is_padded and layer.flag("count_include_pad"))
    is_plain = window.kernel == window.spans and max(window.padding) < min(window.kernel)
    layer.budget.count_table(channels, *window.kernel)
    ones = np.ones((channels, 1, *window.kernel), np.int64)
    filters = Filters(ones, np.full(channels, 1 / taps), np.zeros(channels))

    def store(grid: Grid) -> Expr | None:
        is_same = (grid.dtype, grid.scale, grid.zero_point) == dataclasses.astuple(data.grid)[:3]
        if is_same and is_plain and counts_inside:
            planar = window.planar()
            fields: dict[str, Any] = {"pool_size": planar.kernel, "strides": planar.strides}
            fields |= {"padding": planar.padding, "a_min": grid.low, "a_max": grid.high}
            return on_image(
                graph, data.stored, lambda x: graph.call("integer.avg_pool2d", x, **fields)
            )
        if np.all(divisors == taps):
            return filters.convolution(graph, data, grid, window, groups=channels)
        fine, corrections = Grid.of("int16", data.scale / 128), in_16_bits(taps / divisors)
        # Both factors of the product are rounded.
        if dtype_of(data.stored) != "int8" or not grid.hides(fine.scale * taps / divisors):
            return None
        means = filters.convolution(graph, data, fine, window, groups=channels)
        return means and product_of(layer, Steps(means, fine.scale, 0), corrections, grid)

    return Pending(store)


@rule("Resize", "Upsample")
def _resize(layer: OnnxLayer, data: Steps, _: Expr) -> Pending | None:
    sums = integer_sums(layer, data.stored)
    if sums is None:
        return None
    steps = Steps(sums.total, data.scale / sums.unit, data.zero_point * sums.unit)
    error = sums.error * data.scale
    return Pending(lambda grid: layer.forms.requantized(steps, grid) if grid.hides(error) else None)


@rule("Softmax")
def _softmax(layer: OnnxLayer, data: Steps, result: Expr) -> Pending | None:
    if dtype_of(data.stored) != "int8" or not 2**-26 < data.scale < 31:
        return None
    graph = layer.graph
    rows, axis = softmax_rows(layer, data.stored)
    length, order = shape_of(rows)[axis], list(range(len(shape_of(rows))))
    order[axis], order[-1] = order[-1], order[axis]
    multiplier, shift = split_factor(data.scale * 2**26)

    def store(grid: Grid) -> Expr | None:
        # Shares have 16 fractional bits, and their denominator has 12 whole and 19 fractional.
        largest = min((grid.high - grid.zero_point) * grid.scale, 1)
        if not grid.hides(max(2**-17, largest * length * 2**-20)) or length >= 2**12:
            return None
        whole = Grid.of("int8", 2**-8, -128)
        whole = whole if grid == whole else Grid.of("int16", 2**-16, -32768)
        fields = {"multiplier": multiplier, "shift": shift, "out_dtype": whole.dtype}
        shares = layer.call("integer.softmax", graph.transpose(rows, order), **fields)
        if grid != whole:
            shares = layer.forms.requantized(Steps(shares, whole.scale, whole.zero_point), grid)
        return graph.reshape(graph.transpose(shares, order), shape_of(result))

    return Pending(store)
