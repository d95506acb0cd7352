"""Runs calls of operators through their numpy references, and holds them to their type rules."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from cgen._base.errors import Error
from cgen._ir.interpreter.memory import LiveTensors
from cgen._ir.interpreter.values import TensorValue, TupleValue, Value
from cgen._ir.ops.checks import require_products
from cgen._ir.relay.expr import Call, Var, error_at
from cgen._ir.relay.inference.operators import result_type
from cgen._ir.relay.sizes import check_size, products, total_bytes
from cgen._ir.relay.types import TensorType, TupleType, Type, has_open_dimension


class OperatorRunner:
    def __init__(self) -> None:
        self._memory = LiveTensors()
        # For each call, the shapes of the arguments that it last had, and its result's type then.
        self._checked: dict[Call, tuple[Any, Type]] = {}

    def run(self, call: Call, args: Sequence[Value]) -> Value:
        operands = [_unwrap(arg) for arg in args]
        shapes = [_shape(operand) for operand in operands]
        try:
            checked = self._checked.get(call)
            if checked is None or checked[0] != shapes:
                checked = self._checked[call] = shapes, _affordable_result(call, args)
                # A reference may take several times its result while it works.
                self._memory.require_room(total_bytes(checked[1]))
            return self._wrap(self.compute(call, operands), checked[1], call)
        except Error as error:
            raise error_at(call, error.cause, error.remedy) from None

    def compute(self, call: Call, operands: Sequence[Any]) -> Any:
        """A subclass may watch the values here, or put in others."""
        assert call.operator is not None
        return call.operator.reference(*operands)

    def _wrap(self, result: Any, type_: Type, call: Call) -> Value:
        if isinstance(type_, TupleType):
            pairs = zip(result, type_.fields, strict=True)
            return TupleValue(*(self._wrap(field, wanted, call) for field, wanted in pairs))
        value = self._memory.hold(np.asarray(result))
        assert isinstance(type_, TensorType) and type_.admits(value.shape, value.dtype), (
            f"the reference of {call.op} gave a {type_of(value)} instead of a {type_}"
        )
        return value


def _affordable_result(call: Call, args: Sequence[Value]) -> Type:
    """The type of the result for these arguments. Raises `Error` if it would cost too much."""
    assert call.operator is not None
    types = [type_of(arg) for arg in args]
    if not all(map(_is_exactly, types, (arg.checked_type for arg in call.args))):
        # Where dimensions were open, the type rule has yet to see the real ones.
        result = result_type(call.operator, types)
        call = Call(call.op, [Var("", type_) for type_ in types], call.operator)
        call.known_type = result
    check_size(call.checked_type)
    require_products(products(call))
    return call.checked_type


def _is_exactly(actual: Type, declared: Type) -> bool:
    return not has_open_dimension(declared) and actual == declared


def type_of(value: Value) -> Type:
    """The type of a tensor or of nested tuples."""
    if isinstance(value, TupleValue):
        return TupleType(map(type_of, value.fields))
    if not isinstance(value, TensorValue):
        raise Error(f"a {type(value).__name__} does not tell its type", remedy="Add an annotation.")
    return TensorType(value.shape, value.dtype)


def _unwrap(value: Value) -> Any:
    if isinstance(value, TupleValue):
        return tuple(map(_unwrap, value.fields))
    assert isinstance(value, TensorValue)
    return value.array


def _shape(operand: Any) -> Any:
    return list(map(_shape, operand)) if isinstance(operand, tuple) else operand.shape
