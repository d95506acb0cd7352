"""From the scales in a file to the fields of the integer operators, and the conversions.

Scales are stored as float32, and factors are derived from them in double precision.
"""

from __future__ import annotations

import itertools
import math
from typing import Any

import numpy as np
import tflite

from cgen._base.dtypes import Array, integer_range, is_float, is_integer
from cgen._frontends.graph import dtype_of, shape_of
from cgen._frontends.tflite.layer import FLOAT, QUANTIZED, TfliteLayer, converts
from cgen._frontends.tflite.model import TfliteTensor
from cgen._ir.ops.checks import require
from cgen._ir.ops.integer.arithmetic import round_away, split_factor
from cgen._ir.ops.tensor import Cast
from cgen._ir.relay.expr import Constant, Expr

ACTIVATION_BOUNDS = {
    "NONE": (-math.inf, math.inf),
    "RELU": (0.0, math.inf),
    "RELU6": (0.0, 6.0),
    "RELU_N1_TO_1": (-1.0, 1.0),
    "RELU_0_TO_1": (0.0, 1.0),
}


def fused_activation(layer: TfliteLayer) -> str:
    activation = layer.choice("FusedActivationFunction", tflite.ActivationFunctionType)
    require(activation in ACTIVATION_BOUNDS, f"the fused activation {activation} is not supported")
    return activation


def require_same_quantization(*tensors: TfliteTensor, tolerance: float = 0.0) -> None:
    """For an operator that does not rescale. Tensors without a scale are plain integers."""
    scaled = [tensor for tensor in tensors if tensor.has_scale]
    for first, other in itertools.pairwise(scaled):
        is_close = abs(first.scales[0] - other.scales[0]) <= tolerance
        require(
            is_close and first.zero_point == other.zero_point,
            f"{first.name!r} and {other.name!r} are quantized differently",
            "TFLite Micro refuses this too. Put a QUANTIZE between them.",
        )


def require_output_quantization(layer: TfliteLayer, steps: int, zero_point: int) -> None:
    """For an operator whose arithmetic gives this many steps for 1, whatever the file says."""
    result = layer.output
    require(
        math.isclose(result.scale * steps, 1, rel_tol=1e-3) and result.zero_point == zero_point,
        f"its output must have the scale 1/{steps} and the zero point {zero_point}",
        "TFLite Micro refuses this too. Convert the model again.",
    )


def activate(layer: TfliteLayer, value: Expr, activation: str) -> Expr:
    """An activation on values that are not quantized."""
    low, high = ACTIVATION_BOUNDS[activation]
    if activation == "NONE":
        return value
    return layer.call("nn.relu", value) if high == math.inf else layer.graph.clip(value, low, high)


def clamp(tensor: TfliteTensor, activation: str = "NONE") -> tuple[int, int]:
    """The stored values that an activation leaves possible."""
    require(
        is_integer(tensor.dtype), f"the tensor {tensor.name!r} is {tensor.dtype}, not quantized"
    )
    lowest, highest = integer_range(tensor.dtype)

    def stored(bound: float) -> int:
        steps = bound if math.isinf(bound) else round_away(np.float32(bound / tensor.scale))
        return int(min(max(float(steps) + tensor.zero_point, lowest), highest))

    low, high = ACTIVATION_BOUNDS[activation]
    return stored(low), stored(high)


def stored_as(tensor: TfliteTensor, activation: str = "NONE") -> dict[str, Any]:
    """The output fields of an integer operator whose result is this tensor."""
    require(tensor.is_quantized, f"the {tensor.dtype} tensor {tensor.name!r} has no scale")
    low, high = clamp(tensor, activation)
    return {**whole_range(tensor.dtype, tensor.zero_point), "a_min": low, "a_max": high}


def whole_range(dtype: str, zero_point: int = 0) -> dict[str, Any]:
    """The output fields of an integer operator that only saturates."""
    low, high = integer_range(dtype)
    return {"output_zero_point": zero_point, "a_min": low, "a_max": high, "out_dtype": dtype}


def factor(real: float) -> dict[str, Any]:
    multiplier, shift = split_factor(real)
    return {"multiplier": multiplier, "shift": shift}


def requantize(
    layer: TfliteLayer, value: Expr, zero_point: int, real: float, **output: Any
) -> Expr:
    return layer.call(
        "integer.requantize", value, input_zero_point=zero_point, **factor(real), **output
    )


def saturate(layer: TfliteLayer, steps: Expr, **output: Any) -> Expr:
    """Add the zero point and clamp. The "double" rounding would wrap values from 2^30 on."""
    return layer.call("integer.requantize", steps, rounding="upward", **output)


def centered(layer: TfliteLayer, value: Expr, zero_point: int) -> Expr:
    """`value - zero_point` as int32."""
    wide = layer.graph.cast(value, "int32")
    return layer.call("subtract", wide, zero_point) if zero_point else wide


def every_value(dtype: str) -> Constant:
    """All values of an 8-bit type, in the order of a lookup table."""
    lowest, highest = integer_range(dtype)
    return Constant(np.arange(lowest, highest + 1, dtype=dtype))


def along_axis(tensor: TfliteTensor, numbers: Array, value: Expr, axis: int) -> Array:
    """A tensor's scales or zero points, shaped to broadcast against its value."""
    if numbers.size == 1:
        return numbers.reshape(())
    shape = shape_of(value)
    require(
        0 <= axis < len(shape) and numbers.size == shape[axis],
        f"the scales of {tensor.name!r} do not match its channels",
    )
    return numbers.reshape(-1, *[1] * (len(shape) - 1 - axis))


def dequantize(
    layer: TfliteLayer, tensor: TfliteTensor, value: Expr, axis: int | None = None
) -> Expr:
    """As float32. Constant integers are converted at run time, so that they stay small in flash."""
    if is_float(dtype_of(value)):
        return layer.graph.cast(value, "float32")
    require(tensor.is_quantized, f"the {tensor.dtype} tensor {tensor.name!r} has no scale")
    axis = tensor.quantized_axis if axis is None else axis
    real = layer.graph.apply(Cast(dtype="float32"), value, fold=False)
    if tensor.zero_points.any():
        zero_points = along_axis(tensor, tensor.zero_points, value, axis)
        real = layer.call("subtract", real, zero_points.astype(np.float32))
    return layer.call("multiply", real, along_axis(tensor, tensor.scales, value, axis))


@converts("DEQUANTIZE", dtypes=("float16", "uint8", *QUANTIZED))
def _dequantize(layer: TfliteLayer) -> Expr:
    return dequantize(layer, layer.tensor(0), layer.input(0))


@converts("QUANTIZE", dtypes=(*FLOAT, "uint8", *QUANTIZED, "int32"))
def _quantize(layer: TfliteLayer) -> Expr:
    source, result = layer.tensor(0), layer.output
    if source.dtype != "float32":
        real = source.scale / result.scale
        return requantize(layer, layer.input(0), source.zero_point, real, **stored_as(result))
    require(result.dtype in ("uint8", *QUANTIZED), f"cannot quantize float32 to {result.dtype}")
    steps = layer.call("round", layer.call("divide", layer.input(0), result.scale))
    return store_steps(layer, steps, result)


def store_steps(layer: TfliteLayer, steps: Expr, result: TfliteTensor) -> Expr:
    """Whole numbers of steps, held as floats, as the values of a quantized tensor."""
    stored = layer.call("add", steps, result.zero_point) if result.zero_point else steps
    return layer.graph.cast(layer.graph.clip(stored, *integer_range(result.dtype)), result.dtype)
