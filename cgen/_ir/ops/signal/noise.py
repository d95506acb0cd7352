"""TensorFlow Lite Micro's spectral subtraction, which removes steady noise from each channel."""

from __future__ import annotations

import numpy as np

from cgen._base.dtypes import Array
from cgen._ir.loops import te, tir
from cgen._ir.ops.checks import require, require_dtype, require_rank, require_shape
from cgen._ir.ops.signal.levels import long_product, require_shift, uint32
from cgen._ir.relay.operator import Ints, Operator, Pattern, operator
from cgen._ir.relay.types import TensorType, TupleType


@operator("signal.spectral_subtraction", Pattern.OPAQUE)
class SpectralSubtraction(Operator):
    """The data less the noise, and the new estimate of the noise. All are uint32 vectors.

    The estimate is a running mean with `noise_bits` bits of fraction. Its weights, one for even and
    one for odd channels, have `weight_bits`, as has `floor`, the share of the data that remains.
    """

    data_weights: Ints
    noise_weights: Ints
    floor: int
    weight_bits: int
    noise_bits: int
    # Keeps the estimate at or below the data.
    clamping: bool = False

    def infer(self, data: TensorType, noise: TensorType) -> TupleType:
        require_dtype(data, ("uint32",))
        require_rank(data, 1)
        require_dtype(noise, ("uint32",), "the noise")
        require_shape(noise, data.shape, "the noise")
        require(len(self.data_weights) == len(self.noise_weights) == 2, "weights come in pairs")
        require_shift(self.weight_bits, 64, "the weights' bits")
        require_shift(self.noise_bits, 32, "the noise's bits")
        return TupleType([data, data])

    def reference(self, data: Array, noise: Array) -> tuple[Array, Array]:
        def weighted(values: Array, weights: Ints) -> Array:
            factors = np.resize([each % 2**32 for each in weights], data.shape)
            return np.asarray(values * factors.astype(np.uint64))

        scaled = data << np.uint32(self.noise_bits)
        mean = weighted(scaled, self.data_weights) + weighted(noise, self.noise_weights)
        estimate = (mean >> self.weight_bits).astype(np.uint32)
        removed = np.minimum(estimate, scaled)
        least = (weighted(data, (self.floor,)) >> self.weight_bits).astype(np.uint32)
        result = np.maximum((scaled - removed) >> self.noise_bits, least)
        return result, removed if self.clamping else estimate

    def compute(self, data: te.Tensor, noise: te.Tensor) -> tuple[te.Tensor, ...]:
        def element(channel: tir.PrimExpr) -> tuple[tir.PrimExpr, tir.PrimExpr]:
            def weighted(value: tir.PrimExpr, weights: Ints) -> tir.PrimExpr:
                return long_product(value, te.if_then_else(channel % 2 < 1, *map(uint32, weights)))

            scaled = data[channel] << self.noise_bits
            mean = weighted(scaled, self.data_weights) + weighted(
                noise[channel], self.noise_weights
            )
            estimate = uint32(mean >> self.weight_bits)
            removed = te.min(estimate, scaled)
            least = uint32(long_product(data[channel], self.floor) >> self.weight_bits)
            result = te.max((scaled - removed) >> self.noise_bits, least)
            return result, removed if self.clamping else estimate

        return te.compute(data.shape, element)
