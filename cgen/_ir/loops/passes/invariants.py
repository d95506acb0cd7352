"""Move loaded values out of the loops that do not change them.

A C compiler cannot do this, since it must assume that any store may alias them. It
expects flattened statements.
"""

from __future__ import annotations

from cgen._ir.loops import expr as e
from cgen._ir.loops import stmt as s
from cgen._ir.loops.datatypes import HANDLE, RANGES
from cgen._ir.loops.expr import PrimExpr, Var
from cgen._ir.loops.nodes import BufferLoad
from cgen._ir.loops.visit import (
    due_nodes,
    expressions,
    map_bodies,
    map_expressions,
    nodes,
    nodes_in,
    rewrite,
    statements,
)

# More would not stay in registers.
_MOST_VALUES = 6


def with_values_outside(statement: s.Stmt) -> s.Stmt:
    # Behind a bare pointer or a call, memory can change unseen.
    if any(node.acts or node.dtype == HANDLE for node in nodes_in(statement)):
        return statement
    declared = [each.buffer for each in statements(statement) if isinstance(each, s.Declare)]
    return _values_outside(statement, {buffer.data for buffer in declared if buffer.size == 1})


def _values_outside(statement: s.Stmt, scalars: set[Var]) -> s.Stmt:
    loop = map_bodies(statement, lambda body: _values_outside(body, scalars))
    if not (
        isinstance(loop, s.For) and isinstance(loop.extent, e.IntImm) and loop.extent.value > 1
    ):
        return loop
    values = _invariant_values(loop, scalars)[:_MOST_VALUES]
    if not values:
        return loop
    names = [Var(_name(value), value.dtype) for value in values]
    done: dict[PrimExpr, PrimExpr] = dict(zip(values, names))
    body = map_expressions(loop.body, lambda expr: rewrite(expr, done=done))
    return s.with_bindings(list(zip(names, values)), loop.remade(loop.expressions, [body]))


def _name(value: PrimExpr) -> str:
    return f"{value.buffer.name}_value" if isinstance(value, BufferLoad) else "fixed"


def _invariant_values(loop: s.For, scalars: set[Var]) -> list[PrimExpr]:
    """The largest expressions on loaded values that every iteration evaluates to the same."""
    inside = list(statements(loop))
    changed = {each.buffer.data for each in inside if isinstance(each, s.BufferStore | s.Declare)}
    changing: set[PrimExpr] = {each.loop_var for each in inside if isinstance(each, s.For)}
    changing |= {each.var for each in inside if isinstance(each, s.LetStmt)}
    roots = expressions(loop.body)
    wanted = set(roots)
    for node in nodes(*roots):
        is_stored = isinstance(node, BufferLoad) and node.buffer.data in changed
        if is_stored or not changing.isdisjoint(node.operands):
            changing.add(node)
            wanted.update(node.operands)
    due = due_nodes(_unconditional(loop.body))
    fixed = [node for node in due if node.reads and node in wanted and node not in changing]
    return [node for node in fixed if not _is_variable(node, scalars)]


def _is_variable(node: PrimExpr, scalars: set[Var]) -> bool:
    """A declared scalar is a variable in C, so a copy of it gains nothing."""
    while isinstance(node, e.Cast) and {node.dtype, node.value.dtype} <= RANGES.keys():
        node = node.value
    return isinstance(node, BufferLoad) and node.buffer.data in scalars


def _unconditional(statement: s.Stmt) -> list[PrimExpr]:
    bodies = statement.bodies if isinstance(statement, s.SeqStmt | s.LetStmt) else ()
    return [*statement.expressions, *(expr for body in bodies for expr in _unconditional(body))]
