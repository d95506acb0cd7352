"""Convolutions and matrix products of integers become layers that store their int32 sums."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from cgen._base.dtypes import Array, integer_range
from cgen._ir.ops import integer, nn, qnn, tensor
from cgen._ir.ops.integer.output import BYTES, NARROW
from cgen._ir.ops.nn import layout
from cgen._ir.ops.qnn.products import QuantizedProduct
from cgen._ir.relay.expr import Call, Expr, Tuple
from cgen._ir.relay.types import TupleType
from cgen._lowering.passes.building import (
    altered,
    build,
    dtype_of,
    padding_of,
    rank_of,
    relaid,
    shape_of,
    transposed,
)
from cgen._lowering.passes.integers.sums import (
    WEIGHTED,
    centered_source,
    holds,
    narrowest,
    plain_sums,
    unit_factors,
)
from cgen._lowering.passes.rewriting import Graph, rule


def _zero_point(call: Call, position: int, graph: Graph) -> int | None:
    """Of the operand at `position`, if it is one number and integer layers take that operand."""
    dtype = dtype_of(call.args[position])
    is_quantized = isinstance(call.operator, QuantizedProduct)
    zero_point = graph.number(call.args[2 + position]) if is_quantized else 0
    if dtype_of(call) != "int32" or dtype not in NARROW or zero_point is None:
        return None
    return zero_point if holds(dtype, zero_point) else None


def _centered_weights(call: Call, graph: Graph) -> Array | None:
    """The weights less their zero points, in the narrowest type that holds them."""
    op, weights = call.operator, graph.value(call.args[1])
    if weights is None or weights.dtype.name not in NARROW:
        return None
    if isinstance(op, QuantizedProduct):
        zero_points = graph.value(call.args[3])
        if zero_points is None:
            return None
        weights = op.centered_weight(weights, zero_points)
    weights = narrowest(weights)
    return weights if weights.itemsize <= 2 else None


def _layer(kind: Any, data: Expr, filters: Array, zero_point: int, **geometry: Any) -> Call:
    op = kind(input_zero_point=zero_point, **plain_sums(), **geometry)
    return build(op, data, filters, np.zeros(len(filters), np.int32), *unit_factors(len(filters)))


def integer_convolution(
    call: Call, op: Any
) -> tuple[Any, dict[str, Any], Callable[[Array], Array]]:
    """The integer operator for a 2-D convolution, its geometry, and what lays out its weights."""
    window = op.geometry(*map(shape_of, call.args[:2])).window
    geometry = {name: op[name] for name in ("strides", "dilation", "groups")}
    geometry["padding"] = padding_of(window)
    if isinstance(op, qnn.QnnConv2D | nn.Conv2D):
        return integer.IntegerConv2D, geometry, lambda w: op.filters(w).transpose(0, 2, 3, 1)

    def by_group(weights: Array) -> Array:
        filters = layout.transposed(weights, op.kernel_layout, "OHWI")
        return np.concatenate(np.split(filters, op.groups, 3))

    geometry["output_padding"] = op.output_padding
    return integer.IntegerConv2DTranspose, geometry, by_group


@rule(qnn.QnnConv2D, nn.Conv2D, qnn.QnnConv2DTranspose, nn.Conv2DTranspose)
def lower_convolution(call: Call, op: Any, graph: Graph) -> Expr | None:
    zero_point = _zero_point(call, 0, graph)
    weights = None if zero_point is None else _centered_weights(call, graph)
    if zero_point is None or weights is None:
        return None
    kind, geometry, filters_of = integer_convolution(call, op)
    data = relaid(call.args[0], op.data_layout, "NHWC")
    layer = _layer(kind, data, filters_of(weights), zero_point, **geometry)
    return relaid(layer, "NHWC", op.result_layout)


@rule(qnn.QnnDense, nn.Dense)
def lower_dense(call: Call, _: Any, graph: Graph) -> Expr | None:
    zero_point = _zero_point(call, 0, graph)
    weights = None if zero_point is None else _centered_weights(call, graph)
    if zero_point is None or weights is None:
        return None
    return _layer(integer.IntegerDense, call.args[0], weights, zero_point)


@rule(qnn.QnnBatchMatmul, nn.BatchMatmul)
def lower_batch_matmul(call: Call, op: Any, graph: Graph) -> Expr | None:
    first_zero, second_zero = (_zero_point(call, position, graph) for position in (0, 1))
    if first_zero is None or second_zero is None:
        return None
    first = transposed(call.args[0], (0, 2, 1) if op.transpose_a else (0, 1, 2))
    axes = (0, 1, 2) if op.transpose_b else (0, 2, 1)
    weights = _centered_weights(call, graph)
    if weights is not None and len(weights) == 1:
        return _layer(integer.IntegerDense, first, weights.transpose(axes)[0], first_zero)
    product = integer.IntegerBatchMatmul(
        input_zero_points=(first_zero, second_zero), **plain_sums()
    )
    return build(product, first, transposed(call.args[1], axes))


@rule(*WEIGHTED, any_shape=True)
def check_factors(call: Call, op: Any, graph: Graph) -> None:
    """They are arguments, which the type rule cannot see. All later steps rely on their range."""
    multipliers, shifts = map(graph.value, call.args[3:])
    if multipliers is not None and shifts is not None:
        op.require_factor(multipliers, shifts)


@rule(*WEIGHTED)
def narrow_operand(call: Call, op: Any, graph: Graph) -> Expr | None:
    """For cores without 8-bit products, TVM widens the data and subtracts its zero point first."""
    source, zero_point = centered_source(call.args[0], op.input_zero_point, graph)
    return None if source is call.args[0] else altered(call, source, input_zero_point=zero_point)


@rule(integer.IntegerConv2D, integer.IntegerDense)
def split_wide_weights(call: Call, op: Any, graph: Graph) -> Expr | None:
    """Less their zero point, a few 8-bit weights need 9 bits. Their channels are read twice."""
    data, weights = call.args[0], graph.value(call.args[1])
    has_bytes = dtype_of(data) in BYTES and dtype_of(call) in BYTES
    if weights is None or not has_bytes or getattr(op, "groups", 1) > 1:
        return None
    within = weights.clip(*integer_range("int8"))
    rest = weights - within
    if not rest.any() or not holds("int8", rest.min(), rest.max()):
        return None
    depth = weights.shape[-1]
    twice = np.flatnonzero(rest.reshape(-1, depth).any(0))
    # Kernels load four channels at a time.
    spare = -(depth + len(twice)) % 4
    places = np.concatenate([twice, np.zeros(spare, int)]).astype(np.int32)
    parts = [within, rest[..., twice], np.zeros((*weights.shape[:-1], spare), np.int8)]
    axis = rank_of(data) - 1
    again = build(tensor.Take(axis=axis), data, places)
    both = Tuple([data, again])
    both.known_type = TupleType(field.checked_type for field in both.fields)
    repeated = build(tensor.Concatenate(axis=axis), both)
    return altered(call, repeated, np.concatenate(parts, -1).astype(np.int8))


RULES = (lower_convolution, lower_dense, lower_batch_matmul, check_factors, narrow_operand)
