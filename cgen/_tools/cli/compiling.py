"""`cgen compile`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated

import typer

from cgen._base.folders import marked, update_folder
from cgen._base.names import counted
from cgen._tools.cli.console import printable
from cgen._tools.cli.options import CompileOptions, Depfile, Folder, Model, with_shared_options
from cgen._tools.package.depfile import depfile_stamp
from cgen._tools.times import NEVER_CHECKED, UNKNOWN_ROUNDS, time_caveats, time_text

if TYPE_CHECKING:
    from cgen._tools.compiler import Compiled


@with_shared_options
def compile_model(
    options: CompileOptions,
    model: Model,
    output: Folder,
    depfile: Depfile = None,
    test_firmware: Annotated[
        bool, typer.Option("--test-firmware", help="Add the sources that `run --port` talks to.")
    ] = False,
) -> None:
    """Write a model as C. This needs no toolchain."""
    compiled = options.compile(model)
    files = compiled.files
    if test_firmware:
        from cgen._tools.runner import firmware_sources

        files = {name: marked(text) for name, text in firmware_sources(compiled._artifact).items()}
    # Ninja wants each target declared, so these are the files that every model has.
    products = [output / f"{compiled.name}{suffix}" for suffix in (".c", ".h")]
    sources = [*options.sources(model), *compiled._artifact.custom_sources]
    stamp = depfile_stamp(depfile, products, sources)
    update_folder(output, compiled._owner, files, stamp)
    print(f"Wrote {output / compiled.name}.h and its sources, for {compiled.target}.")
    print_sizes(compiled)


def print_sizes(compiled: Compiled) -> None:
    from cgen._backend.planner.arrival import has_planes
    from cgen._tools.advice import ram_advice

    artifact = compiled._artifact
    blocks = {**compiled._needed_pools, "state": artifact.state_bytes}
    parts = " + ".join(f"{name} {size:,}" for name, size in blocks.items())
    print(f"RAM    {compiled.ram:,} bytes ({parts})")
    if artifact.external_io:
        name = compiled.name
        print(f"       for {name}_run_io; {name}_run needs an arena of {compiled.arena_size:,}")
    if artifact.plan and (advice := ram_advice(artifact.plan, compiled._module)):
        print(f"       {advice}")
    print(
        f"Flash  up to {compiled.flash:,} bytes ({artifact.constant_bytes:,} of constants, exact, "
        f"+ {artifact.estimated_code_bytes:,} of code and libraries, estimated; "
        "`cgen bench` measures it)"
    )
    if compiled.cycles is not None and artifact.estimate:
        print(f"Time   about {time_text(compiled.cycles, artifact.target)} ({NEVER_CHECKED})")
        rounds = [] if artifact.estimate.rounds_are_known else [UNKNOWN_ROUNDS]
        for caveat in (*rounds, *time_caveats(artifact.target)):
            print(f"       {caveat}")
    if artifact.step_limit:
        print(f"Step   up to {artifact.step_limit:,} instructions in each {compiled.name}_step")
    if artifact.plan and (rows := artifact.input_rows):
        sizes = f"{rows:,} of {counted(compiled.inputs[0].nbytes // rows, 'byte')}"
        collected = "collected, since the model needs its input whole"
        if has_planes(compiled.inputs[0].shape):
            collected += "; if its channels come first, try --channels-last"
        print(
            f"Rows   {sizes}, {collected if artifact.plan.collects_rows else 'never whole in RAM'}"
        )
    for layer in artifact.layers:
        if layer.fallback_reason:
            print(f"Slow   {printable(layer.name)} uses generic loops: {layer.fallback_reason}")
