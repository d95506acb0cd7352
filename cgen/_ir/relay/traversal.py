"""Walking and rebuilding expressions. Nothing here recurses, so a graph may be of any length.

Variables that a function, a let or a pattern binds count among its children, so a rewrite that
replaces a variable replaces its binding too.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence

from cgen._ir.relay.adt import Clause, Match
from cgen._ir.relay.expr import (
    Call,
    Expr,
    Function,
    If,
    Let,
    RefCreate,
    RefRead,
    RefWrite,
    Tuple,
    TupleGetItem,
    Var,
)


def _children(node: Expr) -> Sequence[Expr]:
    return node.children()


def post_order(expr: Expr, children_of: Callable[[Expr], Sequence[Expr]] = _children) -> list[Expr]:
    """Every node once, each after its children."""
    order = []
    seen = set()
    entered: list[Expr] = []
    # None marks the end of the children of the node last entered.
    pending: list[Expr | None] = [expr]
    while pending:
        node = pending.pop()
        if node is None:
            order.append(entered.pop())
        elif node not in seen:
            seen.add(node)
            entered.append(node)
            pending.append(None)
            pending.extend(reversed(children_of(node)))
    return order


def use_counts(expr: Expr) -> Counter[Expr]:
    """How often each node occurs as a child."""
    return Counter(child for node in post_order(expr) for child in node.children())


def users_of(expr: Expr) -> dict[Expr, list[Expr]]:
    """The nodes that have each node as a child, once for each time."""
    users: dict[Expr, list[Expr]] = defaultdict(list)
    for node in post_order(expr):
        for child in node.children():
            users[child].append(node)
    return users


def rewrite(expr: Expr, rule: Callable[[Expr], Expr | None]) -> Expr:
    """Rebuild from the leaves up, keeping what is shared shared.

    `rule` sees each node once, with its children already rewritten, and returns its replacement,
    or None to keep it.
    """
    replaced: dict[Expr, Expr] = {}
    for node in post_order(expr):
        rebuilt = with_children(node, [replaced[child] for child in node.children()])
        replaced[node] = rule(rebuilt) or rebuilt
    return replaced[expr]


def substituted(expr: Expr, replacements: Mapping[Expr, Expr]) -> Expr:
    """Replacements hold within each other too, so none may contain the node that it replaces."""

    def sources(node: Expr) -> Sequence[Expr]:
        return [replacements[node]] if node in replacements else node.children()

    made: dict[Expr, Expr] = {}
    for node in post_order(expr, sources):
        parts = [made[each] for each in sources(node)]
        if node in replacements:
            made[node] = parts[0]
        elif isinstance(node, TupleGetItem) and _holds_variables(parts[0]):
            made[node] = parts[0].children()[node.index]
        else:
            made[node] = with_children(node, parts)
    return made[expr]


def _holds_variables(node: Expr) -> bool:
    return isinstance(node, Tuple) and all(isinstance(field, Var) for field in node.fields)


def with_children(node: Expr, children: Sequence[Expr]) -> Expr:
    """The node over other children, or itself if they are the same.

    It keeps its span and position, and its type too if the children's types are unchanged.
    """
    pairs = list(zip(node.children(), children, strict=True))
    if all(old is new for old, new in pairs):
        return node
    copy = copy_node(node, children)
    if all(old.known_type == new.known_type for old, new in pairs):
        copy.known_type = node.known_type
        if isinstance(copy, Call) and isinstance(node, Call):
            copy.type_args = node.type_args
    return copy


def copy_node(node: Expr, children: Sequence[Expr]) -> Expr:
    """A new node like `node`, which is not a leaf, with its span and position but not its type."""
    copy = _construct(node, children)
    copy.span, copy.position = node.span, node.position
    return copy


def _construct(node: Expr, children: Sequence[Expr]) -> Expr:
    match node:
        case Call(operator=None):
            return Call(children[0], children[1:])
        case Call():
            return Call(node.op, children, node.operator)
        case Tuple():
            return Tuple(children)
        case TupleGetItem():
            return TupleGetItem(children[0], node.index)
        case Function():
            params = map(_variable, children[:-1])
            return Function(params, children[-1], node.ret_type, node.type_params, node.attrs)
        case Let():
            return Let(_variable(children[0]), children[1], children[2])
        case If():
            return If(children[0], children[1], children[2])
        case RefCreate() | RefRead():
            return type(node)(children[0])
        case RefWrite():
            return RefWrite(children[0], children[1])
        case Match():
            return _construct_match(node, iter(children))
    raise AssertionError(f"a {type(node).__name__} has no children")


def _construct_match(node: Match, children: Iterator[Expr]) -> Match:
    data = next(children)
    variables = map(_variable, children)
    clauses = [Clause(clause.lhs.rebound(variables), next(children)) for clause in node.clauses]
    return Match(data, clauses, node.complete)


def _variable(node: Expr) -> Var:
    assert isinstance(node, Var), "a bound variable can only be replaced by a variable"
    return node
