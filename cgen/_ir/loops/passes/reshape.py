"""Split a loop where that removes a division, and merge loops that only walk memory in order.

Neither changes the order of the iterations, so both are always legal.
"""

from __future__ import annotations

from collections.abc import Sequence

from cgen._ir.loops import expr as e
from cgen._ir.loops import stmt as s
from cgen._ir.loops.datatypes import holds
from cgen._ir.loops.expr import IntImm, PrimExpr, Var
from cgen._ir.loops.facts import Facts
from cgen._ir.loops.linear import is_sum
from cgen._ir.loops.simplify import simplified
from cgen._ir.loops.visit import expressions, map_bodies, nodes_in, ordered, substitute_in


def trip_count(loop: s.Stmt) -> int | None:
    """The extent of a loop that counts from zero up to a constant."""
    match loop:
        case s.For(min=IntImm(value=0), extent=IntImm(value=count)) if count > 0:
            return count
    return None


def without_divisions(statement: s.Stmt, facts: Facts) -> s.Stmt:
    """A loop over `i` whose body has `i // 4` becomes loops over `i // 4` and `i % 4`."""
    if isinstance(statement, s.For) and (factor := _divisor(statement, facts)):
        var, count = statement.loop_var, trip_count(statement) or 0
        outer, inner = Var(f"{var.name}_outer", var.dtype), Var(f"{var.name}_inner", var.dtype)
        body = substitute_in(statement.body, {var: outer * IntImm(var.dtype, factor) + inner})
        nest = s.For(inner, 0, factor, statement.kind, body)
        nest = s.For(outer, 0, count // factor, statement.kind, nest)
        return without_divisions(simplified(nest, facts), facts)
    return facts.map_bodies(statement, without_divisions)


def _divisor(loop: s.For, facts: Facts) -> int | None:
    count = trip_count(loop) or 0
    for node in nodes_in(loop.body):
        if isinstance(node, e.FloorDiv | e.FloorMod) and isinstance(node.b, IntImm):
            form, divisor = facts.form(facts.intern(node.a)), node.b.value
            step = abs(form.terms.get(loop.loop_var, 0))
            period = divisor // step if step and divisor % step == 0 else 0
            if 1 < period < count and count % period == 0:
                return period
    return None


def merged(statement: s.Stmt, facts: Facts) -> s.Stmt:
    """Loops over `i` and `j < n` become one if they are only ever used as `i * n + j`."""
    statement = map_bodies(statement, lambda body: merged(body, facts))
    if not (isinstance(statement, s.For) and isinstance(statement.body, s.For)):
        return statement
    outer, inner = statement, statement.body
    rows, columns, dtype = trip_count(outer), trip_count(inner), inner.loop_var.dtype
    if not (rows and columns and outer.loop_var.dtype == dtype and holds(dtype, 0, rows * columns)):
        return statement
    if not _used_jointly(outer.loop_var, inner.loop_var, columns, inner.body, facts):
        return statement
    joint = Var("i", dtype)
    body = substitute_in(inner.body, {outer.loop_var: IntImm(dtype, 0), inner.loop_var: joint})
    return s.For(joint, 0, rows * columns, inner.kind, body)


def _used_jointly(row: Var, column: Var, columns: int, body: s.Stmt, facts: Facts) -> bool:
    def parts(node: PrimExpr) -> Sequence[PrimExpr]:
        terms = facts.form(node).terms if is_sum(node) else {node: 1}
        if node in terms:
            return node.operands
        return [atom for atom in terms if atom is not row and atom is not column]

    for node in ordered(map(facts.intern, expressions(body)), parts):
        terms = facts.form(node).terms
        if terms.get(row, 0) != columns * terms.get(column, 0):
            return False
    return True
