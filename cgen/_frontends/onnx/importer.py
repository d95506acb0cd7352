"""From an ONNX model to a typed module, whose @main carries the signature."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from onnx import GraphProto, ModelProto, NodeProto, ValueInfoProto

from cgen._base.dtypes import Shape
from cgen._base.errors import Error
from cgen._frontends.budget import require_operations
from cgen._frontends.control_flow import functions_used_by
from cgen._frontends.graph import GraphBuilder
from cgen._frontends.onnx import (  # noqa: F401 (each registers its converters)
    activations,
    arithmetic,
    classical,
    control_flow,
    creation,
    dynamic_quantization,
    indexing,
    linear,
    movement,
    normalization,
    pooling,
    qoperators,
    quantization,
    recurrent,
    reductions,
    resizing,
    selection,
    sequences,
    spectra,
    standard_functions,
    trees,
)
from cgen._frontends.onnx.counted import Count, Counted, Sizes
from cgen._frontends.onnx.layer import CONVERTERS, Value, as_tensor
from cgen._frontends.onnx.model import all_nodes, kind_of, parse_model, read_opsets
from cgen._frontends.onnx.scope import Context, Scope, custom_operator
from cgen._frontends.onnx.tensors import DAMAGED, dtype_named, require_size, text
from cgen._ir.ops.checks import require, require_positive
from cgen._ir.relay.binding import constants_for
from cgen._ir.relay.expr import Expr, Function, Tuple, Var
from cgen._ir.relay.inference import infer_types
from cgen._ir.relay.module import IRModule
from cgen._ir.relay.scales import Quantization, Scales
from cgen._ir.relay.types import TensorType
from cgen._lowering.passes.quantized import lower_quantized

InputShapes = Mapping[str, Sequence[int]]

_GIVE_SHAPE = "Give its shape with --input-shapes."


def import_onnx(
    model: bytes | ModelProto,
    input_shapes: InputShapes | None = None,
    folder: Path | None = None,
    values: Mapping[str, Any] | None = None,
) -> IRModule:
    """`input_shapes` replaces the shapes of inputs by name. External data is read from `folder`.

    `values` makes constants of inputs, so that what they decide is folded.
    """
    model = parse_model(model) if isinstance(model, bytes) else model
    require(model.graph.output, "the model has no outputs", DAMAGED)
    context = Context(model, folder)
    scope = Scope(context, read_opsets(model.opset_import))
    require_operations(len(model.graph.node))
    bodies = (model.graph, *model.functions)
    context.graph.budget.expect_operations(sum(1 for each in bodies for _ in all_nodes(each.node)))
    _require_supported(model, context)
    inputs = _parameters(model.graph, input_shapes or {})
    bound = constants_for(Function(inputs, Tuple(inputs)), values or {})
    params = [each for each in inputs if each not in bound]
    arguments = [bound.get(each, each) for each in inputs]
    # Extreme numbers overflow to infinity, which the checks on sizes and factors then refuse.
    with np.errstate(all="ignore"):
        outputs = _outputs(context.graph, model.graph, scope.run(model.graph, arguments))
    names, results = [name for name, _ in outputs], [tensor for _, tensor in outputs]
    attributes = {"output_tensor_names": names}
    scales = Scales(context.quantizations, {})
    attributes |= _quantization("input", params, scales.of_input)
    attributes |= _quantization("output", results, scales.of_output)
    main = Function(params, results[0] if len(results) == 1 else Tuple(results), attrs=attributes)
    functions: dict[Any, Function] = {**functions_used_by(context.graph, main), "main": main}
    typed = infer_types(IRModule(functions))
    return lower_quantized(typed) if context.is_quantized else typed


def _outputs(
    graph: GraphBuilder, proto: GraphProto, values: Sequence[Value]
) -> list[tuple[str, Expr]]:
    """A counted tensor is padded with zeros. Each count is one more output, after the model's."""
    outputs, counts = [], dict[Count, str]()
    for name, value in zip((text(output.name) for output in proto.output), values):
        if isinstance(value, Counted):
            counts.setdefault(value.count, f"{name}_count")
            value = value.filled(graph)
        tensor = value.computed(graph) if isinstance(value, Sizes) else value
        outputs.append((name, as_tensor(tensor, "an output")))
    return outputs + [(name, graph.reshape(count.value, (1,))) for count, name in counts.items()]


def supported_operators() -> tuple[str, ...]:
    """In order of name. Those outside the default domain start with their domain."""
    return tuple(sorted(CONVERTERS))


def _require_supported(model: ModelProto, context: Context) -> None:
    bodies: list[Sequence[NodeProto]] = [model.graph.node]
    uncalled = dict(context.functions)
    missing: dict[str, bool] = {}
    while bodies:
        for node in all_nodes(bodies.pop()):
            kind = kind_of(node)
            if (kind, node.overload) in uncalled:
                bodies.append(uncalled.pop((kind, node.overload)).node)
            is_defined = kind in CONVERTERS or (kind, node.overload) in context.functions
            if not is_defined and custom_operator(node) is None:
                missing[kind] = not text(node.domain or "ai.onnx").startswith("ai.onnx")
    remedies = [] if all(missing.values()) else ["docs/operators.md lists the operators."]
    if any(missing.values()):
        remedies.append(
            "Register each custom operator under its name: see docs/custom-operators.md."
        )
    names = ", ".join(sorted(missing))
    require(not missing, f"unsupported operators: {names}", "\n".join(remedies))


def _parameters(graph: GraphProto, input_shapes: InputShapes) -> list[Var]:
    stored = {tensor.name for tensor in graph.initializer}
    stored |= {sparse.values.name for sparse in graph.sparse_initializer}
    inputs = {text(each.name): each for each in graph.input if each.name not in stored}
    listed = ", ".join(map(repr, inputs))
    for name in input_shapes:
        require(name in inputs, f"the model has no input {name!r}", f"Its inputs are {listed}.")
    # A symbol has one size in all inputs.
    symbols = {
        dim.dim_param: int(size)
        for name, shape in input_shapes.items()
        for dim, size in zip(inputs[name].type.tensor_type.shape.dim, shape)
        if dim.dim_param
    }
    for each in inputs.values():
        for dim in each.type.tensor_type.shape.dim[:1]:
            symbols.setdefault(dim.dim_param, 1)
    symbols.pop("", None)
    params = []
    for name, each in inputs.items():
        try:
            require(each.type.HasField("tensor_type"), "it is not a tensor")
            dtype = dtype_named(each.type.tensor_type.elem_type)
            shape = _input_shape(each, input_shapes.get(name), symbols)
            require_size(shape, dtype)
        except Error as error:
            raise error.at(f"input {name!r}") from None
        params.append(Var(name, TensorType(shape, dtype)))
    return params


def _input_shape(
    declared: ValueInfoProto, given: Sequence[int] | None, symbols: Mapping[str, int]
) -> Shape:
    tensor = declared.type.tensor_type
    dims = tensor.shape.dim
    if given is not None:
        fits = len(given) == len(dims) or not tensor.HasField("shape")
        require(fits, f"it has rank {len(dims)}, not {len(given)}")
        require_positive(given, "each dimension")
        return tuple(map(int, given))
    require(tensor.HasField("shape"), "it has no shape", _GIVE_SHAPE)
    shape = []
    for axis, dim in enumerate(dims):
        is_fixed = dim.HasField("dim_value") and dim.dim_value >= 0
        is_batch = axis == 0 or "batch" in text(dim.dim_param).lower()
        is_open = not (is_fixed or is_batch or dim.dim_param in symbols)
        require(not is_open, f"its dimension {axis} is open", _GIVE_SHAPE)
        shape.append(dim.dim_value if is_fixed else symbols.get(dim.dim_param, 1))
    return tuple(shape)


def _quantization(
    side: str, tensors: Sequence[Expr], find: Callable[[Expr], Quantization]
) -> dict[str, Any]:
    pairs = [find(tensor) for tensor in tensors]
    if not any(scale for scale, _ in pairs):
        return {}
    scales, zero_points = map(list, zip(*pairs))
    return {f"{side}_scales": scales, f"{side}_zero_points": zero_points}
