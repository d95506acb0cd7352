"""Quantized operators, both here and in `op`, as in TVM."""

from cgen.relay.qnn import op, transform
from cgen.relay.qnn.op import *  # noqa: F403

__all__ = ["op", "transform"]
__all__ += op.__all__
