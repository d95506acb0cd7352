"""Rounds weights to int8 so that their errors cancel on the calibration samples.

A layer's data is not what it was in floats: it has been rounded since the layer before. The weights
are first fitted to that, by least squares. Then they are rounded one by one, and those that remain
make up for each error, as far as their inputs are correlated. The bias corrects the mean.
"""

from __future__ import annotations

import math
from collections import defaultdict, deque
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from cgen._base.dtypes import Array
from cgen._ir.relay.expr import Expr
from cgen._ir.relay.module import IRModule
from cgen._lowering.passes.building import operator_of, shape_of
from cgen._lowering.passes.quantized.grids import Grid
from cgen._tools.quantizer.filters import (
    filtered,
    has_filters,
    has_weights,
    matrices,
    patches,
    weights_of,
)
from cgen._tools.quantizer.placement import Placement
from cgen._tools.quantizer.simulation import Samples, float_layer, in_step, simulate

# Of a larger image, this many random pixels count.
_PIXELS = 256
# Patches wait until there are this many, since multiplying few at a time is slow.
_BATCH = 128
# Longer filters are cut into blocks, since time and memory grow with the square. The blocks of
# a layer hold about this many products in all.
_BLOCK, _LARGEST_TOTAL = 1024, 1 << 22
# The part of the mean variance that is added to each input's, so that no correlation is trusted
# fully. It grows where there are few patches for each weight.
_DAMPING, _SCARCITY_DAMPING = 0.001, 0.1
# No filter's scale is a smaller part of the layer's largest, so that its bias fits 32 bits.
_SMALLEST_SCALE = 2.0**-14


class Rounded(NamedTuple):
    stored: Array
    # One for each filter, shaped to broadcast against `stored`.
    scales: Array
    # To be added to the layer's bias.
    correction: Array

    def result(self, layer: Expr, data: Array) -> Array:
        real = (self.stored * self.scales).reshape(matrices(layer).shape)
        return np.asarray(filtered(layer, data, real) + self.correction)


class _Moments:
    """Sums over a layer's rounded patches, and over their errors."""

    def __init__(self, groups: int, terms: int) -> None:
        self.count = 0
        length = min(_BLOCK, _LARGEST_TOTAL // (groups * terms) + 1)
        self.blocks = [slice(start, start + length) for start in range(0, terms, length)]
        self.sums, self.error_sums = np.zeros((2, groups, terms))
        sizes = [len(range(terms)[block]) for block in self.blocks]
        self.products = [np.zeros((groups, size, size)) for size in sizes]
        self.error_products = [np.zeros((groups, size, size)) for size in sizes]
        self._waiting: list[tuple[Array, Array]] = []

    def add(self, rounded: Array, errors: Array) -> None:
        self._waiting.append((rounded, errors))
        if len(self._waiting) * rounded.shape[1] >= _BATCH:
            self.settle()

    def settle(self) -> None:
        if not self._waiting:
            return
        rounded, errors = (
            np.concatenate(each, 1, dtype=np.float64) for each in zip(*self._waiting)
        )
        self._waiting = []
        self.count += rounded.shape[1]
        self.sums += rounded.sum(axis=1)
        self.error_sums += errors.sum(axis=1)
        for block, products, error_products in zip(self.blocks, self.products, self.error_products):
            products += rounded[..., block].transpose(0, 2, 1) @ rounded[..., block]
            error_products += errors[..., block].transpose(0, 2, 1) @ rounded[..., block]


def rounded_weights(
    module: IRModule, placement: Placement, grids: Mapping[Expr, Grid], samples: Samples
) -> dict[Expr, Rounded]:
    """For the constant of each layer that is computed in integers."""
    layers = {weights_of(n): n for n in placement.stored.values() if has_weights(n)}
    moments: dict[Expr, _Moments] = {
        w: _Moments(*matrices(n).shape[::2]) for w, n in layers.items() if has_filters(n)
    }
    _measure(
        module, {n: grid for n, grid in grids.items() if not placement.sources(n)}, moments, samples
    )
    return {
        weights: _compensated(layer, moments[weights]) if weights in moments else _nearest(layer)
        for weights, layer in layers.items()
    }


def _measure(
    module: IRModule, grids: Mapping[Expr, Grid], moments: Mapping[Expr, _Moments], samples: Samples
) -> None:
    """Each sample runs in floats, and then with rounded tensors but the float layers' results."""
    recorded: dict[Expr, deque[tuple[Array, Array]]] = defaultdict(deque)
    random = np.random.default_rng(0)

    def record(layer: Expr, data: Array) -> Array:
        result = float_layer(layer, data)
        recorded[layer].append((data, result))
        return result

    def compare(layer: Expr, rounded: Array) -> Array:
        # Rounding may lead the model along another branch.
        exact, result = recorded[layer].popleft() if recorded[layer] else (rounded, None)
        if weights_of(layer) in moments:
            pixels = math.prod(shape_of(layer)[:-1])
            chosen = random.integers(pixels, size=_PIXELS) if pixels > _PIXELS else None
            pair = (patches(layer, each, chosen) for each in (rounded, exact - rounded))
            moments[weights_of(layer)].add(*pair)
        return float_layer(layer, rounded) if result is None else result

    first, second = in_step(samples)
    exact_runs = simulate(module, first, at_layer=record)
    rounded_runs = simulate(module, second, grids, lambda n, x: grids[n].rounded(x), compare)
    for _ in zip(exact_runs, rounded_runs):
        recorded.clear()


def _scales(weights: Array, axes: tuple[int, ...]) -> Array:
    scales = abs(weights).max(axis=axes, keepdims=True) / 127
    return np.asarray(np.maximum(scales, scales.max() * _SMALLEST_SCALE or 1), np.float32)


def _nearest(layer: Expr) -> Rounded:
    """For a transposed convolution, whose filters differ from pixel to pixel."""
    weights, axis = weights_of(layer).array, operator_of(layer).kernel_layout.index("O")
    scales = _scales(weights, tuple(at for at in range(weights.ndim) if at != axis))
    return Rounded(np.rint(weights / scales).astype(np.int8), scales, np.zeros((), np.float32))


def _compensated(layer: Expr, moments: _Moments) -> Rounded:
    moments.settle()
    exact, count = matrices(layer).astype(np.float64), max(moments.count, 1)
    means, error_means = moments.sums / count, moments.error_sums / count
    fitted, covariances = exact.copy(), []
    for block, products, error_products in zip(
        moments.blocks, moments.products, moments.error_products
    ):
        mean = means[:, None, block]
        covariances.append(_damped(products / count - mean.transpose(0, 2, 1) * mean, count))
        explained = error_products / count - error_means[:, block, None] * mean
        wanted = (exact[..., block] @ explained).transpose(0, 2, 1)
        fitted[..., block] += np.linalg.solve(covariances[-1], wanted).transpose(0, 2, 1)
    scales = _scales(fitted, (2,))
    parts = zip(moments.blocks, covariances)
    stored = np.concatenate([_in_turn(fitted[..., block] / scales, c) for block, c in parts], 2)
    correction = exact @ (means + error_means)[..., None] - (stored * scales) @ means[..., None]
    shape = shape_of(weights_of(layer))
    return Rounded(
        stored.reshape(shape).astype(np.int8),
        scales.reshape(-1, *[1] * (len(shape) - 1)),
        correction.ravel().astype(np.float32),
    )


def _damped(covariance: Array, count: int) -> Array:
    terms = covariance.shape[1]
    variance = np.trace(covariance, axis1=1, axis2=2)[:, None, None] / terms
    # An input that never varies leaves only rounding errors, which must not be fitted.
    floor = max(float(variance.max()), 0) * 1e-6 or 1
    damping = np.maximum(variance, floor) * (_DAMPING + _SCARCITY_DAMPING * terms / count)
    return np.asarray(covariance + damping * np.eye(terms))


def _in_turn(steps: Array, covariance: Array) -> Array:
    """Whole numbers near `steps`, which is [groups, filters, terms]. Strong inputs come first.

    With the covariance as `U @ U.T` for an upper triangle `U`, its column tells how much of each
    earlier error a weight can take up.
    """
    order = np.argsort(-np.einsum("gkk->k", covariance), kind="stable")
    backwards = order[::-1]
    upper = np.linalg.cholesky(covariance[:, backwards][:, :, backwards])[:, ::-1, ::-1]
    feedback = np.ascontiguousarray(
        (upper / np.einsum("gkk->gk", upper)[:, None]).transpose(0, 2, 1)
    )
    errors, stored = np.zeros(steps.shape), np.zeros(steps.shape)
    for turn, term in enumerate(order):
        owed = (errors[..., :turn] @ feedback[:, turn, :turn, None])[..., 0]
        stored[..., term] = np.rint(steps[..., term] + owed).clip(-127, 127)
        errors[..., turn] = steps[..., term] - stored[..., term]
    return stored
