"""Maximum and average over a sliding window, in one, two or three dimensions.

An integer average is the sum, wrapped to the data's type, divided by the count towards zero.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np

from cgen._base.dtypes import Array, integer_range, is_float, item_bytes
from cgen._ir.loops import te, tir
from cgen._ir.ops.checks import require, require_number
from cgen._ir.ops.nn.layout import along, checked_spatial_axes, picked, placed, spatial_axes
from cgen._ir.ops.nn.stages import Readable, all_of, reduce_axes
from cgen._ir.ops.nn.window import Slide, Window
from cgen._ir.ops.shapes import Dims
from cgen._ir.ops.tensor.elementwise import Index, widened
from cgen._ir.relay.operator import Ints, Operator, Pattern, operator
from cgen._ir.relay.types import TensorType


def lowest(dtype: str) -> float:
    """What a maximum starts from: the lowest finite value."""
    return float(np.finfo(dtype).min) if is_float(dtype) else integer_range(dtype)[0]


def pooled_axes(data: TensorType, layout: str, out_layout: str, dimensions: int) -> Ints:
    require_number(data)
    require(
        out_layout in ("", layout),
        f"pooling keeps the layout {layout}, but out_layout is {out_layout!r}",
        "Follow it with a layout_transform.",
    )
    return checked_spatial_axes(data, layout, dimensions)


def summable(data: Array) -> Array:
    return data.astype(np.float64) if is_float(data.dtype.name) else data


def array_average(sums: Array, counts: Array, dtype: str) -> Array:
    if is_float(dtype):
        return np.asarray(sums / counts).astype(dtype)
    wide = sums.astype(dtype).astype(np.uint64 if dtype == "uint64" else np.int64)
    counts = counts.astype(wide.dtype)
    return np.asarray((wide - np.fmod(wide, counts)) // counts).astype(dtype)


def average(total: tir.PrimExpr, count: Any, dtype: str) -> tir.PrimExpr:
    """A sum divided by a count, which is a number or an int32 expression."""
    wide = total.dtype if item_bytes(total.dtype) >= 4 else "int32"
    divisor = tir.const(count, wide) if isinstance(count, int) else count.astype(wide)
    quotient = total / divisor if is_float(dtype) else tir.truncdiv(total.astype(wide), divisor)
    return quotient.astype(dtype)


class PoolAttributes(Operator):
    dimensions: ClassVar[int] = 2

    pool_size: Ints
    strides: Ints = (1, 1)
    dilation: Ints = (1, 1)
    padding: Ints = (0, 0)
    layout: str = "NCHW"
    out_layout: str = ""
    ceil_mode: bool = False

    @property
    def axes(self) -> Ints:
        return spatial_axes(self.layout, self.dimensions)

    @property
    def declared_window(self) -> Window:
        return Window.of(self.dimensions, self.pool_size, self.strides, self.dilation, self.padding)

    @property
    def window(self) -> Window:
        """The window, with the padding that `ceil_mode` adds."""
        return self.declared_window.rounded_up() if self.ceil_mode else self.declared_window

    def result_type(self, data: TensorType) -> TensorType:
        pooled_axes(data, self.layout, self.out_layout, self.dimensions)
        return TensorType(self._output_shape(data.shape), data.dtype)

    def _output_shape(self, shape: Dims) -> Dims:
        return placed(shape, self.axes, self.window.output_sizes(picked(shape, self.axes)))

    def _reduce(
        self, data: Readable, index: Index, reducer: Callable[..., tir.PrimExpr], start: float
    ) -> tir.PrimExpr:
        window, axes = self.window, self.axes
        taps = reduce_axes(window.kernel)
        positions = window.positions(picked(index, axes), taps)
        unpadded = window.unpadded(positions, picked(data.concrete_shape, axes))
        value = widened(data[placed(index, axes, positions)])
        return reducer(value, taps, where=all_of(unpadded), init=tir.const(start, value.dtype))


class WindowMaximum(PoolAttributes):
    def infer(self, data: TensorType) -> TensorType:
        return self.result_type(data)

    def reference(self, data: Array) -> Array:
        floor = lowest(data.dtype.name)
        windows = self.window.views(data, self.axes, floor)
        return np.asarray(windows.max(tuple(range(data.ndim, windows.ndim)), initial=floor))

    def compute(self, data: te.Tensor) -> te.Tensor:
        def element(*index: Any) -> tir.PrimExpr:
            return self._reduce(data, index, te.max, lowest(data.dtype)).astype(data.dtype)

        return te.compute(self._output_shape(data.concrete_shape), element, name="max_pool")


class AvgPoolAttributes(PoolAttributes):
    count_include_pad: bool = False


class WindowAverage(AvgPoolAttributes):
    """`count_include_pad` counts the declared padding, but not what `ceil_mode` adds to it."""

    def infer(self, data: TensorType) -> TensorType:
        return self.result_type(data)

    def reference(self, data: Array) -> Array:
        windows = self.window.views(summable(data), self.axes)
        sums = windows.sum(tuple(range(data.ndim, windows.ndim)))
        counts = np.ones((), np.int64)
        for slide, axis in zip(self.declared_window, self.axes):
            first, end = self._counted(slide, data.shape[axis])
            read = slide.position(np.arange(sums.shape[axis])[:, None], np.arange(slide.taps))
            counts = counts * along(((read >= first) & (read < end)).sum(1), axis, data.ndim)
        return array_average(sums, np.maximum(counts, 1), data.dtype.name)

    def compute(self, data: Readable) -> te.Tensor:
        shape = self._output_shape(data.concrete_shape)

        def element(*index: Any) -> tir.PrimExpr:
            count = math.prod(
                self._count(slide, data.concrete_shape[axis], index[axis], shape[axis])
                for slide, axis in zip(self.declared_window, self.axes)
            )
            return average(self._reduce(data, index, te.sum, 0), count, data.dtype)

        return te.compute(shape, element, name="avg_pool")

    def _counted(self, slide: Slide, size: int) -> tuple[int, int]:
        """The range of positions that count towards the divisor."""
        return (-slide.before, size + slide.after) if self.count_include_pad else (0, size)

    def _count(self, slide: Slide, size: int, output: Any, outputs: int) -> Any:
        first, end = self._counted(slide, size)
        if slide.position(0, 0) >= first and slide.position(outputs - 1, slide.taps - 1) < end:
            return slide.taps
        start = slide.position(output, 0)
        first_tap = tir.max((first - start + slide.dilation - 1) // slide.dilation, 0)
        last_tap = tir.min((end - 1 - start) // slide.dilation, slide.taps - 1)
        return tir.max(last_tap - first_tap + 1, 1)


class _AlongWidth(PoolAttributes):
    dimensions: ClassVar[int] = 1
    strides: Ints = (1,)
    dilation: Ints = (1,)
    padding: Ints = (0,)
    layout: str = "NCW"


class _InVolume(PoolAttributes):
    dimensions: ClassVar[int] = 3
    strides: Ints = (1, 1, 1)
    dilation: Ints = (1, 1, 1)
    padding: Ints = (0, 0, 0)
    layout: str = "NCDHW"


@operator("nn.max_pool1d", Pattern.OUT_ELEMWISE_FUSABLE)
class MaxPool1D(_AlongWidth, WindowMaximum):
    """The maximum of each window along the width."""


@operator("nn.max_pool2d", Pattern.OUT_ELEMWISE_FUSABLE)
class MaxPool2D(WindowMaximum):
    """The maximum of each window along height and width."""


@operator("nn.max_pool3d", Pattern.OUT_ELEMWISE_FUSABLE)
class MaxPool3D(_InVolume, WindowMaximum):
    """The maximum of each window along depth, height and width."""


@operator("nn.avg_pool1d", Pattern.OUT_ELEMWISE_FUSABLE)
class AvgPool1D(_AlongWidth, WindowAverage):
    """The average of each window along the width."""


@operator("nn.avg_pool2d", Pattern.OUT_ELEMWISE_FUSABLE)
class AvgPool2D(WindowAverage):
    """The average of each window along height and width."""


@operator("nn.avg_pool3d", Pattern.OUT_ELEMWISE_FUSABLE)
class AvgPool3D(_InVolume, WindowAverage):
    """The average of each window along depth, height and width."""
