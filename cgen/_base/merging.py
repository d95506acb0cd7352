"""A three-way merge of text files, line by line."""

from __future__ import annotations

from collections.abc import Iterator
from difflib import SequenceMatcher
from typing import NamedTuple


class _Change(NamedTuple):
    """The lines that take the place of `base[start:stop]`."""

    start: int
    stop: int
    lines: tuple[bytes, ...]


def merged(base: bytes, ours: bytes, theirs: bytes) -> bytes | None:
    """`base` with the changes of both sides; None if they differ over the same place."""
    lines = base.splitlines(keepends=True)
    result: list[bytes] = []
    last = _Change(-1, 0, ())
    for change in sorted({*_changes(lines, ours), *_changes(lines, theirs)}):
        if change.start < last.stop or (change.start, change.stop) == (last.start, last.stop):
            return None
        result += [*lines[last.stop : change.start], *change.lines]
        last = change
    result += lines[last.stop :]
    # An editor may have dropped the last line end, where the other side added lines.
    return b"".join(result) if all(line.endswith(b"\n") for line in result[:-1]) else None


def _changes(base: list[bytes], text: bytes) -> Iterator[_Change]:
    lines = text.splitlines(keepends=True)
    for kind, start, stop, first, end in SequenceMatcher(None, base, lines, False).get_opcodes():
        if kind != "equal":
            yield _Change(start, stop, tuple(lines[first:end]))
