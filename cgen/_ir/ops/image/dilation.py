"""Grey-scale morphology."""

from __future__ import annotations

from typing import Any

import numpy as np

from cgen._base.dtypes import Array, Shape
from cgen._ir.loops import te, tir
from cgen._ir.ops.checks import fixed_shape, require, require_rank
from cgen._ir.ops.nn.layout import permuted, require_permutation, transposed
from cgen._ir.ops.nn.products import product_dtype
from cgen._ir.ops.nn.stages import guarded, reduce_axes
from cgen._ir.ops.nn.window import Window
from cgen._ir.ops.shapes import Dims, dims_differ
from cgen._ir.ops.tensor.conversion import cast_array
from cgen._ir.relay.operator import DType, Ints, Operator, Pattern, operator
from cgen._ir.relay.types import TensorType


@operator("image.dilation2d", Pattern.OUT_ELEMWISE_FUSABLE)
class Dilation2D(Operator):
    """The maximum of pixel plus weight over each window of each channel. Padding is 0."""

    strides: Ints = (1, 1)
    padding: Ints = (0, 0)
    dilations: Ints = (1, 1)
    data_layout: str = "NCHW"
    kernel_layout: str = "IHW"
    out_dtype: DType = ""

    def _window(self, weight_shape: Shape) -> Window:
        kernel = permuted(weight_shape, self.kernel_layout, "HW")
        return Window.of(2, kernel, self.strides, self.dilations, self.padding)

    def _shape(self, shape: Dims, window: Window) -> Dims:
        batch, channels, *sizes = permuted(shape, self.data_layout, "NCHW")
        return permuted((batch, channels, *window.output_sizes(sizes)), "NCHW", self.data_layout)

    def infer(self, data: TensorType, weight: TensorType) -> TensorType:
        require_permutation(self.data_layout, "NCHW", "data_layout")
        require_permutation(self.kernel_layout, "IHW", "kernel_layout")
        require_rank(data, 4)
        require_rank(weight, 3, "the weight")
        shape = fixed_shape(weight, "the weight")
        given = data.shape[self.data_layout.index("C")]
        served = shape[self.kernel_layout.index("I")]
        require(
            not dims_differ(given, served), f"the data has {given} channels, the weight {served}"
        )
        dtype = product_dtype(data, weight, self.out_dtype)
        return TensorType(self._shape(data.shape, self._window(shape)), dtype)

    def reference(self, data: Array, weight: Array) -> Array:
        dtype = self.out_dtype or data.dtype.name
        images = cast_array(transposed(data, self.data_layout, "NCHW"), dtype)
        weights = cast_array(transposed(weight, self.kernel_layout, "IHW"), dtype)
        sums = self._window(weight.shape).views(images, (2, 3)) + np.expand_dims(weights, (1, 2))
        return transposed(sums.max((4, 5)), "NCHW", self.data_layout)

    def compute(self, data: te.Tensor, weight: te.Tensor) -> te.Tensor:
        window, dtype = self._window(weight.concrete_shape), self.out_dtype or data.dtype
        sizes = permuted(data.concrete_shape, self.data_layout, "HW")

        def element(*index: Any) -> tir.PrimExpr:
            batch, channel, *outputs = permuted(index, self.data_layout, "NCHW")
            taps = reduce_axes(window.kernel)
            positions = window.positions(outputs, taps)
            pixel = data[permuted((batch, channel, *positions), "NCHW", self.data_layout)]
            height = weight[permuted((channel, *taps), "IHW", self.kernel_layout)]
            pixel = guarded(window.unpadded(positions, sizes), pixel)
            return te.max(pixel.astype(dtype) + height.astype(dtype), taps)

        return te.compute(self._shape(data.concrete_shape, window), element, name="dilation")
