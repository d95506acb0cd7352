"""Turns float operators between `qnn.dequantize` and `qnn.quantize` into `integer.*` layers.

Each quantization asks for its operand in integers, and rules pass that request back through the
float operators until it reaches dequantized tensors. Where a rule declines, the floats stay.

An integer layer may differ by one step from the floats that it replaces. So this pass defines a
model's numbers, and runs before the interpreter or the compiler sees it. It is not part of
`optimize`, which keeps every bit.
"""

from __future__ import annotations

import numpy as np

from cgen._ir.relay.expr import Function
from cgen._ir.relay.traversal import rewrite
from cgen._lowering.passes.constants import check_weight_uses
from cgen._lowering.passes.quantized import elementwise, normalizations, reductions, weighted
from cgen._lowering.passes.quantized.graph import QuantizedGraph

_RULES = (*elementwise.RULES, *weighted.RULES, *reductions.RULES, normalizations.store_normalized)


def lower_quantized(function: Function) -> Function:
    """Takes a typed function with fixed shapes. Its quantizations round halves to even after it.

    Activations have 8 or 16 bits, and one constant scale and zero point. Weights are dequantized
    constants, with a scale for the tensor or for each filter. A bias may be any constant.
    """
    check_weight_uses([function.body])
    # Extreme scales overflow to infinity, which the rules' checks of their ranges then decline.
    with np.errstate(all="ignore"):
        result = rewrite(function, QuantizedGraph(_RULES).replacement)
    assert isinstance(result, Function)
    return result
