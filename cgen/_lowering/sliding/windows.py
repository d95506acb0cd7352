"""Finds the sliding window of an optimized program, and makes the programs that can replace it."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

from cgen._ir.relay.expr import Call, Expr, Function, Tuple
from cgen._ir.relay.sizes import products
from cgen._ir.relay.traversal import post_order, rewrite, use_counts, with_children
from cgen._lowering.layers.program import (
    Assign,
    Layer,
    Program,
    Statement,
    Tensor,
    reads,
    statements,
)
from cgen._lowering.passes.building import dtype_of, shape_of
from cgen._lowering.sliding import keeping
from cgen._lowering.sliding.keeping import Keeping
from cgen._lowering.sliding.queues import Queue, queue_of
from cgen._lowering.sliding.rewriting import Rewriting
from cgen._lowering.sliding.rules import as_slice
from cgen._lowering.sliding.streams import Stream, find_streams


@dataclass(frozen=True)
class WindowState:
    program: Program
    # The subgraph that slides the window, and the window before and after that.
    layer: Layer
    before: Tensor
    after: Tensor
    queue: Queue

    @property
    def hop(self) -> int:
        return shape_of(self.queue.newest)[self.queue.axis]

    @cached_property
    def choices(self) -> list[Keeping]:
        """The default, and then ever smaller and slower ones."""
        return keeping.trade(self._streams, self.hop, self._other_cost)

    @cached_property
    def only_window(self) -> Keeping:
        return keeping.keeping(self._streams, self.hop, set(self._streams), self._other_cost)

    def faster_hops(self) -> dict[int, float]:
        return keeping.faster_hops(self._streams, self.hop, self._other_cost)

    def rewritten(self, choice: Keeping) -> Program:
        program, layer = self.program, self.layer
        rewriting = Rewriting(self._streams, choice, self.queue.newest)
        rows = rewriting.state
        made = {each.node: rewriting.whole(each) for each in self._streams if each.is_needed_whole}
        streams = {each.node for each in self._streams}
        whole = Tuple(self._results.values())
        for node in post_order(whole, lambda node: () if node in streams else node.children()):
            if node not in streams:
                made[node] = with_children(node, [made[each] for each in node.children()])

        state, news = (tuple(_tensor(each.before) for each in rows) for _ in range(2))
        params = {t: p for t, p in zip(layer.inputs, layer.function.params) if t is not self.before}
        params |= {tensor: each.before for tensor, each in zip(state, rows)}
        body = Tuple([*made[whole].children(), *(each.after for each in rows)])
        function = Function(params.values(), body, body.checked_type)
        sliding = Layer(layer.name, function, tuple(params), (*self._results, *news))

        def changed(statement: Statement) -> list[Statement]:
            if statement is layer:
                return [sliding, Assign(state, news)]
            if isinstance(statement, Assign):
                pairs = dict(zip(statement.destinations, statement.sources))
                pairs.pop(self.before, None)
                return [Assign(tuple(pairs), tuple(pairs.values()))]
            return [statement]

        initial = dict(zip(program.state, program.signature.initial_state))
        del initial[self.before]
        initial |= {tensor: each.initial for tensor, each in zip(state, rows)}
        block = (new for old in program.body for new in changed(old))
        return replace(
            program,
            signature=replace(program.signature, initial_state=tuple(initial.values())),
            state=tuple(initial),
            body=tuple(each for each in block if not isinstance(each, Assign) or each.sources),
        )

    @cached_property
    def _results(self) -> dict[Tensor, Expr]:
        """Those of the subgraph that are needed when the window is no longer state."""
        results = _fields(self.layer)
        if _readers(self.program, self.after) == 1:
            del results[self.after]
        return results

    @cached_property
    def _streams(self) -> list[Stream]:
        initial = self.program.signature.initial_state[self.program.state.index(self.before)]
        window = _fields(self.layer)[self.after]
        return find_streams(list(self._results.values()), window, self.queue.axis, initial)

    @cached_property
    def _other_cost(self) -> float:
        layers = (each for each in statements(self.program.body) if isinstance(each, Layer))
        nodes = {node for layer in layers for node in post_order(layer.function.body)}
        others = nodes - {each.node for each in self._streams}
        return 1 + sum(products(node) for node in others if isinstance(node, Call))


def find_window(program: Program) -> WindowState | None:
    """The last tensor of state, if it is a queue whose old value nothing else reads."""
    last = program.body[-1] if program.body else None
    if not program.state or not isinstance(last, Assign):
        return None
    before = program.state[-1]
    after = dict(zip(last.destinations, last.sources)).get(before)
    layers = (each for each in program.body if isinstance(each, Layer))
    layer = next((each for each in layers if after in each.outputs), None)
    if after is None or layer is None or before not in layer.inputs:
        return None
    if not _has_fields(layer) or not queue_of(_fields(layer)[after]):
        return None
    body = rewrite(layer.function.body, as_slice)
    old, layer = layer, replace(layer, function=Function(layer.function.params, body))
    program = replace(program, body=tuple(layer if each is old else each for each in program.body))
    queue = queue_of(_fields(layer)[after])
    if queue is None or queue.before is not layer.function.params[layer.inputs.index(before)]:
        return None
    uses, staying = use_counts(body), _fields(layer)[after].children()[0].children()[0]
    is_private = uses[queue.before] == uses[staying] == _readers(program, before) == 1
    return WindowState(program, layer, before, after, queue) if is_private else None


def with_kept_rows(program: Program) -> Program:
    """By the default choice. A program without a sliding window stays as it is."""
    window = find_window(program)
    return window.rewritten(window.choices[0]) if window else program


def _has_fields(layer: Layer) -> bool:
    body = layer.function.body
    return isinstance(body, Tuple) and len(body) == len(layer.outputs)


def _fields(layer: Layer) -> dict[Tensor, Expr]:
    return dict(zip(layer.outputs, layer.function.body.children()))


def _readers(program: Program, tensor: Tensor) -> int:
    read = [each for statement in statements(program.body) for each in reads(statement)]
    return (*read, *program.outputs).count(tensor)


def _tensor(node: Expr) -> Tensor:
    return Tensor("kept rows", shape_of(node), dtype_of(node))
