"""A convolution or a dense layer as matrices, one for each group, that multiply patches of data."""

from __future__ import annotations

import numpy as np

from cgen._base.dtypes import Array
from cgen._ir.ops import nn
from cgen._ir.relay.expr import Constant, Expr
from cgen._lowering.passes.building import call_of, operator_of, shape_of
from cgen._lowering.passes.quantized.calls import is_float_tensor


def has_weights(node: Expr) -> bool:
    call = call_of(node, nn.Conv2D, nn.Conv2DTranspose, nn.Dense)
    if not call or not all(map(is_float_tensor, (call, *call.args))):
        return False
    return isinstance(call.args[1], Constant)


def has_filters(node: Expr) -> bool:
    """Whether the functions below take it."""
    return has_weights(node) and not call_of(node, nn.Conv2DTranspose)


def weights_of(layer: Expr) -> Constant:
    weights = layer.children()[1]
    assert isinstance(weights, Constant)
    return weights


def matrices(layer: Expr) -> Array:
    """[groups, filters of a group, terms]. The terms of one channel lie together."""
    weights, groups = weights_of(layer).array, getattr(operator_of(layer), "groups", 1)
    return weights.reshape(groups, len(weights) // groups, -1)


def patches(layer: Expr, data: Array, chosen: Array | None = None) -> Array:
    """[groups, pixels, terms], for all pixels of the result or those with the chosen numbers."""
    op, (groups, _, terms) = operator_of(layer), matrices(layer).shape
    if isinstance(op, nn.Dense):
        rows = data.reshape(1, -1, terms)
        return rows if chosen is None else rows[:, chosen]
    windows = op.geometry(data.shape, shape_of(weights_of(layer))).window.views(data, (1, 2))
    if chosen is not None:
        windows = windows[np.unravel_index(chosen, windows.shape[:3])]
    return np.asarray(windows.reshape(-1, groups, terms).transpose(1, 0, 2))


def filtered(layer: Expr, data: Array, filters: Array) -> Array:
    """The layer's result with these matrices. In float32, it is far quicker than the reference."""
    sums = patches(layer, data) @ filters.transpose(0, 2, 1)
    return np.asarray(sums.transpose(1, 0, 2).reshape(shape_of(layer)))
