"""What expressions, types, patterns and modules have in common: they can be shown as text."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

Annotate = Callable[[Any], str]


class Node:
    def astext(self, show_meta_data: bool = True, annotate: Annotate | None = None) -> str:
        """Relay text. What `annotate` returns for an expression replaces its comment."""
        from cgen._ir.relay.text import printer  # The printer imports every kind of node.

        return printer.VERSION_LINE + printer.print_node(self, show_meta_data, annotate)

    def same_as(self, other: object) -> bool:
        return self is other

    def __repr__(self) -> str:
        from cgen._ir.relay.text import printer

        return printer.print_node(self, show_meta_data=False)
