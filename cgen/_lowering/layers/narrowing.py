"""Turns operators with very many operands or results into trees of narrower ones.

A layer's kernel gets a pointer for each tensor, on the stack, so their number must be bounded.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate
from typing import TypeVar

from cgen._base.numbers import ceil_div
from cgen._ir.ops.tensor.joining import Concatenate, Split, Stack
from cgen._ir.relay.expr import Call, Expr, Tuple, TupleGetItem
from cgen._ir.relay.operator import Operator
from cgen._ir.relay.traversal import rewrite
from cgen._ir.relay.types import TupleType
from cgen._lowering.passes.building import build, shape_of
from cgen._lowering.passes.fusion import MAX_OPERANDS

Item = TypeVar("Item")


def narrowed(body: Expr) -> Expr:
    return rewrite(body, _narrowed)


def _narrowed(node: Expr) -> Expr | None:
    if isinstance(node, TupleGetItem) and isinstance(node.tuple_value, Tuple):
        return node.tuple_value.fields[node.index]
    if not isinstance(node, Call):
        return None
    if isinstance(node.operator, Concatenate | Stack):
        parts = _fields(node.args[0])
        return _joined(node.operator, parts, node) if len(parts) > MAX_OPERANDS else None
    if isinstance(node.operator, Split):
        axis = node.operator.axis
        sizes = [shape_of(part)[axis] for part in _fields(node)]
        return (
            _tuple(_parts(node.args[0], sizes, axis, node)) if len(sizes) > MAX_OPERANDS else None
        )
    return None


def _joined(operator: Concatenate | Stack, parts: Sequence[Expr], origin: Call) -> Expr:
    if len(parts) > MAX_OPERANDS:
        runs = [_joined(operator, run, origin) for run in _runs(parts)]
        return _joined(Concatenate(axis=operator.axis), runs, origin)
    return _call(operator, _tuple(parts), origin)


def _parts(whole: Expr, sizes: Sequence[int], axis: int, origin: Call) -> list[Expr]:
    if len(sizes) == 1:
        return [whole]
    if len(sizes) > MAX_OPERANDS:
        runs = _runs(sizes)
        blocks = _parts(whole, [sum(run) for run in runs], axis, origin)
        return [part for pair in zip(blocks, runs) for part in _parts(*pair, axis, origin)]
    split = Split(indices_or_sections=tuple(accumulate(sizes[:-1])), axis=axis)
    return _fields(_call(split, whole, origin))


def _runs(items: Sequence[Item]) -> list[Sequence[Item]]:
    """Few and even. A multiple of 4 long, they stay aligned, so the planner can make them views."""
    length = 4 * ceil_div(len(items), 4 * min(ceil_div(len(items), MAX_OPERANDS), MAX_OPERANDS))
    return [items[start : start + length] for start in range(0, len(items), length)]


def _call(operator: Operator, argument: Expr, origin: Call) -> Call:
    call = build(operator, argument)
    call.span, call.position = origin.span, origin.position
    return call


def _tuple(fields: Sequence[Expr]) -> Tuple:
    whole = Tuple(fields)
    whole.known_type = TupleType(field.checked_type for field in fields)
    return whole


def _fields(whole: Expr) -> list[Expr]:
    if isinstance(whole, Tuple):
        return list(whole.fields)
    assert isinstance(whole.checked_type, TupleType)
    fields: list[Expr] = []
    for index, type_ in enumerate(whole.checked_type.fields):
        fields.append(TupleGetItem(whole, index))
        fields[-1].known_type = type_
    return fields
