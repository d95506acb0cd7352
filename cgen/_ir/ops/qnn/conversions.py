"""Conversions between real numbers and quantized ones, and from one quantization to another."""

from __future__ import annotations

from typing import Any

import numpy as np

from cgen._base.dtypes import Array, integer_range
from cgen._ir.loops import te, tir
from cgen._ir.ops.checks import require_choice, require_dtype
from cgen._ir.ops.integer.output import STORED
from cgen._ir.ops.nn.stages import clamped
from cgen._ir.ops.qnn.arithmetic import dequantized, quantized, requantized, saturated
from cgen._ir.ops.qnn.expressions import Rescaled, parameter, saturate
from cgen._ir.ops.qnn.parameters import Rescaling, conversion, require_quantization_along, spread
from cgen._ir.ops.tensor.elementwise import Index
from cgen._ir.relay.operator import DType, Operator, Pattern, operator
from cgen._ir.relay.types import TensorType


def _along(vector: te.Tensor, index: Index, axis: int) -> tir.PrimExpr:
    shape = vector.concrete_shape
    return vector[tuple(0 if size == 1 else index[axis] for size in shape)]


@operator("qnn.quantize", Pattern.BROADCAST)
class QnnQuantize(Operator):
    """`round(x / scale) + zero_point`, saturated. Halves go away from zero."""

    out_dtype: DType
    axis: int = -1

    def infer(self, data: TensorType, scale: TensorType, zero_point: TensorType) -> TensorType:
        require_dtype(data, ("float32",))
        require_choice(self.out_dtype, STORED, "out_dtype")
        require_quantization_along(data, self.axis, scale, zero_point, "output")
        return TensorType(data.shape, self.out_dtype)

    def reference(self, data: Array, scale: Array, zero_point: Array) -> Array:
        scale, zero_point = (spread(each, self.axis, data.ndim) for each in (scale, zero_point))
        return quantized(data, scale, zero_point, self.out_dtype)

    def compute(self, data: te.Tensor, scale: te.Tensor, zero_point: te.Tensor) -> te.Tensor:
        def element(*index: Any) -> tir.PrimExpr:
            steps = tir.round(data[index] / _along(scale, index, self.axis))
            steps += _along(zero_point, index, self.axis).astype("float32")
            return saturate(steps.astype("int32"), self.out_dtype)

        return te.compute(data.shape, element, name="quantize")


@operator("qnn.dequantize", Pattern.BROADCAST)
class QnnDequantize(Operator):
    """`(x - zero_point) * scale`, in float32. A float16 result saturates."""

    out_dtype: DType
    axis: int = -1

    def infer(self, data: TensorType, scale: TensorType, zero_point: TensorType) -> TensorType:
        require_dtype(data, STORED)
        require_choice(self.out_dtype, ("float16", "float32"), "out_dtype")
        require_quantization_along(data, self.axis, scale, zero_point, "input")
        return TensorType(data.shape, self.out_dtype)

    def reference(self, data: Array, scale: Array, zero_point: Array) -> Array:
        scale, zero_point = (spread(each, self.axis, data.ndim) for each in (scale, zero_point))
        limit = np.inf if self.out_dtype == "float32" else float(np.finfo(self.out_dtype).max)
        return np.asarray(dequantized(data, scale, zero_point).clip(-limit, limit), self.out_dtype)

    def compute(self, data: te.Tensor, scale: te.Tensor, zero_point: te.Tensor) -> te.Tensor:
        def element(*index: Any) -> tir.PrimExpr:
            steps = data[index].astype("int32") - _along(zero_point, index, self.axis)
            value = steps.astype("float32") * _along(scale, index, self.axis)
            if self.out_dtype == "float32":
                return value
            limit = float(np.finfo(self.out_dtype).max)
            return clamped(value, -limit, limit).astype(self.out_dtype)

        return te.compute(data.shape, element, name="dequantize")


@operator("qnn.requantize", Pattern.BROADCAST)
class QnnRequantize(Rescaling):
    """The same real numbers in another scale and zero point, saturated.

    It multiplies in fixed point, unless `compute_dtype` asks for floating point.
    """

    axis: int = -1
    rounding: str = "None"
    compute_dtype: str = "None"
    out_dtype: DType = ""

    @property
    def rounding_mode(self) -> str:
        return "UPWARD" if self.rounding == "None" else self.rounding

    @property
    def in_fixed_point(self) -> bool:
        return self.compute_dtype in ("None", "int64")

    def result_type(self, data: TensorType) -> TensorType:
        require_dtype(data, (*STORED, "int64"))
        require_choice(self.rounding, ("None", "UPWARD", "TONEAREST"), "rounding")
        require_choice(self.compute_dtype, ("None", "int64", "float32", "float64"), "compute_dtype")
        require_choice(self.out_dtype, STORED, "out_dtype")
        return TensorType(data.shape, self.out_dtype)

    def _require_input_quantization(
        self, data: TensorType, scale: TensorType, zero_point: TensorType
    ) -> None:
        require_quantization_along(data, self.axis, scale, zero_point, "input")

    def reference(self, data: Array, *quantization: Array) -> Array:
        parameters = conversion(quantization, self.axis, data.ndim)
        if self.in_fixed_point:
            return saturated(requantized(data, *parameters, self.rounding_mode), self.out_dtype)
        factors, zero_point, output_zero = (each.astype(self.compute_dtype) for each in parameters)
        exact = (data.astype(self.compute_dtype) - zero_point) * factors + output_zero
        if self.rounding_mode == "UPWARD":
            whole = np.floor(exact + 0.5)
        else:
            whole = np.copysign(np.floor(np.abs(exact) + 0.5), exact)
        return np.asarray(
            np.clip(np.float64(whole), *integer_range(self.out_dtype)), self.out_dtype
        )

    def compute(self, data: te.Tensor, *quantization: Array) -> te.Tensor:
        parameters = conversion(quantization, self.axis, len(data.shape))

        def element(*index: Any) -> tir.PrimExpr:
            if self.in_fixed_point:
                value = Rescaled(data, *parameters, self.rounding_mode)[index]
            else:
                value = self._in_floating_point(data[index], parameters, index)
            return saturate(value, self.out_dtype)

        return te.compute(data.shape, element, name="requantize")

    def _in_floating_point(
        self, value: tir.PrimExpr, parameters: tuple[Array, ...], index: Index
    ) -> tir.PrimExpr:
        factor, zero_point, output_zero = (
            parameter(each.astype(self.compute_dtype), index, "parameters") for each in parameters
        )
        exact = (value.astype(self.compute_dtype) - zero_point) * factor + output_zero
        if self.rounding_mode == "UPWARD":
            return tir.floor(exact + 0.5).astype("int32")
        return tir.if_then_else(exact < 0, exact - 0.5, exact + 0.5).astype("int32")
