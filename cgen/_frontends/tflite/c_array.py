"""Recover a .tflite file from C source that holds it as an array of numbers or as a string."""

from __future__ import annotations

import functools
import re

from cgen._base.errors import Error

_STRING = r'"([^"\\\n]*(?:\\.[^"\\\n]*)*)"'
# A string comes first, since it may hold what looks like a comment.
_NOT_CODE = re.compile(
    rf"{_STRING}|/\*.*?(?:\*/|\Z)|//[^\n]*|^[ \t]*#[^\n]*", re.DOTALL | re.MULTILINE
)
_ADJACENT_STRINGS = re.compile(rf"(?:{_STRING}\s*)+", re.DOTALL)
_ESCAPE = re.compile(r"\\(x[0-9a-fA-F]+|[0-7]{1,3}|.)", re.DOTALL)
_CONTROLS = {**dict(zip("abfnrtv", "\a\b\f\n\r\t\v")), "\n": ""}
# A shorter list cannot reach to the end of the identifier.
_NUMBER_LIST = re.compile(r"\{([-\s,\w]{15,})\}")
_LITERAL = re.compile(r"[-\w]+")
_IDENTIFIER_BYTES = slice(4, 8)


def read_c_array(source: str) -> bytes:
    """The bytes of the one array in `source` that is a TensorFlow Lite model."""
    # Such files are often C++, and have includes and macros, so a C parser cannot read them.
    code = _NOT_CODE.sub(lambda found: " " if found[1] is None else found[0], source)
    arrays = [*map(_bytes_of, _NUMBER_LIST.findall(code))]
    arrays += (_string_bytes(found[0]) for found in _ADJACENT_STRINGS.finditer(code))
    models = [array for array in arrays if array[_IDENTIFIER_BYTES] == b"TFL3"]
    if not models and "TensorInfo_t tensorData" in code:
        raise Error(
            "this file holds a model that is already compiled, as by Edge Impulse's EON Compiler",
            remedy="Export it for TensorFlow Lite instead, and give that .tflite file.",
        )
    if not models:
        raise Error(
            "no array in this file holds a TensorFlow Lite model",
            remedy="Give the file that defines the array, as `xxd -i model.tflite` writes it.",
        )
    if len(models) > 1:
        raise Error(
            f"this file holds {len(models)} TensorFlow Lite models",
            remedy="Put the array to compile in a file of its own.",
        )
    return models[0]


def _string_bytes(literals: str) -> bytes:
    parts = (_ESCAPE.sub(_unescaped, part) for part in re.findall(_STRING, literals, re.DOTALL))
    return "".join(parts).encode("latin-1", errors="replace")


def _unescaped(escape: re.Match[str]) -> str:
    text = escape[1]
    if text[0] in "01234567" or len(text) > 1:
        return chr(int(text.removeprefix("x"), 16 if text[0] == "x" else 8) & 0xFF)
    return _CONTROLS.get(text, text)


def _bytes_of(initializer: str) -> bytes:
    """The bytes that a list of C literals stands for; none if it is another kind of list."""
    byte = functools.cache(_byte)
    try:
        return bytes(byte(literal[0]) for literal in _LITERAL.finditer(initializer))
    except ValueError:
        return b""


def _byte(literal: str) -> int:
    digits = literal.rstrip("uU")
    is_octal = digits.lstrip("-").startswith("0") and "x" not in digits.lower()
    value = int(digits, 8 if is_octal else 0)
    return value + 256 if value < 0 else value
