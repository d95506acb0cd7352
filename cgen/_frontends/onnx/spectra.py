"""Fourier transforms and mel filters. The last axis holds a real part, and maybe an imaginary."""

from __future__ import annotations

import math

import numpy as np

from cgen._frontends.graph import dtype_of, shape_of
from cgen._frontends.onnx.layer import OnnxLayer, converts
from cgen._frontends.onnx.tensors import DAMAGED, dtype_named
from cgen._ir.ops.checks import require, require_min_rank, require_positive, require_rank
from cgen._ir.ops.shapes import normalize_axis, replaced
from cgen._ir.relay.expr import Constant, Expr, Tuple


def _parts(layer: OnnxLayer, signal: Expr) -> list[Expr]:
    *shape, count = shape_of(signal)
    require(count in (1, 2), "the last axis of a signal must have the size 1 or 2", DAMAGED)
    return [layer.graph.reshape(x, shape) for x in layer.graph.split(signal, [1] * count, -1)]


def _transformed(layer: OnnxLayer, parts: list[Expr], inverse: bool, onesided: bool) -> Expr:
    """Along the last axis of the parts."""
    graph, shape = layer.graph, shape_of(parts[0])
    if len(parts) == 1 and onesided and not inverse:
        return layer.call("signal.rfft", parts[0], length=shape[-1])
    if len(parts) == 1:
        parts = [*parts, layer.call("zeros", shape=shape, dtype=dtype_of(parts[0]))]
    parts = graph.fields(layer.call("dft", *parts, inverse=inverse))
    if onesided and inverse:
        parts = parts[:1]
    elif onesided:
        parts = [graph.slice_axis(x, -1, range(shape_of(x)[-1] // 2 + 1)) for x in parts]
    return layer.call("stack", Tuple(parts), axis=-1)


def _resized(layer: OnnxLayer, part: Expr, length: int) -> Expr:
    shape = shape_of(part)
    cut = layer.graph.slice_axis(part, -1, range(min(length, shape[-1])))
    return layer.graph.pad(
        cut, replaced([(0, 0)] * len(shape), -1, (0, max(length - shape[-1], 0)))
    )


@converts("DFT")
def _dft(layer: OnnxLayer) -> Expr:
    graph, signal = layer.graph, layer.input(0)
    require_min_rank(signal.tensor_type, 2)
    shape, inverse, onesided = shape_of(signal), layer.flag("inverse"), layer.flag("onesided")
    given = layer.number(2, "axis") if layer.has_input(2) else layer.attribute("axis", -2)
    axis, order = normalize_axis(given, len(shape)), list(range(len(shape)))
    require(axis != order[-1], "it cannot transform the last axis", DAMAGED)
    order[axis], order[-2] = order[-2], order[axis]
    length = 2 * (shape[axis] - 1) if inverse and onesided else shape[axis]
    length = layer.number(1, "length") if layer.has_input(1) else length
    require_positive(length, "its length")
    parts = [_resized(layer, x, length) for x in _parts(layer, graph.transpose(signal, order))]
    if inverse and onesided:
        # Each frequency that has a mirror image counts for that too.
        layer.budget.count_table(length)
        twice = 2 * np.arange(length)
        counts = np.select([(twice == 0) | (twice == length), twice < length], [1, 2])
        parts = [layer.call("multiply", x, counts.astype(dtype_of(x))) for x in parts]
    return graph.transpose(_transformed(layer, parts, inverse, onesided), order)


@converts("STFT")
def _stft(layer: OnnxLayer) -> Expr:
    signal, window = layer.input(0), layer.optional(2)
    if len(shape_of(signal)) == 2:
        signal = layer.graph.reshape(signal, (*shape_of(signal), 1))
    require_rank(signal.tensor_type, 3)
    length = math.prod(shape_of(window)) if window else shape_of(signal)[1]
    length = layer.number(3, "frame length") if layer.has_input(3) else length
    hop = layer.number(1, "frame step")
    require_positive((length, hop), "its frame length and step")
    framing = {"axis": 1, "window_shape": (length,), "strides": (hop,)}
    parts = [layer.call("sliding_window", part, **framing) for part in _parts(layer, signal)]
    if window:
        parts = [layer.call("multiply", x, layer.graph.reshape(window, (length,))) for x in parts]
    return _transformed(layer, parts, inverse=False, onesided=layer.flag("onesided"))


@converts("MelWeightMatrix")
def _mel_weight_matrix(layer: OnnxLayer) -> Expr:
    names = ("number of bins", "length", "sample rate", "lower edge", "upper edge")
    bins, length, rate, *edges = (layer.number(index, name) for index, name in enumerate(names))
    require_positive((bins, length, rate), "its sizes and its rate")
    layer.budget.count_table(length // 2 + 1, bins + 2)
    low, high = 2595 * np.log10(1 + np.array(edges) / 700)
    mels = low + np.arange(bins + 2) * (high - low) / (bins + 2)
    points = (length + 1) * 700 * (10 ** (mels / 2595) - 1) // rate
    left, centre, right = points[:-2], points[1:-1], points[2:]
    at = np.arange(length // 2 + 1)[:, None]
    slopes = np.where(at < centre, (at - left) / (centre - left), (right - at) / (right - centre))
    weights = np.where(at == centre, 1, np.maximum(slopes, 0))
    return Constant(weights.astype(dtype_named(layer.attribute("output_datatype"))))
