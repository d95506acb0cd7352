"""`cgen run`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated

from cgen._base import limits
from cgen._base.cores.core import DEFAULT_BAUD
from cgen._base.names import counted
from cgen._tools.cli.console import print_accuracy, print_outputs, working
from cgen._tools.cli.options import (
    CompileOptions,
    Inputs,
    Labels,
    Model,
    Outputs,
    TimeLimit,
    WavStep,
    option,
    with_shared_options,
)

if TYPE_CHECKING:
    from cgen._tools.compiler import Compiled
    from cgen._tools.runner import RunResult

_RANDOM_SAMPLES_NOTE = " (random, since no --inputs were given)"


@with_shared_options
def run_on_target(
    options: CompileOptions,
    model: Model,
    inputs: Inputs = None,
    wav_step: WavStep = None,
    outputs: Outputs = None,
    labels: Labels = None,
    time_limit: TimeLimit = limits.TARGET_SECONDS,
    port: Annotated[
        str | None,
        option(metavar="PORT", help="The serial port of a board with the test firmware."),
    ] = None,
    baud: Annotated[int, option(metavar="RATE", help="The port's baud rate.")] = DEFAULT_BAUD,
) -> None:
    """Build a model, run it under QEMU or on a board, and compare it with the interpreter."""
    from cgen._ir.samples import given_samples, write_outputs
    from cgen._tools.checking.accuracy import predictions, read_labels
    from cgen._tools.checking.verification import check_outputs
    from cgen._tools.runner import RunOptions, run

    options.check_files(model, inputs, outputs, labels)
    compiled = options.compile(model)
    samples = given_samples(inputs, compiled.inputs, wav_step)
    classes = read_labels(labels, len(samples.inputs), compiled.outputs) if labels else None
    with working(f"Running on {compiled.target}") as progress:
        how = RunOptions(time_limit=time_limit, port=port, baud=baud, progress=progress)
        result = run(compiled._artifact, samples.inputs, how)
    if outputs:
        write_outputs(outputs, result.outputs, samples.sequence, inputs)
    with working("Comparing with the interpreter"):
        check_outputs(compiled, samples.inputs, result.outputs, how)
    print_outputs(compiled.outputs, result.outputs)
    count = counted(len(samples.inputs), "sample") + ("" if inputs else _RANDOM_SAMPLES_NOTE)
    print(f"{compiled.name} on {compiled.target} matches the interpreter on {count}.")
    if classes is not None:
        print_accuracy(predictions(compiled.outputs[0], result.outputs), classes)
    print(_costs(compiled, result))


def _costs(compiled: Compiled, result: RunResult) -> str:
    figures = {
        "instructions": max(result.instructions, default=None),
        "cycles": max(result.cycles, default=None),
        "bytes of arena and state": compiled.ram,
        "of stack": result.stack_bytes,
        "of flash": result.flash_bytes,
    }
    return ", ".join(f"{value:,} {unit}" for unit, value in figures.items() if value is not None)
