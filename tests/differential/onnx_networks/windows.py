"""Layers that slide over, or resample, the axes after the channels."""

import math

import numpy as np

from tests.differential.onnx_networks.network import layer


def _window(n, x):
    lengths = n.shape(x)[2:]
    gaps = n.ints(1, n.pick(1, 1, 2), n.rank)
    size = [n.int(1, min(-(-length // gap), 4)) for length, gap in zip(lengths, gaps)]
    fields = {"kernel_shape": size, "strides": n.ints(1, n.int(1, 3), n.rank), "dilations": gaps}
    is_plain = max(gaps) == 1 and min(np.subtract(size, fields["strides"])) >= 0
    if is_plain and n.int(0, 2) == 0:
        return fields | {"auto_pad": n.pick("SAME_UPPER", "SAME_LOWER", "VALID")}
    return fields | {"pads": [n.int(0, taps - 1) for taps in size * 2]}


@layer(14)
def conv(n, x):
    channels, fields = n.shape(x)[1], _window(n, x)
    groups = n.pick(1, 1, 1, channels, channels, math.gcd(channels, 2))
    filters = groups * (n.channels() if groups == 1 else n.pick(1, 1, 2))
    shape = (filters, channels // groups, *fields["kernel_shape"])
    weights, bias = n.weights_and_bias(shape, 0, math.prod(shape[1:]))
    y = n.Conv(x, weights, n.pick(bias, bias, None), group=groups, **fields)
    if n.stored is None and n.int(0, 1):
        y = n.BatchNormalization(y, *n.rng.uniform(0.5, 1.5, (4, filters)))
    return n.pick(lambda y: y, n.Relu, lambda y: n.Clip(y, 0.0, 1.5))(y)


@layer(3)
def transposed(n, x):
    channels, size, strides = n.shape(x)[1], n.ints(2, 3, n.rank), n.ints(1, 2, n.rank)
    groups = n.pick(1, 1, math.gcd(channels, 2))
    parameters = n.weights_and_bias((channels, n.int(1, 3), *size), 1, 2 * channels, groups)
    fields = n.pick(
        {"pads": n.ints(0, 1, n.rank) + [0] * n.rank, "dilations": n.ints(1, 2, n.rank)},
        {"pads": [0] * n.rank + n.ints(0, 1, n.rank)},
        {"output_padding": [n.int(0, stride - 1) for stride in strides]},
        {"auto_pad": n.pick("SAME_UPPER", "SAME_LOWER")},
    )
    return n.ConvTranspose(x, *parameters, strides=strides, group=groups, **fields)


@layer(6)
def pool(n, x):
    fields = _window(n, x)
    if "pads" in fields:
        fields["ceil_mode"] = n.pick(0, 0, 1)
    if n.int(0, 1):
        return n.MaxPool(x, **fields)
    return n.AveragePool(x, count_include_pad=n.int(0, 1), **fields)


def global_pool(n, x):
    return n.pick(n.GlobalAveragePool, n.GlobalAveragePool, n.GlobalMaxPool)(x)


@layer(4)
def resize(n, x):
    shape = n.shape(x)
    fields = {
        "mode": n.pick("nearest", "linear"),
        "nearest_mode": n.pick("round_prefer_floor", "round_prefer_ceil", "floor", "ceil"),
        "coordinate_transformation_mode": n.pick(
            "half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric"
        ),
    }
    if n.int(0, 1):
        return n.Resize(x, None, np.float32([1, 1, *n.ints(1, 2, n.rank)]), **fields)
    return n.Resize(x, None, None, [*shape[:2], *n.ints(1, 9, n.rank)], **fields)
