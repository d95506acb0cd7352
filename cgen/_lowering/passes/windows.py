"""Folds explicit padding and batch blocks into the window of a convolution or a pool."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from cgen._ir.ops import integer, nn, tensor
from cgen._ir.ops.nn.padding import Widths
from cgen._ir.ops.nn.pooling import lowest
from cgen._ir.ops.nn.stages import number_as
from cgen._ir.ops.nn.window import Window
from cgen._ir.ops.tensor.conversion import cast_array
from cgen._ir.relay.expr import Call, Constant, Expr
from cgen._lowering.passes.algebra import CLAMPS, clamp_bounds
from cgen._lowering.passes.building import (
    altered,
    always_meets_image,
    build,
    call_of,
    dtype_of,
    operator_of,
    padding_of,
    rank_of,
    reshaped,
    shape_of,
    size_of,
    transposed,
    varies_only_along,
)
from cgen._lowering.passes.rewriting import Graph, rule

_NO_PADDING = (0, 0)


class _Padded(NamedTuple):
    source: Expr
    widths: Widths
    value: Any


def _padded(node: Expr, graph: Graph, views: int = 2) -> _Padded | None:
    """The node as a constant padding of something, seen through a change of layout."""
    match node:
        case Call(operator=nn.Pad(pad_mode="constant") as op) if size_of(node.args[0]):
            value = graph.value(node.args[1])
            if value is not None:
                return _Padded(node.args[0], op.pad_width, cast_array(value, dtype_of(node)).item())
        case Call(operator=tensor.Transpose() as op) if views:
            if inner := _padded(node.args[0], graph, views - 1):
                axes = op.permutation(rank_of(node))
                widths = tuple(inner.widths[axis] for axis in axes)
                return _Padded(transposed(inner.source, axes), widths, inner.value)
        case Call(operator=tensor.Reshape()) if views:
            inner = _padded(node.args[0], graph, views - 1)
            return inner and _with_unit_axis(inner, shape_of(node.args[0]), shape_of(node))
    return None


def _with_unit_axis(inner: _Padded, old: tuple[int, ...], new: tuple[int, ...]) -> _Padded | None:
    shape = shape_of(inner.source)
    for axis in range(1, len(new) - 1):
        if new == (*old[:axis], 1, *old[axis:]):
            source = reshaped(inner.source, (*shape[:axis], 1, *shape[axis:]))
            widths = (*inner.widths[:axis], _NO_PADDING, *inner.widths[axis:])
            return _Padded(source, widths, inner.value)
    return None


def _image_padding(layer: Call, window: Window, graph: Graph) -> tuple[_Padded, Window] | None:
    """The padding of a layer's NHWC operand, and the layer's window with that added."""
    padded = _padded(layer.args[0], graph)
    if padded is None or any(padded.widths[0]) or any(padded.widths[3]):
        return None
    slides = []
    for slide, (before, after) in zip(window, padded.widths[1:3]):
        slides.append(replace(slide, before=slide.before + before, after=slide.after + after))
        if min(before, after) < 0 or max(slides[-1].before, slides[-1].after) >= slide.span:
            return None
    return padded, Window(tuple(slides))


def _float_window(layer: Call, op: nn.Conv2D) -> Window:
    return op.geometry(shape_of(layer.args[0]), shape_of(layer.args[1])).window


@rule(nn.Conv2D)
def pad_into_float_convolution(call: Call, op: nn.Conv2D, graph: Graph) -> Expr | None:
    found = op.data_layout == "NHWC" and _image_padding(call, _float_window(call, op), graph)
    if not found or found[0].value != 0:
        return None
    return altered(call, found[0].source, padding=padding_of(found[1]))


@rule(integer.IntegerConv2D)
def pad_into_integer_convolution(call: Call, op: Any, graph: Graph) -> Expr | None:
    """Padding is the zero point. A layer with none of its own can take any, through its bias."""
    found = _image_padding(call, op.window(shape_of(call.args[1])), graph)
    if found is None:
        return None
    (source, _, value), padding = found[0], padding_of(found[1])
    if value == op.input_zero_point:
        return altered(call, source, padding=padding)
    weights, bias = map(graph.value, call.args[1:3])
    if any(op.padding) or weights is None or bias is None:
        return None
    moved = bias + (value - op.input_zero_point) * weights.sum((1, 2, 3), dtype=np.int64)
    bias = moved if op.rounding == "wide" else moved.astype(np.int32)
    return altered(call, source, call.args[1], bias, padding=padding, input_zero_point=value)


@rule(nn.MaxPool2D)
def pad_into_maximum(call: Call, op: nn.MaxPool2D, graph: Graph) -> Expr | None:
    """Padding that is no greater than any element never wins."""
    found = op.layout == "NHWC" and not op.ceil_mode and _image_padding(call, op.window, graph)
    if not found or not always_meets_image(found[1]):
        return None
    source, _, value = found[0]
    return altered(call, source, padding=padding_of(found[1])) if value <= _least(source) else None


def _least(node: Expr) -> float:
    if clamp := call_of(node, *CLAMPS):
        return float(clamp_bounds(clamp)[0])
    return getattr(operator_of(node), "a_min", lowest(dtype_of(node)))


@rule(nn.BatchToSpaceND)
def blocks_as_dilation(call: Call, op: nn.BatchToSpaceND, graph: Graph) -> Expr | None:
    """TensorFlow spells a dilated convolution as a plain one over the blocks of the image."""
    node = call.args[0]
    epilogue: list[Call] = []
    while step := graph.private(node, *CLAMPS, tensor.Add):
        if not all(map(_is_bias, step.args[1:])) or shape_of(step.args[0]) != shape_of(step):
            return None
        node, epilogue = step.args[0], [step, *epilogue]
    layer = graph.private(node, nn.Conv2D, integer.IntegerConv2D)
    blocks = layer and call_of(layer.args[0], nn.SpaceToBatchND)
    if not (layer and blocks and _is_plain(operator_of(layer))) or len(op.block_shape) > 2:
        return None
    split = operator_of(blocks)
    if split.block_shape != op.block_shape:
        return None
    widths = [tuple(map(int, pair)) for pair in np.subtract(split.paddings, op.crops)]
    pad = nn.Pad(pad_width=(_NO_PADDING, *widths, _NO_PADDING, _NO_PADDING)[:4])
    image = build(pad, blocks.args[0], np.array(number_as(split.pad_value, dtype_of(blocks))))
    result = altered(layer, image, dilation=(*op.block_shape, 1)[:2])
    for step in epilogue:
        result = altered(step, result)
    return result


def _is_bias(node: Expr) -> bool:
    return isinstance(node, Constant) and varies_only_along(shape_of(node), 3, 4)


def _is_plain(op: Any) -> bool:
    layouts = {getattr(op, name, "NHWC") for name in ("data_layout", "result_layout")}
    return layouts == {"NHWC"} and {*op.strides, *op.dilation} == {1} and not any(op.padding)


RULES = (
    pad_into_float_convolution,
    pad_into_integer_convolution,
    pad_into_maximum,
    blocks_as_dilation,
)
