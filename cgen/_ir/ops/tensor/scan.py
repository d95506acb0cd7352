"""Running sums and products. float16 runs in float32, and a long float sum runs in blocks."""

from __future__ import annotations

import math
from typing import Any, ClassVar

import numpy as np

from cgen._base.dtypes import Array
from cgen._ir.loops import te, tir
from cgen._ir.loops.ir_builder import BufferVar, IRBuilder
from cgen._ir.loops.sums import LONGEST_SUM
from cgen._ir.ops.checks import known_dtype, require_number
from cgen._ir.ops.shapes import dim_product, inserted, normalize_axis, replaced
from cgen._ir.ops.tensor.conversion import cast_array
from cgen._ir.ops.tensor.elementwise import type_of, working_dtype
from cgen._ir.ops.tensor.reshape import reshaped
from cgen._ir.ops.tensor.sequential import each_index, run_loops
from cgen._ir.relay.operator import DType, Operator, Pattern, operator
from cgen._ir.relay.types import TensorType


class Scan(Operator):
    """Along `axis`, or by default over the flattened data. `exclusive` lags by one element."""

    axis: int | None = None
    dtype: DType = ""
    exclusive: bool = False

    attrs_type_key = "relay.attrs.ScanopAttrs"
    ufunc: ClassVar[np.ufunc]

    def combine(self, *args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError

    def infer(self, data: TensorType) -> TensorType:
        shape = [dim_product(data.shape)] if self.axis is None else data.shape
        result = TensorType(shape, known_dtype(self.dtype or data.dtype))
        normalize_axis(self.axis or 0, result.rank)
        require_number(result, "the result")
        return result

    def _drifts(self, dtype: str, length: int) -> bool:
        return self.ufunc is np.add and dtype == "float32" and length > LONGEST_SUM

    def reference(self, data: Array) -> Array:
        result = self.infer(type_of(data))
        terms = cast_array(data, result.dtype).reshape(result.shape)
        rows = np.moveaxis(terms, self.axis or 0, 0)
        if self.exclusive:
            rows = np.concatenate([np.full_like(rows[:1], self.ufunc.identity), rows[:-1]])
        working = working_dtype(result.dtype)
        working = "float64" if self._drifts(working, len(rows)) else working
        with np.errstate(all="ignore"):
            totals = self.ufunc.accumulate(rows, dtype=working).astype(result.dtype)
        return np.moveaxis(totals, 0, self.axis or 0)

    def compute(self, data: te.Tensor) -> te.Tensor:
        result = self.infer(type_of(data))
        axis = (self.axis or 0) % result.rank
        dtype, length = working_dtype(result.dtype), result.concrete_shape[axis]
        block = 1 << math.isqrt(length).bit_length() if self._drifts(dtype, length) else None

        def write(builder: IRBuilder, terms: BufferVar, totals: BufferVar) -> None:
            def running(name: str) -> BufferVar:
                value = builder.allocate(dtype, (1,), name, scope="local")
                value[0] = tir.const(self.ufunc.identity, dtype)
                return value

            with each_index(builder, replaced(result.shape, axis)) as row:
                total, earlier = running("total"), running("earlier_blocks") if block else None
                with builder.for_range(0, length) as step:
                    index = inserted(row, axis, step)
                    term = terms[index].astype(result.dtype).astype(dtype)
                    after = builder.let("after", self.combine(total[0], term))
                    value = total[0] if self.exclusive else after
                    value = value if earlier is None else earlier[0] + value
                    totals[index] = value.astype(result.dtype)
                    total[0] = after
                    if block and earlier is not None:
                        with builder.if_scope((step % block).equal(block - 1)):
                            earlier[0] += total[0]
                            total[0] = tir.const(0, dtype)

        source = reshaped(data, result.shape) if data.ndim != result.rank else data
        return run_loops(write, [source], [result])[0]


@operator("cumsum", Pattern.OPAQUE)
class Cumsum(Scan):
    ufunc = np.add
    combine = staticmethod(tir.add)


@operator("cumprod", Pattern.OPAQUE)
class Cumprod(Scan):
    ufunc = np.multiply
    combine = staticmethod(tir.multiply)
