"""Rough instruction counts of a statement: those executed, and those in the code."""

from __future__ import annotations

from cgen._ir.loops import expr as e
from cgen._ir.loops import stmt as s
from cgen._ir.loops.datatypes import bits
from cgen._ir.loops.facts import Facts, loop_end
from cgen._ir.loops.nodes import ExternCall, Select
from cgen._ir.loops.visit import nodes, statements

_BYTES_PER_INSTRUCTION = 3
_FRAME_INSTRUCTIONS = 6
_LOOP_INSTRUCTIONS = 3
_LIBRARY_INSTRUCTIONS = 40
_ASSUMED_TRIPS = 16
_UNBOUNDED = 1 << 16


def _instructions(node: e.PrimExpr) -> int:
    # Index arithmetic mostly ends up in addressing modes and loop counters.
    if not node.reads or isinstance(node, e.Cast):
        return int(isinstance(node, e.Comparison | e.FloorDiv | e.FloorMod))
    count = 3 if isinstance(node, Select | e.Min | e.Max | e.Call | ExternCall) else 1
    return count * (2 if node.dtype != "void" and bits(node.dtype) == 64 else 1)


def _own(statement: s.Stmt) -> int:
    control = _LOOP_INSTRUCTIONS if isinstance(statement, s.For | s.While) else 1
    return control + sum(map(_instructions, nodes(*statement.expressions)))


def _trips(loop: s.For, facts: Facts) -> int:
    most = facts.bounds(loop_end(loop)).high - facts.bounds(loop.min).low
    return (
        max(most, 0) if isinstance(loop.extent, e.IntImm) or most < _UNBOUNDED else _ASSUMED_TRIPS
    )


def executed_instructions(statement: s.Stmt, facts: Facts) -> int:
    calls = sum(isinstance(node, e.Call | ExternCall) for node in nodes(*statement.expressions))
    inner = sum(executed_instructions(body, facts.inside(statement)) for body in statement.bodies)
    match statement:
        case s.SeqStmt():
            return inner
        case s.For():
            return _trips(statement, facts) * (_LOOP_INSTRUCTIONS + inner)
        case s.While():
            return _ASSUMED_TRIPS * (_own(statement) + inner)
    return _own(statement) + calls * _LIBRARY_INSTRUCTIONS + inner


def code_bytes(statement: s.Stmt) -> int:
    return _BYTES_PER_INSTRUCTION * (_FRAME_INSTRUCTIONS + sum(map(_own, statements(statement))))
