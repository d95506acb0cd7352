"""The most instructions that a statement's C can execute, whatever the data, at -O2 or -Os.

`cost` guesses the usual case. These are bounds: both arms of a choice count, every value may have
been spilled, and library routines take their longest path, such as for subnormal numbers.
"""

from __future__ import annotations

import math
from typing import NamedTuple

from cgen._base.dtypes import item_bytes
from cgen._ir.loops import expr as e
from cgen._ir.loops import stmt as s
from cgen._ir.loops.c.syntax import LIBM
from cgen._ir.loops.datatypes import RANGES, bits, is_floating
from cgen._ir.loops.facts import Facts, loop_end
from cgen._ir.loops.nodes import Access, ExternCall, Select
from cgen._ir.loops.visit import nodes

# The smallest C libraries copy and fill byte by byte, and compilers turn loops into those calls.
BYTE_COPY = 8
_LOOP_ENTRY, _LOOP_ROUND = 12, 6


class FloatPrices(NamedTuple):
    add: int
    multiply: int
    divide: int
    compare: int
    convert: int


_FPU = FloatPrices(3, 3, 3, 5, 4)
_SOFT_FLOAT = FloatPrices(160, 230, 560, 80, 110)
_SOFT_DOUBLE = FloatPrices(320, 560, 1600, 110, 150)


class Processor(NamedTuple):
    """What matters of a core. Doubles count as emulated everywhere, since FPUs may lack them."""

    has_fpu: bool
    # Few registers, no division, and no product of 64 bits.
    is_minimal: bool

    def floats(self, dtype: str) -> FloatPrices:
        return _SOFT_DOUBLE if dtype == "float64" else _FPU if self.has_fpu else _SOFT_FLOAT


class _LibraryWork(NamedTuple):
    """Of the float32 version, in newlib, picolibc or the runtime. That for doubles takes more."""

    float_operations: int
    integer_instructions: int


_LIBRARY = {
    name: work
    for names, work in {
        "fabs copysign isnan isinf": _LibraryWork(1, 30),
        "ceil floor trunc round rint nearbyint lrint lround logb": _LibraryWork(3, 100),
        "fmax fmin fdim ldexp nextafter": _LibraryWork(6, 200),
        "sqrt": _LibraryWork(4, 1000),
        "exp log": _LibraryWork(32, 300),
        "expm1 log1p log2 log10 tanh atan cbrt": _LibraryWork(50, 400),
        "sinh cosh atanh atan2": _LibraryWork(70, 600),
        "asin acos asinh acosh hypot": _LibraryWork(70, 1600),
        "erf erfc exp2 pow fma": _LibraryWork(130, 1600),
        # These take a round for each bit of a quotient, or of a huge angle.
        "fmod remainder": _LibraryWork(10, 4000),
        "sin cos tan lgamma tgamma": _LibraryWork(450, 6000),
    }.items()
    for name in names.split()
}
# A double's exponent has eight times the range, and its words come in pairs.
_DOUBLE_QUOTIENT_FACTOR = 16


def most_instructions(statement: s.Stmt, facts: Facts, processor: Processor) -> float:
    """Infinite if it has a loop without a known end, or calls unknown C."""
    own = sum(_node(node, facts, processor) for node in nodes(*statement.expressions))
    inner = [
        most_instructions(body, facts.inside(statement, at), processor)
        for at, body in enumerate(statement.bodies)
    ]
    match statement:
        case s.For():
            trips = _most_trips(statement, facts)
            return own + _LOOP_ENTRY + (trips and trips * (_LOOP_ROUND + inner[0]))
        case s.While():
            return math.inf
        case s.IfThenElse():
            return own + 4 + max(inner)
        case s.BufferStore() if _is_copied(statement.value):
            return own + BYTE_COPY * item_bytes(statement.buffer.dtype)
        case s.BufferStore():
            return own + _plain(3, statement.buffer.dtype, processor)
    return own + 1 + sum(inner)


def operation_instructions(name: str, processor: Processor) -> float:
    """For an operation that a kernel's cost names, such as "float32 add"."""
    dtype, _, verb = name.partition(" ")
    prices = processor.floats(dtype)
    known = {**prices._asdict(), "maximum": 2 * prices.compare + 6}
    return known.get(verb, math.inf) if dtype in ("float32", "float64") else math.inf


def _most_trips(loop: s.For, facts: Facts) -> int:
    span = facts.bounds(loop_end(loop)).high - facts.bounds(loop.min).low
    return max(min(span, facts.bounds(loop.extent).high), 0)


def _is_copied(value: e.PrimExpr) -> bool:
    return (
        _is_copied(value.value)
        if isinstance(value, e.Cast)
        else (isinstance(value, Access | e.Constant | e.Var))
    )


def _plain(instructions: int, dtype: str, processor: Processor) -> float:
    is_wide = dtype.endswith("64")
    return instructions * (3 if is_wide else 1) * (1.5 if processor.is_minimal else 1)


def _node(node: e.PrimExpr, facts: Facts, processor: Processor) -> float:
    if isinstance(node, ExternCall):
        name = node.name if node.name in _LIBRARY else node.name.removesuffix("f")
        dtype = "float64" if name == node.name else "float32"
        return _library(name, dtype, processor) if node.name in LIBM else math.inf
    types = {each.dtype for each in (node, *node.operands)}
    widest = max(types, key=lambda dtype: (dtype.endswith("64"), dtype))
    total = _plain(_integer_instructions(node), widest, processor)
    if "float16" in types and not isinstance(node, e.Var | e.Constant):
        # Unpacking one, and rounding and packing another.
        total += 100 + 3 * processor.floats("float32").multiply
    if isinstance(node, Access | Select) or not node.operands:
        return total
    if floats := sorted(dtype for dtype in types if is_floating(dtype)):
        return total + _float_instructions(node, floats[-1], processor)
    return total + _emulated_integers(node, facts, processor)


def _integer_instructions(node: e.PrimExpr) -> int:
    match node:
        case e.Call(name="clz" | "popcount"):
            return 60
        case e.ShiftLeft() | e.ShiftRight() if not isinstance(node.b, e.IntImm):
            return 10
        case e.Div() | e.Mod() | e.FloorDiv() | e.FloorMod():
            return 8 if isinstance(node.b, e.IntImm) else 24
        case e.Min() | e.Max() | Select() | e.Call():
            return 4
        case e.Comparison() | Access():
            return 3
        case e.Binary() if node.dtype in RANGES and bits(node.dtype) < 32:
            return 3
    return 2 if isinstance(node, e.Cast | e.Logical) else 1


def _emulated_integers(node: e.PrimExpr, facts: Facts, processor: Processor) -> int:
    is_wide = node.dtype.endswith("64")
    if isinstance(node, e.Mul) and is_wide:
        return 60 if processor.is_minimal else 6
    if not isinstance(node, e.Div | e.Mod | e.FloorDiv | e.FloorMod):
        return 0
    if isinstance(node.b, e.IntImm) and node.b.value > 0 and node.b.value.bit_count() == 1:
        return 0
    # Rounding down a quotient that may be negative takes the remainder too.
    is_plain = facts.bounds(node.a).low >= 0 and facts.bounds(node.b).low > 0
    divisions = 2 if isinstance(node, e.FloorDiv) and not is_plain else 1
    if processor.is_minimal:
        return divisions * (1600 if is_wide else 240)
    return divisions * 260 * is_wide


def _float_instructions(node: e.PrimExpr, dtype: str, processor: Processor) -> float:
    prices = processor.floats(dtype)
    match node:
        case e.Add() | e.Sub():
            return prices.add
        case e.Mul():
            return prices.multiply
        case e.Div():
            return prices.divide
        case e.Comparison():
            return prices.compare
        case e.Min() | e.Max():
            return 2 * prices.compare + 6
        case e.Cast() if {node.dtype, node.value.dtype} & {"int64", "uint64"}:
            return 12 * (prices.multiply + 20) + 6 * prices.compare
        case e.Cast() if node.dtype in RANGES or node.dtype == "float16":
            return 4 * prices.compare + 3 * prices.convert + 10
        case e.Cast():
            return prices.convert
        case e.Call(name="reinterpret"):
            return 4
        case e.Call():
            return _library({"abs": "fabs"}.get(node.name, node.name), dtype, processor)
    return math.inf


def _library(name: str, dtype: str, processor: Processor) -> float:
    operations, instructions = _LIBRARY[name]
    if dtype == "float64":
        operations *= 2
        instructions *= _DOUBLE_QUOTIENT_FACTOR if name in ("fmod", "remainder") else 3
    return operations * processor.floats(dtype).multiply + _plain(instructions, "int32", processor)
