"""What C text may call in libgcc, libm and libc, once it is compiled.

It is read from the text, since all generators of C end there. In doubt a call is assumed.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from cgen._ir.loops.c.syntax import LIBRARY_HEADERS


class EmulatedOperation(NamedTuple):
    """Something that C writes without a call, and that a core may need a routine for."""

    # A text may hold the operation if it matches both patterns.
    types: str
    operator: str
    # C that does it, on the variables that `ci/flash_sizes.py` declares.
    example: str


FLOAT = r"\bfloat\b|f32|f16|\df\b(?<!0x..)"
DOUBLE = r"\bdouble\b|f64"
LONG = r"int64_t|_[iu]64|INT64"
_COMPARISON = r" (?:[<>]=?|[=!]=) |isnan|isinf"
_DIVISION = r" [/%]=? "
# A remainder, a whole divisor, a quotient in an index, or any quotient where integers are about.
_INTEGER_DIVISION = (
    r" %=? | /=? \d+u?\b(?!\.)|\[[^]\n]* / |(?s:(?:int\d+_t|_[iu]\d\d) (?!\w+ = 0; ).* /=? )"
    r"|\bint .* / "
)
_TO_INTEGER = r"cgen_f\d\d_to_[iu]|\(u?int\d*(_t)?\)"


def _float_operations(name: str, types: str, x: str) -> dict[str, EmulatedOperation]:
    comparisons = " + ".join(f"({x} {each} {x})" for each in ("<", "<=", "==", ">=", ">"))
    return {
        # The compiler may turn a subtraction or a doubling into an addition, and a negation back.
        f"{name} add": EmulatedOperation(
            types, r" [-+]=? | \*=? 2\.0| 2\.0f? \* ", f"{x} = {x} + {x};"
        ),
        f"{name} subtract": EmulatedOperation(
            types, r"(?<![ep])-(?!\(?(float\))?INF)", f"{x} = {x} - {x};"
        ),
        f"{name} multiply": EmulatedOperation(types, r" [*/]=? ", f"{x} = {x} * {x};"),
        f"{name} divide": EmulatedOperation(types, r" /=? ", f"{x} = {x} / {x};"),
        f"{name} compare": EmulatedOperation(
            types, _COMPARISON, f"i = {comparisons} + isunordered({x}, {x});"
        ),
        f"{name} from integer": EmulatedOperation(types, rf"\({name}\)", f"{x} = i; {x} = u;"),
        f"{name} to integer": EmulatedOperation(types, _TO_INTEGER, f"i = {x}; u = {x};"),
    }


OPERATIONS = {
    **_float_operations("float", FLOAT, "f"),
    **_float_operations("double", DOUBLE, "d"),
    "double and float": EmulatedOperation(DOUBLE, FLOAT, "d = f; f = d;"),
    "double and long": EmulatedOperation(DOUBLE, LONG, "d = l; d = w; l = d; w = d;"),
    "divide": EmulatedOperation("", _INTEGER_DIVISION, "i = i / i + i % i; u = u / u + u % u;"),
    "long multiply": EmulatedOperation(LONG, r" \*=? ", "l = l * l;"),
    "long shift": EmulatedOperation(LONG, r"<<|>>", "l = l << i; l = l >> i; w = w >> i;"),
    "long divide": EmulatedOperation(LONG, _DIVISION, "l = l / l + l % l; w = w / w + w % w;"),
}

# Indices and loop counters are 32-bit integers.
_INDEXING = re.compile(r"\[[^][]*\]|for \(int.*")
# Float arithmetic has no whole numbers as operands.
_WHOLE_OPERAND = re.compile(r" [-+*/]=? \d+u?\b(?!\.)|(?<![\w.+-])\d+ [-+*/] ")
_FLOAT_DIVIDEND = re.compile(r"\.\d+f? / ")
_STORE = r"(?m)^\s*\w+\[.*\] = "
# The compiler makes these calls of loops that copy or fill.
_IDIOMS = {
    "memcpy": _STORE + r"(\(\w+\))?\w+(\[.*\])?;",
    "memmove": _STORE + r"(\(\w+\))?\w+(\[.*\])?;",
    "memset": _STORE + r"(\(\w+\))?-?[\w.]+;|\{0\}",
}


def without_indexing(text: str) -> str:
    return _INDEXING.sub("", text)


def library_calls(text: str) -> Iterator[str]:
    """The names of C functions and of `OPERATIONS`. The text includes the helpers that it calls."""
    yield from LIBRARY_HEADERS.keys() & re.findall(r"(\w+)\(", text)
    yield from (name for name, idiom in _IDIOMS.items() if re.search(idiom, text))
    values = without_indexing(text)
    fractions = _WHOLE_OPERAND.sub("", values)
    searched = {FLOAT: fractions, DOUBLE: fractions, LONG: values}
    searched[""] = _FLOAT_DIVIDEND.sub("", text)
    for name, (types, operator, _) in OPERATIONS.items():
        if re.search(types, text) and re.search(operator, searched[types]):
            yield name
