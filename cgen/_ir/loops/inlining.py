"""Decide which tensors exist in memory, and write each of those in terms of the others.

Operations are visited from the results back, so that all the places where one is read are known
when its turn comes. It is inlined there unless that repeats costly work or too much code.
"""

from __future__ import annotations

import math
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass

from cgen._base.errors import Error
from cgen._ir.loops import expr as e
from cgen._ir.loops.expr import IntImm, PrimExpr, Var
from cgen._ir.loops.facts import Facts
from cgen._ir.loops.nodes import Buffer, BufferLoad, ExternCall, IterVar, Let
from cgen._ir.loops.reduction import Reduction
from cgen._ir.loops.simplify import Simplifier
from cgen._ir.loops.tensor import ComputeOp, Operation, PlaceholderOp, ProducerLoad, Tensor
from cgen._ir.loops.visit import due_nodes, nodes, ordered, rewrite, substitute, with_operands

_ASSUMED_EXTENT = 1000
_CHEAP_INTRINSICS = ("abs", "isinf", "isnan", "reinterpret")
# A stage with more operators on loaded values than this is not evaluated twice for one element.
_CHEAP_OPERATORS = 12
_MOST_CHEAP_COPIES = 16
_MOST_COSTLY_COPIES = 4


class _Pending(PrimExpr):
    """An element of a tensor of which it is not yet known whether it exists in memory."""

    def __init__(self, dtype: str) -> None:
        super().__init__(dtype)
        self.reads = True

    def label(self) -> Hashable:
        return id(self)


@dataclass(eq=False)
class _Read:
    """One place where an operation is read: in which stage, how often, and which outputs."""

    stage: Operation
    indices: tuple[PrimExpr, ...]
    count: int
    values: dict[Tensor, _Pending]


@dataclass(frozen=True, eq=False)
class Stage:
    """An operation that writes memory. A compute has a value for each tensor that it stores."""

    op: Operation
    values: Mapping[Tensor, PrimExpr]


def without_lets(roots: Sequence[PrimExpr]) -> list[PrimExpr]:
    """Bindings become shared nodes, which the C printer names again where that pays."""

    def expand(node: PrimExpr) -> PrimExpr:
        if not isinstance(node, Let):
            return node
        if node.value.acts and node.var not in set(due_nodes([node.body])):
            cause = f"{node.value} has an effect, but {node.var.name} is not always used"
            raise Error(cause, remedy="Bind it with LetStmt, or with the builder's let.")
        return substitute(node.body, {node.var: node.value})

    done: dict[PrimExpr, PrimExpr] = {}
    return [rewrite(root, expand, done) for root in roots]


def _iterations(extents: Sequence[PrimExpr]) -> int:
    return math.prod(
        each.value if isinstance(each, IntImm) else _ASSUMED_EXTENT for each in extents
    )


def _is_costly(node: PrimExpr) -> bool:
    if isinstance(node, e.Call):
        return node.name not in _CHEAP_INTRINSICS
    return isinstance(node, ExternCall) or (isinstance(node, e.Div) and node.reads)


def _evaluations(read: _Read, size: int, facts: Facts) -> int:
    """If each iteration has its own indices, as in padding, no element is evaluated twice."""
    forms = [facts.form(index).terms for index in read.indices]
    axes = {atom for terms in forms if len(terms) == 1 for atom in terms}
    extents = [axis.dom.extent for axis in axes if isinstance(axis, IterVar) and axis.dom]
    return min(read.count, size) if _iterations(extents) >= read.count else read.count


def _should_inline(op: ComputeOp, reads: Sequence[_Read], facts: Facts) -> bool:
    inside, size = nodes(*op.body), _iterations(op.outputs[0].shape)
    repeats = sum(_evaluations(read, size, facts) for read in reads) > size
    if any(node.acts for node in op.body):
        return False
    if any(isinstance(node, Reduction) for node in inside):
        return len(reads) == 1 and not repeats
    loads = sum(isinstance(node, ProducerLoad) for node in inside)
    operators = sum(node.reads for node in inside) - loads
    if operators > _CHEAP_OPERATORS + loads or any(map(_is_costly, inside)):
        return len(reads) <= _MOST_COSTLY_COPIES and not repeats
    return len(reads) <= _MOST_CHEAP_COPIES or (loads <= 1 and operators <= 1)


class Inliner:
    """`buffers` starts with the arguments, and gains a buffer for each tensor that must exist."""

    def __init__(self, buffers: Mapping[Tensor, Buffer]) -> None:
        self.buffers = dict(buffers)
        self._facts = Facts()
        self._reads: dict[Operation, dict[tuple[int, ...], _Read]] = {}
        self._definitions: dict[PrimExpr, PrimExpr] = {}

    def stages(self, results: Sequence[Tensor], given: Sequence[Tensor]) -> list[Stage]:
        """The stages that compute `results` from `given`, in the order in which they run."""
        inputs = set(given)

        def producers(op: Operation) -> list[Operation]:
            return [tensor.op for tensor in op.input_tensors if tensor not in inputs]

        for tensor in results:
            self._buffer(tensor)
        planned = []
        for op in reversed(ordered([tensor.op for tensor in results], producers)):
            if (stage := self._plan(op)) is not None:
                planned.append(stage)
        for op in list(self._reads):
            self._read_from_memory(op)
        return self._resolved(planned[::-1])

    def _buffer(self, tensor: Tensor) -> Buffer:
        if tensor not in self.buffers:
            table = tensor.op.table if isinstance(tensor.op, PlaceholderOp) else None
            if isinstance(tensor.op, PlaceholderOp) and table is None:
                raise Error(f"the placeholder {tensor.name} is read, but is not an argument")
            self.buffers[tensor] = Buffer(tensor.shape, tensor.dtype, tensor.name, table=table)
        return self.buffers[tensor]

    def _plan(self, op: Operation) -> Stage | None:
        reads = list(self._reads.get(op, {}).values())
        is_stored = any(tensor in self.buffers for tensor in op.outputs)
        if isinstance(op, PlaceholderOp) or not (reads or is_stored):
            return None
        if not isinstance(op, ComputeOp):
            for tensor in (*op.input_tensors, *op.outputs):
                self._buffer(tensor)
            return Stage(op, {})
        if not is_stored and _should_inline(op, reads, self._facts):
            for read in self._reads.pop(op).values():
                values = self._instance(op, list(read.values), read)
                self._definitions.update(zip(read.values.values(), values))
            return None
        self._read_from_memory(op)
        stored = [tensor for tensor in op.outputs if tensor in self.buffers]
        everywhere = _Read(op, op.axis, _iterations(op.outputs[0].shape), {})
        values = self._instance(op, stored, everywhere)
        return Stage(op, dict(zip(stored, values)))

    def _read_from_memory(self, op: Operation) -> None:
        for read in self._reads.pop(op, {}).values():
            for tensor, pending in read.values.items():
                self._definitions[pending] = BufferLoad(self._buffer(tensor), read.indices)

    def _instance(self, op: ComputeOp, tensors: Sequence[Tensor], place: _Read) -> list[PrimExpr]:
        """The elements of `tensors` that are wanted at one place. Notes what they read."""
        bodies = without_lets([op.body[tensor.value_index] for tensor in tensors])
        order = nodes(*bodies)
        done: dict[PrimExpr, PrimExpr] = {
            axis: index.astype(axis.dtype) for axis, index in zip(op.axis, place.indices)
        }
        counts = dict.fromkeys(order, place.count)
        for node in reversed(order):
            inner = counts[node]
            if isinstance(node, Reduction):
                inner *= _iterations(node.extents)
                # New axes, lest they capture those of a reduction that the indices come from.
                done.update({axis: Var(axis.name, axis.dtype) for axis in node.axis})
            for operand in node.operands:
                counts[operand] = max(counts[operand], inner)
        simplify = Simplifier(self._facts)
        for node in order:
            if node in done:
                continue
            operands = [done[operand] for operand in node.operands]
            if isinstance(node, ProducerLoad):
                indices = tuple(map(simplify, operands))
                done[node] = self._read(node.producer, place.stage, indices, counts[node])
            else:
                done[node] = with_operands(node, operands)
        return [done[body] for body in bodies]

    def _read(
        self, tensor: Tensor, stage: Operation, indices: tuple[PrimExpr, ...], count: int
    ) -> PrimExpr:
        # An axis of one element has one index, however it is spelled.
        indices = tuple(
            self._facts.intern(IntImm("int32", 0)) if _iterations([extent]) == 1 else index
            for index, extent in zip(indices, tensor.shape)
        )
        reads = self._reads.setdefault(tensor.op, {})
        key = tuple(map(id, (stage, *indices)))
        read = reads.setdefault(key, _Read(stage, indices, count, {}))
        read.count = max(read.count, count)
        return read.values.setdefault(tensor, _Pending(tensor.dtype))

    def _resolved(self, stages: Sequence[Stage]) -> list[Stage]:
        def parts(node: PrimExpr) -> Sequence[PrimExpr]:
            return [self._definitions[node]] if isinstance(node, _Pending) else node.operands

        done: dict[PrimExpr, PrimExpr] = {}
        for node in ordered([value for each in stages for value in each.values.values()], parts):
            found = [done[part] for part in parts(node)]
            done[node] = found[0] if isinstance(node, _Pending) else with_operands(node, found)
        return [
            Stage(stage.op, {tensor: done[value] for tensor, value in stage.values.items()})
            for stage in stages
        ]
