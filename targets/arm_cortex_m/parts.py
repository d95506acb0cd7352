"""Chips with a Cortex-M."""

from __future__ import annotations

from cgen._base.cores.parts import KIB, MIB, Part

PARTS = (
    Part(
        name="stm32l4r5", core="cortex-m4", megahertz=120, ram_bytes=640 * KIB, flash_bytes=2 * MIB
    ),
)
