"""Applies small rules to a typed expression, from the leaves up, until none has more to do.

A rule sees a node whose operands are final, and returns a replacement of the same type, or None.
The new nodes of a replacement meet the rules in turn, so no rule may undo another. Each node is
visited once, and the bodies of primitive functions are left alone.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from cgen._base.errors import Error
from cgen._ir.ops import tensor
from cgen._ir.relay.expr import (
    Call,
    Constant,
    Expr,
    Function,
    Let,
    RefWrite,
    TupleGetItem,
    error_at,
)
from cgen._ir.relay.traversal import post_order, with_children
from cgen._ir.relay.types import TensorType, TupleType, Type
from cgen._lowering.passes.building import RESHAPES, call_of, operator_of
from cgen._lowering.passes.evaluation import KnownValues

# Takes the node, its operator if it has one, and the graph.
Rewrite = Callable[[Any, Any, "Graph"], Expr | None]


@dataclass(frozen=True)
class Rule:
    rewrite: Rewrite
    # Classes of operators, or of nodes that are not calls.
    kinds: tuple[type, ...]
    # Also takes calls with open dimensions or without elements.
    any_shape: bool = False


def rule(*kinds: type, any_shape: bool = False) -> Callable[[Rewrite], Rule]:
    return lambda rewrite: Rule(rewrite, kinds, any_shape)


class Graph(KnownValues):
    """What a rule may ask about the graph around its node."""

    def __init__(self) -> None:
        super().__init__()
        self.uses: Counter[Expr] = Counter()
        # Nodes whose evaluation may write a reference, so that it cannot be dropped.
        self.effectful: set[Expr] = set()
        # The longest path from an input to each node. Transposes and reshapes do not count.
        self.depth: Counter[Expr] = Counter()

    def private(self, node: Expr, *kinds: Any) -> Call | None:
        """The node, if it calls one of these operators and has a single user."""
        return call_of(node, *kinds) if self.uses[node] == 1 else None

    def number(self, node: Expr) -> Any:
        """The Python number that all elements of a constant equal, or None."""
        array = self.value(node)
        is_uniform = array is not None and array.size and (array == array.flat[0]).all()
        return array.flat[0].item() if is_uniform else None


def apply_rules(expr: Expr, rules: Sequence[Rule], through_lets: bool = False) -> Expr:
    """Earlier rules come first. `through_lets` puts a constant in place of its let's variable."""
    return _Rewriter(rules, through_lets).run(expr)


def is_primitive(node: Expr) -> bool:
    return isinstance(node, Function) and bool(node.attrs.get("Primitive"))


def _children(node: Expr) -> Sequence[Expr]:
    return () if is_primitive(node) else node.children()


def _kind(node: Expr) -> type:
    return type(operator_of(node) or node)


def _has_plain_shapes(node: Expr) -> bool:
    # A tuple may have thousands of fields, each taken by one such node.
    operands = () if isinstance(node, TupleGetItem) else node.children()
    return all(_is_plain(part.checked_type) for part in (node, *operands))


def _is_plain(type_: Type) -> bool:
    if isinstance(type_, TensorType):
        return all(isinstance(size, int) and size > 0 for size in type_.shape)
    return isinstance(type_, TupleType) and all(map(_is_plain, type_.fields))


class _Rewriter:
    def __init__(self, rules: Sequence[Rule], through_lets: bool) -> None:
        self._rules = rules
        self._through_lets = through_lets
        self._rules_by_kind: dict[type, list[Rule]] = {}
        self._graph = Graph()
        self._final: dict[Expr, Expr] = {}
        # Nodes that wait for their replacement to become final.
        self._replaced: dict[Expr, Expr] = {}

    def run(self, root: Expr) -> Expr:
        nodes = post_order(root, _children)
        if not any(map(self._rules_for, nodes)) and not self._through_lets:
            return root
        self._graph.uses.update(child for node in nodes for child in _children(node))
        self._graph.uses[root] += 1
        stack = [root]
        while stack:
            if stack[-1] in self._final:
                stack.pop()
            else:
                stack.extend(reversed(self._advance(stack[-1])))
        return self._final[root]

    def _advance(self, node: Expr) -> Sequence[Expr]:
        """Make the node final, or else give the nodes that must become so first."""
        final = self._final
        if node in self._replaced:
            final[node] = final[self._replaced[node]]
            return ()
        if self._through_lets and isinstance(node, Let):
            if node.value not in final:
                return (node.value,)
            if isinstance(final[node.value], Constant):
                final[node.var], self._replaced[node] = final[node.value], node.body
                return (node.body,)
        children = _children(node)
        if waiting := [child for child in children if child not in final]:
            return waiting
        rebuilt = with_children(node, [final[child] for child in children]) if children else node
        self._graph.uses[rebuilt] = self._graph.uses[node]
        self._describe(rebuilt)
        try:
            replacement = self._rewritten(rebuilt)
        except Error as error:
            raise error_at(node, error.cause, error.remedy) from None
        if replacement is None:
            final[node] = final[rebuilt] = rebuilt
            return ()
        self._retain(replacement, rebuilt)
        self._release(rebuilt)
        self._replaced[node] = replacement
        return (replacement,)

    def _rules_for(self, node: Expr) -> list[Rule]:
        kind = _kind(node)
        if kind not in self._rules_by_kind:
            self._rules_by_kind[kind] = [r for r in self._rules if issubclass(kind, r.kinds)]
        return self._rules_by_kind[kind]

    def _rewritten(self, node: Expr) -> Expr | None:
        rules = self._rules_for(node)
        is_plain = bool(rules) and _has_plain_shapes(node)
        for each in rules:
            applies = is_plain or each.any_shape
            if applies and (result := each.rewrite(node, operator_of(node), self._graph)):
                assert not is_plain or result.known_type == node.known_type, each.rewrite
                return result
        return None

    def _describe(self, node: Expr) -> None:
        depth, effectful = self._graph.depth, self._graph.effectful
        is_view = call_of(node, tensor.Transpose, tensor.LayoutTransform, *RESHAPES) is not None
        depth[node] = max((depth[child] for child in _children(node)), default=0) + (not is_view)
        calls_function = _kind(node) is Call and not is_primitive(node.children()[0])
        if calls_function or isinstance(node, RefWrite) or effectful.intersection(_children(node)):
            effectful.add(node)

    def _retain(self, replacement: Expr, old: Expr) -> None:
        """Give the replacement the users of `old`, and its new calls the name and position."""
        uses = self._graph.uses
        stack = [(replacement, uses[old])]
        while stack:
            node, count = stack.pop()
            if node not in uses and isinstance(node, Call):
                node.span, node.position = node.span or old.span, node.position or old.position
            if not uses[node]:
                stack.extend((child, 1) for child in _children(node))
            uses[node] += count

    def _release(self, old: Expr) -> None:
        uses = self._graph.uses
        uses[old] = 0
        stack = list(_children(old))
        while stack:
            node = stack.pop()
            uses[node] -= 1
            if not uses[node]:
                stack.extend(_children(node))
