"""Discrete Fourier transforms of any length. Their loops are those of `signal.fft_loops`."""

from __future__ import annotations

import math

import numpy as np

from cgen._base.dtypes import Array
from cgen._ir.loops import te, tir
from cgen._ir.loops.ir_builder import BufferVar, IRBuilder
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
from cgen._ir.ops.signal.butterflies import Complex
from cgen._ir.ops.signal.fft_loops import ComplexVector, complex_fft, real_fft
from cgen._ir.ops.tensor.elementwise import type_of, working_dtype
from cgen._ir.ops.tensor.sequential import each_index, run_loops, run_widened_loops
from cgen._ir.relay.operator import Operator, Pattern, operator
from cgen._ir.relay.types import TensorType, TupleType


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

    def compute(self, real: te.Tensor, imaginary: te.Tensor) -> tuple[te.Tensor, ...]:
        *rows, length = real.concrete_shape
        wide = working_dtype(real.dtype)

        def write(builder: IRBuilder, *buffers: BufferVar) -> None:
            with each_index(builder, rows) as row:
                signal = ComplexVector(lambda at, part: (buffers[part], (*row, at)))
                spectrum = ComplexVector(lambda at, part: (buffers[2 + part], (*row, at)))

                def read(at: tir.PrimExpr) -> Complex:
                    point = signal[at].astype(wide)
                    return point.scaled(1 / length) if self.inverse else point

                complex_fft(builder, read, spectrum, length, wide, self.inverse)

        return run_widened_loops(write, [real, imaginary], [type_of(real)] * 2)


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
        shape, period = self._shape(data.concrete_shape), self.win_length
        *batch, frequencies, frames, _ = shape
        wide = working_dtype(data.dtype)

        def write(builder: IRBuilder, samples: BufferVar, taps: BufferVar, out: BufferVar) -> None:
            bins = ComplexVector.allocated(builder, period // 2 + 1, wide, "bins")
            with each_index(builder, (*batch, frames)) as (*row, frame):

                def read(at: tir.PrimExpr) -> tir.PrimExpr:
                    sample = samples[(*row, frame * self.hop_length + at)]
                    return sample.astype(wide) * taps[at].astype(wide)

                real_fft(builder, read, bins, period, wide)
                spectrum = ComplexVector(lambda at, part: (out, (*row, at, frame, part)))
                with builder.for_range(0, frequencies, "frequency") as frequency:
                    value = _periodic(bins, frequency, period)
                    value = value.scaled(self.n_fft**-0.5) if self.normalized else value
                    spectrum[frequency] = value.astype(data.dtype)

        return run_loops(write, [data, window], [TensorType(shape, data.dtype)])[0]


def _periodic(bins: ComplexVector, frequency: tir.PrimExpr, period: int) -> Complex:
    """Any bin of a real signal, from those up to half the period. The others mirror them."""
    at = frequency % period
    is_stored = at <= period // 2
    stored, mirrored = bins[at], bins[period - at].conjugate()
    return Complex(
        te.if_then_else(is_stored, stored.real, mirrored.real),
        te.if_then_else(is_stored, stored.imaginary, mirrored.imaginary),
    )
