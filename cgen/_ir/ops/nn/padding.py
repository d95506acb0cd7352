"""Operators that add elements around or between those of a tensor."""

from __future__ import annotations

from functools import partial
from typing import Any, ClassVar

import numpy as np

from cgen._base.dtypes import Array
from cgen._ir.loops import te, tir
from cgen._ir.ops.checks import (
    require,
    require_choice,
    require_positive,
    require_rank,
    require_shape,
    same_dtype,
)
from cgen._ir.ops.nn.stages import clamped, guarded, number_as
from cgen._ir.ops.shapes import Dims, derived_dim, is_fixed, normalize_axis, replaced
from cgen._ir.ops.tensor.conversion import cast_array
from cgen._ir.ops.tensor.elementwise import Index
from cgen._ir.relay.operator import Ints, Operator, Pattern, operator
from cgen._ir.relay.types import TensorType

Widths = tuple[Ints, ...]


def require_pairs(widths: Widths, count: int, what: str) -> None:
    require(
        len(widths) == count and all(len(pair) == 2 for pair in widths),
        f"{what} must be {count} pairs of (before, after), not {[list(pair) for pair in widths]}",
    )


def padded_shape(shape: Dims, widths: Widths) -> Dims:
    """Negative widths remove elements."""

    def padded(growth: int, size: int) -> int:
        require(size + growth >= 0, f"{-growth} elements cannot be removed from an axis of {size}")
        return size + growth

    return tuple(
        derived_dim(partial(padded, sum(pair)), size) if sum(pair) else size
        for size, pair in zip(shape, widths)
    )


def padded_array(data: Array, widths: Widths, mode: Any = "constant", **options: Any) -> Array:
    if not widths:
        return data
    grown = np.pad(data, np.maximum(widths, 0), mode, **options)
    starts = [max(-before, 0) for before, _ in widths]
    sizes = padded_shape(data.shape, widths)
    return np.asarray(grown[tuple(slice(start, start + n) for start, n in zip(starts, sizes))])


def padded_element(data: te.Tensor, index: Index, widths: Widths, fill: Any) -> tir.PrimExpr:
    """The element at `index` of the data padded with `fill`."""
    positions, conditions = [], []
    for at, size, (before, after) in zip(index, data.concrete_shape, widths):
        positions.append(at - before)
        conditions += [at >= before] if before > 0 else []
        conditions += [at < before + size] if after > 0 else []
    return guarded(conditions, data[tuple(positions)], fill)


def _require_source(data: TensorType, widths: Widths, mode: str) -> None:
    """Padding that copies the data needs enough of it."""
    for size, pair in zip(data.shape, widths):
        needed = {"edge": 1, "symmetric": max(pair), "reflect": max(pair) + 1}[mode]
        require(
            max(pair) <= 0 or not is_fixed(size) or size >= needed,
            f"{mode} padding of {max(pair)} needs an axis of at least {needed}, not {size}",
        )


def _copied_position(at: Any, size: int, pair: Ints, mode: str) -> Any:
    position = at - pair[0]
    if max(pair) <= 0:
        return position
    if mode == "edge":
        return clamped(position, 0, size - 1)
    repeated = int(mode == "symmetric")
    return tir.min(tir.max(position, -position - repeated), 2 * size - 2 + repeated - position)


def _pad_by_copying(data: te.Tensor, widths: Widths, mode: str) -> te.Tensor:
    def element(*index: Any) -> tir.PrimExpr:
        axes = zip(index, data.concrete_shape, widths)
        return data[tuple(_copied_position(*axis, mode) for axis in axes)]

    return te.compute(padded_shape(data.concrete_shape, widths), element, name="pad")


@operator("nn.pad", Pattern.INJECTIVE)
class Pad(Operator):
    """Surround with a constant, the edge or a reflection. A negative width removes elements."""

    pad_width: Widths
    pad_mode: str = "constant"

    def infer(self, data: TensorType, value: TensorType) -> TensorType:
        require_choice(self.pad_mode, ("constant", "edge", "reflect"), "pad_mode")
        require_pairs(self.pad_width, data.rank, "pad_width")
        require_shape(value, (1,) * value.rank, "the padding value")
        if self.pad_mode != "constant":
            _require_source(data, self.pad_width, self.pad_mode)
        return TensorType(padded_shape(data.shape, self.pad_width), data.dtype)

    def reference(self, data: Array, value: Array) -> Array:
        if self.pad_mode != "constant":
            return padded_array(data, self.pad_width, self.pad_mode)
        fill = cast_array(value, data.dtype.name).reshape(())
        return padded_array(data, self.pad_width, constant_values=fill)

    def compute(self, data: te.Tensor, value: te.Tensor) -> te.Tensor:
        if self.pad_mode != "constant":
            return _pad_by_copying(data, self.pad_width, self.pad_mode)
        fill = value[(0,) * len(value.shape)].astype(data.dtype)
        return te.compute(
            padded_shape(data.concrete_shape, self.pad_width),
            lambda *index: padded_element(data, index, self.pad_width, fill),
            name="pad",
        )


@operator("nn.mirror_pad", Pattern.INJECTIVE)
class MirrorPad(Operator):
    """Surround with a mirror image, which repeats the edge if it is SYMMETRIC."""

    mode: str = "SYMMETRIC"
    pad_width: Widths

    def infer(self, data: TensorType) -> TensorType:
        require_choice(self.mode, ("SYMMETRIC", "REFLECT"), "mode")
        require_pairs(self.pad_width, data.rank, "pad_width")
        require(all(min(pair) >= 0 for pair in self.pad_width), "pad_width must not be negative")
        _require_source(data, self.pad_width, self.mode.lower())
        return TensorType(padded_shape(data.shape, self.pad_width), data.dtype)

    def reference(self, data: Array) -> Array:
        return padded_array(data, self.pad_width, self.mode.lower())

    def compute(self, data: te.Tensor) -> te.Tensor:
        return _pad_by_copying(data, self.pad_width, self.mode.lower())


@operator("nn.dilate", Pattern.INJECTIVE)
class Dilate(Operator):
    """Move the elements `strides` apart, with `dilation_value` between them."""

    attrs_type_key: ClassVar[str] = "relay.attrs.DilateAttrs"

    strides: Ints = (1, 1)
    dilation_value: float = 0.0

    def _shape(self, shape: Dims) -> Dims:
        return tuple(
            size if stride == 1 else derived_dim(lambda n, s: max((n - 1) * s + 1, 0), size, stride)
            for size, stride in zip(shape, self.strides)
        )

    def infer(self, data: TensorType) -> TensorType:
        require_rank(data, len(self.strides), f"data for {len(self.strides)} strides")
        require_positive(self.strides, "strides")
        return TensorType(self._shape(data.shape), data.dtype)

    def reference(self, data: Array) -> Array:
        result = np.full(self._shape(data.shape), number_as(self.dilation_value, data.dtype.name))
        result[tuple(slice(None, None, stride) for stride in self.strides)] = data
        return result

    def compute(self, data: te.Tensor) -> te.Tensor:
        def element(*index: Any) -> tir.PrimExpr:
            steps = list(zip(index, self.strides))
            on_grid = [(at % stride).equal(0) for at, stride in steps if stride > 1]
            value = data[tuple(at // stride for at, stride in steps)]
            return guarded(on_grid, value, number_as(self.dilation_value, data.dtype).item())

        return te.compute(self._shape(data.concrete_shape), element, name="dilate")


@operator("nn.fifo_buffer", Pattern.OPAQUE)
class FifoBuffer(Operator):
    """The buffer without its oldest entries, and with the data at its end."""

    axis: int = 0

    def infer(self, data: TensorType, buffer: TensorType) -> TensorType:
        require_rank(data, buffer.rank)
        axis = normalize_axis(self.axis, buffer.rank)
        new, held = data.shape[axis], buffer.shape[axis]
        require_shape(data, replaced(buffer.shape, axis, new), "the data")
        fits = not (is_fixed(new) and is_fixed(held)) or new <= held
        require(fits, f"{new} entries do not fit in a buffer of {held}")
        return TensorType(buffer.shape, same_dtype(data, buffer))

    def reference(self, data: Array, buffer: Array) -> Array:
        joined = np.concatenate([buffer, data], self.axis)
        return np.split(joined, [data.shape[self.axis]], self.axis)[1]

    def compute(self, data: te.Tensor, buffer: te.Tensor) -> te.Tensor:
        new = data.concrete_shape[self.axis]
        kept = buffer.concrete_shape[self.axis] - new

        def element(*index: Any) -> tir.PrimExpr:
            at = index[self.axis]
            old = buffer[replaced(index, self.axis, at + new)]
            return guarded([at < kept], old, data[replaced(index, self.axis, at - kept)])

        return te.compute(buffer.shape, element, name="fifo")
