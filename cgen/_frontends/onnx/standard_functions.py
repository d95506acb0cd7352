"""Operators that the standard defines as functions of simpler ones, and that are taken as such."""

from __future__ import annotations

from typing import Any

import onnx
from onnx import FunctionProto, NodeProto, TypeProto

from cgen._base.errors import Error
from cgen._frontends.graph import dtype_of, shape_of
from cgen._frontends.onnx.layer import OnnxLayer, Value, converts
from cgen._frontends.onnx.tensors import DAMAGED, type_code


@converts(
    *("AffineGrid", "Attention", "CausalConvWithState", "CenterCropPad", "GeGLU", "GroupedMatMul"),
    *("LinearAttention", "LogCumSumExp", "RotaryEmbedding", "SwiGLU"),
    *("BlackmanWindow", "HammingWindow", "HannWindow"),
    *("NegativeLogLikelihoodLoss", "SoftmaxCrossEntropyLoss"),
)
def _expand(layer: OnnxLayer) -> list[Value]:
    assert layer.schema is not None
    # The package's type stubs lack the members for functions.
    definition: Any = layer.schema.definition
    for index, formal in enumerate(definition.inputs):
        if formal.option == formal.option.Single:
            layer.input(index)
    if definition.has_function:
        return layer.scope.inline(definition.function_body, layer)
    node = NodeProto(op_type=layer.kind)
    # Names are placeholders here. What counts is which of them are empty.
    node.input.extend("x" * layer.has_input(index) for index in range(len(layer.values)))
    node.output.extend("y" * bool(name) for name in layer.node.output)
    for name, attribute in layer.attributes.items():
        node.attribute.append(attribute)
        node.attribute[-1].name = name
    types = [_type_of(layer, index).SerializeToString() for index in range(len(layer.values))]
    try:
        body = definition.get_context_dependent_function(node.SerializeToString(), types)
    except (ValueError, RuntimeError, IndexError, onnx.shape_inference.InferenceError):
        body = b""
    function = FunctionProto.FromString(body)
    if not function.node:
        raise Error("its attributes do not fit its inputs", remedy=DAMAGED)
    return layer.scope.inline(function, layer)


def _type_of(layer: OnnxLayer, index: int) -> TypeProto:
    value = layer.optional(index)
    if value is None:
        return TypeProto()
    return onnx.helper.make_tensor_type_proto(type_code(dtype_of(value)), shape_of(value))
