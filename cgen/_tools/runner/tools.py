"""Finds the programs that running needs, and keeps what they build from fixed sources."""

from __future__ import annotations

import hashlib
import os
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from cgen._base.cores.core import Core, Tool
from cgen._base.errors import Error

HOST_COMPILER = Tool(
    "gcc",
    debian="sudo apt install gcc libc6-dev",
    macos="xcode-select --install",
    windows="winget install BrechtSanders.WinLibs.POSIX.UCRT",
)


def compiler_of(target: Core) -> Tool:
    return target.machine.compiler if target.machine else HOST_COMPILER


def how_to_install(tool: Tool) -> str:
    """How to get the tool on this kind of computer."""
    command = {"darwin": tool.macos, "win32": tool.windows}.get(sys.platform, tool.debian)
    return f"Install it: {command}"


def locate(tool: Tool) -> str:
    remedy = f"{how_to_install(tool)}\n`cgen doctor` checks every tool."
    return locate_program(tool.program, remedy)


def locate_program(program: str, remedy: str) -> str:
    path = shutil.which(program)
    if path is None:
        raise Error(f"{program} is not installed, or not on PATH", remedy=remedy)
    return os.path.abspath(path)


def build_once(
    product: Path,
    command: Sequence[str],
    sources: Iterable[Path],
    build: Callable[[], object],
    cache: Path | None = None,
) -> None:
    """Copy `product` from a cache, by default the user's, or else `build` it and keep a copy.

    The key covers the program, its arguments and the sources' text. The cache only saves time, so
    one that cannot be read or written is passed over.
    """
    program = os.stat(command[0])
    digest = hashlib.sha256(repr((list(command), program.st_size, program.st_mtime_ns)).encode())
    for source in sources:
        digest.update(source.read_bytes() + b"\0")
    kept = (cache or _cache_folder()) / f"{digest.hexdigest()[:32]}{product.suffix}"
    with suppress(OSError):
        shutil.copyfile(kept, product)
        return
    build()
    with suppress(OSError):
        kept.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=kept.parent) as staging:
            os.replace(shutil.copy(product, staging), kept)


def _cache_folder() -> Path:
    configured = os.environ.get("XDG_CACHE_HOME") or os.environ.get("LOCALAPPDATA")
    return Path(configured or os.path.expanduser("~/.cache"), "cgen")
