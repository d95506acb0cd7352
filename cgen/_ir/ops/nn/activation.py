"""Rectifiers, bias and dropout: operators that take each element by itself."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from cgen._base.dtypes import Array
from cgen._ir.loops import te, tir
from cgen._ir.ops.checks import require_number, require_shape, same_dtype
from cgen._ir.ops.nn.layout import along
from cgen._ir.ops.nn.stages import number_as
from cgen._ir.ops.shapes import normalize_axis
from cgen._ir.ops.tensor.elementwise import map_elements
from cgen._ir.relay.operator import Operator, Pattern, operator
from cgen._ir.relay.types import TensorType, TupleType, Type


class PerChannel(Operator):
    """An operator whose arguments after the first have one value for each position on `axis`."""

    def _vector_type(self, data: TensorType, axis: int) -> TensorType:
        return TensorType([data.shape[normalize_axis(axis, data.rank)]], data.dtype)

    def _deduced(
        self, axis: int, data: Type | None, vectors: Sequence[Type | None]
    ) -> Sequence[Type | None]:
        if not isinstance(data, TensorType):
            return data, *vectors
        return data, *(vector or self._vector_type(data, axis) for vector in vectors)

    def _checked(self, axis: int, data: TensorType, **vectors: TensorType) -> TensorType:
        require_number(data)
        for name, vector in vectors.items():
            require_shape(vector, self._vector_type(data, axis).shape, f"{name} along axis {axis}")
            same_dtype(data, vector)
        return data


@operator("nn.bias_add", Pattern.BROADCAST)
class BiasAdd(PerChannel):
    """Add a vector along one axis."""

    axis: int = 1

    def deduce(self, data: Type | None, bias: Type | None) -> Sequence[Type | None]:
        return self._deduced(self.axis, data, [bias])

    def infer(self, data: TensorType, bias: TensorType) -> TensorType:
        return self._checked(self.axis, data, bias=bias)

    def reference(self, data: Array, bias: Array) -> Array:
        return np.asarray(data + along(bias, self.axis, data.ndim))

    def compute(self, data: te.Tensor, bias: te.Tensor) -> te.Tensor:
        return te.compute(
            data.shape, lambda *index: data[index] + bias[index[self.axis]], name="bias_add"
        )


@operator("nn.relu", Pattern.ELEMWISE)
class Relu(Operator):
    """Replace negative elements by zero."""

    def infer(self, data: TensorType) -> TensorType:
        require_number(data)
        return data

    def reference(self, data: Array) -> Array:
        return np.asarray(np.maximum(data, 0))

    def compute(self, data: te.Tensor) -> te.Tensor:
        zero = tir.const(0, data.dtype)
        return map_elements(lambda value: tir.max(value, zero), data)


def _leaky(value: tir.PrimExpr, slope: tir.PrimExpr) -> tir.PrimExpr:
    return tir.if_then_else(value > 0, value, value * slope)


@operator("nn.leaky_relu", Pattern.ELEMWISE)
class LeakyRelu(Operator):
    """Multiply negative elements by `alpha`, which is first converted to the data's type."""

    alpha: float = 0.25

    def infer(self, data: TensorType) -> TensorType:
        require_number(data)
        return data

    def reference(self, data: Array) -> Array:
        return np.where(data > 0, data, data * number_as(self.alpha, data.dtype.name))

    def compute(self, data: te.Tensor) -> te.Tensor:
        slope = tir.const(number_as(self.alpha, data.dtype).item(), data.dtype)
        return map_elements(lambda value: _leaky(value, slope), data)


@operator("nn.prelu", Pattern.BROADCAST)
class Prelu(PerChannel):
    """Multiply negative elements by their channel's slope."""

    axis: int = 1

    def deduce(self, data: Type | None, alpha: Type | None) -> Sequence[Type | None]:
        return self._deduced(self.axis, data, [alpha])

    def infer(self, data: TensorType, alpha: TensorType) -> TensorType:
        return self._checked(self.axis, data, alpha=alpha)

    def reference(self, data: Array, alpha: Array) -> Array:
        return np.where(data > 0, data, data * along(alpha, self.axis, data.ndim))

    def compute(self, data: te.Tensor, alpha: te.Tensor) -> te.Tensor:
        def element(*index: Any) -> tir.PrimExpr:
            return _leaky(data[index], alpha[index[self.axis]])

        return te.compute(data.shape, element, name="prelu")


@operator("nn.dropout", Pattern.OPAQUE)
class Dropout(Operator):
    """At inference nothing is dropped: the data, and a mask of ones."""

    rate: float = 0.5

    def infer(self, data: TensorType) -> TupleType:
        return TupleType([data, data])

    def reference(self, data: Array) -> tuple[Array, Array]:
        return data, np.ones_like(data)

    def compute(self, data: te.Tensor) -> tuple[te.Tensor, te.Tensor]:
        return data, map_elements(lambda _: tir.const(1, data.dtype), data)
