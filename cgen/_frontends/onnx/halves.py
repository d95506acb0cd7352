"""Operators that become several steps, between which float16 could overflow or lose its digits.

As in ONNX Runtime, they compute in float32 and round their results once.
"""

from __future__ import annotations

from typing import TypeGuard

from cgen._frontends.graph import dtype_of
from cgen._frontends.onnx.layer import OnnxLayer, Value
from cgen._ir.relay.expr import Expr

_WIDENED = frozenset(
    (
        *("Mean", "Sum", "ReduceL1", "ReduceL2", "ReduceLogSum", "ReduceSumSquare", "LogCumSumExp"),
        *("BatchNormalization", "GroupNormalization", "InstanceNormalization", "LpNormalization"),
        *("MeanVarianceNormalization", "GlobalLpPool", "LpPool", "Col2Im", "DFT", "STFT"),
        *("GRU", "LSTM", "RNN", "Attention", "LinearAttention"),
        *("NegativeLogLikelihoodLoss", "SoftmaxCrossEntropyLoss"),
    )
)


def converted(layer: OnnxLayer) -> list[Value]:
    """The results of the layer's converter."""
    if layer.kind not in _WIDENED or not _has_dtype(layer.value(0), "float16"):
        return layer.convert()
    cast = layer.graph.cast
    widened = {
        index: cast(layer.input(index), "float32")
        for index, value in enumerate(layer.values)
        if _has_dtype(value, "float16")
    }
    return [
        cast(each, "float16") if _is_rounded(each, index, layer) else each
        for index, each in enumerate(layer.with_inputs(widened).convert())
    ]


def _is_rounded(result: Value, index: int, layer: OnnxLayer) -> TypeGuard[Expr]:
    """Not if it has the type of an input that is float32, as a state or statistics may be."""
    assert layer.schema is not None
    formal = layer.schema.definition
    names = {formal.outputs[index].type_str} if index < len(formal.outputs) else set()
    alike = (value for each, value in zip(formal.inputs, layer.values) if each.type_str in names)
    return _has_dtype(result, "float32") and not any(_has_dtype(v, "float32") for v in alike)


def _has_dtype(value: Value | None, dtype: str) -> bool:
    return isinstance(value, Expr) and dtype_of(value) == dtype
