"""The operators of TensorFlow Lite Micro that keep past samples or frames.

Its ring buffers become state that is shifted. How full they are does not depend on the data, so a
countdown tells when a result is valid.
"""

from __future__ import annotations

import numpy as np

from cgen._frontends.graph import dtype_of, shape_of
from cgen._frontends.tflite.custom import custom_options
from cgen._frontends.tflite.layer import FLOAT, TfliteLayer, converts
from cgen._frontends.tflite.scope import OwnState, reset_value
from cgen._frontends.tflite.signal_options import whole_options
from cgen._ir.ops.checks import (
    require,
    require_min_rank,
    require_positive,
    require_rank,
    require_shape,
)
from cgen._ir.relay.expr import Constant, Expr

# Without an option, a circular buffer of so many slots lets every run go on, and any other every
# second run.
_SLOTS_WITHOUT_STRIDE = (5, 13, 25)


def _after_history(layer: TfliteLayer, data: Expr, count: int) -> Expr:
    """The data behind the `count` entries that came before it along the last axis, at first 0."""
    if count == 0:
        return data
    *rows, size = shape_of(data)
    history = OwnState.of_zeros(layer, "history", (*rows, count), dtype_of(data))
    joined = layer.graph.concatenate([history.value, data], len(rows))
    history.value = layer.graph.slice_axis(joined, -1, range(size, size + count))
    return joined


def _is_due(layer: TfliteLayer, first: int, period: int) -> Expr:
    """True in run `first`, counted from 0, and in every `period`-th after it."""
    if (first, period) == (0, 1):
        return Constant(np.array(True))
    wait = OwnState(layer, "wait", np.array(first, np.int32))
    is_due = layer.call("equal", wait.value, 0)
    wait.value = layer.call("where", is_due, period - 1, layer.call("subtract", wait.value, 1))
    return is_due


@converts("SignalDelay", dtypes=("int16",))
def _delay(layer: TfliteLayer) -> Expr:
    data, (delay,) = layer.input(0), whole_options(layer, "delay_length")
    require_min_rank(data.tensor_type, 1)
    require(delay >= 0, "its delay is negative")
    return layer.graph.slice_axis(_after_history(layer, data, delay), -1, range(shape_of(data)[-1]))


@converts("SignalFramer", dtypes=("int16",))
def _framer(layer: TfliteLayer) -> list[Expr]:
    graph, data = layer.graph, layer.input(0)
    size, step, prefill = whole_options(layer, "frame_size", "frame_step", "prefill")
    require_min_rank(data.tensor_type, 1)
    *rows, samples = shape_of(data)
    require_positive((size, step, samples), "its sizes and its step")
    require(samples % step == 0, f"its {samples} samples are not a multiple of its step, {step}")
    require(size >= step or not prefill, "it cannot prefill frames that are shorter than its step")
    # Without zeros to start from, the first frame waits for whole steps.
    late = 0 if prefill else (size - 1) // step
    joined = _after_history(layer, data, size - step if prefill else late * step)
    frames = layer.call(
        "sliding_window", joined, axis=len(rows), window_shape=(size,), strides=(step,)
    )
    if not late:
        return [frames, Constant(np.array(True))]
    count = samples // step
    wait = OwnState(layer, "wait", np.array(late, np.int32))
    missing = wait.value
    wait.value = layer.call("maximum", layer.call("subtract", missing, count), 0)
    graph.budget.count_table(count)
    is_whole = layer.call("less_equal", missing, np.arange(count, dtype=np.int32)[:, None])
    return [layer.call("where", is_whole, frames, 0), layer.call("equal", missing, 0)]


@converts("SignalStacker", dtypes=("int16",))
def _stacker(layer: TfliteLayer) -> list[Expr]:
    graph, frame = layer.graph, layer.input(0)
    channels, left, right, step = whole_options(
        layer, "num_channels", "stacker_left_context", "stacker_right_context", "stacker_step"
    )
    require_shape(frame.tensor_type, (channels,), "its frame")
    require(min(left, right) >= 0, "its context is negative")
    older = left + right
    require(0 < step <= older + 1, f"its step must be from 1 to {older + 1}, not {step}")
    stack = graph.reshape(frame, (1, channels))
    if older:
        history = OwnState.of_zeros(layer, "history", (older, channels), "int16")
        before = history.value
        if left:  # the first frame also stands for those before it
            started = OwnState(layer, "started", np.array(False))
            before = layer.call("where", started.value, before, frame)
            started.value = Constant(np.array(True))
        stack = graph.concatenate([before, stack], 0)
        history.value = graph.slice(stack, [range(1, older + 1)])
    stack, is_valid = graph.reshape(stack, (-1,)), _is_due(layer, right, step)
    if step == 1:
        return [layer.call("where", is_valid, stack, 0) if right else stack, is_valid]
    latest = OwnState.of_zeros(layer, "latest", shape_of(stack), "int16")
    latest.value = layer.call("where", is_valid, stack, latest.value)
    return [latest.value, is_valid]


@converts("SignalOverlapAdd", dtypes=(*FLOAT, "int16"))
def _overlap_add(layer: TfliteLayer) -> Expr:
    graph, frames, (step,) = layer.graph, layer.input(0), whole_options(layer, "frame_step")
    require_min_rank(frames.tensor_type, 2)
    *rows, count, size = shape_of(frames)
    require(0 < step <= size, f"its step must be from 1 to {size}, not {step}")
    done = count * step
    if step == size:
        return graph.reshape(frames, (*rows, done))
    tail = OwnState.of_zeros(layer, "tail", (*rows, size - step), dtype_of(frames))
    signal = graph.pad(tail.value, [*[(0, 0)] * len(rows), (0, done)])
    signal = layer.call("signal.overlap_add", signal, frames, step=step)
    finished, tail.value = graph.split(signal, [done, size - step], -1)
    return finished


@converts("CIRCULAR_BUFFER", dtypes=("int8",))
def _circular_buffer(layer: TfliteLayer) -> Expr:
    """The newest slots along axis 1. With a period, the layers after it run only that often."""
    graph, newest, shape = layer.graph, layer.input(0), layer.output.shape
    require_rank(newest.tensor_type, 4)
    require(len(shape) == 4 and shape[0] == 1 and shape[1] > 0, "its output is no batch of one")
    require_shape(newest.tensor_type, (1, 1, *shape[2:]), "its input")
    period = _period(layer)
    slots = OwnState(layer, "", reset_value(layer.output))
    older = graph.slice_axis(slots.value, 1, range(1, shape[1]))
    slots.value = graph.concatenate([older, newest], 1) if shape[1] > 1 else newest
    if period > 1:
        layer.scope.go_on_only_if(_is_due(layer, period - 1, period))
    return slots.value


def _period(layer: TfliteLayer) -> int:
    (period,) = whole_options(layer, "cycles_max") if custom_options(layer) else (0,)
    if period > 0:
        return period
    if layer.output.shape[1] in _SLOTS_WITHOUT_STRIDE:
        return 1
    require(
        layer.output.shape[2:] != (2, 96),
        "without cycles_max, its period depends on the models that TFLite Micro loaded before",
        "Give it the option cycles_max.",
    )
    return 2
