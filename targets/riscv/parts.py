"""Chips with an RV32 core."""

from __future__ import annotations

from cgen._base.cores.parts import KIB, MIB, Part

PARTS = (
    Part(name="esp32c3", core="rv32imc", megahertz=160, ram_bytes=384 * KIB, flash_bytes=4 * MIB),
)
