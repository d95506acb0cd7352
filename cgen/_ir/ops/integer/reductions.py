"""Integer averages, sums and softmax."""

from __future__ import annotations

import math

import numpy as np

from cgen._base.dtypes import Array, integer_range, item_bytes
from cgen._ir.loops import te, tir
from cgen._ir.ops import checks
from cgen._ir.ops.checks import require
from cgen._ir.ops.integer import arithmetic, expressions
from cgen._ir.ops.integer.arithmetic import widen
from cgen._ir.ops.integer.expressions import int32
from cgen._ir.ops.integer.output import (
    BYTES,
    NARROW,
    STORED,
    OneFactor,
    clamp_within,
    require_clamp,
    require_operand,
)
from cgen._ir.ops.nn.window import Window
from cgen._ir.ops.shapes import Dims, normalize_axes, without_axes
from cgen._ir.relay.operator import DType, Ints, Operator, Pattern, operator
from cgen._ir.relay.types import TensorType


@operator("integer.avg_pool2d", Pattern.OUT_ELEMWISE_FUSABLE)
class IntegerAvgPool2D(Operator):
    """The mean of the taps that lie inside an NHWC image, clamped. Sums wrap at 32 bits."""

    pool_size: Ints
    strides: Ints = (1, 1)
    padding: Ints = (0, 0, 0, 0)  # top, left, bottom, right
    division: str = "nearest"  # halves go away from zero; or "truncate"
    a_min: int
    a_max: int

    @property
    def window(self) -> Window:
        return Window.of(2, self.pool_size, self.strides, (1, 1), self.padding)

    def infer(self, data: TensorType) -> TensorType:
        checks.require_dtype(data, STORED)
        checks.require_rank(data, 4)
        checks.require_choice(self.division, ("nearest", "truncate"), "division")
        require(len(self.padding) == 4, "padding needs four numbers: top, left, bottom, right")
        require(
            all(max(slide.before, slide.after) < slide.taps for slide in self.window),
            "the padding must be smaller than the window",
        )
        require_clamp(self.a_min, self.a_max, data.dtype)
        return TensorType(self._result_shape(data.shape), data.dtype)

    def _result_shape(self, shape: Dims) -> Dims:
        return (shape[0], *self.window.output_sizes(shape[1:3]), shape[3])

    def reference(self, data: Array) -> Array:
        sums, counts = (
            arithmetic.wrap(self.window.views(image, (1, 2)).sum(axis=(-2, -1), dtype=np.int64))
            for image in (data, np.ones_like(data[:1, :, :, :1]))
        )
        half = counts // 2 if self.division == "nearest" else 0
        means = np.sign(sums) * ((abs(sums) + half) // np.maximum(counts, 1))
        return np.asarray(means.clip(self.a_min, self.a_max).astype(data.dtype))

    def compute(self, data: te.Tensor) -> te.Tensor:
        window, sizes = self.window, data.concrete_shape[1:3]
        taps = [te.reduce_axis((0, size), name) for size, name in zip(window.kernel, ("ky", "kx"))]

        def element(item: tir.Var, y: tir.Var, x: tir.Var, channel: tir.Var) -> tir.PrimExpr:
            position = window.positions((y, x), taps)
            inside = window.unpadded(position, sizes)
            value = te.if_then_else(te.all(*inside), int32(data(item, *position, channel)), 0)
            total, count = te.sum(value, axis=taps), int32(1)
            for slide, first, size in zip(window, window.positions((y, x), (0, 0)), sizes):
                count *= (
                    te.min(first + slide.taps, size) - te.max(first, 0) if inside else slide.taps
                )
            if self.division == "nearest":
                total += tir.Select(total < 0, -(count >> 1), count >> 1)
            return clamp_within(te.truncdiv(total, count), self.a_min, self.a_max, data.dtype)

        return te.compute(self._result_shape(data.concrete_shape), element, "average")


@operator("integer.sum", Pattern.COMM_REDUCE)
class IntegerSum(OneFactor):
    """Sums `data - input_zero_point` over the listed axes. With the right factor it is a mean."""

    axis: Ints
    keepdims: bool = False
    input_zero_point: int = 0

    def infer(self, data: TensorType) -> TensorType:
        require_operand(data, self.input_zero_point, NARROW)
        return self.result_type(self._result_shape(data.shape))

    def _result_shape(self, shape: Dims) -> Dims:
        return without_axes(shape, normalize_axes(self.axis, len(shape)), self.keepdims)

    def reference(self, data: Array) -> Array:
        sums = np.sum(widen(data) - self.input_zero_point, self.axis, keepdims=self.keepdims)
        return self.stored(sums, self.multiplier, self.shift)

    def compute(self, data: te.Tensor) -> te.Tensor:
        shape = data.concrete_shape
        axes = sorted(normalize_axes(self.axis, data.ndim))
        summed = {axis: te.reduce_axis((0, shape[axis]), f"k{axis}") for axis in axes}
        count = math.prod(shape[axis] for axis in axes)
        dtype = self.sum_dtype(count, data)

        def element(*index: tir.Var) -> tir.PrimExpr:
            kept = iter(at for axis, at in enumerate(index) if not (self.keepdims and axis in axes))
            where = [summed[axis] if axis in summed else next(kept) for axis in range(data.ndim)]
            value = data(*where).astype(dtype)
            total = te.sum(value, axis=list(summed.values())) if summed else value
            steps = total - tir.const(count * self.input_zero_point, "int64").astype(dtype)
            return self.store(steps, self.multiplier, self.shift)

        return te.compute(self._result_shape(shape), element, "sum")


@operator("integer.softmax", Pattern.OUT_ELEMWISE_FUSABLE)
class IntegerSoftmax(Operator):
    """TFLite's softmax over the last axis. The result's whole range stands for 0 to 1.

    The factor is `beta * scale * 2^26`.
    """

    multiplier: int
    shift: int
    out_dtype: DType

    def infer(self, data: TensorType) -> TensorType:
        checks.require_dtype(data, BYTES)
        checks.require_min_rank(data, 1)
        checks.require_choice(self.out_dtype, NARROW, "out_dtype")
        require(
            0 <= self.multiplier < 2**31 and 0 <= self.shift <= 31,
            "the multiplier must lie from 0 to 2^31 - 1, and the shift from 0 to 31",
        )
        return TensorType(data.shape, self.out_dtype)

    @property
    def _bits(self) -> int:
        return 8 * item_bytes(self.out_dtype)

    def reference(self, data: Array) -> Array:
        lowest, highest = integer_range(self.out_dtype)
        distances = widen(data).max(axis=-1, keepdims=True, initial=-128) - data
        powers = arithmetic.softmax_powers(self.multiplier, self.shift)[distances]
        total = arithmetic.saturate(arithmetic.round_shift(powers, 12).sum(axis=-1, keepdims=True))
        zeros = 32 - arithmetic.bit_length(total)
        inverse = arithmetic.saturate(2 * arithmetic.half_reciprocal((total << zeros) - 2**31))
        shares = arithmetic.high_product(inverse, powers)
        steps = arithmetic.round_shift(shares, 43 - zeros - self._bits)
        return np.asarray(np.minimum(steps + lowest, highest).astype(self.out_dtype))

    def compute(self, data: te.Tensor) -> te.Tensor:
        *rows, length = data.concrete_shape
        lowest, highest = integer_range(self.out_dtype)
        powers = arithmetic.softmax_table(self.multiplier, self.shift)
        table, last = te.constant(powers, "powers"), len(powers) - 1
        j, k = te.reduce_axis((0, length), "j"), te.reduce_axis((0, length), "k")
        largest = te.compute(rows, lambda *row: te.max(data(*row, j), axis=j), "largest")

        def power(*index: tir.Operand) -> tir.PrimExpr:
            return table(te.min(int32(largest(*index[:-1])) - int32(data(*index)), last))

        def row_total(*row: tir.Var) -> tir.PrimExpr:
            term = ((power(*row, k) >> 11) + 1) >> 1
            if length < arithmetic.SOFTMAX_SATURATES_FROM:
                return te.sum(term, axis=k)
            return int32(te.min(te.sum(term.astype("int64"), axis=k), 2**31 - 1))

        def row_inverse(*row: tir.Var) -> tir.PrimExpr:
            return expressions.reciprocal((total(*row) << zeros(*row)) & (2**31 - 1))

        def element(*index: tir.Var) -> tir.PrimExpr:
            share = expressions.high_product(inverse(*index[:-1]), power(*index))
            doubled = share >> te.min(42 - self._bits - zeros(*index[:-1]), 31)
            return te.min(((doubled + 1) >> 1) + lowest, highest).astype(self.out_dtype)

        total = te.compute(rows, row_total, "total")
        zeros = te.compute(rows, lambda *row: te.clz(total(*row)), "zeros")
        inverse = te.compute(rows, row_inverse, "inverse")
        return te.compute(data.shape, element, "softmax")
