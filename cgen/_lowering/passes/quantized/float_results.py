"""Sums a product of quantized tensors in integers, even though its result stays float.

PyTorch's quantizer leaves a model's last layer so. The int32 sums are exact, and one float
multiplication for each gives them their scale.
"""

from __future__ import annotations

import numpy as np

from cgen._ir.ops import nn
from cgen._ir.relay.expr import Call, Expr
from cgen._ir.relay.traversal import post_order, substituted
from cgen._lowering.passes.building import call_of, operator_of, rank_of, shape_of, size_of
from cgen._lowering.passes.quantized.graph import QuantizedGraph
from cgen._lowering.passes.quantized.grids import Affine, Grid, emit
from cgen._lowering.passes.weights import quantized_weights

_PRODUCTS = (nn.Dense, nn.Conv1D, nn.Conv2D, nn.Conv1DTranspose, nn.Conv2DTranspose)
# Tuned kernels shift a sum left by up to two bits to multiply it by 1.
_LARGEST_SUM = 1 << 29
_FLOATS = np.finfo(np.float32)


def sum_in_integers(root: Expr, graph: QuantizedGraph) -> Expr:
    """For the products that no quantization has asked for, in a graph that has been tracked."""
    products = filter(None, (call_of(node, *_PRODUCTS) for node in post_order(root)))
    found: dict[Expr, Expr] = {
        call: scaled for call in products if (scaled := _scaled_sums(call, graph))
    }
    return substituted(root, found) if found else root


def _scaled_sums(call: Call, graph: QuantizedGraph) -> Expr | None:
    data = graph.quantized.get(call.args[0])
    weights = data and quantized_weights(call.args[1], graph)
    if not (data and weights and weights.stored.size and size_of(call)):
        return None
    axis, filter_axis, op = rank_of(call) - 1, 0, operator_of(call)
    if not isinstance(op, nn.Dense):
        axis, filter_axis = op.result_layout.index("C"), op.kernel_layout.index("O")
    count = weights.stored.shape[filter_axis]
    stored, scales = (np.moveaxis(each, filter_axis, 0).reshape(count, -1) for each in weights)
    largest = abs(stored.astype(np.float64)).sum(axis=1).max() * data.grid.reach
    steps = scales[:, 0].astype(np.float64) * data.grid.scale
    are_normal = np.all((steps >= _FLOATS.tiny) & (steps <= _FLOATS.max))
    if count != shape_of(call)[axis] or largest >= _LARGEST_SUM or not are_normal:
        return None
    steps = steps.reshape(-1, *[1] * (rank_of(call) - 1 - axis))
    sums = graph.store(call, Grid.of("int32"), Affine(1 / steps))
    if sums is None:
        return None
    floats = emit("cast", sums, dtype="float32")
    scaled = emit("multiply", floats, steps.astype(np.float32))
    floats.span = scaled.span = call.span
    return scaled
