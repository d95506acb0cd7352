"""Compares the outputs of compiled code with the interpreter's, and says where they part."""

from __future__ import annotations

from collections.abc import Sequence

from cgen._base.dtypes import Array
from cgen._base.errors import Error
from cgen._ir.interpreter import run_model
from cgen._ir.samples import describe_port
from cgen._lowering.tolerance import allowed_steps
from cgen._tools.checking.comparison import difference
from cgen._tools.checking.tracing import first_wrong_layer
from cgen._tools.compiler import Compiled
from cgen._tools.runner import RunOptions

Samples = Sequence[Sequence[Array]]


def check_outputs(
    compiled: Compiled, inputs: Samples, outputs: Samples, options: RunOptions | None = None
) -> None:
    """Raise an `Error` at the first output that is wrong. `options` are those of the run."""
    ports = compiled.outputs
    steps = allowed_steps(compiled._module, ports)
    references = run_model(compiled._module, inputs)
    for number, (actual, expected) in enumerate(zip(outputs, references, strict=True)):
        for port, got, wanted, leeway in zip(ports, actual, expected, steps, strict=True):
            if found := difference(got, wanted, leeway):
                raise Error(
                    f"the output {describe_port(port)} is wrong: {found}",
                    place=f"{compiled.name} on {compiled.target}, sample {number}",
                    remedy=_diagnosis(compiled, inputs[: number + 1], options or RunOptions()),
                )


def _diagnosis(compiled: Compiled, inputs: Samples, options: RunOptions) -> str:
    try:
        culprit = first_wrong_layer(compiled._artifact, inputs, options)
    except Error as error:
        return f"Its layers could not be traced: {error}"
    if culprit:
        where = "Run again without the board, the" if options.port else "The"
        return f"{where} first that differs is {culprit}.\nDo not ship this build."
    if options.port:
        return "Without the board every layer is right, so check the board's build and its memory."
    return (
        "Every layer is right for the inputs that it got. So either the model magnifies "
        "floating-point rounding, or cgen rewrote the graph wrongly. Do not ship it unexplained."
    )
