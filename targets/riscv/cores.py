"""The RV32 cores: their flags, instructions and kernels."""

from __future__ import annotations

from pathlib import Path

from cgen._base.cores.core import Core, CoreCheck, Machine, Requirement, RunError

from . import boards
from .decoding import RV32
from .ecosystems import ecosystems_of
from .timings import HAZARD3

# The conditions are the feature macros of the RISC-V C API.
_REQUIREMENTS = {
    "rv32im": Requirement(
        "defined(__riscv_mul) && __riscv_xlen == 32 && !defined(__riscv_32e)",
        "This code is for RV32I with the M extension. Build with -march=rv32imc or more, "
        "or generate it again with your core's --target (--target generic fits any).",
    ),
    "fpu": Requirement(
        "defined(__riscv_flen) && __riscv_xlen == 32",
        "This code needs RV32 with the F extension. Build with -march=rv32imafc, "
        "or generate it again with --target rv32imc or --target generic (any core).",
    ),
    "vector": Requirement(
        "defined(__riscv_zve32x) && __riscv_xlen == 32",
        "This code needs RV32 with vectors. Build with -march=rv32imac_zve32x, "
        "or generate it again with --target rv32imc or --target generic (any core).",
    ),
}

# Zve32x allows registers of 32 and 64 bits, and a build's flags need not say which a core has.
_LONG_VECTORS = CoreCheck(
    (
        "unsigned long bytes;",
        '__asm__ volatile("vsetivli %0, 16, e8, m1, ta, ma" : "=r"(bytes));',
        "return bytes == 16;",
    ),
    RunError(
        "SHORT_VECTORS",
        -2,
        "the core's vector registers are shorter than 128 bits",
        "Generate the code again with --target rv32imc.",
    ),
)


def _flags(arch: str, abi: str) -> tuple[str, ...]:
    return (f"-march={arch}", f"-mabi={abi}", "--specs=picolibc.specs")


def _core(
    name: str,
    flags: tuple[str, ...],
    machine: Machine,
    features: tuple[str, ...],
    kernels: tuple[str, ...],
) -> Core:
    return Core(
        name,
        HAZARD3,
        RV32,
        channel_multiple=4 if "vector" in features else 1,
        flags=flags,
        requirements={feature: _REQUIREMENTS[feature] for feature in features},
        core_checks={"vector": _LONG_VECTORS} if "vector" in features else {},
        kernel_modules=tuple(f"{__package__}.{module}" for module in kernels),
        machine=machine,
        flash_table=Path(__file__).parent / "flash" / f"{name}.json",
        operation_table=Path(__file__).parent / "operations" / f"{name}.json",
        ecosystems=ecosystems_of(name),
    )


_INTEGER_FLAGS = _flags("rv32imac", "ilp32")

TARGETS = (
    _core("rv32imc", _INTEGER_FLAGS, boards.virt(boards.INTEGER_CPU), ("rv32im",), ("scalar",)),
    _core(
        "rv32imafc",
        _flags("rv32imafc", "ilp32f"),
        boards.virt(boards.FLOAT_CPU),
        ("rv32im", "fpu"),
        ("scalar", "fpu"),
    ),
    _core(
        "rv32imc-zve32x",
        _flags("rv32imac_zve32x", "ilp32"),
        boards.virt(boards.VECTOR_CPU, library_flags=_INTEGER_FLAGS),
        ("rv32im", "vector"),
        ("vector", "scalar"),
    ),
)
