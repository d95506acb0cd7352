"""TensorFlow 1's uint8 arithmetic, as the int8 arithmetic that it equals.

Taking 128 from the values and from the zero point changes no real number.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from cgen._frontends.graph import GraphBuilder
from cgen._frontends.tflite.layer import CONVERTERS
from cgen._frontends.tflite.model import TfliteOperation, TfliteTensor
from cgen._ir.relay.expr import Expr


def is_unsigned(tensor: TfliteTensor | None) -> bool:
    return tensor is not None and tensor.dtype == "uint8" and tensor.has_scale


def data_of(operation: TfliteOperation) -> TfliteTensor | None:
    """The input whose type decides how a built-in operation computes."""
    position = CONVERTERS[operation.kind].data
    return operation.inputs[position] if position < len(operation.inputs) else None


def runs_signed(operation: TfliteOperation) -> bool:
    """Whether it computes on uint8, and its converter has only int8. Passes cancel the flips."""
    dtypes = CONVERTERS[operation.kind].dtypes or ()
    return "int8" in dtypes and "uint8" not in dtypes and is_unsigned(data_of(operation))


def signed(tensor: TfliteTensor) -> TfliteTensor:
    if not is_unsigned(tensor):
        return tensor
    data = None if tensor.data is None else (tensor.data ^ 128).view(np.int8)
    return replace(tensor, dtype="int8", data=data, zero_points=tensor.zero_points - 128)


def flipped(graph: GraphBuilder, value: Expr, dtype: str) -> Expr:
    """From uint8 to int8, or back."""
    low, high = (-128, 127) if dtype == "int8" else (0, 255)
    fields = {"a_min": low, "a_max": high, "out_dtype": dtype, "rounding": "upward"}
    ends = {"input_zero_point": -128 - low, "output_zero_point": low}
    return graph.call("integer.requantize", value, **ends, **fields)
