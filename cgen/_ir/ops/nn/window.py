"""The geometry of a window that slides over the spatial axes of a tensor.

On each axis, tap `k` of output `o` reads the input at `o * stride + k * dilation - before`.
Positions outside the input are padding. Tensor expressions test for it and never store it.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from cgen._base import limits
from cgen._base.dtypes import Array
from cgen._ir.loops import tir
from cgen._ir.ops.checks import require, require_positive
from cgen._ir.ops.nn.layout import placed
from cgen._ir.ops.shapes import Dim, Dims, derived_dim
from cgen._ir.ops.tensor.elementwise import Index
from cgen._ir.relay.operator import Ints


def require_per_axis(values: Sequence[Any], dimensions: int, what: str) -> None:
    require(
        len(values) == dimensions,
        f"{what} must have length {dimensions}, one for each spatial axis, not {list(values)}",
    )


def require_room(padded_shape: Sequence[int]) -> None:
    """A reference stores the padding, which large strides can make far larger than the result."""
    require(
        math.prod(padded_shape) <= limits.TENSOR_BYTES,
        f"with its padding the tensor has more than {limits.TENSOR_BYTES} elements",
    )


def split_padding(padding: Ints, dimensions: int) -> tuple[Ints, Ints]:
    """The padding before and after each axis, from one number, one for each axis, or two."""
    require(
        len(padding) in (1, dimensions, 2 * dimensions),
        f"padding must be one number, one for each spatial axis, or two, not {list(padding)}",
    )
    require(min(padding) >= 0, f"padding must not be negative, but is {list(padding)}")
    both = tuple(padding) * (2 * dimensions // len(padding))
    return both[:dimensions], both[dimensions:]


@dataclass(frozen=True)
class Slide:
    """A window's motion along one axis."""

    taps: int
    stride: int = 1
    dilation: int = 1
    before: int = 0
    after: int = 0

    @property
    def span(self) -> int:
        """The distance from the first tap to the last, both included."""
        return (self.taps - 1) * self.dilation + 1

    def output_size(self, size: int) -> int:
        padded = self.before + size + self.after
        require(
            self.span <= padded,
            f"a window of {self.span} does not fit in an axis of {padded}, padding included",
            "Pad the input more, or use a smaller window.",
        )
        return (padded - self.span) // self.stride + 1

    def spread_size(self, extra: int, size: int) -> int:
        """The axis that `size` windows cover, less the padding, with `extra` more at its end."""
        spread = (size - 1) * self.stride + self.span + extra - self.before - self.after
        require(spread > 0, f"the padding leaves an output axis of size {spread}")
        return spread

    def position(self, output: Any, tap: Any) -> Any:
        return output * self.stride + tap * self.dilation - self.before

    def overhang(self, size: int) -> int:
        """How far the last window reaches past the input."""
        return max(int(self.position(self.output_size(size) - 1, self.taps - 1)) + 1 - size, 0)


@dataclass(frozen=True)
class Window:
    slides: tuple[Slide, ...]

    @staticmethod
    def of(dimensions: int, kernel: Ints, strides: Ints, dilation: Ints, padding: Ints) -> Window:
        """The window that an operator's attributes describe. Raises `Error` for wrong ones."""
        named = {"the window's size": kernel, "strides": strides, "dilation": dilation}
        for what, values in named.items():
            require_per_axis(values, dimensions, what)
            require_positive(values, what)
        before, after = split_padding(padding, dimensions)
        window = Window(tuple(map(Slide, kernel, strides, dilation, before, after)))
        require(
            all(max(s.span, s.stride, s.before, s.after) < limits.TENSOR_BYTES for s in window),
            f"a window's extent, strides and padding must be below {limits.TENSOR_BYTES}",
        )
        return window

    def __iter__(self) -> Iterator[Slide]:
        return iter(self.slides)

    @property
    def kernel(self) -> Ints:
        return tuple(slide.taps for slide in self)

    def rounded_up(self) -> Window:
        """The window with enough padding at the end for a last, partial step."""
        return Window(tuple(replace(s, after=s.after + s.stride - 1) for s in self))

    def output_sizes(self, sizes: Sequence[Dim]) -> Dims:
        return tuple(derived_dim(slide.output_size, size) for slide, size in zip(self, sizes))

    def spread_sizes(self, sizes: Sequence[Dim], output_padding: Ints) -> Dims:
        """The output sizes of a transposed convolution."""
        require_per_axis(output_padding, len(self.slides), "output_padding")
        require(min(output_padding) >= 0, "output_padding must not be negative")
        return tuple(
            derived_dim(slide.spread_size, extra, size)
            for slide, extra, size in zip(self, output_padding, sizes)
        )

    def positions(self, outputs: Index, taps: Index) -> tuple[Any, ...]:
        return tuple(slide.position(*at) for slide, *at in zip(self, outputs, taps))

    def unpadded(self, positions: Index, sizes: Sequence[int]) -> list[tir.PrimExpr]:
        """The conditions for `positions` to lie in the input, less those that always hold."""
        conditions = []
        for slide, position, size in zip(self, positions, sizes):
            if slide.before:
                conditions.append(position >= 0)
            if slide.overhang(size):
                conditions.append(position < size)
        return conditions

    def views(self, array: Array, axes: Ints, fill: Any = 0) -> Array:
        """All windows over `axes`: these axes count the outputs, and new last ones the taps."""
        widths = [(s.before, s.overhang(array.shape[axis])) for s, axis in zip(self, axes)]
        all_widths = placed([(0, 0)] * array.ndim, axes, widths)
        require_room([size + sum(pair) for size, pair in zip(array.shape, all_widths)])
        padded = np.pad(array, all_widths, constant_values=np.array(fill, array.dtype))
        spans = tuple(slide.span for slide in self)
        windows = np.lib.stride_tricks.sliding_window_view(padded, spans, axes)
        steps = [slice(None, None, slide.stride) for slide in self]
        taps = [slice(None, None, slide.dilation) for slide in self]
        return np.asarray(windows[(*placed([slice(None)] * array.ndim, axes, steps), *taps)])
