"""How a command presents itself under `--help`."""

import inspect
from collections.abc import Callable
from typing import Any

import typer
from typer.core import TyperArgument, TyperCommand


class _Command(TyperCommand):
    """Describes its arguments itself, since some versions of Typer add their Python types."""

    @property
    def _arguments(self) -> list[TyperArgument]:
        return [each for each in self.params if isinstance(each, TyperArgument)]

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        return ["[OPTIONS]", *(str(each.metavar) for each in self._arguments)]

    def format_options(self, ctx: Any, formatter: Any) -> None:
        arguments = [(each.metavar, each.help) for each in self._arguments]
        options = [
            each.get_help_record(ctx) for each in self.get_params(ctx) if each.opts[0][0] == "-"
        ]
        for title, rows in ("Arguments", arguments), ("Options", options):
            if rows:
                with formatter.section(title):
                    formatter.write_dl(list(filter(None, rows)))

    def format_epilog(self, ctx: Any, formatter: Any) -> None:
        """On one line however long, so that it can be copied."""
        with formatter.section("Example"):
            formatter.write(f"  {self.epilog}\n")


def add_command(app: typer.Typer, command: Callable[..., None], example: str) -> None:
    """The example's first word names the command. The docstring's first sentence sums it up."""
    summary = inspect.cleandoc(command.__doc__ or "").partition(". ")[0].rstrip(".")
    name = example.split()[0]
    app.command(name, cls=_Command, short_help=f"{summary}.", epilog=f"cgen {example}")(command)
