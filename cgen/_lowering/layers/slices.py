"""Cuts the row of a form's result into slices: some of its pixels, with all filters or some.

A slice is a smaller form, so the generators make its code without knowing of slices.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from cgen._base.dtypes import item_bytes
from cgen._lowering.layers.forms import (
    AveragePool,
    Binary,
    Convolution,
    FloatConv,
    FloatMatMul,
    Form,
    Gates,
    IntegerConv,
    Lookup,
    MatMul,
    MaxPool,
    Piecewise,
    Quantize,
    Softmax,
)

_MOST_SLICES = 4096
# Sizes that fill the tiles of most kernels, the best first.
_PIXEL_MULTIPLES, _FILTER_MULTIPLES = (12, 6, 4, 3, 2, 1), (12, 4, 2, 1)
# So many elements keep a slice as aligned as its row.
_UNIT_MULTIPLE = 4
_Windowed = Convolution | MaxPool | AveragePool
_MatMul = MatMul | FloatMatMul


class Slice(NamedTuple):
    form: Form
    # Bytes from the start of a row: of each operand, and last of the result.
    offsets: tuple[int, ...]
    # Slices with equal keys have equal forms.
    key: tuple[Any, ...]
    # It is computed in the scratch and then copied, as where its pixels lie apart in the result.
    is_scattered: bool = False
    # Its part of each source row is first copied to the scratch.
    is_gathered: bool = False


def with_finest_pixels(form: Any) -> Any:
    """Where channels are all treated alike, a row can be cut between any two."""
    sides = _sides(form)
    shapes = {(getattr(form, side).width, getattr(form, side).channels) for side in sides}
    if not isinstance(form, Binary | Lookup | Quantize) or len(shapes) > 1:
        return form
    width = form.result.width * form.result.channels
    images = {side: replace(getattr(form, side), width=width, channels=1) for side in sides}
    return replace(form, **images)


def _sides(form: Form) -> tuple[str, ...]:
    return ("source", *["other"] * isinstance(form, Binary | _MatMul), "result")


def by_pixels(form: Form, batch: int, share: float) -> list[Slice]:
    """Slices of at most this share of a row, or none if there are no such."""
    if isinstance(form, Gates):
        return _runs_of_units(form, int(form.units * share) // _UNIT_MULTIPLE * _UNIT_MULTIPLE)
    if not isinstance(form, _Windowed | Binary | Lookup | Piecewise | Quantize | Softmax | _MatMul):
        return []
    sizes = _sizes(int(form.result.width * share), _PIXEL_MULTIPLES, form.result.width)
    return _least_copied(_aligned(form, batch, _runs_of_columns(form, size)) for size in sizes)


def by_filters(form: Form, batch: int, share: float, pixels: int) -> list[Slice]:
    """Likewise, with so many pixels in each."""
    if not isinstance(form, Convolution) or form.groups > 1:
        return []
    runs, filters = _runs_of_columns(form, pixels), form.result.channels
    most = min(int(share * filters * form.result.width / pixels), filters - 1)

    def cut(count: int) -> list[Slice]:
        starts = range(0, filters, count)
        slices = [_filters(run, f, f + count, pixels > 1) for run in runs for f in starts]
        return _aligned(form, batch, slices)

    return _least_copied(map(cut, _sizes(most, _FILTER_MULTIPLES, len(runs) * filters)))


def _least_copied(cuts: Iterable[list[Slice]]) -> list[Slice]:
    def share_copied(slices: list[Slice]) -> float:
        # One slice at the border of a long row does not matter.
        return round(sum(each.is_gathered + each.is_scattered for each in slices) / len(slices))

    return min(filter(None, cuts), key=share_copied, default=[])


def _sizes(most: int, multiples: Sequence[int], total: int) -> Iterator[int]:
    """Round sizes that waste little come first. Odd ones may be needed for alignment."""
    sizes = [most - most % each for each in multiples if most % each <= most // 6]
    sizes += range(most, max(most - 4, 0), -1)
    return (size for size in dict.fromkeys(sizes) if size > 0 and total <= size * _MOST_SLICES)


def _aligned(form: Form, batch: int, slices: Sequence[Slice]) -> list[Slice]:
    """A kernel counts on rows as aligned as their length is. Those that are not get copied."""

    def is_odd(each: Slice, side: str) -> bool:
        whole, part = getattr(form, side), getattr(each.form, side)
        between_rows = whole.row_bytes if whole.height * batch > 1 else 0
        offset = each.offsets[_sides(form).index(side)]
        return math.gcd(offset, between_rows, 4) % math.gcd(part.row_bytes, 4) != 0

    if "other" in _sides(form) and any(is_odd(each, "other") for each in slices):
        return []
    scatters = any(each.is_scattered or is_odd(each, "result") for each in slices)
    return [s._replace(is_gathered=is_odd(s, "source"), is_scattered=scatters) for s in slices]


def _runs_of_units(gates: Gates, size: int) -> list[Slice]:
    def run(start: int) -> Slice:
        result = replace(gates.result, width=1, channels=min(size, gates.units - start))
        offsets = tuple(start * item_bytes(image.dtype) for image in (*gates.sources, result))
        return Slice(replace(gates, result=result), offsets, (result,))

    return list(map(run, range(0, gates.units, size))) if gates.units <= size * _MOST_SLICES else []


def _runs_of_columns(form: Form, pixels: int) -> list[Slice]:
    width = form.result.width
    runs = [_columns(form, x, min(x + pixels, width)) for x in range(0, width, pixels)]
    return list(filter(None, runs)) if all(runs) else []


def _columns(form: Any, start: int, stop: int) -> Slice | None:
    """None if all their windows lie in the padding."""
    spans = dict.fromkeys(_sides(form), (start, stop))
    changes: dict[str, Any] = {}
    if isinstance(form, _MatMul) or (isinstance(form, Binary) and form.other.width == 1):
        spans["other"] = (0, form.other.width)
    if isinstance(form, _Windowed):
        window, source = form.window, form.source
        left = start * window.strides[1] - window.padding[1]
        reach = (stop - start - 1) * window.strides[1] + (window.size[1] - 1) * window.dilation[1]
        first, end = max(left, 0), min(left + reach + 1, source.width)
        if first >= end:
            return None
        # A row of an odd length needs no alignment, and a column more does no harm.
        if source.pixel_bytes % 4 and (end - first) % 2 == 0 and end < source.width:
            end += 1
        spans["source"] = first, end
        changes["window"] = replace(window, padding=(window.padding[0], first - left))
    for side, (first, end) in spans.items():
        changes[side] = replace(getattr(form, side), width=end - first)
    offsets = tuple(first * getattr(form, side).pixel_bytes for side, (first, _) in spans.items())
    return Slice(replace(form, **changes), offsets, tuple(changes.values()))


def _filters(run: Slice, start: int, stop: int, is_scattered: bool) -> Slice:
    conv, taken = run.form, slice(start, stop)
    assert isinstance(conv, Convolution)
    weights, bias = conv.weights[taken], conv.bias[taken]
    result = replace(conv.result, channels=len(weights))
    conv = replace(conv, result=result, weights=weights, bias=bias)
    if isinstance(conv, IntegerConv) and conv.output.rescale.multiplier.size > 1:
        scale = conv.output.rescale
        scale = replace(scale, multiplier=scale.multiplier[taken], shift=scale.shift[taken])
        conv = replace(conv, output=replace(conv.output, rescale=scale))
    if isinstance(conv, FloatConv) and conv.weight_scales is not None:
        conv = replace(conv, weight_scales=conv.weight_scales[taken])
    source_offset, result_offset = run.offsets
    result_offset += start * item_bytes(result.dtype)
    return Slice(conv, (source_offset, result_offset), (*run.key, start), is_scattered)
