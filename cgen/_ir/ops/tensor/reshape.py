"""Operators that keep the elements in their order and change only the shape."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from cgen._base.dtypes import Array
from cgen._base.errors import Error
from cgen._ir.loops import te, tir
from cgen._ir.ops.checks import require, require_result_rank
from cgen._ir.ops.shapes import (
    Dim,
    Dims,
    dim_product,
    dims_differ,
    inserted,
    is_fixed,
    normalize_axes,
    normalize_axis,
    ravel_index,
    shape_text,
    unravel_index,
)
from cgen._ir.relay.operator import Ints, Operator, Pattern, operator
from cgen._ir.relay.types import TensorType

COPY, INFER, COPY_REST, MERGE, SPLIT = 0, -1, -2, -3, -4


def reshaped(data: te.Tensor, shape: Ints) -> te.Tensor:
    def element(*index: tir.PrimExpr) -> tir.PrimExpr:
        return data[unravel_index(ravel_index(index, shape), data.concrete_shape)]

    return te.compute(shape, element)


class Reshaping(Operator):
    """The result is the first argument's bytes, so it needs no memory of its own."""

    def new_shape(self, *args: Any, **kwargs: Any) -> Dims:
        """The result's shape, given those of the arguments."""
        raise NotImplementedError

    def result_type(self, data: TensorType, *others: TensorType) -> TensorType:
        shape = self.new_shape(data.shape, *(other.shape for other in others))
        require_result_rank(len(shape))
        before, after = dim_product(data.shape), dim_product(shape)
        require(
            not dims_differ(before, after),
            f"the shape {shape_text(data.shape)} has {before} elements,"
            f" but {shape_text(shape)} has {after}",
        )
        return TensorType(shape, data.dtype)

    def reference(self, *args: Array) -> Array:
        return args[0].reshape(self.new_shape(*(arg.shape for arg in args)))

    def compute(self, *args: te.Tensor) -> te.Tensor:
        return reshaped(args[0], self.new_shape(*(arg.concrete_shape for arg in args)))


@operator("reshape", Pattern.INJECTIVE)
class Reshape(Reshaping):
    """Some numbers in `newshape` are codes.

    0 copies a dimension, unless `allowzero` is set. -1 is inferred, -2 copies all that remain,
    -3 merges the next two, and -4 splits the next one into the two numbers that follow.
    """

    newshape: Ints
    allowzero: bool = False

    def infer(self, data: TensorType) -> TensorType:
        return self.result_type(data)

    def new_shape(self, shape: Dims) -> Dims:
        return self._decode(self.newshape, shape)

    def _decode(self, newshape: Ints, shape: Dims) -> Dims:
        codes, source = iter(newshape), iter(shape)
        result: list[Dim] = []
        # The inferred dimension is the quotient of the dimensions skipped and those spelled out.
        skipped: list[Dim] = []
        spelled: list[int] = []
        for code in codes:
            if code > 0 or code == INFER or (code == COPY and self.allowzero):
                skipped.append(next(source, 1))
                result.append(None if code == INFER else code)
                spelled.append(abs(code))
            else:
                result.extend(self._derive(code, codes, source))
        inferred = [axis for axis, dim in enumerate(result) if dim is None]
        require(len(inferred) <= 1, f"newshape {list(self.newshape)} has more than one -1")
        for axis in inferred:
            result[axis] = _quotient(dim_product([*skipped, *source]), dim_product(spelled))
        return tuple(result)

    def _derive(self, code: int, codes: Iterator[int], source: Iterator[Dim]) -> list[Dim]:
        require(code >= SPLIT, f"{code} has no meaning in newshape")
        if code == COPY_REST:
            return list(source)
        try:
            if code == COPY:
                return [next(source)]
            if code == MERGE:
                return [dim_product([next(source), next(source)])]
            return _split(next(source), next(codes), next(codes))
        except StopIteration:
            raise Error(f"{code} in newshape {list(self.newshape)} runs past the end") from None


def _quotient(whole: Dim, part: int) -> Dim:
    require(part > 0, "a dimension cannot be inferred beside one of size 0")
    return whole // part


def _split(dim: Dim, first: int, second: int) -> list[Dim]:
    require(
        min(first, second) >= INFER and max(first, second) > 0,
        f"-4 in newshape cannot split a dimension into {first} and {second}",
    )
    if first == INFER:
        return [_quotient(dim, second), second]
    return [first, _quotient(dim, first) if second == INFER else second]


@operator("contrib_reverse_reshape", Pattern.INJECTIVE)
class ContribReverseReshape(Reshape):
    """Like `reshape`, with the codes matched from the last dimension backwards."""

    def new_shape(self, shape: Dims) -> Dims:
        return self._decode(self.newshape[::-1], shape[::-1])[::-1]


@operator("reshape_like", Pattern.INJECTIVE)
class ReshapeLike(Reshaping):
    """A range of the data's dimensions is replaced by a range of the second argument's."""

    lhs_begin: int = 0
    lhs_end: int | None = None
    rhs_begin: int = 0
    rhs_end: int | None = None

    def infer(self, data: TensorType, shape_like: TensorType) -> TensorType:
        ranks = {"lhs": data.rank, "rhs": shape_like.rank}
        for name in ("lhs_begin", "lhs_end", "rhs_begin", "rhs_end"):
            bound, rank = getattr(self, name) or 0, ranks[name[:3]]
            require(abs(bound) <= rank, f"{name} {bound} is out of range for rank {rank}")
        return self.result_type(data, shape_like)

    def new_shape(self, shape: Dims, like: Dims) -> Dims:
        rest = () if self.lhs_end is None else shape[self.lhs_end :]
        return (*shape[: self.lhs_begin], *like[self.rhs_begin : self.rhs_end], *rest)


@operator("squeeze", Pattern.INJECTIVE)
class Squeeze(Reshaping):
    """Drop the given axes of size 1, or by default all of them."""

    axis: Ints | None = None

    def infer(self, data: TensorType) -> TensorType:
        return self.result_type(data)

    def new_shape(self, shape: Dims) -> Dims:
        if self.axis is None:
            require(all(map(is_fixed, shape)), "an open dimension may be 1", "Give the axes.")
            return tuple(dim for dim in shape if dim != 1)
        axes = normalize_axes(self.axis, len(shape))
        for axis in axes:
            require(not dims_differ(shape[axis], 1), f"axis {axis} has size {shape[axis]}, not 1")
        return tuple(dim for axis, dim in enumerate(shape) if axis not in axes)


@operator("expand_dims", Pattern.BROADCAST)
class ExpandDims(Reshaping):
    axis: int
    num_newaxis: int = 1

    def infer(self, data: TensorType) -> TensorType:
        require(self.num_newaxis >= 0, f"num_newaxis {self.num_newaxis} is negative")
        require_result_rank(data.rank + self.num_newaxis)
        return self.result_type(data)

    def new_shape(self, shape: Dims) -> Dims:
        return inserted(shape, normalize_axis(self.axis, len(shape) + 1), *[1] * self.num_newaxis)
