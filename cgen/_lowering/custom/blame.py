"""Turns an exception in a user's Python into an `Error` that gives the file and the line."""

from __future__ import annotations

import traceback

from cgen._base.errors import Error


def error_in(filename: str, exception: BaseException) -> Error:
    """The place is the innermost line of the file that was running."""
    frames = traceback.extract_tb(exception.__traceback__)
    lines = [frame.lineno for frame in frames if frame.filename == filename]
    cause = f"{type(exception).__name__}: {exception}".removesuffix(": ")
    if isinstance(exception, SyntaxError) and exception.filename == filename:
        lines, cause = [exception.lineno], f"SyntaxError: {exception.msg}"
    place = f"{filename}:{lines[-1]}" if lines and lines[-1] else filename
    if isinstance(exception, Error):
        return Error(exception.cause, place=exception.place, remedy=exception.remedy).at(place)
    return Error(cause, place=place)
