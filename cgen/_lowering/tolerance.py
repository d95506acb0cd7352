"""How far the outputs of compiled code may lie from the interpreter's."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from cgen._base.dtypes import Array, is_float
from cgen._ir.relay.module import IRModule
from cgen._ir.relay.operator import Pattern
from cgen._ir.relay.signature import Port
from cgen._ir.relay.types import TensorType
from cgen._lowering.passes.dataflow import operator_calls

TOLERANCES = {"float16": 1e-2, "float32": 1e-3, "float64": 1e-9}


def allowance(expected: Array) -> Array:
    """A float may differ by a share of its own size, plus a tenth of that of the largest."""
    sizes = np.abs(np.where(np.isfinite(expected), expected, 0), dtype=np.float64)
    share = TOLERANCES[expected.dtype.name]
    # Scaled before they are added, since an infinite allowance would accept anything.
    return np.asarray(share * sizes + share * sizes.max(initial=0.01) / 10)


def allowed_steps(module: IRModule, outputs: Sequence[Port]) -> list[int]:
    """A quantized output may be one step off where it rounds float sums, whose order is free."""
    sums_floats = any(
        operator.pattern > Pattern.INJECTIVE
        and isinstance(call.known_type, TensorType)
        and is_float(call.known_type.dtype)
        for function in module.functions.values()
        for call, operator in operator_calls(function)
    )
    return [int(sums_floats and port.scale is not None) for port in outputs]
