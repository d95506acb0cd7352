"""Elementwise chains from one int8 tensor to another, with constants for each channel.

PReLU is one, and so is a batch norm that stays behind a ReLU. A channel has only 256 inputs, so the
operators' references give every result, and lines are fitted through these. The spelling of the
chain does not matter. Where no lines give every bit, its operators stay layers of their own.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from cgen._base.dtypes import Array
from cgen._ir.ops import integer, nn, tensor
from cgen._ir.relay.expr import Constant, Expr
from cgen._lowering.layers.forms import Bend, Piecewise
from cgen._lowering.layers.recognition.lines import BYTE, fitted_lines
from cgen._lowering.layers.recognition.parts import Found, Match, stacked
from cgen._lowering.passes.building import call_of, dtype_of, operator_of, rank_of, shape_of
from cgen._lowering.passes.integers.tables import every_value
from cgen._lowering.passes.pointwise import PER_AXIS, pointwise_operands

_DEEPEST = 6


class _Chain(NamedTuple):
    source: Expr
    # Each stands after those that it uses.
    calls: tuple[Expr, ...] = ()


def channel_chain(match: Match, root: Expr) -> Found:
    """The longest chain that ends at `root` and that lines can compute."""
    if not _operands(root) or dtype_of(root) != "int8":
        return None
    for source, calls in dict.fromkeys(_chain(match, root, n) for n in range(_DEEPEST, 1, -1)):
        is_worthwhile = len(calls) > 1 and any(map(_varies_by_channel, calls))
        if is_worthwhile and dtype_of(source) == "int8" and (form := _form(source, calls)):
            match.nodes += reversed(calls)
            return form, (source,), 1
    return None


def _operands(node: Expr) -> list[Expr]:
    """The run-time operands of an elementwise call whose constants vary by channel at most."""
    op: Any = operator_of(node)
    args, elementwise = node.children(), pointwise_operands(node)
    if isinstance(op, PER_AXIS) and op.axis in (-1, rank_of(node) - 1):
        elementwise = (args[0],)
    variables = [arg for arg in args if not isinstance(arg, Constant)]
    if not elementwise or rank_of(node) < 2 or not set(variables) <= set(elementwise):
        return []
    is_alike = all(
        shape_of(arg) == shape_of(node) if arg in variables else math.prod(shape_of(arg)[:-1]) == 1
        for arg in elementwise
    )
    return variables if is_alike else []


def _varies_by_channel(call: Expr) -> bool:
    args = call.children()[1:] if call_of(call, *PER_AXIS) else pointwise_operands(call)
    return any(isinstance(arg, Constant) and arg.array.size > 1 for arg in args)


def _chain(match: Match, node: Expr, depth: int) -> _Chain:
    """A node that cannot be part of a chain is the source of an empty one."""
    operands = _operands(node) if depth else []
    if not operands or not match.is_free(node):
        return _Chain(node)
    parts = [_chain(match, operand, depth - 1) for operand in operands]
    if len({part.source for part in parts}) > 1:
        return _Chain(node)
    return _Chain(parts[0].source, (*(call for part in parts for call in part.calls), node))


def _tables(source: Expr, calls: Sequence[Expr]) -> dict[Expr, Array]:
    """Each node's `[input, channel]` values."""
    channels = shape_of(source)[-1]
    shape = (1,) * (rank_of(source) - 2) + (256, channels)
    values = {source: np.repeat(every_value("int8"), channels).reshape(shape)}
    for call in calls:
        args = [arg.array if isinstance(arg, Constant) else values[arg] for arg in call.children()]
        with np.errstate(all="ignore"):
            values[call] = operator_of(call).reference(*args)
    return {node: table.reshape(256, channels) for node, table in values.items()}


def _pivots(calls: Sequence[Expr], tables: dict[Expr, Array]) -> list[int]:
    """The inputs at which a factor is 0: there a slope may change, and so does the rounding."""
    pivots = []
    for call in calls:
        op = operator_of(call)
        if isinstance(op, integer.IntegerMultiply | tensor.Multiply | nn.Prelu):
            zero_points = getattr(op, "input_zero_points", (0, 0))
            for arg, zero_point in zip(call.children(), zero_points):
                if arg in tables:
                    pivots.append(int((tables[arg][:-1, 0] < zero_point).sum()) + BYTE[0])
    return list(dict.fromkeys(pivots))


def _form(source: Expr, calls: Sequence[Expr]) -> Piecewise | None:
    tables = _tables(source, calls)
    stages = [table.astype(np.int64) for table in tables.values() if table.dtype == np.int8]
    # A bound of the chain's own may be its clamp. One that results merely reach is none.
    ends = zip((stages[-1].min(), stages[-1].max()), ("a_min", "a_max"), BYTE)
    low, high = (
        int(end) if any(getattr(operator_of(call), name, None) == end for call in calls) else limit
        for end, name, limit in ends
    )
    images, bounds = (stacked(source), stacked(calls[-1])), (low, high)
    if lines := fitted_lines(stages, bounds):
        return Piecewise(*images, None, lines)
    for pivot, end in product(_pivots(calls, tables), range(1, len(stages))):
        is_last = end == len(stages) - 1
        bend = _bend(stages[: end + 1], pivot, bounds if is_last else BYTE)
        if bend and (is_last or (lines := fitted_lines(stages[end:], bounds))):
            return Piecewise(*images, bend, () if is_last else lines)
    return None


def _bend(stages: Sequence[Array], pivot: int, bounds: tuple[int, int]) -> Bend | None:
    row = pivot - BYTE[0]
    below = fitted_lines([each[row::-1] for each in stages], bounds, pinned=True)
    above = below and fitted_lines([each[row:] for each in stages], bounds, pinned=True)
    return Bend(pivot, below, above, stages[-1][row]) if above else None
