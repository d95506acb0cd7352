"""Tensor expressions: what each element of a tensor is, with no word on loops or memory."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, overload

import numpy as np

from cgen._base import limits
from cgen._base.dtypes import Array, Shape
from cgen._base.errors import Error
from cgen._ir.loops import datatypes
from cgen._ir.loops.expr import IntImm, Operand, PrimExpr, SizeVar, Var, as_expr, cast
from cgen._ir.loops.nodes import Buffer, Indices, IterVar, Range, as_indices, as_shape, index_type
from cgen._ir.loops.reduction import Reduction
from cgen._ir.loops.stmt import Evaluate, Stmt
from cgen._ir.loops.visit import nodes


class Tensor:
    """One output of an operation. Indexing or calling it gives an element."""

    def __init__(
        self, op: Operation, value_index: int, shape: Sequence[PrimExpr], dtype: str
    ) -> None:
        self.op, self.value_index, self.shape, self.dtype = op, value_index, tuple(shape), dtype

    @property
    def name(self) -> str:
        return self.op.name if self.op.num_outputs == 1 else f"{self.op.name}.v{self.value_index}"

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def concrete_shape(self) -> Shape:
        extents = tuple(extent.value for extent in self.shape if isinstance(extent, IntImm))
        if len(extents) != self.ndim:
            raise Error(f"the shape of {self.name}, {list(self.shape)}, is not constant")
        return extents

    def __call__(self, *indices: Operand) -> PrimExpr:
        if len(indices) != self.ndim:
            raise Error(f"{self.name} has {self.ndim} axes, and got {len(indices)} indices")
        return ProducerLoad(self, as_indices(indices))

    def __getitem__(self, indices: Indices) -> PrimExpr:
        given = as_indices(indices)
        return TensorSlice(self, given) if len(given) < self.ndim else self(*given)

    # Indexing never fails past the end, so iterating by it would not stop.
    __iter__ = None

    def same_as(self, other: object) -> bool:
        return self is other

    def __repr__(self) -> str:
        return f"Tensor(shape={list(self.shape)}, op.name={self.op.name})"


class ProducerLoad(PrimExpr):
    """An element of a tensor."""

    def __init__(self, producer: Tensor, indices: Sequence[PrimExpr]) -> None:
        super().__init__(producer.dtype, *indices)
        self.producer, self.indices = producer, self.operands
        self.reads = True

    def label(self) -> Hashable:
        return id(self.producer)

    def remade(self, operands: Sequence[PrimExpr]) -> PrimExpr:
        return type(self)(self.producer, operands)


class TensorSlice(ProducerLoad):
    """A tensor with its first indices, as in `A[i][j]`. It is no value until it has them all."""

    def __getitem__(self, indices: Indices) -> PrimExpr:
        return self.producer[(*self.indices, *as_indices(indices))]


class Operation:
    def __init__(self, name: str, tag: str = "", attrs: Mapping[str, Any] | None = None) -> None:
        self.name, self.tag, self.attrs = name, tag, dict(attrs or {})
        self.input_tensors: tuple[Tensor, ...] = ()
        self.outputs: tuple[Tensor, ...] = ()

    @property
    def num_outputs(self) -> int:
        return len(self.outputs)

    def output(self, index: int) -> Tensor:
        return self.outputs[index]

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.name})"


class PlaceholderOp(Operation):
    """An argument, or with `table` a constant."""

    def __init__(self, name: str, shape: Indices, dtype: str, table: Array | None = None) -> None:
        super().__init__(name)
        self.table = table
        self.outputs = (Tensor(self, 0, as_shape(shape), datatypes.checked(dtype)),)


class ComputeOp(Operation):
    def __init__(
        self,
        name: str,
        tag: str,
        attrs: Mapping[str, Any] | None,
        axis: Sequence[IterVar],
        shape: Sequence[PrimExpr],
        body: Sequence[PrimExpr],
    ) -> None:
        super().__init__(name, tag, attrs)
        self.axis, self.body = tuple(axis), tuple(body)
        inside = nodes(*body)
        loads = [node for node in inside if isinstance(node, ProducerLoad)]
        for load in loads:
            if isinstance(load, TensorSlice):
                load.producer(*load.indices)  # Raises the error about the number of indices.
        reductions = [node for node in inside if isinstance(node, Reduction)]
        self.reduce_axis = tuple(dict.fromkeys(var for each in reductions for var in each.axis))
        self.input_tensors = tuple(dict.fromkeys(load.producer for load in loads))
        self.outputs = tuple(Tensor(self, i, shape, value.dtype) for i, value in enumerate(body))


class ExternOp(Operation):
    """A stage given as statements on buffers that stand for its inputs and outputs."""

    def __init__(
        self,
        name: str,
        tag: str,
        attrs: Mapping[str, Any] | None,
        inputs: Sequence[Tensor],
        input_placeholders: Sequence[Buffer],
        output_placeholders: Sequence[Buffer],
        body: Stmt,
    ) -> None:
        super().__init__(name, tag, attrs)
        self.input_tensors, self.body = tuple(inputs), body
        self.input_placeholders = tuple(input_placeholders)
        self.output_placeholders = tuple(output_placeholders)
        self.outputs = tuple(
            Tensor(self, index, buffer.shape, buffer.dtype)
            for index, buffer in enumerate(output_placeholders)
        )


def var(name: str = "tindex", dtype: str = "int32", span: object = None) -> Var:
    return Var(name, dtype)


def size_var(name: str = "size", dtype: str = "int32", span: object = None) -> Var:
    return SizeVar(name, dtype)


def reduce_axis(
    dom: Range | Sequence[Operand], name: str = "rv", thread_tag: str = "", span: object = None
) -> IterVar:
    """An axis over `(begin, end)`."""
    return IterVar(dom, name, IterVar.CommReduce, thread_tag)


def thread_axis(
    dom: Range | Sequence[Operand] | str | None = None,
    tag: str = "",
    name: str = "",
    span: object = None,
) -> IterVar:
    if isinstance(dom, str):
        tag, dom = dom, None
    if not tag:
        raise Error('a thread axis needs a tag, such as "threadIdx.x"')
    return IterVar(dom, name or tag, IterVar.ThreadIndex, tag)


def placeholder(shape: Indices, dtype: str | None = None, name: str = "placeholder") -> Tensor:
    return PlaceholderOp(name, shape, dtype or "float32").output(0)


def check_table(entries: int) -> None:
    """Call this before working out a table that may be far larger than the operator's inputs."""
    if entries > limits.TABLE_ENTRIES:
        cause = f"it needs a table of more entries than the limit of {limits.TABLE_ENTRIES:,}"
        raise Error(cause, remedy="Use a smaller size.")


def constant(array: Array, name: str = "table") -> Tensor:
    """A tensor of known values, kept as a table in flash."""
    check_table(np.size(array))
    table = np.array(array, order="C")
    return PlaceholderOp(name, table.shape, table.dtype.name, table).output(0)


@overload
def compute(
    shape: Indices,
    fcompute: Callable[..., Operand],
    name: str = ...,
    tag: str = ...,
    attrs: Mapping[str, Any] | None = ...,
    varargs_names: Sequence[str] | None = ...,
) -> Tensor: ...


@overload
def compute(
    shape: Indices,
    fcompute: Callable[..., Sequence[Operand]],
    name: str = ...,
    tag: str = ...,
    attrs: Mapping[str, Any] | None = ...,
    varargs_names: Sequence[str] | None = ...,
) -> tuple[Tensor, ...]: ...


def compute(
    shape: Indices,
    fcompute: Callable[..., Any],
    name: str = "compute",
    tag: str = "",
    attrs: Mapping[str, Any] | None = None,
    varargs_names: Sequence[str] | None = None,
) -> Tensor | tuple[Tensor, ...]:
    """The tensor whose elements `fcompute` gives; several tensors if it gives several values."""
    extents = as_shape(shape)
    dtype = index_type(extents)
    names = _axis_names(fcompute, len(extents), varargs_names)
    axis = [
        IterVar(Range(cast(n, dtype)), each, IterVar.DataPar) for each, n in zip(names, extents)
    ]
    result = fcompute(*axis)
    values = result if isinstance(result, tuple | list) else [result]
    body = [value() if isinstance(value, Tensor) else as_expr(value) for value in values]
    outputs = ComputeOp(name, tag, attrs, axis, extents, body).outputs
    return outputs[0] if len(outputs) == 1 else outputs


def _axis_names(fcompute: Callable[..., Any], rank: int, extra: Sequence[str] | None) -> list[str]:
    spec = inspect.getfullargspec(fcompute)
    names = spec.args[1:] if inspect.ismethod(fcompute) else spec.args
    required = len(names) - len(spec.defaults or ())
    if spec.varargs:
        names = [*names, *(extra or (f"i{axis}" for axis in range(len(names), rank)))]
    if not required <= rank <= len(names):
        raise Error(f"the shape has {rank} axes, but fcompute takes {len(names)} indices")
    return names[:rank]


def extern(
    shape: Any,
    inputs: Sequence[Tensor],
    fcompute: Callable[[list[Buffer], list[Buffer]], Stmt | PrimExpr],
    name: str = "extern",
    dtype: str | Sequence[str] | None = None,
    in_buffers: Buffer | Sequence[Buffer] | None = None,
    out_buffers: Buffer | Sequence[Buffer] | None = None,
    tag: str = "",
    attrs: Mapping[str, Any] | None = None,
) -> Any:
    """The tensor that the statements of `fcompute(ins, outs)` write; a list for several shapes."""
    ins = _buffers(in_buffers) or [Buffer(each.shape, each.dtype, each.name) for each in inputs]
    outs = _buffers(out_buffers) or _output_buffers(shape, dtype, inputs, name)
    if [each.dtype for each in ins] != [each.dtype for each in inputs]:
        raise Error(f"the in_buffers of {name} do not match its inputs")
    body = fcompute(ins, outs)
    if not isinstance(body, Stmt | PrimExpr):
        raise Error(f"fcompute of {name} must give a statement", remedy="Return ib.get().")
    statement = body if isinstance(body, Stmt) else Evaluate(body)
    outputs = ExternOp(name, tag, attrs, inputs, ins, outs, statement).outputs
    return outputs[0] if len(outputs) == 1 else list(outputs)


def _buffers(given: Buffer | Sequence[Buffer] | None) -> list[Buffer]:
    return [given] if isinstance(given, Buffer) else list(given or ())


def _output_buffers(
    shape: Any, dtype: str | Sequence[str] | None, inputs: Sequence[Tensor], name: str
) -> list[Buffer]:
    several = isinstance(shape, tuple | list) and shape and isinstance(shape[0], tuple | list)
    shapes = shape if several else [shape]
    if dtype is None:
        if len({each.dtype for each in inputs}) != 1:
            raise Error(f"the type of {name} does not follow from its inputs", remedy="Pass dtype.")
        dtype = inputs[0].dtype
    dtypes = [dtype] * len(shapes) if isinstance(dtype, str) else dtype
    if len(dtypes) != len(shapes):
        raise Error(f"{name} has {len(shapes)} shapes and {len(dtypes)} types")
    return [Buffer(each, element, name) for each, element in zip(shapes, dtypes)]


def decl_buffer(
    shape: Indices,
    dtype: str | None = None,
    name: str = "buffer",
    data: Var | None = None,
    strides: Sequence[Operand] | None = None,
    elem_offset: Operand | None = None,
    scope: str = "",
    data_alignment: int = -1,
    offset_factor: int = 0,
) -> Buffer:
    offset = as_expr(0 if elem_offset is None else elem_offset)
    if strides or not isinstance(offset, IntImm) or offset.value:
        raise Error(
            f"{name} has strides or an offset", remedy="Declare a dense buffer and index it."
        )
    return Buffer(shape, dtype or "float32", name, data)
