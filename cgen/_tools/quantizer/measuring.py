"""What quantization cost: the noise in each layer and output, the accuracy, and the floats left."""

from __future__ import annotations

import math
from collections import Counter, defaultdict, deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from cgen._base import limits
from cgen._base.dtypes import Array, is_float
from cgen._ir.interpreter.model import each_result
from cgen._ir.interpreter.operators import OperatorRunner
from cgen._ir.relay.expr import Call, Expr, Var
from cgen._ir.relay.module import IRModule
from cgen._ir.relay.signature import Port
from cgen._ir.relay.sizes import products
from cgen._ir.relay.types import TensorType, tensor_leaves
from cgen._ir.samples import one_sample
from cgen._lowering.interface.ends import Ends
from cgen._lowering.interface.integer_io import without_conversions
from cgen._lowering.passes.building import operator_of
from cgen._lowering.passes.dataflow import operator_calls
from cgen._lowering.passes.quantized.grids import Grid
from cgen._lowering.passes.quantized.normalizations import standardization
from cgen._lowering.passes.rewriting import Graph
from cgen._tools.checking.accuracy import predictions
from cgen._tools.quantizer.filters import weights_of
from cgen._tools.quantizer.placement import Placement
from cgen._tools.quantizer.rounding import Rounded
from cgen._tools.quantizer.simulation import Samples, float_layer, in_step, simulate


@dataclass(frozen=True)
class LayerNoise:
    name: str
    operator: str
    dtype: str
    # In dB, with the errors of all earlier layers.
    snr: float


@dataclass(frozen=True)
class FloatLayer:
    name: str
    operators: tuple[str, ...]
    # Multiply-accumulates, or elements of other operators, in one run.
    operations: int


@dataclass(frozen=True)
class Comparison:
    """The integer model against the float one. The counts are None without labels."""

    samples: int
    # In dB, by the name of the output.
    snr: Mapping[str, float]
    right_before: int | None
    right_after: int | None


class _Noise:
    def __init__(self) -> None:
        self._signal = self._noise = 0.0

    def add(self, exact: Array, rounded: Array) -> None:
        self._signal += float(np.square(exact, dtype=np.float64).sum())
        self._noise += float(np.square(np.subtract(exact, rounded, dtype=np.float64)).sum())

    @property
    def decibels(self) -> float:
        if not self._noise:
            return math.inf
        return 10 * math.log10(self._signal / self._noise) if self._signal else -math.inf


def layer_noise(
    module: IRModule,
    placement: Placement,
    grids: Mapping[Expr, Grid],
    weights: Mapping[Expr, Rounded],
    samples: Samples,
) -> list[LayerNoise]:
    """Worst first. The integer layers are simulated in floats."""
    origins = [n for n in grids if not placement.sources(n) and not placement.is_constant(n)]
    noises = {node: _Noise() for node in origins}
    recorded: dict[Expr, deque[Array]] = defaultdict(deque)

    def record(node: Expr, value: Array) -> Array:
        recorded[node].append(value)
        return value

    def compare(node: Expr, value: Array) -> Array:
        grid = grids[node]
        rounded = grid.rounded(value)
        if recorded[node]:
            # Clipping may do no harm, as before a sigmoid. Where it does, later layers show it.
            bounds = grid.dequantize(np.array([grid.low, grid.high]))
            noises[node].add(recorded[node].popleft().clip(*bounds), rounded)
        return rounded

    def rounded_layer(layer: Expr, data: Array) -> Array:
        rounded = weights.get(weights_of(layer))
        return rounded.result(layer, data) if rounded else float_layer(layer, data)

    first, second = in_step(samples)
    exact_runs = simulate(module, first, noises, record)
    for _ in zip(exact_runs, simulate(module, second, noises, compare, rounded_layer)):
        recorded.clear()
    layers = [
        LayerNoise(*_described(node, placement), grids[node].dtype, noise.decibels)
        for node, noise in noises.items()
    ]
    return sorted(layers, key=lambda layer: layer.snr)


def _described(node: Expr, placement: Placement) -> tuple[str, str]:
    layer = placement.stored[node]
    if isinstance(layer, Var):
        return layer.name_hint, "input"
    if standardization(layer, placement.graph):
        return layer.layer_name, "normalization"
    name = operator_of(layer).op_name if operator_of(layer) else "call"
    is_chain = layer in placement.arguments and layer.children() != (placement.arguments[layer],)
    return layer.layer_name or node.layer_name, "table" if is_chain else name


def compared(
    before: IRModule,
    after: IRModule,
    outputs: Sequence[Port],
    samples: Samples,
    labels: Array | None,
) -> Comparison:
    noises, right, count = [_Noise() for _ in outputs], np.zeros(2, int), 0
    first, second = in_step(samples)
    runs = zip(simulate(before, first), each_result(after, second, limits.INTERPRETER_SECONDS))
    for count, results in enumerate(runs, 1):
        for noise, port, *pair in zip(noises, outputs, *results):
            noise.add(*(np.subtract(each, port.zero_point, dtype=np.float64) for each in pair))
        if labels is not None:
            right += predictions(outputs[0], results) == labels[count - 1]
    snr = {port.name: noise.decibels for port, noise in zip(outputs, noises)}
    counts = (None, None) if labels is None else map(int, right)
    return Comparison(count, snr, *counts)


class _Counter(OperatorRunner):
    def __init__(self) -> None:
        super().__init__()
        self.runs: Counter[Expr] = Counter()

    def compute(self, call: Call, operands: Sequence[Any]) -> Any:
        self.runs[call] += 1
        return super().compute(call, operands)


def float_layers(module: IRModule, sample: Sequence[Array]) -> list[FloatLayer]:
    """Costliest first, and without the conversions at the model's ends. The sample counts loops."""
    ends = without_conversions(Ends.of(module))
    core, graph, counter = ends.module(), Graph(), _Counter()
    calls = [
        call
        for function in core.relay_functions().values()
        for call, _ in operator_calls(function)
        if _touches_floats(call) and graph.stored_bytes(call) is None
    ]
    if calls:
        inputs = one_sample([each.port for each in ends.inputs], sample, {})
        next(each_result(core, [inputs], limits.INTERPRETER_SECONDS, counter))
    by_name: dict[str, list[Call]] = defaultdict(list)
    for call in calls:
        by_name[call.layer_name or operator_of(call).op_name].append(call)
    layers = [
        FloatLayer(
            name,
            tuple(dict.fromkeys(operator_of(call).op_name for call in parts)),
            sum(_operations(call) * max(counter.runs[call], 1) for call in parts),
        )
        for name, parts in by_name.items()
    ]
    return sorted(layers, key=lambda layer: -layer.operations)


def _tensor_types(call: Call) -> list[TensorType]:
    return [leaf for node in (call, *call.args) for leaf in tensor_leaves(node.checked_type)]


def _touches_floats(call: Call) -> bool:
    return any(is_float(each.dtype) for each in _tensor_types(call))


def _operations(call: Call) -> int:
    return products(call) or max(math.prod(each.concrete_shape) for each in _tensor_types(call))
