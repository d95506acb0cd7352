"""Folds constant scales and shifts into the weights and the bias of float layers.

Backwards, a scale after a layer multiplies its filters. Forwards, a scale before it multiplies the
weights of each input channel. Both pass through sums, and through a ReLU if they are positive.
Results change by rounding only, so a fold that could overflow or cancel many digits is not made.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from cgen._base.dtypes import Array, is_float
from cgen._ir.ops import nn, tensor
from cgen._ir.relay.expr import Call, Constant, Expr
from cgen._lowering.passes.building import (
    along_axis,
    altered,
    build,
    call_of,
    dtype_of,
    operator_of,
    rank_of,
    shape_of,
    size_of,
    varies_only_along,
)
from cgen._lowering.passes.rewriting import Graph, Rule, rule
from cgen._lowering.passes.weights import hybrid_weights

_LAYERS = (nn.Conv2D, nn.Conv3D, nn.Conv2DTranspose, nn.Dense)
_SUMS = (tensor.Add, tensor.Subtract)
# How many operators a scale may pass on its way to a layer.
_REACH = 6
# Scales and the weights that take them up stay below this, far from any overflow. Biases are
# divided by more than its inverse.
_LARGEST_SCALE = np.float64(2**40)
# A folded shift may add terms of this total size to a sum. The data cancels them, but not their
# rounding errors, which in float32 then stay near 1e-5.
_LARGEST_SHIFTED_SUM = 128.0


def is_small_shift(shift: Array) -> bool:
    """Whether a sum with it may be reordered. Adding a large number rounds the data, which a model
    may count on: `x + 1.5 * 2^23 - 1.5 * 2^23` is a whole number."""
    return bool((abs(shift) <= _LARGEST_SHIFTED_SUM).all())


class _Scale(NamedTuple):
    """A factor for each position on one axis."""

    vector: Expr
    axis: int
    least: float
    largest_magnitude: float

    def applied(self, operand: Expr, axis: int, rank: int, divide: bool = False) -> Call:
        action = tensor.Divide() if divide else tensor.Multiply()
        return build(action, operand, along_axis(self.vector, axis, rank))


def _scale_of(product: Call, axis: int, graph: Graph) -> tuple[Expr, _Scale] | None:
    """The other operand, if one operand is a constant that varies only along `axis`."""
    for data, factor in (product.args, product.args[::-1]):
        if graph.stored_bytes(data) is not None or data.checked_type != product.checked_type:
            continue
        values = graph.value(factor) if _lies_along(factor, axis, product) else None
        if values is None or not (abs(values) < _LARGEST_SCALE).all():
            continue
        ones = tuple(at for at, size in enumerate(values.shape) if size == 1)
        if values.size == 1:
            factor = Constant(np.full(shape_of(product)[axis], values.item(), values.dtype))
        elif ones:
            factor = build(tensor.Squeeze(axis=ones), factor)
        return data, _Scale(factor, axis, float(values.min()), float(abs(values).max()))
    return None


def _lies_along(operand: Expr, axis: int, result: Expr) -> bool:
    return varies_only_along(shape_of(operand), axis, rank_of(result))


def _is_float_layer(layer: Call, graph: Graph, any_weights: bool) -> bool:
    dtypes = {dtype_of(each) for each in (layer, *layer.args)}
    is_known = any_weights or graph.stored_bytes(layer.args[1]) is not None
    return dtypes in ({"float32"}, {"float64"}) and is_known


def _result_axes(layer: Call) -> tuple[int, int] | None:
    """The axis of the result's channels, and the axis of the weights that matches it."""
    op = operator_of(layer)
    if isinstance(op, nn.Dense):
        return rank_of(layer) - 1, 0
    axis, weight_axis = op.result_layout.index("C"), op.kernel_layout.index("O")
    matches = shape_of(layer)[axis] == shape_of(layer.args[1])[weight_axis]
    return (axis, weight_axis) if matches else None


def _input_axes(layer: Call) -> tuple[int, int] | None:
    op, (data, weights) = operator_of(layer), layer.args
    if isinstance(op, nn.Dense):
        return rank_of(data) - 1, 1
    axis = op.data_layout.index("C")
    weight_axis = op.kernel_layout.index("I" if op.groups == 1 else "O")
    matches = op.groups in (1, shape_of(data)[axis])
    matches &= shape_of(data)[axis] == shape_of(weights)[weight_axis]
    return (axis, weight_axis) if matches else None


class _Folder:
    def __init__(self, graph: Graph, any_weights: bool) -> None:
        self._graph = graph
        self._any_weights = any_weights

    def scaled_weights(self, weights: Expr, scale: _Scale, axis: int) -> Expr | None:
        values = self._graph.value(weights)
        largest = 0.0 if values is None else float(abs(values).max(initial=0))
        fits = largest * max(scale.largest_magnitude, 1) < _LARGEST_SCALE
        return scale.applied(weights, axis, rank_of(weights)) if fits else None

    def _may_pass(self, bias: Expr) -> bool:
        values = self._graph.value(bias)
        return self._any_weights if values is None else is_small_shift(values)

    def scaled(self, node: Expr, scale: _Scale, reach: int = _REACH) -> Expr | None:
        """The node times the scale, if layers within reach can take all of it up."""
        call = self._graph.private(node, *_LAYERS, *_SUMS, nn.BiasAdd, nn.Relu) if reach else None
        if call is None:
            return None
        if isinstance(call.operator, _LAYERS):
            axes = _is_float_layer(call, self._graph, self._any_weights) and _result_axes(call)
            if not axes or axes[0] != scale.axis:
                return None
            weights = self.scaled_weights(call.args[1], scale, axes[1])
            return None if weights is None else altered(call, call.args[0], weights)
        if isinstance(call.operator, nn.Relu) and scale.least <= 0:
            return None
        taken = [
            self.scaled(arg, scale, reach - 1) if arg.checked_type == call.checked_type else None
            for arg in call.args
        ]
        biases = (arg for new, arg in zip(taken, call.args) if not new)
        if not any(taken) or not all(map(self._may_pass, biases)):
            return None
        args = [new or _scaled_bias(call, arg, scale) for new, arg in zip(taken, call.args)]
        return altered(call, *filter(None, args)) if all(args) else None

    def unscaled(self, node: Expr, axis: int, reach: int = _REACH) -> tuple[Expr, _Scale] | None:
        """The node divided by a scale that lies within reach before it, and that scale."""
        call = self._graph.private(node, tensor.Multiply, *_SUMS, nn.Relu) if reach else None
        if call is None or call_of(call, tensor.Multiply):
            return _scale_of(call, axis, self._graph) if call else None
        data, *biases = call.args
        if data.checked_type != call.checked_type:
            return None
        found = self.unscaled(data, axis, reach - 1)
        if not found or not all(_lies_along(bias, axis, call) for bias in biases):
            return None
        data, scale = found
        if scale.least < 1 / _LARGEST_SCALE or not all(map(self._may_pass, biases)):
            return None
        shifts = (scale.applied(bias, axis, rank_of(call), divide=True) for bias in biases)
        return altered(call, data, *shifts), scale


def _scaled_bias(call: Call, bias: Expr, scale: _Scale) -> Expr | None:
    rank = rank_of(call)
    if isinstance(call.operator, nn.BiasAdd):
        is_aligned = bias is call.args[1] and call.operator.axis % rank == scale.axis
        return scale.applied(bias, 0, 1) if is_aligned else None
    is_small = isinstance(call.operator, _SUMS) and _lies_along(bias, scale.axis, call)
    return scale.applied(bias, scale.axis, rank) if is_small else None


def fold_backward(any_weights: bool = False) -> Rule:
    """Without `any_weights`, only constant ones: others would be scaled on every run."""

    @rule(tensor.Multiply)
    def scale_after_layer(call: Call, _: Any, graph: Graph) -> Expr | None:
        for axis in range(rank_of(call)) if is_float(dtype_of(call)) else ():
            found = _scale_of(call, axis, graph)
            if found and (result := _Folder(graph, any_weights).scaled(*found)):
                return result
        return None

    return scale_after_layer


def fold_forward(any_weights: bool = False) -> Rule:
    @rule(nn.Conv2D, nn.Conv3D, nn.Dense)
    def scale_before_layer(call: Call, _: Any, graph: Graph) -> Expr | None:
        data, weights = call.args
        axes = _is_float_layer(call, graph, any_weights) and _input_axes(call)
        if not axes or hybrid_weights(weights, graph):  # These have one scale for each filter.
            return None
        folder = _Folder(graph, any_weights)
        found = folder.unscaled(data, axes[0])
        scaled = found and folder.scaled_weights(weights, found[1], axes[1])
        return altered(call, found[0], scaled) if found and scaled else None

    return scale_before_layer


def _biased_layer(node: Expr, graph: Graph) -> Call | None:
    """The sum, if the node adds a constant to a layer and nothing else uses either."""
    total = graph.private(node, tensor.Add)
    layer = total and graph.private(total.args[0], *_LAYERS)
    return total if total and layer and graph.stored_bytes(total.args[1]) is not None else None


@rule(tensor.Add)
def merge_biases(call: Call, op: tensor.Add, graph: Graph) -> Expr | None:
    inner, shift = _biased_layer(call.args[0], graph), call.args[1]
    if not inner or graph.stored_bytes(shift) is None or dtype_of(call) == "float16":
        return None
    bias = build(op, inner.args[1], shift)
    if size_of(bias) > max(size_of(inner.args[1]), size_of(shift)):
        return None
    if is_float(dtype_of(call)):
        first, second = map(graph.value, bias.args)
        # The first may be large: a small second leaves it to round the data as before.
        if first is None or second is None or not is_small_shift(second):
            return None
        if first.any() and (first == -second).all():  # Such a pair is there only to round.
            return None
    return altered(call, inner.args[0], bias)


@rule(tensor.Divide)
def divide_layer(call: Call, _: Any, graph: Graph) -> Expr | None:
    """A quotient becomes a product only where the weights will take it up."""
    data, divisor = call.args
    if dtype_of(call) != "float32" or not isinstance(divisor, Constant) or not divisor.array.all():
        return None
    with np.errstate(over="ignore"):
        product = build(tensor.Multiply(), data, 1 / divisor.array)
    return fold_backward().rewrite(product, None, graph)


@rule(nn.Conv2D, nn.Dense)
def shift_before_layer(call: Call, op: Any, graph: Graph) -> Expr | None:
    """The layer's answer to a constant shift is a bias, unless padding hides some of the shift."""
    total, weights = graph.private(call.args[0], tensor.Add), call.args[1]
    axes = total and _is_float_layer(call, graph, any_weights=False) and _input_axes(call)
    if not (total and axes) or graph.private(total.args[0], *_LAYERS):
        return None
    data, shift = total.args
    if not (isinstance(shift, Constant) and _lies_along(shift, axes[0], total)):
        return None
    patch = _patch_shape(call, op)
    if patch is None or shape_of(data) != shape_of(total) or not is_small_shift(shift.array):
        return None
    shifts = np.broadcast_to(shift.array, patch)
    terms = graph.value(altered(call, abs(shifts), build(tensor.Abs(), weights)))
    if terms is None or not (terms <= _LARGEST_SHIFTED_SUM).all():
        return None
    bias = graph.value(altered(call, shifts, weights))
    return None if bias is None else build(tensor.Add(), altered(call, data), bias)


def _patch_shape(layer: Call, op: Any) -> list[int] | None:
    """The shape of the data that gives one pixel of the result, unless the layer is padded."""
    shape = shape_of(layer.args[0])
    if isinstance(op, nn.Dense):
        return [*[1] * (len(shape) - 1), shape[-1]]
    geometry = op.geometry(shape, shape_of(layer.args[1]))
    if any(op.padding):
        return None
    down, across = (slide.span for slide in geometry.window)
    sizes = {"N": 1, "H": down, "W": across}
    return [sizes.get(letter, size) for letter, size in zip(op.data_layout, shape)]


BACKWARD = (fold_backward(), divide_layer, merge_biases)
FORWARD = (fold_forward(), shift_before_layer)
