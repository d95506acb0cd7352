"""What is known about integers at one place of a program, and the bounds that follow.

Bounds respect wrapping: an expression that may overflow can be anything in its type.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

from cgen._base.numbers import ceil_div
from cgen._ir.loops import expr as e
from cgen._ir.loops import intervals
from cgen._ir.loops import stmt as s
from cgen._ir.loops.datatypes import RANGES, bits
from cgen._ir.loops.expr import PrimExpr
from cgen._ir.loops.intervals import Interval
from cgen._ir.loops.linear import Linear, LinearForms, is_sum
from cgen._ir.loops.nodes import BufferLoad, Select
from cgen._ir.loops.visit import Interner, ordered

OPPOSITE: dict[type[e.Binary], type[e.Binary]] = {
    e.LT: e.GE,
    e.LE: e.GT,
    e.GT: e.LE,
    e.GE: e.LT,
    e.EQ: e.NE,
    e.NE: e.EQ,
}


def _integer_operands(node: PrimExpr) -> Sequence[PrimExpr]:
    if isinstance(node, BufferLoad):
        return ()
    return [operand for operand in node.operands if operand.dtype in RANGES]


def loop_end(loop: s.For) -> PrimExpr:
    if isinstance(loop.extent, e.Sub) and loop.extent.b is loop.min:
        return loop.extent.a
    return loop.min + loop.extent


def nonnegative_forms(kind: type[e.Binary], difference: Linear) -> list[Linear]:
    """What is at least zero if `a kind b` holds, where `difference` is `a - b`."""
    forms = [difference] if kind in (e.GT, e.GE, e.EQ) else []
    forms += [difference.times(-1)] if kind in (e.LT, e.LE, e.EQ) else []
    return [form.shifted(-1) if kind in (e.LT, e.GT) else form for form in forms]


class Facts:
    """Never changes what it knows: `given`, `ranging` and the like return a wider copy."""

    def __init__(self, parent: Facts | None = None) -> None:
        self.intern: Interner = parent.intern if parent else Interner()
        self.form: LinearForms = parent.form if parent else LinearForms(self.intern)
        self._ranges: dict[PrimExpr, Interval] = dict(parent._ranges) if parent else {}
        self._nonnegative: list[Linear] = list(parent._nonnegative) if parent else []
        self._bounds: dict[PrimExpr, Interval] = {}

    def bounds(self, expr: PrimExpr) -> Interval:
        root = self.intern(expr)
        if root not in self._bounds:
            for node in ordered([root], _integer_operands, self._bounds):
                self._bounds[node] = self._bounds_of(node)
        return self._bounds[root]

    def fits(self, expr: PrimExpr, dtype: str) -> bool:
        return self.bounds(expr).within(*RANGES[dtype])

    def _bounds_of(self, node: PrimExpr) -> Interval:
        if isinstance(node, e.IntImm):
            return Interval(node.value, node.value)
        whole = Interval(*RANGES[node.dtype])
        found = self._unwrapped(node)
        if found is None or not found.within(*whole):
            found = whole
        if node in self._ranges:
            found = found.met(self._ranges[node])
        exact = self.unwrapped_form(self.form(node), node.dtype) if is_sum(node) else None
        return found.met(self.form_bounds(exact)) if exact else found

    def _unwrapped(self, node: PrimExpr) -> Interval | None:
        if isinstance(node, BufferLoad):
            return node.buffer.limits and Interval(*node.buffer.limits)
        if isinstance(node, e.SizeVar):
            return Interval(0, RANGES[node.dtype][1])
        known = [self._bounds[operand] for operand in _integer_operands(node)]
        if len(known) < len(node.operands):
            return None
        match node:
            case e.Min() | e.Max():
                return self._extreme_bounds(node)
            case e.Binary():
                return intervals.of_operator(type(node), *known)
            case e.Cast():
                return known[0]
            case Select():
                return self._arm_bounds(node, True).joined(self._arm_bounds(node, False))
            case e.Call(name="abs"):
                return known[0].magnitudes()
            case e.Call(name="clz" | "popcount"):
                return Interval(0, bits(node.args[0].dtype))
        return None

    def _extreme_bounds(self, node: e.Binary) -> Interval:
        """The mean of the operands lies between their extremes, which bounds a reflection."""
        a, b = node.a, node.b
        low, high = plain = intervals.of_operator(type(node), self._bounds[a], self._bounds[b])
        if isinstance(b, e.IntImm):
            return plain

        if isinstance(node, e.Max):
            return plain.met(Interval(ceil_div(self._sum_bounds(a, b).low, 2), high))
        # What is reflected at both ends is `min(max(x, y), b)`, so `min(x, b)` or `min(y, b)`.
        choices = a.operands if isinstance(a, e.Max) else (a,)
        most = max(min(self._bounds[x].high, self._sum_bounds(x, b).high // 2) for x in choices)
        return plain.met(Interval(low, most))

    def _sum_bounds(self, a: PrimExpr, b: PrimExpr) -> Interval:
        """Of `a + b` without wrapping. It sees through `c - a` even if `a` is a loaded value."""
        if isinstance(b, e.Sub) and b.b is a and b.reads:
            total = self._bounds[b.a]
            if intervals.of_operator(e.Sub, total, self._bounds[a]).within(*RANGES[b.dtype]):
                return total
        return self.form_bounds(self.exact_form(a).plus(self.exact_form(b)))

    def _arm_bounds(self, choice: Select, holds: bool) -> Interval:
        """Knows that `x + 5` is below 5 where it is chosen by `x < 0`."""
        arm, test = choice.true_value if holds else choice.false_value, choice.condition
        if not (isinstance(test, e.LT | e.LE | e.GT | e.GE) and isinstance(test.b, e.IntImm)):
            return self._bounds[arm]
        kind = type(test) if holds else OPPOSITE[type(test)]
        tested = intervals.satisfying(self._bounds[test.a], kind, test.b.value)
        if isinstance(arm, e.Binary) and arm.a is test.a:
            results = intervals.of_operator(type(arm), tested, self._bounds[arm.b])
            return results if results.within(*RANGES[arm.dtype]) else self._bounds[arm]
        return tested if arm is test.a else self._bounds[arm]

    def exact_form(self, expr: PrimExpr) -> Linear:
        """A form that equals the expression without wrapping; at worst, the expression alone."""
        node = self.intern(expr)
        form = self.form(node)
        self.bounds(node)
        if not is_sum(node) or node in form.terms:
            return form
        return self.unwrapped_form(form, node.dtype) or Linear({node: 1})

    def unwrapped_form(self, form: Linear, dtype: str) -> Linear | None:
        """The form moved by a multiple of the type's size to lie inside the type, if it can be."""
        lowest, highest = RANGES[dtype]
        low, high = self.form_bounds(form)
        size = highest - lowest + 1
        excess = (low - lowest) // size * size
        return form.shifted(-excess) if high - excess <= highest else None

    def form_bounds(self, form: Linear) -> Interval:
        return Interval(self.lowest(form), -self.lowest(form.times(-1)))

    def lowest(self, form: Linear) -> int:
        """A lower bound. Taking away what is known not to be negative may show a better one."""
        best = self._lowest_by_terms(form)
        for fact in reversed(self._nonnegative):
            factor = max(form.terms.get(atom, 0) // k for atom, k in fact.terms.items())
            if factor > 0:
                rest = form.plus(fact, -factor)
                if (low := self._lowest_by_terms(rest)) >= best:
                    best, form = low, rest
        return best

    def _lowest_by_terms(self, form: Linear) -> int:
        total = form.constant
        for atom, coefficient in form.terms.items():
            # An atom of a fact may be the very node whose bounds are being worked out.
            known = self._bounds.get(atom) or self._ranges.get(atom) or RANGES[atom.dtype]
            total += coefficient * known[coefficient < 0]
        return total

    def difference(self, a: PrimExpr, b: PrimExpr) -> Linear:
        return self.exact_form(a).plus(self.exact_form(b), -1)

    def ranging(self, var: PrimExpr, low: int, high: int) -> Facts:
        wider = Facts(self)
        wider._ranges[self.intern(var)] = Interval(low, max(low, high))
        return wider

    def between(self, var: e.Var, start: PrimExpr, end: PrimExpr) -> Facts:
        """With `start <= var < end`, as at the top of a loop."""
        wider = self.ranging(var, self.bounds(start).low, self.bounds(end).high - 1)
        for kind, limit in ((e.GE, start), (e.LT, end)):
            if not isinstance(limit, e.IntImm) and not limit.reads:
                wider._learn(nonnegative_forms(kind, wider.difference(var, limit)))
        return wider

    def given(self, condition: PrimExpr, holds: bool = True, *, loads: bool = True) -> Facts:
        """With a condition's outcome known. Without `loads`, nothing is learnt about memory."""
        forms = [
            form
            for kind, a, b in _comparisons(condition, holds)
            if a.dtype in RANGES and not (a.acts or b.acts) and (loads or not (a.reads or b.reads))
            for form in nonnegative_forms(kind, self.difference(a, b))
        ]
        if not forms:
            return self
        wider = Facts(self)
        wider._learn(forms)
        return wider

    def _learn(self, forms: Sequence[Linear]) -> None:
        # A fact is used with the bounds of its atoms, also where no expression has them.
        self._ranges.update({atom: self.bounds(atom) for form in forms for atom in form.terms})
        for form in forms:
            if len(form.terms) > 1:
                self._nonnegative.append(form)
            elif form.terms:
                ((atom, k),) = form.terms.items()
                low, high = known = self._ranges[atom]
                limit = form.constant // abs(k)
                self._ranges[atom] = known.met(
                    Interval(-limit, high) if k > 0 else Interval(low, limit)
                )
        self._bounds.clear()

    def inside(self, statement: s.Stmt, position: int = 0) -> Facts:
        """What is known in the body of a statement that has this position."""
        match statement:
            case s.For():
                return self.between(statement.loop_var, statement.min, loop_end(statement))
            case s.AttrStmt(is_loop=True):
                return self.between(statement.node, e.const(0), statement.value)
            case s.LetStmt() if statement.var.dtype in RANGES:
                return self.ranging(statement.var, *self.bounds(statement.value))
            case s.IfThenElse():
                return self.given(statement.condition, position == 0, loads=False)
        return self

    def map_bodies(self, statement: s.Stmt, rule: Callable[[s.Stmt, Facts], s.Stmt]) -> s.Stmt:
        """The statement with `rule` applied to each body, and to what is known in there."""
        bodies = [
            rule(body, self.inside(statement, at)) for at, body in enumerate(statement.bodies)
        ]
        return statement.remade(statement.expressions, bodies) if bodies else statement

    def walk(self, root: s.Stmt) -> Iterator[tuple[s.Stmt, Facts]]:
        """Every statement, with what is known where it stands."""
        stack = [(root, self)]
        while stack:
            statement, facts = stack.pop()
            yield statement, facts
            inner = enumerate(statement.bodies)
            stack += reversed([(body, facts.inside(statement, at)) for at, body in inner])


def _comparisons(
    condition: PrimExpr, holds: bool
) -> Iterator[tuple[type[e.Binary], PrimExpr, PrimExpr]]:
    """The comparisons that must be true for the condition to have this outcome."""
    joint = e.And if holds else e.Or
    for node in ordered([condition], lambda each: each.operands if isinstance(each, joint) else ()):
        if isinstance(node, e.Not):
            yield from _comparisons(node.a, not holds)
        elif isinstance(node, e.Comparison):
            yield type(node) if holds else OPPOSITE[type(node)], node.a, node.b
