"""Pieces of C text: types, literals, names, and operators with the brackets that they need."""

from __future__ import annotations

import itertools
import math
import re
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from cgen._base.dtypes import c_type
from cgen._ir.loops.datatypes import RANGES, bits

_LEVELS = ("?:", "||", "&&", "|", "^", "&", "== != < <= > >=", "<< >>", "+ -", "* / %")
_PRECEDENCE = {symbol: level for level, group in enumerate(_LEVELS) for symbol in group.split()}
_PREFIX = len(_LEVELS)
_LITERAL_SUFFIXES = {"uint32": "u", "int64": "LL", "uint64": "ULL"}

_EXACT = "ceil copysign fabs floor fmax fmin fmod ldexp nearbyint nextafter rint round sqrt trunc"
_ROUNDED = """acos acosh asin asinh atan atan2 atanh cbrt cos cosh erf erfc exp exp2 expm1 fdim fma
    hypot lgamma log log10 log1p log2 logb lrint lround pow remainder sin sinh tan tanh tgamma"""
LIBM = frozenset(name + suffix for name in f"{_EXACT} {_ROUNDED}".split() for suffix in ("", "f"))
LIBRARY_HEADERS = {
    **dict.fromkeys(LIBM, "math.h"),
    **dict.fromkeys(("abs", "labs", "llabs"), "stdlib.h"),
    **dict.fromkeys(("memcmp", "memcpy", "memmove", "memset"), "string.h"),
}
_WORDS = """asm auto bool break case char const continue default do double else enum errno extern
    false float for goto if inline int isfinite isinf isnan linux long register restrict return
    short signbit signed sizeof static struct switch true typedef typeof union unix unsigned void
    volatile while scratch"""
_RESERVED = frozenset(_WORDS.split()) | set(LIBRARY_HEADERS)


class Text(NamedTuple):
    """An expression, with the precedence of its outermost operator."""

    text: str
    level: int = _PREFIX

    def __str__(self) -> str:
        return self.text

    def at(self, level: int) -> str:
        return self.text if self.level >= level else f"({self.text})"


def infix(a: Text, symbol: str, b: Text) -> Text:
    """Also brackets what compilers warn about, such as a sum inside a shift."""
    level = _PRECEDENCE[symbol]
    if symbol in ("&&", "||"):
        left, right = (x.text if x.level == level else x.at(_PRECEDENCE["=="]) for x in (a, b))
    elif level == _PRECEDENCE["=="]:
        left, right = (f"({x})" if x.text[0] == "!" else x.at(level + 1) for x in (a, b))
    elif level >= _PRECEDENCE["+"]:
        left, right = a.at(level), b.at(level + 1)
    else:
        left, right = a.at(_PREFIX), b.at(_PREFIX)
    return Text(f"{left} {symbol} {right}", level)


def unbracketed(text: str) -> str:
    """Without a pair of brackets that encloses all the rest."""
    depths = itertools.accumulate((char == "(") - (char == ")") for char in text[:-1])
    return text[1:-1] if text[0] == "(" and all(depths) else text


def prefixed(prefix: str, a: Text) -> Text:
    return Text(f"-({a})" if prefix == "-" == a.text[0] else prefix + a.at(_PREFIX))


def ternary(condition: Text, a: Text, b: Text) -> Text:
    return Text(f"{condition.at(1)} ? {a.at(1)} : {b.at(1)}", 0)


def call(name: str, *args: Text) -> Text:
    return Text(f"{name}({', '.join(map(str, args))})")


def converted(a: Text, dtype: str) -> Text:
    return prefixed(f"({value_type(dtype)})", a)


def suffix(dtype: str) -> str:
    """A type's part in the names of the runtime's helpers, such as "i32"."""
    return f"{dtype[0]}{bits(dtype)}"


def value_type(dtype: str) -> str:
    """The type of a variable. It holds a float16 as a float."""
    return {"float16": "float", "handle": "void *", "void": "void"}.get(dtype) or c_type(dtype)


def memory_type(dtype: str) -> str:
    """The type through which an array is reached, whatever else its memory is used for."""
    if bits(dtype) <= 8:
        return c_type(dtype)
    return "cgen_u16" if dtype == "float16" else f"cgen_{suffix(dtype)}"


def literal(value: float, dtype: str) -> Text:
    if dtype in RANGES:
        if bits(dtype) >= 32 and value == RANGES[dtype][0] != 0:
            return Text(f"{dtype.upper()}_MIN")
        return Text(f"{int(value)}{_LITERAL_SUFFIXES.get(dtype, '')}")
    if not math.isfinite(value):
        name = Text("NAN" if math.isnan(value) else "INFINITY" if value > 0 else "-INFINITY")
        return converted(name, dtype) if dtype == "float64" else name
    # Both are the shortest digits that read back as the same number.
    return Text(repr(float(value)) if dtype == "float64" else f"{np.float32(value)!s}f")


def string_literal(value: str) -> Text:
    escaped = re.sub(rb"[^\w .,:=%-]", lambda found: b"\\%03o" % found[0][0], value.encode())
    return Text(f'"{escaped.decode()}"')


def words(text: str) -> list[str]:
    return re.findall(r"\w+", text)


def fresh_name(wanted: str, taken: Iterable[str]) -> str:
    """An identifier like `wanted` that is neither taken, nor a keyword, a type or a macro."""
    stem = re.sub(r"[^A-Za-z0-9]+", "_", wanted).strip("_")[:32]
    if len(stem) > 2:
        stem = stem.lower()
    if not stem[:1].isalpha() or stem.startswith("cgen_") or stem in _RESERVED:
        stem = f"v_{stem}"
    if stem.endswith("_t"):
        stem += "0"
    used = set(taken) | _RESERVED
    name, count = stem, 1
    while name in used:
        count += 1
        name = f"{stem}_{count}" if stem[-1].isdigit() else f"{stem}{count}"
    return name
