"""Modules, where TVM defines them."""

from cgen._ir.relay.module import IRModule

__all__ = ["IRModule"]
