"""Operators that rearrange, pad or create elements. None of them rescales."""

from __future__ import annotations

import math

import numpy as np
import tflite

from cgen._frontends.graph import dtype_of, shape_of
from cgen._frontends.tflite.layer import ANY, PLAIN_INTEGERS, TfliteLayer, converts
from cgen._frontends.tflite.quantization import along_axis, require_same_quantization
from cgen._ir.ops.checks import require, require_choice, require_result_rank
from cgen._ir.ops.shapes import broadcast_shapes, inserted, normalize_axis, replaced
from cgen._ir.relay.expr import Constant, Expr


@converts("SHAPE", dtypes=ANY)
def _shape(layer: TfliteLayer) -> Expr:
    layer.ignore("OutType")  # the output tensor has it
    return _index_constant(layer, shape_of(layer.input(0)))


@converts("RANK", dtypes=ANY)
def _rank(layer: TfliteLayer) -> Expr:
    return _index_constant(layer, layer.input(0).tensor_type.rank)


@converts("BROADCAST_ARGS", dtypes=PLAIN_INTEGERS)
def _broadcast_args(layer: TfliteLayer) -> Expr:
    first, second = layer.input(0), layer.input(1)
    if isinstance(first, Constant) and isinstance(second, Constant):
        shape = broadcast_shapes(layer.ints(0, "shape"), layer.ints(1, "shape"))
        return _index_constant(layer, shape)
    first, second = (layer.graph.reshape(shape, (-1,)) for shape in (first, second))
    rank = max(shape_of(first) + shape_of(second))
    first, second = (layer.graph.pad(s, [(rank - shape_of(s)[0], 0)], 1) for s in (first, second))
    return layer.call("where", layer.call("equal", first, 1), second, first)


def _index_constant(layer: TfliteLayer, value: object) -> Expr:
    require(layer.output.dtype in PLAIN_INTEGERS, "its output is not int32 or int64")
    return Constant(np.array(value).astype(layer.output.dtype))


@converts("RANGE", dtypes=PLAIN_INTEGERS)
def _range(layer: TfliteLayer) -> Expr:
    start, limit, step = (
        layer.ints(i, what, 1)[0] for i, what in enumerate(("start", "end", "step"))
    )
    require(step, "its step is 0")
    layer.graph.budget.count_table((limit - start) // step)
    return _index_constant(layer, range(start, limit, step))


@converts("FILL", dtypes=ANY, data=1)
def _fill(layer: TfliteLayer) -> Expr:
    return _filled(layer, layer.graph.reshape(layer.input(1), ()), layer.ints(0, "shape"))


@converts("ZEROS_LIKE", dtypes=ANY)
def _zeros_like(layer: TfliteLayer) -> Expr:
    data = layer.input(0)
    return _filled(layer, Constant(np.zeros((), dtype_of(data))), shape_of(data))


def _filled(layer: TfliteLayer, scalar: Expr, shape: tuple[int, ...]) -> Expr:
    return layer.call("full", scalar, shape=shape, dtype=dtype_of(scalar))


@converts("RESHAPE", dtypes=ANY)
def _reshape(layer: TfliteLayer) -> Expr:
    data, shape = layer.input(0), layer.option("NewShape")
    if layer.has_input(1) and len(shape_of(layer.input(1))) == 1:
        is_known = isinstance(layer.input(1), Constant)
        shape = layer.ints(1, "shape") if is_known else layer.output.shape
    elif not shape:
        shape = layer.output.shape
    if shape == (0,) and math.prod(shape_of(data)) == 1:  # how old converters wrote a scalar
        shape = ()
    require_result_rank(len(shape))
    return layer.graph.reshape(data, shape)


@converts("SQUEEZE", dtypes=ANY)
def _squeeze(layer: TfliteLayer) -> Expr:
    shape = shape_of(layer.input(0))
    listed = {normalize_axis(axis, len(shape)) for axis in layer.option("SqueezeDims") or ()}
    dropped = listed or {axis for axis, size in enumerate(shape) if size == 1}
    kept = [size for axis, size in enumerate(shape) if axis not in dropped]
    return layer.graph.reshape(layer.input(0), kept)


@converts("EXPAND_DIMS", dtypes=ANY)
def _expand_dims(layer: TfliteLayer) -> Expr:
    return _with_axis(layer, layer.input(0), layer.ints(1, "axis", 1)[0])


def _with_axis(layer: TfliteLayer, value: Expr, axis: int) -> Expr:
    shape = shape_of(value)
    return layer.graph.reshape(value, inserted(shape, normalize_axis(axis, len(shape) + 1), 1))


@converts("PACK", dtypes=ANY)
def _pack(layer: TfliteLayer) -> Expr:
    layer.ignore("ValuesCount")  # the inputs tell it
    axis = layer.option("Axis")
    return layer.graph.concatenate([_with_axis(layer, item, axis) for item in layer.inputs()], axis)


@converts("UNPACK", dtypes=ANY)
def _unpack(layer: TfliteLayer) -> list[Expr]:
    layer.ignore("Num")  # the outputs tell it
    data, axis = layer.input(0), layer.option("Axis")
    parts = layer.graph.split(data, [1] * len(layer.operation.outputs), axis)
    return [layer.graph.reshape(part, replaced(shape_of(data), axis)) for part in parts]


@converts("SPLIT", dtypes=ANY, data=1)
def _split(layer: TfliteLayer) -> list[Expr]:
    layer.ignore("NumSplits")  # the outputs tell it
    data, (axis,), count = layer.input(1), layer.ints(0, "axis", 1), len(layer.operation.outputs)
    size = shape_of(data)[normalize_axis(axis, data.tensor_type.rank)]
    return layer.graph.split(data, [size // max(count, 1)] * count, axis)


@converts("SPLIT_V", dtypes=ANY)
def _split_v(layer: TfliteLayer) -> list[Expr]:
    layer.ignore("NumSplits")
    data, (axis,) = layer.input(0), layer.ints(2, "axis", 1)
    sizes = layer.ints(1, "sizes", len(layer.operation.outputs))
    whole = shape_of(data)[normalize_axis(axis, data.tensor_type.rank)]
    rest = whole - sum(size for size in sizes if size != -1)
    return layer.graph.split(data, [rest if size == -1 else size for size in sizes], axis)


@converts("TRANSPOSE", dtypes=ANY)
def _transpose(layer: TfliteLayer) -> Expr:
    data = layer.input(0)
    return layer.graph.transpose(data, layer.ints(1, "permutation", data.tensor_type.rank))


@converts("REVERSE_V2", dtypes=ANY)
def _reverse(layer: TfliteLayer) -> Expr:
    data = layer.input(0)
    for axis in sorted({normalize_axis(a, data.tensor_type.rank) for a in layer.ints(1, "axis")}):
        data = layer.call("reverse", data, axis=axis)
    return data


@converts("TILE", dtypes=ANY)
def _tile(layer: TfliteLayer) -> Expr:
    data = layer.input(0)
    return layer.call("tile", data, reps=layer.ints(1, "multiples", data.tensor_type.rank))


@converts("BROADCAST_TO", dtypes=ANY)
def _broadcast_to(layer: TfliteLayer) -> Expr:
    return layer.graph.broadcast(layer.input(0), layer.ints(1, "shape"))


def _pad_widths(layer: TfliteLayer) -> tuple[tuple[int, int], ...]:
    widths = layer.ints(1, "padding", 2 * layer.input(0).tensor_type.rank)
    require(min(widths, default=0) >= 0, "its padding is negative")
    return tuple(zip(widths[::2], widths[1::2]))


@converts("PAD", "PADV2", dtypes=ANY)
def _pad(layer: TfliteLayer) -> Expr:
    data = layer.input(0)
    if layer.has_input(2):
        require_same_quantization(layer.tensor(2), layer.output)
        return layer.graph.pad(data, _pad_widths(layer), layer.graph.reshape(layer.input(2), ()))
    fill = np.array(layer.output.zero_point).astype(dtype_of(data))
    return layer.graph.pad(data, _pad_widths(layer), fill)


@converts("MIRROR_PAD", dtypes=ANY)
def _mirror_pad(layer: TfliteLayer) -> Expr:
    mode = layer.choice("Mode", tflite.MirrorPadMode)
    require_choice(mode, ("REFLECT", "SYMMETRIC"), "the mode")
    return layer.call("nn.mirror_pad", layer.input(0), pad_width=_pad_widths(layer), mode=mode)


@converts("GATHER", dtypes=ANY)
def _gather(layer: TfliteLayer) -> Expr:
    """An index out of range, which TFLite Micro does not check, takes the nearest element."""
    data, indices, batch_dims = layer.input(0), layer.input(1), layer.option("BatchDims")
    if batch_dims < 0:
        batch_dims += indices.tensor_type.rank
    return layer.call("take", data, indices, axis=layer.option("Axis"), batch_dims=batch_dims)


@converts("GATHER_ND", dtypes=ANY)
def _gather_nd(layer: TfliteLayer) -> Expr:
    indices = layer.input(1)
    rank = indices.tensor_type.rank
    coordinates_first = layer.graph.transpose(indices, (rank - 1, *range(rank - 1)))
    return layer.call("gather_nd", layer.input(0), coordinates_first)


@converts("EMBEDDING_LOOKUP", dtypes=ANY, data=1)
def _embedding_lookup(layer: TfliteLayer) -> Expr:
    table, indices = layer.tensor(1), layer.input(0)
    rows = layer.call("take", layer.input(1), indices, axis=0)
    if table.dtype != "int8" or layer.output.dtype != "float32":
        return rows
    require(table.is_quantized and not table.zero_points.any(), "its table is not symmetric")
    scales: Expr = Constant(along_axis(table, table.scales, layer.input(1), 0))
    if table.scales.size > 1:
        scales = layer.call("take", scales, indices, axis=0)
    return layer.call("multiply", layer.graph.cast(rows, "float32"), scales)
