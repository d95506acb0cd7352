"""Builds nested lets and branches from Python statements."""

from cgen._ir.relay.scope_builder import ScopeBuilder

__all__ = ["ScopeBuilder"]
