"""Quantized convolutions and matrix products: sums of `(x - x_zero) * (w - w_zero)`.

Padding adds nothing to a sum. The scales are not used: a requantization follows.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from functools import partial
from typing import Any

import numpy as np

from cgen._base.dtypes import Array, Shape
from cgen._ir.loops import te, tir
from cgen._ir.ops.checks import require_choice, require_dtype
from cgen._ir.ops.integer.output import BYTES
from cgen._ir.ops.nn.convolution import Conv2D, ConvAttributes
from cgen._ir.ops.nn.dense import BatchMatmul, Dense
from cgen._ir.ops.nn.filtering import Filtering
from cgen._ir.ops.nn.transposed import Conv2DTranspose, ConvTransposeAttributes
from cgen._ir.ops.qnn.parameters import require_parameter, require_quantization
from cgen._ir.ops.shapes import Dim
from cgen._ir.ops.tensor.elementwise import Index
from cgen._ir.relay.operator import DType, Operator, Pattern, operator
from cgen._ir.relay.types import AnyDim, TensorType, Type


@dataclass(frozen=True)
class Centered:
    """A tensor seen without its zero point. `channel` chooses among several by the index."""

    tensor: te.Tensor
    zero_point: te.Tensor
    dtype: str
    channel: Callable[[Index], Any] = lambda index: 0

    @property
    def concrete_shape(self) -> Shape:
        return self.tensor.concrete_shape

    def __getitem__(self, index: tuple[Any, ...]) -> tir.PrimExpr:
        at = tuple(
            0 if size == 1 else self.channel(index) for size in self.zero_point.concrete_shape
        )
        return self.tensor[index].astype(self.dtype) - self.zero_point[at].astype(self.dtype)


class QuantizedProduct(Operator):
    """Its arguments are data, weight, their zero points and their scales."""

    @property
    def plain(self) -> Conv2D | Conv2DTranspose | Dense | BatchMatmul:
        """The operator with the same attributes that takes the centered operands."""
        raise NotImplementedError

    @property
    def output_axis(self) -> int | None:
        """The axis of the weight along which its scale and zero point may vary."""
        return None

    def zero_point_position(self, weight_shape: Shape, count: int, index: Index) -> Any:
        """Which of `count` zero points an element of the weight has."""
        return 0 if self.output_axis is None else index[self.output_axis]

    def centered_weight(self, weight: Array, zero_point: Array) -> Array:
        """The weight less its zero points, as int64."""
        if zero_point.size != 1:
            index = np.indices(weight.shape, sparse=True)
            zero_point = zero_point[self.zero_point_position(weight.shape, zero_point.size, index)]
        return np.asarray(weight - zero_point.astype(np.int64))

    def _channel_count(self, weight: TensorType) -> Dim:
        return 1 if self.output_axis is None else weight.shape[self.output_axis]

    def _zero_point_count(self, weight: TensorType, zero_point: TensorType) -> Dim:
        return self._channel_count(weight)

    def _scale_count(self, weight: TensorType) -> Dim:
        return self._channel_count(weight)

    def deduce(
        self, data: Type | None, weight: Type | None, *rest: Type | None
    ) -> Sequence[Type | None]:
        return *self.plain.deduce(data, weight), *rest

    def infer(
        self,
        data: TensorType,
        weight: TensorType,
        data_zero: TensorType,
        weight_zero: TensorType,
        data_scale: TensorType,
        weight_scale: TensorType,
    ) -> TensorType:
        require_dtype(data, (*BYTES, "int16", "uint16"))
        require_dtype(weight, (*BYTES, "int16"), "the weight")
        require_choice(self.plain.out_dtype, ("int16", "int32", "int64"), "out_dtype")
        result = self.plain.infer(data, weight)
        require_quantization(data_scale, data_zero, "input")
        zero_points = self._zero_point_count(weight, weight_zero)
        require_parameter(weight_zero, "int32", "the weight's zero point", zero_points)
        require_parameter(weight_scale, "float32", "the weight's scale", self._scale_count(weight))
        return result

    def reference(
        self, data: Array, weight: Array, data_zero: Array, weight_zero: Array, *scales: Array
    ) -> Array:
        centered = data - data_zero.astype(np.int64)
        return self.plain.reference(centered, self.centered_weight(weight, weight_zero))

    def compute(
        self,
        data: te.Tensor,
        weight: te.Tensor,
        data_zero: te.Tensor,
        weight_zero: te.Tensor,
        *scales: te.Tensor,
    ) -> te.Tensor:
        dtype, count = self.plain.out_dtype, math.prod(weight_zero.concrete_shape)
        channel = partial(self.zero_point_position, weight.concrete_shape, count)
        return self.plain.compute(
            Centered(data, data_zero, dtype), Centered(weight, weight_zero, dtype, channel)
        )


class QuantizedConvolution(QuantizedProduct, Filtering):
    @property
    def output_axis(self) -> int:
        return self.kernel_layout.index("O")

    def _scale_count(self, weight: TensorType) -> Dim:
        # For groups TVM may ask for O times I scales, which is the channels only if depthwise.
        return AnyDim() if self.groups > 1 else self._channel_count(weight)


@operator("qnn.conv2d", Pattern.OUT_ELEMWISE_FUSABLE)
class QnnConv2D(QuantizedConvolution, ConvAttributes):
    """`nn.conv2d` of quantized operands.

    The weight may have a zero point for each position on its O axis, or for each output channel.
    The two differ for a depthwise weight that has its multiplier on I.
    """

    @property
    def plain(self) -> Conv2D:
        return Conv2D(**asdict(self))

    def zero_point_position(self, weight_shape: Shape, count: int, index: Index) -> Any:
        if count == weight_shape[self.output_axis]:
            return index[self.output_axis]
        return self.filter_channel(weight_shape, index)

    def _zero_point_count(self, weight: TensorType, zero_point: TensorType) -> Dim:
        along_axis = self._channel_count(weight)
        return along_axis if zero_point.shape == (along_axis,) else self.channels or along_axis


@operator("qnn.conv2d_transpose", Pattern.OUT_ELEMWISE_FUSABLE)
class QnnConv2DTranspose(QuantizedConvolution, ConvTransposeAttributes):
    """`nn.conv2d_transpose` of quantized operands."""

    @property
    def plain(self) -> Conv2DTranspose:
        return Conv2DTranspose(**asdict(self))


@operator("qnn.dense", Pattern.OUT_ELEMWISE_FUSABLE)
class QnnDense(QuantizedProduct):
    """`nn.dense` of quantized operands. Each unit may have a weight zero point."""

    units: int | None
    out_dtype: DType = ""

    @property
    def plain(self) -> Dense:
        return Dense(**asdict(self))

    @property
    def output_axis(self) -> int:
        return 0


@operator("qnn.batch_matmul", Pattern.OUT_ELEMWISE_FUSABLE)
class QnnBatchMatmul(QuantizedProduct):
    """`nn.batch_matmul` of quantized operands."""

    out_dtype: DType = ""
    transpose_a: bool = False
    transpose_b: bool = False

    @property
    def plain(self) -> BatchMatmul:
        return BatchMatmul(**asdict(self))
