"""Slices and concatenation, including those whose position is only known at run time.

Keras writes step `i` of a sequence as `concatenate(all[:i], item, all[i + 1:])`. The two slices
have no fixed shape, so they are deferred, and the concatenation becomes an update in place.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from cgen._base import limits
from cgen._base.errors import Error
from cgen._frontends.graph import shape_of
from cgen._frontends.tflite.layer import ANY, Deferred, TfliteLayer, Value, as_tensor, converts
from cgen._frontends.tflite.quantization import requantize, require_same_quantization, stored_as
from cgen._ir.ops.checks import require, require_integer
from cgen._ir.ops.shapes import normalize_axis, replaced
from cgen._ir.relay.expr import Call, Constant, Expr, Tuple


@dataclass(frozen=True)
class SliceIndex:
    """`offset`, plus a run-time number if there is a `base`."""

    base: Expr | None
    offset: int


@dataclass(frozen=True)
class OpenSlice(Deferred):
    data: Expr
    begin: Sequence[SliceIndex]
    size: Sequence[SliceIndex]
    size_vector: Expr
    refusal = "the shape of its input is only known at run time"


def _indices(vector: Expr, depth: int = 0) -> list[SliceIndex] | None:
    """Each element of a short vector that is put together from constants and single numbers."""
    if isinstance(vector, Constant):
        return [SliceIndex(None, value) for value in vector.array.ravel().tolist()]
    is_single = all(size == 1 for size in shape_of(vector))
    opaque = [SliceIndex(vector, 0)] if is_single else None
    if not isinstance(vector, Call) or vector.operator is None or depth > limits.RANK:
        return opaque
    name, first = vector.operator.op_name, vector.args[0]
    if name == "reshape":
        return _indices(first, depth + 1)
    if name == "add" and is_single and isinstance(vector.args[1], Constant):
        (index,) = _indices(first, depth + 1) or [SliceIndex(first, 0)]
        return [SliceIndex(index.base, index.offset + vector.args[1].array.item())]
    if name == "concatenate" and isinstance(first, Tuple) and vector.tensor_type.rank == 1:
        parts = [_indices(field, depth + 1) for field in first.fields]
        return None if None in parts else [index for part in parts for index in part or ()]
    return opaque


def _index_vector(layer: TfliteLayer, position: int, what: str) -> Sequence[SliceIndex]:
    vector = layer.input(position)
    require_integer(vector.tensor_type, f"its {what}")
    require(vector.tensor_type.nbytes <= 8 * limits.RANK, f"its {what} is too long")
    (length,) = shape_of(layer.graph.reshape(vector, (-1,)))
    return _indices(vector) or [SliceIndex(vector, 0)] * length


@converts("SLICE", dtypes=ANY)
def _slice(layer: TfliteLayer) -> Value:
    data, shape = layer.input(0), shape_of(layer.input(0))
    begin, size = _index_vector(layer, 1, "begin"), _index_vector(layer, 2, "size")
    require(len(begin) == len(size) == len(shape), "its begin or size does not match the rank")
    if any(n.base or (n.offset == -1 and start.base) for start, n in zip(begin, size)):
        return OpenSlice(data, begin, size, layer.input(2))
    sizes = [
        whole - start.offset if count.offset == -1 else count.offset
        for whole, start, count in zip(shape, begin, size)
    ]
    if not isinstance(layer.input(1), Constant):
        return layer.call("tflite.dynamic_slice", data, layer.input(1), size=tuple(sizes))
    ranges = [range(start.offset, start.offset + count) for start, count in zip(begin, sizes)]
    require(
        all(0 <= part.start <= part.stop <= whole for part, whole in zip(ranges, shape)),
        "the slice does not lie within its input",
    )
    return layer.graph.slice(data, ranges)


@converts("DYNAMIC_UPDATE_SLICE", dtypes=ANY)
def _dynamic_update_slice(layer: TfliteLayer) -> Expr:
    return layer.call("tflite.dynamic_update_slice", *map(layer.input, range(3)))


@converts("CONCATENATION", dtypes=ANY)
def _concatenation(layer: TfliteLayer) -> Expr:
    parts, axis = layer.values(), layer.option("Axis")
    if layer.output.dtype == "uint8" and layer.output.has_scale:  # TensorFlow 1 rescales these
        return layer.graph.concatenate([_rescaled(layer, at) for at in range(len(parts))], axis)
    if layer.output.dtype != "int16":  # whose scales TFLite Micro does not compare
        require_same_quantization(*map(layer.tensor, range(len(parts))), layer.output)
    if len(parts) == 3 and isinstance(parts[0], OpenSlice) and isinstance(parts[2], OpenSlice):
        return _replace_middle(layer, parts[0], as_tensor(parts[1]), parts[2], axis)
    return layer.graph.concatenate(layer.inputs(), axis)


def _rescaled(layer: TfliteLayer, index: int) -> Expr:
    part, source, result = layer.input(index), layer.tensor(index), layer.output
    if source.is_quantized_like(result):
        return part
    fields = {**stored_as(result), "rounding": "tonearest"}
    return requantize(layer, part, source.zero_point, source.scale / result.scale, **fields)


def _replace_middle(
    layer: TfliteLayer, head: OpenSlice, item: Expr, tail: OpenSlice, axis: int
) -> Expr:
    shape = shape_of(head.data)
    axis = normalize_axis(axis, len(shape))
    zeros, to_end = (SliceIndex(None, 0),) * len(shape), (SliceIndex(None, -1),) * len(shape)
    start = head.size[axis]
    if not (
        head.data is tail.data
        and len(shape_of(item)) == len(shape)
        and replaced(shape_of(item), axis) == replaced(shape, axis)
        and (tuple(head.begin), tuple(head.size)) == (zeros, replaced(to_end, axis, start))
        and tuple(tail.size) == to_end
        and tuple(tail.begin)
        == replaced(zeros, axis, SliceIndex(start.base, start.offset + shape_of(item)[axis]))
    ):
        raise Error(head.refusal)
    begin = layer.call("maximum", head.size_vector, 0)
    return layer.call("tflite.dynamic_update_slice", head.data, item, begin)


@converts("STRIDED_SLICE", dtypes=ANY)
def _strided_slice(layer: TfliteLayer) -> Expr:
    data = layer.input(0)
    subscripts = _subscripts(layer, data.tensor_type.rank)
    is_relative = layer.option("Offset")
    ranges: list[range] = []
    result_shape = []
    for subscript in subscripts:
        if subscript is None:
            result_shape.append(1)
            continue
        axis = len(ranges)
        size = shape_of(data)[axis]
        if isinstance(subscript, slice):
            ranges.append(_positions(size, subscript, is_relative))
            result_shape.append(len(ranges[-1]))
        elif subscript.base is None:
            require(-size <= subscript.offset < size, f"index {subscript.offset} is out of range")
            ranges.append(range(size)[subscript.offset :][:1])
        else:
            data = _take_one(layer, data, subscript.base, subscript.offset, axis)
            ranges.append(range(1))
    return layer.graph.reshape(layer.graph.slice(data, ranges), result_shape)


def _positions(size: int, subscript: slice, is_relative: bool) -> range:
    """A relative end counts from the first position, after that is masked, wrapped and clamped."""
    positions = range(size)[subscript]
    if not is_relative or subscript.stop is None:
        return positions
    return range(size)[subscript.start : positions.start + subscript.stop : subscript.step]


def _take_one(layer: TfliteLayer, data: Expr, base: Expr, offset: int, axis: int) -> Expr:
    position = layer.graph.reshape(base, (1,))
    if offset:
        position = layer.call("add", position, np.array(offset).astype(base.tensor_type.dtype))
    return layer.call("take", data, position, axis=axis, mode="wrap")


def _subscripts(layer: TfliteLayer, rank: int) -> list[Any]:
    """As numpy would spell the slice: for each axis a `slice` or an index; None for a new one."""
    begin, end = _index_vector(layer, 1, "begin"), _index_vector(layer, 2, "end")
    strides = layer.ints(3, "strides", len(begin))
    require(len(end) == len(begin) and all(strides), "its end does not fit, or a stride is 0")
    masks = ("Ellipsis", "NewAxis", "ShrinkAxis", "Begin", "End")
    bits = {mask: layer.option(f"{mask}Mask") for mask in masks}
    subscripts: list[Any] = []
    for axis, (first, last, stride) in enumerate(zip(begin, end, strides)):
        flags = {mask for mask in masks if bits[mask] >> axis & 1}
        if flags & {"Ellipsis", "NewAxis"}:
            subscripts.append(... if "Ellipsis" in flags else None)
        elif "ShrinkAxis" in flags:
            subscripts.append(
                SliceIndex(None, 0 if stride > 0 else -1) if "Begin" in flags else first
            )
        else:
            require(not first.base and not last.base, "its begin or end is computed at run time")
            start = None if "Begin" in flags else first.offset
            subscripts.append(slice(start, None if "End" in flags else last.offset, stride))
    return _without_ellipsis(subscripts, rank)


def _without_ellipsis(subscripts: list[Any], rank: int) -> list[Any]:
    if ... not in subscripts:
        subscripts = [*subscripts, ...]
    missing = rank - sum(subscript not in (None, ...) for subscript in subscripts)
    require(missing >= 0 and subscripts.count(...) == 1, "it slices more axes than there are")
    return list(replaced(subscripts, subscripts.index(...), *[slice(None)] * missing))
