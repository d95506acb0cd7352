"""What a converter sees of one ONNX node, and the table of converters."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeVar

from onnx import NodeProto

from cgen._base.dtypes import Array, is_integer
from cgen._base.errors import Error
from cgen._frontends.budget import require_short_list
from cgen._frontends.graph import dtype_of, shape_of
from cgen._frontends.onnx.counted import Counted, Sizes
from cgen._frontends.onnx.model import Attributes, Schema, attribute_value, kind_of
from cgen._frontends.onnx.tensors import DAMAGED, Packed
from cgen._ir.ops.checks import require
from cgen._ir.ops.shapes import normalize_axis
from cgen._ir.relay.expr import Expr

if TYPE_CHECKING:
    from cgen._frontends.onnx.scope import Scope


@dataclass(frozen=True, eq=False)
class Items:
    """An ONNX sequence. Its length is known, so it exists only while importing."""

    tensors: tuple[Expr, ...]


Value = Expr | Items | Packed | Counted | Sizes


class NotFixedError(Error):
    """Something that decides a shape is not known at compile time."""


def as_tensor(value: Value | None, what: str = "its input") -> Expr:
    if isinstance(value, Expr):
        return value
    if isinstance(value, Counted | Sizes):
        raise Error(f"{what} depends on the length of a selection, which cannot be used here")
    if isinstance(value, Packed):
        raise Error("only DequantizeLinear can take integers of under 8 bits")
    raise Error(f"{what} is {'missing' if value is None else 'a sequence, not a tensor'}")


class OnnxLayer:
    """One node with its inputs. An attribute that no converter reads must have its default."""

    def __init__(
        self,
        scope: Scope,
        node: NodeProto,
        values: Sequence[Value | None],
        attributes: Attributes,
        schema: Schema | None,
    ) -> None:
        self.scope = scope
        self.graph = scope.context.graph
        self.tensors = scope.context.tensors
        self.budget = self.graph.budget
        self.call = self.graph.call
        self.node = node
        self.kind = kind_of(node)
        self.values = list(values)
        self.attributes = attributes
        self.schema = schema
        self.version = schema.version if schema else 1
        self._read: set[str] = set()

    def with_inputs(self, replacements: Mapping[int, Expr]) -> OnnxLayer:
        other = copy.copy(self)
        count = max(len(self.values), max(replacements, default=0) + 1)
        other.values = [replacements.get(index, self.value(index)) for index in range(count)]
        return other

    def convert(self) -> list[Value]:
        results = CONVERTERS[self.kind](self)
        return list(results) if isinstance(results, Sequence) else [results]

    def emit(self, kind: str, *inputs: Value | None, **attributes: Any) -> Expr:
        """The result of a standard operator, as part of this layer."""
        return as_tensor(self.scope.emit(kind, inputs, attributes))

    # Inputs and outputs

    def has_input(self, index: int) -> bool:
        return self.value(index) is not None

    def value(self, index: int) -> Value | None:
        return self.values[index] if index < len(self.values) else None

    def input(self, index: int) -> Expr:
        return as_tensor(self.value(index), f"input {index}")

    def optional(self, index: int) -> Expr | None:
        return self.input(index) if self.has_input(index) else None

    def inputs(self) -> list[Expr]:
        return [self.input(index) for index in range(len(self.values))]

    def is_known(self, index: int) -> bool:
        """Whether an input is left out or depends on constants alone."""
        return not self.has_input(index) or self.graph.is_known(self.input(index))

    def constant(self, index: int, what: str) -> Array:
        if not self.graph.is_known(self.input(index)):
            raise NotFixedError(
                f"its {what} must be a constant, but is computed at run time",
                remedy="Export the model with fixed shapes and a constant here.",
            )
        array = self.graph.evaluate(self.input(index))
        self.budget.count_bytes(array.nbytes)  # most callers make a copy
        return array

    def ints(self, index: int, what: str) -> tuple[int, ...]:
        require(is_integer(dtype_of(self.input(index))), f"its {what} must be integers")
        return self.numbers(index, what)

    def numbers(self, index: int, what: str) -> tuple[Any, ...]:
        require_short_list(math.prod(shape_of(self.input(index))), what)
        return tuple(self.constant(index, what).ravel().tolist())

    def number(self, index: int, what: str) -> Any:
        array = self.constant(index, what)
        require(array.size == 1, f"its {what} must be one number, not {array.size}", DAMAGED)
        return array.item()

    def wants(self, index: int) -> bool:
        """Whether anything reads this output."""
        outputs = self.node.output
        return index < len(outputs) and outputs[index] in self.scope.used_names

    # Attributes

    def attribute(self, name: str, default: Any = None) -> Any:
        """The given value, else the schema's default, else `default`."""
        self._read.add(name)
        found = self.attributes.get(name, self.schema.defaults.get(name) if self.schema else None)
        return default if found is None else attribute_value(found, self.tensors)

    def choice(self, name: str, choices: Collection[Any], default: Any = None) -> Any:
        value = self.attribute(name, default)
        is_valid = isinstance(value, int | str) and value in choices
        require(is_valid, f"the attribute {name} cannot be {value!r}")
        return value

    def flag(self, name: str) -> bool:
        return bool(self.choice(name, (0, 1), 0))

    def axis(self, name: str = "axis") -> int:
        """An attribute that is an axis of the first input, counted from the front."""
        return normalize_axis(self.attribute(name), len(shape_of(self.input(0))), name)

    def listed(self, name: str, index: int) -> tuple[int, ...] | None:
        """Integers that old opsets keep in an attribute, and newer ones in an input."""
        return self.ints(index, name) if self.has_input(index) else self.attribute(name)

    def ignore(self, *names: str) -> None:
        """Accept attributes that cannot change the result."""
        self._read.update(names)

    def unread_attributes(self) -> dict[str, Any]:
        """Their values, to pass on to an operator that checks them."""
        return {name: self.attribute(name) for name in self.attributes if name not in self._read}

    def require_attributes_read(self) -> None:
        defaults = self.schema.defaults if self.schema else {}
        for name, value in self.unread_attributes().items():
            is_default = name in defaults and value == attribute_value(defaults[name], self.tensors)
            require(is_default, f"the attribute {name} is not supported")


Convert = Callable[[OnnxLayer], Value | Sequence[Value]]
Function = TypeVar("Function", bound=Convert)

CONVERTERS: dict[str, Convert] = {}


def converts(*kinds: str) -> Callable[[Function], Function]:
    """Register the decorated function for these operators."""

    def register(convert: Function) -> Function:
        for kind in kinds:
            assert kind not in CONVERTERS, f"{kind} has two converters"
            CONVERTERS[kind] = convert
        return convert

    return register
