"""What type rules demand of arguments and attributes.

Each check raises `Error` with the cause. `what` names the argument or attribute for the user.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from typing import Any

from cgen._base import limits
from cgen._base.dtypes import DTYPES, FLOATS, INTEGERS, Shape
from cgen._base.errors import Error
from cgen._ir.ops.shapes import dims_differ, is_fixed, shape_text
from cgen._ir.relay.types import TensorType, TupleType, Type

NUMBERS = (*INTEGERS, *FLOATS)
_KINDS = {
    FLOATS: "of a floating-point type",
    INTEGERS: "of an integer type",
    NUMBERS: "of an integer or floating-point type",
    ("bool", *INTEGERS): "bool or of an integer type",
}


def require(condition: object, cause: str, remedy: str = "") -> None:
    if not condition:
        raise Error(cause, remedy=remedy)


def require_choice(value: object, choices: Collection[object], what: str) -> None:
    listed = ", ".join(map(repr, choices))
    require(value in choices, f"{what} must be one of {listed}, not {value!r}")


def require_positive(values: int | Iterable[int], what: str) -> None:
    for value in [values] if isinstance(values, int) else values:
        require(value > 0, f"{what} must be positive, not {value}")


def require_dtype(tensor: TensorType, dtypes: Collection[str], what: str = "the data") -> None:
    kind = _KINDS.get(tuple(dtypes), " or ".join(dtypes))
    require(tensor.dtype in dtypes, f"{what} must be {kind}, not {tensor.dtype}", "Insert a cast.")


def require_float(tensor: TensorType, what: str = "the data") -> None:
    require_dtype(tensor, FLOATS, what)


def require_integer(tensor: TensorType, what: str = "the data") -> None:
    require_dtype(tensor, INTEGERS, what)


def require_number(tensor: TensorType, what: str = "the data") -> None:
    require_dtype(tensor, NUMBERS, what)


def require_rank(tensor: TensorType, ranks: int | Collection[int], what: str = "the data") -> None:
    allowed = [ranks] if isinstance(ranks, int) else ranks
    wanted = " or ".join(map(str, allowed))
    require(
        tensor.rank in allowed,
        f"{what} must have rank {wanted}, but its shape is {shape_text(tensor.shape)}",
    )


def require_min_rank(tensor: TensorType, rank: int, what: str = "the data") -> None:
    require(
        tensor.rank >= rank,
        f"{what} must have rank {rank} or more, but its shape is {shape_text(tensor.shape)}",
    )


def require_result_rank(rank: int) -> None:
    require(rank <= limits.RANK, f"the result has rank {rank}, above the limit of {limits.RANK}")


def require_shape(tensor: TensorType, shape: Iterable[Any], what: str) -> None:
    """An open dimension on either side matches any other."""
    wanted = tuple(shape)
    require(
        tensor.rank == len(wanted) and not any(map(dims_differ, tensor.shape, wanted)),
        f"{what} must have shape {shape_text(wanted)}, not {shape_text(tensor.shape)}",
    )


def require_broadcast(shape: Sequence[Any], target: Sequence[Any]) -> None:
    """The shape broadcasts to the target and leaves it as it is."""
    pairs = zip(reversed(shape), reversed(target))
    require(
        len(shape) <= len(target)
        and not any(dims_differ(dim, wanted) and dim != 1 for dim, wanted in pairs),
        f"the shape {shape_text(shape)} does not broadcast to {shape_text(target)}",
    )


def require_elements(count: Any, what: str = "the data") -> None:
    require(not is_fixed(count) or count > 0, f"{what} must not be empty")


def require_products(count: int) -> None:
    """A reference calls this itself if the sizes of its arguments and result hide its work."""
    require(
        count <= limits.PRODUCTS,
        f"interpreting it takes more than the limit of {limits.PRODUCTS:,} products",
        "Use a smaller input or window.",
    )


def attribute_shape(shape: Shape, what: str = "shape") -> Shape:
    """A shape that an attribute spells out."""
    require(min(shape, default=0) >= 0, f"{what} {list(shape)} has a negative dimension")
    require_result_rank(len(shape))
    return shape


def fixed_shape(tensor: TensorType, what: str = "the data") -> Shape:
    """The shape, for a rule that cannot work with open dimensions."""
    require(
        all(map(is_fixed, tensor.shape)),
        f"{what} must have a fixed shape, not {shape_text(tensor.shape)}",
        "Fix the open dimensions of the inputs, for example with --input-shapes.",
    )
    return tensor.concrete_shape


def same_dtype(first: TensorType, *others: TensorType) -> str:
    """The one element type of all operands."""
    for other in others:
        require(
            other.dtype == first.dtype,
            f"the operands have different data types, {first.dtype} and {other.dtype}",
            "Cast one of them.",
        )
    return first.dtype


def known_dtype(dtype: str, what: str = "dtype") -> str:
    """An element type that an attribute names."""
    require_choice(dtype, DTYPES, what)
    return dtype


def tensor_fields(argument: Type, what: str = "the argument") -> tuple[TensorType, ...]:
    """The fields of a tuple of one or more tensors."""
    fields = argument.fields if isinstance(argument, TupleType) else ()
    tensors = tuple(field for field in fields if isinstance(field, TensorType))
    require(0 < len(tensors) == len(fields), f"{what} must be a tuple of one or more tensors")
    return tensors
