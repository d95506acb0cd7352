"""Refuses a model whose constants are above the limits, before time and memory go into them."""

from __future__ import annotations

from collections.abc import Iterable

from cgen._base import limits
from cgen._base.meter import Meter
from cgen._ir.relay.expr import Constant, Expr, error_at
from cgen._ir.relay.operator import Pattern
from cgen._ir.relay.traversal import post_order
from cgen._lowering.passes.dataflow import operator_calls
from cgen._lowering.passes.evaluation import KnownValues


def check_weight_uses(bodies: Iterable[Expr]) -> None:
    """Each convolution and matrix product packs its weights anew, however many share them."""
    sizes = KnownValues()
    weights = Meter(
        limits.WEIGHT_USE_BYTES,
        "the weights, counted once for each layer that uses them, are above the limit "
        f"of {limits.WEIGHT_USE_BYTES >> 20} MiB",
        "Use a smaller model, or a loop in place of repeated layers.",
    )
    for call, op in (each for body in bodies for each in operator_calls(body)):
        if op.pattern == Pattern.OUT_ELEMWISE_FUSABLE:
            _take(weights, sum(sizes.stored_bytes(arg) or 0 for arg in call.args[:2]), call)


class ConstantTally:
    """Counts each constant once, however many bodies hold it."""

    def __init__(self) -> None:
        cause = f"the model's constants are above the limit of {limits.CONSTANT_BYTES >> 20} MiB"
        self._bytes = Meter(limits.CONSTANT_BYTES, cause, "Use a smaller model.")
        self._seen: set[Expr] = set()

    def add_constants(self, body: Expr) -> None:
        for node in post_order(body):
            for child in node.children():
                if isinstance(child, Constant) and child not in self._seen:
                    self._seen.add(child)
                    _take(self._bytes, child.array.nbytes, node)


def _take(meter: Meter, size: int, user: Expr) -> None:
    if not meter.grants(size):
        raise error_at(user, meter.cause, meter.remedy)
