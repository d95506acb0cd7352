"""Evaluates the parts of a graph that depend on constants alone, on demand and within bounds."""

from __future__ import annotations

from collections.abc import Container, Sequence
from typing import Any

from cgen._ir.relay.evaluation import ConstantEvaluator
from cgen._ir.relay.expr import Call, Constant, Expr, Tuple, TupleGetItem
from cgen._ir.relay.sizes import Allowance
from cgen._ir.relay.traversal import post_order
from cgen._ir.relay.types import has_open_dimension, tensor_leaves


def result_bytes(node: Expr) -> int:
    return sum(tensor.nbytes for tensor in tensor_leaves(node.checked_type))


class KnownValues:
    """Finds out which nodes are constant, and evaluates those that are asked for."""

    def __init__(self) -> None:
        self._stored: dict[Expr, int | None] = {}
        self._evaluator = ConstantEvaluator(Allowance().grants, defers_errors=True)

    def stored_bytes(self, node: Expr) -> int | None:
        """The size of the constants that the node is made of, or None if it needs more."""
        for part in _unknown_parts(node, self._stored):
            if isinstance(part, Constant):
                self._stored[part] = part.array.nbytes
                continue
            sizes = [self._stored[child] for child in set(_operands(part))]
            is_known = _is_dataflow(part) and None not in sizes
            is_known = is_known and not has_open_dimension(part.checked_type)
            self._stored[part] = (
                min(sum(filter(None, sizes)), result_bytes(part)) if is_known else None
            )
        return self._stored[node]

    def value(self, node: Expr) -> Any:
        """An array, or nested tuples of them. None if it is not constant, or costs too much."""
        is_known = isinstance(node, Constant) or self.stored_bytes(node) is not None
        return self._evaluator.value(node) if is_known else None


def _is_dataflow(node: Expr) -> bool:
    is_operator = isinstance(node, Call) and node.operator is not None
    return is_operator or isinstance(node, Tuple | TupleGetItem)


def _operands(node: Expr) -> Sequence[Expr]:
    return node.children() if _is_dataflow(node) else ()


def _unknown_parts(node: Expr, known: Container[Expr]) -> list[Expr]:
    if node in known:
        return []
    return post_order(node, lambda part: [each for each in _operands(part) if each not in known])
