"""A statement as a C function: its parameters, tables, scratch arrays and headers."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from cgen._base.dtypes import item_bytes
from cgen._base.errors import Error
from cgen._ir.loops import expr as e
from cgen._ir.loops import stmt as s
from cgen._ir.loops.c import memory, syntax
from cgen._ir.loops.c.scope import INDENT, Scope, Storage
from cgen._ir.loops.c.statements import write_statement
from cgen._ir.loops.c.syntax import Text
from cgen._ir.loops.datatypes import HANDLE, element
from cgen._ir.loops.expr import PrimExpr, Var
from cgen._ir.loops.facts import Facts
from cgen._ir.loops.nodes import Buffer, ExternCall
from cgen._ir.loops.visit import mentioned, nodes_in, statements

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
    table_bytes = _define_tables(memory.tables(body), scope)
    plan = memory.scratch_plan(body, set(scope.memories))
    for placement in plan:
        _point_into_scratch(placement, scope)
    result = _result_type(inside)
    write_statement(body, scope)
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
        table_bytes=table_bytes,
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
        scope.memories[value.data] = Storage(name, element(value.dtype))
        qualifier = "const " if parameter.is_const else ""
        return f"{qualifier}{syntax.memory_type(element(value.dtype))} *{name}"
    if value.dtype == HANDLE:
        scope.memories[value] = Storage(name, HANDLE)
        return f"void *{name}"
    scope.variables[value] = Text(name)
    return f"{syntax.value_type(value.dtype)} {name}"


def _define_tables(tables: Sequence[Buffer], scope: Scope) -> int:
    """Equal tables are defined once. Returns the bytes that they take."""
    defined: dict[tuple[str, bytes], Storage] = {}
    for buffer in tables:
        assert buffer.table is not None
        key = buffer.dtype, buffer.table.tobytes()
        if key not in defined:
            defined[key] = Storage(scope.name(buffer.name), buffer.dtype)
            scope.lines += memory.table_lines(buffer, defined[key].name)
        scope.memories[buffer.data] = defined[key]
    return sum(len(content) for _, content in defined)


def _point_into_scratch(placement: memory.ScratchArray, scope: Scope) -> None:
    buffer = placement.buffer
    name, kind = scope.name(buffer.name), syntax.memory_type(buffer.dtype)
    scope.memories[buffer.data] = Storage(name, buffer.dtype)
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
