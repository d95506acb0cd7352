"""Runs the converters over one subgraph, and tracks the state that it reads and writes.

State is threaded through the graph as values. A scope takes a variable from its parent on first
use: the entry's as a parameter of @main, a loop's as a parameter of the loop, a branch's as it is.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from cgen._base import limits
from cgen._base.dtypes import DTYPES, Array
from cgen._base.errors import Error
from cgen._frontends.control_flow import branch
from cgen._frontends.graph import GraphBuilder, dtype_of, shape_of
from cgen._frontends.tflite.custom import convert_custom, is_built_in
from cgen._frontends.tflite.layer import CONVERTERS, Deferred, TfliteLayer, Value, as_tensor
from cgen._frontends.tflite.model import DAMAGED, Subgraph, TfliteOperation, TfliteTensor
from cgen._frontends.tflite.spectra import convert_parts, moves_complex
from cgen._frontends.tflite.unsigned import flipped, runs_signed, signed
from cgen._ir.ops.checks import require
from cgen._ir.ops.shapes import shape_text
from cgen._ir.relay.expr import Constant, Expr, Var
from cgen._ir.relay.sizes import check_size
from cgen._ir.relay.types import TensorType


@dataclass(frozen=True)
class Variable(Deferred):
    """A piece of state: a variable tensor, or a resource variable by its container and name."""

    name: str
    identity: Hashable
    refusal = "it takes a resource variable where a tensor is needed"


class SubgraphScope:
    def __init__(
        self,
        model: Sequence[Subgraph],
        graph: GraphBuilder,
        parent: SubgraphScope | None,
        is_function: bool,
    ) -> None:
        self.model = model
        self.graph = graph
        self.parent = parent
        self.is_function = is_function
        self.root: SubgraphScope = parent.root if parent else self
        self.depth: int = parent.depth + 1 if parent else 0
        # Each variable that was used: its value on entry, and its value now.
        self.entry_state: dict[Variable, Expr] = {}
        self.state: dict[Variable, Expr] = {}
        # In the root only: the values after a reset.
        self.initial_state: dict[Variable, Array] = {}
        self._values: dict[TfliteTensor, Value] = {}
        self._outputs: Sequence[TfliteTensor] = ()
        # Where a run may end early: the condition for going on, and the state at that point.
        self._exits: list[tuple[Expr, dict[Variable, Expr]]] = []

    def child(self, *, is_function: bool) -> SubgraphScope:
        require(self.depth < limits.NESTING // 4, "subgraphs call each other too deeply")
        return SubgraphScope(self.model, self.graph, self, is_function)

    def subgraph(self, index: int) -> Subgraph:
        require(0 < index < len(self.model), f"there is no subgraph {index}", DAMAGED)
        return self.model[index]

    def run(self, subgraph: Subgraph, arguments: Sequence[Value]) -> list[Value]:
        """The outputs of a subgraph for these inputs."""
        require(len(arguments) == len(subgraph.inputs), "a subgraph gets the wrong inputs", DAMAGED)
        self._values, self._outputs = {}, subgraph.outputs
        self._bind(subgraph.inputs, arguments)
        for operation in subgraph.operations:
            name = operation.outputs[0].name if operation.outputs else operation.kind.lower()
            with self.graph.layer(name, operation.kind):
                self._convert(operation)
        self._skip_after_exits()
        return [self.value(tensor) for tensor in subgraph.outputs]

    def go_on_only_if(self, condition: Expr) -> None:
        """Otherwise the run ends here, and later outputs keep the values that they had."""
        require(self.parent is None, "it can end a run only from the main subgraph")
        self._exits.append((condition, dict(self.state)))

    def _skip_after_exits(self) -> None:
        for condition, state_at_exit in reversed(self._exits):
            before = self.entry_state | state_at_exit
            written = [v for v, value in self.state.items() if value is not before[v]]
            if written:
                then, other = ([state[v] for v in written] for state in (self.state, before))
                self.state.update(zip(written, branch(self.graph, condition, then, other)))

    def _convert(self, operation: TfliteOperation) -> None:
        self.graph.budget.count_operation()
        if is_built_in(operation) and runs_signed(operation):
            self._convert_signed(operation)
            return
        layer = TfliteLayer(self, operation)
        convert = CONVERTERS[operation.kind].convert if is_built_in(operation) else convert_custom
        result = convert_parts(layer) if moves_complex(operation) else convert(layer)
        layer.require_options_read()
        results = result if isinstance(result, Sequence) else [result]
        require(
            len(results) == len(operation.outputs),
            f"it lists {len(operation.outputs)} outputs, but has {len(results)}",
        )
        self._bind(operation.outputs, results)

    def _convert_signed(self, operation: TfliteOperation) -> None:
        inputs = tuple(tensor and signed(tensor) for tensor in operation.inputs)
        outputs = tuple(map(signed, operation.outputs))
        for tensor, copy in zip(operation.inputs, inputs):
            if tensor and copy and copy is not tensor and copy.data is None:
                self._values[copy] = flipped(self.graph, as_tensor(self.value(tensor)), "int8")
        self._convert(replace(operation, inputs=inputs, outputs=outputs))
        for tensor, copy in zip(operation.outputs, outputs):
            if copy is not tensor:
                self._values[tensor] = flipped(self.graph, as_tensor(self.value(copy)), "uint8")

    def _bind(self, tensors: Sequence[TfliteTensor], values: Sequence[Value]) -> None:
        for tensor, value in zip(tensors, values):
            dtype = dtype_of(value) if isinstance(value, Expr) else tensor.dtype
            require(
                tensor.dtype in (dtype, "variant"),
                f"the tensor {tensor.name!r} is {tensor.dtype}, but its value is {dtype}",
            )
            if tensor.is_variable:
                self.write_tensor(tensor, as_tensor(value))
            elif self._exits and tensor in self._outputs:
                kept = as_tensor(value)
                default = partial(reset_value, tensor, shape_of(kept))
                self.write(Variable(tensor.name, tensor), kept, default)
            else:
                self._values[tensor] = value

    def value(self, tensor: TfliteTensor) -> Value:
        if tensor in self._values:
            return self._values[tensor]
        variable = Variable(tensor.name, tensor)
        if tensor.is_variable or variable in self.state:
            return self.read(variable, lambda: reset_value(tensor))
        if tensor.data is None and 0 not in tensor.shape:
            raise Error(f"the tensor {tensor.name!r} is read but never written", remedy=DAMAGED)
        constant = Constant(reset_value(tensor) if tensor.data is None else tensor.data)
        return self._values.setdefault(tensor, constant)

    def read(self, variable: Variable, default: Callable[[], Array]) -> Expr:
        """A variable's value now. It starts as `default()` unless the model initializes it."""
        if variable not in self.state:
            self.entry_state[variable] = self.state[variable] = self._enter(variable, default)
        return self.state[variable]

    def write(self, variable: Variable, value: Expr, default: Callable[[], Array]) -> None:
        old = self.read(variable, default)
        require(
            old.checked_type == value.checked_type,
            f"the variable {variable.name!r} is {dtype_of(old)} {shape_text(shape_of(old))}, "
            f"but gets {dtype_of(value)} {shape_text(shape_of(value))}",
        )
        self.state[variable] = value

    def write_tensor(self, tensor: TfliteTensor, value: Expr) -> None:
        self.write(_variable_of(tensor), value, lambda: reset_value(tensor))

    def _enter(self, variable: Variable, default: Callable[[], Array]) -> Expr:
        if self.parent is not None:
            outer = self.parent.read(variable, default)
            return Var(variable.name, outer.checked_type) if self.is_function else outer
        if variable not in self.initial_state:
            self.initial_state[variable] = default()
            self.graph.budget.count_bytes(self.initial_state[variable].nbytes)
        initial = self.initial_state[variable]
        if not self.is_function:
            return Constant(initial)
        return Var(variable.name, TensorType(initial.shape, initial.dtype.name))


class OwnState:
    """What a layer keeps between runs."""

    def __init__(self, layer: TfliteLayer, what: str, initial: Array) -> None:
        """With an empty `what`, it is the layer's output itself."""
        self._scope, self._initial, output = layer.scope, initial, layer.output
        own = Variable(f"{output.name}_{what}", (output, what))
        self._variable = own if what else Variable(output.name, output)

    @classmethod
    def of_zeros(cls, layer: TfliteLayer, what: str, shape: Sequence[int], dtype: str) -> OwnState:
        check_size(TensorType(tuple(shape), dtype))
        return cls(layer, what, np.zeros(shape, dtype))

    @property
    def value(self) -> Expr:
        return self._scope.read(self._variable, lambda: self._initial)

    @value.setter
    def value(self, value: Expr) -> None:
        self._scope.write(self._variable, value, lambda: self._initial)


def read_state(layer: TfliteLayer, index: int, shape: Sequence[int]) -> Expr:
    """The variable tensor that is a layer's input. Its shape follows the layer's batch."""
    tensor = layer.tensor(index)
    return layer.scope.read(_variable_of(tensor), lambda: reset_value(tensor, shape))


def write_state(layer: TfliteLayer, index: int, value: Expr) -> None:
    layer.scope.write_tensor(layer.tensor(index), value)


def _variable_of(tensor: TfliteTensor) -> Variable:
    require(tensor.is_variable, f"its state {tensor.name!r} is not a variable tensor")
    return Variable(tensor.name, tensor)


def reset_value(tensor: TfliteTensor, shape: Sequence[int] | None = None) -> Array:
    """What TFLite Micro fills state with: the zero point of int8, and otherwise 0."""
    require(tensor.dtype != "complex64", f"{tensor.name!r} is complex, and no RFFT2D gives it")
    require(tensor.dtype in DTYPES, f"the {tensor.dtype} {tensor.name!r} has no value", DAMAGED)
    fill = tensor.zero_point if tensor.dtype == "int8" else 0
    type_ = TensorType(tensor.shape if shape is None else tuple(shape), tensor.dtype)
    check_size(type_)
    return np.full(type_.concrete_shape, fill, tensor.dtype)
