"""Builders for operators that steer the compiler and leave values as they are."""

from __future__ import annotations

from cgen._ir.ops import tensor as ops
from cgen._ir.relay.expr import Call, Expr
from cgen.relay.op._building import call

__all__ = ["checkpoint", "stop_fusion"]


def checkpoint(data: Expr) -> Expr:
    """It matters only to gradients, so it gives `data` itself."""
    return data


def stop_fusion(data: Expr) -> Call:
    return call(ops.StopFusion, data)
