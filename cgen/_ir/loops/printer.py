"""The loop IR as text in the style of Python, for people to read."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np

from cgen._ir.loops import expr as e
from cgen._ir.loops import stmt as s
from cgen._ir.loops.datatypes import is_floating
from cgen._ir.loops.nodes import Access, Address, ExternCall, Let, Ramp, Select
from cgen._ir.loops.reduction import Reduce, Reduction
from cgen._ir.loops.tensor import ProducerLoad
from cgen._ir.loops.visit import nodes

_LEVELS = ("or", "and", "not", "< <= > >= == !=", "|", "^", "&", "<< >>", "+ -", "* / // %")
_PRECEDENCE = {symbol: level for level, group in enumerate(_LEVELS) for symbol in group.split()}
_ATOM = len(_LEVELS)
# A shared expression that is longer than this is written once and named, with `:=`.
_REPEATED_CHARACTERS = 80
_LOOP_WORDS = ("range", "parallel", "vectorized", "unrolled", "thread_binding")


def expression_text(root: e.PrimExpr) -> str:
    order = nodes(root)
    uses = Counter(operand for node in order for operand in node.operands)
    texts: dict[e.PrimExpr, tuple[str, int]] = {}
    definitions: list[str] = []
    for node in order:
        text, level = _node_text(node, [texts[operand] for operand in node.operands])
        if uses[node] > 1 and len(text) > _REPEATED_CHARACTERS:
            name = f"_{len(definitions)}"
            definitions.append(f"{name} := {text}")
            text, level = name, _ATOM
        texts[node] = text, level
    return f"({', '.join(definitions)}, {texts[root][0]})[-1]" if definitions else texts[root][0]


def _node_text(node: e.PrimExpr, operands: Sequence[tuple[str, int]]) -> tuple[str, int]:
    def operand(position: int, level: int) -> str:
        text, own = operands[position]
        return text if own >= level else f"({text})"

    if isinstance(node, e.Not):
        return f"not {operand(0, _ATOM)}", _PRECEDENCE["not"]
    if isinstance(node, e.Div) and not is_floating(node.dtype):
        return f"truncdiv({operands[0][0]}, {operands[1][0]})", _ATOM
    if isinstance(node, e.Binary) and node.symbol in _PRECEDENCE:
        level = _PRECEDENCE[node.symbol]
        left = operand(0, level + isinstance(node, e.Comparison))
        return f"{left} {node.symbol} {operand(1, level + 1)}", level
    return _atom_text(node, [text for text, _ in operands]), _ATOM


def _atom_text(node: e.PrimExpr, operands: list[str]) -> str:
    listed = ", ".join(operands)
    match node:
        case e.Var():
            return node.name
        case e.Constant():
            return _constant_text(node)
        case ProducerLoad():
            return f"{node.producer.name}[{listed or '()'}]"
        case Access():
            element = f"{node.buffer.name}[{listed or '()'}]"
            return f"address_of({element})" if isinstance(node, Address) else element
        case e.Cast():
            return f"{node.dtype}({listed})"
        case e.Binary():
            return f"{node.symbol}({listed})"
        case e.Call(name="reinterpret"):
            return f"reinterpret({node.dtype}, {listed})"
        case e.Call() | ExternCall():
            return f"{node.name}({listed})"
        case Select():
            return f"if_then_else({listed})"
        case e.Broadcast() | Ramp():
            return f"{type(node).__name__}({listed}, {node.lanes})"
        case Let():
            return f"Let({node.var.name}, {listed})"
        case Reduction():
            source = ", ".join(operands[: len(node.source)])
            where = operands[2 * len(node.source)]
            condition = "" if where == "True" else f", where={where}"
            return f"{node.combiner.name}({source}, axis={list(node.axis)}{condition})"
        case Reduce():
            return listed if len(node.source) == 1 else f"{listed}[{node.value_index}]"
    return f"{type(node).__name__}({listed})"


def _constant_text(node: e.Constant) -> str:
    if isinstance(node, e.StringImm):
        return repr(node.value)
    digits = str(np.dtype(node.dtype).type(node.value))
    return digits if node.dtype in ("bool", "int32", "float32") else f"{node.dtype}({digits})"


def _block(header: str, body: s.Stmt) -> Iterator[str]:
    yield f"{header}:"
    for line in list(_lines(body)) or ["pass"]:
        yield f"    {line}"


def _lines(node: s.Stmt) -> Iterator[str]:
    match node:
        case s.For():
            span = f"{node.min}, {node.min + node.extent}".removeprefix("0, ")
            yield from _block(f"for {node.loop_var} in {_LOOP_WORDS[node.kind]}({span})", node.body)
            return
        case s.While():
            yield from _block(f"while {node.condition}", node.body)
            return
        case s.IfThenElse():
            for header, body in zip((f"if {node.condition}", "else"), node.bodies):
                yield from _block(header, body)
            return
        case s.AttrStmt():
            yield from _block(f"with attr({node.node}, {node.attr_key!r}, {node.value})", node.body)
            return
        case s.LetStmt():
            yield f"{node.var}: {node.var.dtype} = {node.value}"
        case s.Allocate():
            yield f"{node.buffer_var}: {node.dtype}{list(node.extents)}"
        case s.Declare():
            yield str(node.buffer) if node.value is None else f"{node.buffer} = {node.value}"
        case s.BufferStore():
            yield f"{node.buffer[node.indices]} = {node.value}"
        case s.Evaluate():
            yield str(node.value)
    for body in node.bodies:
        yield from _lines(body)


def statement_text(node: s.Stmt) -> str:
    return "\n".join(_lines(node))


def function_text(function: s.PrimFunc) -> str:
    params = [str(function.buffer_map.get(var, f"{var}: {var.dtype}")) for var in function.params]
    name = function.attrs.get("global_symbol", "main")
    return "\n".join(_block(f"def {name}({', '.join(params)})", function.body))
