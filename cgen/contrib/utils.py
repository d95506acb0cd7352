"""Temporary folders, as TVM scripts make them."""

import atexit
import os
import shutil
import tempfile
from pathlib import Path

__all__ = ["TempDirectory", "tempdir"]


class TempDirectory:
    """It lasts until `remove`, or until Python exits."""

    def __init__(self) -> None:
        self.temp_dir = tempfile.mkdtemp()
        self.path = Path(self.temp_dir)
        atexit.register(self.remove)

    def remove(self) -> None:
        shutil.rmtree(self.path, ignore_errors=True)

    def relpath(self, name: str) -> str:
        return str(self.path / name)

    def listdir(self) -> list[str]:
        return os.listdir(self.path)

    def __truediv__(self, name: str | os.PathLike[str]) -> Path:
        return self.path / name


def tempdir() -> TempDirectory:
    return TempDirectory()
