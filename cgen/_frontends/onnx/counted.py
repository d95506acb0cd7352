"""Tensors whose length the data decides, such as the boxes that a detector keeps.

Memory is fixed, so such a tensor has room for the most rows that there can be, and a count of those
that are valid. Both kinds of value here exist only while importing.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from cgen._base.dtypes import Array
from cgen._frontends.graph import Argument, GraphBuilder, shape_of
from cgen._ir.ops.shapes import replaced
from cgen._ir.relay.expr import Constant, Expr


@dataclass(frozen=True)
class Count:
    """An int32 scalar from 0 to `most`. Equal counts are known to be the same at run time."""

    value: Expr
    most: int

    def sizes(self, at_zero: Array, at_one: Array) -> Sizes | Constant:
        return Sizes(self, at_zero, at_one) if np.any(at_zero != at_one) else Constant(at_zero)


@dataclass(frozen=True, eq=False)
class Counted:
    """Only the first `count` positions along `axis` are valid. The others hold anything."""

    padded: Expr
    axis: int
    count: Count

    def filled(self, graph: GraphBuilder, fill: Argument = 0) -> Expr:
        """With `fill` at the positions that are not valid."""
        shape = shape_of(self.padded)
        start, stop, step = (Constant(np.int32(each)) for each in (0, shape[self.axis], 1))
        bounds = {"start": start, "stop": stop, "step": step}
        positions = graph.call("arange", *bounds.values(), **bounds, dtype="int32")
        along = graph.reshape(positions, replaced([1] * len(shape), self.axis, -1))
        return graph.call("where", graph.call("less", along, self.count.value), self.padded, fill)

    @property
    def shape(self) -> Sizes:
        shape = shape_of(self.padded)
        return Sizes(self.count, *(np.array(replaced(shape, self.axis, n)) for n in (0, 1)))


@dataclass(frozen=True, eq=False)
class Sizes:
    """Integers of shape arithmetic, each `a * count + b`, by their values for counts 0 and 1."""

    count: Count
    at_zero: Array
    at_one: Array

    @property
    def slopes(self) -> Array:
        return np.asarray(self.at_one - self.at_zero)

    def at(self, count: int) -> Constant:
        return Constant(np.asarray(self.at_zero + count * self.slopes, self.at_zero.dtype))

    def computed(self, graph: GraphBuilder) -> Expr:
        """As an ordinary tensor."""
        count = graph.cast(self.count.value, self.at_zero.dtype.name)
        return graph.call("add", graph.call("multiply", count, self.slopes), self.at_zero)
