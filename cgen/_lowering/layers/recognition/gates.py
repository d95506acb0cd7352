"""Sigmoids of int16 with the sums and products around them, as in a recurrent cell."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable
from functools import cache

from cgen._ir.ops import integer
from cgen._ir.relay.expr import Call, Constant, Expr
from cgen._lowering.layers.forms import Columns, Gates, GateStep, GateValue, Image
from cgen._lowering.layers.recognition.parts import Found, stacked
from cgen._lowering.passes.building import call_of, dtype_of, operator_of, shape_of, size_of
from cgen._lowering.passes.gates import INTEGER_SIGMOIDS, columns_of

_STEPS = (*INTEGER_SIGMOIDS, integer.IntegerAdd, integer.IntegerMultiply, integer.IntegerRequantize)
# Each operand takes a register, and the loop should fit a small cache.
_MOST_OPERANDS, _MOST_STEPS = 5, 12


def gates(root: Expr, uses: Callable[[Expr], int], nodes: list[Expr]) -> Found:
    """Adds the calls that it takes to `nodes`."""
    if not isinstance(root, Call) or not _is_step(root):
        return None
    groups = (_grown(root, uses, most_steps) for most_steps in range(_MOST_STEPS, 0, -1))
    inside = next(group for group in groups if len(_operands(group)) <= _MOST_OPERANDS)
    if not any(call_of(node, *INTEGER_SIGMOIDS) for node in inside):
        return None
    nodes += inside
    # Only operands as large as the first can be overwritten, so the cell's own state leads.
    operands = sorted(_operands(inside), key=size_of)

    @cache
    def value(node: Expr) -> GateValue:
        if isinstance(node, Constant) and _is_number(node):
            return int(node.array.item())
        if node not in inside:
            return Columns(operands.index(node), 0)
        assert isinstance(node, Call)
        if columns := columns_of(node):
            return Columns(operands.index(node.args[0]), columns.start)
        return GateStep(operator_of(node), tuple(map(value, node.args)))

    image = _rows if any(map(columns_of, inside)) else stacked
    last = GateStep(operator_of(root), tuple(map(value, root.args)))
    return Gates(tuple(map(image, operands)), image(root), last), tuple(operands), 1


def _grown(root: Call, uses: Callable[[Expr], int], most_steps: int) -> list[Call]:
    """The calls that only lead to the root, each before those that it uses."""
    steps, slices = [root], list[Call]()
    reads: Counter[Expr] = Counter()
    for step in steps:
        reads.update(step.args)
        for node in dict.fromkeys(step.args):
            if not isinstance(node, Call) or reads[node] < uses(node):
                continue
            if columns_of(node) and not _is_number(node.args[0]):
                slices.append(node)
            elif _is_step(node) and len(steps) < most_steps:
                steps.append(node)
    return steps + slices


def _operands(inside: list[Call]) -> list[Expr]:
    args = (arg for call in inside for arg in call.args)
    return [arg for arg in dict.fromkeys(args) if arg not in inside and not _is_number(arg)]


def _is_number(node: Expr) -> bool:
    return isinstance(node, Constant) and node.array.size == 1


def _is_step(call: Call) -> bool:
    if not call_of(call, *_STEPS) or size_of(call) == 0 or all(map(_is_number, call.args)):
        return False
    is_narrow = all(dtype_of(each) in ("int8", "int16") for each in (call, *call.args))
    return is_narrow and all(shape_of(a) == shape_of(call) or _is_number(a) for a in call.args)


def _rows(node: Expr) -> Image:
    *rows, columns = shape_of(node)
    return Image(math.prod(rows), 1, columns, dtype_of(node))
