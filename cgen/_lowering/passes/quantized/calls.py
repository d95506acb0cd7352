"""Follows tensors through lets, branches and calls, so that loops carry integers and not floats.

A parameter or a result that always holds dequantized values of one grid is passed as those
integers, and dequantized on the other side. That is exact.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

from cgen._ir.ops import qnn
from cgen._ir.relay.expr import Call, Expr, Function, GlobalVar, If, Let, Tuple, TupleGetItem, Var
from cgen._ir.relay.inference import infer_types
from cgen._ir.relay.module import IRModule
from cgen._ir.relay.traversal import post_order, substituted, with_children
from cgen._ir.relay.types import TensorType, TupleType, Type, walk_type
from cgen._lowering.passes.building import call_of
from cgen._lowering.passes.effects import has_references
from cgen._lowering.passes.quantized.grids import Grid, conversion_grid
from cgen._lowering.passes.quantized.picking import picked_operands
from cgen._lowering.passes.rewriting import Graph

# For each field of a tuple, or for a single tensor: its grid, or None if it stays as it is.
_Grids = tuple[Grid | None, ...]


def without_lets(module: IRModule) -> IRModule:
    """Tensors take their variables' places, unless references make the order matter."""
    result = module.clone()
    for name, function in () if has_references(module) else module.relay_functions().items():
        result[name] = _inlined(function)
    return result


def _inlined(function: Function) -> Expr:
    aliases: dict[Expr, Expr] = {}
    for let in (node for node in post_order(function) if isinstance(node, Let)):
        if all(isinstance(t, TensorType | TupleType) for t in walk_type(let.value.checked_type)):
            aliases |= {let: let.body, let.var: let.value}
    return substituted(function, aliases)


def is_float_tensor(node: Expr) -> bool:
    return isinstance(node.known_type, TensorType) and node.known_type.dtype == "float32"


class Flows:
    """Where the elements of a tensor come from, if it only passes on or picks those of others."""

    def __init__(self, module: IRModule) -> None:
        functions = module.relay_functions()
        self.nodes = post_order(Tuple(functions.values()))[:-1]
        self._fields: dict[Expr, list[Expr]] = {}
        # A function that is used as a value can be called with anything.
        operands = (n.args if isinstance(n, Call) else n.children() for n in self.nodes)
        escaping = {each.name_hint for args in operands for each in args if type(each) is GlobalVar}
        self.functions = {
            name.name_hint: function
            for name, function in functions.items()
            if name.name_hint not in {"main", *escaping} and not function.type_params
        }
        self.arguments: dict[Expr, list[Expr]] = defaultdict(list)
        for node in self.nodes:
            if callee := self.callee(node):
                for param, arg in zip(callee.params, node.children()[1:]):
                    self.arguments[param].append(arg)

    def callee(self, node: Expr) -> Function | None:
        """The function that the node calls, if all of its calls are known."""
        name = node.op if isinstance(node, Call) else None
        return self.functions.get(name.name_hint) if isinstance(name, GlobalVar) else None

    def alternatives(self, node: Expr) -> list[Expr]:
        """The expressions that give a branch or a call its value."""
        if isinstance(node, If):
            return [node.true_branch, node.false_branch]
        callee = self.callee(node)
        return [callee.body] if callee else []

    def fields(self, node: Expr) -> Sequence[Expr]:
        """The members of a tuple, as the same nodes each time; or else the node itself."""
        if not isinstance(node.known_type, TupleType):
            return [node]
        if not isinstance(node, Tuple) and node not in self._fields:
            self._fields[node] = [TupleGetItem(node, i) for i in range(len(node.known_type.fields))]
        return node.fields if isinstance(node, Tuple) else self._fields[node]

    def sources(self, node: Expr) -> Sequence[Expr]:
        """Empty for a tensor that is computed, or whose origin is not known."""
        if not isinstance(node, TupleGetItem):
            return self.arguments.get(node) or self.alternatives(node) or picked_operands(node)
        whole = node.tuple_value
        if wholes := [whole] if isinstance(whole, Tuple) else self.alternatives(whole):
            return [self.fields(each)[node.index] for each in wholes]
        return picked_operands(whole) if isinstance(whole, Call) else []


def pass_integers(module: IRModule) -> IRModule:
    """Gives a typed copy of the module."""
    flows, result = Flows(module), module.clone()
    if not any(map(flows.alternatives, flows.nodes)):
        return result
    passing = _IntegerPassing(flows)
    for name, function in module.relay_functions().items():
        result[name] = passing.function(function)
    return infer_types(result)


class _IntegerPassing:
    def __init__(self, flows: Flows) -> None:
        self._flows = flows
        self._graph = Graph()
        self._grids: dict[Expr, Grid | None] = {}
        # For each node of the function at hand, one of the same type.
        self._new: dict[Expr, Expr] = {}
        self._params: dict[Expr, Var] = {}
        # For parameters, branches and calls: the same with integers, and their grids.
        self._integers: dict[Expr, tuple[Expr, _Grids]] = {}

    def function(self, function: Function) -> Expr:
        for node in post_order(function):
            self._new[node] = self._rebuilt(node)
        if function not in self._flows.functions.values():
            return self._new[function]
        params = [self._params.get(param, param) for param in function.params]
        body = self._stored(function.body, self._grids_of(function.body))
        return Function(params, body, body.known_type, (), function.attrs, function.span)

    def _grids_of(self, node: Expr) -> _Grids:
        return tuple(map(self._grid_of, self._flows.fields(node)))

    def _grid_of(self, node: Expr) -> Grid | None:
        if node not in self._grids:
            self._grids[node] = self._common_grid(node) if is_float_tensor(node) else None
        return self._grids[node]

    def _common_grid(self, node: Expr) -> Grid | None:
        sources, graph = self._flows.sources, self._graph
        origins = [each for each in post_order(node, sources) if not sources(each)]
        stated = {each for each in origins if call_of(each, qnn.QnnDequantize)}
        grids = {conversion_grid(each, graph) for each in stated}
        if len(grids) != 1 or (grid := grids.pop()) is None:
            return None
        others = (graph.value(each) for each in origins if each not in stated)
        return grid if all(value is not None and grid.holds(value) for value in others) else None

    def _rebuilt(self, node: Expr) -> Expr:
        flows, new = self._flows, self._new
        if isinstance(node, TupleGetItem) and isinstance(whole := new[node.tuple_value], Tuple):
            return whole[node.index] if node.tuple_value in self._integers else self._copy(node)
        if node not in flows.arguments and not flows.alternatives(node):
            return self._copy(node)
        grids = self._grids_of(node)
        type_ = _stored_type(node.checked_type, grids)
        stored: Expr
        if isinstance(node, Var):
            stored = self._params[node] = Var(node.name_hint, type_) if any(grids) else node
        elif callee := flows.callee(node):
            name, *args = node.children()
            wanted = map(self._grids_of, callee.params)
            stored = Call(name, map(self._stored, args, wanted), span=node.span)
        else:
            condition, *branches = node.children()
            then, otherwise = (self._stored(branch, grids) for branch in branches)
            stored = If(new[condition], then, otherwise, node.span)
        stored.known_type = type_
        if not any(grids):
            return stored
        self._integers[node] = stored, grids
        pairs = zip(flows.fields(stored), grids)
        return _like(node, [grid.dequantized(each) if grid else each for each, grid in pairs])

    def _copy(self, node: Expr) -> Expr:
        if isinstance(node, Function) and node in self._flows.functions.values():
            return node  # Its parameters may change their types.
        return with_children(node, [self._new[child] for child in node.children()])

    def _stored(self, node: Expr, grids: _Grids) -> Expr:
        """A call whose result needs no conversion stays in tail position."""
        stored, own = self._integers.get(node, (self._new[node], (None,) * len(grids)))
        if own == grids:
            return stored
        pairs = zip(self._flows.fields(self._new[node]), grids)
        return _like(node, [grid.quantized(each) if grid else each for each, grid in pairs])


def _like(node: Expr, fields: Sequence[Expr]) -> Expr:
    return Tuple(fields) if isinstance(node.known_type, TupleType) else fields[0]


def _stored_type(type_: Type, grids: _Grids) -> Type:
    if isinstance(type_, TupleType):
        pairs = zip(type_.fields, grids)
        return TupleType(_stored_type(each, (grid,)) if grid else each for each, grid in pairs)
    grid = grids[0]
    return TensorType(type_.shape, grid.dtype) if grid and isinstance(type_, TensorType) else type_
