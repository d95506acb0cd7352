"""How Zephyr, PlatformIO and CMSIS-Pack know the Cortex-M cores."""

from __future__ import annotations

from cgen._base.cores.core import Ecosystems

_ZEPHYR_BOARDS = {
    "cortex-m0": "nucleo_g0b1re",
    "cortex-m3": "mps2/an385",
    "cortex-m4": "nucleo_f446re",
    "cortex-m7": "nucleo_f767zi",
    "cortex-m33": "nucleo_u575zi_q",
    "cortex-m55": "mps3/corstone300/an547",
}
_PLATFORMIO_BOARDS = {
    "cortex-m0": "nucleo_g0b1re",
    "cortex-m3": "nucleo_f103rb",
    "cortex-m4": "nucleo_f446re",
    "cortex-m7": "nucleo_f767zi",
    "cortex-m33": "nucleo_u575zi_q",
}
# Helium shares the FPU's registers, which Zephyr saves for each thread only on request.
_ZEPHYR_SYMBOLS = dict.fromkeys(("fpu", "helium", "helium_float"), ("FPU", "FPU_SHARING"))

_BASELINE = ("Cortex-M0", "Cortex-M0+", "Cortex-M1", "Cortex-M23", "SC000", "ARMV8MBL")
_MAINLINE = (
    *("Cortex-M3", "Cortex-M4", "Cortex-M7", "Cortex-M33", "Cortex-M35P", "Cortex-M52"),
    *("Cortex-M55", "Cortex-M85", "SC300", "ARMV8MML", "ARMV81MML"),
)
_CMSIS_DEVICES = {
    "thumb": tuple(("Dcore", core) for core in _BASELINE + _MAINLINE),
    "thumb2": tuple(("Dcore", core) for core in _MAINLINE),
    "dsp": (("Dcore", "Cortex-M4"), ("Dcore", "Cortex-M7"), ("Ddsp", "DSP")),
    "fpu": (("Dfpu", "FPU"), ("Dfpu", "SP_FPU"), ("Dfpu", "DP_FPU")),
    "helium": (("Dmve", "MVE"), ("Dmve", "FP_MVE")),
    "helium_float": (("Dmve", "FP_MVE"),),
}


def ecosystems_of(core: str) -> Ecosystems:
    board = _PLATFORMIO_BOARDS.get(core)
    return Ecosystems(
        zephyr_board=_ZEPHYR_BOARDS.get(core, ""),
        platformio={"platform": "ststm32", "board": board, "framework": "arduino"} if board else {},
        zephyr_symbols=_ZEPHYR_SYMBOLS,
        cmsis_devices=_CMSIS_DEVICES,
    )
