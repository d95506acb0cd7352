"""A dense layer over an image that arrives row by row, so that the image need never be whole.

The scratch holds a sum for each filter, and then the number of rows taken so far.
"""

from __future__ import annotations

from collections.abc import Iterator

from cgen._backend.kernels.kernel import WHOLE, Kernel, Reach, Reduction
from cgen._backend.kernels.packing import tiled
from cgen._backend.kernels.patches import covers_image
from cgen._backend.kernels.portable.source import Function, Source, index
from cgen._backend.kernels.portable.sums import LONGEST_PRODUCT_SUM, Sums, sums_of, tile_filters
from cgen._base.cores.core import Core
from cgen._base.dtypes import item_bytes
from cgen._base.numbers import round_up
from cgen._lowering.layers.forms import FloatConv, Form, IntegerConv


def dense_reductions(conv: Form, core: Core) -> Iterator[Kernel]:
    if not isinstance(conv, IntegerConv | FloatConv) or conv.groups > 1 or conv.source.height == 1:
        return
    # Each row has a sum of its own.
    longest = max(conv.source.height, conv.source.width * conv.source.channels)
    if not covers_image(conv) or (isinstance(conv, FloatConv) and longest > LONGEST_PRODUCT_SUM):
        return
    sums, rows, filters = sums_of(conv), conv.source.height, conv.result.channels
    lanes = tile_filters(filters)
    kept = round_up(filters, lanes)
    begin, entry, finish = _begin(sums, kept), _add_row(sums, kept, lanes), _finish(sums)
    by_tile = tiled(conv.weights.reshape(filters, rows, -1), lanes)
    yield Reduction(
        "portable dense_rows",
        (Reach(rows, 1, (0,)),),
        WHOLE,
        entry.routine,
        begin.cost() + entry.cost(rows) + finish.cost(),
        sums.constants(by_tile.transpose(2, 0, 3, 1)),
        scratch_bytes=kept * item_bytes(sums.dtype) + 4,
        scratch_alignment=item_bytes(sums.dtype),
        begin=begin.routine,
        finish=finish.routine,
    )


def _with_scratch(sums: Sums, kept: int) -> Source:
    code = Source()
    code.writer("kept", sums.dtype, "scratch")
    code.writer("rows", "int32", f"(kept + {kept})")
    return code


def _begin(sums: Sums, kept: int) -> Function:
    code = _with_scratch(sums, kept)
    with code.loop("f", kept):
        code("kept[f] = 0;")
    code("*rows = 0;")
    return code.function("begin_dense", f"Clears {kept} sums.")


def _add_row(sums: Sums, kept: int, lanes: int) -> Function:
    code, source = _with_scratch(sums, kept), sums.conv.source
    depth = source.width * source.channels
    code.reader("source", source.dtype, "in[0]")
    sums.declare_weights(code, f"*rows * {kept * depth}")
    with code.loop("f", kept, lanes):
        names = sums.declare(code, 1, lanes)
        with code.loop("k", depth):
            sums.accumulate(code, names, ["source[k]"])
        for lane, name in enumerate(names[0]):
            code(f"kept[{index(lane, f=1)}] += {name};", 3)
    code("*rows += 1;", 3)
    return code.function("row_dense", f"Adds a row of {depth} inputs to the sums.", variables=lanes)


def _finish(sums: Sums) -> Function:
    code, result = Source(), sums.conv.result
    code.reader("kept", sums.dtype, "scratch")
    code.writer("result", result.dtype, "out[0]")
    sums.store.declare(code)
    with code.loop("f", result.channels):
        sums.store.emit(code, "result[f]", "kept[f]", f=1)
    return code.function("finish_dense", f"Turns {result.channels} sums into the result.")
