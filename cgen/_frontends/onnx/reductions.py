"""Operators that work along axes: reductions, running sums, and the largest elements."""

from __future__ import annotations

import math

from cgen._base.dtypes import FLOATS, integer_range, is_float
from cgen._frontends.graph import dtype_of, shape_of
from cgen._frontends.onnx.layer import OnnxLayer, converts
from cgen._ir.ops.checks import require
from cgen._ir.ops.shapes import normalize_axes, normalize_axis
from cgen._ir.relay.expr import Expr

_PLAIN = {
    "ReduceMax": "max",
    "ReduceMean": "mean",
    "ReduceMin": "min",
    "ReduceProd": "prod",
    "ReduceSum": "sum",
}


def _reduced_axes(layer: OnnxLayer) -> tuple[int, ...]:
    rank, axes = len(shape_of(layer.input(0))), layer.listed("axes", 1)
    if layer.flag("noop_with_empty_axes") or axes:
        return normalize_axes(axes or (), rank)
    return tuple(range(rank))


def _reduce(layer: OnnxLayer, name: str, data: Expr) -> Expr:
    axes, keepdims = _reduced_axes(layer), layer.flag("keepdims")
    return layer.call(name, data, axis=axes, keepdims=keepdims) if axes else data


def _as_float(layer: OnnxLayer, value: Expr) -> Expr:
    return layer.graph.cast(value, "float32" if dtype_of(value) in FLOATS[:2] else "float64")


@converts(*_PLAIN)
def _plain(layer: OnnxLayer) -> Expr:
    data, name = layer.input(0), _PLAIN[layer.kind]
    dtype, shape = dtype_of(data), shape_of(data)
    if name in ("max", "min") and dtype == "bool":
        return _reduce(layer, "any" if name == "max" else "all", data)
    if name in ("max", "min") and not math.prod(shape[axis] for axis in _reduced_axes(layer)):
        lowest, highest = (-math.inf, math.inf) if is_float(dtype) else integer_range(dtype)
        return layer.call("add", _reduce(layer, "sum", data), lowest if name == "max" else highest)
    return _reduce(layer, name, data)


@converts("ReduceL1")
def _l1(layer: OnnxLayer) -> Expr:
    return _reduce(layer, "sum", layer.call("abs", layer.input(0)))


@converts("ReduceSumSquare")
def _sum_square(layer: OnnxLayer) -> Expr:
    return _reduce(layer, "sum", layer.call("multiply", layer.input(0), layer.input(0)))


@converts("ReduceL2")
def _l2(layer: OnnxLayer) -> Expr:
    root = layer.call("sqrt", _as_float(layer, _sum_square(layer)))
    return layer.graph.cast(root, dtype_of(layer.input(0)))


@converts("ReduceLogSum")
def _log_sum(layer: OnnxLayer) -> Expr:
    total = _as_float(layer, _reduce(layer, "sum", layer.input(0)))
    return layer.graph.cast(layer.call("log", total), dtype_of(layer.input(0)))


@converts("ReduceLogSumExp")
def _log_sum_exp(layer: OnnxLayer) -> Expr:
    call, data, axes = layer.call, _as_float(layer, layer.input(0)), _reduced_axes(layer)
    if not axes or 0 in shape_of(data):
        result = call("log", _reduce(layer, "sum", call("exp", data)))
    else:
        largest = call("max", data, axis=axes, keepdims=True)
        offset = call("where", call("isfinite", largest), largest, 0)
        total = _reduce(layer, "sum", call("exp", call("subtract", data, offset)))
        result = call("add", call("log", total), layer.graph.reshape(offset, shape_of(total)))
    return layer.graph.cast(result, dtype_of(layer.input(0)))


@converts("ArgMax", "ArgMin")
def _arg_extreme(layer: OnnxLayer) -> Expr:
    flags = {name: layer.flag(name) for name in ("keepdims", "select_last_index")}
    position = layer.call(layer.kind.lower(), layer.input(0), axis=(layer.axis(),), **flags)
    return layer.graph.cast(position, "int64")


@converts("CumSum", "CumProd")
def _running(layer: OnnxLayer) -> Expr:
    data, backwards = layer.input(0), layer.flag("reverse")
    axis = normalize_axis(layer.number(1, "axis"), len(shape_of(data)))
    data = layer.call("reverse", data, axis=axis) if backwards else data
    result = layer.call(layer.kind.lower(), data, axis=axis, exclusive=layer.flag("exclusive"))
    return layer.call("reverse", result, axis=axis) if backwards else result


@converts("TopK")
def _top_k(layer: OnnxLayer) -> list[Expr]:
    layer.ignore("sorted")
    count = layer.number(1, "k") if layer.has_input(1) else layer.attribute("k", 0)
    require(count > 0, f"k must be positive, not {count}")
    is_ascend = not layer.choice("largest", (0, 1), 1)
    attributes = {"k": count, "axis": layer.axis(), "is_ascend": is_ascend, "dtype": "int64"}
    return layer.graph.fields(layer.call("topk", layer.input(0), **attributes))
