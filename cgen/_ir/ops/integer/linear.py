"""Integer convolutions and matrix products.

Each sums `weight * (data - input_zero_point)`, so padding adds nothing. Weights have zero point 0.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from cgen._base.dtypes import Array
from cgen._base.numbers import ceil_div
from cgen._ir.loops import te, tir
from cgen._ir.ops import checks
from cgen._ir.ops.checks import require
from cgen._ir.ops.integer.arithmetic import widen
from cgen._ir.ops.integer.expressions import Number, int32
from cgen._ir.ops.integer.output import NARROW, OneFactor, Requantized, require_operand
from cgen._ir.ops.nn.window import Window, require_room
from cgen._ir.ops.shapes import Dims, broadcast_index, broadcast_shapes, dim_product, dims_differ
from cgen._ir.relay.operator import Ints, Pattern, operator
from cgen._ir.relay.types import TensorType

# The terms of one output: the data, the weight, the conditions for counting, and the summed axes.
Terms = tuple[tir.PrimExpr, tir.PrimExpr, Sequence[tir.PrimExpr], list[tir.IterVar]]


def _exact_floats(values: Array, zero_point: int = 0) -> Array:
    """Sums of up to 2^21 products of 16-bit numbers are exact in float64, which BLAS multiplies."""
    return np.asarray(values.astype(np.float64) - zero_point)


class _Weighted(Requantized):
    """Takes data, weights, and a bias, a multiplier and a shift for each filter."""

    constant_arguments = (3, 4)

    input_zero_point: int = 0

    def infer(
        self,
        data: TensorType,
        weight: TensorType,
        bias: TensorType,
        multiplier: TensorType,
        shift: TensorType,
    ) -> TensorType:
        require_operand(data, self.input_zero_point, NARROW)
        checks.require_dtype(weight, ("int8", "int16"), "the weights")
        checks.require_dtype(bias, ("int32", "int64"), "the bias")
        checks.require_dtype(multiplier, ("int32",), "the multipliers")
        checks.require_dtype(shift, ("int32",), "the shifts")
        shape = self.result_shape(data, weight)
        vectors = {"the bias": bias, "the multipliers": multiplier, "the shifts": shift}
        for what, vector in vectors.items():
            checks.require_shape(vector, shape[-1:], what)
        return self.result_type(shape)

    def reference(
        self, data: Array, weight: Array, bias: Array, multiplier: Array, shift: Array
    ) -> Array:
        sums = self.sums(_exact_floats(data, self.input_zero_point), _exact_floats(weight))
        return self.stored(widen(sums) + bias, multiplier, shift)

    def compute(
        self, data: te.Tensor, weight: te.Tensor, bias: te.Tensor, multiplier: Array, shift: Array
    ) -> te.Tensor:
        self.require_factor(multiplier, shift)
        multipliers = _per_filter(multiplier, "multipliers")
        shifts = _per_filter(shift.astype(np.int8), "shifts")
        dtype = self.sum_dtype(math.prod(weight.concrete_shape[1:]), data, weight)
        total_dtype = "int64" if self.rounding == "wide" else "int32"

        def element(*index: tir.Var) -> tir.PrimExpr:
            value, factor, conditions, axes = self.terms(data, weight, index)
            term = (int32(value) - self.input_zero_point).astype(dtype) * factor.astype(dtype)
            if conditions:
                term = te.if_then_else(te.all(*conditions), term, tir.const(0, dtype))
            channel = index[-1]
            total = te.sum(term, axis=axes).astype(total_dtype) + bias(channel).astype(total_dtype)
            return self.store(total, multipliers(channel), shifts(channel), bool(np.any(shift > 0)))

        types = (TensorType(tensor.concrete_shape, tensor.dtype) for tensor in (data, weight))
        return te.compute(self.result_shape(*types), element, self.op_name.removeprefix("integer."))

    def result_shape(self, data: TensorType, weight: TensorType) -> Dims:
        raise NotImplementedError

    def sums(self, data: Array, weight: Array) -> Array:
        raise NotImplementedError

    def terms(self, data: te.Tensor, weight: te.Tensor, index: Sequence[tir.Var]) -> Terms:
        raise NotImplementedError


def _per_filter(numbers: Array, name: str) -> Callable[[tir.Var], Number]:
    if np.unique(numbers).size == 1:
        return lambda _: int(numbers[0])
    table = te.constant(numbers, name)
    return lambda channel: int32(table(channel))


@operator("integer.dense", Pattern.OUT_ELEMWISE_FUSABLE)
class IntegerDense(_Weighted):
    """Data is [..., K], and weights are [filters, K]."""

    def result_shape(self, data: TensorType, weight: TensorType) -> Dims:
        checks.require_min_rank(data, 1)
        checks.require_rank(weight, 2, "the weights")
        checks.require_shape(weight, (weight.shape[0], data.shape[-1]), "the weights")
        return (*data.shape[:-1], weight.shape[0])

    def sums(self, data: Array, weight: Array) -> Array:
        return np.asarray(data @ weight.T)

    def terms(self, data: te.Tensor, weight: te.Tensor, index: Sequence[tir.Var]) -> Terms:
        k = te.reduce_axis((0, weight.shape[1]), "k")
        return data(*index[:-1], k), weight(index[-1], k), (), [k]


class _IntegerConvolution(_Weighted):
    """Data is NHWC, and weights are [filters, height, width, channels / groups]."""

    strides: Ints = (1, 1)
    padding: Ints = (0, 0, 0, 0)  # top, left, bottom, right
    dilation: Ints = (1, 1)
    groups: int = 1

    def window(self, weight_shape: Sequence[int]) -> Window:
        require(len(self.padding) == 4, "padding needs four numbers: top, left, bottom, right")
        return Window.of(2, tuple(weight_shape[1:3]), self.strides, self.dilation, self.padding)

    def result_shape(self, data: TensorType, weight: TensorType) -> Dims:
        checks.require_rank(data, 4)
        checks.require_rank(weight, 4, "the weights")
        filters, _, _, depth = shape = checks.fixed_shape(weight, "the weights")
        checks.require_positive((self.groups, filters, depth), "groups, filters and channels")
        require(
            filters % self.groups == 0 and not dims_differ(data.shape[3], depth * self.groups),
            f"{filters} filters of depth {depth} in {self.groups} groups "
            f"do not fit {data.shape[3]} channels",
        )
        return (data.shape[0], *self.sizes(self.window(shape), data.shape[1:3]), filters)

    def sizes(self, window: Window, sizes: Dims) -> Dims:
        raise NotImplementedError

    def tap_products(self, pixels: Array, tap: Array) -> Array:
        """Pixels [..., channels] times one tap of the weights, [filters, channels / groups]."""
        by_group = pixels.reshape(-1, self.groups, tap.shape[1]).transpose(1, 0, 2)
        matrices = tap.reshape(self.groups, -1, tap.shape[1]).transpose(0, 2, 1)
        products = by_group * matrices if tap.shape[1] == 1 else by_group @ matrices
        return np.asarray(products.transpose(1, 0, 2).reshape(*pixels.shape[:-1], len(tap)))

    def channels_of(self, weight: te.Tensor, filter_: tir.Var) -> tuple[tir.IterVar, tir.PrimExpr]:
        """An axis over the depth of a filter, and the data's channel that it stands for."""
        filters, _, _, depth = weight.concrete_shape
        k = te.reduce_axis((0, depth), "k")
        return k, k if self.groups == 1 else filter_ // (filters // self.groups) * depth + k


@operator("integer.conv2d", Pattern.OUT_ELEMWISE_FUSABLE)
class IntegerConv2D(_IntegerConvolution):
    def sizes(self, window: Window, sizes: Dims) -> Dims:
        return window.output_sizes(sizes)

    def sums(self, data: Array, weight: Array) -> Array:
        windows = self.window(weight.shape).views(data, (1, 2))
        total = np.zeros((*windows.shape[:3], len(weight)))
        for row, column in np.ndindex(weight.shape[1:3]):
            total += self.tap_products(windows[..., row, column], weight[:, row, column])
        return total

    def terms(self, data: te.Tensor, weight: te.Tensor, index: Sequence[tir.Var]) -> Terms:
        item, *pixel, filter_ = index
        window = self.window(weight.concrete_shape)
        taps = [te.reduce_axis((0, size), name) for size, name in zip(window.kernel, ("ky", "kx"))]
        k, channel = self.channels_of(weight, filter_)
        position = window.positions(pixel, taps)
        inside = window.unpadded(position, data.concrete_shape[1:3])
        return data(item, *position, channel), weight(filter_, *taps, k), inside, [*taps, k]


@operator("integer.conv2d_transpose", Pattern.OUT_ELEMWISE_FUSABLE)
class IntegerConv2DTranspose(_IntegerConvolution):
    """Each pixel adds a window to the result. `padding` is cut off, `output_padding` appended."""

    output_padding: Ints = (0, 0)

    def sizes(self, window: Window, sizes: Dims) -> Dims:
        checks.require_elements(dim_product(sizes), "the image")
        return window.spread_sizes(sizes, self.output_padding)

    def sums(self, data: Array, weight: Array) -> Array:
        window = self.window(weight.shape)
        sizes = self.sizes(window, data.shape[1:3])
        uncut = [slide.before + size + slide.after for slide, size in zip(window, sizes)]
        require_room((len(data), *uncut, len(weight)))
        total = np.zeros((len(data), *uncut, len(weight)))
        for taps in np.ndindex(window.kernel):
            rows, columns = (
                slice(tap * s.dilation, tap * s.dilation + (size - 1) * s.stride + 1, s.stride)
                for tap, s, size in zip(taps, window, data.shape[1:3])
            )
            total[:, rows, columns] += self.tap_products(data, weight[:, taps[0], taps[1]])
        rows, columns = (slice(s.before, s.before + size) for s, size in zip(window, sizes))
        return total[:, rows, columns]

    def terms(self, data: te.Tensor, weight: te.Tensor, index: Sequence[tir.Var]) -> Terms:
        item, *pixel, filter_ = index
        axes, taps, position = [], [], []
        inside: list[Any] = []
        slides = zip(self.window(weight.concrete_shape), pixel, data.concrete_shape[1:3])
        for (slide, output, size), name in zip(slides, ("ky", "kx")):
            # Without dilation, only every stride-th tap meets a pixel.
            step = slide.stride if slide.dilation == 1 else 1
            axes.append(te.reduce_axis((0, ceil_div(slide.taps, step)), name))
            taps.append((output + slide.before) % step + axes[-1] * step)
            origin = output + slide.before - taps[-1] * slide.dilation
            position.append(origin // slide.stride)
            inside += [taps[-1] < slide.taps, origin >= 0, origin < size * slide.stride]
            if step != slide.stride:
                inside.append(origin % slide.stride == 0)
        k, channel = self.channels_of(weight, filter_)
        return data(item, *position, channel), weight(filter_, *taps, k), inside, [*axes, k]


@operator("integer.batch_matmul", Pattern.OUT_ELEMWISE_FUSABLE)
class IntegerBatchMatmul(OneFactor):
    """[B, M, K] times [B, N, K], to [B, M, N]. Either B may be 1."""

    input_zero_points: Ints = (0, 0)

    def infer(self, a: TensorType, b: TensorType) -> TensorType:
        require(len(self.input_zero_points) == 2, "input_zero_points needs two numbers")
        for operand, zero_point in zip((a, b), self.input_zero_points):
            require_operand(operand, zero_point, NARROW)
            checks.require_rank(operand, 3, "each operand")
        checks.require_shape(b, (*b.shape[:2], a.shape[2]), "the second operand")
        batch = broadcast_shapes(a.shape[:1], b.shape[:1])
        return self.result_type((*batch, a.shape[1], b.shape[1]))

    def reference(self, a: Array, b: Array) -> Array:
        first, second = map(_exact_floats, (a, b), self.input_zero_points)
        return self.stored(widen(first @ second.transpose(0, 2, 1)), self.multiplier, self.shift)

    def compute(self, a: te.Tensor, b: te.Tensor) -> te.Tensor:
        (a_batch, rows, depth), (b_batch, columns, _) = a.concrete_shape, b.concrete_shape
        k, dtype = te.reduce_axis((0, depth), "k"), self.sum_dtype(depth, a, b)

        def element(item: tir.Var, row: tir.Var, column: tir.Var) -> tir.PrimExpr:
            first, second = (
                x(*broadcast_index((item,), x.concrete_shape[:1]), line, k).astype(dtype) - zero
                for x, line, zero in zip((a, b), (row, column), self.input_zero_points)
            )
            return self.store(te.sum(first * second, axis=k), self.multiplier, self.shift)

        batch = broadcast_shapes((a_batch,), (b_batch,))
        return te.compute((*batch, rows, columns), element, "batch_matmul")
