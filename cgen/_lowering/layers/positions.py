"""Where the elements of a layer that only moves data come from."""

from __future__ import annotations

import math

import numpy as np

from cgen._base import limits
from cgen._base.dtypes import Array
from cgen._lowering.layers.program import Layer
from cgen._lowering.passes.dataflow import evaluate_dataflow, moves_data_only


def is_traceable(layer: Layer) -> bool:
    elements = sum(math.prod(tensor.shape) for tensor in (*layer.inputs, *layer.outputs))
    return elements <= limits.TRACED_ELEMENTS and moves_data_only(layer.function)


def trace_positions(layer: Layer) -> tuple[list[int], list[Array]]:
    """Number all input elements. Gives each input's first number, and the outputs' numbers."""
    starts, positions, count = [], [], 0
    for source in layer.inputs:
        size = math.prod(source.shape)
        starts.append(count)
        positions.append(np.arange(count, count + size, dtype=np.int32).reshape(source.shape))
        count += size
    return starts, [result.ravel() for result in evaluate_dataflow(layer.function, positions)]
