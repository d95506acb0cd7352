"""Fetches a file that a script names. Nothing else in cgen uses the network."""

from collections.abc import Sequence
from pathlib import Path

from cgen._base.errors import Error
from cgen._base.files import write_file

__all__ = ["download_testdata"]

_PATIENCE_SECONDS = 60


def download_testdata(
    url: str, relpath: str, module: str | Sequence[str] | None = None, overwrite: bool = False
) -> str:
    """The path of the file in TVM's own cache, `~/.tvm_test_data`. It is fetched if absent."""
    from http.client import HTTPException
    from urllib.request import urlopen

    folders = [module] if isinstance(module, str) else module or ()
    path = Path.home().joinpath(".tvm_test_data", *folders, relpath)
    if overwrite or not path.exists():
        try:
            with urlopen(url, timeout=_PATIENCE_SECONDS) as response:
                data = response.read()
        except (HTTPException, OSError, ValueError) as error:
            remedy = f"Check the address, or put the file at {path}."
            raise Error(f"cannot be fetched: {error}", place=url, remedy=remedy) from None
        write_file(path, data)
    return str(path)
