"""`cgen eval`, which compiles nothing."""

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
    with_shared_options,
)


@with_shared_options
def evaluate(
    options: ModelOptions,
    model: Model,
    inputs: Inputs = None,
    wav_step: WavStep = None,
    outputs: Outputs = None,
    labels: Labels = None,
    time_limit: TimeLimit = limits.INTERPRETER_SECONDS,
) -> None:
    """Run a model in the numpy interpreter."""
    from cgen._frontends.loading import in_file
    from cgen._ir.interpreter import run_model
    from cgen._ir.relay.signature import input_ports, signature_of
    from cgen._ir.relay.types import TensorType
    from cgen._ir.samples import given_samples, write_outputs
    from cgen._tools.checking.accuracy import predictions, read_labels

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
