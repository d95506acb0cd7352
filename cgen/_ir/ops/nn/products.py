"""Sums of products, as convolutions and matrix products form them.

Both factors are converted to the result's type first, and integer sums wrap around in it.
"""

from __future__ import annotations

import numpy as np

from cgen._base.dtypes import Array, is_float
from cgen._ir.loops import tir
from cgen._ir.ops.checks import NUMBERS, require_choice, require_number
from cgen._ir.ops.tensor.conversion import cast_array
from cgen._ir.ops.tensor.elementwise import widened
from cgen._ir.relay.types import TensorType

_EXACT_IN_FLOAT64 = 1 << 53


def product_dtype(data: TensorType, weight: TensorType, out_dtype: str) -> str:
    require_number(data)
    require_number(weight, "the weight")
    require_choice(out_dtype or data.dtype, NUMBERS, "out_dtype")
    return out_dtype or data.dtype


def exact_factors(left: Array, right: Array, dtype: str, terms: int) -> tuple[Array, Array]:
    """Both arrays in a type that adds `terms` products well. Only float64 has a fast matmul."""
    left, right = cast_array(left, dtype), cast_array(right, dtype)
    fits = is_float(dtype) or _magnitude(left) * _magnitude(right) * terms < _EXACT_IN_FLOAT64
    carrier = np.float64 if fits else np.int64
    return left.astype(carrier), right.astype(carrier)


def _magnitude(array: Array) -> int:
    return max(int(array.max(initial=0)), -int(array.min(initial=0)))


def finished(sums: Array, dtype: str) -> Array:
    """Sums of products of `exact_factors`, in the result's type."""
    return (sums if is_float(dtype) else sums.astype(np.int64)).astype(dtype)


def product(left: tir.PrimExpr, right: tir.PrimExpr, dtype: str) -> tir.PrimExpr:
    return widened(left.astype(dtype)) * widened(right.astype(dtype))
