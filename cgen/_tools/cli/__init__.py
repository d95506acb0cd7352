"""The `cgen` command. Its status is 1 for a wrong model, input or result, and 2 for usage.

Each command imports the compiler's stages only when it runs, so that help and mistakes are quick.
"""

from __future__ import annotations

import atexit
import gc
from typing import Annotated

import typer

import cgen
from cgen._tools.cli import (
    bench,
    compiling,
    doctor,
    fit,
    interpreting,
    packaging,
    printing,
    quantizing,
    reporting,
    running,
)
from cgen._tools.cli.failures import failures_as_messages, warnings_as_messages
from cgen._tools.package import cmake

# A compilation keeps most of what it makes, so frequent collections would only cost time.
_OBJECTS_BETWEEN_COLLECTIONS = 50_000

app = typer.Typer(
    help="Compile neural networks to standalone C for microcontrollers.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command("compile")(compiling.compile_model)
app.command("run")(running.run_on_target)
app.command("bench")(bench.bench)
app.command("fit")(fit.fit)
app.command("eval")(interpreting.evaluate)
app.command("quantize")(quantizing.quantize_model)
app.command("print")(printing.print_model)
app.command("package")(packaging.package_models)
app.command("report")(reporting.report)
app.command("doctor")(doctor.doctor)


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"cgen {cgen.__version__}")
        raise typer.Exit


def _show_cmake_dir(wanted: bool) -> None:
    if wanted:
        print(cmake.DIRECTORY.as_posix())
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
    cmake_dir: Annotated[
        bool,
        typer.Option("--cmake-dir", callback=_show_cmake_dir, help="Show where cgen.cmake lies."),
    ] = False,
) -> None:
    pass


def main() -> None:
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    # Spares the last collection, which is about a tenth of a small compilation.
    atexit.register(gc.freeze)
    with failures_as_messages(), warnings_as_messages():
        app(prog_name="cgen")
