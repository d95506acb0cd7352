"""Help for operators whose elements depend on each other, so that they are written as loops."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager

import numpy as np

from cgen._base.dtypes import Array
from cgen._ir.loops import te, tir
from cgen._ir.loops.ir_builder import BufferVar, IRBuilder
from cgen._ir.loops.tensor import check_table
from cgen._ir.ops.tensor.elementwise import map_elements, working_dtype
from cgen._ir.relay.types import TensorType


def run_loops(
    write: Callable[..., None], inputs: Sequence[te.Tensor], results: Sequence[TensorType]
) -> tuple[te.Tensor, ...]:
    """The tensors that `write(builder, *input buffers, *result buffers)` fills."""

    def body(ins: list[tir.Buffer], outs: list[tir.Buffer]) -> tir.Stmt:
        builder = IRBuilder()
        write(builder, *map(builder.buffer_ptr, (*ins, *outs)))
        return builder.get()

    shapes, dtypes = [each.shape for each in results], [each.dtype for each in results]
    tensors = te.extern(shapes, inputs, body, "result", dtypes)
    return tuple(tensors) if len(results) > 1 else (tensors,)


def run_widened_loops(
    write: Callable[..., None], inputs: Sequence[te.Tensor], results: Sequence[TensorType]
) -> tuple[te.Tensor, ...]:
    """As `run_loops`, but float16 results are worked out in float32 buffers and rounded once."""

    def rounded(tensor: te.Tensor, dtype: str) -> te.Tensor:
        return tensor if tensor.dtype == dtype else map_elements(lambda x: x.astype(dtype), tensor)

    wide = [TensorType(each.shape, working_dtype(each.dtype)) for each in results]
    return tuple(map(rounded, run_loops(write, inputs, wide), (each.dtype for each in results)))


@contextmanager
def each_index(builder: IRBuilder, shape: Sequence[int]) -> Iterator[tuple[tir.PrimExpr, ...]]:
    """Loops over a shape, in row-major order."""
    with ExitStack() as loops:
        loops.enter_context(builder.new_scope())
        yield tuple(loops.enter_context(builder.for_range(0, size)) for size in shape)


def variable(builder: IRBuilder, name: str, initial: tir.Operand) -> BufferVar:
    """An int32 that can be assigned, as its element 0."""
    cell = builder.allocate("int32", (1,), name, scope="local")
    cell[0] = initial
    return cell


def table(builder: IRBuilder, values: Array, name: str) -> BufferVar:
    """Known values, kept in flash."""
    check_table(values.size)
    values = np.array(values, order="C")
    return builder.buffer_ptr(tir.Buffer(values.shape, values.dtype.name, name, table=values))


def index_table(builder: IRBuilder, positions: Array, name: str) -> BufferVar:
    """A `table` in the narrowest unsigned type."""
    return table(builder, positions.astype(np.min_scalar_type(positions.max())), name)
