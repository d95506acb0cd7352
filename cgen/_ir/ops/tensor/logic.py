"""Comparisons, and operators on truth values and on bits.

A shift by a negative amount or by the type's width or more, which TVM leaves undefined, shifts
every bit out.
"""

from __future__ import annotations

import numpy as np

from cgen._base.dtypes import INTEGERS
from cgen._ir.loops import tir
from cgen._ir.ops.tensor.elementwise import BinaryOperator, UnaryOperator
from cgen._ir.relay.operator import Pattern, operator


class ComparisonOperator(BinaryOperator):
    gives_bool = True


@operator("equal", Pattern.BROADCAST)
class Equal(ComparisonOperator):
    on_arrays = staticmethod(np.equal)
    on_elements = staticmethod(tir.EQ)


@operator("not_equal", Pattern.BROADCAST)
class NotEqual(ComparisonOperator):
    on_arrays = staticmethod(np.not_equal)
    on_elements = staticmethod(tir.NE)


@operator("less", Pattern.BROADCAST)
class Less(ComparisonOperator):
    on_arrays = staticmethod(np.less)
    on_elements = staticmethod(tir.LT)


@operator("less_equal", Pattern.BROADCAST)
class LessEqual(ComparisonOperator):
    on_arrays = staticmethod(np.less_equal)
    on_elements = staticmethod(tir.LE)


@operator("greater", Pattern.BROADCAST)
class Greater(ComparisonOperator):
    on_arrays = staticmethod(np.greater)
    on_elements = staticmethod(tir.GT)


@operator("greater_equal", Pattern.BROADCAST)
class GreaterEqual(ComparisonOperator):
    on_arrays = staticmethod(np.greater_equal)
    on_elements = staticmethod(tir.GE)


@operator("logical_not", Pattern.ELEMWISE)
class LogicalNot(UnaryOperator):
    dtypes = ("bool",)
    on_arrays = staticmethod(np.logical_not)
    on_elements = staticmethod(tir.Not)


@operator("logical_and", Pattern.BROADCAST)
class LogicalAnd(BinaryOperator):
    dtypes = ("bool",)
    on_arrays = staticmethod(np.logical_and)
    on_elements = staticmethod(tir.And)


@operator("logical_or", Pattern.BROADCAST)
class LogicalOr(BinaryOperator):
    dtypes = ("bool",)
    on_arrays = staticmethod(np.logical_or)
    on_elements = staticmethod(tir.Or)


@operator("logical_xor", Pattern.BROADCAST)
class LogicalXor(BinaryOperator):
    dtypes = ("bool",)
    on_arrays = staticmethod(np.logical_xor)
    on_elements = staticmethod(tir.NE)


@operator("bitwise_not", Pattern.ELEMWISE)
class BitwiseNot(UnaryOperator):
    dtypes = ("bool", *INTEGERS)
    on_arrays = staticmethod(np.invert)
    on_elements = staticmethod(tir.bitwise_not)


@operator("bitwise_and", Pattern.BROADCAST)
class BitwiseAnd(BinaryOperator):
    dtypes = ("bool", *INTEGERS)
    on_arrays = staticmethod(np.bitwise_and)
    on_elements = staticmethod(tir.bitwise_and)


@operator("bitwise_or", Pattern.BROADCAST)
class BitwiseOr(BinaryOperator):
    dtypes = ("bool", *INTEGERS)
    on_arrays = staticmethod(np.bitwise_or)
    on_elements = staticmethod(tir.bitwise_or)


@operator("bitwise_xor", Pattern.BROADCAST)
class BitwiseXor(BinaryOperator):
    dtypes = ("bool", *INTEGERS)
    on_arrays = staticmethod(np.bitwise_xor)
    on_elements = staticmethod(tir.bitwise_xor)


@operator("left_shift", Pattern.BROADCAST)
class LeftShift(BinaryOperator):
    dtypes = INTEGERS
    on_arrays = staticmethod(np.left_shift)
    on_elements = staticmethod(tir.shift_left)


@operator("right_shift", Pattern.BROADCAST)
class RightShift(BinaryOperator):
    dtypes = INTEGERS
    on_arrays = staticmethod(np.right_shift)
    on_elements = staticmethod(tir.shift_right)
