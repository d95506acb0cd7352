"""Functions that hold only operators, tuples and constants: what every layer is made of."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from cgen._base.dtypes import Array
from cgen._ir.relay.evaluation import ConstantEvaluator
from cgen._ir.relay.expr import Call, Constant, Expr, Function
from cgen._ir.relay.operator import Operator
from cgen._ir.relay.traversal import post_order
from cgen._lowering.passes.building import size_of

# Each output element is an input element, and which one does not depend on any value.
_DATA_MOVERS = frozenset(
    {
        "annotation.stop_fusion",
        "broadcast_to",
        "concatenate",
        "contrib_reverse_reshape",
        "copy",
        "expand_dims",
        "nn.batch_flatten",
        "reshape",
        "split",
        "squeeze",
        "stack",
        "strided_slice",
        "transpose",
    }
)


def operator_calls(expr: Expr) -> Iterator[tuple[Call, Operator]]:
    for node in post_order(expr):
        if isinstance(node, Call) and node.operator is not None:
            yield node, node.operator


def leaves(value: Any) -> list[Any]:
    """Nested Python tuples flattened, depth first."""
    if isinstance(value, tuple | list):
        return [leaf for field in value for leaf in leaves(field)]
    return [value]


def evaluate_dataflow(function: Function, arguments: Sequence[Array]) -> list[Array]:
    evaluator = ConstantEvaluator(given=dict(zip(function.params, arguments)))
    return leaves(evaluator.value(function.body))


def moves_data_only(function: Function) -> bool:
    """Whether each element of the result is an element of a parameter, in a fixed place."""
    return all(map(moves_data, post_order(function.body)))


def moves_data(node: Expr) -> bool:
    if not isinstance(node, Call) or node.operator is None:
        return not isinstance(node, Constant)
    if node.operator.op_name == "layout_transform":
        # It fills up a last block with zeros, which come from no input.
        return size_of(node) == size_of(node.args[0])
    return node.operator.op_name in _DATA_MOVERS
