"""Recursion that does not use Python's stack, for calls and values of any depth.

A task is a generator. To call another task it yields it, and is sent the result.
"""

from __future__ import annotations

from collections.abc import Generator
from typing import Any, TypeVar

from cgen._base.errors import Error

_Result = TypeVar("_Result")
Task = Generator[Any, Any, _Result]


def complete(task: Task[_Result]) -> _Result:
    """An `Error` travels up through the waiting tasks, which may catch it."""
    stack: list[Task[Any]] = [task]
    result: Any = None
    failure: Error | None = None
    while stack:
        try:
            stack.append(stack[-1].throw(failure) if failure else stack[-1].send(result))
            result, failure = None, None
        except StopIteration as finished:
            stack.pop()
            result, failure = finished.value, None
        except Error as error:
            stack.pop()
            failure = error.with_traceback(None)
    if failure:
        raise failure
    final: _Result = result
    return final
