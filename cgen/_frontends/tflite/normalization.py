"""Operators that normalize along the last axis: softmax, its logarithm, and the L2 norm."""

from __future__ import annotations

import numpy as np

from cgen._frontends.graph import dtype_of
from cgen._frontends.tflite.fixed_point import FixedPoint
from cgen._frontends.tflite.layer import FLOAT_OR_INT8, FLOAT_OR_QUANTIZED, TfliteLayer, converts
from cgen._frontends.tflite.quantization import (
    centered,
    require_output_quantization,
    saturate,
    whole_range,
)
from cgen._ir.ops.checks import require
from cgen._ir.ops.integer import arithmetic
from cgen._ir.ops.integer.arithmetic import split_factor
from cgen._ir.relay.expr import Expr
from cgen._lowering.passes.quantized import words


def _along_row(layer: TfliteLayer, reduction: str, value: Expr) -> Expr:
    return layer.call(reduction, value, axis=(-1,), keepdims=True)


def _below_maximum(layer: TfliteLayer) -> Expr:
    """How far each element lies below the largest of its row, as int32."""
    data, cast = layer.input(0), layer.graph.cast
    largest = cast(_along_row(layer, "max", data), "int32")
    return layer.call("subtract", largest, cast(data, "int32"))


def _exponent_factor(layer: TfliteLayer, beta: float) -> tuple[int, int]:
    """What takes int8 differences to Q5."""
    real = min(beta * layer.tensor(0).scale * 2**26, 2**31 - 1)
    require(real > 1, "its beta times its input's scale is too small")
    return split_factor(real)


@converts("SOFTMAX", dtypes=FLOAT_OR_QUANTIZED)
def _softmax(layer: TfliteLayer) -> Expr:
    data, beta = layer.input(0), float(layer.option("Beta"))
    if dtype_of(data) == "float32":
        scaled = data if beta == 1 else layer.call("multiply", data, beta)
        return layer.call("nn.softmax", scaled, axis=-1)
    if dtype_of(data) == "int16":
        require_output_quantization(layer, 2**15, 0)
        return words.softmax(layer.call, data, layer.tensor(0).scale * beta)
    multiplier, shift = _exponent_factor(layer, beta)
    dtype = layer.output.dtype
    steps = 2**8 if dtype == "int8" else 2**16
    require_output_quantization(layer, steps, -steps // 2)
    return layer.call("integer.softmax", data, multiplier=multiplier, shift=shift, out_dtype=dtype)


@converts("LOG_SOFTMAX", dtypes=FLOAT_OR_INT8)
def _log_softmax(layer: TfliteLayer) -> Expr:
    if dtype_of(layer.input(0)) == "float32":
        return layer.call("nn.log_softmax", layer.input(0), axis=-1)
    require_output_quantization(layer, 16, 127)
    fixed, distance = FixedPoint(layer.graph), _below_maximum(layer)
    multiplier, shift = _exponent_factor(layer, beta=1.0)
    radius = arithmetic.softmax_radius(shift)
    powers = arithmetic.round_shift(arithmetic.softmax_powers(multiplier, shift), 12)
    terms = layer.call("take", powers.astype(np.int32), distance, axis=0)
    log_total = fixed.log(_along_row(layer, "sum", terms))
    # Below this difference, the result would not fit Q5.
    lowest = fixed.rescale(
        fixed.add(log_total, -(2**31)), *split_factor(2 ** (31 - shift) / multiplier)
    )
    difference = layer.call("negative", distance)
    fits = fixed.call("greater", difference, fixed.call("maximum", lowest, -radius - 1))
    exponent = fixed.rescale(fixed.call("where", fits, difference, 0), multiplier, shift)
    steps = fixed.round_shift(fixed.sub(exponent, log_total), 22)
    stored = saturate(layer, steps, **whole_range("int8", 127))
    return layer.call("where", fits, stored, np.array(-128, np.int8))


@converts("L2_NORMALIZATION", dtypes=FLOAT_OR_INT8)
def _l2_normalization(layer: TfliteLayer) -> Expr:
    data = layer.input(0)
    if dtype_of(data) == "float32":
        norm = layer.call("sqrt", _along_row(layer, "sum", layer.call("multiply", data, data)))
        return layer.call("divide", data, layer.call("maximum", norm, 1e-6))
    fixed, steps = FixedPoint(layer.graph), centered(layer, data, layer.tensor(0).zero_point)
    squares = _along_row(layer, "sum", layer.call("multiply", steps, steps))
    multiplier, shift = fixed.inverse_sqrt(squares)
    scaled = fixed.rescale(steps, multiplier, fixed.add(shift, 7))
    return saturate(layer, scaled, **whole_range("int8"))
