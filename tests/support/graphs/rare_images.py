"""Steps with the less common operators over sequences, images and volumes."""

import numpy as np

from tests.support.graphs import images
from tests.support.graphs.graph import call, constant, dtype_of, need, shape_of, step
from tests.support.graphs.images import FLOAT, STORED


def _layout(g, x):
    space = "DHW"[5 - len(shape_of(x)) :]
    return g.pick(f"NC{space}", f"N{space}C"), len(space)


@step("float", FLOAT, [4])
def as_volume(g, x):
    return call("expand_dims", x, axis=g.int(1, 3), num_newaxis=1)


@step("float", FLOAT, [5], weight=4)
def volume_convolution(g, x):
    size, filters = g.ints(1, 2, 3), g.int(1, 4)
    fields = {"strides": g.ints(1, 2, 3), "padding": g.ints(0, 1, 3), "channels": filters}
    if g.chance(0.3):
        weights = images.random_weights(g, (shape_of(x)[1], filters, *size), filters)
        return call("nn.conv3d_transpose", x, weights, kernel_size=size, **fields)
    weights = images.random_weights(g, (filters, shape_of(x)[1], *size), filters)
    return call("nn.conv3d", x, weights, kernel_size=size, **fields)


@step("float", FLOAT, [3], weight=2)
def transposed_convolution_1d(g, x):
    taps, filters = g.int(1, 4), g.int(1, 4)
    weights = images.random_weights(g, (shape_of(x)[1], filters, taps), filters)
    fields = {"strides": g.ints(1, 3, 1), "padding": g.ints(0, taps // 2, 2)}
    return call("nn.conv1d_transpose", x, weights, channels=filters, kernel_size=(taps,), **fields)


@step("float", FLOAT, [3, 5], weight=3)
def pool_or_resize(g, x):
    (layout, rank), kind = _layout(g, x), g.pick("max", "avg")
    name = g.pick(f"nn.{kind}_pool", f"nn.adaptive_{kind}_pool", "image.resize")
    fields = {"output_size" if "adaptive" in name else "pool_size": g.ints(1, 2, rank)}
    if name == "image.resize":
        fields = {"size": g.ints(1, 5, rank), "method": g.pick("linear", "nearest_neighbor")}
    return call(f"{name}{rank}d", x, layout=layout, **fields)


@step("float", FLOAT, [3, 4])
def group_norm(g, x):
    axis = images.channel_axis(g, x)
    channels = shape_of(x)[axis]
    vectors = g.constant((channels,), "float32"), g.constant((channels,), "float32")
    return call("nn.group_norm", x, *vectors, num_groups=g.pick(1, 2 - channels % 2), axis=axis)


@step("float", FLOAT, [4])
def sampling(g, x):
    batch, channels, *_ = shape_of(x)
    name = g.pick("image.grid_sample", "image.dilation2d", "vision.roi_pool", "vision.roi_align")
    if name == "image.grid_sample":
        grid = g.pick(g.constant, g.input)((batch, 2, *g.ints(1, 4, 2)), "float32")
        return call(name, x, grid, padding_mode=g.pick("zeros", "border", "reflection"))
    if name == "image.dilation2d":
        weights = g.constant((channels, *g.ints(1, 3, 2)), "float32")
        return call(name, x, weights, strides=g.ints(1, 2, 2), padding=g.ints(0, 1, 2))
    boxes = constant([(0, *g.ints(0, 2, 2), *g.ints(3, 9, 2)) for _ in range(2)], "float32")
    return call(name, x, boxes, pooled_size=g.ints(1, 3, 2), spatial_scale=1.0)


@step("image", STORED, [4])
def rearranging(g, x):
    if g.chance(0.5):
        return call("vision.yolo_reorg", x, stride=2)
    need(shape_of(x)[0] % 2 == 0)
    crops = ((0, g.int(0, 1)), (0, 0))
    return call("nn.batch_to_space_nd", x, block_shape=(2, 1), crops=crops)


@step("integer", ["int8"], [4])
def bilinear(g, x):
    flag = g.pick({}, {"align_corners": True}, {"half_pixel_centers": True})
    return call("tflite.resize_bilinear", x, size=g.ints(1, 9, 2), **flag)


@step("qnn", ("int8", "uint8"), [3])
def qnn_batch_matmul(g, x):
    zero_points = [constant(g.int(0, 100), "int32") for _ in range(2)]
    scales = [constant(np.float32(0.5), "float32")] * 2
    other = g.partner(x, broadcast=False)
    fields = {"out_dtype": "int32", "transpose_b": True}
    sums = call("qnn.batch_matmul", x, other, *zero_points, *scales, **fields)
    return call("cast", call("right_shift", sums, constant(9, "int32")), dtype=dtype_of(x))
