"""Changes of the data type.

Integers wrap into a narrower type, and floats truncate toward zero. Whatever is not zero is true.
Where TVM leaves it undefined, a float saturates to 32 bits or more and then wraps, and NaN gives 0.
"""

from __future__ import annotations

import numpy as np

from cgen._base.dtypes import Array, integer_range, is_float, is_integer, item_bytes
from cgen._ir.loops import te, tir
from cgen._ir.ops.checks import known_dtype, require, require_number
from cgen._ir.ops.tensor.elementwise import map_elements
from cgen._ir.relay.operator import DType, Operator, Pattern, operator
from cgen._ir.relay.types import TensorType


def cast_array(data: Array, dtype: str) -> Array:
    """Like `astype`, but defined for floats that an integer type cannot hold."""
    with np.errstate(all="ignore"):
        if not (is_float(data.dtype.name) and is_integer(dtype)):
            return data.astype(dtype)
        wide = dtype if item_bytes(dtype) >= 4 else "int32"
        lowest, highest = integer_range(wide)
        values = np.nan_to_num(data.astype(np.float64))
        within = np.maximum(values, lowest).astype(wide)
        return np.where(values >= float(highest), np.array(highest, wide), within).astype(dtype)


def converted(data: te.Tensor, dtype: str) -> te.Tensor:
    """The data itself if it has the type already, which saves a stage."""
    return data if data.dtype == dtype else Cast(dtype=dtype).compute(data)


@operator("cast", Pattern.ELEMWISE)
class Cast(Operator):
    dtype: DType

    def infer(self, data: TensorType) -> TensorType:
        return TensorType(data.shape, known_dtype(self.dtype))

    def reference(self, data: Array) -> Array:
        return cast_array(data, self.dtype)

    def compute(self, data: te.Tensor) -> te.Tensor:
        return map_elements(lambda x: x.astype(self.dtype), data)


@operator("cast_like", Pattern.ELEMWISE)
class CastLike(Operator):
    def infer(self, data: TensorType, dtype_like: TensorType) -> TensorType:
        return TensorType(data.shape, dtype_like.dtype)

    def reference(self, data: Array, dtype_like: Array) -> Array:
        return cast_array(data, dtype_like.dtype.name)

    def compute(self, data: te.Tensor, dtype_like: te.Tensor) -> te.Tensor:
        return Cast(dtype=dtype_like.dtype).compute(data)


@operator("reinterpret", Pattern.ELEMWISE)
class Reinterpret(Operator):
    """The same bits as another type of the same width."""

    dtype: DType

    def infer(self, data: TensorType) -> TensorType:
        result = TensorType(data.shape, known_dtype(self.dtype))
        require_number(data)
        require_number(result, "the result")
        require(
            item_bytes(data.dtype) == item_bytes(self.dtype),
            f"{data.dtype} and {self.dtype} differ in width",
        )
        return result

    def reference(self, data: Array) -> Array:
        return data.view(self.dtype)

    def compute(self, data: te.Tensor) -> te.Tensor:
        return map_elements(lambda x: tir.reinterpret(self.dtype, x), data)
