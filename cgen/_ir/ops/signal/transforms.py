"""Between real samples and their spectrum, whose last axis holds a real and an imaginary part.

Floats are scaled as in numpy. Integers come out divided by the length in either direction.
"""

from __future__ import annotations

import numpy as np

from cgen._base.dtypes import FLOATS, Array, is_float
from cgen._ir.loops import te, tir
from cgen._ir.loops.ir_builder import BufferVar, IRBuilder
from cgen._ir.ops.checks import (
    fixed_shape,
    require,
    require_dtype,
    require_min_rank,
    require_positive,
    require_result_rank,
    require_shape,
)
from cgen._ir.ops.signal import twiddles
from cgen._ir.ops.signal.fft_loops import ComplexVector, inverse_real_fft, real_fft
from cgen._ir.ops.signal.fixed_fft import FixedPointFft
from cgen._ir.ops.signal.levels import saturated
from cgen._ir.ops.tensor.elementwise import type_of, working_dtype
from cgen._ir.ops.tensor.sequential import each_index, run_loops, run_widened_loops
from cgen._ir.relay.operator import Operator, Pattern, operator
from cgen._ir.relay.types import TensorType


def _check_length(data: TensorType, length: int) -> None:
    require_dtype(data, (*FLOATS, "int16", "int32"))
    require_positive(length, "the length")
    if not is_float(data.dtype):
        require(
            length % 2 == 0 and set(twiddles.factors(length // 2)) <= set(twiddles.RADICES),
            f"an FFT of integers cannot have the length {length}",
            "Use an even length of 4 or more whose only prime factors are 2, 3 and 5.",
        )


@operator("signal.rfft", Pattern.OPAQUE)
class Rfft(Operator):
    """The bins from 0 to `length // 2` of the last axis, which zeros fill up to `length`."""

    length: int

    def infer(self, data: TensorType) -> TensorType:
        require_min_rank(data, 1)
        require_result_rank(data.rank + 1)
        _check_length(data, self.length)
        *rows, count = fixed_shape(data)
        require(0 < count <= self.length, f"{count} samples do not fit the length {self.length}")
        return TensorType((*rows, self.length // 2 + 1, 2), data.dtype)

    def reference(self, data: Array) -> Array:
        if is_float(data.dtype.name):
            bins = np.fft.rfft(data.astype(np.float64), self.length)
            return np.stack([bins.real, bins.imag], -1).astype(data.dtype)
        padded = np.zeros((*data.shape[:-1], self.length), np.int64)
        padded[..., : data.shape[-1]] = data
        return FixedPointFft(self.length, data.dtype.name, inverse=False).spectrum(padded)

    def compute(self, data: te.Tensor) -> te.Tensor:
        *rows, count = data.concrete_shape
        dtype = working_dtype(data.dtype)

        def write(builder: IRBuilder, samples: BufferVar, bins: BufferVar) -> None:
            with each_index(builder, rows) as row:

                def read(at: tir.PrimExpr) -> tir.PrimExpr:
                    sample = samples[(*row, at)].astype(dtype)
                    return te.if_then_else(at < count, sample, tir.const(0, dtype))

                real_fft(builder, read, ComplexVector.of_pairs(bins, *row), self.length, dtype)

        return run_widened_loops(write, [data], [self.infer(type_of(data))])[0]


@operator("signal.irfft", Pattern.OPAQUE)
class Irfft(Operator):
    """The `2 * (n - 1)` samples of n bins. The first and the last bin count as real."""

    def infer(self, bins: TensorType) -> TensorType:
        require_min_rank(bins, 2)
        *rows, count, _ = fixed_shape(bins)
        require_shape(bins, (*rows, count, 2), "the bins")
        _check_length(bins, 2 * (count - 1))
        return TensorType((*rows, 2 * (count - 1)), bins.dtype)

    def reference(self, bins: Array) -> Array:
        if is_float(bins.dtype.name):
            spectrum = bins.astype(np.float64) @ np.array([1, 1j])
            return np.fft.irfft(spectrum).astype(bins.dtype)
        return FixedPointFft(2 * (bins.shape[-2] - 1), bins.dtype.name, inverse=True).samples(bins)

    def compute(self, bins: te.Tensor) -> te.Tensor:
        result, dtype = self.infer(type_of(bins)), working_dtype(bins.dtype)
        *rows, length = result.concrete_shape
        wide = te.compute(bins.shape, lambda *index: bins[index].astype(dtype))

        def write(builder: IRBuilder, source: BufferVar, samples: BufferVar) -> None:
            with each_index(builder, rows) as row:
                pairs = ComplexVector(lambda at, part: (samples, (*row, 2 * at + part)))
                inverse_real_fft(
                    builder, ComplexVector.of_pairs(source, *row), pairs, length, dtype
                )

        return run_widened_loops(write, [bins if bins.dtype == dtype else wide], [result])[0]


@operator("signal.overlap_add", Pattern.OPAQUE)
class OverlapAdd(Operator):
    """Adds frames that start `step` apart to a signal, in order. int16 saturates each time."""

    step: int

    def infer(self, signal: TensorType, frames: TensorType) -> TensorType:
        require_dtype(frames, ("float32", "int16"), "the frames")
        require_dtype(signal, (frames.dtype,), "the signal")
        require_min_rank(frames, 2, "the frames")
        *rows, count, size = fixed_shape(frames, "the frames")
        require_positive((self.step, count, size), "the step and the sizes")
        require_shape(signal, (*rows, (count - 1) * self.step + size), "the signal")
        return signal

    def reference(self, signal: Array, frames: Array) -> Array:
        total = signal.copy()
        for number in range(frames.shape[-2]):
            part = total[..., number * self.step :][..., : frames.shape[-1]]
            sums = part.astype(np.float32) + frames[..., number, :]
            part[...] = sums if part.dtype == np.float32 else sums.clip(-(2**15), 2**15 - 1)
        return total

    def compute(self, signal: te.Tensor, frames: te.Tensor) -> te.Tensor:
        def added(a: tir.PrimExpr, b: tir.PrimExpr) -> tir.PrimExpr:
            return a + b if is_float(a.dtype) else saturated(a.astype("int32") + b)

        def write(builder: IRBuilder, start: BufferVar, parts: BufferVar, total: BufferVar) -> None:
            with each_index(builder, signal.concrete_shape) as index:
                total[index] = start[index]
            with each_index(builder, frames.concrete_shape) as index:
                at = (*index[:-2], index[-2] * self.step + index[-1])
                total[at] = added(total[at], parts[index])

        return run_loops(write, [signal, frames], [type_of(signal)])[0]
