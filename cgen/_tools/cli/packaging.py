"""`cgen package`."""

import sys
from typing import Annotated

from cgen._tools.cli.compiling import print_sizes
from cgen._tools.cli.options import (
    CompileOptions,
    Depfile,
    Folder,
    Models,
    option,
    with_shared_options,
)
from cgen._tools.package.depfile import depfile_stamp
from cgen._tools.package.formats import FORMATS


@with_shared_options
def package_models(
    options: CompileOptions,
    models: Models,
    format: Annotated[str, option(metavar="FORMAT", help=", ".join(FORMATS) + ".")],
    output: Folder,
    depfile: Depfile = None,
) -> None:
    """Write models as a library for a build system, with an example. They share one arena."""
    from cgen._tools.options import require_choice
    from cgen._tools.package.packaging import package

    require_choice(format, tuple(FORMATS), "--format")
    compiled = [options.compile(model, named_after_file=len(models) > 1) for model in models]
    library = package(compiled, format, name=options.name)
    custom = [source for model in compiled for source in model._artifact.custom_sources]
    sources = [*options.sources(*models), *custom]
    stamp = depfile_stamp(depfile, map(output.joinpath, library.files), sources)
    library._write(output, stamp)
    print(f"Wrote the {FORMATS[format].title} library {library.name}; see {output / 'README.md'}.")
    for model in compiled:
        print(f"\n{model.name}, for {model.target}")
        print_sizes(model)
    if len(compiled) > 1:
        print(f"\nOne arena of {library.arena_size:,} bytes serves them all.")
    for warning in library.warnings:
        print(f"warning: {warning}", file=sys.stderr)
