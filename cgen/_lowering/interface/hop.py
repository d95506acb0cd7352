"""`--hop`: input 0 shrinks to its newest entries, and the window becomes state.

This is all that the option means, and what the interpreter runs. `sliding` makes it fast.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from cgen._base.dtypes import integer_range, is_integer
from cgen._base.errors import Error
from cgen._ir.ops import tensor
from cgen._ir.ops.shapes import replaced
from cgen._ir.relay.expr import Tuple, Var
from cgen._ir.relay.signature import Port
from cgen._ir.relay.traversal import post_order
from cgen._lowering.interface.ends import Ends, Input, State
from cgen._lowering.passes.building import build
from cgen._lowering.sliding.queues import Queue

_OTHER_AXIS = "Name the axis of time with --time-axis, counted from 0."


def time_axis_of(ends: Ends, axis: int) -> tuple[Port, int]:
    """Input 0, and the axis counted from the first."""
    if not ends.inputs:
        raise Error("the model has no input for a window to slide over")
    port = ends.inputs[0].port
    if not -len(port.shape) <= axis < len(port.shape):
        raise Error(f"{_named(port)} has no axis {axis}", remedy=_OTHER_AXIS)
    return port, axis % len(port.shape)


def with_hop(ends: Ends, hop: int, time_axis: int) -> Ends:
    port, axis = time_axis_of(ends, time_axis)
    length, (_, whole) = port.shape[axis], ends.inputs[0]
    if hop > length:
        raise Error(
            f"a hop of {hop} is longer than axis {axis} of {_named(port)}",
            remedy=f"Use a hop of at most {length}. {_OTHER_AXIS}",
        )
    if hop == length:
        return ends
    _check_window(ends, port)
    newest = Input.of(replace(port, shape=replaced(port.shape, axis, hop)))
    before = Var("window", whole.checked_type)
    window = Queue(before, newest.node, axis).after()
    # The passes do not look past this, so they treat the network as they would without a hop.
    ends = ends.replacing({whole: build(tensor.StopFusion(), window)})
    state = State(np.full(port.shape, port.zero_point, port.dtype), before, window)
    return replace(ends, inputs=(newest, *ends.inputs[1:]), state=(*ends.state, state))


def _check_window(ends: Ends, port: Port) -> None:
    if ends.inputs[0].node in post_order(Tuple(each.after for each in ends.state)):
        raise Error(
            f"the model has state that remembers {port.name!r}, "
            "so a sliding window would feed it each entry several times",
            remedy="It streams already: give it each new input whole, without a hop.",
        )
    low, high = integer_range(port.dtype) if is_integer(port.dtype) else (0, 0)
    if not low <= port.zero_point <= high:
        raise Error(f"the zero point of {_named(port)} is no {port.dtype}, so no window holds it")


def _named(port: Port) -> str:
    return f"the input {port.name!r} of shape {list(port.shape)}"
