"""Tensor expressions: say what each element is, and leave the loops to the compiler."""

from cgen._ir.loops.schedule import Schedule, create_prim_func, create_schedule
from cgen._ir.loops.tensor import (
    ComputeOp,
    ExternOp,
    PlaceholderOp,
    Tensor,
    TensorSlice,
    compute,
    extern,
    placeholder,
    reduce_axis,
    size_var,
    thread_axis,
    var,
)
from cgen.tir import _functions
from cgen.tir._functions import *  # noqa: F403

__all__ = [
    "ComputeOp",
    "ExternOp",
    "PlaceholderOp",
    "Schedule",
    "Tensor",
    "TensorSlice",
    "compute",
    "create_prim_func",
    "create_schedule",
    "extern",
    "placeholder",
    "reduce_axis",
    "size_var",
    "thread_axis",
    "var",
]
__all__ += _functions.__all__
