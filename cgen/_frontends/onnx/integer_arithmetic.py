"""Integer layers that add or multiply two quantized tensors, element by element."""

from __future__ import annotations

import dataclasses
import math

import numpy as np

from cgen._base.dtypes import Array
from cgen._frontends.graph import dtype_of, shape_of
from cgen._frontends.onnx.forms import LONGEST_WAIT, Grid, Pending, Steps
from cgen._frontends.onnx.integer_rules import LAYER_RULES, rule
from cgen._frontends.onnx.layer import OnnxLayer
from cgen._ir.ops.integer.arithmetic import split_factor
from cgen._ir.relay.expr import Constant, Expr


def _add(layer: OnnxLayer, result: Expr) -> Pending | None:
    forms, operands = layer.forms, layer.inputs()
    if len(operands) != 2:
        return None
    first, second = map(forms.steps, operands)
    if first and second:
        return Pending(lambda grid: _sum_of(layer, first, second, grid, layer.kind == "Sub"))
    if layer.kind == "Sub":
        return None
    left, right = operands
    return _biased(layer, left, right, result) or _biased(layer, right, left, result)


def _biased(layer: OnnxLayer, sums: Expr, bias: Expr, result: Expr) -> Pending | None:
    """The pending layer that gives `sums`, with a known vector added."""
    form = layer.forms.of.get(sums)
    if not isinstance(form, Pending) or not form.with_bias or form.depth >= LONGEST_WAIT:
        return None
    is_vector = layer.graph.is_known(bias) and math.prod(shape_of(bias)[:-1]) == 1
    if not is_vector or shape_of(sums) != shape_of(result):
        return None
    biased = form.with_bias(layer.forms.real(bias).ravel())
    return dataclasses.replace(biased, depth=form.depth + 1)


LAYER_RULES.update(Add=_add, Sub=_add, Sum=_add)


def _sum_of(layer: OnnxLayer, first: Steps, second: Steps, grid: Grid, subtract: bool) -> Expr:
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


def product_of(layer: OnnxLayer, first: Steps, second: Steps, grid: Grid) -> Expr | None:
    if first.reach * second.reach >= 2**31:
        return None
    fields = grid.rescaling(first.scale * second.scale)
    fields["input_zero_points"] = (first.zero_point, second.zero_point)
    return layer.call("integer.multiply", first.stored, second.stored, **fields)


@rule("Mul")
def _multiply(layer: OnnxLayer, data: Steps, _: Expr) -> Pending | None:
    other = layer.forms.steps(layer.input(1))
    return Pending(lambda grid: product_of(layer, data, other, grid)) if other else None


def in_16_bits(numbers: Array) -> Steps:
    scale = float(abs(numbers).max()) / 32767 or 1.0
    return Steps(Constant(np.rint(numbers / scale).astype(np.int16)), scale, 0)


@rule("PRelu")
def _prelu(layer: OnnxLayer, data: Steps, _: Expr) -> Pending | None:
    if not layer.is_known(1) or not np.isfinite(layer.forms.real(layer.input(1))).all():
        return None
    slope = in_16_bits(layer.forms.real(layer.input(1)))

    def store(grid: Grid) -> Expr | None:
        if not grid.hides(slope.scale / 2 * data.reach * data.scale):
            return None
        below, above = product_of(layer, data, slope, grid), layer.forms.requantized(data, grid)
        is_negative = layer.call("less", data.stored, data.zero_point)
        return below and layer.call("where", is_negative, below, above)

    return Pending(store)
