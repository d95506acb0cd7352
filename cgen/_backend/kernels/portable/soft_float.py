"""Float convolutions and dense layers for cores without an FPU, summed in integers.

A sum is two words, a value and a power of two. Each product keeps at least 28 bits, and is shifted
to the sum's exponent, which follows the largest product or partial sum so far. So no step rounds
more than float32 would, whatever the sizes of the operands. An input is unpacked once for all
filters, and a zero is skipped. A weight is one word: 25 bits of signed significand, 7 of exponent.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache

import numpy as np

from cgen._backend.kernels.c_builder import CBuilder, CIndex, variable
from cgen._backend.kernels.kernel import Built, Cost, Kernel
from cgen._backend.kernels.offers import reduction_kernel, window_kernel
from cgen._backend.kernels.packing import PackedConstants, records
from cgen._backend.kernels.patches import covers_image
from cgen._backend.kernels.portable.sums import drifts
from cgen._base.cores.core import Core
from cgen._base.dtypes import Array
from cgen._lowering.layers.forms import FloatConv, Form
from cgen._lowering.passes.scales import is_small_shift

_EXPONENT_BITS = 7
_EXPONENT_MASK = (1 << _EXPONENT_BITS) - 1
# An input is its 31-bit significand times 2^(field - 157), and a product drops its low 32 bits.
_INPUT_EXPONENT, _DROPPED_BITS = -157, 32
# The exponents of a sum that holds nothing, and of one whose value marks the infinities it has met.
_EMPTY, _NOT_FINITE = -1024, 1024
_SUM_BYTES = 8
# A call's frame, unpacking an input, and a product with and without a 64-bit multiplication.
_CALL_INSTRUCTIONS, _INPUT_INSTRUCTIONS, _PRODUCT_INSTRUCTIONS = 24, 20, {True: 17, False: 38}
_SOFT_FLOAT_INSTRUCTIONS = 60
# Shifting a subnormal input up, bit by bit.
_SUBNORMAL_INSTRUCTIONS = 160


def sums_in_integers(conv: Form, core: Core) -> bool:
    """The exponents of the weights must be finite, and lie within reach of each other."""
    if not isinstance(conv, FloatConv) or core.has_fpu or drifts(conv):
        return False
    is_finite = np.isfinite(conv.weights).all()
    return bool(is_finite and np.ptp(_exponents(conv.weights)) <= _EXPONENT_MASK)


def soft_float_kernels(conv: Form, core: Core) -> Iterator[Kernel]:
    if sums_in_integers(conv, core):
        assert isinstance(conv, FloatConv)
        layer = _SoftConvolution(conv, core)
        yield layer.kernel()
        if conv.groups == 1 and conv.source.height > 1 and covers_image(conv):
            yield layer.row_by_row()


def _exponents(weights: Array) -> Array:
    """Of the weights other than 0, as 31-bit integers."""
    significant = weights[weights != 0].astype(np.float64)
    return np.asarray(np.frexp(significant if significant.size else np.ones(1))[1] - 31)


def _packed(weights: Array, lowest: int) -> Array:
    fractions, exponents = np.frexp(weights.astype(np.float64))
    words = np.ldexp(fractions, 31).astype(np.int64) + exponents - 31 - lowest
    return np.where(weights == 0, 0, words).astype(np.int32)


class _SoftConvolution:
    def __init__(self, conv: FloatConv, core: Core) -> None:
        self._conv, self._is_wide = conv, not core.is_minimal
        self._filters, self._is_hybrid = conv.result.channels, conv.weight_scales is not None
        # int8 weights stay bytes, and a table gives their words.
        self._values = np.arange(256).astype(np.int8) if self._is_hybrid else conv.weights
        self._lowest = int(_exponents(self._values).min())
        # What a sum's exponent lacks of the true one.
        self._offset = self._lowest + _INPUT_EXPONENT + _DROPPED_BITS
        self._starts_from_bias = not self._is_hybrid and is_small_shift(conv.bias)
        self._packed, self._weights_at = self._constants()

    def kernel(self) -> Kernel:
        conv, code = self._conv, self._builder("result", "words", "weights")
        with code.loop("x", conv.result.width) as x:
            self._begin(code)
            with code.loop("y", conv.window.size[0], scoped=True) as y:
                self._add_row(code, x, y)
            with code.loop("f", self._filters, scoped=True) as f:
                self._finish(code, f, x * self._filters + f)
        row = code.built("soft_float_conv", f"Computes a row of {conv.result.width} pixels.")
        name, scratch = "portable soft_float", _SUM_BYTES * self._filters
        return window_kernel(name, conv, row, self._packed, buffered=True, scratch_bytes=scratch)

    def row_by_row(self) -> Kernel:
        """A dense layer over an image. The word after the sums counts the rows taken so far."""
        source, filters = self._conv.source, self._filters
        depth, taken = source.width * source.channels, f"sums[{2 * filters}]"
        begin = self._builder(*["words"] * self._starts_from_bias)
        self._begin(begin)
        begin(f"{taken} = 0;")
        add = self._builder("words", "weights")
        add.reader("row", "int32", "in[0]")
        self._add(
            add, CIndex(), CIndex(), variable(taken) * (depth * filters), CIndex(depth), depth
        )
        add(f"{taken} += 1;", 3)
        finish = self._builder("result")
        with finish.loop("f", filters) as f:
            self._finish(finish, f, f)
        steps = (
            begin.built("begin_soft_float", f"Starts {filters} sums."),
            add.built("row_soft_float", f"Adds a row of {depth} inputs to the sums."),
            finish.built("finish_soft_float", f"Turns {filters} sums into the result."),
        )
        scratch = _SUM_BYTES * filters + 4
        return reduction_kernel("portable soft_float_rows", source, steps, scratch, self._packed, 4)

    def _builder(self, *pointers: str) -> CBuilder:
        code = CBuilder()
        code.writer("sums", "int32", "scratch")
        if "result" in pointers:
            code.writer("result", "int32", "out[0]")
        if "words" in pointers:
            code.reader("words", "int32", "constants")
        if "weights" in pointers:
            code.reader("weights", self._weight_dtype, f"(words + {self._weights_at // 4})")
        return code

    @property
    def _weight_dtype(self) -> str:
        return "uint8" if self._is_hybrid else "int32"

    def _constants(self) -> tuple[PackedConstants, int]:
        """And where the weights begin."""
        conv = self._conv
        if self._starts_from_bias:
            fractions, exponents = np.frexp(conv.bias.astype(np.float64))
            exponents = np.where(conv.bias == 0, _EMPTY, exponents - 30 - self._offset)
            pairs = np.ldexp(fractions, 30), exponents
            head, layout = records(*(each.astype(np.int32) for each in pairs)), "bias as a sum"
        else:
            scales = np.ones(self._filters) if conv.weight_scales is None else conv.weight_scales
            head = records(*(each.astype(np.float32) for each in (scales, conv.bias)))
            layout = "scale and bias"
        weights = conv.weights if self._is_hybrid else _packed(conv.weights, self._lowest)
        if self._is_hybrid:
            head += _packed(self._values, self._lowest).astype("<i4").tobytes()
            layout += "; the word of each int8"
        by_group = weights.reshape(conv.groups, -1, *weights.shape[1:]).transpose(2, 3, 0, 4, 1)
        layout = f"each filter's {layout}; weights by tap, channel and filter"
        return PackedConstants(head + records(by_group.reshape(1, -1)), layout), len(head)

    def _begin(self, code: CBuilder) -> None:
        with code.loop("f", self._filters) as f:
            for word, empty in enumerate((0, _EMPTY)):
                at = f * 2 + word
                code(f"sums[{at}] = {f'words[{at}]' if self._starts_from_bias else empty};", 2)

    def _add_row(self, code: CBuilder, x: CIndex, y: CIndex) -> None:
        conv, window = self._conv, self._conv.window
        taps, channels, width = window.size[1], conv.source.channels, conv.source.width
        per_tap = conv.weights.shape[3] * self._filters
        left = x * window.strides[1] + -window.padding[1]
        code.reader("row", "int32", f"in[{y}]")
        if conv.groups == 1 and window.dilation[1] == 1:
            # The taps that lie inside the image are one run of inputs, and one of weights.
            code(f"const int32_t left = {left};")
            code("const int32_t first = left < 0 ? -left : 0;", 3)
            code(f"const int32_t end = left > {width - taps} ? {width} - left : {taps};", 3)
            with code.block("if (first < end)"):
                inputs = (variable("left") + variable("first")) * channels
                weights = (y * taps + variable("first")) * per_tap
                count = (variable("end") + variable("first") * -1) * channels
                self._add(code, CIndex(), inputs, weights, count, taps * channels)
            return
        with code.loop("tap", taps) as tap:
            code(f"const int32_t column = {left + tap * window.dilation[1]};", 2)
            with code.block(f"if (column >= 0 && column < {width})"):
                self._add_pixel(code, variable("column") * channels, (y * taps + tap) * per_tap)

    def _add_pixel(self, code: CBuilder, inputs: CIndex, weights: CIndex) -> None:
        conv = self._conv
        depth, filters = conv.weights.shape[3], self._filters // conv.groups
        if conv.depthwise:
            self._add(code, CIndex(), inputs, weights, CIndex(conv.groups), conv.groups)
            return
        with code.loop("group", conv.groups) as group:
            places = group * (2 * filters), inputs + group * depth
            self._add(code, *places, weights + group * (depth * filters), CIndex(depth), depth)

    def _add(
        self,
        code: CBuilder,
        sums: CIndex,
        inputs: CIndex,
        weights: CIndex,
        count: CIndex,
        most: int,
    ) -> None:
        filters = self._filters // self._conv.groups
        per_input = _INPUT_INSTRUCTIONS + filters * _PRODUCT_INSTRUCTIONS[self._is_wide]
        cost = Cost(
            c_instructions=_CALL_INSTRUCTIONS + most * per_input,
            rare_instructions=most * _SUBNORMAL_INSTRUCTIONS,
        )
        advance = 2 * filters if self._conv.depthwise else 0
        arguments = [f"&sums[{sums}]", f"&row[{inputs}]", f"&weights[{weights}]", str(count)]
        arguments += [str(filters), str(advance)]
        table = [f"&words[{2 * self._filters}]"] if self._is_hybrid else []
        routine = _add_products(self._is_wide, self._is_hybrid).routine
        code.call(Built(routine, cost), *arguments, *table)

    def _finish(self, code: CBuilder, f: CIndex, place: CIndex) -> None:
        conv = self._conv
        code.call(_to_float(), f"&sums[{f * 2}]", str(self._offset))
        code(f"int32_t bits = sums[{f * 2}];")
        if not self._starts_from_bias:
            code.reader("factors", "float32", "constants", f * 2)
            code.writer("real", "float32", "scratch", f * 2)
            code("real[0] = real[0] * factors[0] + factors[1];", 2 * _SOFT_FLOAT_INSTRUCTIONS)
            code(f"bits = sums[{f * 2}];")
        bounds = (conv.low, "<"), (conv.high, ">")
        if any(np.isfinite(bound) for bound, _ in bounds):
            # Floats are ordered as their magnitudes are, with the sign. A NaN passes.
            code("const int32_t magnitude = bits & 0x7fffffff;")
            code("const int32_t rank = bits < 0 ? -magnitude : magnitude;", 2)
        for bound, sign in bounds:
            if np.isfinite(bound):
                bits = int(np.float32(bound).view(np.int32))
                rank = -(bits & 0x7FFFFFFF) if bits < 0 else bits
                stored = bits if rank else 0
                code(f"bits = rank {sign} {rank} && magnitude <= 0x7f800000 ? {stored} : bits;", 3)
        code(f"result[{place}] = bits;", 2)


_SUMS = "cgen_i32 *sums"


@cache
def _add_products(is_wide: bool, is_hybrid: bool) -> Built:
    code = CBuilder()
    weight = "table[{}]" if is_hybrid else "{}"
    with code.block("for (; count > 0; --count, weights += filters, sums += advance)"):
        code("const int32_t bits = *inputs++;")
        code("int32_t exponent = (bits >> 23) & 0xff;", 2)
        code("int32_t significand = (bits & 0x7fffff) << 7;", 2)
        with code.block("if (exponent == 0)"):
            with code.block("if (significand == 0)"):
                code("continue;")
            with code.block("for (exponent = 1; significand < 0x40000000; --exponent)"):
                code("significand *= 2;")
        with code.block("if (exponent == 0xff)"):
            code("/* Bit 0 of the value stands for +infinity, bit 1 for -infinity. */", 0)
            with code.block("for (int32_t f = 0; f < filters; ++f)"):
                code(f"const int32_t weight = {weight.format('weights[f]')};", 2)
                code(
                    "const int32_t met = significand || !weight ? 3 : (bits ^ weight) < 0 ? 2 : 1;",
                    7,
                )
                code(
                    f"sums[2 * f] = sums[2 * f + 1] == {_NOT_FINITE} ? sums[2 * f] | met : met;", 6
                )
                code(f"sums[2 * f + 1] = {_NOT_FINITE};", 2)
            code("continue;")
        code("significand |= 0x40000000;")
        code("const int32_t x = bits < 0 ? -significand : significand;", 2)
        code(f"const {'uint8_t' if is_hybrid else 'cgen_i32'} *next = weights;")
        with code.block("for (cgen_i32 *sum = sums; sum != sums + 2 * filters; sum += 2)"):
            code(f"const int32_t weight = {weight.format('*next++')};", 2)
            _add_product(code, is_wide)
    weights = f"const {'uint8_t' if is_hybrid else 'cgen_i32'} *weights"
    counts = (f"int32_t {name}" for name in ("count", "filters", "advance"))
    parameters = [_SUMS, "const cgen_i32 *inputs", weights, *counts]
    summary = "Adds each input times its weights to some sums, which then move on by `advance`."
    table = ["const cgen_i32 *table"] if is_hybrid else []
    return code.built("add_products", summary, [*parameters, *table], variables=4)


def _add_product(code: CBuilder, is_wide: bool) -> None:
    code(f"const int32_t own = exponent + (weight & {_EXPONENT_MASK});", 2)
    code(f"const int32_t w = weight & ~{_EXPONENT_MASK};")
    if is_wide:
        code("const int32_t product = (int32_t)(((int64_t)x * w) >> 32);")
    else:
        code("/* The high word, from halves. Only 9 bits of a low half are not 0. */", 0)
        code("const int32_t high = x >> 16, low = (x & 0xffff) >> 7;", 3)
        code("const int32_t cross = high * ((w & 0xffff) >> 7) + low * (w >> 16);", 8)
        code("const int32_t product = high * (w >> 16) + ((cross + 511) >> 9);", 5)
    code("const int32_t shift = sum[1] - own;", 2)
    code("int32_t value = sum[0];")
    with code.block("if ((uint32_t)shift < 31)"):
        code("value += product >> shift;", 2)
    with code.block("else if (shift < 0 && weight != 0)"):
        code("value = (shift > -31 ? value >> -shift : 0) + product;", 5)
        code("sum[1] = own;")
    with code.block("if ((value ^ (int32_t)((uint32_t)value << 1)) < 0)"):
        code("value >>= 1;")
        code("sum[1] += 1;", 3)
    code("sum[0] = value;")


@cache
def _to_float() -> Built:
    code = CBuilder()
    code("const int32_t value = sums[0];")
    with code.block(f"if (sums[1] == {_NOT_FINITE} || value == 0)", 0):
        code("sums[0] = value == 3 ? 0x7fc00000 : value == 2 ? -0x800000 : value * 0x7f800000;", 8)
        code("return;")
    code("uint32_t magnitude = (uint32_t)(value < 0 ? -value : value);", 3)
    code("int32_t field = sums[1] + offset + 157;", 3)
    for bits in (16, 8, 4, 2, 1):
        with code.block(f"if (magnitude >> {31 - bits} == 0)"):
            code(f"magnitude <<= {bits};", 0)
            code(f"field -= {bits};", 0)
    with code.block("if (field < 1)", 0):
        code("const int32_t lost = field < -30 ? 31 : 1 - field;", 4)
        code("magnitude = magnitude >> lost | (magnitude << (32 - lost) != 0);", 6)
        code("field = 1;")
    code("/* To the nearest, and halves to even. A carry moves into the exponent. */", 0)
    code("const uint32_t rounded = (magnitude + 63 + (magnitude >> 7 & 1)) >> 7;", 5)
    code(
        "const int32_t bits = field > 254 ? 0x7f800000 : ((field - 1) << 23) + (int32_t)rounded;", 5
    )
    code("sums[0] = value < 0 ? bits | INT32_MIN : bits;", 4)
    summary = "Replaces the value of a sum by the bits of the nearest float."
    return code.built("sum_to_float", summary, [_SUMS, "int32_t offset"])
