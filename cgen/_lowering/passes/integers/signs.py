"""Runs layers of uint8 tensors as int8 ones, which are what tuned kernels take.

The two differ by 128 in every value and zero point. Each layer is wrapped in tables that flip
between them, and the flips between layers move together and cancel.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from cgen._base.dtypes import item_bytes
from cgen._ir.ops import integer, nn, tensor
from cgen._ir.ops.tensor.conversion import cast_array
from cgen._ir.relay.expr import Call, Constant, Expr, Tuple
from cgen._lowering.passes.building import altered, build, call_of, dtype_of, shape_of
from cgen._lowering.passes.integers.sums import WEIGHTED
from cgen._lowering.passes.integers.tables import every_value
from cgen._lowering.passes.rewriting import Graph, rule

_OFFSET = 128
# Two numbers below this, and the offset, add up within an int32.
_FAR = 2**29


def _flipped(node: Expr) -> Expr:
    """uint8 less 128 as int8, or the reverse."""
    other = "int8" if dtype_of(node) == "uint8" else "uint8"
    return _signed_source(node) or build(integer.IntegerLookup(), node, every_value(other))


def _signed_source(node: Expr) -> Expr | None:
    """The int8 tensor of which the node is the flip."""
    lookup = call_of(node, integer.IntegerLookup)
    if lookup is None or (dtype_of(lookup.args[0]), dtype_of(lookup)) != ("int8", "uint8"):
        return None
    source, table = lookup.args
    is_flip = isinstance(table, Constant) and (table.array == every_value("uint8")).all()
    return source if is_flip else None


@rule(*WEIGHTED, integer.IntegerAdd, integer.IntegerMultiply, integer.IntegerBatchMatmul)
def make_layer_signed(call: Call, op: Any, graph: Graph) -> Expr | None:
    is_weighted = isinstance(op, WEIGHTED)
    operands = call.args[:1] if is_weighted else call.args
    if "uint8" not in map(dtype_of, (call, *operands)) or dtype_of(call) == "int32":
        return None
    zero_points = [op.input_zero_point] if is_weighted else op.input_zero_points
    moved = tuple(z - _OFFSET * (dtype_of(x) == "uint8") for z, x in zip(zero_points, operands))
    attributes: dict[str, Any] = (
        {"input_zero_point": moved[0]} if is_weighted else {"input_zero_points": moved}
    )
    signed = [_flipped(each) if dtype_of(each) == "uint8" else each for each in operands]
    if dtype_of(call) != "uint8":
        return altered(call, *signed, **attributes)
    if _may_wrap(call, op, graph):
        return None
    for name in ("output_zero_point", "a_min", "a_max"):
        attributes[name] = op[name] - _OFFSET
    return _flipped(altered(call, *signed, out_dtype="int8", **attributes))


def _may_wrap(call: Call, op: Any, graph: Graph) -> bool:
    """Whether adding a zero point could wrap, which it then does for other sums than before."""
    if abs(op.output_zero_point) > _FAR:
        return True
    if isinstance(op, WEIGHTED):
        weights, bias, _, shifts = arrays = [graph.value(arg) for arg in call.args[1:]]
        if any(array is None for array in arrays):
            return True
        totals = abs(weights.astype(float)).reshape(len(bias), -1).sum(1)
        sums = totals * _span(call.args[0]) + abs(bias.astype(float))
    elif isinstance(op, integer.IntegerAdd):
        terms = zip(call.args, op.input_shifts)
        sums, shifts = sum(_span(x) * 2.0 ** (op.left_shift + e) for x, e in terms), op.shift
    else:
        depth = shape_of(call.args[0])[-1] if isinstance(op, integer.IntegerBatchMatmul) else 1
        sums, shifts = _span(call.args[0]) * _span(call.args[1]) * depth, op.shift
    return bool(np.any(sums * 2.0**shifts > _FAR))


def _span(operand: Expr) -> float:
    return 256.0 ** item_bytes(dtype_of(operand))


@rule(tensor.Reshape, tensor.Transpose, tensor.StridedSlice, nn.MaxPool2D)
def flip_after_move(call: Call, _: Any, graph: Graph) -> Expr | None:
    source = _signed_source(call.args[0])
    return source and _flipped(altered(call, source))


@rule(nn.Pad)
def flip_after_pad(call: Call, _: Any, graph: Graph) -> Expr | None:
    source, value = _signed_source(call.args[0]), graph.value(call.args[1])
    if source is None or value is None:
        return None
    moved = np.array(int(cast_array(value, "uint8").item()) - _OFFSET, np.int8)
    return _flipped(altered(call, source, moved))


@rule(tensor.Concatenate)
def flip_after_join(call: Call, _: Any, graph: Graph) -> Expr | None:
    parts = call.args[0]
    sources = [_signed_source(part) for part in parts.fields] if isinstance(parts, Tuple) else []
    if not (sources and all(sources)):
        return None
    return _flipped(altered(call, Tuple(filter(None, sources))))


RULES = (make_layer_signed, flip_after_move, flip_after_pad, flip_after_join)
