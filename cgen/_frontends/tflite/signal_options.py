"""The options of TensorFlow Lite Micro's own custom operators, which are all whole numbers."""

from __future__ import annotations

from cgen._frontends.tflite.custom import custom_options
from cgen._frontends.tflite.layer import TfliteLayer
from cgen._frontends.tflite.model import DAMAGED
from cgen._ir.ops.checks import require


def whole_options(layer: TfliteLayer, *names: str) -> list[int]:
    """It must have these and no others, but for `T`, which repeats the type of its data."""
    options = custom_options(layer)
    for name in options:
        require(name in (*names, "T"), f"the option {name} is not supported")
    for name in names:
        require(name in options, f"the option {name} is missing", DAMAGED)
        is_int32 = isinstance(options[name], int) and -(2**31) <= options[name] < 2**31
        require(is_int32, f"the option {name} is not a 32-bit integer", DAMAGED)
    return [int(options[name]) for name in names]
