"""Builders for elementwise operators, and for those that fill, join and measure tensors."""

from __future__ import annotations

from collections.abc import Callable, Iterable

from cgen._ir.ops import tensor as ops
from cgen._ir.relay.expr import Call, Expr
from cgen._ir.relay.operator import Operator
from cgen.relay.op._building import Integers, as_tuple, call, named

__all__ = [
    "abs",
    "acos",
    "acosh",
    "add",
    "asin",
    "asinh",
    "atan",
    "atanh",
    "bitwise_and",
    "bitwise_not",
    "bitwise_or",
    "bitwise_xor",
    "ceil",
    "clip",
    "concatenate",
    "copy",
    "cos",
    "cosh",
    "divide",
    "einsum",
    "equal",
    "erf",
    "exp",
    "fixed_point_multiply",
    "floor",
    "floor_divide",
    "floor_mod",
    "greater",
    "greater_equal",
    "isfinite",
    "isinf",
    "isnan",
    "left_shift",
    "less",
    "less_equal",
    "log",
    "log2",
    "log10",
    "logical_and",
    "logical_not",
    "logical_or",
    "logical_xor",
    "maximum",
    "minimum",
    "mod",
    "multiply",
    "ndarray_size",
    "negative",
    "not_equal",
    "ones",
    "ones_like",
    "power",
    "right_shift",
    "round",
    "rsqrt",
    "shape_of",
    "sigmoid",
    "sign",
    "sin",
    "sinh",
    "sqrt",
    "stack",
    "subtract",
    "tan",
    "tanh",
    "trunc",
    "trunc_divide",
    "trunc_mod",
    "zeros",
    "zeros_like",
]


def _unary(definition: type[Operator]) -> Callable[..., Call]:
    @named(definition)
    def build(data: Expr) -> Call:
        return call(definition, data)

    return build


def _binary(definition: type[Operator]) -> Callable[..., Call]:
    @named(definition)
    def build(lhs: Expr, rhs: Expr) -> Call:
        return call(definition, lhs, rhs)

    return build


abs = _unary(ops.Abs)
acos = _unary(ops.Acos)
acosh = _unary(ops.Acosh)
asin = _unary(ops.Asin)
asinh = _unary(ops.Asinh)
atan = _unary(ops.Atan)
atanh = _unary(ops.Atanh)
bitwise_not = _unary(ops.BitwiseNot)
ceil = _unary(ops.Ceil)
copy = _unary(ops.Copy)
cos = _unary(ops.Cos)
cosh = _unary(ops.Cosh)
erf = _unary(ops.Erf)
exp = _unary(ops.Exp)
floor = _unary(ops.Floor)
isfinite = _unary(ops.Isfinite)
isinf = _unary(ops.Isinf)
isnan = _unary(ops.Isnan)
log = _unary(ops.Log)
log10 = _unary(ops.Log10)
log2 = _unary(ops.Log2)
logical_not = _unary(ops.LogicalNot)
negative = _unary(ops.Negative)
ones_like = _unary(ops.OnesLike)
round = _unary(ops.Round)
rsqrt = _unary(ops.Rsqrt)
sigmoid = _unary(ops.Sigmoid)
sign = _unary(ops.Sign)
sin = _unary(ops.Sin)
sinh = _unary(ops.Sinh)
sqrt = _unary(ops.Sqrt)
tan = _unary(ops.Tan)
tanh = _unary(ops.Tanh)
trunc = _unary(ops.Trunc)
zeros_like = _unary(ops.ZerosLike)

add = _binary(ops.Add)
bitwise_and = _binary(ops.BitwiseAnd)
bitwise_or = _binary(ops.BitwiseOr)
bitwise_xor = _binary(ops.BitwiseXor)
divide = _binary(ops.Divide)
equal = _binary(ops.Equal)
floor_divide = _binary(ops.FloorDivide)
floor_mod = _binary(ops.FloorMod)
greater = _binary(ops.Greater)
greater_equal = _binary(ops.GreaterEqual)
left_shift = _binary(ops.LeftShift)
less = _binary(ops.Less)
less_equal = _binary(ops.LessEqual)
logical_and = _binary(ops.LogicalAnd)
logical_or = _binary(ops.LogicalOr)
logical_xor = _binary(ops.LogicalXor)
maximum = _binary(ops.Maximum)
minimum = _binary(ops.Minimum)
mod = _binary(ops.Mod)
multiply = _binary(ops.Multiply)
not_equal = _binary(ops.NotEqual)
power = _binary(ops.Power)
right_shift = _binary(ops.RightShift)
subtract = _binary(ops.Subtract)
trunc_divide = _binary(ops.TruncDivide)
trunc_mod = _binary(ops.TruncMod)


def zeros(shape: Integers, dtype: str) -> Call:
    return call(ops.Zeros, shape=shape, dtype=dtype)


def ones(shape: Integers, dtype: str) -> Call:
    return call(ops.Ones, shape=shape, dtype=dtype)


def clip(a: Expr, a_min: float, a_max: float) -> Call:
    return call(ops.Clip, a, a_min=a_min, a_max=a_max)


def fixed_point_multiply(data: Expr, multiplier: int, shift: int) -> Call:
    return call(ops.FixedPointMultiply, data, multiplier=multiplier, shift=shift)


def concatenate(data: Expr | Iterable[Expr], axis: int) -> Call:
    return call(ops.Concatenate, as_tuple(data), axis=axis)


def einsum(data: Expr | Iterable[Expr], equation: str) -> Call:
    return call(ops.Einsum, as_tuple(data), equation=equation)


def stack(data: Expr | Iterable[Expr], axis: int) -> Call:
    return call(ops.Stack, as_tuple(data), axis=axis)


def shape_of(data: Expr, dtype: str = "int32") -> Call:
    return call(ops.ShapeOf, data, dtype=dtype)


def ndarray_size(data: Expr, dtype: str = "int32") -> Call:
    return call(ops.NdarraySize, data, dtype=dtype)
