"""What a converter sees of one TFLite operator, and the table of converters."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeVar

from cgen._base.dtypes import DTYPES, is_integer
from cgen._base.errors import Error
from cgen._frontends.budget import require_short_list
from cgen._frontends.graph import dtype_of
from cgen._frontends.tflite.model import DAMAGED, TfliteOperation, TfliteTensor, enum_names
from cgen._ir.ops.checks import require
from cgen._ir.relay.expr import Constant, Expr

if TYPE_CHECKING:
    from cgen._frontends.tflite.scope import SubgraphScope

FLOAT = ("float32",)
QUANTIZED = ("int8", "int16")
FLOAT_OR_INT8 = (*FLOAT, "int8")
FLOAT_OR_QUANTIZED = (*FLOAT, *QUANTIZED)
PLAIN_INTEGERS = ("int32", "int64")
NUMBERS = (*FLOAT_OR_QUANTIZED, *PLAIN_INTEGERS)
ANY = DTYPES


class Deferred:
    """A value that is no Relay tensor, and that only some operators can take."""

    # What to tell the user when any other operator takes it.
    refusal: str


Value = Expr | Deferred


class TfliteLayer:
    """One operation in its scope. An option that no converter reads must have its default."""

    def __init__(self, scope: SubgraphScope, operation: TfliteOperation) -> None:
        self.scope = scope
        self.graph = scope.graph
        self.call = scope.graph.call
        self.operation = operation
        self._read: set[str] = set()
        self._replaced: dict[int, Value] = {}

    @property
    def kind(self) -> str:
        return self.operation.kind

    @property
    def output(self) -> TfliteTensor:
        require(self.operation.outputs, "it has no output", DAMAGED)
        return self.operation.outputs[0]

    def has_input(self, index: int) -> bool:
        return index < len(self.operation.inputs) and self.operation.inputs[index] is not None

    def tensor(self, index: int) -> TfliteTensor:
        """What the file says about an input. Its stored shape may be out of date."""
        tensor = self.operation.inputs[index] if index < len(self.operation.inputs) else None
        if tensor is None:
            raise Error(f"input {index} is missing", remedy=DAMAGED)
        return tensor

    def value(self, index: int) -> Value:
        return self._replaced.get(index) or self.scope.value(self.tensor(index))

    def replace_value(self, index: int, value: Value) -> None:
        """Converters see this in place of an input."""
        self._replaced[index] = value

    def values(self) -> list[Value]:
        return [self.value(index) for index in range(len(self.operation.inputs))]

    def input(self, index: int) -> Expr:
        return as_tensor(self.value(index))

    def inputs(self) -> list[Expr]:
        require(self.operation.inputs, "it has no input", DAMAGED)
        return [as_tensor(value) for value in self.values()]

    def ints(self, index: int, what: str, count: int | None = None) -> tuple[int, ...]:
        """An input that has to be known at compile time, such as a shape, flattened."""
        value = self.input(index)
        if not isinstance(value, Constant):
            raise Error(
                f"its {what} is computed at run time",
                remedy="Convert the model with fixed shapes and a constant here.",
            )
        require(is_integer(dtype_of(value)), f"its {what} is {dtype_of(value)}, not an integer")
        size = value.array.size
        require_short_list(size, what)
        require(count in (None, size), f"its {what} has {size} numbers, not {count}")
        return tuple(value.array.ravel().tolist())

    def option(self, name: str) -> Any:
        """An option by its accessor's name. Without an options table all are 0, as in TFLite."""
        self._read.add(name)
        return self.operation.options.get(name, 0)

    def choice(self, name: str, enum: type) -> str:
        """The name of the value of an enumerated option."""
        value = self.option(name)
        return enum_names(enum).get(value, str(value))

    def ignore(self, *names: str) -> None:
        """Accept options that cannot change the result."""
        self._read.update(names)

    def require_options_read(self) -> None:
        for name, value in self.operation.options.items():
            is_default = value == self.operation.default_options.get(name)
            require(is_default or name in self._read, f"the option {name} is not supported")


def as_tensor(value: Value) -> Expr:
    if isinstance(value, Deferred):
        raise Error(value.refusal)
    return value


Convert = Callable[[TfliteLayer], Value | Sequence[Value]]
Function = TypeVar("Function", bound=Convert)


@dataclass(frozen=True)
class Converter:
    convert: Convert
    # The element types that it takes for the input at position `data`; None for no such input.
    dtypes: tuple[str, ...] | None
    data: int


CONVERTERS: dict[str, Converter] = {}


def converts(
    *kinds: str, dtypes: tuple[str, ...] | None, data: int = 0
) -> Callable[[Function], Function]:
    """Register the decorated function for these builtin operators."""

    def register(convert: Function) -> Function:
        for kind in kinds:
            assert kind not in CONVERTERS, f"{kind} has two converters"
            CONVERTERS[kind] = Converter(convert, dtypes, data)
        return convert

    return register
