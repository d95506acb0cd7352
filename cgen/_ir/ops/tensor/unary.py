"""Signs, rounding, clipping and classification of single elements."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from cgen._base.dtypes import Array, integer_range, is_float
from cgen._ir.loops import tir
from cgen._ir.ops.checks import NUMBERS, require
from cgen._ir.ops.tensor.elementwise import UnaryOperator, define
from cgen._ir.relay.operator import Pattern, operator
from cgen._ir.relay.types import TensorType


@operator("copy", Pattern.ELEMWISE)
class Copy(UnaryOperator):
    on_arrays = staticmethod(np.copy)

    def on_elements(self, x: tir.PrimExpr) -> tir.PrimExpr:
        return x


@operator("annotation.stop_fusion", Pattern.OPAQUE)
class StopFusion(Copy):
    """Its argument, which is fused with nothing that follows."""


@operator("negative", Pattern.ELEMWISE)
class Negative(UnaryOperator):
    dtypes = NUMBERS
    on_arrays = staticmethod(np.negative)

    def on_elements(self, x: tir.PrimExpr) -> tir.PrimExpr:
        return -x


@operator("abs", Pattern.ELEMWISE)
class Abs(UnaryOperator):
    dtypes = NUMBERS
    on_arrays = staticmethod(np.abs)
    on_elements = staticmethod(tir.abs)


@operator("sign", Pattern.ELEMWISE)
class Sign(UnaryOperator):
    """-1, 0 or 1. The sign of NaN is 0."""

    dtypes = NUMBERS

    def on_arrays(self, x: Array) -> Array:
        return np.nan_to_num(np.sign(x))

    def on_elements(self, x: tir.PrimExpr) -> tir.PrimExpr:
        zero = tir.const(0, x.dtype)
        positive = (x > zero).astype(x.dtype)
        if x.dtype.startswith("uint"):
            return positive
        return tir.Select(x < zero, tir.const(-1, x.dtype), positive)


class Rounding(UnaryOperator):
    """A way to round floats to whole numbers. Integers stay as they are."""

    dtypes = NUMBERS

    def reference(self, *operands: Array) -> Array:
        return super().reference(*operands) if is_float(operands[0].dtype.name) else operands[0]


Floor = define("floor", Rounding, np.floor, tir.floor)
Ceil = define("ceil", Rounding, np.ceil, tir.ceil)
Trunc = define("trunc", Rounding, np.trunc, tir.trunc)


@operator("round", Pattern.ELEMWISE)
class Round(Rounding):
    """To the nearest whole number, halves away from zero."""

    on_elements = staticmethod(tir.round)

    def on_arrays(self, x: Array) -> Array:
        fraction, whole = np.modf(x)
        return np.where(np.abs(fraction) >= 0.5, whole + np.sign(x), whole)


@operator("clip", Pattern.ELEMWISE)
class Clip(UnaryOperator):
    """`maximum(minimum(x, a_max), a_min)`."""

    a_min: float
    a_max: float

    dtypes = NUMBERS

    def bounds(self, dtype: str) -> tuple[Any, Any]:
        """Both bounds as values of the type. For integers they truncate and saturate."""
        if is_float(dtype):
            with np.errstate(over="ignore"):
                low, high = np.array([self.a_min, self.a_max]).astype(dtype).tolist()
            return low, high
        lowest, highest = integer_range(dtype)
        low, high = (int(min(max(bound, lowest), highest)) for bound in (self.a_min, self.a_max))
        return low, high

    def infer(self, data: TensorType) -> TensorType:
        require(not any(map(math.isnan, (self.a_min, self.a_max))), "a bound is not a number")
        return super().infer(data)

    def on_arrays(self, x: Array) -> Array:
        low, high = np.array(self.bounds(x.dtype.name), x.dtype)
        return np.asarray(np.maximum(np.minimum(x, high), low))

    def on_elements(self, x: tir.PrimExpr) -> tir.PrimExpr:
        low, high = (tir.const(bound, x.dtype) for bound in self.bounds(x.dtype))
        return tir.max(tir.min(x, high), low)


class _Predicate(UnaryOperator):
    gives_bool = True


Isnan = define("isnan", _Predicate, np.isnan, tir.isnan)
Isinf = define("isinf", _Predicate, np.isinf, tir.isinf)
Isfinite = define("isfinite", _Predicate, np.isfinite, tir.isfinite)
