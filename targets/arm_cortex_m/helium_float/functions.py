"""Spells a formula in what Helium can do, which is neither a branch nor a vector division.

The polynomials are those of `cgen_runtime.h`. Bounds are selections, since VMAXNM drops a NaN.
"""

from __future__ import annotations

import math
from functools import reduce

from cgen._ir.loops import tir
from cgen._ir.loops.expr import Comparison
from cgen._ir.loops.visit import nodes, with_operands
from cgen._lowering.layers.formulas import ROW_PEAK, ROW_SUM

Term = tir.PrimExpr

# `a * b + c`, rounded once; and a float whose exponent field is the lowest bits of its operand.
FMA, AS_EXPONENT = "fma", "as_exponent"

# Each from its highest power down.
_EXPM1_OVER_X = (0.008312573, 0.041890386, 0.16667114, 0.4999923, 1.0)
_ERF_OVER_X = (-0.00056312175, 0.0049175057, -0.026711276, 0.11280179, -0.37612325, 1.1283791)
_ROOT_OF_ERFC = (
    *(0.00014984206, -0.0015706026, 0.0028248932, 0.018629609),
    *(-0.04044143, -0.26178005, 0.7935802),
)
# Within 1% of -1 / x, from -2 to -1.
_FIRST_RECIPROCAL = (32 / 99, 144 / 99, 210 / 99)
# Adding it leaves a whole number in the lowest bits.
_ROUNDER = 1.5 * 2**23
# Numbers between these have a reciprocal that is far from both ends of the range.
_MODERATE = (1e-30, 1e30)


class UnsupportedError(Exception):
    """The formula needs an operation that Helium lacks, or too many registers."""


def _call(name: str, *operands: Term | float) -> Term:
    return tir.Call("float32", name, [tir.cast(each, "float32") for each in operands])


def _polynomial(x: Term, coefficients: tuple[float, ...]) -> Term:
    first, *others = coefficients
    return reduce(lambda total, c: _call(FMA, total, x, c), others, tir.const(first, "float32"))


def _maximum(a: Term, b: Term | float) -> Term:
    return _extreme(a, tir.cast(b, "float32"), is_maximum=True)


def _extreme(a: Term, b: Term, is_maximum: bool) -> Term:
    """A NaN in either operand is the result."""
    is_number = isinstance(b, tir.FloatImm) and not math.isnan(b.value)
    kept = a if is_number else tir.Select(tir.NE(b, b), b, a)
    return tir.Select(tir.GT(b, a) if is_maximum else tir.GT(a, b), b, kept)


def _split_exp(x: Term, halved: bool = False) -> tuple[Term, Term]:
    """`2^n`, or half that, and `e^r - 1`, where `e^x = 2^n e^r`. Below 2^-126 the first is 0."""
    rounder = _ROUNDER + 127 - halved
    x = _maximum(x, (halved - 127) * math.log(2))
    shifted = _call(FMA, x, math.log2(math.e), rounder)
    rest = _call(FMA, shifted - rounder, -math.log(2), x)
    return _call(AS_EXPONENT, shifted), rest * _polynomial(rest, _EXPM1_OVER_X)


def _exp_of_negative(x: Term) -> Term:
    scale, excess = _split_exp(x)
    return _call(FMA, excess, scale, scale)


def _is_below_peak(x: Term) -> bool:
    return isinstance(x, tir.Sub) and _is_call(x.b, ROW_PEAK) and x.b.operands[0] is x.a


def _exp(x: Term) -> Term:
    if _is_below_peak(x):
        return _exp_of_negative(x)
    # 2^128 is no float, though the result may be one. From 88.73 on, the product overflows.
    half, excess = _split_exp(_extreme(x, tir.const(88.8, "float32"), False), halved=True)
    return _call(FMA, excess, 2, 2) * half


def _reciprocal(negated: Term) -> Term:
    """Of a number from 1 to 2, by two of Newton's steps."""
    estimate = _polynomial(negated, _FIRST_RECIPROCAL)
    for _ in range(2):
        estimate = _call(FMA, _call(FMA, negated, estimate, 1), estimate, estimate)
    return estimate


def _sigmoid(x: Term) -> Term:
    power = _exp_of_negative(_call("copysign", x, -1))
    return _reciprocal(-1 - power) * tir.Select(x > 0, tir.const(1, "float32"), power)


def _tanh(x: Term) -> Term:
    """From `e^(-2|x|) - 1`, which keeps its digits near 0."""
    scale, excess = _split_exp(tir.abs(x) * -2)
    below_one = _call(FMA, excess, scale, scale - 1)
    return _call("copysign", _reciprocal(-2 - below_one) * below_one, x)


def _erf(x: Term) -> Term:
    size = tir.abs(x)
    root = _polynomial(_extreme(size - 1, tir.const(3, "float32"), False), _ROOT_OF_ERFC)
    for _ in range(3):
        root *= root
    return tir.Select(
        size >= 1, _call("copysign", 1 - root, x), _polynomial(x * x, _ERF_OVER_X) * x
    )


_FUNCTIONS = {"exp": _exp, "sigmoid": _sigmoid, "tanh": _tanh, "erf": _erf}


def _is_call(node: Term, *names: str) -> bool:
    return isinstance(node, tir.Call) and node.name in names


def is_reduction(node: Term) -> bool:
    return _is_call(node, ROW_SUM, ROW_PEAK)


def _is_safe_divisor(node: Term) -> bool:
    """Vectors take a subnormal number for 0, which a tiny divisor would bring to light."""
    if isinstance(node, tir.Add | tir.Max):
        return isinstance(node.b, tir.FloatImm) and _is_moderate(node.b)
    if _is_call(node, ROW_SUM):
        return _is_call(node.operands[0], "exp") and _is_below_peak(node.operands[0].operands[0])
    return _is_safe_divisor(node.operands[0]) if _is_call(node, "sqrt") else _is_moderate(node)


def _is_moderate(node: Term) -> bool:
    """Whether dividing by it is like multiplying by its reciprocal."""
    if isinstance(node, tir.FloatImm):
        return _MODERATE[0] < node.value < _MODERATE[1]
    if isinstance(node, tir.Add | tir.Max):
        return _is_moderate(node.a) and _is_moderate(node.b)
    return _is_call(node, "sqrt")


def _is_safe_choice(node: tir.Select) -> bool:
    """A subnormal number compares as 0. That is harmless where both values are then tiny too."""
    condition = node.condition
    if not isinstance(condition, Comparison):
        return True
    sides = condition.a, condition.b
    numbers = [abs(side.value) for side in sides if isinstance(side, tir.FloatImm)]
    if any(number > _MODERATE[0] for number in numbers):
        return True
    values = node.true_value, node.false_value
    factors = (each.operands if isinstance(each, tir.Mul) else (each,) for each in values)
    return bool(numbers) and all(any(side in set(each) for side in sides) for each in factors)


def _quotient(a: Term, b: Term, may_round_twice: bool) -> Term:
    is_power_of_two = isinstance(b, tir.FloatImm) and math.frexp(b.value)[0] == 0.5
    return a * (1 / b) if may_round_twice or is_power_of_two else a / b


def expanded(value: Term, uniform: set[Term]) -> Term:
    """`uniform` holds the terms that are the same for a whole row.

    Plain arithmetic keeps its exact result, since a quantization may follow.
    """
    order = nodes(value)
    is_exact = not any(is_reduction(node) or _is_call(node, *_FUNCTIONS) for node in order)
    done: dict[Term, Term] = {}
    for node in order:
        operands = [done[each] for each in node.operands]
        if isinstance(node, tir.Select) and not _is_safe_choice(node):
            raise UnsupportedError
        if isinstance(node, tir.Call) and node.name in _FUNCTIONS:
            done[node] = _FUNCTIONS[node.name](*operands)
        elif isinstance(node, tir.Min | tir.Max):
            done[node] = _extreme(operands[0], operands[1], isinstance(node, tir.Max))
        elif isinstance(node, tir.Div):
            if not _is_safe_divisor(node.b):
                raise UnsupportedError
            is_repeated = node.b in uniform and node not in uniform and _is_moderate(node.b)
            done[node] = _quotient(operands[0], operands[1], is_repeated and not is_exact)
        else:
            done[node] = with_operands(node, operands)
    return done[value]
