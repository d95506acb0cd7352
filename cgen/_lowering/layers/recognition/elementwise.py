"""Layers that take each element, pixel or row by itself."""

from __future__ import annotations

from typing import Any

from cgen._ir.ops import integer
from cgen._ir.relay.expr import Call, Constant
from cgen._lowering.layers import forms
from cgen._lowering.layers.recognition.parts import Found, requantization_of, rescale_of, stacked
from cgen._lowering.passes.building import dtype_of, shape_of


def binary(call: Call, op: Any) -> Found:
    shape = shape_of(call)
    order = (0, 1) if shape_of(call.args[0]) == shape else (1, 0)
    source, other = (call.args[index] for index in order)
    images = stacked(source), stacked(other), stacked(call)
    rows_pair_up = images[1].height in (1, images[2].height)
    if shape_of(source) != shape or not rows_pair_up or (order[0] and getattr(op, "subtract", 0)):
        return None
    first, second = order
    zero_points = (op.input_zero_points[first], op.input_zero_points[second])
    output = requantization_of(op, op.multiplier, op.shift)
    if isinstance(op, integer.IntegerMultiply):
        return forms.Multiply(*images, zero_points, output), (source, other), 1
    rescales = [rescale_of(op, *pair) for pair in zip(op.input_multipliers, op.input_shifts)]
    ordered = (rescales[first], rescales[second])
    form = forms.Add(*images, zero_points, output, op.left_shift, ordered, op.subtract)
    return form, (source, other), 1


def lookup(call: Call, _: Any) -> Found:
    data, table = call.args
    if not isinstance(table, Constant):
        return None
    return forms.Lookup(stacked(data), stacked(call), table.array), (data,), 1


def quantize(call: Call, op: Any) -> Found:
    """Floats that are computed first are better quantized in the same loop, and never stored."""
    (data,) = call.args
    if isinstance(data, Call):
        return None
    return forms.Quantize(stacked(data), stacked(call), op), (data,), 1


def softmax(call: Call, op: Any) -> Found:
    form = forms.Softmax(stacked(call.args[0]), stacked(call), op.multiplier, op.shift)
    return form, call.args, 1


def matmul(call: Call, op: Any) -> Found:
    first, second, result = map(stacked, (*call.args, call))
    if not first.height == second.height == result.height:
        return None
    output = requantization_of(op, op.multiplier, op.shift)
    return forms.MatMul(first, second, result, op.input_zero_points, output), call.args, 1


def float_matmul(call: Call, op: Any) -> Found:
    first, second, result = map(stacked, (*call.args, call))
    is_float32 = {dtype_of(each) for each in (call, *call.args)} == {"float32"}
    pair_up = {shape_of(each)[:-2] for each in call.args if stacked(each).height > 1}
    if op.transpose_a or op.transpose_b or not is_float32 or len(pair_up) > 1:
        return None
    return forms.FloatMatMul(first, second, result), call.args, 1
