"""Quantized pooling, leaky ReLU and softmax, each in TVM's own integer arithmetic."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import numpy as np

from cgen._base.dtypes import Array
from cgen._ir.loops import te, tir
from cgen._ir.ops.checks import require, require_dtype
from cgen._ir.ops.integer.output import BYTES
from cgen._ir.ops.nn.pooling import AvgPool2D, AvgPoolAttributes
from cgen._ir.ops.nn.stages import reduced
from cgen._ir.ops.qnn.arithmetic import requantized, saturated, scaled
from cgen._ir.ops.qnn.expressions import Rescaled, saturate, scale
from cgen._ir.ops.qnn.parameters import Rescaling, conversion
from cgen._ir.ops.shapes import normalize_axis
from cgen._ir.ops.tensor.elementwise import Index
from cgen._ir.relay.operator import Pattern, operator
from cgen._ir.relay.types import TensorType


@operator("qnn.avg_pool2d", Pattern.OUT_ELEMWISE_FUSABLE)
class QnnAvgPool2D(Rescaling, AvgPoolAttributes):
    """Requantize, then average. Padding that is counted is 0, not the zero point."""

    @property
    def plain(self) -> AvgPool2D:
        return AvgPool2D(**asdict(self))

    def result_type(self, data: TensorType) -> TensorType:
        require_dtype(data, BYTES)
        return self.plain.infer(data)

    def reference(self, data: Array, *quantization: Array) -> Array:
        averages = self.plain.reference(requantized(data, *conversion(quantization)))
        return saturated(averages, data.dtype.name)

    def compute(self, data: te.Tensor, *quantization: Array) -> te.Tensor:
        averages = self.plain.compute(Rescaled(data, *conversion(quantization)))
        return te.compute(
            averages.shape, lambda *index: saturate(averages[index], data.dtype), name="saturated"
        )


@operator("qnn.leaky_relu", Pattern.ELEMWISE)
class QnnLeakyRelu(Rescaling):
    """Requantize to `y`. Below the zero point take `alpha * y + (1 - alpha) * output_zero`."""

    alpha: float = 0.25

    def reference(self, data: Array, *quantization: Array) -> Array:
        factor, zero_point, output_zero = conversion(quantization)
        plain = requantized(data, factor, zero_point, output_zero)
        offset = scaled(output_zero, np.array(1 - self.alpha))
        leaked = np.add(scaled(plain, np.array(self.alpha)), offset)
        return saturated(np.where(data < zero_point, leaked, plain), data.dtype.name)

    def compute(self, data: te.Tensor, *quantization: Array) -> te.Tensor:
        view = Rescaled(data, *conversion(quantization))
        offset = scale(tir.const(view.output_zero.item(), "int32"), np.array(1 - self.alpha), ())

        def element(*index: Any) -> tir.PrimExpr:
            negative, plain = data[index].astype("int32") < view.zero_point.item(), view[index]
            leaked = scale(plain, np.array(self.alpha), index) + offset
            return saturate(tir.if_then_else(negative, leaked, plain), data.dtype)

        return te.compute(data.shape, element, name="leaky_relu")


_MOST_HALVINGS = 20
_RECIPROCAL_BITS = 30
_RESULT_BITS = 7


@operator("qnn.softmax", Pattern.OUT_ELEMWISE_FUSABLE)
class QnnSoftmax(Rescaling):
    """A coarse softmax from shifts: each exponential is a power of two times a linear term."""

    axis: int = -1

    def result_type(self, data: TensorType) -> TensorType:
        require_dtype(data, ("int8",))
        normalize_axis(self.axis, data.rank)
        return data

    def _one(self, input_scale: Array) -> int:
        """The real number 1 in steps of the input."""
        require(
            2.0**-30 < input_scale.item() <= 1,
            f"the input scale must be positive and at most 1, not {input_scale.item():g}",
            "Dequantize, and use nn.softmax.",
        )
        return int((1 / input_scale).item() + 0.5)

    def _conversion(self, quantization: Sequence[Array]) -> tuple[Array, Array, Array]:
        share = np.array(2.0**-_RESULT_BITS, np.float32), np.array(0, np.int32)
        return conversion((*share, *quantization[2:]))

    def reference(self, data: Array, *quantization: Array) -> Array:
        one = self._one(quantization[0])
        below = data.astype(np.int32) - data.max(self.axis, keepdims=True, initial=-128)
        exponents = below + (below >> 1) - (below >> 4)
        halvings = np.minimum(-exponents // one, _MOST_HALVINGS)
        most = halvings.max(self.axis, keepdims=True, initial=0)
        powers = (((exponents + halvings * one) >> 1) + one) << (most - halvings)
        total = powers.sum(self.axis, np.int32, keepdims=True)
        reciprocal = np.sign(total) * ((1 << _RECIPROCAL_BITS) // np.maximum(np.abs(total), 1))
        shares = (reciprocal * powers) >> (_RECIPROCAL_BITS - _RESULT_BITS)
        return saturated(requantized(shares, *self._conversion(quantization)), "int8")

    def compute(self, data: te.Tensor, *quantization: Array) -> te.Tensor:
        one, shape = self._one(quantization[0]), data.concrete_shape
        axes = [self.axis % len(shape)]
        peak = reduced(shape, axes, lambda index: data[index], te.max, "peak")

        def exponent(index: Index) -> tir.PrimExpr:
            """The distance below the peak times 1.4375, which is close to log2(e)."""
            below = data[tuple(index)].astype("int32") - peak(index).astype("int32")
            return below + (below >> 1) - (below >> 4)

        def halvings(index: Index) -> tir.PrimExpr:
            return tir.min(tir.truncdiv(exponent(index), -one), _MOST_HALVINGS)

        most = reduced(shape, axes, halvings, te.max, "halvings")

        def power(index: Index) -> tir.PrimExpr:
            rest = exponent(index) + halvings(index) * one
            return ((rest >> 1) + one) << (most(index) - halvings(index))

        total = reduced(shape, axes, power)
        factor, _, output_zero = self._conversion(quantization)

        def element(*index: Any) -> tir.PrimExpr:
            reciprocal = tir.truncdiv(1 << _RECIPROCAL_BITS, total(index))
            share = (reciprocal * power(index)) >> (_RECIPROCAL_BITS - _RESULT_BITS)
            return saturate(scale(share, factor, index) + output_zero.item(), "int8")

        return te.compute(shape, element, name="softmax")
