"""TensorFlow's lists, which Keras's recurrent layers leave behind. One of fixed length is a tensor.

Its items lie along the first axis.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from cgen._frontends.control_flow import with_row
from cgen._frontends.graph import GraphBuilder, dtype_of, shape_of
from cgen._frontends.tflite.layer import Convert, Deferred, TfliteLayer, converts
from cgen._frontends.tflite.model import DAMAGED
from cgen._ir.ops.checks import require, require_min_rank
from cgen._ir.relay.expr import Constant, Expr
from cgen._ir.relay.types import TensorType

# An attribute that is true, as a serialized NodeDef spells it.
_MAY_GROW = b"resize_if_index_out_of_bounds\x12\x02(\x01"


@dataclass(frozen=True)
class EmptyList(Deferred):
    """The file leaves the shape of the items open, so the first that is stored decides it."""

    length: int
    refusal = "it takes a list in which nothing is stored"

    def zeros(self, graph: GraphBuilder, item: TensorType) -> Expr:
        return graph.call("zeros", shape=(self.length, *item.concrete_shape), dtype=item.dtype)


def _converts(name: str) -> Callable[[Convert], Convert]:
    """The converter names these operators with or without the prefix."""
    return converts(f"FlexTensorList{name}", f"TensorList{name}", dtypes=None)


def _list(layer: TfliteLayer, item: TensorType) -> Expr:
    value = layer.value(0)
    items = value.zeros(layer.graph, item) if isinstance(value, EmptyList) else layer.input(0)
    require_min_rank(items.tensor_type, 1, "the list")
    return items


def _position(layer: TfliteLayer) -> Expr:
    return layer.graph.cast(layer.graph.reshape(layer.input(1), ()), "int32")


@_converts("Reserve")
def _reserve(layer: TfliteLayer) -> EmptyList:
    (length,) = layer.ints(1, "length", 1)
    require(length > 0, "a list that starts empty must grow", "Give the sequence a fixed length.")
    return EmptyList(length)


@_converts("FromTensor")
def _from_tensor(layer: TfliteLayer) -> Expr:
    return layer.input(0)


@_converts("Stack")
def _stack(layer: TfliteLayer) -> Expr:
    return _list(layer, TensorType(layer.output.shape[1:], layer.output.dtype))


@_converts("Length")
def _length(layer: TfliteLayer) -> Expr:
    return Constant(np.int32(shape_of(_list(layer, TensorType((), "int8")))[0]))


@_converts("GetItem")
def _get_item(layer: TfliteLayer) -> Expr:
    items = _list(layer, TensorType(layer.output.shape, layer.output.dtype))
    return layer.graph.row(items, _position(layer))


@_converts("SetItem")
def _set_item(layer: TfliteLayer) -> Expr:
    may_grow = _MAY_GROW in layer.operation.custom_options
    require(not may_grow, "its list may grow", "Give the TensorArray a fixed size.")
    item = layer.input(2)
    items = _list(layer, item.tensor_type)
    fits = (shape_of(items)[1:], dtype_of(items)) == (shape_of(item), dtype_of(item))
    require(fits, "the items of its list differ in shape or type", DAMAGED)
    return with_row(layer.graph, items, _position(layer), item)
