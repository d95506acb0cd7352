"""RNN, GRU and LSTM, each direction as a loop over the time steps."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from cgen._frontends.control_flow import counted_loop
from cgen._frontends.graph import dtype_of, shape_of
from cgen._frontends.onnx.dynamic_quantization import scaled_product
from cgen._frontends.onnx.layer import OnnxLayer, converts
from cgen._frontends.onnx.model import MS, standard_schema
from cgen._frontends.onnx.quantization import dynamically_quantized
from cgen._frontends.onnx.tensors import DAMAGED
from cgen._ir.ops.checks import (
    require,
    require_choice,
    require_positive,
    require_rank,
    require_shape,
)
from cgen._ir.ops.shapes import inserted
from cgen._ir.relay.expr import Expr

DATA, INPUT_WEIGHTS, RECURRENT_WEIGHTS, BIAS, LENGTHS, HIDDEN, CELL, PEEPHOLES = range(8)

Activation = Callable[[Expr], Expr]

# Each activation, with the defaults of the parameters that it takes.
_ACTIVATIONS: dict[str, dict[str, float]] = {
    **{name: {} for name in ("Relu", "Sigmoid", "Softplus", "Softsign", "Tanh")},
    "Affine": {"alpha": 1.0, "beta": 0.0},
    "Elu": {"alpha": 1.0},
    "HardSigmoid": {"alpha": 0.2, "beta": 0.5},
    "LeakyRelu": {"alpha": 0.01},
    "ScaledTanh": {"alpha": 1.0, "beta": 1.0},
    "ThresholdedRelu": {"alpha": 1.0},
}


def _activate(layer: OnnxLayer, name: str, given: dict[str, float], x: Expr) -> Expr:
    call = layer.call
    if name == "Affine":
        return call("add", call("multiply", x, given["alpha"]), given["beta"])
    if name == "ScaledTanh":
        return call("multiply", call("tanh", call("multiply", x, given["beta"])), given["alpha"])
    return layer.emit(name, x, **given)


def _activations(layer: OnnxLayer, defaults: tuple[str, ...]) -> list[Activation]:
    spellings = {name.lower(): name for name in _ACTIVATIONS}
    names = layer.attribute("activations", defaults)
    require(len(names) >= len(defaults), f"it needs {len(defaults)} activations", DAMAGED)
    parameters = {key: iter(layer.attribute(f"activation_{key}", ())) for key in ("alpha", "beta")}
    functions: list[Activation] = []
    for name in (spellings.get(each.lower(), each) for each in names):
        require_choice(name, _ACTIVATIONS, "an activation")
        given = {key: next(parameters[key], value) for key, value in _ACTIVATIONS[name].items()}
        functions.append(partial(_activate, layer, name, given))
    return functions


class _Cell:
    """One direction of a plain RNN. The state starts with the hidden one."""

    gates = 1
    default_activations: tuple[str, ...] = ("Tanh",)
    state_inputs: tuple[int, ...] = (HIDDEN,)

    def __init__(self, layer: OnnxLayer, direction: int, activations: Sequence[Activation]) -> None:
        self.layer, self.graph, self.call = layer, layer.graph, layer.call
        self.direction = direction
        self.activations = activations
        self.units = self.units_of(layer)

    @classmethod
    def units_of(cls, layer: OnnxLayer) -> int:
        return shape_of(layer.input(RECURRENT_WEIGHTS))[2]

    @classmethod
    def weight_shape(cls, units: int, depth: int) -> tuple[int, int]:
        return cls.gates * units, depth

    def own(self, index: int) -> Expr:
        """This direction's part of an input."""
        whole = self.layer.input(index)
        part = self.graph.slice_axis(whole, 0, range(self.direction, self.direction + 1))
        return self.graph.reshape(part, shape_of(whole)[1:])

    def biases(self) -> Sequence[Expr | None]:
        """That of the input, and that of the hidden state."""
        if not self.layer.has_input(BIAS):
            return None, None
        return self.graph.split(self.own(BIAS), [self.gates * self.units] * 2, 0)

    def sequence(self, data: Expr) -> Expr:
        """What the steps take their rows from."""
        return data

    def dense(self, data: Expr, weights: Expr, bias: Expr | None) -> Expr:
        product = self.call("nn.dense", data, weights, units=shape_of(weights)[0])
        return product if bias is None else self.call("nn.bias_add", product, bias, axis=1)

    def joint_bias(self) -> Expr | None:
        first, second = self.biases()
        return first and second and self.call("add", first, second)

    def sums(self, row: Expr, hidden: Expr) -> Expr:
        from_row = self.dense(row, self.own(INPUT_WEIGHTS), self.joint_bias())
        return self.call("add", from_row, self.dense(hidden, self.own(RECURRENT_WEIGHTS), None))

    def gate(self, activation: int, sums: Expr) -> Expr:
        bound = self.layer.attribute("clip")
        clipped = sums if bound is None else self.graph.clip(sums, -bound, bound)
        return self.activations[activation](clipped)

    def step(self, row: Expr, state: Sequence[Expr]) -> list[Expr]:
        return [self.gate(0, self.sums(row, state[0]))]


class _Gru(_Cell):
    gates = 3
    default_activations = ("Sigmoid", "Tanh")

    def step(self, row: Expr, state: Sequence[Expr]) -> list[Expr]:
        call, (hidden,), weights = self.call, state, self.own(RECURRENT_WEIGHTS)
        split = partial(self.graph.split, sizes=(2 * self.units, self.units))
        is_reset_late = self.layer.flag("linear_before_reset")
        row_bias, hidden_bias = self.biases() if is_reset_late else (self.joint_bias(), None)
        row_gates, row_new = split(self.dense(row, self.own(INPUT_WEIGHTS), row_bias), axis=1)
        if is_reset_late:
            hidden_gates, hidden_new = split(self.dense(hidden, weights, hidden_bias), axis=1)
        else:
            gate_weights, new_weights = split(weights, axis=0)
            hidden_gates = self.dense(hidden, gate_weights, None)
        gates = self.gate(0, call("add", row_gates, hidden_gates))
        update, reset = self.graph.split(gates, [self.units] * 2, 1)
        if is_reset_late:
            recalled = call("multiply", reset, hidden_new)
        else:
            recalled = self.dense(call("multiply", reset, hidden), new_weights, None)
        new = self.gate(1, call("add", row_new, recalled))
        return [call("add", new, call("multiply", update, call("subtract", hidden, new)))]


class _Lstm(_Cell):
    gates = 4
    default_activations = ("Sigmoid", "Tanh", "Tanh")
    state_inputs = (HIDDEN, CELL)

    def step(self, row: Expr, state: Sequence[Expr]) -> list[Expr]:
        call, (hidden, cell) = self.call, state
        sums = self.graph.split(self.sums(row, hidden), [self.units] * 4, 1)

        def gate(position: int, seen: Expr) -> Expr:
            if not self.layer.has_input(PEEPHOLES):
                return self.gate(0, sums[position])
            peephole = self.graph.split(self.own(PEEPHOLES), [self.units] * 3, 0)[position]
            return self.gate(0, call("add", sums[position], call("multiply", seen, peephole)))

        update = gate(0, cell)
        forget = call("subtract", 1, update) if self.layer.flag("input_forget") else gate(2, cell)
        added = call("multiply", update, self.gate(1, sums[3]))
        cell = call("add", call("multiply", forget, cell), added)
        return [call("multiply", gate(1, cell), self.activations[2](cell)), cell]


class _DynamicLstm(_Lstm):
    """Its weights are transposed bytes. The whole sequence shares one scale, as in ONNX Runtime."""

    @classmethod
    def units_of(cls, layer: OnnxLayer) -> int:
        return shape_of(layer.input(RECURRENT_WEIGHTS))[1]

    @classmethod
    def weight_shape(cls, units: int, depth: int) -> tuple[int, int]:
        return depth, cls.gates * units

    def _product(self, data: Expr, weights: int, scale: int) -> Expr:
        matrix = [self.own(index) for index in (weights, scale, scale + 1)]
        return scaled_product(self.layer, dynamically_quantized(self.layer, data), matrix)

    def sequence(self, data: Expr) -> Expr:
        product, bias = self._product(data, INPUT_WEIGHTS, scale=8), self.joint_bias()
        return product if bias is None else self.call("add", product, bias)

    def sums(self, row: Expr, hidden: Expr) -> Expr:
        return self.call("add", row, self._product(hidden, RECURRENT_WEIGHTS, scale=10))


_CELLS = {"RNN": _Cell, "GRU": _Gru, "LSTM": _Lstm, MS + "DynamicQuantizeLSTM": _DynamicLstm}


@converts(*_CELLS)
def _recurrent(layer: OnnxLayer) -> list[Expr]:
    graph, kind = layer.graph, _CELLS[layer.kind]
    if layer.schema is None:
        standard_schema("LSTM", 13).check(layer.attributes, inputs=3, outputs=1)
    order = layer.choice("direction", ("forward", "reverse", "bidirectional"), "forward")
    backwards = (False, True) if order == "bidirectional" else (order == "reverse",)
    # With the batch first, the first two axes of the data and of each state are swapped.
    swap = (1, 0, 2) if layer.flag("layout") else (0, 1, 2)
    given = [DATA, *filter(layer.has_input, kind.state_inputs)]
    for index in (INPUT_WEIGHTS, RECURRENT_WEIGHTS, *given):
        require_rank(layer.input(index).tensor_type, 3, f"input {index}")
    layer = layer.with_inputs({i: graph.transpose(layer.input(i), swap) for i in given})
    _check_shapes(layer, kind, len(backwards))
    activations = _activations(layer, kind.default_activations * len(backwards))
    each = len(kind.default_activations)
    runs = [
        _run(kind(layer, direction, activations[direction * each :]), is_backwards)
        for direction, is_backwards in enumerate(backwards)
    ]
    outputs, *states = zip(*runs)
    whole = _stacked(layer, outputs, 1)
    whole = graph.transpose(whole, (2, 0, 1, 3)) if swap[0] and layer.wants(0) else whole
    return [whole, *(graph.transpose(_stacked(layer, state, 0), swap) for state in states)]


def _stacked(layer: OnnxLayer, parts: Sequence[Expr], axis: int) -> Expr:
    shape = inserted(shape_of(parts[0]), axis, 1)
    return layer.graph.concatenate([layer.graph.reshape(part, shape) for part in parts], axis)


def _check_shapes(layer: OnnxLayer, kind: type[_Cell], directions: int) -> None:
    steps, batch, depth = shape_of(layer.input(DATA))
    units = kind.units_of(layer)
    require_positive((steps, batch, depth, units), "each dimension")
    require(layer.attribute("hidden_size", units) == units, "hidden_size is wrong", DAMAGED)
    shapes = {
        INPUT_WEIGHTS: (directions, *kind.weight_shape(units, depth)),
        RECURRENT_WEIGHTS: (directions, *kind.weight_shape(units, units)),
        BIAS: (directions, 2 * kind.gates * units),
        LENGTHS: (batch,),
        HIDDEN: (directions, batch, units),
        CELL: (directions, batch, units),
        PEEPHOLES: (directions, 3 * units),
    }
    for index in filter(layer.has_input, shapes):
        require_shape(layer.input(index).tensor_type, shapes[index], f"input {index}")


def _run(cell: _Cell, backwards: bool) -> list[Expr]:
    """The hidden state after each step, if it is wanted, and then the last state."""
    layer, graph, call = cell.layer, cell.graph, cell.call
    steps, batch, _ = shape_of(layer.input(DATA))
    sequence = cell.sequence(layer.input(DATA))
    zeros = call("zeros", shape=(batch, cell.units), dtype=dtype_of(sequence))
    initial = [cell.own(i) if layer.has_input(i) else zeros for i in cell.state_inputs]
    is_ragged = layer.has_input(LENGTHS) and not (
        layer.is_known(LENGTHS) and np.all(layer.constant(LENGTHS, "lengths") == steps)
    )

    def step(number: Expr, before: Sequence[Expr]) -> tuple[list[Expr], list[Expr]]:
        after = cell.step(graph.row(sequence, number), before)
        output = after[0]
        if is_ragged:
            is_active = call("less", number, graph.reshape(layer.input(LENGTHS), (batch, 1)))
            output = call("where", is_active, output, 0)
            after = [call("where", is_active, new, old) for new, old in zip(after, before)]
        return after, [output] if layer.wants(0) else []

    last, outputs = counted_loop(graph, steps, initial, step, backwards)
    if is_ragged:  # as in ONNX Runtime, an empty sequence does not pass its initial state on
        is_filled = call("greater", graph.reshape(layer.input(LENGTHS), (batch, 1)), 0)
        last = [call("where", is_filled, state, 0) for state in last]
    return [outputs[0] if outputs else zeros, *last]
