"""Tries the tools for a target on a small model, and tells which of them is at fault."""

from __future__ import annotations

from dataclasses import dataclass

from cgen._base.cores.core import Core
from cgen._base.errors import Error
from cgen._ir.samples import random_samples
from cgen._tools.checking.verification import check_outputs
from cgen._tools.compiler import compile
from cgen._tools.runner import RunOptions, profile, tools
from cgen._tools.runner.build import build_image
from cgen._tools.runner.processes import workspace
from cgen._tools.runner.running import run_image

# `exp` needs the C library, and the FPU where there is one.
_MODEL = "def @main(%x: Tensor[(4), float32]) { exp(%x) }"
_BOOT_AND_RUN_SECONDS = 20


@dataclass(frozen=True)
class Trial:
    # Why the model does not run, with the remedy; empty if it runs.
    failure: str = ""
    # What `bench` cannot measure, and why.
    missing: str = ""


def try_target(target: Core, *, profiled: bool) -> Trial:
    """Build, boot and check the model. If `profiled`, also measure it with QEMU's plugin."""
    options = RunOptions(check_alignment=False, time_limit=_BOOT_AND_RUN_SECONDS)
    suspect = tools.compiler_of(target)
    with workspace() as folder:
        (folder / "trial.relay").write_text(_MODEL, encoding="ascii")
        compiled = compile(folder / "trial.relay", target.name)
        artifact, samples = compiled._artifact, random_samples(compiled.inputs).inputs
        try:
            image = build_image(artifact, options, folder / "build")
            suspect = target.machine.emulator if target.machine else suspect
            check_outputs(compiled, samples, run_image(artifact, image, samples, options).outputs)
            return Trial(missing=profile(artifact, samples[0], options).missing if profiled else "")
        except Error as error:
            remedy = f"Use a complete {suspect.program}, of a version that docs/targets.md lists."
            return Trial(f"{error.cause}\n{remedy}\n{tools.how_to_install(suspect)}")
