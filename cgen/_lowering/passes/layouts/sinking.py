"""Moves transposes and reshapes towards the result, until they cancel or a layer takes them up.

A `layout_transform` without blocks counts as a transpose, and stays one as it moves.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from cgen._base.dtypes import Array
from cgen._ir.ops import image, integer, nn, tensor
from cgen._ir.ops.nn.adaptive import RegionPool
from cgen._ir.ops.nn.pooling import PoolAttributes
from cgen._ir.ops.nn.softmax import Normalized
from cgen._ir.ops.tensor.reduction import ArgExtreme, AxisReduction
from cgen._ir.relay.expr import Call, Expr, Tuple, TupleGetItem
from cgen._ir.relay.operator import Ints, Operator
from cgen._lowering.passes.building import (
    altered,
    build,
    call_of,
    inverse,
    rank_of,
    reshaped,
    shape_of,
    size_of,
    transposed,
    varies_only_along,
)
from cgen._lowering.passes.folding import project_tuple
from cgen._lowering.passes.pointwise import PER_AXIS, POINTWISE, pointwise_operands
from cgen._lowering.passes.rewriting import Graph, rule
from cgen._lowering.passes.weights import gathered


@dataclass(frozen=True)
class _Move:
    """A transpose: axis `i` of its result is axis `axes[i]` of `source`."""

    source: Expr
    axes: Ints
    operator: Operator

    def after(self, node: Expr) -> Call:
        return build(self.operator, node)

    def before(self, node: Expr) -> Expr:
        """An operand that broadcasts against the result, for the order of the source."""
        if size_of(node) == 1 and rank_of(node) < len(self.axes):
            return node
        if missing := len(self.axes) - rank_of(node):
            node = build(tensor.ExpandDims(axis=0, num_newaxis=missing), node)
        op = self.operator
        if isinstance(op, tensor.LayoutTransform):
            back = tensor.LayoutTransform(src_layout=op.dst_layout, dst_layout=op.src_layout)
            return build(back, node)
        return transposed(node, inverse(self.axes))

    def unmoved(self, items: Any) -> tuple[Any, ...]:
        """One item for each axis of the result, in the order of the source."""
        return tuple(items[axis] for axis in inverse(self.axes))


def _move_of(node: Expr) -> _Move | None:
    match node:
        case Call(operator=tensor.Transpose() as op):
            return _Move(node.args[0], tuple(op.permutation(rank_of(node))), op)
        case Call(operator=tensor.LayoutTransform(src_layout=source, dst_layout=target) as op):
            if (source + target).isalpha():
                return _Move(node.args[0], tuple(map(source.index, target)), op)
    return None


def _leading_move(operands: tuple[Expr, ...], result: Expr, graph: Graph) -> _Move | None:
    """The transpose to move past the user of these operands, if that is a gain.

    The deepest image among them decides. No move changes which that is, so none is undone.
    """

    def weight(operand: Expr) -> tuple[bool, int]:
        return max(shape_of(operand), default=1) < size_of(operand), graph.depth[operand]

    variable = [each for each in operands if graph.stored_bytes(each) is None]
    leader = max(variable, key=weight, default=None)
    move = _move_of(leader) if leader and rank_of(leader) == rank_of(result) else None
    if leader is None or move is None:
        return None
    others = [weight(x) for x in variable if getattr(_move_of(x), "axes", None) != move.axes]
    # A skip connection from the input may take one, as the first layer transposes it anyway.
    leaves_channels_last = len(move.axes) > 2 and move.axes[1] == len(move.axes) - 1
    is_layout = leaves_channels_last or isinstance(move.operator, tensor.LayoutTransform)
    new_transposes = sum(is_image for is_image, _ in others)
    return move if weight(leader) not in others and new_transposes <= is_layout else None


@rule(tensor.Transpose, tensor.LayoutTransform)
def merge_transposes(call: Call, op: Operator, graph: Graph) -> Expr | None:
    outer = _move_of(call)
    if outer is None:
        return None
    if inner := _move_of(outer.source):
        return transposed(inner.source, (inner.axes[axis] for axis in outer.axes))
    return outer.source if list(outer.axes) == sorted(outer.axes) else None


@rule(*POINTWISE)
def transpose_after_pointwise(call: Call, _: Operator, graph: Graph) -> Expr | None:
    operands = pointwise_operands(call)
    move = _leading_move(operands, call, graph)
    if move is None or isinstance(call.operator, PER_AXIS):
        return None
    return move.after(altered(call, *map(move.before, operands)))


@rule(*PER_AXIS, Normalized, nn.Lrn, nn.LayerNorm, nn.InstanceNorm, nn.BatchNorm)
def transpose_after_axis(call: Call, op: Any, graph: Graph) -> Expr | None:
    move = _move_of(call.args[0])
    if move is None or not -len(move.axes) <= op.axis < len(move.axes):
        return None
    if isinstance(op, nn.InstanceNorm) and move.axes[0] != 0:
        return None
    moved = altered(call, move.source, axis=move.axes[op.axis])
    if isinstance(op, nn.BatchNorm):
        normal, *statistics = (TupleGetItem(moved, index) for index in range(3))
        return Tuple([move.after(normal), *statistics])
    return move.after(moved)


@rule(tensor.FixedPointMultiplyPerAxis)
def transpose_after_axes(call: Call, op: Any, graph: Graph) -> Expr | None:
    move = _move_of(call.args[0])
    return move.after(altered(call, move.source, axes=_mapped(move, op.axes))) if move else None


@rule(nn.Pad, nn.MirrorPad)
def transpose_after_pad(call: Call, op: Any, graph: Graph) -> Expr | None:
    move = _move_of(call.args[0])
    if move is None:
        return None
    return move.after(altered(call, move.source, pad_width=move.unmoved(op.pad_width)))


@rule(PoolAttributes, RegionPool, nn.Upsampling, nn.DepthToSpace, nn.SpaceToDepth, image.Resize2D)
def transpose_after_image(call: Call, op: Any, graph: Graph) -> Expr | None:
    move = _move_of(call.args[0])
    if move is None or getattr(op, "out_layout", "") not in ("", op.layout):
        return None
    layout = "".join(move.unmoved(op.layout))
    is_wanted = isinstance(move.operator, tensor.LayoutTransform) and layout == "NCHW"
    if not op.layout.isalpha() or not (is_wanted or layout in ("NWC", "NHWC", "NDHWC")):
        return None
    attributes = {"out_layout": layout} if getattr(op, "out_layout", "") else {}
    return move.after(altered(call, move.source, layout=layout, **attributes))


@rule(tensor.StridedSlice)
def transpose_after_slice(call: Call, op: tensor.StridedSlice, graph: Graph) -> Expr | None:
    move = _move_of(call.args[0])
    if move is None or not len(op.begin) == len(op.end) == len(op.strides) <= len(move.axes):
        return None
    axes = _mapped(move, range(len(op.begin)) if op.axes is None else op.axes)
    return move.after(altered(call, move.source, axes=axes)) if axes else None


@rule(tensor.Take, tensor.Repeat)
def transpose_after_gather(call: Call, op: Any, graph: Graph) -> Expr | None:
    """The axes of a `take`'s indices stand where the taken axis stood."""
    move = _move_of(call.args[0])
    if move is None or op.axis is None or getattr(op, "batch_dims", 0) != 0:
        return None
    taken, extra = move.axes[op.axis], rank_of(call) - len(move.axes)
    axes: list[int] = []
    for axis in move.axes:
        axes += range(axis + extra * (axis > taken), axis + extra * (axis >= taken) + 1)
    return transposed(altered(call, move.source, axis=taken), axes)


@rule(tensor.Concatenate)
def transpose_after_join(call: Call, op: tensor.Concatenate, graph: Graph) -> Expr | None:
    parts = call.args[0]
    move = _leading_move(parts.fields, call, graph) if isinstance(parts, Tuple) else None
    if move is None:
        return None
    unmoved = Tuple(map(move.before, parts.children()))
    return move.after(altered(call, unmoved, axis=move.axes[op.axis]))


@rule(tensor.Split)
def transpose_after_split(call: Call, op: tensor.Split, graph: Graph) -> Expr | None:
    move = _move_of(call.args[0])
    if move is None:
        return None
    parts = altered(call, move.source, axis=move.axes[op.axis])
    count = len(parts.checked_type.parts())
    return Tuple(move.after(TupleGetItem(parts, index)) for index in range(count))


@rule(AxisReduction, ArgExtreme, integer.IntegerSum)
def transpose_after_reduction(call: Call, op: Any, graph: Graph) -> Expr | None:
    move = _move_of(call.args[0])
    if move is None or len(call.args) > 1:
        return None
    is_sum = isinstance(op, integer.IntegerSum)
    axes = tuple(sorted(_mapped(move, op.axis if is_sum else op.reduced_axes(len(move.axes)))))
    if not axes or (isinstance(op, ArgExtreme) and len(axes) > 1):
        return None
    reduced = altered(call, move.source, axis=axes, **({} if is_sum else {"exclude": False}))
    if op.keepdims:
        return move.after(reduced)
    left = [axis for axis in move.axes if axis not in axes]
    return transposed(reduced, map(sorted(left).index, left))


def _mapped(move: _Move, axes: Any) -> Ints:
    return tuple(move.axes[axis] for axis in axes)


@rule(nn.Dense, integer.IntegerDense)
def transpose_into_weights(call: Call, _: Operator, graph: Graph) -> Expr | None:
    """A dense layer over a flattened image takes its pixels and channels in any order."""
    flat, weights = call_of(call.args[0], tensor.Reshape), call.args[1]
    move = flat and _move_of(flat.args[0])
    if not (flat and move) or graph.value(weights) is None:
        return None
    places = _places_in_row(move, shape_of(flat)[-1])
    if places is None:
        return None
    columns = np.argsort(places)
    permuted = gathered(weights, graph, lambda array: array[:, columns])
    return altered(call, reshaped(move.source, shape_of(flat)), permuted)


def _places_in_row(move: _Move, length: int) -> Array | None:
    """Where each element of a row comes from, if the move keeps it in its row of that length."""
    shape = shape_of(move.source)
    axes = [axis for axis in move.axes if shape[axis] > 1]
    first = next((old for new, old in zip(axes, sorted(axes)) if new != old), len(shape))
    if length % math.prod(shape[first:]):
        return None
    moved = [axis - first + 1 for axis in move.axes if axis >= first]
    return np.arange(length).reshape(-1, *shape[first:]).transpose(0, *moved).ravel()


@rule(*POINTWISE)
def reshape_after_pointwise(call: Call, op: Operator, graph: Graph) -> Expr | None:
    """So that a bias or an activation meets the layer before the reshape."""
    operands = pointwise_operands(call)
    is_per_channel = not operands and isinstance(op, PER_AXIS)
    if is_per_channel and op["axis"] in (-1, rank_of(call) - 1):
        operands = call.args[:1]
    view = operands and call_of(operands[0], tensor.Reshape)
    if not view or shape_of(view) != shape_of(call) or graph.stored_bytes(view) is not None:
        return None
    source = view.args[0]
    keeps_channels = rank_of(call) > 0 and shape_of(source)[-1:] == shape_of(call)[-1:]
    moved = [_before_reshape(each, view, keeps_channels) for each in operands]
    if not all(moved) or not rank_of(source) or (is_per_channel and not keeps_channels):
        return None
    attributes = {"axis": rank_of(source) - 1} if isinstance(op, PER_AXIS) else {}
    return reshaped(altered(call, *filter(None, moved), **attributes), shape_of(call))


def _before_reshape(operand: Expr, view: Call, keeps_channels: bool) -> Expr | None:
    reshape = call_of(operand, tensor.Reshape)
    is_alike = shape_of(operand) == shape_of(view)
    if reshape and is_alike and shape_of(reshape.args[0]) == shape_of(view.args[0]):
        return reshape.args[0]
    if size_of(operand) == 1:
        return reshaped(operand, ())
    if keeps_channels and varies_only_along(shape_of(operand), -1, rank_of(view)):
        return reshaped(operand, (size_of(operand),))
    return None


TRANSPOSES = (
    project_tuple,
    merge_transposes,
    transpose_after_pointwise,
    transpose_after_axis,
    transpose_after_axes,
    transpose_after_pad,
    transpose_after_image,
    transpose_after_slice,
    transpose_after_gather,
    transpose_after_join,
    transpose_after_split,
    transpose_after_reduction,
)
RULES = (*TRANSPOSES, transpose_into_weights, reshape_after_pointwise)
