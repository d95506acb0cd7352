"""From the bytes of a .tflite file to a typed module, whose @main carries the signature."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from cgen._base.dtypes import DTYPES, Shape
from cgen._base.errors import Error
from cgen._frontends.budget import ImportBudget
from cgen._frontends.control_flow import functions_used_by
from cgen._frontends.graph import GraphBuilder
from cgen._frontends.tflite import (  # noqa: F401 (each registers its converters)
    activations,
    arithmetic,
    control_flow,
    decoding,
    detection,
    images,
    linear,
    lists,
    lstm,
    movement,
    normalization,
    quantization,
    signal_buffers,
    signal_features,
    slices,
    svdf,
)
from cgen._frontends.tflite.custom import is_built_in
from cgen._frontends.tflite.layer import CONVERTERS, as_tensor
from cgen._frontends.tflite.model import (
    DAMAGED,
    Subgraph,
    TfliteOperation,
    TfliteTensor,
    read_model,
)
from cgen._frontends.tflite.scope import SubgraphScope
from cgen._frontends.tflite.spectra import moves_complex
from cgen._frontends.tflite.unsigned import data_of, runs_signed
from cgen._ir.ops.checks import require, require_positive
from cgen._ir.relay.expr import Constant, Function, Tuple, Var
from cgen._ir.relay.inference import infer_types
from cgen._ir.relay.module import IRModule
from cgen._ir.relay.operator import OPERATORS
from cgen._ir.relay.sizes import check_bytes
from cgen._ir.relay.types import TensorType

InputShapes = Mapping[str, Sequence[int]]


def import_tflite(data: bytes, input_shapes: InputShapes | None = None) -> IRModule:
    """`input_shapes` replaces the stored shapes of inputs by name. All others are inferred."""
    # Extreme scales overflow to infinity, which the checks on factors then refuse.
    with np.errstate(all="ignore"):
        graph = GraphBuilder(ImportBudget())
        model = read_model(data, graph.budget)
        _require_supported(model)
        graph.budget.expect_operations(sum(len(subgraph.operations) for subgraph in model))
        main = _main_function(model, graph, input_shapes or {})
    functions: dict[Any, Function] = {**functions_used_by(graph, main), "main": main}
    return infer_types(IRModule(functions))


def supported_operators() -> dict[str, tuple[str, ...]]:
    """The builtin operators in order of name, each with the element types of its data."""
    return {kind: CONVERTERS[kind].dtypes or DTYPES for kind in sorted(CONVERTERS)}


def _require_supported(model: Sequence[Subgraph]) -> None:
    operations = [operation for subgraph in model for operation in subgraph.operations]
    custom = {op.kind for op in operations if not is_built_in(op) and op.kind not in OPERATORS}
    builtin = {_unsupported_form(op) for op in operations if is_built_in(op)} - {""}
    if not custom and not builtin:
        return
    names = [*sorted(builtin), *(f"{name} (custom)" for name in sorted(custom))]
    remedies = ["docs/operators.md lists the operators and their types."] if builtin else []
    if any(name.startswith("Flex") for name in custom):
        remedies.append(
            "A Flex operator is TensorFlow's own. Convert the model without SELECT_TF_OPS, with a "
            "fixed batch and sequence length."
        )
    if any(not name.startswith("Flex") for name in custom):
        remedies.append(
            "Register each custom operator under its name: see docs/custom-operators.md. "
            "For a model that was compiled for an NPU, use the model from before that step."
        )
    raise Error(f"unsupported operators: {', '.join(names)}", remedy="\n".join(remedies))


def _unsupported_form(operation: TfliteOperation) -> str:
    """How to name a builtin operation that no converter takes; "" if one does."""
    converter = CONVERTERS.get(operation.kind)
    if converter is None:
        return operation.kind
    if moves_complex(operation):
        return ""
    data = data_of(operation)
    if data is None or converter.dtypes is None or data.dtype in converter.dtypes:
        return ""
    return "" if runs_signed(operation) else f"{operation.kind} on {data.dtype}"


def _main_function(
    model: Sequence[Subgraph], graph: GraphBuilder, input_shapes: InputShapes
) -> Function:
    entry = model[0]
    require(entry.outputs, "the model has no outputs", DAMAGED)
    params = _parameters(entry.inputs, input_shapes)
    scope = SubgraphScope(model, graph, parent=None, is_function=True)
    results = [as_tensor(value) for value in scope.run(entry, params)]
    attributes: dict[str, Any] = {"output_tensor_names": [output.name for output in entry.outputs]}
    for side, tensors in (("input", entry.inputs), ("output", entry.outputs)):
        if any(tensor.has_scale for tensor in tensors):
            attributes[f"{side}_scales"] = [t.scale if t.has_scale else 0.0 for t in tensors]
            attributes[f"{side}_zero_points"] = [tensor.zero_point for tensor in tensors]
    if scope.state:
        attributes["initial_state"] = [Constant(scope.initial_state[v]) for v in scope.state]
        params += [value for value in scope.entry_state.values() if isinstance(value, Var)]
        results += scope.state.values()
    return Function(params, results[0] if len(results) == 1 else Tuple(results), attrs=attributes)


def _parameters(inputs: Sequence[TfliteTensor], input_shapes: InputShapes) -> list[Var]:
    names = [tensor.name for tensor in inputs]
    for name in input_shapes:
        listed = ", ".join(map(repr, names))
        require(name in names, f"the model has no input {name!r}", f"Its inputs are {listed}.")
    params = []
    for position, tensor in enumerate(inputs):
        name = f"{tensor.name}_{position}" if tensor.name in names[:position] else tensor.name
        try:
            require(tensor.dtype in DTYPES, "it is not a tensor")
            require(not tensor.is_variable, "it is also a variable tensor")
            type_ = TensorType(_input_shape(tensor, input_shapes), tensor.dtype)
            check_bytes(type_.nbytes, f"a {type_}")
        except Error as error:
            raise error.at(f"input {name!r}") from None
        params.append(Var(name, type_))
    return params


def _input_shape(tensor: TfliteTensor, input_shapes: InputShapes) -> Shape:
    if tensor.name not in input_shapes:
        # A converter stores 1 for each open dimension, which only makes sense for the batch.
        for axis in set(tensor.open_axes) & set(range(1, len(tensor.shape))):
            require(
                tensor.shape[axis] != 1,
                f"its dimension {axis} is open",
                "Give its shape with --input-shapes.",
            )
        return tensor.shape
    shape = tuple(map(int, input_shapes[tensor.name]))
    require_positive(shape, "each dimension")
    if (1, *shape) == tensor.shape:
        return tensor.shape  # TVM's scripts may leave out the batch.
    require(len(shape) == len(tensor.shape), f"it has rank {len(tensor.shape)}, not {len(shape)}")
    return shape
