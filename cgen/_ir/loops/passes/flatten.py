"""Bring statements to the plain form that the other passes and the C printer expect.

Afterwards every access has one index into a buffer of scalars, and there are no vectors, no `Let`
expressions, no attributes and no `Allocate`: threads are loops, and memory has a `Declare`.
"""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Sequence

from cgen._base import limits
from cgen._base.errors import Error
from cgen._ir.loops import expr as e
from cgen._ir.loops import stmt as s
from cgen._ir.loops.datatypes import RANGES, element, lanes
from cgen._ir.loops.expr import PrimExpr, Var
from cgen._ir.loops.facts import Facts
from cgen._ir.loops.inlining import without_lets
from cgen._ir.loops.nodes import (
    Access,
    Address,
    Buffer,
    BufferLoad,
    ExternCall,
    Let,
    Ramp,
    index_type,
)
from cgen._ir.loops.visit import nodes, rewrite, statements


def element_count(buffer: Buffer) -> PrimExpr:
    """The number of scalars in a buffer."""
    if buffer.size is not None:
        return e.const(buffer.size * lanes(buffer.dtype))
    return functools.reduce(operator.mul, buffer.shape, e.const(lanes(buffer.dtype)))


def flat_index(buffer: Buffer, indices: Sequence[PrimExpr]) -> PrimExpr:
    if len(indices) == 1:
        return indices[0]
    dtype = index_type(buffer.shape)
    stride = e.const(1, dtype)
    terms: list[PrimExpr] = []
    for index, extent in zip(reversed(indices), reversed(buffer.shape)):
        terms.insert(0, index.astype(dtype) * stride)
        stride = stride * extent.astype(dtype)
    # Loaded indices go last, so that the others form one sum that can be simplified and hoisted.
    terms.sort(key=lambda term: term.reads)
    return functools.reduce(operator.add, terms, e.const(0, dtype))


def _refuse_odd_vector(node: PrimExpr) -> None:
    """Vectors are taken apart lane by lane, which has no meaning for these uses."""
    vectors = [each for each in node.operands if lanes(each.dtype) > 1]
    if isinstance(node, ExternCall) and (vectors or lanes(node.dtype) > 1):
        raise Error(f"{node.name} is a C function, so it cannot take or give a vector")
    if not vectors or isinstance(node, Let):
        return
    if isinstance(node, e.Call) and node.name == "ret":
        raise Error(f"a function returns one number, not a {node.dtype}")
    if isinstance(node, Access) and lanes(node.buffer.dtype) > 1:
        raise Error(f"{node.buffer} holds vectors, so its index cannot be a vector too")
    if any(lanes(each.dtype) != lanes(node.dtype) for each in vectors):
        raise Error(f"{node} is {node.dtype}, so it cannot be made of {vectors[0].dtype}")


def _refuse_narrow_counter(loop: s.For) -> None:
    var, first, count = loop.loop_var, loop.min, loop.extent
    if isinstance(first, e.IntImm) and isinstance(count, e.IntImm) and count.dtype != var.dtype:
        last = first.value + count.value - 1
        if last > RANGES[var.dtype][1]:
            cause = f"{var.name} is {var.dtype}, so it cannot count to {last}"
            raise Error(cause, remedy="Give the loop a wider dtype.")


class _Flattener:
    def __init__(self) -> None:
        self._buffers: dict[Buffer, Buffer] = {}
        self._lanes_of: dict[PrimExpr, list[Var]] = {}

    def _flat(self, buffer: Buffer) -> Buffer:
        if len(buffer.shape) == 1 and lanes(buffer.dtype) == 1:
            return buffer
        if buffer not in self._buffers:
            self._buffers[buffer] = Buffer(
                element_count(buffer),
                element(buffer.dtype),
                buffer.name,
                buffer.data,
                table=buffer.table,
                limits=buffer.limits,
            )
        return self._buffers[buffer]

    def _index(self, buffer: Buffer, indices: Sequence[PrimExpr], lane: int) -> PrimExpr:
        index, count = flat_index(buffer, indices), lanes(buffer.dtype)
        return index * count + lane % count if count > 1 else index

    def _lane(self, roots: Sequence[PrimExpr], lane: int = 0) -> list[PrimExpr]:
        def scalar(node: PrimExpr) -> PrimExpr:
            match node:
                case e.Broadcast():
                    return node.value
                case Ramp():
                    return node.base + node.stride * e.const(lane, node.base.dtype)
                case BufferLoad() | Address():
                    index = self._index(node.buffer, node.indices, lane)
                    return type(node)(self._flat(node.buffer), index)
            return node

        done: dict[PrimExpr, PrimExpr] = {
            vector: parts[lane % len(parts)] for vector, parts in self._lanes_of.items()
        }
        return [rewrite(root, scalar, done) for root in without_lets(roots)]

    def _each_lane(self, name: str, value: PrimExpr) -> list[tuple[Var, PrimExpr]]:
        count = lanes(value.dtype)
        scalars = [self._lane([value], lane)[0] for lane in range(count)]
        return [(Var(name, scalar.dtype), scalar) for scalar in scalars]

    def _store(self, store: s.BufferStore) -> s.Stmt:
        buffer, count = store.buffer, lanes(store.value.dtype)
        _refuse_odd_vector(buffer[store.indices])
        # Every lane is read before any is written.
        bindings = self._each_lane("lane", store.value) if count > 1 else []
        values = [var for var, _ in bindings] or self._lane([store.value])
        stores = [
            s.BufferStore(
                self._flat(buffer), value, self._index(buffer, self._lane(store.indices, at), at)
            )
            for at, value in enumerate(values)
        ]
        return s.with_bindings(bindings, s.sequence(stores))

    def statement(self, node: s.Stmt) -> s.Stmt:
        for expr in nodes(*node.expressions):
            _refuse_odd_vector(expr)
        if isinstance(node, s.For):
            _refuse_narrow_counter(node)
        match node:
            case s.BufferStore():
                return self._store(node)
            case s.LetStmt() if lanes(node.var.dtype) > 1:
                bindings = self._each_lane(node.var.name, node.value)
                self._lanes_of[node.var] = [var for var, _ in bindings]
                return s.with_bindings(bindings, self.statement(node.body))
            case s.AttrStmt(is_loop=True):
                return self.statement(s.For(node.node, 0, node.value, s.ForKind.SERIAL, node.body))
            case s.AttrStmt():
                return self.statement(node.body)
            case s.Allocate():
                buffer = Buffer(node.extents, node.dtype, node.buffer_var.name, node.buffer_var)
                return s.sequence([s.Declare(self._flat(buffer)), self.statement(node.body)])
            case s.Declare(value=PrimExpr() as value) if lanes(value.dtype) > 1:
                first = self._store(s.BufferStore(node.buffer, value, ()))
                return s.sequence([s.Declare(self._flat(node.buffer)), first])
            case s.Declare():
                return s.Declare(self._flat(node.buffer), *self._lane(node.expressions))
        return node.remade(self._lane(node.expressions), list(map(self.statement, node.bodies)))


def _with_fixed_sizes(node: s.Stmt, facts: Facts) -> s.Stmt:
    """An allocation whose size varies within small bounds gets its largest size."""
    values = list(node.expressions)
    if isinstance(node, s.Allocate):
        largest = [max(facts.bounds(extent).high, 0) for extent in values]
        if math.prod(largest) <= limits.TENSOR_BYTES:
            values = list(map(e.const, largest))
    bodies = [
        _with_fixed_sizes(body, facts.inside(node, at)) for at, body in enumerate(node.bodies)
    ]
    return node.remade(values, bodies)


def flattened(statement: s.Stmt) -> s.Stmt:
    if any(isinstance(each, s.Allocate) for each in statements(statement)):
        statement = _with_fixed_sizes(statement, Facts())
    return _Flattener().statement(statement)
