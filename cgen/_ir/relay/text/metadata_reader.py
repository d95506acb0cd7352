"""Reads the `#[metadata]` section: TVM's JSON graph of nodes, which `meta[key][index]` refers to.

A node is decoded when it is first asked for.
"""

from __future__ import annotations

import base64
import json
from collections.abc import Mapping, Sequence
from typing import Any

from cgen._base import limits
from cgen._base.dtypes import Array
from cgen._base.errors import Error
from cgen._ir.relay.attributes import attribute_kinds
from cgen._ir.relay.diagnostics import ParseError, Position, SourceFile
from cgen._ir.relay.expr import Constant
from cgen._ir.relay.operator import Operator
from cgen._ir.relay.serialization import decode_array
from cgen._ir.relay.text.metadata_format import SYMBOLS, inline_kind
from cgen._ir.relay.types import AnyDim, IncompleteType

MetaTable = Mapping[str, Sequence[Any]]
_REMEDY = "Print the model again with its metadata, and do not edit that section."
# What decoding raises when the JSON has another structure than TVM's.
_DAMAGE = (AttributeError, LookupError, OverflowError, TypeError, ValueError)


class Metadata:
    def __init__(self, source: SourceFile, offset: int, given: MetaTable) -> None:
        self._given = given
        self._graph = _load_json(source, offset)
        self._unique: dict[int, Any] = {}
        self._arrays: dict[int, Array] = {}
        self._decoded = 0

    def value(self, key: str, index: int) -> Any:
        if index < len(self._given.get(key, ())):
            return self._given[key][index]
        try:
            return self._decode(self._find(key, index))
        except _DAMAGE:
            raise Error(f"meta[{key}][{index}] is damaged", remedy=_REMEDY) from None

    def attributes(self, key: str, index: int, definition: type[Operator]) -> dict[str, Any]:
        """An operator's attributes, which the metadata holds as strings."""
        kinds = attribute_kinds(definition)
        values = {}
        try:
            for name, text in self._node(self._find(key, index))["attrs"].items():
                kind = inline_kind(key, name, kinds.get(name, str))
                if kind is None:
                    values[name] = self._decode(int(text))
                else:
                    values[name] = (int if kind is bool else kind)(text)
        except _DAMAGE:
            raise Error(f"meta[{key}][{index}] is damaged", remedy=_REMEDY) from None
        return values

    def _find(self, key: str, index: int) -> int:
        if self._graph is None:
            raise Error("there is no #[metadata] section to refer to", remedy=_REMEDY)
        index -= len(self._given.get(key, ()))
        root = self._node(self._graph["root"])
        lists = dict(zip(root.get("keys", ()), root.get("data", ())))
        entries = self._node(lists[key]).get("data", ()) if key in lists else ()
        if not 0 <= index < len(entries):
            raise Error(f"the metadata has no meta[{key}][{index}]", remedy=_REMEDY)
        return int(entries[index])

    def _node(self, number: int) -> Any:
        return self._graph["nodes"][_natural(number)]

    def _decode(self, number: int, depth: int = 0) -> Any:
        self._decoded += 1
        if depth > limits.NESTING or self._decoded > limits.NODES:
            raise ValueError("a cycle, or too many nodes")
        node = self._node(number)
        items = [self._decode(item, depth + 1) for item in node.get("data", ())]
        match node["type_key"]:
            case "":
                return None
            case "Array":
                return items
            case "Map":
                return dict(zip(map(str, node.get("keys", ())), items, strict=True))
            case "IntImm":
                value = int(node["attrs"]["value"])
                return bool(value) if node["attrs"]["dtype"] == "bool" else value
            case "FloatImm":
                return float(node["attrs"]["value"])
            case "runtime.String":
                return _representation(node)
            case "runtime.BoxInt":
                return int(_representation(node))
            case "runtime.BoxFloat":
                return float(_representation(node))
            case "runtime.BoxBool":
                return {"true": True, "false": False}[_representation(node)]
            case "tir.Any":
                return AnyDim()
        if number not in self._unique:
            self._unique[number] = self._decode_unique(node)
        return self._unique[number]

    def _decode_unique(self, node: Any) -> Any:
        """A node whose identity matters."""
        key = node["type_key"]
        if key == "relay.Constant":
            return Constant(self._array(int(node["attrs"]["data"])))
        if key in SYMBOLS:
            name = _representation(self._node(int(node["attrs"]["name"])))
            return SYMBOLS[key](name, node["attrs"]["dtype"])
        if key == "IncompleteType":
            return IncompleteType()
        raise Error(f"metadata of the kind {key!r:.60} is not supported here")

    def _array(self, index: int) -> Array:
        if index not in self._arrays:
            encoded = self._graph["b64ndarrays"][_natural(index)]
            self._arrays[index] = decode_array(base64.b64decode(encoded, validate=True))
        return self._arrays[index]


def _natural(number: int) -> int:
    if number < 0:
        raise IndexError(number)
    return number


def _representation(node: Any) -> str:
    if "repr_b64" in node:
        return base64.b64decode(node["repr_b64"], validate=True).decode()
    return str(node.get("repr_str", ""))


def _load_json(source: SourceFile, offset: int) -> Any:
    section = source.text[offset:]
    if not section.strip():
        return None
    if section.count(",") > limits.TOKENS:
        cause = f"the metadata has more items than the limit of {limits.TOKENS:,}"
        raise ParseError(cause, remedy=_REMEDY, position=Position(source, offset))
    try:
        return json.loads(section)
    except (ValueError, RecursionError) as error:
        position = Position(source, offset + getattr(error, "pos", 0))
        raise ParseError("the metadata is not JSON", remedy=_REMEDY, position=position) from None
