"""Operators that only pick among their operands' elements, and so work on the integers as well."""

from __future__ import annotations

from collections.abc import Mapping

from cgen._ir.ops import image, nn, tensor
from cgen._ir.ops.nn.adaptive import RegionMaximum
from cgen._ir.ops.nn.pooling import WindowMaximum
from cgen._ir.ops.tflite.slices import DynamicUpdateSlice
from cgen._ir.relay.expr import Call, Expr, Tuple, TupleGetItem
from cgen._ir.relay.types import TupleType
from cgen._lowering.passes.building import MOVES, altered, operator_of, relaid

# These compare the elements, and quantization keeps their order.
_RANKING = (WindowMaximum, RegionMaximum, tensor.Max, tensor.Min, tensor.Argmax, tensor.Argmin)
_JOINS = (tensor.Concatenate, tensor.Stack)
_POSITIONS = {
    (*MOVES, *_RANKING, tensor.Topk, nn.MirrorPad): (0,),
    (tensor.Maximum, tensor.Minimum, nn.Pad, DynamicUpdateSlice): (0, 1),
    (tensor.Where,): (1, 2),
    (tensor.ScatterElements, tensor.ScatterNd): (0, 2),
}


def picked_operands(node: Expr) -> list[Expr]:
    """Empty for a node that computes new values."""
    op, args = operator_of(node), node.children()
    if isinstance(op, _JOINS):
        return list(args[0].fields) if isinstance(args[0], Tuple) else []
    if isinstance(node, TupleGetItem):
        return list(args)
    if isinstance(op, image.Resize2D | nn.Upsampling):
        keeps_type = not getattr(op, "out_dtype", "")
        return [args[0]] if op.method == "nearest_neighbor" and keeps_type else []
    if isinstance(op, tensor.ScatterElements) and op.reduction != "update":
        return []
    if isinstance(op, tensor.ScatterNd) and op.mode != "update":
        return []
    return [args[at] for kinds, each in _POSITIONS.items() if isinstance(op, kinds) for at in each]


def picking_from(node: Expr, stored: Mapping[Expr, Expr]) -> Expr:
    """The node with integers in place of its picked operands."""
    args = [stored.get(arg, arg) for arg in node.children()]
    if isinstance(node, TupleGetItem):
        item, whole = TupleGetItem(args[0], node.index, node.span), args[0].checked_type
        assert isinstance(whole, TupleType)
        item.known_type = whole.fields[node.index]
        return item
    assert isinstance(node, Call)
    if isinstance(node.operator, _JOINS):
        return altered(node, Tuple(stored[part] for part in args[0].children()))
    return pool_channels_last(altered(node, *args)) or altered(node, *args)


def pool_channels_last(call: Call) -> Expr | None:
    """A pool with its channels first, in the layout that integer kernels take."""
    op = operator_of(call)
    last = {"NCW": "NWC", "NCHW": "NHWC"}.get(op.layout) if hasattr(op, "pool_size") else None
    if last is None:
        return None
    data = relaid(call.args[0], op.layout, last)
    return relaid(altered(call, data, layout=last, out_layout=""), last, op.layout)
