"""A flattened, simplified statement as the body of a C function."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from cgen._base.dtypes import c_type, item_bytes
from cgen._base.errors import Error
from cgen._loops import expr as e
from cgen._loops import stmt as s
from cgen._loops.c import memory, syntax
from cgen._loops.c.scope import INDENT, Memory, Scope
from cgen._loops.c.syntax import Text
from cgen._loops.datatypes import HANDLE, bits, element
from cgen._loops.expr import PrimExpr, Var
from cgen._loops.facts import Facts, loop_end
from cgen._loops.nodes import Access, Buffer, BufferLoad, ExternCall
from cgen._loops.simplify import Simplifier
from cgen._loops.visit import mentioned, nodes_in, statements

_MATH_WORDS = syntax.LIBM | {"INFINITY", "NAN", "isinf", "isnan"}


@dataclass(frozen=True)
class Parameter:
    """A scalar, or a buffer. The function may not write one that `is_const`."""

    value: Var | Buffer
    is_const: bool = False


@dataclass(frozen=True)
class CFunction:
    """`parameters` are declarations; the last is `void *scratch` if there are `scratch_bytes`."""

    result: str
    parameters: tuple[str, ...]
    body: str
    scratch_bytes: int
    scratch_alignment: int
    table_bytes: int
    headers: tuple[str, ...]
    # A prototype for each function that it calls outside the C library, by name.
    prototypes: dict[str, str]

    def definition(self, name: str) -> str:
        head = f"{syntax.value_type(self.result)} {name}({', '.join(self.parameters) or 'void'})"
        return "\n".join([head, "{", *(INDENT + line for line in self.body.splitlines()), "}", ""])


def c_function(body: s.Stmt, parameters: Sequence[Parameter]) -> CFunction:
    inside = nodes_in(body)
    calls = [node for node in inside if isinstance(node, ExternCall)]
    scope = Scope(Facts(), {each.name for each in calls})
    used = mentioned(body)
    _refuse_writes(body, [each.value for each in parameters if each.is_const])
    declarations = [_parameter(each, used, scope) for each in parameters]
    tables = memory.tables(body)
    for table in tables:
        scope.memories[table.data] = Memory(scope.name(table.name), table.dtype)
        scope.lines += memory.table_lines(table, scope.memories[table.data].name)
    plan = memory.scratch_plan(body, set(scope.memories))
    for placement in plan:
        _point_into_scratch(placement, scope)
    result = _result_type(inside)
    _Statements(body).write(body, scope)
    if result != "void" and not scope.lines[-1].startswith("return"):
        scope.lines.append("return 0;")
    text = "\n".join(scope.lines)
    headers = {syntax.LIBRARY_HEADERS.get(each.name, "") for each in calls} - {""}
    return CFunction(
        result=result,
        parameters=(*declarations, *(["void *scratch"] if plan else [])),
        body=text,
        scratch_bytes=max((each.offset + each.size for each in plan), default=0),
        scratch_alignment=max((item_bytes(each.buffer.dtype) for each in plan), default=1),
        table_bytes=sum(each.table.nbytes for each in tables if each.table is not None),
        headers=tuple(
            sorted(headers | ({"math.h"} if _MATH_WORDS & {*syntax.words(text)} else set()))
        ),
        prototypes={c.name: _prototype(c) for c in calls if c.name not in syntax.LIBRARY_HEADERS},
    )


def _refuse_writes(body: s.Stmt, constants: Sequence[Var | Buffer]) -> None:
    pointers = {each.data for each in constants if isinstance(each, Buffer)}
    for store in statements(body):
        if isinstance(store, s.BufferStore) and (
            store.buffer.data in pointers or store.buffer.table is not None
        ):
            raise Error(f"{store.buffer.name} is an input, so it cannot be written")


def _parameter(parameter: Parameter, used: set[Var], scope: Scope) -> str:
    value = parameter.value
    name = scope.name(value.name)
    if (value if isinstance(value, Var) else value.data) not in used:
        scope.lines.append(f"(void){name};")
    if isinstance(value, Buffer):
        scope.memories[value.data] = Memory(name, element(value.dtype))
        qualifier = "const " if parameter.is_const else ""
        return f"{qualifier}{syntax.memory_type(element(value.dtype))} *{name}"
    if value.dtype == HANDLE:
        scope.memories[value] = Memory(name, HANDLE)
        return f"void *{name}"
    scope.variables[value] = Text(name)
    return f"{syntax.value_type(value.dtype)} {name}"


def _point_into_scratch(placement: memory.Placement, scope: Scope) -> None:
    buffer = placement.buffer
    name, kind = scope.name(buffer.name), syntax.memory_type(buffer.dtype)
    scope.memories[buffer.data] = Memory(name, buffer.dtype)
    skipped = placement.offset // item_bytes(buffer.dtype)
    scope.lines.append(
        f"{kind} *const {name} = ({kind} *)scratch{f' + {skipped}' if skipped else ''};"
    )


def _result_type(inside: Sequence[PrimExpr]) -> str:
    types = {node.dtype for node in inside if isinstance(node, e.Call) and node.name == "ret"}
    if len(types) > 1 or HANDLE in types:
        raise Error(f"a function returns numbers of one type, not {' and '.join(sorted(types))}")
    return types.pop() if types else "void"


def _prototype(call: ExternCall) -> str:
    kinds = ["const void *" if a.dtype == HANDLE else syntax.value_type(a.dtype) for a in call.args]
    return f"{syntax.value_type(call.dtype)} {call.name}({', '.join(kinds) or 'void'});"


class _Statements:
    def __init__(self, root: s.Stmt) -> None:
        inside = nodes_in(root)
        self._used = mentioned(root)
        self._read = {node.buffer.data if isinstance(node, Access) else node for node in inside}

    def write(self, node: s.Stmt, scope: Scope) -> None:
        match node:
            case s.SeqStmt():
                for part in node.seq:
                    self.write(part, scope)
            case s.For():
                self._loop(node, scope)
            case s.While():
                self._while(node, scope)
            case s.IfThenElse():
                (condition,) = scope.texts(node.expressions)
                for position, head in enumerate((f"if ({condition})", "else")[: len(node.bodies)]):
                    inner = scope.inner(scope.facts.inside(node, position))
                    self.write(node.bodies[position], inner)
                    scope.block(head, inner.lines)
            case s.LetStmt():
                self._let(node, scope)
            case s.Declare():
                self._declare(node, scope)
            case s.BufferStore():
                _store(node, scope)
            case s.Evaluate(value=e.Call(name="ret") as call):
                scope.lines.append(f"return {scope.texts(call.args)[0]};")
            case _:
                (text,) = scope.texts(node.expressions)
                is_call = isinstance(node.expressions[0], ExternCall) and text.text[0] != "("
                scope.lines.append(f"{text if is_call else syntax.converted(text, 'void')};")

    def _loop(self, loop: s.For, scope: Scope) -> None:
        var, end = loop.loop_var, Simplifier(scope.facts)(loop_end(loop))
        first, last = scope.texts([loop.min, end])
        if end.reads or isinstance(end, e.Min):
            last = scope.local(f"{var.name}_end", end.dtype, last)
        # The counter also takes the value of the end, which its own type may not hold.
        dtype = var.dtype if scope.facts.fits(end, var.dtype) else end.dtype
        inner = scope.inner(scope.facts.inside(loop))
        name = Text(inner.name(var.name))
        inner.variables[var] = name if dtype == var.dtype else syntax.converted(name, var.dtype)
        self.write(loop.body, inner)
        if dtype != end.dtype and not isinstance(end, e.IntImm):
            last = syntax.converted(last, dtype)
        test = syntax.infix(name, "<", last)
        scope.block(f"for ({c_type(dtype)} {name} = {first}; {test}; ++{name})", inner.lines)

    def _while(self, loop: s.While, scope: Scope) -> None:
        inner = scope.inner(scope.facts)
        (condition,) = inner.texts(loop.expressions)
        head = "for (;;)" if inner.lines else f"while ({condition})"
        if inner.lines:
            inner.block(f"if ({syntax.prefixed('!', condition)})", ["break;"])
        self.write(loop.body, inner)
        scope.block(head, inner.lines)

    def _let(self, node: s.LetStmt, scope: Scope) -> None:
        var, (value,) = node.var, scope.texts(node.expressions)
        inner = scope.inner(scope.facts.inside(node))
        inner.lines, inner.taken = scope.lines, scope.taken
        if var not in mentioned(node.body):
            scope.lines.append(f"{syntax.converted(value, 'void')};")
        elif var.dtype == HANDLE:
            inner.memories[var] = Memory(scope.name(var.name), HANDLE)
            scope.lines.append(f"void *const {inner.memories[var].name} = (void *){value};")
        else:
            inner.variables[var] = scope.local(var.name, var.dtype, value)
        self.write(node.body, inner)

    def _declare(self, node: s.Declare, scope: Scope) -> None:
        buffer = node.buffer
        if buffer.size != 1 or buffer.data not in self._used:
            return
        value = Text("0") if node.value is None else _stored_texts(node.value, (), scope)[0]
        name = scope.name(buffer.name)
        scope.memories[buffer.data] = Memory(name, buffer.dtype, is_scalar=True)
        scope.lines.append(f"{c_type(buffer.dtype)} {name} = {value};")
        if buffer.data not in self._read:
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
        scope.lines.append(f"{target} += {value.text.removeprefix(update)};")
    else:
        scope.lines.append(f"{target} = {value};")
