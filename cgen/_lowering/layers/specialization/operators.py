"""Specializes the calls of operators, and computes in advance what control flow may ask for."""

from __future__ import annotations

from collections.abc import Sequence

from cgen._base.errors import Error
from cgen._ir.relay.evaluation import ConstantEvaluator, zeros_of
from cgen._ir.relay.expr import Call, Constant, Expr, Span, Tuple, TupleGetItem, error_at
from cgen._ir.relay.inference.operators import result_type
from cgen._ir.relay.sizes import Allowance, total_elements
from cgen._ir.relay.types import TupleType, Type, has_open_dimension
from cgen._lowering.layers.specialization.budget import UnrollBudget
from cgen._lowering.layers.specialization.draft import SMALL, Draft
from cgen._lowering.layers.specialization.values import (
    Compound,
    Compounds,
    Value,
    as_tensor,
    unbounded_at,
)

# Their results follow from the type of their argument.
_TYPE_QUERIES = ("shape_of", "ndarray_size")
_ELEMENTS_PER_STEP = 4096


class Operators:
    def __init__(self, draft: Draft, compounds: Compounds, budget: UnrollBudget) -> None:
        self._draft = draft
        self._compounds = compounds
        self._budget = budget
        self._allowance = Allowance()
        self._evaluate = ConstantEvaluator(self._affords, defers_errors=True).value

    def apply(self, source: Call, values: Sequence[Value], span: Span | None) -> Value:
        assert source.operator is not None
        args = [self._expression(value) for value in values]
        if source.operator.op_name in _TYPE_QUERIES:
            args = [zeros_of(args[0].tensor_type)]
        call = Call(source.op, args, source.operator, span=span)
        call.position = source.position
        call.known_type = _result_type(source, call)
        if call.known_type != source.known_type:
            self._budget.check_growth(self._draft.section.depth, call)
        if not all(map(self._draft.is_static, args)):
            self._check_constant_arguments(call)
            self._draft.place(call)
        return self._value(call)

    def truth(self, condition: Expr) -> bool | None:
        """The condition's value, if it is known at compile time."""
        value = self._evaluate(condition) if self._draft.is_static(condition) else None
        return None if value is None else bool(value)

    def _expression(self, value: Value) -> Expr:
        if not isinstance(value, Compound):
            return as_tensor(value)
        whole = Tuple(map(self._expression, value.fields))
        if not all(map(self._draft.is_static, whole.fields)):
            self._draft.place(whole)
        return whole

    def _value(self, node: Expr) -> Value:
        """Tuples are taken apart at once, so only tensors pass from one subgraph to another."""
        is_static = self._draft.is_static(node)
        if isinstance(node.known_type, TupleType):
            fields = [TupleGetItem(node, i, node.span) for i in range(len(node.known_type.fields))]
            for field in fields:
                field.position = node.position
                if not is_static:
                    self._draft.place(field)
            return self._compounds.tuple_of(map(self._value, fields))
        if is_static and _is_cheap(node) and (array := self._evaluate(node)) is not None:
            return Constant(array, node.span)
        return node

    def _check_constant_arguments(self, call: Call) -> None:
        """In a loop, such an argument may be the counter, and then unrolling makes it known."""
        assert call.operator is not None
        for position in call.operator.constant_arguments if self._draft.section.in_loop else ():
            if position < len(call.args) and not self._draft.is_static(call.args[position]):
                cause = f"argument {position + 1} must be known at compile time"
                raise unbounded_at(call, cause, "Make it a constant, or give it with --params.")

    def _affords(self, call: Call) -> bool:
        """What costs too much is left to run time. The rest counts as steps of unrolling."""
        if not self._allowance.grants(call):
            return False
        self._budget.spend(1 + total_elements(call) // _ELEMENTS_PER_STEP, call)
        return True


def _result_type(source: Call, call: Call) -> Type:
    """In a polymorphic function, or over open dimensions, only now are the real types known."""
    assert call.operator is not None
    type_ = source.checked_type
    unchanged = all(old.known_type == new.known_type for old, new in zip(source.args, call.args))
    if not unchanged:
        try:
            type_ = result_type(call.operator, [arg.checked_type for arg in call.args])
        except Error as error:
            raise error_at(call, error.cause, error.remedy) from None
    if has_open_dimension(type_):
        cause = f"memory depends on the data: the result is a {type_}"
        raise error_at(call, cause, "Use an operator whose result has a fixed shape.")
    return type_


def _is_cheap(node: Expr) -> bool:
    """Larger constants are left as they are written, for the graph passes to judge."""
    is_small = total_elements(node) <= SMALL
    return is_small and all(isinstance(child, Constant) for child in node.children())
