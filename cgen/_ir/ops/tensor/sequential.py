"""Help for operators whose elements depend on each other, so that they are written as loops."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager

from cgen._ir.loops import te, tir
from cgen._ir.loops.ir_builder import BufferVar, IRBuilder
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
