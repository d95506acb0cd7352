"""`--integer-io`: drops the float conversions at the ends of a quantized model.

The importers spell a conversion out in arithmetic, each with its own format's rounding. So one is
known by what it computes, which also holds for a model that was printed and read again.
"""

from __future__ import annotations

import math
import warnings
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from cgen._base.dtypes import Array, integer_range, is_float
from cgen._base.errors import Error
from cgen._ir.ops import qnn, tensor
from cgen._ir.relay.evaluation import ConstantEvaluator
from cgen._ir.relay.expr import Expr, TupleGetItem
from cgen._ir.relay.signature import Port
from cgen._ir.relay.traversal import post_order, substituted, users_of, with_children
from cgen._ir.relay.types import TensorType
from cgen._lowering.interface.ends import Ends, Input, Output
from cgen._lowering.passes.building import RESHAPES, call_of, dtype_of
from cgen._lowering.passes.pointwise import pointwise_operands
from cgen._lowering.passes.quantized.grids import Grid
from cgen._lowering.passes.rewriting import Graph

_STORED = ("int8", "uint8", "int16", "uint16")
# Each element of the result is one of the only argument, whatever its type.
_MOVES = (*RESHAPES, tensor.Transpose, tensor.StridedSlice, tensor.Split, tensor.Copy)
# No importer needs more operators after the division to round and to saturate.
_LONGEST_ROUNDING = 8


class _Conversion(NamedTuple):
    source: Expr
    scale: float
    zero_point: int


def with_integer_io(ends: Ends) -> Ends:
    """Warns of each float end that stays, and refuses a model whose float ends all stay."""
    result = without_conversions(ends)
    before, after = (_float_ends(each) for each in (ends, result))
    if not before:
        warnings.warn("--integer-io changes nothing: no input or output is a float", stacklevel=2)
    elif before == after and all(is_float(each.port.dtype) for each in ends.inputs):
        raise Error(
            "--integer-io finds no conversion to or from integers at the model's ends",
            remedy="Quantize the model first, with `cgen quantize`.",
        )
    elif after:
        note = f"--integer-io leaves {' and '.join(after)} in floating point"
        warnings.warn(f"{note}: the model computes with those floats", stacklevel=2)
    return result


def converted_ports(ends: Ends) -> list[Port]:
    """The float inputs and outputs that `with_integer_io` would change."""
    pairs = zip(ends.ports, without_conversions(ends).ports)
    return [old for old, new in pairs if old != new]


def with_stated_conversions(body: Expr) -> Expr:
    """Has `qnn.quantize` and `qnn.dequantize` wherever a conversion was spelled out."""
    graph, users, stated = Graph(), users_of(body), dict[Expr, Expr]()
    for node in post_order(body):
        if not call_of(node, tensor.Divide, tensor.Multiply) or dtype_of(node) != "float32":
            continue
        end, found = _spelled_out(node, users, graph)
        if found:
            stated[end] = Grid.of(dtype_of(end), *found[1:]).quantized(found.source)
        elif found := _dequantization(node, graph):
            stated[node] = Grid.of(dtype_of(found.source), *found[1:]).dequantized(found.source)
    return substituted(body, stated)


def _float_ends(ends: Ends) -> list[str]:
    sides = (("input", ends.inputs), ("output", ends.outputs))
    return [
        f"the {side} {each.port.name!r}"
        for side, members in sides
        for each in members
        if is_float(each.port.dtype)
    ]


def without_conversions(ends: Ends) -> Ends:
    graph = Graph()
    ends = replace(ends, outputs=tuple(_integer_output(each, graph) for each in ends.outputs))
    users = users_of(ends.results)
    inputs, replacements = list(ends.inputs), dict[Expr, Expr]()
    for position, (port, node) in enumerate(ends.inputs):
        found = dict(_quantizations(node, users, graph)) if is_float(port.dtype) else {}
        grids = {each and (dtype_of(end), *each[1:]) for end, each in found.items()}
        if len(grids) == 1 and (grid := grids.pop()):
            dtype, scale, zero_point = grid
            inputs[position] = Input.of(Port(port.name, port.shape, dtype, scale, zero_point))
            replacements[node] = inputs[position].node
            replacements |= {end: each.source for end, each in found.items() if each}
    return replace(ends.replacing(replacements), inputs=tuple(inputs))


def _is_move(node: Expr) -> bool:
    if isinstance(node, TupleGetItem):
        return call_of(node.tuple_value, tensor.Split) is not None
    return call_of(node, *_MOVES, tensor.LayoutTransform) is not None and len(node.children()) == 1


def _quantizations(
    source: Expr, users: dict[Expr, list[Expr]], graph: Graph
) -> Iterator[tuple[Expr, _Conversion | None]]:
    """For each use of a float tensor, past moves: the integers that it ends in, and how."""
    pending = [source]
    while pending:
        node = pending.pop()
        for user in users[node]:
            if _is_move(user):
                pending.append(user)
            elif call_of(user, qnn.QnnQuantize):
                yield user, _stated(user, dtype_of(user), graph)
            else:
                yield _spelled_out(user, users, graph)


def _stated(call: Expr, dtype: str, graph: Graph) -> _Conversion | None:
    source, scale, zero_point = call.children()
    return _conversion(source, dtype, graph.number(scale), graph.number(zero_point))


def _conversion(
    source: Expr, dtype: str, scale: float | None, zero_point: float | None
) -> _Conversion | None:
    if dtype not in _STORED or scale is None or zero_point is None:
        return None
    is_valid = 0 < scale < math.inf and float(zero_point).is_integer()
    return _Conversion(source, scale, int(zero_point)) if is_valid else None


def _with_number(node: Expr, graph: Graph) -> tuple[Expr, float] | None:
    """The first operand of a pointwise call, and the one number that its others hold, or 0."""
    data, *others = pointwise_operands(node) or [node]
    numbers = [graph.number(each) for each in others]
    if data is node or None in numbers or data.tensor_type.shape != node.tensor_type.shape:
        return None
    return data, numbers[0] if numbers else 0


def _spelled_out(
    division: Expr, users: dict[Expr, list[Expr]], graph: Graph
) -> tuple[Expr, _Conversion | None]:
    """A division by the scale, and then whatever rounds, adds a zero point and saturates."""
    operands = _with_number(division, graph) if call_of(division, tensor.Divide) else None
    if operands is None:
        return division, None
    end = division
    for _ in range(_LONGEST_ROUNDING):
        if len(users[end]) != 1 or not _with_number(users[end][0], graph):
            break
        end = users[end][0]
        if dtype_of(end) in _STORED:
            return end, _conversion(
                operands[0], dtype_of(end), operands[1], _zero_point(division, end)
            )
    return division, None


def _zero_point(steps: Expr, end: Expr) -> int | None:
    """If `end` is the nearest whole number to `steps`, plus a zero point, and saturated."""

    def stored(values: Array) -> Array:
        given = {steps: values.astype(dtype_of(steps))}
        return np.ravel(ConstantEvaluator(given=given).value(end))

    low, high = integer_range(dtype_of(end))
    zero_point = int(stored(np.zeros(1))[0])
    wanted = np.arange(low - 2, high + 3)
    rounds = all(
        np.array_equal(stored(wanted - zero_point + error), wanted.clip(low, high))
        for error in (-0.4, 0.4)
    )
    return zero_point if rounds else None


def _integer_output(output: Output, graph: Graph) -> Output:
    moves, node = [], output.node
    while _is_move(node):
        moves.append(node)
        node = node.children()[0]
    is_real = is_float(output.port.dtype) and isinstance(node.known_type, TensorType)
    conversion = _dequantization(node, graph) if is_real else None
    if conversion is None:
        return output
    node, scale, zero_point = conversion
    port = replace(output.port, dtype=dtype_of(node), scale=scale, zero_point=zero_point)
    for move in reversed(moves):
        node = with_children(move, [node])
    return Output(port, node)


def _dequantization(node: Expr, graph: Graph) -> _Conversion | None:
    """`qnn.dequantize`, or a cast that is perhaps less a zero point, times a scale."""
    if call := call_of(node, qnn.QnnDequantize):
        return _stated(call, dtype_of(call.args[0]), graph)
    product = _with_number(node, graph) if call_of(node, tensor.Multiply) else None
    if product is None:
        return None
    steps, scale = product
    difference = _with_number(steps, graph) if call_of(steps, tensor.Subtract) else None
    steps, zero_point = difference or (steps, 0)
    cast = call_of(steps, tensor.Cast)
    return _conversion(cast.args[0], dtype_of(cast.args[0]), scale, zero_point) if cast else None
