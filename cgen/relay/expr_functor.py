"""Visitors and mutators of expressions."""

from cgen._ir.relay.visitors import ExprFunctor, ExprMutator, ExprVisitor

__all__ = ["ExprFunctor", "ExprMutator", "ExprVisitor"]
