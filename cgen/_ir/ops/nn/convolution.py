"""Convolutions in one, two or three dimensions."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from cgen._base.dtypes import Array, Shape
from cgen._ir.loops import te, tir
from cgen._ir.ops.nn.filtering import Filtering
from cgen._ir.ops.nn.layout import permuted, transposed
from cgen._ir.ops.nn.products import exact_factors, product
from cgen._ir.ops.nn.stages import Readable, all_of, reduce_axes
from cgen._ir.ops.tensor.elementwise import Index
from cgen._ir.relay.operator import DType, Ints, Pattern, operator
from cgen._ir.relay.types import TensorType, Type


class ConvAttributes(Filtering):
    strides: Ints = (1, 1)
    padding: Ints = (0, 0)
    dilation: Ints = (1, 1)
    groups: int = 1
    channels: int | None = None
    kernel_size: Ints | None = None
    data_layout: str = "NCHW"
    kernel_layout: str = "OIHW"
    out_layout: str = ""
    out_dtype: DType = ""

    def has_multiplier_axis(self, weight_shape: Shape) -> bool:
        """Whether a depthwise weight has its input channels on O and its multiplier on I."""
        first, second = permuted(weight_shape, self.kernel_layout, "OI")
        return 1 < self.groups == first and second > 1 and self.channels == first * second

    def filters(self, weight: Array) -> Array:
        """The weight as (output channel, input channel of its group, *taps)."""
        filters = transposed(weight, self.kernel_layout, self.filter_order)
        if self.has_multiplier_axis(weight.shape):
            return filters.reshape(-1, 1, *filters.shape[2:])
        return filters

    def filter_channel(self, weight_shape: Shape, index: Index) -> Any:
        """The output channel that an element of the weight belongs to."""
        first, second = permuted(index, self.kernel_layout, "OI")
        if self.has_multiplier_axis(weight_shape):
            return first * weight_shape[self.kernel_layout.index("I")] + second
        return first

    def _channel_counts(self, weight_shape: Shape) -> tuple[int, int]:
        if self.has_multiplier_axis(weight_shape):
            return self.groups, math.prod(permuted(weight_shape, self.kernel_layout, "OI"))
        return super()._channel_counts(weight_shape)

    def _require_weight(self, weight: TensorType, inputs: int, outputs: int, kernel: Ints) -> None:
        depthwise = inputs == self.groups and self.has_multiplier_axis(weight.concrete_shape)
        if not depthwise or tuple(self.kernel_size or kernel) != kernel:
            super()._require_weight(weight, inputs, outputs, kernel)


class Conv(ConvAttributes):
    def deduce(self, data: Type | None, weight: Type | None) -> Sequence[Type | None]:
        return data, self.weight_type(data, weight)

    def infer(self, data: TensorType, weight: TensorType) -> TensorType:
        return self.result_type(data, weight)

    def reference(self, data: Array, weight: Array) -> Array:
        sizes, dtype = self.geometry(data.shape, weight.shape), self.out_dtype or data.dtype.name
        images = transposed(data, self.data_layout, self.data_order)
        images, filters = exact_factors(images, self.filters(weight), dtype, sizes.terms)
        windows = sizes.window.views(images, tuple(range(2, images.ndim)))
        pixels = math.prod(sizes.output_sizes)
        sums = np.zeros((sizes.batch, sizes.groups, sizes.group_outputs, pixels), images.dtype)
        for tap in np.ndindex(sizes.window.kernel):
            matrices = filters[(..., *tap)].reshape(sizes.groups, -1, sizes.group_inputs).copy()
            patches = windows[(..., *tap)].reshape(*sums.shape[:2], sizes.group_inputs, pixels)
            sums += matrices @ patches
        return self._laid_out(sums, sizes, dtype)

    def compute(self, data: Readable, weight: Readable) -> te.Tensor:
        sizes = self.geometry(data.concrete_shape, weight.concrete_shape)
        dtype = self.out_dtype or data.dtype

        def element(*index: Any) -> tir.PrimExpr:
            batch, channel, *outputs = permuted(index, self.result_layout, self.data_order)
            steps = inner, *taps = reduce_axes([sizes.group_inputs, *sizes.window.kernel])
            group = channel // sizes.group_outputs if self.groups > 1 else 0
            positions = sizes.window.positions(outputs, taps)
            at = (batch, group * sizes.group_inputs + inner, *positions)
            row = (channel, inner)
            if self.has_multiplier_axis(weight.concrete_shape):
                row = (group, channel % sizes.group_outputs)
            term = product(
                data[permuted(at, self.data_order, self.data_layout)],
                weight[permuted((*row, *taps), self.filter_order, self.kernel_layout)],
                dtype,
            )
            # The sum walks the data in the order of its memory.
            order = permuted(steps, self.data_order[1:], self.data_layout.replace("N", ""))
            unpadded = sizes.window.unpadded(positions, sizes.input_sizes)
            return te.sum(term, order, where=all_of(unpadded)).astype(dtype)

        shape = permuted(sizes.output_shape, self.data_order, self.result_layout)
        return te.compute(shape, element, name="conv")


@operator("nn.conv1d", Pattern.OUT_ELEMWISE_FUSABLE)
class Conv1D(Conv):
    """Convolve along the width."""

    dimensions: ClassVar[int] = 1
    strides: Ints = (1,)
    dilation: Ints = (1,)
    data_layout: str = "NCW"
    kernel_layout: str = "OIW"


@operator("nn.conv2d", Pattern.OUT_ELEMWISE_FUSABLE)
class Conv2D(Conv):
    """Convolve along height and width: plain, grouped or depthwise."""


@operator("nn.conv3d", Pattern.OUT_ELEMWISE_FUSABLE)
class Conv3D(Conv):
    """Convolve along depth, height and width."""

    dimensions: ClassVar[int] = 3
    strides: Ints = (1, 1, 1)
    padding: Ints = (0, 0, 0)
    dilation: Ints = (1, 1, 1)
    data_layout: str = "NCDHW"
    kernel_layout: str = "OIDHW"
