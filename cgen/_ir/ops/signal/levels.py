"""The fixed-point steps of TensorFlow Lite Micro's front end that scale and compress levels."""

from __future__ import annotations

import math

import numpy as np

from cgen._base.dtypes import Array
from cgen._ir.loops import te, tir
from cgen._ir.loops.datatypes import bits
from cgen._ir.loops.ir_builder import BufferVar, IRBuilder
from cgen._ir.ops.checks import fixed_shape, require, require_dtype, require_rank, require_shape
from cgen._ir.ops.integer.arithmetic import bit_length
from cgen._ir.ops.integer.expressions import clamp
from cgen._ir.ops.shapes import broadcast_shapes
from cgen._ir.ops.tensor.elementwise import map_elements
from cgen._ir.ops.tensor.sequential import each_index, run_loops, variable
from cgen._ir.relay.operator import Operator, Pattern, operator
from cgen._ir.relay.types import TensorType

_INT16_MAX = 2**15 - 1


def uint32(value: tir.PrimExpr | int) -> tir.PrimExpr:
    return tir.const(value % 2**32, "uint32") if isinstance(value, int) else value.astype("uint32")


def long_product(first: tir.PrimExpr, second: tir.PrimExpr | int) -> tir.PrimExpr:
    return uint32(first).astype("uint64") * uint32(second).astype("uint64")


def saturated(value: tir.PrimExpr) -> tir.PrimExpr:
    return clamp(value, -_INT16_MAX - 1, _INT16_MAX).astype("int16")


def require_shift(count: int, width: int, what: str) -> None:
    require(0 <= count < width, f"{what} must be from 0 to {width - 1}, not {count}")


@operator("signal.window", Pattern.BROADCAST)
class Taper(Operator):
    """`data * weights >> shift`, saturated. All are int16, and the operands broadcast."""

    shift: int

    def infer(self, data: TensorType, weights: TensorType) -> TensorType:
        require_dtype(data, ("int16",))
        require_dtype(weights, ("int16",), "the window")
        require_shift(self.shift, 32, "the shift")
        return TensorType(broadcast_shapes(data.shape, weights.shape), "int16")

    def reference(self, data: Array, weights: Array) -> Array:
        scaled = data.astype(np.int64) * weights // 2**self.shift
        return np.asarray(np.clip(scaled, -_INT16_MAX - 1, _INT16_MAX), np.int16)

    def compute(self, data: te.Tensor, weights: te.Tensor) -> te.Tensor:
        def element(sample: tir.PrimExpr, weight: tir.PrimExpr) -> tir.PrimExpr:
            return saturated(sample.astype("int32") * weight >> self.shift)

        return map_elements(element, data, weights)


@operator("signal.headroom", Pattern.OPAQUE)
class Headroom(Operator):
    """By how many bits an int16 vector can be shifted left; 0 for silence.

    As in TensorFlow Lite Micro, the peak is an int16, so it wraps at -32768 and starts again.
    """

    def infer(self, data: TensorType) -> TensorType:
        require_dtype(data, ("int16",))
        require_rank(data, 1)
        return TensorType((), "int32")

    def reference(self, data: Array) -> Array:
        peak = 0
        for value in data.tolist():
            peak = value if value > peak or value < -_INT16_MAX else max(peak, -value)
        return np.array(15 - peak.bit_length() if peak > 0 else 0, np.int32)

    def compute(self, data: te.Tensor) -> te.Tensor:
        def write(builder: IRBuilder, samples: BufferVar, result: BufferVar) -> None:
            peak = variable(builder, "peak", 0)
            with each_index(builder, data.concrete_shape) as index:
                value = builder.let("value", samples[index].astype("int32"))
                with builder.if_scope(value > peak[0]):
                    peak[0] = value
                with builder.else_scope(), builder.if_scope(-value > peak[0]):
                    peak[0] = (-value).astype("int16").astype("int32")
            result[()] = te.if_then_else(peak[0] > 0, te.clz(peak[0]) - 17, 0)

        return run_loops(write, [data], [TensorType((), "int32")])[0]


@operator("signal.square_root", Pattern.OPAQUE)
class SquareRoot(Operator):
    """Of uint64, rounded. That of a number of 32 bits stays within 16, and any within 32."""

    def infer(self, data: TensorType) -> TensorType:
        require_dtype(data, ("uint64",))
        return TensorType(fixed_shape(data), "uint32")

    def reference(self, data: Array) -> Array:
        roots = [
            min((math.isqrt(4 * number) + 1) // 2, 2**32 - 1 if number >> 32 else 2**16 - 1)
            for number in data.ravel().tolist()
        ]
        return np.array(roots, np.uint32).reshape(data.shape)

    def compute(self, data: te.Tensor) -> te.Tensor:
        def write(builder: IRBuilder, numbers: BufferVar, roots: BufferVar) -> None:
            with each_index(builder, data.concrete_shape) as index:
                number = builder.let("number", numbers[index])
                with builder.if_scope(number > tir.const(2**32 - 1, "uint64")):
                    roots[index] = _rounded_root(builder, number)
                with builder.else_scope():
                    roots[index] = _rounded_root(builder, uint32(number))

        return run_loops(write, [data], [TensorType(data.concrete_shape, "uint32")])[0]


def _rounded_root(builder: IRBuilder, number: tir.PrimExpr) -> tir.PrimExpr:
    """Digit by digit, in the width of the number."""
    dtype, width = number.dtype, bits(number.dtype)
    rest, root, bit = (builder.allocate(dtype, (1,), name) for name in ("rest", "root", "bit"))
    rest[0], root[0], bit[0] = number, tir.const(0, dtype), tir.const(1 << (width - 2), dtype)
    with builder.while_loop(bit[0] > rest[0]):
        bit[0] >>= 2
    with builder.while_loop(bit[0] > 0):
        trial = builder.let("trial", root[0] + bit[0])
        root[0] >>= 1
        with builder.if_scope(rest[0] >= trial):
            rest[0] -= trial
            root[0] += bit[0]
        bit[0] >>= 2
    rounded = root[0] + (rest[0] > root[0]).astype(dtype)
    return uint32(te.min(rounded, tir.const(2 ** (width // 2) - 1, dtype)))


# What `log2(1 + x)` exceeds x by, at the ends of 128 segments, and `ln 2`. Both have 16 bits of
# fraction.
_SEGMENT_ENDS = np.arange(129) / 128
_LOG2_EXCESS = np.round((np.log2(1 + _SEGMENT_ENDS) - _SEGMENT_ENDS) * 2**16).astype(np.int16)
_LN2 = round(math.log(2) * 2**16)


@operator("signal.log", Pattern.ELEMWISE)
class Log(Operator):
    """`scale * ln(data << shift)` of uint32, as int16 from 0 to 32767."""

    scale: int
    shift: int = 0

    def infer(self, data: TensorType) -> TensorType:
        require_dtype(data, ("uint32",))
        require_shift(self.shift, 32, "the shift")
        return TensorType(data.shape, "int16")

    def reference(self, data: Array) -> Array:
        number = np.maximum((data.astype(np.int64) << self.shift) % 2**32, 1)
        whole = bit_length(number) - 1
        fraction = (number << 16 >> whole) - 2**16
        segment, within = np.divmod(fraction, 512)
        excess = _LOG2_EXCESS.astype(np.int64)
        slope = excess[segment + 1] - excess[segment]
        log2 = whole * 2**16 + fraction + excess[segment] + slope * within // 2**16
        natural = (log2 * _LN2 + 2**15) // 2**16
        scaled = (natural * (self.scale % 2**32) + 2**15) % 2**32 // 2**16
        return np.asarray(np.minimum(scaled, _INT16_MAX), np.int16)

    def compute(self, data: te.Tensor) -> te.Tensor:
        excess = te.constant(_LOG2_EXCESS, "log2_excess")

        def element(value: tir.PrimExpr) -> tir.PrimExpr:
            number = te.max(value << self.shift, uint32(1))
            zeros = te.clz(number)
            fraction = ((number << uint32(zeros) >> 15) & 0xFFFF).astype("int32")
            low, high = (excess[(fraction >> 9) + end].astype("int32") for end in (0, 1))
            log2 = ((31 - zeros) << 16) + fraction + low + ((high - low) * (fraction & 511) >> 16)
            natural = uint32((long_product(log2, _LN2) + 2**15) >> 16)
            return te.min((natural * uint32(self.scale) + 2**15) >> 16, _INT16_MAX).astype("int16")

        return map_elements(element, data)


# The gain is a parabola in each octave of the noise, with four entries for each.
_GAIN_ENTRIES = 125
# Bits of fraction in the ratio of signal to noise, and in the result.
_RATIO_BITS, _RESULT_BITS = 12, 6
_SQUARE_SHIFT = 2 + 2 * _RATIO_BITS - _RESULT_BITS


@operator("signal.pcan", Pattern.BROADCAST)
class Pcan(Operator):
    """Per-channel amplitude normalization: `x = data * gain(noise) >> shift`, then `x * x / 4`
    below 2, and `x - 1` from there.
    """

    shift: int

    constant_arguments = (2,)

    def infer(self, data: TensorType, noise: TensorType, gains: TensorType) -> TensorType:
        require_dtype(data, ("uint32",))
        require_dtype(noise, ("uint32",), "the noise")
        require_shape(noise, data.shape, "the noise")
        require_dtype(gains, ("int16",), "the table of gains")
        require_rank(gains, 1, "the table of gains")
        entries = fixed_shape(gains)[0]
        require(entries >= _GAIN_ENTRIES, f"the table has {entries} gains, not {_GAIN_ENTRIES}")
        require_shift(self.shift, 64, "the shift")
        return data

    def reference(self, data: Array, noise: Array, gains: Array) -> Array:
        level, table = noise.astype(np.int64), gains.astype(np.int64)
        octave = np.maximum(bit_length(level), 2)
        within = (level << 11 >> octave) % 1024
        constant, linear, square = (table[4 * octave - 6 + power] for power in range(3))
        rise = np.asarray((square * within // 32 + linear * 32) * within + 2**14).astype(np.int32)
        gain = np.where(level <= 2, table[np.minimum(level, 2)], constant + rise // 2**15)
        product = data.astype(np.uint64) * gain.astype(np.int16).astype(np.uint32)
        ratio = np.asarray(product >> self.shift).astype(np.uint32).astype(np.int64)
        above = ratio // 2 ** (_RATIO_BITS - _RESULT_BITS) - 2**_RESULT_BITS
        below = np.square(ratio % 2**16) >> _SQUARE_SHIFT
        return np.where(ratio < 2 * 2**_RATIO_BITS, below, above).astype(np.uint32)

    def compute(self, data: te.Tensor, noise: te.Tensor, gains: Array) -> te.Tensor:
        table = te.constant(gains[:_GAIN_ENTRIES], "gains")

        def element(value: tir.PrimExpr, level: tir.PrimExpr) -> tir.PrimExpr:
            zeros = te.max(te.min(te.clz(level), 30), 0)
            within = ((level << uint32(zeros) >> 21) & 1023).astype("int32")
            constant, linear, square = (table[122 - 4 * zeros + power] for power in range(3))
            rise = (((square * within >> 5) + linear * 32) * within + 2**14) >> 15
            quiet = table[te.min(level, 2).astype("int32")]
            gain = te.if_then_else(level <= 2, quiet, (constant + rise).astype("int16"))
            ratio = uint32(long_product(value, gain) >> self.shift)
            above = (ratio >> (_RATIO_BITS - _RESULT_BITS)) - (1 << _RESULT_BITS)
            return te.if_then_else(ratio < 2 << _RATIO_BITS, ratio * ratio >> _SQUARE_SHIFT, above)

        return map_elements(element, data, noise)
