"""Declare a scalar where it gets its first value. It expects flattened statements."""

from __future__ import annotations

from cgen._ir.loops import stmt as s
from cgen._ir.loops.expr import Var
from cgen._ir.loops.visit import map_bodies, mentioned


def with_late_declarations(statement: s.Stmt) -> s.Stmt:
    statement = map_bodies(statement, with_late_declarations)
    if not isinstance(statement, s.SeqStmt):
        return statement
    waiting: dict[Var, s.Declare] = {}
    result: list[s.Stmt] = []
    for part in statement.seq:
        if isinstance(part, s.Declare) and part.value is None and part.buffer.size == 1:
            waiting[part.buffer.data] = part
            continue
        if isinstance(part, s.BufferStore) and _is_first_value(part, waiting):
            part = s.Declare(waiting.pop(part.buffer.data).buffer, part.value)
        used = mentioned(part) if waiting else set()
        result += [waiting.pop(data) for data in list(waiting) if data in used]
        result.append(part)
    return s.sequence(result)


def _is_first_value(store: s.BufferStore, waiting: dict[Var, s.Declare]) -> bool:
    data = store.buffer.data
    if data not in waiting or waiting[data].buffer.dtype != store.buffer.dtype:
        return False
    return not store.index.acts and data not in mentioned(s.Evaluate(store.value))
