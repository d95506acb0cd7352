"""The QEMU boards that stand in for each Cortex-M core, and the tools that they need."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from cgen._base.cores.core import Machine, Tool

_HERE = Path(__file__).parent
# 128 ns for each instruction; machine.c says why.
_ICOUNT_SHIFT = 7

_COMPILER = Tool(
    "arm-none-eabi-gcc",
    debian="sudo apt install gcc-arm-none-eabi libnewlib-arm-none-eabi "
    "(after Debian 13, picolibc-arm-none-eabi in place of libnewlib-arm-none-eabi)",
    macos="brew install --cask gcc-arm-embedded",
    windows="winget install Arm.GnuArmEmbeddedToolchain",
)
_EMULATOR = Tool(
    "qemu-system-arm",
    debian="sudo apt install qemu-system-arm",
    macos="brew install qemu",
    windows="winget install SoftwareFreedomConservancy.QEMU, and add its folder to PATH",
)


@dataclass(frozen=True)
class Board:
    name: str
    ram: int
    ram_size: int = 16 << 20
    boot: int = 0
    fpga_base: int = 0x40028000
    fpga_tick_ns: int = 40

    def machine(self, *, allows_unaligned: bool) -> Machine:
        symbols = {"__boot": self.boot, "__ram": self.ram, "__ram_size": self.ram_size}
        return Machine(
            compiler=_COMPILER,
            clang_flags=("--target=arm-none-eabi", "-fshort-enums"),
            emulator=_EMULATOR,
            board=self.name,
            emulator_arguments=("-icount", f"shift={_ICOUNT_SHIFT},sleep=off"),
            sources=(_HERE / "start.S", _HERE / "machine.c"),
            macros=(
                f"FPGA_BASE={self.fpga_base:#x}",
                f"FPGA_TICK_NS={self.fpga_tick_ns}",
                f"ICOUNT_SHIFT={_ICOUNT_SHIFT}",
            ),
            linker_script=_HERE / "link.ld",
            link_flags=(
                # newlib 4.5 ties libm's `errno` to stdio, which would need system calls.
                "-Wl,--gc-sections",
                *(f"-Wl,--defsym={name}={value:#x}" for name, value in symbols.items()),
            ),
            aligned_flags=("-mno-unaligned-access",) if allows_unaligned else (),
            aligned_sources=(_HERE / "aligned_memcpy.c",) if allows_unaligned else (),
        )


# AN385 is a Cortex-M3. It serves for the M0 too, whose only board in QEMU has 16 KB of RAM.
AN385 = Board("mps2-an385", ram=0x21000000)
AN386 = Board("mps2-an386", ram=0x21000000)
AN500 = Board("mps2-an500", ram=0x60000000)
AN505 = Board("mps2-an505", ram=0x80000000, boot=0x10000000, fpga_base=0x50302000, fpga_tick_ns=50)
AN547 = Board(
    "mps3-an547", ram=0x60000000, ram_size=256 << 20, fpga_base=0x49302000, fpga_tick_ns=50
)
