"""Lets work clean up after itself when the process is told to end."""

from __future__ import annotations

import signal
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from types import FrameType

# Windows has no SIGHUP.
_ENDING = [each for each in signal.Signals if each.name in ("SIGHUP", "SIGTERM")]


@contextmanager
def unwinding_on_termination() -> Iterator[None]:
    """Meanwhile `kill` and a closed terminal unwind the stack, as Ctrl-C does.

    A signal that the program handles or ignores is left alone.
    """
    with ExitStack() as restore:
        if threading.current_thread() is threading.main_thread():
            for number in _ENDING:
                if signal.getsignal(number) == signal.SIG_DFL:
                    restore.callback(signal.signal, number, signal.SIG_DFL)
                    signal.signal(number, _leave)
        yield


def _leave(number: int, _frame: FrameType | None) -> None:
    raise SystemExit(128 + number)
