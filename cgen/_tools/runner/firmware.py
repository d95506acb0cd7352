"""The test firmware's sources for one model: the protocol loop, and the file that joins the two."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass
from pathlib import Path

from cgen import runtime_c
from cgen._backend.emit.artifact import Artifact
from cgen._base.errors import UsageError
from cgen._base.templates import render

RUNTIME = Path(runtime_c.__file__).parent
HEADER = "cgen_firmware.h"
PROTOCOL_LOOP = "cgen_firmware.c"
BINDING = "cgen_firmware_model.c"


@dataclass(frozen=True)
class FirmwareBlock:
    """A block that the firmware reserves between guards, or a tensor. Size and pointer are C."""

    description: str
    size: str
    pointer: str
    role: str = "SCRATCH"


def firmware_sources(artifact: Artifact) -> dict[str, str]:
    """File name -> text of all that a board's project needs, apart from its own port."""
    return {**artifact.files, **binding_sources(artifact), PROTOCOL_LOOP: _runtime(PROTOCOL_LOOP)}


def binding_sources(artifact: Artifact) -> dict[str, str]:
    if f"{artifact.name.lower()}.c" in (PROTOCOL_LOOP, BINDING):
        raise UsageError(
            f"the test firmware has a file {artifact.name}.c of its own",
            remedy="Choose another --name.",
        )
    io_arguments = ["testedInputs", "testedOutputs"] if _has_own_buffers(artifact) else []
    binding = render(
        "cgen._tools.runner",
        f"{BINDING}.j2",
        name=artifact.name,
        prefix=artifact.name.upper(),
        identity=[f"{byte:#04x}" for byte in identity_of(artifact)],
        blocks=blocks_of(artifact),
        tensors=_tensors(artifact, "input") + _tensors(artifact, "output"),
        input_count=len(artifact.signature.inputs),
        output_count=len(artifact.signature.outputs),
        stateful=artifact.state_bytes > 0,
        external_io=_has_own_buffers(artifact),
        in_steps=artifact.runs_in_steps,
        by_rows=artifact.input_rows is not None,
        entry=entry_of(artifact),
        arguments=["&testedContext", *io_arguments],
    )
    return {HEADER: _runtime(HEADER), BINDING: binding}


def _has_own_buffers(artifact: Artifact) -> bool:
    """`NAME_step` knows only those in the arena."""
    return artifact.external_io and not artifact.runs_in_steps


def entry_of(artifact: Artifact) -> str:
    if artifact.runs_in_steps:
        return f"{artifact.name}_step"
    return f"{artifact.name}_run_io" if _has_own_buffers(artifact) else f"{artifact.name}_run"


def identity_of(artifact: Artifact) -> bytes:
    """Sixteen bytes that change with any of the generated files."""
    digest = hashlib.sha256()
    for name in sorted(artifact.files):
        digest.update(f"{name}\0{artifact.files[name]}\0".encode())
    return digest.digest()[:16]


def blocks_of(artifact: Artifact) -> list[FirmwareBlock]:
    prefix = artifact.name.upper()
    arena_size = (
        f"{prefix}_RUN_IO_ARENA_SIZE" if _has_own_buffers(artifact) else f"{prefix}_ARENA_SIZE"
    )
    blocks = [FirmwareBlock("the arena", arena_size, "testedContext.arena")]
    for pool in list(artifact.pools)[1:]:
        size = f"{prefix}_{pool.upper()}_SIZE"
        blocks.append(FirmwareBlock(f"the {pool} pool", size, f"testedContext.{pool}"))
    if artifact.state_bytes:
        blocks.append(
            FirmwareBlock("the state", f"{prefix}_STATE_SIZE", "testedContext.state", "STATE")
        )
    if _has_own_buffers(artifact):
        blocks += _tensors(artifact, "input") + _tensors(artifact, "output")
    if artifact.input_rows:
        blocks += _tensors(artifact, "input")[:1]
    return blocks


def _tensors(artifact: Artifact, side: str) -> list[FirmwareBlock]:
    is_input = side == "input"
    ports = artifact.signature.inputs if is_input else artifact.signature.outputs
    tensors = []
    for index in range(len(ports)):
        function = f"{artifact.name}_{side}{index}"
        external = f"tested{side.title()}s[{index}]"
        pointer = external if _has_own_buffers(artifact) else f"{function}(&testedContext)"
        if is_input and index == 0 and artifact.input_rows:
            pointer = "testedFrame"
        role = "INPUT" if is_input else "SCRATCH"
        tensors.append(FirmwareBlock(f"{side} {index}", f"{function.upper()}_BYTES", pointer, role))
    return tensors


def _runtime(file_name: str) -> str:
    return (RUNTIME / file_name).read_text(encoding="utf-8")
