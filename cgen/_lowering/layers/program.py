"""A model as statements over tensors of fixed size.

A tensor that a `Layer` writes has no other writer. Values that differ by branch or by round of a
loop, the state included, are tensors that only `Assign` writes.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar

from cgen._base.dtypes import Array, Shape, item_bytes
from cgen._ir.relay.expr import Function
from cgen._ir.relay.signature import Signature
from cgen._lowering.layers.forms import Form


@dataclass(frozen=True, eq=False)
class Tensor:
    name: str
    shape: Shape
    dtype: str
    # The value, if it is known at compile time. Such a tensor lives in flash.
    constant: Array | None = None

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * item_bytes(self.dtype)


@dataclass(frozen=True, eq=False)
class Layer:
    """Computes `function`, which is typed and holds only operators, tuples and constants.

    It has one tensor parameter for each input. Its result, flattened, gives the outputs.
    """

    name: str
    function: Function
    inputs: tuple[Tensor, ...]
    outputs: tuple[Tensor, ...]
    # If tuned kernels know the layer: what it computes for each item of the batch, and the form's
    # operands in order. Unlike the inputs, these may be constant or repeat.
    form: Form | None = None
    operands: tuple[Tensor, ...] = ()
    batch: int = 1


@dataclass(frozen=True, eq=False)
class Assign:
    """Copies each source to its destination, all at once, so two tensors can swap."""

    destinations: tuple[Tensor, ...]
    sources: tuple[Tensor, ...]


@dataclass(frozen=True, eq=False)
class Branch:
    condition: Tensor
    then: Block
    otherwise: Block


@dataclass(frozen=True, eq=False)
class Loop:
    """Repeats its body until a `Break` is reached."""

    body: Block


@dataclass(frozen=True, eq=False)
class Break:
    """Leaves the innermost loop."""


@dataclass(frozen=True, eq=False)
class Fail:
    """Ends the run with an error, because no clause of a `match?` fits."""


Statement = Layer | Assign | Branch | Loop | Break | Fail
Block = tuple[Statement, ...]
Simple = TypeVar("Simple", Layer, Assign)


@dataclass(frozen=True)
class Program:
    signature: Signature
    inputs: tuple[Tensor, ...]
    # An output may be an input or a constant, and may appear twice. It is never a state tensor.
    outputs: tuple[Tensor, ...]
    # One for each of the signature's initial values. The body assigns the next state.
    state: tuple[Tensor, ...]
    body: Block
    # The layer of the body that stands for the caller, if that gives input 0 row by row.
    arrival: Layer | None = None

    @property
    def given(self) -> tuple[Tensor, ...]:
        """What is there before the first statement."""
        return self.inputs[bool(self.arrival) :] + self.state


def statements(block: Block) -> Iterator[Statement]:
    """Every statement in the order of the text, nested ones included."""
    for statement in block:
        yield statement
        if isinstance(statement, Branch):
            yield from statements(statement.then + statement.otherwise)
        elif isinstance(statement, Loop):
            yield from statements(statement.body)


def reads(statement: Statement) -> tuple[Tensor, ...]:
    """The tensors that the statement itself reads, those of nested statements apart."""
    if isinstance(statement, Layer):
        return statement.inputs
    if isinstance(statement, Assign):
        return statement.sources
    return (statement.condition,) if isinstance(statement, Branch) else ()


def writes(statement: Statement) -> tuple[Tensor, ...]:
    if isinstance(statement, Layer):
        return statement.outputs
    return statement.destinations if isinstance(statement, Assign) else ()


def map_statements(
    block: Block, kind: type[Simple], replace: Callable[[Simple], Sequence[Statement]]
) -> Block:
    """The block with each statement of a kind, at any depth, replaced in the order of the text."""
    result: list[Statement] = []
    for statement in block:
        if isinstance(statement, kind):
            result += replace(statement)
        elif isinstance(statement, Branch):
            then = map_statements(statement.then, kind, replace)
            otherwise = map_statements(statement.otherwise, kind, replace)
            result.append(Branch(statement.condition, then, otherwise))
        elif isinstance(statement, Loop):
            result.append(Loop(map_statements(statement.body, kind, replace)))
        else:
            result.append(statement)
    return tuple(result)
