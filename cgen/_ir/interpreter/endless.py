"""Tells when a run can never end.

A value *steers* if a branch may depend on it. Once a function is called within a call of itself,
with the same steering arguments, every branch goes as it did before, for ever. No run that would
end is stopped. Other endless runs, such as a count that wraps around, are left to the limits.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from cgen._ir.interpreter.values import Closure, RefValue, TensorValue, TupleValue, Value
from cgen._ir.relay.adt import Constructor, Match
from cgen._ir.relay.analysis import binders
from cgen._ir.relay.expr import Call, Expr, Function, GlobalVar, If, Let, RefRead, RefWrite, Tuple
from cgen._ir.relay.module import IRModule
from cgen._ir.relay.traversal import post_order


class Steering:
    """Which values steer a run of `entry`. It is worked out when first asked."""

    def __init__(self, module: IRModule, entry: Function) -> None:
        self._module = module
        self._entry = entry

    def __contains__(self, node: Expr) -> bool:
        return self._nodes is None or node in self._nodes

    @cached_property
    def _nodes(self) -> set[Expr] | None:
        """None, for all, if the program calls a function that only the run can name."""
        nodes = post_order(self._entry, self._reached_from)
        aliases = self._aliases(nodes)
        sources: defaultdict[Expr, list[Expr]] = defaultdict(list)
        for node in nodes:
            callee = _callee(node, aliases)
            if isinstance(callee, Function):
                sources[node].append(callee.body)
                for param, arg in zip(callee.params, node.children()[1:]):
                    sources[param].append(arg)
            elif callee is not None and not isinstance(callee, Constructor):
                return None
            elif isinstance(node, Let):
                sources[node].append(node.body)
                sources[node.var].append(node.value)
            else:
                sources[node] += node.children()
        # The first child is the condition, the matched value, or the cell that is written.
        deciding = [node.children()[0] for node in nodes if isinstance(node, If | Match | RefWrite)]
        root = Tuple(deciding)
        sources[root] = deciding
        return set(post_order(root, sources.__getitem__))

    def _reached_from(self, node: Expr) -> Sequence[Expr]:
        return (self._module[node],) if isinstance(node, GlobalVar) else node.children()

    def _aliases(self, nodes: Sequence[Expr]) -> dict[Expr, Expr]:
        """The nodes that only stand for another."""
        bindings = Counter(variable for node in nodes for variable in binders(node))
        aliases: dict[Expr, Expr] = {}
        for node in nodes:
            if isinstance(node, GlobalVar):
                aliases[node] = self._module[node]
            elif isinstance(node, Let):
                aliases[node] = node.body
                if bindings[node.var] == 1:  # Two global functions may share a variable.
                    aliases[node.var] = node.value
        return aliases


def _callee(node: Expr, aliases: Mapping[Expr, Expr]) -> Expr | None:
    if not isinstance(node, Call) or node.operator is not None:
        return None
    callee = node.op
    while callee in aliases:
        callee = aliases[callee]
    return callee


@dataclass
class _MarkedCall:
    callee: Closure
    args: Sequence[Value]
    depth: int
    # The cells, by identity, that have steered since the call began, and those that were written.
    read: set[int] = field(default_factory=set)
    written: set[int] = field(default_factory=set)


class LoopWatch:
    """Compares each call with one that has not returned, which it marks at doubling intervals."""

    def __init__(self, steering: Steering) -> None:
        self._steering = steering
        self._marked: _MarkedCall | None = None
        self._calls = 0

    def repeats(self, callee: Closure, args: Sequence[Value], depth: int) -> bool:
        """Note a call that begins at this depth of the stack. True if it can never return."""
        if self._marked and self._is_like(self._marked, callee, args):
            return True
        self._calls += 1
        if self._marked is None or self._calls.bit_count() == 1:
            self._marked = _MarkedCall(callee, args, depth)
        return False

    def note_return(self, depth: int) -> None:
        if self._marked and depth <= self._marked.depth:
            self._marked = None

    def note_read(self, step: RefRead, cell: RefValue) -> None:
        if self._marked and step in self._steering:
            self._marked.read.add(id(cell))

    def note_write(self, cell: RefValue) -> None:
        if self._marked:
            self._marked.written.add(id(cell))

    def _is_like(self, marked: _MarkedCall, callee: Closure, args: Sequence[Value]) -> bool:
        function = callee.func
        if function is not marked.callee.func or callee.frame is not marked.callee.frame:
            return False
        assert isinstance(function, Function)
        for param, earlier, now in zip(function.params, marked.args, args):
            if param in self._steering and not _is_same(earlier, now):
                return False
        return marked.read.isdisjoint(marked.written)


def _is_same(first: Value, second: Value) -> bool:
    """Only tensors and tuples of them are compared by content, so that it takes little time."""
    if isinstance(first, TupleValue) and isinstance(second, TupleValue):
        return len(first) == len(second) and all(map(_is_same_tensor, first, second))
    return _is_same_tensor(first, second)


def _is_same_tensor(first: Value, second: Value) -> bool:
    if first is second or not (isinstance(first, TensorValue) and isinstance(second, TensorValue)):
        return first is second
    ours, theirs = first.array, second.array
    return ours.tobytes() == theirs.tobytes() and ours.shape == theirs.shape
