"""Recover a .tflite file from C source that holds it as an array, as `xxd -i` writes it."""

from __future__ import annotations

import functools
import re

from cgen._base.errors import Error

_NOT_CODE = re.compile(r"/\*.*?(?:\*/|\Z)|//[^\n]*|^[ \t]*#[^\n]*", re.DOTALL | re.MULTILINE)
# A shorter list cannot reach to the end of the identifier.
_NUMBER_LIST = re.compile(r"\{([-\s,\w]{15,})\}")
_LITERAL = re.compile(r"[-\w]+")
_IDENTIFIER_BYTES = slice(4, 8)


def read_c_array(source: str) -> bytes:
    """The bytes of the one array in `source` that is a TensorFlow Lite model."""
    # Such files are often C++, and have includes and macros, so a C parser cannot read them.
    arrays = map(_bytes_of, _NUMBER_LIST.findall(_NOT_CODE.sub(" ", source)))
    models = [array for array in arrays if array[_IDENTIFIER_BYTES] == b"TFL3"]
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
