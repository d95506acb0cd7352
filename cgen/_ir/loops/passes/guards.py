"""Take tests out of a loop whose whole body they guard.

A test that the loop does not change goes around it, and one that bounds its counter becomes the
loop's own start or end. So a window at the border of an image visits only the pixels that exist.
"""

from __future__ import annotations

from cgen._ir.loops import expr as e
from cgen._ir.loops import intrinsics
from cgen._ir.loops import stmt as s
from cgen._ir.loops.datatypes import RANGES, is_signed
from cgen._ir.loops.expr import PrimExpr
from cgen._ir.loops.facts import Facts, loop_end, nonnegative_forms
from cgen._ir.loops.simplify import Simplifier
from cgen._ir.loops.visit import conjuncts, variables


def without_guards(statement: s.Stmt, facts: Facts) -> s.Stmt:
    loop = facts.map_bodies(statement, without_guards)
    if not (isinstance(loop, s.For) and isinstance(guard := loop.body, s.IfThenElse)):
        return loop
    if guard.else_case is not None or any(each.reads for each in loop.expressions):
        return loop
    var, start, end = loop.loop_var, loop.min, loop_end(loop)
    outside, inside = [], []
    for test in conjuncts([guard.condition]):
        if test.reads:
            inside.append(test)
        elif var not in set(variables(test)):
            outside.append(test)
        elif (limit := _limit(test, var, facts.inside(loop))) is None:
            inside.append(test)
        elif limit[0] > 0:
            start = e.binary(e.Max, limit[1], start)
        else:
            end = e.binary(e.Min, limit[1], end)
    start, end = map(Simplifier(facts), (start, end))
    extent = Simplifier(facts)(end - start)
    body = _guarded(inside, guard.then_case)
    return _guarded(outside, s.For(var, start, extent, loop.kind, body))


def _guarded(tests: list[PrimExpr], body: s.Stmt) -> s.Stmt:
    return s.IfThenElse(intrinsics.all(*tests), body) if tests else body


def _limit(test: PrimExpr, var: e.Var, facts: Facts) -> tuple[int, PrimExpr] | None:
    """`(1, x)` if the test means `var >= x`, and `(-1, x)` if it means `var < x`."""
    if not isinstance(test, e.LT | e.LE | e.GT | e.GE):
        return None
    if test.a.dtype != var.dtype or not is_signed(var.dtype):
        return None
    (form,) = nonnegative_forms(type(test), facts.difference(test.a, test.b))
    _, rest = form.split(lambda atom, _: atom is var)
    sign = form.terms.get(var, 0)
    limit = rest.times(-1) if sign > 0 else rest.shifted(1)
    # Half of the type's range, so that the loop's extent cannot overflow either.
    lowest, highest = RANGES[var.dtype]
    is_small = facts.form_bounds(limit).joined(facts.bounds(var)).within(lowest // 2, highest // 2)
    if abs(sign) != 1 or not is_small or var in set(variables(*rest.terms)):
        return None
    return sign, facts.form.built(limit, var.dtype)
