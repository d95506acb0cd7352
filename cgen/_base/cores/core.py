"""Descriptions of the cores that code is generated for, and how to find one by name.

Each package under `cgen.targets` is one instruction set, and lists its cores as `cores.TARGETS`
and its chips as `parts.PARTS`. Nothing here knows any of them.
"""

from __future__ import annotations

import importlib
import pkgutil
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cache, partial
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

from cgen._base.cores.instructions import InstructionSet
from cgen._base.cores.parts import Family, Part, advice_on, family_of, part_named
from cgen._base.cores.timing import SingleIssue, Timing
from cgen._base.errors import UsageError

# Of the serial port of a board with the test firmware.
DEFAULT_BAUD = 115200
# A larger figure is surely meant in kHz or Hz.
_MOST_MEGAHERTZ = 5000

_SHORTEST_LOOP_BYTES, _LONGEST_LOOP_BYTES = 256, 1024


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


class Flash(NamedTuple):
    """The memory of code and constants, which is read a word at a time.

    The defaults stand for an unknown chip: flash that hardly waits, behind small caches.
    """

    # What one read fetches: the width of the flash, or a line of its cache.
    word_bytes: int = 32
    # The cycles for which a read stalls the core. The flash is busy for one more.
    wait_states: int = 1
    # 0 where there is none. Where code and data share a cache, both give its size.
    code_cache_bytes: int = 1024
    data_cache_bytes: int = 1024
    # The next word of code is read while this one runs. Constants are never read ahead.
    prefetch: bool = True

    @property
    def loop_bytes(self) -> int:
        """What a hot loop may take. No loop gains from being longer, or fits a tiny cache."""
        fits = self.wait_states and self.code_cache_bytes >= _SHORTEST_LOOP_BYTES
        return min(self.code_cache_bytes, _LONGEST_LOOP_BYTES) if fits else _LONGEST_LOOP_BYTES

    @property
    def cycles_per_byte(self) -> float:
        """The stall for constants that are read in order and are not cached."""
        return self.wait_states / self.word_bytes

    def fetch_stalls(self, code_bytes: float, instructions: float) -> float:
        """The stall for straight code that is not cached."""
        words = code_bytes / self.word_bytes
        if not self.prefetch or not self.wait_states:
            return words * self.wait_states
        return max(0, words * (self.wait_states + 1) - instructions)


# Code and constants in RAM or tightly coupled memory, or flash at a slow clock.
NEVER_WAITS = Flash(wait_states=0)


@dataclass(frozen=True, eq=False)
class Core:
    name: str
    timing: Timing
    # None if the code is all C.
    instruction_set: InstructionSet | None = None
    flash: Flash = field(default_factory=Flash)
    # Kernels are faster if a pixel's channels come to a multiple of this.
    channel_multiple: int = 1
    # Under a window they are so much faster that adding unused channels pays.
    pads_channels: bool = False
    # It has few registers, no division and no product of 64 bits, so compiled C takes longer.
    is_minimal: bool = False
    # The gcc flags that generated code is checked under.
    flags: tuple[str, ...] = ()
    # For each group of instructions that the core has, such as "dsp" or "fpu": what a build must
    # satisfy once the code holds assembly of that group, and what each run then checks first.
    requirements: Mapping[str, Requirement] = field(default_factory=dict)
    core_checks: Mapping[str, CoreCheck] = field(default_factory=dict)
    # Modules of tuned kernels, in order of preference.
    kernel_modules: tuple[str, ...] = ()
    # None if the code runs on the host.
    machine: Machine | None = field(default=None, repr=False)
    # The measured sizes of its code and libraries, which `ci/flash_sizes.py` writes.
    flash_table: Path | None = field(default=None, repr=False)
    # The measured cost of what its C may emulate, which `ci/operation_prices.py` writes.
    operation_table: Path | None = field(default=None, repr=False)
    ecosystems: Ecosystems = field(default_factory=Ecosystems, repr=False)
    # The chip around the core, if one was named, and the clock of that or of `--clock`.
    part: Part | None = field(default=None, repr=False)
    megahertz: float | None = None
    # With either of those: the core without them.
    bare: Core | None = field(default=None, repr=False)

    @property
    def label(self) -> str:
        """The target as the user knows it."""
        return self.part.name if self.part else self.name

    def milliseconds(self, cycles: float | None) -> float | None:
        if cycles is None or self.megahertz is None:
            return None
        return cycles / (1000 * self.megahertz)

    @property
    def has_fpu(self) -> bool:
        """Plain C is taken to run on a core that has one."""
        return "fpu" in self.requirements or self.instruction_set is None

    def requirements_of(self, features: Iterable[str]) -> tuple[Requirement, ...]:
        """What code that uses these features needs, the most basic first."""
        used = set(features)
        return tuple(need for feature, need in self.requirements.items() if feature in used)


# Only the cost of its C matters, and that is the same for every kernel.
_ANY_CORE = Timing(partial(SingleIssue, lambda _: 1), lambda _: 0, c_cycles=1.4)
GENERIC = Core("generic", _ANY_CORE, ecosystems=Ecosystems("native_sim", {"platform": "native"}))


def _modules_named(name: str) -> list[ModuleType]:
    """One from each instruction set."""
    root = importlib.import_module("cgen.targets")
    packages = sorted(found.name for found in pkgutil.iter_modules(root.__path__) if found.ispkg)
    return [importlib.import_module(f"{root.__name__}.{package}.{name}") for package in packages]


@cache
def all_targets() -> tuple[Core, ...]:
    """The bare cores."""
    return (*(target for module in _modules_named("cores") for target in module.TARGETS), GENERIC)


@cache
def all_parts() -> tuple[Part, ...]:
    return tuple(part for module in _modules_named("parts") for part in module.PARTS)


def find_target(name: str, clock: float | None = None) -> Core:
    """A core, bare or as a part has it. `clock` is in MHz."""
    if clock is not None and not (isinstance(clock, int | float) and 0 < clock <= _MOST_MEGAHERTZ):
        raise UsageError(f"{clock!r} is not a clock in MHz", remedy="Write it as --clock 80.")
    cores = {core.name: core for core in all_targets()}
    if core := cores.get(name.lower()):
        return core if clock is None else _clocked(core, None, clock)
    if part := part_named(name, all_parts()):
        return _clocked(cores[part.core], part, clock or part.megahertz)
    remedy = advice_on(name, list(cores), all_parts(), _all_families())
    raise UsageError(f"unknown target {name!r}", remedy=remedy)


def core_for_processor(name: str) -> Core | None:
    """The core whose code runs on a processor, as `-mcpu` or `-march` names it."""
    cores = {core.name: core for core in all_targets() if core is not GENERIC}
    family = family_of(name, _all_families())
    return cores.get(name.lower()) or (cores[family.target] if family else None)


def _all_families() -> list[Family]:
    return [family for module in _modules_named("parts") for family in module.FAMILIES]


# Routines are remembered by their core, so equal requests must give the same object.
@cache
def _clocked(core: Core, part: Part | None, megahertz: float) -> Core:
    if part is None:
        return replace(core, megahertz=megahertz, bare=core)
    own = part.flash
    caches = own.code_cache_bytes, own.data_cache_bytes
    flash = Flash(own.word_bytes, own.wait_states(megahertz), *caches, own.prefetch)
    return replace(core, part=part, megahertz=megahertz, flash=flash, bare=core)
