"""The `Signal*` operators of TensorFlow Lite Micro that turn one frame into features."""

from __future__ import annotations

import math

import numpy as np

from cgen._base.dtypes import Array
from cgen._frontends.graph import dtype_of, shape_of
from cgen._frontends.tflite.layer import FLOAT, TfliteLayer, converts
from cgen._frontends.tflite.model import DAMAGED
from cgen._frontends.tflite.scope import OwnState
from cgen._frontends.tflite.signal_options import whole_options
from cgen._ir.ops.checks import (
    require,
    require_dtype,
    require_min_rank,
    require_positive,
    require_rank,
    require_shape,
)
from cgen._ir.ops.signal.bands import FilterBank
from cgen._ir.relay.expr import Expr

_FFT_TYPES = (*FLOAT, "int16", "int32")


def _table(layer: TfliteLayer, index: int, what: str) -> Array:
    value = layer.input(index)
    require_dtype(value.tensor_type, ("int16",), f"its {what}")
    require_rank(value.tensor_type, 1, f"its {what}")
    require(layer.graph.is_known(value), f"its {what} must be constant")
    return layer.graph.evaluate(value)


@converts("SignalWindow", dtypes=("int16",))
def _window(layer: TfliteLayer) -> Expr:
    graph, data, weights = layer.graph, layer.input(0), layer.input(1)
    (shift,) = whole_options(layer, "shift")
    require_rank(weights.tensor_type, 1, "its window")
    frames = graph.reshape(data, (-1, *shape_of(weights)))
    return graph.reshape(layer.call("signal.window", frames, weights, shift=shift), shape_of(data))


@converts("SignalFftAutoScale", dtypes=("int16",))
def _auto_scale(layer: TfliteLayer) -> list[Expr]:
    data = layer.input(0)
    headroom = layer.call("signal.headroom", data)
    factor = layer.graph.cast(layer.call("left_shift", 1, headroom), "int16")
    return [layer.call("multiply", data, factor), headroom]


@converts("SignalRfft", dtypes=_FFT_TYPES)
def _rfft(layer: TfliteLayer) -> Expr:
    (length,) = whole_options(layer, "fft_length")
    require(length % 2 == 0, f"its length {length} is odd")
    bins = layer.call("signal.rfft", layer.input(0), length=length)
    return layer.graph.reshape(bins, (*shape_of(bins)[:-2], length + 2))


@converts("SignalIrfft", dtypes=_FFT_TYPES)
def _irfft(layer: TfliteLayer) -> Expr:
    data, (length,) = layer.input(0), whole_options(layer, "fft_length")
    require_min_rank(data.tensor_type, 1)
    rows = shape_of(data)[:-1]
    require_shape(data.tensor_type, (*rows, length + 2), "its spectrum")
    return layer.call("signal.irfft", layer.graph.reshape(data, (*rows, -1, 2)))


@converts("SignalEnergy", dtypes=("int16",))
def _energy(layer: TfliteLayer) -> Expr:
    graph, data = layer.graph, layer.input(0)
    start, end = whole_options(layer, "start_index", "end_index")
    require_rank(data.tensor_type, 1)
    size = math.prod(layer.output.shape)
    bins = min(shape_of(data)[0] // 2, size)
    require(0 <= start <= end <= bins, f"the bins {start}:{end} are not within 0:{bins}")
    parts = (graph.slice(data, [range(2 * start + part, 2 * end, 2)]) for part in range(2))
    squares = [layer.call("multiply", x, x) for x in (graph.cast(x, "uint32") for x in parts)]
    return graph.pad(layer.call("add", *squares), [(start, size - end)])


@converts("SignalFilterBank", dtypes=("uint32",))
def _filter_bank(layer: TfliteLayer) -> Expr:
    """Band b is the rising side of filter b, by its unweights, and the falling side of b - 1."""
    data, (channels,) = layer.input(0), whole_options(layer, "num_channels")
    require_rank(data.tensor_type, 1)
    require_positive(channels, "its number of channels")
    names = ("weights", "unweights", "bands' starts", "weights' starts", "bands' widths")
    weights, unweights, *layout = (_table(layer, at, name) for at, name in enumerate(names, 1))
    require(min(map(len, layout)) > channels, f"it has fewer than {channels + 1} bands", DAMAGED)
    (bins,) = shape_of(data)
    layer.graph.budget.count_table(channels + 2, bins)
    matrix = np.zeros((channels + 2, bins), np.int32)
    bands = zip(*(each[: channels + 1].tolist() for each in layout))
    for band, (start, offset, width) in enumerate(bands):
        if width > 0:
            room = min(bins - start, len(weights) - offset, len(unweights) - offset)
            is_inside = min(start, offset) >= 0 and width <= room
            require(is_inside, f"band {band} lies outside its data or its weights", DAMAGED)
            matrix[band, start : start + width] += weights[offset : offset + width]
            matrix[band + 1, start : start + width] += unweights[offset : offset + width]
    bank, joined = FilterBank.of_matrix(matrix[1:-1])
    # Unsigned weights take one multiplication on a 32-bit core.
    narrow = joined.astype(np.uint16)
    return layer.graph.apply(bank, data, narrow if (narrow == joined).all() else joined)


@converts("SignalFilterBankSquareRoot", dtypes=("uint64",))
def _square_root(layer: TfliteLayer) -> Expr:
    shift = layer.input(1)
    require(dtype_of(shift) == "int32" and not shape_of(shift), "its shift is not one int32")
    root = layer.call("signal.square_root", layer.input(0))
    return layer.call("right_shift", root, layer.graph.cast(shift, "uint32"))


@converts("SignalFilterBankSpectralSubtraction", dtypes=("uint32",))
def _spectral_subtraction(layer: TfliteLayer) -> list[Expr]:
    data = layer.input(0)
    *weights, floor, weight_bits, noise_bits, clamping, channels = whole_options(
        layer,
        *("smoothing", "alternate_smoothing"),
        *("one_minus_smoothing", "alternate_one_minus_smoothing"),
        *("min_signal_remaining", "spectral_subtraction_bits", "smoothing_bits"),
        *("clamping", "num_channels"),
    )
    require_shape(data.tensor_type, (channels,), "its data")
    noise = OwnState.of_zeros(layer, "noise", (channels,), "uint32")
    both = layer.call(
        "signal.spectral_subtraction",
        data,
        noise.value,
        data_weights=tuple(weights[:2]),
        noise_weights=tuple(weights[2:]),
        floor=floor,
        weight_bits=weight_bits,
        noise_bits=noise_bits,
        clamping=bool(clamping),
    )
    cleaned, noise.value = layer.graph.fields(both)
    return [cleaned, noise.value]


@converts("SignalPCAN", dtypes=("uint32",))
def _pcan(layer: TfliteLayer) -> Expr:
    (shift,) = whole_options(layer, "snr_shift")
    gains = _table(layer, 2, "table of gains")
    return layer.call("signal.pcan", layer.input(0), layer.input(1), gains, shift=shift)


@converts("SignalFilterBankLog", dtypes=("uint32",))
def _log(layer: TfliteLayer) -> Expr:
    scale, shift = whole_options(layer, "output_scale", "input_correction_bits")
    return layer.call("signal.log", layer.input(0), scale=scale, shift=shift)
