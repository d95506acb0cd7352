"""The generated networks whose figures and C are pinned."""

import numpy as np

from cgen._ir.ops import tensor
from cgen._ir.relay.expr import apply
from tests.support import float_layers, layers


def _flat(x):
    return apply(tensor.Reshape(newshape=(1, -1)), x)


def separable():
    rng = np.random.default_rng(1)
    x = layers.conv2d(rng, (1, 40, 36, 3), 16, (3, 3), strides=(2, 2))
    for filters, stride in ((24, 1), (48, 2), (48, 1)):
        x = layers.conv2d(rng, layers.depthwise(rng, x, strides=(stride, stride)), filters)
    return layers.module_of(layers.dense(rng, layers.mean(rng, x), 5, relu=False))


def residual():
    rng = np.random.default_rng(2)
    x = layers.conv2d(rng, (1, 18, 14, 1), 20, (5, 3))
    inner = layers.conv2d(rng, layers.conv2d(rng, x, 20, (3, 3)), 20, (3, 3), relu=False)
    x = layers.max_pool(layers.add(rng, x, inner, relu=True), (2, 2), strides=(2, 2))
    return layers.module_of(layers.dense(rng, layers.dense(rng, _flat(x), 40), 7, relu=False))


def floating():
    rng = np.random.default_rng(3)
    x = float_layers.conv2d(rng, (1, 12, 10, 3), 8, (3, 3))
    x = float_layers.conv2d(rng, float_layers.depthwise(rng, x, strides=(2, 2)), 12)
    return layers.module_of(float_layers.dense(rng, _flat(x), 6))


def tiny():
    """Small enough that its C can be read in a review."""
    rng = np.random.default_rng(4)
    x = layers.conv2d(rng, (1, 4, 6, 4), 4, (3, 1))
    return layers.module_of(layers.max_pool(x, (2, 2), strides=(2, 2)))
