"""RFFT2D and what follows it. Relay has no complex numbers, so a spectrum is two float tensors."""

from __future__ import annotations

from dataclasses import dataclass

from cgen._base.errors import Error
from cgen._frontends.graph import GraphBuilder, shape_of
from cgen._frontends.tflite.layer import (
    CONVERTERS,
    FLOAT,
    Deferred,
    TfliteLayer,
    Value,
    converts,
)
from cgen._frontends.tflite.model import DAMAGED, TfliteOperation
from cgen._ir.ops.checks import require_min_rank, require_positive
from cgen._ir.relay.expr import Expr

COMPLEX = ("complex64",)
# These only move the elements of their first input, so they can take each part on its own.
_MOVES = ("EXPAND_DIMS", "RESHAPE", "SLICE", "SQUEEZE", "STRIDED_SLICE", "TRANSPOSE")


@dataclass(frozen=True)
class Spectrum(Deferred):
    real: Expr
    imaginary: Expr
    refusal = "a complex tensor must go through COMPLEX_ABS, REAL or IMAG first"


def _spectrum(layer: TfliteLayer) -> Spectrum:
    value = layer.value(0)
    if not isinstance(value, Spectrum):
        raise Error("its input is not complex", remedy=DAMAGED)
    return value


def moves_complex(operation: TfliteOperation) -> bool:
    data = operation.inputs[0] if operation.inputs else None
    return operation.kind in _MOVES and data is not None and data.dtype in COMPLEX


def convert_parts(layer: TfliteLayer) -> Spectrum:
    """An operation that `moves_complex`."""
    whole, moved = _spectrum(layer), []
    for part in (whole.real, whole.imaginary):
        layer.replace_value(0, part)
        result = CONVERTERS[layer.kind].convert(layer)
        assert isinstance(result, Expr)
        moved.append(result)
    return Spectrum(*moved)


def _cut(graph: GraphBuilder, data: Expr, axis: int, size: int) -> Expr:
    return graph.slice_axis(data, axis, range(min(size, shape_of(data)[axis])))


@converts("RFFT2D", dtypes=FLOAT)
def _rfft2d(layer: TfliteLayer) -> Value:
    """The last two axes are cut or filled with zeros to the lengths."""
    graph, data = layer.graph, layer.input(0)
    require_min_rank(data.tensor_type, 2)
    height, width = layer.ints(1, "lengths", 2)
    require_positive((height, width), "its lengths")
    bins = layer.call(
        "signal.rfft", _cut(graph, _cut(graph, data, -2, height), -1, width), length=width
    )
    *batch, rows, columns, _ = shape_of(bins)
    parts = [graph.reshape(x, (*batch, rows, columns)) for x in graph.split(bins, [1, 1], -1)]
    if height > 1:
        widths = [*[(0, 0)] * len(batch), (0, height - rows), (0, 0)]
        turned = [graph.swap_last_axes(graph.pad(part, widths)) for part in parts]
        parts = list(map(graph.swap_last_axes, graph.fields(layer.call("dft", *turned))))
    return Spectrum(*parts)


@converts("REAL", "IMAG", dtypes=COMPLEX)
def _part(layer: TfliteLayer) -> Expr:
    return _spectrum(layer).real if layer.kind == "REAL" else _spectrum(layer).imaginary


@converts("COMPLEX_ABS", dtypes=COMPLEX)
def _magnitude(layer: TfliteLayer) -> Expr:
    spectrum = _spectrum(layer)
    squares = (layer.call("multiply", x, x) for x in (spectrum.real, spectrum.imaginary))
    return layer.call("sqrt", layer.call("add", *squares))
