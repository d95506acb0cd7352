"""TVM's `Executor`: turns an expression into its value, or a function into a Python callable."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from cgen._base.errors import Error
from cgen._ir.interpreter.arguments import checked_arguments, ordered_arguments
from cgen._ir.interpreter.operators import type_of
from cgen._ir.interpreter.session import Session
from cgen._ir.interpreter.values import (
    ConstructorValue,
    RefValue,
    TensorValue,
    TupleValue,
    Value,
    to_value,
)
from cgen._ir.relay.binding import bind
from cgen._ir.relay.expr import Constant, Expr, Function, GlobalVar, RefCreate, Tuple, Var
from cgen._ir.relay.inference import infer_types
from cgen._ir.relay.module import IRModule
from cgen._ir.relay.traversal import rewrite
from cgen._ir.relay.types import Type

Runner = Callable[[Sequence[Value]], Value]


class Executor:
    casts_arrays = False

    def __init__(self, mod: IRModule) -> None:
        self.mod = mod

    def prepare(self, module: IRModule, name: str) -> Runner:
        """What runs a function of a typed module on arguments that have been checked."""
        raise NotImplementedError

    def evaluate(self, expr: Expr | None = None, binds: Mapping[Var, Any] | None = None) -> Any:
        """A callable if `expr` is a function or is None, meaning `@main`; otherwise its value."""
        if expr is None or isinstance(expr, GlobalVar):
            expr = self.mod[expr or "main"]
        if binds:
            expr = bind(expr, {variable: _to_expr(value) for variable, value in binds.items()})
        is_function = isinstance(expr, Function)
        function = self._callable(expr if isinstance(expr, Function) else Function((), expr))
        return function if is_function else function()

    def _callable(self, function: Function) -> Callable[..., Value]:
        name = "main"
        while name in self.mod and self.mod[name] is not function:
            name += "_"

        @functools.cache
        def prepared(types: tuple[Type | None, ...]) -> tuple[IRModule, Runner]:
            module = self.mod.clone()
            module[name] = _annotated(function, types)
            module = infer_types(module)
            return module, self.prepare(module, name)

        def call(*args: Any, **kwargs: Any) -> Value:
            given = ordered_arguments(function, args, kwargs)
            module, run = prepared(tuple(map(_type_to_assume, function.params, given)))
            return run(checked_arguments(module, module[name], given, self.casts_arrays))

        if all(param.type_annotation for param in function.params):
            prepared((None,) * len(function.params))  # Report a wrong program at once.
        return call


class Interpreter(Executor):
    def prepare(self, module: IRModule, name: str) -> Runner:
        machine = Session(module)
        return lambda args: _detached(machine.call(name, args))


def _detached(value: Value) -> Value:
    """Changing a result must not change a constant or an argument."""
    if isinstance(value, TupleValue):
        return TupleValue(*map(_detached, value))
    return TensorValue(value.numpy()) if isinstance(value, TensorValue) else value


def _type_to_assume(param: Var, given: Any) -> Type | None:
    """A parameter without an annotation takes the type of its argument."""
    return None if param.type_annotation else type_of(to_value(given))


def _annotated(function: Function, types: Sequence[Type | None]) -> Expr:
    typed: dict[Expr, Expr] = {
        param: Var(param.name_hint, type_, param.span)
        for param, type_ in zip(function.params, types)
        if type_ is not None
    }
    return rewrite(function, typed.get) if typed else function


def _to_expr(given: Any) -> Expr:
    if isinstance(given, Expr):
        return given
    match value := to_value(given):
        case TensorValue():
            return Constant(value.array)
        case TupleValue():
            return Tuple(map(_to_expr, value.fields))
        case RefValue():
            return RefCreate(_to_expr(value.value))
        case ConstructorValue():
            return value.constructor(*map(_to_expr, value.fields))
    raise Error("a closure cannot be bound to a variable", remedy="Pass it as an argument.")
