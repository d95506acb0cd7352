"""Matches what a caller passes with a function's parameters and their types."""

from __future__ import annotations

import reprlib
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from cgen._base.dtypes import Array, is_float
from cgen._base.errors import Error
from cgen._ir.interpreter.operators import type_of
from cgen._ir.interpreter.values import (
    Closure,
    ConstructorValue,
    RefValue,
    TensorValue,
    TupleValue,
    Value,
    to_value,
)
from cgen._ir.relay.expr import Function
from cgen._ir.relay.module import IRModule
from cgen._ir.relay.types import (
    FuncType,
    RefType,
    TensorType,
    TupleType,
    Type,
    TypeCall,
    TypeVar,
    substitute,
)


def ordered_arguments(
    function: Function, args: Sequence[Any], keywords: Mapping[str, Any]
) -> list[Any]:
    """One argument for each parameter, the positional ones first."""
    names = [param.name_hint for param in function.params]
    if len(args) > len(names):
        raise Error(f"too many arguments: expected {len(names)}, provided {len(args)}")
    for name in keywords:
        if name not in names:
            raise Error(f"there is no parameter {name}", remedy=f"There are {', '.join(names)}.")
        if name not in names[len(args) :]:
            raise Error(f"duplicate argument: {name} is given by position and by keyword")
    if missing := [name for name in names[len(args) :] if name not in keywords]:
        raise Error(f"insufficient arguments: missing {', '.join(missing)}")
    return [*args, *(keywords[name] for name in names[len(args) :])]


def checked_arguments(
    module: IRModule, function: Function, args: Sequence[Any], cast: bool = False
) -> list[Value]:
    """The arguments of a typed function, as values. `cast` treats numpy's arrays like lists."""
    values = []
    for param, arg in zip(function.params, args, strict=True):
        try:
            values.append(_convert(arg, param.checked_type, cast))
            _check(module, values[-1], param.checked_type)
        except Error as error:
            raise error.at(f"argument {param.name_hint}") from None
    return values


def _convert(given: Any, type_: Type, cast: bool = False) -> Value:
    """Python's own numbers and lists have no data type, so they take the parameter's."""
    is_untyped = type(given) in (bool, int, float, list, tuple)
    if (is_untyped or (cast and isinstance(given, np.ndarray))) and isinstance(type_, TensorType):
        return TensorValue(_exact_array(given, type_))
    is_tuple = isinstance(given, list | tuple) and isinstance(type_, TupleType)
    if is_tuple and len(given) == len(type_.parts()):
        return TupleValue(*map(_convert, given, type_.parts()))
    return to_value(given)


def _exact_array(numbers: Any, type_: TensorType) -> Array:
    """Only floating point may round them."""
    with suppress(ValueError), np.errstate(all="ignore"):
        given = np.asarray(numbers)
        if given.dtype.kind in "biuf":
            converted = given.astype(type_.dtype)
            if is_float(type_.dtype) or converted.tolist() == given.tolist():
                return converted
    raise Error(f"expected {type_}, but got {reprlib.repr(numbers)}")


def _check(module: IRModule, root: Value, root_type: Type) -> None:
    pending = [(root, root_type)]
    seen: set[tuple[int, Type]] = set()
    while pending:
        value, type_ = pending.pop()
        if (id(value), type_) not in seen:
            seen.add((id(value), type_))
            pending += _typed_fields(module, value, type_)


def _typed_fields(module: IRModule, value: Value, type_: Type) -> list[tuple[Value, Type]]:
    """Check the outermost layer of a value, and give what is inside it."""
    match value, type_:
        case (_, TypeVar()) | (Closure(), FuncType()):
            return []
        case TensorValue(shape=shape, dtype=dtype), TensorType() as wanted:
            if wanted.admits(shape, dtype):
                return []
        case TupleValue(fields=fields), TupleType(fields=types) if len(fields) == len(types):
            return list(zip(fields, types))
        case RefValue(value=content), RefType(value=content_type):
            return [(content, content_type)]
        case ConstructorValue(constructor=given, fields=fields), TypeCall(func=header, args=args):
            data = module[header]
            meanings: dict[Type, Type] = dict(zip(data.type_vars, args))
            for own in data.constructors:
                if own.name_hint == given.name_hint and len(own.inputs) == len(fields):
                    return [(f, substitute(t, meanings)) for f, t in zip(fields, own.inputs)]
    found = type_of(value) if isinstance(value, TensorValue) else f"a {type(value).__name__}"
    raise Error(f"expected {type_}, but got {found}")
