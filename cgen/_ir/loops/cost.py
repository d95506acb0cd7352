"""Rough counts for a statement: the work that it executes, and the size of its code."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field

from cgen._ir.loops import expr as e
from cgen._ir.loops import stmt as s
from cgen._ir.loops.c.syntax import LIBM
from cgen._ir.loops.datatypes import bits, is_floating
from cgen._ir.loops.facts import Facts, loop_end
from cgen._ir.loops.nodes import Access, Buffer, BufferLoad, ExternCall, Select
from cgen._ir.loops.visit import nodes, ordered, statements

_BYTES_PER_INSTRUCTION = 3
_FRAME_INSTRUCTIONS = 6
_LOOP_INSTRUCTIONS = 3
_LIBRARY_INSTRUCTIONS = 40
_ASSUMED_TRIPS = 16
_UNBOUNDED = 1 << 16
_FLOAT_OPERATIONS: dict[type[e.Binary], str] = {
    e.Add: "add",
    e.Sub: "add",
    e.Mul: "multiply",
    e.Div: "divide",
    e.Min: "maximum",
    e.Max: "maximum",
}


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


@dataclass
class Work:
    """What a statement executes in the usual case."""

    # Those that cost the same on every core.
    instructions: float = 0
    # The others, such as "float32 add", "int64 divide" or "float32 tanh", which a core may emulate.
    operations: defaultdict[str, float] = field(default_factory=lambda: defaultdict(float))
    # The bytes that it loads, by the name of the buffer.
    loaded: defaultdict[str, float] = field(default_factory=lambda: defaultdict(float))
    # The code of the longest loop that has none inside it.
    loop_bytes: int = 0

    def count(self, statement: s.Stmt, facts: Facts, times: float = 1) -> Work:
        if isinstance(statement, s.For | s.While):
            times *= _trips(statement, facts) if isinstance(statement, s.For) else _ASSUMED_TRIPS
            self.instructions += times * _LOOP_INSTRUCTIONS
            if not any(isinstance(each, s.For | s.While) for each in statements(statement.body)):
                self.loop_bytes = max(self.loop_bytes, code_bytes(statement))
        if not isinstance(statement, s.For):
            self._count_own(statement, times)
        if isinstance(statement, s.IfThenElse):
            times /= len(statement.bodies)
        for body in statement.bodies:
            self.count(body, facts.inside(statement), times)
        return self

    def _count_own(self, statement: s.Stmt, times: float) -> None:
        stored = isinstance(statement, s.BufferStore)
        is_store = isinstance(statement, s.BufferStore) and _in_memory(statement.buffer)
        self.instructions += times * (is_store or isinstance(statement, s.IfThenElse))
        # Index arithmetic mostly ends up in addressing modes and loop counters.
        roots = statement.expressions[:1] if stored else statement.expressions
        values = set(ordered(roots, lambda node: () if isinstance(node, Access) else node.operands))
        for node in nodes(*statement.expressions):
            if operation := _operation(node):
                self.operations[operation] += times
            elif isinstance(node, BufferLoad) and _in_memory(node.buffer):
                self.instructions += times
                self.loaded[node.buffer.name] += times * bits(node.dtype) / 8
            elif node in values or isinstance(node, e.FloorDiv | e.FloorMod | e.Min | e.Max):
                self.instructions += times * _plain_instructions(node)


def _in_memory(buffer: Buffer) -> bool:
    """A scalar lives in a register."""
    return bool(buffer.shape)


def _plain_instructions(node: e.PrimExpr) -> int:
    if isinstance(node, ExternCall):
        return _LIBRARY_INSTRUCTIONS
    if isinstance(node, e.Cast | Access) or not node.operands:
        return 0
    count = 2 if isinstance(node, Select | e.Min | e.Max | e.Call) else 1
    return count * (2 if node.dtype != "void" and bits(node.dtype) == 64 else 1)


def _operation(node: e.PrimExpr) -> str:
    """Empty for what every core does in an instruction or two."""
    if not isinstance(node, e.Cast | e.Call | e.Binary) or not node.operands:
        return ""
    source = node.operands[0].dtype
    # Narrower floats are computed as float32.
    floats = "float64" if "float64" in (source, node.dtype) else "float32"
    if isinstance(node, e.Cast):
        if is_floating(source) == is_floating(node.dtype):
            return "float64 from float32" if is_floating(source) and floats == "float64" else ""
        return f"{floats} {'to' if is_floating(source) else 'from'} integer"
    if isinstance(node, e.Call):
        return f"{floats} {node.name}" if node.name in LIBM else ""
    assert isinstance(node, e.Binary)
    if is_floating(source):
        return f"{floats} {_FLOAT_OPERATIONS.get(type(node), 'compare')}"
    integers = "int64" if bits(source) == 64 else "int32"
    constant = node.b.value if isinstance(node.b, e.IntImm) else None
    if isinstance(node, e.Div | e.Mod | e.FloorDiv | e.FloorMod):
        if constant is None:
            return f"{integers} divide"
        return "" if int(constant).bit_count() == 1 else f"{integers} divide by a constant"
    if integers == "int64" and isinstance(node, e.ShiftLeft | e.ShiftRight) and constant is None:
        return "int64 shift"
    return "int64 multiply" if integers == "int64" and isinstance(node, e.Mul) else ""


def long_products(statement: s.Stmt) -> int:
    """How many multiplications of 64 bits stand in the code."""
    written = (node for each in statements(statement) for node in nodes(*each.expressions))
    return sum(isinstance(node, e.Mul) and bits(node.dtype) == 64 for node in written)


def code_bytes(statement: s.Stmt) -> int:
    return _BYTES_PER_INSTRUCTION * (_FRAME_INSTRUCTIONS + sum(map(_own, statements(statement))))
