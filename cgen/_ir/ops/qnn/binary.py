"""Quantized operators with several operands, each in its own scale and zero point."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from cgen._base.dtypes import Array
from cgen._ir.loops import te, tir
from cgen._ir.ops.checks import require, require_dtype, same_dtype, tensor_fields
from cgen._ir.ops.integer.output import STORED
from cgen._ir.ops.qnn.arithmetic import requantized, saturated, scale_ratio
from cgen._ir.ops.qnn.conversions import QnnRequantize
from cgen._ir.ops.qnn.expressions import Rescaled, center, saturate, scale
from cgen._ir.ops.qnn.parameters import (
    conversion,
    require_quantization,
    require_quantization_along,
    spread,
)
from cgen._ir.ops.shapes import broadcast_index, broadcast_shapes
from cgen._ir.ops.tensor import Concatenate
from cgen._ir.relay.operator import Operator, Pattern, operator
from cgen._ir.relay.types import TensorType, TupleType, Type


class QuantizedBinary(Operator):
    """After the two operands come the scale and zero point of each, and of the result."""

    constant_arguments = (2, 3, 4, 5, 6, 7)

    lhs_axis: int = -1
    rhs_axis: int = -1

    def infer(
        self,
        lhs: TensorType,
        rhs: TensorType,
        lhs_scale: TensorType,
        lhs_zero: TensorType,
        rhs_scale: TensorType,
        rhs_zero: TensorType,
        output_scale: TensorType,
        output_zero: TensorType,
    ) -> TensorType:
        require_dtype(lhs, STORED)
        require_quantization_along(lhs, self._axes(lhs.rank, 0)[0], lhs_scale, lhs_zero, "left")
        require_quantization_along(rhs, self._axes(0, rhs.rank)[1], rhs_scale, rhs_zero, "right")
        require_quantization(output_scale, output_zero, "output")
        return TensorType(broadcast_shapes(lhs.shape, rhs.shape), same_dtype(lhs, rhs))

    def _axes(self, lhs_rank: int, rhs_rank: int) -> tuple[int, int]:
        """A vector has only one axis to choose, whatever its attribute says."""
        return self.lhs_axis if lhs_rank > 1 else 0, self.rhs_axis if rhs_rank > 1 else 0


class QuantizedSum(QuantizedBinary):
    """Both operands are requantized to the result's scale and zero point, and then combined."""

    sign: ClassVar[int]

    def _conversions(
        self, ranks: tuple[int, int], quantization: Sequence[Array]
    ) -> list[tuple[Array, Array, Array]]:
        operands = zip((quantization[0:2], quantization[2:4]), self._axes(*ranks), ranks)
        return [conversion((*own, *quantization[4:]), axis, rank) for own, axis, rank in operands]

    def reference(self, lhs: Array, rhs: Array, *quantization: Array) -> Array:
        left, right = self._conversions((lhs.ndim, rhs.ndim), quantization)
        addend = np.subtract(requantized(rhs, *right), quantization[5].reshape(()))
        total = np.add(requantized(lhs, *left), np.multiply(addend, self.sign))
        return saturated(total, lhs.dtype.name)

    def compute(self, lhs: te.Tensor, rhs: te.Tensor, *quantization: Array) -> te.Tensor:
        left, right = self._conversions((len(lhs.shape), len(rhs.shape)), quantization)
        # The result's zero point is added once only.
        augend, addend = Rescaled(lhs, *left), Rescaled(rhs, *right[:2], np.array(0))

        def element(*index: Any) -> tir.PrimExpr:
            first = augend[broadcast_index(index, lhs.concrete_shape)]
            second = addend[broadcast_index(index, rhs.concrete_shape)]
            return saturate(first + second if self.sign > 0 else first - second, lhs.dtype)

        shape = broadcast_shapes(lhs.concrete_shape, rhs.concrete_shape)
        return te.compute(shape, element, name="sum")


@operator("qnn.add", Pattern.BROADCAST)
class QnnAdd(QuantizedSum):
    """Add quantized tensors, with broadcasting."""

    sign = 1


@operator("qnn.subtract", Pattern.BROADCAST)
class QnnSubtract(QuantizedSum):
    """Subtract quantized tensors, with broadcasting."""

    sign = -1


@operator("qnn.mul", Pattern.BROADCAST)
class QnnMul(QuantizedBinary):
    """Multiply quantized tensors, with broadcasting. The scales are multiplied in float32."""

    def _parameters(
        self, ranks: tuple[int, int], quantization: Sequence[Array]
    ) -> tuple[Array, Array, Array]:
        """The factors of the products, and the zero points of both operands."""
        lhs_axis, rhs_axis = self._axes(*ranks)
        lhs_scale, lhs_zero = (spread(each, lhs_axis, ranks[0]) for each in quantization[0:2])
        rhs_scale, rhs_zero = (spread(each, rhs_axis, ranks[1]) for each in quantization[2:4])
        scales = np.asarray(lhs_scale * rhs_scale)
        require(
            scales.size == max(scales.shape, default=1),
            "the scales of both operands must vary along the same axis",
        )
        return scale_ratio(scales, quantization[4]), lhs_zero, rhs_zero

    def reference(self, lhs: Array, rhs: Array, *quantization: Array) -> Array:
        factors, lhs_zero, rhs_zero = self._parameters((lhs.ndim, rhs.ndim), quantization)
        products = np.multiply(lhs.astype(int) - lhs_zero, rhs.astype(int) - rhs_zero)
        result = requantized(products, factors, np.zeros((), np.int32), quantization[5])
        return saturated(result, lhs.dtype.name)

    def compute(self, lhs: te.Tensor, rhs: te.Tensor, *quantization: Array) -> te.Tensor:
        factors, *zero_points = self._parameters((len(lhs.shape), len(rhs.shape)), quantization)

        def element(*index: Any) -> tir.PrimExpr:
            left, right = (
                center(operand[broadcast_index(index, operand.concrete_shape)], zero_point, index)
                for operand, zero_point in zip((lhs, rhs), zero_points)
            )
            return saturate(scale(left * right, factors, index) + quantization[5].item(), lhs.dtype)

        shape = broadcast_shapes(lhs.concrete_shape, rhs.concrete_shape)
        return te.compute(shape, element, name="product")


@operator("qnn.concatenate", Pattern.INJECTIVE)
class QnnConcatenate(Operator):
    """Requantize each tensor of a tuple to the result's scale and zero point, and join them."""

    constant_arguments = (1, 2, 3, 4)

    axis: int = 0

    @property
    def plain(self) -> Concatenate:
        return Concatenate(axis=self.axis)

    def infer(
        self,
        data: TupleType,
        scales: Type,
        zero_points: Type,
        output_scale: TensorType,
        output_zero: TensorType,
    ) -> TensorType:
        fields = [
            tensor_fields(data, "the data"),
            tensor_fields(scales, "the input scales"),
            tensor_fields(zero_points, "the input zero points"),
        ]
        require(
            len(set(map(len, fields))) == 1,
            f"{len(fields[0])} tensors need as many scales and as many zero points",
        )
        for tensor, input_scale, zero_point in zip(*fields):
            require_dtype(tensor, STORED)
            require_quantization(input_scale, zero_point, "input")
        require_quantization(output_scale, output_zero, "output")
        return self.plain.infer(data)

    def reference(
        self, data: Sequence[Array], scales: Sequence[Array], zeros: Sequence[Array], *output: Array
    ) -> Array:
        parts = [
            saturated(requantized(part, *conversion((*own, *output))), part.dtype.name)
            for part, *own in zip(data, scales, zeros)
        ]
        return np.concatenate(parts, self.axis)

    def compute(
        self,
        data: Sequence[te.Tensor],
        scales: Sequence[Array],
        zeros: Sequence[Array],
        *output: Array,
    ) -> te.Tensor:
        def converted(part: te.Tensor, *own: Array) -> te.Tensor:
            if all(mine.item() == wanted.item() for mine, wanted in zip(own, output)):
                return part
            return QnnRequantize(out_dtype=part.dtype).compute(part, *own, *output)

        return self.plain.compute(tuple(map(converted, data, scales, zeros)))
