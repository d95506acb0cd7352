"""Targets as TVM scripts name them."""

from typing import NoReturn

from cgen._base.left_out import missing_name
from cgen.target import target
from cgen.target.target import Target, TargetKind, micro

__all__ = ["Target", "TargetKind", "micro", "target"]


def __getattr__(name: str) -> NoReturn:
    raise missing_name(__name__, name)
