"""SVDF, a low-rank filter over time that keeps its memory in a variable tensor."""

from __future__ import annotations

import numpy as np

from cgen._frontends.graph import dtype_of, shape_of
from cgen._frontends.tflite.layer import FLOAT_OR_INT8, QUANTIZED, TfliteLayer, converts
from cgen._frontends.tflite.linear import TfliteWeights, bias_at, float_layer, weights_at
from cgen._frontends.tflite.quantization import activate, fused_activation, stored_as, whole_range
from cgen._frontends.tflite.scope import read_state, write_state
from cgen._ir.ops.checks import require, require_positive, require_rank
from cgen._ir.relay.expr import Expr

# Positions among the inputs.
FEATURE_WEIGHTS, TIME_WEIGHTS, BIAS, MEMORY = range(1, 5)


@converts("SVDF", dtypes=FLOAT_OR_INT8)
def _svdf(layer: TfliteLayer) -> Expr:
    """A dense layer feeds each filter's memory. Weighting that over time is a grouped layer."""
    layer.ignore("AsymmetricQuantizeInputs")
    data, graph, rank = layer.input(0), layer.graph, layer.option("Rank")
    require_rank(data.tensor_type, 2)
    features = weights_at(layer, FEATURE_WEIGHTS, rank=2)
    times = weights_at(layer, TIME_WEIGHTS, rank=2)
    batch, (filters, length) = shape_of(data)[0], shape_of(times.value)
    require_positive((rank, filters, length), "its rank and sizes")
    stored = read_state(layer, MEMORY, (batch, filters * length))
    memory = graph.reshape(stored, (batch, filters, length))
    older = graph.slice(memory, [range(batch), range(filters), range(1, length)])
    newest = graph.reshape(_features(layer, features), (batch, filters, 1))
    memory = graph.concatenate([older, newest], 2) if length > 1 else newest
    write_state(layer, MEMORY, graph.reshape(memory, shape_of(stored)))
    grouped = TfliteWeights(times.tensor, graph.reshape(times.value, (-1, 1, 1, rank * length)))
    result = _outputs(layer, graph.reshape(memory, (batch, 1, 1, -1)), grouped)
    return graph.reshape(result, (batch, grouped.filters))


def _features(layer: TfliteLayer, weights: TfliteWeights) -> Expr:
    data, source, state = layer.input(0), layer.tensor(0), layer.tensor(MEMORY)
    if source.dtype == "float32":
        return layer.call("nn.dense", data, weights.real(layer), units=weights.filters)
    require(state.dtype in QUANTIZED, f"its state is {state.dtype}")
    features = layer.call(
        "integer.dense",
        data,
        weights.value,
        np.zeros(weights.filters, np.int32),
        *weights.factors(source.scale, state.scale),
        input_zero_point=source.zero_point,
        **whole_range(state.dtype),
    )
    # TFLite Micro adds the zero point after it clamps, so this can wrap.
    return layer.call("add", features, state.zero_point) if state.zero_point else features


def _outputs(layer: TfliteLayer, memory: Expr, weights: TfliteWeights) -> Expr:
    units, state = weights.filters, layer.tensor(MEMORY)
    if dtype_of(memory) == "float32":
        sums = float_layer(layer, "conv2d", memory, weights, BIAS, groups=units)
        return activate(layer, sums, fused_activation(layer))
    layer.ignore("FusedActivationFunction")  # as TFLite Micro does
    return layer.call(
        "integer.conv2d",
        memory,
        weights.value,
        bias_at(layer, BIAS, units, "int32"),
        *weights.factors(state.scale, layer.output.scale),
        groups=units,
        input_zero_point=state.zero_point,
        **stored_as(layer.output),
    )
