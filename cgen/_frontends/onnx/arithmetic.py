"""Arithmetic, comparisons and casts, element by element."""

from __future__ import annotations

import functools
import math

import numpy as np

from cgen._base.dtypes import is_float
from cgen._frontends.formulas import exact_floor_mod
from cgen._frontends.graph import dtype_of, shape_of
from cgen._frontends.onnx.layer import OnnxLayer, converts
from cgen._frontends.onnx.tensors import dtype_named
from cgen._ir.ops.checks import require
from cgen._ir.relay.expr import Expr

_SAME_NAMES = (
    *("Abs", "Acos", "Acosh", "Asin", "Asinh", "Atan", "Atanh", "Ceil", "Cos", "Cosh", "Erf"),
    *("Exp", "Floor", "IsNaN", "Log", "Sigmoid", "Sign", "Sin", "Sinh", "Sqrt", "Tan", "Tanh"),
    *("Add", "Equal", "Greater", "Less"),
)
_DIRECT = {
    **{kind: kind.lower() for kind in _SAME_NAMES},
    "And": "logical_and",
    "BitwiseAnd": "bitwise_and",
    "BitwiseNot": "bitwise_not",
    "BitwiseOr": "bitwise_or",
    "BitwiseXor": "bitwise_xor",
    "Div": "divide",
    "GreaterOrEqual": "greater_equal",
    "LessOrEqual": "less_equal",
    "Mul": "multiply",
    "Neg": "negative",
    "Not": "logical_not",
    "Or": "logical_or",
    "Relu": "nn.relu",
    "Round": "onnx.round",
    "Sub": "subtract",
    "Where": "where",
    "Xor": "logical_xor",
}
_FOLDS = {"Max": "maximum", "Min": "minimum", "Sum": "add", "Mean": "add"}


@converts(*_DIRECT)
def _direct(layer: OnnxLayer) -> Expr:
    return layer.call(_DIRECT[layer.kind], *layer.inputs())


@converts(*_FOLDS)
def _fold(layer: OnnxLayer) -> Expr:
    result = functools.reduce(functools.partial(layer.call, _FOLDS[layer.kind]), layer.inputs())
    return layer.call("divide", result, len(layer.values)) if layer.kind == "Mean" else result


@converts("Reciprocal")
def _reciprocal(layer: OnnxLayer) -> Expr:
    return layer.call("divide", 1, layer.input(0))


def log1p(layer: OnnxLayer, x: Expr) -> Expr:
    """Kahan's form, which corrects the rounding of `1 + x`."""
    call = layer.call
    moved = call("add", x, 1)
    kept = call("subtract", moved, 1)
    correction = call("where", call("equal", kept, x), 1, call("divide", x, kept))
    return call(
        "where", call("equal", kept, 0), x, call("multiply", call("log", moved), correction)
    )


@converts("Log1p")
def _log1p(layer: OnnxLayer) -> Expr:
    return log1p(layer, layer.input(0))


@converts("Expm1")
def _expm1(layer: OnnxLayer) -> Expr:
    call, x = layer.call, layer.input(0)
    # tanh(x / 2) * (exp(x) + 1) has no cancellation near 0.
    return call("multiply", call("tanh", call("divide", x, 2)), call("add", call("exp", x), 1))


@converts("Mod")
def _mod(layer: OnnxLayer) -> Expr:
    call, (dividend, divisor) = layer.call, layer.inputs()
    if layer.flag("fmod"):
        return call("mod", dividend, divisor)
    if not is_float(dtype_of(dividend)):
        return call("floor_mod", dividend, divisor)
    return exact_floor_mod(layer.graph, dividend, divisor)


@converts("Pow")
def _pow(layer: OnnxLayer) -> Expr:
    base, exponent = layer.inputs()
    cast = layer.graph.cast
    is_one_number = math.prod(shape_of(exponent)) == 1
    if layer.is_known(1) and is_one_number and len(shape_of(exponent)) <= len(shape_of(base)):
        power = layer.number(1, "exponent")
        if power in (1, 2, 3, 4):
            return functools.reduce(functools.partial(layer.call, "multiply"), [base] * int(power))
        if power == 0.5 and is_float(dtype_of(base)):
            return layer.call("sqrt", base)
    working = dtype_of(base) if is_float(dtype_of(base)) else "float64"
    return cast(layer.call("power", cast(base, working), cast(exponent, working)), dtype_of(base))


@converts("BitShift")
def _bit_shift(layer: OnnxLayer) -> Expr:
    direction = layer.choice("direction", ("LEFT", "RIGHT"))
    return layer.call(f"{direction.lower()}_shift", *layer.inputs())


@converts("IsInf")
def _is_inf(layer: OnnxLayer) -> Expr:
    x, signs = layer.input(0), (layer.flag("detect_negative"), layer.flag("detect_positive"))
    if all(signs):
        return layer.call("isinf", x)
    return layer.call("equal", x, -np.inf if signs[0] else np.inf if signs[1] else np.nan)


@converts("Cast", "CastLike")
def _cast(layer: OnnxLayer) -> Expr:
    # These two concern 8-bit floats, which are refused.
    layer.ignore("saturate", "round_mode")
    is_like = layer.kind == "CastLike"
    dtype = dtype_of(layer.input(1)) if is_like else dtype_named(layer.attribute("to"))
    return layer.graph.cast(layer.input(0), dtype)


@converts("BitCast")
def _bit_cast(layer: OnnxLayer) -> Expr:
    data, dtype = layer.input(0), dtype_named(layer.attribute("to"))
    require(dtype != "bool", "bits cannot be read as bool")
    number = layer.graph.cast(data, "uint8") if dtype_of(data) == "bool" else data
    return layer.call("reinterpret", number, dtype=dtype)
