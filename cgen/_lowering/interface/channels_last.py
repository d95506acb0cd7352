"""`--channels-last`: takes and gives channels-first images as NHWC.

Four axes alone do not tell a layout. An end is channels first if the nearest layers that have a
layout find their channels where its axis 1 went. An input that meets no such layer is judged by its
shape. The transposes that are added here cancel those that the graph passes put around the layers.
"""

from __future__ import annotations

import warnings
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import replace

from cgen._ir.ops import integer, tensor
from cgen._ir.relay.expr import Call, Expr, Tuple, TupleGetItem
from cgen._ir.relay.signature import Port
from cgen._ir.relay.traversal import post_order
from cgen._ir.relay.types import TensorType, tensor_leaves
from cgen._lowering.interface.ends import Ends, Input, Output
from cgen._lowering.passes.building import RESHAPES, inverse, operator_of, shape_of, transposed
from cgen._lowering.passes.evaluation import KnownValues

_TO_NHWC = (0, 2, 3, 1)
_MOST_COLOURS = 4


def with_channels_last(ends: Ends) -> Ends:
    users: dict[Expr, list[Expr]] = defaultdict(list)
    for node in post_order(ends.results):
        for child in node.children():
            users[child].append(node)
    known = KnownValues()

    def forwards(node: Expr, axis: int) -> Iterable[tuple[Expr, int]]:
        for user in users[node]:
            axes = _source_axes(user)
            yield from [(user, axes.index(axis))] if axis in axes else []

    def backwards(node: Expr, axis: int) -> Iterable[tuple[Expr, int]]:
        sources = [each for each in node.children() if known.stored_bytes(each) is None]
        axes = _source_axes(node)
        return [(each, axes[axis]) for each in sources if axes and _is_image(each)]

    inputs, outputs, replacements = list(ends.inputs), list(ends.outputs), dict[Expr, Expr]()
    for position, (port, node) in enumerate(ends.inputs):
        verdicts = _verdicts(node, forwards)
        if verdicts == {True} or (not verdicts and _looks_planar(port)):
            inputs[position] = Input.of(_as_nhwc(port))
            replacements[node] = transposed(inputs[position].node, inverse(_TO_NHWC))
    for position, (port, result) in enumerate(ends.outputs):
        if _verdicts(result, backwards) == {True}:
            outputs[position] = Output(_as_nhwc(port), transposed(result, _TO_NHWC))
    if not replacements and tuple(outputs) == ends.outputs:
        note = "--channels-last changes nothing: no input or output is a channels-first image"
        warnings.warn(note, stacklevel=2)
    return replace(ends, inputs=tuple(inputs), outputs=tuple(outputs)).replacing(replacements)


def _as_nhwc(port: Port) -> Port:
    return replace(port, shape=tuple(port.shape[axis] for axis in _TO_NHWC))


def _looks_planar(port: Port) -> bool:
    return len(port.shape) == 4 and port.shape[1] <= _MOST_COLOURS < min(port.shape[2:])


def _verdicts(
    end: Expr, neighbours: Callable[[Expr, int], Iterable[tuple[Expr, int]]]
) -> set[bool]:
    """Whether the nearest layers that have a layout find their channels on the end's axis 1."""
    pending = [(end, 1)] if _is_image(end) else []
    seen, agreements = set(pending), set()
    while pending:
        node, axis = pending.pop()
        if layout := _layout(node):
            agreements.add(layout[axis] == "C")
        else:
            further = set(neighbours(node, axis)) - seen
            seen |= further
            pending += further
    return agreements


def _is_image(node: Expr) -> bool:
    """A tuple counts if it begins with one, as those of a concatenation or a batch norm do."""
    first = next(iter(tensor_leaves(node.checked_type)), None)
    return isinstance(first, TensorType) and first.rank == 4


def _layout(node: Expr) -> str:
    operator = operator_of(node)
    if isinstance(operator, integer.IntegerConv2D | integer.IntegerAvgPool2D):
        return "NHWC"
    layout = getattr(operator, "data_layout", "") or getattr(operator, "layout", "")
    return layout if len(layout) == 4 else ""


def _source_axes(node: Expr) -> tuple[int, ...]:
    """For each axis of an image, which axis of its sources it is. Empty if that is unknown."""
    operator = operator_of(node)
    is_dataflow = isinstance(node, Tuple | TupleGetItem) or operator is not None
    if not is_dataflow or not _is_image(node):
        return ()
    if isinstance(operator, tensor.Transpose):
        return tuple(operator.permutation(4))
    if isinstance(operator, tensor.LayoutTransform):
        return tuple(map(operator.src_layout.find, operator.dst_layout))
    if isinstance(node, Call) and isinstance(operator, RESHAPES):
        return _as_transpose(shape_of(node.args[0]), shape_of(node))
    return (0, 1, 2, 3)


def _as_transpose(source: tuple[int, ...], result: tuple[int, ...]) -> tuple[int, ...]:
    """Converters change the layout of an image with one channel by a reshape."""
    for axes in ((0, 1, 2, 3), _TO_NHWC, inverse(_TO_NHWC)) if len(source) == 4 else ():
        if result == tuple(source[axis] for axis in axes):
            return axes
    return ()
