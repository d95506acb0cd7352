"""Finds the scales of a model's inputs and outputs from those of the tensors inside it.

Moving integers about does not change what they mean. So an input has the scale with which its
elements are later read, and an output that with which they were made, if there is only one.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from cgen._ir.relay.expr import Call, Constant, Expr, Function, Let, Tuple, TupleGetItem
from cgen._ir.relay.traversal import post_order
from cgen._ir.relay.types import tensor_leaves

# A scale and a zero point.
Quantization = tuple[float, int]
UNQUANTIZED: Quantization = (0.0, 0)

# Each element of the result is one of the first argument, or padding.
_MOVERS = frozenset(
    """
    annotation.stop_fusion broadcast_to broadcast_to_like concatenate contrib_reverse_reshape copy
    expand_dims gather gather_nd image.resize1d image.resize2d image.resize3d layout_transform
    nn.batch_flatten nn.batch_to_space_nd nn.depth_to_space nn.dilate nn.global_max_pool2d
    nn.max_pool1d nn.max_pool2d nn.max_pool3d nn.mirror_pad nn.pad nn.space_to_batch_nd
    nn.space_to_depth nn.upsampling nn.upsampling3d repeat reshape reshape_like reverse
    reverse_sequence slice_like sliding_window split squeeze stack strided_slice take tile transpose
    """.split()  # noqa: SIM905
)
# The `qnn` operators come in families, each with its own number of arguments. For each quantized
# operand, these are the positions of it, its scale and its zero point.
_QNN_OPERANDS = {
    3: [(0, 1, 2)],
    5: [(0, 1, 2)],
    6: [(0, 4, 2), (1, 5, 3)],
    8: [(0, 2, 3), (1, 4, 5)],
}


class Scales:
    """`declared` pairs tensors with what operators say of them. `aliases` hold the same values."""

    def __init__(
        self, declared: Sequence[tuple[Expr, Quantization]], aliases: Mapping[Expr, Expr]
    ) -> None:
        self._aliases = aliases
        self._declared: dict[Expr, set[Quantization]] = defaultdict(set)
        for node, quantization in declared:
            self._declared[node].add(quantization)
        self._read_as = defaultdict(set, {node: {*each} for node, each in self._declared.items()})
        for node in reversed(post_order(Tuple(self._declared), self._sources)):
            for source in self._sources(node):
                self._read_as[source] |= self._read_as[node]

    def of_input(self, node: Expr) -> Quantization:
        return _only(self._declared.get(node) or self._read_as[node])

    def of_output(self, node: Expr) -> Quantization:
        def sources(node: Expr) -> Sequence[Expr]:
            return () if node in self._declared else self._sources(node)

        origins = [each for each in post_order(node, sources) if not sources(each)]
        known = [
            each for each in origins if each in self._declared or not isinstance(each, Constant)
        ]
        return _only(set(map(self.of_input, known)))

    def fields(self, node: Expr) -> Iterator[Expr]:
        """For each tensor of a result, the innermost node that holds it."""
        while node in self._aliases:
            node = self._aliases[node]
        if isinstance(node, Tuple):
            yield from (leaf for field in node.fields for leaf in self.fields(field))
        else:
            yield from (node for _ in tensor_leaves(node.checked_type))

    def _sources(self, node: Expr) -> Sequence[Expr]:
        if node in self._aliases:
            return [self._aliases[node]]
        if isinstance(node, Tuple):
            return node.fields
        if isinstance(node, TupleGetItem):
            whole = node.tuple_value
            whole = self._aliases.get(whole, whole)
            if isinstance(whole, Tuple):
                return [whole.fields[node.index]]
            return [whole] if _name(whole) == "split" else ()
        return node.args[:1] if isinstance(node, Call) and _name(node) in _MOVERS else ()


def qnn_scales(main: Function) -> Scales:
    """What the `qnn` operators of a function say."""
    nodes = post_order(main.body)
    aliases: dict[Expr, Expr] = {}
    for let in (node for node in nodes if isinstance(node, Let)):
        aliases |= {let: let.body, let.var: let.value}
    calls = [node for node in nodes if isinstance(node, Call) and _name(node).startswith("qnn.")]
    declared = [
        (tensor, _quantization(aliases.get(scale, scale), aliases.get(zero_point, zero_point)))
        for call in calls
        for tensor, scale, zero_point in _quantized_tensors(call)
    ]
    return Scales(declared, aliases)


def _quantized_tensors(call: Call) -> Iterator[tuple[Expr, ...]]:
    name, args = _name(call), call.args
    if name == "qnn.quantize" or len(args) in (5, 8):
        yield call, args[-2], args[-1]
    if name == "qnn.concatenate":
        yield from zip(*(each.fields if isinstance(each, Tuple) else () for each in args[:3]))
    elif name != "qnn.quantize":
        for positions in _QNN_OPERANDS.get(len(args), ()):
            yield tuple(args[at] for at in positions)


def _quantization(scale: Expr, zero_point: Expr) -> Quantization:
    """One for each channel, or one that is computed, is nothing that a header can state."""
    if not (isinstance(scale, Constant) and isinstance(zero_point, Constant)):
        return UNQUANTIZED
    if scale.array.size != 1 or zero_point.array.size != 1 or not 0 < scale.array.item() < math.inf:
        return UNQUANTIZED
    return scale.array.item(), zero_point.array.item()


def _name(node: Expr) -> str:
    return node.operator.op_name if isinstance(node, Call) and node.operator else ""


def _only(candidates: set[Quantization]) -> Quantization:
    return next(iter(candidates)) if len(candidates) == 1 else UNQUANTIZED
