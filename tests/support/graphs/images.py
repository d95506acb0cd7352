"""Steps of networks in either layout: float layers, and the pads, pools and moves between."""

import math

import numpy as np

from cgen._ir.relay.expr import Constant
from tests.support import float_layers
from tests.support.graphs.graph import call, constant, dtype_of, field_of, need, shape_of, step

FLOAT = ("float32",)
STORED = ("float32", "int8", "uint8", "int16")


def channel_axis(g, x):
    return g.layout.index("C") if len(shape_of(x)) == 4 else len(shape_of(x)) - 1


def window(g, dilated=True):
    """The size of a window, and its other attributes."""
    size = (g.pick(1, 2, 3, 3, 4), g.pick(1, 2, 3, 3, 5)) if g.chance(0.75) else (1, 1)
    fields = {
        "strides": g.pick((1, 1), (1, 1), (2, 2), g.ints(1, 3, 2)),
        "padding": tuple(g.int(0, taps - 1) for taps in size * 2) if g.chance(0.7) else (0,) * 4,
    }
    if dilated and g.chance(0.2):
        fields["dilation"] = g.ints(1, 2, 2)
    return size, fields


def filter_count(g):
    return g.pick(*g.filter_counts)


def convolution_fields(g, x):
    """The shape of a convolution's weights, and its attributes."""
    channels, (size, fields) = shape_of(x)[channel_axis(g, x)], window(g)
    groups = g.pick(1, 1, 1, channels, channels, 2 - channels % 2)
    filters = filter_count(g) if groups == 1 else groups * g.pick(1, 1, 1, 2, 3)
    layout = "OIHW" if g.layout == "NCHW" else g.pick("HWIO", "OHWI")
    sizes = dict(zip("OIHW", (filters, channels // groups, *size)))
    fields |= {"groups": groups, "channels": filters, "kernel_size": size}
    fields |= {"data_layout": g.layout, "kernel_layout": layout}
    return tuple(sizes[letter] for letter in layout), fields


def transposed_fields(g, x):
    size, strides, filters = g.ints(1, 4, 2), g.ints(1, 3, 2), g.int(1, 6)
    fields = {"strides": strides, "padding": tuple(g.int(0, n // 2) for n in size * 2)}
    fields |= {"output_padding": tuple(g.int(0, stride - 1) for stride in strides)}
    fields |= {"channels": filters, "kernel_size": size, "data_layout": g.layout}
    return (shape_of(x)[channel_axis(g, x)], filters, *size), fields


def padded(g, x, value):
    widths = tuple(g.ints(0, 2, 2) if letter in "HW" else (0, 0) for letter in g.layout)
    return call("nn.pad", x, constant(value, dtype_of(x)), pad_width=widths)


def random_weights(g, shape, filters):
    weights = g.rng.normal(0, math.sqrt(filters / math.prod(shape)), shape)
    return Constant(weights.astype("float32"))


def _vector(g, x, low=-1.5, high=1.5):
    return constant(g.rng.uniform(low, high, shape_of(x)[channel_axis(g, x)]), "float32")


def _finished(g, x):
    for stage in (bias, batch_norm, scale, activation):
        x = stage(g, x) if g.chance(0.4) else x
    return x


@step("float", FLOAT, [4], weight=6)
def convolution(g, x):
    x = padded(g, x, g.pick(0, 0, 0.5)) if g.chance(0.2) else x
    shape, fields = convolution_fields(g, x)
    return _finished(
        g, call("nn.conv2d", x, random_weights(g, shape, fields["channels"]), **fields)
    )


@step("float", FLOAT, [4])
def hybrid_convolution(g, x):
    need(g.layout == "NHWC")
    size, fields = window(g)
    return float_layers.conv2d(g.rng, x, filter_count(g), size, hybrid=True, **fields)


@step("float", FLOAT, [4])
def transposed_convolution(g, x):
    shape, fields = transposed_fields(g, x)
    return _finished(
        g, call("nn.conv2d_transpose", x, random_weights(g, shape, shape[1]), **fields)
    )


@step("float", FLOAT, [3], weight=4)
def convolution_1d(g, x):
    layout, filters, taps = g.pick("NCW", "NWC"), filter_count(g), g.int(1, 3)
    weights = random_weights(g, (filters, shape_of(x)[layout.index("C")], taps), filters)
    fields = {"strides": g.ints(1, 2, 1), "padding": g.ints(0, taps - 1, 2)}
    y = call("nn.conv1d", x, weights, data_layout=layout, **fields)
    pool = g.pick("nn.max_pool1d", "nn.avg_pool1d")
    return call(pool, y, pool_size=(2,), layout=layout) if g.chance(0.4) else y


@step("float", FLOAT, [2, 3, 4], weight=2)
def dense(g, x):
    x, filters = call("nn.batch_flatten", x), filter_count(g)
    weights = random_weights(g, (filters, shape_of(x)[1]), filters)
    return _finished(g, call("nn.dense", x, weights, units=filters))


@step("float", FLOAT, [2, 3, 4])
def bias(g, x):
    return call("nn.bias_add", x, _vector(g, x), axis=channel_axis(g, x))


@step("float", FLOAT, [2, 3, 4])
def batch_norm(g, x):
    vectors = [_vector(g, x), _vector(g, x), _vector(g, x), _vector(g, x, 0.3, 2)]
    fields = {"epsilon": g.pick(1e-5, 0.1), "center": g.chance(0.8), "scale": g.chance(0.8)}
    return field_of(call("nn.batch_norm", x, *vectors, axis=channel_axis(g, x), **fields), 0)


@step("float", FLOAT, [2, 3, 4])
def scale(g, x):
    """Mostly along the channels, where it can be folded into weights."""
    axis = channel_axis(g, x) if g.chance(0.8) else g.axis(x) % len(shape_of(x))
    shape = (g.pick(1, *[shape_of(x)[axis]] * 3), *[1] * (len(shape_of(x)) - 1 - axis))
    factors = g.rng.uniform(0.5, 2, shape) * g.rng.choice([1, g.pick(1, -1)], shape)
    name = g.pick("multiply", "multiply", "divide", "add", "subtract")
    return call(name, x, constant(factors, "float32"))


@step("float", FLOAT, [2, 3, 4], weight=2)
def activation(g, x):
    name = g.pick("nn.relu", "nn.relu", "clip", "nn.leaky_relu", "nn.prelu", "sigmoid", "tanh")
    if name == "nn.prelu":
        return call(name, x, _vector(g, x), axis=channel_axis(g, x))
    bounds = {"a_min": g.pick(0.0, -1.0, -math.inf), "a_max": g.pick(6.0, 0.75, math.inf)}
    return call(name, x, **(bounds if name == "clip" else {}))


@step("float", FLOAT, [2, 3, 4], weight=2)
def normalization(g, x):
    name = g.pick("softmax", "log_softmax", "layer_norm", "instance_norm", "l2_normalize", "lrn")
    if name.endswith("_norm"):
        return call(f"nn.{name}", x, _vector(g, x), _vector(g, x), axis=channel_axis(g, x))
    if name == "l2_normalize":
        return call(f"nn.{name}", x, eps=0.01, axis=(g.axis(x),))
    return call(f"nn.{name}", x, axis=channel_axis(g, x) if g.chance(0.6) else g.axis(x))


@step("float", FLOAT, [2, 3, 4], weight=2)
def residual(g, x):
    y = call(g.pick("add", "add", "multiply"), x, g.partner(x, broadcast=False))
    return activation(g, y) if g.chance(0.5) else y


@step("image", STORED, [4], weight=3)
def pool(g, x):
    x = padded(g, x, g.pick(0, 0, 3)) if g.chance(0.2) else x
    size, fields = window(g)
    fields |= {"pool_size": size, "layout": g.layout, "ceil_mode": g.chance(0.2)}
    if g.chance(0.5):
        return call("nn.max_pool2d", x, **fields)
    wide = x if dtype_of(x) == "float32" or g.chance(0.2) else call("cast", x, dtype="int32")
    average = call("nn.avg_pool2d", wide, count_include_pad=g.chance(0.4), **fields)
    return average if wide is x else call("cast", average, dtype=dtype_of(x))


@step("image", STORED, [4])
def global_pool(g, x):
    wide = x if dtype_of(x) == "float32" else call("cast", x, dtype="int32")
    kind = g.pick("max", "avg")
    if g.chance(0.3):
        axes = tuple(g.layout.index(letter) for letter in "HW")
        y = call(g.pick("mean", "max"), wide, axis=axes, keepdims=g.chance(0.5))
    elif g.chance(0.6):
        y = call(f"nn.global_{kind}_pool2d", wide, layout=g.layout)
    else:
        y = call(f"nn.adaptive_{kind}_pool2d", wide, output_size=g.ints(1, 3, 2), layout=g.layout)
    return y if wide is x else call("cast", y, dtype=dtype_of(x))


@step("image", STORED, [4], weight=2)
def change_layout(g, x):
    old, g.layout = g.layout, "NCHW" if g.layout == "NHWC" else "NHWC"
    if g.chance(0.3):
        return call("layout_transform", x, src_layout=old, dst_layout=g.layout)
    return call("transpose", x, axes=tuple(old.index(letter) for letter in g.layout))


@step("image", STORED, [4])
def resize(g, x):
    if g.chance(0.4):
        factors = dict(zip(("scale_h", "scale_w"), map(float, g.ints(1, 3, 2))))
        return call("nn.upsampling", x, layout=g.layout, **factors)
    smooth = dtype_of(x) == "float32" and g.chance(0.6)
    fields = {
        "method": g.pick("linear", "cubic") if smooth else "nearest_neighbor",
        "coordinate_transformation_mode": g.pick("half_pixel", "align_corners", "asymmetric"),
    }
    return call("image.resize2d", x, size=g.ints(2, 9, 2), layout=g.layout, **fields)


@step("image", STORED, [4])
def blocks(g, x):
    if g.chance(0.6):
        name = g.pick("nn.depth_to_space", "nn.space_to_depth")
        return call(name, x, block_size=2, layout=g.layout)
    paddings = tuple((0, int(size)) for size in np.array(shape_of(x)[1:3]) % 2)
    return call("nn.space_to_batch_nd", x, block_shape=(2, 2), paddings=paddings)
