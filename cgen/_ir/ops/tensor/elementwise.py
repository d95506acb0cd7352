"""What operators share whose every output element is a function of the matching input elements."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import numpy as np

from cgen._base.dtypes import DTYPES, Array
from cgen._ir.loops import te, tir
from cgen._ir.ops.checks import require_dtype, same_dtype
from cgen._ir.ops.shapes import broadcast_index, broadcast_shapes
from cgen._ir.relay.operator import Operator, Pattern, operator
from cgen._ir.relay.types import TensorType

Index = Sequence[Any]


def type_of(value: Array | te.Tensor) -> TensorType:
    """The type of an argument of `reference` or of `compute`."""
    if isinstance(value, te.Tensor):
        return TensorType(value.concrete_shape, value.dtype)
    return TensorType(value.shape, value.dtype.name)


def working_dtype(dtype: str) -> str:
    """The type in which to carry a longer calculation: float16 is too coarse for it."""
    return "float32" if dtype == "float16" else dtype


def widened(value: tir.PrimExpr) -> tir.PrimExpr:
    return value.astype(working_dtype(value.dtype))


def broadcast_load(tensor: te.Tensor, index: Index) -> tir.PrimExpr:
    return tensor[broadcast_index(index, tensor.concrete_shape)]


def map_elements(rule: Callable[..., tir.PrimExpr], *operands: te.Tensor) -> te.Tensor:
    """Apply `rule` to matching elements of operands that broadcast together."""
    shape = broadcast_shapes(*(operand.concrete_shape for operand in operands))
    return te.compute(shape, lambda *index: rule(*(broadcast_load(x, index) for x in operands)))


class Elementwise(Operator):
    """A function of one or two operands of the same data type."""

    dtypes: ClassVar[tuple[str, ...]] = DTYPES
    gives_bool: ClassVar[bool] = False

    def on_arrays(self, *args: Any, **kwargs: Any) -> Any:
        """The function in numpy."""
        raise NotImplementedError

    def on_elements(self, *args: Any, **kwargs: Any) -> Any:
        """The function as a loop expression."""
        raise NotImplementedError

    def result_dtype(self, dtype: str) -> str:
        return "bool" if self.gives_bool else dtype

    def reference(self, *operands: Array) -> Array:
        with np.errstate(all="ignore"):
            result = np.asarray(self.on_arrays(*operands))
            return result.astype(self.result_dtype(operands[0].dtype.name), copy=False)

    def compute(self, *operands: te.Tensor) -> te.Tensor:
        return map_elements(self.on_elements, *operands)


class UnaryOperator(Elementwise):
    def infer(self, data: TensorType) -> TensorType:
        require_dtype(data, self.dtypes)
        return TensorType(data.shape, self.result_dtype(data.dtype))


class BinaryOperator(Elementwise):
    def infer(self, lhs: TensorType, rhs: TensorType) -> TensorType:
        dtype = same_dtype(lhs, rhs)
        require_dtype(lhs, self.dtypes, "the operands")
        return TensorType(broadcast_shapes(lhs.shape, rhs.shape), self.result_dtype(dtype))


def define(
    name: str,
    base: type[Elementwise],
    on_arrays: Callable[..., Any],
    on_elements: Callable[..., Any],
) -> type[Elementwise]:
    """Register an operator that is just one function of numpy and one of the loop IR."""
    members = {"on_arrays": staticmethod(on_arrays), "on_elements": staticmethod(on_elements)}
    definition = type(name.title().replace("_", ""), (base,), {**members, "__module__": __name__})
    pattern = Pattern.ELEMWISE if issubclass(base, UnaryOperator) else Pattern.BROADCAST
    return operator(name, pattern)(definition)
