"""Layout strings such as "NHWC" or "NCHW4c", which name the axes of a tensor in order."""

from __future__ import annotations

import re
from collections.abc import Sequence

from cgen._base.dtypes import Array
from cgen._ir.ops.checks import require, require_rank
from cgen._ir.ops.shapes import Item
from cgen._ir.relay.operator import Ints
from cgen._ir.relay.types import TensorType

_AXIS = r"[A-Z]|[1-9][0-9]*[a-z]"


def spatial_letters(dimensions: int) -> str:
    return "DHW"[-dimensions:]


def spatial_axes(layout: str, dimensions: int) -> Ints:
    """Where depth, height and width lie, as far as there are any. Other axes may be blocked."""
    letters = spatial_letters(dimensions)
    axes = [name[-1] for name in re.findall(_AXIS, layout)]
    require(
        re.fullmatch(f"({_AXIS})*", layout)
        and len(set(axes)) == len(axes)
        and all(letter in axes and letter.lower() not in axes for letter in letters),
        f"the layout {layout!r} must name each axis once, {', '.join(letters)} among them, unsplit",
    )
    return tuple(map(axes.index, letters))


def checked_spatial_axes(data: TensorType, layout: str, dimensions: int) -> Ints:
    axes = spatial_axes(layout, dimensions)
    require_rank(data, len(re.findall(_AXIS, layout)), f"data in the layout {layout}")
    return axes


def require_permutation(layout: str, canonical: str, what: str) -> None:
    require(
        sorted(layout) == sorted(canonical),
        f"{what} must be the letters of {canonical} in some order, not {layout!r}",
        "Remove the blocks with a layout_transform." if re.search("[0-9]", layout) else "",
    )


def permuted(items: Sequence[Item], source: str, target: str) -> tuple[Item, ...]:
    """A shape or index in the layout `source`, put in the order of `target`."""
    return tuple(items[source.index(letter)] for letter in target)


def transposed(array: Array, source: str, target: str) -> Array:
    return array.transpose(permuted(range(array.ndim), source, target))


def picked(items: Sequence[Item], axes: Ints) -> tuple[Item, ...]:
    return tuple(items[axis] for axis in axes)


def placed(items: Sequence[Item], axes: Ints, values: Sequence[Item]) -> tuple[Item, ...]:
    """A shape or index with `values` at `axes`."""
    by_axis = dict(zip(axes, values))
    return tuple(by_axis.get(axis, item) for axis, item in enumerate(items))


def along(vector: Array, axis: int, rank: int) -> Array:
    """A vector, or one number, shaped to broadcast along one axis of an array."""
    return vector.reshape([-1 if other == axis % rank else 1 for other in range(rank)])
