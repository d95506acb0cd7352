"""Replaces what depends on constants alone by its value.

The compiler folds only what does not grow: a layer makes `zeros`, a broadcast or a widened weight
on the fly, which costs no flash. Weights that tuned kernels would otherwise miss are the exception.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from cgen._ir.ops import integer, nn, tensor
from cgen._ir.relay.evaluation import is_literal, zeros_of
from cgen._ir.relay.expr import Call, Constant, Expr, If, Tuple, TupleGetItem
from cgen._ir.relay.operator import Operator, Pattern
from cgen._ir.relay.types import has_open_dimension
from cgen._lowering.passes.building import altered
from cgen._lowering.passes.effects import shares_effects
from cgen._lowering.passes.evaluation import result_bytes
from cgen._lowering.passes.rewriting import Graph, apply_rules, rule
from cgen._lowering.passes.weights import hybrid_weights

# A constant of this size is no larger than the code that would make it.
_SMALL_BYTES = 64
# Weights may be widened to floats for a tuned kernel, but are not made out of next to nothing.
_WEIGHT_GROWTH = 4


def _folded(call: Expr, graph: Graph) -> Expr | None:
    def node(value: Any) -> Expr:
        if isinstance(value, tuple):
            return Tuple(map(node, value))
        return Constant(np.asarray(value, order="C"), call.span)

    value = graph.value(call)
    return None if value is None else node(value)


@rule(Operator, any_shape=True)
def fold_without_growth(call: Call, op: Operator, graph: Graph) -> Expr | None:
    stored = graph.stored_bytes(call)
    if stored is None:
        return None
    is_cheap = op.pattern <= Pattern.INJECTIVE
    grows = result_bytes(call) > max(stored, _SMALL_BYTES)
    return None if grows and is_cheap else _folded(call, graph)


@rule(Operator, any_shape=True)
def fold_constant_arguments(call: Call, op: Operator, graph: Graph) -> Expr | None:
    """The arguments that an operator, or a tuned kernel, must know at compile time."""
    positions = op.constant_arguments
    if isinstance(op, integer.IntegerConv2D | integer.IntegerDense | integer.IntegerLookup):
        positions = tuple(range(1, len(call.args)))
    elif isinstance(op, nn.Conv2D | nn.Dense) and not hybrid_weights(call.args[1], graph):
        most = _WEIGHT_GROWTH * (graph.stored_bytes(call.args[1]) or 0)
        is_fixed = not has_open_dimension(call.args[1].checked_type)
        positions = (1,) if is_fixed and result_bytes(call.args[1]) <= most else ()
    args = list(call.args)
    for position in positions:
        if not is_literal(args[position]):
            args[position] = _folded(args[position], graph) or args[position]
    return None if args == list(call.args) else altered(call, *args)


@rule(tensor.ShapeOf, tensor.NdarraySize, any_shape=True)
def measure_fixed_shape(call: Call, op: Operator, graph: Graph) -> Expr | None:
    (data,) = call.args
    if has_open_dimension(data.checked_type) or data in graph.effectful:
        return None
    return Constant(op.reference(zeros_of(data.tensor_type).array))


@rule(TupleGetItem, any_shape=True)
def project_tuple(item: TupleGetItem, _: None, graph: Graph) -> Expr | None:
    whole = item.tuple_value
    return whole[item.index] if isinstance(whole, Tuple) and whole not in graph.effectful else None


@rule(If, any_shape=True)
def choose_branch(choice: If, _: None, graph: Graph) -> Expr | None:
    if not isinstance(choice.cond, Constant):
        return None
    return choice.true_branch if choice.cond.array else choice.false_branch


def fold_constants(expr: Expr, fold_qnn: bool, has_effects: bool) -> Expr:
    """TVM's policy, which stops only at operators without operands and at quantized ones."""

    @rule(Operator, any_shape=True)
    def fold(call: Call, op: Operator, graph: Graph) -> Expr | None:
        is_kept = not call.args or (op.op_name.startswith("qnn.") and not fold_qnn)
        return _folded(call, graph) if not is_kept and all(map(is_literal, call.args)) else None

    dropping = (choose_branch, project_tuple, measure_fixed_shape)
    rules = (fold,) if has_effects and shares_effects(expr) else (*dropping, fold)
    return apply_rules(expr, rules, through_lets=True)


RULES = (project_tuple, measure_fixed_shape, fold_without_growth, fold_constant_arguments)
