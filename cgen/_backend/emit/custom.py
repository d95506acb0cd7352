"""The files that carry the C of custom operators. Their functions get the model's prefix."""

from __future__ import annotations

import re
from collections.abc import Sequence

from cgen._base.errors import Error
from cgen._lowering.custom.prototypes import UserFunction, symbol_of


def custom_files(functions: Sequence[UserFunction], name: str) -> dict[str, str]:
    files = {}
    owners: dict[str, UserFunction] = {}
    for function in functions:
        lines = [f"/* A custom operator's C. These names keep {name} apart from other models. */"]
        for external in function.externals:
            lines.append(f"#define {external} {name}_{symbol_of(external)}")
            other = owners.setdefault(external, function)
            if other.source != function.source:
                raise Error(
                    f"the files of {other.place} and of {function.place} both define {external}",
                    remedy="Rename one of the two, or make it static.",
                )
        text = "\n".join([*lines, "", function.source.rstrip(), ""])
        files[f"{name}_{symbol_of(function.externals[0])}.c"] = text
    return files


def custom_prototype(function: UserFunction, name: str) -> str:
    return f"void {name}_{function.symbol}({', '.join(map(str, function.parameters))});"


def with_prefixed_calls(body: str, functions: Sequence[UserFunction], name: str) -> str:
    for function in functions:
        body = re.sub(rf"\b{function.symbol}(?=\()", f"{name}_{function.symbol}", body)
    return body
