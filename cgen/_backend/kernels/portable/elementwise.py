"""Table look-ups, additions and multiplications, a row in each call."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from cgen._backend.kernels.c_builder import CBuilder, CIndex
from cgen._backend.kernels.elementwise import is_identity, linear_add
from cgen._backend.kernels.kernel import Kernel
from cgen._backend.kernels.offers import rowwise_kernel
from cgen._backend.kernels.packing import PackedConstants
from cgen._backend.kernels.portable.stores import (
    Factors,
    Store,
    clamp,
    number,
    requantizing,
    rescale,
)
from cgen._backend.kernels.portable.sums import lanes_for
from cgen._backend.kernels.requantization import Bounds, product_bounds, uniform_bounds
from cgen._base.cores.core import Core
from cgen._base.dtypes import c_type, integer_range, item_bytes
from cgen._lowering.layers.forms import Add, Binary, Form, Image, Lookup


def lookup_kernels(form: Form, core: Core) -> Iterator[Kernel]:
    # The constants are aligned to 4 bytes only.
    if not isinstance(form, Lookup) or item_bytes(form.result.dtype) > 4:
        return
    source, result = form.source, form.result
    code, count = CBuilder(), result.width * result.channels
    lanes = lanes_for(count)
    code.reader("source", source.dtype, "in[0]")
    code.reader("table", result.dtype, "constants", -integer_range(source.dtype)[0])
    code.writer("result", result.dtype, "out[0]")
    with code.loop("i", count, lanes) as i:
        for lane in range(lanes):
            code(f"result[{i + lane}] = table[source[{i + lane}]];", 3)
    entry = code.built("lookup", f"Looks {count} elements up in a table.")
    safe_offset = _safe_offset(result, source)
    data = form.table.astype(form.table.dtype.newbyteorder("<")).tobytes()
    table = PackedConstants(data, "the result for each value, from the lowest")
    kernel = rowwise_kernel("portable lookup", [source], result, entry, table)
    yield replace(kernel, safe_offset=safe_offset, in_place=safe_offset == 0)


def binary_kernels(form: Form, core: Core) -> Iterator[Kernel]:
    if not isinstance(form, Binary):
        return
    source, other, result = form.source, form.other, form.result
    code = CBuilder()
    code.reader("first", source.dtype, "in[0]")
    code.reader("second", other.dtype, "in[1]")
    code.writer("result", result.dtype, "out[0]")
    combine = _add if isinstance(form, Add) else _multiply
    safe_offset = None
    if (other.width, other.channels) == (result.width, result.channels):
        safe_offset = _safe_offset(result, source, other)
        with code.loop("i", result.width * result.channels) as i:
            combine(code, form, i, i)
    else:
        with code.loop("x", result.width) as x, code.loop("c", result.channels) as c:
            second = x * (other.channels * (other.width > 1)) + c * (other.channels > 1)
            combine(code, form, x * result.channels + c, second)
    name = "add" if isinstance(form, Add) else "multiply"
    entry = code.built(name, f"Combines two rows into {result.width} pixels.")
    kernel = rowwise_kernel(f"portable {name}", (source, other), result, entry)
    in_place = safe_offset == 0 and other.height == result.height
    yield replace(kernel, safe_offset=safe_offset, in_place=in_place)


def _safe_offset(result: Image, *operands: Image) -> int:
    """Of a row whose elements each come from the same element of the operands."""
    narrowest = min(item_bytes(operand.dtype) for operand in operands)
    return max(item_bytes(result.dtype) - narrowest, 0) * result.width * result.channels


def _add(code: CBuilder, add: Binary, i: CIndex, j: CIndex) -> None:
    """Element `i` of the first operand and of the result, with element `j` of the second."""
    assert isinstance(add, Add)
    output = add.output
    if line := linear_add(add):
        # Only the whole sum is known to fit, so its parts wrap.
        code(f"const int32_t a = cgen_mul_i32(first[{i}], {number(line.first, 'int32')});", 2)
        code(f"const int32_t b = cgen_mul_i32(second[{j}], {number(line.second, 'int32')});", 2)
        total = f"cgen_add_i32(cgen_add_i32(a, b), {number(line.offset, 'int32')})"
        code(f"int32_t value = {total} >> {line.shift};", 3)
        clamp(code, output.low, output.high, "int32")
        code(f"result[{i}] = ({c_type(add.result.dtype)})value;")
        return
    for name, steps, scale in zip("ab", _centred(add, i, j), add.input_rescales):
        code(f"int32_t {name} = cgen_shl_i32({steps}, {add.left_shift});", 3)
        if not is_identity(scale) or scale.rounding == "double":
            rescale(code, name, scale, Factors())
    total = f"cgen_{'sub' if add.subtract else 'add'}_i32(a, b)"
    _store(add, uniform_bounds(*integer_range("int32"))).emit(code, f"result[{i}]", total)


def _multiply(code: CBuilder, form: Binary, i: CIndex, j: CIndex) -> None:
    store = _store(form, product_bounds(form).wrapped())
    code(f"const int32_t product = cgen_mul_i32({', '.join(_centred(form, i, j))});", 5)
    store.emit(code, f"result[{i}]", "product")


def _centred(form: Binary, i: CIndex, j: CIndex) -> list[str]:
    return [
        f"cgen_sub_i32({element}, {number(zero_point, 'int32')})" if zero_point else element
        for element, zero_point in zip((f"first[{i}]", f"second[{j}]"), form.input_zero_points)
    ]


def _store(form: Binary, bounds: Bounds) -> Store:
    no_bias = np.zeros(1, np.int64)
    return requantizing(form.output, no_bias, bounds, "int32", form.result.dtype)
