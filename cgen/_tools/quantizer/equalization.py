"""Scales up the weak channels between two layers, so that one grid suits all channels.

The first layer's filters and bias take a gain for each channel, and the second layer's weights its
inverse. ReLUs, pools and reshapes between them commute with that. So does an upper clamp, as far as
the samples show: no channel is raised beyond the strongest.
"""

from __future__ import annotations

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from cgen._base.dtypes import Array
from cgen._ir.ops import nn, tensor
from cgen._ir.relay.expr import Call, Constant, Expr, Tuple
from cgen._ir.relay.module import IRModule
from cgen._ir.relay.traversal import post_order, users_of
from cgen._lowering.passes.algebra import CLAMPS, clamp_bounds
from cgen._lowering.passes.building import altered, call_of, operator_of, rank_of, shape_of
from cgen._tools.quantizer.filters import has_filters, matrices, weights_of
from cgen._tools.quantizer.preparation import rebuilt
from cgen._tools.quantizer.simulation import Samples, run_through, simulate

# A channel gains this power of the ratio by which it is weaker than the strongest. Its weights in
# the next layer lose as much, unless that is depthwise and so has a scale for each channel.
_POWER, _DEPTHWISE_POWER = 0.5, 0.75
# A channel that is nearly silent on the samples may not stay so.
_LARGEST_RATIO = 32.0


class _Link(NamedTuple):
    producer: Expr
    bias: Expr | None
    # The producer's result after its bias and its clamp.
    result: Expr
    consumers: list[Expr]


def equalized(module: IRModule, samples: Samples) -> IRModule:
    links = _links(module)
    if not links:
        return module
    peaks: dict[Expr, Array] = {link.result: np.zeros(1, np.float32) for link in links}

    def watch(node: Expr, value: Array) -> Array:
        peaks[node] = np.maximum(peaks[node], abs(value).reshape(-1, value.shape[-1]).max(axis=0))
        return value

    run_through(simulate(module, samples, peaks, watch))
    # What multiplies the constant of a layer or of a bias.
    factors: dict[Expr, Array] = defaultdict(lambda: np.ones((), np.float32))
    for link in links:
        gains = _gains(link, peaks[link.result])
        rank = rank_of(weights_of(link.producer))
        factors[link.producer] = factors[link.producer] * gains.reshape(-1, *[1] * (rank - 1))
        if link.bias:
            factors[link.bias] = gains
        for layer in link.consumers:
            factors[layer] = factors[layer] / _for_each_weight(layer, gains)

    def scaled(old: Expr, new: Expr) -> Expr:
        if old not in factors or not isinstance(new, Call):
            return new
        return altered(new, new.args[0], weights_of(old).array * factors[old])

    return rebuilt(module, scaled)


def _gains(link: _Link, peaks: Array) -> Array:
    is_live = (peaks > 0) & np.isfinite(peaks).all()
    ratios = np.divide(peaks.max(), peaks, out=np.ones_like(peaks), where=is_live)
    is_depthwise = all(shape_of(weights_of(layer))[1] == 1 for layer in link.consumers)
    return np.asarray(
        ratios.clip(1, _LARGEST_RATIO) ** (_DEPTHWISE_POWER if is_depthwise else _POWER)
    )


def _for_each_weight(layer: Expr, gains: Array) -> Array:
    """The gain of the channel that each weight reads. A flattened image repeats its channels."""
    (groups, filters, _), shape = matrices(layer).shape, shape_of(weights_of(layer))
    inputs = np.resize(gains, (groups, shape[1])).repeat(filters, axis=0)
    return inputs.reshape(*shape[:2], *[1] * (len(shape) - 2))


def _links(module: IRModule) -> list[_Link]:
    whole = Tuple(module.relay_functions().values())
    users = users_of(whole)
    links = (_link(node, users) for node in post_order(whole) if has_filters(node))
    return [link for link in links if link]


def _link(producer: Expr, users: dict[Expr, list[Expr]]) -> _Link | None:
    channels, result, bias = shape_of(producer)[-1], producer, None
    if len(users[result]) == 1 and _is_bias(users[result][0], channels):
        result = bias = users[result][0]
    if len(users[result]) == 1 and (clamp := call_of(users[result][0], *CLAMPS)):
        low, high = clamp_bounds(clamp)
        if low != 0 or high <= 0:
            return None
        result = clamp
    consumers, pending = [], list(users[result])
    while pending:
        node = pending.pop()
        if has_filters(node):
            consumers.append(node)
        elif _keeps_channels(node, channels):
            pending += users[node]
        else:
            return None
    # Layers that share their weights are the steps of one recurrent layer.
    is_own = all(len(users[weights_of(layer)]) == 1 for layer in (producer, *consumers))
    return _Link(producer, bias, result, consumers) if is_own else None


def _is_bias(node: Expr, channels: int) -> bool:
    total = call_of(node, tensor.Add)
    bias = total and total.args[1]
    return (
        isinstance(bias, Constant)
        and bias.array.size == shape_of(node)[-1] == channels
        and bias.array.shape[-1:] == (channels,)
    )


def _keeps_channels(node: Expr, channels: int) -> bool:
    """Whether each element keeps its channel, which is its position modulo their number."""
    op = operator_of(node)
    if isinstance(op, nn.MaxPool2D | nn.AvgPool2D):
        return op.layout == "NHWC"
    if isinstance(op, tensor.Mean | tensor.Sum | tensor.Max):
        rank = rank_of(node.children()[0])
        return rank - 1 not in op.reduced_axes(rank)
    return (
        isinstance(op, tensor.Reshape) and rank_of(node) > 0 and shape_of(node)[-1] % channels == 0
    )
