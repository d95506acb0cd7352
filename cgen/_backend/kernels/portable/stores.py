"""The small C functions that turn a sum into a stored element: scale, clamp and convert.

Each is called as `store(&element, sum)`, followed by the channel's factors if channels differ.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from cgen._backend.kernels.c_builder import CBuilder, CIndex
from cgen._backend.kernels.kernel import Built
from cgen._backend.kernels.packing import words
from cgen._backend.kernels.requantization import Bounds, linear_scaling, used_multiplier
from cgen._base.dtypes import Array, c_type, integer_range
from cgen._ir.loops.c.syntax import literal, memory_type
from cgen._lowering.layers.forms import AveragePool, FloatConv, MaxPool, Requantization, Rescale

_LARGEST_FLOAT = float(np.finfo(np.float32).max)


@dataclass(frozen=True, eq=False)
class Store:
    function: Built
    # The constants start with these: int32 or float32, with a row for each channel.
    factors: Array

    def declare(self, code: CBuilder) -> None:
        if self.factors.size:
            code.reader("factors", self.factors.dtype.name, "constants")

    def emit(self, code: CBuilder, element: str, total: str, channel: CIndex | int = 0) -> None:
        count = self.factors.shape[1]
        factors = [f"&factors[{channel * count}]"] if count else []
        code.call(self.function, f"&{element}", total, *factors)


class Factors:
    """Gives a store its numbers: as literals if there is one channel, or else from a table."""

    def __init__(self, dtype: str = "int32") -> None:
        self._dtype = dtype
        self._columns: list[Array] = []

    def __call__(self, values: Array) -> str:
        if self._dtype == "int32":
            values = words(values).view("<i4")
            if values.size == 1:
                return number(values.item(), "int32")
        self._columns.append(values)
        return f"factors[{len(self._columns) - 1}]"

    def store(self, code: CBuilder, name: str, summary: str, sum_dtype: str, dtype: str) -> Store:
        """Ends a function whose `value` is the result."""
        code(f"*result = ({c_type(dtype)})value;")
        parameters = [f"{memory_type(dtype)} *result", f"{c_type(sum_dtype)} sum"]
        table = np.zeros((0, 0), self._dtype)
        if self._columns:
            parameters.append(f"const {memory_type(self._dtype)} *factors")
            table = np.stack(self._columns, axis=1).astype(self._dtype)
        return Store(code.built(name, summary, parameters, inline=True), table)


def number(value: float, dtype: str) -> str:
    """A literal that needs no header, so an infinity is given by its bits."""
    if dtype == "float32" and abs(value) > _LARGEST_FLOAT:
        return f"cgen_f32_from_bits({0x7F800000 | (value < 0) << 31:#x}u)"
    return str(literal(value, dtype))


def clamp(code: CBuilder, low: float, high: float, dtype: str, held: str | None = None) -> None:
    """Clamps `value`, which is known to fit the type `held`. A NaN stays one."""
    limits = (-math.inf, math.inf) if dtype == "float32" else integer_range(held or dtype)
    compares = ["float32 compare"] if dtype == "float32" else []
    for bound, limit, comparison in zip((low, high), limits, "<>"):
        if bound != limit:
            text = number(bound, dtype)
            code(f"value = value {comparison} {text} ? {text} : value;", 3, *compares)


def rescale(code: CBuilder, name: str, scale: Rescale, factors: Factors) -> None:
    """Multiplies the int32 variable `name` by a factor, for any value and any factor."""
    if scale.rounding == "wide":
        code(f"{name} = {_wide_product(name, scale, factors)};", 14)
        return
    product = f"(int64_t){name} * {factors(scale.multiplier)}"
    with code.block():
        if scale.rounding == "double":
            code(f"const int32_t right = {factors(np.maximum(-scale.shift, 0))};")
            code("const int32_t mask = (int32_t)(((uint32_t)1 << right) - 1);", 2)
            if (scale.shift > 0).any():
                code(f"{name} = cgen_shl_i32({name}, {factors(np.maximum(scale.shift, 0))});", 2)
            code(f"{name} = (int32_t)(({product} + ((int32_t)1 << 30)) >> 31);", 6)
            code(f"{name} = ({name} >> right) + (({name} & mask) > (mask >> 1) + ({name} < 0));", 7)
        else:
            away = " - (product < 0 && bits > 0)" if scale.rounding == "tonearest" else ""
            code(f"const int32_t bits = {factors(31 - scale.shift)};")
            code(f"const int64_t product = {product};", 3)
            code(f"{name} = (int32_t)((product + ((int64_t)1 << bits >> 1){away}) >> bits);", 14)


def _wide_product(total: str, scale: Rescale, factors: Factors) -> str:
    multiplier = factors(used_multiplier(scale) >> 16)
    halves = f"(cgen_mul_i64({total}, {multiplier}) >> {factors(14 - scale.shift)})"
    return f"(int32_t)(cgen_add_i64({halves}, 1) >> 1)"


def requantizing(
    output: Requantization, bias: Array, bounds: Bounds, sum_dtype: str, dtype: str
) -> Store:
    """`bounds` are those of the sum with its bias."""
    code, factors = CBuilder(), Factors()
    if line := linear_scaling(output, bounds):
        code(f"int32_t value = cgen_add_i32((int32_t)sum, {factors(bias + line.adjustment)});", 2)
        code(f"value = (int32_t)(((int64_t)value * {factors(line.multiplier)}) >> 32);", 2)
        code(f"value = (value + {factors(line.offset)}) >> {factors(line.shift)};", 4)
    else:
        if output.rescale.rounding == "wide":
            high, low = factors(bias >> 32), factors(bias)
            code(f"const int64_t bias = {high} * ((int64_t)1 << 32) + (uint32_t){low};", 2)
            code("const int64_t total = cgen_add_i64(sum, bias);", 3)
            code(f"int32_t value = {_wide_product('total', output.rescale, factors)};", 16)
        else:
            code(f"int32_t value = cgen_add_i32((int32_t)sum, {factors(bias)});", 2)
            rescale(code, "value", output.rescale, factors)
        if output.zero_point:
            code(f"value = cgen_add_i32(value, {number(output.zero_point, 'int32')});")
    clamp(code, output.low, output.high, "int32")
    summary = f"Scales a sum, and stores it as {dtype}."
    return factors.store(code, "requantize", summary, sum_dtype, dtype)


def activating(conv: FloatConv) -> Store:
    code, factors = CBuilder(), Factors("float32")
    scaled = "sum" if conv.weight_scales is None else f"sum * {factors(conv.weight_scales)}"
    code(f"float value = {scaled} + {factors(conv.bias)};", 3, "float32 add")
    clamp(code, conv.low, conv.high, "float32")
    return factors.store(code, "activate", "Adds the bias and clamps.", "float32", "float32")


def pooling(pool: MaxPool | AveragePool, count: int, sum_dtype: str) -> Store:
    """For a window that has `count` taps inside the image."""
    code, dtype = CBuilder(), pool.result.dtype
    if isinstance(pool, MaxPool):
        name, summary = "store_maximum", "Stores a window's maximum."
        code(f"{c_type(sum_dtype)} value = sum;", 0)
    else:
        name, summary = f"store_mean_of_{count}", f"Divides a sum of {count} values, and stores it."
        if dtype == "float32":
            code(f"float value = sum / {number(count, dtype)};", 1, "float32 divide")
        else:
            _divide(code, count, count // 2 if pool.division == "nearest" else 0, dtype)
    clamp(code, pool.low, pool.high, "float32" if dtype == "float32" else "int32", held=dtype)
    return Factors().store(code, name, summary, sum_dtype, dtype)


def _divide(code: CBuilder, count: int, half: int, dtype: str) -> None:
    """Some cores cannot divide, nor multiply into 64 bits, so a short reciprocal is tried first."""
    largest = max(map(abs, integer_range(dtype))) * count + half
    quotient = f"magnitude / {count}u"
    for shift in range(32):
        reciprocal = -(-(1 << shift) // count)
        error = reciprocal * count - (1 << shift)
        if error * largest < 1 << shift and reciprocal * largest < 1 << 32:
            quotient = f"magnitude * {reciprocal}u >> {shift}"
            break
    code("const int32_t sign = sum >> 31;")
    code(f"const uint32_t magnitude = (uint32_t)((sum ^ sign) - sign) + {half}u;", 3)
    code(f"int32_t value = ((int32_t)({quotient}) ^ sign) - sign;", 4)
