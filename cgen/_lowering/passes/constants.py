"""Refuses a model whose constants are above the limits, before time and memory go into them."""

from __future__ import annotations

from collections.abc import Iterable

from cgen._base import limits
from cgen._ir.relay.expr import Constant, Expr, error_at
from cgen._ir.relay.operator import Pattern
from cgen._ir.relay.traversal import post_order
from cgen._lowering.passes.dataflow import operator_calls
from cgen._lowering.passes.evaluation import Evaluator


def check_weight_uses(bodies: Iterable[Expr]) -> None:
    """Each convolution and matrix product packs its weights anew, however many share them."""
    sizes, total = Evaluator(), 0
    for call, op in (each for body in bodies for each in operator_calls(body)):
        if op.pattern == Pattern.OUT_ELEMWISE_FUSABLE:
            total += sum(sizes.stored_bytes(arg) or 0 for arg in call.args[:2])
            if total > limits.WEIGHT_USE_BYTES:
                raise error_at(
                    call,
                    "the weights, counted once for each layer that uses them, are above the limit "
                    f"of {limits.WEIGHT_USE_BYTES >> 20} MiB",
                    "Use a smaller model, or a loop in place of repeated layers.",
                )


class ConstantTally:
    """The bytes of constants that have been seen so far."""

    def __init__(self) -> None:
        self._bytes = 0
        self._seen: set[Expr] = set()

    def add_constants(self, body: Expr) -> None:
        for node in post_order(body):
            for child in node.children():
                if isinstance(child, Constant) and child not in self._seen:
                    self._seen.add(child)
                    self._bytes += child.array.nbytes
            if self._bytes > limits.CONSTANT_BYTES:
                most = limits.CONSTANT_BYTES >> 20
                cause = f"the model's constants are above the limit of {most} MiB"
                raise error_at(node, cause, "Use a smaller model.")
