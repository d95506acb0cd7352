"""Follows a count through shape arithmetic, so that a later shape can be told to be that count."""

from __future__ import annotations

import numpy as np

from cgen._base.dtypes import Array, is_integer
from cgen._frontends.graph import dtype_of, shape_of
from cgen._frontends.onnx.counted import Count, Sizes
from cgen._frontends.onnx.layer import OnnxLayer, Value, as_tensor
from cgen._ir.relay.expr import Constant

# These are linear in their first input, or in all.
_MOVING = (
    *("Cast", "Expand", "Flatten", "Gather", "Identity", "Neg", "Reshape", "Shape", "Slice"),
    *("Split", "Squeeze", "Transpose", "Unsqueeze"),
)
_COMBINING = ("Add", "Concat", "Sub", "Where")


def sizes_among(layer: OnnxLayer) -> dict[int, Sizes]:
    return {at: value for at, value in enumerate(layer.values) if isinstance(value, Sizes)}


def limited(layer: OnnxLayer, count: Count, most: int) -> Count:
    """The smaller of the two. Equal arguments give an equal count."""
    if most >= count.most:
        return count
    new = Count(layer.call("minimum", count.value, most), most)
    return layer.scope.context.limited_counts.setdefault((count, most), new)


def convert_sizes(layer: OnnxLayer) -> list[Value]:
    """For a layer with sizes but no counted tensors. What is not linear is left to run time."""
    sizes = sizes_among(layer)
    first, *others = sizes.values()
    rest = (at for at in range(len(layer.values)) if at not in sizes)
    is_alone = all(map(layer.is_known, rest)) and all(each.count == first.count for each in others)
    results = _followed(layer, sizes, first) if is_alone else None
    computed = {at: each.computed(layer.graph) for at, each in sizes.items() if results is None}
    return results or layer.with_inputs(computed).convert()


def _followed(layer: OnnxLayer, sizes: dict[int, Sizes], first: Sizes) -> list[Value] | None:
    def results_at(count: int) -> list[Array]:
        known = layer.with_inputs({at: each.at(count) for at, each in sizes.items()})
        return [layer.graph.evaluate(as_tensor(result)) for result in known.convert()]

    is_single = len(sizes) == 1
    if layer.kind in _COMBINING or (is_single and _is_linear(layer, *sizes)):
        pairs = list(zip(results_at(0), results_at(1)))
        if not all(is_integer(zero.dtype.name) and zero.itemsize >= 4 for zero, _ in pairs):
            return None
        return [first.count.sizes(*pair) for pair in pairs]
    if not is_single or len(layer.values) != 2:
        return None
    other = layer.input(1 - next(iter(sizes)))
    if layer.kind == "Equal" and first.at_zero.min(initial=0) >= 0 <= first.slopes.min(initial=0):
        # Exporters ask whether a size is -1.
        return [Constant(results_at(0)[0])] if np.all(layer.graph.evaluate(other) < 0) else None
    if layer.kind == "Min" and is_count(first) and np.prod(shape_of(other)) == 1:
        most, (one,) = layer.graph.evaluate(other).item(), results_at(1)
        if most > 0 and is_integer(dtype_of(other)):
            return [Sizes(limited(layer, first.count, most), np.zeros_like(one), one)]
    return None


def _is_linear(layer: OnnxLayer, position: int) -> bool:
    return layer.kind == "Mul" or (layer.kind in _MOVING and position == 0)


def is_count(sizes: Sizes) -> bool:
    """Whether it is one number, the count itself."""
    return sizes.at_zero.size == 1 and (sizes.at_zero.item(), sizes.at_one.item()) == (0, 1)
