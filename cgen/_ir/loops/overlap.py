"""How far a kernel's result may lie over one of its inputs.

The proof holds for the loops as they were written. No later pass changes the order of iterations.
"""

from __future__ import annotations

from collections.abc import Sequence

from cgen._base.dtypes import item_bytes
from cgen._ir.loops import stmt as s
from cgen._ir.loops.expr import Var
from cgen._ir.loops.facts import Facts, loop_end
from cgen._ir.loops.nodes import Buffer, BufferLoad
from cgen._ir.loops.visit import mentioned, nodes_in, passed_pointers, statements


def safe_offsets_over(body: s.Stmt, sources: Sequence[Buffer], target: Buffer) -> list[int | None]:
    """The bytes by which `target` must begin before each source; None if they must lie apart."""
    steps = s.parts(body)
    users = [mentioned(step) for step in steps]
    first = next((at for at, used in enumerate(users) if target.data in used), len(steps))
    last_use = {data: at for at, used in enumerate(users) for data in used}
    safe_offsets: dict[Var, int] = {data: 0 for data, at in last_use.items() if at < first}
    if first < len(steps):
        within = _safe_offsets_within(steps[first], target)
        safe_offsets.update(
            {data: safe_offset for data, safe_offset in within.items() if last_use[data] == first}
        )
    return [safe_offsets.get(source.data) for source in sources]


def _safe_offsets_within(nest: s.Stmt, target: Buffer) -> dict[Var, int]:
    """For a nest that writes the target in order: the most by which reads lag the writes."""
    facts = Facts()
    for loop in statements(nest):
        if isinstance(loop, s.For):
            facts = facts.ranging(
                loop.loop_var, facts.bounds(loop.min).low, facts.bounds(loop_end(loop)).high - 1
            )
    store = _ordered_store(nest, target, facts)
    loads = [node for node in nodes_in(nest) if isinstance(node, BufferLoad)]
    # A pointer that goes to a function may be used for anything.
    passed = passed_pointers(nest)
    if store is None or target.data in passed | {load.buffer.data for load in loads}:
        return {}
    written = facts.exact_form(store.index).times(item_bytes(store.buffer.dtype))
    safe_offsets: dict[Var, int] = {}
    for load in loads:
        read = facts.exact_form(load.index).times(item_bytes(load.dtype))
        data = load.buffer.data
        safe_offsets[data] = max(safe_offsets.get(data, 0), -facts.lowest(read.plus(written, -1)))
    return {data: safe_offset for data, safe_offset in safe_offsets.items() if data not in passed}


def _ordered_store(nest: s.Stmt, target: Buffer, facts: Facts) -> s.BufferStore | None:
    """The nest's only store to the target, if it ends each round and goes element by element."""
    loops, inner = [], nest
    while isinstance(inner, s.For):
        loops.append(inner)
        inner = inner.body
    store = s.parts(inner)[-1]
    stores = [each for each in statements(nest) if isinstance(each, s.BufferStore)]
    if [each for each in stores if each.buffer.data is target.data] != [store]:
        return None
    assert isinstance(store, s.BufferStore)
    strides, stride = {}, 1
    for loop in reversed(loops):
        strides[loop.loop_var] = stride
        stride *= facts.bounds(loop.extent).high
    return store if facts.form(facts.intern(store.index)).terms == strides else None
