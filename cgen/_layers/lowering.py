"""From a typed module to a program of small layers."""

from __future__ import annotations

from dataclasses import replace

from cgen._layers.program import Layer, Program, Statement, map_statements, statements
from cgen._layers.splitting import split_layer
from cgen._layers.staging import stage
from cgen._passes.constants import ConstantTally, check_weight_uses
from cgen._passes.pipeline import optimize
from cgen._relay.module import IRModule
from cgen._relay.sizes import check_node_size
from cgen._relay.traversal import post_order
from cgen._relay.types import TensorType
from cgen._target import Target


def lower(module: IRModule, target: Target) -> Program:
    constants = ConstantTally()

    def optimized_layers(stretch: Layer) -> list[Statement]:
        function = optimize(stretch.function, target)
        constants.add_constants(function.body)
        return split_layer(replace(stretch, function=function))

    program = stage(module)
    _check_sizes(program)
    return replace(program, body=map_statements(program.body, Layer, optimized_layers))


def _check_sizes(program: Program) -> None:
    bodies = [each.function.body for each in statements(program.body) if isinstance(each, Layer)]
    for node in (node for body in bodies for node in post_order(body)):
        if isinstance(node.known_type, TensorType):
            check_node_size(node)
    check_weight_uses(bodies)
