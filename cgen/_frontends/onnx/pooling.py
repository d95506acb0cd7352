"""Maxima, averages and norms over a sliding window or a whole image."""

from __future__ import annotations

import dataclasses
import math

import numpy as np

from cgen._base.dtypes import Array, is_float
from cgen._base.numbers import ceil_div
from cgen._frontends.graph import dtype_of, shape_of
from cgen._frontends.onnx.layer import OnnxLayer, converts
from cgen._frontends.onnx.tensors import require_size
from cgen._frontends.onnx.windows import (
    OnnxWindow,
    channels_first,
    channels_last,
    declared_window,
    per_axis,
    window_of,
)
from cgen._ir.ops.checks import require, require_min_rank, require_positive, require_rank
from cgen._ir.ops.shapes import replaced
from cgen._ir.relay.expr import Constant, Expr


def _pool_windows(layer: OnnxLayer) -> tuple[OnnxWindow, OnnxWindow]:
    """The window as declared, and with the padding that `ceil_mode` adds."""
    window = window_of(layer)
    if not layer.flag("ceil_mode"):
        return window, window
    grown = []
    slides = zip(window.strides, window.spans, window.before, window.after)
    for size, (stride, span, before, after) in zip(shape_of(layer.input(0))[2:], slides):
        steps = ceil_div(size + before + after - span, stride)
        # A last window that would start past the data is left out.
        steps -= steps * stride >= size + before
        grown.append(max(steps * stride + span - size - before, 0))
    return window, dataclasses.replace(window, after=tuple(grown))


def _pool(
    layer: OnnxLayer, name: str, data: Expr, window: OnnxWindow, **attributes: object
) -> Expr:
    operator = f"nn.{name}_pool{len(window.kernel)}d"
    return layer.call(operator, data, pool_size=window.kernel, **window.attributes, **attributes)


def _taps(layer: OnnxLayer, window: OnnxWindow, axis: int, outputs: int) -> Array:
    """For each output on an axis, the position of each tap."""
    layer.budget.count_table(outputs, window.kernel[axis])
    starts = np.arange(outputs)[:, None] * window.strides[axis] - window.before[axis]
    return np.asarray(starts + np.arange(window.kernel[axis]) * window.dilation[axis])


def _average_divisors(layer: OnnxLayer, result: Expr) -> Array:
    """How many taps count at each position of an average pool's result."""
    declared, window = _pool_windows(layer)
    with_pads, divisors = layer.flag("count_include_pad"), np.ones((), np.int64)
    layer.budget.count_table(*shape_of(result)[2:])
    for axis, (size, outputs) in enumerate(zip(shape_of(layer.input(0))[2:], shape_of(result)[2:])):
        taps = _taps(layer, window, axis, outputs)
        low, high = (
            (-declared.before[axis], size + declared.after[axis]) if with_pads else (0, size)
        )
        divisors = np.multiply.outer(divisors, ((low <= taps) & (taps < high)).sum(axis=1))
    return divisors


@converts("AveragePool")
def _average_pool(layer: OnnxLayer) -> Expr:
    (declared, window), with_pads = _pool_windows(layer), layer.flag("count_include_pad")
    result = _pool(layer, "avg", layer.input(0), window, count_include_pad=with_pads)
    if not with_pads or all(a <= b for a, b in zip(window.after, declared.after)):
        return result
    correction = math.prod(window.kernel) / _average_divisors(layer, result)
    return layer.call("multiply", result, correction.astype(dtype_of(result)))


@converts("MaxPool")
def _max_pool(layer: OnnxLayer) -> list[Expr]:
    data, (_, window) = layer.input(0), _pool_windows(layer)
    by_columns = layer.flag("storage_order")
    layout = None if is_float(dtype_of(data)) else {1: "NWC", 2: "NHWC"}.get(len(window.kernel))
    if layout:  # Integer layers have their channels last.
        pooled = _pool(layer, "max", channels_last(layer.graph, data), window, layout=layout)
        result = channels_first(layer.graph, pooled)
    else:
        result = _pool(layer, "max", data, window)
    if not layer.wants(1):
        return [result]
    return [result, _maxima_offsets(layer, window, result, by_columns)]


def _maxima_offsets(layer: OnnxLayer, window: OnnxWindow, result: Expr, by_columns: bool) -> Expr:
    """Where each maximum first occurs in its window, as an offset into the whole data."""
    graph, call, data = layer.graph, layer.call, layer.input(0)
    batch, channels, *sizes = shape_of(data)
    count, outputs = len(sizes), shape_of(result)[2:]
    layer.budget.count_table(*outputs, *window.kernel)
    layer.budget.count_table(batch, channels)
    positions = []
    for axis in range(count):
        shape = [1] * (2 * count)
        shape[axis], shape[count + axis] = outputs[axis], window.kernel[axis]
        # A tap in the padding repeats the nearest tap inside.
        taps = _taps(layer, window, axis, outputs[axis])
        first = np.where(taps >= 0, taps, sizes[axis]).min(axis=1, keepdims=True)
        positions.append(np.where((taps >= 0) & (taps < sizes[axis]), taps, first).reshape(shape))
    require_positive(sizes, "each dimension")
    read, told = (
        np.ravel_multi_index(positions, sizes, "clip", order).reshape(math.prod(outputs), -1)
        for order in ("C", "F" if by_columns else "C")
    )
    planes = graph.reshape(data, (batch * channels, math.prod(sizes)))
    tap = call("argmax", call("take", planes, read.astype(np.int32), axis=1), axis=(2,))
    entry = call("add", tap, np.arange(0, told.size, told.shape[1], dtype=np.int32))
    starts = np.arange(batch * channels, dtype=np.int64)[:, None] * math.prod(sizes)
    offsets = call("add", call("take", told.astype(np.int64), entry), starts)
    return graph.reshape(offsets, shape_of(result))


@converts("MaxUnpool")
def _max_unpool(layer: OnnxLayer) -> Expr:
    graph, data, (window, _) = layer.graph, layer.input(0), declared_window(layer)
    slides = zip(shape_of(data)[2:], window.strides, window.kernel, window.before, window.after)
    sizes = [(size - 1) * stride + taps - a - b for size, stride, taps, a, b in slides]
    shape = layer.ints(2, "shape") if layer.has_input(2) else (*shape_of(data)[:2], *sizes)
    require_size(shape, dtype_of(data))
    empty = layer.call("zeros", shape=(math.prod(shape),), dtype=dtype_of(data))
    offsets, values = (graph.reshape(each, (-1,)) for each in (layer.input(1), data))
    return graph.reshape(layer.call("scatter_elements", empty, offsets, values), shape)


def _powers(layer: OnnxLayer) -> tuple[Expr, Expr]:
    """`abs(data) ** p`, and `1 / p`."""
    p, dtype = layer.attribute("p"), dtype_of(layer.input(0))
    require_positive(p, "p")
    powers = layer.emit("Pow", layer.call("abs", layer.input(0)), Constant(np.array(p, dtype)))
    return powers, Constant(np.array(1 / p, dtype))


@converts("LpPool")
def _lp_pool(layer: OnnxLayer) -> Expr:
    (powers, root), (_, window) = _powers(layer), _pool_windows(layer)
    means = _pool(layer, "avg", powers, window, count_include_pad=True)
    return layer.emit("Pow", layer.call("multiply", means, math.prod(window.kernel)), root)


def _spatial_axes(layer: OnnxLayer) -> tuple[int, ...]:
    require_min_rank(layer.input(0).tensor_type, 3)
    return tuple(range(2, len(shape_of(layer.input(0)))))


@converts("GlobalAveragePool", "GlobalMaxPool")
def _global_pool(layer: OnnxLayer) -> Expr:
    axes, is_max = _spatial_axes(layer), layer.kind == "GlobalMaxPool"
    if len(axes) == 2:
        return layer.call(f"nn.global_{'max' if is_max else 'avg'}_pool2d", layer.input(0))
    return layer.call("max" if is_max else "mean", layer.input(0), axis=axes, keepdims=True)


@converts("GlobalLpPool")
def _global_lp_pool(layer: OnnxLayer) -> Expr:
    powers, root = _powers(layer)
    return layer.emit(
        "Pow", layer.call("sum", powers, axis=_spatial_axes(layer), keepdims=True), root
    )


@converts("MaxRoiPool")
def _max_roi_pool(layer: OnnxLayer) -> Expr:
    size, scale = layer.attribute("pooled_shape"), layer.attribute("spatial_scale")
    require(len(size) == 2, "pooled_shape needs two numbers")
    return layer.call("vision.roi_pool", *layer.inputs(), pooled_size=size, spatial_scale=scale)


@converts("Col2Im")
def _columns_to_image(layer: OnnxLayer) -> Expr:
    """Axis by axis, each pixel sums the taps of the blocks that cover it."""
    graph, columns = layer.graph, layer.input(0)
    require_rank(columns.tensor_type, 3)
    sizes, kernel = layer.ints(1, "image shape"), layer.ints(2, "block shape")
    require(1 <= len(sizes) == len(kernel) <= 3, "it needs images of one to three axes")
    require_positive((*sizes, *kernel), "each size")
    count, taps, (batch, depth, _) = len(sizes), math.prod(kernel), shape_of(columns)
    strides, gaps = (per_axis(layer, name, count, 1) for name in ("strides", "dilations"))
    pads = per_axis(layer, "pads", 2 * count, 0)
    window = OnnxWindow(kernel, strides, gaps, pads[:count], pads[count:])
    room = [n + a + b - span for n, a, b, span in zip(sizes, pads, window.after, window.spans)]
    steps = [each // stride + 1 for each, stride in zip(room, strides)]
    blocks = graph.reshape(columns, (batch * depth // taps, *kernel, *steps))
    paired = [at for axis in range(1, count + 1) for at in (axis, axis + count)]
    planes = graph.transpose(blocks, (0, *paired))
    planes = graph.reshape(planes, (shape_of(blocks)[0], *map(math.prod, zip(kernel, steps))))
    for axis, size in enumerate(sizes):
        layer.budget.count_table(size, kernel[axis])
        reached = _taps(layer, window, axis, steps[axis]).T
        tap, step = np.nonzero((reached >= 0) & (reached < size))
        # A tap that no block puts on a pixel reads a zero, appended to the axis.
        sources = np.full((size, kernel[axis]), reached.size, np.int32)
        sources[reached[tap, step], tap] = tap * steps[axis] + step
        padded = graph.pad(planes, replaced([(0, 0)] * (count + 1), axis + 1, (0, 1)))
        terms = layer.call("take", padded, sources, axis=axis + 1)
        planes = layer.call("sum", terms, axis=(axis + 2,))
    return graph.reshape(planes, (batch, depth // taps, *sizes))
