"""Float matrix products whose constant weights are mostly zeros at the ends of each row."""

from __future__ import annotations

import math

from cgen._ir.loops.sums import LONGEST_SUM
from cgen._ir.ops import nn
from cgen._ir.ops.signal.bands import FilterBank
from cgen._ir.relay.expr import Call, Constant, Expr
from cgen._lowering.passes.building import build, dtype_of, rank_of, reshaped, shape_of, transposed
from cgen._lowering.passes.rewriting import Graph, rule

# A product in generic loops takes about as long as this many in a tuned kernel with an FPU.
_SLOWDOWN = 5
# Starting and finishing one band takes about as long as this many of its products.
_PRODUCTS_PER_BAND = 3


@rule(nn.Dense, nn.BatchMatmul)
def skip_zeros(call: Call, op: nn.Dense | nn.BatchMatmul, graph: Graph) -> Expr | None:
    """The matrix may stand on either side, as librosa's filters do on the left of a spectrogram."""
    if {dtype_of(each) for each in (call, *call.args)} != {"float32"}:
        return None
    left, right = call.args
    if isinstance(op, nn.BatchMatmul) and (op.transpose_a or not op.transpose_b):
        return None
    if (product := _banded_product(left, right)) is None:
        product = _banded_product(right, left) if rank_of(left) > 1 else None
        if product is None:
            return None
        *batch, rows, columns = range(rank_of(product))
        product = transposed(product, (*batch, columns, rows))
    return reshaped(product, shape_of(call))


def _banded_product(data: Expr, weights: Expr) -> Expr | None:
    """Along the last axis of both, if the weights are one matrix and that saves time."""
    *batch, units, terms = shape_of(weights)
    if not isinstance(weights, Constant) or math.prod(batch) > 1 or terms > LONGEST_SUM:
        return None
    bank, joined = FilterBank.of_matrix(weights.array.reshape(units, terms))
    # The data is also searched once, for the NaNs that a weight of 0 would spread.
    work = joined.size + terms + _PRODUCTS_PER_BAND * units
    return build(bank, data, joined) if joined.size and _SLOWDOWN * work <= units * terms else None


RULES = (skip_zeros,)
