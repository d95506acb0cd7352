"""Members of tar files. They carry no time or owner, so equal contents give equal files."""

import io
import json
import os
import tarfile
from typing import Any

from cgen._base.errors import Error


def add_member(archive: tarfile.TarFile, name: str, data: bytes) -> None:
    member = tarfile.TarInfo(name)
    member.size = len(data)
    archive.addfile(member, io.BytesIO(data))


def read_member(path: str | os.PathLike[str], name: str) -> bytes:
    try:
        with tarfile.open(path) as archive:
            if member := archive.extractfile(f"./{name}"):
                return member.read()
    except (KeyError, OSError, tarfile.TarError):
        pass
    remedy = "Give a file that `export_model_library_format` wrote."
    raise Error(f"cannot read {name} from it", place=str(path), remedy=remedy)


def read_descriptions(path: str | os.PathLike[str]) -> Any:
    """What an exported file says of each model, by name."""
    return json.loads(read_member(path, "metadata.json"))["modules"]
