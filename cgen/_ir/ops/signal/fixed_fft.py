"""The reference of the fixed-point FFT in numpy, with KISS FFT's rounding.

Axis 0 of a complex array holds its real and its imaginary part. Numbers are int64, and are wrapped
to the width of the data before they are multiplied or halved.
"""

from __future__ import annotations

import numpy as np

from cgen._base.dtypes import Array, integer_range
from cgen._ir.ops.signal import twiddles


def _times_i(z: Array) -> Array:
    return np.stack([-z[1], z[0]])


def _conjugate(z: Array) -> Array:
    return np.stack([z[0], -z[1]])


class FixedPointFft:
    """For `length` real samples. Half of that is a product of 2, 3 and 5."""

    def __init__(self, length: int, dtype: str, inverse: bool) -> None:
        self.half, self.dtype, self.inverse = length // 2, dtype, inverse
        self.one = integer_range(dtype)[1]
        self.roots = twiddles.roots(self.half, inverse, dtype).T.astype(np.int64)
        self.splitting_roots = twiddles.splitting_roots(self.half, inverse, dtype).T
        self.low = np.arange(1, self.half // 2 + 1)

    def spectrum(self, samples: Array) -> Array:
        packed = self._transform(np.stack([samples[..., ::2], samples[..., 1::2]]))
        bins = np.zeros((*packed.shape[:-1], self.half + 1), np.int64)
        real, imaginary = self._scale(packed[..., 0], self.one // 2)
        bins[0, ..., 0], bins[0, ..., -1] = real + imaginary, real - imaginary
        even, odd = self._split(packed)
        bins[..., self.low] = (even + odd).astype(np.int32) >> 1
        bins[..., self.half - self.low] = _conjugate(even - odd).astype(np.int32) >> 1
        return np.moveaxis(bins, 0, -1).astype(self.dtype, order="C")

    def samples(self, spectrum: Array) -> Array:
        bins = np.moveaxis(spectrum, -1, 0).astype(np.int64)
        packed = np.zeros_like(bins[..., 1:])
        first, last = bins[0, ..., 0], bins[0, ..., -1]
        packed[..., 0] = self._scale(np.stack([first + last, first - last]), self.one // 2)
        even, odd = self._split(bins)
        packed[..., self.low] = even + odd
        packed[..., self.half - self.low] = _conjugate(even - odd)
        pairs = np.moveaxis(self._transform(packed), 0, -1)
        return pairs.reshape(*spectrum.shape[:-2], 2 * self.half).astype(self.dtype)

    def _split(self, bins: Array) -> tuple[Array, Array]:
        low = self._scale(bins[..., self.low], self.one // 2)
        high = self._scale(_conjugate(bins[..., self.half - self.low]), self.one // 2)
        return self._wrap(low + high), self._wrap(self._turn(low - high, self.splitting_roots))

    def _wrap(self, values: Array) -> Array:
        return values.astype(self.dtype).astype(np.int64)

    def _round(self, products: Array) -> Array:
        return np.asarray((products + (self.one + 1) // 2) // (self.one + 1))

    def _scale(self, z: Array, factor: int) -> Array:
        return self._round(self._wrap(z) * factor)

    def _turn(self, z: Array, roots: Array) -> Array:
        z = self._wrap(z)
        return self._round(z * roots[0] + _times_i(z) * roots[1])

    def _transform(self, z: Array) -> Array:
        length = z.shape[-1]
        if length == 1:
            return z
        radix = twiddles.factors(length)[0]
        size = length // radix
        decimated = z.reshape(*z.shape[:-1], size, radix).swapaxes(-1, -2)
        legs = list(np.moveaxis(self._scale(self._transform(decimated), self.one // radix), -2, 0))
        for leg in range(1, radix):
            angles = np.arange(size) * leg * (self.half // length)
            legs[leg] = self._turn(legs[leg], self.roots[:, angles])
        return np.concatenate(self._butterfly(legs), axis=-1)

    def _butterfly(self, x: list[Array]) -> list[Array]:
        radix = len(x)
        if radix == 2:
            return [x[0] + x[1], x[0] - x[1]]
        if radix == 4:
            turned = _times_i(x[1] - x[3] if self.inverse else x[3] - x[1])
            even, odd, difference = x[0] + x[2], x[1] + x[3], x[0] - x[2]
            return [even + odd, difference + turned, even - odd, difference - turned]
        cosines, sines = self.roots[:, :: self.half // radix].tolist()
        if radix == 3:
            evens = [x[0] - (self._wrap(x[1] + x[2]) >> 1)]
            odds = [self._scale(x[1] - x[2], sines[1])]
        else:
            outer, inner = x[1] + x[4], x[2] + x[3]
            evens = [
                x[0] + self._scale(outer, cosines[k]) + self._scale(inner, cosines[3 - k])
                for k in (1, 2)
            ]
            outer, inner = x[1] - x[4], x[2] - x[3]
            odds = [
                self._scale(outer, sines[1]) + self._scale(inner, sines[2]),
                self._scale(outer, sines[2]) - self._scale(inner, sines[1]),
            ]
        rising = [even + _times_i(odd) for even, odd in zip(evens, odds)]
        falling = [even - _times_i(odd) for even, odd in zip(evens, odds)]
        return [sum(x[1:], x[0]), *rising, *reversed(falling)]
