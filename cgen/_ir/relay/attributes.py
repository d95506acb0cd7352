"""Checks attribute values against the annotations of an operator's fields."""

from __future__ import annotations

import functools
import types
import typing
from collections.abc import Callable, Mapping
from typing import Annotated, Any, Literal, TypeVar, Union

from cgen._base.dtypes import DTYPES
from cgen._base.errors import Error
from cgen._ir.relay.operator import Operator
from cgen._ir.relay.types import element_type

_NAMES = {int: "an integer", float: "a number", bool: "True or False", str: "a string"}
_Answer = TypeVar("_Answer")


class _WrongKindError(Exception):
    pass


def per_operator(
    question: Callable[[type[Operator]], _Answer],
) -> Callable[[type[Operator]], _Answer]:
    """Work out the answer once for each definition."""
    cached: Callable[..., _Answer] = functools.cache(question)
    return cached


@per_operator
def attribute_kinds(definition: type[Operator]) -> dict[str, Any]:
    hints = typing.get_type_hints(definition, include_extras=True)
    return {name: hints[name] for name in definition.defaults()}


def checked_operator(definition: type[Operator], values: Mapping[str, Any]) -> Operator:
    """The operator with attributes as a text gives them: lists become tuples, 1 may mean True."""
    kinds = attribute_kinds(definition)
    converted = {}
    for name, value in values.items():
        try:
            converted[name] = _convert(value, kinds.get(name, Any))
        except _WrongKindError:
            wanted = _describe(kinds[name])
            raise Error(f"the attribute {name} of {definition.op_name} must be {wanted}") from None
    return definition.from_attributes(converted)


def options(kind: Any) -> tuple[Any, ...]:
    """The members of a union, or else the kind alone."""
    is_union = typing.get_origin(kind) in (Union, types.UnionType)
    return typing.get_args(kind) if is_union else (kind,)


def _convert(value: Any, kind: Any) -> Any:
    if kind is Any or type(value) in options(kind):
        return value
    for option in options(kind):
        try:
            return _convert_to_option(value, option)
        except _WrongKindError:
            continue
    raise _WrongKindError


def _convert_to_option(value: Any, kind: Any) -> Any:
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if origin is tuple and isinstance(value, list | tuple):
        kinds = arguments[:1] * len(value) if arguments[-1] is ... else arguments
        if len(kinds) == len(value):
            return tuple(map(_convert, value, kinds))
    elif origin is Annotated and isinstance(value, str):
        dtype = "" if value == "void" else element_type(str(value))
        if dtype in ("", *DTYPES):
            return dtype
    elif origin is Literal and value in arguments:
        return value
    elif kind in (int, float) and isinstance(value, int):
        return kind(value)
    elif kind is bool and isinstance(value, int) and value in (0, 1):
        return bool(value)
    elif origin is None and isinstance(value, kind):
        return value
    raise _WrongKindError


def _describe(kind: Any) -> str:
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if len(options(kind)) > 1:
        return " or ".join(map(_describe, arguments))
    if origin is tuple:
        length = "" if arguments[-1] is ... else f" of {len(arguments)} items"
        return f"a list{length} (each {_describe(arguments[0])})"
    if origin is Annotated:
        return 'a data type, such as "int8"'
    if origin is Literal:
        return " or ".join(map(repr, arguments))
    return "None" if kind is type(None) else _NAMES.get(kind, "a constant")
