"""Tuples that can be passed to an executor's functions."""

from collections.abc import Iterable
from typing import Any

from cgen._ir.interpreter.values import TupleValue as ADT

__all__ = ["ADT", "tuple_object"]


def tuple_object(fields: Iterable[Any] | None = None) -> ADT:
    return ADT(*(fields or ()))
