"""A quantization of many floats becomes `integer.quantize`, which has a table for its division.

Each format spells the rounding and the clamp in its own way, so they are told by their results.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from cgen._base.cores.core import Core
from cgen._base.dtypes import Array
from cgen._ir.ops import integer, qnn, tensor
from cgen._ir.ops.integer.output import BYTES
from cgen._ir.ops.integer.quantize import SCALES
from cgen._ir.relay.expr import Call, Constant, Expr
from cgen._lowering.passes.building import build, call_of, dtype_of, operator_of, shape_of, size_of
from cgen._lowering.passes.integers.tables import FEWEST_FLOATS
from cgen._lowering.passes.rewriting import Graph, Rule, rule

# There the table saves less time, and replaces no library.
_FEWEST_WITH_AN_FPU = 400
# What may follow the division.
_ROUNDING = (
    *(tensor.Cast, tensor.Reinterpret, tensor.Round, tensor.Add),
    *(tensor.Clip, tensor.Minimum, tensor.Maximum),
)


def _probes() -> Array:
    """Quotients: 0, the infinities and a NaN; every half and each side of it; far ones."""
    halves = np.arange(-300, 300, 0.5, dtype=np.float32)
    sides = [np.nextafter(halves, np.float32(end)) for end in (-np.inf, np.inf)]
    far = np.outer([-1, 1], 1.3 * 2.0 ** np.arange(8, 127)).ravel()
    return np.concatenate([[0, -np.inf, np.inf, np.nan], halves, *sides, far], dtype=np.float32)


def _numbers(call: Call) -> list[Array]:
    constants = (arg.array for arg in call.args[1:] if isinstance(arg, Constant))
    return [array.reshape(()) for array in constants if array.size == 1]


def _has_only_numbers(call: Call) -> bool:
    return len(_numbers(call)) == len(call.args) - 1 and shape_of(call.args[0]) == shape_of(call)


def rules_for(core: Core) -> tuple[Rule, ...]:
    fewest = _FEWEST_WITH_AN_FPU if core.has_fpu else FEWEST_FLOATS

    @rule(tensor.Cast, qnn.QnnQuantize)
    def quantize_by_thresholds(call: Call, _: Any, graph: Graph) -> Expr | None:
        is_worthwhile = dtype_of(call) in BYTES and size_of(call) >= fewest
        return _quantization(call, graph) if is_worthwhile else None

    return (quantize_by_thresholds,)


def _quantization(call: Call, graph: Graph) -> Expr | None:
    node: Expr = call
    later = []
    while (step := call_of(node, *_ROUNDING)) and _has_only_numbers(step):
        later.append(step)
        node = step.args[0]
    first = call_of(node, tensor.Divide, qnn.QnnQuantize)
    if not (first and _has_only_numbers(first)):
        return None
    data, scale = first.args[0], graph.number(first.args[1])
    if dtype_of(data) != "float32" or not (scale and SCALES[0] <= scale <= SCALES[1]):
        return None
    probes = _probes()
    with np.errstate(all="ignore"):
        results = operator_of(first).reference(probes, np.float32(1), *_numbers(first)[1:])
        for step in reversed(later):
            results = operator_of(step).reference(results, *_numbers(step))
    zero_point, low, high, nan = results[:4].tolist()
    fields = {"zero_point": zero_point, "a_min": low, "a_max": high, "nan_result": nan}
    for to_even in (False, True) if low <= zero_point <= high else ():
        found = integer.IntegerQuantize(
            scale=1.0, out_dtype=dtype_of(call), halves_to_even=to_even, **fields
        )
        if np.array_equal(found.reference(probes), results):
            return build(replace(found, scale=scale), data)
    return None
