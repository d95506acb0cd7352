"""Inception v3, by Szegedy et al., 2015."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from cgen import relay
from cgen.relay import Expr, Function
from cgen.relay.op.tensor import concatenate
from cgen.relay.testing import layers
from cgen.relay.testing._parts import Workload, conv, images, network, norm_relu
from cgen.relay.testing.init import create_workload

__all__ = ["get_net", "get_workload"]

_ROW, _COLUMN = (1, 7), (7, 1)


class _Part(NamedTuple):
    channels: int
    kernel: tuple[int, int] = (1, 1)
    stride: int = 1
    padded: bool = True


def _halving(channels: int) -> _Part:
    return _Part(channels, (3, 3), stride=2, padded=False)


def _chain(net: Expr, name: str, *chain: _Part) -> Expr:
    """Convolutions one after another, named `name`, `name_1`, and so on."""
    for number, layer in enumerate(chain):
        own = f"{name}_{number}" if number else name
        net = _apply(net, own, layer)
    return net


def _apply(net: Expr, name: str, layer: _Part) -> Expr:
    padding = [size // 2 if layer.padded else 0 for size in layer.kernel]
    net = conv(
        net, f"{name}_conv1", layer.channels, layer.kernel, strides=layer.stride, padding=padding
    )
    return norm_relu(net, f"{name}_bn", epsilon=2e-5, scale=False)


def _halved(net: Expr) -> Expr:
    return relay.nn.max_pool2d(net, pool_size=3, strides=2)


def _projection(net: Expr, name: str, channels: int, average: bool = True) -> Expr:
    if average:
        pooled = relay.nn.avg_pool2d(net, pool_size=3, padding=1, count_include_pad=True)
    else:
        pooled = relay.nn.max_pool2d(net, pool_size=3, padding=1)
    return _apply(pooled, f"{name}_tower_2_conv", _Part(channels))


def _towers(net: Expr, name: str, *towers: Sequence[_Part]) -> list[Expr]:
    """Chains side by side, each of which has the name of its place. An empty one is left out."""
    suffixes = ("conv", "tower_conv", "tower_1_conv")
    return [
        _chain(net, f"{name}_{suffix}", *tower) for suffix, tower in zip(suffixes, towers) if tower
    ]


def _square_block(net: Expr, name: str, projected: int) -> Expr:
    wide = [_Part(48), _Part(64, (5, 5))]
    deep = [_Part(64), _Part(96, (3, 3)), _Part(96, (3, 3))]
    towers = _towers(net, name, [_Part(64)], wide, deep)
    return concatenate([*towers, _projection(net, name, projected)], axis=1)


def _factored_block(net: Expr, name: str, width: int) -> Expr:
    short = [_Part(width), _Part(width, _ROW), _Part(192, _COLUMN)]
    long = [
        *(_Part(width, kernel) for kernel in ((1, 1), _COLUMN, _ROW, _COLUMN)),
        _Part(192, _ROW),
    ]
    towers = _towers(net, name, [_Part(192)], short, long)
    return concatenate([*towers, _projection(net, name, 192)], axis=1)


def _forked_block(net: Expr, name: str, average: bool) -> Expr:
    deep = [_Part(448), _Part(384, (3, 3))]
    direct, *stems = _towers(net, name, [_Part(320)], [_Part(384)], deep)
    forks = [
        _apply(stem, f"{name}_{tower}_mixed_{fork}", _Part(384, kernel))
        for tower, stem in zip(("tower", "tower_1"), stems)
        for fork, kernel in (("conv", (1, 3)), ("conv_1", (3, 1)))
    ]
    return concatenate([direct, *forks, _projection(net, name, 192, average)], axis=1)


def _reduction(net: Expr, name: str, *towers: Sequence[_Part]) -> Expr:
    return concatenate([*_towers(net, name, *towers), _halved(net)], axis=1)


def get_net(batch_size: int, num_classes: int, image_shape: Sequence[int], dtype: str) -> Function:
    net = images(batch_size, image_shape, dtype)
    net = _chain(net, "conv", _halving(32), _Part(32, (3, 3), padded=False), _Part(64, (3, 3)))
    net = _apply(_halved(net), "conv_3", _Part(80))
    net = _halved(_apply(net, "conv_4", _Part(192, (3, 3), padded=False)))
    for name, projected in (("mixed", 32), ("mixed_1", 64), ("mixed_2", 64)):
        net = _square_block(net, name, projected)
    deep = [_Part(64), _Part(96, (3, 3)), _halving(96)]
    net = _reduction(net, "mixed_3", [_halving(384)], deep)
    for number, width in enumerate((128, 160, 160, 192), 4):
        net = _factored_block(net, f"mixed_{number}", width)
    deep = [_Part(192), _Part(192, _ROW), _Part(192, _COLUMN), _halving(192)]
    net = _reduction(net, "mixed_8", [], [_Part(192), _halving(320)], deep)
    net = _forked_block(_forked_block(net, "mixed_9", average=True), "mixed_10", average=False)
    net = relay.nn.batch_flatten(relay.nn.avg_pool2d(net, pool_size=8, count_include_pad=True))
    net = layers.dense_add_bias(net, bias=relay.var("fc2_bias"), units=num_classes, name="fc1")
    return network(relay.nn.softmax(net))


def get_workload(
    batch_size: int = 1,
    num_classes: int = 1000,
    image_shape: Sequence[int] = (3, 299, 299),
    dtype: str = "float32",
) -> Workload:
    return create_workload(get_net(batch_size, num_classes, image_shape, dtype))
