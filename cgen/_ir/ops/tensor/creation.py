"""Tensors made from attributes, scalars and shapes."""

from __future__ import annotations

import math
from typing import Any, ClassVar

import numpy as np

from cgen._base.dtypes import Array, integer_range, is_float
from cgen._ir.loops import te, tir
from cgen._ir.ops.checks import (
    attribute_shape,
    known_dtype,
    require,
    require_dtype,
    require_number,
    require_rank,
)
from cgen._ir.ops.shapes import Dim, dim_product, is_fixed
from cgen._ir.ops.tensor.conversion import cast_array
from cgen._ir.ops.tensor.elementwise import widened
from cgen._ir.ops.tensor.joining import choose_part
from cgen._ir.relay.expr import Constant
from cgen._ir.relay.operator import DType, Ints, Operator, Pattern, operator
from cgen._ir.relay.types import AnyDim, TensorType


class Filled(Operator):
    shape: Ints
    dtype: DType = ""

    value: ClassVar[int]

    def infer(self) -> TensorType:
        return TensorType(attribute_shape(self.shape), known_dtype(self.dtype))

    def reference(self) -> Array:
        return np.full(self.shape, self.value, self.dtype)

    def compute(self) -> te.Tensor:
        return te.compute(self.shape, lambda *_: tir.const(self.value, self.dtype))


@operator("zeros", Pattern.ELEMWISE)
class Zeros(Filled):
    value = 0


@operator("ones", Pattern.ELEMWISE)
class Ones(Filled):
    value = 1


class FilledLike(Operator):
    filled: ClassVar[type[Filled]]

    def infer(self, data: TensorType) -> TensorType:
        return data

    def reference(self, data: Array) -> Array:
        return np.full_like(data, self.filled.value)

    def compute(self, data: te.Tensor) -> te.Tensor:
        return self.filled(shape=data.concrete_shape, dtype=data.dtype).compute()


@operator("zeros_like", Pattern.ELEMWISE)
class ZerosLike(FilledLike):
    filled = Zeros


@operator("ones_like", Pattern.ELEMWISE)
class OnesLike(FilledLike):
    filled = Ones


@operator("full", Pattern.ELEMWISE)
class Full(Operator):
    shape: Ints
    dtype: DType = ""

    def infer(self, fill_value: TensorType) -> TensorType:
        require_rank(fill_value, 0, "the fill value")
        return TensorType(attribute_shape(self.shape), known_dtype(self.dtype or fill_value.dtype))

    def reference(self, fill_value: Array) -> Array:
        return np.full(self.shape, cast_array(fill_value, self.dtype or fill_value.dtype.name))

    def compute(self, fill_value: te.Tensor) -> te.Tensor:
        value = fill_value[()].astype(self.dtype or fill_value.dtype)
        return te.compute(self.shape, lambda *_: value)


@operator("full_like", Pattern.ELEMWISE)
class FullLike(Operator):
    def infer(self, data: TensorType, fill_value: TensorType) -> TensorType:
        require_rank(fill_value, 0, "the fill value")
        return data

    def reference(self, data: Array, fill_value: Array) -> Array:
        return Full(shape=data.shape, dtype=data.dtype.name).reference(fill_value)

    def compute(self, data: te.Tensor, fill_value: te.Tensor) -> te.Tensor:
        return Full(shape=data.concrete_shape, dtype=data.dtype).compute(fill_value)


def _range_length(*bounds: Array) -> int:
    require(all(bound.ndim == 0 for bound in bounds), "start, stop and step must be scalars")
    start, stop, step = (bound.item() for bound in bounds)
    require(step != 0, "the step is 0")
    steps: float = (stop - start) / step
    require(0 < steps < math.inf, f"steps of {step} do not lead from {start} to {stop}")
    return math.ceil(steps)


@operator("arange", Pattern.OPAQUE)
class Arange(Operator):
    """The attributes repeat those arguments that are constant. Only then is the length fixed."""

    start: Constant | None
    stop: Constant | None
    step: Constant | None
    dtype: DType

    def _length(self) -> Dim:
        known = [bound.array for bound in (self.start, self.stop, self.step) if bound is not None]
        return _range_length(*known) if len(known) == 3 else AnyDim()

    def infer(self, start: TensorType, stop: TensorType, step: TensorType) -> TensorType:
        for what, bound in {"start": start, "stop": stop, "step": step}.items():
            require_number(bound, what)
            require_dtype(bound, [self.dtype], what)
            require_rank(bound, 0, what)
        return TensorType([self._length()], self.dtype)

    def reference(self, start: Array, stop: Array, step: Array) -> Array:
        length = self._length()
        count = length if is_fixed(length) else _range_length(start, stop, step)
        counts = np.arange(count).astype("float64" if is_float(self.dtype) else self.dtype)
        return np.asarray(start + counts * step, self.dtype)

    def compute(self, start: te.Tensor, stop: te.Tensor, step: te.Tensor) -> te.Tensor:
        first, stride = widened(start[()]), widened(step[()])

        def element(i: tir.PrimExpr) -> tir.PrimExpr:
            return (first + stride * i.astype(first.dtype)).astype(self.dtype)

        return te.compute([self._length()], element)


class Measure(Operator):
    """Numbers that describe the argument's shape."""

    dtype: DType = ""

    def result_dtype(self, *sizes: Any) -> str:
        dtype = known_dtype(self.dtype or "int32")
        for size in filter(is_fixed, sizes):
            require(is_float(dtype) or size <= integer_range(dtype)[1], f"{size} is no {dtype}")
        return dtype


@operator("shape_of", Pattern.OPAQUE)
class ShapeOf(Measure):
    def infer(self, data: TensorType) -> TensorType:
        return TensorType([data.rank], self.result_dtype(*data.shape))

    def reference(self, data: Array) -> Array:
        return np.array(data.shape, self.result_dtype())

    def compute(self, data: te.Tensor) -> te.Tensor:
        sizes = [tir.const(size, self.result_dtype()) for size in data.concrete_shape or (0,)]
        return te.compute(
            [data.ndim], lambda i: choose_part(i, range(len(sizes)), sizes.__getitem__)
        )


@operator("ndarray_size", Pattern.INJECTIVE)
class NdarraySize(Measure):
    def infer(self, data: TensorType) -> TensorType:
        return TensorType([], self.result_dtype(dim_product(data.shape)))

    def reference(self, data: Array) -> Array:
        return np.array(data.size, self.result_dtype())

    def compute(self, data: te.Tensor) -> te.Tensor:
        size = tir.const(dim_product(data.concrete_shape), self.result_dtype())
        return te.compute([], lambda *_: size)
