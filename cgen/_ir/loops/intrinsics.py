"""The functions on scalar expressions that `te` and `tir` share, under TVM's names."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable

import numpy as np

from cgen._base.errors import Error
from cgen._ir.loops import datatypes
from cgen._ir.loops.datatypes import RANGES, is_floating
from cgen._ir.loops.expr import (
    Add,
    And,
    Binary,
    BitwiseAnd,
    BitwiseOr,
    BitwiseXor,
    Call,
    Div,
    FloorDiv,
    FloorMod,
    Mod,
    Mul,
    Operand,
    Or,
    PrimExpr,
    ShiftLeft,
    ShiftRight,
    Sub,
    as_condition,
    as_expr,
    binary,
    const,
    division,
    matched,
)
from cgen._ir.loops.nodes import Address, BufferLoad, ExternCall, Select

OfOne = Callable[[Operand], PrimExpr]
OfTwo = Callable[[Operand, Operand], PrimExpr]


def _float_call(name: str, *args: PrimExpr) -> PrimExpr:
    if not is_floating(args[0].dtype):
        remedy = 'Convert it first, as in x.astype("float32").'
        raise Error(f"{name} needs a float, and got {args[0].dtype}", remedy=remedy)
    return Call(args[0].dtype, name, args).folded()


def _of_float(name: str) -> OfOne:
    return lambda x: _float_call(name, as_expr(x))


def _of_floats(name: str) -> OfTwo:
    return lambda x, y: _float_call(name, *matched(x, y))


def _rounding(name: str) -> OfOne:
    def rounded(x: Operand) -> PrimExpr:
        value = as_expr(x)
        return _float_call(name, value) if is_floating(value.dtype) else value

    return rounded


def _classifier(name: str) -> OfOne:
    def classify(x: Operand) -> PrimExpr:
        value = as_expr(x)
        dtype = datatypes.with_lanes("bool", datatypes.lanes(value.dtype))
        return Call(dtype, name, [value]).folded() if is_floating(value.dtype) else const(0, dtype)

    return classify


def _bit_counter(name: str, result: str | None) -> OfOne:
    def count(x: Operand) -> PrimExpr:
        value = as_expr(x)
        if value.dtype not in RANGES:
            raise Error(f"{name} needs an integer, and got {value.dtype}")
        return Call(result or value.dtype, name, [value]).folded()

    return count


def _operator(kind: type[Binary]) -> OfTwo:
    return functools.partial(binary, kind)


def _divider(kind: type[Binary]) -> OfTwo:
    return functools.partial(division, kind)


acos, asin, atan = map(_of_float, ("acos", "asin", "atan"))
acosh, asinh, atanh = map(_of_float, ("acosh", "asinh", "atanh"))
cos, sin, tan = map(_of_float, ("cos", "sin", "tan"))
cosh, sinh, tanh = map(_of_float, ("cosh", "sinh", "tanh"))
exp, exp2, erf, sqrt = map(_of_float, ("exp", "exp2", "erf", "sqrt"))
log, log2, log10, log1p = map(_of_float, ("log", "log2", "log10", "log1p"))
atan2, copysign, fmod = map(_of_floats, ("atan2", "copysign", "fmod"))
hypot, nextafter, power = map(_of_floats, ("hypot", "nextafter", "pow"))
# `round` takes halves away from zero, and `nearbyint` to the even neighbour.
ceil, floor, trunc = map(_rounding, ("ceil", "floor", "trunc"))
round, nearbyint = map(_rounding, ("round", "nearbyint"))
isinf, isnan = map(_classifier, ("isinf", "isnan"))
clz, popcount = _bit_counter("clz", "int32"), _bit_counter("popcount", None)
add, subtract, multiply = map(_operator, (Add, Sub, Mul))
shift_left, shift_right = map(_operator, (ShiftLeft, ShiftRight))
bitwise_and, bitwise_or, bitwise_xor = map(_operator, (BitwiseAnd, BitwiseOr, BitwiseXor))
div, truncmod, floordiv, floormod = map(_divider, (Div, Mod, FloorDiv, FloorMod))
truncdiv, indexdiv, indexmod, pow = div, floordiv, floormod, power


def ceildiv(lhs: Operand, rhs: Operand) -> PrimExpr:
    return floordiv(as_expr(lhs) + rhs - 1, rhs)


def bitwise_not(x: Operand) -> PrimExpr:
    return ~as_expr(x)


def abs(x: Operand) -> PrimExpr:
    value = as_expr(x)
    if is_floating(value.dtype) or datatypes.is_signed(value.dtype):
        return Call(value.dtype, "abs", [value]).folded()
    return value


def exp10(x: Operand) -> PrimExpr:
    value = as_expr(x)
    return power(const(10, value.dtype), value)


def ldexp(x1: Operand, x2: Operand) -> PrimExpr:
    value = as_expr(x1)
    return _float_call("ldexp", value, as_expr(x2).astype("int32"))


def rsqrt(x: Operand) -> PrimExpr:
    root = sqrt(x)
    return const(1, root.dtype) / root


def sigmoid(x: Operand) -> PrimExpr:
    value = as_expr(x)
    one = const(1, value.dtype)
    return one / (one + exp(-value))


def isfinite(x: Operand) -> PrimExpr:
    return ~(isinf(x) | isnan(x))


def reinterpret(dtype: str, value: Operand) -> PrimExpr:
    """The same bits, seen as another type."""
    source, dtype = as_expr(value), datatypes.checked(dtype)
    if source.dtype == dtype:
        return source
    layouts = {(datatypes.bits(each), datatypes.lanes(each)) for each in (dtype, source.dtype)}
    if len(layouts) > 1 or datatypes.HANDLE in (dtype, source.dtype):
        raise Error(f"cannot reinterpret {source.dtype} as {dtype}")
    if not is_floating(dtype) and not is_floating(source.dtype):
        return source.astype(dtype)
    return Call(dtype, "reinterpret", [source]).folded()


def if_then_else(cond: Operand, t: Operand, f: Operand) -> PrimExpr:
    """`t` or `f`. Only the chosen one is evaluated."""
    return Select(cond, t, f).folded()


def likely(cond: Operand) -> PrimExpr:
    return as_condition(cond)


def all(*args: Operand) -> PrimExpr:
    return functools.reduce(_operator(And), args, const(True))


def any(*args: Operand) -> PrimExpr:
    return functools.reduce(_operator(Or), args, const(False))


def min_value(dtype: str) -> PrimExpr:
    """The lowest finite value of a type."""
    dtype = datatypes.checked(dtype)
    return (
        -max_value(dtype)
        if is_floating(dtype)
        else const(RANGES[datatypes.element(dtype)][0], dtype)
    )


def max_value(dtype: str) -> PrimExpr:
    """The highest finite value of a type."""
    scalar = datatypes.element(datatypes.checked(dtype))
    return const(np.finfo(scalar).max if is_floating(scalar) else RANGES[scalar][1], dtype)


def infinity(dtype: str) -> PrimExpr:
    if not is_floating(datatypes.checked(dtype)):
        raise Error(f"{dtype} has no infinity")
    return const(math.inf, dtype)


def call_extern(dtype: str, func_name: str, *args: Operand) -> PrimExpr:
    return ExternCall(dtype, func_name, args, pure=False)


def call_pure_extern(dtype: str, func_name: str, *args: Operand) -> PrimExpr:
    return ExternCall(dtype, func_name, args, pure=True)


def address_of(buffer_load: PrimExpr) -> PrimExpr:
    if not isinstance(buffer_load, BufferLoad):
        raise Error(f"{buffer_load} is not an element of a buffer, so it has no address")
    return Address(buffer_load.buffer, buffer_load.indices)


def ret(val: Operand) -> PrimExpr:
    """Return from the function. It stands alone in an `Evaluate`."""
    value = as_expr(val)
    return Call(value.dtype, "ret", [value])
