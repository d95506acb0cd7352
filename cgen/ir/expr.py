"""The expressions that Relay and the loop IR share."""

from cgen._ir.loops.expr import PrimExpr
from cgen._ir.loops.nodes import Range
from cgen._ir.relay.expr import GlobalVar

__all__ = ["GlobalVar", "PrimExpr", "Range"]
