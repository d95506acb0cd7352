"""Softmax, and the losses that compare its result with targets."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np

from cgen._base.dtypes import Array
from cgen._ir.loops import te, tir
from cgen._ir.ops.checks import (
    require,
    require_choice,
    require_float,
    require_integer,
    require_min_rank,
    require_rank,
    require_shape,
    same_dtype,
)
from cgen._ir.ops.nn.stages import clamped, guarded, reduced
from cgen._ir.ops.shapes import inserted, normalize_axis, replaced
from cgen._ir.ops.tensor.elementwise import Index, widened
from cgen._ir.relay.operator import Operator, Pattern, operator
from cgen._ir.relay.types import TensorType


class Normalized(Operator):
    """Exponentials along `axis`, taken below the maximum so that none overflows."""

    axis: int = -1

    def infer(self, data: TensorType) -> TensorType:
        require_float(data)
        normalize_axis(self.axis, data.rank)
        return data

    def _logarithms(self, data: Array) -> Array:
        wide = data.astype(np.float64)
        wide -= wide.max(self.axis, keepdims=True, initial=-np.inf)
        return np.asarray(wide - np.log(np.exp(wide).sum(self.axis, keepdims=True)))

    def _axes(self, data: te.Tensor) -> list[int]:
        return [self.axis % len(data.shape)]

    def _below_peak(self, data: te.Tensor) -> Callable[[Index], tir.PrimExpr]:
        peak = reduced(data.concrete_shape, self._axes(data), lambda at: data[at], te.max, "peak")
        return lambda index: widened(data[tuple(index)]) - widened(peak(index))


class ExactSoftmax(Normalized):
    def reference(self, data: Array) -> Array:
        return np.asarray(np.exp(self._logarithms(data))).astype(data.dtype)

    def compute(self, data: te.Tensor) -> te.Tensor:
        below = self._below_peak(data)
        powers = te.compute(data.shape, lambda *index: tir.exp(below(index)), name="powers")
        # One division serves a whole row. The sum is at least 1, so its reciprocal is safe.
        share = reduced(
            data.concrete_shape, self._axes(data), lambda at: powers[at], finish=lambda x: 1 / x
        )
        return te.compute(
            data.shape, lambda *at: (powers[at] * share(at)).astype(data.dtype), name="softmax"
        )


@operator("nn.softmax", Pattern.OUT_ELEMWISE_FUSABLE)
class Softmax(ExactSoftmax):
    """Exponentials that add up to one along an axis."""


@operator("nn.fast_softmax", Pattern.OUT_ELEMWISE_FUSABLE)
class FastSoftmax(ExactSoftmax):
    """The same as `nn.softmax`. TVM approximates it."""


@operator("nn.log_softmax", Pattern.OUT_ELEMWISE_FUSABLE)
class LogSoftmax(Normalized):
    """The logarithm of the softmax."""

    def reference(self, data: Array) -> Array:
        return self._logarithms(data).astype(data.dtype)

    def compute(self, data: te.Tensor) -> te.Tensor:
        below = self._below_peak(data)
        offset = reduced(
            data.concrete_shape, self._axes(data), lambda at: tir.exp(below(at)), finish=tir.log
        )
        return te.compute(
            data.shape,
            lambda *at: (below(at) - offset(at)).astype(data.dtype),
            name="log_softmax",
        )


class Entropy(Operator):
    """Minus the sum of targets times the logarithms of predictions, divided by the rows."""

    takes_logarithms: ClassVar[bool]

    def infer(self, predictions: TensorType, targets: TensorType) -> TensorType:
        require_float(predictions, "the predictions")
        require_rank(predictions, 2, "the predictions")
        require_shape(targets, predictions.shape, "the targets")
        return TensorType((), same_dtype(predictions, targets))

    def reference(self, predictions: Array, targets: Array) -> Array:
        wide = predictions.astype(np.float64)
        logarithms = wide if self.takes_logarithms else np.log(wide)
        return np.asarray(-np.vdot(logarithms, targets) / len(targets), predictions.dtype)

    def compute(self, predictions: te.Tensor, targets: te.Tensor) -> te.Tensor:
        def term(index: tuple[Any, ...]) -> tir.PrimExpr:
            value = widened(predictions[index])
            return (value if self.takes_logarithms else tir.log(value)) * widened(targets[index])

        total, rows = reduced(targets.concrete_shape, [0, 1], term), targets.concrete_shape[0]
        return te.compute((), lambda: (-total(()) / rows).astype(targets.dtype), name="entropy")


@operator("nn.cross_entropy", Pattern.OPAQUE)
class CrossEntropy(Entropy):
    """The mean cross entropy of rows of probabilities."""

    takes_logarithms = False


@operator("nn.cross_entropy_with_logits", Pattern.OPAQUE)
class CrossEntropyWithLogits(Entropy):
    """The mean cross entropy of rows of logarithms of probabilities."""

    takes_logarithms = True


@operator("nn.nll_loss", Pattern.OUT_ELEMWISE_FUSABLE)
class NllLoss(Operator):
    """The weighted negative log likelihood. A target that is no class counts as the nearest one."""

    reduction: str = "mean"
    ignore_index: int

    def infer(
        self, predictions: TensorType, targets: TensorType, weights: TensorType
    ) -> TensorType:
        require_choice(self.reduction, ("mean", "sum", "none"), "reduction")
        require_float(predictions, "the predictions")
        require_min_rank(predictions, 1, "the predictions")
        require_integer(targets, "the targets")
        class_axis = min(targets.rank, predictions.rank - 1, 1)
        require_shape(targets, replaced(predictions.shape, class_axis), "the targets")
        require_shape(weights, [predictions.shape[class_axis]], "the weights")
        require(predictions.shape[class_axis] != 0, "the predictions have no classes")
        shape = targets.shape if self.reduction == "none" else ()
        return TensorType(shape, same_dtype(predictions, weights))

    def reference(self, predictions: Array, targets: Array, weights: Array) -> Array:
        class_axis, targets = min(targets.ndim, 1), targets.astype(np.int64)
        classes = np.clip(targets, 0, len(weights) - 1)
        chosen = np.take_along_axis(predictions, np.expand_dims(classes, class_axis), class_axis)
        counted = targets != self.ignore_index
        shares = np.where(counted, weights[classes], 0).astype(np.float64)
        losses = np.where(counted, -chosen.squeeze(class_axis) * shares, 0)
        if self.reduction != "none":
            losses = losses.sum() / (shares.sum() if self.reduction == "mean" else 1)
        return np.asarray(losses, predictions.dtype)

    def compute(self, predictions: te.Tensor, targets: te.Tensor, weights: te.Tensor) -> te.Tensor:
        shape = targets.concrete_shape

        def weighted(index: tuple[Any, ...], loss: bool) -> tir.PrimExpr:
            target = targets[index].astype("int64")
            chosen = clamped(target, 0, weights.concrete_shape[0] - 1).astype("int32")
            value = widened(weights[chosen])
            if loss:
                value *= -widened(predictions[inserted(index, min(len(shape), 1), chosen)])
            return guarded([tir.NE(target, tir.const(self.ignore_index, "int64"))], value)

        if self.reduction == "none":
            return te.compute(
                shape, lambda *at: weighted(at, loss=True).astype(weights.dtype), name="nll_loss"
            )

        def total(loss: bool) -> tir.PrimExpr:
            return reduced(shape, range(len(shape)), lambda index: weighted(index, loss))(())

        result = total(loss=True) / total(loss=False) if self.reduction == "mean" else total(True)
        return te.compute((), lambda: result.astype(weights.dtype), name="nll_loss")
