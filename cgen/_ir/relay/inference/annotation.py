"""Runs the solver over a module, and records the types that it found."""

from __future__ import annotations

from collections.abc import Sequence

from cgen._base.collection import collection_paused
from cgen._ir.relay.analysis import free_vars
from cgen._ir.relay.expr import Call, Expr, Function, GlobalVar, Tuple, Var, error_at
from cgen._ir.relay.inference.solver import Blame, Solver, Typing
from cgen._ir.relay.inference.unifier import holes_in
from cgen._ir.relay.module import IRModule
from cgen._ir.relay.traversal import copy_node, post_order
from cgen._ir.relay.types import FuncType, TensorType, Type


@collection_paused()
def infer_types(module: IRModule) -> IRModule:
    """A copy in which every node has its type, and every variable and result its annotation.

    Constants and the variables that were fully annotated are shared with the original.
    """
    solver = Solver(module)
    typings = _solve_module(solver, module)
    typed = module.clone()
    for variable, typing in typings.items():
        variable.known_type = solver.unifier.resolve(typing.types[typing.function])
    for variable, typing in typings.items():
        typed[variable] = _typed_copy(solver, typing, module)
    return typed


def infer_in_place(expr: Expr, module: IRModule | None = None) -> Type:
    """Record the types on the expression's own nodes. It may have free variables."""
    module = module or IRModule()
    solver = Solver(module)
    _solve_module(solver, module)
    typing = solver.declare(Function((), expr))
    solver.visit(typing)
    solver.finish()
    for node in post_order(expr):
        node.known_type = _final(solver, node, typing.types[node])
    return expr.checked_type


def _solve_module(solver: Solver, module: IRModule) -> dict[GlobalVar, Typing]:
    functions = module.relay_functions()
    typings = {var: solver.declare(function, var.name_hint) for var, function in functions.items()}
    for variable in _callees_first(module):
        for free in free_vars(functions[variable]):
            raise error_at(free, f"%{free.name_hint} is not bound in @{variable.name_hint}")
        solver.visit(typings[variable])
    solver.finish()
    return typings


def _callees_first(module: IRModule) -> list[GlobalVar]:
    """A polymorphic function must have its whole type before a call makes an instance of it."""
    by_name = {variable.name_hint: variable for variable in module.relay_functions()}

    def callees(caller: Expr) -> Sequence[Expr]:
        if not isinstance(caller, GlobalVar):
            return caller.children()
        names = (n.name_hint for n in post_order(module[caller]) if isinstance(n, GlobalVar))
        return [by_name[name] for name in names if name in by_name]

    order = post_order(Tuple(by_name.values()), callees)
    return [variable for variable in order if isinstance(variable, GlobalVar)]


def _final(solver: Solver, node: Expr, type_: Type) -> Type:
    if isinstance(type_, TensorType):
        return type_
    with Blame(node):
        resolved = solver.unifier.resolve(type_)
    if holes_in(resolved):
        what = f"%{node.name_hint}" if isinstance(node, Var) else "this expression"
        raise error_at(node, f"the type of {what} cannot be inferred", "Add a type annotation.")
    return resolved


def _typed_copy(solver: Solver, typing: Typing, module: IRModule) -> Expr:
    copies: dict[Expr, Expr] = {}
    for node in post_order(typing.function):
        if isinstance(node, GlobalVar):
            copies[node] = module.get_global_var(node.name_hint)
            continue
        type_ = _final(solver, node, typing.types[node])
        copy = node
        if isinstance(node, Var) and node.type_annotation != type_:
            copy = Var(node.name_hint, type_, node.span)
            copy.position = node.position
        elif node.children() or isinstance(node, Call | Tuple):
            copy = copy_node(node, [copies[child] for child in node.children()])
        if isinstance(copy, Function) and isinstance(type_, FuncType):
            copy.ret_type = type_.ret_type
        elif isinstance(copy, Call) and copy.operator:
            # In TVM an operator has a type parameter for each argument.
            copy.type_args = tuple(arg.checked_type for arg in copy.args)
        elif isinstance(copy, Call):
            type_args = typing.type_args.get(node, ())
            copy.type_args = tuple(_final(solver, node, arg) for arg in type_args)
        copy.known_type = type_
        copies[node] = copy
    return copies[typing.function]
