"""The rules that tell Make, Ninja or CMake when a model must be compiled again.

Generated files that do not change keep their timestamps, so none of them can show that the work
is done. The depfile itself does: it is the first target of its rule, and is always written anew.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from cgen._base.errors import Error
from cgen._base.files import check_not_an_input


def depfile_stamp(
    depfile: Path | None, products: Iterable[Path], sources: Iterable[Path]
) -> dict[Path, bytes]:
    """The depfile, if one is wanted, in the form that `update_folder` takes."""
    if depfile is None:
        return {}
    paths = dict.fromkeys(each for source in sources for each in (source, *_external_data(source)))
    check_not_an_input(depfile, paths)
    targets = " ".join(map(_escaped, (depfile, *products)))
    needs = [_escaped(path) for path in paths]
    # With a rule of its own, a source that has gone makes the model stale, not the build fail.
    rules = [" \\\n  ".join([f"{targets}:", *needs]), *(f"{need}:" for need in needs)]
    return {depfile: os.fsencode("\n\n".join(rules) + "\n")}


def _escaped(path: Path) -> str:
    text = path.as_posix()
    if found := re.search(r"[\n\r\t\\;=|%]", text):
        raise Error(
            f"a Make rule cannot hold a path with {found[0]!r}",
            place=repr(text),
            remedy="Rename it, or give a relative path without that part.",
        )
    rest = text.removeprefix(path.drive)
    return path.drive + re.sub(r"([ #:])", r"\\\1", rest).replace("$", "$$")


def _external_data(source: Path) -> Iterator[Path]:
    """The files in which an ONNX model keeps its tensors."""
    if source.suffix.lower() != ".onnx":
        return
    import onnx

    pending: list[Any] = [onnx.load(source, load_external_data=False)]
    while pending:
        message = pending.pop()
        if isinstance(message, onnx.TensorProto):
            entries = message.external_data
            yield from (source.parent / each.value for each in entries if each.key == "location")
            continue
        for field, value in message.ListFields():
            if field.message_type:
                pending += [value] if hasattr(value, "ListFields") else value
