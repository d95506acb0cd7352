"""Operators that normalize along the last axis: softmax, its logarithm, and the L2 norm."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from cgen._base.dtypes import Array
from cgen._frontends.graph import dtype_of
from cgen._frontends.tflite.fixed_point import FixedPoint
from cgen._frontends.tflite.layer import FLOAT_OR_INT8, FLOAT_OR_QUANTIZED, TfliteLayer, converts
from cgen._frontends.tflite.quantization import (
    centered,
    requantize,
    require_output_quantization,
    saturate,
    whole_range,
)
from cgen._ir.ops.checks import require
from cgen._ir.ops.integer import arithmetic
from cgen._ir.ops.integer.arithmetic import round_away, split_factor
from cgen._ir.relay.expr import Expr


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
        return _softmax_int16(layer, beta)
    multiplier, shift = _exponent_factor(layer, beta)
    dtype = layer.output.dtype
    steps = 2**8 if dtype == "int8" else 2**16
    require_output_quantization(layer, steps, -steps // 2)
    return layer.call("integer.softmax", data, multiplier=multiplier, shift=shift, out_dtype=dtype)


def _softmax_int16(layer: TfliteLayer, beta: float) -> Expr:
    fixed, cast = FixedPoint(layer.graph), layer.graph.cast
    # One table spans the exponents from -10 to 0, the other 1 / (1 + x) for x from 0 to 1.
    real = layer.tensor(0).scale * beta / (10 / 65535)
    differences = layer.call("negative", _below_maximum(layer))
    exponents = requantize(layer, differences, 0, real, **whole_range("int16", 32767))
    powers = _interpolate(layer, _table(np.exp, 10, zero_point=32767), exponents)
    total = _along_row(layer, "sum", cast(powers, "int32"))
    headroom = fixed.leading_sign_bits(total)
    mantissa = fixed.round_shift(fixed.call("left_shift", total, headroom), 14)
    fraction = requantize(layer, mantissa, 3 << 15, 1.0, **whole_range("int16"))
    inverse = _interpolate(layer, _table(lambda x: 1 / (1 + x), 1, zero_point=-32768), fraction)
    product = fixed.call("multiply", cast(powers, "int32"), cast(inverse, "int32"))
    doubled = fixed.call("right_shift", product, fixed.sub(29, headroom))
    rounded = fixed.call("right_shift", fixed.add(doubled, 1), 1)
    return cast(layer.graph.clip(rounded, 0, 32767), "int16")


def _table(function: Callable[[Array], Array], span: float, zero_point: int) -> Array:
    """513 samples over int16, each nudged to halve the error midway to the next. All in float32."""

    def sampled(points: Array) -> Array:
        exact = function(points.astype(np.float64) if function is np.exp else points)
        return np.asarray(exact.astype(np.float32) * gain)

    input_scale, output_scale = np.float32(span) / 65535, np.float32(2) / 65535
    first, last = input_scale * (-32768 - zero_point), input_scale * (32767 - zero_point)
    gain = 65536 / (output_scale * 32767 - output_scale * -32768)
    step = (last - first) / 512
    points = first + np.arange(513, dtype=np.float32) * step
    samples = round_away(sampled(points[:-1]))
    interpolated = round_away((sampled(points[1:]) + samples) / 2)
    error = interpolated - round_away(sampled(points[:-1] + step / 2))
    table = np.append(samples - round_away(error / 2), round_away(sampled(np.array(last))))
    return table.clip(-32768, 32767).astype(np.int16)


def _interpolate(layer: TfliteLayer, table: Array, position: Expr) -> Expr:
    fixed, cast = FixedPoint(layer.graph), layer.graph.cast
    wide = cast(position, "int32")
    index = fixed.add(fixed.call("right_shift", wide, 7), 256)
    base, following = (
        cast(layer.call("take", table, at, axis=0), "int32") for at in (index, fixed.add(index, 1))
    )
    rise = fixed.call("multiply", fixed.sub(following, base), fixed.call("bitwise_and", wide, 127))
    return cast(fixed.add(base, fixed.call("right_shift", fixed.add(rise, 64), 7)), "int16")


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
