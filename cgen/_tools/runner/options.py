"""How a model is built and run."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from cgen._base import limits
from cgen._base.cores.core import DEFAULT_BAUD, Core
from cgen._base.errors import UsageError

_VECTOR_LENGTHS = (128, 256, 512, 1024)


@dataclass(frozen=True)
class RunOptions:
    # One or more flags, such as "-Os" or "-O3 -flto".
    optimization: str = "-O2"
    # A gcc or a Clang that compiles the model in place of the target's own gcc.
    compiler: str | None = None
    # These follow the target's flags, and so override them.
    extra_flags: tuple[str, ...] = ()
    # File name -> text. They lie beside the model's files, and the `.c` ones are linked in.
    extra_sources: Mapping[str, str] = field(default_factory=dict)
    # A folder that keeps the model's objects between runs. Several processes may share it.
    build_cache: Path | None = None
    # AddressSanitizer and UndefinedBehaviorSanitizer; on the host only.
    sanitize: bool = False
    # A timer interrupt every few hundred instructions. Its handler is counted with the model.
    interrupts: bool = False
    # Unaligned accesses are faults on Arm. Checking can cost a second build.
    check_alignment: bool = True
    # Also catch those that QEMU lets pass, of RISC-V and Helium. Needs QEMU plugins, and is slower.
    watch_alignment: bool = False
    # Bits in a RISC-V vector register.
    vlen: int = 128
    # Seconds for each sample.
    time_limit: float = limits.TARGET_SECONDS
    # Called with the number of samples done and their total; first with none done.
    progress: Callable[[int, int], None] | None = None
    # The serial port of a board that already holds the test firmware. Nothing is built then.
    port: str | None = None
    baud: int = DEFAULT_BAUD

    def check(self, target: Core) -> None:
        """Refuse what cannot be done on this target."""
        if self.vlen not in _VECTOR_LENGTHS:
            lengths = ", ".join(map(str, _VECTOR_LENGTHS))
            raise UsageError(f"cannot emulate a VLEN of {self.vlen}", remedy=f"Use {lengths}.")
        if not self.time_limit > 0:
            raise UsageError("the time limit must be more than 0 seconds")
        if self.baud <= 0:
            raise UsageError("the baud rate must be more than 0")
        if self.sanitize and (target.machine or self.port):
            raise UsageError("sanitizers run only on the host", remedy="Use --target generic.")
        if self.interrupts and (not target.machine or self.port):
            raise UsageError(
                "the timer interrupt runs only under QEMU", remedy="Choose a core with --target."
            )
