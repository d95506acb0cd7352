"""The header that holds the types and helpers which the printed C uses.

Its paragraphs each define at most one name, and use only names from the paragraphs above.
"""

from __future__ import annotations

import re
from importlib import resources

HEADER = "cgen_runtime.h"
_NAME = re.compile(r"\bcgen_\w+")


def header_text(user: str | None = None) -> str:
    """The header; given the C that includes it, only what that C needs.

    Models need different parts, and may share a translation unit. So each part has its own guard.
    """
    text = resources.files("cgen.runtime_c").joinpath(HEADER).read_text(encoding="utf-8")
    if user is None:
        return text
    needed = set(_NAME.findall(user))
    kept = []
    for paragraph in reversed(text.rstrip().split("\n\n")):
        names = _NAME.findall(paragraph)
        if not names:
            kept.append(paragraph)
        elif names[0] in needed:
            needed.update(names)
            guard = f"{names[0].upper()}_DEFINED"
            kept.append(f"#ifndef {guard}\n#define {guard}\n{paragraph}\n#endif")
    return "\n\n".join(reversed(kept)) + "\n"
