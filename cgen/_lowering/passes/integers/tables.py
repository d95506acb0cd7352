"""Replaces each elementwise function of one 8-bit tensor by a look-up in a table of 256 results.

The operators' references fill the table, so a float function between a dequantization and a
quantization needs no floats at run time.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from cgen._base.dtypes import Array, integer_range, is_float
from cgen._ir.ops import integer, nn, tensor
from cgen._ir.ops.integer.output import BYTES
from cgen._ir.ops.tensor.elementwise import Elementwise
from cgen._ir.relay.expr import Constant, Expr, Tuple
from cgen._ir.relay.traversal import post_order, with_children
from cgen._ir.relay.types import TensorType
from cgen._lowering.passes.algebra import clipped
from cgen._lowering.passes.building import (
    build,
    call_of,
    dtype_of,
    operator_of,
    rank_of,
    shape_of,
    size_of,
)
from cgen._lowering.passes.pointwise import pointwise_operands

# Without an FPU, so many conversions to or from floats are worth a table of words.
FEWEST_FLOATS = 64

_DIVISIONS = (tensor.Divide, tensor.FloorDivide, tensor.TruncDivide, tensor.Power)


class Table(NamedTuple):
    """A node's value for each value of `source`, from the lowest."""

    source: Expr
    values: Array
    # Whether computing it takes more than a few plain integer instructions.
    is_costly: bool = False


def every_value(dtype: str) -> Array:
    low, high = integer_range(dtype)
    return np.arange(low, high + 1).astype(dtype)


def tabulate(body: Expr, *, float_results: bool = False) -> Expr:
    """`float_results` also looks up the graph's own results that are float32."""
    results = (body.fields if isinstance(body, Tuple) else [body]) if float_results else ()
    functions: dict[Expr, Table] = {}
    rebuilt: dict[Expr, Expr] = {}
    for node in post_order(body):
        rebuilt[node] = with_children(node, [rebuilt[child] for child in node.children()])
        if not isinstance(node.checked_type, TensorType) or isinstance(node, Constant):
            continue
        if function := derived_table(node, functions):
            functions[node] = function
            is_float_result = node in results and dtype_of(node) == "float32"
            is_worthwhile = is_float_result and size_of(node) >= FEWEST_FLOATS
            if function.is_costly and (dtype_of(node) in BYTES or is_worthwhile):
                rebuilt[node] = _looked_up(node, rebuilt[function.source], function.values)
        elif dtype_of(node) in BYTES:
            functions[node] = Table(node, every_value(dtype_of(node)))
    return rebuilt[body]


def _operand_positions(node: Expr) -> range:
    """Besides pointwise operators, TVM spells a table as a `take` from a constant vector."""
    take = call_of(node, tensor.Take)
    if take and isinstance(take.args[0], Constant) and rank_of(take.args[0]) == 1:
        return range(1, 2) if operator_of(take).batch_dims == 0 else range(0)
    return range(len(pointwise_operands(node)))


def derived_table(node: Expr, functions: dict[Expr, Table]) -> Table | None:
    """The node's table, if its operands are single numbers and functions of one source."""
    positions = _operand_positions(node)
    operands = [node.children()[position] for position in positions]
    known = [functions[operand] for operand in operands if operand in functions]
    if len({each.source for each in known}) != 1 or shape_of(known[0].source) != shape_of(node):
        return None
    args = []
    for position, arg in enumerate(node.children()):
        is_operand = position in positions
        if is_operand and arg in functions:
            args.append(functions[arg].values)
        elif isinstance(arg, Constant) and (size_of(arg) == 1 or not is_operand):
            args.append(arg.array.reshape(()) if is_operand else arg.array)
        else:
            return None
    with np.errstate(all="ignore"):
        table = operator_of(node).reference(*args)
    is_costly = not _is_cheap(node) or any(each.is_costly for each in known)
    return Table(known[0].source, table, is_costly)


def _is_cheap(node: Expr) -> bool:
    op = operator_of(node)
    is_plain = isinstance(op, Elementwise | tensor.Cast | tensor.Where | nn.Relu)
    return is_plain and not isinstance(op, _DIVISIONS) and not is_float(dtype_of(node))


def _looked_up(node: Expr, source: Expr, table: Array) -> Expr:
    values, low, high = every_value(dtype_of(source)), table.min(), table.max()
    is_clamp = table.dtype == values.dtype and (table == values.clip(low, high)).all()
    result = (
        clipped(source, low, high) if is_clamp else build(integer.IntegerLookup(), source, table)
    )
    result.span, result.position = node.span, node.position
    return result
