"""Decides which channels each space keeps, and rebuilds the layers for them.

A channel goes if no reader needs it: the reader's weights for it are 0, or it is a constant that
the reader's bias can take up. Spare channels round the count up. They copy a real channel, and
every reader has weights of 0 for them.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from cgen._base.cores.core import Core
from cgen._base.dtypes import Array
from cgen._base.numbers import ceil_div
from cgen._ir.relay.expr import Call, Expr
from cgen._ir.relay.traversal import post_order, with_children
from cgen._lowering.passes.building import RESHAPES, altered, operator_of, reshaped, shape_of
from cgen._lowering.passes.channels.ranges import (
    ValueRange,
    channel_ranges,
    filter_arrays,
    is_padded,
)
from cgen._lowering.passes.channels.spaces import Space, Spaces, find_spaces

# Whole words pay for at most this much more work.
_MOST_GROWTH = 1.2


@dataclass(frozen=True)
class _Choice:
    # For each old channel, whether it is needed; for each new one, which old one it is.
    needed: Array
    order: Array


def prune_channels(body: Expr, target: Core) -> Expr:
    order = post_order(body)
    if not any(map(filter_arrays, order)):
        return body
    spaces, ranges = find_spaces(order), channel_ranges(order)
    choices: dict[Space, _Choice] = {}
    # Later spaces come first, since a filter that goes no longer needs its inputs.
    for space in reversed(dict.fromkeys(spaces.of.values())):
        if not space.pinned:
            needed = np.zeros(space.channels, bool)
            for reader in space.readers:
                source = ranges[spaces.sources[reader]]
                needed |= _needed_by(reader, source, choices.get(spaces.of[reader]))
            may_grow = target.pads_channels and _is_read_by_windows(space)
            if choice := _choose(needed, target.channel_multiple, may_grow):
                choices[space] = choice
    rebuilt: dict[Expr, Expr] = {}
    for node in order:
        rebuilt[node] = _rebuilt(node, rebuilt, spaces, choices, ranges)
    return rebuilt[body]


def _taps(reader: Call, channels: int) -> Array:
    """The weights as [filter, tap, channel]."""
    arrays = filter_arrays(reader)
    assert arrays
    return arrays[0].reshape(len(arrays[0]), -1, channels)


def _needed_by(reader: Call, source: ValueRange, result: _Choice | None) -> Array:
    taps = _taps(reader, len(source.low))
    is_read = (taps[result.needed] if result else taps).any(axis=(0, 1))
    is_foldable = source.low == source.high
    if is_padded(reader):
        is_foldable &= source.low == operator_of(reader).input_zero_point
    return np.asarray(is_read & ~is_foldable)


def _is_read_by_windows(space: Space) -> bool:
    return any(math.prod(shape_of(reader.args[1])[1:-1]) > 1 for reader in space.readers)


def _choose(needed: Array, multiple: int, may_grow: bool) -> _Choice | None:
    """None if the channels stay as they are."""
    kept = np.flatnonzero(needed)
    count = ceil_div(max(len(kept), 1), multiple) * multiple
    if count > len(needed) and not (may_grow and count <= len(kept) * _MOST_GROWTH):
        count = max(len(kept), 1)
    if count == len(needed):
        return None
    spare = np.full(count - len(kept), needed.argmax())
    return _Choice(needed, np.concatenate([kept, spare]))


def _rebuilt(
    node: Expr,
    rebuilt: Mapping[Expr, Expr],
    spaces: Spaces,
    choices: Mapping[Space, _Choice],
    ranges: Mapping[Expr, ValueRange],
) -> Expr:
    children = [rebuilt[child] for child in node.children()]
    result = choices.get(spaces.of[node]) if node in spaces.of else None
    if isinstance(node, Call) and node in spaces.sources:
        source = spaces.sources[node]
        inputs = choices.get(spaces.of[source])
        if inputs or result:
            return _full_layer(node, rebuilt[source], ranges[source], inputs, result)
    if result is None:
        return with_children(node, children)
    assert isinstance(node, Call)
    if arrays := filter_arrays(node):
        filters = (array[result.order] for array in arrays)
        return altered(node, children[0], *filters, groups=len(result.order))
    if isinstance(node.operator, RESHAPES):
        return reshaped(children[0], (*shape_of(node)[:-1], len(result.order)))
    return altered(node, *children)


def _full_layer(
    layer: Call, source: Expr, bounds: ValueRange, inputs: _Choice | None, result: _Choice | None
) -> Call:
    arrays = filter_arrays(layer)
    assert arrays
    weights, bias, multiplier, shift = arrays
    if inputs:
        taps = _taps(layer, len(inputs.needed))
        steps = np.where(inputs.needed, 0, bounds.low - operator_of(layer).input_zero_point)
        total = bias + taps.sum(1, dtype=np.int64) @ steps
        bias = total.astype(bias.dtype) if (total.astype(bias.dtype) == total).all() else total
        taps = taps[..., inputs.order]
        taps[..., inputs.needed.sum() :] = 0
        weights = taps.reshape(*weights.shape[:-1], -1)
    filters = result.order if result else slice(None)
    operand = reshaped(source, (*shape_of(layer.args[0])[:-1], weights.shape[-1]))
    return altered(layer, operand, *(each[filters] for each in (weights, bias, multiplier, shift)))
