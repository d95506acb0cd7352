"""The QEMU board that stands in for every RV32 core, and the tools that it needs."""

from __future__ import annotations

from pathlib import Path

from cgen._base.cores.core import Machine, Tool

_HERE = Path(__file__).parent

_COMPILER = Tool(
    "riscv64-unknown-elf-gcc",
    debian="sudo apt install gcc-riscv64-unknown-elf picolibc-riscv64-unknown-elf",
    macos="brew install riscv-software-src/riscv/riscv-gnu-toolchain, and build picolibc for it",
    windows="wsl --install Debian, and follow the steps for Debian there",
)
_EMULATOR = Tool(
    "qemu-system-riscv32",
    # A virtual package: `qemu-system-misc` on Debian 12, and `qemu-system-riscv` from 13 on.
    debian="sudo apt install qemu-system-riscv32",
    macos="brew install qemu",
    windows="winget install SoftwareFreedomConservancy.QEMU, and add its folder to PATH",
)

# Real cores, RV32IMAC and RV32IMAFC, on which a stray instruction faults. The generic `rv32` gains
# extensions with each release of QEMU, and some of them refuse to start without an FPU.
INTEGER_CPU = "sifive-e31"
FLOAT_CPU = "sifive-e34"
# No name for Zve32x works in every release, so this is the whole V extension, cut down: elements
# have at most 32 bits, and start.S leaves the FPU off, which makes float vectors fault too.
VECTOR_CPU = "rv32,v=true,vlen={vlen},elen=32,vext_spec=v1.0,zba=off,zbb=off,zbc=off,zbs=off"


def virt(cpu: str, library_flags: tuple[str, ...] = ()) -> Machine:
    return Machine(
        compiler=_COMPILER,
        clang_flags=("--target=riscv32-unknown-elf",),
        emulator=_EMULATOR,
        board="virt",
        emulator_arguments=(
            *("-cpu", cpu, "-m", "128M", "-bios", "none"),
            *("-icount", "shift=0,sleep=off"),
        ),
        sources=(_HERE / "start.S", _HERE / "machine.c"),
        linker_script=_HERE / "link.ld",
        library_flags=library_flags,
    )
