"""How a builder turns its Python arguments into an untyped call."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from cgen._base.errors import Error
from cgen._ir.loops import tir
from cgen._ir.relay.attributes import attribute_kinds, checked_operator, options
from cgen._ir.relay.expr import Call, Constant, Expr, Op, Tuple, const
from cgen._ir.relay.operator import Ints, Operator

# What a builder takes for an attribute that is a list of integers.
Integers = int | Sequence[int] | Constant
_Builder = Callable[..., Call]


def call(definition: type[Operator], /, *args: Expr, **attributes: Any) -> Call:
    """Call an operator. Its attributes may be lists, arrays, constants or loop-IR numbers.

    One integer stands for a list of one where the attribute takes only lists.
    """
    kinds = attribute_kinds(definition)
    values = {}
    for name, value in attributes.items():
        allowed = options(kinds[name])
        plain = value if Constant in allowed else _plain(value, f"{name} of {definition.op_name}")
        is_lone_item = isinstance(plain, int) and Ints in allowed and int not in allowed
        values[name] = [plain] if is_lone_item else plain
    return Call(Op.get(definition.op_name), args, checked_operator(definition, values))


def _plain(value: Any, what: str) -> Any:
    if isinstance(value, Constant):
        return value.array.tolist()
    if isinstance(value, Expr):
        raise Error(
            f"the attribute {what} must be known at compile time",
            remedy="Pass numbers or a constant.",
        )
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, np.dtype):
        return value.name
    if isinstance(value, tir.IntImm | tir.FloatImm):
        return value.value
    if isinstance(value, list | tuple | range):
        return [_plain(item, what) for item in value]
    return value


def named(definition: type[Operator]) -> Callable[[_Builder], _Builder]:
    """Gives a builder that was made for an operator that operator's name and description."""

    def rename(builder: _Builder) -> _Builder:
        builder.__name__ = builder.__qualname__ = definition.op_name.rpartition(".")[2]
        builder.__doc__ = definition.__doc__
        return builder

    return rename


def as_expr(value: Any, dtype: str | None = None) -> Expr:
    """An argument that may be given as numbers."""
    return value if isinstance(value, Expr) else const(value, dtype)


def as_tuple(tensors: Expr | Iterable[Expr]) -> Expr:
    return tensors if isinstance(tensors, Expr) else Tuple(tensors)
