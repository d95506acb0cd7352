"""The expressions that choose, bind variables, reach memory or call C; and the buffers."""

from __future__ import annotations

import math
import re
from collections.abc import Hashable, Iterable, Sequence
from typing import Any, TypeAlias

from cgen._base.dtypes import Array
from cgen._base.errors import Error
from cgen._ir.loops import datatypes
from cgen._ir.loops.datatypes import HANDLE, RANGES, PointerType, PrimType
from cgen._ir.loops.expr import (
    IntImm,
    Operand,
    PrimExpr,
    SizeVar,
    Var,
    as_condition,
    as_expr,
    matched,
)

Indices: TypeAlias = "Operand | Sequence[Operand]"


class Range:
    """The integers from `begin` up to, and without, `end`. One argument is the end."""

    def __init__(self, begin: Operand, end: Operand | None = None, span: object = None) -> None:
        self.min, stop = matched(0, begin) if end is None else matched(begin, end)
        self.extent = stop - self.min

    @staticmethod
    def from_min_extent(min_value: Operand, extent: Operand, span: object = None) -> Range:
        result = Range(0)
        result.min, result.extent = matched(min_value, extent)
        return result

    def __repr__(self) -> str:
        return f"range({self.min}, {self.min + self.extent})"


class IterVar(Var):
    """A variable that carries its range: an axis of a compute, a reduction or a thread."""

    DataPar = 0
    ThreadIndex = 1
    CommReduce = 2

    def __init__(
        self,
        dom: Range | Sequence[Operand] | None,
        var: str | Var,
        iter_type: int,
        thread_tag: str = "",
        span: object = None,
    ) -> None:
        self.dom = dom if dom is None or isinstance(dom, Range) else Range(*dom)
        if isinstance(var, Var):
            super().__init__(var.name, var.dtype)
        else:
            super().__init__(var, self.dom.extent.dtype if self.dom else "int32")
        self.iter_type = iter_type
        self.thread_tag = thread_tag

    @property
    def var(self) -> Var:
        return self


class Select(PrimExpr):
    """One of two values. Only the chosen one is evaluated, so the condition can guard a load."""

    def __init__(
        self, condition: Operand, true_value: Operand, false_value: Operand, span: object = None
    ) -> None:
        self.condition = as_condition(condition)
        self.true_value, self.false_value = matched(true_value, false_value)
        super().__init__(self.true_value.dtype, self.condition, self.true_value, self.false_value)

    def remade(self, operands: Sequence[PrimExpr]) -> PrimExpr:
        return Select(*operands).folded()

    def folded(self) -> PrimExpr:
        if isinstance(self.condition, IntImm):
            return self.true_value if self.condition.value else self.false_value
        return self.true_value if self.true_value is self.false_value and not self.acts else self


class Let(PrimExpr):
    def __init__(self, var: Var, value: Operand, body: Operand, span: object = None) -> None:
        self.var, self.value, self.body = var, as_expr(value), as_expr(body)
        if var.dtype != self.value.dtype:
            raise Error(f"cannot bind {self.value.dtype} to {var.name}, which is {var.dtype}")
        super().__init__(self.body.dtype, self.value, self.body)

    def label(self) -> Hashable:
        return id(self.var)

    def remade(self, operands: Sequence[PrimExpr]) -> PrimExpr:
        return Let(self.var, *operands)


class Ramp(PrimExpr):
    """The vector `base`, `base + stride`, and so on."""

    def __init__(self, base: Operand, stride: Operand, lanes: int, span: object = None) -> None:
        self.base, self.stride = matched(base, stride)
        self.lanes = int(lanes)
        super().__init__(datatypes.with_lanes(self.base.dtype, self.lanes), self.base, self.stride)

    def remade(self, operands: Sequence[PrimExpr]) -> PrimExpr:
        return Ramp(operands[0], operands[1], self.lanes)


class ExternCall(PrimExpr):
    """A call of a C function. A pure one may be moved, shared or dropped."""

    def __init__(self, dtype: str, name: str, args: Sequence[Operand], pure: bool) -> None:
        if not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII):
            raise Error(f"{name!r} is not the name of a C function")
        result = "void" if dtype in ("", "void") else datatypes.checked(dtype)
        super().__init__(result, *map(as_expr, args))
        self.name, self.args, self.pure = name, self.operands, pure
        self.acts |= not pure
        self.reads |= not pure or any(arg.dtype == HANDLE for arg in self.args)

    def label(self) -> Hashable:
        return self.name if self.pure else id(self)

    def remade(self, operands: Sequence[PrimExpr]) -> PrimExpr:
        return ExternCall(self.dtype, self.name, operands, self.pure)


class Buffer:
    """A dense row-major array behind the pointer `data`.

    `table` holds the elements of a constant array. `limits` bound every integer ever read from it.
    """

    def __init__(
        self,
        shape: Indices,
        dtype: str,
        name: str,
        data: Var | None = None,
        *,
        table: Array | None = None,
        limits: tuple[int, int] | None = None,
    ) -> None:
        self.shape = as_shape(shape)
        self.dtype = datatypes.checked(dtype)
        self.name = name
        self.data = Var(name, PointerType(PrimType(self.dtype))) if data is None else data
        self.table = table
        self.limits = limits
        if table is not None and table.size and self.dtype in RANGES:
            self.limits = int(table.min()), int(table.max())

    @property
    def size(self) -> int | None:
        """The number of elements, if it is a constant."""
        return constant_product(self.shape)

    def __getitem__(self, indices: Indices) -> PrimExpr:
        return BufferLoad(self, indices)

    def vload(self, begin: Indices, dtype: str | None = None) -> PrimExpr:
        return BufferLoad(self, self._vector_indices(begin, dtype or self.dtype))

    def vstore(self, begin: Indices, value: PrimExpr) -> Any:
        from cgen._ir.loops.stmt import BufferStore

        return BufferStore(self, value, self._vector_indices(begin, value.dtype))

    def _vector_indices(self, begin: Indices, dtype: str) -> tuple[PrimExpr, ...]:
        indices = as_indices(begin)
        count = datatypes.lanes(dtype) // datatypes.lanes(self.dtype)
        return indices if count == 1 else (*indices[:-1], Ramp(indices[-1], 1, count))

    def access_ptr(
        self,
        access_mask: int | str,
        ptr_type: str = HANDLE,
        content_lanes: int = 1,
        offset: Operand = 0,
    ) -> PrimExpr:
        return Address(self, as_expr(offset) * content_lanes)

    def checked_indices(self, indices: Indices) -> tuple[PrimExpr, ...]:
        """One index for each axis, or a single one that counts through the whole buffer."""
        result = as_indices(indices)
        if len(result) not in (1, len(self.shape)):
            raise Error(f"{self.name} has {len(self.shape)} axes, and got {len(result)} indices")
        return result

    def __repr__(self) -> str:
        return f"{self.name}: {self.dtype}[{', '.join(map(str, self.shape))}]"


class Access(PrimExpr):
    """An expression about one element of a buffer."""

    def __init__(self, dtype: str, buffer: Buffer, indices: Sequence[PrimExpr]) -> None:
        super().__init__(dtype, *indices)
        self.buffer = buffer
        self.indices = self.operands
        self.reads = True

    @property
    def index(self) -> PrimExpr:
        """The only index of a flattened access."""
        (index,) = self.indices
        return index

    def label(self) -> Hashable:
        return id(self.buffer)


class BufferLoad(Access):
    def __init__(self, buffer: Buffer, indices: Indices, span: object = None) -> None:
        checked = buffer.checked_indices(indices)
        count = datatypes.lanes(buffer.dtype) * (
            datatypes.lanes(checked[-1].dtype) if checked else 1
        )
        super().__init__(datatypes.with_lanes(buffer.dtype, count), buffer, checked)

    def remade(self, operands: Sequence[PrimExpr]) -> PrimExpr:
        return BufferLoad(self.buffer, operands)


class Address(Access):
    """A pointer to an element, for a C function."""

    def __init__(self, buffer: Buffer, indices: Indices) -> None:
        super().__init__(HANDLE, buffer, buffer.checked_indices(indices))

    def remade(self, operands: Sequence[PrimExpr]) -> PrimExpr:
        return Address(self.buffer, operands)


def Load(dtype: str, buffer_var: Var, index: Operand) -> BufferLoad:
    """The older spelling of a load: from a bare pointer, with no known extent."""
    return BufferLoad(Buffer(SizeVar("extent", "int32"), dtype, buffer_var.name, buffer_var), index)


def as_indices(indices: Indices) -> tuple[PrimExpr, ...]:
    result = tuple(map(as_expr, indices if isinstance(indices, Iterable) else [indices]))
    for index in result:
        if datatypes.element(index.dtype) not in RANGES:
            raise Error(f"an index or extent must be an integer, and {index} is {index.dtype}")
    return result


def as_shape(shape: Indices) -> tuple[PrimExpr, ...]:
    extents = as_indices(shape)
    if any(isinstance(extent, IntImm) and extent.value < 0 for extent in extents):
        raise Error(f"the shape {list(extents)} has a negative extent")
    return extents


def constant_product(extents: Sequence[PrimExpr]) -> int | None:
    values = [extent.value for extent in extents if isinstance(extent, IntImm)]
    return math.prod(values) if len(values) == len(extents) else None


def index_type(shape: Sequence[PrimExpr]) -> str:
    """The type that counts the elements of this shape."""
    wide = any(datatypes.bits(extent.dtype) == 64 for extent in shape)
    return "int64" if wide or (constant_product(shape) or 0) > RANGES["int32"][1] else "int32"
