"""Reading and writing evenly spaced ranges. Their bounds mean what they do in a Python slice."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

import numpy as np

from cgen._base.dtypes import Array
from cgen._ir.loops import te, tir
from cgen._ir.ops.checks import (
    fixed_shape,
    require,
    require_choice,
    require_elements,
    require_integer,
    require_min_rank,
    require_rank,
    same_dtype,
)
from cgen._ir.ops.shapes import Dims, derived_dim, dim_product, is_fixed, normalize_axes
from cgen._ir.ops.tensor.bounds import clamp, from_either_end
from cgen._ir.relay.operator import Ints, Operator, Pattern, operator
from cgen._ir.relay.types import TensorType


def _slice_length(part: slice, size: int) -> int:
    return len(range(size)[part])


@operator("strided_slice", Pattern.INJECTIVE)
class StridedSlice(Operator):
    """With the `slice_mode` "size", `end` holds lengths, -1 for all, and strides do not apply."""

    begin: Ints
    end: Ints
    strides: Ints
    slice_mode: str = "end"
    axes: Ints | None

    def slices(self, rank: int) -> tuple[slice, ...]:
        """One for each axis of the data."""
        parts = [slice(None)] * rank
        axes = range(rank) if self.axes is None else normalize_axes(self.axes, rank)
        given = max(len(self.begin), len(self.end), len(self.strides))
        for position, axis in enumerate(axes[:given]):
            parts[axis] = self._slice(position)
        return tuple(parts)

    def _slice(self, position: int) -> slice:
        begin, end, stride = (
            bounds[position] if position < len(bounds) else None
            for bounds in (self.begin, self.end, self.strides)
        )
        if self.slice_mode == "size":
            start = begin or 0
            to_the_end = end is None or end < 0 or start < 0 <= start + end
            return slice(begin, None if to_the_end else start + (end or 0))
        # TVM's default end for a negative stride is 0, which leaves out the first element.
        return slice(begin, 0 if end is None and (stride or 1) < 0 else end, stride)

    def infer(self, data: TensorType) -> TensorType:
        require_choice(self.slice_mode, ("end", "size"), "slice_mode")
        require(0 not in self.strides, "a stride is 0")
        lengths = {len(self.begin), len(self.end), len(self.strides)}
        if self.axes is None:
            require(
                max(len(self.begin), len(self.end)) <= data.rank,
                f"begin or end is longer than the data's rank, {data.rank}",
            )
        else:
            require(lengths == {len(self.axes)}, "begin, end, strides and axes differ in length")
        shape = (
            dim if part == slice(None) else derived_dim(partial(_slice_length, part), dim)
            for part, dim in zip(self.slices(data.rank), data.shape)
        )
        return TensorType(shape, data.dtype)

    def reference(self, data: Array) -> Array:
        return np.asarray(data[self.slices(data.ndim)])

    def compute(self, data: te.Tensor) -> te.Tensor:
        taken = [
            range(size)[part] for part, size in zip(self.slices(data.ndim), data.concrete_shape)
        ]

        def element(*index: tir.PrimExpr) -> tir.PrimExpr:
            steps = (span.step if len(span) > 1 else 0 for span in taken)
            return data[tuple(i * step + span.start for i, step, span in zip(index, steps, taken))]

        return te.compute([len(span) for span in taken], element)


@operator("slice_like", Pattern.INJECTIVE)
class SliceLike(Operator):
    """The leading elements, as many along `axes` as the second argument has."""

    axes: Ints | None

    def _shape(self, shape: Dims, like: Dims) -> Dims:
        shared = range(min(len(shape), len(like)))
        axes = shared if self.axes is None else normalize_axes(self.axes, len(shape))
        for axis in axes:
            require(axis in shared, f"the second argument has no axis {axis}")
            require(
                not (is_fixed(like[axis]) and is_fixed(shape[axis])) or like[axis] <= shape[axis],
                f"cannot take {like[axis]} of the {shape[axis]} elements along axis {axis}",
            )
        return tuple(like[axis] if axis in axes else dim for axis, dim in enumerate(shape))

    def infer(self, data: TensorType, shape_like: TensorType) -> TensorType:
        return TensorType(self._shape(data.shape, shape_like.shape), data.dtype)

    def reference(self, data: Array, shape_like: Array) -> Array:
        return np.asarray(data[tuple(map(slice, self._shape(data.shape, shape_like.shape)))])

    def compute(self, data: te.Tensor, shape_like: te.Tensor) -> te.Tensor:
        shape = self._shape(data.concrete_shape, shape_like.concrete_shape)
        return te.compute(shape, lambda *index: data[index])


@operator("strided_set", Pattern.INJECTIVE)
class StridedSet(Operator):
    """The data with a slice replaced, as far as there are values for it. A stride of 0 means 1."""

    def infer(
        self,
        data: TensorType,
        values: TensorType,
        begin: TensorType,
        end: TensorType,
        strides: TensorType,
    ) -> TensorType:
        require_min_rank(data, 1)
        require_rank(values, data.rank, "the values")
        require_elements(dim_product(values.shape), "the values")
        for what, vector in {"begin": begin, "end": end, "strides": strides}.items():
            require_integer(vector, what)
            require_rank(vector, 1, what)
            fixed_shape(vector, what)
        return TensorType(data.shape, same_dtype(data, values))

    def reference(self, data: Array, values: Array, *bounds: Array) -> Array:
        begin, end, strides = ([*vector.tolist(), *[None] * data.ndim] for vector in bounds)
        result = data.copy()
        parts = (slice(begin[i], end[i], strides[i] or 1) for i in range(data.ndim))
        target = result[tuple(parts)]
        common = tuple(map(slice, np.minimum(target.shape, values.shape)))
        target[common] = values[common]
        return result

    def compute(self, data: te.Tensor, values: te.Tensor, *bounds: te.Tensor) -> te.Tensor:
        def element(*index: tir.PrimExpr) -> tir.PrimExpr:
            conditions, source = [tir.const(True, "bool")], []
            for axis, size in enumerate(data.concrete_shape):
                inside, position = _locate(index[axis], axis, size, bounds)
                conditions += [inside, position < values.concrete_shape[axis]]
                source.append(position)
            return tir.if_then_else(tir.all(*conditions), values[tuple(source)], data[index])

        return te.compute(data.concrete_shape, element)


def _locate(
    at: tir.PrimExpr, axis: int, size: int, bounds: Sequence[te.Tensor]
) -> tuple[tir.PrimExpr, tir.PrimExpr]:
    """Whether the slice of an axis holds the position `at`, and as which of its items."""
    begin, end, strides = bounds
    stride = tir.const(1, "int32")
    if axis < strides.concrete_shape[0]:
        stride = clamp(strides[axis], -size, size)
    backward = stride < 0

    def steps_to(position: tir.PrimExpr) -> tir.PrimExpr:
        """The distance from the end of the axis at which the slice's direction starts."""
        return tir.Select(backward, size - 1 - position, position)

    def bound(vector: te.Tensor, default: int) -> tir.PrimExpr:
        if axis >= vector.concrete_shape[0]:
            return tir.const(default, "int32")
        return tir.max(steps_to(from_either_end(vector[axis], size, slack=1)), 0)

    offset, step = steps_to(at) - bound(begin, 0), tir.max(tir.abs(stride), 1)
    inside = tir.all(offset >= 0, steps_to(at) < bound(end, size), tir.EQ(offset % step, 0))
    return inside, offset // step
