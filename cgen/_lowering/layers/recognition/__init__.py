"""Finds the layers that tuned kernels know in a graph, and describes each by its form.

Graph passes have brought every spelling to channels-last `integer.*` and `nn.*` operators by now.
A match starts at a layer's last node and walks back through its activation and its bias.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from cgen._ir.ops import integer, nn, tensor
from cgen._ir.ops.integer.output import Requantized
from cgen._ir.relay.expr import Call, Expr
from cgen._lowering.layers.forms import Form
from cgen._lowering.layers.recognition import elementwise, pools
from cgen._lowering.layers.recognition.chains import channel_chain
from cgen._lowering.layers.recognition.convolutions import float_convolution, integer_convolution
from cgen._lowering.layers.recognition.gates import gates
from cgen._lowering.layers.recognition.parts import Found, Match
from cgen._lowering.passes.algebra import CLAMPS, clamp_bounds
from cgen._lowering.passes.building import operator_of

# Any int32 addend can become a layer's zero point. Kernels count on one that cannot wrap a sum.
_FARTHEST_ZERO_POINT = 1 << 16

_ONE_CALL: dict[Any, Callable[[Call, Any], Found]] = {
    integer.IntegerAdd: elementwise.binary,
    integer.IntegerMultiply: elementwise.binary,
    integer.IntegerLookup: elementwise.lookup,
    integer.IntegerQuantize: elementwise.quantize,
    integer.IntegerSoftmax: elementwise.softmax,
    integer.IntegerBatchMatmul: elementwise.matmul,
    nn.BatchMatmul: elementwise.float_matmul,
    nn.Matmul: elementwise.float_matmul,
    integer.IntegerSum: pools.global_sum,
    integer.IntegerAvgPool2D: pools.integer_average,
}


class Recognized(NamedTuple):
    form: Form
    operands: tuple[Expr, ...]
    batch: int
    # The calls that the form stands for, each before those that it uses.
    nodes: tuple[Expr, ...]


def recognize(root: Expr, uses: Callable[[Expr], int]) -> Recognized | None:
    """The layer that ends at `root`. `uses` tells how often a node is read."""
    match = Match(root, lambda node: uses(node) == 1)
    if _has_far_zero_point(root):
        return None
    found = gates(root, uses, match.nodes) or _layer_at(root, match)
    return None if found is None else Recognized(*found, tuple(match.nodes))


def _has_far_zero_point(node: Expr) -> bool:
    op = operator_of(node)
    return isinstance(op, Requantized) and abs(op.output_zero_point) > _FARTHEST_ZERO_POINT


def _layer_at(root: Expr, match: Match) -> Found:
    if call := match.take(root, integer.IntegerConv2D, integer.IntegerDense):
        return integer_convolution(match, call)
    if found := channel_chain(match, root):
        return found
    if call := match.take(root, *_ONE_CALL):
        return _ONE_CALL[type(call.operator)](call, call.operator)
    node, low, high = root, -math.inf, math.inf
    if call := match.take(root, *CLAMPS):
        node, (low, high) = call.args[0], clamp_bounds(call)
    if call := match.take(node, nn.MaxPool2D, nn.AvgPool2D):
        return pools.sliding(call, call.operator, low, high)
    if call := match.take(node, tensor.Max, tensor.Mean):
        return pools.reduction(call, call.operator, low, high)
    return float_convolution(match, node, low, high)
