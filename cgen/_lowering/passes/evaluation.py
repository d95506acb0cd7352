"""Evaluates the parts of a graph that depend on constants alone, on demand and within bounds."""

from __future__ import annotations

from collections.abc import Container, Sequence
from typing import Any

import numpy as np

from cgen._base.errors import Error
from cgen._ir.relay.expr import Call, Constant, Expr, Tuple, TupleGetItem
from cgen._ir.relay.sizes import Allowance
from cgen._ir.relay.traversal import post_order
from cgen._ir.relay.types import has_open_dimension, tensor_leaves


def result_bytes(node: Expr) -> int:
    return sum(tensor.nbytes for tensor in tensor_leaves(node.checked_type))


class Evaluator:
    def __init__(self) -> None:
        self._stored: dict[Expr, int | None] = {}
        self._values: dict[Expr, Any] = {}
        self._allowance = Allowance()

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
        if isinstance(node, Constant):
            return node.array
        if self.stored_bytes(node) is None:
            return None
        for part in _unknown_parts(node, self._values):
            args = [self._values[child] for child in part.children()]
            is_ready = all(arg is not None for arg in args)
            self._values[part] = self._computed(part, args) if is_ready else None
        return self._values[node]

    def _computed(self, node: Expr, args: list[Any]) -> Any:
        match node:
            case Constant():
                return node.array
            case Tuple():
                return tuple(args)
            case TupleGetItem():
                return args[0][node.index]
        assert isinstance(node, Call) and node.operator is not None
        if not self._allowance.grants(node):
            return None
        try:
            with np.errstate(all="ignore"):
                return node.operator.reference(*args)
        except Error:
            return None  # Whatever runs or compiles the call reports this, with its place.


def _is_dataflow(node: Expr) -> bool:
    is_operator = isinstance(node, Call) and node.operator is not None
    return is_operator or isinstance(node, Tuple | TupleGetItem)


def _operands(node: Expr) -> Sequence[Expr]:
    return node.children() if _is_dataflow(node) else ()


def _unknown_parts(node: Expr, known: Container[Expr]) -> list[Expr]:
    if node in known:
        return []
    return post_order(node, lambda part: [each for each in _operands(part) if each not in known])
