"""Small pieces of C syntax, as lists of lines."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Iterable, Sequence

# Leaves room for three levels of indentation.
_WIDTH = 88
_NOUNS = "byte|channel|column|element|filter|group|input|pair|pixel|row|sum|tap|value|weight|word"


def indented(lines: Iterable[str]) -> list[str]:
    return [f"    {line}" if line else "" for line in lines]


def block(head: str, body: Iterable[str], otherwise: Sequence[str] = ()) -> list[str]:
    alternative = ["} else {", *indented(otherwise)] if otherwise else []
    return [f"{head} {{".lstrip(), *indented(body), *alternative, "}"]


def table(declaration: str, values: Iterable[int]) -> list[str]:
    lines = textwrap.wrap(" ".join(f"{value}," for value in values), _WIDTH)
    return [f"{declaration} = {{", *indented(lines), "};"]


def comment(lines: Iterable[str]) -> str:
    return "/* " + "\n * ".join(lines) + " */"


def grammatical(sentence: str) -> str:
    """Generators put numbers and types into fixed sentences. This makes the words agree."""
    sentence = re.sub(rf"(?<![\w,.-])(1 (?:[a-z]+ed |int\d+ )?(?:{_NOUNS}))s\b", r"\1", sentence)
    return re.sub(r"\b([Aa]) (?=int|8|1[18](?!\d))", r"\1n ", sentence)


def times(expression: str, factor: int) -> str:
    """The product, or nothing at all if the factor is 0."""
    if factor in (0, 1):
        return expression * factor
    return f"{grouped(expression)} * {factor}"


def grouped(expression: str) -> str:
    return f"({expression})" if " " in expression else expression


def call(function: str, arguments: Sequence[str]) -> list[str]:
    line = f"{function}({', '.join(arguments)});"
    if len(line) <= _WIDTH:
        return [line]
    return [f"{function}(", *indented((",\n".join(arguments) + ");").splitlines())]
