"""The passes that the compiler runs on each straight-line graph."""

from __future__ import annotations

from cgen._base.cores.core import Core
from cgen._ir.relay.expr import Function
from cgen._ir.relay.traversal import with_children
from cgen._lowering.passes import (
    algebra,
    bands,
    folding,
    normalizations,
    scales,
    upsampling,
    weights,
    windows,
)
from cgen._lowering.passes.channels import prune_channels
from cgen._lowering.passes.constants import ConstantTally
from cgen._lowering.passes.gates import separate_gates
from cgen._lowering.passes.integers import (
    averages,
    elementwise,
    epilogues,
    products,
    quantizing,
    signs,
)
from cgen._lowering.passes.integers.tables import tabulate
from cgen._lowering.passes.layouts import channels_last, sinking
from cgen._lowering.passes.rewriting import apply_rules
from cgen._lowering.passes.sharing import share_common

_CLEANING = (*folding.RULES, *weights.RULES, *algebra.RULES)
_LOWERING = (
    *_CLEANING,
    *normalizations.STORED_STATISTICS,
    *sinking.RULES,
    *products.RULES,
    *channels_last.RULES,
    *epilogues.RULES,
    *elementwise.RULES,
    *averages.RULES,
    *windows.RULES,
    *scales.BACKWARD,
)
# A transpose stays one until here, since rules cannot see the axes in a reshape.
_FINISHING = (*_CLEANING, algebra.transpose_as_reshape, *bands.RULES, channels_last.columns_last)


def optimize(function: Function, target: Core) -> Function:
    """Both functions are typed, have the same parameters' types, and hold only dataflow."""
    body = share_common(apply_rules(share_common(function.body), _LOWERING))
    # Each sweep may evaluate more than the limit, so the next must not begin.
    ConstantTally().add_constants(body)
    body = apply_rules(tabulate(body), (*_LOWERING, *scales.FORWARD))
    ConstantTally().add_constants(body)
    for sweep in upsampling.SWEEPS:
        body = apply_rules(body, [sweep])
    body = apply_rules(body, (*signs.RULES, products.split_wide_weights))
    body = tabulate(body, float_results=not target.has_fpu)
    body = share_common(apply_rules(body, (*_FINISHING, *quantizing.rules_for(target))))
    body = separate_gates(prune_channels(body, target))
    result = with_children(function, [*function.params, body])
    assert isinstance(result, Function)
    return result
