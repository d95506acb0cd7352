"""Normalizations by the statistics of their data, in integers.

For a row of `n` stored values with the sum `s`, the normalized value is `(n * x - s) / sqrt(v)`,
where `v = n * sum(x * x) - s * s` plus epsilon in those units. Only the rows' numbers need 64 bits.
"""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from cgen._ir.ops import nn, tensor
from cgen._ir.relay.expr import Call, Expr
from cgen._lowering.passes.algebra import clipped
from cgen._lowering.passes.building import call_of, dtype_of, operator_of, rank_of, shape_of
from cgen._lowering.passes.normalizations import (
    expand_group_norm,
    expand_instance_norm,
    expand_layer_norm,
)
from cgen._lowering.passes.quantized.graph import GridRequest, QuantizedGraph, stores
from cgen._lowering.passes.quantized.grids import QuantizedTensor, emit
from cgen._lowering.passes.rewriting import Graph

# The most fractional bits of the deviation; those of its inverse, and of a normalized value.
_ROOT_BITS, _INVERSE_BITS, _NORMAL_BITS = 6, 52, 16


class Standardization(NamedTuple):
    """`c / sqrt(mean(c * c) + epsilon)`, where `c` is the data, perhaps less its mean."""

    data: Expr
    axes: tuple[int, ...]
    epsilon: float
    is_centered: bool


def standardization(node: Expr, graph: Graph) -> Standardization | None:
    """Knows the ways in which Relay, the importers and PyTorch's exporters spell one."""
    numerator, radicand = _over_root(node, graph) or (node, node)
    total = call_of(radicand, tensor.Add)
    spread = total and call_of(total.args[0], tensor.Mean, tensor.Variance)
    if numerator is node or not (total and spread):
        return None
    if (epsilon := graph.number(total.args[1])) is None:
        return None
    op, difference = operator_of(spread), call_of(numerator, tensor.Subtract)
    if isinstance(op, tensor.Variance):
        is_match = difference is not None and difference.args == spread.args and not op.unbiased
    else:
        is_match = _is_square(spread.args[0], numerator, graph)
    if not (is_match and op.keepdims) or shape_of(numerator) != shape_of(node):
        return None
    axes = op.reduced_axes(rank_of(node))
    mean = difference and call_of(difference.args[1], tensor.Mean)
    own = tensor.Mean(axis=op.axis, keepdims=True, exclude=op.exclude)
    if difference and mean and mean.args[0] is difference.args[0] and mean.operator == own:
        return Standardization(mean.args[0], axes, epsilon, True)
    return Standardization(numerator, axes, epsilon, False)


def _over_root(node: Expr, graph: Graph) -> tuple[Expr, Expr] | None:
    """`a` and `b`, if the node is `a / sqrt(b)`."""
    if quotient := call_of(node, tensor.Divide):
        root = call_of(quotient.args[1], tensor.Sqrt)
        return (quotient.args[0], root.args[0]) if root else None
    product = call_of(node, tensor.Multiply)
    for numerator, factor in (product.args, product.args[::-1]) if product else ():
        if root := call_of(factor, tensor.Rsqrt):
            return numerator, root.args[0]
        inverse = _over_root(factor, graph) if call_of(factor, tensor.Divide) else None
        if inverse and graph.number(inverse[0]) == 1:
            return numerator, inverse[1]
    return None


def _is_square(node: Expr, base: Expr, graph: Graph) -> bool:
    if power := call_of(node, tensor.Power):
        return power.args[0] is base and graph.number(power.args[1]) == 2
    return call_of(node, tensor.Multiply) is not None and node.children() == (base, base)


def _cast(node: Expr, dtype: str) -> Expr:
    return node if dtype_of(node) == dtype else emit("cast", node, dtype=dtype)


def _normalized(data: QuantizedTensor, form: Standardization) -> Expr | None:
    """In int64, with `_NORMAL_BITS` fractional bits."""
    count, grid = math.prod(shape_of(data.stored)[axis] for axis in form.axes), data.grid
    # The mean takes the zero point along.
    zero_point = 0 if form.is_centered else grid.zero_point
    reach = replace(grid, zero_point=zero_point).reach
    root_bits = min(_ROOT_BITS, 31 - (count * reach).bit_length())
    epsilon = form.epsilon * (count / grid.scale) ** 2 * 4**root_bits
    if root_bits < 1 or count > 1 << 20 or not 0 <= epsilon < 2**60:
        return None
    x = _cast(data.stored, "int32")
    x = emit("subtract", x, zero_point) if zero_point else x
    terms = _cast(x, "int32" if count * reach**2 < 2**31 else "int64")
    squares = emit("sum", emit("multiply", terms, terms), axis=form.axes, keepdims=True)
    variance = emit("multiply", _cast(squares, "int64"), count)
    centered = emit("multiply", x, count)
    if form.is_centered:
        total = emit("sum", x, axis=form.axes, keepdims=True)
        wide = _cast(total, "int64")
        variance = emit("subtract", variance, emit("multiply", wide, wide))
        centered = emit("subtract", centered, total)
    fine = emit("add", emit("left_shift", variance, 2 * root_bits), max(round(epsilon), 1))
    inverse = emit("divide", 1 << _INVERSE_BITS + root_bits, emit("onnx.integer_sqrt", fine))
    normal = emit("multiply", _cast(centered, "int64"), inverse)
    return emit("right_shift", normal, _INVERSE_BITS - _NORMAL_BITS)


def _scaled(normal: Expr, request: GridRequest) -> Expr | None:
    """The gain gets as many fractional bits as fit 32."""
    grid, (gain, offset) = request
    bits = min(30 - math.frexp(abs(gain).max() / grid.scale)[1], 24)
    shift = bits + _NORMAL_BITS
    offsets = np.asarray(np.rint((offset / grid.scale + grid.zero_point + 0.5) * 2.0**shift))
    factors = np.asarray(np.rint(gain / grid.scale * 2.0**bits))
    fits = np.all(abs(factors) < 2**31) and np.all(abs(offsets) < 2**61)
    if not fits or bits < (0 if grid.is_approximate else 16):
        return None
    product = emit("multiply", normal, factors.astype(np.int64))
    steps = emit("right_shift", emit("add", product, offsets.astype(np.int64)), shift)
    return _cast(clipped(_cast(steps, "int32"), grid.low, grid.high), grid.dtype)


@stores(tensor.Multiply, tensor.Divide, takes_affine=True)
def store_normalized(
    call: Call, _: Any, request: GridRequest, graph: QuantizedGraph
) -> Expr | None:
    form = standardization(call, graph)
    data = form and graph.quantized.get(form.data)
    if not (form and data) or not (data.grid.dtype == "int8" or request.grid.is_approximate):
        return None
    normal = _normalized(data, form)
    return normal and _scaled(normal, request)


_EXPANSIONS = (expand_layer_norm, expand_instance_norm, expand_group_norm)


@stores(nn.LayerNorm, nn.InstanceNorm, nn.GroupNorm, takes_affine=True)
def store_spelled_out(
    call: Call, op: Any, request: GridRequest, graph: QuantizedGraph
) -> Expr | None:
    (expansion,) = (each for each in _EXPANSIONS if isinstance(op, each.kinds))
    spelled = expansion.rewrite(call, op, graph)
    return spelled and graph.store(spelled, *request)


RULES = (store_normalized, store_spelled_out)
