"""The loop IR: scalar expressions, statements, functions and their passes."""

from cgen._ir.loops.intrinsics import (
    address_of,
    atan2,
    bitwise_and,
    bitwise_not,
    bitwise_or,
    bitwise_xor,
    call_extern,
    call_pure_extern,
    ceildiv,
    clz,
    copysign,
    exp2,
    exp10,
    hypot,
    infinity,
    ldexp,
    likely,
    log1p,
    nextafter,
    pow,
    reinterpret,
    ret,
    shift_left,
    shift_right,
)
from cgen._ir.loops.nodes import Buffer, Load
from cgen._ir.loops.stmt import PrimFunc
from cgen._ir.loops.tensor import decl_buffer
from cgen._ir.relay.types import AnyDim as Any
from cgen.tir import _functions, expr, ir_builder, stmt, stmt_functor, transform
from cgen.tir._functions import *  # noqa: F403
from cgen.tir.expr import *  # noqa: F403
from cgen.tir.stmt import *  # noqa: F403

__all__ = [
    "Any",
    "Buffer",
    "Load",
    "PrimFunc",
    "address_of",
    "atan2",
    "bitwise_and",
    "bitwise_not",
    "bitwise_or",
    "bitwise_xor",
    "call_extern",
    "call_pure_extern",
    "ceildiv",
    "clz",
    "copysign",
    "decl_buffer",
    "exp2",
    "exp10",
    "expr",
    "hypot",
    "infinity",
    "ir_builder",
    "ldexp",
    "likely",
    "log1p",
    "nextafter",
    "pow",
    "reinterpret",
    "ret",
    "shift_left",
    "shift_right",
    "stmt",
    "stmt_functor",
    "transform",
]
__all__ += _functions.__all__
__all__ += expr.__all__
__all__ += stmt.__all__
