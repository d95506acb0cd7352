"""Reading and building typed calls, for rewrite rules."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from cgen._base.dtypes import Array, Shape
from cgen._ir.ops import nn, tensor
from cgen._ir.ops.nn.window import Window
from cgen._ir.relay.expr import Call, Constant, Expr, Op
from cgen._ir.relay.inference.operators import result_type
from cgen._ir.relay.operator import Ints, Operator

RESHAPES = (tensor.Reshaping, nn.BatchFlatten)
# Which element of the first operand goes where does not depend on their values.
MOVES = (
    *(*RESHAPES, tensor.Transpose, tensor.StridedSlice, tensor.Split, tensor.BroadcastTo),
    *(tensor.Tile, tensor.Repeat, tensor.Reverse, tensor.ReverseSequence),
    *(tensor.Take, tensor.Gather, tensor.GatherNd, nn.DepthToSpace, nn.SpaceToDepth),
)


def shape_of(node: Expr) -> Shape:
    return node.tensor_type.concrete_shape


def size_of(node: Expr) -> int:
    return math.prod(shape_of(node))


def rank_of(node: Expr) -> int:
    return node.tensor_type.rank


def dtype_of(node: Expr) -> str:
    return node.tensor_type.dtype


def operator_of(node: Expr) -> Any:
    return node.operator if isinstance(node, Call) else None


def call_of(node: Expr, *kinds: Any) -> Call | None:
    """The node, if it calls one of these operators."""
    return node if isinstance(node, Call) and isinstance(node.operator, kinds) else None


def build(operator: Operator, *args: Expr | Array) -> Call:
    """A typed call. Arrays become constants."""
    nodes = [arg if isinstance(arg, Expr) else Constant(np.array(arg, order="C")) for arg in args]
    call = Call(Op.get(operator.op_name), nodes, operator)
    call.known_type = result_type(operator, [node.checked_type for node in nodes])
    return call


def altered(call: Call, *leading: Expr | Array, **attributes: Any) -> Call:
    """The same layer with other first arguments and some other attributes."""
    operator = replace(operator_of(call), **attributes) if attributes else operator_of(call)
    result = build(operator, *leading, *call.args[len(leading) :])
    result.span, result.position = call.span, call.position
    return result


def reshaped(node: Expr, shape: Iterable[int]) -> Expr:
    shape = tuple(shape)
    return node if shape == shape_of(node) else build(tensor.Reshape(newshape=shape), node)


def transposed(node: Expr, axes: Iterable[int]) -> Expr:
    axes = tuple(axes)
    return node if list(axes) == sorted(axes) else build(tensor.Transpose(axes=axes), node)


def relaid(node: Expr, source: str, target: str) -> Expr:
    """A tensor whose axes the letters of `source` name, in the order of `target`."""
    return transposed(node, map(source.index, target))


def inverse(axes: Sequence[int]) -> Ints:
    return tuple(map(axes.index, range(len(axes))))


def along_axis(vector: Expr, axis: int, rank: int) -> Expr:
    """A vector, shaped to broadcast along one axis."""
    trailing = rank - 1 - axis % rank
    return build(tensor.ExpandDims(axis=1, num_newaxis=trailing), vector) if trailing else vector


def varies_only_along(shape: Shape, axis: int, rank: int) -> bool:
    """Whether an operand of this shape broadcasts along all other axes of a result of `rank`."""
    sizes = enumerate(shape, rank - len(shape))
    return len(shape) <= rank and all(size == 1 or at == axis % rank for at, size in sizes)


def padding_of(window: Window) -> Ints:
    """The attribute that spells the window's padding in full."""
    return (*(slide.before for slide in window), *(slide.after for slide in window))


def reads_padding(window: Window, sizes: Sequence[int]) -> bool:
    return any(slide.before or slide.overhang(size) for slide, size in zip(window, sizes))


def always_meets_image(window: Window) -> bool:
    """Whether it is certain that no position of the window lies wholly in the padding."""
    return all(
        max(slide.before, slide.after) < (slide.taps if slide.dilation == 1 else 1)
        for slide in window
    )
