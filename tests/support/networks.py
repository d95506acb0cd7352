"""Seeded random int8 networks, with branches, residuals, strides, dilation and odd sizes."""

import numpy as np

from cgen._ir.ops import tensor
from cgen._ir.ops.integer.arithmetic import split_factor
from cgen._ir.relay.expr import Tuple, apply
from tests.support import layers


def random_network(seed, blocks=5):
    rng = np.random.default_rng(seed)
    height, width = (int(size) for size in rng.integers(1, 18, 2))
    x = layers.operand((1, height + 3, width, int(rng.choice([1, 3, 4, 8]))))
    results = []
    for _ in range(blocks):
        x = _BLOCKS[rng.integers(len(_BLOCKS))](rng, x)
        # A random table spreads values out again, so that an error anywhere reaches the outputs.
        if rng.random() < 0.5:
            x = layers.lookup(rng, x)
        if rng.random() < 0.08:
            results.append(x)
    return layers.module_of(*results, _ENDINGS[rng.integers(len(_ENDINGS))](rng, x))


def _channels(rng):
    return int(rng.choice([1, 3, 4, 6, 8, 12, 16, 17]))


def _window(rng, strided=True):
    strides = tuple(map(int, rng.choice([1, 1, 1, 2, 3], 2))) if strided else (1, 1)
    return {
        "size": tuple(map(int, rng.choice([1, 2, 3, 3, 5], 2))),
        "strides": strides,
        "dilation": tuple(map(int, rng.choice([1, 1, 1, 2], 2))),
        "relu": bool(rng.integers(2)),
    }


def _conv(rng, x):
    return layers.conv2d(rng, x, _channels(rng), **_window(rng))


def _separable(rng, x):
    return layers.conv2d(rng, layers.depthwise(rng, x, **_window(rng)), _channels(rng))


def _inverted_residual(rng, x):
    channels = x.tensor_type.shape[3]
    wide = layers.depthwise(rng, layers.conv2d(rng, x, 3 * channels), **_window(rng, strided=False))
    return layers.add(rng, x, layers.conv2d(rng, wide, channels, relu=False))


def _strided_residual(rng, x):
    filters = _channels(rng)
    main = layers.conv2d(rng, x, filters, (3, 3), strides=(2, 2))
    shortcut = layers.conv2d(rng, x, filters, strides=(2, 2), relu=False)
    return layers.add(rng, layers.conv2d(rng, main, filters, (3, 3), relu=False), shortcut, True)


def _branches(rng, x):
    axis, filters = int(rng.choice([1, 3])), _channels(rng)
    arms = [layers.conv2d(rng, x, filters, **_window(rng, strided=False)) for _ in range(2)]
    return apply(tensor.Concatenate(axis=axis), Tuple(arms))


def _pool(rng, x):
    strides = tuple(map(int, rng.integers(1, 3, 2)))
    padding = layers.same_padding(x.tensor_type.shape[1:3], (3, 2), strides)
    pool = layers.max_pool if rng.integers(2) else layers.average_pool
    return pool(x, (3, 2), strides=strides, padding=padding)


def _gate(rng, x):
    return layers.multiply(rng, x, layers.lookup(rng, x))


def _crop(rng, x):
    height = x.tensor_type.shape[1]
    rows = {"begin": (height // 3,), "end": (height,), "strides": (1,), "axes": (1,)}
    return apply(tensor.Negative(), apply(tensor.StridedSlice(**rows), x))


def _classifier(rng, x):
    _, height, width, _ = x.tensor_type.shape
    multiplier, shift = split_factor(0.3 / (height * width) ** 0.5)
    fields = {"input_zero_point": 0, "multiplier": multiplier, "shift": shift}
    return layers.dense(rng, layers.mean(rng, layers.lookup(rng, x), **fields), 5, relu=False)


def _flattened(rng, x):
    return layers.dense(rng, apply(tensor.Reshape(newshape=(1, -1)), x), 7, relu=False)


_BLOCKS = (_conv, _separable, _inverted_residual, _strided_residual, _branches, _pool, _gate, _crop)
_ENDINGS = (_classifier, _flattened, lambda rng, x: x)
