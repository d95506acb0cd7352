"""Quantized sums, products and concatenations become `integer.*` layers."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from cgen._ir.ops import integer, qnn, tensor
from cgen._ir.ops.integer.arithmetic import UNIT_MULTIPLIER, UNIT_SHIFT
from cgen._ir.ops.integer.output import NARROW, STORED
from cgen._ir.ops.qnn.arithmetic import multiplier_and_shift
from cgen._ir.relay.expr import Call, Expr, Tuple
from cgen._lowering.passes.building import build, call_of, dtype_of, operator_of
from cgen._lowering.passes.integers.sums import (
    centered_source,
    holds,
    is_unclamped,
    plain_sums,
    stored_as,
    wrapped,
)
from cgen._lowering.passes.rewriting import Graph, rule


class _Term(NamedTuple):
    """`(source - zero_point) * factor + offset`, rounded upward."""

    source: Expr
    zero_point: int
    multiplier: int = UNIT_MULTIPLIER
    shift: int = UNIT_SHIFT
    offset: int = 0


def _sum(first: _Term, second: _Term, subtract: bool, output: dict[str, Any]) -> Call:
    op = integer.IntegerAdd(
        input_zero_points=(first.zero_point, second.zero_point),
        input_multipliers=(first.multiplier, second.multiplier),
        input_shifts=(first.shift, second.shift),
        subtract=subtract,
        **{**output, "rounding": "upward"},
    )
    return build(op, first.source, second.source)


def _quantization(call: Call, graph: Graph) -> tuple[list[float], list[int]] | None:
    """The scales and zero points of both operands and the result, if each is one number."""
    numbers = [graph.number(arg) for arg in call.args[2:]]
    if None in numbers or dtype_of(call) not in STORED:
        return None
    scales, zero_points = numbers[::2], numbers[1::2]
    return (
        (scales, zero_points) if min(scales) > 0 and holds(dtype_of(call), *zero_points) else None
    )


@rule(qnn.QnnAdd, qnn.QnnSubtract)
def lower_sum(call: Call, op: Any, graph: Graph) -> Expr | None:
    if (found := _quantization(call, graph)) is None:
        return None
    scales, zero_points = found
    first, second = (
        _Term(operand, zero_point, *multiplier_and_shift(scale / scales[2]))
        for operand, zero_point, scale in zip(call.args[:2], zero_points, scales)
    )
    return _sum(first, second, op.sign < 0, stored_as(dtype_of(call), zero_points[2]))


@rule(qnn.QnnMul)
def lower_product(call: Call, _: Any, graph: Graph) -> Expr | None:
    if (found := _quantization(call, graph)) is None:
        return None
    scales, zero_points = found
    multiplier, shift = multiplier_and_shift(float(np.float32(scales[0] * scales[1])) / scales[2])
    op = integer.IntegerMultiply(
        input_zero_points=tuple(zero_points[:2]),
        multiplier=multiplier,
        shift=shift,
        rounding="upward",
        **stored_as(dtype_of(call), zero_points[2]),
    )
    return build(op, *call.args[:2])


def _term(node: Expr, graph: Graph) -> _Term | None:
    """An int32 operand as TVM expands it from a narrow one."""
    op, rescaling = operator_of(node), call_of(node, integer.IntegerRequantize)
    if rescaling and is_unclamped(rescaling) and op.rounding == "upward":
        factor = op.multiplier, op.shift
        term = _Term(rescaling.args[0], op.input_zero_point, *factor, op.output_zero_point)
    else:
        term = _Term(*centered_source(node, 0, graph))
    return term if dtype_of(term.source) in NARROW else None


@rule(tensor.Add, tensor.Subtract, tensor.Multiply)
def join_expanded_operands(call: Call, op: Any, graph: Graph) -> Expr | None:
    if dtype_of(call) != "int32":
        return None
    first, second = (_term(arg, graph) for arg in call.args)
    if first is None or second is None:
        return None
    if isinstance(op, tensor.Multiply):
        if any(term != _Term(term.source, term.zero_point) for term in (first, second)):
            return None
        zero_points = first.zero_point, second.zero_point
        product = integer.IntegerMultiply(input_zero_points=zero_points, **plain_sums())
        return build(product, first.source, second.source)
    subtract = isinstance(op, tensor.Subtract)
    offset = first.offset - second.offset if subtract else first.offset + second.offset
    return _sum(first, second, subtract, stored_as("int32", wrapped(offset)))


@rule(qnn.QnnConcatenate)
def lower_concatenate(call: Call, op: qnn.QnnConcatenate, graph: Graph) -> Expr | None:
    if not all(isinstance(arg, Tuple) for arg in call.args[:3]):
        return None
    requantize = qnn.QnnRequantize(out_dtype=dtype_of(call))
    parts = zip(*(arg.children() for arg in call.args[:3]))
    return build(op.plain, Tuple(build(requantize, *part, *call.args[3:]) for part in parts))


RULES = (lower_sum, lower_product, join_expanded_operands, lower_concatenate)
