"""Reading and writing the user's files, with failures as `Error`."""

from __future__ import annotations

import io
import json
import os
import shutil
import uuid
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from cgen._base import limits
from cgen._base.errors import Error
from cgen._base.signals import unwinding_on_termination


@contextmanager
def open_file(path: Path) -> Iterator[io.BufferedReader]:
    try:
        with path.open("rb") as file:
            if not file.peek(1):
                raise Error("the file is empty", place=str(path), remedy="Save or copy it again.")
            yield file
    except OSError as error:
        raise Error(
            f"cannot read it: {error.strerror}", place=str(path), remedy="Check the path."
        ) from None


def read_file(path: Path) -> bytes:
    with open_file(path) as file:
        data = file.read(limits.FILE_BYTES + 1)
    if len(data) > limits.FILE_BYTES:
        raise Error(
            f"the file is larger than the limit of {limits.FILE_BYTES >> 20} MiB",
            place=str(path),
            remedy="Use a smaller one.",
        )
    return data


def read_text(path: Path) -> str:
    """UTF-8, or the UTF-16 that PowerShell's `>` writes, with any kind of line end as a newline."""
    data = read_file(path)
    return io.TextIOWrapper(io.BytesIO(data), json.detect_encoding(data), errors="replace").read()


def is_same_file(one: Path | None, other: Path | None) -> bool:
    """Whether both lead to one file that exists, under whatever names."""
    with suppress(OSError):
        return bool(one and other and one.samefile(other))
    return False


def check_not_an_input(output: Path | None, inputs: Iterable[Path | None]) -> None:
    if any(is_same_file(output, source) for source in inputs):
        raise Error(
            "writing it would destroy an input of this command",
            place=str(output),
            remedy="Choose another name for the output.",
        )


def write_file(path: Path, data: bytes) -> None:
    """Write a file that the user named, whole or not at all. A link leads to the file meant."""
    if os.path.islink(path) and (os.path.isfile(path) or not os.path.exists(path)):
        path = Path(os.path.realpath(path))
    write_files({path: data})


def write_files(contents: Mapping[Path, bytes], stamps: Collection[Path] = ()) -> None:
    """Write all the files, or on a failure or an interrupt none.

    One that is unchanged keeps its timestamp, unless it is among the `stamps`.
    """
    path = None
    drafts = {}
    try:
        for path, data in contents.items():
            if not _holds(path, data) or path in stamps:
                drafts[path] = path.with_name(f".{uuid.uuid4().hex}.new")
        with unwinding_on_termination(), ExitStack() as undo:
            for path, draft in drafts.items():
                make_folder(path.parent, undo)
                _write_draft(path, draft, contents[path], undo)
            # Only renaming is left, which needs no space and hardly any time.
            for path, draft in drafts.items():
                undo.callback(_restore, path, _backup_of(draft))
                draft.replace(path)
            undo.pop_all()
            for draft in drafts.values():
                _remove(_backup_of(draft))
    except OSError as error:
        raise Error(
            f"cannot write it: {error.strerror}",
            place=str(path),
            remedy="Choose a place that can be written, with enough free space.",
        ) from None


def make_folder(folder: Path, undo: ExitStack) -> None:
    """`undo` removes the folders that this made, if they are empty."""
    for each in reversed([folder, *folder.parents]):
        if not each.exists():
            undo.callback(_remove_folder, each)
            each.mkdir(exist_ok=True)


def _holds(path: Path, data: bytes) -> bool:
    if path.exists() and not path.is_file():
        raise Error(
            f"cannot write it: it is a {'folder' if path.is_dir() else 'device or a pipe'}",
            place=str(path),
            remedy="Move it away, or choose another place.",
        )
    return path.exists() and path.stat().st_size == len(data) and path.read_bytes() == data


def _backup_of(draft: Path) -> Path:
    return draft.with_suffix(".old")


def _write_draft(path: Path, draft: Path, data: bytes, undo: ExitStack) -> None:
    undo.callback(_remove, draft)
    draft.write_bytes(data)
    if os.path.lexists(path):
        # A copy, so that a build in parallel never finds the file missing.
        undo.callback(_remove, _backup_of(draft))
        shutil.copyfile(path, _backup_of(draft), follow_symlinks=False)
        # Some shared drives refuse these.
        with suppress(OSError):
            shutil.copystat(path, _backup_of(draft), follow_symlinks=False)
            shutil.copymode(path, draft)


def _restore(path: Path, backup: Path) -> None:
    if os.path.lexists(backup):
        backup.replace(path)
    else:
        _remove(path)


def _remove(path: Path) -> None:
    with suppress(OSError):
        path.unlink()


def _remove_folder(path: Path) -> None:
    with suppress(OSError):
        path.rmdir()
