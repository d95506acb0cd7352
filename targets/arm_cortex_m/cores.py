"""The Cortex-M cores: their flags, instructions and kernels."""

from __future__ import annotations

from pathlib import Path

from cgen._target import CycleModel, Requirement, Target

from . import boards
from .cycles import cortex_m4_cycles
from .ecosystems import ecosystems_of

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


def _core(
    name: str,
    board: boards.Board,
    features: tuple[str, ...],
    kernels: tuple[str, ...],
    cycle_model: CycleModel | None = None,
) -> Target:
    float_abi = ("-mfloat-abi=hard",) if "fpu" in features else ()
    return Target(
        name,
        flags=("-mthumb", f"-mcpu={name}", *float_abi),
        features=frozenset(features),
        requirements={feature: _REQUIREMENTS[feature] for feature in features},
        assembler_directives=(".syntax unified", ".thumb"),
        kernel_modules=tuple(f"{__package__}.{module}" for module in kernels),
        machine=board.machine(allows_unaligned="thumb2" in features, cycle_model=cycle_model),
        flash_table=Path(__file__).parent / "flash" / f"{name}.json",
        ecosystems=ecosystems_of(name),
    )


_DSP = ("thumb", "thumb2", "dsp", "fpu")
# The Cortex-M3 kernels take the windows that are too wide for the DSP ones to unroll.
_DSP_KERNELS = ("dsp", "fpu", "armv7m")

TARGETS = (
    _core("cortex-m0", boards.AN385, ("thumb",), ("armv6m",)),
    _core("cortex-m3", boards.AN385, ("thumb", "thumb2"), ("armv7m",)),
    _core("cortex-m4", boards.AN386, _DSP, _DSP_KERNELS, cortex_m4_cycles),
    _core("cortex-m7", boards.AN500, _DSP, _DSP_KERNELS),
    _core("cortex-m33", boards.AN505, _DSP, _DSP_KERNELS),
    _core(
        "cortex-m55",
        boards.AN547,
        (*_DSP, "helium", "helium_float"),
        ("helium", "helium_float", *_DSP_KERNELS),
    ),
)
