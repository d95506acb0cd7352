"""From tensor expressions to loops: one nest for each tensor that exists in memory.

A reduction becomes scalar accumulators and inner loops, just before the statement that uses it.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from cgen._ir.loops import expr as e
from cgen._ir.loops import stmt as s
from cgen._ir.loops.datatypes import RANGES, bits, holds
from cgen._ir.loops.expr import PrimExpr
from cgen._ir.loops.facts import Facts
from cgen._ir.loops.inlining import Inliner, Stage, without_lets
from cgen._ir.loops.intervals import Interval
from cgen._ir.loops.nodes import Address, Buffer, BufferLoad, Select, constant_product
from cgen._ir.loops.reduction import Reduce, Reduction
from cgen._ir.loops.sums import in_blocks
from cgen._ir.loops.tensor import ComputeOp, ExternOp, Tensor
from cgen._ir.loops.visit import due_nodes, nodes, ordered, rewrite, with_operands


def lowered(
    arguments: Mapping[Tensor, Buffer], given: Sequence[Tensor], results: Sequence[Tensor]
) -> s.Stmt:
    """The statements that compute `results` from `given`. `arguments` has their buffers."""
    inliner = Inliner(arguments)
    stages = inliner.stages(results, given)
    buffers = inliner.buffers
    # The statements of an extern stage may write even to its inputs.
    externs = [stage.op for stage in stages if isinstance(stage.op, ExternOp)]
    exposed = {*arguments, *(tensor for op in externs for tensor in op.input_tensors)}
    body: list[s.Stmt] = []
    for stage in stages:
        own = [tensor for tensor in stage.op.outputs if tensor in buffers]
        body += [s.Declare(buffers[tensor]) for tensor in own if tensor not in arguments]
        if isinstance(stage.op, ExternOp):
            body.append(_extern(stage.op, buffers))
        else:
            body.append(_nest(stage, buffers, exposed))
    return s.sequence(body)


def _loops(
    axes: Sequence[e.Var], starts: Sequence[e.Operand], extents: Sequence[PrimExpr], body: s.Stmt
) -> s.Stmt:
    for axis, start, extent in reversed(list(zip(axes, starts, extents))):
        body = s.For(axis, start, extent, s.ForKind.SERIAL, body)
    return body


def _nest(stage: Stage, buffers: Mapping[Tensor, Buffer], exposed: set[Tensor]) -> s.Stmt:
    """Also notes the limits of each integer buffer that only this stage can write."""
    op = stage.op
    assert isinstance(op, ComputeOp)
    block = _Block({})
    values = block.values(list(stage.values.values()))
    for tensor, value in zip(stage.values, values):
        block.statements.append(s.BufferStore(buffers[tensor], value, op.axis))
        if tensor.dtype in RANGES and tensor not in exposed:
            buffers[tensor].limits = Facts().bounds(value)
    extents = [extent.astype(axis.dtype) for axis, extent in zip(op.axis, op.outputs[0].shape)]
    return _loops(op.axis, [0] * len(extents), extents, s.sequence(block.statements))


def _outside_reductions(node: PrimExpr) -> Sequence[PrimExpr]:
    return () if isinstance(node, Reduce) else node.operands


class _Block:
    """Statements that compute the reductions of some expressions, which then read the results."""

    def __init__(self, done: Mapping[PrimExpr, PrimExpr]) -> None:
        self.statements: list[s.Stmt] = []
        self._done = dict(done)
        self._totals: dict[Reduction, list[PrimExpr]] = {}

    def values(self, roots: Sequence[PrimExpr]) -> list[PrimExpr]:
        done = self._done
        due = set(due_nodes(roots, done))
        # The nodes that hold a reduction which only some branch of a `Select` needs.
        guarded: set[PrimExpr] = set()
        for node in ordered(roots, _outside_reductions, done):
            operands = _outside_reductions(node)
            is_waiting = isinstance(node, Reduce) or not guarded.isdisjoint(operands)
            if is_waiting and node not in due:
                guarded.add(node)
            elif isinstance(node, Reduce):
                done[node] = self._total(node)
            elif is_waiting:
                done[node] = self._branches(node)
            else:
                done[node] = with_operands(node, [done[operand] for operand in operands])
        return [done[root] for root in roots]

    def _branches(self, node: PrimExpr) -> PrimExpr:
        if not isinstance(node, Select):
            return with_operands(node, self.values(node.operands))
        (condition,) = self.values([node.condition])
        chosen = self._local("chosen", e.const(0, node.dtype))
        arms = []
        for arm in (node.true_value, node.false_value):
            block = _Block(self._done)
            store = s.BufferStore(chosen, block.values([arm])[0], ())
            arms.append(s.sequence([*block.statements, store]))
        self.statements.append(s.IfThenElse(condition, *arms))
        return chosen[()]

    def _local(self, name: str, value: PrimExpr, limits: Interval | None = None) -> Buffer:
        is_narrower = limits is not None and bits(value.dtype) == 64 and holds("int32", *limits)
        buffer = Buffer((), "int32" if is_narrower else value.dtype, name, limits=limits)
        self.statements.append(s.Declare(buffer, value.astype(buffer.dtype)))
        return buffer

    def _total(self, node: Reduce) -> PrimExpr:
        if node.reduction not in self._totals:
            self._totals[node.reduction] = self._accumulate(in_blocks(node.reduction))
        return self._totals[node.reduction][node.value_index]

    def _accumulate(self, reduction: Reduction) -> list[PrimExpr]:
        combiner = reduction.combiner
        first = self.values(reduction.init)
        starts, extents = self.values(reduction.starts), self.values(reduction.extents)
        test = _Block(self._done)
        (condition,) = test.values([reduction.condition])
        step = _Block(test._done)
        sources = step.values(reduction.source)
        limits = _limits(reduction, first[0], sources[0])
        name = "acc" if combiner.name in ("sum", "reduce") else f"{combiner.name}_so_far"
        accumulators = [self._local(name, value, limits) for value in first]
        totals = [each[()].astype(value.dtype) for each, value in zip(accumulators, first)]
        operands: dict[PrimExpr, PrimExpr] = dict(zip(combiner.lhs, totals))
        operands.update(zip(combiner.rhs, sources))
        results = [rewrite(each, done=operands) for each in without_lets(combiner.result)]
        body = s.sequence([*step.statements, _updated(accumulators, totals, results)])
        if not isinstance(condition, e.IntImm) or not condition.value:
            body = s.sequence([*test.statements, s.IfThenElse(condition, body)])
        self.statements.append(_loops(reduction.axis, starts, extents, body))
        return totals


def _limits(reduction: Reduction, first: PrimExpr, source: PrimExpr) -> Interval | None:
    """Bounds on the accumulator of an integer sum, minimum or maximum."""
    combiner, count = reduction.combiner, constant_product(reduction.extents)
    result = combiner.result[0]
    is_plain = len(combiner.result) == 1 and set(result.operands) == {*combiner.lhs, *combiner.rhs}
    if not is_plain or source.dtype not in RANGES:
        return None
    facts = Facts()
    start, term = facts.bounds(first), facts.bounds(source)
    if isinstance(result, e.Min | e.Max):
        return start.joined(term)
    if not isinstance(result, e.Add) or count is None:
        return None
    steps = abs(count)
    total = Interval(start.low + steps * min(term.low, 0), start.high + steps * max(term.high, 0))
    return total if holds(source.dtype, *total) else None


def _updated(
    targets: Sequence[Buffer], totals: Sequence[PrimExpr], values: Sequence[PrimExpr]
) -> s.Stmt:
    """One test decides, if it either replaces all the values or keeps them, as in argmax."""
    choices = [each for each in values if isinstance(each, Select)]
    if 1 < len(choices) == len(values) and len({each.condition for each in choices}) == 1:
        test = choices[0].condition
        if all(each.false_value is total for each, total in zip(choices, totals)):
            return s.IfThenElse(test, _assigned_together(targets, [c.true_value for c in choices]))
    return _assigned_together(targets, values)


def _assigned_together(targets: Sequence[Buffer], values: Sequence[PrimExpr]) -> s.Stmt:
    """Every value is worked out before any target changes."""
    read_later = {node.buffer for node in nodes(*values[1:]) if isinstance(node, BufferLoad)}
    if read_later.isdisjoint(targets):
        return s.sequence(
            s.BufferStore(target, value.astype(target.dtype), ())
            for target, value in zip(targets, values)
        )
    names = [e.Var("next", value.dtype) for value in values]
    body = s.sequence(s.BufferStore(target, name, ()) for target, name in zip(targets, names))
    return s.with_bindings(list(zip(names, values)), body)


def _extern(op: ExternOp, buffers: Mapping[Tensor, Buffer]) -> s.Stmt:
    """The body of the operation, on the memory of the tensors that its buffers stand for."""
    placeholders = (*op.input_placeholders, *op.output_placeholders)
    tensors = (*op.input_tensors, *op.outputs)
    actual = {each.data: buffers[tensor] for each, tensor in zip(placeholders, tensors)}
    views: dict[Buffer, Buffer] = {}

    def view(buffer: Buffer) -> Buffer:
        if buffer.data in actual and buffer not in views:
            memory = actual[buffer.data]
            is_same = (buffer.dtype, str(buffer.shape)) == (memory.dtype, str(memory.shape))
            views[buffer] = (
                memory if is_same else Buffer(buffer.shape, buffer.dtype, memory.name, memory.data)
            )
        return views.get(buffer, buffer)

    def moved(node: PrimExpr) -> PrimExpr:
        if isinstance(node, BufferLoad | Address):
            return type(node)(view(node.buffer), node.indices)
        return node

    done: dict[PrimExpr, PrimExpr] = {data: Address(each, 0) for data, each in actual.items()}

    def statement(node: s.Stmt) -> s.Stmt:
        values = [rewrite(each, moved, done) for each in node.expressions]
        if isinstance(node, s.BufferStore):
            return s.BufferStore(view(node.buffer), values[0], values[1:])
        return node.remade(values, [statement(body) for body in node.bodies])

    return statement(op.body)
