"""Reductions over a set of axes.

Integers accumulate in their own type and wrap; float16 accumulates in float32. A NaN is
the extreme wherever there is one.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import asdict
from typing import ClassVar

import numpy as np

from cgen._base.dtypes import DTYPES, Array, integer_range, is_float
from cgen._ir.loops import te, tir
from cgen._ir.ops.checks import (
    NUMBERS,
    require,
    require_broadcast,
    require_dtype,
    require_elements,
    require_float,
    require_rank,
    same_dtype,
)
from cgen._ir.ops.shapes import (
    Dim,
    Dims,
    dim_product,
    is_fixed,
    normalize_axes,
    ravel_index,
    without_axes,
)
from cgen._ir.ops.tensor.arithmetic import Divide
from cgen._ir.ops.tensor.elementwise import Index, broadcast_load, widened
from cgen._ir.relay.operator import Ints, Operator, Pattern, operator
from cgen._ir.relay.types import TensorType

# A position and the value there.
Candidate = tuple[tir.PrimExpr, tir.PrimExpr]


def total_of(
    term: tir.PrimExpr, steps: Sequence[tir.IterVar], reducer: te.comm_reducer
) -> tir.PrimExpr:
    """The term reduced over the steps, of which there may be none."""
    return reducer(term, axis=list(steps)) if steps else term


class AlongAxes(Operator):
    """Which axes are reduced: `axis`, or with `exclude` the others, or by default all."""

    axis: Ints | None = None
    keepdims: bool = False

    def excludes(self) -> bool:
        raise NotImplementedError

    def reduced_axes(self, rank: int) -> Ints:
        if not self.axis:
            return tuple(range(rank))
        named = normalize_axes(self.axis, rank)
        return tuple(axis for axis in range(rank) if (axis in named) != self.excludes())

    def reduced_count(self, shape: Dims) -> Dim:
        return dim_product(shape[axis] for axis in self.reduced_axes(len(shape)))

    def reduced_shape(self, shape: Dims) -> Dims:
        return without_axes(shape, self.reduced_axes(len(shape)), self.keepdims)

    def fold(
        self, shape: Ints, element: Callable[[Index, Sequence[tir.IterVar]], tir.Operand]
    ) -> te.Tensor:
        """Each result is `element(index, steps)`; the index into the data holds the steps."""
        steps = {axis: te.reduce_axis((0, shape[axis])) for axis in self.reduced_axes(len(shape))}
        kept = [axis for axis in range(len(shape)) if self.keepdims or axis not in steps]

        def result(*index: tir.PrimExpr) -> tir.Operand:
            positions = {**dict(zip(kept, index)), **steps}
            return element([positions[axis] for axis in range(len(shape))], list(steps.values()))

        return te.compute(self.reduced_shape(shape), result)


class AxisReduction(AlongAxes):
    exclude: bool = False

    def excludes(self) -> bool:
        return self.exclude


class Fold(AxisReduction):
    """A reduction by one associative function."""

    dtypes: ClassVar[tuple[str, ...]] = NUMBERS
    ufunc: ClassVar[np.ufunc]
    reducer: ClassVar[te.comm_reducer]

    def infer(self, data: TensorType) -> TensorType:
        require_dtype(data, self.dtypes)
        if self.ufunc.identity is None:
            require_elements(self.reduced_count(data.shape), "the reduced axes")
        return TensorType(self.reduced_shape(data.shape), data.dtype)

    def reference(self, data: Array) -> Array:
        wide = "float64" if is_float(data.dtype.name) else data.dtype.name
        axes = self.reduced_axes(data.ndim)
        with np.errstate(all="ignore"):
            total = self.ufunc.reduce(data, axes, wide, keepdims=self.keepdims)
            return np.asarray(total, data.dtype)

    def compute(self, data: te.Tensor) -> te.Tensor:
        return self.fold(
            data.concrete_shape,
            lambda at, steps: total_of(widened(data[at]), steps, self.reducer).astype(data.dtype),
        )


@operator("sum", Pattern.COMM_REDUCE)
class Sum(Fold):
    """As in TVM, the sum of truth values is whether any is true."""

    dtypes = DTYPES
    ufunc = np.add
    reducer = te.sum

    def compute(self, data: te.Tensor) -> te.Tensor:
        return Any(**asdict(self)).compute(data) if data.dtype == "bool" else super().compute(data)


@operator("prod", Pattern.COMM_REDUCE)
class Prod(Fold):
    ufunc = np.multiply
    reducer = te.comm_reducer(lambda x, y: x * y, lambda dtype: tir.const(1, dtype), "prod")


@operator("max", Pattern.COMM_REDUCE)
class Max(Fold):
    dtypes = DTYPES
    ufunc = np.maximum
    reducer = te.max


@operator("min", Pattern.COMM_REDUCE)
class Min(Fold):
    dtypes = DTYPES
    ufunc = np.minimum
    reducer = te.min


@operator("all", Pattern.COMM_REDUCE)
class All(Fold):
    dtypes = ("bool",)
    ufunc = np.logical_and
    reducer = te.comm_reducer(lambda x, y: x & y, lambda _: tir.const(True), "all")


@operator("any", Pattern.COMM_REDUCE)
class Any(Fold):
    dtypes = ("bool",)
    ufunc = np.logical_or
    reducer = te.comm_reducer(lambda x, y: x | y, lambda _: tir.const(False), "any")


@operator("mean", Pattern.COMM_REDUCE)
class Mean(AxisReduction):
    """For integers the wrapped sum divided by the count, truncating toward zero."""

    def infer(self, data: TensorType) -> TensorType:
        require_dtype(data, NUMBERS)
        count = self.reduced_count(data.shape)
        require_elements(count, "the reduced axes")
        require(
            is_float(data.dtype) or not is_fixed(count) or count <= integer_range(data.dtype)[1],
            f"the count of {count} elements does not fit {data.dtype}",
            "Cast the data to a wider type first.",
        )
        return TensorType(self.reduced_shape(data.shape), data.dtype)

    def reference(self, data: Array) -> Array:
        wide = data.astype(np.float64) if is_float(data.dtype.name) else data
        total = Sum(**asdict(self)).reference(wide)
        count = np.array(self.reduced_count(data.shape), wide.dtype)
        return Divide().reference(total, count).astype(data.dtype)

    def compute(self, data: te.Tensor) -> te.Tensor:
        def mean(at: Index, steps: Sequence[tir.IterVar]) -> tir.PrimExpr:
            total = total_of(widened(data[at]), steps, te.sum)
            count = tir.const(self.reduced_count(data.concrete_shape), total.dtype)
            return tir.div(total, count).astype(data.dtype)

        return self.fold(data.concrete_shape, mean)


@operator("variance", Pattern.COMM_REDUCE)
class Variance(AxisReduction):
    """The mean squared distance from a given mean."""

    unbiased: bool = False

    def infer(self, data: TensorType, mean: TensorType) -> TensorType:
        require_float(data)
        require_rank(mean, data.rank, "the mean")
        require_broadcast(mean.shape, data.shape)
        return TensorType(self.reduced_shape(data.shape), same_dtype(data, mean))

    def reference(self, data: Array, mean: Array) -> Array:
        with np.errstate(all="ignore"):
            squares = np.square(data.astype(np.float64) - mean)
            total = squares.sum(self.reduced_axes(data.ndim), keepdims=self.keepdims)
            return np.asarray(total / (self.reduced_count(data.shape) - self.unbiased), data.dtype)

    def compute(self, data: te.Tensor, mean: te.Tensor) -> te.Tensor:
        def variance(at: Index, steps: Sequence[tir.IterVar]) -> tir.PrimExpr:
            distance = widened(data[at]) - widened(broadcast_load(mean, at))
            count = self.reduced_count(data.concrete_shape) - self.unbiased
            return tir.div(total_of(distance * distance, steps, te.sum), count).astype(data.dtype)

        return self.fold(data.concrete_shape, variance)


class ArgExtreme(AlongAxes):
    """The row-major position of the extreme among the reduced axes."""

    select_last_index: bool = False
    exclude: bool = False

    def find(self, rows: Array) -> Array:
        """The first position of the extreme in each row."""
        raise NotImplementedError

    def beats(self, x: tir.PrimExpr, rival: tir.PrimExpr) -> tir.PrimExpr:
        raise NotImplementedError

    def excludes(self) -> bool:
        return self.exclude

    def infer(self, data: TensorType) -> TensorType:
        require_elements(self.reduced_count(data.shape), "the reduced axes")
        return TensorType(self.reduced_shape(data.shape), "int32")

    def reference(self, data: Array) -> Array:
        axes = self.reduced_axes(data.ndim)
        count = self.reduced_count(data.shape)
        moved = np.moveaxis(data, axes, range(-len(axes), 0))
        rows = moved.reshape(*self.reduced_shape(data.shape), count)
        if self.select_last_index:
            return np.asarray(count - 1 - self.find(rows[..., ::-1]), np.int32)
        return np.asarray(self.find(rows), np.int32)

    def compute(self, data: te.Tensor) -> te.Tensor:
        sizes = [data.concrete_shape[axis] for axis in self.reduced_axes(data.ndim)]
        reducer = te.comm_reducer(self._combine, lambda _, dtype: (-1, tir.const(0, dtype)), "best")

        def position(at: Index, steps: Sequence[tir.IterVar]) -> tir.Operand:
            candidate = (ravel_index(steps, sizes), widened(data[at]))
            return reducer(candidate, axis=steps)[0] if steps else 0

        return self.fold(data.concrete_shape, position)

    def _combine(self, best: Candidate, new: Candidate) -> Candidate:
        if self.select_last_index:
            wins = ~self.beats(best[1], new[1])
        else:
            wins = self.beats(new[1], best[1])
        wins |= best[0] < 0
        return tir.Select(wins, new[0], best[0]), tir.Select(wins, new[1], best[1])


@operator("argmax", Pattern.COMM_REDUCE)
class Argmax(ArgExtreme):
    def find(self, rows: Array) -> Array:
        return np.asarray(rows.argmax(axis=-1))

    def beats(self, x: tir.PrimExpr, rival: tir.PrimExpr) -> tir.PrimExpr:
        return ~(x <= rival) & ~tir.isnan(rival)


@operator("argmin", Pattern.COMM_REDUCE)
class Argmin(ArgExtreme):
    def find(self, rows: Array) -> Array:
        return np.asarray(rows.argmin(axis=-1))

    def beats(self, x: tir.PrimExpr, rival: tir.PrimExpr) -> tir.PrimExpr:
        return ~(x >= rival) & ~tir.isnan(rival)
