"""Evaluates dataflow, which is operators, tuples and constants, at compile time."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from cgen._base.errors import Error
from cgen._ir.relay.expr import Call, Constant, Expr, Tuple, TupleGetItem
from cgen._ir.relay.operator import Operator
from cgen._ir.relay.traversal import post_order
from cgen._ir.relay.types import TensorType


def fold_dataflow(
    root: Expr,
    values: dict[Expr, Any],
    constant: Callable[[Constant], Any],
    call: Callable[[Call, Operator, list[Any]], Any],
) -> Any:
    """The root's value. Each node that `values` lacks is added to it, from the leaves up.

    A tuple's value is a Python tuple.
    """
    for node in post_order(root, lambda node: () if node in values else node.children()):
        if node in values:
            continue
        children = [values[child] for child in node.children()]
        if isinstance(node, Constant):
            values[node] = constant(node)
        elif isinstance(node, Tuple):
            values[node] = tuple(children)
        elif isinstance(node, TupleGetItem):
            values[node] = None if children[0] is None else children[0][node.index]
        else:
            assert isinstance(node, Call) and node.operator is not None, node
            values[node] = call(node, node.operator, children)
    return values[root]


class ConstantEvaluator:
    """Computes each node at most once, with the numpy references of the operators.

    A call has the value None if `affords` declines it. With `defers_errors` so has one that its
    operator refuses: whatever runs or compiles the call later reports that, with its place.
    """

    def __init__(
        self,
        affords: Callable[[Call], bool] = lambda call: True,
        defers_errors: bool = False,
        given: Mapping[Expr, Any] | None = None,
    ) -> None:
        self._affords = affords
        self._defers_errors = defers_errors
        self._values = dict(given or {})

    def value(self, node: Expr) -> Any:
        """An array, nested tuples of them, or None. All variables in the node must be `given`."""
        if isinstance(node, Constant):
            return node.array
        value = fold_dataflow(node, self._values, lambda constant: constant.array, self.compute)
        return value if _is_complete(value) else None

    def compute(self, call: Call, operator: Operator, operands: Sequence[Any]) -> Any:
        """The value of one call, which is not remembered."""
        if not all(map(_is_complete, operands)) or not self._affords(call):
            return None
        try:
            with np.errstate(all="ignore"):
                return operator.reference(*operands)
        except Error:
            if self._defers_errors:
                return None
            raise


def zeros_of(type_: TensorType) -> Constant:
    """It takes no memory, so it can stand in for a tensor of which only the type matters."""
    return Constant(np.broadcast_to(np.zeros((), type_.dtype), type_.concrete_shape))


def _is_complete(value: Any) -> bool:
    return all(map(_is_complete, value)) if isinstance(value, tuple) else value is not None


def is_literal(node: Expr) -> bool:
    """Whether it is a constant, or a tuple of such."""
    return all(map(is_literal, node.fields)) if isinstance(node, Tuple) else type(node) is Constant
