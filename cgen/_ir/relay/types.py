"""Relay's types. They are immutable; all but variables compare by structure."""

from __future__ import annotations

import enum
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, SupportsIndex

import numpy as np

from cgen._base.dtypes import Shape, item_bytes
from cgen._base.errors import Error
from cgen._ir.relay.node import Node

_USUAL_WIDTHS = {"int": "int32", "uint": "uint32", "float": "float32"}


class AnyDim:
    """A dimension that is open until shapes are fixed, written `?`.

    Arithmetic on it gives another open dimension, so a type rule needs no special case for it.
    Ordering it or making it an int raises `TypeError`. Type rules see a symbolic dimension as an
    `AnyDim` too, which remembers its symbol for as long as it is passed on unchanged.
    """

    def __init__(self, symbol: Any = None) -> None:
        self.symbol = symbol

    def __eq__(self, other: object) -> bool:
        return isinstance(other, AnyDim) and other.symbol is self.symbol

    def __hash__(self) -> int:
        return hash(AnyDim)

    def __repr__(self) -> str:
        return "?" if self.symbol is None else str(self.symbol)

    def _shifted(self, amount: object) -> AnyDim:
        return self if amount == 0 else AnyDim()

    def _scaled(self, factor: object) -> AnyDim:
        return self if factor == 1 else AnyDim()

    def _unknown(self, *_: object) -> AnyDim:
        return AnyDim()

    __add__ = __radd__ = __sub__ = _shifted
    __mul__ = __rmul__ = __floordiv__ = _scaled
    __rsub__ = __rfloordiv__ = __mod__ = __rmod__ = __neg__ = _unknown


def is_open(dimension: object) -> bool:
    return not isinstance(dimension, int)


class TypeKind(enum.IntEnum):
    Type = 0
    ShapeVar = 1
    BaseType = 2
    Constraint = 4
    AdtHandle = 5
    TypeData = 6


class Type(Node):
    """The type of a Relay expression."""

    def parts(self) -> Sequence[Type]:
        """The types directly inside this one."""
        return ()

    def with_parts(self, parts: Sequence[Type]) -> Type:
        return self


@dataclass(frozen=True, init=False, repr=False)
class TensorType(Type):
    # A dimension is an int, or until shapes are fixed an open one: `?` or a symbol.
    shape: tuple[Any, ...]
    dtype: str

    def __init__(self, shape: Iterable[Any], dtype: str = "float32") -> None:
        object.__setattr__(self, "shape", tuple(map(_dimension, shape)))
        object.__setattr__(self, "dtype", element_type(dtype))

    @property
    def concrete_shape(self) -> Shape:
        return tuple(map(int, self.shape))

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def nbytes(self) -> int:
        return math.prod(self.concrete_shape) * item_bytes(self.dtype)

    def admits(self, shape: Shape, dtype: str) -> bool:
        """Whether such a tensor has this type. An open dimension takes any size."""
        if dtype != self.dtype or len(shape) != len(self.shape):
            return False
        return all(is_open(ours) or ours == size for ours, size in zip(self.shape, shape))


def element_type(given: Any) -> str:
    """The name of a data type that is given as numpy's, or as a name that may lack its width."""
    return _USUAL_WIDTHS.get(given, given) if type(given) is str else np.dtype(given).name


def _dimension(given: Any) -> Any:
    if type(given) is int:
        return given
    # An integer of the loop IR keeps its number in `value`.
    number = getattr(given, "value", given)
    if isinstance(number, float | np.floating) and not number.is_integer():
        raise Error(f"a dimension must be a whole number, not {number}")
    return int(number) if isinstance(number, int | float | np.number) else given


@dataclass(frozen=True, init=False, repr=False)
class TupleType(Type):
    fields: tuple[Type, ...]

    def __init__(self, fields: Iterable[Type]) -> None:
        object.__setattr__(self, "fields", tuple(fields))

    def parts(self) -> Sequence[Type]:
        return self.fields

    def with_parts(self, parts: Sequence[Type]) -> Type:
        return TupleType(parts)


@dataclass(frozen=True, repr=False)
class RefType(Type):
    value: Type

    def parts(self) -> Sequence[Type]:
        return (self.value,)

    def with_parts(self, parts: Sequence[Type]) -> Type:
        return RefType(*parts)


class TypeVar(Type):
    """A parameter of a polymorphic function or of a data type."""

    def __init__(self, name_hint: str, kind: SupportsIndex = TypeKind.Type) -> None:
        self.name_hint = name_hint
        self.kind = TypeKind(int(kind))


class GlobalTypeVar(Type):
    """The name of a data type. Calling it with its arguments gives a type."""

    def __init__(self, name_hint: str, kind: SupportsIndex = TypeKind.AdtHandle) -> None:
        self.name_hint = name_hint
        self.kind = TypeKind(int(kind))

    def __call__(self, *args: Type) -> TypeCall:
        return TypeCall(self, args)


class IncompleteType(Type):
    """A type that inference has yet to find."""

    def __init__(self, kind: SupportsIndex = TypeKind.Type) -> None:
        self.kind = TypeKind(int(kind))


@dataclass(frozen=True, init=False, repr=False)
class TypeCall(Type):
    func: GlobalTypeVar
    args: tuple[Type, ...]

    def __init__(self, func: GlobalTypeVar, args: Iterable[Type]) -> None:
        object.__setattr__(self, "func", func)
        object.__setattr__(self, "args", tuple(args))

    def parts(self) -> Sequence[Type]:
        return self.args

    def with_parts(self, parts: Sequence[Type]) -> Type:
        return TypeCall(self.func, parts)


class FuncType(Type):
    """Two function types are equal if they differ only in the names of their type parameters."""

    def __init__(
        self,
        arg_types: Iterable[Type],
        ret_type: Type,
        type_params: Iterable[TypeVar] | None = None,
        type_constraints: Sequence[object] | None = None,
    ) -> None:
        if type_constraints:
            raise TypeError("a function type takes no constraints: operators hold the type rules")
        self.arg_types = tuple(arg_types)
        self.ret_type = ret_type
        self.type_params = tuple(type_params or ())

    def parts(self) -> Sequence[Type]:
        return (*self.arg_types, self.ret_type)

    def with_parts(self, parts: Sequence[Type]) -> Type:
        return FuncType(parts[:-1], parts[-1], self.type_params)

    def instantiate(self, type_args: Sequence[Type]) -> FuncType:
        """The function's type when its type parameters stand for `type_args`."""
        meanings: dict[Type, Type] = dict(zip(self.type_params, type_args))
        *arg_types, ret_type = (substitute(part, meanings) for part in self.parts())
        return FuncType(arg_types, ret_type)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, FuncType):
            return False
        if [p.kind for p in self.type_params] != [p.kind for p in other.type_params]:
            return False
        renamed = other.instantiate(self.type_params) if self.type_params else other
        return self.parts() == renamed.parts()

    def __hash__(self) -> int:
        return len(self.arg_types)


def map_leaves(type_: Type, replace: Callable[[Type], Type]) -> Type:
    """Replace each type within that has no parts."""
    if parts := type_.parts():
        return type_.with_parts([map_leaves(part, replace) for part in parts])
    return replace(type_)


def substitute(type_: Type, meanings: Mapping[Type, Type]) -> Type:
    """Replace type variables."""
    return map_leaves(type_, lambda leaf: meanings.get(leaf, leaf))


def map_dimensions(type_: Type, replace: Callable[[Any], Any]) -> Type:
    """Replace every open dimension."""

    def replace_in(leaf: Type) -> Type:
        if not isinstance(leaf, TensorType):
            return leaf
        return TensorType((replace(d) if is_open(d) else d for d in leaf.shape), leaf.dtype)

    return map_leaves(type_, replace_in)


def walk_type(type_: Type) -> Iterator[Type]:
    """The type and all within it, outermost first."""
    pending = [type_]
    while pending:
        current = pending.pop()
        yield current
        pending.extend(reversed(current.parts()))


def has_open_dimension(type_: Type) -> bool:
    if isinstance(type_, TensorType):
        return any(map(is_open, type_.shape))
    return any(map(has_open_dimension, type_.parts()))


def nest_like(type_: Type, leaves: Iterator[Any], tuple_of: Callable[..., Any] = tuple) -> Any:
    """The reverse of flattening: the next leaves, in tuples that are nested as in the type."""
    if isinstance(type_, TupleType):
        return tuple_of(nest_like(field, leaves, tuple_of) for field in type_.fields)
    return next(leaves)


def tensor_leaves(type_: Type) -> Iterator[TensorType]:
    """The tensors of a tensor or of nested tuples, depth first."""
    if isinstance(type_, TupleType):
        for field in type_.fields:
            yield from tensor_leaves(field)
    else:
        assert isinstance(type_, TensorType), type_
        yield type_
