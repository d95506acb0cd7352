"""Turns a transposed convolution into an ordinary one, followed by a shuffle of its pixels.

With stride `s`, output `q * s + p` sums input `q - j` times tap `p + j * s`. So each phase `p` is a
convolution with every `s`-th tap, reversed, and all phases run as the filters of one layer.

Where `s` does not divide the taps, the later phases have one tap fewer. An integer layer gives them
a weight of 0. In floats that would spread a NaN or an infinity, so they are a layer of their own.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from cgen._base.dtypes import Array
from cgen._base.numbers import ceil_div
from cgen._ir.ops import integer, nn, tensor
from cgen._ir.ops.nn import layout
from cgen._ir.ops.nn.window import Slide, Window
from cgen._ir.relay.expr import Call, Expr, Tuple
from cgen._ir.relay.types import TupleType
from cgen._lowering.passes.algebra import CLAMPS
from cgen._lowering.passes.building import (
    altered,
    build,
    dtype_of,
    reshaped,
    shape_of,
    transposed,
    varies_only_along,
)
from cgen._lowering.passes.rewriting import Graph, rule

# Zeros fill the phases that have fewer taps. The weights may grow by this factor.
_MOST_GROWTH = 4


class _Phases(NamedTuple):
    """One axis of the ordinary convolution."""

    stride: int
    taps: int
    before: int
    after: int
    # Where the result starts among the shuffled pixels.
    start: int

    @staticmethod
    def of(slide: Slide, inputs: int, outputs: int) -> _Phases:
        taps = ceil_div(slide.taps, slide.stride)
        first = min(slide.before // slide.stride, max(slide.taps // slide.stride, 1) - 1)
        last = max((slide.before + outputs - 1) // slide.stride, inputs - 1, first)
        start = slide.before - first * slide.stride
        return _Phases(slide.stride, taps, taps - 1 - first, last - (inputs - 1), start)


def _alike(slide: Slide, axis: _Phases) -> list[tuple[slice, _Phases]]:
    """The phases with all the taps, then any that lack the first, each as an axis by themselves."""
    full = slide.taps % slide.stride or slide.stride
    short = axis._replace(stride=axis.stride - full, taps=axis.taps - 1, before=axis.before - 1)
    parts = [(slice(full), axis._replace(stride=full)), (slice(full, None), short)]
    return parts if short.stride else parts[:1]


def _split(call: Call, window: Window) -> tuple[_Phases, _Phases]:
    down, across = map(_Phases.of, window, shape_of(call.args[0])[1:3], shape_of(call)[1:3])
    return down, across


def _phase_filters(filters: Array, down: _Phases, across: _Phases) -> Array:
    """From [filter, y, x, channel] to [(phase y, phase x, filter), tap y, tap x, channel]."""
    count, height, width, depth = filters.shape
    growth = [(0, down.taps * down.stride - height), (0, across.taps * across.stride - width)]
    grid = np.pad(filters, [(0, 0), *growth, (0, 0)])
    grid = grid.reshape(count, down.taps, down.stride, across.taps, across.stride, depth)
    phases = grid[:, ::-1, :, ::-1].transpose(2, 4, 0, 1, 3, 5)
    return phases.reshape(-1, down.taps, across.taps, depth)


def _rows(phases: Expr, down: _Phases) -> Expr:
    """From [batch, y, x, (phase y, phase x, filter)] to [(batch, y), phase y, x, the rest]."""
    batch, height, width, count = shape_of(phases)
    parts = reshaped(phases, (batch * height, width, down.stride, count // down.stride))
    return transposed(parts, (0, 2, 1, 3))


def _joined(parts: list[Expr], axis: int) -> Expr:
    if len(parts) == 1:
        return parts[0]
    fields = Tuple(parts)
    fields.known_type = TupleType([part.checked_type for part in parts])
    return build(tensor.Concatenate(axis=axis), fields)


def _image(rows: Expr, down: _Phases, across: _Phases, shape: tuple[int, ...]) -> Expr:
    lines, _, width, _ = shape_of(rows)
    height = lines // shape[0] * down.stride
    image = reshaped(rows, (shape[0], height, width * across.stride, shape[3]))
    begin = (down.start, across.start)
    end = (down.start + shape[1], across.start + shape[2])
    return build(tensor.StridedSlice(begin=begin, end=end, strides=(1, 1), axes=(1, 2)), image)


def _padding(down: _Phases, across: _Phases) -> tuple[int, ...]:
    return down.before, across.before, down.after, across.after


def _is_simple(op: Any, window: Window) -> bool:
    taps = math.prod(ceil_div(slide.taps, slide.stride) * slide.stride for slide in window)
    is_compact = taps <= _MOST_GROWTH * math.prod(window.kernel)
    return op.groups == 1 and set(op.dilation) == {1} and is_compact


@rule(integer.IntegerConv2DTranspose)
def split_integer(call: Call, op: integer.IntegerConv2DTranspose, graph: Graph) -> Expr | None:
    weights, *vectors = arrays = [graph.value(arg) for arg in call.args[1:]]
    window = op.window(shape_of(call.args[1]))
    if not _is_simple(op, window) or any(array is None for array in arrays):
        return None
    down, across = _split(call, window)
    attributes = {name: op[name] for name in integer.IntegerConv2D.defaults()}
    plain = integer.IntegerConv2D(
        **{**attributes, "strides": (1, 1), "padding": _padding(down, across)}
    )
    tiled = (np.tile(vector, down.stride * across.stride) for vector in vectors)
    phases = build(plain, call.args[0], _phase_filters(weights, down, across), *tiled)
    return _image(_rows(phases, down), down, across, shape_of(call))


def _split_float(root: Call, _: Any, graph: Graph) -> Expr | None:
    """The bias and the activation up to `root` come before the shuffle, where kernels do them."""
    clamp = root if isinstance(root.operator, CLAMPS) else None
    total = root if clamp is None else graph.private(root.args[0], tensor.Add, nn.Conv2DTranspose)
    is_biased = total is not None and isinstance(total.operator, tensor.Add)
    call = graph.private(total.args[0], nn.Conv2DTranspose) if total and is_biased else total
    if total is None or call is None or not _is_tunable(call):
        return None
    op: Any = call.operator
    weights = graph.value(call.args[1])
    bias = graph.value(total.args[1]) if is_biased else np.zeros((), np.float32)
    if weights is None or bias is None or not varies_only_along(bias.shape, 3, 4):
        return None
    window = op.geometry(shape_of(call.args[0]), weights.shape).window
    if shape_of(root) != shape_of(call) or not _is_simple(op, window):
        return None
    if not np.isfinite(weights).all():  # Padding would multiply them by 0.
        return None
    down, across = _split(call, window)
    filters = _phase_filters(layout.transposed(weights, op.kernel_layout, "OHWI"), down, across)
    filters = filters.reshape(down.stride, across.stride, -1, *filters.shape[1:])
    batch, *sizes, depth = shape_of(call.args[0])
    grid = [n + axis.before + axis.after - axis.taps + 1 for n, axis in zip(sizes, (down, across))]

    def layer(chosen: Array, y: _Phases, x: _Phases) -> Expr:
        count = math.prod(chosen.shape[:3])
        if y.taps and x.taps:
            plain = nn.Conv2D(padding=_padding(y, x), data_layout="NHWC", kernel_layout="OHWI")
            taps = chosen[..., -y.taps :, -x.taps :, :].reshape(count, y.taps, x.taps, depth)
            phases = build(plain, call.args[0], taps)
        else:
            phases = build(tensor.Zeros(shape=(batch, *grid, count), dtype="float32"))
        if is_biased:
            phases = altered(total, phases, np.resize(bias, count))
        return _rows(altered(clamp, phases) if clamp else phases, y)

    vertical, horizontal = map(_alike, window, (down, across))
    rows = [
        _joined([layer(filters[ys, xs], y, x) for xs, x in horizontal], axis=3)
        for ys, y in vertical
    ]
    return _image(_joined(rows, axis=1), down, across, shape_of(call))


def _is_tunable(call: Call) -> bool:
    op: Any = call.operator
    is_float = {dtype_of(each) for each in (call, *call.args)} == {"float32"}
    return is_float and op.data_layout == op.result_layout == "NHWC"


# One sweep for each place where a layer can end, the latest first.
SWEEPS = (
    rule(*CLAMPS)(_split_float),
    rule(tensor.Add)(_split_float),
    rule(nn.Conv2DTranspose)(_split_float),
    split_integer,
)
