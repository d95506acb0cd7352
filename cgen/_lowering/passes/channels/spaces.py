"""Finds the sets of tensors that must keep the same channels.

Depthwise layers, pools and elementwise operators carry each channel through by itself, so their
operands and results share a space. A full convolution or dense layer reads one space and writes
another, and can adapt its weights to both. Any other producer or user pins a space as it is.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from cgen._ir.ops import integer, nn, tensor
from cgen._ir.relay.expr import Call, Expr
from cgen._lowering.passes.building import RESHAPES, call_of, operator_of, shape_of
from cgen._lowering.passes.channels.ranges import filter_arrays, has_channels, keeps_last_axis


@dataclass(eq=False)
class Space:
    channels: int
    members: list[Expr]
    # The full convolutions and dense layers that read a member.
    readers: list[Call] = field(default_factory=list)
    pinned: bool = False


@dataclass(frozen=True)
class Spaces:
    of: dict[Expr, Space]
    # What each full layer reads: its operand, or the image that only it sees flattened.
    sources: dict[Call, Expr]


def find_spaces(order: Sequence[Expr]) -> Spaces:
    """Of the integer tensors among `order`, which is in post order and ends with the result."""
    uses = Counter(child for node in order for child in node.children())
    spaces = {node: Space(shape_of(node)[-1], [node]) for node in order if has_channels(node)}
    sources = {
        node: _source(node, uses)
        for node in spaces
        if isinstance(node, Call) and _mixes_channels(node) and node.args[0] in spaces
    }
    flattened = {layer.args[0] for layer, source in sources.items() if source is not layer.args[0]}
    pinned = [order[-1], *flattened]
    for node in order:
        if node in sources or node in flattened:
            continue
        carried = _carried(node) if isinstance(node, Call) and node in spaces else ()
        if not (carried and all(_same_channels(spaces, node, each) for each in carried)):
            pinned += [node, *node.children()]
            continue
        pinned += node.children()[len(carried) :]
        for operand in carried:
            _merge(spaces, node, operand)
    for node in pinned:
        if node in spaces:
            spaces[node].pinned = True
    for layer, source in sources.items():
        spaces[source].readers.append(layer)
    return Spaces(spaces, sources)


def _mixes_channels(call: Call) -> bool:
    return filter_arrays(call) is not None and getattr(call.operator, "groups", 1) == 1


def _source(layer: Call, uses: Counter[Expr]) -> Expr:
    operand = layer.args[0]
    view = call_of(operand, *RESHAPES)
    if view and uses[view] == 1 and call_of(layer, integer.IntegerDense) and len(view.args) == 1:
        image = view.args[0]
        if has_channels(image) and shape_of(view)[-1] % shape_of(image)[-1] == 0:
            return image
    return operand


def _carried(call: Call) -> Sequence[Expr]:
    """The operands of which the result's channels each read only the channel of their own place."""
    op = operator_of(call)
    match op:
        case integer.IntegerConv2D():
            is_carried = filter_arrays(call) is not None and op.groups == shape_of(call)[-1]
        case integer.IntegerAdd() | integer.IntegerMultiply():
            return call.args
        case integer.IntegerSum():
            is_carried = has_channels(call.args[0]) and keeps_last_axis(call)
        case nn.MaxPool2D():
            is_carried = op.layout == "NHWC"
        case nn.Pad():
            is_carried = not any(op.pad_width[-1])
        case _:
            is_carried = isinstance(op, _PER_CHANNEL)
    return call.args[:1] if is_carried else ()


_PER_CHANNEL = (
    integer.IntegerAvgPool2D,
    integer.IntegerLookup,
    integer.IntegerRequantize,
    tensor.Clip,
    *RESHAPES,
)


def _same_channels(spaces: dict[Expr, Space], node: Expr, operand: Expr) -> bool:
    return operand in spaces and spaces[operand].channels == spaces[node].channels


def _merge(spaces: dict[Expr, Space], first: Expr, second: Expr) -> None:
    small, large = sorted((spaces[first], spaces[second]), key=lambda space: len(space.members))
    if small is not large:
        large.members += small.members
        spaces.update(dict.fromkeys(small.members, large))
