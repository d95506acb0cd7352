"""Layers over the rows and columns of NHWC images."""

import math

import numpy as np

from tests.differential.tflite_networks.network import layer, need
from tests.frontends.tflite.generated import SAME, VALID
from tests.support.tflite_builder import constant, options


def _window(n, x, dilated):
    """A window that fits `x`, its options, and the result's height and width."""
    size, strides = n.pick((1, 1), (3, 3), n.shape(2, 4)), n.shape(2, n.int(1, 3))
    dilation = n.shape(2, n.int(1, 2) if dilated else 1)
    valid = [length - (taps - 1) * gap for length, taps, gap in zip(x.shape[1:3], size, dilation)]
    padding = n.pick(SAME, VALID) if min(valid) > 0 else SAME
    fields = {"Padding": padding, "StrideH": strides[0], "StrideW": strides[1]}
    fields["FusedActivationFunction"] = n.fused()
    if dilated:
        fields |= {"DilationHFactor": dilation[0], "DilationWFactor": dilation[1]}
    lengths = x.shape[1:3] if padding == SAME else valid
    return size, fields, (x.shape[0], *(-(-a // step) for a, step in zip(lengths, strides)))


@layer(10, ranks=[4])
def conv(n, x, window=None):
    size, fields, image = window or _window(n, x, dilated=True)
    groups = n.pick(1, 1, 1, math.gcd(x.shape[3], n.pick(2, 4)))
    filters, depth = groups * -(-n.channels() // groups), x.shape[3] // groups
    weights = n.filters((filters, *size, depth), 0, depth * math.prod(size))
    inputs, result = [x, weights, n.bias(x, weights, filters)], (*image, filters)
    return n.op("CONV_2D", inputs, n.result(result, n.reach(x)), options("Conv2D", **fields))


@layer(6, ranks=[4])
def depthwise(n, x, window=None):
    size, fields, image = window or _window(n, x, dilated=True)
    multiplier = n.pick(1, 1, 1, 2)
    filters = x.shape[3] * multiplier
    weights = n.filters((1, *size, filters), 3, math.prod(size))
    table = options("DepthwiseConv2D", DepthMultiplier=multiplier, **fields)
    inputs = [x, weights, n.bias(x, weights, filters)]
    return n.op("DEPTHWISE_CONV_2D", inputs, n.result((*image, filters), n.reach(x)), table)


@layer(2, ranks=[4])
def transposed(n, x):
    (batch, *image, depth), filters = x.shape, n.int(1, 4)
    size, strides, padding = n.shape(2, 4), n.shape(2, 2), n.pick(SAME, VALID)
    ends = strides if padding == SAME else size
    lengths = [(length - 1) * step + end for length, step, end in zip(image, strides, ends)]
    shape = (batch, *lengths, filters)
    weights = n.filters((filters, *size, depth), 0, 2 * depth)
    table = options("TransposeConv", Padding=padding, StrideH=strides[0], StrideW=strides[1])
    inputs = [constant(shape), weights, x, n.bias(x, weights, filters)]
    return n.op("TRANSPOSE_CONV", inputs, n.result(shape, n.reach(x)), table)


@layer(3, ranks=[4])
def pool(n, x):
    size, fields, image = _window(n, x, dilated=False)
    table = options("Pool2D", FilterHeight=size[0], FilterWidth=size[1], **fields)
    kind = n.pick("AVERAGE_POOL_2D", "MAX_POOL_2D")
    return n.op(kind, [x], x.like(shape=(*image, x.shape[3])), table)


@layer(8, ranks=[3])
def over_a_sequence(n, x):
    """Keras's Conv1D and its pools."""
    axis = n.pick(1, 1, 2)
    image = x.like(shape=(*x.shape[:axis], 1, *x.shape[axis:]))
    y = n.pick(conv, conv, depthwise, pool)(n, n.op("EXPAND_DIMS", [x, constant(axis)], image))
    table = options("Squeeze", SqueezeDims=np.int32([axis]))
    return n.op("SQUEEZE", [y], y.like(shape=(*y.shape[:axis], *y.shape[axis + 1 :])), table)


@layer(2, ranks=[4], dtypes=["float32", "int8"])
def dilated_through_the_batch(n, x):
    """TFLite Micro pads with an uninitialized byte here, so a PAD comes first."""
    blocks, size = np.array(n.shape(2, 3)), n.shape(2, 3)
    spans, image = (np.array(size) - 1) * blocks, np.array(x.shape[1:3])
    extra = -image % blocks
    margins = np.stack([spans // 2, spans - spans // 2 + extra], 1)
    padded = (image + margins.sum(1)).tolist()
    whole = x.like(shape=(x.shape[0], *padded, x.shape[3]))
    x = n.op("PAD", [x, constant([(0, 0), *margins, (0, 0)])], whole)
    batch, small = x.shape[0] * int(blocks.prod()), padded // blocks
    pieces = x.like(shape=(batch, *small.tolist(), x.shape[3]))
    n.op("SPACE_TO_BATCH_ND", [x, constant(blocks), constant(0 * margins)], pieces)
    fields = {"Padding": VALID, "StrideH": 1, "StrideW": 1, "FusedActivationFunction": n.fused()}
    y = n.pick(conv, depthwise)(n, pieces, (size, fields, (batch, *(small - size + 1).tolist())))
    inputs = [y, constant(blocks), constant([(0, crop) for crop in extra])]
    result = y.like(shape=(x.shape[0], *image.tolist(), y.shape[3]))
    return n.op("BATCH_TO_SPACE_ND", inputs, result)


@layer(2, ranks=[4])
def resize(n, x):
    kind = "RESIZE_NEAREST_NEIGHBOR" if x.dtype == "int16" or n.one_in(2) else "RESIZE_BILINEAR"
    size, mode = n.pick(n.shape(2, 10), (2 * x.shape[1], 2 * x.shape[2])), n.int(0, 2)
    name = kind.title().replace("_", "")
    table = options(name, AlignCorners=mode == 1, HalfPixelCenters=mode == 2)
    return n.op(kind, [x, constant(size)], x.like(shape=(x.shape[0], *size, x.shape[3])), table)


@layer(2, ranks=[4], dtypes=["float32", "int8"])
def move_blocks(n, x):
    batch, height, width, depth = x.shape
    if height % 2 == width % 2 == 0:
        result = x.like(shape=(batch, height // 2, width // 2, depth * 4))
        return n.op("SPACE_TO_DEPTH", [x], result, options("SpaceToDepth", BlockSize=2))
    need(depth % 4 == 0)
    result = x.like(shape=(batch, height * 2, width * 2, depth // 4))
    return n.op("DEPTH_TO_SPACE", [x], result, options("DepthToSpace", BlockSize=2))
