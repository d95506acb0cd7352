"""`cgen eval`, which compiles nothing."""

from typing import Annotated

from cgen._base import limits
from cgen._base.errors import UsageError
from cgen._tools.cli.console import print_accuracy, print_outputs, working
from cgen._tools.cli.options import (
    Inputs,
    Labels,
    Model,
    ModelOptions,
    Outputs,
    TimeLimit,
    WavStep,
    option,
    with_shared_options,
)

_SAME_RESULTS = "As for `run`. It changes no result."


@with_shared_options
def evaluate(
    options: ModelOptions,
    model: Model,
    inputs: Inputs = None,
    wav_step: WavStep = None,
    outputs: Outputs = None,
    labels: Labels = None,
    time_limit: TimeLimit = limits.INTERPRETER_SECONDS,
    io: Annotated[str, option(metavar="MODE", help=_SAME_RESULTS)] = "arena",
    step: Annotated[str | None, option(metavar="N", help=_SAME_RESULTS)] = None,
) -> None:
    """Run a model in the numpy interpreter."""
    from cgen._frontends.loading import in_file
    from cgen._ir.interpreter import run_model
    from cgen._ir.relay.signature import input_ports, signature_of
    from cgen._ir.relay.types import TensorType
    from cgen._ir.samples import given_samples, write_outputs
    from cgen._tools.checking.accuracy import predictions, read_labels
    from cgen._tools.options import IO, parse_step, require_choice

    require_choice(io, IO, "--io")
    if step is not None:
        parse_step(step)
    if not time_limit > 0:
        raise UsageError("the time limit must be more than 0 seconds")
    options.check_files(model, inputs, outputs, labels)
    module = options.load(model)
    with in_file(model):
        ports = input_ports(module["main"])
    samples = given_samples(inputs, ports, wav_step)
    with in_file(model), working(f"Interpreting {model.name}"):
        results = run_model(module, samples.inputs, time_limit)
        first = [TensorType(array.shape, array.dtype.name) for array in results[0]]
        signature = signature_of(module["main"], first)
    classes = read_labels(labels, len(results), signature.outputs) if labels else None
    if outputs:
        write_outputs(outputs, results, samples.sequence, inputs)
    print_outputs(signature.outputs, results)
    if classes is not None:
        print_accuracy(predictions(signature.outputs[0], results), classes)
