"""Turns float operators between `qnn.dequantize` and `qnn.quantize` into `integer.*` layers.

Each quantization asks for its operand in integers, and rules pass that request back through the
float operators until it reaches dequantized tensors. Where a rule declines, the floats stay.

An integer layer may differ by one step from the floats that it replaces. So this pass defines a
model's numbers, and runs before the interpreter or the compiler sees it. It is not part of
`optimize`, which keeps every bit.
"""

from __future__ import annotations

import numpy as np

from cgen._ir.relay.inference import infer_types
from cgen._ir.relay.module import IRModule
from cgen._ir.relay.traversal import rewrite
from cgen._lowering.passes.constants import check_weight_uses
from cgen._lowering.passes.normalizations import STORED_STATISTICS
from cgen._lowering.passes.quantized import elementwise, normalizations, reductions, weighted
from cgen._lowering.passes.quantized.calls import pass_integers, without_lets
from cgen._lowering.passes.quantized.float_results import sum_in_integers
from cgen._lowering.passes.quantized.graph import QuantizedGraph
from cgen._lowering.passes.rewriting import apply_rules

_RULES = (*elementwise.RULES, *weighted.RULES, *reductions.RULES, *normalizations.RULES)


def lower_quantized(module: IRModule, approximate: bool = False) -> IRModule:
    """Takes a typed module with fixed shapes. Its quantizations round halves to even after it.

    Activations have 8 or 16 bits, and one constant scale and zero point. Weights are dequantized
    constants, with a scale for the tensor or for each filter. A bias may be any constant.

    With `approximate` a layer may be off by more than a step, as functions of 16 bits are. That is
    for a caller who chose the scales, and measures the result.
    """
    # Extreme scales overflow to infinity, which the rules' checks of their ranges then decline.
    with np.errstate(all="ignore"):
        result = pass_integers(without_lets(module))
        for name, function in result.relay_functions().items():
            check_weight_uses([function.body])
            spelled = apply_rules(function, STORED_STATISTICS)
            graph = QuantizedGraph(_RULES, approximate)
            result[name] = sum_in_integers(rewrite(spelled, graph.replacement), graph)
    return infer_types(result)
