"""Builds ordinary programs with `printf`, and runs them on the host or under QEMU."""

import os
import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from cgen import relay
from cgen._base.cores.core import find_target
from cgen._ir.interpreter import run_model
from cgen._ir.relay.module import IRModule
from cgen._ir.samples import random_samples
from tests.support import layers

STRICT = ("-std=c99", "-Wall", "-Wextra", "-Werror", "-O2")

# The C library's own start-up code knows nothing of a Cortex-M's vectors and FPU.
_ARM_START = """
void _start(void);

static void reset(void)
{
    *(volatile unsigned *)0xe000ed88 |= 0xf << 20;
    __asm__ volatile("dsb\\n isb");
    _start();
}

__attribute__((section(".vectors"))) void (*const vectors[])(void) = {
    (void (*)(void))0x20010000,
    reset,
};
"""
_QUIET = ("-display", "none", "-monitor", "none", "-serial", "none", "-nic", "none")


@dataclass(frozen=True)
class Board:
    target: str
    compiler: str
    link_flags: tuple[str, ...] = ()
    start: str = "typedef int nothing_is_needed;\n"
    emulator: tuple[str, ...] = ()

    @property
    def flags(self):
        return (*STRICT, *find_target(self.target).flags)

    def build_and_run(self, folder, main, *flags):
        """What `main` prints, when linked with all the C in the folder."""
        (folder / "main.c").write_text(main)
        (folder / "start.c").write_text(self.start)
        sources = sorted(path.name for path in folder.glob("*.c"))
        tool(folder, self.compiler, *self.flags, *flags, "-I.", *sources, *self.link_flags, "-lm")
        return self.run(folder / "a.out")

    def run(self, program):
        loader = (*self.emulator, *_QUIET, "-semihosting", "-kernel") if self.emulator else ()
        return re.sub("qemu-.*: warning: .*\n", "", tool(program.parent, *loader, program))


HOST = Board("generic", "gcc", ("-fsanitize=address,undefined", "-fno-sanitize-recover=all"))
ARM = Board(
    "cortex-m4",
    "arm-none-eabi-gcc",
    ("--specs=rdimon.specs", "-Wl,--section-start=.vectors=0"),
    _ARM_START,
    ("qemu-system-arm", "-M", "mps2-an386"),
)
RISCV = Board(
    "rv32imc",
    "riscv64-unknown-elf-gcc",
    (
        *("--oslib=semihost", "--crt0=semihost"),
        *("-Wl,--defsym=__flash=0x80000000", "-Wl,--defsym=__flash_size=2M"),
        *("-Wl,--defsym=__ram=0x80200000", "-Wl,--defsym=__ram_size=2M"),
    ),
    emulator=("qemu-system-riscv32", "-M", "virt", "-bios", "none"),
)


def tool(folder, *command, **environment):
    """All that a command prints. It must succeed, and finds this Python's scripts first."""
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    done = subprocess.run(
        list(map(str, command)),
        cwd=folder,
        env={**os.environ, "PATH": path, **environment},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=300,
        check=False,
    )
    assert done.returncode == 0, done.stdout
    return done.stdout


def small_network(seed=0, channels=4):
    rng = np.random.default_rng(seed)
    x = layers.conv2d(rng, (1, 12, 12, 2), channels, (3, 3))
    return layers.module_of(layers.dense(rng, layers.mean(rng, x), 5))


def float_network(dtype="float32", size=6):
    x = relay.var("x", shape=(size,), dtype=dtype)
    return IRModule.from_expr(relay.Function([x], relay.tanh(x)))


def running_total():
    """It adds its input to a total that starts at 100, 200, and gives the total."""
    x, total = (relay.var(name, shape=(2,), dtype="int32") for name in ("x", "total"))
    function = relay.Function([x, total], relay.Tuple([x + total] * 2))
    initial = relay.const(np.array([100, 200], "int32"))
    return IRModule.from_expr(function.with_attr("initial_state", [initial]))


def known_answer(compiled):
    """A random first input as a C initializer, and the interpreter's first output for it."""
    (sample,) = random_samples(compiled.inputs).inputs
    values = ", ".join(map(str, sample[0].ravel()))
    return f"{{{values}}}", run_model(compiled._module, [sample])[0][0].ravel().tolist()


def numbers(text):
    return [int(word) for word in text.split()]


def snapshot(folder):
    """Path -> (bytes, timestamp) of every file; None for a folder."""
    return {
        path.relative_to(folder).as_posix(): (path.read_bytes(), path.stat().st_mtime_ns)
        if path.is_file()
        else None
        for path in folder.rglob("*")
    }
