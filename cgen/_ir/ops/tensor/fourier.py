"""Discrete Fourier transforms of any length. The C sums them directly, with a table of sines."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from cgen._base.dtypes import Array
from cgen._ir.loops import te, tir
from cgen._ir.loops.tensor import check_table
from cgen._ir.ops.checks import (
    require,
    require_elements,
    require_float,
    require_min_rank,
    require_number,
    require_positive,
    require_rank,
    require_shape,
    same_dtype,
)
from cgen._ir.ops.shapes import Dims, derived_dim, is_fixed
from cgen._ir.ops.tensor.elementwise import working_dtype
from cgen._ir.relay.operator import Operator, Pattern, operator
from cgen._ir.relay.types import TensorType, TupleType

Twiddle = Callable[[tir.PrimExpr, tir.PrimExpr, tir.PrimExpr | int], tir.PrimExpr]
REAL, IMAGINARY = 0, 1


def _twiddles(period: int, direction: int, scale: float, dtype: str) -> Twiddle:
    """Gives the real or imaginary part of `scale * e^(direction * 2 pi i j k / period)`."""
    check_table(2 * period)
    angles = direction * 2 * math.pi * np.arange(period) / period
    parts = scale * np.stack([np.cos(angles), np.sin(angles)], axis=-1)
    table = te.constant(parts.astype(dtype), "twiddles")

    def twiddle(j: tir.PrimExpr, k: tir.PrimExpr, part: tir.PrimExpr | int) -> tir.PrimExpr:
        wide = "int32" if period * period < 2**31 else "int64"
        turn = (j % period).astype(wide) * k.astype(wide) % period
        return table[turn.astype("int32"), part]

    return twiddle


@operator("dft", Pattern.OPAQUE)
class Dft(Operator):
    """The transform of complex numbers along the last axis, as real and imaginary parts."""

    inverse: bool = False

    attrs_type_key = "relay.attrs.DFTAttrs"

    def infer(self, real: TensorType, imaginary: TensorType) -> TupleType:
        require_float(real)
        require_min_rank(real, 1)
        require_elements(real.shape[-1], "the last axis")
        require_shape(imaginary, real.shape, "the imaginary part")
        same_dtype(real, imaginary)
        return TupleType([real, real])

    def reference(self, real: Array, imaginary: Array) -> tuple[Array, Array]:
        signal = real.astype(np.complex128) + 1j * imaginary.astype(np.float64)
        spectrum = np.fft.ifft(signal) if self.inverse else np.fft.fft(signal)
        return spectrum.real.astype(real.dtype), spectrum.imag.astype(real.dtype)

    def compute(self, real: te.Tensor, imaginary: te.Tensor) -> tuple[te.Tensor, te.Tensor]:
        length, wide = real.concrete_shape[-1], working_dtype(real.dtype)
        direction, scale = (1, 1 / length) if self.inverse else (-1, 1)
        twiddle = _twiddles(length, direction, scale, wide)

        def spectrum(part: int) -> te.Tensor:
            step = te.reduce_axis((0, length))

            def element(*index: tir.PrimExpr) -> tir.PrimExpr:
                at = (*index[:-1], step)
                direct = real[at].astype(wide) * twiddle(index[-1], step, part)
                crossed = imaginary[at].astype(wide) * twiddle(index[-1], step, 1 - part)
                term = direct - crossed if part == REAL else direct + crossed
                return te.sum(term, axis=step).astype(real.dtype)

            return te.compute(real.concrete_shape, element)

        return spectrum(REAL), spectrum(IMAGINARY)


@operator("stft", Pattern.OPAQUE)
class Stft(Operator):
    """Spectra of windowed frames, as (batch, frequency, frame, real and imaginary).

    Frames are neither centred nor padded. As in TVM, the transform's period is `win_length`.
    """

    n_fft: int = -1
    hop_length: int = -1
    win_length: int = -1
    normalized: bool = False
    onesided: bool = True

    attrs_type_key = "relay.attrs.StftAttrs"

    def _frame_count(self, samples: int) -> int:
        require(self.n_fft <= samples, f"n_fft {self.n_fft} exceeds the {samples} samples")
        return (samples - self.n_fft) // self.hop_length + 1

    def _shape(self, data: Dims) -> Dims:
        frequencies = self.n_fft // 2 + 1 if self.onesided else self.n_fft
        return (*data[:-1], frequencies, derived_dim(self._frame_count, data[-1]), 2)

    def infer(self, data: TensorType, window: TensorType) -> TensorType:
        require_float(data)
        require_rank(data, (1, 2))
        require_number(window, "the window")
        require_rank(window, 1, "the window")
        require_positive(self.hop_length, "hop_length")
        require_positive(self.win_length, "win_length")
        require(
            all(self.win_length <= size for size in (self.n_fft, *window.shape) if is_fixed(size)),
            f"win_length {self.win_length} exceeds n_fft or the window's length",
        )
        return TensorType(self._shape(data.shape), data.dtype)

    def reference(self, data: Array, window: Array) -> Array:
        frames = np.lib.stride_tricks.sliding_window_view(data.astype(np.float64), self.n_fft, -1)
        windowed = frames[..., :: self.hop_length, : self.win_length] * window[: self.win_length]
        frequencies = np.arange(self._shape(data.shape)[-3])
        spectra = np.fft.fft(windowed).take(frequencies, -1, mode="wrap").swapaxes(-1, -2)
        if self.normalized:
            spectra = spectra / math.sqrt(self.n_fft)
        return np.stack([spectra.real, spectra.imag], -1).astype(data.dtype)

    def compute(self, data: te.Tensor, window: te.Tensor) -> te.Tensor:
        wide = working_dtype(data.dtype)
        twiddle = _twiddles(self.win_length, -1, self.n_fft**-0.5 if self.normalized else 1, wide)
        tap = te.reduce_axis((0, self.win_length))

        def element(*index: tir.PrimExpr) -> tir.PrimExpr:
            *batch, frequency, frame, part = index
            sample = data[(*batch, frame * self.hop_length + tap)].astype(wide)
            weight = window[tap].astype(wide) * twiddle(frequency, tap, part)
            return te.sum(sample * weight, axis=tap).astype(data.dtype)

        return te.compute(self._shape(data.concrete_shape), element)
