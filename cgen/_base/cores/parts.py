"""Chips as data: a core, a clock and memories."""

from __future__ import annotations

from dataclasses import dataclass

KIB = 1 << 10
MIB = 1 << 20


@dataclass(frozen=True, eq=False, kw_only=True)
class Part:
    name: str
    # The name of the core whose code it runs.
    core: str
    megahertz: float
    ram_bytes: int
    flash_bytes: int
