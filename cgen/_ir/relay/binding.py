"""Fixes what a program leaves open: the values of variables and the shapes of inputs."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from cgen._base.errors import Error
from cgen._ir.relay.analysis import bound_vars, free_vars
from cgen._ir.relay.expr import BOUND_PARAMS, Call, Constant, Expr, Function, Var
from cgen._ir.relay.inference import infer_types
from cgen._ir.relay.module import IRModule
from cgen._ir.relay.signature import without_inputs
from cgen._ir.relay.text.spelling import local_name
from cgen._ir.relay.traversal import copy_node, rewrite
from cgen._ir.relay.types import (
    AnyDim,
    TensorType,
    Type,
    has_open_dimension,
    map_dimensions,
    walk_type,
)


def bind(expr: Expr, binds: Mapping[Var, Expr]) -> Expr:
    """Replace free variables. A function loses the parameters that are replaced.

    It gains as parameters the variables that become free.
    """
    if not isinstance(expr, Function):
        return _substitute(expr, binds)
    body = _substitute(expr.body, binds)
    params = [param for param in expr.params if param not in binds]
    known = {*params, *free_vars(expr)}
    params += [variable for variable in free_vars(body) if variable not in known]
    bound = Function(params, body, expr.ret_type, expr.type_params, expr.attrs, expr.span)
    bound.position = expr.position
    if BOUND_PARAMS in expr.attrs:
        return bound.set_params({p: v for p, v in expr.get_params().items() if p not in binds})
    return bound


def _substitute(expr: Expr, binds: Mapping[Var, Expr]) -> Expr:
    for variable in bound_vars(expr):
        if variable in binds:
            raise Error(f"%{variable.name_hint} is bound within the expression itself")
    return rewrite(expr, lambda node: binds.get(node) if isinstance(node, Var) else None)


def bind_params_by_name(func: Function, params: Mapping[str, Any]) -> Function:
    """Make constants of the named parameters. As in TVM, other names are ignored."""
    named = _NamedParams(func)
    found = {name: named.find(name) for name in params}
    binds = {param: _constant(param, params[name]) for name, param in found.items() if param}
    return _with_constants(func, binds)


def bind_params(module: IRModule, params: Mapping[str, Any]) -> IRModule:
    """Make constants of parameters of `@main`. Every name must be one. The result is not typed."""
    bound = module.clone()
    bound["main"] = _with_constants(module["main"], constants_for(module["main"], params))
    return bound


def constants_for(function: Function, params: Mapping[str, Any]) -> dict[Var, Expr]:
    """For each named parameter, a constant that fits it. Every name must be one."""
    named = _NamedParams(function)
    found = {named.require(name): value for name, value in params.items()}
    return {param: _constant(param, value) for param, value in found.items()}


def _constant(param: Var, value: Any) -> Expr:
    constant = Constant(value.array if isinstance(value, Constant) else value, param.span)
    _require_fit(param, constant.tensor_type)
    return constant


def _with_constants(function: Function, binds: Mapping[Var, Expr]) -> Function:
    bound = bind(without_inputs(function, binds), binds)
    assert isinstance(bound, Function)
    return bound


class _NamedParams:
    def __init__(self, function: Function) -> None:
        self._by_name: dict[str, list[Var]] = {}
        for param in function.params:
            self._by_name.setdefault(param.name_hint, []).append(param)

    def find(self, name: str) -> Var | None:
        """Printing may have put a `v` before the name."""
        found = self._by_name.get(name) or self._by_name.get(local_name(name), [])
        if len(found) > 1:
            raise Error(f"several parameters are named {found[0].name_hint}")
        return found[0] if found else None

    def require(self, name: str) -> Var:
        if param := self.find(name):
            return param
        names = list(self._by_name)
        listed = ", ".join(names[:8]) + ", ..." * (len(names) > 8)
        raise Error(f"@main has no parameter {name!r}", remedy=f"It has {listed or 'none'}.")


def _require_fit(param: Var, given: TensorType) -> None:
    declared = param.type_annotation or given
    if not (isinstance(declared, TensorType) and declared.admits(given.shape, given.dtype)):
        raise Error(f"the parameter {param.name_hint} is a {declared}, and cannot be a {given}")


def fix_input_shapes(module: IRModule, shapes: Mapping[str, Sequence[int]]) -> IRModule:
    """The typed module in which these inputs of `@main` have these shapes.

    A symbolic dimension takes its size everywhere, in other inputs too.
    """
    main = module["main"]
    named = _NamedParams(main)
    inputs = dict(_fixed_input(named.require(name), shape) for name, shape in shapes.items())
    sizes = _symbol_sizes(inputs)

    def sized(type_: Type) -> Type:
        return map_dimensions(type_, lambda dimension: sizes.get(id(dimension), dimension))

    def reopened(type_: Type) -> Type | None:
        """What is still open is left to inference, which now knows more."""
        is_generic = any(not isinstance(t, TensorType) and not t.parts() for t in walk_type(type_))
        return None if has_open_dimension(sized(type_)) and not is_generic else sized(type_)

    for param in main.params:
        if param.type_annotation is not None:
            inputs.setdefault(param, sized(param.type_annotation))
    fixed = module.clone()
    try:
        for variable, function in module.relay_functions().items():
            fixed[variable] = _retyped(function, inputs, reopened)
        return infer_types(fixed)
    except Error:
        # Some function is used with several shapes, or with none, and so keeps its open ones.
        fixed = module.clone()
        fixed["main"] = _retyped(main, inputs, sized)
        return infer_types(fixed)


def _fixed_input(param: Var, shape: Sequence[int]) -> tuple[Var, Type]:
    fixed = TensorType(shape, getattr(param.type_annotation, "dtype", "float32"))
    _require_fit(param, fixed)
    return param, fixed


def _symbol_sizes(inputs: Mapping[Var, Type]) -> dict[int, int]:
    """The size of each symbol, by its identity: `==` on symbols builds an expression."""
    sizes: dict[int, int] = {}
    for param, fixed in inputs.items():
        assert isinstance(fixed, TensorType)
        for symbol, size in zip(getattr(param.type_annotation, "shape", ()), fixed.shape):
            is_symbol = not isinstance(symbol, int | AnyDim)
            if is_symbol and sizes.setdefault(id(symbol), size) != size:
                raise Error(f"the dimension {symbol} cannot be both {sizes[id(symbol)]} and {size}")
    return sizes


def _retyped(
    function: Function, given: Mapping[Var, Type], change: Callable[[Type], Type | None]
) -> Expr:
    """The function with the `given` types for some variables, and other annotations changed."""

    def retype(node: Expr) -> Expr | None:
        if isinstance(node, Var):
            annotation = given.get(node) or (node.type_annotation and change(node.type_annotation))
            variable = Var(node.name_hint, annotation, node.span)
            variable.position = node.position
            return variable
        if not isinstance(node, Function | Call):
            return None
        copy = copy_node(node, node.children())  # A copied call forgets its type arguments.
        if isinstance(copy, Function):
            copy.ret_type = copy.ret_type and change(copy.ret_type)
        return copy

    return rewrite(function, retype)
