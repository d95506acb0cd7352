"""The loops of every Fourier transform: a mixed-radix FFT that decimates in time.

The first pass gathers the input into the result, and the others work in place. An even number of
real samples is transformed as half as many complex ones. Integers come out divided by the
length, in either direction.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from cgen._base.dtypes import Array, is_float
from cgen._ir.loops import te, tir
from cgen._ir.loops.ir_builder import BufferVar, IRBuilder
from cgen._ir.ops.signal import twiddles
from cgen._ir.ops.signal.butterflies import Complex, butterfly
from cgen._ir.ops.tensor.sequential import index_table, table

Position = tir.PrimExpr | int
Read = Callable[[tir.PrimExpr], Complex]
ReadReal = Callable[[tir.PrimExpr], tir.PrimExpr]

# A direct sum adds up the sums of blocks of this many terms, so that it does not drift.
_BLOCK = 256


@dataclass(frozen=True)
class ComplexVector:
    """Complex numbers in memory. `place(position, part)` gives a buffer and an index into it."""

    place: Callable[[Position, int], tuple[BufferVar, tuple[Position, ...]]]

    @classmethod
    def of_pairs(cls, buffer: BufferVar, *row: Position) -> ComplexVector:
        return cls(lambda position, part: (buffer, (*row, position, part)))

    @classmethod
    def allocated(cls, builder: IRBuilder, length: int, dtype: str, name: str) -> ComplexVector:
        return cls.of_pairs(builder.allocate(dtype, (length, 2), name))

    def __getitem__(self, position: Position) -> Complex:
        places = (self.place(position, part) for part in range(2))
        return Complex(*(buffer[index] for buffer, index in places))

    def __setitem__(self, position: Position, value: Complex) -> None:
        for part, number in enumerate((value.real, value.imaginary)):
            buffer, index = self.place(position, part)
            buffer[index] = number


def complex_fft(
    builder: IRBuilder, read: Read, result: ComplexVector, length: int, dtype: str, inverse: bool
) -> None:
    """`read` gives the input, which must lie apart from the result. Floats are not scaled."""
    passes = _Passes(builder, result, twiddles.roots(length, inverse, dtype))
    *later, size = twiddles.factors(length)
    # Block b of the first pass starts at the sample whose digits are b's, reversed.
    starts = np.arange(length // size).reshape(later[::-1]).transpose().ravel()
    first_pass = passes.gather if size in twiddles.RADICES else passes.sum_directly
    first_pass(read, index_table(builder, starts, "starts"), size)
    for radix in reversed(later):
        passes.combine(size, radix)
        size *= radix


class _Passes:
    def __init__(self, builder: IRBuilder, data: ComplexVector, roots: Array) -> None:
        self.builder, self.data, self.roots = builder, data, roots
        self.length, self.dtype = len(roots), roots.dtype.name
        # Butterflies stop short of the whole circle.
        largest = max(twiddles.factors(self.length))
        reached = self.length - self.length // largest * (largest in twiddles.RADICES)
        self.twiddles = ComplexVector.of_pairs(table(builder, roots[:reached], "twiddles"))

    def gather(self, read: Read, starts: BufferVar, radix: int) -> None:
        """Transforms each `radix` samples that lie evenly apart into one block."""
        builder, stride = self.builder, self.length // radix
        # In fixed point even the twiddle for no turn rounds, because it is just under 1.
        one = Complex(*(tir.const(part, self.dtype) for part in self.roots[0].tolist()))
        turns = [] if is_float(self.dtype) else [one] * (radix - 1)
        with builder.for_range(0, stride, "block") as block:
            start = builder.let("start", starts[block].astype("int32"))
            points = [read(start + leg * stride) for leg in range(radix)]
            self._butterfly(points, turns, block * radix, 1)

    def combine(self, size: int, radix: int) -> None:
        """Joins each `radix` blocks, which are transforms of `size` points, into one."""
        builder, blocks = self.builder, self.length // (size * radix)
        with builder.for_range(0, size, "bin") as bin_:
            turns = [
                self.twiddles[bin_ * leg * blocks].bound(builder, f"w{leg}")
                for leg in range(1, radix)
            ]
            with builder.for_range(0, blocks, "block") as block:
                first = block * size * radix + bin_
                points = [self.data[first + leg * size] for leg in range(radix)]
                self._butterfly(points, turns, first, size)

    def _butterfly(
        self, points: list[Complex], turns: list[Complex], first: tir.PrimExpr, step: int
    ) -> None:
        builder, radix = self.builder, len(points)
        legs = [x.with_room_for(radix).bound(builder, f"x{leg}") for leg, x in enumerate(points)]
        for leg, turn in enumerate(turns, 1):
            legs[leg] = (legs[leg] * turn).bound(builder, f"y{leg}")
        for leg, value in enumerate(butterfly(builder, legs, self.roots[:: self.length // radix])):
            self.data[first + leg * step] = value

    def sum_directly(self, read: Read, starts: BufferVar, size: int) -> None:
        """A first pass for floats, whose time grows with the square of `size`."""
        builder, stride = self.builder, self.length // size
        wide = "int32" if size * size < 2**31 else "int64"
        with (
            builder.for_range(0, stride, "block") as block,
            builder.for_range(0, size, "bin") as bin_,
        ):
            start = builder.let("start", starts[block].astype("int32"))
            total = self._accumulator("total")
            with builder.for_range(0, math.ceil(size / _BLOCK), "part") as part:
                partial = self._accumulator("partial")
                with builder.for_range(0, te.min(size - part * _BLOCK, _BLOCK), "term") as term:
                    leg = te.min(part * _BLOCK + term, size - 1)
                    turn = (leg.astype(wide) * bin_.astype(wide) % size).astype("int32")
                    point = read(start + leg * stride).bound(builder, "x")
                    partial[0] += point * self.twiddles[turn * stride].bound(builder, "w")
                total[0] += partial[0]
            self.data[block * size + bin_] = total[0]

    def _accumulator(self, name: str) -> ComplexVector:
        cells = [self.builder.allocate(self.dtype, (1,), f"{name}_{part}") for part in ("re", "im")]
        for cell in cells:
            cell[0] = tir.const(0, self.dtype)
        return ComplexVector(lambda position, part: (cells[part], (position,)))


def real_fft(
    builder: IRBuilder, read: ReadReal, result: ComplexVector, length: int, dtype: str
) -> None:
    """Gives the bins from 0 to `length // 2`."""
    half, zero = length // 2, tir.const(0, dtype)
    if length % 2:
        whole = ComplexVector.allocated(builder, length, dtype, "whole")
        complex_fft(builder, lambda at: Complex(read(at), zero), whole, length, dtype, False)
        with builder.for_range(0, half + 1, "bin") as bin_:
            result[bin_] = whole[bin_]
        return
    complex_fft(
        builder, lambda at: Complex(read(2 * at), read(2 * at + 1)), result, half, dtype, False
    )
    mean = result[0].with_room_for(2).bound(builder, "mean")
    result[0] = Complex(mean.real + mean.imaginary, zero)
    result[half] = Complex(mean.real - mean.imaginary, zero)
    wide = dtype if is_float(dtype) else "int32"

    def store(bin_: tir.PrimExpr, even: Complex, odd: Complex) -> None:
        even, odd = even.astype(wide), odd.astype(wide)
        mirrored = Complex(even.real - odd.real, odd.imaginary - even.imaginary)
        result[bin_] = (even + odd).halved().astype(dtype)
        result[half - bin_] = mirrored.halved().astype(dtype)

    _split_mirrored_bins(builder, result, twiddles.splitting_roots(half, False, dtype), half, store)


def inverse_real_fft(
    builder: IRBuilder, bins: ComplexVector, result: ComplexVector, length: int, dtype: str
) -> None:
    """For an even length, by which it divides. Each two samples are one number of the result."""
    half = length // 2
    packed = ComplexVector.allocated(builder, half, dtype, "packed")
    first, last = bins[0].real, bins[half].real
    packed[0] = Complex(first + last, first - last).with_room_for(2)

    def store(bin_: tir.PrimExpr, even: Complex, odd: Complex) -> None:
        packed[bin_] = even + odd
        packed[half - bin_] = (even - odd).conjugate()

    _split_mirrored_bins(builder, bins, twiddles.splitting_roots(half, True, dtype), half, store)

    def read(at: tir.PrimExpr) -> Complex:
        return packed[at].scaled(1 / length) if is_float(dtype) else packed[at]

    complex_fft(builder, read, result, half, dtype, True)


def _split_mirrored_bins(
    builder: IRBuilder,
    bins: ComplexVector,
    roots: Array,
    half: int,
    store: Callable[[tir.PrimExpr, Complex, Complex], None],
) -> None:
    """From bins k and `half - k`, hands `store` the shares of the even and of the odd samples."""
    if not len(roots):
        return
    turns = ComplexVector.of_pairs(table(builder, roots, "splitting_twiddles"))
    with builder.for_range(1, len(roots) + 1, "bin") as bin_:
        low = bins[bin_].with_room_for(2).bound(builder, "low")
        high = bins[half - bin_].conjugate().with_room_for(2).bound(builder, "high")
        difference = (low - high).bound(builder, "difference")
        odd = (difference * turns[bin_ - 1]).bound(builder, "odd")
        store(bin_, (low + high).bound(builder, "even"), odd)
