"""Walking and rewriting. An expression is walked without recursion, each shared node once."""

from __future__ import annotations

import operator
from collections.abc import Callable, Container, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TypeVar

from cgen._base.errors import Error
from cgen._ir.loops.datatypes import HANDLE
from cgen._ir.loops.expr import And, Operand, PrimExpr, Var, as_expr
from cgen._ir.loops.nodes import Access, Address, Select
from cgen._ir.loops.stmt import BufferStore, Stmt

Node = TypeVar("Node", bound=Hashable)
Children = Callable[[PrimExpr], Sequence[PrimExpr]]
Rule = Callable[[PrimExpr], PrimExpr]

operands_of: Children = operator.attrgetter("operands")


@contextmanager
def refusing_deep_nests() -> Iterator[None]:
    """Statements are rewritten by recursion, and each binding holds all that follows it."""
    try:
        yield
    except RecursionError:
        remedy = "Use a loop or a buffer in place of a long run of let, allocate or if."
        raise Error("statements are nested too deep", remedy=remedy) from None


def ordered(
    roots: Iterable[Node], children: Callable[[Node], Sequence[Node]], known: Container[Node] = ()
) -> list[Node]:
    """The nodes of a DAG, children first, stopping at those in `known`."""
    order: list[Node] = []
    seen: set[Node] = set()
    stack = [(root, False) for root in roots][::-1]
    while stack:
        node, expanded = stack.pop()
        if expanded:
            order.append(node)
        elif node not in seen and node not in known:
            seen.add(node)
            stack.append((node, True))
            for child in children(node)[::-1]:
                stack.append((child, False))
    return order


def nodes(*roots: PrimExpr) -> list[PrimExpr]:
    return ordered(roots, operands_of)


def statements(root: Stmt) -> Iterator[Stmt]:
    """Every statement, in the order of the text."""
    stack = [root]
    while stack:
        statement = stack.pop()
        yield statement
        stack.extend(reversed(statement.bodies))


def expressions(root: Stmt) -> list[PrimExpr]:
    return [expr for statement in statements(root) for expr in statement.expressions]


def nodes_in(root: Stmt) -> list[PrimExpr]:
    return nodes(*expressions(root))


def variables(*roots: PrimExpr) -> list[Var]:
    return [node for node in nodes(*roots) if isinstance(node, Var)]


def code_size(root: Stmt) -> int:
    """A measure of how much code a statement becomes: its statements and their operators."""
    return sum(
        1 + sum(bool(node.operands) for node in nodes(*statement.expressions))
        for statement in statements(root)
    )


def mentioned(root: Stmt) -> set[Var]:
    """The variables that a statement uses, the pointers behind its buffers among them."""
    inside = nodes_in(root)
    used = {node for node in inside if isinstance(node, Var)}
    used.update(node.buffer.data for node in inside if isinstance(node, Access))
    return used | {each.buffer.data for each in statements(root) if isinstance(each, BufferStore)}


def passed_pointers(root: Stmt) -> set[Var]:
    """The pointers that are used as values, so that a C function may get them."""
    inside = nodes_in(root)
    bare = {node for node in inside if isinstance(node, Var) and node.dtype == HANDLE}
    return bare | {node.buffer.data for node in inside if isinstance(node, Address)}


def written(root: Stmt) -> set[Var]:
    """The pointers whose memory may change."""
    stored = {each.buffer.data for each in statements(root) if isinstance(each, BufferStore)}
    return stored | passed_pointers(root)


def conjuncts(conditions: Iterable[PrimExpr]) -> list[PrimExpr]:
    """The conditions, taken apart at every `and`."""
    parts = ordered(conditions, lambda each: each.operands if isinstance(each, And) else ())
    return [part for part in parts if not isinstance(part, And)]


def with_operands(node: PrimExpr, operands: Sequence[PrimExpr]) -> PrimExpr:
    return node if all(map(operator.is_, operands, node.operands)) else node.remade(operands)


def rewrite(
    root: PrimExpr, rule: Rule | None = None, done: dict[PrimExpr, PrimExpr] | None = None
) -> PrimExpr:
    """Apply `rule` from the leaves up. `done` holds replacements, and gains the new ones."""
    done = {} if done is None else done
    if root in done:
        return done[root]
    for node in ordered([root], operands_of, done):
        remade = with_operands(node, [done[operand] for operand in node.operands])
        done[node] = remade if rule is None else rule(remade)
    return done[root]


def map_expressions(root: Stmt, rule: Rule) -> Stmt:
    """Apply `rule` to each whole expression."""
    mapped = [rule(expr) for expr in root.expressions]
    return root.remade(mapped, [map_expressions(body, rule) for body in root.bodies])


def map_bodies(root: Stmt, rule: Callable[[Stmt], Stmt]) -> Stmt:
    return root.remade(root.expressions, list(map(rule, root.bodies))) if root.bodies else root


def substitute(root: PrimExpr, values: Mapping[Var, Operand]) -> PrimExpr:
    return rewrite(root, done={var: as_expr(value) for var, value in values.items()})


def substitute_in(root: Stmt, values: Mapping[Var, Operand]) -> Stmt:
    done: dict[PrimExpr, PrimExpr] = {var: as_expr(value) for var, value in values.items()}
    return map_expressions(root, lambda expr: rewrite(expr, done=done))


def due_nodes(
    roots: Sequence[PrimExpr],
    known: Container[PrimExpr] = (),
    harmless: Callable[[PrimExpr], bool] = lambda _: False,
) -> list[PrimExpr]:
    """The nodes that may be evaluated before any `Select` has chosen, children first.

    These are the nodes that every path needs. So are those that several paths share, if they
    and all that they depend on are `harmless`: evaluating them in each path could explode.
    """
    order = ordered(roots, operands_of, known)
    if not any(isinstance(node, Select) for node in order):
        return order
    # Sets of nodes are bit masks over their positions.
    reached: dict[PrimExpr, int] = {}
    due: dict[PrimExpr, int] = {}
    risky = 0

    def gather(operands: Sequence[PrimExpr], chooses: bool) -> tuple[int, int]:
        needs = [due.get(operand, 0) for operand in operands]
        below = certain = 0
        for operand in operands:
            certain |= below & reached.get(operand, 0) & ~risky
            below |= reached.get(operand, 0)
        for mask in [needs[0], needs[1] & needs[2]] if chooses else needs:
            certain |= mask
        return below, certain

    for position, node in enumerate(order):
        below, certain = gather(node.operands, isinstance(node, Select))
        if below & risky or not harmless(node):
            risky |= 1 << position
        reached[node], due[node] = below | 1 << position, certain | 1 << position
    _, certain = gather(roots, chooses=False)
    return [node for position, node in enumerate(order) if certain >> position & 1]


class Interner:
    """Makes equal expressions one object."""

    def __init__(self) -> None:
        self._nodes: dict[tuple[object, ...], PrimExpr] = {}
        self._known: dict[PrimExpr, PrimExpr] = {}
        self._ranks: dict[PrimExpr, int] = {}

    def __call__(self, root: PrimExpr) -> PrimExpr:
        if root in self._known:
            return self._known[root]
        if all(self._known.get(operand) is operand for operand in root.operands):
            self._known[root] = self._shared(root)
        return rewrite(root, self._shared, self._known)

    def rank(self, node: PrimExpr) -> int:
        """Orders interned nodes by when they were first seen."""
        return self._ranks[node]

    def _shared(self, node: PrimExpr) -> PrimExpr:
        key = (type(node).__name__, node.dtype, node.label(), *map(id, node.operands))
        shared = self._nodes.setdefault(key, node)
        self._known[shared] = shared
        self._ranks.setdefault(shared, len(self._ranks))
        return shared
