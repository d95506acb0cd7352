"""A dense layer over an image that arrives row by row, so that the image need never be whole.

The scratch holds a sum for each filter, and then the number of rows taken so far.
"""

from __future__ import annotations

from collections.abc import Iterator

from cgen._backend.kernels.c_builder import CBuilder, variable
from cgen._backend.kernels.kernel import Built, Kernel
from cgen._backend.kernels.offers import reduction_kernel
from cgen._backend.kernels.packing import tiled
from cgen._backend.kernels.patches import covers_image
from cgen._backend.kernels.portable.soft_float import sums_in_integers
from cgen._backend.kernels.portable.sums import LONGEST_PRODUCT_SUM, Sums, sums_of, tile_filters
from cgen._base.cores.core import Core
from cgen._base.dtypes import item_bytes
from cgen._base.numbers import round_up
from cgen._lowering.layers.forms import FloatConv, Form, IntegerConv


def dense_reductions(conv: Form, core: Core) -> Iterator[Kernel]:
    if not isinstance(conv, IntegerConv | FloatConv) or conv.groups > 1 or conv.source.height == 1:
        return
    if sums_in_integers(conv, core):
        return
    # Each row has a sum of its own.
    longest = max(conv.source.height, conv.source.width * conv.source.channels)
    if not covers_image(conv) or (isinstance(conv, FloatConv) and longest > LONGEST_PRODUCT_SUM):
        return
    sums, rows, filters = sums_of(conv), conv.source.height, conv.result.channels
    lanes = tile_filters(filters)
    kept = round_up(filters, lanes)
    steps = _begin(sums, kept), _add_row(sums, kept, lanes), _finish(sums)
    by_tile = tiled(conv.weights.reshape(filters, rows, -1), lanes)
    order = f"row, tile of {lanes} filters, input and filter"
    constants, size = sums.constants(by_tile.transpose(2, 0, 3, 1), order), item_bytes(sums.dtype)
    yield reduction_kernel(
        "portable dense_rows", conv.source, steps, kept * size + 4, constants, size
    )


def _with_scratch(sums: Sums, kept: int) -> CBuilder:
    code = CBuilder()
    code.writer("kept", sums.dtype, "scratch")
    code.writer("rows", "int32", f"(kept + {kept})")
    return code


def _begin(sums: Sums, kept: int) -> Built:
    code = _with_scratch(sums, kept)
    with code.loop("f", kept) as f:
        code(f"kept[{f}] = 0;")
    code("rows[0] = 0;")
    return code.built("begin_dense", f"Clears {kept} sums.")


def _add_row(sums: Sums, kept: int, lanes: int) -> Built:
    code, source = _with_scratch(sums, kept), sums.conv.source
    depth = source.width * source.channels
    code.reader("source", source.dtype, "in[0]")
    sums.declare_weights(code, variable("rows[0]") * (kept * depth))
    with code.loop("f", kept, lanes) as f:
        names = sums.declare(code, 1, lanes)
        with code.loop("k", depth) as k:
            sums.accumulate(code, names, [f"source[{k}]"])
        for lane, name in enumerate(names[0]):
            code(f"kept[{f + lane}] += {name};", 3)
    code("rows[0] += 1;", 3)
    return code.built("row_dense", f"Adds a row of {depth} inputs to the sums.", variables=lanes)


def _finish(sums: Sums) -> Built:
    code, result = CBuilder(), sums.conv.result
    code.reader("kept", sums.dtype, "scratch")
    code.writer("result", result.dtype, "out[0]")
    sums.store.declare(code)
    with code.loop("f", result.channels) as f:
        sums.store.emit(code, f"result[{f}]", f"kept[{f}]", f)
    return code.built("finish_dense", f"Turns {result.channels} sums into the result.")
