"""The elementary functions of floating-point numbers."""

from __future__ import annotations

import math

import numpy as np

from cgen._base.dtypes import FLOATS, Array
from cgen._ir.loops import tir
from cgen._ir.ops.tensor.elementwise import UnaryOperator, define
from cgen._ir.relay.operator import Pattern, operator

_erf = np.vectorize(math.erf, otypes=[np.float64])


class FloatFunction(UnaryOperator):
    dtypes = FLOATS


Exp = define("exp", FloatFunction, np.exp, tir.exp)
Log = define("log", FloatFunction, np.log, tir.log)
Log2 = define("log2", FloatFunction, np.log2, tir.log2)
Log10 = define("log10", FloatFunction, np.log10, tir.log10)
Sqrt = define("sqrt", FloatFunction, np.sqrt, tir.sqrt)
Sin = define("sin", FloatFunction, np.sin, tir.sin)
Cos = define("cos", FloatFunction, np.cos, tir.cos)
Tan = define("tan", FloatFunction, np.tan, tir.tan)
Asin = define("asin", FloatFunction, np.arcsin, tir.asin)
Acos = define("acos", FloatFunction, np.arccos, tir.acos)
Atan = define("atan", FloatFunction, np.arctan, tir.atan)
Sinh = define("sinh", FloatFunction, np.sinh, tir.sinh)
Cosh = define("cosh", FloatFunction, np.cosh, tir.cosh)
Tanh = define("tanh", FloatFunction, np.tanh, tir.tanh)
Asinh = define("asinh", FloatFunction, np.arcsinh, tir.asinh)
Acosh = define("acosh", FloatFunction, np.arccosh, tir.acosh)
Atanh = define("atanh", FloatFunction, np.arctanh, tir.atanh)
Erf = define("erf", FloatFunction, _erf, tir.erf)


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


# TVM only approximates the functions under these names.
FastExp = define("fast_exp", Exp, np.exp, tir.exp)
FastErf = define("fast_erf", Erf, _erf, tir.erf)
FastTanh = define("fast_tanh", Tanh, np.tanh, tir.tanh)
