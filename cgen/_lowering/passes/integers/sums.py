"""How far along an integer layer's output is: plain sums, then rescaled, then clamped."""

from __future__ import annotations

from typing import Any

import numpy as np

from cgen._base.dtypes import Array, integer_range
from cgen._ir.ops import integer, tensor
from cgen._ir.ops.integer.arithmetic import UNIT_MULTIPLIER, UNIT_SHIFT
from cgen._ir.ops.integer.output import Requantized
from cgen._ir.relay.expr import Call, Expr
from cgen._lowering.passes.algebra import widens
from cgen._lowering.passes.building import call_of, dtype_of, operator_of, shape_of
from cgen._lowering.passes.rewriting import Graph

WEIGHTED = (integer.IntegerConv2D, integer.IntegerConv2DTranspose, integer.IntegerDense)


def stored_as(dtype: str, zero_point: int = 0) -> dict[str, Any]:
    """The attributes of a layer that saturates to a type."""
    low, high = integer_range(dtype)
    return {"output_zero_point": zero_point, "a_min": low, "a_max": high, "out_dtype": dtype}


def plain_sums() -> dict[str, Any]:
    return {**stored_as("int32"), "rounding": "upward"}


def unit_factors(filters: int) -> tuple[Array, Array]:
    return np.full(filters, UNIT_MULTIPLIER, np.int32), np.full(filters, UNIT_SHIFT, np.int32)


def is_unclamped(node: Expr) -> bool:
    """Whether the node is an integer layer whose int32 result wraps as Relay's own sums do."""
    op = operator_of(node)
    return isinstance(op, Requantized) and (op.a_min, op.a_max) == integer_range("int32")


def unscaled_layer(node: Expr, graph: Graph) -> Call | None:
    """The node, if it is a layer with one user that only adds its zero point to its sums."""
    layer = graph.private(node, Requantized)
    op = operator_of(node)
    if layer is None or not is_unclamped(layer) or op.rounding not in ("upward", "tonearest"):
        return None
    if isinstance(op, WEIGHTED):
        factor = tuple(map(graph.number, layer.args[3:]))
        is_known = graph.value(layer.args[2]) is not None and op.output_zero_point == 0
        return layer if is_known and factor == (UNIT_MULTIPLIER, UNIT_SHIFT) else None
    return layer if (op.multiplier, op.shift) == (UNIT_MULTIPLIER, UNIT_SHIFT) else None


def centered_source(node: Expr, zero_point: int, graph: Graph) -> tuple[Expr, int]:
    """`node - zero_point` as the narrower tensor and the zero point that a cast and a sum hide."""
    wide, addend = node, 0
    if (total := call_of(node, tensor.Add)) and shape_of(total.args[0]) == shape_of(total):
        wide, addend = total.args[0], graph.number(total.args[1])
    cast = call_of(wide, tensor.Cast)
    if cast and addend is not None and widens(dtype := dtype_of(cast.args[0]), dtype_of(cast)):
        sums = (bound + addend for bound in integer_range(dtype))
        if holds(dtype_of(node), *sums) and holds(dtype, zero_point - addend):
            return cast.args[0], zero_point - addend
    return node, zero_point


def narrowest(numbers: Array) -> Array:
    """In the smallest signed type that holds them."""
    bounds = numbers.min(initial=0), numbers.max(initial=0)
    fitting = (each for each in ("int8", "int16", "int32") if holds(each, *bounds))
    return np.asarray(numbers, next(fitting, "int64"), order="C")


def wrapped(number: int) -> int:
    """What is left of a number in an int32."""
    return (number + 2**31) % 2**32 - 2**31


def holds(dtype: str, *numbers: int) -> bool:
    low, high = integer_range(dtype)
    return all(low <= number <= high for number in numbers)
