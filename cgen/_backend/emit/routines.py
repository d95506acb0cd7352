"""Writes a routine as C: a static function, or a declaration and assembly at file scope."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Iterable, Iterator
from itertools import groupby

from cgen._backend.emit.text import grammatical, indented
from cgen._backend.kernels.kernel import Routine

_DIRECTIVES_IN_A_LINE = 3
# The C types, and the runtime's names for them and their helpers.
_FLOAT_TYPES = {
    "float": re.compile(r"\bfloat\b|\bcgen_\w*f(16|32)"),
    "double": re.compile(r"\bdouble\b|\bcgen_\w*f64"),
}


def definition(name: str, routine: Routine, body: str) -> str:
    if routine.feature:
        head = _signature("CGEN_ASSEMBLY", name, routine) + ";"
        lines = [f"CGEN_ROUTINE({name},", *indented(_assembly_strings(body)), ")"]
    else:
        head = _signature(f"static {'inline' if routine.inline else 'CGEN_OPAQUE'}", name, routine)
        lines = ["{", *indented(textwrap.dedent(body).strip("\n").splitlines()), "}"]
    return "\n".join([f"/* {grammatical(routine.summary)} */", head, *lines])


def float_types(routines: Iterable[Routine]) -> set[str]:
    """The floating-point types that the C among these routines computes with."""
    code = "\n".join(
        text for each in routines if not each.feature for text in (*each.parameters, each.body)
    )
    return {name for name, pattern in _FLOAT_TYPES.items() if pattern.search(code)}


def _signature(specifiers: str, name: str, routine: Routine) -> str:
    head = f"{specifiers} void {name}("
    listed = ", ".join(routine.parameters) or "void"
    if len(head + listed) > 98:
        listed = "\n    " + ",\n    ".join(routine.parameters)
    return f"{head}{listed})"


def _assembly_strings(body: str) -> Iterator[str]:
    for unwinds, group in groupby(body.splitlines(), lambda line: ".cfi_" in line):
        lines = list(group)
        if not unwinds:
            yield from (grammatical(x.strip()) if "/*" in x else f'"{x}\\n"' for x in lines)
            continue
        for start in range(0, len(lines), _DIRECTIVES_IN_A_LINE):
            directives = map(str.strip, lines[start : start + _DIRECTIVES_IN_A_LINE])
            yield f'CGEN_UNWIND("{"; ".join(directives)}")'
