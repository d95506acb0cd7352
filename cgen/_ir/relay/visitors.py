"""TVM's visitor classes, for passes that users write. A node is visited once.

They call methods from the root down, so that an override can choose whether to descend. A long
graph would exhaust Python's stack that way, so the descent moves to a new thread whenever it gets
deep. Only one thread runs at a time.
"""

from __future__ import annotations

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from typing import Any

from cgen._ir.relay import adt, expr
from cgen._ir.relay.expr import Expr
from cgen._ir.relay.traversal import with_children

_METHODS: dict[type[Expr], str] = {
    expr.Function: "visit_function",
    expr.Call: "visit_call",
    expr.Let: "visit_let",
    expr.Var: "visit_var",
    expr.GlobalVar: "visit_global_var",
    expr.If: "visit_if",
    expr.Tuple: "visit_tuple",
    expr.TupleGetItem: "visit_tuple_getitem",
    expr.Constant: "visit_constant",
    expr.Op: "visit_op",
    expr.RefCreate: "visit_ref_create",
    expr.RefRead: "visit_ref_read",
    expr.RefWrite: "visit_ref_write",
    adt.Constructor: "visit_constructor",
    adt.Match: "visit_match",
}
# A level takes about five frames, of the thousand that Python allows.
_LEVELS_PER_STACK = 100


def _on_new_stack(method: Callable[[Expr], Any], node: Expr) -> Any:
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(copy_context().run, method, node).result()


class ExprFunctor:
    """Dispatches on the kind of node, and remembers each result in `memo_map`."""

    _depth = 0

    def __init__(self) -> None:
        self.memo_map: dict[Expr, Any] = {}

    def visit(self, expr: Expr) -> Any:
        if expr not in self.memo_map:
            self._depth += 1
            try:
                method = getattr(self, _METHODS[type(expr)])
                has_room = self._depth % _LEVELS_PER_STACK != 0
                self.memo_map[expr] = method(expr) if has_room else _on_new_stack(method, expr)
            finally:
                self._depth -= 1
        return self.memo_map[expr]

    def visit_type(self, typ: Any) -> Any:
        return typ

    def _default(self, node: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} has no {_METHODS[type(node)]}")

    def _visit_default(self, node: Any) -> Any:
        return self._default(node)

    visit_function = visit_call = visit_let = visit_if = visit_match = _visit_default
    visit_var = visit_global_var = visit_constant = visit_op = visit_constructor = _visit_default
    visit_tuple = visit_tuple_getitem = _visit_default
    visit_ref_create = visit_ref_read = visit_ref_write = _visit_default


class ExprVisitor(ExprFunctor):
    """Visits every child, unless a method is overridden."""

    def _default(self, node: Expr) -> None:
        if isinstance(node, expr.Call):
            self.visit(node.op)
        for child in node.children():
            self.visit(child)


class ExprMutator(ExprFunctor):
    """Rebuilds a node from its visited children, unless a method is overridden."""

    def _default(self, node: Expr) -> Expr:
        if isinstance(node, expr.Call) and node.operator and self.visit(node.op) is not node.op:
            args = list(map(self.visit, node.args))
            return expr.Call(self.visit(node.op), args, node.attrs, span=node.span)
        return with_children(node, list(map(self.visit, node.children())))
