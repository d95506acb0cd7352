"""Prints what is not an expression: types and attributes. Also keeps names apart."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from cgen._ir.relay.expr import Constant
from cgen._ir.relay.operator import Operator
from cgen._ir.relay.text import spelling
from cgen._ir.relay.text.metadata_format import SYMBOLS
from cgen._ir.relay.text.metadata_writer import MetadataWriter, RawNode
from cgen._ir.relay.types import (
    AnyDim,
    FuncType,
    GlobalTypeVar,
    RefType,
    TensorType,
    TupleType,
    Type,
    TypeCall,
    TypeVar,
)

# TVM keeps the numbers of these attributes in the metadata, one entry each.
_BOXED_INTEGERS = {("split", "indices_or_sections")}


class Names:
    """Hands out each name once. A repeated one gains digits."""

    def __init__(self) -> None:
        self._repeats: dict[str, int] = {}

    def __contains__(self, name: str) -> bool:
        return name in self._repeats

    def unique(self, wanted: str) -> str:
        name = wanted
        while name in self._repeats:
            self._repeats[wanted] += 1
            name = f"{wanted}{self._repeats[wanted]}"
        self._repeats[name] = 0
        return name


def tuple_text(fields: Sequence[str]) -> str:
    return f"({fields[0]},)" if len(fields) == 1 else f"({', '.join(fields)})"


class ValuePrinter:
    def __init__(self, show_meta_data: bool) -> None:
        self.metadata = MetadataWriter()
        self._show_meta_data = show_meta_data
        self.begin_definition()

    def begin_definition(self) -> None:
        self._type_names = Names()
        self._type_vars: dict[TypeVar, str] = {}

    def type_params(self, params: Iterable[TypeVar]) -> str:
        names = ", ".join(map(self.type_, params))
        return f"[{names}]" if names else ""

    def type_(self, type_: Type) -> str:
        match type_:
            case TensorType(shape=()):
                return type_.dtype
            case TensorType():
                return f"Tensor[({', '.join(map(self._dimension, type_.shape))}), {type_.dtype}]"
            case TupleType():
                return tuple_text([self.type_(field) for field in type_.fields])
            case FuncType():
                params = self.type_params(type_.type_params)
                args = ", ".join(map(self.type_, type_.arg_types))
                return f"fn {params}({args}) -> {self.type_(type_.ret_type)}"
            case RefType():
                return f"ref({self.type_(type_.value)})"
            case TypeCall():
                return f"{type_.func.name_hint}[{', '.join(map(self.type_, type_.args))}]"
            case GlobalTypeVar():
                return type_.name_hint
            case TypeVar():
                return self._type_var(type_)
        return "_"

    def _type_var(self, variable: TypeVar) -> str:
        if variable not in self._type_vars:
            name = re.sub(r"\W", "_", variable.name_hint, flags=re.ASCII)
            name = name if name[:1].isalpha() else f"t{name}"
            self._type_vars[variable] = self._type_names.unique(name)
        return self._type_vars[variable]

    def _dimension(self, dimension: Any) -> str:
        if isinstance(dimension, int):
            return str(dimension)
        if isinstance(dimension, AnyDim) and dimension.symbol is not None:
            return str(dimension)
        is_symbol = isinstance(dimension, tuple(SYMBOLS.values()))
        return self.metadata.refer(dimension) if is_symbol else "?"

    def operator_attributes(self, operator: Operator) -> list[str]:
        """Those that differ from their defaults."""
        if operator.attrs_type_key and self._show_meta_data:
            return [self.metadata.refer(operator)]
        printed = []
        for name, default in operator.defaults().items():
            value = operator[name]
            if value != default:
                boxed = self._show_meta_data and (operator.op_name, name) in _BOXED_INTEGERS
                printed.append(f"{name}={self._value(value, boxed)}")
        return printed

    def function_attributes(self, attributes: Mapping[str, Any]) -> list[str]:
        return [f"{_key(name)}={self._value(value)}" for name, value in attributes.items()]

    def _value(self, value: Any, boxed: bool = False) -> str:
        match value:
            case np.generic():
                return self._value(value.item(), boxed)
            case int() if boxed:
                return self.metadata.refer(RawNode("runtime.BoxInt", representation=str(value)))
            case None | int() | AnyDim():
                return str(value)
            case float():
                return spelling.write_double(value) + "f"
            case str():
                return spelling.write_string(value)
            case list() | tuple():
                return f"[{', '.join(self._value(item, boxed) for item in value)}]"
        if self._show_meta_data or isinstance(value, Constant):
            return self.metadata.refer(value)
        return repr(value)


def _key(name: str) -> str:
    is_word = re.fullmatch(spelling.IDENTIFIER, name, re.ASCII)
    return name if is_word and not re.match(spelling.NUMBER, name) else spelling.write_string(name)
