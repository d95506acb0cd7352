"""Rules for sums, products, clamps and gates. Those with constants pass into the layer before."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from cgen._base.dtypes import Array
from cgen._ir.ops import nn, tensor
from cgen._ir.ops.integer.arithmetic import split_factor
from cgen._ir.ops.qnn.parameters import spread
from cgen._ir.relay.expr import Call, Expr
from cgen._lowering.passes.algebra import CLAMPS, clamp_bounds
from cgen._lowering.passes.building import RESHAPES, altered, inverse, rank_of, shape_of
from cgen._lowering.passes.quantized import words
from cgen._lowering.passes.quantized.graph import GridRequest, QuantizedGraph, stores
from cgen._lowering.passes.quantized.grids import Affine, Grid, QuantizedTensor, emit, in_16_bits
from cgen._lowering.passes.weights import quantized_weights


@stores(*CLAMPS)
def store_clamp(call: Call, _: Any, request: GridRequest, graph: QuantizedGraph) -> Expr | None:
    return graph.store(call.args[0], request.grid.within(*clamp_bounds(call)))


@stores(tensor.Add, tensor.Subtract)
def store_sum(call: Call, op: Any, request: GridRequest, graph: QuantizedGraph) -> Expr | None:
    first, second = map(graph.quantized.get, call.args)
    if not (first and second):
        return None
    grids = first.grid, second.grid
    # Both are brought to a common scale, with as many extra bits as their sum has room for.
    left_shift = 20 if first.grid.dtype == second.grid.dtype == "int8" else 14
    common = 2 * max(each.scale for each in grids)
    multipliers, shifts = zip(*(split_factor(each.scale / common) for each in grids))
    fields = request.grid.rescaling(common / 2**left_shift)
    fields |= {"input_multipliers": multipliers, "input_shifts": shifts, "left_shift": left_shift}
    fields["input_zero_points"] = tuple(each.zero_point for each in grids)
    subtract = isinstance(op, tensor.Subtract)
    return emit("integer.add", first.stored, second.stored, subtract=subtract, **fields)


def product_of(
    name: str,
    first: QuantizedTensor,
    second: QuantizedTensor,
    grid: Grid,
    gain: float = 1,
    terms: int = 1,
) -> Expr | None:
    """The layer `name`. Sums of so many products as to need 64 bits get a coarser factor."""
    is_narrow = first.grid.reach * second.grid.reach * terms < 2**31
    if not is_narrow and not (grid.is_approximate and terms > 1):
        return None
    fields = grid.rescaling(first.grid.scale * second.grid.scale * gain)
    fields["rounding"] = "upward" if is_narrow else "wide"
    fields["input_zero_points"] = (first.grid.zero_point, second.grid.zero_point)
    return emit(name, first.stored, second.stored, **fields)


@stores(tensor.Multiply)
def store_product(call: Call, _: Any, request: GridRequest, graph: QuantizedGraph) -> Expr | None:
    first, second = map(graph.quantized.get, call.args)
    factors = graph.value(call.args[1])
    # 16 bits spare the kernel a zero point, but would double the size of a large constant.
    is_small = factors is not None and factors.size == max(factors.shape, default=1)
    wants_words = not second or (is_small and second.grid.zero_point != 0)
    if first and factors is not None and wants_words and np.isfinite(factors).all():
        fine = in_16_bits(factors)
        if request.grid.hides(fine.grid.scale / 2 * first.grid.reach * first.grid.scale):
            second = fine
    return first and second and product_of("integer.multiply", first, second, request.grid)


@stores(tensor.Sigmoid, tensor.Tanh)
def store_gate(call: Call, op: Any, request: GridRequest, graph: QuantizedGraph) -> Expr | None:
    data = graph.quantized.get(call.args[0])
    if not (data and request.grid.is_approximate and data.grid.dtype == "int16"):
        return None
    if data.grid.zero_point or not 2**-30 < data.grid.scale < 1:
        return None
    gate = words.sigmoid(emit, data.stored, data.grid.scale, isinstance(op, tensor.Tanh))
    return QuantizedTensor(gate, words.FRACTIONS).on(request.grid)


def _real_values(node: Expr, graph: QuantizedGraph) -> Array | None:
    """In float64, since float32 would round a dequantized int32 bias."""
    if weights := quantized_weights(node, graph):
        return np.asarray(weights.stored * weights.scales.astype(np.float64))
    value = graph.value(node)
    return None if value is None else np.asarray(value, np.float64)


@stores(tensor.Add, tensor.Multiply, nn.BiasAdd, takes_affine=True)
def absorb_constant(
    call: Call, op: Any, request: GridRequest, graph: QuantizedGraph
) -> Expr | None:
    data, other = call.args if graph.stored_bytes(call.args[0]) is None else call.args[::-1]
    numbers, (gain, offset) = _real_values(other, graph), request.affine
    if numbers is None or shape_of(data) != shape_of(call):
        return None
    if isinstance(op, nn.BiasAdd):
        numbers = spread(numbers, op.axis, rank_of(call))
    if isinstance(op, tensor.Multiply):
        return graph.store(data, request.grid, Affine(gain * numbers, offset))
    return graph.store(data, request.grid, Affine(gain, gain * numbers + offset))


def with_rank(numbers: Array, rank: int) -> Array:
    return numbers.reshape((1,) * (rank - numbers.ndim) + numbers.shape)


def before_move(numbers: Array, call: Call) -> Array | None:
    """What broadcasts against a transpose's or reshape's operand as these do against its result."""
    old, new, numbers = shape_of(call.args[0]), shape_of(call), with_rank(numbers, rank_of(call))
    if isinstance(call.operator, tensor.Transpose):
        return numbers.transpose(inverse(call.operator.permutation(len(new))))
    if numbers.size == 1:
        return numbers.reshape(())
    # They may vary along one axis, which the reshape must leave whole.
    axis = int(np.argmax(numbers.shape))
    for at, size in enumerate(old):
        if size == new[axis] == numbers.size and math.prod(old[:at]) == math.prod(new[:axis]):
            return spread(numbers.ravel(), at, len(old))
    return None


@stores(tensor.Transpose, *RESHAPES, takes_affine=True)
def pass_move(call: Call, _: Any, request: GridRequest, graph: QuantizedGraph) -> Expr | None:
    gain, offset = (before_move(each, call) for each in request.affine)
    if gain is None or offset is None:
        return None
    stored = graph.store(call.args[0], request.grid, Affine(gain, offset))
    return stored and altered(call, stored)


RULES = (store_clamp, store_sum, store_product, store_gate, absorb_constant, pass_move)
