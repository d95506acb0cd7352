"""Relay's types."""

from cgen._ir.relay.types import AnyDim as Any
from cgen._ir.relay.types import (
    FuncType,
    GlobalTypeVar,
    IncompleteType,
    RefType,
    TensorType,
    TupleType,
    Type,
    TypeCall,
    TypeKind,
    TypeVar,
)
from cgen._ir.relay.types import has_open_dimension as is_dynamic

__all__ = [
    "Any",
    "FuncType",
    "GlobalTypeVar",
    "IncompleteType",
    "RefType",
    "ShapeVar",
    "TensorType",
    "TupleType",
    "Type",
    "TypeCall",
    "TypeKind",
    "TypeVar",
    "is_dynamic",
    "scalar_type",
]


def ShapeVar(name: str) -> TypeVar:
    return TypeVar(name, TypeKind.ShapeVar)


def scalar_type(dtype: str) -> TensorType:
    return TensorType((), dtype)
