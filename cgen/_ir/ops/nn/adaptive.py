"""Pooling to a given size: adaptive and global.

Of `m` outputs from `n` inputs, output `i` covers floor(i*n/m) up to but not ceil((i+1)*n/m).
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from cgen._base.dtypes import Array
from cgen._base.numbers import ceil_div
from cgen._ir.loops import te, tir
from cgen._ir.ops.checks import require_positive
from cgen._ir.ops.nn.layout import along, picked, placed, spatial_axes
from cgen._ir.ops.nn.pooling import array_average, average, lowest, pooled_axes, summable
from cgen._ir.ops.nn.stages import reduce_axes
from cgen._ir.ops.nn.window import require_per_axis
from cgen._ir.ops.shapes import Dims, is_fixed
from cgen._ir.ops.tensor.elementwise import Index, widened, working_dtype
from cgen._ir.relay.operator import Ints, Operator, Pattern, operator
from cgen._ir.relay.types import TensorType


def _bounds(size: int, outputs: int) -> list[tuple[int, int]]:
    return [(i * size // outputs, ceil_div((i + 1) * size, outputs)) for i in range(outputs)]


def _region(output: Any, size: int, outputs: int) -> tuple[Any, Any]:
    """The start and the length of what one output covers. The length is an int if all are alike."""
    if size % outputs == 0:
        return output * (size // outputs), size // outputs
    start = output * size // outputs
    return start, (output * size + size + outputs - 1) // outputs - start


class RegionPool(Operator):
    """Subclasses give `output_size`, as a field or as a constant."""

    dimensions: ClassVar[int] = 2

    if TYPE_CHECKING:
        output_size: Ints | None = ()
        layout: str = ""
        out_layout: str = ""

    @property
    def axes(self) -> Ints:
        return spatial_axes(self.layout, self.dimensions)

    def infer(self, data: TensorType) -> TensorType:
        axes = pooled_axes(data, self.layout, self.out_layout, self.dimensions)
        require_positive(filter(is_fixed, picked(data.shape, axes)), "the size of a pooled axis")
        return TensorType(self._output_shape(data.shape), data.dtype)

    def _output_shape(self, shape: Dims) -> Dims:
        if not self.output_size:
            return shape
        sizes = tuple(self.output_size) * (self.dimensions if len(self.output_size) == 1 else 1)
        require_per_axis(sizes, self.dimensions, "output_size")
        require_positive(sizes, "output_size")
        return placed(shape, self.axes, sizes)

    def _reduce_array(self, data: Array, reducer: Callable[..., Array]) -> Array:
        shape = self._output_shape(data.shape)
        for axis in self.axes:
            regions = [np.arange(*bounds) for bounds in _bounds(data.shape[axis], shape[axis])]
            data = np.stack([reducer(data.take(region, axis), axis) for region in regions], axis)
        return data

    def _reduce(
        self, data: te.Tensor, index: Index, reducer: Callable[..., tir.PrimExpr]
    ) -> tuple[tir.PrimExpr, Any]:
        """The reduction over the region of one output, and the number of elements there."""
        shape, axes = data.concrete_shape, self.axes
        outputs = picked(self._output_shape(shape), axes)
        starts, lengths = zip(*map(_region, picked(index, axes), picked(shape, axes), outputs))
        steps = reduce_axes(lengths)
        positions = [start + step for start, step in zip(starts, steps)]
        return reducer(widened(data[placed(index, axes, positions)]), steps), math.prod(lengths)


class RegionMaximum(RegionPool):
    def reference(self, data: Array) -> Array:
        return self._reduce_array(data, partial(np.max, initial=lowest(data.dtype.name)))

    def compute(self, data: te.Tensor) -> te.Tensor:
        maximum = partial(te.max, init=tir.const(lowest(data.dtype), working_dtype(data.dtype)))
        return te.compute(
            self._output_shape(data.concrete_shape),
            lambda *index: self._reduce(data, index, maximum)[0].astype(data.dtype),
            name="max_pool",
        )


class RegionAverage(RegionPool):
    def reference(self, data: Array) -> Array:
        sums = self._reduce_array(summable(data), np.sum)
        counts = np.ones((), np.int64)
        for axis in self.axes:
            lengths = np.diff(_bounds(data.shape[axis], sums.shape[axis]))
            counts = counts * along(lengths, axis, data.ndim)
        return array_average(sums, counts, data.dtype.name)

    def compute(self, data: te.Tensor) -> te.Tensor:
        return te.compute(
            self._output_shape(data.concrete_shape),
            lambda *index: average(*self._reduce(data, index, te.sum), data.dtype),
            name="avg_pool",
        )


class _Adaptive(RegionPool):
    output_size: Ints | None = ()
    layout: str = "NCHW"
    out_layout: str = ""


class _Adaptive1D(_Adaptive):
    dimensions: ClassVar[int] = 1
    layout: str = "NCW"


class _Adaptive3D(_Adaptive):
    dimensions: ClassVar[int] = 3
    layout: str = "NCDHW"


class _Global(RegionPool):
    output_size = (1, 1)
    layout: str = "NCHW"
    out_layout: str = ""


@operator("nn.adaptive_max_pool1d", Pattern.OUT_ELEMWISE_FUSABLE)
class AdaptiveMaxPool1D(_Adaptive1D, RegionMaximum):
    """Bring the width to `output_size`, by the maximum of each region."""


@operator("nn.adaptive_max_pool2d", Pattern.OUT_ELEMWISE_FUSABLE)
class AdaptiveMaxPool2D(_Adaptive, RegionMaximum):
    """Bring height and width to `output_size`, by the maximum of each region."""


@operator("nn.adaptive_max_pool3d", Pattern.OUT_ELEMWISE_FUSABLE)
class AdaptiveMaxPool3D(_Adaptive3D, RegionMaximum):
    """Bring depth, height and width to `output_size`, by the maximum of each region."""


@operator("nn.global_max_pool2d", Pattern.OUT_ELEMWISE_FUSABLE)
class GlobalMaxPool2D(_Global, RegionMaximum):
    """The maximum over height and width."""


@operator("nn.adaptive_avg_pool1d", Pattern.OUT_ELEMWISE_FUSABLE)
class AdaptiveAvgPool1D(_Adaptive1D, RegionAverage):
    """Bring the width to `output_size`, by the average of each region."""


@operator("nn.adaptive_avg_pool2d", Pattern.OUT_ELEMWISE_FUSABLE)
class AdaptiveAvgPool2D(_Adaptive, RegionAverage):
    """Bring height and width to `output_size`, by the average of each region."""


@operator("nn.adaptive_avg_pool3d", Pattern.OUT_ELEMWISE_FUSABLE)
class AdaptiveAvgPool3D(_Adaptive3D, RegionAverage):
    """Bring depth, height and width to `output_size`, by the average of each region."""


@operator("nn.global_avg_pool2d", Pattern.OUT_ELEMWISE_FUSABLE)
class GlobalAvgPool2D(_Global, RegionAverage):
    """The average over height and width."""
