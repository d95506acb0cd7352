"""The elementary functions of floating-point numbers."""

from __future__ import annotations

import math

import numpy as np

from cgen._base.dtypes import FLOATS, Array
from cgen._ir.loops import tir
from cgen._ir.ops.tensor.elementwise import UnaryOperator
from cgen._ir.relay.operator import Pattern, operator


class FloatFunction(UnaryOperator):
    dtypes = FLOATS


@operator("exp", Pattern.ELEMWISE)
class Exp(FloatFunction):
    on_arrays = staticmethod(np.exp)
    on_elements = staticmethod(tir.exp)


@operator("log", Pattern.ELEMWISE)
class Log(FloatFunction):
    on_arrays = staticmethod(np.log)
    on_elements = staticmethod(tir.log)


@operator("log2", Pattern.ELEMWISE)
class Log2(FloatFunction):
    on_arrays = staticmethod(np.log2)
    on_elements = staticmethod(tir.log2)


@operator("log10", Pattern.ELEMWISE)
class Log10(FloatFunction):
    on_arrays = staticmethod(np.log10)
    on_elements = staticmethod(tir.log10)


@operator("sqrt", Pattern.ELEMWISE)
class Sqrt(FloatFunction):
    on_arrays = staticmethod(np.sqrt)
    on_elements = staticmethod(tir.sqrt)


@operator("sin", Pattern.ELEMWISE)
class Sin(FloatFunction):
    on_arrays = staticmethod(np.sin)
    on_elements = staticmethod(tir.sin)


@operator("cos", Pattern.ELEMWISE)
class Cos(FloatFunction):
    on_arrays = staticmethod(np.cos)
    on_elements = staticmethod(tir.cos)


@operator("tan", Pattern.ELEMWISE)
class Tan(FloatFunction):
    on_arrays = staticmethod(np.tan)
    on_elements = staticmethod(tir.tan)


@operator("asin", Pattern.ELEMWISE)
class Asin(FloatFunction):
    on_arrays = staticmethod(np.arcsin)
    on_elements = staticmethod(tir.asin)


@operator("acos", Pattern.ELEMWISE)
class Acos(FloatFunction):
    on_arrays = staticmethod(np.arccos)
    on_elements = staticmethod(tir.acos)


@operator("atan", Pattern.ELEMWISE)
class Atan(FloatFunction):
    on_arrays = staticmethod(np.arctan)
    on_elements = staticmethod(tir.atan)


@operator("sinh", Pattern.ELEMWISE)
class Sinh(FloatFunction):
    on_arrays = staticmethod(np.sinh)
    on_elements = staticmethod(tir.sinh)


@operator("cosh", Pattern.ELEMWISE)
class Cosh(FloatFunction):
    on_arrays = staticmethod(np.cosh)
    on_elements = staticmethod(tir.cosh)


@operator("tanh", Pattern.ELEMWISE)
class Tanh(FloatFunction):
    on_arrays = staticmethod(np.tanh)
    on_elements = staticmethod(tir.tanh)


@operator("asinh", Pattern.ELEMWISE)
class Asinh(FloatFunction):
    on_arrays = staticmethod(np.arcsinh)
    on_elements = staticmethod(tir.asinh)


@operator("acosh", Pattern.ELEMWISE)
class Acosh(FloatFunction):
    on_arrays = staticmethod(np.arccosh)
    on_elements = staticmethod(tir.acosh)


@operator("atanh", Pattern.ELEMWISE)
class Atanh(FloatFunction):
    on_arrays = staticmethod(np.arctanh)
    on_elements = staticmethod(tir.atanh)


@operator("erf", Pattern.ELEMWISE)
class Erf(FloatFunction):
    on_arrays = staticmethod(np.vectorize(math.erf, otypes=[np.float64]))
    on_elements = staticmethod(tir.erf)


@operator("rsqrt", Pattern.ELEMWISE)
class Rsqrt(FloatFunction):
    on_elements = staticmethod(tir.rsqrt)

    def on_arrays(self, x: Array) -> Array:
        return np.reciprocal(np.sqrt(x.astype(np.float64)))


@operator("sigmoid", Pattern.ELEMWISE)
class Sigmoid(FloatFunction):
    on_elements = staticmethod(tir.sigmoid)

    def on_arrays(self, x: Array) -> Array:
        return np.asarray(np.exp(-np.logaddexp(0, -x.astype(np.float64))))


@operator("fast_exp", Pattern.ELEMWISE)
class FastExp(Exp):
    """The same as `exp`, which TVM only approximates under this name."""


@operator("fast_erf", Pattern.ELEMWISE)
class FastErf(Erf):
    """The same as `erf`, which TVM only approximates under this name."""


@operator("fast_tanh", Pattern.ELEMWISE)
class FastTanh(Tanh):
    """The same as `tanh`, which TVM only approximates under this name."""
