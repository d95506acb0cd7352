"""`cgen report`."""

from pathlib import Path
from typing import Annotated

import typer

from cgen._base.errors import Error
from cgen._base.files import check_not_an_input, write_file
from cgen._tools.cli.console import working
from cgen._tools.cli.options import CompileOptions, Model, option, with_shared_options


@with_shared_options
def report(
    options: CompileOptions,
    model: Model,
    output: Annotated[
        Path, option("-o", "--output", metavar="FILE.html", help="The page to write.")
    ],
    measured: Annotated[
        bool, typer.Option("--measure", help="Measure under QEMU, in place of estimates.")
    ] = False,
) -> None:
    """Write one HTML page on a model's layers, its arena, and its trade of RAM against speed."""
    from cgen._tools.checking.benchmark import measure
    from cgen._tools.report import report_html

    check_not_an_input(output, options.sources(model))
    compiled = options.compile(model)
    with working(f"Reporting on {compiled.name}"):
        figures = measure(compiled) if measured else None
        if figures and figures.missing:
            raise Error(figures.missing, remedy="Without --measure, the report has estimates.")
        page = report_html(compiled._artifact, figures)
    write_file(output, page.encode(errors="xmlcharrefreplace"))
    print(f"Wrote {output}.")
