"""Name the part of each index that inner loops do not change, and work it out before them.

It expects flattened statements. Index arithmetic is total, so moving it is always safe.
"""

from __future__ import annotations

from cgen._ir.loops import stmt as s
from cgen._ir.loops.expr import PrimExpr, Var
from cgen._ir.loops.facts import Facts
from cgen._ir.loops.linear import Linear
from cgen._ir.loops.nodes import Buffer, BufferLoad
from cgen._ir.loops.visit import map_bodies, rewrite, statements, variables


def hoisted(statement: s.Stmt, facts: Facts) -> s.Stmt:
    if isinstance(statement, s.For):
        body = _Hoister(statement.body, facts).result()
        statement = statement.remade(statement.expressions, [body])
    return map_bodies(statement, lambda body: hoisted(body, facts))


class _Offset(Var):
    """The part of an index that outer loops have fixed."""


class _Hoister:
    """Hoists out of the loops in one body, to the top of that body."""

    def __init__(self, body: s.Stmt, facts: Facts) -> None:
        self._body, self._facts = body, facts
        inner = list(statements(body))
        self._changing = {each.loop_var for each in inner if isinstance(each, s.For)}
        self._changing |= {each.var for each in inner if isinstance(each, s.LetStmt)}
        self._bindings: dict[PrimExpr, Var] = {}
        self._done: dict[PrimExpr, PrimExpr] = {}

    def result(self) -> s.Stmt:
        body = self._statement(self._body, in_loop=False)
        return s.with_bindings([(var, value) for value, var in self._bindings.items()], body)

    def _statement(self, node: s.Stmt, in_loop: bool) -> s.Stmt:
        values = list(node.expressions)
        if in_loop:
            values = [rewrite(value, self._load, self._done) for value in values]
            if isinstance(node, s.BufferStore):
                values[1] = self._index(node.buffer, values[1])
        in_loop = in_loop or isinstance(node, s.For)
        return node.remade(values, [self._statement(body, in_loop) for body in node.bodies])

    def _load(self, node: PrimExpr) -> PrimExpr:
        if isinstance(node, BufferLoad):
            return node.remade([self._index(node.buffer, node.index)])
        return node

    def _is_invariant(self, atom: PrimExpr, coefficient: int) -> bool:
        return not atom.reads and self._changing.isdisjoint(variables(atom))

    def _index(self, buffer: Buffer, index: PrimExpr) -> PrimExpr:
        intern = self._facts.intern
        fixed, rest = self._facts.form(intern(index)).split(self._is_invariant)
        value = intern(_sum(fixed, index.dtype))
        if not value.operands:
            return index
        name = f"{buffer.name}_at"
        offset = self._bindings.setdefault(value, _Offset(name, index.dtype))
        if offset.name != name:
            offset.name = "at"  # Several buffers share it.
        return _sum(rest.plus(Linear({offset: 1})), index.dtype)


def _sum(form: Linear, dtype: str) -> PrimExpr:
    """With the offset in front, where a reader looks for it."""
    offset, rest = form.split(lambda atom, _: isinstance(atom, _Offset))
    if not offset.terms:
        return form.expression(dtype)
    total = offset.expression(dtype)
    for atom, coefficient in rest.terms.items():
        term = Linear({atom: abs(coefficient)}).expression(dtype)
        total = total + term if coefficient > 0 else total - term
    return Linear({total: 1}, rest.constant).expression(dtype)
