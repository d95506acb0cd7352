"""Transposed convolutions in one, two or three dimensions.

The window slides over the result: input `i` adds to it at `i * stride + k * dilation - before`.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import chain
from typing import Any, ClassVar

import numpy as np

from cgen._base.dtypes import Array, Shape
from cgen._base.numbers import ceil_div
from cgen._ir.loops import te, tir
from cgen._ir.ops.nn.filtering import Filtering
from cgen._ir.ops.nn.layout import permuted, transposed
from cgen._ir.ops.nn.products import exact_factors, product
from cgen._ir.ops.nn.stages import Readable, all_of, inside, reduce_axes
from cgen._ir.ops.nn.window import Slide, Window, require_room
from cgen._ir.ops.shapes import Dim, Dims
from cgen._ir.relay.operator import DType, Ints, Pattern, operator
from cgen._ir.relay.types import TensorType, Type


class ConvTransposeAttributes(Filtering):
    filter_letters: ClassVar[str] = "IO"

    channels: int | None = None
    kernel_size: Ints | None = None
    strides: Ints = (1, 1)
    output_padding: Ints = (0, 0)
    padding: Ints = (0, 0)
    dilation: Ints = (1, 1)
    groups: int = 1
    data_layout: str = "NCHW"
    kernel_layout: str = "IOHW"
    out_layout: str = ""
    out_dtype: DType = ""

    def _filter_channels(self, inputs: int, outputs: int) -> tuple[int, int]:
        return inputs, outputs // self.groups

    def _channel_counts(self, weight_shape: Shape) -> tuple[int, int]:
        inputs, group_outputs = permuted(weight_shape, self.kernel_layout, "IO")
        return inputs, group_outputs * self.groups

    def _output_sizes(self, window: Window, sizes: Sequence[Dim]) -> Dims:
        return window.spread_sizes(sizes, self.output_padding)


def _spatial(slices: Sequence[slice]) -> Any:
    """An index that slices the last axes."""
    return (..., *slices)


def _step_count(slide: Slide) -> int:
    """How many taps can reach one output. Without dilation it is every stride-th one."""
    return ceil_div(slide.taps, slide.stride) if slide.dilation == 1 else slide.taps


def _source(slide: Slide, output: Any, step: Any) -> tuple[Any, Any, list[tir.PrimExpr]]:
    """The input position and the tap of one step towards an output, and when there is such."""
    reach = output + slide.before
    if slide.dilation == 1:
        tap = reach % slide.stride + step * slide.stride
        exists = [tap < slide.taps] if slide.taps % slide.stride else []
        return reach // slide.stride - step, tap, exists
    reach -= step * slide.dilation
    return reach // slide.stride, step, [(reach % slide.stride).equal(0)]


class ConvTranspose(ConvTransposeAttributes):
    def deduce(self, data: Type | None, weight: Type | None) -> Sequence[Type | None]:
        return data, self.weight_type(data, weight)

    def infer(self, data: TensorType, weight: TensorType) -> TensorType:
        return self.result_type(data, weight)

    def reference(self, data: Array, weight: Array) -> Array:
        sizes, dtype = self.geometry(data.shape, weight.shape), self.out_dtype or data.dtype.name
        images = transposed(data, self.data_layout, self.data_order)
        filters = transposed(weight, self.kernel_layout, self.filter_order)
        images, filters = exact_factors(images, filters, dtype, sizes.terms)
        leading = (sizes.batch, sizes.groups, sizes.group_outputs)
        images = images.reshape(*leading[:2], sizes.group_inputs, math.prod(sizes.input_sizes))
        uncropped = [s.before + n + s.after for s, n in zip(sizes.window, sizes.output_sizes)]
        require_room((*leading, *uncropped))
        sums = np.zeros((*leading, *uncropped), images.dtype)
        for tap in np.ndindex(sizes.window.kernel):
            matrices = filters[(..., *tap)].reshape(sizes.groups, sizes.group_inputs, -1).copy()
            reached = [
                slice(k * s.dilation, k * s.dilation + size * s.stride, s.stride)
                for s, k, size in zip(sizes.window, tap, sizes.input_sizes)
            ]
            sums[_spatial(reached)] += (matrices.mT @ images).reshape(*leading, *sizes.input_sizes)
        kept = [slice(s.before, s.before + n) for s, n in zip(sizes.window, sizes.output_sizes)]
        return self._laid_out(sums[_spatial(kept)], sizes, dtype)

    def compute(self, data: Readable, weight: Readable) -> te.Tensor:
        sizes = self.geometry(data.concrete_shape, weight.concrete_shape)
        dtype = self.out_dtype or data.dtype

        def element(*index: Any) -> tir.PrimExpr:
            batch, channel, *outputs = permuted(index, self.result_layout, self.data_order)
            *steps, inner = reduce_axes([*map(_step_count, sizes.window), sizes.group_inputs])
            positions, taps, exists = zip(*map(_source, sizes.window, outputs, steps))
            source = channel // sizes.group_outputs * sizes.group_inputs + inner
            row = (source, channel % sizes.group_outputs)
            term = product(
                data[permuted((batch, source, *positions), self.data_order, self.data_layout)],
                weight[permuted((*row, *taps), self.filter_order, self.kernel_layout)],
                dtype,
            )
            conditions = [*chain(*exists), *inside(positions, sizes.input_sizes)]
            return te.sum(term, [*steps, inner], where=all_of(conditions)).astype(dtype)

        shape = permuted(sizes.output_shape, self.data_order, self.result_layout)
        return te.compute(shape, element, name="conv_transpose")


@operator("nn.conv1d_transpose", Pattern.OUT_ELEMWISE_FUSABLE)
class Conv1DTranspose(ConvTranspose):
    """Spread each input over a window along the width."""

    dimensions: ClassVar[int] = 1
    strides: Ints = (1,)
    output_padding: Ints = (0,)
    padding: Ints = (0,)
    dilation: Ints = (1,)
    data_layout: str = "NCW"
    kernel_layout: str = "IOW"


@operator("nn.conv2d_transpose", Pattern.OUT_ELEMWISE_FUSABLE)
class Conv2DTranspose(ConvTranspose):
    """Spread each input over a window along height and width."""


@operator("nn.conv3d_transpose", Pattern.OUT_ELEMWISE_FUSABLE)
class Conv3DTranspose(ConvTranspose):
    """Spread each input over a window along depth, height and width."""

    dimensions: ClassVar[int] = 3
    strides: Ints = (1, 1, 1)
    output_padding: Ints = (0, 0, 0)
    padding: Ints = (0, 0, 0)
    dilation: Ints = (1, 1, 1)
    data_layout: str = "NCDHW"
    kernel_layout: str = "IODHW"
