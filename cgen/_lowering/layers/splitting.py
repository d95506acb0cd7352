"""Cuts a straight-line graph into layers: first what tuned kernels know, then fused groups."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain
from typing import Any

from cgen._ir.relay.expr import Call, Constant, Expr, Function, Tuple, TupleGetItem, Var
from cgen._ir.relay.traversal import post_order, rewrite, use_counts
from cgen._ir.relay.types import TensorType, TupleType, Type
from cgen._lowering.layers.narrowing import narrowed
from cgen._lowering.layers.program import Layer, Statement, Tensor
from cgen._lowering.layers.recognition import Recognized, recognize
from cgen._lowering.layers.row_groups import reduces_rows, row_groups
from cgen._lowering.passes.dataflow import leaves
from cgen._lowering.passes.fusion import FusionGroup, find_groups, outline


def split_layer(whole: Layer) -> list[Statement]:
    """Small layers that together read and write the same tensors as `whole`."""
    body = narrowed(whole.function.body)
    order = post_order(body)
    recognized = _recognized(order)
    # By itself the mean of a row is a pool, but it is better off within a normalization.
    tuned = (found.nodes for node, found in recognized.items() if not reduces_rows(node))
    rows = list(row_groups(order, chain.from_iterable(tuned)))
    for member in chain.from_iterable(rows):
        recognized.pop(member, None)
    groups = find_groups(order, [*rows, *(found.nodes for found in recognized.values())])
    wanted: dict[Expr, Tensor] = {}
    for node, output in zip(_result_nodes(body), whole.outputs):
        if node in groups:
            wanted.setdefault(node, output)
    values: dict[Expr, Any] = dict(zip(whole.function.params, whole.inputs))
    layers: list[Statement] = []
    for node in order:
        if node in groups:
            if node is groups[node].nodes[0]:
                name = _layer_name(groups[node])
                values[node] = wanted.get(node) or _tensors(name, node.checked_type)
                layer = _layer(name, groups[node], values)
                if found := recognized.get(node):
                    operands = tuple(values[operand] for operand in found.operands)
                    layer = replace(layer, form=found.form, operands=operands, batch=found.batch)
                layers.append(layer)
        elif isinstance(node, Constant):
            values[node] = constant_tensor(node)
        elif isinstance(node, Tuple):
            values[node] = tuple(values[field] for field in node.fields)
        elif isinstance(node, TupleGetItem):
            values[node] = values[node.tuple_value][node.index]
    pairs = zip(leaves(values[body]), whole.outputs, strict=True)
    return layers + [_renaming(source, output) for source, output in pairs if source is not output]


def constant_tensor(constant: Constant) -> Tensor:
    array = constant.array
    return Tensor(constant.layer_name or "constant", array.shape, array.dtype.name, array)


def _recognized(order: Sequence[Expr]) -> dict[Expr, Recognized]:
    """The layers that tuned kernels know, each by its last node."""
    uses = use_counts(order[-1])
    taken: set[Expr] = set()
    layers = {}
    for node in reversed(order):
        found = None if node in taken else recognize(node, uses.__getitem__)
        if found:
            taken.update(found.nodes)
            layers[node] = found
    return layers


def _result_nodes(expr: Expr) -> list[Expr | None]:
    """For each tensor of the result, the node that is exactly that tensor, if there is one."""
    if isinstance(expr, Tuple):
        return [node for field in expr.fields for node in _result_nodes(field)]
    if isinstance(expr.checked_type, TensorType):
        return [expr]
    return [None] * len(leaves(_tensors("", expr.checked_type)))


def _tensors(name: str, type_: Type) -> Any:
    if isinstance(type_, TupleType):
        return tuple(_tensors(f"{name}.{i}", field) for i, field in enumerate(type_.fields))
    assert isinstance(type_, TensorType)
    return Tensor(name, type_.concrete_shape, type_.dtype)


def _layer_name(group: FusionGroup) -> str:
    """The model's name for the result; failing that, the operators'."""
    calls = [node for node in group.nodes if isinstance(node, Call) and node.operator]
    names = dict.fromkeys(call.operator.op_name for call in reversed(calls) if call.operator)
    return next((call.layer_name for call in calls if call.layer_name), "+".join(names))


def _layer(name: str, group: FusionGroup, values: dict[Expr, Any]) -> Layer:
    function, arguments = outline(group, keep_constants=True)
    params: dict[Tensor, Var] = {}

    def expression(value: Any) -> Expr:
        if isinstance(value, tuple):
            return Tuple(map(expression, value))
        if value.constant is not None:
            return Constant(value.constant)
        return params.setdefault(value, _parameter(value))

    flat: dict[Expr, Expr] = {p: expression(values[a]) for p, a in zip(function.params, arguments)}
    body = rewrite(function.body, flat.get)
    outputs = tuple(leaves(values[group.nodes[0]]))
    return Layer(name, Function(params.values(), body), tuple(params), outputs)


def _parameter(tensor: Tensor) -> Var:
    return Var(tensor.name, TensorType(tensor.shape, tensor.dtype))


def _renaming(source: Tensor, output: Tensor) -> Layer:
    """The planner makes this a view where it can, and else a copy."""
    param = _parameter(source)
    return Layer(output.name, Function([param], param), (source,), (output,))
