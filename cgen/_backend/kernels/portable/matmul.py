"""Products of two run-time integer matrices, one pair in each call.

Each row of the first matrix is multiplied by a few rows of the second at a time.
"""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from cgen._backend.kernels.c_builder import CBuilder, CIndex, variable
from cgen._backend.kernels.kernel import Kernel
from cgen._backend.kernels.offers import rowwise_kernel
from cgen._backend.kernels.portable.stores import Store, requantizing
from cgen._backend.kernels.requantization import uniform_bounds
from cgen._base.cores.core import Core
from cgen._base.dtypes import c_type, integer_range
from cgen._lowering.layers.forms import Form, MatMul

_COLUMNS = 4


def matmul_kernels(form: Form, core: Core) -> Iterator[Kernel]:
    if not isinstance(form, MatMul):
        return
    source, other, result = form.source, form.other, form.result
    largest = source.channels * math.prod(
        max(abs(limit - zero_point) for limit in integer_range(image.dtype))
        for image, zero_point in zip((source, other), form.input_zero_points)
    )
    dtype = "int32" if largest < 1 << 31 else "int64"
    wraps = dtype == "int64" and form.output.rescale.rounding != "wide"
    bounds = uniform_bounds(*(integer_range("int32") if wraps else (-largest, largest)))
    store = requantizing(form.output, np.zeros(1, np.int64), bounds, dtype, result.dtype)
    code, whole = CBuilder(), other.width // _COLUMNS * _COLUMNS
    spans = [span for span in (range(0, whole, _COLUMNS), range(whole, other.width)) if span]
    with code.loop("m", source.width) as m:
        code.reader("first", source.dtype, "in[0]", m * source.channels)
        code.writer("result", result.dtype, "out[0]", m * result.channels)
        for span in spans:
            with code.loop("n", span.stop, span.step, span.start, scoped=len(spans) > 1) as n:
                _tile(code, form, n, span.step, dtype, store)
    summary = f"Multiplies {source.width} by {other.width} rows of {source.channels} elements."
    entry = code.built("matmul", summary, variables=2 * _COLUMNS)
    yield rowwise_kernel("portable matmul", (source, other), result, entry)


def _tile(code: CBuilder, form: MatMul, n: CIndex, columns: int, dtype: str, store: Store) -> None:
    depth, (first_zero, second_zero) = form.source.channels, form.input_zero_points
    names = [f"sum{column}" for column in range(columns)]
    code.reader("second", form.other.dtype, "in[1]", n * depth)
    code(f"{c_type(dtype)} {', '.join(f'{name} = 0' for name in names)};", columns)
    with code.loop("k", depth) as k:
        code(f"const {c_type(dtype)} a = {_centred(f'first[{k}]', first_zero)};", 2)
        for column, name in enumerate(names):
            element = f"second[{k + column * depth}]"
            code(f"{name} += a * ({_centred(element, second_zero)});", 4)
    for column, name in enumerate(names):
        store.emit(code, f"result[{n + column}]", name)


def _centred(element: str, zero_point: int) -> str:
    return str(variable(f"(int32_t){element}") + -zero_point)
