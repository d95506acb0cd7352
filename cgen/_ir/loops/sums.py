"""Cuts a long float32 sum into blocks, and adds up their sums.

The error of one running sum grows with its length, to about 1% at a million equal terms. That of
a sum of blocks grows with the length of a block plus their number, at nearly the same cost.
"""

from __future__ import annotations

import math

from cgen._ir.loops import expr as e
from cgen._ir.loops.facts import Facts
from cgen._ir.loops.nodes import IterVar
from cgen._ir.loops.reduction import Reduce, Reduction

# One running sum takes this many terms. It is then off by at most 1.3e-4 of their magnitudes.
LONGEST_SUM = 4096

_BLOCK = 1024
# Inner axes with this many terms are a block by themselves, so that no axis needs cutting.
_SHORTEST_BLOCK = 32
# An extent that can be this large is a variable, about which nothing is known.
_UNBOUNDED = 1 << 30


def in_blocks(reduction: Reduction) -> Reduction:
    """A long float32 sum as a sum of sums. Any other reduction is returned as it is."""
    combiner = reduction.combiner
    if combiner.name != "sum" or [each.dtype for each in reduction.source] != ["float32"]:
        return reduction
    sizes = [Facts().bounds(extent).high for extent in reduction.extents]
    is_long = math.prod(sizes) > LONGEST_SUM and 0 < min(sizes) <= max(sizes) < _UNBOUNDED
    if not is_long or not isinstance(combiner.result[0], e.Add):
        return reduction
    loops: list[tuple[e.PrimExpr, ...]] = [
        *zip(reduction.axis, reduction.starts, reduction.extents)
    ]
    cut = next(at for at in range(len(sizes)) if math.prod(sizes[at + 1 :]) <= _BLOCK)
    outer, inner, terms = loops[: cut + 1], loops[cut + 1 :], math.prod(sizes[cut + 1 :])
    if terms < _SHORTEST_BLOCK:
        (axis, start, extent), steps = outer.pop(), _BLOCK // terms
        count = e.const(math.ceil(sizes[cut] / steps), axis.dtype)
        block = IterVar((e.const(0, axis.dtype), count), "block", IterVar.CommReduce)
        done = block * steps
        outer.append((block, e.const(0, axis.dtype), count))
        inner.insert(0, (axis, start + done, e.binary(e.Min, extent - done, steps)))
    first = [*reduction.source, *combiner.identity_element, reduction.condition]
    partial = Reduce(Reduction(combiner, [*first, *sum(inner, ())]), 0)
    return in_blocks(
        Reduction(combiner, [partial, *reduction.init, e.as_condition(True), *sum(outer, ())])
    )
