"""Prove that accesses stay inside their buffers, and refuse those that certainly do not."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from cgen._base import limits
from cgen._base.errors import Error
from cgen._ir.loops import expr as e
from cgen._ir.loops import stmt as s
from cgen._ir.loops.datatypes import RANGES
from cgen._ir.loops.expr import PrimExpr
from cgen._ir.loops.facts import Facts
from cgen._ir.loops.nodes import BufferLoad, Select
from cgen._ir.loops.passes.flatten import element_count
from cgen._ir.loops.visit import due_nodes, statements


def _extents(access: BufferLoad) -> Sequence[PrimExpr]:
    buffer = access.buffer
    return buffer.shape if len(access.indices) == len(buffer.shape) else [element_count(buffer)]


def is_inside(access: BufferLoad, facts: Facts) -> bool:
    return all(
        index.dtype in RANGES
        and facts.bounds(index).low >= 0
        and facts.lowest(facts.difference(extent, index)) > 0
        for index, extent in zip(access.indices, _extents(access))
    )


def _touched(statement: s.Stmt) -> list[PrimExpr]:
    target = [statement.buffer[statement.indices]] if isinstance(statement, s.BufferStore) else []
    return [*statement.expressions, *target]


def unproven_accesses(root: s.Stmt) -> list[BufferLoad]:
    """The accesses that may leave their buffer, as far as bounds can tell."""
    return [
        access
        for statement, facts in Facts().walk(root)
        for access in _unproven(_touched(statement), facts, set(), 0)
    ]


def _unproven(
    roots: Sequence[PrimExpr], facts: Facts, settled: set[PrimExpr], depth: int
) -> Iterator[BufferLoad]:
    if depth > limits.NESTING:
        remedy = "Choose between halves, so that the conditions form a tree."
        raise Error(f"conditions are nested more than {limits.NESTING} deep", remedy=remedy)

    def is_harmless(node: PrimExpr) -> bool:
        return not isinstance(node, BufferLoad) or is_inside(node, facts)

    due = due_nodes(roots, settled, is_harmless)
    yield from (node for node in due if isinstance(node, BufferLoad) and not is_harmless(node))
    settled = settled.union(due)
    for node in due:
        if isinstance(node, Select):
            for arm, holds in ((node.true_value, True), (node.false_value, False)):
                if arm.operands and arm not in settled:
                    yield from _unproven(
                        [arm], facts.given(node.condition, holds), settled, depth + 1
                    )


def refuse_certain_overruns(root: s.Stmt) -> None:
    """Looks at accesses that always happen, with indices that are sums of loop variables."""
    if not any(each.acts for statement in statements(root) for each in statement.expressions):
        _refuse(root, Facts(), frozenset())


def _refuse(statement: s.Stmt, facts: Facts, counters: frozenset[PrimExpr]) -> None:
    for access in due_nodes(_touched(statement)):
        if isinstance(access, BufferLoad):
            _refuse_access(access, facts, counters)
    match statement:
        case s.For(min=e.IntImm(), extent=e.IntImm(value=count)) if count > 0:
            _refuse(statement.body, facts.inside(statement), counters | {statement.loop_var})
        case s.LetStmt():
            _refuse(statement.body, facts, counters - {statement.var})
        case s.SeqStmt() | s.Allocate():
            for body in statement.bodies:
                _refuse(body, facts, counters)


def _refuse_access(access: BufferLoad, facts: Facts, counters: frozenset[PrimExpr]) -> None:
    for index, extent in zip(access.indices, _extents(access)):
        if index.dtype not in RANGES or not isinstance(extent, e.IntImm):
            continue
        low, high = facts.bounds(index)
        if (low < 0 or high >= extent.value) and counters.issuperset(facts.exact_form(index).terms):
            raise Error(
                f"{access} lies outside {access.buffer}: {index} runs from {low} to {high}",
                remedy="Guard the access with te.if_then_else, or clamp its index.",
            )
