"""Keeps a model's names, which may hold any character, harmless in generated C."""

from __future__ import annotations

import re

from cgen._base.errors import UsageError

_IDENTIFIER = re.compile(r"[A-Za-z][A-Za-z0-9_]*")
_LONGEST_NAME = 64
_LONGEST_COMMENT = 72

# With the output folder on the include path, `<name>.h` would hide the header of that name.
_HEADERS = """
    alloca assert complex ctype endian errno features fenv float inttypes iso646
    limits locale malloc math memory newlib picolibc reent setjmp signal stdarg stdbool stddef
    stdint stdio stdlib string strings tgmath time unistd wchar wctype
"""
# Those of C++ too, since headers are read by both.
_KEYWORDS = """
    and asm auto bool break case catch char class const continue default delete do double else
    enum explicit export extern false float for friend goto if inline int long mutable namespace
    new not operator or private protected public register restrict return short signed sizeof
    static struct switch template this throw true try typedef typename typeof union unsigned using
    virtual void volatile while xor
"""
KEYWORDS = frozenset(_KEYWORDS.split())


def c_identifier(text: str) -> str:
    """A valid model name that resembles `text`."""
    name = re.sub(r"[^A-Za-z0-9_]", "_", text)[: _LONGEST_NAME - len("model_")]
    usable = _IDENTIFIER.fullmatch(name) and name.lower() not in _HEADERS.split()
    return name if usable else f"model_{name.lstrip('_')}".rstrip("_")


def check_name(name: str, what: str) -> None:
    if not _IDENTIFIER.fullmatch(name) or len(name) > _LONGEST_NAME:
        raise UsageError(
            f"{what} {name!r} is not a C identifier of at most {_LONGEST_NAME} characters",
            remedy=f"Use a letter followed by letters, digits and _, such as {c_identifier(name)}.",
        )
    if name.lower() in _HEADERS.split():
        raise UsageError(
            f"{what} {name!r} is that of a C header", remedy=f"Use {c_identifier(name)}."
        )


def shortened(text: str, width: int) -> str:
    """Converters put what tells layers apart at the start or at the end, so the middle goes."""
    half = (width - len("...")) // 2
    return text if len(text) <= width else f"{text[:half]}...{text[-half:]}"


def c_comment(text: str) -> str:
    """`text` as one short line of ASCII that can stand inside a C comment."""
    escaped = shortened(text, _LONGEST_COMMENT).encode("unicode_escape").decode("ascii")
    # A space parts the pairs that would open or close a comment, or begin a trigraph.
    return re.sub(r"(?<=\*)(?=/)|(?<=/)(?=\*)|(?<=\?)(?=\?)", " ", escaped)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
