"""Pooling of regions of interest into a fixed number of bins.

A region is a row (batch item, x1, y1, x2, y2). An item outside the batch means the nearest one.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from cgen._base.dtypes import Array
from cgen._ir.loops import te, tir
from cgen._ir.ops.checks import (
    require,
    require_choice,
    require_elements,
    require_float,
    require_positive,
    require_rank,
    require_shape,
    same_dtype,
)
from cgen._ir.ops.nn.layout import along
from cgen._ir.ops.nn.resampling import Interpolation
from cgen._ir.ops.shapes import Dims, dim_product
from cgen._ir.ops.tensor.bounds import clamp
from cgen._ir.ops.tensor.conversion import cast_array
from cgen._ir.ops.tensor.elementwise import widened, working_dtype
from cgen._ir.ops.tensor.unary import Round
from cgen._ir.relay.operator import Ints, Operator, Pattern, operator
from cgen._ir.relay.types import TensorType

# A bin is sampled at most this often along an axis, so that no region takes unbounded time.
MOST_SAMPLES = 1024
# Corners lie within this distance of the origin, so that their differences fit an int32.
FARTHEST_CORNER = 1 << 29
# Keeps a bin's edge that is whole but for rounding from taking in one more pixel.
EDGE_SLACK = 1e-5

# One channel of one batch item, as a function of (y, x).
Image = Callable[[tir.PrimExpr, tir.PrimExpr], tir.PrimExpr]


@dataclass(frozen=True)
class RegionAxis:
    """Along one axis of `pixels`: a region's scaled corners, and which of its `bins` is meant."""

    start: tir.PrimExpr
    end: tir.PrimExpr
    bin: tir.PrimExpr
    bins: int
    pixels: int


class RegionPooling(Operator):
    pooled_size: Ints
    spatial_scale: float

    def data_layout(self) -> str:
        raise NotImplementedError

    def pool_array(self, image: Array, start: Array, end: Array) -> Array:
        """The (channel, y, x) bins of a (channel, y, x) image between two scaled (y, x) corners."""
        raise NotImplementedError

    def pool_bin(self, image: Image, spans: Sequence[RegionAxis]) -> tir.PrimExpr:
        """One bin of one channel, given where it lies along y and along x."""
        raise NotImplementedError

    def _arranged(self, nchw: Sequence[Any]) -> Dims:
        return tuple(nchw["NCHW".index(axis)] for axis in self.data_layout())

    def _as_nchw(self, items: Sequence[Any]) -> Dims:
        return tuple(items[self.data_layout().index(axis)] for axis in "NCHW")

    def _shape(self, data: Dims, rois: Dims) -> Dims:
        return self._arranged((rois[0], self._as_nchw(data)[1], *self.pooled_size))

    def infer(self, data: TensorType, rois: TensorType) -> TensorType:
        require_choice(self.data_layout(), ("NCHW", "NHWC"), "layout")
        require(len(self.pooled_size) == 2, "pooled_size needs 2 numbers")
        require_positive(self.pooled_size, "pooled_size")
        require_float(data)
        require_rank(data, 4)
        require_elements(dim_product(data.shape))
        require_rank(rois, 2, "the regions")
        require_shape(rois, (rois.shape[0], 5), "the regions")
        return TensorType(self._shape(data.shape, rois.shape), same_dtype(data, rois))

    def reference(self, data: Array, rois: Array) -> Array:
        wide = working_dtype(data.dtype.name)
        images = data.transpose(self._as_nchw(range(4))).astype(wide)
        items = cast_array(rois[:, 0], "int32").clip(0, len(images) - 1)
        result = np.empty((len(rois), images.shape[1], *self.pooled_size), data.dtype)
        with np.errstate(all="ignore"):
            corners = rois[:, [2, 1, 4, 3]].astype(wide) * self.spatial_scale
            for pooled, item, region in zip(result, items, corners):
                pooled[...] = self.pool_array(images[item], region[:2], region[2:])
        return result.transpose(self._arranged(range(4)))

    def compute(self, data: te.Tensor, rois: te.Tensor) -> te.Tensor:
        batch, _, height, width = self._as_nchw(data.concrete_shape)

        def element(*index: tir.PrimExpr) -> tir.PrimExpr:
            roi, channel, row, column = self._as_nchw(index)
            item = clamp(rois[roi, 0].astype("int32"), 0, batch - 1)
            x1, y1, x2, y2 = (widened(rois[roi, i]) * self.spatial_scale for i in range(1, 5))
            spans = [
                RegionAxis(y1, y2, row, self.pooled_size[0], height),
                RegionAxis(x1, x2, column, self.pooled_size[1], width),
            ]
            value = self.pool_bin(
                lambda y, x: widened(data[self._arranged((item, channel, y, x))]), spans
            )
            return value.astype(data.dtype)

        return te.compute(self._shape(data.concrete_shape, rois.concrete_shape), element)


@operator("vision.roi_pool", Pattern.OUT_ELEMWISE_FUSABLE)
class RoiPool(RegionPooling):
    """The largest pixel of each bin, or 0 for a bin outside the image."""

    layout: str = "NCHW"

    attrs_type_key = "relay.attrs.ROIPoolAttrs"

    def data_layout(self) -> str:
        return self.layout

    def pool_array(self, image: Array, start: Array, end: Array) -> Array:
        whole = cast_array(Round().reference(np.stack([start, end])), "int32")
        firsts, lasts = whole.clip(-FARTHEST_CORNER, FARTHEST_CORNER)
        ranges = []
        for first, last, bins in zip(firsts, lasts, self.pooled_size):
            size = image.dtype.type(max(last - first + 1, 1)) / bins
            edges = np.arange(bins + 1, dtype=image.dtype) * size
            bounds = np.stack(
                [np.floor(edges[:-1] + EDGE_SLACK), np.ceil(edges[1:] - EDGE_SLACK)], 1
            )
            ranges.append([slice(*pair) for pair in (bounds.astype(np.int64) + first).clip(0)])
        result = np.zeros((len(image), *self.pooled_size), image.dtype)
        for row, column in np.ndindex(self.pooled_size):
            pixels = image[:, ranges[0][row], ranges[1][column]]
            if pixels.size:
                result[:, row, column] = pixels.max((1, 2))
        return result

    def pool_bin(self, image: Image, spans: Sequence[RegionAxis]) -> tir.PrimExpr:
        (top, bottom), (left, right) = map(_pixel_range, spans)
        y, x = te.reduce_axis((top, bottom)), te.reduce_axis((left, right))
        return tir.if_then_else((top < bottom) & (left < right), te.max(image(y, x), [y, x]), 0)


def _pixel_range(span: RegionAxis) -> tuple[tir.PrimExpr, tir.PrimExpr]:
    first, last = (
        clamp(tir.round(corner).astype("int32"), -FARTHEST_CORNER, FARTHEST_CORNER)
        for corner in (span.start, span.end)
    )
    size = tir.max(last - first + 1, 1).astype(span.start.dtype) / span.bins
    begin = tir.floor(span.bin * size + EDGE_SLACK).astype("int32")
    end = tir.ceil((span.bin + 1) * size - EDGE_SLACK).astype("int32")
    return clamp(first + begin, 0, span.pixels), clamp(first + end, 0, span.pixels)


@operator("vision.roi_align", Pattern.OUT_ELEMWISE_FUSABLE)
class RoiAlign(RegionPooling):
    """The mean or the largest of bilinear samples: by default, one for each pixel of a bin."""

    sample_ratio: int = -1
    layout: str = "NCHW"
    mode: str = "avg"

    attrs_type_key = "relay.attrs.ROIAlignAttrs"

    def data_layout(self) -> str:
        return self.layout

    def infer(self, data: TensorType, rois: TensorType) -> TensorType:
        require_choice(self.mode, ("avg", "max"), "mode")
        require(self.sample_ratio <= MOST_SAMPLES, f"sample_ratio is above {MOST_SAMPLES}")
        return super().infer(data, rois)

    def _points(self, start: Any, end: Any, bins: int) -> Array:
        """Where the samples lie along an axis, as (bin, sample)."""
        size = np.maximum(end - start, 1) / bins
        count = self.sample_ratio
        if count <= 0:
            count = int(np.clip(cast_array(np.ceil(size), "int32"), 1, MOST_SAMPLES))
        bin_starts = start + np.arange(bins, dtype=size.dtype)[:, None] * size
        return np.asarray(bin_starts + (np.arange(count, dtype=size.dtype) + 0.5) * size / count)

    def pool_array(self, image: Array, start: Array, end: Array) -> Array:
        down, across = map(self._points, start, end, self.pooled_size)
        result = np.empty((len(image), *self.pooled_size))
        for row, column in np.ndindex(self.pooled_size):
            samples = _sampled(_sampled(image, 2, across[column]), 1, down[row])
            result[:, row, column] = (
                samples.mean((1, 2)) if self.mode == "avg" else samples.max((1, 2))
            )
        return result

    def pool_bin(self, image: Image, spans: Sequence[RegionAxis]) -> tir.PrimExpr:
        steps, counts, positions = [], [], []
        for span in spans:
            size = tir.max(span.end - span.start, 1) / span.bins
            count = tir.const(self.sample_ratio)
            if self.sample_ratio <= 0:
                count = tir.max(tir.min(tir.ceil(size).astype("int32"), MOST_SAMPLES), 1)
            step = te.reduce_axis((0, count))
            steps.append(step)
            counts.append(count)
            positions.append(
                span.start + span.bin * size + (step.astype(size.dtype) + 0.5) * size / count
            )
        sample = _bilinear(image, positions, [span.pixels for span in spans])
        if self.mode == "max":
            return te.max(sample, steps)
        return te.sum(sample, steps) / (counts[0] * counts[1])


def _sampled(image: Array, axis: int, points: Array) -> Array:
    """What `_bilinear` gives, along one axis."""
    pixels = image.shape[axis]
    inside = (points >= -1) & (points <= pixels)
    values = Interpolation().resample(image, axis, np.where(inside, points, 0).clip(0, pixels - 1))
    return np.where(along(inside, axis, image.ndim), values, 0)


def _bilinear(image: Image, point: Sequence[tir.PrimExpr], extents: Sequence[int]) -> tir.PrimExpr:
    """The image between its pixels. It continues for one pixel past each border, and then is 0."""

    def between(axis: int, pixel: Callable[[tir.PrimExpr], tir.PrimExpr]) -> tir.PrimExpr:
        last = extents[axis] - 1
        at = tir.min(tir.max(point[axis], 0), last)
        before = clamp(at.astype("int32"), 0, last)
        share = at - before
        return pixel(before) * (1 - share) + pixel(tir.min(before + 1, last)) * share

    inside = tir.all(*((at >= -1) & (at <= extent) for at, extent in zip(point, extents)))
    return tir.if_then_else(inside, between(0, lambda y: between(1, lambda x: image(y, x))), 0)
