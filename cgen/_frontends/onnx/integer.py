"""The rules that give a node's result a form in integers when its inputs have one."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable, Sequence

import numpy as np

from cgen._frontends.graph import dtype_of, shape_of
from cgen._frontends.onnx import (  # noqa: F401 (each registers its rules)
    integer_arithmetic,
    integer_averages,
    integer_layers,
    integer_norms,
)
from cgen._frontends.onnx.activations import clip_bounds
from cgen._frontends.onnx.forms import (
    LONGEST_WAIT,
    OFFSETS,
    Form,
    Grid,
    Pending,
    Steps,
    Table,
    Weights,
)
from cgen._frontends.onnx.integer_rules import LAYER_RULES
from cgen._frontends.onnx.layer import ELEMENTWISE, OnnxLayer, Value, as_tensor
from cgen._frontends.onnx.resizing import picks_pixels
from cgen._ir.relay.expr import Constant, Expr

# Operators whose first result only repeats elements of their first input.
_MOVING = (
    *("Compress", "DepthToSpace", "Dropout", "Expand", "Flatten", "Gather"),
    *("GatherElements", "GatherND", "Reshape", "ReverseSequence", "Slice", "SpaceToDepth"),
    *("Split", "Squeeze", "Tile", "Transpose", "Unsqueeze"),
)
# Operators that pick among the elements of these inputs, so that any rising function of the
# elements can come before or after them. None stands for all inputs.
_PICKING: dict[str, tuple[int, ...] | None] = {
    **dict.fromkeys((*_MOVING, "MaxPool", "GlobalMaxPool", "ReduceMax", "ReduceMin"), (0,)),
    **dict.fromkeys(("ArgMax", "ArgMin", "TopK", "Resize", "Upsample"), (0,)),
    **dict.fromkeys(("Concat", "Max", "Min")),
    "Pad": (0, 2),
    "Where": (1, 2),
    "ScatterElements": (0, 2),
    "ScatterND": (0, 2),
}


def record_integer_forms(layer: OnnxLayer, results: list[Value]) -> list[Value]:
    """Gives the results, of which those that are integers may now be computed another way."""
    forms = layer.forms
    if layer.kind in _MOVING and layer.value(0) in forms.weights and _is_all_known(layer):
        return _moved_weights(layer)
    tensors = [value for value in layer.values if isinstance(value, Expr)]
    if not any(each in forms.of or each in forms.twins for each in tensors):
        return results
    first = results[0] if results else None
    if not isinstance(first, Expr) or first in tensors or not math.prod(shape_of(first)):
        return results
    if dtype_of(first) == "float32" and (form := _layer_form(layer, first)):
        forms.of[first] = _in_this_layer(layer, form) if isinstance(form, Pending) else form
        return results
    picked = _picked_inputs(layer)
    if not picked:
        return results
    if dtype_of(next(iter(picked.values()))) in OFFSETS:
        return _on_twins(layer, picked, results)
    return _on_stored(layer, picked, results)


def _is_all_known(layer: OnnxLayer, first: int = 0) -> bool:
    return all(map(layer.is_known, range(first, len(layer.values))))


def _moved_weights(layer: OnnxLayer) -> list[Value]:
    """Weights that are transposed or cut after DequantizeLinear stay integers."""
    forms, weights = layer.forms, layer.forms.weights[layer.input(0)]
    spread = np.broadcast_to(weights.scales, weights.steps.shape)
    steps, scales = (layer.with_inputs({0: Constant(x)}).convert() for x in (weights.steps, spread))
    results = list(steps)
    for position, pair in enumerate(zip(steps, scales)):
        if _is_data(layer, position):
            moved = Weights.compact(*(layer.graph.evaluate(as_tensor(each)) for each in pair))
            real = results[position] = forms.dequantized(moved)
            if form := forms.steps(layer.input(0)):
                stored = (moved.steps + form.zero_point).astype(form.grid.dtype)
                forms.of[real] = dataclasses.replace(form, stored=Constant(stored))
    return results


def _layer_form(layer: OnnxLayer, result: Expr) -> Form | None:
    if layer.graph.is_known(result) or (layer.kind == "Clip" and not _is_all_known(layer, 1)):
        return None
    if layer.kind in ELEMENTWISE and (table := _tabulated(layer, result)):
        return table
    if layer.kind in ("Relu", "Clip"):
        return _clamped(layer)
    rule = LAYER_RULES.get(layer.kind)
    return rule(layer, result) if rule else None


def _in_this_layer(layer: OnnxLayer, pending: Pending) -> Pending:
    """Its calls are built later, but carry this layer's name."""
    graph, span, with_bias = layer.graph, layer.graph.span, pending.with_bias

    def store(grid: Grid) -> Expr | None:
        with graph.spanned(span):
            return pending.store(grid)

    named = with_bias and (lambda bias: _in_this_layer(layer, with_bias(bias)))
    return dataclasses.replace(pending, store=store, with_bias=named)


def _tabulated(layer: OnnxLayer, result: Expr) -> Table | None:
    """Any function of one int8 tensor and of single numbers, by running it on all 256 values."""
    samples: dict[int, Expr] = {}
    sources = []
    for index in filter(layer.has_input, range(len(layer.values))):
        value = layer.input(index)
        if layer.is_known(index) and math.prod(shape_of(value)) == 1:
            samples[index] = Constant(layer.graph.evaluate(value).reshape(()))
        elif table := layer.forms.table(value):
            samples[index] = Constant(table.values)
            sources.append(table.stored)
        else:
            return None
    if len(set(sources)) != 1:
        return None
    values = layer.graph.evaluate(as_tensor(layer.with_inputs(samples).convert()[0]))
    return Table(layer.graph.reshape(sources[0], shape_of(result)), values)


def _clamped(layer: OnnxLayer) -> Pending | None:
    low, high = (0.0, math.inf) if layer.kind == "Relu" else clip_bounds(layer)
    data = layer.input(0)
    return _waiting(layer, [data], lambda grid: layer.forms.store(data, grid.within(low, high)))


def _waiting(
    layer: OnnxLayer, operands: Sequence[Expr], store: Callable[[Grid], Expr | None]
) -> Pending | None:
    forms = [layer.forms.of.get(each) for each in operands if not layer.graph.is_known(each)]
    depth = 1 + max((form.depth for form in forms if isinstance(form, Pending)), default=0)
    return Pending(store, depth=depth) if all(forms) and depth <= LONGEST_WAIT else None


def _picked_inputs(layer: OnnxLayer) -> dict[int, Expr]:
    """The inputs that a picking operator picks from, by position; none for any other."""
    kind = layer.kind
    if kind not in _PICKING or layer.attribute("reduction", "none") != "none":
        return {}
    if kind in ("Resize", "Upsample") and not picks_pixels(layer):
        return {}
    if kind == "Pad" and not layer.has_input(2):
        zero = Constant(np.array(layer.attribute("value", 0), dtype_of(layer.input(0))))
        return {0: layer.input(0), 2: zero}
    return {index: layer.input(index) for index in _PICKING[kind] or range(len(layer.values))}


def _is_data(layer: OnnxLayer, position: int) -> bool:
    """Whether this result holds elements, and not their positions."""
    return layer.kind == "Split" or (position == 0 and layer.kind not in ("ArgMax", "ArgMin"))


def _on_twins(layer: OnnxLayer, picked: dict[int, Expr], results: list[Value]) -> list[Value]:
    forms, dtype = layer.forms, dtype_of(next(iter(picked.values())))
    signed = layer.with_inputs({i: forms.signed(value) for i, value in picked.items()}).convert()
    return [
        forms.as_declared(as_tensor(twin), dtype) if _is_data(layer, position) else twin
        for position, twin in enumerate(signed)
    ]


def _on_stored(layer: OnnxLayer, picked: dict[int, Expr], results: list[Value]) -> list[Value]:
    forms = layer.forms
    source = forms.of.get(next(iter(picked.values())))
    is_moving = layer.kind in _MOVING
    if len(picked) == 1 and (
        isinstance(source, Steps) or (is_moving and isinstance(source, Table))
    ):
        moved = layer.with_inputs({0: source.stored}).convert()
        for position, (real, stored) in enumerate(zip(results, moved)):
            if _is_data(layer, position):
                forms.of[as_tensor(real)] = dataclasses.replace(source, stored=as_tensor(stored))
        return [a if _is_data(layer, i) else b for i, (a, b) in enumerate(zip(results, moved))]
    for position, real in enumerate(results):
        if _is_data(layer, position) and (form := _picked_form(layer, picked, position)):
            forms.of[as_tensor(real)] = form
    return results


def _picked_form(layer: OnnxLayer, picked: dict[int, Expr], position: int) -> Form | None:
    def store(grid: Grid) -> Expr | None:
        stored = {i: each for i, v in picked.items() if (each := layer.forms.store(v, grid))}
        if len(stored) < len(picked):
            return None
        return as_tensor(layer.with_inputs(stored).convert()[position])

    shared = _shared_grid(layer, list(picked.values()))
    if shared and (stored := store(shared)):
        return Steps(stored, shared.scale, shared.zero_point)
    pending = _waiting(layer, list(picked.values()), store)
    return pending and _in_this_layer(layer, pending)


def _shared_grid(layer: OnnxLayer, values: Sequence[Expr]) -> Grid | None:
    """The grid that all the values lie on exactly, as data and a padding of zeros do."""
    first = layer.forms.steps(values[0])
    if first is None:
        return None

    def lies_on_it(value: Expr) -> bool:
        if steps := layer.forms.steps(value):
            return steps.grid == first.grid
        return layer.graph.is_known(value) and not layer.graph.evaluate(value).any()

    return first.grid if all(map(lies_on_it, values)) else None
