"""Flattened, simplified statements as lines of C, which are appended to a scope."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from cgen._base.dtypes import c_type
from cgen._ir.loops import expr as e
from cgen._ir.loops import stmt as s
from cgen._ir.loops.c import syntax
from cgen._ir.loops.c.scope import Scope, Storage
from cgen._ir.loops.c.syntax import Text
from cgen._ir.loops.datatypes import HANDLE, bits
from cgen._ir.loops.expr import PrimExpr, Var
from cgen._ir.loops.facts import loop_end
from cgen._ir.loops.nodes import Access, BufferLoad, ExternCall
from cgen._ir.loops.simplify import Simplifier
from cgen._ir.loops.visit import mentioned, nodes, written


def write_statement(node: s.Stmt, scope: Scope) -> None:
    match node:
        case s.SeqStmt() | s.Declare():
            _sequence(s.parts(node), scope)
        case s.For(extent=e.IntImm(value=1)):
            _let(s.LetStmt(node.loop_var, node.min, node.body), scope)
        case s.For():
            _loop(node, scope)
        case s.While():
            _while(node, scope)
        case s.IfThenElse():
            (condition,) = scope.texts(node.expressions)
            for position, head in enumerate((f"if ({condition})", "else")[: len(node.bodies)]):
                inner = scope.inner(scope.facts.inside(node, position))
                write_statement(node.bodies[position], inner)
                scope.block(head, inner.lines)
        case s.LetStmt():
            _let(node, scope)
        case s.BufferStore():
            _store(node, scope)
        case s.Evaluate(value=e.Call(name="ret") as call):
            scope.lines.append(f"return {scope.texts(call.args)[0]};")
        case _:
            (text,) = scope.texts(node.expressions)
            is_call = isinstance(node.expressions[0], ExternCall) and text.text[0] != "("
            scope.lines.append(f"{text if is_call else syntax.converted(text, 'void')};")


def _loop(loop: s.For, scope: Scope) -> None:
    var, end = loop.loop_var, Simplifier(scope.facts)(loop_end(loop))
    first, last = scope.texts([loop.min, end])
    if end.reads or isinstance(end, e.Min):
        last = scope.local(f"{var.name}_end", end.dtype, last)
    # The counter also takes the value of the end, which its own type may not hold.
    dtype = var.dtype if scope.facts.fits(end, var.dtype) else end.dtype
    inner = scope.inner(scope.facts.inside(loop))
    name = Text(inner.name(var.name))
    inner.variables[var] = name if dtype == var.dtype else syntax.converted(name, var.dtype)
    write_statement(loop.body, inner)
    if dtype != end.dtype and not isinstance(end, e.IntImm):
        last = syntax.converted(last, dtype)
    test = syntax.infix(name, "<", last)
    scope.block(f"for ({c_type(dtype)} {name} = {first}; {test}; ++{name})", inner.lines)


def _while(loop: s.While, scope: Scope) -> None:
    inner = scope.inner(scope.facts)
    (condition,) = inner.texts(loop.expressions)
    head = "for (;;)" if inner.lines else f"while ({condition})"
    if inner.lines:
        inner.block(f"if ({syntax.prefixed('!', condition)})", ["break;"])
    write_statement(loop.body, inner)
    scope.block(head, inner.lines)


def _let(node: s.LetStmt, scope: Scope) -> None:
    var, (value,) = node.var, scope.texts(node.expressions)
    inner = scope.inner(scope.facts.inside(node))
    inner.lines, inner.taken = scope.lines, scope.taken
    if var not in mentioned(node.body):
        scope.lines.append(f"{syntax.converted(value, 'void')};")
    elif var.dtype == HANDLE:
        inner.memories[var] = Storage(scope.name(var.name), HANDLE)
        scope.lines.append(f"void *const {inner.memories[var].name} = (void *){value};")
    else:
        inner.variables[var] = scope.local(var.name, var.dtype, value)
    write_statement(node.body, inner)


class _Use(NamedTuple):
    """What the statements after a declaration do with its buffer."""

    is_read: bool
    is_written: bool


def _sequence(parts: Sequence[s.Stmt], scope: Scope) -> None:
    uses = _uses(parts) if any(isinstance(part, s.Declare) for part in parts) else {}
    for position, part in enumerate(parts):
        if isinstance(part, s.Declare):
            _declare(part, uses[position], scope)
        else:
            write_statement(part, scope)


def _uses(parts: Sequence[s.Stmt]) -> dict[int, _Use]:
    """By the declaration's position, since copies of a loop's body declare the same buffer."""
    read: set[PrimExpr] = set()
    changed: set[Var] = set()
    uses = {}
    for position, part in reversed(list(enumerate(parts))):
        if isinstance(part, s.Declare):
            data = part.buffer.data
            uses[position] = _Use(data in read, data in changed)
            read.discard(data)
            changed.discard(data)
        read |= _reads(part)
        changed |= written(part)
    return uses


def _reads(statement: s.Stmt) -> set[PrimExpr]:
    """Leaves out the reads of a buffer that a body within declares anew."""
    inside = nodes(*statement.expressions)
    read = {each.buffer.data if isinstance(each, Access) else each for each in inside}
    for body in statement.bodies:
        free: set[PrimExpr] = set()
        for part in reversed(s.parts(body)):
            if isinstance(part, s.Declare):
                free.discard(part.buffer.data)
            free |= _reads(part)
        read |= free
    return read


def _declare(node: s.Declare, use: _Use, scope: Scope) -> None:
    """Only a scalar is declared here. An array lies in the scratch block."""
    buffer = node.buffer
    if buffer.size != 1 or (node.value is None and not any(use)):
        return
    value = Text("0") if node.value is None else _stored_texts(node.value, (), scope)[0]
    name, qualifier = scope.name(buffer.name), "" if use.is_written else "const "
    scope.memories[buffer.data] = Storage(name, buffer.dtype, is_scalar=True)
    scope.lines.append(f"{qualifier}{c_type(buffer.dtype)} {name} = {value};")
    if not use.is_read:
        scope.lines.append(f"(void){name};")


def _stored_texts(value: PrimExpr, others: Sequence[PrimExpr], scope: Scope) -> list[Text]:
    """The value as memory holds it, then the other expressions."""
    if value.dtype != "float16":
        return scope.texts([value, *others])
    if isinstance(value, BufferLoad):
        index, *rest = scope.texts([value.index, *others])
        return [scope.memory(value.buffer.data).element(value.dtype, index), *rest]
    text, *rest = scope.texts([e.Call("uint16", "reinterpret", [value]).folded(), *others])
    return [text, *rest]


def _store(store: s.BufferStore, scope: Scope) -> None:
    value, index = _stored_texts(store.value, store.indices, scope)
    target = scope.memory(store.buffer.data).element(store.buffer.dtype, index)
    update = f"{target} + "
    is_sum = isinstance(store.value, e.Add) and bits(store.value.dtype) >= 32
    if is_sum and value.text.startswith(update) and isinstance(store.value.operands[0], BufferLoad):
        scope.lines.append(f"{target} += {syntax.unbracketed(value.text.removeprefix(update))};")
    else:
        scope.lines.append(f"{target} = {value};")
