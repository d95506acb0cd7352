"""Constants, and tensors that follow from a shape."""

from __future__ import annotations

import math

import numpy as np

from cgen._frontends.graph import dtype_of, shape_of
from cgen._frontends.onnx.layer import OnnxLayer, Value, converts
from cgen._frontends.onnx.tensors import DAMAGED, Packed, dtype_named, require_size
from cgen._ir.ops.checks import require, require_rank
from cgen._ir.relay.expr import Constant, Expr

_LITERALS = {"value_float": "float32", "value_int": "int64"}


@converts("Constant")
def _constant(layer: OnnxLayer) -> Value:
    require(len(layer.attributes) == 1, "it needs exactly one value", DAMAGED)
    (name,) = layer.attributes
    require(not name.startswith("value_string"), "strings are not supported")
    value = layer.attribute(name)
    if isinstance(value, Packed):
        return value
    return Constant(np.asarray(value, _LITERALS.get(name.removesuffix("s"))))


@converts("ConstantOfShape")
def _constant_of_shape(layer: OnnxLayer) -> Expr:
    fill, shape = layer.attribute("value", np.float32(0)), layer.ints(0, "shape")
    require(not isinstance(fill, Packed) and fill.size == 1, "its value must be one number")
    require_size(shape, fill.dtype.name)
    return layer.call("full", Constant(fill.reshape(())), shape=shape, dtype=fill.dtype.name)


@converts("Shape")
def _shape(layer: OnnxLayer) -> Expr:
    chosen = slice(layer.attribute("start"), layer.attribute("end"))
    return Constant(np.array(shape_of(layer.input(0))[chosen], np.int64))


@converts("Size")
def _size(layer: OnnxLayer) -> Expr:
    return Constant(np.int64(math.prod(shape_of(layer.input(0)))))


@converts("Range")
def _range(layer: OnnxLayer) -> Expr:
    layer.ignore("stash_type")
    start, limit, delta = (layer.number(i, n) for i, n in enumerate(("start", "limit", "delta")))
    require(delta and math.isfinite((limit - start) / delta), "its numbers give no range")
    count, dtype = max(math.ceil((limit - start) / delta), 0), dtype_of(layer.input(0))
    layer.budget.count_table(count)
    return Constant((start + np.arange(count) * delta).astype(dtype))


@converts("EyeLike")
def _eye_like(layer: OnnxLayer) -> Expr:
    data, code = layer.input(0), layer.attribute("dtype")
    require_rank(data.tensor_type, 2)
    rows, columns = shape_of(data)
    layer.budget.count_table(rows, columns)
    diagonal = min(max(layer.attribute("k"), -rows), columns)
    dtype = dtype_of(data) if code is None else dtype_named(code)
    return Constant(np.eye(rows, columns, diagonal, dtype))
