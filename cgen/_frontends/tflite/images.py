"""Operators over the rows and columns of NHWC images: pools, resizing and block moves."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import tflite

from cgen._base.dtypes import Shape, integer_range
from cgen._base.numbers import ceil_div
from cgen._frontends.graph import dtype_of, shape_of
from cgen._frontends.tflite.layer import (
    ANY,
    FLOAT,
    FLOAT_OR_INT8,
    FLOAT_OR_QUANTIZED,
    TfliteLayer,
    converts,
)
from cgen._frontends.tflite.quantization import (
    activate,
    clamp,
    fused_activation,
    require_same_quantization,
)
from cgen._ir.ops.checks import require_choice, require_positive, require_rank
from cgen._ir.ops.integer.arithmetic import round_away
from cgen._ir.relay.expr import Expr
from cgen._ir.relay.sizes import check_bytes


def image_shape(value: Expr) -> Shape:
    require_rank(value.tensor_type, 4, "an image or filter")
    require_positive(shape_of(value), "each dimension")
    return shape_of(value)


def strides_of(layer: TfliteLayer) -> tuple[int, int]:
    strides = layer.option("StrideH"), layer.option("StrideW")
    require_positive(strides, "the stride")
    return strides


def same_padding(size: int, reach: int, stride: int) -> int:
    """The padding on both sides together that gives `ceil(size / stride)` windows."""
    return max((ceil_div(size, stride) - 1) * stride + reach - size, 0)


def window_padding(layer: TfliteLayer, data: Expr, reach: Sequence[int]) -> tuple[int, ...]:
    """(top, left, bottom, right) for a window that spans `reach` rows and columns."""
    mode = layer.choice("Padding", tflite.Padding)
    require_choice(mode, ("SAME", "VALID"), "the padding")
    if mode == "VALID":
        return (0, 0, 0, 0)
    rows, columns = map(same_padding, image_shape(data)[1:3], reach, strides_of(layer))
    _, height, width, _ = image_shape(data)
    check_bytes((height + rows) * (width + columns), "the image with the padding of its window")
    return rows // 2, columns // 2, rows - rows // 2, columns - columns // 2


def _pool_window(layer: TfliteLayer) -> dict[str, Any]:
    require_same_quantization(layer.tensor(0), layer.output, tolerance=1e-6)
    size = layer.option("FilterHeight"), layer.option("FilterWidth")
    padding = window_padding(layer, layer.input(0), size)
    return {"pool_size": size, "strides": strides_of(layer), "padding": padding}


@converts("AVERAGE_POOL_2D", dtypes=(*FLOAT_OR_QUANTIZED, "uint8"))
def _average_pool(layer: TfliteLayer) -> Expr:
    data, window, activation = layer.input(0), _pool_window(layer), fused_activation(layer)
    if dtype_of(data) == "float32":
        mean = layer.call("nn.avg_pool2d", data, layout="NHWC", **window)
        return activate(layer, mean, activation)
    low, high = clamp(layer.output, activation)
    return layer.call("integer.avg_pool2d", data, a_min=low, a_max=high, **window)


@converts("MAX_POOL_2D", dtypes=FLOAT_OR_QUANTIZED)
def _max_pool(layer: TfliteLayer) -> Expr:
    largest = layer.call("nn.max_pool2d", layer.input(0), layout="NHWC", **_pool_window(layer))
    if dtype_of(largest) == "float32":
        return activate(layer, largest, fused_activation(layer))
    bounds = clamp(layer.output, fused_activation(layer))
    is_whole_range = bounds == integer_range(dtype_of(largest))
    return largest if is_whole_range else layer.graph.clip(largest, *bounds)


@converts("L2_POOL_2D", dtypes=FLOAT)
def _l2_pool(layer: TfliteLayer) -> Expr:
    squares = layer.call("multiply", layer.input(0), layer.input(0))
    mean = layer.call("nn.avg_pool2d", squares, layout="NHWC", **_pool_window(layer))
    return activate(layer, layer.call("sqrt", mean), fused_activation(layer))


def _new_size(layer: TfliteLayer) -> tuple[int, ...]:
    size = layer.ints(1, "size", 2)
    require_positive(size, "the size")
    check_bytes(math.prod(size) * 16, "the new size, at 16 bytes for each pixel,")
    return size


@converts("RESIZE_BILINEAR", dtypes=FLOAT_OR_INT8)
def _resize_bilinear(layer: TfliteLayer) -> Expr:
    return layer.call(
        "tflite.resize_bilinear",
        layer.input(0),
        size=_new_size(layer),
        align_corners=bool(layer.option("AlignCorners")),
        half_pixel_centers=bool(layer.option("HalfPixelCenters")),
    )


@converts("RESIZE_NEAREST_NEIGHBOR", dtypes=ANY)
def _resize_nearest_neighbor(layer: TfliteLayer) -> Expr:
    image = layer.input(0)
    align_corners, half_pixel = layer.option("AlignCorners"), layer.option("HalfPixelCenters")
    for axis, new in enumerate(_new_size(layer), 1):
        old = image_shape(image)[axis]
        layer.graph.budget.count_table(new)
        corner = int(align_corners and new > 1)
        step = np.float32(old - corner) / np.float32(new - corner)
        position = (np.arange(new, dtype=np.float32) + np.float32(half_pixel / 2)) * step
        nearest = round_away(position) if align_corners else np.floor(position)
        sources = np.minimum(nearest.astype(np.int32), old - 1)
        if new % old or not np.array_equal(sources, np.arange(new) // (new // old)):
            image = layer.call("take", image, sources, axis=axis)
        elif new > old:
            image = layer.call("repeat", image, repeats=new // old, axis=axis)
    return image


@converts("DEPTH_TO_SPACE", "SPACE_TO_DEPTH", dtypes=ANY)
def _move_blocks(layer: TfliteLayer) -> Expr:
    name, block = f"nn.{layer.kind.lower()}", layer.option("BlockSize")
    return layer.call(name, layer.input(0), block_size=block, layout="NHWC")


def _blocks_and_margins(layer: TfliteLayer) -> tuple[tuple[int, ...], tuple[tuple[int, int], ...]]:
    blocks = layer.ints(1, "block shape")
    margins = layer.ints(2, "padding or crop", 2 * len(blocks))
    return blocks, tuple(zip(margins[::2], margins[1::2]))


@converts("SPACE_TO_BATCH_ND", dtypes=ANY)
def _space_to_batch(layer: TfliteLayer) -> Expr:
    blocks, paddings = _blocks_and_margins(layer)
    return layer.call(
        "nn.space_to_batch_nd",
        layer.input(0),
        block_shape=blocks,
        paddings=paddings,
        pad_value=float(layer.output.zero_point),
    )


@converts("BATCH_TO_SPACE_ND", dtypes=ANY)
def _batch_to_space(layer: TfliteLayer) -> Expr:
    blocks, crops = _blocks_and_margins(layer)
    return layer.call("nn.batch_to_space_nd", layer.input(0), block_shape=blocks, crops=crops)
