"""The ways to see one layer as images. They all mean the same bytes, but cut into other rows."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from cgen._base import limits
from cgen._base.dtypes import integer_range, is_float
from cgen._lowering.layers.forms import (
    AveragePool,
    Binary,
    Convolution,
    Form,
    Gates,
    Image,
    IntegerConv,
    Lookup,
    MaxPool,
    Piecewise,
    Quantize,
    Softmax,
    Window,
)
from cgen._lowering.layers.formulas import formulas
from cgen._lowering.layers.program import Layer, Tensor

_Windowed = Convolution | MaxPool | AveragePool


class Framing(NamedTuple):
    form: Form
    operands: tuple[Tensor, ...]
    batch: int
    # One element of a padding row. Empty if the layer has no window.
    padding: bytes


def framings(layer: Layer) -> Iterator[Framing]:
    return filter(_is_tunable, _all_framings(layer))


def _is_tunable(framing: Framing) -> bool:
    """Generators and the planner spend time on each row, column, filter and tap."""
    form = framing.form
    filters, taps = 1, 1
    if isinstance(form, Convolution):
        filters, taps = form.result.channels, form.window.taps
    return (
        framing.batch * max(form.source.height, form.result.height) <= limits.TUNED_ROWS
        and max(form.source.width, form.result.width) <= limits.TUNED_WIDTH
        and filters <= limits.TUNED_FILTERS
        and taps <= limits.TUNED_TAPS
    )


def _all_framings(layer: Layer) -> Iterator[Framing]:
    form, operands, batch = layer.form, layer.operands, layer.batch
    if form is None:
        yield from (Framing(*found, 1, b"") for found in formulas(layer))
        return
    padding = _padding(form)
    if isinstance(form, Convolution) and _covers_image(form):
        yield Framing(form, operands, batch, padding)
        form = _as_dense(form)
    if _is_pointwise(form):
        height, width = batch * form.result.height, form.result.width
        pixels = height * width
        for size in dict.fromkeys([(height, width) if height > 1 else (pixels, 1), (1, pixels)]):
            yield Framing(_resized(form, *size), operands, 1, padding)
        return
    yield Framing(form, operands, batch, padding)
    if isinstance(form, _Windowed) and _is_one_dimensional(form):
        yield Framing(_transposed(form), operands, batch, padding)


def _padding(form: Form) -> bytes:
    if not isinstance(form, _Windowed):
        return b""
    dtype = form.source.dtype
    value: float = form.input_zero_point if isinstance(form, IntegerConv) else 0
    if isinstance(form, MaxPool):
        value = -np.inf if is_float(dtype) else integer_range(dtype)[0]
    return np.array(value, dtype).tobytes()


def _size(image: Image) -> tuple[int, int]:
    return image.height, image.width


def _covers_image(conv: Convolution) -> bool:
    whole = conv.window.size == _size(conv.source) != (1, 1) == _size(conv.result)
    plain = conv.window.padding == (0, 0) and conv.window.dilation == (1, 1)
    return whole and plain and conv.groups == 1


def _as_dense(conv: Any) -> Any:
    weights = conv.weights.reshape(len(conv.weights), 1, 1, -1)
    source = Image(1, 1, weights.shape[-1], conv.source.dtype)
    return replace(conv, source=source, window=Window(), weights=weights)


def _is_pointwise(form: Form) -> bool:
    """Each pixel of the result depends only on the same pixel of the operands."""
    if isinstance(form, Convolution):
        return form.window == Window() and _size(form.source) == _size(form.result)
    if isinstance(form, Binary):
        return _size(form.other) in ((1, 1), _size(form.result))
    if isinstance(form, Gates):
        return all(source.channels == form.result.channels for source in form.sources)
    return isinstance(form, Lookup | Piecewise | Quantize | Softmax)


def _resized(form: Any, height: int, width: int) -> Any:
    if isinstance(form, Gates):
        *sources, result = (
            replace(image, height=height, width=width) for image in (*form.sources, form.result)
        )
        return replace(form, sources=tuple(sources), result=result)
    sides = ["source", "result"]
    sides += ["other"] if isinstance(form, Binary) and _size(form.other) != (1, 1) else []
    images = {side: replace(getattr(form, side), height=height, width=width) for side in sides}
    return replace(form, **images)


def _is_one_dimensional(form: _Windowed) -> bool:
    lengths = zip(_size(form.source), _size(form.result), form.window.size, form.window.padding)
    return sum(axis == (1, 1, 1, 0) for axis in lengths) == 1


def _transposed(form: Any) -> Any:
    window = form.window
    pairs = (window.size, window.strides, window.dilation, window.padding)
    changes: dict[str, Any] = {"window": Window(*((second, first) for first, second in pairs))}
    for side in ("source", "result"):
        image = getattr(form, side)
        changes[side] = replace(image, height=image.width, width=image.height)
    if isinstance(form, Convolution):
        changes["weights"] = np.ascontiguousarray(form.weights.transpose(0, 2, 1, 3))
    return replace(form, **changes)
