"""Reading an image between its pixels, one axis after the other, the last one first.

Interpolation is in float32, in TVM's order of operations, because an integer result is its
truncation: one unit in the last place could change it. Taps outside the image repeat the edge.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce
from operator import add
from typing import Any

import numpy as np

from cgen._base.dtypes import Array
from cgen._ir.loops import tir
from cgen._ir.ops.nn.layout import along
from cgen._ir.ops.nn.stages import clamped, guarded, inside

# The position of a pixel on one axis, and its weight.
Tap = tuple[Any, tir.PrimExpr]


def interpolation_dtype(dtype: str) -> str:
    return "float64" if dtype == "float64" else "float32"


def weighted_sum(
    axes: Sequence[Sequence[Tap]],
    read: Callable[[tuple[Any, ...]], tir.PrimExpr],
    chosen: tuple[Any, ...] = (),
) -> tir.PrimExpr:
    """The sum over every choice of one tap on each axis, of the pixel there times the weights."""
    if not axes:
        return read(chosen)
    terms = [weighted_sum(axes[1:], read, (*chosen, at)) * weight for at, weight in axes[0]]
    total: tir.PrimExpr = reduce(add, terms)
    return total


@dataclass(frozen=True)
class Interpolation:
    """Linear, or cubic with Keys' parameter `alpha`."""

    cubic: bool = False
    alpha: float = -0.5
    # Whether cubic taps outside the image are left out, and the other weights scaled up.
    exclude_outside: bool = False

    @property
    def offsets(self) -> range:
        """Where the taps lie, from the pixel at or before the point."""
        return range(-1, 3) if self.cubic else range(2)

    def array_weights(self, fractions: Array) -> list[Array]:
        if not self.cubic:
            return [1 - fractions, fractions]
        square, cube = fractions * fractions, fractions * fractions * fractions
        a = self.alpha
        return [
            a * (cube - 2 * square + fractions),
            (a + 2) * cube - (3 + a) * square + 1,
            -(a + 2) * cube + (3 + 2 * a) * square - a * fractions,
            -a * cube + a * square,
        ]

    def resample(self, image: Array, axis: int, points: Array) -> Array:
        """The image's values at `points` along one axis."""
        floors = np.floor(points)
        positions = [floors.astype(np.int64) + offset for offset in self.offsets]
        weights = self.array_weights((points - floors).astype(image.dtype))
        if self.cubic and self.exclude_outside:
            weights = [
                w * ((at >= 0) & (at < image.shape[axis])) for w, at in zip(weights, positions)
            ]
            weights = [weight / sum(weights) for weight in weights]
        terms = [
            image.take(at, axis, mode="clip") * along(weight, axis, image.ndim)
            for at, weight in zip(positions, weights)
        ]
        return np.asarray(sum(terms))

    def weights(self, t: tir.PrimExpr) -> list[tir.PrimExpr]:
        if not self.cubic:
            return [1 - t, t]
        t2, alpha = t * t, self.alpha
        t3 = t2 * t
        before = (t3 - t2 * 2 + t) * alpha
        first = t3 * (alpha + 2) - t2 * (alpha + 3) + 1
        second = t2 * (2 * alpha + 3) - t3 * (alpha + 2) - t * alpha
        return [before, first, second, t2 * alpha - t3 * alpha]

    def unbounded_taps(self, point: tir.PrimExpr) -> list[Tap]:
        """The taps for a point, which may lie outside the image."""
        floor = tir.floor(point)
        positions = [floor.astype("int32") + offset for offset in self.offsets]
        return list(zip(positions, self.weights(point - floor)))

    def taps(self, floor: tir.PrimExpr, fraction: tir.PrimExpr, size: int) -> list[Tap]:
        """The taps for the point `floor + fraction`, all within an axis of `size`."""
        positions = [floor + offset for offset in self.offsets]
        weights = self.weights(fraction)
        if self.cubic and self.exclude_outside:
            weights = [guarded(inside([at], [size]), w) for at, w in zip(positions, weights)]
            total = reduce(add, weights)
            weights = [weight / total for weight in weights]
        return [(clamped(at, 0, size - 1), weight) for at, weight in zip(positions, weights)]
