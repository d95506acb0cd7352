"""What a call costs to evaluate, judged by its types alone, so that too much is never begun."""

from __future__ import annotations

import math

from cgen._base import limits
from cgen._base.dtypes import item_bytes
from cgen._base.errors import Error
from cgen._ir.relay.expr import Call, Expr, error_at
from cgen._ir.relay.operator import Pattern
from cgen._ir.relay.types import TensorType, Type, is_open, tensor_leaves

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


def products(call: Call) -> int:
    """About how many multiplications or comparisons a convolution, matrix product or pool takes."""
    assert call.operator is not None
    result = call.checked_type
    if call.operator.pattern != Pattern.OUT_ELEMWISE_FUSABLE or not isinstance(result, TensorType):
        return 0
    taps = math.prod(getattr(call.operator, "pool_size", ()))
    for weights in (arg.checked_type for arg in call.args[1:2]):
        sizes = _sizes(weights) if isinstance(weights, TensorType) else []
        filters = max(set(sizes).intersection(_sizes(result)), default=1)
        taps = math.prod(sizes) // filters
    return math.prod(_sizes(result)) * taps


class Allowance:
    """How much one step of the compiler may still evaluate."""

    def __init__(self) -> None:
        self._bytes_left = limits.EVALUATED_BYTES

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
        cost += products(call) // _PRODUCTS_PER_BYTE
        if cost > self._bytes_left:
            return False
        self._bytes_left -= cost
        return True
