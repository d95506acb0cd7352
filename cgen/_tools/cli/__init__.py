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
from cgen._tools.cli.help import add_command
from cgen._tools.package import cmake

# A compilation keeps most of what it makes, so frequent collections would only cost time.
_OBJECTS_BETWEEN_COLLECTIONS = 50_000

app = typer.Typer(
    help="Compile neural networks to standalone C for microcontrollers.",
    epilog="`cgen COMMAND --help` lists a command's options, and gives an example.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
add_command(app, compiling.compile_model, "compile model.tflite --target cortex-m4 -o gen")
add_command(app, running.run_on_target, "run model.tflite --target cortex-m4 --inputs samples.npz")
add_command(app, bench.bench, "bench model.tflite --target stm32l4r5")
add_command(app, fit.fit, "fit model.tflite")
add_command(app, interpreting.evaluate, "eval model.tflite --inputs samples.npz --outputs out.npz")
add_command(
    app, quantizing.quantize_model, "quantize model.onnx --inputs samples.npz -o int8.relay"
)
add_command(app, printing.print_model, "print model.tflite --stage layers --target cortex-m4")
add_command(
    app, packaging.package_models, "package model.tflite --target cortex-m4 --format cmake -o lib"
)
add_command(app, reporting.report, "report model.tflite --target cortex-m4 -o report.html")
add_command(app, doctor.doctor, "doctor")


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
