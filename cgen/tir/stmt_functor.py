"""Visit and rewrite statements and expressions."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from cgen._ir.loops import visit
from cgen._ir.loops.expr import Operand, PrimExpr, Var, as_expr
from cgen._ir.loops.stmt import Stmt

__all__ = ["post_order_visit", "substitute"]


def substitute(node: Stmt | Operand, vmap: Mapping[Var, Operand]) -> Any:
    if isinstance(node, Stmt):
        return visit.substitute_in(node, vmap)
    return visit.substitute(as_expr(node), vmap)


def post_order_visit(stmt: Stmt | PrimExpr, fvisit: Callable[[Any], object]) -> None:
    """Call `fvisit` once on every statement and expression, each after its parts."""

    def parts(node: Stmt | PrimExpr) -> tuple[Stmt | PrimExpr, ...]:
        return (*node.expressions, *node.bodies) if isinstance(node, Stmt) else node.operands

    for node in visit.ordered([stmt], parts):
        fvisit(node)
