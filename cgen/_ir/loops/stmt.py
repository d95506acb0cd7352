"""Statements and functions of the loop IR, under TVM's names.

Statements are immutable. Each lists its expressions and its bodies, which lets a pass walk them
all alike.
"""

from __future__ import annotations

import enum
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from cgen._base.errors import Error
from cgen._ir.loops import datatypes
from cgen._ir.loops.expr import Operand, PrimExpr, Var, as_condition, as_expr, cast
from cgen._ir.loops.nodes import Buffer, BufferLoad, Indices, IterVar, as_indices, as_shape


class Stmt:
    """`expressions` are evaluated first; `bodies` are the statements inside."""

    expressions: tuple[PrimExpr, ...] = ()
    bodies: tuple[Stmt, ...] = ()

    def remade(self, expressions: Sequence[PrimExpr], bodies: Sequence[Stmt]) -> Stmt:
        raise NotImplementedError

    def same_as(self, other: object) -> bool:
        return self is other

    def __repr__(self) -> str:
        from cgen._ir.loops.printer import statement_text

        return statement_text(self)


class ForKind(enum.IntEnum):
    """Every kind runs as a serial loop. `UnrollLoop` unrolls the `UNROLLED` ones."""

    SERIAL = 0
    PARALLEL = 1
    VECTORIZED = 2
    UNROLLED = 3
    THREAD_BINDING = 4


class For(Stmt):
    def __init__(
        self,
        loop_var: Var,
        min: Operand,
        extent: Operand,
        kind: int,
        body: Stmt,
        thread_binding: IterVar | None = None,
        annotations: Mapping[str, Any] | None = None,
        span: object = None,
    ) -> None:
        self.loop_var, self.kind, self.body = loop_var, ForKind(kind), body
        _, start, self.extent = as_indices([loop_var, min, extent])
        self.min = cast(start, loop_var.dtype)
        self.expressions, self.bodies = (self.min, self.extent), (body,)

    def remade(self, expressions: Sequence[PrimExpr], bodies: Sequence[Stmt]) -> Stmt:
        return For(self.loop_var, expressions[0], expressions[1], self.kind, bodies[0])


class While(Stmt):
    def __init__(self, condition: Operand, body: Stmt, span: object = None) -> None:
        self.condition, self.body = cast(condition, "bool"), body
        self.expressions, self.bodies = (self.condition,), (body,)

    def remade(self, expressions: Sequence[PrimExpr], bodies: Sequence[Stmt]) -> Stmt:
        return While(expressions[0], bodies[0])


class LetStmt(Stmt):
    def __init__(self, var: Var, value: Operand, body: Stmt, span: object = None) -> None:
        self.var, self.value, self.body = var, as_expr(value), body
        if var.dtype != self.value.dtype:
            raise Error(f"cannot bind {self.value.dtype} to {var.name}, which is {var.dtype}")
        self.expressions, self.bodies = (self.value,), (body,)

    def remade(self, expressions: Sequence[PrimExpr], bodies: Sequence[Stmt]) -> Stmt:
        return LetStmt(self.var, cast(expressions[0], self.var.dtype), bodies[0])


class AttrStmt(Stmt):
    """A note on its body. A thread's extent makes it a loop over the thread's axis."""

    def __init__(
        self, node: Any, attr_key: str, value: Operand, body: Stmt, span: object = None
    ) -> None:
        self.node, self.attr_key, self.value, self.body = node, attr_key, as_expr(value), body
        self.expressions, self.bodies = (self.value,), (body,)

    @property
    def is_loop(self) -> bool:
        return self.attr_key in ("thread_extent", "virtual_thread")

    def remade(self, expressions: Sequence[PrimExpr], bodies: Sequence[Stmt]) -> Stmt:
        return AttrStmt(self.node, self.attr_key, expressions[0], bodies[0])


class IfThenElse(Stmt):
    def __init__(
        self,
        condition: Operand,
        then_case: Stmt,
        else_case: Stmt | None = None,
        span: object = None,
    ) -> None:
        self.condition = as_condition(cast(condition, "bool"))
        self.then_case, self.else_case = then_case, else_case
        self.expressions = (self.condition,)
        self.bodies = (then_case,) if else_case is None else (then_case, else_case)

    def remade(self, expressions: Sequence[PrimExpr], bodies: Sequence[Stmt]) -> Stmt:
        return IfThenElse(expressions[0], *bodies)


class SeqStmt(Stmt):
    def __init__(self, seq: Iterable[Stmt], span: object = None) -> None:
        self.seq = self.bodies = tuple(seq)

    @property
    def body(self) -> SeqStmt:
        """Itself, for scripts from the time when TVM wrapped each stage in a node of its own."""
        return self

    def __getitem__(self, index: int) -> Stmt:
        return self.seq[index]

    def __iter__(self) -> Iterator[Stmt]:
        return iter(self.seq)

    def __len__(self) -> int:
        return len(self.seq)

    def remade(self, expressions: Sequence[PrimExpr], bodies: Sequence[Stmt]) -> Stmt:
        return sequence(bodies)


class Evaluate(Stmt):
    def __init__(self, value: Operand, span: object = None) -> None:
        self.value = as_expr(value)
        self.expressions = (self.value,)

    def remade(self, expressions: Sequence[PrimExpr], bodies: Sequence[Stmt]) -> Stmt:
        return Evaluate(expressions[0])


class BufferStore(Stmt):
    def __init__(
        self, buffer: Buffer, value: Operand, indices: Indices, span: object = None
    ) -> None:
        target = BufferLoad(buffer, indices)
        self.buffer, self.indices = buffer, target.indices
        is_literal = not isinstance(value, PrimExpr)
        if is_literal and (datatypes.is_floating(buffer.dtype) or isinstance(value, int)):
            value = cast(value, target.dtype)
        self.value = as_expr(value)
        if self.value.dtype != target.dtype:
            remedy = f'Convert it, as in x.astype("{target.dtype}").'
            raise Error(f"cannot store {self.value.dtype} in {buffer}", remedy=remedy)
        self.expressions = (self.value, *self.indices)

    @property
    def index(self) -> PrimExpr:
        """The only index of a flattened store."""
        (index,) = self.indices
        return index

    def remade(self, expressions: Sequence[PrimExpr], bodies: Sequence[Stmt]) -> Stmt:
        return BufferStore(self.buffer, expressions[0], expressions[1:])


class Allocate(Stmt):
    """Memory behind `buffer_var`, for the time of the body."""

    def __init__(
        self,
        buffer_var: Var,
        dtype: str,
        extents: Indices,
        condition: Operand,
        body: Stmt,
        annotations: Mapping[str, Any] | None = None,
        span: object = None,
    ) -> None:
        self.buffer_var, self.dtype, self.body = buffer_var, datatypes.checked(dtype), body
        self.extents, self.condition = as_shape(extents), as_expr(condition)
        self.expressions, self.bodies = self.extents, (body,)

    def remade(self, expressions: Sequence[PrimExpr], bodies: Sequence[Stmt]) -> Stmt:
        return Allocate(self.buffer_var, self.dtype, expressions, self.condition, bodies[0])


class Declare(Stmt):
    """A buffer that lives to the end of the enclosing body. A scalar may have a first value."""

    def __init__(self, buffer: Buffer, value: PrimExpr | None = None) -> None:
        self.buffer, self.value = buffer, value
        self.expressions = () if value is None else (value,)

    def remade(self, expressions: Sequence[PrimExpr], bodies: Sequence[Stmt]) -> Stmt:
        return Declare(self.buffer, *expressions)


def sequence(statements: Iterable[Stmt]) -> Stmt:
    """The statements in order, without nested sequences. An empty sequence does nothing."""
    flat = [part for statement in statements for part in parts(statement)]
    return flat[0] if len(flat) == 1 else SeqStmt(flat)


def parts(statement: Stmt) -> tuple[Stmt, ...]:
    return statement.seq if isinstance(statement, SeqStmt) else (statement,)


def with_bindings(bindings: Sequence[tuple[Var, PrimExpr]], body: Stmt) -> Stmt:
    for var, value in reversed(bindings):
        body = LetStmt(var, value, body)
    return body


class PrimFunc:
    """A function of scalars and buffers. `buffer_map` gives the buffer behind each handle."""

    def __init__(
        self,
        params: Sequence[Var | Buffer],
        body: Stmt,
        ret_type: object = None,
        buffer_map: Mapping[Var, Buffer] | None = None,
        attrs: Mapping[str, Any] | None = None,
        span: object = None,
    ) -> None:
        self.buffer_map = dict(buffer_map or {})
        self.params: list[Var] = []
        for param in params:
            if not isinstance(param, Var | Buffer):
                raise Error(f"a parameter must be a Var or a Buffer, and got {param!r}")
            if isinstance(param, Buffer):
                self.buffer_map[param.data] = param
            self.params.append(param.data if isinstance(param, Buffer) else param)
        if not isinstance(body, Stmt):
            raise Error("the body of a PrimFunc must be a statement", remedy="Wrap it in Evaluate.")
        self.body, self.ret_type, self.attrs = body, ret_type, dict(attrs or {})

    def with_body(self, new_body: Stmt, span: object = None) -> PrimFunc:
        return PrimFunc(self.params, new_body, self.ret_type, self.buffer_map, self.attrs)

    def with_attr(
        self, attr_key_or_dict: str | Mapping[str, Any], attr_value: Any = None
    ) -> PrimFunc:
        key = attr_key_or_dict
        attrs = {**self.attrs, **({key: attr_value} if isinstance(key, str) else key)}
        return PrimFunc(self.params, self.body, self.ret_type, self.buffer_map, attrs)

    def same_as(self, other: object) -> bool:
        return self is other

    def script(self) -> str:
        from cgen._ir.loops.printer import function_text

        return function_text(self)

    __repr__ = script
