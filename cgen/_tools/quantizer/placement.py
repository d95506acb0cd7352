"""Decides which float tensors are stored as integers.

Those are the operands of what `lower_quantized` can compute in integers. Biases, scales, clamps and
the steps of an activation function get no place of their own, since that pass takes them into a
layer or a table. Whatever has no integer form stays in floating point, with the arithmetic around
it.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from cgen._ir.ops import nn, qnn, tensor
from cgen._ir.relay.expr import Call, Expr, If, Tuple
from cgen._ir.relay.module import IRModule
from cgen._ir.relay.signature import initial_state
from cgen._ir.relay.traversal import post_order
from cgen._ir.relay.types import TupleType
from cgen._lowering.passes.algebra import CLAMPS
from cgen._lowering.passes.building import (
    RESHAPES,
    call_of,
    dtype_of,
    operator_of,
    shape_of,
    size_of,
)
from cgen._lowering.passes.pointwise import pointwise_operands
from cgen._lowering.passes.quantized.calls import Flows, is_float_tensor
from cgen._lowering.passes.quantized.elementwise import before_move
from cgen._lowering.passes.quantized.grids import conversion_grid
from cgen._lowering.passes.quantized.normalizations import standardization
from cgen._lowering.passes.quantized.picking import picked_operands
from cgen._lowering.passes.quantized.reductions import blends
from cgen._lowering.passes.rewriting import Graph
from cgen._tools.quantizer.filters import has_weights

PRODUCTS = (nn.Conv2D, nn.Conv2DTranspose, nn.Dense, nn.BatchMatmul)
ARITHMETIC = (tensor.Add, tensor.Subtract, tensor.Multiply)
_REDUCTIONS = (tensor.Sum, tensor.Mean, nn.GlobalAvgPool2D, nn.Softmax)
_POOLS = (nn.AvgPool1D, nn.AvgPool2D, nn.AvgPool3D)


def _in_order(starts: Iterable[Expr], following: Callable[[Expr], Sequence[Expr]]) -> list[Expr]:
    root = Tuple(starts)
    return post_order(root, lambda node: root.fields if node is root else following(node))[:-1]


def reachable(starts: Iterable[Expr], following: Callable[[Expr], Sequence[Expr]]) -> set[Expr]:
    return set(_in_order(starts, following))


def tensors_of(node: Expr, flows: Flows) -> list[Expr]:
    """Those of nested tuples, depth first."""
    if not isinstance(node.known_type, TupleType):
        return [node]
    return [each for field in flows.fields(node) for each in tensors_of(field, flows)]


class Placement:
    def __init__(self, module: IRModule) -> None:
        self.flows, self.graph = Flows(module), Graph()
        main = module["main"]
        results, count = tensors_of(main.body, self.flows), len(initial_state(main))
        # The parameters that are state, and their values for the next run.
        self.state = dict(zip(main.params[::-1][:count], results[::-1]))
        self.outputs = results[: len(results) - count]
        self.nodes = _in_order([*self.flows.nodes, *results], self.operands)
        self.users: dict[Expr, list[Expr]] = defaultdict(list)
        for node in self.nodes:
            for operand in dict.fromkeys(self.operands(node)):
                self.users[operand].append(node)
        # Each stored tensor, with the layer that computes it, or else itself.
        self.stored: dict[Expr, Expr] = {}
        # For each stored tensor whose values matter: the layers, tables or results that take them.
        self.readers: dict[Expr, list[Expr]] = {}
        # For each elementwise function of a single tensor, that tensor.
        self.arguments: dict[Expr, Expr] = {}
        self.floating: set[Expr] = set()
        self._place(main.body)

    def operands(self, node: Expr) -> Sequence[Expr]:
        """What the node depends on, also across calls and from one run to the next."""
        if node in self.state:
            return [self.state[node]]
        if not operator_of(node) and (sources := self.flows.sources(node)):
            return [] if isinstance(node.known_type, TupleType) else sources
        if isinstance(node, Call) and node.operator:
            return [each for arg in node.args for each in tensors_of(arg, self.flows)]
        return []

    def sources(self, node: Expr) -> Sequence[Expr]:
        """The tensors whose integers a stored one passes on, and whose grid it therefore shares."""
        if node in self.floating or node in self.arguments or self.is_constant(node):
            return []
        return [self.state[node]] if node in self.state else self.flows.sources(node)

    def is_constant(self, node: Expr) -> bool:
        return self.graph.stored_bytes(node) is not None

    def _place(self, result: Expr) -> None:
        # A tensor that is stored ends the functions that pass through it, which may store others.
        pinned: set[Expr] = set()
        while True:
            self.arguments = self._table_arguments(pinned)
            self.floating = self._floating_nodes()
            self.stored, self.readers = {}, defaultdict(list)
            self._store_all(result, pinned)
            if pinned.issuperset(self.stored):
                return
            pinned.update(self.stored)

    def _table_arguments(self, pinned: set[Expr]) -> dict[Expr, Expr]:
        arguments: dict[Expr, Expr] = {}
        for node in self.flows.nodes:
            operands = pointwise_operands(node)
            tensors = [each for each in operands if not self.is_constant(each) or size_of(each) > 1]
            found = {each if each in pinned else arguments.get(each, each) for each in tensors}
            if len(found) == 1 and dtype_of(node) in ("float32", "bool"):
                (argument,) = found
                is_tensor = is_float_tensor(argument) and not self.is_constant(argument)
                if is_tensor and shape_of(argument) == shape_of(node):
                    arguments[node] = argument
        return arguments

    def _floating_nodes(self) -> set[Expr]:
        calls = [n for n in self.flows.nodes if operator_of(n) and not self.is_constant(n)]
        layers = [call for call in calls if call_of(call, *PRODUCTS)]
        parts = {part for call in calls for part in self._normalizing_parts(call)}
        floating = {call for call in calls if call not in parts and self._needs_floats(call)}
        # Features that are computed in floats, and counters of loops, need more than 16 bits.
        conditions = [node.cond for node in self.flows.nodes if isinstance(node, If)]
        late = reachable(layers, self.users.__getitem__)
        floating |= reachable([*floating, *conditions], self.operands) - late
        floating = {node for node in floating if operator_of(node) and not self._is_given(node)}
        for call in calls:
            tensors = [each for each in self._float_operands(call) if not self.is_constant(each)]
            if tensors and floating.issuperset(tensors) and not call_of(call, *PRODUCTS):
                floating.add(call)
        return floating

    def _normalizing_parts(self, node: Expr) -> Iterable[Expr]:
        form = standardization(node, self.graph)
        return post_order(node, lambda n: () if n is form.data else n.children()) if form else ()

    def _float_operands(self, node: Expr) -> list[Expr]:
        return list(filter(is_float_tensor, self.operands(node)))

    def _is_given(self, node: Expr) -> bool:
        """Whether it is a conversion of the model's own."""
        call = call_of(node, qnn.QnnDequantize, qnn.QnnQuantize)
        return call is not None and conversion_grid(call, self.graph) is not None

    def _needs_floats(self, node: Expr) -> bool:
        if not (self._float_operands(node) or is_float_tensor(node)):
            return False
        if node in self.arguments or picked_operands(node) or self._is_given(node):
            return False
        if call_of(node, *_POOLS):
            return bool(operator_of(node).ceil_mode)
        return not (call_of(node, *PRODUCTS, *ARITHMETIC, *_REDUCTIONS) and is_float_tensor(node))

    def _store_all(self, result: Expr, pinned: set[Expr]) -> None:
        """Works back from the results, and from whatever else takes floats without giving any."""
        flows, pending = self.flows, list[Expr]()

        def read(node: Expr, reader: Expr) -> None:
            self.readers[node].append(reader)
            pending.append(node)

        def offer(node: Expr, reader: Expr) -> None:
            """The reader takes floats, so the tensor is only stored if integers compute it."""
            origins = (each for each in post_order(node, self.sources) if not self.sources(each))
            calls = (each for each in origins if operator_of(each) and not self.is_constant(each))
            if not self.floating.issuperset(calls):
                read(node, reader)

        for output in filter(is_float_tensor, self.outputs):
            offer(output, result)
        for node in flows.nodes:
            if node in self.floating or (operator_of(node) and not _gives_floats(node)):
                for operand in self._float_operands(node):
                    if node in self.floating or node not in self.arguments:
                        offer(operand, node)
                if node in self.arguments and self._is_used_as_such(node):
                    offer(self.arguments[node], node)
        for node in filter(is_float_tensor, [*flows.arguments, *self.state]):
            if not self.floating.issuperset(self.users[node]):
                pending.append(node)
        while pending:
            node = pending.pop()
            if node not in self.stored:
                self.stored[node], operands = self._layer_of(node, pinned)
                pending += self.sources(node)
                for operand in operands:
                    read(operand, node)

    def _is_used_as_such(self, node: Expr) -> bool:
        """Whether a comparison is more than a step of a longer function."""
        return node not in self.floating and not all(u in self.arguments for u in self.users[node])

    def _layer_of(self, node: Expr, pinned: set[Expr]) -> tuple[Expr, Sequence[Expr]]:
        """The call that does the work for a stored tensor, and the tensors that it reads."""
        if not operator_of(node) or node in self.floating or self.is_constant(node):
            return node, []

        def is_inside(part: Expr) -> bool:
            is_shared = part in pinned or len(self.users[part]) > 1 or part in self.outputs
            return bool(operator_of(part)) and not (is_shared or part in self.floating)

        inner = node
        while call_of(inner, *CLAMPS) and is_inside(inner.children()[0]):
            inner = inner.children()[0]
        if layer := self._taking_steps(inner, is_inside):
            return layer, self._read_by(layer)
        if node in self.arguments:
            return node, [self.arguments[node]]
        if self._is_given(node) or self.sources(node):
            return node, []
        # What remains are steps with constants, which become a layer of their own.
        data, varying = inner, np.zeros(())
        while (data is inner or is_inside(data)) and (step := self._step(data)) is not None:
            varying = varying + step
            if varying.size > max(varying.shape, default=1):
                break
            data = data.children()[0]
        return inner, self._float_operands(inner) if data is inner else [data]

    def _step(self, node: Expr) -> np.ndarray | None:
        """Zeros in the shape of the constant, if the node adds one or multiplies by one."""
        call = call_of(node, tensor.Add, tensor.Multiply)
        is_step = (
            call and self.is_constant(call.args[1]) and shape_of(call.args[0]) == shape_of(call)
        )
        return np.zeros(shape_of(call.args[1]), bool) if call and is_step else None

    def _taking_steps(self, node: Expr, is_inside: Callable[[Expr], bool]) -> Expr | None:
        """The layer that ends in the node, with the constant steps between them."""
        varying: np.ndarray | None = None
        is_factor = True
        while True:
            if (step := self._step(node)) is not None:
                varying = step if varying is None else varying | step
                factor = self.graph.number(node.children()[1]) or 0
                is_factor = is_factor and bool(call_of(node, tensor.Multiply)) and factor > 0
            elif varying is not None and (move := call_of(node, tensor.Transpose, *RESHAPES)):
                if (varying := before_move(varying, move)) is None:
                    return None
            else:
                break
            node = node.children()[0]
            if not is_inside(node):
                return None
        if standardization(node, self.graph):
            return node
        if node in self.arguments or not call_of(node, *_LAYERS):
            return None
        if varying is None:
            return node
        if has_weights(node):
            return node if varying.size == max(varying.shape[-1:], default=1) else None
        return node if call_of(node, nn.BatchMatmul) and is_factor and varying.size == 1 else None

    def _read_by(self, layer: Expr) -> Sequence[Expr]:
        if form := standardization(layer, self.graph):
            return [form.data]
        if stages := blends(layer, self.graph):
            return stages[0].taps.args[:1]
        return layer.children()[:1] if has_weights(layer) else layer.children()


_LAYERS = (*PRODUCTS, *ARITHMETIC, *_REDUCTIONS, *_POOLS)


def _gives_floats(node: Expr) -> bool:
    """`topk` gives positions too, and so counts as reading its operand."""
    return is_float_tensor(node) or call_of(node, tensor.Split) is not None
