"""The Cortex-M cores: their flags, instructions and kernels."""

from __future__ import annotations

from pathlib import Path

from cgen._base.cores.core import Core, Flash, Requirement
from cgen._base.cores.timing import Timing

from . import boards
from .decoding import THUMB
from .ecosystems import ecosystems_of
from .m7_timing import CORTEX_M7
from .m55_timing import CORTEX_M55
from .timings import CORTEX_M0, CORTEX_M3, CORTEX_M4

_M_PROFILE = "defined(__ARM_ARCH_PROFILE) && __ARM_ARCH_PROFILE == 'M'"
_FLOAT_ABI = "-mfloat-abi=hard or -mfloat-abi=softfp"

# The conditions are the feature macros of the Arm C Language Extensions.
_REQUIREMENTS = {
    "thumb": Requirement(
        _M_PROFILE,
        "This code is for Arm Cortex-M. Build with -mthumb and your core's -mcpu, "
        "or generate it again with your core's --target (--target generic fits any).",
    ),
    "thumb2": Requirement(
        f"{_M_PROFILE} && __ARM_ARCH_ISA_THUMB >= 2",
        "This code needs a Cortex-M3 or later. Build with -mthumb and your core's -mcpu, or "
        "generate it again with --target cortex-m0 (M0, M0+, M23) or --target generic (any core).",
    ),
    "dsp": Requirement(
        f"{_M_PROFILE} && defined(__ARM_FEATURE_DSP)",
        "This code needs the DSP instructions of Cortex-M4, M7, M33 or M55. Build with -mthumb and "
        "your core's -mcpu, or generate it again with --target cortex-m3 (M3, M33 without DSP), "
        "--target cortex-m0 (M0, M0+, M23) or --target generic (any core).",
    ),
    "fpu": Requirement(
        f"{_M_PROFILE} && defined(__ARM_FP) && (__ARM_FP & 4)",
        f"This code needs a Cortex-M with an FPU. Build with {_FLOAT_ABI}, or generate it again "
        "with --target cortex-m3 (no FPU), --target cortex-m0 or --target generic (any core).",
    ),
    "helium": Requirement(
        "defined(__ARM_FEATURE_MVE) && (__ARM_FEATURE_MVE & 1)",
        f"This code needs Helium. Build with -mcpu=cortex-m55 and {_FLOAT_ABI}, or generate it "
        "again with your core's --target, such as --target cortex-m4.",
    ),
    "helium_float": Requirement(
        "defined(__ARM_FEATURE_MVE) && (__ARM_FEATURE_MVE & 2)",
        f"This code needs Helium with floating point. Build with -mcpu=cortex-m55 and {_FLOAT_ABI},"
        " or generate it again with your core's --target, such as --target cortex-m4.",
    ),
}

# A bare Cortex-M4 is tuned for the slowest flash in wide use: that of an STM32L4R5 at 120 MHz.
_SLOW_FLASH = Flash(word_bytes=8, wait_states=5, code_cache_bytes=1024, data_cache_bytes=256)
# The smallest caches that a Cortex-M7 can be built with.
_CACHED_FLASH = Flash(code_cache_bytes=4096, data_cache_bytes=4096)
_FLASH = {"cortex-m4": _SLOW_FLASH, "cortex-m7": _CACHED_FLASH}


def _core(
    name: str, board: boards.Board, timing: Timing, features: tuple[str, ...], *kernels: str
) -> Core:
    float_abi = ("-mfloat-abi=hard",) if "fpu" in features else ()
    return Core(
        name,
        timing,
        THUMB,
        _FLASH.get(name, Flash()),
        channel_multiple=4 if "dsp" in features else 1,
        pads_channels=kernels[0] == "dsp",
        is_minimal="thumb2" not in features,
        flags=("-mthumb", f"-mcpu={name}", *float_abi),
        requirements={feature: _REQUIREMENTS[feature] for feature in features},
        kernel_modules=tuple(f"{__package__}.{module}" for module in kernels),
        machine=board.machine(allows_unaligned="thumb2" in features),
        flash_table=Path(__file__).parent / "flash" / f"{name}.json",
        operation_table=Path(__file__).parent / "operations" / f"{name}.json",
        ecosystems=ecosystems_of(name),
    )


_DSP = ("thumb", "thumb2", "dsp", "fpu")
_HELIUM = (*_DSP, "helium", "helium_float")
# The Cortex-M3 kernels take the windows that are too wide for the DSP ones to unroll.
_DSP_KERNELS = ("dsp", "fpu", "armv7m")

TARGETS = (
    _core("cortex-m0", boards.AN385, CORTEX_M0, ("thumb",), "armv6m"),
    _core("cortex-m3", boards.AN385, CORTEX_M3, ("thumb", "thumb2"), "armv7m"),
    _core("cortex-m4", boards.AN386, CORTEX_M4, _DSP, *_DSP_KERNELS),
    _core("cortex-m7", boards.AN500, CORTEX_M7, _DSP, *_DSP_KERNELS),
    # Arm publishes no cycles for Cortex-M33. Its pipeline is as long as that of Cortex-M4.
    _core("cortex-m33", boards.AN505, CORTEX_M4, _DSP, *_DSP_KERNELS),
    _core("cortex-m55", boards.AN547, CORTEX_M55, _HELIUM, "helium", "helium_float", *_DSP_KERNELS),
)
