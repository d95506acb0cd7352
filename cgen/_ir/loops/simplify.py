"""The simplifier. Its result equals its input for every value, overflow and NaN included."""

from __future__ import annotations

import math

from cgen._base.dtypes import INTEGERS
from cgen._ir.loops import expr as e
from cgen._ir.loops import stmt as s
from cgen._ir.loops.datatypes import RANGES
from cgen._ir.loops.expr import IntImm, PrimExpr
from cgen._ir.loops.facts import OPPOSITE, Facts, nonnegative_forms
from cgen._ir.loops.linear import Linear, is_sum
from cgen._ir.loops.nodes import BufferLoad, Let
from cgen._ir.loops.visit import mentioned, rewrite, substitute, substitute_in

_MIRRORED: dict[type[e.Binary], type[e.Binary]] = {e.LT: e.GT, e.LE: e.GE, e.GT: e.LT, e.GE: e.LE}


class Simplifier:
    """Simplifies expressions under one set of facts. Its results are interned."""

    def __init__(self, facts: Facts) -> None:
        self._facts = facts
        self._done: dict[PrimExpr, PrimExpr] = {}

    def __call__(self, expr: PrimExpr) -> PrimExpr:
        return rewrite(expr, self._node, self._done)

    def _node(self, node: PrimExpr) -> PrimExpr:
        facts = self._facts
        if node.operands and isinstance(node.operands[0], e.Constant):
            node = node.remade(node.operands)  # A class's constructor does not fold.
        node = facts.intern(node)
        if not node.acts:
            node = facts.intern(self._rule(node))
        if node.dtype in RANGES and not node.acts:
            low, high = facts.bounds(node)
            if low == high:
                return facts.intern(IntImm(node.dtype, low))
        return node

    def _rule(self, node: PrimExpr) -> PrimExpr:
        match node:
            case BufferLoad():
                return _table_entry(node)
            case Let():
                return self(substitute(node.body, {node.var: node.value}))
            case e.Cast():
                return self._cast(node)
            case e.Not(a=e.Comparison() as test) if test.a.dtype in RANGES:
                return self._node(OPPOSITE[type(test)](test.a, test.b))
            case e.Call(name="abs") if node.dtype in RANGES:
                return node.args[0] if self._facts.bounds(node.args[0]).low >= 0 else node
            case e.Binary() if node.a.dtype in RANGES:
                return self._integer_operator(node)
        return node

    def _integer_operator(self, node: e.Binary) -> PrimExpr:
        if is_sum(node):
            return self._built(self._recombined(self._facts.form(node)), node.dtype)
        match node:
            case e.Comparison():
                return self._comparison(node)
            case e.Min() | e.Max():
                return self._extreme(node)
            case e.Logical():
                return node.a if node.a is node.b else node
            case e.Div() | e.Mod() | e.FloorDiv() | e.FloorMod() if node.dtype in INTEGERS:
                return self._division(node)
        return node

    def _built(self, form: Linear, dtype: str) -> PrimExpr:
        return self._facts.form.built(form, dtype)

    def _cast(self, node: e.Cast) -> PrimExpr:
        """A conversion that changes no value need not come before another."""
        inner = node.value
        if isinstance(inner, e.Cast) and inner.dtype in RANGES and inner.value.dtype in RANGES:
            is_exact = self._facts.fits(inner.value, inner.dtype)
            return inner.value.astype(node.dtype) if is_exact else node
        return node

    def _extreme(self, node: e.Binary) -> PrimExpr:
        low, high = self._facts.form_bounds(self._facts.difference(node.a, node.b))
        if low < 0 < high:
            return node
        return node.a if (high <= 0) == isinstance(node, e.Min) else node.b

    def _comparison(self, node: e.Comparison) -> PrimExpr:
        facts, kind = self._facts, type(node)
        difference = facts.difference(node.a, node.b)
        if kind in (e.EQ, e.NE):
            low, high = facts.form_bounds(difference)
            step = math.gcd(*difference.terms.values()) or 1
            if low == high or not low <= 0 <= high or difference.constant % step:
                return e.const((low == high == 0) == (kind is e.EQ))
        else:
            low, high = facts.form_bounds(*nonnegative_forms(kind, difference))
            if low >= 0 or high < 0:
                return e.const(low >= 0)
        if node.reads or node.a.dtype == "bool":
            return node
        return self._tidy(node, difference)

    def _tidy(self, node: e.Comparison, difference: Linear) -> PrimExpr:
        """The comparison with each atom once and the constant on the right, if nothing wraps."""
        kind: type[e.Binary] = type(node)
        if all(coefficient < 0 for coefficient in difference.terms.values()):
            kind, difference = _MIRRORED.get(kind, kind), difference.times(-1)
        left, rest = difference.split(lambda _, coefficient: coefficient > 0)
        sides = left, rest.times(-1)
        dtype = node.a.dtype
        if not all(self._facts.form_bounds(side).within(*RANGES[dtype]) for side in sides):
            return node
        return e.binary(kind, *(self._built(side, dtype) for side in sides))

    def _division(self, node: e.Binary) -> PrimExpr:
        facts, a, b = self._facts, node.a, node.b
        is_natural = facts.bounds(a).low >= 0
        if facts.bounds(b).low < 0 or (isinstance(node, e.Div | e.Mod) and not is_natural):
            return node
        wants_quotient = isinstance(node, e.Div | e.FloorDiv)
        if is_natural and facts.lowest(facts.difference(b, a)) > 0:
            return IntImm(node.dtype, 0) if wants_quotient else a
        if not isinstance(b, IntImm) or b.value == 0 or a.reads:
            return node
        divide = self._quotient if wants_quotient else self._remainder
        form = divide(facts.exact_form(a), b.value, node.dtype)
        return node if form is None else self._built(form, node.dtype)

    def _quotient(self, form: Linear, divisor: int, dtype: str) -> Linear | None:
        """`form // divisor`, or None if a part of it would not fit the type."""
        whole, rest = self._multiples(form, divisor)
        whole = whole.divided(divisor)
        low, high = self._facts.form_bounds(rest)
        if low // divisor == high // divisor:
            return whole.shifted(low // divisor)
        inner: Linear | None
        if factored := self._factored(rest, divisor):
            factor, coarse, _ = factored
            inner = self._quotient(coarse, divisor // factor, dtype)
        elif nested := self._without_inner_quotient(rest, dtype):
            numerator, factor = nested
            inner = self._quotient(numerator, divisor * factor, dtype)
        else:
            inner = self._atom(e.FloorDiv, rest, divisor, dtype)
        return inner and whole.plus(inner)

    def _remainder(self, form: Linear, divisor: int, dtype: str) -> Linear | None:
        for atom, coefficient in form.terms.items():
            inner = _constant_divisor(atom, e.FloorMod)
            if inner and coefficient * inner % divisor == 0:
                numerator = self._facts.exact_form(atom.operands[0])
                form = form.plus(numerator.plus(Linear({atom: 1}), -1), coefficient)
        _, rest = self._multiples(form, divisor)
        low, high = self._facts.form_bounds(rest)
        if low // divisor == high // divisor:
            return rest.shifted(-(low // divisor) * divisor)
        if factored := self._factored(rest, divisor):
            factor, coarse, fine = factored
            outer = self._remainder(coarse, divisor // factor, dtype)
            return outer and fine.plus(outer, factor)
        return self._atom(e.FloorMod, rest, divisor, dtype)

    @staticmethod
    def _multiples(form: Linear, divisor: int) -> tuple[Linear, Linear]:
        """Split into a multiple of the divisor and a rest whose constant is below the divisor."""
        whole, rest = form.split(lambda _, coefficient: coefficient % divisor == 0)
        moved = form.constant // divisor * divisor
        return whole.shifted(moved), rest.shifted(-moved)

    def _factored(self, form: Linear, divisor: int) -> tuple[int, Linear, Linear] | None:
        """Write the form as `factor * coarse + fine`, with `0 <= fine < factor | divisor`."""
        factors = {math.gcd(coefficient, divisor) for coefficient in form.terms.values()}
        for factor in sorted(factors - {1}, reverse=True):
            coarse, fine = self._multiples(form, factor)
            if self._facts.form_bounds(fine).within(0, factor - 1):
                return factor, coarse.divided(factor), fine
        return None

    def _without_inner_quotient(self, form: Linear, dtype: str) -> tuple[Linear, int] | None:
        """Write `x // c + y` as `(x + c * y) // c`, so that two divisions become one."""
        for atom, coefficient in form.terms.items():
            if coefficient == 1 and (inner := _constant_divisor(atom, e.FloorDiv)):
                others = form.plus(Linear({atom: 1}), -1)
                return self._facts.exact_form(atom.operands[0]).plus(others, inner), inner
        return None

    def _atom(self, kind: type[e.Binary], form: Linear, divisor: int, dtype: str) -> Linear | None:
        facts = self._facts
        if divisor > RANGES[dtype][1] or not facts.form_bounds(form).within(*RANGES[dtype]):
            return None
        atom = facts.intern(e.binary(kind, self._built(form, dtype), IntImm(dtype, divisor)))
        return facts.exact_form(atom)

    def _recombined(self, form: Linear) -> Linear:
        """Replace each `x // c * c + x % c` by `x`."""
        pending = list(form.terms)
        while pending:
            atom = pending.pop()
            divisor = _constant_divisor(atom, e.FloorMod)
            if not divisor or atom not in form.terms:
                continue
            numerator = self._facts.exact_form(atom.operands[0])
            quotient = self._quotient(numerator, divisor, atom.dtype)
            if quotient is None:
                continue
            change = numerator.plus(quotient, -divisor).plus(Linear({atom: 1}), -1)
            candidate = form.plus(change, form.terms[atom])
            cancelled = [part for part in quotient.terms if part not in numerator.terms]
            if not any(part in candidate.terms for part in cancelled):
                form, pending = candidate, list(candidate.terms)
        return form


def _constant_divisor(atom: PrimExpr, kind: type[e.Binary]) -> int | None:
    if isinstance(atom, kind) and isinstance(atom.b, IntImm) and atom.b.value > 0:
        return None if atom.reads else atom.b.value
    return None


def _table_entry(load: BufferLoad) -> PrimExpr:
    table = load.buffer.table
    at = tuple(index.value for index in load.indices if isinstance(index, IntImm))
    if table is None or len(at) < len(load.indices):
        return load
    shaped = table if len(at) == table.ndim else table.ravel()
    is_inside = all(0 <= index < extent for index, extent in zip(at, shaped.shape))
    return e.const(shaped[at]) if is_inside else load


def simplified(statement: s.Stmt, facts: Facts | None = None) -> s.Stmt:
    """Simplify expressions, and drop decided branches, trivial loops and needless bindings."""
    facts = facts or Facts()
    return _statement(statement, facts, Simplifier(facts))


def _statement(statement: s.Stmt, facts: Facts, simplify: Simplifier) -> s.Stmt:
    if isinstance(statement, s.SeqStmt):
        return s.sequence(_statement(part, facts, simplify) for part in statement.seq)
    statement = statement.remade(
        [simplify(each) for each in statement.expressions], statement.bodies
    )
    if (replacement := _unwrapped(statement)) is not None:
        return _statement(replacement, facts, simplify)
    bodies = [
        simplified(body, facts.inside(statement, position))
        for position, body in enumerate(statement.bodies)
    ]
    if not bodies or any(each.acts for each in statement.expressions):
        return statement.remade(statement.expressions, bodies)
    if not any(map(s.parts, bodies)) and not isinstance(statement, s.While):
        return bodies[0]
    if isinstance(statement, s.LetStmt) and statement.var not in mentioned(bodies[0]):
        return bodies[0]
    return statement.remade(statement.expressions, bodies)


def _unwrapped(statement: s.Stmt) -> s.Stmt | None:
    """What is left of a statement whose own expressions decide what it does."""
    nothing = s.SeqStmt([])
    match statement:
        case s.For(extent=IntImm(value=count)) if count <= 1 and not statement.min.reads:
            body = statement.body if count == 1 else nothing
            return substitute_in(body, {statement.loop_var: statement.min})
        case s.IfThenElse(condition=IntImm(value=holds)):
            return (*statement.bodies, nothing)[not holds]
        case s.While(condition=IntImm(value=0)):
            return nothing
        case s.LetStmt(value=e.Constant() | e.Var()) if statement.var.dtype != "handle":
            return substitute_in(statement.body, {statement.var: statement.value})
        case s.Evaluate() if not statement.value.acts:
            return nothing
    return None
