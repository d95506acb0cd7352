"""Unroll the loops that ask for it, and short inner loops whose copies stay small."""

from __future__ import annotations

from cgen._ir.loops import stmt as s
from cgen._ir.loops.expr import Call, IntImm
from cgen._ir.loops.nodes import Select
from cgen._ir.loops.visit import code_size, map_bodies, nodes_in, substitute_in

_SHORT_EXTENT = 4
_SMALL_NODES = 80
# A request past this many nodes is only a hint: the loop stays.
_MOST_REQUESTED_NODES = 20_000


def unrolled(statement: s.Stmt, *, short_loops: bool = False, is_inner: bool = False) -> s.Stmt:
    is_short = short_loops and is_inner and _is_short(statement)
    is_inner = is_inner or isinstance(statement, s.For)
    statement = map_bodies(
        statement, lambda body: unrolled(body, short_loops=short_loops, is_inner=is_inner)
    )
    if not (isinstance(statement, s.For) and isinstance(statement.extent, IntImm)):
        return statement
    count, var = statement.extent.value, statement.loop_var
    is_requested = statement.kind == s.ForKind.UNROLLED and not statement.min.reads
    if not (
        is_short or (is_requested and count * code_size(statement.body) <= _MOST_REQUESTED_NODES)
    ):
        return statement
    return s.sequence(
        substitute_in(statement.body, {var: statement.min + IntImm(var.dtype, step)})
        for step in range(count)
    )


def _is_short(loop: s.Stmt) -> bool:
    """An innermost loop of plain stores. Beside a choice or a call, its overhead matters little."""
    match loop:
        case s.For(min=IntImm(), extent=IntImm(value=count)) if count <= _SHORT_EXTENT:
            is_straight = all(isinstance(each, s.BufferStore) for each in s.parts(loop.body))
            is_bulky = any(isinstance(node, Select | Call) for node in nodes_in(loop.body))
            return is_straight and not is_bulky and count * code_size(loop.body) <= _SMALL_NODES
    return False
