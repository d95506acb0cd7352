"""`cgen quantize`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cgen._base.errors import UsageError
from cgen._base.files import check_not_an_input
from cgen._base.names import counted
from cgen._tools.cli.console import accuracy_text, print_table, printable, working
from cgen._tools.cli.options import Model, SourceOptions, option, parse_shapes, with_shared_options

if TYPE_CHECKING:
    from cgen._tools.quantizer import Quantized

# Below this many dB, an output is likely to differ in ways that matter.
_POOR_SNR = 20


@with_shared_options
def quantize_model(
    options: SourceOptions,
    model: Model,
    inputs: Annotated[
        Path, option(metavar="FILE.npz", help="The calibration samples: 100 to 1,000 real inputs.")
    ],
    output: Annotated[Path, option("-o", "--output", metavar="FILE.relay", help="What to write.")],
    test: Annotated[
        Path | None,
        option(metavar="FILE.npz", help="Samples to compare on. `labels` adds the accuracy."),
    ] = None,
    activations: Annotated[
        str, option(metavar="TYPE", help="int8 (default), or int16 for sensitive models.")
    ] = "int8",
) -> None:
    """Turn a float model into one of integer layers, with the same inputs and outputs."""
    from cgen._tools.quantizer import quantize

    check_not_an_input(output, [*options.sources(model), inputs, test])
    if output.suffix.lower() not in (".relay", ".txt"):
        raise UsageError(f"the result is Relay, not {output.name}", remedy="Name it FILE.relay.")
    with working(f"Quantizing {model.name}") as show:
        result = quantize(
            model,
            inputs,
            test=test,
            activations=activations,
            params=options.params,
            input_shapes=parse_shapes(options.input_shapes),
            progress=lambda task, done, total: show(done, total, task),
        )
    result.write(output)
    _print_layers(result)
    _print_comparison(result, "test" if test else "calibration")
    if activations == "int8" and min(result.comparison.snr.values(), default=_POOR_SNR) < _POOR_SNR:
        print("That is noisy. --activations int16 is slower, but usually far more exact.")
    print(f"Wrote {printable(str(output))}.")


def _print_layers(result: Quantized) -> None:
    if result.layers:
        rows = ([each.name, each.operator, each.dtype, each.snr] for each in result.layers)
        print_table(["Layer", "Operator", "Type", "SNR (dB)"], rows)
        print()
    if not result.float_layers:
        print("Every layer computes in integers.")
        return
    print("These layers stay in floating point:")
    left = ([e.name, ", ".join(e.operators), e.operations] for e in result.float_layers)
    print_table(["Layer", "Operators", "Operations"], left)
    print()


def _print_comparison(result: Quantized, kind: str) -> None:
    found = result.comparison
    samples = counted(found.samples, f"{kind} sample")
    for name, snr in found.snr.items():
        print(f"Signal-to-noise ratio of {printable(name)}: {snr:.1f} dB on {samples}")
    for when, right in (("before", found.right_before), ("after", found.right_after)):
        if right is not None:
            print(f"Accuracy {when}: {accuracy_text(right, found.samples)}")
