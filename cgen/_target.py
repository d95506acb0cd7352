"""Descriptions of the cores that code is generated for, and how to find one by name.

Each package under `cgen.targets` is one instruction set, and lists its cores as `cores.TARGETS`.
Nothing here knows any of them.
"""

from __future__ import annotations

import difflib
import importlib
import pkgutil
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import NamedTuple

from cgen._base.errors import UsageError

# Of the serial port of a board with the test firmware.
DEFAULT_BAUD = 115200

# (an instruction, the one that fell through to it, or none after a taken branch) -> its cycles.
CycleModel = Callable[[bytes, bytes], int]


class Requirement(NamedTuple):
    """A preprocessor condition that must hold, and the text of the `#error` if it does not."""

    condition: str
    message: str


class RunError(NamedTuple):
    """Why a run refuses to start. It returns `code`, which is negative, as `NAME_ERROR_<name>`."""

    name: str
    code: int
    cause: str
    remedy: str


class CoreCheck(NamedTuple):
    """What code needs of its core, where only the core itself can tell."""

    # The body of a C function that returns whether the core will do.
    lines: tuple[str, ...]
    error: RunError


@dataclass(frozen=True)
class Tool:
    """A program that running needs, and how to install it on each kind of computer."""

    program: str
    debian: str
    macos: str
    windows: str


@dataclass(frozen=True)
class Machine:
    """The emulated board that stands in for a core, and how to build firmware for it."""

    compiler: Tool
    # What Clang needs in addition to the target's flags.
    clang_flags: tuple[str, ...]
    emulator: Tool
    board: str
    # `{vlen}` stands for the bits in a vector register.
    emulator_arguments: tuple[str, ...]
    # Start-up code, and the rest of what `cgen_emulator.h` asks for.
    sources: tuple[Path, ...]
    linker_script: Path
    macros: tuple[str, ...] = ()
    link_flags: tuple[str, ...] = ()
    # Flags that pick the C library, where the target's own flags match none.
    library_flags: tuple[str, ...] = ()
    # Where compiled C and its library may make unaligned accesses: what keeps them from it.
    aligned_flags: tuple[str, ...] = ()
    aligned_sources: tuple[Path, ...] = ()
    cycle_model: CycleModel | None = None


@dataclass(frozen=True)
class Ecosystems:
    """How build systems know a core. An empty field means that the system has no such core."""

    # Boards on which a package's example runs.
    zephyr_board: str = ""
    platformio: Mapping[str, str] = field(default_factory=dict)
    # The chips that run this code.
    esp_chips: tuple[str, ...] = ()
    # Feature -> the Kconfig symbols that it needs.
    zephyr_symbols: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    # Feature -> the attributes of a CMSIS device, as (name, value), of which one must hold.
    cmsis_devices: Mapping[str, tuple[tuple[str, str], ...]] = field(default_factory=dict)


@dataclass(frozen=True)
class Target:
    name: str
    # The gcc flags that generated code is checked under.
    flags: tuple[str, ...] = ()
    # Groups of instructions that the core has, such as "dsp" or "fpu".
    features: frozenset[str] = frozenset()
    # Feature -> what a build must satisfy once the code holds assembly of that group.
    requirements: Mapping[str, Requirement] = field(default_factory=dict, compare=False)
    # What puts the assembler into the syntax and the state that the kernels are written for.
    assembler_directives: tuple[str, ...] = ()
    # Feature -> what each run checks first, once the code holds assembly of that group.
    core_checks: Mapping[str, CoreCheck] = field(default_factory=dict, compare=False)
    # Modules of tuned kernels, in order of preference.
    kernel_modules: tuple[str, ...] = ()
    # None if the code runs on the host.
    machine: Machine | None = field(default=None, compare=False, repr=False)
    # The measured sizes of its code and libraries, which `ci/flash_sizes.py` writes.
    flash_table: Path | None = field(default=None, compare=False, repr=False)
    ecosystems: Ecosystems = field(default_factory=Ecosystems, compare=False, repr=False)

    def requirements_of(self, features: Iterable[str]) -> tuple[Requirement, ...]:
        """What code that uses these features needs, the most basic first."""
        used = set(features)
        return tuple(need for feature, need in self.requirements.items() if feature in used)


GENERIC = Target("generic", ecosystems=Ecosystems("native_sim", {"platform": "native"}))


@cache
def all_targets() -> tuple[Target, ...]:
    root = importlib.import_module("cgen.targets")
    packages = sorted(found.name for found in pkgutil.iter_modules(root.__path__) if found.ispkg)
    modules = [importlib.import_module(f"{root.__name__}.{package}.cores") for package in packages]
    return (*(target for module in modules for target in module.TARGETS), GENERIC)


def find_target(name: str) -> Target:
    targets = {target.name: target for target in all_targets()}
    if name in targets:
        return targets[name]
    remedy = f"The targets are {', '.join(targets)}."
    for nearest in difflib.get_close_matches(name.lower(), targets, n=1, cutoff=0.3):
        remedy = f"Did you mean {nearest}? {remedy}"
    raise UsageError(f"unknown target {name!r}", remedy=remedy)
