"""Axes, broadcasting and index arithmetic, for type rules and for tensor expressions.

In a type rule a dimension is an int or is open: `?` or a symbol. Arithmetic on an open dimension
gives `?`, and an open dimension conflicts with nothing until it is fixed.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

from cgen._base.errors import Error
from cgen._ir.relay import types

Dim = Any
Dims = tuple[Dim, ...]
Item = TypeVar("Item")


def is_fixed(dim: Dim) -> bool:
    return isinstance(dim, int)


def dims_differ(first: Dim, second: Dim) -> bool:
    return is_fixed(first) and is_fixed(second) and first != second


def derived_dim(rule: Callable[..., int], *dims: Dim) -> Dim:
    """`rule(*dims)` if all of them are fixed, otherwise `?`."""
    return rule(*dims) if all(map(is_fixed, dims)) else types.AnyDim()


def dim_product(dims: Iterable[Dim]) -> Dim:
    factors = [dim for dim in dims if not (is_fixed(dim) and dim == 1)]
    if len(factors) == 1:
        return factors[0]
    return derived_dim(lambda *sizes: math.prod(sizes), *factors)


def shape_text(shape: Iterable[Dim]) -> str:
    return f"({', '.join(map(str, shape))})"


def normalize_axis(axis: int, rank: int, what: str = "axis") -> int:
    """The axis counted from the front."""
    if not -rank <= axis < rank:
        remedy = f"Give a number from {-rank} to {rank - 1}." if rank else "A scalar has no axes."
        raise Error(f"{what} {axis} is out of range for rank {rank}", remedy=remedy)
    return axis % rank


def normalize_axes(axes: Iterable[int], rank: int, what: str = "axis") -> tuple[int, ...]:
    """Distinct axes counted from the front, in the order given."""
    normalized: list[int] = []
    for axis in axes:
        if normalize_axis(axis, rank, what) in normalized:
            raise Error(f"{what} {axis} is given twice")
        normalized.append(axis % rank)
    return tuple(normalized)


def replaced(items: Sequence[Item], axis: int, *replacements: Item) -> tuple[Item, ...]:
    """A shape or index with the item at `axis`, which may be negative, replaced by any number."""
    axis %= len(items)
    return (*items[:axis], *replacements, *items[axis + 1 :])


def inserted(items: Sequence[Item], axis: int, *additions: Item) -> tuple[Item, ...]:
    """A shape or index with more items, the first of them at position `axis`."""
    return (*items[:axis], *additions, *items[axis:])


def without_axes(shape: Dims, axes: Sequence[int], keepdims: bool) -> Dims:
    """The shape after a reduction over these axes."""
    if keepdims:
        return tuple(1 if axis in axes else dim for axis, dim in enumerate(shape))
    return tuple(dim for axis, dim in enumerate(shape) if axis not in axes)


def broadcast_shapes(*shapes: Sequence[Dim]) -> Dims:
    """The common shape by numpy's rule."""
    result: list[Dim] = [1] * max(map(len, shapes))
    for shape in shapes:
        for axis, dim in enumerate(shape, len(result) - len(shape)):
            if dims_differ(dim, result[axis]) and 1 not in (dim, result[axis]):
                raise Error(
                    f"the shapes {' and '.join(map(shape_text, shapes))} do not broadcast",
                    remedy="Counted from the last, dimensions must be equal or one of them 1.",
                )
            result[axis] = _broadcast_dim(result[axis], dim)
    return tuple(result)


def _broadcast_dim(first: Dim, second: Dim) -> Dim:
    if is_fixed(first):
        return second if first == 1 else first
    if is_fixed(second):
        return first if second == 1 else second
    return first if first == second else types.AnyDim()


def broadcast_index(index: Sequence[Any], shape: Sequence[int]) -> tuple[Any, ...]:
    """Where the element at `index` of a broadcast result lies in an operand of `shape`."""
    trailing = index[len(index) - len(shape) :]
    return tuple(0 if size == 1 else position for position, size in zip(trailing, shape))


def ravel_index(index: Sequence[Any], shape: Sequence[int]) -> Any:
    """The row-major offset of an index, whose items are ints or loop expressions."""
    offset: Any = 0
    for position, size in zip(index, shape):
        offset = offset * size + position
    return offset


def unravel_index(offset: Any, shape: Sequence[int]) -> tuple[Any, ...]:
    """The index of a row-major offset that lies within the shape."""
    index = []
    for axis, size in enumerate(shape):
        position = offset // max(math.prod(shape[axis + 1 :]), 1)
        index.append(position % max(size, 1) if math.prod(shape[:axis]) > 1 else position)
    return tuple(index)
