"""Runs the nodes of a graph or function in order, binding each name to its value."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import onnx
from onnx import AttributeProto, FunctionProto, GraphProto, ModelProto, NodeProto

from cgen._base.errors import Error
from cgen._frontends.budget import ImportBudget
from cgen._frontends.graph import GraphBuilder, dtype_of
from cgen._frontends.onnx.counted import Count, Counted, Sizes
from cgen._frontends.onnx.counted_rules import convert_counted
from cgen._frontends.onnx.halves import converted
from cgen._frontends.onnx.layer import CONVERTERS, Items, OnnxLayer, Value
from cgen._frontends.onnx.model import (
    Attributes,
    Opsets,
    Schema,
    all_nodes,
    kind_of,
    local_functions,
    read_opsets,
    schema_of,
)
from cgen._frontends.onnx.tensors import (
    DAMAGED,
    Packed,
    TensorReader,
    onnx_name,
    text,
)
from cgen._ir.ops.checks import require
from cgen._ir.relay.attributes import checked_operator
from cgen._ir.relay.expr import Constant, Expr
from cgen._ir.relay.operator import OPERATORS, Operator
from cgen._ir.relay.scales import Quantization

# The opset in which converters write the operators that they are made of.
_EMITTED = 21
_DEEPEST = 32


class Context:
    """What all scopes of one model share."""

    def __init__(self, model: ModelProto, folder: Path | None) -> None:
        self.functions = local_functions(model)
        self.graph = GraphBuilder(ImportBudget())
        # The scale and zero point with which the model reads or writes each integer tensor.
        self.quantizations: list[tuple[Expr, Quantization]] = []
        # Whether any `qnn` conversion has been emitted.
        self.is_quantized = False
        # What each mask selects, and each count under a limit. Equal counts must be one object.
        self.selections: dict[Value | None, Counted] = {}
        self.limited_counts: dict[tuple[Count, int], Count] = {}
        self.tensors = TensorReader(folder, self.graph.budget)


def custom_operator(node: NodeProto) -> type[Operator] | None:
    """The registered operator that stands for a node of a custom domain."""
    kind, name = kind_of(node), text(node.op_type)
    if kind == name:
        return None
    # A built-in operator that happens to have the bare name says nothing about the node.
    bare = OPERATORS.get(name)
    is_users = bare is not None and not bare.__module__.startswith("cgen._ir.ops.")
    return OPERATORS.get(kind, bare if is_users else None)


@dataclass
class Scope:
    context: Context
    opsets: Opsets
    values: ChainMap[str, Value] = field(default_factory=ChainMap)
    # The attributes of the function call that the scope belongs to.
    arguments: Attributes = field(default_factory=dict)
    # Inside a function, the name of the layer that called it.
    caller: str = ""
    depth: int = 0
    used_names: frozenset[str] = frozenset()

    def run(self, graph: GraphProto, inputs: Sequence[Value]) -> list[Value]:
        """The outputs of a graph, which can also read the names of this scope."""
        inner = self._inner(self.opsets, self.values.new_child(), self.arguments, self.caller)
        for name, stored in _initializers(graph, self.context.tensors):
            inner.values[name] = stored
        names = [each.name for each in graph.input if each.name not in inner.values.maps[0]]
        require(len(names) == len(inputs), f"its graph takes {len(names)} inputs", DAMAGED)
        inner.values.update(zip(names, inputs))
        return inner._run_nodes(graph.node, [output.name for output in graph.output])

    def inline(self, function: FunctionProto, layer: OnnxLayer) -> list[Value]:
        defaults = {each.name: each for each in function.attribute_proto}
        if layer.schema:
            defaults.update(layer.schema.defaults)
            layer.ignore(*layer.attributes)
        layer.ignore(*function.attribute, *defaults)
        require(len(layer.values) <= len(function.input), "it has too many inputs", DAMAGED)
        given = dict.fromkeys(function.input) | dict(zip(function.input, layer.values))
        opsets = self.opsets | read_opsets(function.opset_import)
        values: ChainMap[str, Any] = ChainMap(given)
        inner = self._inner(opsets, values, defaults | layer.attributes, self._name(layer.node))
        wanted = [name for index, name in enumerate(function.output) if layer.wants(index)]
        results = dict(zip(wanted, inner._run_nodes(function.node, wanted)))
        return [results.get(name, Items(())) for name in function.output]

    def emit(
        self,
        kind: str,
        inputs: Sequence[Value | None],
        attributes: Mapping[str, Any],
        opset: int = _EMITTED,
        check_types: bool = True,
    ) -> Value:
        """The first result of a standard operator, as part of the current layer."""
        node = NodeProto(op_type=kind, output=[""])
        try:
            given = {key: onnx.helper.make_attribute(key, item) for key, item in attributes.items()}
        except (TypeError, ValueError):
            raise Error("an attribute has the wrong type", remedy=DAMAGED) from None
        schema = schema_of(node, {"": opset})
        return self._convert(OnnxLayer(self, node, inputs, given, schema), check_types)[0]

    def _inner(
        self, opsets: Opsets, values: ChainMap[str, Value], arguments: Attributes, caller: str
    ) -> Scope:
        require(self.depth < _DEEPEST, f"functions and subgraphs nest over {_DEEPEST} deep")
        return Scope(self.context, opsets, values, arguments, caller, self.depth + 1)

    def _name(self, node: NodeProto) -> str:
        own = text(node.name or next(filter(None, node.output), node.op_type))
        return f"{self.caller}/{own}" if self.caller else own

    def _run_nodes(self, nodes: Sequence[NodeProto], outputs: Sequence[str]) -> list[Value]:
        read = (name for node in all_nodes(nodes) for name in _names_read(node))
        self.used_names = frozenset((*read, *outputs)) - {""}
        for node in nodes:
            self.context.graph.budget.count_operation()
            with self.context.graph.layer(self._name(node), kind_of(node)):
                results = self._run_node(node)
                for index, name in enumerate(node.output[len(results) :], len(results)):
                    require(name not in self.used_names, f"output {index} is not supported")
                self.values.update(zip(node.output, results))
        return [self._look_up(name) for name in outputs]

    def _look_up(self, name: str) -> Value:
        require(name in self.values, f"nothing has computed {text(name)!r}", DAMAGED)
        return self.values[name]

    def _run_node(self, node: NodeProto) -> list[Value]:
        inputs = [self._look_up(name) if name else None for name in node.input]
        attributes: Attributes = {}
        for each in node.attribute:
            bound = self.arguments.get(each.ref_attr_name) if each.ref_attr_name else each
            if bound is not None:
                require(bound.type != AttributeProto.UNDEFINED, "an attribute has no type", DAMAGED)
                attributes[text(each.name)] = bound
        function = self.context.functions.get((kind_of(node), node.overload))
        if function is None and kind_of(node) in CONVERTERS:
            return self._convert(
                OnnxLayer(self, node, inputs, attributes, schema_of(node, self.opsets))
            )
        layer = OnnxLayer(self, node, inputs, attributes, None)
        results = _custom(layer) if function is None else self.inline(function, layer)
        layer.require_attributes_read()
        return results

    def _convert(self, layer: OnnxLayer, check_types: bool = True) -> list[Value]:
        if layer.schema:
            layer.schema.check(layer.attributes, len(layer.values), len(layer.node.output))
            _check_types(layer.schema, layer.values if check_types else ())
        is_counted = any(isinstance(value, Counted | Sizes) for value in layer.values)
        results = convert_counted(layer) if is_counted else converted(layer)
        layer.require_attributes_read()
        return results


def _names_read(node: NodeProto) -> list[str]:
    return [*node.input, *(output.name for each in node.attribute for output in each.g.output)]


def _initializers(graph: GraphProto, tensors: TensorReader) -> Iterable[tuple[str, Value]]:
    dense = ((tensor.name, tensors.dense, tensor) for tensor in graph.initializer)
    sparse = ((each.values.name, tensors.sparse, each) for each in graph.sparse_initializer)
    readers: list[tuple[str, Any, Any]] = [*dense, *sparse]
    for name, read, tensor in readers:
        try:
            array = read(tensor)
        except Error as error:
            raise error.at(f"tensor {text(name)!r}") from None
        yield name, array if isinstance(array, Packed) else Constant(array)


def _check_types(schema: Schema, inputs: Sequence[Value | None]) -> None:
    for index, value in enumerate(inputs):
        if isinstance(value, Expr):
            allowed = schema.input_types[min(index, len(schema.input_types) - 1)]
            is_allowed = f"tensor({onnx_name(dtype_of(value))})" in allowed
            require(is_allowed, f"input {index} cannot be {dtype_of(value)}", DAMAGED)


def _custom(layer: OnnxLayer) -> list[Value]:
    definition = custom_operator(layer.node)
    if definition is None:
        raise Error("the operator is not supported")
    operator = checked_operator(definition, layer.unread_attributes())
    return list(layer.graph.apply_custom(operator, layer.inputs()))
