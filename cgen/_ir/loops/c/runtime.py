"""The header that holds the types and helpers which the printed C uses.

Its paragraphs each define at most one name, and use only names from the paragraphs above.
"""

from __future__ import annotations

import re
from importlib import resources

HEADER = "cgen_runtime.h"
_NAME = re.compile(r"\bcgen_\w+")


def header_text(user: str | None = None) -> str:
    """The header; given the C that includes it, only what that C needs."""
    text = resources.files("cgen.runtime_c").joinpath(HEADER).read_text(encoding="utf-8")
    if user is None:
        return text
    needed = set(_NAME.findall(user))
    kept = []
    for paragraph in reversed(text.split("\n\n")):
        names = _NAME.findall(paragraph)
        if not names or names[0] in needed:
            needed.update(names)
            kept.append(paragraph)
    return "\n\n".join(reversed(kept))
