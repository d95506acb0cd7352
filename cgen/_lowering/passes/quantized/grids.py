"""What the integers of a quantized tensor mean, and the conversions to and from them."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from cgen._base.dtypes import Array, integer_range
from cgen._ir.ops import qnn
from cgen._ir.ops.integer.arithmetic import split_factor
from cgen._ir.relay.expr import Constant, Expr
from cgen._ir.relay.operator import OPERATORS
from cgen._lowering.passes.building import build, call_of, dtype_of
from cgen._lowering.passes.rewriting import Graph

# Tuned kernels take signed integers. The signed copy of an unsigned tensor is this much less.
SIGN_OFFSETS = {"uint8": 1 << 7, "uint16": 1 << 15}
# Adding this to a small float32 rounds it, halves to even, and leaves the result in the low bits.
# That takes one instruction, where a call of nearbyintf takes dozens.
_ROUNDER = 1.5 * 2**23
# More elements that are all the same are filled in at run time, and take no flash.
_MOST_REPEATS = 256


@dataclass(frozen=True)
class Grid:
    """A stored `q`, from `low` to `high`, means `scale * (q - zero_point)`."""

    dtype: str
    scale: float
    zero_point: int
    low: int
    high: int
    # Whether a layer that writes to it may be off by more than a step.
    is_approximate: bool = field(default=False, compare=False)

    @classmethod
    def of(cls, dtype: str, scale: float = 1.0, zero_point: int = 0) -> Grid:
        return cls(dtype, scale, zero_point, *integer_range(dtype))

    @property
    def reach(self) -> int:
        """The most steps that a value can lie from 0."""
        return max(self.high - self.zero_point, self.zero_point - self.low)

    def quantize(self, real: Any) -> Array:
        steps = np.rint(np.asarray(real, np.float32) / np.float32(self.scale))
        stored = np.nan_to_num(steps + self.zero_point).clip(self.low, self.high)
        return np.asarray(stored).astype(self.dtype)

    def dequantize(self, stored: Array) -> Array:
        return (stored.astype(np.float32) - self.zero_point) * np.float32(self.scale)

    def rounded(self, real: Array) -> Array:
        """The nearest real values on it."""
        scale, low, high = np.float32(self.scale), self.low, self.high
        steps = np.rint(real / scale).clip(low - self.zero_point, high - self.zero_point)
        return np.asarray(steps * scale)

    def holds(self, real: Array) -> bool:
        """Whether the values lie on it exactly."""
        return bool((self.dequantize(self.quantize(real)) == real).all())

    def constant(self, real: Array) -> Expr:
        stored = self.quantize(real)
        if stored.size > _MOST_REPEATS and (stored == stored.flat[0]).all():
            return emit("full", np.array(stored.flat[0]), shape=stored.shape, dtype=self.dtype)
        return Constant(stored)

    def quantized(self, real: Expr) -> Expr:
        return emit("qnn.quantize", real, *self._parameters, out_dtype=self.dtype)

    def dequantized(self, stored: Expr) -> Expr:
        return emit("qnn.dequantize", stored, *self._parameters, out_dtype="float32")

    @property
    def _parameters(self) -> tuple[Array, Array]:
        return np.array(self.scale, np.float32), np.array(self.zero_point, np.int32)

    def hides(self, error: Any) -> bool:
        """Whether real values that are off by this much are close enough: within half a step."""
        return self.is_approximate or bool(np.all(error <= self.scale / 2))

    def within(self, low: float, high: float) -> Grid:
        """Clamped to these real bounds too."""
        return replace(self, low=int(self.quantize(low)), high=int(self.quantize(high)))

    @property
    def attributes(self) -> dict[str, Any]:
        """Those of an integer layer whose output lies on the grid."""
        clamp = {"a_min": self.low, "a_max": self.high, "output_zero_point": self.zero_point}
        return {**clamp, "out_dtype": self.dtype, "rounding": "upward"}

    def rescaling(self, scale: float) -> dict[str, Any]:
        """The same, with the factor for sums of this scale."""
        multiplier, shift = split_factor(scale / self.scale)
        return {**self.attributes, "multiplier": multiplier, "shift": shift}


def conversion_grid(call: Expr, graph: Graph) -> Grid | None:
    """The signed grid of a `qnn.quantize` or `qnn.dequantize`, if it has one for the tensor."""
    data, *parameters = call.children()
    dtype = dtype_of(call if call_of(call, qnn.QnnQuantize) else data)
    scale, zero_point = map(graph.number, parameters)
    if dtype == "int32" or zero_point is None or not 0 < (scale or 0) < math.inf:
        return None
    grid = Grid.of(dtype.removeprefix("u"), scale, zero_point - SIGN_OFFSETS.get(dtype, 0))
    return grid if grid.low <= grid.zero_point <= grid.high else None


class QuantizedTensor(NamedTuple):
    stored: Expr
    grid: Grid

    def on(self, grid: Grid) -> Expr:
        return self.stored if grid == self.grid else self.requantized(grid)

    def requantized(self, grid: Grid) -> Expr:
        fields = {"input_zero_point": self.grid.zero_point, **grid.rescaling(self.grid.scale)}
        return emit("integer.requantize", self.stored, **fields)


class Affine(NamedTuple):
    """`x * gain + offset`. Both broadcast against `x`."""

    gain: Array = np.ones(())
    offset: Array = np.zeros(())

    @property
    def is_identity(self) -> bool:
        return bool((self.gain == 1).all() and not self.offset.any())


def emit(name: str, *args: Expr | Array | float, **attributes: Any) -> Expr:
    """A typed call. A Python number takes the type of the first tensor."""
    dtype = next((dtype_of(a) for a in args if isinstance(a, Expr)), None)
    operands = (a if isinstance(a, Expr | np.ndarray) else np.array(a, dtype) for a in args)
    return build(OPERATORS[name](**attributes), *operands)


def rounded_steps(call: Callable[..., Expr], ratio: Expr, zero_points: Expr) -> Expr:
    """`round(ratio) + zero_points`, saturated to the latter's type. `call` works as `emit` does."""
    dtype, zeros = dtype_of(zero_points), call("cast", zero_points, dtype="float32")
    low, high = (call("subtract", bound, zeros) for bound in integer_range(dtype))
    bounded = call("minimum", call("maximum", ratio, low), high)
    steps = call("reinterpret", call("add", bounded, _ROUNDER), dtype="int32")
    return call("cast", call("add", steps, call("cast", zero_points, dtype="int32")), dtype=dtype)


def in_16_bits(numbers: Array) -> QuantizedTensor:
    scale = float(abs(numbers).max()) / 32767 or 1.0
    return QuantizedTensor(
        Constant(np.rint(numbers / scale).astype(np.int16)), Grid.of("int16", scale)
    )
