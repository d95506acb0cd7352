"""Collects what a printed text refers to as `meta[key][index]`, and writes it as TVM does."""

from __future__ import annotations

import base64
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from cgen._base.dtypes import Array
from cgen._base.errors import Error
from cgen._ir.relay.attributes import attribute_kinds
from cgen._ir.relay.expr import Constant
from cgen._ir.relay.operator import Operator
from cgen._ir.relay.serialization import encode_array
from cgen._ir.relay.text.metadata_format import SYMBOLS, inline_kind
from cgen._ir.relay.text.spelling import write_double
from cgen._ir.relay.types import TensorType

_TVM_VERSION = "0.19.0"


@dataclass(eq=False)
class RawNode:
    """A node given by its fields. Those in `links` hold other nodes, in the order of numbering."""

    type_key: str
    inline: Mapping[str, str] = field(default_factory=dict)
    links: Mapping[str, Any] = field(default_factory=dict)
    representation: str = ""


class MetadataWriter:
    def __init__(self) -> None:
        self._entries: dict[str, list[Any]] = {}
        self._references: dict[int, str] = {}

    def __bool__(self) -> bool:
        return bool(self._entries)

    def refer(self, value: Any) -> str:
        """The text that stands for `value`, which is the same for the same object."""
        if id(value) not in self._references:
            key = _type_key(value)
            entries = self._entries.setdefault(key, [])
            self._references[id(value)] = f"meta[{key}][{len(entries)}]"
            entries.append(value)
        return self._references[id(value)]

    def section(self) -> str:
        graph = _Graph()
        root = graph.number(self._entries)
        attrs = {"tvm_version": _TVM_VERSION}
        whole = {"root": root, "nodes": graph.nodes, "b64ndarrays": graph.arrays, "attrs": attrs}
        return "#[metadata]\n" + _json(whole)


def _type_key(value: Any) -> str:
    if isinstance(value, RawNode):
        return value.type_key
    if isinstance(value, Operator):
        return value.attrs_type_key
    keys: dict[str, type] = {"relay.Constant": Constant, "Map": dict, **SYMBOLS}
    for key, kind in keys.items():
        if isinstance(value, kind):
            return key
    raise Error(f"a {type(value).__name__} cannot be written as Relay text")


class _Graph:
    """Numbers nodes depth first. Node 0 is null."""

    def __init__(self) -> None:
        self.nodes: list[dict[str, Any]] = [{"type_key": ""}]
        self.arrays: list[str] = []
        self._array_numbers: dict[int, int] = {}
        self._numbers: dict[Any, int] = {None: 0}
        unconstrained = {"device_type_int": "-1", "virtual_device_id": "-1"}
        self._device = RawNode("VirtualDevice", unconstrained, {"target": None, "memory_scope": ""})

    def number(self, value: Any) -> int:
        shared = value is None or value is self._device or isinstance(value, Constant)
        if shared and value in self._numbers:
            return self._numbers[value]
        number = len(self.nodes)
        self.nodes.append({})
        if shared:
            self._numbers[value] = number
        self.nodes[number] = {name: part for name, part in self._encode(value).items() if part}
        return number

    def _array_number(self, array: Array) -> int:
        """An array that several constants share is written once."""
        if id(array) not in self._array_numbers:
            self._array_numbers[id(array)] = len(self.arrays)
            self.arrays.append(base64.b64encode(encode_array(array)).decode())
        return self._array_numbers[id(array)]

    def _encode(self, value: Any) -> dict[str, Any]:
        if isinstance(value, dict):
            data = [self.number(item) for item in value.values()]
            return {"type_key": "Map", "keys": list(map(_map_key, value)), "data": data}
        if isinstance(value, list | tuple):
            return {"type_key": "Array", "data": [self.number(item) for item in value]}
        raw = self._fields(value)
        attrs = {**raw.inline, **{name: str(self.number(v)) for name, v in raw.links.items()}}
        encoded = {"type_key": raw.type_key, "attrs": dict(sorted(attrs.items()))}
        if raw.representation.isascii() and raw.representation.isprintable():
            return {**encoded, "repr_str": raw.representation}
        return {**encoded, "repr_b64": base64.b64encode(raw.representation.encode()).decode()}

    def _fields(self, value: Any) -> RawNode:
        no_span = {"span": None}
        match value:
            case RawNode():
                return value
            case str():
                return RawNode("runtime.String", representation=value)
            case bool():
                return RawNode("IntImm", {"dtype": "bool", "value": str(int(value))}, no_span)
            case int() | np.integer():
                dtype = "int32" if -(2**31) <= value < 2**31 else "int64"
                return RawNode("IntImm", {"dtype": dtype, "value": str(value)}, no_span)
            case float():
                return RawNode("FloatImm", {"dtype": "float32", "value": repr(value)}, no_span)
            case Constant():
                data = {"data": str(self._array_number(value.array))}
                links = {"virtual_device_": self._device, "_checked_type_": value.known_type}
                return RawNode("relay.Constant", data, links | no_span)
            case TensorType():
                return RawNode(
                    "relay.TensorType", {"dtype": value.dtype}, {"shape": value.shape, **no_span}
                )
            case Operator():
                return _attribute_fields(value)
        typed = {"dtype": value.dtype}
        symbol = {"name": value.name, "type_annotation": RawNode("PrimType", typed), **no_span}
        return RawNode(_type_key(value), typed, symbol)


def _map_key(key: object) -> str:
    if not isinstance(key, str):
        raise Error("only a map whose keys are strings can be written as Relay text")
    return key


def _attribute_fields(operator: Operator) -> RawNode:
    inline, links = {}, {}
    for name, kind in attribute_kinds(type(operator)).items():
        value = operator[name]
        inline_as = inline_kind(operator.attrs_type_key, name, kind)
        if inline_as is None:
            links[name] = value
        elif inline_as is float:
            inline[name] = write_double(value)
        else:
            inline[name] = value if inline_as is str else str(int(value))
    return RawNode(operator.attrs_type_key, inline, links)


def _json(value: Any) -> str:
    """JSON in TVM's layout, where only short collections stay on one line."""
    if isinstance(value, dict):
        items = [f"{json.dumps(key)}: {_json(item)}" for key, item in value.items()]
        return _bracketed("{}", items, one_line=len(items) < 2 and "type_key" not in value)
    if isinstance(value, list):
        is_short = len(value) <= 10 and all(isinstance(item, int) for item in value)
        return _bracketed("[]", [_json(item) for item in value], one_line=is_short)
    return json.dumps(value)


def _bracketed(brackets: str, items: Sequence[str], one_line: bool) -> str:
    if one_line:
        return brackets[0] + ", ".join(items) + brackets[1]
    body = ", \n".join(items).replace("\n", "\n  ")
    return f"{brackets[0]}\n  {body}\n{brackets[1]}"
