"""The sequence LSTM, as a loop over its time steps. The four gates share each matrix product."""

from __future__ import annotations

import abc
import dataclasses
import math

import numpy as np
import tflite

from cgen._base.dtypes import Array
from cgen._frontends.control_flow import loop
from cgen._frontends.graph import dtype_of, shape_of
from cgen._frontends.tflite.layer import FLOAT_OR_QUANTIZED, TfliteLayer, converts
from cgen._frontends.tflite.linear import TfliteWeights, weights_at
from cgen._frontends.tflite.quantization import along_axis, factor, stored_as, whole_range
from cgen._frontends.tflite.scope import read_state, write_state
from cgen._ir.ops.checks import require, require_positive, require_rank, require_shape
from cgen._ir.ops.shapes import replaced
from cgen._ir.relay.expr import Constant, Expr, Var

# Positions among the inputs. Each range holds the input, forget, cell and output gates.
INPUT_WEIGHTS, RECURRENT_WEIGHTS, BIASES = range(1, 5), range(5, 9), range(12, 16)
DATA, HIDDEN, CELL = 0, 18, 19
VARIANTS = {"peepholes": range(9, 12), "a projection": (16, 17), "layer norm": range(20, 24)}
# The scales of an integer gate before and after its activation.
GATE_INPUT_SCALE, GATE_SCALE = 2.0**-12, 2.0**-15


class _LstmCell(abc.ABC):
    """One time step. A `source` or `result` is the input whose scale applies; None for a gate."""

    def __init__(self, layer: TfliteLayer) -> None:
        self.layer = layer
        self.units = weights_at(layer, INPUT_WEIGHTS[0], rank=2).filters
        self.clip = float(layer.option("CellClip"))

    def step(self, data: Expr, hidden: Expr, cell: Expr) -> tuple[Expr, Expr]:
        graph = self.layer.graph
        bias = graph.concatenate([self.layer.input(index) for index in BIASES], 0)
        sums = self.add(
            self.project(data, DATA, self.stacked(INPUT_WEIGHTS), bias),
            self.project(hidden, HIDDEN, self.stacked(RECURRENT_WEIGHTS), None),
        )
        update, forget, candidate, output = graph.split(sums, [self.units] * 4, axis=1)
        kept = self.multiply(self.sigmoid(forget), cell, CELL, CELL)
        added = self.multiply(self.sigmoid(update), self.tanh(candidate, None), None, CELL)
        cell = self.add(kept, added)
        if self.clip > 0:
            cell = graph.clip(cell, -self.cell_bound(), self.cell_bound())
        return self.multiply(self.sigmoid(output), self.tanh(cell, CELL), None, HIDDEN), cell

    def stacked(self, positions: range) -> TfliteWeights:
        """The gates' matrices as one, with a scale for each row if they are quantized."""
        gates = [weights_at(self.layer, index, rank=2) for index in positions]
        for gate in gates:
            require_shape(gate.value.tensor_type, shape_of(gates[0].value), "each gate's weights")
            require(not gate.tensor.zero_points.any(), "its weights have a zero point")
        tensor = gates[0].tensor
        if tensor.is_quantized:
            tensor = dataclasses.replace(tensor, scales=np.hstack(list(map(_row_scales, gates))))
        return TfliteWeights(
            tensor, self.layer.graph.concatenate([gate.value for gate in gates], 0)
        )

    @abc.abstractmethod
    def project(
        self, value: Expr, source: int, weights: TfliteWeights, bias: Expr | None
    ) -> Expr: ...

    @abc.abstractmethod
    def add(self, first: Expr, second: Expr) -> Expr: ...

    @abc.abstractmethod
    def multiply(self, gate: Expr, value: Expr, source: int | None, result: int) -> Expr: ...

    @abc.abstractmethod
    def sigmoid(self, value: Expr) -> Expr: ...

    @abc.abstractmethod
    def tanh(self, value: Expr, source: int | None) -> Expr: ...

    @abc.abstractmethod
    def cell_bound(self) -> float: ...


def _row_scales(gate: TfliteWeights) -> Array:
    scales = along_axis(gate.tensor, gate.tensor.scales, gate.value, 0)
    return np.broadcast_to(scales.ravel(), gate.filters)


class _FloatCell(_LstmCell):
    def project(self, value: Expr, source: int, weights: TfliteWeights, bias: Expr | None) -> Expr:
        call = self.layer.call
        product = call("nn.dense", value, weights.real(self.layer), units=weights.filters)
        return product if bias is None else call("nn.bias_add", product, bias, axis=1)

    def add(self, first: Expr, second: Expr) -> Expr:
        return self.layer.call("add", first, second)

    def multiply(self, gate: Expr, value: Expr, source: int | None, result: int) -> Expr:
        return self.layer.call("multiply", gate, value)

    def sigmoid(self, value: Expr) -> Expr:
        return self.layer.call("sigmoid", value)

    def tanh(self, value: Expr, source: int | None) -> Expr:
        return self.layer.call("tanh", value)

    def cell_bound(self) -> float:
        return self.clip


class _IntegerCell(_LstmCell):
    """The gates and the cell are int16."""

    def project(self, value: Expr, source: int, weights: TfliteWeights, bias: Expr | None) -> Expr:
        tensor = self.layer.tensor(source)
        is_wide = tensor.dtype == "int16"
        no_bias = np.zeros(weights.filters, np.int64 if is_wide else np.int32)
        return self.layer.call(
            "integer.dense",
            value,
            weights.integers(self.layer),
            no_bias if bias is None else bias,
            *weights.factors(tensor.scale, GATE_INPUT_SCALE),
            input_zero_point=tensor.zero_point,
            rounding="wide" if is_wide else "double",
            **whole_range("int16"),
        )

    def add(self, first: Expr, second: Expr) -> Expr:
        return self.layer.call("integer.add", first, second, **whole_range("int16"))

    def multiply(self, gate: Expr, value: Expr, source: int | None, result: int) -> Expr:
        scale = GATE_SCALE if source is None else self.layer.tensor(source).scale
        tensor = self.layer.tensor(result)
        output = whole_range("int16") if result == CELL else stored_as(tensor)
        real = GATE_SCALE * scale / tensor.scale
        return self.layer.call("integer.multiply", gate, value, **factor(real), **output)

    def sigmoid(self, value: Expr) -> Expr:
        return self.layer.call("tflite.logistic", value, multiplier=3, right_shift=0)

    def tanh(self, value: Expr, source: int | None) -> Expr:
        scale = GATE_INPUT_SCALE if source is None else self.layer.tensor(source).scale
        left = round(math.log2(scale / GATE_INPUT_SCALE))
        return self.layer.call(
            "tflite.tanh", value, multiplier=3 << max(left, 0), right_shift=max(-left, 0)
        )

    def cell_bound(self) -> float:
        return int(min(self.clip / self.layer.tensor(CELL).scale, 32767))


@converts("UNIDIRECTIONAL_SEQUENCE_LSTM", dtypes=FLOAT_OR_QUANTIZED)
def _lstm(layer: TfliteLayer) -> Expr:
    for variant, positions in VARIANTS.items():
        require(
            not any(map(layer.has_input, positions)), f"an LSTM with {variant} is not supported"
        )
    require(layer.has_input(1), "an LSTM without an input gate is not supported")
    activation = layer.choice("FusedActivationFunction", tflite.ActivationFunctionType)
    require(activation == "TANH", f"an LSTM with the activation {activation} is not supported")
    layer.ignore("ProjClip", "AsymmetricQuantizeInputs")
    data, graph = layer.input(0), layer.graph
    require_rank(data.tensor_type, 3)
    require_positive(shape_of(data), "each dimension")
    time_axis = 0 if layer.option("TimeMajor") else 1
    cell = _FloatCell(layer) if dtype_of(data) == "float32" else _IntegerCell(layer)
    shape = (shape_of(data)[1 - time_axis], cell.units)
    stored = [read_state(layer, index, shape) for index in (HIDDEN, CELL)]
    state = [graph.reshape(value, shape) for value in stored]
    outputs, *state = _over_time(layer, cell, data, state, time_axis)
    for index, old, new in zip((HIDDEN, CELL), stored, state):
        write_state(layer, index, graph.reshape(new, shape_of(old)))
    return outputs


def _over_time(
    layer: TfliteLayer, cell: _LstmCell, data: Expr, state: list[Expr], axis: int
) -> list[Expr]:
    """The hidden state after each step, then the last hidden and cell states."""
    graph, steps = layer.graph, shape_of(data)[axis]
    shape = replaced(shape_of(data), 2, cell.units)
    if steps == 1:
        state = list(cell.step(graph.reshape(data, replaced(shape_of(data), axis)), *state))
        return [graph.reshape(state[0], shape), *state]
    initial = [
        Constant(np.int32(0)),
        data,
        layer.call("zeros", shape=shape, dtype=dtype_of(state[0])),
        *state,
    ]
    names = ("step", "sequence", "outputs", "hidden", "cell")
    variables = [Var(name, value.checked_type) for name, value in zip(names, initial)]
    step, sequence, outputs, *before = variables
    after = cell.step(layer.call("take", sequence, step, axis=axis), *before)
    begin = layer.call("multiply", step, np.eye(3, dtype=np.int32)[axis])
    row = graph.reshape(after[0], replaced(shape, axis, 1))
    updated = layer.call("tflite.dynamic_update_slice", outputs, row, begin)
    following = [layer.call("add", step, 1), sequence, updated, *after]
    return loop(graph, variables, initial, layer.call("less", step, steps), following)[2:]
