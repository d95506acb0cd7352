"""Which variables an expression binds and which it leaves free, in order of first appearance."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from cgen._ir.relay.adt import Match
from cgen._ir.relay.expr import Call, Expr, Function, Let, Var
from cgen._ir.relay.traversal import post_order
from cgen._ir.relay.types import FuncType, Type, TypeVar, walk_type


def binders(node: Expr) -> Sequence[Var]:
    """The variables that this very node binds."""
    match node:
        case Function():
            return node.params
        case Let():
            return (node.var,)
        case Match():
            return [variable for clause in node.clauses for variable in clause.lhs.variables()]
    return ()


def all_vars(expr: Expr) -> list[Var]:
    return [node for node in post_order(expr) if isinstance(node, Var)]


def bound_vars(expr: Expr) -> list[Var]:
    bound = {variable for node in post_order(expr) for variable in binders(node)}
    return [variable for variable in all_vars(expr) if variable in bound]


def free_vars(expr: Expr) -> list[Var]:
    nodes = post_order(expr)
    bound = {variable for node in nodes for variable in binders(node)}
    return [node for node in nodes if isinstance(node, Var) and node not in bound]


def _types(root: Expr | Type) -> Iterator[Type]:
    """Every type that is written in `root`, with all its parts."""
    written: list[Type | None] = [root] if isinstance(root, Type) else []
    for node in post_order(root) if isinstance(root, Expr) else ():
        match node:
            case Var():
                written.append(node.type_annotation)
            case Call():
                written += node.type_args
            case Function():
                written += [*node.type_params, node.ret_type]
    for type_ in filter(None, written):
        for part in walk_type(type_):
            yield from part.type_params if isinstance(part, FuncType) else (part,)


def all_type_vars(expr: Expr | Type, mod: object = None) -> list[TypeVar]:
    return list(dict.fromkeys(type_ for type_ in _types(expr) if isinstance(type_, TypeVar)))


def bound_type_vars(expr: Expr | Type, mod: object = None) -> list[TypeVar]:
    nodes = post_order(expr) if isinstance(expr, Expr) else []
    written = [node.type_annotation for node in nodes if isinstance(node, Var)]
    written += [node.ret_type for node in nodes if isinstance(node, Function)]
    roots = [expr] if isinstance(expr, Type) else filter(None, written)
    owners = [*nodes, *(part for root in roots for part in walk_type(root))]
    bound = {
        p for owner in owners if isinstance(owner, Function | FuncType) for p in owner.type_params
    }
    return [variable for variable in all_type_vars(expr) if variable in bound]


def free_type_vars(expr: Expr | Type, mod: object = None) -> list[TypeVar]:
    bound = set(bound_type_vars(expr))
    return [variable for variable in all_type_vars(expr) if variable not in bound]
