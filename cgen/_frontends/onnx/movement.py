"""Operators that reshape, reorder, cut, join or pad, by positions known at compile time."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from cgen._base.numbers import ceil_div
from cgen._frontends.graph import dtype_of, shape_of
from cgen._frontends.onnx.layer import OnnxLayer, Value, converts
from cgen._frontends.onnx.tensors import DAMAGED, require_size
from cgen._ir.ops.checks import require, require_positive, require_rank
from cgen._ir.ops.shapes import broadcast_shapes, normalize_axes, replaced
from cgen._ir.relay.expr import Expr

# ONNX Runtime runs to the end for these, also when it goes backwards.
_OPEN_ENDS = (2**31 - 1, 2**63 - 1)


@converts("Identity")
def _identity(layer: OnnxLayer) -> Value:
    value = layer.value(0)
    return layer.input(0) if value is None else value


@converts("Reshape")
def _reshape(layer: OnnxLayer) -> Expr:
    data, shape = layer.input(0), layer.ints(1, "shape")
    if not layer.flag("allowzero"):
        old = (*shape_of(data), *[0] * len(shape))
        shape = tuple(size or kept for size, kept in zip(shape, old))
    require(shape.count(-1) <= 1, "its shape has -1 twice", DAMAGED)
    return layer.graph.reshape(data, shape)


@converts("Flatten")
def _flatten(layer: OnnxLayer) -> Expr:
    shape = shape_of(layer.input(0))
    axis = len(shape) if layer.attribute("axis") == len(shape) else layer.axis()
    return layer.graph.reshape(layer.input(0), (math.prod(shape[:axis]), math.prod(shape[axis:])))


@converts("Squeeze")
def _squeeze(layer: OnnxLayer) -> Expr:
    shape, axes = shape_of(layer.input(0)), layer.listed("axes", 1)
    ones = [axis for axis, size in enumerate(shape) if size == 1]
    dropped = normalize_axes(axes or ones, len(shape))
    require(set(dropped) <= set(ones), "only dimensions of 1 can be squeezed")
    return layer.graph.reshape(layer.input(0), [n for i, n in enumerate(shape) if i not in dropped])


@converts("Unsqueeze")
def _unsqueeze(layer: OnnxLayer) -> Expr:
    shape, axes = list(shape_of(layer.input(0))), layer.listed("axes", 1) or ()
    for axis in sorted(normalize_axes(axes, len(shape) + len(axes))):
        shape.insert(axis, 1)
    return layer.graph.reshape(layer.input(0), shape)


@converts("Transpose")
def _transpose(layer: OnnxLayer) -> Expr:
    data = layer.input(0)
    backwards = range(len(shape_of(data)))[::-1]
    return layer.graph.transpose(data, layer.attribute("perm", backwards))


@converts("Expand")
def _expand(layer: OnnxLayer) -> Expr:
    data, shape = layer.input(0), layer.ints(1, "shape")
    require_size(shape, dtype_of(data))
    return layer.graph.broadcast(data, broadcast_shapes(shape_of(data), shape))


@converts("Tile")
def _tile(layer: OnnxLayer) -> Expr:
    data, repeats = layer.input(0), layer.ints(1, "repeats")
    require(len(repeats) == len(shape_of(data)), "it needs one repeat for each axis", DAMAGED)
    return layer.call("tile", data, reps=repeats) if set(repeats) - {1} else data


@converts("Concat")
def _concat(layer: OnnxLayer) -> Expr:
    filled = [part for part in layer.inputs() if 0 not in shape_of(part)]
    return layer.graph.concatenate(filled or layer.inputs(), layer.attribute("axis"))


def chunk_sizes(total: int, chunk: int) -> list[int]:
    """Equal parts, but for a smaller last one."""
    require_positive(chunk, "the size of a part")
    return [min(chunk, total - start) for start in range(0, total, chunk)]


@converts("Split")
def _split(layer: OnnxLayer) -> list[Expr]:
    data, axis, count = layer.input(0), layer.axis(), len(layer.node.output)
    require(layer.attribute("num_outputs", count) == count, "num_outputs is wrong", DAMAGED)
    total = shape_of(data)[axis]
    sizes = layer.listed("split", 1) or chunk_sizes(total, max(ceil_div(total, count), 1))
    require(len(sizes) <= count, f"it has {count} outputs for {len(sizes)} parts", DAMAGED)
    return layer.graph.split(data, [*sizes, *[0] * (count - len(sizes))], axis)


@converts("Slice")
def _slice(layer: OnnxLayer) -> Expr:
    data = layer.input(0)
    starts, ends = layer.listed("starts", 1) or (), layer.listed("ends", 2) or ()
    axes = layer.listed("axes", 3) or range(len(starts))
    steps = layer.listed("steps", 4) or (1,) * len(starts)
    require(len(starts) == len(ends) == len(axes) == len(steps), "its lists differ", DAMAGED)
    require(all(steps), "a step is 0", DAMAGED)
    ranges = [range(size) for size in shape_of(data)]
    for axis, start, end, step in zip(normalize_axes(axes, len(ranges)), starts, ends, steps):
        # Unlike in Python, a start before the first element is that element in both directions.
        first = max(start, -len(ranges[axis]))
        chosen = ranges[axis][first : None if end in _OPEN_ENDS else end : step]
        ranges[axis] = range(chosen[0], chosen[0] + 1) if len(chosen) == 1 else chosen
    return layer.graph.slice(data, ranges)


@converts("Pad")
def _pad(layer: OnnxLayer) -> Expr:
    graph, data = layer.graph, layer.input(0)
    mode = layer.choice("mode", ("constant", "reflect", "edge", "wrap"))
    widths = _pad_widths(layer)
    if mode == "constant":
        is_given = layer.has_input(2)
        fill = graph.reshape(layer.input(2), ()) if is_given else layer.attribute("value", 0)
        return graph.pad(data, widths, fill)
    kept = [range(max(-a, 0), size - max(-b, 0)) for (a, b), size in zip(widths, shape_of(data))]
    require(all(each.start <= each.stop for each in kept), "its pads remove more than there is")
    data, widths = graph.slice(data, kept), [(max(a, 0), max(b, 0)) for a, b in widths]
    require_size(tuple(len(each) + sum(pair) for each, pair in zip(kept, widths)), dtype_of(data))
    for axis, pair in enumerate(widths):
        if any(pair):
            require(kept[axis], f"an empty axis has nothing to {mode}")
            data = _copy_pad(layer, data, axis, pair, mode)
    return data


def _copy_pad(layer: OnnxLayer, data: Expr, axis: int, pair: Sequence[int], mode: Any) -> Expr:
    """Relay's own padding needs no table, but cannot wrap or reflect more than once."""
    shape = shape_of(data)
    if mode == "wrap" or max(pair) >= shape[axis]:
        layer.budget.count_table(shape[axis] + sum(pair))
        positions = np.pad(np.arange(shape[axis], dtype=np.int32), pair, mode)
        return layer.call("take", data, positions, axis=axis, mode="fast")
    widths = replaced([(0, 0)] * len(shape), axis, tuple(pair))
    return layer.call("nn.pad", data, 0, pad_width=widths, pad_mode=mode)


def _pad_widths(layer: OnnxLayer) -> list[tuple[int, int]]:
    rank, pads = len(shape_of(layer.input(0))), layer.listed("pads", 1) or ()
    axes = normalize_axes(layer.ints(3, "axes"), rank) if layer.has_input(3) else range(rank)
    require(len(pads) == 2 * len(axes), f"it needs {2 * len(axes)} pads, not {len(pads)}", DAMAGED)
    given = dict(zip(axes, zip(pads, pads[len(axes) :])))
    return [given.get(axis, (0, 0)) for axis in range(rank)]


@converts("DepthToSpace")
def _depth_to_space(layer: OnnxLayer) -> Expr:
    block, mode = layer.attribute("blocksize"), layer.choice("mode", ("DCR", "CRD"), "DCR")
    return layer.call("nn.depth_to_space", layer.input(0), block_size=block, mode=mode)


@converts("SpaceToDepth")
def _space_to_depth(layer: OnnxLayer) -> Expr:
    graph, data, block = layer.graph, layer.input(0), layer.attribute("blocksize")
    if layer.choice("mode", ("DCR", "CRD"), "DCR") == "DCR":
        return layer.call("nn.space_to_depth", data, block_size=block)
    require_rank(data.tensor_type, 4)
    require_positive(block, "blocksize")
    batch, channels, height, width = shape_of(data)
    blocks = graph.reshape(data, (batch, channels, height // block, block, width // block, block))
    moved = graph.transpose(blocks, (0, 1, 3, 5, 2, 4))
    return graph.reshape(moved, (batch, channels * block**2, height // block, width // block))


@converts("Trilu")
def _trilu(layer: OnnxLayer) -> Expr:
    diagonal = layer.input(1) if layer.has_input(1) else np.array(0, np.int32)
    return layer.call("trilu", layer.input(0), diagonal, upper=layer.flag("upper"))
