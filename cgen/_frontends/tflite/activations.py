"""Functions of one element. On int8 they become a table, unless they only clamp or rescale."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from cgen._base.dtypes import Array, integer_range
from cgen._frontends.formulas import gelu
from cgen._frontends.graph import dtype_of
from cgen._frontends.tflite.arithmetic import quantized_product
from cgen._frontends.tflite.fixed_point import FixedPoint
from cgen._frontends.tflite.layer import (
    ANY,
    FLOAT,
    FLOAT_OR_INT8,
    FLOAT_OR_QUANTIZED,
    NUMBERS,
    PLAIN_INTEGERS,
    TfliteLayer,
    converts,
)
from cgen._frontends.tflite.model import TfliteTensor
from cgen._frontends.tflite.quantization import (
    activate,
    centered,
    clamp,
    every_value,
    requantize,
    saturate,
    store_steps,
    stored_as,
    whole_range,
)
from cgen._ir.ops.checks import require
from cgen._ir.ops.integer import arithmetic
from cgen._ir.ops.integer.arithmetic import round_shift, split_factor
from cgen._ir.relay.expr import Expr
from cgen._lowering.passes.quantized import words


def _is_float(layer: TfliteLayer) -> bool:
    return layer.tensor(0).dtype == "float32"


def _tabulated(layer: TfliteLayer, function: Callable[[Expr], Expr]) -> Expr:
    """`function` of the input. For int8 it is evaluated now, on every value."""
    data = layer.input(0)
    if dtype_of(data) != "int8":
        return function(data)
    return layer.call("integer.lookup", data, function(every_value("int8")))


def _int8_lookup(layer: TfliteLayer, table: Array) -> Expr:
    return layer.call("integer.lookup", layer.input(0), table.clip(-128, 127).astype(np.int8))


def _steps_of(source: TfliteTensor) -> Array:
    """Every int8 value less the zero point."""
    return np.arange(-128, 128) - source.zero_point


@converts("SIN", "COS", "LOG", "SQRT", "FLOOR", "CEIL", dtypes=FLOAT)
@converts("SIGN", dtypes=(*FLOAT, *PLAIN_INTEGERS))
@converts("LOGICAL_NOT", dtypes=("bool",))
def _same_in_relay(layer: TfliteLayer) -> Expr:
    return layer.call(layer.kind.lower(), layer.input(0))


@converts("NEG", dtypes=(*FLOAT, *PLAIN_INTEGERS))
def _neg(layer: TfliteLayer) -> Expr:
    return layer.call("negative", layer.input(0))


@converts("SQUARE", dtypes=FLOAT)
def _square(layer: TfliteLayer) -> Expr:
    return layer.call("multiply", layer.input(0), layer.input(0))


@converts("ROUND", dtypes=FLOAT)
def _round(layer: TfliteLayer) -> Expr:
    """Halves go to the even neighbour, where Relay's go away from zero."""
    data, call = layer.input(0), layer.call
    nearest = call("round", data)
    is_half = call("equal", call("abs", call("subtract", nearest, data)), 0.5)
    even = call("multiply", call("round", call("multiply", data, 0.5)), 2)
    return call("where", is_half, even, nearest)


@converts("CAST", dtypes=ANY)
def _cast(layer: TfliteLayer) -> Expr:
    layer.ignore("InDataType", "OutDataType")  # the tensors have them
    return layer.graph.cast(layer.input(0), layer.output.dtype)


@converts("RELU", "RELU6", "RELU_N1_TO_1", "RELU_0_TO_1", dtypes=FLOAT_OR_QUANTIZED)
def _relu(layer: TfliteLayer) -> Expr:
    data, source, result = layer.input(0), layer.tensor(0), layer.output
    if _is_float(layer):
        return activate(layer, data, layer.kind)
    # TFLite Micro's RELU6 never rescales.
    if layer.kind == "RELU6" or source.is_quantized_like(result):
        return layer.graph.clip(data, *clamp(source, layer.kind))
    real = source.scale / result.scale
    return requantize(layer, data, source.zero_point, real, **stored_as(result, layer.kind))


def _by_sign(layer: TfliteLayer, data: Expr, real: float, negative: Expr) -> Expr:
    """The data times `real` where it is not below its zero point, and `negative` elsewhere."""
    zero_point = layer.tensor(0).zero_point
    positive = requantize(layer, data, zero_point, real, **stored_as(layer.output))
    return layer.call("where", layer.call("less", data, zero_point), negative, positive)


@converts("LEAKY_RELU", dtypes=FLOAT_OR_QUANTIZED)
def _leaky_relu(layer: TfliteLayer) -> Expr:
    source, result, alpha = layer.tensor(0), layer.output, float(layer.option("Alpha"))
    if _is_float(layer):
        return layer.call("nn.leaky_relu", layer.input(0), alpha=alpha)

    def leaky(data: Expr) -> Expr:
        slope = source.scale * abs(alpha) / result.scale
        steps = requantize(layer, data, source.zero_point, slope, **whole_range("int32"))
        signed = layer.call("negative", steps) if alpha < 0 else steps
        negative = saturate(layer, signed, **stored_as(result))
        return _by_sign(layer, data, source.scale / result.scale, negative)

    return _tabulated(layer, leaky)


@converts("PRELU", dtypes=FLOAT_OR_QUANTIZED)
def _prelu(layer: TfliteLayer) -> Expr:
    data = layer.input(0)
    if _is_float(layer):
        sloped = layer.call("multiply", data, layer.input(1))
        return layer.call("where", layer.call("less", data, 0), sloped, data)
    real = layer.tensor(0).scale / layer.output.scale
    return _by_sign(layer, data, real, quantized_product(layer))


@converts("ABS", dtypes=NUMBERS)
def _abs(layer: TfliteLayer) -> Expr:
    source = layer.tensor(0)
    if not source.has_scale:
        return layer.call("abs", layer.input(0))

    def magnitude(data: Expr) -> Expr:
        steps = layer.call("abs", centered(layer, data, source.zero_point))
        real = source.scale / layer.output.scale
        return requantize(layer, steps, 0, real, **stored_as(layer.output))

    return _tabulated(layer, magnitude)


@converts("RSQRT", dtypes=FLOAT_OR_QUANTIZED)
def _rsqrt(layer: TfliteLayer) -> Expr:
    """Of a quantized value that is not positive, this is the largest one."""
    if _is_float(layer):
        return layer.call("rsqrt", layer.input(0))
    source, result, fixed = layer.tensor(0), layer.output, FixedPoint(layer.graph)
    multiplier, shift = split_factor(1 / (math.sqrt(source.scale) * result.scale))

    def rsqrt(data: Expr) -> Expr:
        steps = layer.call("maximum", centered(layer, data, source.zero_point), 0)
        root, exponent = fixed.inverse_sqrt(steps)
        scaled = fixed.rescale(
            fixed.rescale(1, root, fixed.add(exponent, 20)), multiplier, shift - 20
        )
        stored = saturate(layer, scaled, **stored_as(result))
        largest = np.array(integer_range(result.dtype)[1], result.dtype)
        return layer.call("where", layer.call("equal", steps, 0), largest, stored)

    return _tabulated(layer, rsqrt)


def _through_floats(layer: TfliteLayer, function: Callable[[Expr], Expr]) -> Expr:
    """A float function, which for int8 fills a table."""
    if _is_float(layer):
        return function(layer.input(0))
    source, result = layer.tensor(0), layer.output

    def quantized(data: Expr) -> Expr:
        steps = layer.graph.cast(centered(layer, data, source.zero_point), "float32")
        real = function(layer.call("multiply", steps, source.scale))
        scaled = layer.call("multiply", real, 1 / result.scale)
        return store_steps(layer, layer.call("round", scaled), result)

    return _tabulated(layer, quantized)


@converts("EXP", dtypes=FLOAT_OR_INT8)
def _exp(layer: TfliteLayer) -> Expr:
    return _through_floats(layer, lambda data: layer.call("exp", data))


@converts("ELU", dtypes=FLOAT_OR_INT8)
def _elu(layer: TfliteLayer) -> Expr:
    def elu(data: Expr) -> Expr:
        curve = layer.call("subtract", layer.call("exp", data), 1)
        return layer.call("where", layer.call("less", data, 0), curve, data)

    return _through_floats(layer, elu)


@converts("GELU", dtypes=FLOAT_OR_INT8)
def _gelu(layer: TfliteLayer) -> Expr:
    is_approximate = bool(layer.option("Approximate"))
    return _through_floats(layer, lambda data: gelu(layer.graph, data, is_approximate))


@converts("HARD_SWISH", dtypes=FLOAT_OR_INT8)
def _hard_swish(layer: TfliteLayer) -> Expr:
    if not _is_float(layer):
        return _int8_lookup(layer, _hard_swish_table(layer.tensor(0), layer.output))
    data = layer.input(0)
    gate = layer.graph.clip(layer.call("add", data, 3), 0, 6)
    return layer.call("multiply", layer.call("multiply", data, gate), 1 / 6)


def _hard_swish_table(source: TfliteTensor, result: TfliteTensor) -> Array:
    """TFLite computes this in 16-bit fixed point."""

    def times(values: Array, multiplier: int) -> Array:
        return np.asarray((values * arithmetic.short_multiplier(multiplier) + 2**14) >> 15)

    def saturated(values: Array) -> Array:
        return values.clip(-(2**15), 2**15 - 1)

    fine, fine_scale = _steps_of(source) << 7, source.scale / 128
    multiplier, shift = split_factor(fine_scale / result.scale)
    require(shift <= 0, "its output's scale is too small for its input's")
    gate_multiplier, gate_shift = split_factor(fine_scale / (3 / 32768))
    gate = times(saturated(fine << max(gate_shift - 1, 0)), gate_multiplier)
    gate = saturated(2 * gate) if gate_shift > 0 else round_shift(gate, -gate_shift)
    product = ((gate + 2**15) >> 1) * times(fine, multiplier)
    truncated = np.sign(product) * (abs(product) >> 15)
    return np.asarray(round_shift(truncated, -shift) + result.zero_point)


@converts("LOGISTIC", "TANH", dtypes=FLOAT_OR_QUANTIZED)
def _sigmoid(layer: TfliteLayer) -> Expr:
    source, is_tanh = layer.tensor(0), layer.kind == "TANH"
    if _is_float(layer):
        return layer.call("tanh" if is_tanh else "sigmoid", layer.input(0))
    if source.dtype == "int8":
        # TFLite Micro assumes the rest of the output's quantization.
        require(is_tanh or layer.output.zero_point == -128, "its output's zero point must be -128")
        return _int8_lookup(layer, _sigmoid_table(source, is_tanh))
    require(
        source.zero_point == layer.output.zero_point == 0
        and abs(math.log2(layer.output.scale) + 15) < 1e-3,
        "with int16, its zero points must be 0 and its output's scale 1/32768",
    )
    return words.sigmoid(layer.call, layer.input(0), source.scale, is_tanh)


def _sigmoid_table(source: TfliteTensor, is_tanh: bool) -> Array:
    steps = _steps_of(source)
    multiplier, shift = split_factor(source.scale * 2**27)
    radius = math.floor((15 << 27) / 2**shift)
    argument = arithmetic.rescale(steps.clip(-radius, radius), multiplier, shift)
    quotient = arithmetic.half_reciprocal(arithmetic.exp(-abs(argument), 5 if is_tanh else 4))
    if is_tanh:
        table = round_shift(np.sign(argument) * arithmetic.saturate(4 * (quotient - 2**29)), 24)
    else:
        upper = arithmetic.saturate(2 * quotient)
        probability = np.select([argument > 0, argument < 0], [upper, 2**31 - 1 - upper], 2**30)
        table = round_shift(probability, 23) - 128
    return np.select([steps <= -radius, steps >= radius], [-128, 127], table)
