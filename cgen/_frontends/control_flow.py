"""Branches and loops for the importers. A loop is a tail-recursive global function of the graph."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from cgen._frontends.graph import GraphBuilder, dtype_of, shape_of
from cgen._ir.ops.checks import require
from cgen._ir.ops.shapes import shape_text
from cgen._ir.relay.adt import Match
from cgen._ir.relay.expr import Call, Constant, Expr, Function, GlobalVar, If, Op, Tuple, Var
from cgen._ir.relay.traversal import post_order, with_children
from cgen._ir.relay.types import TensorType

# From a step's number and the state before it, to the state after it and the step's results.
Step = Callable[[Expr, Sequence[Expr]], tuple[Sequence[Expr], Sequence[Expr]]]


def branch(
    graph: GraphBuilder, condition: Expr, then: Sequence[Expr], other: Sequence[Expr]
) -> list[Expr]:
    """The values of `then` or of `other`. Only the chosen ones are computed."""
    _require_same_types(then, other, "the two branches")
    choice = If(_scalar_condition(graph, condition), Tuple(then), Tuple(other), graph.span)
    choice.known_type = choice.true_branch.checked_type
    return graph.fields(choice)


def guarded(graph: GraphBuilder, condition: Expr, values: Sequence[Expr]) -> list[Expr]:
    """The values if the condition holds. Otherwise the run ends with an error."""
    unfit = Match(Tuple(()), (), complete=False, span=graph.span)
    choice = If(_scalar_condition(graph, condition), Tuple(values), unfit, graph.span)
    choice.known_type = unfit.known_type = choice.true_branch.checked_type
    return graph.fields(choice)


def loop(
    graph: GraphBuilder,
    variables: Sequence[Var],
    initial: Sequence[Expr],
    condition: Expr,
    updated: Sequence[Expr],
) -> list[Expr]:
    """While `condition` holds, `variables` become `updated`. Gives their last values.

    The condition and the updated values must use no other variables.
    """
    _require_same_types(initial, updated, "a loop's values before and after a step")
    changing = [variable for variable, new in zip(variables, updated) if new is not variable]
    name = GlobalVar(f"loop{len(graph.functions)}")
    result = Tuple(changing)
    again = Call(name, updated, span=graph.span)
    body = If(_scalar_condition(graph, condition), again, result, graph.span)
    graph.functions[name] = Function(variables, body, result.checked_type)
    start = Call(name, initial, span=graph.span)
    start.known_type = result.checked_type
    final = dict(zip(changing, graph.fields(start)))
    return [final.get(variable, value) for variable, value in zip(variables, initial)]


def capturing_loop(
    graph: GraphBuilder,
    variables: Sequence[Var],
    initial: Sequence[Expr],
    condition: Expr,
    updated: Sequence[Expr],
) -> list[Expr]:
    """A `loop` that may use any value. What no step changes is computed once, before it."""
    root = Tuple([condition, *updated])
    inside: dict[Expr, Expr] = {variable: variable for variable in variables}
    captured: dict[Expr, Var] = {}

    def passed_in(node: Expr) -> Expr:
        if node in inside or graph.is_known(node) or isinstance(node, GlobalVar | Op):
            return inside.get(node, node)
        if isinstance(node, Tuple):
            return Tuple(map(passed_in, node.fields))
        return captured.setdefault(node, Var(f"outer{len(captured)}", node.checked_type))

    for node in post_order(root):
        if any(child in inside for child in node.children()):
            inside[node] = with_children(node, [passed_in(child) for child in node.children()])
    condition, *updated = map(passed_in, root.fields)
    extra = list(captured.values())
    final = loop(graph, [*variables, *extra], [*initial, *captured], condition, updated + extra)
    return final[: len(variables)]


def counted_loop(
    graph: GraphBuilder, count: int, initial: Sequence[Expr], step: Step, backwards: bool = False
) -> tuple[Sequence[Expr], list[Expr]]:
    """The last state, and each result of the steps stacked by their numbers, from 0."""
    require(0 <= count < 2**31, f"a loop of {count} steps is out of range")
    if count == 1:
        state, rows = step(Constant(np.int32(0)), initial)
        return state, [graph.reshape(row, (1, *shape_of(row))) for row in rows]
    number = Var("step", TensorType((), "int32"))
    before = [Var(f"carried{i}", value.checked_type) for i, value in enumerate(initial)]
    after, rows = step(number, before)
    empty = [graph.call("zeros", shape=(count, *shape_of(r)), dtype=dtype_of(r)) for r in rows]
    stacks = [Var(f"stacked{i}", stack.checked_type) for i, stack in enumerate(empty)]
    filled = [with_row(graph, stack, number, row) for stack, row in zip(stacks, rows) if count]
    final = capturing_loop(
        graph,
        [number, *before, *stacks],
        [Constant(np.int32(count - 1 if backwards else 0)), *initial, *empty],
        graph.call("greater", number, -1) if backwards else graph.call("less", number, count),
        [graph.call("add", number, -1 if backwards else 1), *after, *(filled or stacks)],
    )
    return final[1 : 1 + len(initial)], final[1 + len(initial) :]


def functions_used_by(graph: GraphBuilder, main: Function) -> dict[GlobalVar, Function]:
    def reached(node: Expr) -> Sequence[Expr]:
        return [graph.functions[node]] if isinstance(node, GlobalVar) else node.children()

    used = set(post_order(main, reached))
    return {name: function for name, function in graph.functions.items() if name in used}


def with_row(graph: GraphBuilder, stack: Expr, number: Expr, row: Expr) -> Expr:
    begin = graph.call("multiply", number, np.eye(len(shape_of(stack)), dtype=np.int32)[0])
    block = graph.reshape(row, (1, *shape_of(row)))
    return graph.call("tflite.dynamic_update_slice", stack, block, begin)


def _scalar_condition(graph: GraphBuilder, condition: Expr) -> Expr:
    require(dtype_of(condition) == "bool", f"the condition is {dtype_of(condition)}, not bool")
    return graph.reshape(condition, ())


def _require_same_types(first: Sequence[Expr], second: Sequence[Expr], what: str) -> None:
    require(len(first) == len(second), f"{what} differ in number")
    for one, other in zip(first, second):
        require(
            one.checked_type == other.checked_type,
            f"{what} differ in type: {_describe(one.tensor_type)}, {_describe(other.tensor_type)}",
        )


def _describe(tensor: TensorType) -> str:
    return f"{tensor.dtype} {shape_text(tensor.shape)}"
