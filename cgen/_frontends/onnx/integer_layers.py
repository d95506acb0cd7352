"""The integer layer for each operator that computes on quantized tensors."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from cgen._base.dtypes import Array
from cgen._frontends.graph import dtype_of, shape_of
from cgen._frontends.onnx.activations import softmax_rows
from cgen._frontends.onnx.forms import Grid, Pending, Steps, Weights
from cgen._frontends.onnx.layer import Layer
from cgen._frontends.onnx.linear import matrix_product, transposed_window
from cgen._frontends.onnx.normalization import batch_norm_line
from cgen._frontends.onnx.pooling import average_divisors, pool_windows, spatial_axes
from cgen._frontends.onnx.reductions import reduced_axes
from cgen._frontends.onnx.resizing import integer_sums
from cgen._frontends.onnx.weighted import Filters
from cgen._frontends.onnx.windows import Window, on_image, window_of
from cgen._ops.integer.arithmetic import split_factor
from cgen._relay.expr import Constant, Expr

Rule = Callable[[Layer, Expr], Pending | None]
StepsRule = Callable[[Layer, Steps, Expr], Pending | None]

LAYER_RULES: dict[str, Rule] = {}


def rule(*kinds: str) -> Callable[[StepsRule], StepsRule]:
    """Register a rule for operators whose first input is quantized. It also gets their result."""

    def register(function: StepsRule) -> StepsRule:
        def apply(layer: Layer, result: Expr) -> Pending | None:
            data = layer.forms.steps(layer.input(0))
            return function(layer, data, result) if data else None

        LAYER_RULES.update(dict.fromkeys(kinds, apply))
        return function

    return register


def _filters(layer: Layer, weights: Weights | None) -> Filters | None:
    """With input 2 as the bias, which must be the same for all rows."""
    if weights is None or not layer.is_known(2):
        return None
    bias = layer.forms.real(layer.input(2)) if layer.has_input(2) else np.zeros(1)
    return Filters.of(weights, bias) if math.prod(bias.shape[:-1]) == 1 else None


@rule("Conv")
def _conv(layer: Layer, data: Steps, _: Expr) -> Pending | None:
    filters = _filters(layer, layer.forms.weights.get(layer.input(1)))
    if filters is None or filters.steps.ndim > 4:
        return None
    window, groups = window_of(layer, filters.steps.shape[2:]), layer.attribute("group")
    return Pending(lambda grid: filters.convolution(layer.graph, data, grid, window, groups=groups))


@rule("ConvTranspose")
def _conv_transpose(layer: Layer, data: Steps, _: Expr) -> Pending | None:
    weights, groups = layer.forms.weights.get(layer.input(1)), layer.attribute("group")
    if weights is None or weights.steps.ndim > 4:
        return None
    channels, per_group, *taps = shape = weights.steps.shape

    def filters_first(array: Array) -> Array:
        grouped = np.broadcast_to(array, shape).reshape(
            groups, channels // groups, per_group, *taps
        )
        return grouped.swapaxes(1, 2).reshape(groups * per_group, channels // groups, *taps)

    filters = _filters(layer, Weights(filters_first(weights.steps), filters_first(weights.scales)))
    window, extra = transposed_window(layer)
    fields: dict[str, Any] = {"groups": groups, "output_padding": (0, *extra)[-2:]}
    if filters is None:
        return None
    return Pending(
        lambda grid: filters.convolution(
            layer.graph, data, grid, window, "integer.conv2d_transpose", **fields
        )
    )


def _dense(layer: Layer, data: Steps, filters: Filters) -> Pending:
    def with_bias(bias: Array) -> Pending:
        return _dense(layer, data, dataclasses.replace(filters, bias=filters.bias + bias))

    return Pending(lambda grid: filters.dense(layer.graph, data, grid), with_bias)


@rule("Gemm")
def _gemm(layer: Layer, data: Steps, _: Expr) -> Pending | None:
    graph, alpha, beta = layer.graph, layer.attribute("alpha"), layer.attribute("beta")
    if layer.flag("transA"):
        data = dataclasses.replace(data, stored=layer.call("transpose", data.stored, axes=None))
    weights = layer.forms.weights.get(layer.input(1))
    if weights is None:
        other = layer.forms.steps(layer.input(1))
        if other is None or layer.has_input(2) or not alpha > 0:
            return None
        stored = graph.transpose(other.stored, (1, 0)) if layer.flag("transB") else other.stored
        return _batched(layer, data, Steps(stored, other.scale * alpha, other.zero_point))
    scaled = Weights(
        weights.steps * (-1 if alpha < 0 else 1), weights.scales * np.float64(abs(alpha))
    )
    filters = _filters(layer, scaled if layer.flag("transB") else scaled.transposed())
    if filters is None:
        return None
    return _dense(layer, data, dataclasses.replace(filters, bias=filters.bias * beta))


@rule("MatMul")
def _matmul(layer: Layer, data: Steps, _: Expr) -> Pending | None:
    weights = layer.forms.weights.get(layer.input(1))
    if weights and weights.steps.ndim == 2 and (filters := Filters.of(weights.transposed())):
        return _dense(layer, data, filters)
    other = layer.forms.steps(layer.input(1))
    return _batched(layer, data, other) if other else None


def _batched(layer: Layer, left: Steps, right: Steps) -> Pending | None:
    spans = (each.grid.high - each.grid.low for each in (left, right))
    if math.prod(spans) * shape_of(left.stored)[-1] >= 2**31:
        return None

    def store(grid: Grid) -> Expr:
        fields = grid.rescaling(left.scale * right.scale)
        fields["input_zero_points"] = (left.zero_point, right.zero_point)
        return matrix_product(
            layer.graph,
            left.stored,
            right.stored,
            lambda a, b: layer.call("integer.batch_matmul", a, b, **fields),
        )

    return Pending(store)


def _add(layer: Layer, result: Expr) -> Pending | None:
    forms, operands = layer.forms, layer.inputs()
    if len(operands) != 2:
        return None
    first, second = map(forms.steps, operands)
    if first and second:
        return Pending(lambda grid: _sum_of(layer, first, second, grid, layer.kind == "Sub"))
    for sums, bias in (operands, operands[::-1]) if layer.kind != "Sub" else ():
        form = forms.of.get(sums)
        is_bias = layer.graph.is_known(bias) and math.prod(shape_of(bias)[:-1]) == 1
        is_same = shape_of(sums) == shape_of(result)
        if isinstance(form, Pending) and form.with_bias and is_bias and is_same:
            return form.with_bias(forms.real(bias).ravel())
    return None


LAYER_RULES.update(Add=_add, Sub=_add, Sum=_add)


def _sum_of(layer: Layer, first: Steps, second: Steps, grid: Grid, subtract: bool) -> Expr:
    left_shift = 20 if dtype_of(first.stored) == dtype_of(second.stored) == "int8" else 14
    common = 2 * max(first.scale, second.scale)
    multipliers, shifts = zip(*(split_factor(each.scale / common) for each in (first, second)))
    return layer.call(
        "integer.add",
        first.stored,
        second.stored,
        input_zero_points=(first.zero_point, second.zero_point),
        left_shift=left_shift,
        input_multipliers=multipliers,
        input_shifts=shifts,
        subtract=subtract,
        **grid.rescaling(common / 2**left_shift),
    )


def _product_of(layer: Layer, first: Steps, second: Steps, grid: Grid) -> Expr | None:
    reaches = [max(x.grid.high - x.zero_point, x.zero_point - x.grid.low) for x in (first, second)]
    if math.prod(reaches) >= 2**31:
        return None
    fields = grid.rescaling(first.scale * second.scale)
    fields["input_zero_points"] = (first.zero_point, second.zero_point)
    return layer.call("integer.multiply", first.stored, second.stored, **fields)


@rule("Mul")
def _multiply(layer: Layer, data: Steps, _: Expr) -> Pending | None:
    other = layer.forms.steps(layer.input(1))
    return Pending(lambda grid: _product_of(layer, data, other, grid)) if other else None


def _in_16_bits(numbers: Array) -> Steps:
    scale = float(abs(numbers).max()) / 32767 or 1.0
    return Steps(Constant(np.rint(numbers / scale).astype(np.int16)), scale, 0)


@rule("PRelu")
def _prelu(layer: Layer, data: Steps, _: Expr) -> Pending | None:
    if not layer.is_known(1) or not np.isfinite(layer.forms.real(layer.input(1))).all():
        return None
    slope = _in_16_bits(layer.forms.real(layer.input(1)))

    def store(grid: Grid) -> Expr | None:
        below, above = _product_of(layer, data, slope, grid), layer.forms.requantized(data, grid)
        is_negative = layer.call("less", data.stored, data.zero_point)
        return below and layer.call("where", is_negative, below, above)

    return Pending(store)


@rule("BatchNormalization")
def _batch_normalization(layer: Layer, data: Steps, result: Expr) -> Pending | None:
    """A depthwise convolution of one tap."""
    if not all(map(layer.is_known, range(1, 5))):
        return None
    factor, offset = (layer.forms.real(each).ravel() for each in batch_norm_line(layer))
    batch, channels, *sizes = shape_of(result)
    steps = np.sign(np.nan_to_num(factor)).astype(np.int64).reshape(-1, 1, 1, 1) * 127
    scales = np.where(factor == 0, 1, abs(factor)) / 127
    filters = Filters.of(Weights(steps, scales.reshape(steps.shape)), offset)
    if filters is None:
        return None
    shape = (batch, channels, *(sizes if len(sizes) == 2 else (1, math.prod(sizes))))
    image = dataclasses.replace(data, stored=layer.graph.reshape(data.stored, shape))
    window = Window((1, 1), (1, 1), (1, 1), (0, 0), (0, 0))

    def store(grid: Grid) -> Expr | None:
        scaled = filters.convolution(layer.graph, image, grid, window, groups=channels)
        return scaled and layer.graph.reshape(scaled, shape_of(result))

    return Pending(store)


def _total(layer: Layer, data: Steps, axes: tuple[int, ...], divisor: int, result: Expr) -> Pending:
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
def _reduction(layer: Layer, data: Steps, result: Expr) -> Pending | None:
    axes = spatial_axes(layer) if layer.kind == "GlobalAveragePool" else reduced_axes(layer)
    count = math.prod(shape_of(data.stored)[axis] for axis in axes)
    return _total(layer, data, axes, 1 if layer.kind == "ReduceSum" else max(count, 1), result)


@rule("AveragePool")
def _average_pool(layer: Layer, data: Steps, result: Expr) -> Pending | None:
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
        if dtype_of(data.stored) != "int8":
            return None
        fine = Grid.of("int16", data.scale / 128)
        means = filters.convolution(graph, data, fine, window, groups=channels)
        corrections = _in_16_bits(taps / divisors)
        return means and _product_of(layer, Steps(means, fine.scale, 0), corrections, grid)

    return Pending(store)


@rule("Resize", "Upsample")
def _resize(layer: Layer, data: Steps, _: Expr) -> Pending | None:
    sums = integer_sums(layer, data.stored)
    if sums is None:
        return None
    total, unit = sums
    steps = Steps(total, data.scale / unit, data.zero_point * unit)
    return Pending(lambda grid: layer.forms.requantized(steps, grid))


@rule("Softmax")
def _softmax(layer: Layer, data: Steps, result: Expr) -> Pending | None:
    if dtype_of(data.stored) != "int8" or not 2**-26 < data.scale < 31:
        return None
    graph = layer.graph
    rows, axis = softmax_rows(layer, data.stored)
    order = list(range(len(shape_of(rows))))
    order[axis], order[-1] = order[-1], order[axis]
    multiplier, shift = split_factor(data.scale * 2**26)

    def store(grid: Grid) -> Expr:
        whole = Grid.of("int8", 2**-8, -128)
        whole = whole if grid == whole else Grid.of("int16", 2**-16, -32768)
        fields = {"multiplier": multiplier, "shift": shift, "out_dtype": whole.dtype}
        shares = layer.call("integer.softmax", graph.transpose(rows, order), **fields)
        if grid != whole:
            shares = layer.forms.requantized(Steps(shares, whole.scale, whole.zero_point), grid)
        return graph.reshape(graph.transpose(shares, order), shape_of(result))

    return Pending(store)
