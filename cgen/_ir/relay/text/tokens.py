"""Splits a text into tokens, and is the parser's cursor over them.

A token's kind is "local", "graph", "global", "identifier", "number", "string", "projection", "end",
or for punctuation its own text. The metadata section is not split.
"""

from __future__ import annotations

import re
import string
from collections.abc import Callable
from typing import TypeVar

from cgen._base import limits
from cgen._base.errors import Error
from cgen._ir.relay.diagnostics import ParseError, Position, SourceFile
from cgen._ir.relay.expr import Span
from cgen._ir.relay.text import spelling
from cgen._ir.relay.text.spelling import IDENTIFIER, NAME, NUMBER, STRING

_TOKEN = re.compile(
    rf"""\s*(?:
      (?P<line_comment>//[^\r\n]*)
    | (?P<comment>/\*)
    | (?P<graph>%\d+(?!\w))
    | (?P<local>%(?:{NAME}|{STRING}))
    | (?P<punctuation>->|=>|[<>=!]=|[-+*/<>=()\[\]{{}},;:?])
    | (?P<number>{NUMBER})
    | (?P<identifier>{IDENTIFIER})
    | (?P<projection>\.\d{{1,9}})
    | (?P<global>@(?:{NAME}|{STRING}))
    | (?P<string>{STRING})
    | (?P<version>\#\[version)
    | (?P<end>\#\[metadata\]|\Z)
    | (?P<stray>.)
    )""",
    re.VERBOSE | re.ASCII,
)
_COMMENT_BRACKET = re.compile(r"/\*|\*/")
_Item = TypeVar("_Item")


def _stray(character: str) -> str:
    if character == '"':
        return "this string is not closed on its line, or is too long"
    if character in string.digits:
        return "a number can only end in i16, i32, i64, f, f16, f32 or f64"
    return f"no token starts with {character!r} here"


class Tokens:
    def __init__(self, source: SourceFile) -> None:
        self.source = source
        self.kinds: list[str] = []
        self.texts: list[str] = []
        self._offsets: list[int] = []
        # The comment before the token of each index, if it gives a span.
        self._span_comments: dict[int, str] = {}
        self._depth = 0
        self._tokens_left = limits.TOKENS
        self.metadata_offset = self._split()
        self.seek(0)

    def _split(self) -> int:
        text, offset = self.source.text, 0
        while True:
            self._count_token(offset)
            found = _TOKEN.match(text, offset)
            assert found and found.lastgroup
            kind = found.lastgroup
            start, offset = found.span(kind)
            if kind == "comment":
                offset = self._skip_comment(start)
            elif kind == "stray":
                raise ParseError(_stray(found[kind]), position=Position(self.source, start))
            elif kind != "line_comment":
                self.kinds.append(found[kind] if kind == "punctuation" else kind)
                self.texts.append(found[kind])
                self._offsets.append(start)
                if kind == "end":
                    return offset

    def _count_token(self, offset: int) -> None:
        self._tokens_left -= 1
        if self._tokens_left < 0:
            raise ParseError(
                f"the program is longer than the limit of {limits.TOKENS:,} tokens",
                remedy="Write repeated parts as functions or loops.",
                position=Position(self.source, offset),
            )

    def _skip_comment(self, start: int) -> int:
        depth = 0
        for bracket in _COMMENT_BRACKET.finditer(self.source.text, start):
            if depth > 1:
                self._count_token(start)
            depth += 1 if bracket[0] == "/*" else -1
            if depth == 0:
                comment = self.source.text[start : bracket.end()]
                if " span=" in comment:
                    self._span_comments[len(self.kinds)] = comment
                return bracket.end()
        raise ParseError("this comment is never closed", position=Position(self.source, start))

    def seek(self, index: int) -> None:
        self.index = index
        self.kind = self.kinds[index]
        self.text = self.texts[index]

    @property
    def position(self) -> Position:
        return Position(self.source, self._offsets[self.index])

    @property
    def following(self) -> str:
        """The text of the token after this one."""
        return "" if self.kind == "end" else self.texts[self.index + 1]

    def advance(self) -> str:
        text = self.text
        if self.kind != "end":
            self.seek(self.index + 1)
        return text

    def accept(self, text: str) -> bool:
        if self.text != text:
            return False
        self.seek(self.index + 1)
        return True

    def expect(self, text: str) -> None:
        if not self.accept(text):
            raise self.unexpected(f"`{text}`")

    def take(self, kind: str, wanted: str) -> str:
        if self.kind != kind:
            raise self.unexpected(wanted)
        return self.advance()

    def listed(self, item: Callable[[], _Item], closing: str) -> list[_Item]:
        """Items up to the closing bracket, with commas between them and perhaps after the last."""
        items = []
        while not self.accept(closing):
            items.append(item())
            if self.text != closing and not self.accept(","):
                raise self.unexpected(f"`,` or `{closing}`")
        return items

    def grouped(self, item: Callable[[], _Item], pack: Callable[[list[_Item]], _Item]) -> _Item:
        """After `(`: one item in brackets, or a tuple of them."""
        items = self.listed(item, ")")
        is_tuple = len(items) != 1 or self.texts[self.index - 2] == ","
        return pack(items) if is_tuple else items[0]

    def take_span(self) -> Span | None:
        """The span in a comment just before this token. Only the first to ask gets it."""
        comment = self._span_comments.pop(self.index, None)
        return spelling.read_span(comment) if comment else None

    def descend(self) -> None:
        """Enter a nested part. An error ends the parse, so it need not `ascend`."""
        if self._depth >= limits.NESTING:
            raise ParseError(
                f"this is nested more than {limits.NESTING} deep",
                remedy="Name inner parts, as in `%0 = ...;`.",
                position=self.position,
            )
        self._depth += 1

    def ascend(self, result: _Item) -> _Item:
        self._depth -= 1
        return result

    def located(self, error: Error, position: Position | None = None) -> ParseError:
        """The error with a position: its own, the given one, or that of the last token read."""
        if isinstance(error, ParseError):
            return error
        position = position or Position(self.source, self._offsets[max(self.index - 1, 0)])
        return ParseError(error.cause, remedy=error.remedy, position=position)

    def unexpected(self, wanted: str) -> ParseError:
        found = "the end of the program" if self.kind == "end" else f"`{self.text[:40]}`"
        return ParseError(f"expected {wanted}, but found {found}", position=self.position)
