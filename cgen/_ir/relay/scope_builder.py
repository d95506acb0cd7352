"""Builds nested lets and branches from Python statements."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from cgen._ir.relay.expr import Expr, If, Let, Var
from cgen._ir.relay.types import IncompleteType, Type


@dataclass
class _Scope:
    bindings: list[tuple[Var, Expr]] = field(default_factory=list)
    result: Expr | None = None
    # The condition and the first branch of an `if` that awaits its `else`.
    open_if: tuple[Expr, Expr] | None = None

    def close(self) -> Expr:
        if self.result is None:
            raise RuntimeError(
                "if_scope needs an else_scope" if self.open_if else "ret is not called"
            )
        body = self.result
        for variable, value in reversed(self.bindings):
            body = Let(variable, value, body)
        return body


class ScopeBuilder:
    def __init__(self) -> None:
        self._scopes = [_Scope()]

    def let(self, var: str | Var | tuple[str, Type], value: Expr) -> Var:
        """Bind a variable, given as itself, by its name, or by its name and type."""
        if not isinstance(var, Var):
            var = Var(var) if isinstance(var, str) else Var(*var)
        self._scopes[-1].bindings.append((var, value))
        return var

    @contextmanager
    def if_scope(self, cond: Expr) -> Iterator[None]:
        self._require_no_result()
        self._scopes.append(_Scope())
        yield
        branch = self._scopes.pop().close()
        self._scopes[-1].open_if = (cond, branch)

    @contextmanager
    def else_scope(self) -> Iterator[None]:
        outer = self._scopes[-1]
        if outer.open_if is None:
            raise RuntimeError("else_scope must follow an if_scope")
        self._scopes.append(_Scope())
        yield
        outer.result = If(*outer.open_if, self._scopes.pop().close())
        outer.open_if = None

    def type_of(self, expr: Expr) -> Type | None:
        """The expression's type, as something that inference fills in."""
        if isinstance(expr, Var):
            return expr.type_annotation
        return self.let(("unify", IncompleteType()), expr).type_annotation

    def ret(self, value: Expr) -> None:
        self._require_no_result()
        self._scopes[-1].result = value

    def get(self) -> Expr:
        if len(self._scopes) != 1:
            raise RuntimeError("get can only be called in the outermost scope")
        return self._scopes[0].close()

    def _require_no_result(self) -> None:
        if self._scopes[-1].result or self._scopes[-1].open_if:
            raise RuntimeError("this scope already has its result")
