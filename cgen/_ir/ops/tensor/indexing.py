"""Reading elements at positions that another tensor holds.

Where TVM leaves an index undefined, a negative one counts from the end, and one that is still
outside the axis means the nearest element.
"""

from __future__ import annotations

import numpy as np

from cgen._base.dtypes import Array, item_bytes
from cgen._ir.loops import te, tir
from cgen._ir.ops.checks import (
    fixed_shape,
    require,
    require_choice,
    require_elements,
    require_integer,
    require_min_rank,
    require_rank,
    require_result_rank,
    tensor_fields,
)
from cgen._ir.ops.shapes import (
    Dims,
    broadcast_shapes,
    dim_product,
    dims_differ,
    is_fixed,
    normalize_axis,
    replaced,
    shape_text,
    unravel_index,
)
from cgen._ir.ops.tensor.bounds import clamp, clamp_array, from_either_end, valid_positions
from cgen._ir.ops.tensor.elementwise import broadcast_load
from cgen._ir.ops.tensor.joining import choose_part
from cgen._ir.ops.tensor.movement import required_axis
from cgen._ir.relay.operator import Operator, Pattern, operator
from cgen._ir.relay.types import TensorType, TupleType


def _require_same_batch(data: Dims, indices: Dims, count: int) -> None:
    require(
        not any(map(dims_differ, data[:count], indices[:count])),
        f"the batch is {shape_text(data[:count])} in the data"
        f" but {shape_text(indices[:count])} in the indices",
    )


def _gathered(shape: Dims, data: TensorType, indexed: Dims) -> TensorType:
    require_elements(dim_product(indexed), "an indexed axis")
    require_result_rank(len(shape))
    return TensorType(shape, data.dtype)


@operator("take", Pattern.INJECTIVE)
class Take(Operator):
    """Slices along `axis`, or by default elements of the flattened data.

    `mode` says whether indices outside the axis "clip" or "wrap". "fast" promises none.
    """

    batch_dims: int = 0
    axis: int | None = None
    mode: str = "clip"

    def _batch_rank(self, indices_rank: int) -> int:
        return self.batch_dims + indices_rank if self.batch_dims < 0 else self.batch_dims

    def _shape(self, data: Dims, indices: Dims) -> Dims:
        if self.axis is None:
            return indices
        return replaced(data, self.axis, *indices[self._batch_rank(len(indices)) :])

    def infer(self, data: TensorType, indices: TensorType) -> TensorType:
        require_choice(self.mode, ("clip", "wrap", "fast"), "mode")
        require_integer(indices, "the indices")
        if self.axis is None:
            require(self.batch_dims == 0, "batch_dims needs an axis")
            return _gathered(indices.shape, data, data.shape)
        axis, batch_rank = normalize_axis(self.axis, data.rank), self._batch_rank(indices.rank)
        require(
            0 <= batch_rank <= min(axis, indices.rank),
            f"batch_dims {self.batch_dims} goes past axis {axis} or the indices' rank",
        )
        _require_same_batch(data.shape, indices.shape, batch_rank)
        return _gathered(self._shape(data.shape, indices.shape), data, (data.shape[axis],))

    def reference(self, data: Array, indices: Array) -> Array:
        source = data.ravel() if self.axis is None else data
        axis, batch_rank = (self.axis or 0) % source.ndim, self._batch_rank(indices.ndim)
        size = source.shape[axis]
        if self.mode == "wrap":
            wide = indices if indices.dtype == np.uint64 else indices.astype(np.int64)
            positions = np.asarray(wide % size, np.int64)
        else:
            positions = clamp_array(indices, 0 if self.mode == "clip" else -size, size - 1)
        result = np.empty(self._shape(data.shape, indices.shape), data.dtype)
        for item in np.ndindex(indices.shape[:batch_rank]):
            result[item] = np.take(source[item], positions[item], axis - batch_rank)
        return result

    def _position(self, value: tir.PrimExpr, size: int) -> tir.PrimExpr:
        if self.mode == "clip":
            return clamp(value, 0, size - 1)
        if self.mode == "fast":
            return from_either_end(value, size)
        wide = value.astype("int32") if item_bytes(value.dtype) < 4 else value
        return tir.floormod(wide, tir.const(size, wide.dtype)).astype("int32")

    def compute(self, data: te.Tensor, indices: te.Tensor) -> te.Tensor:
        shape, batch_rank = data.concrete_shape, self._batch_rank(indices.ndim)

        def element(*index: tir.PrimExpr) -> tir.PrimExpr:
            if self.axis is None:
                offset = self._position(indices[index], dim_product(shape))
                return data[unravel_index(offset, shape)]
            axis = self.axis % len(shape)
            end = axis + indices.ndim - batch_rank
            position = self._position(indices[index[:batch_rank] + index[axis:end]], shape[axis])
            return data[(*index[:axis], position, *index[end:])]

        return te.compute(self._shape(shape, indices.concrete_shape), element)


def require_indices_along(data: TensorType, indices: TensorType, axis: int) -> None:
    """Indices into one axis, whose own positions serve for the others."""
    require_integer(indices, "the indices")
    require_rank(indices, data.rank, "the indices")
    for size, count in zip(replaced(data.shape, axis), replaced(indices.shape, axis)):
        require(
            not (is_fixed(size) and is_fixed(count)) or count <= size,
            f"indices of shape {shape_text(indices.shape)} exceed the data's,"
            f" {shape_text(data.shape)}, off axis {axis}",
        )


@operator("gather", Pattern.INJECTIVE)
class Gather(Operator):
    """Each index replaces its own position along `axis`."""

    axis: int | None = None

    def infer(self, data: TensorType, indices: TensorType) -> TensorType:
        axis = required_axis(self.axis, data.rank)
        require_indices_along(data, indices, axis)
        return _gathered(indices.shape, data, (data.shape[axis],))

    def reference(self, data: Array, indices: Array) -> Array:
        axis = required_axis(self.axis, data.ndim)
        covered = data[replaced([slice(size) for size in indices.shape], axis, slice(None))]
        return np.take_along_axis(covered, valid_positions(indices, data.shape[axis]), axis)

    def compute(self, data: te.Tensor, indices: te.Tensor) -> te.Tensor:
        axis = required_axis(self.axis, data.ndim)
        size = data.concrete_shape[axis]
        return te.compute(
            indices.concrete_shape,
            lambda *index: data[replaced(index, axis, from_either_end(indices[index], size))],
        )


def coordinate_count(indices: TensorType, axes: int) -> int:
    """How many of the data's `axes` are indexed: the first axis of the indices runs over them."""
    require_integer(indices, "the indices")
    require_min_rank(indices, 1, "the indices")
    (count,) = fixed_shape(TensorType(indices.shape[:1]), "the first axis of the indices")
    require(0 < count <= axes, f"the indices have {count} coordinates for {axes} axes")
    return count


@operator("gather_nd", Pattern.INJECTIVE)
class GatherNd(Operator):
    """Slices at coordinates, which run along the first axis of the indices."""

    batch_dims: int = 0
    index_rank: int | None = None

    def _shape(self, data: Dims, indices: Dims) -> Dims:
        return (*indices[1:], *data[self.batch_dims + indices[0] :])

    def infer(self, data: TensorType, indices: TensorType) -> TensorType:
        batch_rank = self.batch_dims
        count = coordinate_count(indices, data.rank - batch_rank)
        require(0 <= batch_rank < indices.rank, f"batch_dims {batch_rank} is out of range")
        require(self.index_rank in (None, count), f"index_rank must be {count}")
        _require_same_batch(data.shape, indices.shape[1:], batch_rank)
        indexed = data.shape[batch_rank : batch_rank + count]
        return _gathered(self._shape(data.shape, indices.shape), data, indexed)

    def reference(self, data: Array, indices: Array) -> Array:
        batch = np.indices(indices.shape[1:], sparse=True)[: self.batch_dims]
        coordinates = map(valid_positions, indices, data.shape[self.batch_dims :])
        return np.asarray(data[(*batch, *coordinates)])

    def compute(self, data: te.Tensor, indices: te.Tensor) -> te.Tensor:
        sizes = data.concrete_shape[self.batch_dims :][: indices.concrete_shape[0]]

        def element(*index: tir.PrimExpr) -> tir.PrimExpr:
            item, within = index[: indices.ndim - 1], index[indices.ndim - 1 :]
            coordinates = (from_either_end(indices[(i, *item)], n) for i, n in enumerate(sizes))
            return data[(*item[: self.batch_dims], *coordinates, *within)]

        return te.compute(self._shape(data.concrete_shape, indices.concrete_shape), element)


@operator("adv_index", Pattern.INJECTIVE)
class AdvIndex(Operator):
    """`data[i, j, ...]` for the tuple `(data, i, j, ...)`, whose indices broadcast together."""

    def _shape(self, data: Dims, *indices: Dims) -> Dims:
        return (*broadcast_shapes(*indices), *data[len(indices) :])

    def infer(self, inputs: TupleType) -> TensorType:
        data, *indices = tensor_fields(inputs)
        require(
            0 < len(indices) <= data.rank, f"there are {len(indices)} indices for {data.rank} axes"
        )
        for index in indices:
            require_integer(index, "the indices")
        shape = self._shape(data.shape, *(index.shape for index in indices))
        return _gathered(shape, data, data.shape[: len(indices)])

    def reference(self, inputs: tuple[Array, ...]) -> Array:
        data, *indices = inputs
        return np.asarray(data[tuple(map(valid_positions, indices, data.shape))])

    def compute(self, inputs: tuple[te.Tensor, ...]) -> te.Tensor:
        data, *indices = inputs
        shape = self._shape(*(tensor.concrete_shape for tensor in inputs))
        item_rank = len(shape) - data.ndim + len(indices)

        def element(*index: tir.PrimExpr) -> tir.PrimExpr:
            values = (broadcast_load(tensor, index[:item_rank]) for tensor in indices)
            return data[(*map(from_either_end, values, data.concrete_shape), *index[item_rank:])]

        return te.compute(shape, element)


@operator("unravel_index", Pattern.INJECTIVE)
class UnravelIndex(Operator):
    """The coordinates of row-major offsets within a shape, along a new first axis."""

    def infer(self, indices: TensorType, shape: TensorType) -> TensorType:
        require_integer(indices, "the indices")
        require_rank(indices, (0, 1), "the indices")
        require_integer(shape, "the shape")
        require_rank(shape, 1, "the shape")
        (rank,) = fixed_shape(shape, "the shape")
        require_elements(rank, "the shape")
        require_result_rank(rank)
        return TensorType((rank, *indices.shape), indices.dtype)

    def reference(self, indices: Array, shape: Array) -> Array:
        coordinates, rest = [], indices
        for size in shape[::-1].astype(indices.dtype):
            with np.errstate(all="ignore"):
                rest, coordinate = np.divmod(rest, size)
            coordinates.append(coordinate)
        return np.stack(coordinates[::-1])

    def compute(self, indices: te.Tensor, shape: te.Tensor) -> te.Tensor:
        (rank,) = shape.concrete_shape
        sizes = [shape[axis].astype(indices.dtype) for axis in range(rank)]

        def coordinate(offset: tir.PrimExpr, axis: int) -> tir.PrimExpr:
            for size in sizes[:axis:-1]:
                offset = tir.floordiv(offset, size)
            return tir.floormod(offset, sizes[axis])

        def element(*index: tir.PrimExpr) -> tir.PrimExpr:
            offset = indices[index[1:]]
            return choose_part(index[0], range(rank), lambda axis: coordinate(offset, axis))

        return te.compute((rank, *indices.concrete_shape), element)
