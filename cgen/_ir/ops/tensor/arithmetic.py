"""Arithmetic on two operands that broadcast together.

Integers wrap around, and bool is an integer of one bit. An integer divided by zero, which TVM
leaves undefined, has the quotient 0 and the remainder 0.
"""

from __future__ import annotations

import numpy as np

from cgen._base.dtypes import FLOATS, Array, is_float
from cgen._ir.loops import tir
from cgen._ir.ops.checks import NUMBERS
from cgen._ir.ops.tensor.elementwise import BinaryOperator
from cgen._ir.relay.operator import Pattern, operator


@operator("add", Pattern.BROADCAST)
class Add(BinaryOperator):
    def on_arrays(self, lhs: Array, rhs: Array) -> Array:
        return lhs ^ rhs if lhs.dtype == bool else lhs + rhs

    def on_elements(self, lhs: tir.PrimExpr, rhs: tir.PrimExpr) -> tir.PrimExpr:
        return tir.NE(lhs, rhs) if lhs.dtype == "bool" else lhs + rhs


@operator("subtract", Pattern.BROADCAST)
class Subtract(BinaryOperator):
    def on_arrays(self, lhs: Array, rhs: Array) -> Array:
        return lhs ^ rhs if lhs.dtype == bool else lhs - rhs

    def on_elements(self, lhs: tir.PrimExpr, rhs: tir.PrimExpr) -> tir.PrimExpr:
        return tir.NE(lhs, rhs) if lhs.dtype == "bool" else lhs - rhs


@operator("multiply", Pattern.BROADCAST)
class Multiply(BinaryOperator):
    on_arrays = staticmethod(np.multiply)

    def on_elements(self, lhs: tir.PrimExpr, rhs: tir.PrimExpr) -> tir.PrimExpr:
        return tir.And(lhs, rhs) if lhs.dtype == "bool" else lhs * rhs


@operator("power", Pattern.BROADCAST)
class Power(BinaryOperator):
    dtypes = FLOATS
    on_arrays = staticmethod(np.power)
    on_elements = staticmethod(tir.power)


@operator("maximum", Pattern.BROADCAST)
class Maximum(BinaryOperator):
    on_arrays = staticmethod(np.maximum)
    on_elements = staticmethod(tir.max)


@operator("minimum", Pattern.BROADCAST)
class Minimum(BinaryOperator):
    on_arrays = staticmethod(np.minimum)
    on_elements = staticmethod(tir.min)


class Division(BinaryOperator):
    dtypes = NUMBERS


@operator("floor_divide", Pattern.BROADCAST)
class FloorDivide(Division):
    on_elements = staticmethod(tir.floordiv)

    def on_arrays(self, lhs: Array, rhs: Array) -> Array:
        return np.floor(lhs / rhs) if is_float(lhs.dtype.name) else lhs // rhs


@operator("trunc_divide", Pattern.BROADCAST)
class TruncDivide(Division):
    def on_arrays(self, lhs: Array, rhs: Array) -> Array:
        if is_float(lhs.dtype.name):
            return np.trunc(lhs / rhs)
        return np.asarray((lhs - np.fmod(lhs, rhs)) // rhs)

    def on_elements(self, lhs: tir.PrimExpr, rhs: tir.PrimExpr) -> tir.PrimExpr:
        return tir.trunc(lhs / rhs) if is_float(lhs.dtype) else tir.truncdiv(lhs, rhs)


@operator("divide", Pattern.BROADCAST)
class Divide(Division):
    """The quotient of integers truncates toward zero."""

    on_elements = staticmethod(tir.div)

    def on_arrays(self, lhs: Array, rhs: Array) -> Array:
        return lhs / rhs if is_float(lhs.dtype.name) else TruncDivide().on_arrays(lhs, rhs)


@operator("floor_mod", Pattern.BROADCAST)
class FloorMod(Division):
    """What `floor_divide` leaves, which has the divisor's sign."""

    on_elements = staticmethod(tir.floormod)

    def on_arrays(self, lhs: Array, rhs: Array) -> Array:
        return lhs - np.floor(lhs / rhs) * rhs if is_float(lhs.dtype.name) else lhs % rhs


@operator("trunc_mod", Pattern.BROADCAST)
class TruncMod(Division):
    """What `trunc_divide` leaves, which has the dividend's sign."""

    def on_arrays(self, lhs: Array, rhs: Array) -> Array:
        return lhs - np.trunc(lhs / rhs) * rhs if is_float(lhs.dtype.name) else np.fmod(lhs, rhs)

    def on_elements(self, lhs: tir.PrimExpr, rhs: tir.PrimExpr) -> tir.PrimExpr:
        return lhs - tir.trunc(lhs / rhs) * rhs if is_float(lhs.dtype) else tir.truncmod(lhs, rhs)


@operator("mod", Pattern.BROADCAST)
class Mod(Division):
    """Like `trunc_mod`, but the remainder of floats is exact."""

    on_arrays = staticmethod(np.fmod)
    on_elements = staticmethod(tir.truncmod)
