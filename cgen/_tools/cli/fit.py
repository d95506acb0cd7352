"""`cgen fit`."""

from __future__ import annotations

import json
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

import typer

from cgen._base.cores.core import all_parts
from cgen._base.cores.parts import KIB
from cgen._tools.cli.console import print_table, working
from cgen._tools.cli.options import Model, ModelOptions, with_shared_options
from cgen._tools.times import NEVER_CHECKED, UNKNOWN_ROUNDS

if TYPE_CHECKING:
    from cgen._tools.fitting import Fit


@with_shared_options
def fit(
    options: ModelOptions,
    model: Model,
    as_json: Annotated[bool, typer.Option("--json", help="Print a JSON list instead.")] = False,
) -> None:
    """List every known part, with a model's RAM, flash and time on it. This needs no toolchain."""
    from cgen._frontends.loading import in_file
    from cgen._tools.fitting import fit_every_part

    with working(f"Fitting {model.name}"):
        module = options.load(model)
        with in_file(model):
            fits = fit_every_part(module)
    if as_json:
        print(json.dumps([asdict(each) for each in fits], indent=2))
        return
    fits.sort(key=lambda each: (not each.fits, each.milliseconds))
    headers = ("part", "core", "MHz", "RAM", "of KB", "flash", "of KB", "modelled ms", "fits")
    print_table(headers, map(_row, fits))
    print("RAM, with the stack, and flash are the model's bytes. Your firmware needs room too.")
    print(f"Times are {NEVER_CHECKED}.")
    for part in all_parts():
        if part.real_core:
            print(f"The core of {part.name} is {part.real_core}, timed here as {part.core}.")
    if not all(each.rounds_are_known for each in fits):
        print(UNKNOWN_ROUNDS)


def _row(each: Fit) -> tuple[object, ...]:
    return (
        *(each.part, each.core, round(each.megahertz)),
        *(each.ram + each.stack, each.part_ram // KIB, each.flash, each.part_flash // KIB),
        each.milliseconds,
        "yes" if each.fits else f"no: {' and '.join(each.lacks)}",
    )
