"""Turns whatever stops a command into a short message and an exit status."""

from __future__ import annotations

import io
import os
import sys
import traceback
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NoReturn

from cgen._base.errors import Error, UsageError
from cgen._base.names import shortened
from cgen._tools.cli.console import printable

_INTERRUPTED = 130
_LONGEST_CAUSE = 400


@contextmanager
def warnings_as_messages() -> Iterator[None]:
    """Without the line of Python source, which tells a user nothing."""
    with warnings.catch_warnings():
        warnings.showwarning = lambda text, *_, **__: print(f"warning: {text}", file=sys.stderr)
        yield


@contextmanager
def failures_as_messages() -> Iterator[None]:
    # Python has no standard output if the caller closed it.
    sys.stdout = sys.stdout or io.TextIOWrapper(io.BytesIO())
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A name may hold characters that the terminal's encoding lacks.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        try:
            yield
        finally:
            _flush_output()
    except Error as error:
        _fail(str(error), 2 if isinstance(error, UsageError) else 1)
    except KeyboardInterrupt:
        sys.exit(_INTERRUPTED)
    except BrokenPipeError:
        sys.exit(1)
    except OSError as error:
        _fail(": ".join(map(str, filter(None, (error.filename, error.strerror or error)))))
    except MemoryError:
        _fail("the computer has run out of memory\nUse a smaller model, or fewer samples.")
    except Exception as exception:
        _fail(_as_bug(exception))


def _flush_output() -> None:
    try:
        sys.stdout.flush()
    except OSError:
        # Otherwise Python would try again as it exits, and complain.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        raise


def _as_bug(exception: Exception) -> str:
    frame = traceback.extract_tb(exception.__traceback__)[-1]
    cause = shortened(f"{type(exception).__name__}: {exception}", _LONGEST_CAUSE)
    return (
        f"internal error in {Path(frame.filename).name}:{frame.lineno}: {cause}\n"
        "This is a bug in cgen. Please report it, with the model and the command."
    )


def _fail(message: str, status: int = 1) -> NoReturn:
    # A message may quote a model's names and text.
    lines = [printable(line.replace("\t", " ")) for line in message.split("\n")]
    print("error:", "\n".join(lines), file=sys.stderr)
    sys.exit(status)
