"""Scales and zero points: float32 and int32, one number or one for each position on an axis."""

from __future__ import annotations

from collections.abc import Sequence

from cgen._base.dtypes import Array
from cgen._ir.ops.checks import require, require_dtype
from cgen._ir.ops.integer.output import BYTES
from cgen._ir.ops.nn.layout import along
from cgen._ir.ops.qnn.arithmetic import scale_ratio
from cgen._ir.ops.shapes import Dim, dims_differ, normalize_axis, shape_text
from cgen._ir.relay.operator import Operator
from cgen._ir.relay.types import TensorType


def is_single(parameter: TensorType) -> bool:
    return parameter.shape in ((), (1,))


def require_parameter(parameter: TensorType, dtype: str, what: str, count: Dim = 1) -> None:
    require_dtype(parameter, (dtype,), what)
    wanted = "one number" if count == 1 else f"one number or a vector of {count}"
    require(
        is_single(parameter)
        or (parameter.rank == 1 and not dims_differ(parameter.shape[0], count)),
        f"{what} must be {wanted}, but its shape is {shape_text(parameter.shape)}",
    )


def require_quantization(
    scale: TensorType, zero_point: TensorType, side: str, count: Dim = 1
) -> None:
    require_parameter(scale, "float32", f"the {side} scale", count)
    require_parameter(zero_point, "int32", f"the {side} zero point", count)


def require_quantization_along(
    data: TensorType, axis: int, scale: TensorType, zero_point: TensorType, side: str
) -> None:
    """The axis matters only if a parameter is a vector."""
    per_tensor = is_single(scale) and is_single(zero_point)
    count = 1 if per_tensor else data.shape[normalize_axis(axis, data.rank)]
    require_quantization(scale, zero_point, side, count)


def spread(parameter: Array, axis: int, rank: int) -> Array:
    """A parameter shaped to broadcast against data of `rank`."""
    return parameter.reshape(()) if parameter.size == 1 else along(parameter, axis, rank)


class Rescaling(Operator):
    """An operator on (data, its scale and zero point, the result's scale and zero point)."""

    constant_arguments = (1, 2, 3, 4)

    def result_type(self, data: TensorType) -> TensorType:
        require_dtype(data, BYTES)
        return data

    def infer(
        self,
        data: TensorType,
        scale: TensorType,
        zero_point: TensorType,
        output_scale: TensorType,
        output_zero: TensorType,
    ) -> TensorType:
        self._require_input_quantization(data, scale, zero_point)
        require_quantization(output_scale, output_zero, "output")
        return self.result_type(data)

    def _require_input_quantization(
        self, data: TensorType, scale: TensorType, zero_point: TensorType
    ) -> None:
        require_quantization(scale, zero_point, "input")


def conversion(
    quantization: Sequence[Array], axis: int = 0, rank: int = 0
) -> tuple[Array, Array, Array]:
    """From the scale and zero point of input and output: the factors, and both zero points."""
    scale, zero_point, output_scale, output_zero = quantization
    factors = scale_ratio(spread(scale, axis, rank), output_scale)
    return factors, spread(zero_point, axis, rank), output_zero.reshape(())
