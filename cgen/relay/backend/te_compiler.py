"""The tensor expressions of a Relay function that only calls operators."""

from dataclasses import dataclass

from cgen._backend.kernels.generic import tensor_expressions
from cgen._ir.loops import te
from cgen._ir.loops.schedule import Schedule
from cgen._ir.relay.expr import Constant, Function
from cgen._ir.relay.module import IRModule
from cgen._ir.relay.passes import InferType
from cgen._ir.relay.traversal import post_order

__all__ = ["CachedFunc", "TECompiler", "get"]


@dataclass(frozen=True, eq=False)
class CachedFunc:
    """`cgen.build(schedule, [*inputs, *outputs])` compiles it."""

    inputs: list[te.Tensor]
    outputs: list[te.Tensor]
    schedule: Schedule


class TECompiler:
    def lower(
        self, source_func: Function, target: object = None, mod_name: str = "default"
    ) -> CachedFunc:
        function = InferType()(IRModule({"main": source_func}))["main"]
        inputs = {
            param: te.placeholder(param.tensor_type.shape, param.tensor_type.dtype, param.name_hint)
            for param in function.params
        }
        tables = {
            node: te.constant(node.array)
            for node in post_order(function.body)
            if isinstance(node, Constant) and node.array.size != 1
        }
        # Copies, since a result may be an input or be given twice. They are inlined.
        outputs = [
            te.compute(each.shape, each.__call__)
            for each in tensor_expressions(function, inputs, tables)
        ]
        return CachedFunc(list(inputs.values()), outputs, Schedule([each.op for each in outputs]))

    def clear(self) -> None:
        """Nothing is cached, so there is nothing to forget."""


def get() -> TECompiler:
    return TECompiler()
