"""Child processes and their scratch folder. Neither outlives the run, however that ends."""

from __future__ import annotations

import ctypes
import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from cgen._base.errors import Error
from cgen._base.signals import unwinding_on_termination

_PR_SET_PDEATHSIG = 1
_TOOL_SECONDS = 900
_QUOTED_LINES = 20
_QUOTED_COLUMNS = 240


@contextmanager
def workspace() -> Iterator[Path]:
    """A scratch folder, which goes even if the process is told to end."""
    with (
        unwinding_on_termination(),
        tempfile.TemporaryDirectory(prefix="cgen-", ignore_cleanup_errors=True) as folder,
    ):
        yield Path(folder)


@contextmanager
def child(
    command: Sequence[str], folder: Path, stderr: IO[bytes] | int, *, bound: bool = False
) -> Iterator[subprocess.Popen[bytes]]:
    """Start a process on pipes, and kill it and its own children on the way out.

    On Linux a `bound` process also dies if this one is killed outright. That makes it slower to
    start, so it is for programs that might never end.
    """
    try:
        process = subprocess.Popen(
            command,
            cwd=folder,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=stderr,
            start_new_session=True,
            preexec_fn=_die_with_parent() if bound else None,
        )
    except OSError as error:
        raise Error(f"cannot start {command[0]}: {error.strerror}") from None
    try:
        yield process
    finally:
        _kill(process)
        process.wait()
        for pipe in filter(None, (process.stdin, process.stdout)):
            with suppress(OSError):
                pipe.close()


def run_tool(command: Sequence[str], folder: Path, failure: str, remedy: str = "") -> str:
    """Run a compiler or the like to its end, and return all that it printed."""
    program = Path(command[0]).name
    with child(command, folder, subprocess.STDOUT) as process:
        try:
            printed = process.communicate(timeout=_TOOL_SECONDS)[0].decode(errors="replace")
        except subprocess.TimeoutExpired:
            raise Error(f"{failure}: {program} took more than {_TOOL_SECONDS} s") from None
    if process.returncode:
        raise Error(f"{failure}; {program} said:\n{quote(printed)}", remedy=remedy)
    return printed


def quote(printed: str) -> str:
    """The beginning of a program's messages, indented."""
    lines = printed.strip().splitlines()[:_QUOTED_LINES]
    return "\n".join(f"  {line[:_QUOTED_COLUMNS]}" for line in lines)


def _kill(process: subprocess.Popen[bytes]) -> None:
    if process.poll() is not None:
        return
    if sys.platform == "win32":
        process.kill()
    else:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)


def _die_with_parent() -> Callable[[], object] | None:
    if sys.platform != "linux":
        return None
    prctl = ctypes.CDLL(None).prctl
    return lambda: prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
