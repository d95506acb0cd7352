"""Integer convolutions and dense layers, from weights in the order that ONNX keeps them."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from cgen._base.dtypes import Array
from cgen._frontends.graph import Graph
from cgen._frontends.onnx.forms import Grid, Steps, Weights, fits, narrowest
from cgen._frontends.onnx.linear import by_rows
from cgen._frontends.onnx.windows import Window, on_image
from cgen._ir.ops.integer.arithmetic import split_factor
from cgen._ir.relay.expr import Expr

# A filter that can move its output by less than this part of a step gives its bias alone.
_FAINT = 2.0**-6
# The multiplier of a smaller one can be 0.
_SMALLEST_FACTOR = 2.0**-31


@dataclass(frozen=True, eq=False)
class Filters:
    """Integer weights whose first axis counts the filters, and each one's scale and real bias."""

    steps: Array
    scales: Array
    bias: Array

    @classmethod
    def of(cls, weights: Weights, bias: Any = 0.0) -> Filters | None:
        """None unless each filter has one positive scale."""
        if not weights.steps.size or not fits(weights.steps, "int16"):
            return None
        count = len(weights.steps)
        scales = weights.scales.reshape(len(weights.scales), -1).astype(np.float64)
        if not np.all((scales == scales[:, :1]) & (scales > 0) & np.isfinite(scales)):
            return None
        return cls(weights.steps, np.resize(scales[:, 0], count), np.resize(bias, count))

    def dense(self, graph: Graph, data: Steps, grid: Grid) -> Expr | None:
        operands = self._operands(graph, self.steps, data, grid)
        if operands is None:
            return None
        arrays, fields = operands
        return by_rows(
            graph, data.stored, lambda x: graph.call("integer.dense", x, *arrays, **fields)
        )

    def convolution(
        self,
        graph: Graph,
        data: Steps,
        grid: Grid,
        window: Window,
        name: str = "integer.conv2d",
        **attributes: Any,
    ) -> Expr | None:
        """Of NCW or NCHW data, with weights [filters, channels / groups, *taps]."""
        window = window.planar()
        taps_first = self.steps.reshape(*self.steps.shape[:2], *window.kernel).transpose(0, 2, 3, 1)
        operands = self._operands(graph, taps_first, data, grid)
        if operands is None:
            return None
        arrays, fields = operands
        fields |= attributes | window.attributes
        return on_image(graph, data.stored, lambda x: graph.call(name, x, *arrays, **fields))

    def _operands(
        self, graph: Graph, weights: Array, data: Steps, grid: Grid
    ) -> tuple[list[Array], dict[str, Any]] | None:
        """The constants and the fields of the layer, if integers hold its sums finely enough."""
        graph.budget.count_bytes(weights.size)
        scales = self.scales * data.scale
        products = abs(weights).reshape(len(weights), -1).sum(axis=1) * float(data.reach)
        # In the steps of a filter that has all but died, its bias would be beyond any integer.
        is_faint = (products * scales < _FAINT * grid.scale) & (self.bias != 0)
        weights = weights * ~is_faint.reshape(-1, *[1] * (weights.ndim - 1))
        scales = np.where(is_faint, _FAINT * grid.scale, scales)
        bias = np.rint(self.bias / scales)
        bounds = products + abs(bias)
        if not np.all(bounds < 2**47) or not np.all(scales / grid.scale < 2**13):
            return None
        lost = np.where(scales / grid.scale < _SMALLEST_FACTOR, bounds * scales, 0)
        if not grid.hides(lost + abs(bias * scales - self.bias)):
            return None
        # Sums that are the result itself wrap, as ONNX says.
        is_narrow = grid.dtype == "int32" or fits(bounds, "int32")
        multipliers, shifts = np.array([split_factor(s / grid.scale) for s in scales], np.int32).T
        fields = {**grid.attributes, "input_zero_point": data.zero_point}
        fields["rounding"] = "upward" if is_narrow else "wide"
        bias = bias.astype(np.int32 if is_narrow else np.int64)
        return [narrowest(weights), bias, multipliers.copy(), shifts.copy()], fields
