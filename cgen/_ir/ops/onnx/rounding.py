"""ONNX's rounding of floats."""

from __future__ import annotations

import numpy as np

from cgen._base.dtypes import FLOATS
from cgen._ir.loops import tir
from cgen._ir.ops.tensor.elementwise import UnaryOperator
from cgen._ir.relay.operator import Pattern, operator


@operator("onnx.round", Pattern.ELEMWISE)
class RoundToEven(UnaryOperator):
    """To the nearest whole number, halves to the even one."""

    dtypes = FLOATS
    on_arrays = staticmethod(np.rint)
    on_elements = staticmethod(tir.nearbyint)
