"""A model taken apart at its ends: one node for each input, output and tensor of state."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from cgen._base.dtypes import Array
from cgen._ir.relay.expr import Constant, Expr, Function, Let, Tuple, TupleGetItem, Var
from cgen._ir.relay.inference import infer_types
from cgen._ir.relay.module import IRModule
from cgen._ir.relay.signature import Port, signature_of
from cgen._ir.relay.traversal import substituted
from cgen._ir.relay.types import TensorType, TupleType, Type
from cgen._lowering.passes.effects import has_references


class Input(NamedTuple):
    port: Port
    node: Var

    @classmethod
    def of(cls, port: Port) -> Input:
        return cls(port, Var(port.name, TensorType(port.shape, port.dtype)))


class Output(NamedTuple):
    port: Port
    node: Expr


class State(NamedTuple):
    initial: Array
    before: Var
    after: Expr


@dataclass(frozen=True)
class Ends:
    # It holds the functions and types that the nodes refer to. Its own @main no longer counts.
    library: IRModule
    inputs: tuple[Input, ...]
    outputs: tuple[Output, ...]
    state: tuple[State, ...]

    @classmethod
    def of(cls, module: IRModule) -> Ends:
        """The module must be typed."""
        main = module["main"]
        signature = signature_of(main)
        inputs = tuple(map(Input.of, signature.inputs))
        before = main.params[len(main.params) - len(signature.initial_state) :]
        leaves = (each.node for each in inputs)
        given: dict[Expr, Expr] = {
            param: _nested(param.checked_type, leaves)
            for param in main.params[: len(main.params) - len(before)]
        }
        lets = {} if has_references(module) else _plain_lets(main.body)
        results = list(_tensors(substituted(main.body, given | lets)))
        outputs = tuple(map(Output, signature.outputs, results))
        state = map(State, signature.initial_state, before, results[len(outputs) :])
        return cls(module, inputs, outputs, tuple(state))

    @property
    def ports(self) -> list[Port]:
        return [*(each.port for each in self.inputs), *(each.port for each in self.outputs)]

    @property
    def results(self) -> Tuple:
        return Tuple([*(each.node for each in self.outputs), *(each.after for each in self.state)])

    def with_results(self, results: Expr) -> Ends:
        """Takes a tuple like `results`."""
        nodes = iter(results.children())
        outputs = tuple(each._replace(node=next(nodes)) for each in self.outputs)
        state = tuple(each._replace(after=next(nodes)) for each in self.state)
        return replace(self, outputs=outputs, state=state)

    def replacing(self, replacements: Mapping[Expr, Expr]) -> Ends:
        return self.with_results(substituted(self.results, replacements))

    def module(self) -> IRModule:
        """Put together again, and typed."""
        attributes: dict[str, Any] = {"output_tensor_names": [e.port.name for e in self.outputs]}
        for side, ends in (("input", self.inputs), ("output", self.outputs)):
            attributes[f"{side}_scales"] = [each.port.scale or 0.0 for each in ends]
            attributes[f"{side}_zero_points"] = [each.port.zero_point for each in ends]
        if any(rates := [each.port.sample_rate or 0.0 for each in self.inputs]):
            attributes["input_sample_rates"] = rates
        if self.state:
            attributes["initial_state"] = [Constant(each.initial) for each in self.state]
        params = [*(each.node for each in self.inputs), *(each.before for each in self.state)]
        results = self.results
        module = self.library.clone()
        module["main"] = Function(
            params, results[0] if len(results) == 1 else results, attrs=attributes
        )
        return infer_types(module)


def _plain_lets(body: Expr) -> dict[Expr, Expr]:
    """What stands for the lets that open a body, and for their variables. A function may recur."""
    replacements: dict[Expr, Expr] = {}
    while isinstance(body, Let):
        if not isinstance(body.value, Function):
            replacements |= {body: body.body, body.var: body.value}
        body = body.body
    return replacements


def _nested(type_: Type, leaves: Iterator[Expr]) -> Expr:
    if isinstance(type_, TupleType):
        return Tuple([_nested(field, leaves) for field in type_.fields])
    return next(leaves)


def _tensors(node: Expr) -> Iterator[Expr]:
    if not isinstance(node.checked_type, TupleType):
        yield node
        return
    for index in range(len(node.checked_type.fields)):
        yield from _tensors(node[index] if isinstance(node, Tuple) else TupleGetItem(node, index))
