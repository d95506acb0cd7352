"""Modules, where TVM defines them."""

from cgen._relay.module import IRModule

__all__ = ["IRModule"]
