"""Parses what is not an expression: types, attribute values and references to the metadata."""

from __future__ import annotations

import re
from collections import ChainMap
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from cgen._base import limits
from cgen._base.errors import Error
from cgen._ir.relay.diagnostics import ParseError
from cgen._ir.relay.text import spelling
from cgen._ir.relay.text.metadata_format import SYMBOLS
from cgen._ir.relay.text.metadata_reader import Metadata
from cgen._ir.relay.text.tokens import Tokens
from cgen._ir.relay.types import (
    AnyDim,
    FuncType,
    GlobalTypeVar,
    IncompleteType,
    RefType,
    TensorType,
    TupleType,
    Type,
    TypeCall,
    TypeVar,
)

_DTYPE = re.compile(r"(?:bool|(?:u?int|b?float)\d*)(?:x\d+)?")
_WORDS = {"True": True, "False": False, "None": None}


class ValueParser:
    def __init__(self, tokens: Tokens, metadata: Metadata) -> None:
        self._tokens = tokens
        self.metadata = metadata
        self.data_types: dict[str, GlobalTypeVar] = {}
        self._type_vars: ChainMap[str, TypeVar] = ChainMap()

    def meta_reference(self) -> tuple[str, int]:
        tokens = self._tokens
        tokens.expect("meta")
        tokens.expect("[")
        key = tokens.take("identifier", "a kind of metadata, such as `relay.Constant`")
        tokens.expect("]")
        tokens.expect("[")
        index = self._natural("an index")
        tokens.expect("]")
        return key, index

    def meta_value(self, kinds: type | tuple[type, ...] = object, wanted: str = "") -> Any:
        position = self._tokens.position
        reference = self.meta_reference()
        try:
            value = self.metadata.value(*reference)
        except Error as error:
            raise self._tokens.located(error, position) from None
        if not isinstance(value, kinds):
            raise ParseError(f"this metadata is not {wanted}", position=position)
        return value

    def _natural(self, wanted: str) -> int:
        value, _ = spelling.read_number(self._tokens.take("number", wanted), negated=False)
        if not isinstance(value, int):
            raise Error(f"expected {wanted}, but found {value}")
        return value

    def at_attribute(self) -> bool:
        return self._tokens.kind in ("identifier", "string") and self._tokens.following == "="

    def attribute(self, attributes: dict[str, Any]) -> None:
        """Read `name=value` into `attributes`."""
        name = self._tokens.advance()
        name = spelling.read_string(name) if name.startswith('"') else name
        if name in attributes:
            raise Error(f"the attribute {name} is given twice")
        self._tokens.expect("=")
        attributes[name] = self._value()

    def _value(self) -> Any:
        tokens = self._tokens
        if tokens.text in _WORDS:
            return _WORDS[tokens.advance()]
        if tokens.kind == "string":
            return spelling.read_string(tokens.advance())
        if tokens.text == "meta":
            return self.meta_value()
        if tokens.accept("?"):
            return AnyDim()
        if tokens.text in ("[", "("):
            tokens.descend()
            return tokens.ascend(
                tokens.listed(self._value, "]" if tokens.advance() == "[" else ")")
            )
        negated = tokens.accept("-")
        return spelling.read_number(tokens.take("number", "an attribute's value"), negated)[0]

    @contextmanager
    def type_params(self) -> Iterator[list[TypeVar]]:
        """Read an optional `[A, B]`, and keep these names in scope."""
        tokens = self._tokens
        names = []
        if tokens.accept("["):
            names = tokens.listed(lambda: tokens.take("identifier", "a type parameter"), "]")
        if len(set(names)) != len(names):
            raise Error("a type parameter is named twice")
        declared = {name: TypeVar(name) for name in names}
        self._type_vars = self._type_vars.new_child(declared)
        yield list(declared.values())
        self._type_vars = self._type_vars.parents

    def annotation(self, marker: str) -> Type | None:
        """The type after `marker`, unless there is none or it is left to inference."""
        if not self._tokens.accept(marker) or self._tokens.accept("_"):
            return None
        return self.type_()

    def type_(self) -> Type:
        self._tokens.descend()
        return self._tokens.ascend(self._any_type())

    def _any_type(self) -> Type:
        tokens = self._tokens
        if tokens.accept("("):
            return tokens.grouped(self.type_, TupleType)
        if tokens.accept("Tensor"):
            return self._tensor_type()
        if tokens.accept("fn"):
            return self._function_type()
        if tokens.accept("ref"):
            tokens.expect("(")
            value = self.type_()
            tokens.expect(")")
            return RefType(value)
        if tokens.text == "meta":
            found: Type = self.meta_value(Type, "a type")
            return found
        return self._named_type(tokens.take("identifier", "a type"))

    def _named_type(self, name: str) -> Type:
        if name == "_":
            return IncompleteType()
        if name in self._type_vars:
            return self._type_vars[name]
        if name in self.data_types:
            args = self._tokens.listed(self.type_, "]") if self._tokens.accept("[") else []
            return TypeCall(self.data_types[name], args)
        if _DTYPE.fullmatch(name):
            return TensorType((), name)
        raise Error(f"there is no type {name}")

    def _tensor_type(self) -> TensorType:
        tokens = self._tokens
        tokens.expect("[")
        tokens.expect("(")
        shape = tokens.listed(self._dimension, ")")
        if len(shape) > limits.RANK:
            raise Error(f"the rank {len(shape)} is above the limit of {limits.RANK}")
        tokens.expect(",")
        if not _DTYPE.fullmatch(tokens.text):
            raise tokens.unexpected("an element type, such as `float32`")
        dtype = tokens.advance()
        tokens.expect("]")
        return TensorType(shape, dtype)

    def _dimension(self) -> Any:
        if self._tokens.accept("?"):
            return AnyDim()
        if self._tokens.text == "meta":
            return self.meta_value((int, AnyDim, *SYMBOLS.values()), "a dimension")
        return self._natural("a dimension")

    def _function_type(self) -> FuncType:
        with self.type_params() as type_params:
            self._tokens.expect("(")
            arg_types = self._tokens.listed(self.type_, ")")
            self._tokens.expect("->")
            return FuncType(arg_types, self.type_(), type_params)
