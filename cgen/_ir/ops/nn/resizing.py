"""Resizing an image to a size known at compile time.

Where each output lies in the input is then known too. It is worked out in float32, as TVM does,
and the compiled code holds it as tables, so taking the nearest pixel needs no floating point.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from cgen._base.dtypes import Array
from cgen._ir.loops import te, tir
from cgen._ir.loops.tensor import check_table
from cgen._ir.ops.checks import require, require_choice, require_positive
from cgen._ir.ops.nn.layout import along, picked, placed
from cgen._ir.ops.nn.resampling import Interpolation, interpolation_dtype, weighted_sum
from cgen._ir.ops.nn.stages import guarded, number_as
from cgen._ir.ops.shapes import is_fixed
from cgen._ir.ops.tensor.conversion import cast_array
from cgen._ir.ops.tensor.elementwise import Index
from cgen._ir.relay.operator import Ints
from cgen._ir.relay.types import TensorType

METHODS = ("nearest_neighbor", "linear", "cubic")
COORDINATE_MODES = (
    "half_pixel",
    "align_corners",
    "asymmetric",
    "pytorch_half_pixel",
    "tf_half_pixel_for_nn",
    "tf_crop_and_resize",
)
# A point this close to a pixel counts as on it.
_SLACK = 1e-5
ROUNDINGS: dict[str, Callable[[Array], Array]] = {
    "round": lambda points: np.floor(points.astype(np.float64) + 0.5),
    "round_prefer_floor": lambda points: np.ceil(points - 0.5),
    "round_prefer_ceil": lambda points: np.floor(points + 0.5),
    "floor": lambda points: np.floor(points + _SLACK),
    "ceil": lambda points: np.ceil(points - _SLACK),
}


def _position_table(positions: Array) -> Callable[[Any], tir.PrimExpr]:
    narrow = "int16" if np.abs(positions).max() < 1 << 15 else "int32"
    table = te.constant(positions.astype(narrow), "positions")
    return lambda output: table[output].astype("int32")


@dataclass(frozen=True)
class Resizing:
    axes: Ints
    sizes: tuple[Any, ...]
    method: str
    coordinates: str
    rounding: str = ""
    interpolation: Interpolation = Interpolation()  # noqa: RUF009
    # For tf_crop_and_resize: the start on each axis, then the end on each, from 0 to 1.
    region: tuple[float, ...] = ()
    extrapolation_value: float = 0.0
    out_dtype: str = ""

    @property
    def crops(self) -> bool:
        return self.coordinates == "tf_crop_and_resize"

    def result_type(self, data: TensorType) -> TensorType:
        require_choice(self.method, METHODS, "method")
        require_choice(self.coordinates, COORDINATE_MODES, "coordinate_transformation_mode")
        require_choice(self.rounding, ("", *ROUNDINGS), "rounding_method")
        require_positive(filter(is_fixed, self.sizes), "the size of a resized axis")
        require_positive(filter(is_fixed, picked(data.shape, self.axes)), "the size of an image")
        require(
            not self.crops
            or (len(self.region) == 2 * len(self.axes) and np.isfinite(self.region).all()),
            "tf_crop_and_resize needs a roi with a finite start and end for each spatial axis",
        )
        return TensorType(placed(data.shape, self.axes, self.sizes), self.out_dtype or data.dtype)

    def points(self, dimension: int, size: int) -> Array:
        """Where each output of one spatial axis lies on an input axis of `size`."""
        count = self.sizes[dimension]
        check_table(count)
        outputs, scale = np.arange(count, dtype=np.float32), np.float32(size) / np.float32(count)
        if self.crops:
            start, end = np.array(self.region[dimension :: len(self.axes)], np.float32)
            if count == 1:
                return np.array([0.5 * (start + end) * (size - 1)])
            return np.asarray(
                start * (size - 1) + outputs * (end - start) * (size - 1) / (count - 1)
            )
        if count == 1 and self.coordinates in ("align_corners", "pytorch_half_pixel"):
            return outputs
        if self.coordinates == "align_corners":
            return np.float32(size - 1) / np.float32(count - 1) * outputs
        if self.coordinates == "asymmetric":
            return scale * outputs
        centers = (outputs + 0.5) * scale
        return np.asarray(centers if self.coordinates == "tf_half_pixel_for_nn" else centers - 0.5)

    def nearest(self, dimension: int, size: int) -> Array:
        count = self.sizes[dimension]
        repeats = count % size == 0 and count // size * (size + 1) * _SLACK <= 1
        if len(self.axes) == 2 and self.coordinates == "asymmetric" and repeats:
            # In two dimensions TVM repeats pixels for a whole factor, whatever the rounding.
            return np.asarray(np.arange(count) // (count // size))
        rounding = self.rounding or ("round" if self.coordinates == "align_corners" else "floor")
        return np.clip(ROUNDINGS[rounding](self.points(dimension, size)), 0, size - 1).astype(int)

    def _covered(self, dimension: int, size: int) -> Array:
        points = self.points(dimension, size)
        return np.asarray((points >= 0) & (points <= size - 1))

    def _bounded_points(self, dimension: int, size: int) -> Array:
        """The points, with those that a crop puts outside the image moved to its edge."""
        points = self.points(dimension, size)
        return np.clip(points, 0, size - 1) if self.crops else points

    def reference(self, data: Array) -> Array:
        dtype, copies = self.out_dtype or data.dtype.name, self.method == "nearest_neighbor"
        image = data if copies else data.astype(interpolation_dtype(data.dtype.name))
        covered = np.ones((), bool)
        for dimension, axis in reversed(list(enumerate(self.axes))):
            size = data.shape[axis]
            if self.crops:
                covered = covered & along(self._covered(dimension, size), axis, data.ndim)
            if copies:
                image = image.take(self.nearest(dimension, size), axis)
            else:
                points = self._bounded_points(dimension, size)
                image = self.interpolation.resample(image, axis, points)
        result = cast_array(image, dtype)
        if not self.crops:
            return result
        return np.where(covered, result, number_as(self.extrapolation_value, dtype))

    def compute(self, data: te.Tensor) -> te.Tensor:
        dtype = self.out_dtype or data.dtype
        sample = self._copy if self.method == "nearest_neighbor" else self._interpolate

        def element(*index: Any) -> tir.PrimExpr:
            value = sample(data, index).astype(dtype)
            if not self.crops:
                return value
            covered = [
                te.constant(self._covered(dimension, data.concrete_shape[axis]))[index[axis]]
                for dimension, axis in enumerate(self.axes)
            ]
            return guarded(covered, value, number_as(self.extrapolation_value, dtype).item())

        return te.compute(
            placed(data.concrete_shape, self.axes, self.sizes), element, name="resize"
        )

    def _copy(self, data: te.Tensor, index: Index) -> tir.PrimExpr:
        positions = []
        for dimension, axis in enumerate(self.axes):
            nearest = self.nearest(dimension, data.concrete_shape[axis])
            repeats = max(len(nearest) // data.concrete_shape[axis], 1)
            regular = np.array_equal(nearest, np.arange(len(nearest)) // repeats)
            at = index[axis]
            positions.append(at // repeats if regular else _position_table(nearest)(at))
        return data[placed(index, self.axes, positions)]

    def _interpolate(self, data: te.Tensor, index: Index) -> tir.PrimExpr:
        working, taps = interpolation_dtype(data.dtype), []
        for dimension, axis in enumerate(self.axes):
            size = data.concrete_shape[axis]
            floors, fractions = np.divmod(self._bounded_points(dimension, size), 1)
            fraction = te.constant(fractions, "fractions")[index[axis]].astype(working)
            taps.append(
                self.interpolation.taps(_position_table(floors)(index[axis]), fraction, size)
            )
        return weighted_sum(taps, lambda at: data[placed(index, self.axes, at)].astype(working))
