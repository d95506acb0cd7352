"""From a builder's own arguments to a call, for operators with many attributes.

A builder passes `locals()`. Arguments named like an attribute are attributes, and the others are
the operands, in their order.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from cgen._ir.ops.nn.window import split_padding
from cgen._ir.relay.expr import Call
from cgen._ir.relay.operator import Operator
from cgen.relay.op._building import call

# One number for every spatial axis, or a number for each.
Sizes = int | Sequence[int]
Widths = Sequence[Sequence[int]]

_PER_AXIS = (
    "kernel_size",
    "pool_size",
    "strides",
    "dilation",
    "dilations",
    "padding",
    "output_padding",
    "output_size",
)


def called(definition: type[Operator], arguments: Mapping[str, Any]) -> Call:
    names = definition.defaults()
    operands = [value for name, value in arguments.items() if name not in names]
    attributes = {name: value for name, value in arguments.items() if name in names}
    if attributes.get("out_dtype", "") is None:
        attributes["out_dtype"] = ""
    return call(definition, *operands, **attributes)


def per_axis(arguments: Mapping[str, Any], dimensions: int) -> dict[str, Any]:
    """The arguments, with each single number of a window repeated for every spatial axis."""
    return {
        name: (value,) * dimensions
        if name in _PER_AXIS and isinstance(value, int | np.integer)
        else value
        for name, value in arguments.items()
    }


def windowed(definition: type[Operator], dimensions: int, arguments: Mapping[str, Any]) -> Call:
    """A call whose padding names both sides of each axis, which is how TVM keeps it."""
    spelled = per_axis(arguments, dimensions)
    before, after = split_padding(tuple(spelled["padding"]), dimensions)
    return called(definition, {**spelled, "padding": before + after})
