"""Operators that make one tensor of several, or several of one."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import accumulate, pairwise

import numpy as np

from cgen._base import limits
from cgen._base.dtypes import Array
from cgen._ir.loops import te, tir
from cgen._ir.ops.checks import (
    require,
    require_choice,
    require_positive,
    require_rank,
    require_result_rank,
    require_shape,
    same_dtype,
    tensor_fields,
)
from cgen._ir.ops.shapes import Dim, Dims, inserted, is_fixed, normalize_axis, replaced
from cgen._ir.ops.tensor.elementwise import type_of
from cgen._ir.relay.operator import Ints, Operator, Pattern, operator
from cgen._ir.relay.types import TensorType, TupleType


def choose_part(
    position: tir.PrimExpr, starts: Sequence[int], part: Callable[[int], tir.PrimExpr]
) -> tir.PrimExpr:
    """`part(i)` for the last i with `starts[i] <= position`, found by bisection."""

    def among(first: int, end: int) -> tir.PrimExpr:
        middle = (first + end) // 2
        if middle == first:
            return part(first)
        return tir.if_then_else(position < starts[middle], among(first, middle), among(middle, end))

    return among(0, len(starts))


def _common_shape(fields: Sequence[TensorType], free_axis: int | None = None) -> Dims:
    """The shape that all tensors have, apart from one axis. Fixed dimensions win over open ones."""
    common = fields[0].shape
    for position, field in enumerate(fields):
        require_rank(field, len(common), f"tensor {position}")
        if free_axis is not None:
            common = replaced(common, free_axis, field.shape[free_axis])
        require_shape(field, common, f"tensor {position}")
        common = tuple(new if is_fixed(new) else old for old, new in zip(common, field.shape))
    return common


@operator("concatenate", Pattern.INJECTIVE)
class Concatenate(Operator):
    axis: int = 0

    def infer(self, data: TupleType) -> TensorType:
        fields = tensor_fields(data)
        axis = normalize_axis(self.axis, fields[0].rank)
        shape = _common_shape(fields, axis)
        total = sum(field.shape[axis] for field in fields)
        return TensorType(replaced(shape, axis, total), same_dtype(*fields))

    def reference(self, data: tuple[Array, ...]) -> Array:
        return np.concatenate(data, self.axis)

    def compute(self, data: tuple[te.Tensor, ...]) -> te.Tensor:
        parts = [part for part in data if part.concrete_shape[self.axis]] or data[:1]
        *starts, total = accumulate((part.concrete_shape[self.axis] for part in parts), initial=0)

        def element(*index: tir.PrimExpr) -> tir.PrimExpr:
            at = index[self.axis]
            return choose_part(
                at, starts, lambda i: parts[i][replaced(index, self.axis, at - starts[i])]
            )

        return te.compute(replaced(data[0].concrete_shape, self.axis, total), element)


@operator("stack", Pattern.INJECTIVE)
class Stack(Operator):
    axis: int = 0

    def infer(self, data: TupleType) -> TensorType:
        fields = tensor_fields(data)
        require_result_rank(fields[0].rank + 1)
        axis = normalize_axis(self.axis, fields[0].rank + 1)
        return TensorType(inserted(_common_shape(fields), axis, len(fields)), same_dtype(*fields))

    def reference(self, data: tuple[Array, ...]) -> Array:
        return np.stack(data, self.axis)

    def compute(self, data: tuple[te.Tensor, ...]) -> te.Tensor:
        def element(*index: tir.PrimExpr) -> tir.PrimExpr:
            within = replaced(index, self.axis)
            return choose_part(index[self.axis], range(len(data)), lambda i: data[i][within])

        return te.compute(self.infer(TupleType(map(type_of, data))).shape, element)


@operator("split", Pattern.INJECTIVE)
class Split(Operator):
    """Cut an axis into a number of equal sections, or before each of the given indices."""

    indices_or_sections: int | Ints
    axis: int = 0

    def sizes(self, whole: Dim) -> list[Dim]:
        """The size of each part along the axis."""
        cuts = self.indices_or_sections
        if isinstance(cuts, int):
            require_positive(cuts, "the number of sections")
            most = limits.TYPE_PARTS
            require(cuts <= most, f"{cuts} sections are above the limit of {most}")
            require(
                not is_fixed(whole) or whole % cuts == 0,
                f"a dimension of {whole} does not split into {cuts} equal sections",
            )
            return [whole // cuts] * cuts
        sizes = [end - start for start, end in pairwise((0, *cuts, whole))]
        require(
            all(size > 0 for size in sizes if is_fixed(size)),
            f"the indices {list(cuts)} must rise strictly between 0 and {whole}",
        )
        return sizes

    def infer(self, data: TensorType) -> TupleType:
        axis = normalize_axis(self.axis, data.rank)
        shapes = (replaced(data.shape, axis, size) for size in self.sizes(data.shape[axis]))
        return TupleType(TensorType(shape, data.dtype) for shape in shapes)

    def reference(self, data: Array) -> tuple[Array, ...]:
        return tuple(np.split(data, self.indices_or_sections, self.axis))

    def compute(self, data: te.Tensor) -> tuple[te.Tensor, ...]:
        def part(start: int, size: int) -> te.Tensor:
            return te.compute(
                replaced(data.concrete_shape, self.axis, size),
                lambda *index: data[replaced(index, self.axis, index[self.axis] + start)],
            )

        sizes = self.sizes(data.concrete_shape[self.axis])
        return tuple(map(part, accumulate(sizes, initial=0), sizes))


@operator("meshgrid", Pattern.INJECTIVE)
class Meshgrid(Operator):
    """Each vector repeated over the grid of all. "xy" exchanges the first two axes."""

    indexing: str = "ij"

    def _axes(self, count: int) -> Ints:
        """The axis along which each vector runs."""
        return (1, 0, *range(2, count)) if self.indexing == "xy" and count > 1 else (*range(count),)

    def _grid(self, shapes: Sequence[Dims]) -> Dims:
        return tuple((*shapes[axis], 1)[0] for axis in self._axes(len(shapes)))

    def infer(self, data: TupleType) -> TupleType:
        require_choice(self.indexing, ("ij", "xy"), "indexing")
        fields = tensor_fields(data)
        require_result_rank(len(fields))
        for position, field in enumerate(fields):
            require_rank(field, (0, 1), f"tensor {position}")
        grid = self._grid([field.shape for field in fields])
        return TupleType([TensorType(grid, same_dtype(*fields))] * len(fields))

    def reference(self, data: tuple[Array, ...]) -> tuple[Array, ...]:
        return tuple(np.meshgrid(*data, indexing="xy" if self.indexing == "xy" else "ij"))

    def compute(self, data: tuple[te.Tensor, ...]) -> tuple[te.Tensor, ...]:
        grid = self._grid([vector.concrete_shape for vector in data])

        def spread(vector: te.Tensor, axis: int) -> te.Tensor:
            return te.compute(grid, lambda *index: vector[index[axis : axis + vector.ndim]])

        return tuple(map(spread, data, self._axes(len(data))))
