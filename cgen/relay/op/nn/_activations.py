"""Builders for activations, normalizations and losses."""

from __future__ import annotations

from collections.abc import Sequence

from cgen._ir.ops import nn
from cgen._ir.relay.expr import Call, Expr, TupleWrapper
from cgen.relay.op._arguments import called

__all__ = [
    "batch_norm",
    "bias_add",
    "cross_entropy",
    "cross_entropy_with_logits",
    "dropout",
    "dropout_raw",
    "fast_softmax",
    "group_norm",
    "instance_norm",
    "l2_normalize",
    "layer_norm",
    "leaky_relu",
    "log_softmax",
    "lrn",
    "nll_loss",
    "prelu",
    "relu",
    "softmax",
]


def bias_add(data: Expr, bias: Expr, axis: int = 1) -> Call:
    """Add a vector along one axis."""
    return called(nn.BiasAdd, locals())


def relu(data: Expr) -> Call:
    """Replace negative elements by zero."""
    return called(nn.Relu, locals())


def leaky_relu(data: Expr, alpha: float = 0.01) -> Call:
    """Multiply negative elements by `alpha`, which is first converted to the data's type."""
    return called(nn.LeakyRelu, locals())


def prelu(data: Expr, alpha: Expr, axis: int = 1) -> Call:
    """Multiply negative elements by their channel's slope."""
    return called(nn.Prelu, locals())


def dropout(data: Expr, rate: float = 0.5) -> Expr:
    """The data, unchanged: nothing is dropped at inference."""
    return TupleWrapper(dropout_raw(data, rate), 2)[0]


def dropout_raw(data: Expr, rate: float = 0.5) -> Call:
    """The tuple of the data and its mask."""
    return called(nn.Dropout, locals())


def softmax(data: Expr, axis: int = -1) -> Call:
    """Exponentials that add up to one along an axis."""
    return called(nn.Softmax, locals())


def fast_softmax(data: Expr, axis: int = -1) -> Call:
    """The same as `nn.softmax`. TVM approximates it."""
    return called(nn.FastSoftmax, locals())


def log_softmax(data: Expr, axis: int = -1) -> Call:
    """The logarithm of the softmax."""
    return called(nn.LogSoftmax, locals())


def batch_norm(
    data: Expr,
    gamma: Expr,
    beta: Expr,
    moving_mean: Expr,
    moving_var: Expr,
    axis: int = 1,
    epsilon: float = 1e-05,
    center: bool = True,
    scale: bool = True,
) -> TupleWrapper:
    """Normalize by a stored mean and variance. The result is a tuple that also returns these."""
    return TupleWrapper(called(nn.BatchNorm, locals()), 3)


def layer_norm(
    data: Expr,
    gamma: Expr,
    beta: Expr,
    axis: int = -1,
    epsilon: float = 1e-05,
    center: bool = True,
    scale: bool = True,
) -> Call:
    """Normalize along one axis."""
    return called(nn.LayerNorm, locals())


def instance_norm(
    data: Expr,
    gamma: Expr,
    beta: Expr,
    axis: int = 1,
    epsilon: float = 1e-05,
    center: bool = True,
    scale: bool = True,
) -> Call:
    """Normalize each channel of each sample."""
    return called(nn.InstanceNorm, locals())


def group_norm(
    data: Expr,
    gamma: Expr,
    beta: Expr,
    num_groups: int,
    axis: int = 1,
    epsilon: float = 1e-05,
    center: bool = True,
    scale: bool = True,
) -> Call:
    """Normalize each group of channels, together with all axes after them."""
    return called(nn.GroupNorm, locals())


def l2_normalize(data: Expr, eps: float, axis: Sequence[int] | None = None) -> Call:
    """`x / sqrt(max(sum of squares, eps))`, over all axes if `axis` is None."""
    return called(nn.L2Normalize, locals())


def lrn(
    data: Expr,
    size: int = 5,
    axis: int = 1,
    bias: float = 2,
    alpha: float = 1e-05,
    beta: float = 0.75,
) -> Call:
    """`x / (bias + alpha * mean of the squares of size neighbours) ** beta`."""
    return called(nn.Lrn, locals())


def cross_entropy(predictions: Expr, targets: Expr) -> Call:
    """The mean cross entropy of rows of probabilities."""
    return called(nn.CrossEntropy, locals())


def cross_entropy_with_logits(predictions: Expr, targets: Expr) -> Call:
    """The mean cross entropy of rows of logarithms of probabilities."""
    return called(nn.CrossEntropyWithLogits, locals())


def nll_loss(
    predictions: Expr,
    targets: Expr,
    weights: Expr,
    reduction: str = "mean",
    ignore_index: int = -100,
) -> Call:
    """The weighted negative log likelihood. A target that is no class counts as the nearest one."""
    return called(nn.NllLoss, locals())
