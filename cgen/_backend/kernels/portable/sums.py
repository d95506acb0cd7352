"""What convolutions and dense layers share: the type of their sums, and the tile of products.

Integer sums run over the stored inputs; the zero point is folded into the bias.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from cgen._backend.kernels.c_builder import CBuilder, CIndex
from cgen._backend.kernels.packing import PackedConstants, records
from cgen._backend.kernels.portable.stores import Store, activating, requantizing
from cgen._backend.kernels.requantization import accumulator_bounds, folded_bias
from cgen._base.dtypes import Array, c_type, integer_range
from cgen._base.numbers import round_up
from cgen._lowering.layers.forms import FloatConv, IntegerConv

_MAX_FILTERS = 4
# One running float sum takes this many products, and is then off by at most 5e-4 of their
# magnitudes. It is more than generic loops allow, so that wide dense layers keep their kernels.
LONGEST_PRODUCT_SUM = 16_384


def drifts(conv: IntegerConv | FloatConv) -> bool:
    """Whether a filter has too many products for one running sum."""
    return isinstance(conv, FloatConv) and conv.weights[0].size > LONGEST_PRODUCT_SUM


@dataclass(frozen=True, eq=False)
class Sums:
    """The constants are the store's factors, followed by the weights."""

    conv: IntegerConv | FloatConv
    dtype: str
    store: Store

    @property
    def value_type(self) -> str:
        """Of an input and a weight once they are loaded. Their product fits it."""
        return "float" if self.dtype == "float32" else "int32_t"

    @property
    def product_operations(self) -> tuple[str, ...]:
        return ("float32 multiply", "float32 add") if self.dtype == "float32" else ()

    def constants(self, weights: Array, order: str) -> PackedConstants:
        data = records(self.store.factors[None], weights[None])
        factors = "each filter's bias and scaling; " if self.store.factors.size else ""
        return PackedConstants(data, f"{factors}weights by {order}")

    def declare_weights(self, code: CBuilder, offset: CIndex | int = 0) -> None:
        start = f"((const char *)constants + {self.store.factors.nbytes})"
        code.reader("weights", self.conv.weights.dtype.name, start, offset)

    def declare(self, code: CBuilder, pixels: int, filters: int) -> list[list[str]]:
        """Variables that start at 0, by pixel and filter."""
        names = [[f"sum{pixel}{lane}" for lane in range(filters)] for pixel in range(pixels)]
        for row in names:
            code(f"{c_type(self.dtype)} {', '.join(f'{name} = 0' for name in row)};", filters)
        return names

    def accumulate(self, code: CBuilder, names: Sequence[Sequence[str]], inputs: list[str]) -> None:
        """Multiplies one input of each pixel by the next weight of each filter."""
        filters = len(names[0])
        for pixel, element in enumerate(inputs):
            code(f"const {self.value_type} x{pixel} = {element};")
        for lane in range(filters):
            code(f"const {self.value_type} w{lane} = weights[{lane}];")
            for pixel, row in enumerate(names):
                code(f"{row[lane]} += x{pixel} * w{lane};", 2, *self.product_operations)
        code(f"weights += {filters};")


def sums_of(conv: IntegerConv | FloatConv) -> Sums:
    if isinstance(conv, FloatConv):
        return Sums(conv, "float32", activating(conv))
    magnitudes = abs(conv.weights.reshape(len(conv.weights), -1).astype(np.int64)).sum(axis=1)
    largest = int(magnitudes.max()) * max(map(abs, integer_range(conv.source.dtype)))
    dtype = "int32" if largest < 1 << 31 else "int64"
    bias, bounds = folded_bias(conv), accumulator_bounds(conv)
    return Sums(conv, dtype, requantizing(conv.output, bias, bounds, dtype, conv.result.dtype))


def lanes_for(channels: int) -> int:
    """How many channels to take in each pass, so that none is left over."""
    return next(lanes for lanes in range(_MAX_FILTERS, 0, -1) if channels % lanes == 0)


def tile_filters(filters: int) -> int:
    """Zeros fill the last tile, so this weighs their products against the loads of more tiles."""
    sizes = range(min(_MAX_FILTERS, filters), 0, -1)
    return min(sizes, key=lambda size: round_up(filters, size) * (1 + 1 / size))
