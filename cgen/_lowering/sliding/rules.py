"""Which rows of its operands each row of an operator's result reads, and how to compute only some.

An operator has a rule only if it does the same at every point in time.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any

from cgen._base.numbers import ceil_div
from cgen._ir.ops import integer, nn, tensor
from cgen._ir.ops.nn.convolution import Conv
from cgen._ir.ops.nn.pooling import PoolAttributes
from cgen._ir.ops.nn.softmax import Normalized
from cgen._ir.ops.nn.window import Slide, Window
from cgen._ir.ops.shapes import replaced
from cgen._ir.ops.signal.bands import FilterBank
from cgen._ir.ops.signal.transforms import Rfft
from cgen._ir.ops.tensor.reduction import ArgExtreme, AxisReduction
from cgen._ir.relay.expr import Call, Constant, Expr, Tuple, TupleGetItem
from cgen._ir.relay.traversal import copy_node, post_order
from cgen._lowering.passes.building import (
    RESHAPES,
    altered,
    call_of,
    operator_of,
    padding_of,
    rank_of,
    reshaped,
    shape_of,
)
from cgen._lowering.passes.pointwise import PER_AXIS, pointwise_operands
from cgen._lowering.sliding.queues import sliced

_ALONG_LAST_AXIS = (nn.Dense, integer.IntegerDense, integer.IntegerSoftmax, Rfft, FilterBank)


@dataclass(frozen=True)
class RowRule:
    """Each row comes from the same row of the operands, so any rows can be computed together."""

    call: Call
    # The operands that slide, and the result's axis of time.
    operands: tuple[Expr, ...]
    axis: int

    @property
    def rate(self) -> Fraction:
        """How many rows the result slides for each that the operands do."""
        return Fraction(1)

    def reads(self, rows: range) -> range:
        return rows

    def within(self, source: range) -> range:
        """The rows that read only these rows of the operands, and no padding."""
        return source

    def computed(self, parts: Sequence[Expr], rows: range) -> Expr:
        """`parts` hold what the rows read of each operand."""
        if call_of(self.call, *RESHAPES):
            return reshaped(parts[0], replaced(shape_of(self.call), self.axis, len(rows)))
        return self._altered(parts)

    def _altered(self, parts: Sequence[Expr], **attributes: Any) -> Expr:
        given = dict(zip(self.operands, parts))
        args = (_with_operands(arg, given) for arg in self.call.args)
        return altered(self.call, *args, **attributes)


def _with_operands(argument: Expr, given: Mapping[Expr, Expr]) -> Expr:
    """Weights that are made from constants are copied, as a layer takes up only its own."""
    made = dict(given)
    for node in post_order(argument, lambda node: () if node in given else node.children()):
        if node not in made and node.children():
            made[node] = copy_node(node, [made.get(each, each) for each in node.children()])
            made[node].known_type = made[node].known_type or node.known_type
    return made.get(argument, argument)


@dataclass(frozen=True)
class _Windowed(RowRule):
    """A convolution, a pool, a framing, a padding or a slice along time."""

    slide: Slide
    source_length: int
    # The attributes for so many rows of the source, with so much padding before and after them.
    attributes: Callable[[int, int, int], dict[str, Any]]

    @property
    def rate(self) -> Fraction:
        return Fraction(1, self.slide.stride)

    def reads(self, rows: range) -> range:
        reach = self._reach(self._meeting_source(rows))
        return range(max(reach.start, 0), min(reach.stop, self.source_length))

    def within(self, source: range) -> range:
        slide = self.slide
        first = max(ceil_div(source.start + slide.before, slide.stride), 0)
        stop = (source.stop + slide.before - slide.span) // slide.stride + 1
        return range(first, min(stop, shape_of(self.call)[self.axis]))

    def computed(self, parts: Sequence[Expr], rows: range) -> Expr:
        made, read = self._meeting_source(rows), self.reads(rows)
        reach = self._reach(made)
        attributes = self.attributes(len(read), read.start - reach.start, reach.stop - read.stop)
        wanted = range(rows.start - made.start, rows.stop - made.start)
        return sliced(self._altered(parts, **attributes), self.axis, wanted)

    def _reach(self, rows: range) -> range:
        """Of the source, with its padding."""
        first, last = (self.slide.position(row, 0) for row in (rows[0], rows[-1]))
        return range(first, last + self.slide.span)

    def _meeting_source(self, rows: range) -> range:
        """Rows that lie wholly in the padding are computed with the nearest that does not."""
        meeting = self.meeting
        return range(min(rows.start, meeting[-1]), max(rows.stop, meeting[0] + 1))

    @property
    def meeting(self) -> range:
        return self.within(range(1 - self.slide.span, self.source_length + self.slide.span - 1))


@dataclass(frozen=True)
class _Regrouped(RowRule):
    """A reshape that cuts the same elements into longer or shorter rows."""

    # The elements in a row, counting only the axes after that of time.
    source_size: int
    size: int

    @property
    def rate(self) -> Fraction:
        return Fraction(self.source_size, self.size)

    def reads(self, rows: range) -> range:
        return range(math.floor(rows.start / self.rate), math.ceil(rows.stop / self.rate))

    def within(self, source: range) -> range:
        return range(math.ceil(source.start * self.rate), math.floor(source.stop * self.rate))

    def computed(self, parts: Sequence[Expr], rows: range) -> Expr:
        read, shape, part = self.reads(rows), shape_of(self.call), parts[0]
        length, wanted = len(read) * self.source_size, len(rows) * self.size
        if length > wanted:
            first = rows.start * self.size - read.start * self.source_size
            lines = reshaped(part, (math.prod(shape[: self.axis]), length))
            part = sliced(lines, 1, range(first, first + wanted))
        return reshaped(part, replaced(shape, self.axis, len(rows)))


def as_slice(node: Expr) -> Expr | None:
    """A part of a split, or what one constant index takes, in the form that has a rule."""
    if isinstance(node, TupleGetItem) and (split := call_of(node.tuple_value, tensor.Split)):
        data, op = split.args[0], operator_of(split)
        sizes = op.sizes(shape_of(data)[op.axis])
        start = sum(sizes[: node.index])
        return sliced(data, op.axis % rank_of(data), range(start, start + sizes[node.index]))
    if take := call_of(node, tensor.Take):
        (data, index), op = take.args, operator_of(take)
        if op.axis is None or not isinstance(index, Constant) or index.array.size != 1:
            return None
        if 0 <= (at := index.array.item()) < shape_of(data)[op.axis]:
            part = sliced(data, op.axis % rank_of(data), range(at, at + 1))
            return reshaped(part, shape_of(take))
    return None


def rule_of(call: Call, axes: Mapping[Expr, int]) -> RowRule | None:
    """`axes` has the axis of time of each argument, or field of one, that is not constant."""
    op, data = operator_of(call), call.args[0]
    if operands := pointwise_operands(call):
        return _pointwise(call, operands, axes)
    if isinstance(op, tensor.Concatenate) and isinstance(data, Tuple):
        found = {axes.get(field) for field in data.fields}
        axis = found.pop() if len(found) == 1 else None
        is_across = axis is not None and axis != op.axis % rank_of(call)
        return RowRule(call, tuple(axes), axis) if axis is not None and is_across else None
    if list(axes) != [data] or data in call.args[1:]:
        return None
    axis = axes[data]
    if isinstance(op, RESHAPES):
        return _reshape(call, axis)
    if isinstance(op, tensor.StridedSlice):
        return _slice(call, op, axis)
    if isinstance(op, nn.Pad):
        return _pad(call, op, axis)
    if isinstance(op, Conv | PoolAttributes | integer.IntegerConv2D | integer.IntegerAvgPool2D):
        return _window(call, op, axis)
    if isinstance(op, tensor.SlidingWindow | tensor.Stft):
        return _frames(call, op, axis)
    result_axis = _axis_across(call, op, axis)
    return None if result_axis is None else RowRule(call, (data,), result_axis)


def _pointwise(call: Call, operands: Sequence[Expr], axes: Mapping[Expr, int]) -> RowRule | None:
    # Broadcasting counts axes from the last.
    places = {axis - rank_of(node) for node, axis in axes.items()}
    if len(places) != 1 or not set(axes) <= set(operands):
        return None
    (place,) = places
    for operand in operands:
        length = shape_of(operand)[place] if rank_of(operand) >= -place else 1
        if length != (shape_of(call)[place] if operand in axes else 1):
            return None
    return RowRule(call, tuple(axes), place + rank_of(call))


def _axis_across(call: Call, op: Any, axis: int) -> int | None:
    """The result's axis of time, if the operator works only along other axes."""
    rank = rank_of(call.args[0])
    if isinstance(op, tensor.Transpose):
        return list(op.permutation(rank)).index(axis)
    if isinstance(op, tensor.StopFusion):
        return axis
    is_lookup = isinstance(op, tensor.Take) and op.axis is not None and not op.batch_dims
    if isinstance(op, _ALONG_LAST_AXIS):
        used = [rank - 1]
    elif is_lookup or isinstance(op, (*PER_AXIS, Normalized, nn.LayerNorm, nn.Lrn)):
        used = [op.axis % rank]
    elif isinstance(op, AxisReduction | ArgExtreme) and len(call.args) == 1:
        used = list(op.reduced_axes(rank))
    elif isinstance(op, integer.IntegerSum):
        used = [each % rank for each in op.axis]
    else:
        return None
    if axis in used:
        return None
    growth = (rank_of(call) - rank) // max(len(used), 1)
    return axis + growth * sum(each < axis for each in used)


def _reshape(call: Call, source_axis: int) -> RowRule | None:
    source, shape = shape_of(call.args[0]), shape_of(call)
    lines = math.prod(source[:source_axis])
    fitting = [axis for axis in range(len(shape)) if math.prod(shape[:axis]) == lines]
    if not fitting:
        return None
    # All but the last of them have length 1.
    axis = fitting[-1]
    sizes = math.prod(source[source_axis + 1 :]), math.prod(shape[axis + 1 :])
    if sizes[0] == sizes[1]:
        return RowRule(call, call.args[:1], axis)
    return _Regrouped(call, call.args[:1], axis, *sizes)


def _slice(call: Call, op: tensor.StridedSlice, axis: int) -> RowRule | None:
    shape = shape_of(call.args[0])
    parts = [range(size)[part] for size, part in zip(shape, op.slices(len(shape)))]
    if any(part.step < 0 for part in parts):
        return None

    def attributes(count: int, *_: int) -> dict[str, Any]:
        cut = [*parts[:axis], range(0, count, parts[axis].step), *parts[axis + 1 :]]
        begin, end, strides = zip(*((part.start, part.stop, part.step) for part in cut))
        return {"begin": begin, "end": end, "strides": strides, "slice_mode": "end", "axes": None}

    slide = Slide(1, parts[axis].step, before=-parts[axis].start)
    return _Windowed(call, call.args, axis, slide, shape[axis], attributes)


def _pad(call: Call, op: nn.Pad, axis: int) -> RowRule | None:
    if not any(op.pad_width[axis]):
        return RowRule(call, call.args[:1], axis)

    def attributes(_: int, *widths: int) -> dict[str, Any]:
        return {"pad_width": (*op.pad_width[:axis], widths, *op.pad_width[axis + 1 :])}

    slide = Slide(1, before=op.pad_width[axis][0])
    rule = _Windowed(call, call.args[:1], axis, slide, shape_of(call.args[0])[axis], attributes)
    return rule if op.pad_mode == "constant" and rule.meeting else None


def _frames(call: Call, op: tensor.SlidingWindow | tensor.Stft, axis: int) -> RowRule | None:
    source = shape_of(call.args[0])
    at = axis - getattr(op, "axis", -1) % len(source)
    if at < 0:
        return RowRule(call, call.args[:1], axis)
    if isinstance(op, tensor.Stft):
        # A spectrum has its frequencies before its frames.
        slide, result_axis = Slide(op.n_fft, op.hop_length), axis + 1
    else:
        slide, result_axis = Slide(op.window_shape[at], op.strides[at]), axis
    return _Windowed(call, call.args[:1], result_axis, slide, source[axis], lambda *_: {})


def _window(call: Call, op: Any, source_axis: int) -> RowRule | None:
    source = shape_of(call.args[0])
    layout = result_layout = getattr(op, "layout", "NHWC")
    if isinstance(op, Conv):
        layout, result_layout = op.data_layout, op.result_layout
        window = op.geometry(source, shape_of(call.args[1])).window
    elif isinstance(op, integer.IntegerConv2D):
        window = op.window(shape_of(call.args[1]))
    else:
        window = op.window
    letter, is_pool = layout[source_axis] if layout.isalpha() else "", len(call.args) == 1
    if letter == "N" or (letter == "C" and is_pool):
        return RowRule(call, call.args[:1], result_layout.index(letter))
    slides = list(window)
    letters, rounds_up = "DHW"[-len(slides) :], getattr(op, "ceil_mode", False)
    # What rounding up adds is not counted like other padding, so it cannot be spelled as such.
    if letter not in tuple(letters) or (rounds_up and getattr(op, "count_include_pad", False)):
        return None
    at, axis = letters.index(letter), result_layout.index(letter)
    if slides[at] == Slide(1):
        return RowRule(call, call.args[:1], axis)

    def attributes(_: int, before: int, after: int) -> dict[str, Any]:
        cut = (*slides[:at], replace(slides[at], before=before, after=after), *slides[at + 1 :])
        return {"padding": padding_of(Window(cut)), **({"ceil_mode": False} if rounds_up else {})}

    rule = _Windowed(call, call.args[:1], axis, slides[at], source[source_axis], attributes)
    return rule if rule.meeting else None
