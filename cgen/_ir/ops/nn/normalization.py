"""Normalizations, as they act at inference."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from cgen._base import limits
from cgen._base.dtypes import Array, Shape
from cgen._ir.loops import te, tir
from cgen._ir.ops.checks import require, require_float, require_positive, require_products
from cgen._ir.ops.nn.activation import PerChannel
from cgen._ir.ops.nn.layout import along
from cgen._ir.ops.nn.stages import guarded, reduced
from cgen._ir.ops.nn.window import Slide, Window
from cgen._ir.ops.shapes import is_fixed, normalize_axes, normalize_axis, replaced
from cgen._ir.ops.tensor.elementwise import Index, map_elements, widened, working_dtype
from cgen._ir.relay.operator import Ints, Operator, Pattern, operator
from cgen._ir.relay.types import TensorType, TupleType, Type


class Affine(PerChannel):
    """A normalization that ends by multiplying by gamma if `scale`, and adding beta if `center`."""

    if TYPE_CHECKING:
        axis: int = 1
        epsilon: float = 0.0
        center: bool = True
        scale: bool = True

    def deduce(self, data: Type | None, *vectors: Type | None) -> Sequence[Type | None]:
        return self._deduced(self.axis, data, vectors)

    def _affine_array(self, normal: Array, gamma: Array, beta: Array) -> Array:
        if self.scale:
            normal = normal * along(gamma, self.axis, normal.ndim)
        if self.center:
            normal = normal + along(beta, self.axis, normal.ndim)
        return normal.astype(gamma.dtype)

    def _gain(self, variance: tir.PrimExpr) -> tir.PrimExpr:
        return 1 / tir.sqrt(variance + tir.const(self.epsilon, variance.dtype))

    def _affine(
        self,
        shape: Shape,
        normal: Callable[[tuple[Any, ...]], tir.PrimExpr],
        gamma: te.Tensor,
        beta: te.Tensor,
    ) -> te.Tensor:
        def element(*index: Any) -> tir.PrimExpr:
            value = normal(index)
            if self.scale:
                value *= widened(gamma[index[self.axis]])
            if self.center:
                value += widened(beta[index[self.axis]])
            return value.astype(gamma.dtype)

        return te.compute(shape, element, name="normalized")


class _AffineAttributes(Affine):
    axis: int = 1
    epsilon: float = 1e-5
    center: bool = True
    scale: bool = True


@operator("nn.batch_norm", Pattern.OUT_ELEMWISE_FUSABLE)
class BatchNorm(_AffineAttributes):
    """Normalize by a stored mean and variance. The result is a tuple that also returns these."""

    def infer(
        self,
        data: TensorType,
        gamma: TensorType,
        beta: TensorType,
        mean: TensorType,
        variance: TensorType,
    ) -> TupleType:
        require_float(data)
        self._checked(self.axis, data, gamma=gamma, beta=beta, mean=mean, variance=variance)
        return TupleType([data, mean, variance])

    def reference(
        self, data: Array, gamma: Array, beta: Array, mean: Array, variance: Array
    ) -> tuple[Array, Array, Array]:
        deviation = np.sqrt(along(variance, self.axis, data.ndim).astype(np.float64) + self.epsilon)
        normal = (data.astype(np.float64) - along(mean, self.axis, data.ndim)) / deviation
        return self._affine_array(normal, gamma, beta), mean, variance

    def compute(
        self,
        data: te.Tensor,
        gamma: te.Tensor,
        beta: te.Tensor,
        mean: te.Tensor,
        variance: te.Tensor,
    ) -> tuple[te.Tensor, te.Tensor, te.Tensor]:
        gain = map_elements(lambda value: self._gain(widened(value)), variance)

        def normal(index: tuple[Any, ...]) -> tir.PrimExpr:
            channel = index[self.axis]
            return (widened(data[index]) - widened(mean[channel])) * gain[channel]

        result = self._affine(data.concrete_shape, normal, gamma, beta)
        return result, mean, variance


class Standardization(Affine):
    """A normalization by the data's own mean and variance.

    The channel axis is seen as two, (group, channel of the group), and the statistics are taken
    over some axes of that view.
    """

    def _group_count(self, channels: int) -> int:
        return 1

    def _statistics_axes(self, axis: int, rank: int) -> Ints:
        """The axes to average over, where `axis` and `axis + 1` of `rank` hold the channels."""
        raise NotImplementedError

    def _view(self, shape: Shape) -> tuple[Shape, Ints]:
        axis, groups = self.axis % len(shape), self._group_count(shape[self.axis])
        view = replaced(shape, axis, groups, shape[axis] // groups)
        return view, self._statistics_axes(axis, len(view))

    def infer(self, data: TensorType, gamma: TensorType, beta: TensorType) -> TensorType:
        require_float(data)
        return self._checked(self.axis, data, gamma=gamma, beta=beta)

    def reference(self, data: Array, gamma: Array, beta: Array) -> Array:
        if data.size == 0:
            return data
        view, axes = self._view(data.shape)
        wide = data.astype(np.float64).reshape(view)
        deviation = np.sqrt(wide.var(axes, keepdims=True) + self.epsilon)
        normal = (wide - wide.mean(axes, keepdims=True)) / deviation
        return self._affine_array(normal.reshape(data.shape), gamma, beta)

    def compute(self, data: te.Tensor, gamma: te.Tensor, beta: te.Tensor) -> te.Tensor:
        view, axes = self._view(data.concrete_shape)
        axis, count = self.axis % len(data.shape), math.prod(view[each] for each in axes)
        members = max(view[axis + 1], 1)

        def value(at: Index) -> tir.PrimExpr:
            return widened(data[(*at[:axis], at[axis] * members + at[axis + 1], *at[axis + 2 :])])

        mean = reduced(view, axes, value, name="mean", finish=lambda total: total / count)

        def centered(at: Index) -> tir.PrimExpr:
            return value(at) - mean(at)

        gain = reduced(
            view,
            axes,
            lambda at: _square(centered(at)),
            name="gain",
            finish=lambda squares: self._gain(squares / count),
        )

        def normal(index: tuple[Any, ...]) -> tir.PrimExpr:
            at = replaced(index, axis, index[axis] // members, index[axis] % members)
            return centered(at) * gain(at)

        return self._affine(data.concrete_shape, normal, gamma, beta)


@operator("nn.layer_norm", Pattern.OPAQUE)
class LayerNorm(Standardization, _AffineAttributes):
    """Normalize along one axis."""

    axis: int = -1

    def _statistics_axes(self, axis: int, rank: int) -> Ints:
        return (axis + 1,)


@operator("nn.instance_norm", Pattern.OPAQUE)
class InstanceNorm(Standardization, _AffineAttributes):
    """Normalize each channel of each sample."""

    def _statistics_axes(self, axis: int, rank: int) -> Ints:
        return tuple(other for other in range(1, rank) if other not in (axis, axis + 1))


@operator("nn.group_norm", Pattern.OPAQUE)
class GroupNorm(Standardization):
    """Normalize each group of channels, together with all axes after them."""

    num_groups: int = 0
    axis: int = 1
    epsilon: float = 1e-5
    center: bool = True
    scale: bool = True

    def _group_count(self, channels: int) -> int:
        return self.num_groups

    def _statistics_axes(self, axis: int, rank: int) -> Ints:
        return tuple(range(axis + 1, rank))

    def infer(self, data: TensorType, gamma: TensorType, beta: TensorType) -> TensorType:
        require_positive(self.num_groups, "num_groups")
        channels = data.shape[normalize_axis(self.axis, data.rank)]
        require(
            not is_fixed(channels) or channels % self.num_groups == 0,
            f"{channels} channels do not divide into {self.num_groups} groups",
        )
        return super().infer(data, gamma, beta)


def _square(value: tir.PrimExpr) -> tir.PrimExpr:
    return widened(value) * widened(value)


@operator("nn.l2_normalize", Pattern.OPAQUE)
class L2Normalize(Operator):
    """`x / sqrt(max(sum of squares, eps))`, over all axes if `axis` is None."""

    eps: float
    axis: Ints | None

    def _axes(self, rank: int) -> Ints:
        return tuple(range(rank)) if self.axis is None else normalize_axes(self.axis, rank)

    def infer(self, data: TensorType) -> TensorType:
        require_float(data)
        self._axes(data.rank)
        return data

    def reference(self, data: Array) -> Array:
        squares = np.square(data, dtype=np.float64).sum(self._axes(data.ndim), keepdims=True)
        return np.asarray(data / np.sqrt(np.maximum(squares, self.eps)), data.dtype)

    def compute(self, data: te.Tensor) -> te.Tensor:
        axes = sorted(self._axes(len(data.shape)))
        least = tir.const(self.eps, working_dtype(data.dtype))
        length = reduced(
            data.concrete_shape,
            axes,
            lambda index: _square(data[index]),
            name="length",
            finish=lambda squares: tir.sqrt(tir.max(squares, least)),
        )
        return te.compute(
            data.shape,
            lambda *index: (widened(data[index]) / length(index)).astype(data.dtype),
            name="l2_normalize",
        )


@operator("nn.lrn", Pattern.OPAQUE)
class Lrn(Operator):
    """`x / (bias + alpha * mean of the squares of size neighbours) ** beta`."""

    size: int = 5
    axis: int = 1
    bias: float = 2.0
    alpha: float = 0.0001
    beta: float = 0.75

    @property
    def window(self) -> Window:
        return Window((Slide(self.size, before=self.size // 2, after=self.size // 2),))

    def infer(self, data: TensorType) -> TensorType:
        require_float(data)
        normalize_axis(self.axis, data.rank)
        require(self.size > 0 and self.size % 2, f"size must be positive and odd, not {self.size}")
        require(self.size < limits.TENSOR_BYTES, f"size must be below {limits.TENSOR_BYTES}")
        return data

    def reference(self, data: Array) -> Array:
        require_products(data.size * self.size)
        squares = self.window.views(np.square(data, dtype=np.float64), (self.axis % data.ndim,))
        return np.asarray(
            data / (self.bias + self.alpha * squares.mean(-1)) ** self.beta, data.dtype
        )

    def compute(self, data: te.Tensor) -> te.Tensor:
        def term(at: tuple[Any, ...]) -> tir.PrimExpr:
            index, tap = at[:-1], at[-1:]
            positions = self.window.positions([index[self.axis]], tap)
            unpadded = self.window.unpadded(positions, [data.concrete_shape[self.axis]])
            return guarded(unpadded, _square(data[replaced(index, self.axis, *positions)]))

        squares = reduced((*data.concrete_shape, self.size), [len(data.shape)], term)
        numbers = self.alpha / self.size, self.bias, self.beta
        factor, bias, beta = (tir.const(each, working_dtype(data.dtype)) for each in numbers)

        def element(*index: Any) -> tir.PrimExpr:
            divisor = tir.power(squares(index) * factor + bias, beta)
            return (widened(data[index]) / divisor).astype(data.dtype)

        return te.compute(data.shape, element, name="lrn")
