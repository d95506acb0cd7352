"""Quantized functions of one element: `quantize(f(dequantize(x)))`, in float32.

The compiled code looks the result up in a table of every input. Where the function has no value,
as for the root of a negative number, the result is the type's highest, as TVM's clamp makes it.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from cgen._base.dtypes import Array, integer_range
from cgen._ir.loops import te
from cgen._ir.ops.checks import require_dtype
from cgen._ir.ops.integer.output import BYTES
from cgen._ir.ops.qnn.arithmetic import dequantized, quantized
from cgen._ir.ops.qnn.parameters import Rescaling
from cgen._ir.relay.operator import Pattern, operator
from cgen._ir.relay.types import TensorType


class Tabulated(Rescaling):
    def function(self, x: Array) -> Any:
        raise NotImplementedError

    def result_type(self, data: TensorType) -> TensorType:
        require_dtype(data, (*BYTES, "int16", "uint16"))
        return data

    def reference(self, data: Array, *quantization: Array) -> Array:
        scale, zero_point, output_scale, output_zero = (each.reshape(()) for each in quantization)
        with np.errstate(all="ignore"):
            real = np.asarray(self.function(dequantized(data, scale, zero_point)), np.float32)
        real = np.where(np.isnan(real), np.float32(np.inf), real)
        return quantized(real, output_scale, output_zero, data.dtype.name)

    def table(self, dtype: str, *quantization: Array) -> Array:
        """The result for each value of `dtype`, from the lowest to the highest."""
        low, high = integer_range(dtype)
        return self.reference(np.arange(low, high + 1).astype(dtype), *quantization)

    def compute(self, data: te.Tensor, *quantization: Array) -> te.Tensor:
        table = te.constant(self.table(data.dtype, *quantization))
        low, _ = integer_range(data.dtype)
        return te.compute(
            data.shape, lambda *index: table[data[index].astype("int32") - low], name="lookup"
        )


@operator("qnn.abs", Pattern.ELEMWISE)
class QnnAbs(Tabulated):
    """The magnitude of quantized values."""

    def function(self, x: Array) -> Any:
        return np.abs(x)


@operator("qnn.erf", Pattern.ELEMWISE)
class QnnErf(Tabulated):
    """The error function of quantized values."""

    def function(self, x: Array) -> Any:
        return np.vectorize(math.erf, otypes=[np.float32])(x)


@operator("qnn.exp", Pattern.ELEMWISE)
class QnnExp(Tabulated):
    """The exponential of quantized values."""

    def function(self, x: Array) -> Any:
        return np.exp(x)


@operator("qnn.hardswish", Pattern.ELEMWISE)
class QnnHardswish(Tabulated):
    """`x * relu6(x + 3) / 6` of quantized values."""

    def function(self, x: Array) -> Any:
        return x * np.clip(x + 3, 0, 6) / 6


@operator("qnn.log", Pattern.ELEMWISE)
class QnnLog(Tabulated):
    """The natural logarithm of quantized values."""

    def function(self, x: Array) -> Any:
        return np.log(x)


@operator("qnn.rsqrt", Pattern.ELEMWISE)
class QnnRsqrt(Tabulated):
    """One over the square root of quantized values."""

    def function(self, x: Array) -> Any:
        return 1 / np.sqrt(x)


@operator("qnn.sigmoid", Pattern.ELEMWISE)
class QnnSigmoid(Tabulated):
    """The logistic function of quantized values."""

    def function(self, x: Array) -> Any:
        return 1 / (1 + np.exp(-x))


@operator("qnn.sqrt", Pattern.ELEMWISE)
class QnnSqrt(Tabulated):
    """The square root of quantized values."""

    def function(self, x: Array) -> Any:
        return np.sqrt(x)


@operator("qnn.tanh", Pattern.ELEMWISE)
class QnnTanh(Tabulated):
    """The hyperbolic tangent of quantized values."""

    def function(self, x: Array) -> Any:
        return np.tanh(x)
