"""Constant float weights, which may be hybrid: int8 values times scales.

Hybrid weights are spelled `multiply(cast(int8), scales)`. Whatever rearranges or scales them keeps
that spelling, so that they take a quarter of the flash.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from cgen._base.dtypes import Array
from cgen._ir.ops import qnn, tensor
from cgen._ir.ops.qnn.parameters import spread
from cgen._ir.relay.evaluation import ConstantEvaluator
from cgen._ir.relay.expr import Call, Constant, Expr, Tuple, TupleGetItem
from cgen._ir.relay.operator import Operator
from cgen._ir.relay.sizes import Allowance
from cgen._ir.relay.traversal import post_order
from cgen._lowering.passes.building import (
    MOVES,
    RESHAPES,
    build,
    call_of,
    dtype_of,
    operator_of,
    shape_of,
)
from cgen._lowering.passes.rewriting import Graph, rule


class Hybrid(NamedTuple):
    stored: Array
    # One for each weight.
    scales: Array

    def spelled(self) -> Expr:
        scales = self.scales
        for axis in range(scales.ndim):
            first = scales.take([0], axis)
            scales = first if (scales == first).all() else scales
        return build(tensor.Multiply(), build(tensor.Cast(dtype="float32"), self.stored), scales)


def _scaled_integers(node: Expr, graph: Graph) -> Hybrid | None:
    product = call_of(node, tensor.Multiply)
    cast = product and call_of(product.args[0], tensor.Cast)
    if not (product and cast and isinstance(cast.args[0], Constant)):
        return None
    stored, scales = cast.args[0].array, graph.value(product.args[1])
    if scales is None or (stored.dtype.kind, dtype_of(node)) != ("i", "float32"):
        return None
    fits = stored.shape == shape_of(node)
    return Hybrid(stored, np.broadcast_to(scales, stored.shape)) if fits else None


def hybrid_weights(node: Expr, graph: Graph) -> Hybrid | None:
    weights = _scaled_integers(node, graph)
    return weights if weights and weights.stored.itemsize == 1 else None


def quantized_weights(node: Expr, graph: Graph) -> Hybrid | None:
    """Dequantized constants of any width, less their zero points, even if moved or cut since."""
    if graph.stored_bytes(node) is None:
        return None
    parts = (part for part in post_order(node, _moved_operands) if not _moved_operands(part))
    origins = {part: _dequantized(part, graph) for part in parts}
    found = {part: weights for part, weights in origins.items() if weights}
    if len(found) < len(origins):
        return None
    stored, scales = (
        ConstantEvaluator(Allowance().grants, True, dict(zip(found, arrays))).value(node)
        for arrays in zip(*found.values())
    )
    return None if stored is None else Hybrid(stored, scales)


def _moved_operands(node: Expr) -> Sequence[Expr]:
    if call := call_of(node, *MOVES, tensor.Concatenate, tensor.Stack):
        return call.args[:1]
    return node.children() if isinstance(node, Tuple | TupleGetItem) else ()


def _dequantized(node: Expr, graph: Graph) -> Hybrid | None:
    call = call_of(node, qnn.QnnDequantize)
    if not call or dtype_of(call) != "float32":
        return _scaled_integers(node, graph)
    stored, *parameters = arrays = [graph.value(arg) for arg in call.args]
    if any(array is None for array in arrays):
        return None
    scale, zero_point = (spread(p, operator_of(call).axis, stored.ndim) for p in parameters)
    steps = np.asarray(stored.astype(np.int64 if stored.itemsize > 2 else np.int32) - zero_point)
    return Hybrid(steps, np.broadcast_to(scale, steps.shape))


def gathered(weights: Expr, graph: Graph, gather: Callable[[Array], Array]) -> Expr:
    """Constant weights whose elements `gather` picks and moves."""
    if hybrid := hybrid_weights(weights, graph):
        return Hybrid(*map(gather, hybrid)).spelled()
    return Constant(np.array(gather(graph.value(weights)), order="C"))


@rule(tensor.Transpose, *RESHAPES)
def move_hybrid(call: Call, op: Operator, graph: Graph) -> Expr | None:
    if len(call.args) == 1 and hybrid_weights(call.args[0], graph):
        return gathered(call.args[0], graph, op.reference)
    return None


@rule(tensor.Multiply)
def scale_hybrid(call: Call, _: Operator, graph: Graph) -> Expr | None:
    hybrid = hybrid_weights(call.args[0], graph)
    factors = graph.value(call.args[1]) if hybrid else None
    if not hybrid or factors is None or shape_of(call) != hybrid.stored.shape:
        return None
    with np.errstate(all="ignore"):
        scales = hybrid.scales * factors
    return Hybrid(hybrid.stored, scales).spelled() if np.isfinite(scales).all() else None


@rule(qnn.QnnDequantize)
def dequantize_as_hybrid(call: Call, _: Operator, graph: Graph) -> Expr | None:
    weights = quantized_weights(call, graph)
    if weights is None or (weights.stored != weights.stored.astype(np.int8)).any():
        return None
    return Hybrid(weights.stored.astype(np.int8), weights.scales).spelled()


RULES = (move_hybrid, scale_hybrid, dequantize_as_hybrid)
