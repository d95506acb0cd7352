"""Errors that point into a text, with its line and a caret."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

from cgen._base.errors import Error

_EXCERPT_REACH = 60


@dataclass(frozen=True)
class SourceFile:
    name: str
    text: str = field(repr=False)


class Position(NamedTuple):
    """Where a node was read. Unlike a span, it is never printed as part of a program."""

    source: SourceFile
    offset: int

    @property
    def line(self) -> int:
        return self.source.text.count("\n", 0, self.offset) + 1

    @property
    def column(self) -> int:
        return self.offset - self.source.text.rfind("\n", 0, self.offset)

    def excerpt(self) -> str:
        """The source line, cut to the surroundings of the position, above a caret."""
        text = self.source.text
        start = self.offset - min(self.column - 1, _EXCERPT_REACH)
        line = text[start : self.offset + _EXCERPT_REACH].partition("\n")[0]
        shown = "".join(char if char.isprintable() else " " for char in line).rstrip()
        return f"    {shown}\n    {' ' * (self.offset - start)}^"

    def __str__(self) -> str:
        return f"{self.source.name}:{self.line}:{self.column}"


class DiagnosticError(Error):
    """A program that cannot be read, typed or run."""

    def __init__(
        self, cause: str, *, place: str = "", remedy: str = "", position: Position | None = None
    ) -> None:
        super().__init__(cause, place=place, remedy=remedy)
        self.position = position
        if position:
            self.at(str(position))

    def __str__(self) -> str:
        heading = ": ".join(filter(None, (self.place, self.cause)))
        excerpt = self.position.excerpt() if self.position else ""
        return "\n".join(filter(None, (heading, excerpt, self.remedy)))


class ParseError(DiagnosticError):
    """A text that is not Relay."""

    @property
    def message(self) -> str:
        return str(self)
