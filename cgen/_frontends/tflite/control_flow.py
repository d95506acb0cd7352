"""IF, WHILE and resource variables."""

from __future__ import annotations

from cgen._base.errors import Error
from cgen._frontends.control_flow import branch, loop
from cgen._frontends.graph import dtype_of, shape_of
from cgen._frontends.tflite.layer import TfliteLayer, Value, as_tensor, converts
from cgen._frontends.tflite.lists import EmptyList
from cgen._frontends.tflite.model import DAMAGED, Subgraph
from cgen._frontends.tflite.scope import SubgraphScope, Variable, reset_value
from cgen._ir.ops.checks import require
from cgen._ir.relay.expr import Constant, Expr, Var


@converts("IF", dtypes=None)
def _if(layer: TfliteLayer) -> list[Expr]:
    outer, condition, arguments = layer.scope, layer.input(0), layer.values()[1:]
    scopes = [outer.child(is_function=False) for _ in range(2)]
    subgraphs = [outer.subgraph(layer.option(f"{side}SubgraphIndex")) for side in ("Then", "Else")]
    results = [scope.run(subgraph, arguments) for scope, subgraph in zip(scopes, subgraphs)]
    written = [variable for variable in outer.state if any(_writes(s, variable) for s in scopes)]
    then, other = (
        [*(scope.state.get(v, outer.state[v]) for v in written), *map(as_tensor, values)]
        for scope, values in zip(scopes, results)
    )
    chosen = branch(layer.graph, condition, then, other)
    outer.state.update(zip(written, chosen))
    return chosen[len(written) :]


def _writes(scope: SubgraphScope, variable: Variable) -> bool:
    return scope.state.get(variable) is not scope.entry_state.get(variable)


@converts("WHILE", dtypes=None)
def _while(layer: TfliteLayer) -> list[Value]:
    outer, initial = layer.scope, layer.values()
    test, body = (outer.subgraph(layer.option(f"{part}SubgraphIndex")) for part in ("Cond", "Body"))
    require(len(body.inputs) == len(body.outputs) == len(initial), "its body does not fit", DAMAGED)
    if any(isinstance(value, EmptyList) for value in initial):
        initial = _with_typed_lists(layer, body, initial)
    # Constants and handles that the body only passes on need not be carried.
    carried = {
        index: Var(f"carried{index}", as_tensor(value).checked_type)
        for index, value in enumerate(initial)
        if body.outputs[index] is not body.inputs[index]
        or not isinstance(value, Constant | Variable)
    }
    arguments = [carried.get(index, value) for index, value in enumerate(initial)]
    scope = outer.child(is_function=True)
    condition = scope.run(test, arguments)
    require(len(condition) == 1, "its condition has more than one output", DAMAGED)
    require(not any(_writes(scope, v) for v in scope.state), "its condition assigns a variable")
    updated = scope.run(body, arguments)

    state = {v: entry for v, entry in scope.entry_state.items() if isinstance(entry, Var)}
    final = loop(
        layer.graph,
        [*carried.values(), *state.values()],
        [*(as_tensor(initial[index]) for index in carried), *(outer.state[v] for v in state)],
        as_tensor(condition[0]),
        [*(as_tensor(updated[index]) for index in carried), *(scope.state[v] for v in state)],
    )
    outer.state.update(zip(state, final[len(carried) :]))
    results = dict(zip(carried, final))
    return [results.get(index, value) for index, value in enumerate(initial)]


def _with_typed_lists(layer: TfliteLayer, body: Subgraph, initial: list[Value]) -> list[Value]:
    """A trial of the body tells what it stores in the lists that are still empty."""
    trial = layer.scope.child(is_function=False).run(body, initial)
    return [
        layer.call("zeros", shape=shape_of(after), dtype=dtype_of(after))
        if isinstance(before, EmptyList) and isinstance(after, Expr)
        else before
        for before, after in zip(initial, trial)
    ]


@converts("CALL_ONCE", dtypes=None)
def _call_once(layer: TfliteLayer) -> list[Value]:
    """The subgraph runs now, and what it assigns is the state after a reset."""
    root = layer.scope.root
    once = SubgraphScope(root.model, root.graph.evaluating(), parent=None, is_function=False)
    # Its depth and work count as the caller's, which ends a subgraph that calls itself.
    once.depth = layer.scope.child(is_function=False).depth
    once.run(root.subgraph(layer.option("InitSubgraphIndex")), [])
    for variable, value in once.state.items():
        require(variable not in root.state, f"{variable.name!r} is used before it is initialized")
        if not isinstance(value, Constant):
            raise Error(f"the initial value of {variable.name!r} is not a constant")
        root.initial_state[variable] = value.array
    return []


@converts("VAR_HANDLE", dtypes=None)
def _var_handle(layer: TfliteLayer) -> Variable:
    container, name = (layer.option(key) or b"" for key in ("Container", "SharedName"))
    return Variable(name.decode(errors="replace") or "variable", (container, name))


@converts("READ_VARIABLE", dtypes=None)
def _read_variable(layer: TfliteLayer) -> Expr:
    return layer.scope.read(_handle(layer), lambda: reset_value(layer.output))


@converts("ASSIGN_VARIABLE", dtypes=None)
def _assign_variable(layer: TfliteLayer) -> list[Value]:
    value = layer.input(1)
    layer.scope.write(_handle(layer), value, lambda: reset_value(layer.tensor(1), shape_of(value)))
    return []


def _handle(layer: TfliteLayer) -> Variable:
    handle = layer.value(0)
    if not isinstance(handle, Variable):
        raise Error("its first input is not a resource variable", remedy=DAMAGED)
    return handle
