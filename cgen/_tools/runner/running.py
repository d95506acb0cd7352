"""Runs a model over samples, in one boot of its test firmware.

The state is reset once and then carried from sample to sample. Whatever the firmware finds wrong
becomes an `Error`, so a `RunResult` holds only outputs of a model that kept to its own memory.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from cgen._backend.emit.artifact import Artifact
from cgen._base.dtypes import Array
from cgen._base.errors import Error
from cgen._tools.runner import elf, firmware, tools
from cgen._tools.runner.build import FirmwareImage, build_image
from cgen._tools.runner.links import process_link, serial_link
from cgen._tools.runner.options import RunOptions
from cgen._tools.runner.plugins import Plugin, prepare_plugin
from cgen._tools.runner.processes import workspace
from cgen._tools.runner.protocol import Client, Damage, Fault, Link, Measurement, NoAnswer, RunFlags

Samples = Sequence[Sequence[Array]]

_EMULATOR_BOOT_SECONDS = 60
# Opening the port resets some boards, and their boot loaders wait a while.
_BOARD_BOOT_SECONDS = 10
# As in `cgen_firmware.h`.
_WRONG_ROWS = -100
_UNALIGNED = "unaligned access"


@dataclass(frozen=True)
class RunResult:
    """Outputs and costs. A figure that cannot be had where the model ran is empty or None."""

    # For each sample, its outputs.
    outputs: tuple[tuple[Array, ...], ...]
    # Under QEMU: for each sample, the instructions from the run function's first to its return.
    instructions: tuple[int, ...] = ()
    # On a board: for each sample, what its cycle counter advanced by.
    cycles: tuple[int, ...] = ()
    # Under QEMU: the most stack that any sample wrote to.
    stack_bytes: int | None = None
    # Text plus data of the generated objects, and their data plus bss.
    flash_bytes: int | None = None
    writable_bytes: int | None = None
    # Timer interrupts taken during all samples.
    interrupts: int = 0
    # Of a model that runs in steps: in instructions under QEMU, and in cycles on a board.
    longest_step: int | None = None


@dataclass(frozen=True)
class _Inference:
    outputs: tuple[Array, ...]
    measurement: Measurement


def run(artifact: Artifact, samples: Samples, options: RunOptions | None = None) -> RunResult:
    """Run each sample, which is one array for each input, where the target and options say."""
    options = options or RunOptions()
    check_request(artifact, samples, options)
    if options.progress:
        options.progress(0, len(samples))
    if options.port is not None:
        return _run_on_board(artifact, samples, options, options.port)
    with workspace() as folder:
        image = build_image(artifact, options, folder / "build")
        try:
            return _run_watched(artifact, image, samples, options)
        except Fault as fault:
            machine = artifact.target.machine
            if fault.kind != _UNALIGNED or not (machine and machine.aligned_flags):
                raise
            suspects = samples[: fault.samples_begun]
        _blame_assembly_if_unaligned(artifact, suspects, options, folder / "aligned")
        return run_image(artifact, image, samples, replace(options, check_alignment=False))


def check_request(artifact: Artifact, samples: Samples, options: RunOptions) -> None:
    """Refuse wrong options, wrong arrays and a missing emulator before anything is built."""
    options.check(artifact.target)
    ports = artifact.signature.inputs
    for number, sample in enumerate(samples):
        place = f"sample {number}"
        if len(sample) != len(ports):
            raise Error(f"the model has {len(ports)} inputs, not {len(sample)}", place=place)
        for port, array in zip(ports, sample):
            if (array.dtype.name, array.shape) != (port.dtype, port.shape):
                raise Error(
                    f"input {port.name} is {port.dtype} of shape {port.shape}, "
                    f"not {array.dtype.name} of shape {array.shape}",
                    place=place,
                )
    if artifact.target.machine and options.port is None:
        tools.locate(artifact.target.machine.compiler)
        tools.locate(artifact.target.machine.emulator)


def run_image(
    artifact: Artifact,
    image: FirmwareImage,
    samples: Samples,
    options: RunOptions,
    plugin: Plugin | None = None,
) -> RunResult:
    """Boot an image once, on the host or under QEMU with this plugin, and run the samples."""
    machine = artifact.target.machine
    arguments = plugin.emulator_arguments if plugin else ()
    with process_link(image.program, machine, options, arguments) as link:
        try:
            client = Client(link, _EMULATOR_BOOT_SECONDS, options.time_limit)
            inferences = _infer_all(client, artifact, samples, options)
        except Fault as fault:
            raise _located(fault, image) from None
    flash, writable = elf.object_sizes(image.model_objects) or (None, None)
    outputs = tuple(inference.outputs for inference in inferences)
    measured = [inference.measurement for inference in inferences] if machine else []
    _check_step(artifact, _longest_step(artifact, measured), options)
    return RunResult(
        outputs,
        instructions=tuple(each.count for each in measured),
        stack_bytes=max((each.stack_bytes for each in measured), default=None),
        flash_bytes=flash,
        writable_bytes=writable,
        interrupts=sum(each.interrupts for each in measured),
        longest_step=_longest_step(artifact, measured),
    )


def _longest_step(artifact: Artifact, measured: Iterable[Measurement]) -> int | None:
    longest = max((each.longest_step for each in measured), default=0)
    return longest if longest and artifact.runs_in_steps else None


def _check_step(artifact: Artifact, longest: int | None, options: RunOptions) -> None:
    """The limit is promised for the code as it is, at the usual levels of optimization."""
    is_plain = not (options.interrupts or options.extra_flags)
    is_promised = is_plain and options.optimization in ("-O2", "-Os")
    if is_promised and longest and artifact.step_limit and longest > artifact.step_limit:
        raise Error(
            f"a step took {longest:,} instructions, over its limit of {artifact.step_limit:,}",
            place=f"{artifact.name} on {artifact.target.label}",
            remedy="This is a fault of cgen. Do not rely on the limit with this toolchain.",
        )


def _located(fault: Fault, image: FirmwareImage) -> Fault:
    if fault.address:
        fault.cause += f" at {elf.describe_address(image.program, fault.address)}"
    return fault


def _run_watched(
    artifact: Artifact, image: FirmwareImage, samples: Samples, options: RunOptions
) -> RunResult:
    machine = artifact.target.machine
    if not (machine and options.watch_alignment):
        return run_image(artifact, image, samples, options)
    plugin = prepare_plugin("watch_alignment", machine, image.program, firmware.entry_of(artifact))
    result = run_image(artifact, image, samples, options, plugin)
    if address := plugin.report.read_text(encoding="ascii"):
        raise _located(Fault(_UNALIGNED, int(address)), image)
    return result


def _blame_assembly_if_unaligned(
    artifact: Artifact, samples: Samples, options: RunOptions, folder: Path
) -> None:
    """Compiled C may make unaligned accesses on this core. Forbid it, and see if any remain."""
    image = build_image(artifact, options, folder, aligned=True)
    _run_watched(artifact, image, samples, replace(options, progress=None, interrupts=False))


def _run_on_board(
    artifact: Artifact, samples: Samples, options: RunOptions, port: str
) -> RunResult:
    with serial_link(port, options.baud) as link:
        try:
            client = _greet_board(link, artifact, options)
            inferences = _infer_all(client, artifact, samples, options)
        except Error as error:
            if isinstance(error, Fault) and error.address:
                error.cause += f" at {error.address:#010x}"
            raise error.at(port) from None
    outputs = tuple(inference.outputs for inference in inferences)
    cycles = tuple(inference.measurement.count for inference in inferences)
    # A counter that is missing or stopped gives 0, which would meet any budget.
    longest = _longest_step(artifact, (inference.measurement for inference in inferences))
    return RunResult(outputs, cycles=cycles if any(cycles) else (), longest_step=longest)


def _greet_board(link: Link, artifact: Artifact, options: RunOptions) -> Client:
    try:
        client = Client(link, min(_BOARD_BOOT_SECONDS, options.time_limit), options.time_limit)
    except NoAnswer as error:
        error.remedy = f"Check that the board runs cgen's test firmware at {options.baud} baud."
        raise
    if client.identity != firmware.identity_of(artifact):
        raise Error(
            "the board holds another model, or this one compiled with other options",
            remedy="Build the test firmware again with the same model and options, and flash it.",
        )
    return client


def _infer_all(
    client: Client, artifact: Artifact, samples: Samples, options: RunOptions
) -> list[_Inference]:
    flags = RunFlags.INTERRUPTED if options.interrupts else RunFlags.NONE
    if options.check_alignment:
        flags |= RunFlags.TRAPPING_UNALIGNED
    client.poison()
    client.reset()
    inferences = []
    for number, sample in enumerate(samples):
        try:
            inferences.append(_infer(client, artifact, sample, flags))
        except Error as error:
            if isinstance(error, Fault):
                error.samples_begun = number + 1
            raise error.at(f"{artifact.name} on {artifact.target.label}, sample {number}") from None
        if options.progress:
            options.progress(number + 1, len(samples))
    return inferences


def _infer(
    client: Client, artifact: Artifact, sample: Sequence[Array], flags: RunFlags
) -> _Inference:
    client.poison()
    for index, array in enumerate(sample):
        client.write(index, array.astype(array.dtype.newbyteorder("<"), copy=False).tobytes())
    measurement = client.run(flags)
    _check_measurement(artifact, measurement)
    outputs = []
    for index, port in enumerate(artifact.signature.outputs, start=len(sample)):
        data = client.read(index, port.nbytes)
        outputs.append(np.frombuffer(data, port.dtype).reshape(port.shape))
    return _Inference(tuple(outputs), measurement)


def _check_measurement(artifact: Artifact, measurement: Measurement) -> None:
    if measurement.damage == Damage.CHANGED_INPUT:
        raise Error("the model changed an input that belongs to its caller")
    if measurement.damage != Damage.NONE:
        blocks = dict(enumerate(block.description for block in firmware.blocks_of(artifact)))
        side = "before the start" if measurement.damage == Damage.WROTE_BEFORE else "past the end"
        raise Error(f"the model wrote {side} of {blocks.get(measurement.damaged_block, 'a block')}")
    if measurement.status == _WRONG_ROWS:
        raise Error("the model did not ask for each row once, at an aligned address")
    for error in artifact.errors:
        if measurement.status == error.code:
            macro = f"{artifact.name.upper()}_ERROR_{error.name}"
            cause = f"{firmware.entry_of(artifact)} returned {macro}: {error.cause}"
            raise Error(cause, remedy=error.remedy)
    if measurement.status:
        raise Error(
            f"{firmware.entry_of(artifact)} returned {measurement.status}",
            remedy=f"{artifact.name}.h says what that means.",
        )
