"""Write statements as nested `with` blocks, as TVM's `tir.ir_builder` does."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from cgen._base.errors import Error
from cgen._ir.loops import datatypes
from cgen._ir.loops.expr import Operand, PrimExpr, StringImm, Var, as_expr
from cgen._ir.loops.nodes import Buffer, BufferLoad, Indices, Range
from cgen._ir.loops.stmt import (
    Allocate,
    AttrStmt,
    BufferStore,
    Evaluate,
    For,
    ForKind,
    IfThenElse,
    LetStmt,
    Stmt,
    While,
    sequence,
)

# A statement that still lacks its body: the rest of the block in which it stands.
Opener = Callable[[Stmt], Stmt]

_KINDS = {
    "serial": ForKind.SERIAL,
    "parallel": ForKind.PARALLEL,
    "vectorize": ForKind.VECTORIZED,
    "unroll": ForKind.UNROLLED,
}


class BufferVar:
    """A buffer whose element assignments become statements of the builder."""

    def __init__(self, builder: IRBuilder, buffer: Buffer) -> None:
        self._builder, self._buffer = builder, buffer
        self.dtype = buffer.dtype

    def asobject(self) -> Buffer:
        return self._buffer

    def __getitem__(self, index: Indices) -> PrimExpr:
        return BufferLoad(self._buffer, index)

    def __setitem__(self, index: Indices, value: Operand) -> None:
        self._builder.emit(BufferStore(self._buffer, value, index))


class IRBuilder:
    def __init__(self) -> None:
        self._blocks: list[list[Stmt | Opener]] = [[]]
        self._loops = 0

    def emit(self, stmt: Stmt | PrimExpr | Opener) -> None:
        self._blocks[-1].append(Evaluate(stmt) if isinstance(stmt, PrimExpr) else stmt)

    def get(self) -> Stmt:
        if len(self._blocks) > 1:
            raise Error("get() was called inside an open scope")
        body = self._close()
        self._blocks.append([])
        return body

    def _close(self) -> Stmt:
        backwards: list[Stmt] = []
        for item in reversed(self._blocks.pop()):
            if isinstance(item, Stmt):
                backwards.append(item)
            else:
                backwards = [item(sequence(reversed(backwards)))]
        return sequence(reversed(backwards))

    @contextmanager
    def _scope(self, opener: Opener) -> Iterator[None]:
        self._blocks.append([])
        yield
        self.emit(opener(self._close()))

    @contextmanager
    def for_range(
        self,
        begin: Operand,
        end: Operand,
        name: str = "i",
        dtype: str = "int32",
        kind: str = "serial",
    ) -> Iterator[Var]:
        if kind not in _KINDS:
            raise Error(f"unknown kind of loop {kind!r}", remedy=f"Use one of {', '.join(_KINDS)}.")
        if name == "i":
            name = "ijk"[self._loops] if self._loops < 3 else f"i_{self._loops - 3}"
            self._loops += 1
        span = Range(begin, end)
        var = Var(name, "int64" if datatypes.bits(span.extent.dtype) == 64 else dtype)
        with self._scope(lambda body: For(var, span.min, span.extent, _KINDS[kind], body)):
            yield var

    @contextmanager
    def while_loop(self, condition: Operand) -> Iterator[None]:
        with self._scope(lambda body: While(condition, body)):
            yield

    @contextmanager
    def if_scope(self, cond: Operand) -> Iterator[None]:
        with self._scope(lambda body: IfThenElse(cond, body)):
            yield

    @contextmanager
    def else_scope(self) -> Iterator[None]:
        last = self._blocks[-1].pop() if self._blocks[-1] else None
        if not isinstance(last, IfThenElse) or last.else_case is not None:
            raise Error("else_scope must follow an if_scope")
        with self._scope(lambda body: IfThenElse(last.condition, last.then_case, body)):
            yield

    @contextmanager
    def new_scope(self) -> Iterator[None]:
        with self._scope(lambda body: body):
            yield

    def scope_attr(self, node: Any, attr_key: str, value: Operand | str) -> None:
        note = StringImm(value) if isinstance(value, str) else value
        self.emit(lambda body: AttrStmt(node, attr_key, note, body))

    def let(self, var_name: str, value: Operand) -> Var:
        """Evaluate `value` here, once."""
        var = Var(var_name, as_expr(value).dtype)
        self.emit(lambda body: LetStmt(var, value, body))
        return var

    def allocate(
        self,
        dtype: str,
        shape: Indices,
        name: str = "buf",
        axis_separators: None = None,
        scope: str = "",
    ) -> BufferVar:
        buffer = Buffer(shape, dtype, name)
        self.emit(lambda body: Allocate(buffer.data, dtype, buffer.shape, True, body))
        return BufferVar(self, buffer)

    def buffer_ptr(self, buf: Buffer) -> BufferVar:
        return BufferVar(self, buf)

    def likely(self, expr: PrimExpr) -> PrimExpr:
        return expr


def create() -> IRBuilder:
    return IRBuilder()
