"""Where the buffers of a function live: constant tables, and arrays in the scratch block."""

from __future__ import annotations

import textwrap
from dataclasses import dataclass

import numpy as np

from cgen._base.dtypes import c_type, item_bytes
from cgen._base.errors import Error
from cgen._base.numbers import round_up
from cgen._ir.loops import stmt as s
from cgen._ir.loops.c import syntax
from cgen._ir.loops.expr import Var
from cgen._ir.loops.nodes import Access, Buffer
from cgen._ir.loops.visit import mentioned, nodes_in, statements

_TABLE_COLUMNS = 88


def tables(body: s.Stmt) -> list[Buffer]:
    buffers = {node.buffer.data: node.buffer for node in nodes_in(body) if isinstance(node, Access)}
    return [buffer for buffer in buffers.values() if buffer.table is not None]


def table_lines(buffer: Buffer, name: str) -> list[str]:
    assert buffer.table is not None
    values = buffer.table.ravel()
    if buffer.dtype == "float16":
        values = values.view(np.uint16)
    items = ", ".join(syntax.literal(value, values.dtype.name).text for value in values.tolist())
    rows = textwrap.wrap(items or "0", _TABLE_COLUMNS, break_on_hyphens=False)
    head = f"static const {c_type(buffer.dtype)} {name}[{max(values.size, 1)}] = {{"
    if len(head) + len(rows[0]) < _TABLE_COLUMNS and len(rows) == 1:
        return [f"{head}{rows[0]}}};"]
    return [head, *(f"    {row}" for row in rows), "};"]


@dataclass(frozen=True)
class ScratchArray:
    """An array in the scratch block, and the top-level statements during which it is live."""

    buffer: Buffer
    offset: int
    size: int
    live: range


def scratch_plan(body: s.Stmt, elsewhere: set[Var]) -> list[ScratchArray]:
    """Place every declared array, but for those `elsewhere`, at the lowest offset that is free."""
    users = [mentioned(part) for part in s.parts(body)]
    placed: dict[Var, ScratchArray] = {}
    for statement in statements(body):
        if not isinstance(statement, s.Declare) or statement.buffer.size == 1:
            continue
        buffer = statement.buffer
        steps = [step for step, used in enumerate(users) if buffer.data in used]
        if not steps or buffer.data in placed or buffer.data in elsewhere:
            continue
        live, item = range(steps[0], steps[-1] + 1), item_bytes(buffer.dtype)
        size, offset = max(_elements(buffer), 1) * item, 0
        for other in sorted(placed.values(), key=lambda each: each.offset):
            is_alive = other.live.start < live.stop and live.start < other.live.stop
            if is_alive and other.offset < offset + size and offset < other.offset + other.size:
                offset = round_up(other.offset + other.size, item)
        placed[buffer.data] = ScratchArray(buffer, offset, size, live)
    return list(placed.values())


def _elements(buffer: Buffer) -> int:
    if buffer.size is None:
        remedy = "Allocate it with the largest size that it can have."
        raise Error(f"the size of {buffer} has no bound", remedy=remedy)
    return buffer.size
