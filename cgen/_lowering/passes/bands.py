"""Float dense layers whose constant weights are mostly zeros at the ends of each row."""

from __future__ import annotations

from cgen._ir.loops.sums import LONGEST_SUM
from cgen._ir.ops import nn
from cgen._ir.ops.signal.bands import FilterBank
from cgen._ir.relay.expr import Call, Constant, Expr
from cgen._lowering.passes.building import build, dtype_of
from cgen._lowering.passes.rewriting import Graph, rule

# A product in generic loops takes about as long as this many in a tuned kernel with an FPU.
_SLOWDOWN = 5
# Starting and finishing one band takes about as long as this many of its products.
_PRODUCTS_PER_BAND = 3


@rule(nn.Dense)
def skip_zeros(call: Call, _: nn.Dense, graph: Graph) -> Expr | None:
    data, weights = call.args
    is_float = {dtype_of(data), dtype_of(weights), dtype_of(call)} == {"float32"}
    if not (is_float and isinstance(weights, Constant) and weights.array.ndim == 2):
        return None
    bank, joined = FilterBank.of_matrix(weights.array)
    units, terms = weights.array.shape
    # The data is also searched once, for the NaNs that a weight of 0 would spread.
    work = joined.size + terms + _PRODUCTS_PER_BAND * units
    if terms > LONGEST_SUM or not joined.size or _SLOWDOWN * work > units * terms:
        return None
    return build(bank, data, joined)


RULES = (skip_zeros,)
