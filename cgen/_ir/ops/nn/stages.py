"""Pieces of tensor expression that the families of this package share."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, Protocol

import numpy as np

from cgen._base.dtypes import Array, Shape
from cgen._ir.loops import te, tir
from cgen._ir.ops.tensor.conversion import cast_array
from cgen._ir.ops.tensor.elementwise import Index


class Readable(Protocol):
    """A tensor, or a view that works out each element where it is read."""

    @property
    def concrete_shape(self) -> Shape: ...

    @property
    def dtype(self) -> str: ...

    def __getitem__(self, index: tuple[Any, ...], /) -> tir.PrimExpr: ...


def number_as(value: float, dtype: str) -> Array:
    """A number that an attribute holds, converted to the data's type."""
    return cast_array(np.array(value), dtype)


def reduce_axes(extents: Sequence[int], name: str = "k") -> list[Any]:
    return [te.reduce_axis((0, extent), f"{name}{axis}") for axis, extent in enumerate(extents)]


def reduced(
    shape: Shape,
    axes: Sequence[int],
    term: Callable[[tuple[Any, ...]], tir.PrimExpr],
    reducer: Callable[..., Any] = te.sum,
    name: str = "sum",
    finish: Callable[[tir.PrimExpr], tir.PrimExpr] = lambda total: total,
) -> Callable[[Index], tir.PrimExpr]:
    """Reduce `term` over some axes of `shape`. The result is read with an index into `shape`.

    `finish` is applied once to each result, and not at each place that reads it.
    """
    kept = [axis for axis in range(len(shape)) if axis not in axes]

    def element(*index: Any) -> Any:
        steps = reduce_axes([shape[axis] for axis in axes])
        by_axis = dict(zip([*kept, *axes], [*index, *steps]))
        value = term(tuple(by_axis[axis] for axis in range(len(shape))))
        return finish(reducer(value, axis=steps) if steps else value)

    stage = te.compute([shape[axis] for axis in kept], element, name=name)
    return lambda index: stage[tuple(index[axis] for axis in kept)]


def inside(positions: Index, sizes: Sequence[int]) -> list[tir.PrimExpr]:
    """The conditions under which each position lies on its axis."""
    return [test for at, size in zip(positions, sizes) for test in (at >= 0, at < size)]


def all_of(conditions: Sequence[tir.PrimExpr]) -> tir.PrimExpr:
    return tir.all(*conditions) if conditions else tir.const(True, "bool")


def guarded(conditions: Sequence[tir.PrimExpr], value: tir.PrimExpr, fill: Any = 0) -> tir.PrimExpr:
    """`value` if all conditions hold, otherwise `fill`, and then `value` is not evaluated."""
    if not conditions:
        return value
    if not isinstance(fill, tir.PrimExpr):
        fill = tir.const(fill, value.dtype)
    return tir.if_then_else(all_of(conditions), value, fill)


def clamped(value: Any, low: float, high: float) -> tir.PrimExpr:
    return tir.min(tir.max(value, tir.const(low, value.dtype)), tir.const(high, value.dtype))


def confined(position: tir.PrimExpr, low: float, high: float) -> tir.PrimExpr:
    """A floating-point position made safe to convert to an index. NaN gives `low`."""
    return guarded([position > low], tir.min(position, tir.const(high, position.dtype)), low)
