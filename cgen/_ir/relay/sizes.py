"""What a call costs to evaluate, judged by its types alone, so that too much is never begun."""

from __future__ import annotations

import math

from cgen._base import limits
from cgen._base.dtypes import item_bytes
from cgen._base.errors import Error
from cgen._base.meter import Meter
from cgen._ir.relay.expr import Call, Expr, error_at
from cgen._ir.relay.operator import Pattern
from cgen._ir.relay.types import TensorType, Type, has_open_dimension, is_open, tensor_leaves

# No cast widens by more. What grows further is made from next to nothing, as by `zeros` or `tile`.
_WIDENING = 8
_GROWTH_SURCHARGE = 32
# For operators that may be slow for their size, such as `sort`.
_OPAQUE_SURCHARGE = 8
_PRODUCTS_PER_BYTE = 2


def _sizes(tensor: TensorType) -> list[int]:
    """An empty tensor counts by its other dimensions, over which loops still run."""
    return [size for size in tensor.shape if not is_open(size) and size > 0]


def total_bytes(type_: Type) -> int:
    return sum(math.prod(_sizes(each)) * item_bytes(each.dtype) for each in tensor_leaves(type_))


def total_elements(node: Expr) -> int:
    return sum(math.prod(tensor.shape) for tensor in tensor_leaves(node.checked_type))


def check_bytes(size: int, what: str) -> None:
    """Hold one tensor, or an array that stands for one, to the limit."""
    if size > limits.TENSOR_BYTES:
        raise Error(
            f"{what} is above the limit of {limits.TENSOR_BYTES >> 20} MiB",
            remedy="Use a smaller input or model.",
        )


def check_size(type_: Type) -> None:
    for tensor in tensor_leaves(type_):
        check_bytes(total_bytes(tensor), f"a {tensor}")


def check_node_size(node: Expr) -> None:
    try:
        check_size(node.checked_type)
    except Error as error:
        raise error_at(node, error.cause, error.remedy) from None


def multiply_accumulates(call: Call, with_zeros: bool = False) -> int:
    """Of a convolution or a matrix product, and 0 for other operators.

    `with_zeros` counts a transposed convolution as a plain one over an input spread out by zeros.
    """
    assert call.operator is not None
    kind = call.operator.op_name.rpartition(".")[2]
    is_product = kind.startswith("conv") or kind in ("dense", "matmul", "batch_matmul")
    if not is_product or call.operator.pattern != Pattern.OUT_ELEMWISE_FUSABLE:
        return 0
    data, weight = (arg.tensor_type.concrete_shape for arg in call.args[:2])
    result = call.tensor_type.concrete_shape
    if not kind.startswith("conv"):
        depth = data[-2:][0] if getattr(call.operator, "transpose_a", False) else data[-1]
        return math.prod(result) * depth
    # Every weight is used once for each pixel: of the input if transposed, else of the result.
    image, layout = data, getattr(call.operator, "data_layout", "NHWC")
    if with_zeros or not kind.endswith("transpose"):
        image, layout = result, getattr(call.operator, "out_layout", "") or layout
    return math.prod(image) // max(image[layout.index("C")], 1) * math.prod(weight)


def products(call: Call) -> int:
    """About how many multiplications or comparisons a convolution, matrix product or pool takes."""
    assert call.operator is not None
    result = call.checked_type
    if call.operator.pattern != Pattern.OUT_ELEMWISE_FUSABLE or not isinstance(result, TensorType):
        return 0
    is_fixed = not any(has_open_dimension(node.checked_type) for node in (call, *call.args))
    if is_fixed and (counted := multiply_accumulates(call, with_zeros=True)):
        return counted
    taps = math.prod(getattr(call.operator, "pool_size", ()))
    for weights in (arg.checked_type for arg in call.args[1:2]):
        sizes = _sizes(weights) if isinstance(weights, TensorType) else []
        filters = max(set(sizes).intersection(_sizes(result)), default=1)
        taps = math.prod(sizes) // filters
    return math.prod(_sizes(result)) * taps


class Allowance:
    """How much one step of the compiler may still evaluate."""

    def __init__(self) -> None:
        self._bytes = Meter(limits.EVALUATED_BYTES)

    def grants(self, call: Call) -> bool:
        """If there is enough left for the call, take it."""
        assert call.operator is not None
        result = total_bytes(call.checked_type)
        operands = sum(total_bytes(arg.checked_type) for arg in call.args)
        pattern = call.operator.pattern
        cost = result if pattern <= Pattern.INJECTIVE else max(result, operands)
        if result > _WIDENING * operands:
            cost *= _GROWTH_SURCHARGE
        elif pattern == Pattern.OPAQUE:
            cost *= _OPAQUE_SURCHARGE
        return self._bytes.grants(cost + products(call) // _PRODUCTS_PER_BYTE)
