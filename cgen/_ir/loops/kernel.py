"""The generic kernel of a layer: tensor expressions in, the body of one C function out."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from cgen._ir.loops import cost
from cgen._ir.loops import stmt as s
from cgen._ir.loops.c.function import CFunction, Parameter, c_function
from cgen._ir.loops.facts import Facts
from cgen._ir.loops.lowering import lowered
from cgen._ir.loops.nodes import Buffer
from cgen._ir.loops.overlap import safe_offsets_over
from cgen._ir.loops.passes.accesses import unproven_accesses
from cgen._ir.loops.passes.pipeline import finished, prepared, restructured
from cgen._ir.loops.resumable import resumable
from cgen._ir.loops.simplify import simplified
from cgen._ir.loops.tensor import ComputeOp, ExternOp, Tensor, compute
from cgen._ir.loops.visit import refusing_deep_nests
from cgen._ir.loops.worst_case import Processor


@dataclass(frozen=True)
class LoopKernel(CFunction):
    """A function of `in0, ..., out0, ...`. Equal tensor expressions give equal text."""

    work: cost.Work = field(compare=False)
    estimated_code_bytes: int
    # For each input, by how many bytes output 0 must begin before it; None if they must lie apart.
    safe_offsets: tuple[int | None, ...]
    # The loops before any pass, with an index for each axis.
    loops: s.Stmt = field(compare=False, repr=False)
    # What `body` is the C of.
    optimized: s.Stmt = field(compare=False, repr=False)
    arguments: tuple[Parameter, ...] = field(compare=False, repr=False)

    def sliced(self, limit: int, processor: Processor) -> tuple[LoopKernel, float]:
        """A function that does only a slice in each call, and the most instructions of a slice.

        It takes a pointer to its place after the tensors. See `resumable`.
        """
        place = Buffer((1,), "int32", "slice")
        with refusing_deep_nests():
            body, instructions = resumable(self.optimized, place, limit, processor)
            function = c_function(body, [*self.arguments, Parameter(place)])
        code_bytes = cost.code_bytes(body)
        return replace(self, **vars(function), estimated_code_bytes=code_bytes), instructions

    def unproven_accesses(self) -> list[str]:
        """The accesses that bounds cannot show to stay inside their tensors."""
        return [str(access) for access in unproven_accesses(simplified(self.loops))]

    def text(self, name: str) -> str:
        return f"static {self.definition(name)}"


@refusing_deep_nests()
def compile_kernel(
    inputs: Sequence[Tensor], outputs: Sequence[Tensor], *, compact: bool = False
) -> LoopKernel:
    """With `compact`, no loop is split or unrolled: the code is smaller and slower."""
    loops, sources, targets = _lowered(inputs, outputs)
    body = prepared(loops)
    safe_offsets = (
        safe_offsets_over(body, sources, targets[0]) if targets else [None] * len(sources)
    )
    body = finished(restructured(body, compact=compact), compact=compact)
    parameters = [*(Parameter(each, is_const=True) for each in sources), *map(Parameter, targets)]
    return LoopKernel(
        **vars(c_function(body, parameters)),
        work=cost.Work().count(body, Facts()),
        estimated_code_bytes=cost.code_bytes(body),
        safe_offsets=tuple(safe_offsets),
        loops=loops,
        optimized=body,
        arguments=tuple(parameters),
    )


def _lowered(
    inputs: Sequence[Tensor], outputs: Sequence[Tensor]
) -> tuple[s.Stmt, list[Buffer], list[Buffer]]:
    """The loops before any pass, with the buffers of the inputs and of the outputs."""
    sources = [Buffer(each.shape, each.dtype, f"in{at}") for at, each in enumerate(inputs)]
    targets = [Buffer(each.shape, each.dtype, f"out{at}") for at, each in enumerate(outputs)]
    buffers = dict(zip(inputs, sources))
    results = []
    for tensor, target in zip(outputs, targets):
        is_computed = isinstance(tensor.op, ComputeOp | ExternOp) and tensor not in buffers
        results.append(tensor if is_computed else _copy(tensor))
        buffers[results[-1]] = target
    return lowered(buffers, inputs, results), sources, targets


def _copy(tensor: Tensor) -> Tensor:
    return compute(tensor.shape, lambda *indices: tensor(*indices))
