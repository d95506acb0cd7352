"""Explicit broadcasting, and the sums that undo it."""

from __future__ import annotations

import numpy as np

from cgen._base.dtypes import Array
from cgen._ir.loops import te
from cgen._ir.ops.checks import (
    attribute_shape,
    require_broadcast,
    require_integer,
    require_number,
    require_shape,
    same_dtype,
)
from cgen._ir.ops.tensor.elementwise import broadcast_load
from cgen._ir.ops.tensor.reduction import Sum
from cgen._ir.ops.tensor.reshape import reshaped
from cgen._ir.relay.operator import DType, Ints, Operator, Pattern, operator
from cgen._ir.relay.types import TensorType


@operator("broadcast_to", Pattern.BROADCAST)
class BroadcastTo(Operator):
    """As in TVM, the result has the data's type whatever `dtype` says."""

    shape: Ints
    dtype: DType = ""

    def infer(self, data: TensorType) -> TensorType:
        require_broadcast(data.shape, attribute_shape(self.shape))
        return TensorType(self.shape, data.dtype)

    def reference(self, data: Array) -> Array:
        return np.broadcast_to(data, self.shape).copy()

    def compute(self, data: te.Tensor) -> te.Tensor:
        return te.compute(self.shape, lambda *index: broadcast_load(data, index))


@operator("broadcast_to_like", Pattern.BROADCAST)
class BroadcastToLike(Operator):
    def infer(self, data: TensorType, like: TensorType) -> TensorType:
        require_broadcast(data.shape, like.shape)
        return TensorType(like.shape, same_dtype(data, like))

    def reference(self, data: Array, like: Array) -> Array:
        return BroadcastTo(shape=like.shape).reference(data)

    def compute(self, data: te.Tensor, like: te.Tensor) -> te.Tensor:
        return BroadcastTo(shape=like.concrete_shape).compute(data)


def _collapsing_sum(shape: Ints, collapsed: Ints) -> Sum | None:
    """The sum over the axes along which `collapsed` broadcasts to `shape`, if there are any."""
    padded = (1,) * (len(shape) - len(collapsed)) + collapsed
    axes = tuple(axis for axis, size in enumerate(shape) if size != padded[axis])
    return Sum(axis=axes) if axes else None


@operator("collapse_sum_to", Pattern.COMM_REDUCE)
class CollapseSumTo(Operator):
    """The second argument repeats `shape`."""

    shape: Ints
    dtype: DType = ""

    attrs_type_key = "relay.attrs.InitOpAttrs"

    def infer(self, data: TensorType, shape: TensorType) -> TensorType:
        require_number(data)
        require_integer(shape, "the shape")
        require_shape(shape, [len(self.shape)], "the shape")
        require_broadcast(attribute_shape(self.shape), data.shape)
        return TensorType(self.shape, data.dtype)

    def reference(self, data: Array, shape: Array) -> Array:
        total = _collapsing_sum(data.shape, self.shape)
        return (total.reference(data) if total else data).reshape(self.shape)

    def compute(self, data: te.Tensor, shape: te.Tensor) -> te.Tensor:
        total = _collapsing_sum(data.concrete_shape, self.shape)
        return reshaped(total.compute(data) if total else data, self.shape)


@operator("collapse_sum_like", Pattern.COMM_REDUCE)
class CollapseSumLike(Operator):
    def infer(self, data: TensorType, like: TensorType) -> TensorType:
        require_number(data)
        require_broadcast(like.shape, data.shape)
        return TensorType(like.shape, same_dtype(data, like))

    def reference(self, data: Array, like: Array) -> Array:
        return CollapseSumTo(shape=like.shape).reference(data, like)

    def compute(self, data: te.Tensor, like: te.Tensor) -> te.Tensor:
        return CollapseSumTo(shape=like.concrete_shape).compute(data, like)
