"""Chips with an RV32 core. The comment above each group names its sources."""

from __future__ import annotations

from cgen._base.cores.parts import KIB, MIB, Family, FlashInterface, Part, shared_cache

# The same chip and sources as `rp2350`, which is listed with the Cortex-M parts.
_PICO = shared_cache(16 * KIB, word_bytes=8, ways=2, wait_states=56)


def _espressif_flash(cache_bytes: int, line_bytes: int) -> FlashInterface:
    """At 80 MHz on two wires, as ESP-IDF sets it. A command and its address take 24 clocks."""
    rate = 80 / (24 + 4 * line_bytes)
    return shared_cache(
        cache_bytes, word_bytes=line_bytes, ways=8, read_rate=rate, assumed="wait states"
    )


# espressif/esp-idf: soc.h, soc_caps.h, rom/cache.h, and the defaults of Kconfig. The flash is a
# chip of its own. Of the P4's caches only the second level counts, which takes its share of RAM.
_SMALL, _P4 = _espressif_flash(16 * KIB, 32), _espressif_flash(128 * KIB, 64)
_OWN_CORE, _ASSUMED = "Espressif's own", "size of the flash chip"

PARTS = (
    Part("rp2350-riscv", "RP2350", "rv32imc", 150, 520 * KIB, 4 * MIB, _PICO),
    Part("esp32c3", "ESP32-C3", "rv32imc", 160, 384 * KIB, 4 * MIB, _SMALL, _OWN_CORE, _ASSUMED),
    Part("esp32c6", "ESP32-C6", "rv32imc", 160, 512 * KIB, 4 * MIB, _SMALL, _OWN_CORE, _ASSUMED),
    Part("esp32p4", "ESP32-P4", "rv32imafc", 400, 640 * KIB, 16 * MIB, _P4, _OWN_CORE, _ASSUMED),
)

# By esp-rs/esp-hal (esp-metadata) and SOC_CPU_HAS_FPU in ESP-IDF. The first that matches counts.
FAMILIES = (
    Family(r"esp32(p4|h4|s31)|rv32(ima?f|g)", "an RV32 core with an FPU", "rv32imafc"),
    Family(r"esp32[ch]\d|hazard3|rp2350(rv|riscv|hazard)|rv32ima?c?$", "an RV32 core", "rv32imc"),
)
