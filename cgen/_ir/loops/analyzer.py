"""TVM's `Analyzer`: the facts and the simplifier behind an interface that remembers bindings."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import ClassVar

from cgen._base.errors import Error
from cgen._ir.loops.datatypes import RANGES
from cgen._ir.loops.expr import IntImm, Operand, PrimExpr, Var, as_condition, as_expr, cast
from cgen._ir.loops.facts import Facts
from cgen._ir.loops.nodes import Range
from cgen._ir.loops.simplify import Simplifier
from cgen._ir.loops.visit import substitute


@dataclass(frozen=True)
class ConstIntBound:
    """Both ends are included."""

    min_value: int
    max_value: int

    POS_INF: ClassVar[int] = (1 << 63) - 1
    NEG_INF: ClassVar[int] = -POS_INF


class Analyzer:
    """What it proves holds with wrapping too, so `x + 1 > x` needs a bound on `x`."""

    def __init__(self) -> None:
        self._facts = Facts()
        self._values: dict[Var, PrimExpr] = {}

    def bind(self, var: Var, expr: Operand | Range) -> None:
        """Give a variable a value, or a range."""
        if isinstance(expr, Range):
            start, end = self.simplify(expr.min), self.simplify(expr.min + expr.extent)
            self._facts = self._facts.between(var, start, end)
        else:
            self._values[var] = self.simplify(cast(expr, var.dtype))

    def update(self, var: Var, info: ConstIntBound, override: bool = False) -> None:
        self._facts = self._facts.ranging(var, info.min_value, info.max_value)

    @contextmanager
    def constraint_scope(self, constraint: Operand) -> Iterator[None]:
        outer = self._facts
        self._facts = outer.given(self.simplify(as_condition(constraint)))
        try:
            yield
        finally:
            self._facts = outer

    def simplify(self, expr: Operand, steps: int = 2) -> PrimExpr:
        result = substitute(as_expr(expr), self._values)
        for _ in range(steps):
            result = Simplifier(self._facts)(result)
        return result

    def rewrite_simplify(self, expr: Operand) -> PrimExpr:
        return self.simplify(expr)

    def canonical_simplify(self, expr: Operand) -> PrimExpr:
        return self.simplify(expr)

    def const_int_bound(self, expr: Operand) -> ConstIntBound:
        value = self.simplify(expr)
        if value.dtype not in RANGES:
            raise Error(f"only integers have bounds, and {expr} is {value.dtype}")
        low, high = self._facts.bounds(value)
        return ConstIntBound(max(low, ConstIntBound.NEG_INF), high)

    def can_prove(self, expr: Operand, strength: int = 0) -> bool:
        result = self.simplify(as_condition(expr))
        return isinstance(result, IntImm) and bool(result.value)

    def can_prove_equal(self, lhs: Operand, rhs: Operand) -> bool:
        return self.can_prove(as_expr(lhs).equal(rhs))
