"""Operators that move elements between the spatial axes and the batch or the channels."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from cgen._base.dtypes import Array
from cgen._ir.loops import te, tir
from cgen._ir.ops.checks import (
    require,
    require_choice,
    require_min_rank,
    require_positive,
    require_rank,
)
from cgen._ir.ops.nn.layout import permuted, transposed
from cgen._ir.ops.nn.padding import (
    Widths,
    padded_array,
    padded_element,
    padded_shape,
    require_pairs,
)
from cgen._ir.ops.nn.stages import number_as
from cgen._ir.ops.shapes import Dim, Dims, derived_dim, dim_product, ravel_index, unravel_index
from cgen._ir.relay.operator import Ints, Operator, Pattern, operator
from cgen._ir.relay.types import TensorType


def _divided(size: Dim, parts: int, what: str) -> Dim:
    def divide(fixed: int) -> int:
        require(fixed % parts == 0, f"{what} of {fixed} does not divide by {parts}")
        return fixed // parts

    return derived_dim(divide, size)


@operator("nn.batch_flatten", Pattern.INJECTIVE)
class BatchFlatten(Operator):
    """Merge all axes but the first."""

    def infer(self, data: TensorType) -> TensorType:
        require_min_rank(data, 1)
        return TensorType((data.shape[0], dim_product(data.shape[1:])), data.dtype)

    def reference(self, data: Array) -> Array:
        return data.reshape(len(data), math.prod(data.shape[1:]))

    def compute(self, data: te.Tensor) -> te.Tensor:
        batch, *rest = data.concrete_shape
        return te.compute(
            (batch, math.prod(rest)),
            lambda row, offset: data[(row, *unravel_index(offset, rest))],
            name="flatten",
        )


class _Subpixels(Operator):
    block_size: int = 1
    layout: str = "NCHW"
    mode: str = "DCR"

    def _resized(self, batch: Dim, channels: Dim, height: Dim, width: Dim) -> Dims:
        raise NotImplementedError

    def _shape(self, shape: Dims) -> Dims:
        return permuted(self._resized(*permuted(shape, self.layout, "NCHW")), "NCHW", self.layout)

    def _result_type(self, data: TensorType, modes: tuple[str, ...]) -> TensorType:
        require_choice(self.layout, ("NCHW", "NHWC"), "layout")
        require_choice(self.mode, modes, "mode")
        require_positive(self.block_size, "block_size")
        require_rank(data, 4)
        return TensorType(self._shape(data.shape), data.dtype)


@operator("nn.depth_to_space", Pattern.INJECTIVE)
class DepthToSpace(_Subpixels):
    """Spread channels over blocks. They are ordered (y, x, c) under DCR and (c, y, x) under CRD.

    TVM's manual spells the second mode CDR.
    """

    def _resized(self, batch: Dim, channels: Dim, height: Dim, width: Dim) -> Dims:
        block = self.block_size
        depth = _divided(channels, block * block, "a channel count")
        return batch, depth, dim_product([height, block]), dim_product([width, block])

    @property
    def _channel_order(self) -> str:
        return "yxc" if self.mode == "DCR" else "cyx"

    def infer(self, data: TensorType) -> TensorType:
        return self._result_type(data, ("DCR", "CRD", "CDR"))

    def reference(self, data: Array) -> Array:
        images = transposed(data, self.layout, "NCHW")
        shape = self._resized(*images.shape)
        parts = permuted((shape[1], self.block_size, self.block_size), "cyx", self._channel_order)
        split = images.reshape(len(images), *parts, *images.shape[2:])
        spread = transposed(split, f"N{self._channel_order}HW", "NcHyWx").reshape(shape)
        return transposed(spread, "NCHW", self.layout)

    def compute(self, data: te.Tensor) -> te.Tensor:
        shape, block = self._shape(data.concrete_shape), self.block_size

        def element(*index: Any) -> tir.PrimExpr:
            batch, channel, y, x = permuted(index, self.layout, "NCHW")
            offset = y % block * block + x % block
            if self.mode == "DCR":
                source = offset * shape[self.layout.index("C")] + channel
            else:
                source = channel * block * block + offset
            return data[permuted((batch, source, y // block, x // block), "NCHW", self.layout)]

        return te.compute(shape, element, name="depth_to_space")


@operator("nn.space_to_depth", Pattern.INJECTIVE)
class SpaceToDepth(_Subpixels):
    """Gather each block of pixels into channels, ordered (y, x, c)."""

    def _resized(self, batch: Dim, channels: Dim, height: Dim, width: Dim) -> Dims:
        block = self.block_size
        depth = dim_product([channels, block * block])
        return batch, depth, _divided(height, block, "a height"), _divided(width, block, "a width")

    def infer(self, data: TensorType) -> TensorType:
        return self._result_type(data, ("DCR", ""))

    def reference(self, data: Array) -> Array:
        images, block = transposed(data, self.layout, "NCHW"), self.block_size
        shape = self._resized(*images.shape)
        split = images.reshape(*images.shape[:2], shape[2], block, shape[3], block)
        gathered = transposed(split, "NcHyWx", "NyxcHW").reshape(shape)
        return transposed(gathered, "NCHW", self.layout)

    def compute(self, data: te.Tensor) -> te.Tensor:
        block, channels = self.block_size, data.concrete_shape[self.layout.index("C")]

        def element(*index: Any) -> tir.PrimExpr:
            batch, depth, y, x = permuted(index, self.layout, "NCHW")
            row, column, channel = unravel_index(depth, (block, block, channels))
            source = (batch, channel, y * block + row, x * block + column)
            return data[permuted(source, "NCHW", self.layout)]

        return te.compute(self._shape(data.concrete_shape), element, name="space_to_depth")


class _BatchBlocks(Operator):
    """The axes after the first are cut into blocks. The batch is ordered (*offsets, sample)."""

    block_shape: Ints = (1, 1)

    def _check(self, data: TensorType, widths: Widths, what: str) -> None:
        require_positive(self.block_shape, "block_shape")
        require_min_rank(data, len(self.block_shape) + 1)
        require_pairs(widths, len(self.block_shape), what)
        require(all(min(pair) >= 0 for pair in widths), f"{what} must not be negative")

    def _on_all_axes(self, widths: Widths, rank: int) -> Widths:
        return ((0, 0), *widths, *[(0, 0)] * (rank - 1 - len(widths)))


@operator("nn.space_to_batch_nd", Pattern.INJECTIVE)
class SpaceToBatchND(_BatchBlocks):
    """Pad, then make a sample of each position within the blocks."""

    paddings: Widths
    pad_value: float = 0.0

    def _shape(self, shape: Dims) -> Dims:
        batch, *sizes = padded_shape(shape, self._on_all_axes(self.paddings, len(shape)))
        blocks = [_divided(n, block, "a padded axis") for n, block in zip(sizes, self.block_shape)]
        return (dim_product([batch, *self.block_shape]), *blocks, *sizes[len(blocks) :])

    def infer(self, data: TensorType) -> TensorType:
        self._check(data, self.paddings, "paddings")
        return TensorType(self._shape(data.shape), data.dtype)

    def reference(self, data: Array) -> Array:
        widths = self._on_all_axes(self.paddings, data.ndim)
        padded = padded_array(
            data, widths, constant_values=number_as(self.pad_value, data.dtype.name)
        )
        return np.concatenate([padded[phase] for phase in _phases(self.block_shape)])

    def compute(self, data: te.Tensor) -> te.Tensor:
        widths = self._on_all_axes(self.paddings, len(data.shape))
        fill = number_as(self.pad_value, data.dtype).item()

        def element(batch: Any, *rest: Any) -> tir.PrimExpr:
            *offsets, sample = unravel_index(batch, (*self.block_shape, data.concrete_shape[0]))
            spatial = [at * block + k for at, block, k in zip(rest, self.block_shape, offsets)]
            return padded_element(data, (sample, *spatial, *rest[len(spatial) :]), widths, fill)

        return te.compute(self._shape(data.concrete_shape), element, name="space_to_batch")


@operator("nn.batch_to_space_nd", Pattern.INJECTIVE)
class BatchToSpaceND(_BatchBlocks):
    """Interleave samples into blocks, then crop."""

    crops: Widths

    def _uncropped(self, shape: Dims) -> Dims:
        batch = _divided(shape[0], math.prod(self.block_shape), "a batch")
        sizes = [dim_product(pair) for pair in zip(shape[1:], self.block_shape)]
        return (batch, *sizes, *shape[1 + len(sizes) :])

    def _widths(self, rank: int) -> Widths:
        return self._on_all_axes(tuple((-before, -after) for before, after in self.crops), rank)

    def _shape(self, shape: Dims) -> Dims:
        return padded_shape(self._uncropped(shape), self._widths(len(shape)))

    def infer(self, data: TensorType) -> TensorType:
        self._check(data, self.crops, "crops")
        return TensorType(self._shape(data.shape), data.dtype)

    def reference(self, data: Array) -> Array:
        result = np.empty(self._uncropped(data.shape), data.dtype)
        phases = _phases(self.block_shape)
        for phase, samples in zip(phases, np.split(data, len(phases))):
            result[phase] = samples
        return padded_array(result, self._widths(data.ndim))

    def compute(self, data: te.Tensor) -> te.Tensor:
        shape = self._shape(data.concrete_shape)

        def element(sample: Any, *rest: Any) -> tir.PrimExpr:
            uncropped = [at + before for at, (before, _) in zip(rest, self.crops)]
            offsets = [at % block for at, block in zip(uncropped, self.block_shape)]
            blocks = [at // block for at, block in zip(uncropped, self.block_shape)]
            batch = ravel_index((*offsets, sample), (*self.block_shape, shape[0]))
            return data[(batch, *blocks, *rest[len(blocks) :])]

        return te.compute(shape, element, name="batch_to_space")


def _phases(block_shape: Ints) -> list[tuple[slice, ...]]:
    """For each position within a block, the slices that take it from every block."""
    return [
        (slice(None), *(slice(offset, None, block) for offset, block in zip(offsets, block_shape)))
        for offsets in np.ndindex(block_shape)
    ]
