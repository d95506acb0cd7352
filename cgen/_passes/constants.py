"""Refuses a model whose constants are above the limit, before time and memory go into them.

Folding, and packing for a kernel, make new weights for each layer. So a few shared weights can
grow without bound, and each use counts.
"""

from __future__ import annotations

from collections.abc import Iterable

from cgen._base import limits
from cgen._passes.dataflow import operator_calls
from cgen._passes.evaluation import Evaluator
from cgen._relay.expr import Constant, Expr, error_at
from cgen._relay.operator import Pattern
from cgen._relay.traversal import post_order


class ConstantTally:
    """The bytes of constants that have been seen so far."""

    def __init__(self) -> None:
        self._bytes = 0
        self._seen: set[Expr] = set()

    def add_weights(self, bodies: Iterable[Expr]) -> None:
        """Count the constant operands of each convolution and matrix product."""
        sizes = Evaluator()
        for call, op in (each for body in bodies for each in operator_calls(body)):
            if op.pattern == Pattern.OUT_ELEMWISE_FUSABLE:
                self._add(sum(sizes.stored_bytes(arg) or 0 for arg in call.args[:2]), call)

    def add_constants(self, body: Expr) -> None:
        """Count each constant that is new."""
        for node in post_order(body):
            for child in node.children():
                if isinstance(child, Constant) and child not in self._seen:
                    self._seen.add(child)
                    self._add(child.array.nbytes, node)

    def _add(self, size: int, user: Expr) -> None:
        self._bytes += size
        if self._bytes > limits.CONSTANT_BYTES:
            raise error_at(
                user,
                f"the model's constants are above the limit of {limits.CONSTANT_BYTES >> 20} MiB",
                "Use a smaller model. Weights count once for each layer that uses them, "
                "but only once in a loop.",
            )
