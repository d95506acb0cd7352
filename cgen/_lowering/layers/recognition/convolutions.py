"""Convolutions and dense layers, integer and float."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from cgen._base.dtypes import Array
from cgen._ir.ops import nn, tensor
from cgen._ir.ops.nn.window import Window as Slides
from cgen._ir.relay.expr import Call, Constant, Expr
from cgen._lowering.layers import forms
from cgen._lowering.layers.forms import Image, Window
from cgen._lowering.layers.recognition.parts import (
    Found,
    Match,
    image_of,
    requantization_of,
    window_of,
)
from cgen._lowering.passes.building import call_of, dtype_of, rank_of, shape_of

_FLATTENING = (tensor.Reshape, nn.BatchFlatten)


def integer_convolution(match: Match, call: Call) -> Found:
    op: Any = call.operator
    arrays = [arg.array for arg in call.args[1:] if isinstance(arg, Constant)]
    if len(arrays) < 4:
        return None
    weights, bias, multiplier, shift = arrays
    window = op.window(weights.shape) if weights.ndim == 4 else None
    operand, batch, geometry = _geometry(match, call, weights, window)
    form = forms.IntegerConv(
        *geometry,
        bias=bias.astype(np.int64),
        input_zero_point=op.input_zero_point,
        output=requantization_of(op, multiplier, shift),
    )
    return form, (operand,), batch


def float_convolution(match: Match, node: Expr, low: float, high: float) -> Found:
    bias: Array = np.zeros((), np.float32)
    if added := match.take(node, tensor.Add):
        node, addend = added.args
        if not isinstance(addend, Constant) or not _is_per_channel(added, addend.array):
            return None
        bias = addend.array.ravel()
    call = match.take(node, nn.Conv2D, nn.Dense)
    if not call or {dtype_of(each) for each in (call, *call.args)} != {"float32"}:
        return None
    op: Any = call.operator
    weights, scales = _float_weights(match, call.args[1])
    if weights is None:
        return None
    window = None
    if isinstance(op, nn.Conv2D):
        if op.data_layout != "NHWC" or op.result_layout != "NHWC":
            return None
        window = op.geometry(shape_of(call.args[0]), weights.shape).window
        weights = np.ascontiguousarray(op.filters(weights).transpose(0, 2, 3, 1))
        scales = None if scales is None else op.filters(scales)
    if scales is not None:
        scales = scales.reshape(len(weights), -1)
        if (scales != scales[:, :1]).any():
            return None
        scales = scales[:, 0].copy()
    operand, batch, geometry = _geometry(match, call, weights, window)
    bias = np.broadcast_to(bias, len(weights)).copy()
    return forms.FloatConv(*geometry, bias, low, high, scales), (operand,), batch


def _float_weights(match: Match, node: Expr) -> tuple[Array | None, Array | None]:
    """Floats; or 8-bit integers, with the scale of each."""
    if isinstance(node, Constant):
        return node.array, None
    scaled = match.take(node, tensor.Multiply)
    cast = scaled and match.take(scaled.args[0], tensor.Cast)
    stored, scales = (cast.args[0], scaled.args[1]) if scaled and cast else (None, None)
    if not (isinstance(stored, Constant) and isinstance(scales, Constant)):
        return None, None
    if dtype_of(stored) != "int8" or shape_of(stored) != shape_of(node):
        return None, None
    return stored.array, np.broadcast_to(scales.array, stored.array.shape)


def _geometry(
    match: Match, call: Call, weights: Array, slides: Slides | None
) -> tuple[Expr, int, tuple[Image, Image, Window, int, Array]]:
    """The operand, the batch, and a convolution's first fields. A dense layer has no slides."""
    operand = call.args[0]
    if slides is not None:
        groups = shape_of(operand)[3] // weights.shape[3]
        images = image_of(operand), image_of(call)
        return operand, shape_of(call)[0], (*images, window_of(slides), groups, weights)
    rows, (filters, depth) = math.prod(shape_of(call)[:-1]), weights.shape
    source = Image(rows, 1, depth, dtype_of(operand))
    # Over a flattened image, it is a convolution that covers the image.
    size = (1, 1)
    if rows == 1 and _flattens_one_image(operand) and (view := match.take(operand, *_FLATTENING)):
        operand = view.args[0]
        source = image_of(operand)
        size = (source.height, source.width)
    weights = weights.reshape(filters, *size, source.channels)
    return operand, 1, (source, Image(rows, 1, filters, dtype_of(call)), Window(size), 1, weights)


def _flattens_one_image(node: Expr) -> bool:
    view = call_of(node, *_FLATTENING)
    return view is not None and rank_of(view.args[0]) == 4 and shape_of(view.args[0])[0] == 1


def _is_per_channel(call: Call, addend: Array) -> bool:
    return shape_of(call) == shape_of(call.args[0]) and math.prod(addend.shape[:-1]) == 1
