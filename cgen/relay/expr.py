"""Relay's expressions."""

from collections.abc import Iterable
from typing import Any

from cgen._ir.relay.binding import bind
from cgen._ir.relay.expr import (
    Call,
    Constant,
    Expr,
    GlobalVar,
    If,
    Let,
    RefCreate,
    RefRead,
    RefWrite,
    Span,
    Tuple,
    TupleGetItem,
    TupleWrapper,
    Var,
    const,
)
from cgen._ir.relay.expr import Expr as RelayExpr
from cgen._ir.relay.types import TensorType, Type

__all__ = [
    "Call",
    "Constant",
    "Expr",
    "GlobalVar",
    "If",
    "Let",
    "RefCreate",
    "RefRead",
    "RefWrite",
    "RelayExpr",
    "Tuple",
    "TupleGetItem",
    "TupleWrapper",
    "Var",
    "bind",
    "const",
    "var",
]


def var(
    name_hint: str,
    type_annotation: Type | str | None = None,
    shape: Iterable[Any] | None = None,
    dtype: str = "float32",
    span: Span | None = None,
) -> Var:
    """A variable, typed by an annotation, by a scalar's data type, by a shape, or not at all."""
    if type_annotation is not None and shape is not None:
        raise ValueError("give either a type annotation or a shape")
    if shape is not None:
        type_annotation = TensorType(shape, dtype)
    elif isinstance(type_annotation, str):
        type_annotation = TensorType((), type_annotation)
    return Var(name_hint, type_annotation, span)
