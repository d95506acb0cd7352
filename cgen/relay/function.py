"""Relay's functions."""

from cgen._ir.relay.expr import Function

__all__ = ["Function"]
