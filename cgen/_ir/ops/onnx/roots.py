"""Square roots without floats, for normalizing quantized data."""

from __future__ import annotations

import math

import numpy as np

from cgen._base.dtypes import Array
from cgen._ir.loops import te, tir
from cgen._ir.loops.ir_builder import BufferVar, IRBuilder
from cgen._ir.ops.checks import require_dtype
from cgen._ir.ops.tensor.sequential import each_index, run_loops
from cgen._ir.relay.operator import Operator, Pattern, operator
from cgen._ir.relay.types import TensorType


@operator("onnx.integer_sqrt", Pattern.OPAQUE)
class IntegerSqrt(Operator):
    """The root of an int64, rounded down. That of a negative number is 0."""

    def infer(self, data: TensorType) -> TensorType:
        require_dtype(data, ("int64",))
        return data

    def reference(self, data: Array) -> Array:
        roots = [math.isqrt(max(number, 0)) for number in data.ravel().tolist()]
        return np.array(roots, np.int64).reshape(data.shape)

    def compute(self, data: te.Tensor) -> te.Tensor:
        def write(builder: IRBuilder, numbers: BufferVar, roots: BufferVar) -> None:
            with each_index(builder, data.concrete_shape) as at:
                roots[at] = tir.const(0, "int64")
                with builder.for_range(0, 32, "bit") as bit:
                    trial = roots[at] + (tir.const(1 << 31, "int64") >> bit.astype("int64"))
                    square = trial.astype("uint64") * trial.astype("uint64")
                    with builder.if_scope(square <= te.max(numbers[at], 0).astype("uint64")):
                        roots[at] = trial

        return run_loops(write, [data], [TensorType(data.concrete_shape, "int64")])[0]
