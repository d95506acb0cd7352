"""`cgen bench`."""

from __future__ import annotations

import json
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

import typer

from cgen._base.names import shortened
from cgen._tools.cli.console import print_table, printable, working
from cgen._tools.cli.options import CompileOptions, Models, with_shared_options
from cgen._tools.times import NEVER_CHECKED, time_caveats

if TYPE_CHECKING:
    from cgen._tools.checking.benchmark import Figures

_NAME_WIDTH = 32


@with_shared_options
def bench(
    options: CompileOptions,
    models: Models,
    as_json: Annotated[bool, typer.Option("--json", help="Print a JSON list instead.")] = False,
) -> None:
    """Measure instructions, RAM, stack and flash under QEMU, and model the time, by layer too."""
    from cgen._tools.checking.benchmark import measure

    results = []
    for model in models:
        compiled = options.compile(model)
        with working(f"Measuring {compiled.name} on {compiled.target}"):
            results.append(measure(compiled))
    if as_json:
        print(json.dumps([asdict(figures) for figures in results], indent=2))
        return
    for figures in results:
        _print_layers(figures)
    sizes = ("ram", "arena", "state", "stack", "flash", "linked")
    fields = ["model", "instructions", "cycles", "milliseconds", *sizes]
    fields += ["longest_step"] * any(figures.longest_step for figures in results)
    print_table(fields, ([getattr(figures, field) for field in fields] for figures in results))
    print(f"Sizes are in bytes. Cycles and times are {NEVER_CHECKED}.")
    print(*time_caveats(compiled._artifact.target), sep="\n")


def _print_layers(figures: Figures) -> None:
    print(f"{figures.model} on {figures.target}")
    if figures.missing:
        print(figures.missing, end="\n\n")
        return
    print_table(
        ("#", "layer", "output", "kernel", "instructions", "per MAC", "cycles", "hot loop"),
        (
            (
                number,
                shortened(layer.name, _NAME_WIDTH),
                "x".join(map(str, layer.output_shape)),
                layer.kernel + " (!)" * bool(layer.fallback_reason),
                layer.instructions,
                layer.instructions_per_mac,
                layer.cycles,
                layer.hot_loop_bytes,
            )
            for number, layer in enumerate(figures.layers)
        ),
    )
    for number, layer in enumerate(figures.layers):
        if layer.fallback_reason:
            print(f"(!) Layer {number}, {printable(layer.name)}, is slow: {layer.fallback_reason}.")
    print()
