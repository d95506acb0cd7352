"""What each integer operator can give before it wraps, from the intervals of its operands."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from cgen._ir.loops import expr as e


class Interval(NamedTuple):
    """Both ends are included."""

    low: int
    high: int

    def holds(self, value: int) -> bool:
        return self.low <= value <= self.high

    def within(self, low: int, high: int) -> bool:
        return low <= self.low and self.high <= high

    def joined(self, other: Interval) -> Interval:
        return Interval(min(self.low, other.low), max(self.high, other.high))

    def met(self, other: Interval) -> Interval:
        """The common part. If there is none the code is dead, and any answer will do."""
        low, high = max(self.low, other.low), min(self.high, other.high)
        return Interval(low, high) if low <= high else self

    def magnitudes(self) -> Interval:
        return Interval(max(self.low, -self.high, 0), max(-self.low, self.high))


def _extremes(
    kind: type[e.Binary], a: Interval, b: Interval, turns: tuple[int, ...] = ()
) -> Interval:
    """For an operator that is monotonic in `a`, and in `b` between the values in `turns`."""
    seconds = (*b, *filter(b.holds, turns))
    values = [kind.evaluate(first, second) for first in a for second in seconds]
    return Interval(min(values), max(values))


def _quotient(kind: type[e.Binary], a: Interval, b: Interval) -> Interval:
    return _extremes(kind, a, b, (-1, 0, 1))


def _shift(kind: type[e.Binary], a: Interval, b: Interval) -> Interval:
    return _extremes(kind, a, b, (0, 63))


def _remainder(kind: type[e.Binary], a: Interval, b: Interval) -> Interval:
    most = max(b.magnitudes().high - 1, 0)
    return Interval(max(min(a.low, 0), -most), min(max(a.high, 0), most))


def _modulo(kind: type[e.Binary], a: Interval, b: Interval) -> Interval:
    if a.low >= 0 and b.low >= 0:
        return _remainder(kind, a, b)
    return Interval(min(b.low + 1, 0), max(b.high - 1, 0))


def _bitwise(kind: type[e.Binary], a: Interval, b: Interval) -> Interval:
    masks = [each.high for each in (a, b) if each.low >= 0]
    if kind is e.BitwiseAnd and masks:
        return Interval(0, min(masks))
    both = a.joined(b)
    size = 1 << max(both.high, ~both.low).bit_length()
    return Interval(0 if both.low >= 0 else -size, size - 1)


_RULES: dict[type[e.Binary], Callable[[type[e.Binary], Interval, Interval], Interval]] = {
    **dict.fromkeys((e.Add, e.Sub, e.Mul, e.Min, e.Max, e.And, e.Or), _extremes),
    **dict.fromkeys((e.LT, e.LE, e.GT, e.GE), _extremes),
    **dict.fromkeys((e.Div, e.FloorDiv), _quotient),
    **dict.fromkeys((e.ShiftLeft, e.ShiftRight), _shift),
    **dict.fromkeys((e.BitwiseAnd, e.BitwiseOr, e.BitwiseXor), _bitwise),
    **dict.fromkeys((e.EQ, e.NE), lambda *_: Interval(0, 1)),
    e.Mod: _remainder,
    e.FloorMod: _modulo,
}


def satisfying(a: Interval, kind: type[e.Binary], limit: int) -> Interval:
    """The part of `a` that is below or above a limit, as the comparison asks."""
    if kind in (e.LT, e.LE):
        return a.met(Interval(a.low, limit - (kind is e.LT)))
    return a.met(Interval(limit + (kind is e.GT), a.high))


def of_operator(kind: type[e.Binary], a: Interval, b: Interval) -> Interval:
    """The results before they wrap."""
    low, high = _RULES[kind](kind, a, b)
    return Interval(int(low), int(high))
