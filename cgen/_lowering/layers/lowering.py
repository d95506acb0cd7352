"""From a typed module to a program of small layers."""

from __future__ import annotations

from dataclasses import replace

from cgen._base.cores.core import Core
from cgen._ir.relay.module import IRModule
from cgen._ir.relay.sizes import check_node_size
from cgen._ir.relay.traversal import post_order
from cgen._ir.relay.types import TensorType
from cgen._lowering.layers.program import Layer, Program, Statement, map_statements, statements
from cgen._lowering.layers.specialization import specialize
from cgen._lowering.layers.splitting import split_layer
from cgen._lowering.passes.constants import ConstantTally, check_weight_uses
from cgen._lowering.passes.pipeline import optimize


def lower(module: IRModule, target: Core) -> Program:
    return split_program(optimized_program(module, target))


def split_program(program: Program) -> Program:
    return replace(program, body=map_statements(program.body, Layer, split_layer))


def optimized_program(module: IRModule, target: Core) -> Program:
    """Each of its layers is still a whole subgraph."""
    constants = ConstantTally()

    def optimized(subgraph: Layer) -> list[Statement]:
        function = optimize(subgraph.function, target)
        constants.add_constants(function.body)
        return [replace(subgraph, function=function)]

    program = specialize(module)
    _check_sizes(program)
    return replace(program, body=map_statements(program.body, Layer, optimized))


def _check_sizes(program: Program) -> None:
    bodies = [each.function.body for each in statements(program.body) if isinstance(each, Layer)]
    for node in (node for body in bodies for node in post_order(body)):
        if isinstance(node.known_type, TensorType):
            check_node_size(node)
    check_weight_uses(bodies)
