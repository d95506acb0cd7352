"""The interpreter and its values."""

from cgen._ir.interpreter.executor import Executor, Interpreter
from cgen._ir.interpreter.values import (
    Closure,
    ConstructorValue,
    RefValue,
    TensorValue,
    TupleValue,
    Value,
)

__all__ = [
    "Closure",
    "ConstructorValue",
    "Executor",
    "Interpreter",
    "RefValue",
    "TensorValue",
    "TupleValue",
    "Value",
]
