"""Looking up operators."""

from cgen._ir.relay.expr import Op
from cgen._ir.relay.operator import Pattern as OpPattern

__all__ = ["OpPattern", "get"]

get = Op.get
