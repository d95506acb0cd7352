"""Operators that reorder or repeat the elements of one tensor."""

from __future__ import annotations

import numpy as np

from cgen._base.dtypes import Array
from cgen._ir.loops import te, tir
from cgen._ir.ops.checks import (
    require,
    require_integer,
    require_positive,
    require_result_rank,
    require_shape,
)
from cgen._ir.ops.shapes import Dims, derived_dim, normalize_axes, normalize_axis, replaced
from cgen._ir.ops.tensor.bounds import clamp, clamp_array
from cgen._ir.relay.operator import Ints, Operator, Pattern, operator
from cgen._ir.relay.types import TensorType


@operator("transpose", Pattern.INJECTIVE)
class Transpose(Operator):
    """Axis i of the result is `axes[i]` of the data. Without `axes` their order is reversed."""

    axes: Ints | None

    def permutation(self, rank: int) -> Ints:
        if not self.axes:
            return tuple(reversed(range(rank)))
        require(len(self.axes) == rank, f"axes {list(self.axes)} must name all {rank} axes")
        return normalize_axes(self.axes, rank)

    def infer(self, data: TensorType) -> TensorType:
        return TensorType([data.shape[axis] for axis in self.permutation(data.rank)], data.dtype)

    def reference(self, data: Array) -> Array:
        return data.transpose(self.axes or None)

    def compute(self, data: te.Tensor) -> te.Tensor:
        order = self.permutation(data.ndim)
        inverse = [order.index(axis) for axis in range(data.ndim)]
        shape = [data.concrete_shape[axis] for axis in order]
        return te.compute(shape, lambda *index: data[tuple(index[axis] for axis in inverse)])


def required_axis(axis: int | None, rank: int) -> int:
    """For operators whose `axis` has TVM's default of None, with which they cannot work."""
    require(axis is not None, "axis must be given")
    return normalize_axis(axis or 0, rank)


@operator("reverse", Pattern.INJECTIVE)
class Reverse(Operator):
    axis: int | None = None

    def infer(self, data: TensorType) -> TensorType:
        required_axis(self.axis, data.rank)
        return data

    def reference(self, data: Array) -> Array:
        return np.flip(data, self.axis)

    def compute(self, data: te.Tensor) -> te.Tensor:
        shape, axis = data.concrete_shape, required_axis(self.axis, data.ndim)
        last = shape[axis] - 1
        return te.compute(shape, lambda *index: data[replaced(index, axis, last - index[axis])])


@operator("reverse_sequence", Pattern.INJECTIVE)
class ReverseSequence(Operator):
    """For each item along `batch_axis`, reverse that many leading elements along `seq_axis`."""

    seq_axis: int = 1
    batch_axis: int = 0

    def infer(self, data: TensorType, seq_lengths: TensorType) -> TensorType:
        _, batch_axis = normalize_axes([self.seq_axis, self.batch_axis], data.rank)
        require_integer(seq_lengths, "the lengths")
        require_shape(seq_lengths, [data.shape[batch_axis]], "the lengths")
        return data

    def reference(self, data: Array, seq_lengths: Array) -> Array:
        result = data.copy()
        sequences = np.moveaxis(result, (self.batch_axis, self.seq_axis), (0, 1))
        for sequence, length in zip(sequences, clamp_array(seq_lengths, 0, sequences.shape[1])):
            sequence[:length] = np.flip(sequence[:length], 0).copy()
        return result

    def compute(self, data: te.Tensor, seq_lengths: te.Tensor) -> te.Tensor:
        shape = data.concrete_shape

        def element(*index: tir.PrimExpr) -> tir.PrimExpr:
            length = clamp(seq_lengths[index[self.batch_axis]], 0, shape[self.seq_axis])
            step = index[self.seq_axis]
            source = tir.Select(step < length, length - 1 - step, step)
            return data[replaced(index, self.seq_axis, source)]

        return te.compute(shape, element)


@operator("repeat", Pattern.BROADCAST)
class Repeat(Operator):
    """Each element `repeats` times in a row."""

    repeats: int
    axis: int | None = None

    def _shape(self, shape: Dims) -> Dims:
        axis = required_axis(self.axis, len(shape))
        return replaced(shape, axis, shape[axis] * self.repeats)

    def infer(self, data: TensorType) -> TensorType:
        require_positive(self.repeats, "repeats")
        return TensorType(self._shape(data.shape), data.dtype)

    def reference(self, data: Array) -> Array:
        return np.repeat(data, self.repeats, self.axis)

    def compute(self, data: te.Tensor) -> te.Tensor:
        axis = required_axis(self.axis, data.ndim)
        return te.compute(
            self._shape(data.concrete_shape),
            lambda *index: data[replaced(index, axis, index[axis] // self.repeats)],
        )


@operator("tile", Pattern.BROADCAST)
class Tile(Operator):
    """The whole tensor `reps` times, matched from the last axis."""

    reps: Ints

    def _shape(self, shape: Dims) -> Dims:
        dims = (1,) * (len(self.reps) - len(shape)) + shape
        reps = (1,) * (len(shape) - len(self.reps)) + self.reps
        return tuple(dim * count for dim, count in zip(dims, reps))

    def infer(self, data: TensorType) -> TensorType:
        require_positive(self.reps, "reps")
        require_result_rank(len(self.reps))
        return TensorType(self._shape(data.shape), data.dtype)

    def reference(self, data: Array) -> Array:
        return np.tile(data, self.reps)

    def compute(self, data: te.Tensor) -> te.Tensor:
        def element(*index: tir.PrimExpr) -> tir.PrimExpr:
            trailing = index[len(index) - data.ndim :]
            return data[tuple(i % max(size, 1) for i, size in zip(trailing, data.concrete_shape))]

        return te.compute(self._shape(data.concrete_shape), element)


def _window_count(size: int, window: int, stride: int) -> int:
    require(window <= size, f"a window of {window} does not fit a dimension of {size}")
    return (size - window) // stride + 1


@operator("sliding_window", Pattern.INJECTIVE)
class SlidingWindow(Operator):
    """The axes from `axis` on become a window's position, followed by the position within it."""

    axis: int
    window_shape: Ints
    strides: Ints

    def _shape(self, shape: Dims) -> Dims:
        windows = zip(shape[self.axis :], self.window_shape, self.strides)
        counts = (derived_dim(_window_count, *window) for window in windows)
        return (*shape[: self.axis], *counts, *self.window_shape)

    def infer(self, data: TensorType) -> TensorType:
        count = data.rank - normalize_axis(self.axis, data.rank)
        require(
            len(self.window_shape) == len(self.strides) == count,
            f"window_shape and strides need {count} numbers each",
        )
        require_positive(self.window_shape, "window_shape")
        require_positive(self.strides, "strides")
        require_result_rank(data.rank + count)
        return TensorType(self._shape(data.shape), data.dtype)

    def reference(self, data: Array) -> Array:
        axes = tuple(range(data.ndim)[self.axis :])
        windows = np.lib.stride_tricks.sliding_window_view(data, self.window_shape, axes)
        steps = (1,) * axes[0] + self.strides
        return windows[tuple(slice(None, None, step) for step in steps)].copy()

    def compute(self, data: te.Tensor) -> te.Tensor:
        axis = self.axis % data.ndim

        def element(*index: tir.PrimExpr) -> tir.PrimExpr:
            windows = zip(index[axis:], self.strides, index[data.ndim :])
            return data[(*index[:axis], *(at * stride + tap for at, stride, tap in windows))]

        return te.compute(self._shape(data.concrete_shape), element)
