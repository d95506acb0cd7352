"""If, Loop and Scan. A loop stays one unless its shapes or sequences differ from step to step."""

from __future__ import annotations

import re
import warnings
from collections.abc import Sequence

import numpy as np
from onnx import GraphProto

from cgen._base.errors import Error
from cgen._frontends.control_flow import branch, capturing_loop, counted_loop, guarded
from cgen._frontends.graph import dtype_of, shape_of
from cgen._frontends.onnx.layer import Items, NotFixedError, OnnxLayer, Value, as_tensor, converts
from cgen._frontends.onnx.tensors import DAMAGED
from cgen._ir.ops.checks import require
from cgen._ir.ops.shapes import inserted, normalize_axis
from cgen._ir.relay.expr import Constant, Expr, Tuple, Var
from cgen._ir.relay.types import TensorType

_MOST_UNROLLED = 512
_REFUSAL = re.compile(r"supported|limit|run time|compile time|attribute|too (long|many|deep)")
_FIX_SHAPES = "Export the model so that all its shapes are fixed."


def _tensors(values: Sequence[Value | None]) -> list[Expr]:
    if any(isinstance(value, Items) for value in values):
        raise NotFixedError("a sequence depends on values of run time", remedy=_FIX_SHAPES)
    return [as_tensor(value) for value in values]


def _truth(layer: OnnxLayer, condition: Expr) -> bool | None:
    """None if it is decided at run time."""
    require(dtype_of(condition) == "bool", f"the condition is {dtype_of(condition)}, not bool")
    scalar = layer.graph.reshape(condition, ())
    return bool(layer.graph.evaluate(scalar)) if layer.graph.is_known(scalar) else None


@converts("If")
def _if(layer: OnnxLayer) -> Sequence[Value]:
    branches = [layer.attribute(f"{side}_branch") for side in ("then", "else")]
    truth = _truth(layer, layer.input(0))
    if truth is not None:
        return layer.scope.run(branches[not truth], [])
    then, other = (_branch_or_misfit(layer, body) for body in branches)
    condition = layer.input(0)
    if not isinstance(then, Error) and not isinstance(other, Error):
        return branch(layer.graph, condition, then, other)
    if isinstance(then, Error):
        then, other, condition = other, then, layer.call("logical_not", condition)
    if isinstance(then, Error):
        raise then
    assert isinstance(other, Error)
    warnings.warn(
        f"A branch of an If does not fit the input shapes, so a run that takes it returns an "
        f"error: {other.cause}. --params can fix the input that chooses.",
        stacklevel=1,
    )
    return guarded(layer.graph, condition, then)


def _branch_or_misfit(layer: OnnxLayer, body: GraphProto) -> list[Expr] | Error:
    """A model may have a branch for each size of input. What cgen lacks is still refused."""
    try:
        return _tensors(layer.scope.run(body, []))
    except Error as error:
        if isinstance(error, NotFixedError) or _REFUSAL.search(error.cause):
            raise
        return error


@converts("Loop")
def _loop(layer: OnnxLayer) -> Sequence[Value]:
    try:
        return _rolled(layer)
    except NotFixedError:
        results = _unrolled(layer)
        if results is None:
            raise
        return results


def _body(
    layer: OnnxLayer, number: Expr, state: Sequence[Value]
) -> tuple[Expr, list[Value], list[Expr]]:
    """The condition to go on, the new state, and the rows of the scan outputs."""
    inputs = [layer.graph.cast(number, "int64"), Constant(np.True_), *state]
    results = layer.scope.run(layer.attribute("body"), inputs)
    require(len(results) > len(state), "its body has too few outputs", DAMAGED)
    return as_tensor(results[0]), results[1 : 1 + len(state)], _tensors(results[1 + len(state) :])


def _limit(layer: OnnxLayer) -> Expr:
    return layer.graph.reshape(layer.optional(0) or Constant(np.int64(2**63 - 1)), ())


def _rolled(layer: OnnxLayer) -> Sequence[Value]:
    graph, call, initial = layer.graph, layer.call, _tensors(layer.values[2:])
    start, limit = layer.optional(1) or Constant(np.True_), _limit(layer)
    number, is_on = Var("step", TensorType((), "int64")), Var("is_on", TensorType((), "bool"))
    before = [Var(f"carried{i}", value.checked_type) for i, value in enumerate(initial)]
    goes_on, state, rows = _body(layer, number, before)
    after = _tensors(state)
    if any(old.checked_type != new.checked_type for old, new in zip(before, after)):
        raise NotFixedError("a value changes its shape from step to step", remedy=_FIX_SHAPES)
    if graph.is_known(limit) and _truth(layer, start) and _truth(layer, goes_on):

        def step(number: Expr, state: Sequence[Expr]) -> tuple[list[Expr], list[Expr]]:
            _, new, rows = _body(layer, number, state)
            return _tensors(new), rows

        last, stacks = counted_loop(graph, max(int(graph.evaluate(limit)), 0), initial, step)
        return [*last, *stacks]
    if any(layer.wants(len(initial) + index) for index in range(len(rows))):
        cause = "the length of its scan outputs is decided at run time"
        raise NotFixedError(cause, remedy="Give the loop a constant trip count and no condition.")
    final = capturing_loop(
        graph,
        [number, is_on, *before],
        [Constant(np.int64(0)), graph.reshape(start, ()), *initial],
        call("logical_and", is_on, call("less", number, limit)),
        [call("add", number, 1), graph.reshape(goes_on, ()), *after],
    )
    return final[2:]


def _unrolled(layer: OnnxLayer) -> Sequence[Value] | None:
    """None unless it is known to end within a few hundred steps."""
    graph, limit = layer.graph, _limit(layer)
    state: list[Value] = [value or layer.input(i) for i, value in enumerate(layer.values[2:], 2)]
    goes_on = layer.optional(1) or Constant(np.True_)
    steps: list[list[Expr]] = []
    while graph.is_known(limit) and len(steps) <= _MOST_UNROLLED:
        truth = len(steps) < graph.evaluate(limit) and _truth(layer, goes_on)
        if truth is None:
            break
        if not truth:
            return [*state, *(layer.call("stack", Tuple(rows), axis=0) for rows in zip(*steps))]
        goes_on, state, rows = _body(layer, Constant(np.int64(len(steps))), state)
        steps.append(rows)
    return None


def _per_tensor(layer: OnnxLayer, name: str, count: int) -> Sequence[int]:
    numbers: Sequence[int] = layer.attribute(name) or (0,) * count
    require(len(numbers) == count, f"{name} needs {count} numbers", DAMAGED)
    require("axes" in name or set(numbers) <= {0, 1}, f"{name} must be 0 or 1", DAMAGED)
    return numbers


@converts("Scan")
def _scan(layer: OnnxLayer) -> Sequence[Value]:
    if layer.version < 9:
        raise Error("its form in opset 8 is not supported", remedy="Export with a later opset.")
    graph, inputs, body = layer.graph, layer.inputs(), layer.attribute("body")
    scanned = layer.attribute("num_scan_inputs")
    require(0 < scanned <= len(inputs), "num_scan_inputs is out of range", DAMAGED)
    initial, sequences = inputs[:-scanned], inputs[-scanned:]
    listed = zip(_per_tensor(layer, "scan_input_axes", scanned), sequences)
    axes = [normalize_axis(axis, len(shape_of(each))) for axis, each in listed]
    count, *others = {shape_of(each)[axis] for each, axis in zip(sequences, axes)}
    require(not others, "its sequences differ in length")
    directions = _per_tensor(layer, "scan_input_directions", scanned)

    def step(number: Expr, state: Sequence[Expr]) -> tuple[list[Expr], list[Expr]]:
        numbers = number, layer.call("subtract", count - 1, number)
        rows = [graph.row(x, numbers[d], axis) for x, d, axis in zip(sequences, directions, axes)]
        results = _tensors(layer.scope.run(body, [*state, *rows]))
        return results[: len(state)], results[len(state) :]

    last, stacks = counted_loop(graph, count, initial, step)
    axes = list(_per_tensor(layer, "scan_output_axes", len(stacks)))
    for index, backwards in enumerate(_per_tensor(layer, "scan_output_directions", len(stacks))):
        stack = layer.call("reverse", stacks[index], axis=0) if backwards else stacks[index]
        rank = len(shape_of(stack))
        order = inserted(range(1, rank), normalize_axis(axes[index], rank), 0)
        stacks[index] = graph.transpose(stack, order)
    return [*last, *stacks]
