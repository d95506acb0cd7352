"""How Zephyr, PlatformIO and ESP-IDF know the RV32 cores. None has a stock board with vectors."""

from __future__ import annotations

from cgen._base.cores.core import Ecosystems

# The ESP32, ESP32-S2 and ESP32-S3 are Xtensa.
_ESP_WITH_FPU = ("esp32h4", "esp32p4")
_ESP_WITHOUT_FPU = ("esp32c2", "esp32c3", "esp32c5", "esp32c6", "esp32c61", "esp32h2", "esp32h21")

_CORES = {
    "rv32imc": Ecosystems(
        zephyr_board="qemu_riscv32",
        platformio={
            "platform": "espressif32",
            "board": "esp32-c3-devkitm-1",
            "framework": "arduino",
        },
        esp_chips=_ESP_WITHOUT_FPU + _ESP_WITH_FPU,
    ),
    "rv32imafc": Ecosystems(
        zephyr_board="qemu_riscv32",
        esp_chips=_ESP_WITH_FPU,
        zephyr_symbols={"fpu": ("FPU", "FPU_SHARING")},
    ),
}


def ecosystems_of(core: str) -> Ecosystems:
    return _CORES.get(core, Ecosystems())
