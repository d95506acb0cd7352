"""Decides whether the clauses of a `match` cover every value.

A table has a row for each clause and a column for each part of the value that is still to be
looked at. Its first column splits it into one table for each constructor.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from cgen._base.errors import Error
from cgen._ir.relay.adt import (
    Match,
    Pattern,
    PatternConstructor,
    PatternTuple,
    PatternWildcard,
)
from cgen._ir.relay.module import IRModule

_Row = tuple[Pattern, ...]
_MOST_CELLS = 1_000_000
_ANYTHING = PatternWildcard()


def unmatched_cases(match: Match, module: IRModule) -> Iterator[Pattern]:
    """Patterns that together describe the values that no clause fits."""
    # Each table comes with the choices that led to it, which are a pattern's nodes in preorder.
    pending: list[tuple[list[_Row], _Row]] = [([(clause.lhs,) for clause in match.clauses], ())]
    cells = 0
    while pending:
        rows, choices = pending.pop()
        cells += len(choices) + sum(map(len, rows))
        if cells > _MOST_CELLS:
            raise Error("this match is too intricate to check", remedy="Write it as `match?`.")
        if not rows:
            yield _assemble(iter(choices))
        elif not any(all(map(_fits_anything, row)) for row in rows):
            head = next((row[0] for row in rows if not _fits_anything(row[0])), _ANYTHING)
            for choice in reversed(_alternatives(head, module)):
                pending.append((_split(rows, choice), (*choices, choice)))


def _alternatives(head: Pattern, module: IRModule) -> Sequence[Pattern]:
    if not isinstance(head, PatternConstructor):
        return [head]
    constructors = module[head.constructor.belong_to].constructors
    return [PatternConstructor(each, [_ANYTHING] * len(each.inputs)) for each in constructors]


def _assemble(choices: Iterator[Pattern]) -> Pattern:
    head = next(choices, _ANYTHING)
    fields = [_assemble(choices) for _ in head.patterns]
    if isinstance(head, PatternConstructor):
        return PatternConstructor(head.constructor, fields)
    return PatternTuple(fields) if isinstance(head, PatternTuple) else head


def _fits_anything(pattern: Pattern) -> bool:
    return not isinstance(pattern, PatternConstructor | PatternTuple)


def _split(rows: Sequence[_Row], choice: Pattern) -> list[_Row]:
    """The rows that fit `choice`, with their first column opened into one for each field."""
    table = []
    for head, *rest in rows:
        if _fits_anything(head):
            table.append((*[head] * len(choice.patterns), *rest))
        elif _constructor_name(head) == _constructor_name(choice):
            table.append((*head.patterns, *rest))
    return table


def _constructor_name(pattern: Pattern) -> str | None:
    return pattern.constructor.name_hint if isinstance(pattern, PatternConstructor) else None
