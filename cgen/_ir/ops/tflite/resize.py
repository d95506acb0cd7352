"""TFLite's bilinear resizing, which on integers places its samples in steps of 1/1024."""

from __future__ import annotations

import numpy as np

from cgen._base.dtypes import Array
from cgen._ir.loops import te, tir
from cgen._ir.loops.tensor import check_table
from cgen._ir.ops import checks
from cgen._ir.ops.integer import arithmetic, expressions
from cgen._ir.relay.operator import Ints, Operator, Pattern, operator
from cgen._ir.relay.types import TensorType

ONE = 1024


@operator("tflite.resize_bilinear", Pattern.INJECTIVE)
class ResizeBilinear(Operator):
    """Of an NHWC image, to `size` rows and columns."""

    size: Ints
    align_corners: bool = False
    half_pixel_centers: bool = False

    def infer(self, data: TensorType) -> TensorType:
        checks.require_dtype(data, ("float32", "int8"))
        checks.require_rank(data, 4)
        checks.require(len(self.size) == 2, "size needs two numbers")
        batch, *old, channels = checks.fixed_shape(data)
        checks.require_positive((*old, *self.size), "each size")
        checks.require(
            not (self.align_corners and self.half_pixel_centers),
            "align_corners and half_pixel_centers exclude each other",
        )
        return TensorType((batch, *self.size, channels), data.dtype)

    def samples(self, old: int, new: int, dtype: str) -> tuple[Array, Array, Array]:
        """For each new position on an axis: its two neighbours, and the weight of the second."""
        check_table(new)
        corner = int(self.align_corners and new > 1)
        position: Array
        if dtype == "float32":
            step = np.float32(old - corner) / np.float32(new - corner)
            half = np.float32(self.half_pixel_centers / 2)
            position, one = (np.arange(new, dtype=np.float32) + half) * step - half, 1
        else:
            steps = (ONE * (old - corner) + (new - corner) // 2) // (new - corner)
            start = (steps - ONE) // 2 if self.half_pixel_centers else 0
            position, one = np.arange(new) * steps + start, ONE
        first = np.floor(position / one).clip(0, old - 1).astype(np.int32)
        second = np.ceil(position / one).clip(0, old - 1).astype(np.int32)
        weight = np.where(first == second, 0, position - first * one)
        return first, second, weight.astype(np.float32 if dtype == "float32" else np.int16)

    def reference(self, data: Array) -> Array:
        is_float = data.dtype == np.float32
        image, one = (data, 1) if is_float else (arithmetic.widen(data), ONE)
        for axis, new in enumerate(self.size, 1):
            first, second, weight = self.samples(data.shape[axis], new, data.dtype.name)
            weight = weight.reshape(-1, *[1] * (3 - axis))
            image = image.take(first, axis) * (one - weight) + image.take(second, axis) * weight
        return image if is_float else arithmetic.round_shift(image, 20).astype(data.dtype)

    def compute(self, data: te.Tensor) -> te.Tensor:
        batch, *old, channels = data.concrete_shape
        (top, bottom, down), (left, right, across) = (
            [te.constant(table, "samples") for table in self.samples(*sizes, data.dtype)]
            for sizes in zip(old, self.size)
        )
        dtype, one = ("float32", 1) if data.dtype == "float32" else ("int32", ONE)

        def blend(first: tir.PrimExpr, second: tir.PrimExpr, weight: tir.PrimExpr) -> tir.PrimExpr:
            share = weight.astype(dtype)
            return first.astype(dtype) * (one - share) + second.astype(dtype) * share

        def element(item: tir.Var, y: tir.Var, x: tir.Var, channel: tir.Var) -> tir.PrimExpr:
            west, east = (
                blend(data(item, top(y), at, channel), data(item, bottom(y), at, channel), down(y))
                for at in (left(x), right(x))
            )
            value = blend(west, east, across(x))
            return value if one == 1 else expressions.round_shift(value, 20).astype(data.dtype)

        return te.compute((batch, *self.size, channels), element, "resized")
