"""Operators that choose each element from one of two sources, by a condition or by position."""

from __future__ import annotations

import numpy as np

from cgen._base.dtypes import Array
from cgen._ir.loops import te, tir
from cgen._ir.ops.checks import (
    fixed_shape,
    known_dtype,
    require,
    require_choice,
    require_integer,
    require_min_rank,
    require_number,
    require_positive,
    require_rank,
    require_result_rank,
    require_shape,
    same_dtype,
)
from cgen._ir.ops.shapes import Dims, broadcast_shapes, inserted, normalize_axis, replaced
from cgen._ir.ops.tensor.bounds import clamp, clamp_array
from cgen._ir.ops.tensor.conversion import cast_array
from cgen._ir.ops.tensor.elementwise import map_elements, widened
from cgen._ir.relay.operator import DType, Operator, Pattern, operator
from cgen._ir.relay.types import TensorType


@operator("where", Pattern.BROADCAST)
class Where(Operator):
    """`x` where the condition is not zero, otherwise `y`."""

    def infer(self, condition: TensorType, x: TensorType, y: TensorType) -> TensorType:
        return TensorType(broadcast_shapes(condition.shape, x.shape, y.shape), same_dtype(x, y))

    def reference(self, condition: Array, x: Array, y: Array) -> Array:
        return np.where(condition, x, y)

    def compute(self, condition: te.Tensor, x: te.Tensor, y: te.Tensor) -> te.Tensor:
        return map_elements(lambda c, a, b: tir.Select(c.astype("bool"), a, b), condition, x, y)


@operator("one_hot", Pattern.OUT_ELEMWISE_FUSABLE)
class OneHot(Operator):
    """A new axis that is on at each index. One outside `0 .. depth - 1` turns nothing on."""

    depth: int = 1
    axis: int = -1
    dtype: DType = ""

    def _shape(self, indices: Dims) -> Dims:
        return inserted(indices, normalize_axis(self.axis, len(indices) + 1), self.depth)

    def infer(self, indices: TensorType, on_value: TensorType, off_value: TensorType) -> TensorType:
        require_number(indices, "the indices")
        require_rank(on_value, 0, "the on value")
        require_rank(off_value, 0, "the off value")
        require_positive(self.depth, "depth")
        require_result_rank(indices.rank + 1)
        return TensorType(self._shape(indices.shape), known_dtype(self.dtype or on_value.dtype))

    def reference(self, indices: Array, on_value: Array, off_value: Array) -> Array:
        dtype = self.dtype or on_value.dtype.name
        hot = np.moveaxis(indices[..., None] == np.arange(self.depth), -1, self.axis)
        return np.where(hot, cast_array(on_value, dtype), cast_array(off_value, dtype))

    def compute(self, indices: te.Tensor, on_value: te.Tensor, off_value: te.Tensor) -> te.Tensor:
        dtype = self.dtype or on_value.dtype

        def element(*index: tir.PrimExpr) -> tir.PrimExpr:
            hot = widened(indices[replaced(index, self.axis)]).equal(index[self.axis])
            return tir.Select(hot, on_value[()].astype(dtype), off_value[()].astype(dtype))

        return te.compute(self._shape(indices.concrete_shape), element)


@operator("sequence_mask", Pattern.INJECTIVE)
class SequenceMask(Operator):
    """Each sequence is `mask_value` from its length on. Time runs along `axis`, 0 or 1."""

    mask_value: float = 0.0
    axis: int = 0

    def _mask(self, dtype: str) -> Array:
        return cast_array(np.array(self.mask_value, np.float64), dtype)

    def infer(self, data: TensorType, valid_length: TensorType) -> TensorType:
        require_choice(self.axis, (0, 1), "axis")
        require_min_rank(data, 2)
        require_number(valid_length, "the lengths")
        require_shape(valid_length, [data.shape[1 - self.axis]], "the lengths")
        return data

    def reference(self, data: Array, valid_length: Array) -> Array:
        result = data.copy()
        masked = np.arange(data.shape[self.axis])[:, None] >= valid_length
        result[masked.T if self.axis else masked] = self._mask(data.dtype.name)
        return result

    def compute(self, data: te.Tensor, valid_length: te.Tensor) -> te.Tensor:
        mask = tir.const(self._mask(data.dtype).item(), data.dtype)

        def element(*index: tir.PrimExpr) -> tir.PrimExpr:
            length = widened(valid_length[index[1 - self.axis]])
            return tir.Select(index[self.axis] >= length, mask, data[index])

        return te.compute(data.concrete_shape, element)


@operator("trilu", Pattern.ELEMWISE)
class Trilu(Operator):
    """Zero below the diagonal `k` of each matrix, or above it."""

    upper: bool = True

    attrs_type_key = "relay.attrs.TriluAttrs"

    def infer(self, data: TensorType, k: TensorType) -> TensorType:
        require_min_rank(data, 2)
        require_integer(k, "k")
        require_shape(k, [1] * k.rank, "k")
        return data

    def reference(self, data: Array, k: Array) -> Array:
        diagonal = clamp_array(k, -data.shape[-2], data.shape[-1]).item()
        return np.triu(data, diagonal) if self.upper else np.tril(data, diagonal)

    def compute(self, data: te.Tensor, k: te.Tensor) -> te.Tensor:
        rows, columns = data.concrete_shape[-2:]
        border = clamp(k[(0,) * k.ndim], -rows, columns)

        def element(*index: tir.PrimExpr) -> tir.PrimExpr:
            diagonal = index[-1] - index[-2]
            kept = diagonal >= border if self.upper else diagonal <= border
            return tir.Select(kept, data[index], tir.const(0, data.dtype))

        return te.compute(data.concrete_shape, element)


@operator("matrix_set_diag", Pattern.INJECTIVE)
class MatrixSetDiag(Operator):
    """Replace the diagonals `k1` to `k2` of each matrix.

    Several diagonals come as rows, the highest first, with the shorter ones aligned left or right.
    """

    k1: int = 0
    k2: int = 0
    super_diag_right_align: bool = True
    sub_diag_right_align: bool = False

    def infer(self, data: TensorType, diagonal: TensorType) -> TensorType:
        require_min_rank(data, 2)
        rows, columns = fixed_shape(TensorType(data.shape[-2:]), "each matrix")
        require(
            -rows < self.k1 <= self.k2 < columns,
            f"a {rows} by {columns} matrix has no diagonals {self.k1} to {self.k2}",
        )
        count = [self.k2 - self.k1 + 1] if self.k1 < self.k2 else []
        longest = min(rows + min(self.k2, 0), columns - max(self.k1, 0))
        require_shape(diagonal, [*data.shape[:-2], *count, longest], "the diagonals")
        return TensorType(data.shape, same_dtype(data, diagonal))

    def reference(self, data: Array, diagonal: Array) -> Array:
        result = data.copy()
        stacked = diagonal if self.k1 < self.k2 else diagonal[..., None, :]
        for k in range(self.k1, self.k2 + 1):
            rows, columns = np.nonzero(np.eye(data.shape[-2], data.shape[-1], k, bool))
            values = stacked[..., self.k2 - k, :]
            right = self.super_diag_right_align if k >= 0 else self.sub_diag_right_align
            used = slice(-len(rows), None) if right else slice(len(rows))
            result[..., rows, columns] = values[..., used]
        return result

    def compute(self, data: te.Tensor, diagonal: te.Tensor) -> te.Tensor:
        rows, columns = data.concrete_shape[-2:]

        def element(*index: tir.PrimExpr) -> tir.PrimExpr:
            *batch, row, column = index
            k = column - row
            from_left = tir.min(row, column)
            from_right = diagonal.concrete_shape[-1] - tir.min(rows - row, columns - column)
            position = tir.Select(
                k >= 0,
                from_right if self.super_diag_right_align else from_left,
                from_right if self.sub_diag_right_align else from_left,
            )
            source = (self.k2 - k, position) if self.k1 < self.k2 else (from_left,)
            in_band = tir.all(k >= self.k1, k <= self.k2)
            return tir.if_then_else(in_band, diagonal[(*batch, *source)], data[index])

        return te.compute(data.concrete_shape, element)
