"""How numbers, strings, names and spans are written, each next to the way it is read back.

The spelling is TVM's wherever that loses nothing.
"""

from __future__ import annotations

import json
import math
import re
from collections.abc import Iterator

import numpy as np

from cgen._base.dtypes import FLOATS, INTEGERS, Array, integer_range
from cgen._base.errors import Error
from cgen._ir.relay.expr import SourceName, Span
from cgen._ir.relay.ndarray import dtype_name

VERSION = "0.0.5"

# Each repetition of a group costs the matcher memory, so a token has a bounded number of them.
_REPEATS = "{0,100000}"
# A slash belongs to a name unless it opens a comment, and a colon unless a type may follow it.
_SLASH = r"/(?![/*])"
NAME = rf"[A-Za-z_]\w*(?:(?:{_SLASH}|(?:\.|::|:(?=\d))(?=\w|{_SLASH}))\w*){_REPEATS}"
IDENTIFIER = rf"[A-Za-z_]\w*(?:\.[A-Za-z_]\w*){_REPEATS}"
STRING = rf'"[^"\\\n]*(?:\\.[^"\\\n]*){_REPEATS}"'
NUMBER = r"(?:\d+(?:\.\d*)?(?:[eE][-+]?\d+)?(?:[fi]\d*)?|(?:inf|nan)f\d*)(?!\w)"

_NUMBER_PARTS = re.compile(r"(inf|nan|[^fi]+)(.*)")
_LINE_AND_COLUMN = re.compile(r"(.*):(-?\d{1,18}):(-?\d{1,18}) \*/")
_SUFFIXES = {
    "int16": "i16",
    "int32": "",
    "int64": "i64",
    "float16": "f16",
    "float32": "f",
    "float64": "f64",
}
_DTYPES = {suffix: dtype for dtype, suffix in _SUFFIXES.items()}
_DTYPES |= {"i": "int32", "i32": "int32", "f32": "float32"}
_RANGES: dict[str, tuple[float, float]] = {dtype: integer_range(dtype) for dtype in INTEGERS}
_RANGES |= {dtype: (float(np.finfo(dtype).min), float(np.finfo(dtype).max)) for dtype in FLOATS}
_MOST_DIGITS = 20


def read_number(text: str, negated: bool) -> tuple[int | float, str]:
    """The exact value of a literal, and the data type that its suffix names."""
    parts = _NUMBER_PARTS.fullmatch(text)
    assert parts
    digits, suffix = parts.groups()
    if suffix not in _DTYPES:
        raise Error(f"{suffix} names no type", remedy="Use i16, i32, i64, f16, f32 or f64.")
    sign = "-" if negated else ""
    if suffix.startswith("f") or not (suffix or digits.isdigit()):
        return float(sign + digits), _DTYPES[suffix or "f"]
    if not digits.isdigit() or len(digits) > _MOST_DIGITS:
        raise Error("this is not a 64-bit integer")
    value = int(sign + digits)
    return value, _DTYPES[suffix] if suffix or _fits(value, "int32") else "int64"


def read_scalar(text: str, negated: bool) -> Array:
    value, dtype = read_number(text, negated)
    if not _fits(value, dtype) and not text[0].isalpha():
        raise Error(f"{text} is out of the range of {dtype}")
    return np.array(value, dtype)


def _fits(value: float, dtype: str) -> bool:
    lowest, highest = _RANGES[dtype]
    return lowest <= value <= highest


def write_scalar(array: Array) -> str | None:
    """A literal that reads back to the same bits, if there is one."""
    dtype = dtype_name(array)
    if array.ndim or dtype not in (*_SUFFIXES, "bool"):
        return None
    if array.dtype.kind != "f":
        return f"{array.item()}{_SUFFIXES.get(dtype, '')}"
    for digits in _roundings(array.item()):
        value = float(digits)
        readable = _fits(value, dtype) or not math.isfinite(value)
        if readable and np.array(value, dtype).tobytes() == array.tobytes():
            return digits + _SUFFIXES[dtype]
    return None


def write_double(value: float) -> str:
    return next((digits for digits in _roundings(value) if float(digits) == value), "nan")


def _roundings(value: float) -> Iterator[str]:
    """TVM's six significant digits, then ever more."""
    return (f"{value:.{precision}g}" for precision in range(6, 18))


def write_string(text: str) -> str:
    return json.dumps(text, ensure_ascii=not text.isprintable())


def read_string(quoted: str) -> str:
    try:
        return str(json.loads(quoted, strict=False))
    except ValueError:
        raise Error("this string has a wrong escape", remedy="Escapes are JSON's.") from None


def local_name(name_hint: str) -> str:
    """TVM puts a `v` before a name that does not start with a letter."""
    prefixed = name_hint if name_hint[:1].isalpha() else f"v{name_hint}"
    return prefixed if re.fullmatch(NAME, prefixed, re.ASCII) else name_hint


def write_name(name: str) -> str:
    """What follows `%` or `@`."""
    return name if re.fullmatch(NAME, name, re.ASCII) else write_string(name)


def read_name(token: str) -> str:
    return read_string(token[1:]) if token[1] == '"' else token[1:]


def write_span(span: Span) -> str:
    name = span.source_name.name
    if not name.isprintable() or name.startswith('"') or "*/" in name or "/*" in name:
        name = json.dumps(name).replace("*", r"\u002a")
    return f"{name}:{span.line}:{span.column}"


def read_span(comment: str) -> Span | None:
    before, _, after = comment.partition(" span=")
    found = _LINE_AND_COLUMN.fullmatch(after)
    if not found or not (before == "/*" or before.startswith("/* ty=")):
        return None
    name, line, column = found[1], int(found[2]), int(found[3])
    if re.fullmatch(STRING, name):
        name = read_string(name)
    return Span(SourceName(name), line, line, column, column)
