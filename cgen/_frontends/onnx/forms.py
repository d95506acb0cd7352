"""How float tensors of a quantized graph can be had from integers.

Every node is first translated as it stands, in floats. If its inputs have forms, its result gets
one too. QuantizeLinear takes its input's form in place of the floats, which nothing then uses.

Integers are held signed: a uint8 as the int8 that is 128 less, and a uint16 likewise.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from cgen._base.dtypes import Array, integer_range
from cgen._frontends.graph import Graph, dtype_of
from cgen._ir.ops.integer.arithmetic import split_factor
from cgen._ir.ops.tensor import Cast
from cgen._ir.relay.expr import Constant, Expr

# How much lower the signed twin of each unsigned type lies.
OFFSETS = {"uint8": 1 << 7, "uint16": 1 << 15}
# Storing a pending layer calls those that it waits behind, so their number is bounded.
LONGEST_WAIT = 24


@dataclass(frozen=True)
class Grid:
    """A stored `q`, from `low` to `high`, means `scale * (q - zero_point)`."""

    dtype: str
    scale: float
    zero_point: int
    low: int
    high: int

    @classmethod
    def of(cls, dtype: str, scale: float = 1.0, zero_point: int = 0) -> Grid:
        return cls(dtype, scale, zero_point, *integer_range(dtype))

    def quantize(self, real: Any) -> Array:
        steps = np.rint(np.asarray(real, np.float32) / np.float32(self.scale))
        stored = np.nan_to_num(steps + self.zero_point).clip(self.low, self.high)
        return np.asarray(stored).astype(self.dtype)

    def hides(self, error: Any) -> bool:
        """Whether real values that are off by this much stay within half a step."""
        return bool(np.all(error <= self.scale / 2))

    def within(self, low: float, high: float) -> Grid:
        """Clamped to these real bounds too."""
        return dataclasses.replace(self, low=int(self.quantize(low)), high=int(self.quantize(high)))

    @property
    def attributes(self) -> dict[str, Any]:
        """The output fields of an integer operator."""
        clamp = {"a_min": self.low, "a_max": self.high, "output_zero_point": self.zero_point}
        return {**clamp, "out_dtype": self.dtype, "rounding": "upward"}

    def rescaling(self, scale: float) -> dict[str, Any]:
        """The same, with the factor for sums of this scale."""
        multiplier, shift = split_factor(scale / self.scale)
        return {**self.attributes, "multiplier": multiplier, "shift": shift}


@dataclass(frozen=True, eq=False)
class Steps:
    """`scale * (stored - zero_point)`, with one scale and zero point."""

    stored: Expr
    scale: float
    zero_point: int

    @property
    def grid(self) -> Grid:
        return Grid.of(dtype_of(self.stored), self.scale, self.zero_point)

    @property
    def reach(self) -> int:
        """The most steps that a value can lie from 0."""
        return max(self.grid.high - self.zero_point, self.zero_point - self.grid.low)


@dataclass(frozen=True, eq=False)
class Table:
    """A function of an int8 tensor, by its 256 values."""

    stored: Expr
    values: Array


@dataclass(frozen=True, eq=False)
class Pending:
    """A layer that waits to learn its output's grid. It gives None for one that it cannot meet."""

    store: Callable[[Grid], Expr | None]
    # The same layer with these numbers added along its last axis, if it can take them.
    with_bias: Callable[[Array], Pending] | None = None
    # How many such layers wait in a row.
    depth: int = 1


@dataclass(frozen=True, eq=False)
class Weights:
    """Known integers, less their zero points, and scales of the same rank that broadcast."""

    steps: Array
    scales: Array

    @classmethod
    def compact(cls, steps: Array, scales: Array) -> Weights:
        """From a scale for each integer."""
        for axis in range(scales.ndim if scales.size else 0):
            first = scales.take([0], axis)
            scales = first if np.all(scales == first) else scales
        return cls(steps, scales)

    def transposed(self) -> Weights:
        return Weights(self.steps.T, self.scales.T)


Form = Steps | Table | Pending


class Forms:
    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.of: dict[Expr, Form] = {}
        self.weights: dict[Expr, Weights] = {}
        self.twins: dict[Expr, Expr] = {}
        # The scale and zero point that the model gives a tensor, held signed, for its signature.
        self.declared: list[tuple[Expr, tuple[float, int]]] = []
        self._stored: dict[tuple[Expr, Grid], Expr | None] = {}

    def steps(self, value: Expr | None) -> Steps | None:
        form = self.of.get(value) if value is not None else None
        return form if isinstance(form, Steps) else None

    def table(self, value: Expr) -> Table | None:
        form = self.of.get(value)
        if isinstance(form, Steps) and dtype_of(form.stored) == "int8":
            steps = np.arange(-128, 128, dtype=np.float32) - form.zero_point
            return Table(form.stored, steps * np.float32(form.scale))
        return form if isinstance(form, Table) else None

    def real(self, known: Expr) -> Array:
        """The values of a known tensor, without the rounding to float32 if it is quantized."""
        weights = self.weights.get(known)
        if weights is None:
            return self.graph.evaluate(known).astype(np.float64)
        return np.asarray(weights.steps * weights.scales.astype(np.float64))

    def store(self, value: Expr, grid: Grid) -> Expr | None:
        """The tensor on this grid, if integers alone can compute that."""
        if (value, grid) not in self._stored:
            self._stored[value, grid] = self._store(value, grid)
        return self._stored[value, grid]

    def _store(self, value: Expr, grid: Grid) -> Expr | None:
        form = self.of.get(value)
        if self.graph.is_known(value):
            return Constant(grid.quantize(self.graph.evaluate(value)))
        if isinstance(form, Pending):
            return form.store(grid)
        if isinstance(form, Steps) and form.grid == grid:
            return form.stored
        if table := self.table(value):
            return self.graph.call("integer.lookup", table.stored, grid.quantize(table.values))
        return self.requantized(form, grid) if isinstance(form, Steps) else None

    def requantized(self, steps: Steps, grid: Grid) -> Expr:
        attributes = {"input_zero_point": steps.zero_point, **grid.rescaling(steps.scale)}
        return self.graph.call("integer.requantize", steps.stored, **attributes)

    def signed(self, value: Expr) -> Expr:
        dtype = dtype_of(value)
        if dtype not in OFFSETS or value in self.twins:
            return self.twins.get(value, value)
        twin = self.requantized(Steps(value, 1, OFFSETS[dtype]), Grid.of(dtype[1:]))
        self.twins[value] = twin
        return twin

    def as_declared(self, twin: Expr, dtype: str) -> Expr:
        """The tensor of this type whose signed twin is given."""
        if dtype not in OFFSETS:
            return twin
        value = self.requantized(Steps(twin, 1, 0), Grid.of(dtype, 1, OFFSETS[dtype]))
        self.twins[value] = twin
        return value

    def dequantized(self, weights: Weights) -> Expr:
        """As floats. Bytes are converted at run time, so that they stay small in flash."""
        if not fits(weights.steps, "int16"):
            real: Expr = Constant(weights.steps.astype(weights.scales.dtype) * weights.scales)
        else:
            cast = Cast(dtype=weights.scales.dtype.name)
            floats = self.graph.apply(cast, narrowest(weights.steps), fold=False)
            real = self.graph.call("multiply", floats, weights.scales)
        self.weights[real] = weights
        return real

    def transposed(self, matrix: Expr) -> Expr:
        if matrix in self.weights:
            return self.dequantized(self.weights[matrix].transposed())
        return self.graph.transpose(matrix, (1, 0))


def fits(numbers: Array, dtype: str) -> bool:
    low, high = integer_range(dtype)
    return bool(np.all((low <= numbers) & (numbers <= high)))


def narrowest(steps: Array) -> Array:
    return steps.astype("int8" if fits(steps, "int8") else "int16", order="C")
