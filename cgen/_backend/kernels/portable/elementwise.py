"""Table look-ups, additions and multiplications, a row in each call."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from cgen._backend.kernels.elementwise import is_identity, linear_add
from cgen._backend.kernels.kernel import Kernel, consecutive_rows
from cgen._backend.kernels.portable.source import Source, elementwise_safe_offset, index, lanes_for
from cgen._backend.kernels.portable.stores import (
    Factors,
    Store,
    clamp,
    number,
    requantizing,
    rescale,
)
from cgen._backend.kernels.requantization import Bounds, product_bounds, uniform_bounds
from cgen._base.cores.core import Core
from cgen._base.dtypes import c_type, integer_range, item_bytes
from cgen._lowering.layers.forms import Add, Binary, Form, Lookup


def lookup_kernels(form: Form, core: Core) -> Iterator[Kernel]:
    # The constants are aligned to 4 bytes only.
    if not isinstance(form, Lookup) or item_bytes(form.result.dtype) > 4:
        return
    source, result = form.source, form.result
    code, count = Source(), result.width * result.channels
    lanes = lanes_for(count)
    code.reader("source", source.dtype, "in[0]")
    code.reader("table", result.dtype, "constants", str(-integer_range(source.dtype)[0]))
    code.writer("result", result.dtype, "out[0]")
    with code.loop("i", count, lanes):
        for lane in range(lanes):
            code(f"result[{index(lane, i=1)}] = table[source[{index(lane, i=1)}]];", 3)
    entry = code.function("lookup", f"Looks {count} elements up in a table.")
    safe_offset = elementwise_safe_offset(result, source)
    yield Kernel(
        "portable lookup",
        (consecutive_rows(source, 1),),
        consecutive_rows(result, 1),
        entry.routine,
        entry.cost(result.height),
        form.table.astype(form.table.dtype.newbyteorder("<")).tobytes(),
        safe_offset=safe_offset,
        in_place=safe_offset == 0,
    )


def binary_kernels(form: Form, core: Core) -> Iterator[Kernel]:
    if not isinstance(form, Binary):
        return
    source, other, result = form.source, form.other, form.result
    code = Source()
    code.reader("first", source.dtype, "in[0]")
    code.reader("second", other.dtype, "in[1]")
    code.writer("result", result.dtype, "out[0]")
    combine = _add if isinstance(form, Add) else _multiply
    safe_offset = None
    if (other.width, other.channels) == (result.width, result.channels):
        safe_offset = elementwise_safe_offset(result, source, other)
        with code.loop("i", result.width * result.channels):
            combine(code, form, "second[i]")
    else:
        steps = {"x": other.channels if other.width > 1 else 0, "c": int(other.channels > 1)}
        with code.loop("x", result.width), code.loop("c", result.channels):
            code(f"const int32_t i = {index(x=result.channels, c=1)};")
            combine(code, form, f"second[{index(**steps)}]")
    name = "add" if isinstance(form, Add) else "multiply"
    entry = code.function(name, f"Combines two rows into {result.width} pixels.")
    yield Kernel(
        f"portable {name}",
        (consecutive_rows(source, 1), consecutive_rows(other, 1)),
        consecutive_rows(result, 1),
        entry.routine,
        entry.cost(result.height),
        safe_offset=safe_offset,
        in_place=safe_offset == 0 and other.height == result.height,
    )


def _add(code: Source, add: Binary, second: str) -> None:
    assert isinstance(add, Add)
    output = add.output
    if line := linear_add(add):
        # Only the whole sum is known to fit, so its parts wrap.
        code(f"const int32_t a = cgen_mul_i32(first[i], {number(line.first, 'int32')});", 2)
        code(f"const int32_t b = cgen_mul_i32({second}, {number(line.second, 'int32')});", 2)
        total = f"cgen_add_i32(cgen_add_i32(a, b), {number(line.offset, 'int32')})"
        code(f"int32_t value = {total} >> {line.shift};", 3)
        clamp(code, output.low, output.high, "int32")
        code(f"result[i] = ({c_type(add.result.dtype)})value;")
        return
    for name, steps, scale in zip("ab", _centred(add, second), add.input_rescales):
        code(f"int32_t {name} = cgen_shl_i32({steps}, {add.left_shift});", 3)
        if not is_identity(scale) or scale.rounding == "double":
            rescale(code, name, scale, Factors())
    total = f"cgen_{'sub' if add.subtract else 'add'}_i32(a, b)"
    _store(add, uniform_bounds(*integer_range("int32"))).emit(code, "result[i]", total)


def _multiply(code: Source, form: Binary, second: str) -> None:
    store = _store(form, product_bounds(form).wrapped())
    code(f"const int32_t product = cgen_mul_i32({', '.join(_centred(form, second))});", 5)
    store.emit(code, "result[i]", "product")


def _centred(form: Binary, second: str) -> list[str]:
    return [
        f"cgen_sub_i32({element}, {number(zero_point, 'int32')})" if zero_point else element
        for element, zero_point in zip(("first[i]", second), form.input_zero_points)
    ]


def _store(form: Binary, bounds: Bounds) -> Store:
    no_bias = np.zeros(1, np.int64)
    return requantizing(form.output, no_bias, bounds, "int32", form.result.dtype)
