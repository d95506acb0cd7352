"""Operators of optical flow and detection networks, which read an image at displaced positions."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial
from itertools import product as combinations
from typing import Any

import numpy as np

from cgen._base.dtypes import Array, Shape
from cgen._ir.loops import te, tir
from cgen._ir.ops.checks import (
    require,
    require_choice,
    require_elements,
    require_float,
    require_positive,
    require_products,
    require_rank,
    require_shape,
    same_dtype,
)
from cgen._ir.ops.nn.filtering import Filtering, Geometry
from cgen._ir.ops.nn.layout import along, permuted, transposed
from cgen._ir.ops.nn.padding import padded_shape
from cgen._ir.ops.nn.products import product
from cgen._ir.ops.nn.resampling import Interpolation, weighted_sum
from cgen._ir.ops.nn.stages import guarded, inside, reduce_axes
from cgen._ir.ops.nn.window import Slide, Window, require_room, split_padding
from cgen._ir.ops.shapes import Dims, derived_dim, ravel_index
from cgen._ir.ops.tensor.elementwise import Index, widened
from cgen._ir.relay.operator import DType, Ints, Operator, Pattern, operator
from cgen._ir.relay.types import TensorType, Type


@operator("nn.correlation", Pattern.OUT_ELEMWISE_FUSABLE)
class Correlation(Operator):
    """Compare patches of two images, with one output channel for each displacement."""

    kernel_size: int = 1
    max_displacement: int = 1
    stride1: int = 1
    stride2: int = 1
    padding: Ints = (0, 0)
    is_multiply: bool = True
    layout: str = "NCHW"

    @property
    def _shifts(self) -> range:
        """The displacements along one axis."""
        reach = self.max_displacement // self.stride2 * self.stride2
        return range(-reach, reach + 1, self.stride2)

    @property
    def _window(self) -> Window:
        """How a patch moves within the padded image, less a border for the displacement."""
        return Window.of(2, (self.kernel_size,) * 2, (self.stride1,) * 2, (1, 1), (0,))

    def _shape(self, shape: Dims) -> Dims:
        def output_size(slide: Slide, size: int, before: int, after: int) -> int:
            room = before + size + after - 2 * self.max_displacement
            require(
                room >= slide.span,
                f"an axis of {size} is too short for the patch and its displacement",
            )
            return slide.output_size(room)

        axes = zip(self._window, shape[2:], *split_padding(self.padding, 2))
        sizes = [derived_dim(partial(output_size, slide), *axis) for slide, *axis in axes]
        return (shape[0], len(self._shifts) ** 2, *sizes)

    def infer(self, first: TensorType, second: TensorType) -> TensorType:
        require_choice(self.layout, ("NCHW",), "layout")
        require_positive((self.stride1, self.stride2), "a stride")
        require(
            self.kernel_size > 0 and self.kernel_size % 2, "kernel_size must be positive and odd"
        )
        require(self.max_displacement >= 0, "max_displacement must not be negative")
        require_float(first)
        require_rank(first, 4)
        require_elements(first.shape[1], "the channel axis")
        require_shape(second, first.shape, "the second image")
        return TensorType(self._shape(first.shape), same_dtype(first, second))

    def reference(self, first: Array, second: Array) -> Array:
        widths = ((0, 0), (0, 0), *zip(*split_padding(self.padding, 2)))
        padded = padded_shape(first.shape, widths)
        require_room(padded)
        require_products(math.prod(padded) * (len(self._shifts) * self.kernel_size) ** 2)
        still, moving = (np.pad(image.astype(np.float64), widths) for image in (first, second))
        border, planes = self.max_displacement, []
        middle: Any = (..., *(slice(border, size - border) for size in still.shape[2:]))
        for down, right in combinations(self._shifts, repeat=2):
            moved = np.roll(moving, (-down, -right), (2, 3))
            scores = still * moved if self.is_multiply else np.abs(still - moved)
            planes.append(self._window.views(scores[middle], (2, 3)).mean((1, 4, 5)))
        return np.stack(planes, 1).astype(first.dtype)

    def compute(self, first: te.Tensor, second: te.Tensor) -> te.Tensor:
        _, channels, *sizes = first.concrete_shape
        top, left = split_padding(self.padding, 2)[0]
        terms, shifts = (channels, self.kernel_size, self.kernel_size), self._shifts

        def element(batch: Any, plane: Any, row: Any, column: Any) -> tir.PrimExpr:
            steps = channel, tap_y, tap_x = reduce_axes(terms)
            y = row * self.stride1 + self.max_displacement + tap_y - top
            x = column * self.stride1 + self.max_displacement + tap_x - left
            down = shifts.start + plane // len(shifts) * shifts.step
            right = shifts.start + plane % len(shifts) * shifts.step
            still, moved = (
                guarded(inside(at, sizes), widened(image[(batch, channel, *at)]))
                for image, at in ((first, (y, x)), (second, (y + down, x + right)))
            )
            score = still * moved if self.is_multiply else tir.abs(still - moved)
            return (te.sum(score, steps) / math.prod(terms)).astype(first.dtype)

        return te.compute(self._shape(first.concrete_shape), element, name="correlation")


@operator("nn.deformable_conv2d", Pattern.OUT_ELEMWISE_FUSABLE)
class DeformableConv2D(Filtering):
    """Convolve with each tap moved by an offset, and read bilinearly. Outside the image it is 0.

    The offsets' channels are ordered (deformable group, tap row, tap column, y or x).
    """

    strides: Ints = (1, 1)
    padding: Ints = (0, 0)
    dilation: Ints = (1, 1)
    deformable_groups: int = 1
    groups: int = 1
    channels: int | None = None
    kernel_size: Ints | None = None
    data_layout: str = "NCHW"
    kernel_layout: str = "OIHW"
    out_layout: str = ""
    out_dtype: DType = ""

    def _offset_channels(self, sizes: Geometry) -> Shape:
        return (self.deformable_groups, *sizes.window.kernel, 2)

    def _offset_type(self, data: TensorType, weight: TensorType) -> TensorType:
        self.result_type(data, weight)
        require_positive(self.deformable_groups, "deformable_groups")
        sizes = self.geometry(data.shape, weight.concrete_shape)
        require(
            sizes.groups * sizes.group_inputs % self.deformable_groups == 0,
            f"the input channels do not divide into {self.deformable_groups} deformable groups",
        )
        shape = (sizes.batch, math.prod(self._offset_channels(sizes)), *sizes.output_sizes)
        return TensorType(permuted(shape, "NCHW", self.data_layout), data.dtype)

    def deduce(
        self, data: Type | None, offset: Type | None, weight: Type | None
    ) -> Sequence[Type | None]:
        weight = self.weight_type(data, weight)
        if offset is None and isinstance(data, TensorType) and isinstance(weight, TensorType):
            offset = self._offset_type(data, weight)
        return data, offset, weight

    def infer(self, data: TensorType, offset: TensorType, weight: TensorType) -> TensorType:
        require_float(data)
        require_shape(offset, self._offset_type(data, weight).shape, "the offset")
        same_dtype(data, offset)
        result = self.result_type(data, weight)
        require_float(result, "the result")
        return result

    def reference(self, data: Array, offset: Array, weight: Array) -> Array:
        sizes = self.geometry(data.shape, weight.shape)
        images = transposed(data, self.data_layout, "NCHW").astype(np.float64)
        offsets = transposed(offset, self.data_layout, "NCHW")
        offsets = offsets.reshape(sizes.batch, *self._offset_channels(sizes), *sizes.output_sizes)
        offsets = offsets.repeat(images.shape[1] // self.deformable_groups, 1)
        tap_y, tap_x, rows, columns = np.indices((*sizes.window.kernel, *sizes.output_sizes))
        y, x = sizes.window.positions((rows, columns), (tap_y, tap_x))
        working = np.promote_types(data.dtype, np.float32)
        samples = _bilinear_samples(
            images,
            y.astype(working) + offsets[:, :, :, :, 0],
            x.astype(working) + offsets[:, :, :, :, 1],
        )
        samples = samples.reshape(sizes.batch, self.groups, sizes.terms, rows[0, 0].size)
        filters = transposed(weight, self.kernel_layout, "OIHW")
        sums = filters.reshape(self.groups, -1, sizes.terms) @ samples
        return self._laid_out(sums, sizes, self.out_dtype or data.dtype.name)

    def compute(self, data: te.Tensor, offset: te.Tensor, weight: te.Tensor) -> te.Tensor:
        sizes = self.geometry(data.concrete_shape, weight.concrete_shape)
        sharing = sizes.groups * sizes.group_inputs // self.deformable_groups
        dtype = self.out_dtype or data.dtype

        def element(*index: Any) -> tir.PrimExpr:
            batch, channel, *outputs = permuted(index, self.result_layout, "NCHW")
            steps = inner, *taps = reduce_axes([sizes.group_inputs, *sizes.window.kernel])
            source = channel // sizes.group_outputs * sizes.group_inputs + inner
            point = []
            for axis, position in enumerate(sizes.window.positions(outputs, taps)):
                plane = ravel_index((source // sharing, *taps, axis), self._offset_channels(sizes))
                moved = offset[permuted((batch, plane, *outputs), "NCHW", self.data_layout)]
                point.append(position + widened(moved))
            sample = self._bilinear_sample(data, (batch, source), point, sizes.input_sizes)
            factor = weight[permuted((channel, inner, *taps), "OIHW", self.kernel_layout)]
            return te.sum(product(sample, factor, dtype), steps).astype(dtype)

        shape = permuted(sizes.output_shape, "NCHW", self.result_layout)
        return te.compute(shape, element, name="deformable_conv")

    def _bilinear_sample(
        self, data: te.Tensor, plane: Index, point: Index, sizes: Shape
    ) -> tir.PrimExpr:
        def read(at: tuple[Any, ...]) -> tir.PrimExpr:
            pixel = data[permuted((*plane, *at), "NCHW", self.data_layout)]
            return guarded(inside(at, sizes), widened(pixel))

        taps = [Interpolation().unbounded_taps(position) for position in point]
        return guarded(inside(point, sizes), weighted_sum(taps, read))


def _bilinear_samples(images: Array, y: Array, x: Array) -> Array:
    """Planes (batch, channel, height, width) read at points of shape (batch, channel, ...)."""
    within = (y >= 0) & (y < images.shape[2]) & (x >= 0) & (x < images.shape[3])
    top, down = np.divmod(np.where(within, y, 0), 1)
    left, right = np.divmod(np.where(within, x, 0), 1)
    padded = np.pad(images, [(0, 0), (0, 0), (0, 1), (0, 1)])
    batch, channel = (along(np.arange(y.shape[axis]), axis, y.ndim) for axis in (0, 1))
    total = np.zeros(y.shape)
    for row, column in np.ndindex(2, 2):
        pixels = padded[batch, channel, top.astype(int) + row, left.astype(int) + column]
        total += pixels * (down if row else 1 - down) * (right if column else 1 - right)
    return np.where(within, total, 0)
