"""Resize, and reading images at computed points.

Resizing works axis by axis. Where each output comes from is worked out here, into tables.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from cgen._base.dtypes import Array
from cgen._frontends.graph import dtype_of, shape_of
from cgen._frontends.onnx.layer import OnnxLayer, converts
from cgen._frontends.onnx.quantization import convert_per_tensor
from cgen._frontends.onnx.tensors import DAMAGED
from cgen._frontends.onnx.windows import channels_first
from cgen._ir.ops.checks import require, require_positive, require_rank
from cgen._ir.ops.shapes import normalize_axes, replaced
from cgen._ir.relay.expr import Expr

_CROP = "tf_crop_and_resize"
_TRANSFORMS = (
    *("half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "tf_half_pixel_for_nn"),
    *("align_corners", "asymmetric", _CROP),
)
# As in ONNX Runtime, a position this near the middle between two pixels is a tie.
_TIE = 1e-6
_NEAREST: dict[str, Callable[[Array], Array]] = {
    "round_prefer_floor": lambda x: np.ceil(x - 0.5 - _TIE),
    "round_prefer_ceil": lambda x: np.floor(x + 0.5 + _TIE),
    "floor": np.floor,
    "ceil": np.ceil,
}


@dataclass(frozen=True)
class _Axis:
    index: int
    old: int
    new: int
    scale: float
    # The part of the axis that is resized, as fractions of it.
    start: float
    end: float


def _mode(layer: OnnxLayer) -> str:
    layer.ignore("cubic_coeff_a", "exclude_outside", "antialias", "nearest_mode")
    layer.ignore("extrapolation_value", "keep_aspect_ratio_policy")
    return str(layer.choice("mode", ("nearest", "linear", "cubic")))


def _transform(layer: OnnxLayer) -> str:
    return str(layer.choice("coordinate_transformation_mode", _TRANSFORMS, "asymmetric"))


def _floats(layer: OnnxLayer, index: int, what: str) -> list[float]:
    return list(layer.numbers(index, what)) if layer.has_input(index) else []


def _axes(layer: OnnxLayer) -> Iterator[_Axis]:
    """Those that change."""
    shape = shape_of(layer.input(0))
    require_positive(shape, "each dimension")
    axes = normalize_axes(layer.attribute("axes") or range(len(shape)), len(shape))
    old = [shape[axis] for axis in axes]
    is_cropped = _transform(layer) == _CROP
    roi = _floats(layer, 1, "roi") if is_cropped else [0.0] * len(axes) + [1.0] * len(axes)
    require(len(roi) == 2 * len(axes) and np.isfinite(roi).all(), "its roi is wrong", DAMAGED)
    scales, sizes = _scales_and_sizes(layer, old)
    for axis in map(_Axis, axes, old, sizes, scales, roi, roi[len(axes) :]):
        require_positive(axis.new, "each new size")
        if (axis.new, axis.scale, axis.start, axis.end) != (axis.old, 1, 0, 1):
            layer.budget.count_table(axis.new, 4 * math.ceil(1 / axis.scale))
            yield axis


def _scales_and_sizes(layer: OnnxLayer, old: list[int]) -> tuple[list[float], list[int]]:
    scales = layer.attribute("scales") or _floats(layer, 2 if layer.version >= 11 else 1, "scales")
    sizes = list(layer.ints(3, "sizes")) if layer.has_input(3) else []
    require(
        len(scales) + len(sizes) == len(old), "it needs a scale or a size for each axis", DAMAGED
    )
    require(all(1e-9 < each < 1e9 for each in scales or sizes), "a scale or size is out of range")
    if scales:
        require(not sizes, "it has both scales and sizes", DAMAGED)
        return scales, [int(np.float32(size) * np.float32(s)) for size, s in zip(old, scales)]
    scales = [float(np.float32(new) / np.float32(size)) for new, size in zip(sizes, old)]
    policy = layer.choice(
        "keep_aspect_ratio_policy", ("stretch", "not_larger", "not_smaller"), "stretch"
    )
    if policy == "stretch" or not scales:
        return scales, sizes
    scale = min(scales) if policy == "not_larger" else max(scales)
    return [scale] * len(old), [int(float(np.float32(size * scale)) + 0.5) for size in old]


def _sources(layer: OnnxLayer, axis: _Axis) -> Array:
    """Where each output lies on the old axis. Ties fall as in ONNX Runtime, which uses float32."""
    transform, x = _transform(layer), np.arange(axis.new, dtype=np.float32)
    scale, last = np.float32(axis.scale), max(axis.new - 1, 1)
    if transform == "align_corners":
        return x * (axis.old - 1) / last
    if transform == "asymmetric":
        return x / scale
    if transform == "tf_half_pixel_for_nn":
        return (x + 0.5) / scale
    if transform == _CROP:
        start, end = np.float32(axis.start), np.float32(axis.end)
        if axis.new == 1:
            return x + (start + end) / 2 * (axis.old - 1)
        return start * (axis.old - 1) + x * (end - start) * (axis.old - 1) / last
    if transform == "pytorch_half_pixel" and axis.new == 1:
        return x
    if transform == "half_pixel_symmetric":  # Its last steps are in float64 there too.
        offset = axis.old / 2 * (1 - axis.new / (scale * axis.old))
        return np.asarray(offset + (x.astype(np.float64) + 0.5) / scale - 0.5, np.float32)
    return (x + 0.5) / scale - 0.5


def _taps(layer: OnnxLayer, axis: _Axis) -> tuple[Array, Array]:
    """The positions and the weights, [new, taps], that make each output."""
    sources, is_cubic = _sources(layer, axis).astype(np.float64)[:, None], _mode(layer) == "cubic"
    stretch = min(axis.scale, 1) if layer.flag("antialias") else 1
    reach = math.ceil((2 if is_cubic else 1) / stretch)
    positions = np.floor(sources) + np.arange(1 - reach, reach + 1)
    d, a = abs(positions - sources) * stretch, layer.attribute("cubic_coeff_a", 0.0)
    near, far = ((a + 2) * d - (a + 3)) * d * d + 1, (((d - 5) * d + 8) * d - 4) * a
    weights = np.select([d <= 1, d < 2], [near, far]) if is_cubic else np.maximum(1 - d, 0)
    if layer.flag("exclude_outside"):
        weights *= (positions >= 0) & (positions < axis.old)
    weights = np.nan_to_num(weights / weights.sum(axis=1, keepdims=True), posinf=0, neginf=0)
    return positions.clip(0, axis.old - 1).astype(np.int32), weights


def _without_idle_taps(positions: Array, weights: Array) -> tuple[Array, Array]:
    """Taps of weight 0 share the heaviest one, lest a NaN beyond the filter reach the result."""
    heaviest = np.arange(len(weights)), weights.argmax(axis=1)
    shares = weights == 0
    shares[heaviest] = True
    share = weights[heaviest] / shares.sum(axis=1)
    return (
        np.where(shares, positions[heaviest][:, None], positions),
        np.where(shares, share[:, None], weights),
    )


def _blend(layer: OnnxLayer, data: Expr, axis: int, positions: Array, weights: Array) -> Expr:
    trailing = [1] * (len(shape_of(data)) - 1 - axis)
    taps = layer.call("take", data, positions, axis=axis)
    terms = layer.call("multiply", taps, weights.reshape(*weights.shape, *trailing))
    return layer.call("sum", terms, axis=(axis + 1,))


def _nearest(layer: OnnxLayer, data: Expr, axis: _Axis) -> Expr:
    older = "floor" if axis.scale >= 1 else "ceil"
    sources = _sources(layer, axis).astype(np.float64)
    rounded = _NEAREST[layer.choice("nearest_mode", _NEAREST, older)](sources)
    positions = rounded.clip(0, axis.old - 1).astype(np.int32)
    times = axis.new // axis.old
    if times and np.array_equal(positions, np.arange(axis.old).repeat(times)):
        return layer.call("repeat", data, repeats=times, axis=axis.index)
    return layer.call("take", data, positions, axis=axis.index)


@converts("Resize", "Upsample")
def _resize(layer: OnnxLayer) -> Expr:
    graph, data, mode = layer.graph, layer.input(0), _mode(layer)
    dtype, rank = dtype_of(data), len(shape_of(data))
    # Interpolated bytes are rounded, as if quantized with a scale of 1.
    is_quantized = dtype in ("int8", "uint8") and mode != "nearest" and _transform(layer) != _CROP
    if is_quantized:
        data = convert_per_tensor(layer, "qnn.dequantize", data, (1.0, 0), "float32")
    elif (mode != "nearest" or _transform(layer) == _CROP) and dtype != "float64":
        require(dtype != "bool", "it cannot interpolate bool")
        data = graph.cast(data, "float32")
    axes = list(_axes(layer))
    for axis in axes:
        if mode == "nearest":
            data = _nearest(layer, data, axis)
        else:
            positions, weights = _taps(layer, axis)
            if layer.flag("antialias"):
                positions, weights = _without_idle_taps(positions, weights)
            data = _blend(layer, data, axis.index, positions, weights.astype(dtype_of(data)))
    for axis in axes if _transform(layer) == _CROP else ():
        sources = _sources(layer, axis).reshape(replaced([1] * rank, axis.index, axis.new))
        is_inside = (sources >= 0) & (sources <= axis.old - 1)
        data = layer.call("where", is_inside, data, layer.attribute("extrapolation_value"))
    if is_quantized:
        return convert_per_tensor(layer, "qnn.quantize", data, (1.0, 0), dtype)
    return graph.cast(data, dtype)


@converts("GridSample")
def _grid_sample(layer: OnnxLayer) -> Expr:
    data, grid = layer.inputs()
    require_rank(grid.tensor_type, (4, 5), "the grid")
    mode = layer.attribute("mode")
    return layer.call(
        "image.grid_sample",
        data,
        channels_first(layer.graph, grid),
        method={"linear": "bilinear", "cubic": "bicubic"}.get(mode, mode),
        layout="NCHW" if len(shape_of(grid)) == 4 else "NCDHW",
        padding_mode=layer.attribute("padding_mode"),
        align_corners=layer.flag("align_corners"),
    )
