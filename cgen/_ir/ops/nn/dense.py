"""Matrix products. The last two axes are the matrices, and the others broadcast."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from cgen._base.dtypes import Array
from cgen._base.errors import Error
from cgen._ir.loops import te, tir
from cgen._ir.ops.checks import require, require_min_rank, require_positive, require_rank
from cgen._ir.ops.nn.products import exact_factors, finished, product, product_dtype
from cgen._ir.ops.nn.stages import Readable
from cgen._ir.ops.shapes import (
    Dims,
    Item,
    broadcast_index,
    broadcast_shapes,
    dims_differ,
    shape_text,
)
from cgen._ir.relay.operator import DType, Operator, Pattern, operator
from cgen._ir.relay.types import TensorType, Type


def _oriented(items: Sequence[Item], transpose: bool) -> tuple[Item, ...]:
    return (*items[:-2], items[-1], items[-2]) if transpose else tuple(items)


@dataclass(frozen=True)
class MatrixProduct:
    """(..., rows, terms) times (..., terms, units). A left operand of rank 1 has no row axis."""

    transpose_left: bool
    transpose_right: bool
    out_dtype: str
    units: int | None = None

    def right_type(self, left: Type | None, right: Type | None) -> Type | None:
        """The right operand's type if it is known, otherwise the one that `units` calls for."""
        if right is not None or self.units is None or not isinstance(left, TensorType):
            return right
        self._check_left(left)
        terms = _oriented(left.shape, self.transpose_left)[-1]
        return TensorType(_oriented((terms, self.units), self.transpose_right), left.dtype)

    def result_type(self, left: TensorType, right: TensorType) -> TensorType:
        self._check_left(left)
        require_min_rank(right, 2, "the weight")
        require(left.rank > 1 or right.rank == 2, "a vector can only be multiplied by one matrix")
        terms, units = _oriented(right.shape, self.transpose_right)[-2:]
        given = _oriented(left.shape, self.transpose_left)[-1]
        if dims_differ(given, terms):
            raise Error(
                f"data of shape {shape_text(left.shape)} has {given} terms in each sum, "
                f"but a weight of shape {shape_text(right.shape)} has {terms}"
            )
        require(
            self.units is None or not dims_differ(units, self.units),
            f"units is {self.units}, but a weight of shape {shape_text(right.shape)} has {units}",
        )
        dtype = product_dtype(left, right, self.out_dtype)
        return TensorType(self._shape(left.shape, right.shape), dtype)

    def _check_left(self, left: TensorType) -> None:
        require_min_rank(left, 2 if self.transpose_left else 1)
        if self.units is not None:
            require_positive(self.units, "units")

    def _shape(self, left: Dims, right: Dims) -> Dims:
        rows = _oriented(left, self.transpose_left)[-2:-1]
        units = _oriented(right, self.transpose_right)[-1]
        return (*broadcast_shapes(left[:-2], right[:-2]), *rows, units)

    def reference(self, left: Array, right: Array) -> Array:
        dtype = self.out_dtype or left.dtype.name
        left = left.mT if self.transpose_left else left
        right = right.mT if self.transpose_right else right
        return finished(np.matmul(*exact_factors(left, right, dtype, left.shape[-1])), dtype)

    def compute(self, left: Readable, right: Readable) -> te.Tensor:
        dtype = self.out_dtype or left.dtype
        left_shape, right_shape = left.concrete_shape, right.concrete_shape

        def element(*index: Any) -> tir.PrimExpr:
            batch, row, unit = index[:-2], index[-2:-1], index[-1]
            step = te.reduce_axis((0, _oriented(left_shape, self.transpose_left)[-1]), "k")
            left_at = (*broadcast_index(batch, left_shape[:-2]), *row, step)
            right_at = (*broadcast_index(batch, right_shape[:-2]), step, unit)
            term = product(
                left[_oriented(left_at, self.transpose_left)],
                right[_oriented(right_at, self.transpose_right)],
                dtype,
            )
            return te.sum(term, axis=step).astype(dtype)

        return te.compute(self._shape(left_shape, right_shape), element, name="matmul")


class Multiplication(Operator):
    """An operator that is one matrix product."""

    @property
    def product(self) -> MatrixProduct:
        raise NotImplementedError

    def deduce(self, left: Type | None, right: Type | None) -> Sequence[Type | None]:
        return left, self.product.right_type(left, right)

    def infer(self, left: TensorType, right: TensorType) -> TensorType:
        return self.product.result_type(left, right)

    def reference(self, left: Array, right: Array) -> Array:
        return self.product.reference(left, right)

    def compute(self, left: Readable, right: Readable) -> te.Tensor:
        return self.product.compute(left, right)


@operator("nn.dense", Pattern.OUT_ELEMWISE_FUSABLE)
class Dense(Multiplication):
    """Multiply the data's last axis by a weight of shape (units, inputs)."""

    units: int | None
    out_dtype: DType = ""

    @property
    def product(self) -> MatrixProduct:
        return MatrixProduct(False, True, self.out_dtype, self.units)

    def infer(self, left: TensorType, right: TensorType) -> TensorType:
        require_rank(right, 2, "the weight")
        return super().infer(left, right)


@operator("nn.matmul", Pattern.OUT_ELEMWISE_FUSABLE)
class Matmul(Multiplication):
    """Multiply two matrices, either of them transposed."""

    units: int | None
    out_dtype: DType = ""
    transpose_a: bool = False
    transpose_b: bool = False

    @property
    def product(self) -> MatrixProduct:
        return MatrixProduct(self.transpose_a, self.transpose_b, self.out_dtype, self.units)


@operator("nn.batch_matmul", Pattern.OUT_ELEMWISE_FUSABLE)
class BatchMatmul(Multiplication):
    """Multiply two stacks of matrices. A stack of one serves every matrix of the other."""

    out_dtype: DType = ""
    transpose_a: bool = False
    transpose_b: bool = False

    @property
    def product(self) -> MatrixProduct:
        return MatrixProduct(self.transpose_a, self.transpose_b, self.out_dtype)

    def infer(self, left: TensorType, right: TensorType) -> TensorType:
        require_rank(left, 3, "the first operand")
        require_rank(right, 3, "the second operand")
        return super().infer(left, right)
