"""Sorting, selection of the best, and search in sorted rows.

Equal values keep their order, ascending or descending, and NaN is above every number.
"""

from __future__ import annotations

import bisect
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from cgen._base.dtypes import Array
from cgen._ir.loops import te, tir
from cgen._ir.loops.ir_builder import BufferVar, IRBuilder
from cgen._ir.ops.checks import (
    known_dtype,
    require,
    require_choice,
    require_min_rank,
    require_number,
    require_shape,
    same_dtype,
)
from cgen._ir.ops.shapes import Dim, inserted, is_fixed, normalize_axis, replaced
from cgen._ir.ops.tensor.conversion import converted
from cgen._ir.ops.tensor.elementwise import Index
from cgen._ir.ops.tensor.sequential import each_index, run_loops, variable
from cgen._ir.relay.operator import DType, Operator, Pattern, operator
from cgen._ir.relay.types import TensorType, TupleType

Part = TypeVar("Part")


def sorting_order_array(data: Array, axis: int, ascending: bool) -> Array:
    if ascending:
        return np.argsort(data, axis, kind="stable")
    mirrored = np.argsort(np.flip(data, axis), axis, kind="stable")
    return np.asarray(data.shape[axis] - 1 - np.flip(mirrored, axis))


def _below(x: tir.PrimExpr, y: tir.PrimExpr) -> tir.PrimExpr:
    return ~(x >= y) & ~tir.isnan(x)


@dataclass(frozen=True)
class _Heap:
    """One row of positions, kept as a binary heap whose root is the one that sorts last."""

    builder: IRBuilder
    positions: BufferVar
    slot: Callable[[tir.Operand], Index]
    precedes: Callable[[tir.PrimExpr, tir.PrimExpr], tir.PrimExpr]

    def __getitem__(self, node: tir.Operand) -> tir.PrimExpr:
        return self.positions[self.slot(node)]

    def __setitem__(self, node: tir.Operand, position: tir.Operand) -> None:
        self.positions[self.slot(node)] = position

    def sink(self, position: tir.PrimExpr, start: tir.Operand, size: tir.Operand) -> None:
        """Put a position at the node `start`, or as far below it as it belongs."""
        if isinstance(size, int) and size < 2:
            self[start] = position
            return
        builder = self.builder
        hole, child = variable(builder, "hole", start), variable(builder, "child", 0)
        child[0] = 2 * hole[0] + 1
        with builder.while_loop(child[0] < size):
            sibling = builder.let("sibling", tir.min(child[0] + 1, size - 1))
            with builder.if_scope(self.precedes(self[child[0]], self[sibling])):
                child[0] = sibling
            with builder.if_scope(self.precedes(position, self[child[0]])):
                self[hole[0]] = self[child[0]]
                hole[0] = child[0]
                child[0] = 2 * child[0] + 1
            with builder.else_scope():
                child[0] = size
        self[hole[0]] = position

    def select(self, count: int, length: int) -> None:
        """Leave, in order, the `count` positions below `length` that sort first."""
        builder = self.builder
        with builder.for_range(0, count) as step:
            node = builder.let("node", count - 1 - step)
            self.sink(node, node, count)
        if 0 < count < length:
            with (
                builder.for_range(count, length) as new,
                builder.if_scope(self.precedes(new, self[0])),
            ):
                self.sink(new, 0, count)
        with builder.for_range(0, max(count - 1, 0)) as step:
            last = builder.let("last", count - 1 - step)
            displaced = builder.let("displaced", self[last])
            self[last] = self[0]
            self.sink(displaced, 0, last)


def sorting_order(data: te.Tensor, axis: int, ascending: bool, count: int) -> te.Tensor:
    """The int32 positions of the `count` elements that sort first, in O(n log count) steps."""
    shape = data.concrete_shape
    axis %= len(shape)

    def write(builder: IRBuilder, values: BufferVar, order: BufferVar) -> None:
        with each_index(builder, replaced(shape, axis)) as row:

            def slot(position: tir.Operand) -> Index:
                return inserted(row, axis, position)

            def precedes(first: tir.PrimExpr, second: tir.PrimExpr) -> tir.PrimExpr:
                x, y = values[slot(first)], values[slot(second)]
                low, high = (x, y) if ascending else (y, x)
                return tir.Select(first < second, ~_below(high, low), _below(low, high))

            _Heap(builder, order, slot, precedes).select(count, shape[axis])

    return run_loops(write, [data], [TensorType(replaced(shape, axis, count), "int32")])[0]


def _in_order(data: te.Tensor, order: te.Tensor, axis: int) -> te.Tensor:
    return te.compute(order.shape, lambda *index: data[replaced(index, axis, order[index])])


def _index_type(shape: Index, dtype: str) -> TensorType:
    result = TensorType(shape, known_dtype(dtype or "int32"))
    require_number(result, "the indices")
    return result


class Sorting(Operator):
    axis: int = -1
    is_ascend: bool = True
    dtype: DType = ""

    def order(self, data: te.Tensor) -> te.Tensor:
        return sorting_order(data, self.axis, self.is_ascend, data.concrete_shape[self.axis])


@operator("argsort", Pattern.OPAQUE)
class Argsort(Sorting):
    def infer(self, data: TensorType) -> TensorType:
        normalize_axis(self.axis, data.rank)
        return _index_type(data.shape, self.dtype)

    def reference(self, data: Array) -> Array:
        return sorting_order_array(data, self.axis, self.is_ascend).astype(self.dtype or "int32")

    def compute(self, data: te.Tensor) -> te.Tensor:
        return converted(self.order(data), self.dtype or "int32")


@operator("sort", Pattern.OPAQUE)
class Sort(Sorting):
    """It shares its attributes with `argsort`, and has no use for `dtype`."""

    def infer(self, data: TensorType) -> TensorType:
        normalize_axis(self.axis, data.rank)
        return data

    def reference(self, data: Array) -> Array:
        order = sorting_order_array(data, self.axis, self.is_ascend)
        return np.take_along_axis(data, order, self.axis)

    def compute(self, data: te.Tensor) -> te.Tensor:
        return _in_order(data, self.order(data), self.axis)


@operator("topk", Pattern.OPAQUE)
class Topk(Operator):
    """The `k` largest or smallest elements in order. A `k` below 1 means the whole axis."""

    k: int
    axis: int = -1
    ret_type: str = "both"
    is_ascend: bool = False
    dtype: DType = ""

    def _count(self, size: Dim) -> Dim:
        return size if self.k < 1 else self.k

    def _returned(self, values: Part, indices: Part) -> Part | tuple[Part, Part]:
        if self.ret_type == "both":
            return values, indices
        return values if self.ret_type == "values" else indices

    def infer(self, data: TensorType) -> TensorType | TupleType:
        require_choice(self.ret_type, ("both", "values", "indices"), "ret_type")
        size = data.shape[normalize_axis(self.axis, data.rank)]
        require(
            not is_fixed(size) or self.k <= size, f"k is {self.k}, but the axis has only {size}"
        )
        shape = replaced(data.shape, self.axis, self._count(size))
        result = self._returned(TensorType(shape, data.dtype), _index_type(shape, self.dtype))
        return TupleType(result) if isinstance(result, tuple) else result

    def reference(self, data: Array) -> Array | tuple[Array, Array]:
        order = sorting_order_array(data, self.axis, self.is_ascend)
        best = order.take(np.arange(self._count(data.shape[self.axis])), self.axis)
        values = np.take_along_axis(data, best, self.axis)
        return self._returned(values, best.astype(self.dtype or "int32"))

    def compute(self, data: te.Tensor) -> te.Tensor | tuple[te.Tensor, te.Tensor]:
        count = self._count(data.concrete_shape[self.axis])
        best = sorting_order(data, self.axis, self.is_ascend, count)
        return self._returned(
            _in_order(data, best, self.axis), converted(best, self.dtype or "int32")
        )


def _bisected_array(row: Array, values: Array, right: bool) -> Array:
    """On a row that is not sorted, numpy's own search would halve differently from TVM's."""
    _, ranks = np.unique(np.append(row, values), return_inverse=True)
    items, needles = ranks[: len(row)].tolist(), ranks[len(row) :].tolist()
    search = bisect.bisect_right if right else bisect.bisect_left
    return np.reshape([search(items, needle) for needle in needles], np.shape(values))


@operator("searchsorted", Pattern.OPAQUE)
class Searchsorted(Operator):
    """Where each value would go in a sorted row: before its equals, or with `right` after them."""

    right: bool = False
    dtype: DType = "int32"

    def infer(self, rows: TensorType, values: TensorType) -> TensorType:
        same_dtype(rows, values)
        require_min_rank(rows, 1, "the sorted sequence")
        if rows.rank > 1:
            require_shape(values, (*rows.shape[:-1], *(values.shape[-1:] or [1])), "the values")
        return _index_type(values.shape, self.dtype)

    def reference(self, rows: Array, values: Array) -> Array:
        result = np.empty(values.shape, np.int64)
        for row in np.ndindex(rows.shape[:-1]):
            result[row] = _bisected_array(rows[row], values[row], self.right)
        return result.astype(self.dtype or "int32")

    def compute(self, rows: te.Tensor, values: te.Tensor) -> te.Tensor:
        result = _index_type(values.concrete_shape, self.dtype)

        def write(
            builder: IRBuilder, haystack: BufferVar, needles: BufferVar, found: BufferVar
        ) -> None:
            with each_index(builder, result.shape) as index:
                low = variable(builder, "low", 0)
                high = variable(builder, "high", rows.concrete_shape[-1])
                with builder.while_loop(low[0] < high[0]):
                    middle = builder.let("middle", (low[0] + high[0]) >> 1)
                    item, needle = haystack[(*index[: rows.ndim - 1], middle)], needles[index]
                    with builder.if_scope(
                        ~_below(needle, item) if self.right else _below(item, needle)
                    ):
                        low[0] = middle + 1
                    with builder.else_scope():
                        high[0] = middle
                found[index] = low[0].astype(result.dtype)

        return run_loops(write, [rows, values], [result])[0]
