"""Moves what follows an integer layer into it: bias, rescaling, zero point, clamp and cast."""

from __future__ import annotations

from typing import Any

import numpy as np

from cgen._base.dtypes import Array, item_bytes
from cgen._ir.ops import integer, qnn, tensor
from cgen._ir.ops.integer.output import STORED, Requantized
from cgen._ir.ops.qnn.arithmetic import multipliers_and_shifts
from cgen._ir.ops.qnn.parameters import conversion
from cgen._ir.relay.expr import Call, Expr
from cgen._lowering.passes.algebra import CLAMPS, clamp_bounds, nested_bounds
from cgen._lowering.passes.building import (
    altered,
    build,
    call_of,
    dtype_of,
    operator_of,
    rank_of,
    shape_of,
    varies_only_along,
)
from cgen._lowering.passes.integers.sums import (
    WEIGHTED,
    centered_source,
    holds,
    is_unclamped,
    plain_sums,
    stored_as,
    unscaled_layer,
    wrapped,
)
from cgen._lowering.passes.rewriting import Graph, rule


def _with_bias(layer: Call, addend: Array, graph: Graph) -> Array:
    return np.asarray(graph.value(layer.args[2]) + addend.astype(np.int64).ravel()).astype(np.int32)


@rule(tensor.Add)
def absorb_addend(call: Call, _: Any, graph: Graph) -> Expr | None:
    layer = graph.private(call.args[0], Requantized)
    if layer is None or not is_unclamped(layer) or shape_of(layer) != shape_of(call):
        return None
    addend = graph.value(call.args[1])
    if addend is None:
        return None
    if call_of(layer, *WEIGHTED) and unscaled_layer(layer, graph):
        if varies_only_along(addend.shape, -1, rank_of(call)):
            return altered(layer, *layer.args[:2], _with_bias(layer, addend, graph))
    elif (number := graph.number(call.args[1])) is not None:
        moved = wrapped(operator_of(layer).output_zero_point + number)
        return altered(layer, output_zero_point=moved)
    return None


def _rescaled(
    data: Expr, zero_point: Array, factor: tuple[Array, Array], graph: Graph, **output: Any
) -> Expr | None:
    """`data - zero_point` times a factor. These arrays broadcast against the data."""
    multiplier, shift = factor
    if (multiplier < 0).any() or (abs(shift) > 31).any():
        return None
    layer = unscaled_layer(data, graph)
    if layer and call_of(layer, *WEIGHTED):
        if not all(varies_only_along(a.shape, -1, rank_of(data)) for a in (zero_point, *factor)):
            return None
        bias = _with_bias(layer, -zero_point.astype(np.int64), graph)
        vectors = (np.resize(part, len(bias)).astype(np.int32) for part in factor)
        return altered(layer, *layer.args[:2], bias, *vectors, **output)
    if any(np.unique(array).size > 1 for array in (zero_point, *factor)):
        return None
    zero = int(zero_point.flat[0])
    output.update(multiplier=int(multiplier.flat[0]), shift=int(shift.flat[0]))
    op = operator_of(data)
    # A sum also rescales its operands, with the same rounding.
    keeps_rounding = not isinstance(op, integer.IntegerAdd) or op.rounding == output["rounding"]
    if layer and op.output_zero_point == zero and keeps_rounding:
        return altered(layer, **output)
    data, zero = centered_source(data, zero, graph)
    if dtype_of(data) not in STORED or not holds(dtype_of(data), zero):
        return None
    return build(integer.IntegerRequantize(input_zero_point=zero, **output), data)


@rule(qnn.QnnRequantize)
def lower_requantize(call: Call, op: qnn.QnnRequantize, graph: Graph) -> Expr | None:
    quantization = [graph.value(arg) for arg in call.args[1:]]
    if not op.in_fixed_point or op.out_dtype not in STORED or any(a is None for a in quantization):
        return None
    factors, zero_point, output_zero = conversion(quantization, op.axis, rank_of(call))
    output = stored_as(op.out_dtype, int(output_zero))
    factor, rounding = multipliers_and_shifts(factors), op.rounding_mode.lower()
    return _rescaled(call.args[0], zero_point, factor, graph, rounding=rounding, **output)


@rule(tensor.FixedPointMultiply)
def lower_fixed_point(call: Call, op: tensor.FixedPointMultiply, graph: Graph) -> Expr | None:
    factor = np.array(op.multiplier), np.array(op.shift)
    return _rescaled(call.args[0], np.array(0), factor, graph, **plain_sums())


@rule(tensor.FixedPointMultiplyPerAxis)
def lower_fixed_point_per_axis(call: Call, op: Any, graph: Graph) -> Expr | None:
    multiplier, left, right = arrays = [graph.value(arg) for arg in call.args[1:]]
    if op.axes not in ((-1,), (rank_of(call) - 1,)) or any(array is None for array in arrays):
        return None
    left, right = np.maximum(left, 0) * op.is_lshift_required, np.maximum(right, 0)
    if np.minimum(left, right).any():
        return None
    return _rescaled(call.args[0], np.array(0), (multiplier, left - right), graph, **plain_sums())


@rule(*CLAMPS)
def absorb_clamp(call: Call, _: Any, graph: Graph) -> Expr | None:
    source = call_of(call.args[0], Requantized, integer.IntegerAvgPool2D)
    if source is None:
        return None
    own = operator_of(source).a_min, operator_of(source).a_max
    low, high = nested_bounds(own, clamp_bounds(call))
    if (low, high) == own:
        return source
    return altered(source, a_min=low, a_max=high) if graph.uses[source] == 1 else None


@rule(tensor.Cast)
def absorb_cast(call: Call, op: tensor.Cast, graph: Graph) -> Expr | None:
    layer = graph.private(call.args[0], Requantized)
    if not layer or op.dtype not in STORED or item_bytes(op.dtype) > item_bytes(dtype_of(layer)):
        return None
    fits = holds(op.dtype, operator_of(layer).a_min, operator_of(layer).a_max)
    return altered(layer, out_dtype=op.dtype) if fits else None


RULES = (
    absorb_addend,
    lower_requantize,
    lower_fixed_point,
    lower_fixed_point_per_axis,
    absorb_clamp,
    absorb_cast,
)
