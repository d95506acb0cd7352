"""Resizing to a given size: whole images, and boxes that the data chooses."""

from __future__ import annotations

from typing import Any, ClassVar

import numpy as np

from cgen._base.dtypes import Array
from cgen._ir.loops import te, tir
from cgen._ir.ops.checks import (
    known_dtype,
    require,
    require_choice,
    require_float,
    require_integer,
    require_positive,
    require_rank,
    require_shape,
)
from cgen._ir.ops.nn.layout import along, checked_spatial_axes, picked, placed, spatial_axes
from cgen._ir.ops.nn.resampling import Interpolation, interpolation_dtype, weighted_sum
from cgen._ir.ops.nn.resizing import METHODS, ROUNDINGS, Resizing
from cgen._ir.ops.nn.stages import clamped, guarded, number_as
from cgen._ir.ops.nn.window import require_per_axis
from cgen._ir.ops.shapes import Dims, is_fixed
from cgen._ir.ops.tensor.conversion import cast_array
from cgen._ir.relay.operator import DType, Ints, Operator, Pattern, operator
from cgen._ir.relay.types import TensorType


class Resize(Operator):
    dimensions: ClassVar[int] = 2

    size: Ints | None = None
    roi: tuple[float, ...] | None = None
    layout: str = "NCHW"
    method: str = "linear"
    coordinate_transformation_mode: str = "half_pixel"
    rounding_method: str = "round"
    cubic_alpha: float = -0.5
    cubic_exclude: int = 0
    extrapolation_value: float = 0.0
    out_dtype: DType = ""

    @property
    def resizing(self) -> Resizing:
        method = self.method.lower()
        return Resizing(
            spatial_axes(self.layout, self.dimensions),
            self.size or (),
            method,
            self.coordinate_transformation_mode,
            self.rounding_method,
            Interpolation(method == "cubic", self.cubic_alpha, bool(self.cubic_exclude)),
            self.roi or (),
            self.extrapolation_value,
            self.out_dtype,
        )

    def infer(self, data: TensorType) -> TensorType:
        checked_spatial_axes(data, self.layout, self.dimensions)
        require_per_axis(self.size or (), self.dimensions, "size")
        known_dtype(self.out_dtype or data.dtype, "out_dtype")
        return self.resizing.result_type(data)

    def reference(self, data: Array) -> Array:
        return self.resizing.reference(data)

    def compute(self, data: te.Tensor) -> te.Tensor:
        return self.resizing.compute(data)


@operator("image.resize1d", Pattern.INJECTIVE)
class Resize1D(Resize):
    """Resize the width, with coordinates as in ONNX's Resize."""

    dimensions: ClassVar[int] = 1
    layout: str = "NCW"


@operator("image.resize2d", Pattern.INJECTIVE)
class Resize2D(Resize):
    """Resize height and width, with coordinates as in ONNX's Resize."""


@operator("image.resize3d", Pattern.INJECTIVE)
class Resize3D(Resize):
    """Resize depth, height and width, with coordinates as in ONNX's Resize."""

    dimensions: ClassVar[int] = 3
    layout: str = "NCDHW"


@operator("image.crop_and_resize", Pattern.INJECTIVE)
class CropAndResize(Operator):
    """Resize boxes (y1, x1, y2, x2), where 0 and 1 are the centres of the first and last pixel.

    A box index that names no image takes the nearest one. A crop of size 1 takes the box's middle.
    """

    crop_size: Ints | None = None
    layout: str = "NCHW"
    method: str = "bilinear"
    extrapolation_value: float = 0.0
    out_dtype: DType = ""

    @property
    def _axes(self) -> Ints:
        return spatial_axes(self.layout, 2)

    @property
    def _sizes(self) -> Ints:
        return self.crop_size or ()

    @property
    def _interpolation(self) -> Interpolation | None:
        method = self.method.lower()
        return None if method == "nearest_neighbor" else Interpolation(cubic=method == "cubic")

    def _shape(self, shape: Dims, boxes: Any) -> Dims:
        return placed(shape, (0, *self._axes), (boxes, *self._sizes))

    def infer(self, data: TensorType, boxes: TensorType, box_indices: TensorType) -> TensorType:
        axes = checked_spatial_axes(data, self.layout, 2)
        require(self.layout.startswith("N"), f"the layout must start with N, not {self.layout!r}")
        require_positive(filter(is_fixed, picked(data.shape, (0, *axes))), "the size of the images")
        require_choice(self.method.lower(), ("bilinear", *METHODS), "method")
        require_per_axis(self._sizes, 2, "crop_size")
        require_positive(self._sizes, "crop_size")
        require_integer(box_indices, "the box indices")
        require_rank(box_indices, 1, "the box indices")
        require_float(boxes, "the boxes")
        require_shape(boxes, (box_indices.shape[0], 4), "the boxes")
        dtype = known_dtype(self.out_dtype or data.dtype, "out_dtype")
        return TensorType(self._shape(data.shape, box_indices.shape[0]), dtype)

    def reference(self, data: Array, boxes: Array, box_indices: Array) -> Array:
        dtype = self.out_dtype or data.dtype.name
        crops = np.empty(self._shape(data.shape, len(boxes)), dtype)
        images = data.take(box_indices.astype(np.int64), 0, mode="clip")
        for number, box in enumerate(boxes.astype(np.float32)):
            crops[number] = self._crop_array(images[number : number + 1], box, dtype)[0]
        return crops

    def _crop_array(self, image: Array, box: Array, dtype: str) -> Array:
        covered = np.ones((), bool)
        if self._interpolation:
            image = image.astype(interpolation_dtype(image.dtype.name))
        for dimension in (1, 0):
            axis, count = self._axes[dimension], self._sizes[dimension]
            start, end = box[dimension::2]
            last = image.shape[axis] - 1
            points = np.array([(start + end) * 0.5 * last])
            if count > 1:
                step = last * (end - start) / (count - 1)
                points = start * last + step * np.arange(count, dtype=np.float32)
            within = (points >= 0) & (points <= last)
            points, covered = np.where(within, points, 0), covered & along(within, axis, image.ndim)
            if self._interpolation:
                image = self._interpolation.resample(image, axis, points)
            else:
                image = image.take(ROUNDINGS["round"](points).astype(int), axis)
        return np.where(
            covered, cast_array(image, dtype), number_as(self.extrapolation_value, dtype)
        )

    def compute(self, data: te.Tensor, boxes: te.Tensor, box_indices: te.Tensor) -> te.Tensor:
        dtype, sizes = self.out_dtype or data.dtype, picked(data.concrete_shape, self._axes)

        def point(box: Any, dimension: int, output: tir.PrimExpr) -> tir.PrimExpr:
            start, end = (boxes[box, dimension + side].astype("float32") for side in (0, 2))
            last, steps = sizes[dimension] - 1, self._sizes[dimension] - 1
            if steps == 0:
                return (start + end) * 0.5 * last
            return start * last + (end - start) * last / steps * output.astype("float32")

        def element(*index: Any) -> tir.PrimExpr:
            chosen = clamped(box_indices[index[0]].astype("int64"), 0, data.concrete_shape[0] - 1)
            points = [point(index[0], *each) for each in enumerate(picked(index, self._axes))]
            value = self._sample(data, (chosen.astype("int32"), *index[1:]), points).astype(dtype)
            covered = [
                test for at, size in zip(points, sizes) for test in (at >= 0, at <= size - 1)
            ]
            return guarded(covered, value, number_as(self.extrapolation_value, dtype).item())

        shape = self._shape(data.concrete_shape, boxes.concrete_shape[0])
        return te.compute(shape, element, name="crop_and_resize")

    def _sample(self, data: te.Tensor, index: Dims, points: list[tir.PrimExpr]) -> tir.PrimExpr:
        axes = list(zip(points, picked(data.concrete_shape, self._axes)))
        if self._interpolation is None:
            nearest = [clamped(tir.round(at).astype("int32"), 0, size - 1) for at, size in axes]
            return data[placed(index, self._axes, nearest)]
        working, taps = interpolation_dtype(data.dtype), []
        for at, size in axes:
            floor = tir.floor(at)
            fraction = (at - floor).astype(working)
            taps.append(self._interpolation.taps(floor.astype("int32"), fraction, size))
        return weighted_sum(taps, lambda at: data[placed(index, self._axes, at)].astype(working))
