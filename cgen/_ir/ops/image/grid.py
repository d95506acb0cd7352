"""Spatial transformers: grids of points, and images read at them.

A grid is (batch, coordinate, *spatial). Coordinate 0 runs along the width, from -1 to 1.
"""

from __future__ import annotations

from itertools import product
from typing import Any

import numpy as np

from cgen._base.dtypes import Array
from cgen._ir.loops import te, tir
from cgen._ir.ops.checks import (
    require,
    require_choice,
    require_float,
    require_positive,
    require_rank,
    require_shape,
)
from cgen._ir.ops.nn.layout import along
from cgen._ir.ops.nn.resampling import Interpolation, weighted_sum
from cgen._ir.ops.nn.stages import clamped, confined, guarded, inside
from cgen._ir.ops.nn.window import require_per_axis
from cgen._ir.ops.shapes import is_fixed
from cgen._ir.ops.tensor.elementwise import widened, working_dtype
from cgen._ir.relay.operator import Ints, Operator, Pattern, operator
from cgen._ir.relay.types import TensorType

# No tap of a point this far outside the image lies in it, so points further out are moved here.
_MARGIN = 3
_CUBIC_ALPHA = -0.75


@operator("image.affine_grid", Pattern.INJECTIVE)
class AffineGrid(Operator):
    """The grid that matrices of shape (batch, 2, 3) make of evenly spaced points."""

    target_shape: Ints

    def infer(self, data: TensorType) -> TensorType:
        require_float(data)
        require_rank(data, 3)
        require_shape(data, (data.shape[0], 2, 3), "the matrices")
        require_per_axis(self.target_shape, 2, "target_shape")
        require(min(self.target_shape) > 1, "target_shape must be at least 2 by 2")
        return TensorType((data.shape[0], 2, *self.target_shape), data.dtype)

    def reference(self, data: Array) -> Array:
        x, y = np.meshgrid(*(np.linspace(-1, 1, size) for size in reversed(self.target_shape)))
        return np.tensordot(data, np.stack([x, y, np.ones_like(x)]), 1).astype(data.dtype)

    def compute(self, data: te.Tensor) -> te.Tensor:
        steps = [tir.const(2 / (size - 1), working_dtype(data.dtype)) for size in self.target_shape]

        def element(
            batch: Any, coordinate: Any, row: tir.PrimExpr, column: tir.PrimExpr
        ) -> tir.PrimExpr:
            by_x, by_y, shift = (widened(data[batch, coordinate, k]) for k in range(3))
            x, y = steps[1] * column - 1, steps[0] * row - 1
            return (by_x * x + by_y * y + shift).astype(data.dtype)

        return te.compute((data.shape[0], 2, *self.target_shape), element, name="affine_grid")


@operator("image.grid_sample", Pattern.INJECTIVE)
class GridSample(Operator):
    """Read an image or a volume at the points of a grid, as PyTorch does."""

    method: str = "bilinear"
    layout: str = "NCHW"
    padding_mode: str = "zeros"
    align_corners: bool = True

    def infer(self, data: TensorType, grid: TensorType) -> TensorType:
        require_choice(self.layout, ("NCHW", "NCDHW"), "layout")
        planar = ("bicubic",) if self.layout == "NCHW" else ()
        require_choice(self.method, ("bilinear", "nearest", *planar), f"method in {self.layout}")
        require_choice(self.padding_mode, ("zeros", "border", "reflection"), "padding_mode")
        for tensor, what in ((data, "the data"), (grid, "the grid")):
            require_float(tensor, what)
            require_rank(tensor, len(self.layout), what)
        require_positive(filter(is_fixed, data.shape[2:]), "the size of an image")
        require_shape(grid, (data.shape[0], data.rank - 2, *grid.shape[2:]), "the grid")
        return TensorType((*data.shape[:2], *grid.shape[2:]), data.dtype)

    def _mirrors(self, size: int) -> tuple[float, int]:
        """Where the first mirror of an axis stands, and how far from it the second."""
        return (0.0, size - 1) if self.align_corners else (-0.5, size)

    def reference(self, data: Array, grid: Array) -> Array:
        coordinates = np.moveaxis(grid.astype(working_dtype(grid.dtype.name)), 1, 0)[::-1]
        taps = map(self._array_taps, coordinates, data.shape[2:])
        batch = along(np.arange(len(data)), 0, grid.ndim - 1)
        pixels = np.moveaxis(data, 1, -1)
        total = np.zeros((*coordinates.shape[1:], data.shape[1]))
        for choice in product(*taps):
            positions, weights, present = zip(*choice)
            values = np.where(np.all(present, 0)[..., None], pixels[(batch, *positions)], 0)
            total += values * np.prod(weights, 0)[..., None]
        return np.moveaxis(total, -1, 1).astype(data.dtype)

    def _reflected_array(self, points: Array, size: int) -> Array:
        first, span = self._mirrors(size)
        if self.padding_mode != "reflection":
            return points
        if span == 0:
            return np.zeros_like(points)
        laps, rest = np.divmod(np.abs(points - first), span)
        folded = first + np.where(laps % 2, span - rest, rest)
        return np.where((points >= first) & (points <= first + span), points, folded)

    def _array_taps(self, coordinates: Array, size: int) -> list[tuple[Array, Array, Array]]:
        """For each tap on one axis its positions, its weights, and where it reads a pixel."""
        first, span = self._mirrors(size)
        points = self._reflected_array(first + (coordinates + 1) * span / 2, size)
        points = np.clip(np.nan_to_num(points, nan=-_MARGIN), -_MARGIN, size + _MARGIN)
        if self.method == "nearest":
            candidates = [(np.rint(points), np.ones(points.shape))]
        else:
            reach = 2 if self.method == "bicubic" else 1
            positions = [np.floor(points) + offset for offset in range(1 - reach, reach + 1)]
            candidates = [(at, self._kernel(np.abs(at - points.astype(float)))) for at in positions]
        return [
            (
                np.clip(self._reflected_array(at, size), 0, size - 1).astype(int),
                weights,
                (at >= 0) & (at < size) | (self.padding_mode != "zeros"),
            )
            for at, weights in candidates
        ]

    def _kernel(self, distances: Array) -> Array:
        if self.method == "bilinear":
            return 1 - distances
        near = np.polyval([_CUBIC_ALPHA + 2, -_CUBIC_ALPHA - 3, 0, 1], distances)
        far = _CUBIC_ALPHA * np.polyval([1, -5, 8, -4], distances)
        return np.where(distances <= 1, near, far)

    def compute(self, data: te.Tensor, grid: te.Tensor) -> te.Tensor:
        sizes = data.concrete_shape[2:]

        def element(batch: Any, channel: Any, *outputs: Any) -> tir.PrimExpr:
            def read(positions: tuple[Any, ...]) -> tir.PrimExpr:
                if self.padding_mode == "zeros":
                    return guarded(inside(positions, sizes), data[(batch, channel, *positions)])
                return data[(batch, channel, *map(self._pixel, positions, sizes))]

            points = [
                self._point(widened(grid[(batch, len(sizes) - 1 - axis, *outputs)]), size)
                for axis, size in enumerate(sizes)
            ]
            if self.method == "nearest":
                return read(tuple(tir.nearbyint(point).astype("int32") for point in points))
            blend = Interpolation(self.method == "bicubic", _CUBIC_ALPHA)
            taps = [blend.unbounded_taps(point) for point in points]
            return weighted_sum(taps, lambda at: widened(read(at))).astype(data.dtype)

        return te.compute((*data.shape[:2], *grid.shape[2:]), element, name="grid_sample")

    def _point(self, coordinate: tir.PrimExpr, size: int) -> tir.PrimExpr:
        first, span = self._mirrors(size)
        point = (coordinate + 1) * span / 2 + first
        if self.padding_mode == "reflection":
            if span == 0:
                return tir.const(0, point.dtype)
            folded = span - tir.abs(tir.fmod(tir.abs(point - first), 2.0 * span) - span) + first
            point = guarded([point >= first, point <= first + span], point, folded)
        return confined(point, -_MARGIN, size + _MARGIN)

    def _pixel(self, position: tir.PrimExpr, size: int) -> tir.PrimExpr:
        """The pixel that stands for a position under border or reflection padding."""
        if self.padding_mode == "border" or size == 1:
            return clamped(position, 0, size - 1)
        period = 2 * self._mirrors(size)[1]
        phase = position % period
        return tir.min(phase, period - int(not self.align_corners) - phase)
