"""Operators of two or more operands that broadcast, and reductions."""

from __future__ import annotations

import functools
import math

from cgen._frontends.formulas import exact_floor_mod
from cgen._frontends.graph import shape_of
from cgen._frontends.tflite.fixed_point import FixedPoint
from cgen._frontends.tflite.layer import (
    ANY,
    FLOAT,
    FLOAT_OR_INT8,
    FLOAT_OR_QUANTIZED,
    NUMBERS,
    PLAIN_INTEGERS,
    QUANTIZED,
    TfliteLayer,
    converts,
)
from cgen._frontends.tflite.quantization import (
    activate,
    centered,
    every_value,
    factor,
    fused_activation,
    requantize,
    require_same_quantization,
    saturate,
    stored_as,
    whole_range,
)
from cgen._ir.ops.checks import require, same_dtype
from cgen._ir.ops.integer.arithmetic import split_factor
from cgen._ir.ops.shapes import normalize_axis
from cgen._ir.relay.expr import Expr

# The bits of headroom that sums of 8-bit values are given before they are rescaled.
SUM_SHIFT = 20


def _operands(layer: TfliteLayer) -> tuple[Expr, Expr]:
    first, second = layer.input(0), layer.input(1)
    same_dtype(first.tensor_type, second.tensor_type)
    return first, second


def _zero_points(layer: TfliteLayer) -> tuple[int, int]:
    return layer.tensor(0).zero_point, layer.tensor(1).zero_point


def _is_quantized(layer: TfliteLayer) -> bool:
    return layer.tensor(0).dtype in QUANTIZED


def _plain(layer: TfliteLayer, name: str) -> Expr:
    require(not layer.output.has_scale, f"quantized {layer.output.dtype} is not supported")
    return activate(layer, layer.call(name, *_operands(layer)), fused_activation(layer))


def _common_scale(layer: TfliteLayer) -> float:
    return 2 * max(layer.tensor(0).scale, layer.tensor(1).scale)


def _sum_on_common_scale(
    layer: TfliteLayer, left_shift: int, subtract: bool, **output: object
) -> Expr:
    scales = (layer.tensor(index).scale / _common_scale(layer) for index in (0, 1))
    multipliers, shifts = zip(*map(split_factor, scales))
    return layer.call(
        "integer.add",
        *_operands(layer),
        input_zero_points=_zero_points(layer),
        left_shift=left_shift,
        input_multipliers=multipliers,
        input_shifts=shifts,
        subtract=subtract,
        **output,
    )


@converts("ADD", "SUB", dtypes=NUMBERS)
def _add(layer: TfliteLayer) -> Expr:
    layer.ignore("PotScaleInt16")  # as TFLite Micro does
    subtract = layer.kind == "SUB"
    if not _is_quantized(layer):
        return _plain(layer, "subtract" if subtract else "add")
    left_shift = 15 if layer.tensor(0).dtype == "int16" else SUM_SHIFT
    real = _common_scale(layer) / (2**left_shift * layer.output.scale)
    output = stored_as(layer.output, fused_activation(layer))
    return _sum_on_common_scale(layer, left_shift, subtract, **factor(real), **output)


@converts("MUL", dtypes=NUMBERS)
def _mul(layer: TfliteLayer) -> Expr:
    if not _is_quantized(layer):
        return _plain(layer, "multiply")
    return quantized_product(layer, fused_activation(layer))


def quantized_product(layer: TfliteLayer, activation: str = "NONE") -> Expr:
    return layer.call(
        "integer.multiply",
        layer.input(0),
        layer.input(1),
        input_zero_points=_zero_points(layer),
        **factor(layer.tensor(0).scale * layer.tensor(1).scale / layer.output.scale),
        **stored_as(layer.output, activation),
    )


@converts("DIV", dtypes=(*FLOAT_OR_INT8, "int32"))
def _div(layer: TfliteLayer) -> Expr:
    if not _is_quantized(layer):
        return _plain(layer, "divide")
    (first, second), (first_zero, second_zero) = _operands(layer), _zero_points(layer)
    fixed = FixedPoint(layer.graph)
    divisors = centered(layer, every_value("int8"), second_zero)
    inverses, exponents = fixed.inverse(layer.call("maximum", layer.call("abs", divisors), 1))
    inverse, exponent, sign = (
        layer.call("integer.lookup", second, table)
        for table in (inverses, exponents, layer.call("sign", divisors))
    )
    dividend = layer.call("multiply", centered(layer, first, first_zero), sign)
    headroom = fixed.leading_sign_bits(dividend)
    quotient = fixed.rescale(dividend, inverse, headroom)
    divisor_scale = layer.tensor(1).scale * layer.output.scale
    multiplier, shift = split_factor(layer.tensor(0).scale / divisor_scale)
    steps = fixed.rescale(quotient, multiplier, fixed.sub(fixed.sub(shift, exponent), headroom))
    return saturate(layer, steps, **stored_as(layer.output, fused_activation(layer)))


@converts("SQUARED_DIFFERENCE", dtypes=NUMBERS)
def _squared_difference(layer: TfliteLayer) -> Expr:
    if not _is_quantized(layer):
        difference = layer.call("subtract", *_operands(layer))
        return layer.call("multiply", difference, difference)
    left_shift = 7 if layer.tensor(0).dtype == "int8" else 0
    difference = _sum_on_common_scale(layer, left_shift, subtract=True, **whole_range("int32"))
    real = _common_scale(layer) ** 2 / (4**left_shift * layer.output.scale)
    return requantize(
        layer, layer.call("multiply", difference, difference), 0, real, **stored_as(layer.output)
    )


@converts("ADD_N", dtypes=(*FLOAT_OR_INT8, "int32"))
def _add_n(layer: TfliteLayer) -> Expr:
    terms = layer.inputs()
    same_dtype(*(term.tensor_type for term in terms))
    add = functools.partial(layer.call, "add")
    if not _is_quantized(layer):
        return functools.reduce(add, terms)
    require_same_quantization(*map(layer.tensor, range(len(terms))))
    zero_point = layer.tensor(0).zero_point
    total = functools.reduce(add, (centered(layer, term, zero_point) for term in terms))
    return _store_running_sum(layer, total)


@converts("CUMSUM", dtypes=(*FLOAT_OR_INT8, *PLAIN_INTEGERS))
def _cumsum(layer: TfliteLayer) -> Expr:
    data, (axis,) = layer.input(0), layer.ints(1, "axis", 1)
    axis = normalize_axis(axis, data.tensor_type.rank)

    def in_order(value: Expr) -> Expr:
        return layer.call("reverse", value, axis=axis) if layer.option("Reverse") else value

    terms = centered(layer, data, layer.tensor(0).zero_point) if _is_quantized(layer) else data
    exclusive = bool(layer.option("Exclusive"))
    sums = in_order(layer.call("cumsum", in_order(terms), axis=axis, exclusive=exclusive))
    return _store_running_sum(layer, sums) if _is_quantized(layer) else sums


def _store_running_sum(layer: TfliteLayer, total: Expr) -> Expr:
    """TFLite Micro starts these sums from a stored 0, which is not a real 0."""
    source = layer.tensor(0)
    scaled = layer.call("multiply", centered(layer, total, source.zero_point), 2 ** (SUM_SHIFT - 1))
    real = 2 * source.scale / (2**SUM_SHIFT * layer.output.scale)
    return requantize(layer, scaled, 0, real, **stored_as(layer.output))


_SAME_IN_RELAY = {"POW": "power", "FLOOR_DIV": "floor_divide"}


@converts("MAXIMUM", "MINIMUM", dtypes=NUMBERS)
@converts("FLOOR_DIV", dtypes=(*FLOAT, *PLAIN_INTEGERS))
@converts("POW", dtypes=FLOAT)
@converts("LOGICAL_AND", "LOGICAL_OR", dtypes=("bool",))
def _binary(layer: TfliteLayer) -> Expr:
    return layer.call(_SAME_IN_RELAY.get(layer.kind, layer.kind.lower()), *_operands(layer))


@converts("FLOOR_MOD", dtypes=(*FLOAT, *PLAIN_INTEGERS))
def _floor_mod(layer: TfliteLayer) -> Expr:
    if layer.tensor(0).dtype in FLOAT:
        return exact_floor_mod(layer.graph, *_operands(layer))
    return _binary(layer)


_COMPARED = (*FLOAT_OR_INT8, *PLAIN_INTEGERS)


@converts("EQUAL", "NOT_EQUAL", dtypes=("bool", *_COMPARED))
@converts("LESS", "LESS_EQUAL", "GREATER", "GREATER_EQUAL", dtypes=_COMPARED)
def _compare(layer: TfliteLayer) -> Expr:
    def comparable(index: int, value: Expr) -> Expr:
        tensor = layer.tensor(index)
        if not tensor.has_scale or tensor.dtype != "int8":
            return value
        shifted = layer.call("multiply", centered(layer, value, tensor.zero_point), 256)
        return requantize(layer, shifted, 0, tensor.scale, **whole_range("int32"))

    return layer.call(layer.kind.lower(), *map(comparable, (0, 1), _operands(layer)))


@converts("SELECT", "SELECT_V2", dtypes=ANY, data=1)
def _select(layer: TfliteLayer) -> Expr:
    condition, then = layer.input(0), layer.input(1)
    if layer.kind == "SELECT" and condition.tensor_type.rank == 1:  # it chooses whole rows
        condition = layer.graph.reshape(condition, (-1, *[1] * (then.tensor_type.rank - 1)))
    return layer.call("where", condition, then, layer.input(2))


def _reduced_axes(layer: TfliteLayer) -> tuple[int, ...]:
    rank = layer.input(0).tensor_type.rank
    return tuple(sorted({normalize_axis(axis, rank) for axis in layer.ints(1, "axis")}))


@converts("REDUCE_MAX", "REDUCE_MIN", dtypes=NUMBERS)
@converts("REDUCE_PROD", dtypes=(*FLOAT, *PLAIN_INTEGERS))
@converts("REDUCE_ALL", "REDUCE_ANY", dtypes=("bool",))
def _reduce(layer: TfliteLayer) -> Expr:
    require_same_quantization(layer.tensor(0), layer.output)
    name = layer.kind.removeprefix("REDUCE_").lower()
    axes, keepdims = _reduced_axes(layer), bool(layer.option("KeepDims"))
    if not axes:
        return layer.input(0)
    return layer.call(name, layer.input(0), axis=axes, keepdims=keepdims)


@converts("SUM", dtypes=NUMBERS)
@converts("MEAN", dtypes=FLOAT_OR_QUANTIZED)
def _sum(layer: TfliteLayer) -> Expr:
    if not _is_quantized(layer):
        return _reduce(layer)
    data, source, axes = layer.input(0), layer.tensor(0), _reduced_axes(layer)
    multiplier, shift = split_factor(source.scale / layer.output.scale)
    if layer.kind == "MEAN":
        count = max(math.prod(shape_of(data)[axis] for axis in axes), 1)
        extra = min(count.bit_length() - 1, 32, 31 + shift)
        multiplier, shift = (multiplier << extra) // count, shift - extra
    return layer.call(
        "integer.sum",
        data,
        axis=axes,
        keepdims=bool(layer.option("KeepDims")),
        input_zero_point=source.zero_point,
        multiplier=multiplier,
        shift=shift,
        **stored_as(layer.output),
    )


@converts("ARG_MAX", "ARG_MIN", dtypes=("uint8", *NUMBERS))
def _arg_max(layer: TfliteLayer) -> Expr:
    layer.ignore("OutputType")  # the output tensor has it
    require(layer.output.dtype in PLAIN_INTEGERS, "its output is not int32 or int64")
    name = layer.kind.replace("_", "").lower()
    position = layer.call(name, layer.input(0), axis=layer.ints(1, "axis", 1))
    return layer.graph.cast(position, layer.output.dtype)
