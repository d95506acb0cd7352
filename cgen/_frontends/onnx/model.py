"""What the importer asks of a model's messages and of the operators' schemas."""

from __future__ import annotations

import copy
import functools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import onnx
from google.protobuf.message import DecodeError
from onnx import AttributeProto, FunctionProto, ModelProto, NodeProto, OperatorSetIdProto
from onnx.defs import OpSchema

from cgen._base.errors import Error
from cgen._frontends.onnx.tensors import DAMAGED, TensorReader, text
from cgen._ir.ops.checks import require

# Before this opset, operators broadcast by other rules.
OLDEST_OPSET = 7
# What the names of operators in these domains start with.
ML, MS = "ai.onnx.ml.", "com.microsoft."

Opsets = dict[str, int]
Attributes = dict[str, AttributeProto]


def parse_model(data: bytes) -> ModelProto:
    try:
        model: ModelProto = ModelProto.FromString(data)
    except DecodeError:
        raise Error("it is not an ONNX model", remedy=DAMAGED) from None
    return model


def with_opset(model: object, opset: int | None) -> ModelProto:
    """The model, or a copy that is to be read by another version of the default domain."""
    if not isinstance(model, ModelProto):
        raise Error(f"the model must be an onnx.ModelProto, not {type(model).__name__}")
    if opset is None:
        return model
    changed = copy.deepcopy(model)
    # The last entry for a domain counts.
    changed.opset_import.add(domain="", version=opset)
    return changed


def _domain(name: str) -> str:
    return "" if name == "ai.onnx" else text(name)


def qualified(domain: str, name: str) -> str:
    """An operator's name, after its domain unless that is the default one."""
    return ".".join(filter(None, (_domain(domain), text(name))))


def kind_of(node: NodeProto) -> str:
    return qualified(node.domain, node.op_type)


def read_opsets(imports: Iterable[OperatorSetIdProto]) -> Opsets:
    opsets = {_domain(entry.domain): entry.version for entry in imports}
    newest = onnx.defs.onnx_opset_version()
    version = opsets.get("", newest)
    require(
        OLDEST_OPSET <= version <= newest,
        f"opset {version} is not supported",
        f"Export the model with an opset from {OLDEST_OPSET} to {newest}. "
        "For a later one, upgrade the onnx package.",
    )
    return opsets


def all_nodes(nodes: Iterable[NodeProto]) -> Iterator[NodeProto]:
    """With those of their subgraphs. The parser has bounded the nesting."""
    for node in nodes:
        yield node
        for attribute in node.attribute:
            yield from all_nodes(attribute.g.node)


def local_functions(model: ModelProto) -> dict[tuple[str, str], FunctionProto]:
    return {(qualified(f.domain, f.name), f.overload): f for f in model.functions}


def attribute_value(attribute: AttributeProto, tensors: TensorReader) -> Any:
    """Lists are tuples, strings are text, tensors are arrays, and graphs stay messages."""
    if attribute.type == AttributeProto.TENSOR:
        return tensors.dense(attribute.t)
    if attribute.type == AttributeProto.SPARSE_TENSOR:
        return tensors.sparse(attribute.sparse_tensor)
    value = onnx.helper.get_attribute_value(attribute)
    if attribute.type == AttributeProto.STRINGS:
        return tuple(map(text, value))
    if attribute.type == AttributeProto.STRING:
        return text(value)
    return tuple(value) if isinstance(value, list) else value


@dataclass(frozen=True)
class Schema:
    """One version of a standard operator."""

    definition: OpSchema
    version: int
    attribute_types: dict[str, int]
    defaults: Attributes
    required: tuple[str, ...]
    # Each input's allowed types, as in "tensor(float)". The last input may repeat.
    input_types: tuple[frozenset[str], ...]

    def check(self, attributes: Attributes, inputs: int, outputs: int) -> None:
        definition = self.definition
        for name, attribute in attributes.items():
            require(name in self.attribute_types, f"the attribute {name} is not supported")
            is_right = attribute.type == self.attribute_types[name]
            require(is_right, f"the attribute {name} has the wrong type", DAMAGED)
        for name in self.required:
            require(name in attributes, f"the attribute {name} is missing", DAMAGED)
        fits = definition.min_input <= inputs <= definition.max_input
        require(fits, f"it cannot have {inputs} inputs", DAMAGED)
        require(1 <= outputs <= definition.max_output, f"it cannot have {outputs} outputs", DAMAGED)


def schema_of(node: NodeProto, opsets: Opsets) -> Schema | None:
    """None for an operator outside the standard domains."""
    domain = _domain(node.domain)
    if domain not in ("", ML.rstrip(".")):
        return None
    require(domain in opsets, "the model names no opset for its domain", DAMAGED)
    return standard_schema(text(node.op_type), min(max(opsets[domain], 0), 1000), domain)


@functools.cache
def standard_schema(name: str, opset: int, domain: str = "") -> Schema:
    try:
        definition = onnx.defs.get_schema(name, opset, domain)
    except onnx.defs.SchemaError:
        raise Error(f"opset {opset} has no such operator", remedy=DAMAGED) from None
    attributes: dict[str, Any] = definition.attributes
    return Schema(
        definition,
        definition.since_version,
        {key: int(each.type) for key, each in attributes.items()},
        {key: each.default_value for key, each in attributes.items() if each.default_value.name},
        tuple(key for key, each in sorted(attributes.items()) if each.required),
        tuple(frozenset(formal.types) for formal in definition.inputs),
    )
