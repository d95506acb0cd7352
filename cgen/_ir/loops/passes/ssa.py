"""Give each binding its own variable, so that no variable is defined twice."""

from __future__ import annotations

import copy
from collections.abc import Iterable, Mapping, Sequence

from cgen._ir.loops import stmt as s
from cgen._ir.loops.expr import PrimExpr, Var
from cgen._ir.loops.nodes import Address, Buffer, BufferLoad, Let
from cgen._ir.loops.visit import rewrite, substitute, variables


def single_assignment(statement: s.Stmt, params: Iterable[Var] = ()) -> s.Stmt:
    return _Renamer(params).statement(statement, {})


def without_shadowing(statement: s.Stmt) -> s.Stmt:
    """No binding hides a variable that is in scope. Facts and substitution rely on that."""
    free: set[Var] = set()
    bound: set[Var] = set()
    is_hidden = False
    stack: list[tuple[s.Stmt, frozenset[Var]]] = [(statement, frozenset())]
    while stack:
        node, scope = stack.pop()
        free.update(var for var in variables(*node.expressions) if var not in scope)
        if (own := _bound_variable(node)) is not None:
            is_hidden |= own in scope
            bound.add(own)
            scope |= {own}
        stack += [(body, scope) for body in node.bodies]
    return single_assignment(statement, free) if is_hidden or free & bound else statement


class _Renamer:
    def __init__(self, params: Iterable[Var]) -> None:
        self._defined = set(params)
        self._buffers: dict[tuple[Buffer, int], Buffer] = {}

    def _define(self, var: Var) -> Var:
        fresh = copy.copy(var) if var in self._defined else var
        self._defined.add(fresh)
        return fresh

    def _buffer(self, buffer: Buffer, names: Mapping[Var, Var]) -> Buffer:
        data = names.get(buffer.data, buffer.data)
        if data is buffer.data:
            return buffer
        moved = Buffer(buffer.shape, buffer.dtype, buffer.name, data, limits=buffer.limits)
        return self._buffers.setdefault((buffer, id(data)), moved)

    def _expression(self, root: PrimExpr, names: Mapping[Var, Var]) -> PrimExpr:
        def renamed(node: PrimExpr) -> PrimExpr:
            if isinstance(node, BufferLoad | Address):
                return type(node)(self._buffer(node.buffer, names), node.indices)
            if isinstance(node, Let):
                var = self._define(node.var)
                return Let(
                    var, node.value, substitute(node.body, {names.get(node.var, node.var): var})
                )
            return node

        return rewrite(root, renamed, dict(names.items()))

    def statement(self, node: s.Stmt, names: Mapping[Var, Var]) -> s.Stmt:
        values = [self._expression(each, names) for each in node.expressions]
        old = _bound_variable(node)
        if old is not None:
            new = self._define(old)
            body = self.statement(node.bodies[0], {**names, old: new})
            return _rebound(node, new, values, body)
        if isinstance(node, s.BufferStore):
            return s.BufferStore(self._buffer(node.buffer, names), values[0], values[1:])
        if isinstance(node, s.Declare):
            return s.Declare(self._buffer(node.buffer, names), *values)
        return node.remade(values, [self.statement(body, names) for body in node.bodies])


def _bound_variable(node: s.Stmt) -> Var | None:
    match node:
        case s.For(loop_var=var) | s.LetStmt(var=var) | s.Allocate(buffer_var=var):
            return var
        case s.AttrStmt(is_loop=True, node=Var() as var):
            return var
    return None


def _rebound(node: s.Stmt, var: Var, values: Sequence[PrimExpr], body: s.Stmt) -> s.Stmt:
    match node:
        case s.For():
            return s.For(var, values[0], values[1], node.kind, body)
        case s.Allocate():
            return s.Allocate(var, node.dtype, values, node.condition, body)
        case s.AttrStmt():
            return s.AttrStmt(var, node.attr_key, values[0], body)
    return s.LetStmt(var, values[0], body)
