"""Quantized operators, both here and in `op`, as in TVM."""

from typing import NoReturn

from cgen._base.left_out import missing_name
from cgen.relay.qnn import op, transform
from cgen.relay.qnn.op import *  # noqa: F403

__all__ = ["op", "transform"]
__all__ += op.__all__


def __getattr__(name: str) -> NoReturn:
    raise missing_name(__name__, name)
