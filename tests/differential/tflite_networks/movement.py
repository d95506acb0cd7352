"""Layers that only move elements."""

import math

import numpy as np

from tests.differential.tflite_networks.network import layer, need
from tests.support.tflite_builder import constant, options


def _resized(x, axis, *sizes):
    return x.like(shape=(*x.shape[:axis], *sizes, *x.shape[axis + 1 :]))


@layer(3)
def pad(n, x):
    kind = n.pick("PAD", "PAD", "PADV2", "PAD" if x.dtype == "int16" else "MIRROR_PAD")
    mode, is_wide = n.int(0, 1), n.one_in(4)
    most = [2 * (is_wide or 0 < axis < max(len(x.shape) - 1, 2)) for axis in range(len(x.shape))]
    if kind == "MIRROR_PAD":
        most = np.minimum(most, np.array(x.shape) - 1 + mode)
    widths = np.array([(n.int(0, limit), n.int(0, limit)) for limit in most])
    value = [n.constant_like(x.like(shape=()))] if kind == "PADV2" else []
    result = x.like(shape=tuple((widths.sum(1) + x.shape).tolist()))
    table = options("MirrorPad", Mode=mode) if kind == "MIRROR_PAD" else None
    return n.op(kind, [x, constant(widths), *value], result, table)


def _concatenated(n, parts, axis, spelled):
    result = _resized(parts[0], axis, sum(part.shape[axis] for part in parts))
    return n.op("CONCATENATION", parts, result, options("Concatenation", Axis=spelled))


@layer(2)
def concatenation(n, x):
    axis, spelled = n.axis(x)
    other = _resized(x, axis, n.int(1, 3))
    other = n.pick(n.input, n.constant_like, lambda _: n.op("RELU", [x], x.like()))(other)
    return _concatenated(n, [x, other, x][n.int(0, 1) :][: n.int(2, 3)], axis, spelled)


@layer(2)
def split(n, x):
    """The parts are joined in another order, or meet in a sum, or all but one go unused."""
    axis, spelled = n.axis(x)
    length = x.shape[axis]
    need(length > 1)
    if length % 2 == 0:
        parts = [_resized(x, axis, length // 2) for _ in range(2)]
        n.op("SPLIT", [constant(spelled), x], parts, options("Split", NumSplits=2))
        if n.one_in(2):
            return n.op("ADD", parts, n.result(parts[0].shape, 2 * n.reach(x)), options("Add"))
    else:
        first = n.int(1, length - 1)
        parts = [_resized(x, axis, first), _resized(x, axis, length - first)]
        inputs = [x, constant([first, length - first]), constant(spelled)]
        n.op("SPLIT_V", inputs, parts, options("SplitV", NumSplits=2))
    return n.pick(*parts) if n.one_in(3) else _concatenated(n, parts[::-1], axis, spelled)


@layer(2, ranks=[3, 4])
def unpack_and_pack(n, x):
    axis, spelled = n.axis(x)
    need(x.shape[axis] <= 8)
    parts = [_resized(x, axis) for _ in range(x.shape[axis])]
    n.op("UNPACK", [x], parts, options("Unpack", Num=len(parts), Axis=spelled))
    if n.one_in(3):
        return n.pick(*parts)
    chosen, (axis, spelled) = [n.pick(*parts) for _ in range(n.int(1, 4))], n.axis(x)
    shape = (*parts[0].shape[:axis], len(chosen), *parts[0].shape[axis:])
    table = options("Pack", ValuesCount=len(chosen), Axis=spelled)
    return n.op("PACK", chosen, x.like(shape=shape), table)


@layer()
def plain_slice(n, x):
    begin = [n.int(0, size // 3) for size in x.shape]
    shape = [n.int((size - at + 1) // 2, size - at) for size, at in zip(x.shape, begin)]
    return n.op("SLICE", [x, constant(begin), constant(shape)], x.like(shape=tuple(shape)))


@layer(2)
def strided_slice(n, x):
    masks = dict.fromkeys(("BeginMask", "EndMask", "ShrinkAxisMask"), 0)
    bounds, shape = [], []
    for axis, size in enumerate(x.shape):
        stride = n.pick(1, 1, 1, 2, -1, -2)
        first, end = n.int(0, size // 3), size - n.int(0, size // 3)
        if stride < 0:
            first, end = size - 1 - first, size - 1 - end
        if n.one_in(3):
            masks["BeginMask"] |= 1 << axis
            first = 0 if stride > 0 else size - 1
        if end < 0 or n.one_in(3):
            masks["EndMask"] |= 1 << axis
            end = size if stride > 0 else -1
        if axis == 1 and len(x.shape) > 2 and n.one_in(3):
            masks["ShrinkAxisMask"] |= 1 << axis
            masks["BeginMask"] &= ~(1 << axis)
            end, stride = first + 1, 1
        else:
            shape.append(len(range(first, end, stride)))
        end -= n.pick(0, size) * (end < size)
        bounds.append((first - n.pick(0, size), end, stride))
    table = options("StridedSlice", **masks)
    inputs = [x, *map(constant, zip(*bounds))]
    return n.op("STRIDED_SLICE", inputs, x.like(shape=tuple(shape)), table)


@layer(dtypes=["float32", "int8"])
def gather(n, x):
    axis, spelled = n.axis(x)
    indices = n.rng.integers(x.shape[axis], size=n.shape(n.int(1, 1 + (len(x.shape) < 4))))
    result = _resized(x, axis, *indices.shape)
    return n.op("GATHER", [x, constant(indices)], result, options("Gather", Axis=spelled))


@layer(2)
def transpose(n, x):
    order = n.rng.permutation(len(x.shape)).tolist()
    if len(order) > 2 and not n.one_in(4):
        order.sort(key=bool)  # the batch stays first
    shape = tuple(x.shape[axis] for axis in order)
    return n.op("TRANSPOSE", [x, constant(order)], x.like(shape=shape))


@layer(2)
def reshape(n, x):
    rest, shape = math.prod(x.shape[1:]), [x.shape[0]]
    for _ in range(n.int(0, 2)):
        shape.append(n.pick(*(size for size in range(1, 13) if rest % size == 0)))
        rest //= shape[-1]
    return n.reshaped(x, [*shape, rest])
