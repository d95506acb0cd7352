"""Loops, written as tail recursion."""

from collections.abc import Callable, Iterable, Sequence

from cgen._ir.relay.expr import Expr, Function, If, Let, Tuple, Var

__all__ = ["while_loop"]


def while_loop(
    cond: Callable[..., Expr], loop_vars: Sequence[Var], loop_bodies: Callable[..., Iterable[Expr]]
) -> Expr:
    """A function that takes the first values of `loop_vars` and gives a tuple of their last."""
    loop = Var("while_loop")
    state = [Var(variable.name_hint, variable.type_annotation) for variable in loop_vars]
    turn = If(cond(*state), loop(*loop_bodies(*state)), Tuple(state))
    return Let(loop, Function(state, turn), loop)
