"""What Relay programs compute with. Only a reference ever changes."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

from cgen._base.dtypes import Array
from cgen._ir.relay.adt import Constructor
from cgen._ir.relay.expr import Constant, Function, const
from cgen._ir.relay.ndarray import NDArray

if TYPE_CHECKING:
    from cgen._ir.interpreter.session import Frame


class Value:
    @staticmethod
    def from_scalar(value: Any, dtype: str | None = None) -> TensorValue:
        return TensorValue(const(value, dtype).array)


class TensorValue(NDArray, Value):
    pass


class TupleValue(Value):
    tag = 0

    def __init__(self, *fields: Any) -> None:
        self.fields = tuple(map(to_value, fields))

    def __getitem__(self, index: int) -> Value:
        return self.fields[index]

    def __iter__(self) -> Iterator[Value]:
        return iter(self.fields)

    def __len__(self) -> int:
        return len(self.fields)

    def __str__(self) -> str:
        return f"({','.join(map(str, self.fields))})"

    def __repr__(self) -> str:
        return f"({','.join(map(repr, self.fields))})"


class RefValue(Value):
    def __init__(self, value: Any) -> None:
        self.value = to_value(value)


class ConstructorValue(Value):
    def __init__(self, tag: int, fields: Iterable[Any], constructor: Constructor) -> None:
        self.tag = tag
        self.fields = tuple(map(to_value, fields))
        self.constructor = constructor


class Closure(Value):
    """A function, with the frame in which it was made; or a constructor that awaits its fields."""

    def __init__(self, func: Function | Constructor, frame: Frame) -> None:
        self.func = func
        self.frame = frame


def to_value(given: Any) -> Value:
    """Python's numbers take the types that `const` gives them, and arrays keep their own."""
    if isinstance(given, Value):
        return given
    if isinstance(given, tuple):
        return TupleValue(*given)
    if isinstance(given, Constant | NDArray):
        return TensorValue(given.array)
    return TensorValue(given if hasattr(given, "dtype") else const(given).array)


def arrays_in(value: Value) -> Iterator[Array]:
    """The tensors of a tensor or of nested tuples, depth first."""
    if isinstance(value, TupleValue):
        for field in value.fields:
            yield from arrays_in(field)
    else:
        assert isinstance(value, TensorValue), value
        yield value.array
