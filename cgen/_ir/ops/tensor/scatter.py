"""Writing elements to positions that another tensor holds.

Updates apply in row-major order. A negative index counts from the end, and an update that still
lies outside the data, which TVM leaves undefined, is dropped.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from cgen._base.dtypes import Array
from cgen._ir.loops import te, tir
from cgen._ir.loops.ir_builder import BufferVar, IRBuilder
from cgen._ir.ops.checks import (
    attribute_shape,
    require,
    require_choice,
    require_float,
    require_integer,
    require_number,
    require_rank,
    require_shape,
    same_dtype,
)
from cgen._ir.ops.shapes import dims_differ, normalize_axis, replaced
from cgen._ir.ops.tensor.bounds import clamp, from_either_end
from cgen._ir.ops.tensor.conversion import cast_array
from cgen._ir.ops.tensor.elementwise import Index, type_of
from cgen._ir.ops.tensor.indexing import coordinate_count, require_indices_along
from cgen._ir.ops.tensor.sequential import each_index, run_loops
from cgen._ir.relay.operator import Ints, Operator, Pattern, operator
from cgen._ir.relay.types import TensorType

# How the old value and an update merge, in numpy and as a loop expression.
_MERGES: dict[str, tuple[Callable[..., Any], Callable[..., tir.PrimExpr]]] = {
    "update": (lambda _, new: new, lambda _, new: new),
    "add": (np.add, tir.add),
    "mul": (np.multiply, tir.multiply),
    "min": (np.minimum, tir.min),
    "max": (np.maximum, tir.max),
    "mean": (
        lambda old, new: (old + new) / 2,
        lambda old, new: (old + new) * tir.const(0.5, old.dtype),
    ),
}


def _require_merge(merge: str, what: str, data: TensorType, updates: TensorType) -> None:
    require_choice(merge, _MERGES, what)
    same_dtype(data, updates)
    if merge == "mean":
        require_float(data)
    elif merge in ("add", "mul"):
        require_number(data)


def _merge_array(result: Array, target: Sequence[int], update: Array, merge: str) -> None:
    if all(-size <= position < size for position, size in zip(target, result.shape)):
        with np.errstate(all="ignore"):
            result[tuple(target)] = _MERGES[merge][0](result[tuple(target)], update)


def _store_inside(
    builder: IRBuilder,
    result: BufferVar,
    shape: Ints,
    target: Index,
    value: Callable[[Index], tir.PrimExpr],
) -> None:
    """Store `value(target)` at the target, if that lies within the shape."""
    index = [builder.let("position", position) for position in target]
    with builder.if_scope(tir.all(*((i >= 0) & (i < size) for i, size in zip(index, shape)))):
        result[index] = value(index)


def _scattered(
    operands: Sequence[te.Tensor], merge: str, target: Callable[[BufferVar, Index], Index]
) -> te.Tensor:
    """For (data, indices, updates), the data with each update at `target(indices, its index)`."""
    shape = operands[0].concrete_shape

    def write(
        builder: IRBuilder,
        data: BufferVar,
        indices: BufferVar,
        updates: BufferVar,
        result: BufferVar,
    ) -> None:
        with each_index(builder, shape) as index:
            result[index] = data[index]
        with each_index(builder, operands[2].concrete_shape) as index:
            _store_inside(
                builder,
                result,
                shape,
                target(indices, index),
                lambda at: _MERGES[merge][1](result[at], updates[index]),
            )

    return run_loops(write, operands, [type_of(operands[0])])[0]


@operator("scatter_elements", Pattern.OPAQUE)
class ScatterElements(Operator):
    """Each update goes to its own position, but along `axis` to its index."""

    axis: int = 0
    reduction: str = "update"

    attrs_type_key = "relay.attrs.ScatterElementsAttrs"

    def infer(self, data: TensorType, indices: TensorType, updates: TensorType) -> TensorType:
        _require_merge(self.reduction, "reduction", data, updates)
        require_indices_along(data, indices, normalize_axis(self.axis, data.rank))
        require_shape(updates, indices.shape, "the updates")
        return data

    def reference(self, data: Array, indices: Array, updates: Array) -> Array:
        result = data.copy()
        for index in np.ndindex(indices.shape):
            target = replaced(index, self.axis, int(indices[index]))
            _merge_array(result, target, updates[index], self.reduction)
        return result

    def compute(self, data: te.Tensor, indices: te.Tensor, updates: te.Tensor) -> te.Tensor:
        size = data.concrete_shape[self.axis]

        def target(positions: BufferVar, index: Index) -> Index:
            return replaced(index, self.axis, from_either_end(positions[index], size, slack=1))

        return _scattered([data, indices, updates], self.reduction, target)


@operator("scatter_nd", Pattern.OPAQUE)
class ScatterNd(Operator):
    """Slices go to coordinates, which run along the first axis of the indices."""

    mode: str = "update"

    attrs_type_key = "relay.attrs.ScatterNDAttrs"

    def infer(self, data: TensorType, indices: TensorType, updates: TensorType) -> TensorType:
        _require_merge(self.mode, "mode", data, updates)
        count = coordinate_count(indices, data.rank)
        require_shape(updates, (*indices.shape[1:], *data.shape[count:]), "the updates")
        return data

    def reference(self, data: Array, indices: Array, updates: Array) -> Array:
        result = data.copy()
        for item in np.ndindex(indices.shape[1:]):
            _merge_array(result, indices[(..., *item)].tolist(), updates[item], self.mode)
        return result

    def compute(self, data: te.Tensor, indices: te.Tensor, updates: te.Tensor) -> te.Tensor:
        sizes = data.concrete_shape[: indices.concrete_shape[0]]

        def target(positions: BufferVar, index: Index) -> Index:
            item, within = index[: indices.ndim - 1], index[indices.ndim - 1 :]
            coordinates = (
                from_either_end(positions[(axis, *item)], size, slack=1)
                for axis, size in enumerate(sizes)
            )
            return (*coordinates, *within)

        return _scattered([data, indices, updates], self.mode, target)


@operator("sparse_to_dense", Pattern.OPAQUE)
class SparseToDense(Operator):
    """A default value, except at rows of coordinates. A negative coordinate matches nothing."""

    output_shape: Ints

    def infer(self, indices: TensorType, values: TensorType, default: TensorType) -> TensorType:
        require_integer(indices, "the indices")
        require_rank(indices, (0, 1, 2), "the indices")
        count = indices.shape[1] if indices.rank == 2 else 1
        require(
            not dims_differ(count, len(self.output_shape)),
            f"the indices have {count} coordinates for {len(self.output_shape)} axes",
        )
        if values.rank:
            require_shape(values, indices.shape[:1], "the values")
        require_rank(default, 0, "the default value")
        return TensorType(attribute_shape(self.output_shape, "output_shape"), values.dtype)

    def reference(self, indices: Array, values: Array, default: Array) -> Array:
        result = np.full(self.output_shape, cast_array(default, values.dtype.name))
        for item in np.ndindex(indices.shape[:1]):
            target = indices[item].ravel().tolist()
            if min(target, default=0) >= 0:
                _merge_array(result, target, values[item[: values.ndim]], "update")
        return result

    def compute(self, indices: te.Tensor, values: te.Tensor, default: te.Tensor) -> te.Tensor:
        shape = self.output_shape

        def write(
            builder: IRBuilder,
            rows: BufferVar,
            given: BufferVar,
            fill: BufferVar,
            result: BufferVar,
        ) -> None:
            with each_index(builder, shape) as index:
                result[index] = fill[()].astype(values.dtype)
            with each_index(builder, indices.concrete_shape[:1]) as item:
                target = [
                    clamp(rows[(*item, tir.const(axis))[: indices.ndim]], -1, size)
                    for axis, size in enumerate(shape)
                ]
                _store_inside(builder, result, shape, target, lambda _: given[item[: values.ndim]])

        return run_loops(write, [indices, values, default], [TensorType(shape, values.dtype)])[0]


@operator("invert_permutation", Pattern.OPAQUE)
class InvertPermutation(Operator):
    """Where each number stands in the data; 0 for a number that is missing."""

    def infer(self, data: TensorType) -> TensorType:
        require_integer(data)
        require_rank(data, 1)
        return data

    def reference(self, data: Array) -> Array:
        result = np.zeros_like(data)
        for position, target in zip(np.arange(len(data)).astype(data.dtype), data.tolist()):
            _merge_array(result, [target], position, "update")
        return result

    def compute(self, data: te.Tensor) -> te.Tensor:
        (size,) = data.concrete_shape

        def write(builder: IRBuilder, targets: BufferVar, result: BufferVar) -> None:
            with builder.for_range(0, size) as i:
                result[i] = tir.const(0, data.dtype)
            with builder.for_range(0, size) as i:
                target = from_either_end(targets[i], size, slack=1)
                _store_inside(builder, result, (size,), [target], lambda _: i.astype(data.dtype))

        return run_loops(write, [data], [type_of(data)])[0]
