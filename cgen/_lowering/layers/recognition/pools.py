"""Pools, and reductions that are pools over a whole image."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from cgen._base.dtypes import integer_range, is_float, is_integer
from cgen._ir.ops import nn, tensor
from cgen._ir.ops.nn.pooling import lowest
from cgen._ir.relay.expr import Call
from cgen._lowering.layers import forms
from cgen._lowering.layers.forms import Image, Window
from cgen._lowering.layers.recognition.parts import Found, image_of, requantization_of, window_of
from cgen._lowering.passes.algebra import nested_bounds
from cgen._lowering.passes.building import always_meets_image, call_of, dtype_of, rank_of, shape_of


def _whole_images(call: Call, axes: Sequence[int]) -> tuple[int, Image, Image] | None:
    """The batch, the source and the result, if the reduced axes are neighbours."""
    shape = shape_of(call.args[0])
    reduced = sorted(axis % len(shape) for axis in axes)
    if not reduced or reduced[-1] - reduced[0] != len(reduced) - 1:
        return None
    first, after = reduced[0], reduced[-1] + 1
    channels = math.prod(shape[after:])
    source = Image(
        shape[first], math.prod(shape[first + 1 : after]), channels, dtype_of(call.args[0])
    )
    return math.prod(shape[:first]), source, Image(1, 1, channels, dtype_of(call))


def global_sum(call: Call, op: Any) -> Found:
    images = _whole_images(call, op.axis)
    if images is None:
        return None
    output = requantization_of(op, op.multiplier, op.shift)
    return forms.GlobalSum(*images[1:], op.input_zero_point, output), call.args, images[0]


def integer_average(call: Call, op: Any) -> Found:
    images = image_of(call.args[0]), image_of(call)
    form = forms.AveragePool(*images, window_of(op.window), op.division, op.a_min, op.a_max)
    return form, call.args, shape_of(call)[0]


def sliding(call: Call, op: Any, low: float, high: float) -> Found:
    is_padded = any(op.padding) or op.ceil_mode
    if op.layout != "NHWC" or (is_padded and getattr(op, "count_include_pad", False)):
        return None
    if not _windows_meet_image(call, op):
        return None
    if isinstance(op, nn.MaxPool2D):
        # Its maximum starts from the lowest finite number, so it never gives minus infinity.
        low, high = nested_bounds((lowest(dtype_of(call)), math.inf), (low, high))
    images = image_of(call.args[0]), image_of(call)
    return _pool(call, shape_of(call)[0], *images, window_of(op.window), low, high)


def reduction(call: Call, op: Any, low: float, high: float) -> Found:
    images = _whole_images(call, op.reduced_axes(rank_of(call.args[0])))
    if images is None:
        return None
    batch, source, result = images
    return _pool(call, batch, source, result, Window((source.height, source.width)), low, high)


def _pool(
    call: Call, batch: int, source: Image, result: Image, window: Window, low: float, high: float
) -> Found:
    dtype, is_maximum = dtype_of(call), call_of(call, nn.MaxPool2D, tensor.Max) is not None
    if is_integer(dtype) and is_maximum:
        low, high = nested_bounds(integer_range(dtype), (low, high))
    elif not is_float(dtype):
        return None
    if is_maximum:
        return forms.MaxPool(source, result, window, low, high), call.args, batch
    return forms.AveragePool(source, result, window, "nearest", low, high), call.args, batch


def _windows_meet_image(call: Call, op: Any) -> bool:
    """No window lies wholly in the padding."""
    sizes = zip(op.window, shape_of(call.args[0])[1:3], shape_of(call)[1:3])
    return always_meets_image(op.window) or all(
        any(0 <= slide.position(output, tap) < size for tap in range(slide.taps))
        for slide, size, outputs in sizes
        for output in range(outputs)
    )
