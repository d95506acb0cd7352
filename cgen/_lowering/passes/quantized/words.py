"""Functions of int16 tensors, as TFLite Micro computes them: by interpolating tables.

The TFLite importer builds its operators with these too. `call` works as `emit` does.
"""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from cgen._base.dtypes import Array
from cgen._ir.ops.integer.arithmetic import round_away
from cgen._ir.relay.expr import Expr
from cgen._lowering.passes.quantized.grids import Grid

Builder = Callable[..., Expr]

# The values at which `interpolated` has an entry.
KNOTS = np.arange(-32768, 32769, 128)
# Where the sigmoid, tanh and softmax put their results.
FRACTIONS = Grid.of("int16", 2.0**-15)


def interpolated(call: Builder, table: Array, position: Expr) -> Expr:
    """The line through the two entries around each position. The table has one for each knot."""
    wide = call("cast", position, dtype="int32")
    index = call("add", call("right_shift", wide, 7), 256)
    base, following = (
        call("cast", call("take", table, at, axis=0), dtype="int32")
        for at in (index, call("add", index, 1))
    )
    rise = call("multiply", call("subtract", following, base), call("bitwise_and", wide, 127))
    between = call("add", base, call("right_shift", call("add", rise, 64), 7))
    return call("cast", between, dtype=table.dtype.name)


def softmax(call: Builder, data: Expr, scale: float) -> Expr:
    """Along the last axis. The result lies on `FRACTIONS`."""

    def wide(value: Expr) -> Expr:
        return call("cast", value, dtype="int32")

    def rescaled(value: Expr, zero_point: int, real: float, grid: Grid, rounding: str) -> Expr:
        fields = grid.rescaling(real) | {"rounding": rounding}
        return call("integer.requantize", value, input_zero_point=zero_point, **fields)

    # One table spans the exponents from -10 to 0, the other 1 / (1 + x) for x from 0 to 1.
    largest = wide(call("max", data, axis=(-1,), keepdims=True))
    differences = call("subtract", wide(data), largest)
    exponents = rescaled(differences, 0, scale, Grid.of("int16", 10 / 65535, 32767), "double")
    powers = wide(interpolated(call, _table(np.exp, 10, zero_point=32767), exponents))
    total = call("sum", powers, axis=(-1,), keepdims=True)
    headroom = call("subtract", call("tflite.leading_zeros", total), 1)
    raised = call("left_shift", total, headroom)
    mantissa = rescaled(raised, 0, 2.0**-14, Grid.of("int32"), "tonearest")
    fraction = rescaled(mantissa, 3 << 15, 1.0, Grid.of("int16"), "double")
    inverse = interpolated(call, _table(lambda x: 1 / (1 + x), 1, zero_point=-32768), fraction)
    product = call("multiply", powers, wide(inverse))
    doubled = call("right_shift", product, call("subtract", 29, headroom))
    rounded = call("right_shift", call("add", doubled, 1), 1)
    return call("cast", call("clip", rounded, a_min=0.0, a_max=32767.0), dtype="int16")


def _table(function: Callable[[Array], Array], span: float, zero_point: int) -> Array:
    """513 samples over int16, each nudged to halve the error midway to the next. All in float32."""

    def sampled(points: Array) -> Array:
        exact = function(points.astype(np.float64) if function is np.exp else points)
        return np.asarray(exact.astype(np.float32) * gain)

    input_scale, output_scale = np.float32(span) / 65535, np.float32(2) / 65535
    first, last = input_scale * (-32768 - zero_point), input_scale * (32767 - zero_point)
    gain = 65536 / (output_scale * 32767 - output_scale * -32768)
    step = (last - first) / 512
    points = first + np.arange(513, dtype=np.float32) * step
    samples = round_away(sampled(points[:-1]))
    interpolated = round_away((sampled(points[1:]) + samples) / 2)
    error = interpolated - round_away(sampled(points[:-1] + step / 2))
    table = np.append(samples - round_away(error / 2), round_away(sampled(np.array(last))))
    return table.clip(-32768, 32767).astype(np.int16)


def sigmoid(call: Builder, data: Expr, scale: float, is_tanh: bool) -> Expr:
    """The logistic function or tanh of data without a zero point. The result is on `FRACTIONS`."""
    multiplier, shift = _sigmoid_factor(scale, exact_shifts=(0, 1) if is_tanh else (0,))
    name = "tflite.tanh" if is_tanh else "tflite.logistic"
    return call(name, data, multiplier=multiplier, right_shift=shift)


def _sigmoid_factor(scale: float, exact_shifts: tuple[int, ...]) -> tuple[int, int]:
    """What takes int16 values to steps of 1 / (3 * 4096)."""
    exponent = math.log2(scale)
    if abs(exponent - round(exponent)) < 1e-3 and 12 + round(exponent) in exact_shifts:
        return 3 << (12 + round(exponent)), 0
    multiplier, shift = scale * 4096 * 3, 0
    while multiplier <= 32767 / 2 and shift <= 30:
        multiplier, shift = multiplier * 2, shift + 1
    return int(multiplier), shift
