"""Sequences of tensors, such as a Python list in a PyTorch model. They leave no trace in Relay."""

from __future__ import annotations

import numpy as np

from cgen._base.errors import Error
from cgen._base.numbers import ceil_div
from cgen._frontends.graph import shape_of
from cgen._frontends.onnx.layer import Items, OnnxLayer, Value, as_tensor, converts
from cgen._frontends.onnx.movement import chunk_sizes
from cgen._frontends.onnx.tensors import DAMAGED
from cgen._ir.ops.checks import require
from cgen._ir.ops.shapes import inserted, replaced
from cgen._ir.relay.expr import Constant, Expr, Tuple

_LONGEST = 4096


def _tensors(layer: OnnxLayer) -> tuple[Expr, ...]:
    sequence = layer.value(0)
    if not isinstance(sequence, Items):
        raise Error("its first input is not a sequence", remedy=DAMAGED)
    return sequence.tensors


def _require_short(length: int) -> None:
    require(length <= _LONGEST, f"a sequence holds at most {_LONGEST} tensors")


def _position(layer: OnnxLayer, index: int, last: int) -> int:
    count = len(_tensors(layer))
    position: int = layer.number(index, "position") if layer.has_input(index) else last
    require(-count <= position <= last, f"position {position} is outside a sequence of {count}")
    return position + count if position < 0 else position


@converts("SequenceEmpty", "SequenceConstruct")
def _construct(layer: OnnxLayer) -> Items:
    layer.ignore("dtype")
    return Items(tuple(layer.inputs()))


@converts("SequenceLength")
def _length(layer: OnnxLayer) -> Expr:
    return Constant(np.int64(len(_tensors(layer))))


@converts("SequenceAt")
def _at(layer: OnnxLayer) -> Expr:
    require(_tensors(layer), "the sequence is empty")
    return _tensors(layer)[_position(layer, 1, len(_tensors(layer)) - 1)]


@converts("SequenceInsert")
def _insert(layer: OnnxLayer) -> Items:
    tensors = _tensors(layer)
    _require_short(len(tensors) + 1)
    return Items(inserted(tensors, _position(layer, 2, len(tensors)), layer.input(1)))


@converts("SequenceErase")
def _erase(layer: OnnxLayer) -> Items:
    tensors = _tensors(layer)
    require(tensors, "the sequence is empty")
    return Items(replaced(tensors, _position(layer, 1, len(tensors) - 1)))


@converts("SplitToSequence")
def _split(layer: OnnxLayer) -> Items:
    graph, data, axis = layer.graph, layer.input(0), layer.axis()
    shape, keepdims = shape_of(data), layer.flag("keepdims") or layer.has_input(1)
    if layer.has_input(1) and shape_of(layer.input(1)):
        _require_short(shape_of(layer.input(1))[0])
        return Items(tuple(graph.split(data, layer.ints(1, "split"), axis)))
    chunk = layer.number(1, "split") if layer.has_input(1) else 1
    _require_short(ceil_div(shape[axis], max(chunk, 1)))
    parts = graph.split(data, chunk_sizes(shape[axis], chunk), axis)
    return Items(tuple(x if keepdims else graph.reshape(x, replaced(shape, axis)) for x in parts))


@converts("ConcatFromSequence")
def _concat(layer: OnnxLayer) -> Expr:
    name = "stack" if layer.flag("new_axis") else "concatenate"
    return layer.call(name, Tuple(_tensors(layer)), axis=layer.attribute("axis"))


@converts("SequenceMap")
def _map(layer: OnnxLayer) -> list[Value]:
    count, body = len(_tensors(layer)), layer.attribute("body")
    columns = [v.tensors if isinstance(v, Items) else (as_tensor(v),) * count for v in layer.values]
    require(all(len(column) == count for column in columns), "its sequences differ in length")
    rows = [layer.scope.run(body, arguments) for arguments in zip(*columns)]
    return [Items(tuple(as_tensor(row[i]) for row in rows)) for i in range(len(body.output))]
