"""The product with a matrix whose rows are 0 outside a narrow band, as mel filters are."""

from __future__ import annotations

import math

import numpy as np

from cgen._base.dtypes import INTEGERS, Array
from cgen._ir.loops import te, tir
from cgen._ir.loops.ir_builder import BufferVar, IRBuilder
from cgen._ir.ops.checks import (
    fixed_shape,
    require,
    require_dtype,
    require_min_rank,
    require_shape,
)
from cgen._ir.ops.tensor.elementwise import type_of
from cgen._ir.ops.tensor.sequential import each_index, index_table, run_loops, variable
from cgen._ir.relay.operator import Ints, Operator, Pattern, operator
from cgen._ir.relay.types import TensorType

_EXPONENT_BITS = 0x7F800000


@operator("signal.filter_bank", Pattern.OPAQUE)
class FilterBank(Operator):
    """Filter f weights the last axis from `starts[f]` to `stops[f]`. The bands' weights are joined.

    Sums of uint32 data are uint64, and wrap. Floats are as in `nn.dense` with the whole matrix:
    a NaN or an infinity outside a band makes its sum NaN.
    """

    starts: Ints
    stops: Ints

    @classmethod
    def of_matrix(cls, matrix: Array) -> tuple[FilterBank, Array]:
        """The operator and its weights, for a matrix with one filter in each row."""
        used = matrix != 0
        starts = used.argmax(axis=1)
        stops = np.where(used.any(axis=1), used.shape[1] - used[:, ::-1].argmax(axis=1), 0)
        weights = np.concatenate([row[a:b] for row, a, b in zip(matrix, starts, stops)])
        return cls(starts=tuple(starts.tolist()), stops=tuple(stops.tolist())), weights

    def _offsets(self) -> Array:
        """Where each band's weights begin, and where the last end."""
        return np.cumsum([0, *np.subtract(self.stops, self.starts)])

    def infer(self, data: TensorType, weights: TensorType) -> TensorType:
        require_dtype(data, ("float32", "uint32"))
        is_float = data.dtype == "float32"
        require_dtype(weights, ("float32",) if is_float else INTEGERS, "the weights")
        require_min_rank(data, 1)
        *rows, size = fixed_shape(data)
        require(0 < len(self.starts) == len(self.stops), "each filter needs a start and a stop")
        for start, stop in zip(self.starts, self.stops):
            require(0 <= start <= stop <= size, f"the band {start}:{stop} is not within 0:{size}")
        require_shape(weights, (int(self._offsets()[-1]),), "the weights")
        return TensorType((*rows, len(self.starts)), "float32" if is_float else "uint64")

    def reference(self, data: Array, weights: Array) -> Array:
        result = self.infer(type_of(data), type_of(weights))
        wide = np.float64 if result.dtype == "float32" else np.uint64
        sums = np.zeros(result.concrete_shape, wide)
        bands = np.split(weights.astype(wide), self._offsets()[1:-1])
        not_finite = ~np.isfinite(data)
        everywhere = not_finite.sum(-1)
        with np.errstate(all="ignore"):
            for unit, (start, stop) in enumerate(zip(self.starts, self.stops)):
                sums[..., unit] = (data[..., start:stop] * bands[unit]).sum(-1)
                if everywhere.any():
                    sums[..., unit][everywhere > not_finite[..., start:stop].sum(-1)] = np.nan
            return sums.astype(result.dtype)

    def compute(self, data: te.Tensor, weights: te.Tensor) -> te.Tensor:
        result = self.infer(type_of(data), type_of(weights))
        *rows, size = data.concrete_shape

        def write(builder: IRBuilder, x: BufferVar, w: BufferVar, sums: BufferVar) -> None:
            starts = index_table(builder, np.array(self.starts), "starts")
            offsets = index_table(builder, self._offsets(), "offsets")
            with each_index(builder, rows) as row:
                flaws = _not_finite(builder, x, row, size) if data.dtype == "float32" else None
                with builder.for_range(0, len(self.starts), "filter") as unit:
                    start = builder.let("start", starts[unit].astype("int32"))
                    offset = builder.let("offset", offsets[unit].astype("int32"))
                    width = builder.let("width", offsets[unit + 1].astype("int32") - offset)
                    total = builder.allocate(result.dtype, (1,), "total")
                    total[0] = tir.const(0, result.dtype)
                    with builder.for_range(0, width, "tap") as tap:
                        value, weight = x[(*row, start + tap)], w[offset + tap]
                        total[0] += value.astype(result.dtype) * weight.astype(result.dtype)
                    if flaws:
                        with builder.if_scope(te.any(flaws[0] < start, flaws[1] >= start + width)):
                            total[0] = tir.const(math.nan, "float32")
                    sums[(*row, unit)] = total[0]

        return run_loops(write, [data, weights], [result])[0]


def _not_finite(
    builder: IRBuilder, data: BufferVar, row: tuple[tir.PrimExpr, ...], size: int
) -> tuple[tir.PrimExpr, tir.PrimExpr]:
    """The first and the last position of a NaN or an infinity; without one, `size` and -1."""
    first, last = variable(builder, "first_not_finite", size), variable(builder, "last", -1)
    with builder.for_range(0, size) as at:
        # The bits are tested, since comparing floats is a call on cores without an FPU.
        exponent = te.reinterpret("int32", data[(*row, at)]) & _EXPONENT_BITS
        with builder.if_scope(exponent >= _EXPONENT_BITS):
            first[0], last[0] = te.min(first[0], at), at
    return first[0], last[0]
