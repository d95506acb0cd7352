"""Chooses the grid of each group: the range with the least error in what its readers compute.

A narrower range clips more and rounds less. Both errors are weighed after the activation function
that follows, so no steps are spent where that is flat.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cgen._base.dtypes import Array
from cgen._ir.ops import nn, qnn, tensor
from cgen._ir.relay.evaluation import ConstantEvaluator
from cgen._ir.relay.expr import Expr, error_at
from cgen._ir.relay.module import IRModule
from cgen._lowering.passes.building import call_of, operator_of
from cgen._lowering.passes.quantized.calls import is_float_tensor
from cgen._lowering.passes.quantized.grids import Grid, conversion_grid
from cgen._lowering.passes.quantized.reductions import BYTE_SHARES, WORD_SHARES
from cgen._lowering.passes.quantized.words import FRACTIONS
from cgen._tools.quantizer.groups import Group
from cgen._tools.quantizer.placement import Placement
from cgen._tools.quantizer.simulation import Samples, run_through, simulate

# Values wait until there are this many, since counting few at a time is slow.
_BATCH = 1 << 14
# The multiples of the extremes that are tried as bounds.
_BOUNDS = 2 ** (np.r_[0:-145:-1, 1:25] / 24)
# The tail beyond an extreme is estimated from this many peaks, at these multiples of their spread.
_PEAKS, _TAIL = 12, np.arange(0.25, 6, 0.5)
# 16 bits can spare one for values beyond those of the samples.
_HEADROOM = 2.0
# How far below its row's largest a softmax's input still matters.
_SOFTMAX_DEPTH = {"int8": 8.0, "int16": 12.0}
_SMALLEST_RANGE = 1e-20


class Histogram:
    """Its bins are the upper halves of float32 numbers, so it needs no range beforehand."""

    def __init__(self) -> None:
        self.low, self.high = 0.0, 0.0
        self._bins, self._counts = np.zeros(0, np.intp), np.zeros(0, np.int64)
        self._waiting: list[Array] = []
        # The lowest minima and the highest maxima of single tensors, the most extreme first.
        self._minima, self._maxima = np.zeros((2, 0))

    def add(self, values: Array) -> None:
        self._waiting.append(values.ravel())
        if len(self._waiting) * (values.size + 64) >= _BATCH:
            self.count()

    def count(self) -> None:
        if not self._waiting:
            return
        values, self._waiting = np.stack(self._waiting), []
        self.low, self.high = (
            float(values.min(initial=self.low)),
            float(values.max(initial=self.high)),
        )
        self._minima = np.sort(np.append(self._minima, values.min(axis=1)))[:_PEAKS]
        self._maxima = np.sort(np.append(self._maxima, values.max(axis=1)))[::-1][:_PEAKS]
        counts = np.bincount(values.ravel().view(np.uint32) >> 16, minlength=1 << 16)
        counts[self._bins] += self._counts
        self._bins = np.flatnonzero(counts)
        self._counts = counts[self._bins]

    def distribution(self) -> tuple[Array, Array]:
        """Values and their shares. Zeros are left out, since they are exact.

        Other samples will go beyond these extremes. So each gets an exponential tail of the weight
        of one value, as long as the gaps between the peaks suggest.
        """
        middles = (self._bins.astype(np.uint32) << 16 | 1 << 15).view(np.float32)
        values, counts = [middles.clip(self.low, self.high)], [self._counts.astype(float)]
        for peaks in (self._minima, self._maxima) if len(self._maxima) > 1 else ():
            values.append(peaks[0] + (peaks[:-1] - peaks[-1]).mean() * _TAIL)
            counts.append(np.exp(-_TAIL) / np.exp(-_TAIL).sum())
        joined, shares = np.concatenate(values), np.concatenate(counts) / max(self._counts.sum(), 1)
        is_kept = abs(joined) > _SMALLEST_RANGE
        return joined[is_kept], shares[is_kept]


class _Errors(NamedTuple):
    """Mean squares, as parts of the signal's: of clipping at each bound, and of a unit step."""

    below: Array
    above: Array
    rounding: Array


def chosen_grids(
    module: IRModule, placement: Placement, groups: Sequence[Group], samples: Samples
) -> dict[Expr, Grid]:
    """The grid of each stored tensor."""
    dtypes = {member: group.dtype for group in groups for member in group.members}
    histograms = {node: Histogram() for node in placement.readers}
    softmaxes = {node: _softmax_after(node, placement) for node in histograms}

    def watch(node: Expr, value: Array) -> Array:
        seen = value
        if softmax := softmaxes[node]:
            largest = value.max(axis=operator_of(softmax).axis, keepdims=True)
            seen = np.maximum(value, largest - np.float32(_SOFTMAX_DEPTH[dtypes[node]]))
        histograms[node].add(seen)
        return value

    run_through(simulate(module, samples, histograms, watch))
    for node, histogram in histograms.items():
        histogram.count()
        if not np.isfinite([histogram.low, histogram.high]).all():
            cause = "this tensor is NaN or infinite on the calibration samples"
            raise error_at(node, cause, "Check that they are scaled as those of the training were.")
    grids: dict[Expr, Grid] = {}
    for group in groups:
        read = {node: histograms[node] for node in group.members if node in histograms}
        grid = _fixed_grid(group, placement, dtypes) or _fitted_grid(group, read, placement)
        grids |= dict.fromkeys(group.members, grid)
    return grids


def _softmax_after(node: Expr, placement: Placement) -> Expr | None:
    layers = [placement.stored.get(reader, reader) for reader in placement.readers[node]]
    return call_of(layers[0], nn.Softmax) if len(layers) == 1 else None


def _fixed_grid(group: Group, placement: Placement, dtypes: dict[Expr, str]) -> Grid | None:
    """The grid that the model states, or on which an operator gives its results anyway."""
    for member in group.members:
        readers = placement.readers.get(member, [])
        if len(readers) == 1 and call_of(readers[0], qnn.QnnQuantize) and len(group.members) == 1:
            return conversion_grid(readers[0], placement.graph)
    if len(group.origins) != 1:
        return None
    (origin,) = group.origins
    if call_of(origin, qnn.QnnDequantize):
        return conversion_grid(origin, placement.graph)
    if call_of(origin, nn.Softmax) and group.dtype == "int16":
        return WORD_SHARES if dtypes.get(origin.children()[0]) == "int8" else FRACTIONS
    return (
        FRACTIONS
        if call_of(origin, tensor.Sigmoid, tensor.Tanh) and group.dtype == "int16"
        else None
    )


def _fitted_grid(group: Group, read: dict[Expr, Histogram], placement: Placement) -> Grid:
    low = min((histogram.low for histogram in read.values()), default=0.0)
    high = max((histogram.high for histogram in read.values()), default=0.0)
    if high - low < _SMALLEST_RANGE:
        low, high = -1.0, 1.0
    if group.dtype == "int16":
        return Grid.of("int16", float(np.float32(max(-low, high) * _HEADROOM / 32767)))
    if high > 0.5 and all(call_of(origin, nn.Softmax) for origin in group.origins):
        return BYTE_SHARES
    if not any(_softmax_after(node, placement) for node in read):
        low, high = _least_error(low, high, read, placement)
    scale = float(np.float32((high - low) / 255))
    return Grid.of("int8", scale, round(-128 - low / scale))


def _least_error(
    low: float, high: float, read: dict[Expr, Histogram], placement: Placement
) -> tuple[float, float]:
    lows, highs = low * _BOUNDS, high * _BOUNDS
    steps = (highs - lows[:, None]) / 255
    total = np.zeros(steps.shape)
    for node, histogram in read.items():
        for reader in dict.fromkeys(placement.readers[node]):
            is_table = placement.arguments.get(reader) is node and is_float_tensor(reader)
            errors = _errors(node, reader if is_table else node, histogram, lows, highs)
            total += errors.below[:, None] + errors.above + errors.rounding * steps**2
    row, column = np.unravel_index(np.nan_to_num(total, nan=np.inf).argmin(), total.shape)
    return float(lows[row]), float(highs[column])


def _errors(node: Expr, result: Expr, histogram: Histogram, lows: Array, highs: Array) -> _Errors:
    """`result` is an elementwise function of the node, or the node itself."""

    def function(values: Array) -> Array:
        evaluator = ConstantEvaluator(given={node: values.astype(np.float32)})
        return np.ravel(values if result is node else evaluator.value(result)).astype(np.float64)

    values, shares = histogram.distribution()
    results, half = function(values), (highs[0] - lows[0]) / 510
    with np.errstate(all="ignore"):
        weights = shares / (shares @ results**2 + _SMALLEST_RANGE**2)
        inside = (values + side * half for side in (1, -1))
        after, before = (function(each.clip(lows[0], highs[0])) for each in inside)
        slopes = np.nan_to_num((after - before) / (2 * half), posinf=0, neginf=0)
        below = np.where(values < lows[:, None], function(lows)[:, None] - results, 0)
        above = np.where(values > highs[:, None], function(highs)[:, None] - results, 0)
        return _Errors(below**2 @ weights, above**2 @ weights, slopes**2 @ weights / 12)
