"""Spells convolutions, pools and matrix products as the 2-D channels-last ones that kernels know.

A sequence becomes an image of one row. Layers whose weights are not constant stay as they are.
"""

from __future__ import annotations

import math
from dataclasses import asdict, replace
from typing import Any

from cgen._ir.ops import nn, tensor
from cgen._ir.ops.nn.adaptive import RegionMaximum, RegionPool
from cgen._ir.ops.nn.window import split_padding
from cgen._ir.relay.expr import Call, Expr
from cgen._lowering.passes.building import (
    altered,
    build,
    dtype_of,
    operator_of,
    rank_of,
    relaid,
    reshaped,
    shape_of,
    size_of,
    transposed,
)
from cgen._lowering.passes.rewriting import Graph, rule

_ROWS_WORTH_A_TRANSPOSE = 4


def _has_tuned_kernels(call: Call, graph: Graph) -> bool:
    return dtype_of(call) in ("float32", "int32") and graph.stored_bytes(call.args[1]) is not None


@rule(nn.Conv2D, nn.Conv2DTranspose)
def convolve_channels_last(call: Call, op: Any, graph: Graph) -> Expr | None:
    if op.data_layout == op.result_layout == "NHWC" or not _has_tuned_kernels(call, graph):
        return None
    data = relaid(call.args[0], op.data_layout, "NHWC")
    return relaid(altered(call, data, data_layout="NHWC", out_layout=""), "NHWC", op.result_layout)


def _with_one_row(op: Any) -> dict[str, Any]:
    """The attributes of a 1-D operator, for the 2-D operator that replaces it."""
    attributes = asdict(op)
    for name in ("strides", "dilation", "kernel_size", "pool_size"):
        if attributes.get(name):
            attributes[name] = (1, *attributes[name])
    if "output_padding" in attributes:
        attributes["output_padding"] = (0, *op.output_padding)
    (before,), (after,) = split_padding(op.padding, 1)
    return {**attributes, "padding": (0, before, 0, after), "out_layout": ""}


def _as_image(sequence: Expr) -> Expr:
    batch, length, channels = shape_of(sequence)
    return reshaped(sequence, (batch, 1, length, channels))


def _as_sequence(image: Expr) -> Expr:
    batch, _, length, channels = shape_of(image)
    return reshaped(image, (batch, length, channels))


@rule(nn.Conv1D, nn.Conv1DTranspose)
def convolve_one_row(call: Call, op: Any, graph: Graph) -> Expr | None:
    if not _has_tuned_kernels(call, graph):
        return None
    data, weights = call.args
    in_2d = nn.Conv2D if isinstance(op, nn.Conv1D) else nn.Conv2DTranspose
    layouts = {"data_layout": "NHWC", "kernel_layout": "H" + op.kernel_layout}
    image = build(
        in_2d(**{**_with_one_row(op), **layouts}),
        _as_image(relaid(data, op.data_layout, "NWC")),
        reshaped(weights, (1, *shape_of(weights))),
    )
    return relaid(_as_sequence(image), "NWC", op.result_layout)


@rule(nn.MaxPool1D, nn.AvgPool1D)
def pool_one_row(call: Call, op: Any, graph: Graph) -> Expr | None:
    if op.layout != "NWC":
        return None
    in_2d = nn.MaxPool2D if isinstance(op, nn.MaxPool1D) else nn.AvgPool2D
    pool = in_2d(**{**_with_one_row(op), "layout": "NHWC"})
    return _as_sequence(build(pool, _as_image(call.args[0])))


@rule(RegionPool)
def plain_pool(call: Call, op: RegionPool, graph: Graph) -> Expr | None:
    """An adaptive or global pool whose regions are all alike."""
    if op.layout not in ("NWC", "NHWC"):
        return None
    sizes = zip(shape_of(call.args[0])[1:-1], shape_of(call)[1:-1])
    window, rests = zip(*(divmod(size, outputs) for size, outputs in sizes))
    if any(rests):
        return None
    maxima, averages = (nn.MaxPool1D, nn.MaxPool2D), (nn.AvgPool1D, nn.AvgPool2D)
    kind = (maxima if isinstance(op, RegionMaximum) else averages)[len(window) - 1]
    return build(kind(pool_size=window, strides=window, layout=op.layout), call.args[0])


@rule(nn.Matmul, nn.BatchMatmul)
def product_as_dense(call: Call, op: Any, graph: Graph) -> Expr | None:
    data, weights = call.args
    *batch, rows, columns = shape_of(weights)
    if set(batch) - {1} or rank_of(data) != rank_of(call) or not _has_tuned_kernels(call, graph):
        return None
    if op.transpose_a:
        rank = rank_of(data)
        data = transposed(data, (*range(rank - 2), rank - 1, rank - 2))
    matrix = transposed(reshaped(weights, (rows, columns)), (0, 1) if op.transpose_b else (1, 0))
    return build(nn.Dense(units=None, out_dtype=op.out_dtype), data, matrix)


@rule(nn.Dense, nn.Matmul, nn.BatchMatmul)
def columns_last(call: Call, op: Any, graph: Graph) -> Expr | None:
    """Tuned kernels read a run-time float matrix along the columns of the product."""
    data, other = call.args
    product, rank = op.product, rank_of(other)
    is_variable = graph.stored_bytes(other) is None and dtype_of(other) == "float32"
    if not is_variable or product.transpose_left or not product.transpose_right:
        return None
    axes = [*range(rank - 2), rank - 1, rank - 2]
    if inner := graph.private(other, tensor.Transpose):
        order = operator_of(inner).permutation(rank)
        other, axes = inner.args[0], [order[axis] for axis in axes]
    elif math.prod(shape_of(data)[-2:-1]) < _ROWS_WORTH_A_TRANSPOSE:
        return None
    elif size_of(other) > max(size_of(data), size_of(call)):
        return None  # Its copy would set the peak of RAM.
    plain = nn.Matmul(units=None, out_dtype=op.out_dtype) if isinstance(op, nn.Dense) else None
    return build(plain or replace(op, transpose_b=False), data, transposed(other, axes))


RULES = (convolve_channels_last, convolve_one_row, pool_one_row, plain_pool, product_as_dense)
