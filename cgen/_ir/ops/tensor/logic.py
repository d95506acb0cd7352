"""Comparisons, and operators on truth values and on bits.

A shift by a negative amount or by the type's width or more, which TVM leaves undefined, shifts
every bit out.
"""

from __future__ import annotations

import numpy as np

from cgen._base.dtypes import INTEGERS
from cgen._ir.loops import tir
from cgen._ir.ops.tensor.elementwise import BinaryOperator, UnaryOperator, define
from cgen._ir.relay.operator import Pattern, operator


class ComparisonOperator(BinaryOperator):
    gives_bool = True


Equal = define("equal", ComparisonOperator, np.equal, tir.EQ)
NotEqual = define("not_equal", ComparisonOperator, np.not_equal, tir.NE)
Less = define("less", ComparisonOperator, np.less, tir.LT)
LessEqual = define("less_equal", ComparisonOperator, np.less_equal, tir.LE)
Greater = define("greater", ComparisonOperator, np.greater, tir.GT)
GreaterEqual = define("greater_equal", ComparisonOperator, np.greater_equal, tir.GE)


@operator("logical_not", Pattern.ELEMWISE)
class LogicalNot(UnaryOperator):
    dtypes = ("bool",)
    on_arrays = staticmethod(np.logical_not)
    on_elements = staticmethod(tir.Not)


class _Logical(BinaryOperator):
    dtypes = ("bool",)


LogicalAnd = define("logical_and", _Logical, np.logical_and, tir.And)
LogicalOr = define("logical_or", _Logical, np.logical_or, tir.Or)
LogicalXor = define("logical_xor", _Logical, np.logical_xor, tir.NE)


@operator("bitwise_not", Pattern.ELEMWISE)
class BitwiseNot(UnaryOperator):
    dtypes = ("bool", *INTEGERS)
    on_arrays = staticmethod(np.invert)
    on_elements = staticmethod(tir.bitwise_not)


class _Bitwise(BinaryOperator):
    dtypes = ("bool", *INTEGERS)


BitwiseAnd = define("bitwise_and", _Bitwise, np.bitwise_and, tir.bitwise_and)
BitwiseOr = define("bitwise_or", _Bitwise, np.bitwise_or, tir.bitwise_or)
BitwiseXor = define("bitwise_xor", _Bitwise, np.bitwise_xor, tir.bitwise_xor)


class _Shift(BinaryOperator):
    dtypes = INTEGERS


LeftShift = define("left_shift", _Shift, np.left_shift, tir.shift_left)
RightShift = define("right_shift", _Shift, np.right_shift, tir.shift_right)
