"""What the reader and the writer of the metadata section must both know of TVM's nodes."""

from __future__ import annotations

from typing import Any

from cgen._ir.loops.expr import SizeVar, Var
from cgen._ir.relay.operator import DType

SYMBOLS: dict[str, type[Var]] = {"tir.SizeVar": SizeVar, "tir.Var": Var}

# Scalar attributes that TVM declares as nodes instead of plain C++ values.
_BOXED = {
    "relay.attrs.DFTAttrs": ("inverse",),
    "relay.attrs.GetValidCountsAttrs": ("score_threshold",),
    "relay.attrs.ScanopAttrs": ("axis", "exclusive"),
    "relay.attrs.ScatterElementsAttrs": ("axis", "reduction"),
    "relay.attrs.ScatterNDAttrs": ("mode",),
}


def inline_kind(type_key: str, name: str, kind: Any) -> type | None:
    """The type of an attribute whose string is its value; None if it is a node's number."""
    if name in _BOXED.get(type_key, ()):
        return None
    if kind == DType:
        return str
    return kind if kind in (bool, float, int, str) else None
