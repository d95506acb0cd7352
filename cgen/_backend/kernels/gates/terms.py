"""Gates as a graph of operations on 32 bits, with the bits of the operators that they stand for.

Each term knows its range. That proves that nothing wraps, and drops the clamps that cannot bind.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from enum import Enum, auto
from functools import cache
from itertools import product

import numpy as np

from cgen._backend.kernels.kernel import Built, Kernel
from cgen._backend.kernels.offers import rowwise_kernel
from cgen._backend.kernels.packing import PackedConstants, words
from cgen._backend.kernels.requantization import uniform_bounds, used_multiplier
from cgen._backend.kernels.vector.scaling import LaneOp, rescale_recipe, steps_of
from cgen._base.dtypes import integer_range, item_bytes
from cgen._ir.loops.visit import ordered
from cgen._ir.ops import integer
from cgen._ir.ops.integer.arithmetic import UNIT_MULTIPLIER, high_product
from cgen._ir.ops.integer.output import OneFactor
from cgen._ir.ops.tflite.sigmoid import SIGMOID_TABLE, TfliteLogistic, TfliteTanh
from cgen._lowering.layers.forms import Columns, Gates, GateValue
from cgen._lowering.layers.recognition.parts import rescale_of

_LOWEST, _HIGHEST = integer_range("int32")
# A place in the sigmoid's table has so many bits below its segment's number.
_FRACTION_BITS = 16


class TermOp(Enum):
    NUMBER = auto()
    READ = auto()
    ADD = auto()
    SUBTRACT = auto()
    MULTIPLY = auto()
    XOR = auto()
    ABS = auto()
    LOW_HALF = auto()  # the low 16 bits, unsigned
    SEGMENT = auto()  # a word of the sigmoid's table
    # The operands after the first are numbers.
    SHIFT_LEFT = auto()
    SHIFT_RIGHT = auto()
    HIGH = auto()  # (x * c) >> 32
    ROUND_HIGH = auto()  # x * c / 2^31, halves up
    CLAMP = auto()


@dataclass(frozen=True, eq=False)
class Term:
    operation: TermOp
    args: tuple[Term, ...]
    low: int
    high: int
    # Of a READ, as in `Columns`.
    operand: int = 0
    start: int = 0

    @property
    def is_number(self) -> bool:
        return self.operation is TermOp.NUMBER


class _MayWrapError(Exception):
    pass


def number(value: int) -> Term:
    return Term(TermOp.NUMBER, (), value, value)


def terms_in(root: Term) -> list[Term]:
    """Each once, after those that it uses."""
    return ordered([root], lambda term: term.args)


def result_term(form: Gates) -> Term | None:
    """None unless every step is known to fit 32 bits."""

    @cache
    def term(value: GateValue) -> Term:
        if isinstance(value, int):
            return number(value)
        if isinstance(value, Columns):
            return Term(TermOp.READ, (), *integer_range(form.sources[value.operand].dtype), *value)
        operator, operands = value.operator, list(map(term, value.operands))
        if isinstance(operator, TfliteLogistic | TfliteTanh):
            return _sigmoid(operator, *operands)
        assert isinstance(operator, OneFactor)
        scaled = _rescaled(_met(operator, operands), operator, operator.multiplier, operator.shift)
        return _clamped(_plus(scaled, operator.output_zero_point), operator.a_min, operator.a_max)

    try:
        return term(form.value)
    except _MayWrapError:
        return None


def gate_kernel(title: str, form: Gates, row: Built) -> Kernel:
    narrows = all(item_bytes(form.result.dtype) <= item_bytes(s.dtype) for s in form.sources)
    return rowwise_kernel(
        f"{title} gates",
        form.sources,
        form.result,
        row,
        _sigmoid_segments(),
        safe_offset=0 if narrows else None,
    )


def gate_summary(form: Gates) -> str:
    return f"Sigmoids with the sums and products around them, for a row of {form.units} values."


def _met(operator: OneFactor, operands: list[Term]) -> Term:
    """What an operator scales to its result."""
    if isinstance(operator, integer.IntegerRequantize):
        return _plus(operands[0], -operator.input_zero_point)
    assert isinstance(operator, integer.IntegerAdd | integer.IntegerMultiply)
    first, second = (_plus(x, -zero) for x, zero in zip(operands, operator.input_zero_points))
    if isinstance(operator, integer.IntegerMultiply):
        return _term(TermOp.MULTIPLY, int.__mul__, first, second)
    factors = zip((first, second), operator.input_multipliers, operator.input_shifts)
    first, second = (
        _rescaled(_left(x, operator.left_shift), operator, multiplier, shift)
        for x, multiplier, shift in factors
    )
    if operator.subtract:
        return _term(TermOp.SUBTRACT, int.__sub__, first, second)
    return _term(TermOp.ADD, int.__add__, first, second)


def _rescaled(x: Term, operator: OneFactor, multiplier: int, shift: int) -> Term:
    rescale = rescale_of(operator, multiplier, shift)
    recipe = rescale_recipe(rescale, uniform_bounds(x.low, x.high))
    if recipe is None and shift >= 0 and rescale.rounding != "tonearest":
        return _round_high(_left(x, shift), used_multiplier(rescale).item())
    if recipe is None:
        raise _MayWrapError
    for step in steps_of(recipe):
        assert step.operand is not None
        x = _RECIPE_STEPS[step.operation](x, step.operand)
    return x


def _sigmoid(operator: TfliteLogistic | TfliteTanh, x: Term) -> Term:
    """The curve less 1/2 is odd, so its table has only the upper half."""
    is_tanh = isinstance(operator, TfliteTanh)
    lift = _FRACTION_BITS - (8 if is_tanh else 9)
    lifts_first = operator.right_shift == 0 and operator.multiplier << lift < 1 << 16
    early, late = (lift, 0) if lifts_first else (0, lift)
    scaled = _term(TermOp.MULTIPLY, int.__mul__, x, number(operator.multiplier << early))
    argument = _rounded(scaled, operator.right_shift)
    magnitude = Term(TermOp.ABS, (argument,), 0, max(-argument.low, argument.high))
    # The logistic function ends one segment earlier than the table, short of 32,768.
    last = (256 << _FRACTION_BITS) - 1 if is_tanh else 254 << _FRACTION_BITS
    place = _left(_clamped(magnitude, 0, last >> late), late)
    segment = Term(TermOp.SEGMENT, (_right(place, _FRACTION_BITS),), 0, _HIGHEST)
    slope = Term(TermOp.LOW_HALF, (segment,), 0, 0xFFFF)
    # The word holds the slope once already, below the intercept.
    rise = Term(TermOp.MULTIPLY, (slope, _plus(place, -1)), -0xFFFF, _HIGHEST)
    height = Term(TermOp.ADD, (rise, segment), 0, _HIGHEST)
    highest = (32767 if is_tanh else 32766) << _FRACTION_BITS
    # The complement is 1 less than the negative, which makes halves round away from the middle.
    signed = Term(TermOp.XOR, (height, _right(argument, 31)), ~highest, highest)
    if is_tanh:
        return _rounded(signed, _FRACTION_BITS)
    return _plus(_rounded(signed, _FRACTION_BITS + 1), 1 << 14)


@cache
def _sigmoid_segments() -> PackedConstants:
    heights = SIGMOID_TABLE.astype(np.int64) - (1 << 15)
    slopes = np.diff(heights, append=heights[-1])
    intercepts = heights - slopes * np.arange(len(heights))
    return PackedConstants(
        words(intercepts * (1 << _FRACTION_BITS) + slopes).tobytes(),
        "for each segment of the sigmoid: its slope and its intercept, in 16 bits each",
    )


def _term(operation: TermOp, compute: Callable[..., int], *args: Term) -> Term:
    """`compute` has its extremes at the ends of its arguments' ranges."""
    corners = [compute(*ends) for ends in product(*((arg.low, arg.high) for arg in args))]
    return _within(operation, args, corners)


def _within(operation: TermOp, args: tuple[Term, ...], ends: Iterable[int]) -> Term:
    low, *_, high = sorted(ends)
    if low < _LOWEST or high > _HIGHEST:
        raise _MayWrapError
    return number(low) if low == high else Term(operation, args, low, high)


def _plus(x: Term, amount: int) -> Term:
    if amount and x.operation is TermOp.ADD and x.args[1].is_number:
        return _plus(x.args[0], x.args[1].low + amount)
    if not _LOWEST < amount <= _HIGHEST:
        raise _MayWrapError
    return _term(TermOp.ADD, int.__add__, x, number(amount)) if amount else x


def _left(x: Term, bits: int) -> Term:
    if bits and x.operation is TermOp.SHIFT_LEFT:
        return _left(x.args[0], x.args[1].low + bits)
    return _term(TermOp.SHIFT_LEFT, int.__lshift__, x, number(bits)) if bits else x


def _zero_bits(x: Term) -> int:
    return x.args[1].low if x.operation is TermOp.SHIFT_LEFT else 0


def _right(x: Term, bits: int) -> Term:
    if bits <= _zero_bits(x):
        return _left(x.args[0], _zero_bits(x) - bits) if bits else x
    return _term(TermOp.SHIFT_RIGHT, int.__rshift__, x, number(bits))


def _rounded(x: Term, bits: int) -> Term:
    """`x / 2^bits`. Halves go up."""
    return _right(x if bits <= _zero_bits(x) else _plus(x, 1 << (bits - 1)), bits)


def _high(x: Term, multiplier: int) -> Term:
    if multiplier == UNIT_MULTIPLIER:
        return _right(x, 2)
    return _term(TermOp.HIGH, lambda a, b: a * b >> 32, x, number(multiplier))


def _round_high(x: Term, multiplier: int) -> Term:
    if multiplier == UNIT_MULTIPLIER:
        return _rounded(x, 1)
    return _term(TermOp.ROUND_HIGH, lambda a, b: int(high_product(a, b)), x, number(multiplier))


def _less_one_if_negative(x: Term, _: int) -> Term:
    """Before a rounding shift, this moves halves away from zero."""
    if x.low >= 0:
        return x
    return _term(TermOp.ADD, int.__add__, x, _right(x, 31))


def _clamped(x: Term, low: int, high: int) -> Term:
    if low <= x.low and x.high <= high:
        return x
    ends = (min(max(end, low), high) for end in (x.low, x.high))
    return _within(TermOp.CLAMP, (x, number(low), number(high)), ends)


_RECIPE_STEPS: dict[LaneOp, Callable[[Term, int], Term]] = {
    LaneOp.SHIFT_LEFT: _left,
    LaneOp.HIGH: _high,
    LaneOp.ROUND_HIGH: _round_high,
    LaneOp.ADD_IF_NEGATIVE: _less_one_if_negative,
    LaneOp.ROUND_RIGHT: _rounded,
}
