"""Finds the layers that convert a tensor row by row, to another type, shape or layout."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from cgen._base import limits
from cgen._base.dtypes import Array, Shape
from cgen._ir.ops import nn, tensor
from cgen._ir.relay.evaluation import fold_dataflow
from cgen._ir.relay.expr import Call, Expr, Function, Var
from cgen._ir.relay.operator import Operator
from cgen._ir.relay.traversal import rewrite
from cgen._ir.relay.types import TensorType
from cgen._lowering.layers.program import Layer, Tensor
from cgen._lowering.passes.dataflow import leaves, moves_data
from cgen._lowering.passes.pointwise import pointwise_operands

# Stands for the value of a tensor whose rows all follow in one way from those of the input.
_BY_ROWS = object()


class _MixesRowsError(Exception):
    pass


def row_axes(shape: Shape, rows: int) -> int | None:
    """How many leading axes number the rows, if a row does not begin within an axis."""
    return next((axes for axes in range(len(shape) + 1) if math.prod(shape[:axes]) == rows), None)


def converts_rows(layer: Layer, rows: int) -> bool:
    """Whether each row of its result follows from the same row of its input, and all in one way."""
    if len(layer.inputs) != 1 or len(layer.outputs) != 1:
        return False
    if row_axes(layer.outputs[0].shape, rows) is None:
        return False

    def checked(call: Call, operator: Operator, args: list[Any]) -> Any:
        if not isinstance(call.checked_type, TensorType):
            raise _MixesRowsError
        shape = call.tensor_type.concrete_shape
        size = math.prod(shape)
        if not 0 < size <= limits.TRACED_ELEMENTS or size % rows:
            raise _MixesRowsError
        if count := len(pointwise_operands(call)):
            is_alike = all(
                _broadcasts_alike(*each, shape, rows) for each in zip(call.args, args[:count])
            )
            is_alike &= not any(each is _BY_ROWS for each in args[count:])
        else:
            is_alike = _moves_within_rows(call, operator, args, rows)
        if not is_alike:
            raise _MixesRowsError
        return _BY_ROWS

    try:
        known: Any = {layer.function.params[0]: _BY_ROWS}
        return (
            fold_dataflow(layer.function.body, known, lambda node: node.array, checked) is _BY_ROWS
        )
    except _MixesRowsError:
        return False


def with_conversion_apart(layer: Layer, rows: int) -> list[Layer]:
    """Two layers for one that narrows its input row by row, and then moves the rows' elements."""
    function, last = layer.function, layer.function.body
    if not isinstance(last, Call) or not moves_data(last) or converts_rows(layer, rows):
        return [layer]
    converted = last.args[0]
    if not isinstance(converted, Call) or not isinstance(converted.checked_type, TensorType):
        return [layer]
    type_ = converted.tensor_type
    between, param = Tensor(layer.name, type_.concrete_shape, type_.dtype), Var("rows", type_)
    first = Layer(layer.name, Function(function.params, converted), layer.inputs, (between,))
    if not converts_rows(first, rows) or 2 * between.nbytes > layer.inputs[0].nbytes:
        return [layer]
    renamed: dict[Expr, Expr] = {converted: param}
    moving = Function([param], rewrite(last, renamed.get))
    return [first, Layer(layer.name, moving, (between,), layer.outputs)]


def _broadcasts_alike(arg: Any, value: Any, shape: Shape, rows: int) -> bool:
    if value is _BY_ROWS:
        # Broadcasting an operand with fewer elements might repeat its rows.
        return bool(math.prod(arg.tensor_type.concrete_shape) == math.prod(shape))
    by_row = np.broadcast_to(value, shape).reshape(rows, -1)
    return bool((by_row == by_row[0]).all())


def _moves_within_rows(call: Call, operator: Operator, args: list[Any], rows: int) -> bool:
    """Runs the operator on numbers that tell the row and the place in it. Padding is -1."""
    is_pad = isinstance(operator, nn.Pad) and args[1] is not _BY_ROWS
    is_mover = is_pad or isinstance(operator, tensor.Reverse) or moves_data(call)
    moved = leaves(args[0]) if is_mover else []
    if not moved or not all(each is _BY_ROWS for each in moved) or len(args) > 1 + is_pad:
        return False
    is_tuple = isinstance(args[0], tuple)
    sources: Any = call.args[0].checked_type
    shapes = [each.concrete_shape for each in (sources.fields if is_tuple else [sources])]
    widths = [math.prod(shape) // rows for shape in shapes]
    numbers = np.arange(rows * sum(widths), dtype=np.int32).reshape(rows, -1)
    parts = np.split(numbers, np.cumsum(widths)[:-1], axis=1)
    operands = tuple(part.reshape(shape) for part, shape in zip(parts, shapes))
    padding = [np.array(-1, np.int32)] * is_pad
    result: Array = operator.reference(operands if is_tuple else operands[0], *padding)
    by_row = result.reshape(rows, -1)
    expected = np.where(by_row[0] < 0, -1, by_row[0] + numbers[:, :1])
    return bool((by_row == expected).all())
