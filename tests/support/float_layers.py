"""Random float32 layers as typed Relay calls, in the manner of `tests.support.layers`."""

import math

import numpy as np

from cgen._ir.ops import nn, tensor
from cgen._ir.relay.expr import Constant, apply
from tests.support.layers import operand, same_padding

RELU, RELU6, UNBOUNDED = (0, math.inf), (0, 6), (-math.inf, math.inf)


def _weights(rng, shape, hybrid):
    spread = 1 / math.sqrt(math.prod(shape[1:]))
    if not hybrid:
        return Constant(rng.normal(0, spread, shape).astype("float32"))
    stored = Constant(rng.integers(-128, 128, shape).astype("int8"))
    scales = rng.uniform(0.5, 2, (shape[0], *[1] * (len(shape) - 1))) * spread / 64
    widened = apply(tensor.Cast(dtype="float32"), stored)
    return apply(tensor.Multiply(), widened, Constant(scales.astype("float32")))


def clamped(value, bounds):
    if bounds == UNBOUNDED:
        return value
    clip = tensor.Clip(a_min=float(bounds[0]), a_max=float(bounds[1]))
    return apply(nn.Relu() if bounds == RELU else clip, value)


def _activated(rng, sums, bounds):
    bias = Constant(rng.normal(size=sums.tensor_type.shape[-1]).astype("float32"))
    return clamped(apply(tensor.Add(), sums, bias), bounds)


def conv2d(rng, source, filters, size=(1, 1), padding="same", bounds=RELU, hybrid=False, **fields):
    """`padding` is "same", or (top, left, bottom, right). Hybrid weights are int8, with scales."""
    x = operand(source, "float32")
    _, height, width, channels = x.tensor_type.shape
    if padding == "same":
        steps = (fields.get(name, (1, 1)) for name in ("strides", "dilation"))
        padding = same_padding((height, width), size, *steps)
    weights = _weights(rng, (filters, *size, channels // fields.get("groups", 1)), hybrid)
    layouts = {"data_layout": "NHWC", "kernel_layout": "OHWI"}
    conv = nn.Conv2D(padding=padding, channels=filters, kernel_size=size, **layouts, **fields)
    return _activated(rng, apply(conv, x, weights), bounds)


def depthwise(rng, source, size=(3, 3), depth_multiplier=1, **fields):
    x = operand(source, "float32")
    channels = x.tensor_type.shape[3]
    return conv2d(rng, x, channels * depth_multiplier, size, groups=channels, **fields)


def dense(rng, source, filters, bounds=RELU, hybrid=False):
    x = operand(source, "float32")
    weights = _weights(rng, (filters, x.tensor_type.shape[-1]), hybrid)
    return _activated(rng, apply(nn.Dense(units=filters), x, weights), bounds)


def matmul(first, second):
    return apply(nn.BatchMatmul(), operand(first, "float32"), operand(second, "float32"))


def average_pool(source, size, **fields):
    return apply(nn.AvgPool2D(pool_size=size, layout="NHWC", **fields), operand(source, "float32"))


def random_geometry(rng):
    """The input's shape, the filters and the other fields of a convolution of any kind."""

    def pair(most):
        return tuple(int(each) for each in rng.integers(1, most + 1, 2))

    size, strides, dilation = pair(4), pair(2), pair(2) if rng.random() < 0.3 else (1, 1)
    padding = tuple(int(each) for each in rng.integers(0, 4, 4))
    height, width = (
        (taps - 1) * step + int(rng.integers(1, most))
        for taps, step, most in zip(size, dilation, (4, 16))
    )
    kinds = [
        (1, 19, 19),
        (1, 4, 34),
        (int(rng.integers(2, 4)), 6, 7),
        (int(rng.integers(2, 20)), 1, 1),
    ]
    groups, *limits = kinds[rng.integers(len(kinds))]
    depth, filters = (int(rng.integers(1, most + 1)) for most in limits)
    fields = {"size": size, "strides": strides, "dilation": dilation, "padding": padding}
    return (1, height, width, groups * depth), groups * filters, {**fields, "groups": groups}


def random_conv2d(rng):
    shape, filters, fields = random_geometry(rng)
    bounds = [RELU, RELU6, UNBOUNDED, (-0.5, 0.75)][rng.integers(4)]
    return conv2d(rng, shape, filters, bounds=bounds, hybrid=rng.random() < 0.4, **fields)


def edge_cases(rng):
    """Layers at the limits of tiles, offsets and borders."""
    return [
        conv2d(rng, (1, 2, 13, 16), 16, (3, 3)),
        conv2d(rng, (1, 4, 9, 3), 8, (3, 3), strides=(2, 2), bounds=RELU6),
        conv2d(rng, (1, 6, 10, 1), 12, (5, 4), strides=(2, 2), hybrid=True),
        conv2d(rng, (1, 1, 7, 300), 9, bounds=UNBOUNDED),
        conv2d(rng, (1, 2, 6, 2), 301, hybrid=True),
        conv2d(rng, (1, 1, 11, 1100), 3, (1, 2), strides=(1, 2)),
        conv2d(rng, (1, 12, 1, 5), 7, (5, 1)),
        conv2d(rng, (1, 1, 1, 3), 1, (3, 3), padding=(3, 3, 3, 3)),
        depthwise(rng, (1, 3, 12, 8)),
        depthwise(rng, (1, 2, 5, 1102), strides=(2, 2), bounds=RELU6),
        depthwise(rng, (1, 3, 9, 7), (2, 7), hybrid=True),
        depthwise(rng, (1, 3, 5, 3), depth_multiplier=4),
        dense(rng, (1, 77), 35, hybrid=True),
        dense(rng, (3, 1), 1, bounds=(-math.inf, np.float32(0.1))),
    ]
