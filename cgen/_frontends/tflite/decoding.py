"""Operators that unpack weights. They do so at compile time, so flash holds the plain values."""

from __future__ import annotations

import math

import numpy as np

from cgen._base.dtypes import Array
from cgen._frontends.tflite.layer import ANY, TfliteLayer, converts
from cgen._frontends.tflite.model import DAMAGED, TfliteTensor
from cgen._frontends.tflite.packed import looked_up
from cgen._ir.ops.checks import require
from cgen._ir.relay.expr import Constant, Expr

_HEADER_BYTES = 16
_OTHER_METHODS = {1: "Huffman coding", 2: "pruning"}


@converts("DENSIFY", dtypes=ANY)
def _densify(layer: TfliteLayer) -> Expr:
    """A sparse tensor was made dense when it was read."""
    return layer.input(0)


@converts("TFLM_DECODE", dtypes=None)
def _decode(layer: TfliteLayer) -> list[Expr]:
    """Each output has two inputs: its indices, and a header followed by its tables."""
    return [
        Constant(_decoded(layer, _bytes(layer, 2 * at), _bytes(layer, 2 * at + 1), result))
        for at, result in enumerate(layer.operation.outputs)
    ]


def _bytes(layer: TfliteLayer, index: int) -> Array:
    data = layer.tensor(index).data
    require(data is not None, f"input {index} is not a constant", DAMAGED)
    return np.frombuffer(np.asarray(data).tobytes(), np.uint8)


def _decoded(layer: TfliteLayer, bits: Array, ancillary: Array, result: TfliteTensor) -> Array:
    require(ancillary.size > _HEADER_BYTES, "its header is cut short", DAMAGED)
    method, version, _, _, table_version, settings, length = ancillary[:7].tolist()
    require(
        (method, version, table_version) == (0, 1, 1),
        f"compression by {_OTHER_METHODS.get(method, 'this method or version')} is not supported",
        "Compile the model as it was before compression.",
    )
    layer.graph.budget.count_bytes(8 * math.prod(result.shape))
    values = ancillary[_HEADER_BYTES:]
    table_bytes = length * np.dtype(result.dtype).itemsize
    require(table_bytes and values.size % table_bytes == 0, "its tables are cut short", DAMAGED)
    tables = values.view(result.dtype).reshape(-1, length)
    # Older writers leave the axis 0, and mean that of the scales.
    axis = settings >> 4 or (result.quantized_axis if result.shape[:1] == (1,) else 0)
    return looked_up(bits, settings & 7, tables, result.shape, axis)
