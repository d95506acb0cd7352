"""Convolutions and matrix products. A product with known weights is a dense layer."""

from __future__ import annotations

import math
from typing import Any

from cgen._base.dtypes import Shape
from cgen._frontends.graph import GraphBuilder, dtype_of, shape_of
from cgen._frontends.onnx.layer import OnnxLayer, converts
from cgen._frontends.onnx.tensors import DAMAGED
from cgen._frontends.onnx.windows import OnnxWindow, declared_window, per_axis, window_of
from cgen._ir.ops.checks import require, require_broadcast, require_min_rank, require_rank
from cgen._ir.ops.shapes import broadcast_shapes, shape_text
from cgen._ir.relay.expr import Expr, Tuple


def _sum_dtype(data: Expr) -> str:
    """The `out_dtype` of sums that a bias or a factor may yet bring into float16's range."""
    return "float32" if dtype_of(data) == "float16" else ""


def _convolved(layer: OnnxLayer, name: str, attributes: dict[str, Any]) -> Expr:
    cast, data = layer.graph.cast, layer.input(0)
    sums = layer.call(name, data, layer.input(1), out_dtype=_sum_dtype(data), **attributes)
    if layer.has_input(2):
        sums = layer.call("nn.bias_add", sums, cast(layer.input(2), dtype_of(sums)), axis=1)
    return cast(sums, dtype_of(data))


@converts("Conv")
def _conv(layer: OnnxLayer) -> Expr:
    weights = layer.input(1)
    window = window_of(layer, shape_of(weights)[2:])
    attributes = {"groups": layer.attribute("group"), **window.attributes}
    attributes |= {"channels": shape_of(weights)[0], "kernel_size": window.kernel}
    return _convolved(layer, f"nn.conv{len(window.kernel)}d", attributes)


def _transposed_window(layer: OnnxLayer) -> tuple[OnnxWindow, Shape]:
    """The window of a transposed convolution, and what is appended to each axis of its result."""
    window, auto_pad = declared_window(layer, shape_of(layer.input(1))[2:])
    sizes = shape_of(layer.input(0))[2:]
    extra = per_axis(layer, "output_padding", len(sizes), 0)
    wanted = layer.attribute("output_shape", ())[-len(sizes) :]
    if not wanted and not auto_pad.startswith("SAME"):
        return window, extra
    slides = zip(sizes, window.strides, window.spans, extra)
    full = [(size - 1) * stride + span + more for size, stride, span, more in slides]
    wanted = wanted or [
        min(n * stride, most) for n, stride, most in zip(sizes, window.strides, full)
    ]
    require(len(wanted) == len(sizes), "output_shape needs a number for each axis", DAMAGED)
    totals = [max(size - goal, 0) for size, goal in zip(full, wanted)]
    extra = tuple(more + max(goal - size, 0) for more, size, goal in zip(extra, full, wanted))
    return window.padded_by(totals, auto_pad == "SAME_UPPER"), extra


@converts("ConvTranspose")
def _conv_transpose(layer: OnnxLayer) -> Expr:
    window, extra = _transposed_window(layer)
    attributes = {"groups": layer.attribute("group"), "output_padding": extra, **window.attributes}
    return _convolved(layer, f"nn.conv{len(window.kernel)}d_transpose", attributes)


def dense(graph: GraphBuilder, data: Expr, weights: Expr, out_dtype: str = "") -> Expr:
    """Along the last axis of data of any rank."""
    (*leading, depth), units = shape_of(data), shape_of(weights)[0]
    rows = graph.reshape(data, (math.prod(leading), depth))
    result = graph.call("nn.dense", rows, weights, units=units, out_dtype=out_dtype)
    return graph.reshape(result, (*leading, units))


def _batched_product(graph: GraphBuilder, left: Expr, right: Expr) -> Expr:
    """numpy's matmul, from a product of [B, M, K] and [B, N, K] in which either B may be 1."""
    a, b = shape_of(left), shape_of(right)
    left = graph.reshape(left, a if a[1:] else (1, *a))
    right = graph.reshape(right, b if b[1:] else (*b, 1))
    batch = broadcast_shapes(a[:-2], b[:-2])

    def stacked(matrices: Expr) -> Expr:
        *own, rows, columns = shape_of(matrices)
        if math.prod(own) == 1:
            return graph.reshape(matrices, (1, rows, columns))
        whole = graph.broadcast(matrices, (*batch, rows, columns))
        return graph.reshape(whole, (math.prod(batch), rows, columns))

    operands = stacked(left), graph.swap_last_axes(stacked(right))
    product = graph.call("nn.batch_matmul", *operands, transpose_b=True)
    return graph.reshape(product, (*batch, *a[-2:-1], *(b[-1:] if b[1:] else ())))


def require_multipliable(left: Expr, right: Expr) -> None:
    for operand in (left, right):
        require_min_rank(operand.tensor_type, 1, "each operand")
    a, b = shape_of(left), shape_of(right)
    require(a[-1] == b[-2:][0], f"cannot multiply {shape_text(a)} by {shape_text(b)}")


@converts("MatMul")
def _matmul(layer: OnnxLayer) -> Expr:
    graph, (left, right) = layer.graph, layer.inputs()
    require_multipliable(left, right)
    if len(shape_of(right)) == 2:
        return dense(graph, left, graph.transpose(right, (1, 0)))
    return _batched_product(graph, left, right)


@converts("Gemm")
def _gemm(layer: OnnxLayer) -> Expr:
    graph, left, right = layer.graph, layer.input(0), layer.input(1)
    require_rank(right.tensor_type, 2, "the second matrix")
    require_min_rank(left.tensor_type, 1)

    def scaled(value: Expr, name: str) -> Expr:
        factor = layer.attribute(name)
        require(factor == 1 or "float" in dtype_of(value), f"integers cannot be scaled by {name}")
        return value if factor == 1 else layer.call("multiply", value, factor)

    data = graph.swap_last_axes(left) if layer.flag("transA") else left
    weights = right if layer.flag("transB") else graph.transpose(right, (1, 0))
    sums = dense(graph, data, weights, _sum_dtype(data))
    result = scaled(sums, "alpha")
    if layer.attribute("beta") != 0 and layer.has_input(2):
        require_broadcast(shape_of(layer.input(2)), shape_of(result))
        bias = graph.cast(layer.input(2), dtype_of(result))
        result = layer.call("add", result, scaled(bias, "beta"))
    return graph.cast(result, dtype_of(data))


@converts("Einsum")
def _einsum(layer: OnnxLayer) -> Expr:
    return layer.call("einsum", Tuple(layer.inputs()), equation=layer.attribute("equation"))
