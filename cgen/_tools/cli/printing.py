"""`cgen print`."""

import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from cgen._base.cores.core import find_target
from cgen._base.errors import UsageError
from cgen._tools.cli.options import CompileOptions, Model, option, with_shared_options

_STAGES = ("optimized", "layers", "plan")


@dataclass(frozen=True, kw_only=True)
class _PrintOptions(CompileOptions):
    target: Annotated[str, option(metavar="TARGET", help="The core, which a stage needs.")] = ""


@with_shared_options
def print_model(
    options: _PrintOptions,
    model: Model,
    stage: Annotated[str | None, option(metavar="STAGE", help=", ".join(_STAGES) + ".")] = None,
) -> None:
    """Print a model as Relay text, which every command can read again, or a stage of compiling."""
    from cgen._tools.options import require_choice

    if stage is not None:
        require_choice(stage, _STAGES, "--stage")
        if not options.target:
            raise UsageError("--stage needs a target", remedy="Add one, as in --target cortex-m4.")
    # As bytes, so that the text is the same whatever the platform's encoding and line ends.
    rest = memoryview(_text(options, model, stage).encode())
    # Under PYTHONUNBUFFERED a write to a full disk takes what fits, and only the next one fails.
    while rest:
        rest = rest[sys.stdout.buffer.write(rest) :]


def _text(options: CompileOptions, model: Path, stage: str | None) -> str:
    from cgen._frontends.loading import in_file
    from cgen._ir.relay.text import print_module

    if stage is None:
        module = options.load(model)
        with in_file(model):
            return print_module(module)

    from cgen._backend.emit.printing import plan_text
    from cgen._lowering.layers.lowering import optimized_program, split_program
    from cgen._lowering.layers.printing import layers_text, optimized_text
    from cgen._lowering.sliding.windows import with_kept_rows

    if stage == "plan":
        plan = options.compile(model)._artifact.plan
        assert plan is not None
        return plan_text(plan)
    core, module = find_target(options.target, options.clock), options.load(model)
    with in_file(model):
        program = with_kept_rows(optimized_program(module, core))
        return layers_text(split_program(program)) if stage == "layers" else optimized_text(program)
