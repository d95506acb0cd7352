"""Layers that fold an image into one pixel, row by row: global sums, averages and dense layers.

The scratch holds a 32-bit sum for each channel of the result. The constants begin with what turns
sums into results: a bias and further words, for each channel or once for all.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from cgen._backend.kernels.kernel import Reduction
from cgen._backend.kernels.offers import reduction_kernel
from cgen._backend.kernels.packing import PackedConstants, words
from cgen._backend.kernels.patches import covers_image
from cgen._backend.kernels.requantization import (
    accumulator_bounds,
    folded_bias,
    global_sum_bounds,
)
from cgen._base.cores.core import Core
from cgen._base.dtypes import Array, integer_range, item_bytes
from cgen._base.numbers import ceil_div, round_up
from cgen._lowering.layers.forms import AveragePool, Form, GlobalSum, Image, IntegerConv, Window

from ..thumb import LOAD, REGISTERS, STORE, Thumb, listed
from . import frame
from .convolution import has_narrow_types
from .epilogue import RAISE, RESULT_TYPES, best_scaling
from .patch import Patch
from .pipelined import products_for
from .pooling import MeanDivision, Unit, is_integer_pool
from .products import INPUTS, STREAM, DspProducts, WeightStorage
from .records import weight_storage, weight_tiles

_UNROLLED_PIXELS = 5
_DENSE_CODE_BYTES = 700


@dataclass(frozen=True, eq=False)
class _Finish:
    emit: Callable[[Thumb, str, Sequence[str]], None]
    constants: Array  # [channels or 1, bias and words]


def reductions(form: Form, core: Core) -> Iterator[Reduction]:
    if isinstance(form, GlobalSum):
        finish = _sum_finish(form)
    elif isinstance(form, AveragePool) and is_integer_pool(form) and covers_image(form):
        division = MeanDivision(form, form.window.taps)
        constants = np.array([[0, division.reciprocal]])
        finish = _Finish(division.emit, constants) if division.is_exact else None
    elif isinstance(form, IntegerConv) and covers_image(form):
        yield from _dense(core, form)
        return
    else:
        return
    if finish:
        entry = _add_pixels(core, form.source)
        yield _reduction(
            "global_sum", form.source, form.result, entry, finish, form.result.channels
        )


def _sum_finish(form: GlobalSum) -> _Finish | None:
    if form.source.dtype not in RESULT_TYPES:
        return None
    bias = -form.input_zero_point * form.source.height * form.source.width
    scaling = best_scaling(form.output, global_sum_bounds(form), form.result.dtype)
    if scaling is None:
        return None
    return _Finish(scaling.epilogue.emit, np.c_[bias + scaling.adjustment, scaling.words])


def _add_pixels(core: Core, source: Image) -> Thumb:
    asm, unit = Thumb(core, "dsp"), Unit(source)
    sums, values = REGISTERS[4:8][: unit.channels], REGISTERS[8:][:_UNROLLED_PIXELS]

    def add(count: int) -> None:
        for pixel, value in enumerate(values[:count]):
            asm.load(LOAD[unit.dtype], value, "r1", pixel * source.pixel_bytes)
        for value in values[:count]:
            unit.add(asm, sums, value)

    passes, rest = divmod(source.width, len(values))
    with asm.function():
        asm("ldr r0, [r0]")
        with asm.loop(source.pixel_bytes // unit.size, "r2"):
            # A list of one register has no defined 32-bit encoding.
            asm(f"ldm r3, {listed(sums)}" if len(sums) > 1 else f"ldr {sums[0]}, [r3]")
            asm("mov r1, r0")
            if passes:
                with asm.loop(passes, "lr"):
                    add(len(values))
                    asm.add("r1", "r1", len(values) * source.pixel_bytes)
            add(rest)
            asm.store_words(sums, "r3")
            asm.add("r0", "r0", unit.size)
    return asm


def _dense(core: Core, conv: IntegerConv) -> Iterator[Reduction]:
    """Each row's sums are taken apart at once, so only they need to fit packed weights."""
    source, filters = conv.source, conv.result.channels
    suits = item_bytes(source.dtype) == 1 and source.row_bytes % 4 == 0 and conv.groups == 1
    if source.height == 1 or not suits or not has_narrow_types(conv):
        return
    scaling = best_scaling(conv.output, accumulator_bounds(conv), conv.result.dtype)
    if scaling is None:
        return
    bias = folded_bias(conv) + scaling.adjustment
    finish = _Finish(scaling.epilogue.emit, np.c_[bias, scaling.words])
    rows = conv.weights.reshape(filters, source.height, 1, 1, -1)
    largest = max(map(abs, integer_range(source.dtype)))
    largest *= int(abs(rows[1::2].astype(np.int64)).sum(axis=-1).max(initial=0))
    patch = Patch(Image(1, 1, source.row_bytes, source.dtype), Window(), groups=1)
    storage = weight_storage(conv)
    if storage is WeightStorage.PACKED and largest << RAISE >= 1 << 31:
        storage = WeightStorage.BYTES
    products = products_for(core)(
        patch, 1, 2 if filters > 2 else 1, storage, True, _DENSE_CODE_BYTES
    )
    weights = b"".join(
        weight_tiles(patch.ordered(row), products).tobytes() for row in rows.swapaxes(0, 1)
    )
    entry = _add_products(core, products, filters, 4 * finish.constants.size)
    sums = round_up(filters, 2 * products.pairs)
    reduction = _reduction("dense_rows", source, conv.result, entry, finish, sums + 1)
    layout = f"{reduction.constants_layout}; then the weights, by row and tile of filters"
    yield replace(reduction, constants=reduction.constants + weights, constants_layout=layout)


def _add_products(core: Core, products: DspProducts, filters: int, first_weight: int) -> Thumb:
    """The word after the sums counts the bytes of weights that earlier rows have used."""
    asm, tile = Thumb(core, "dsp"), 2 * products.pairs
    tiles, sums = ceil_div(filters, tile), REGISTERS[4:][:tile]
    used = 4 * tile * tiles
    with asm.function(frame.LOOP_END + 4):
        asm.load("ldr", STREAM, "r3", used)
        asm(f"ldr {INPUTS}, [r0]", f"add {STREAM}, {STREAM}, r2")
        asm.add(STREAM, STREAM, first_weight)
        asm.add("r2", "r3", used)
        asm(f"stm sp, {listed([INPUTS, 'r2', 'r3'])}")
        products.mark_loop_end(asm)
        with asm.repeat(tiles):
            products.emit(asm, "zero")
            products.settle(asm)
            asm(f"ldm sp, {listed([INPUTS, 'r2', 'r3'])}", f"ldm r3, {listed(sums)}")
            for index, total in enumerate(sums):
                lowered = f", asr #{RAISE}" if products.packed and index % 2 else ""
                asm(f"add {total}, {total}, {products.accumulators(index)[0]}{lowered}")
            asm.store_words(sums, "r3")
            asm(f"str r3, [sp, #{frame.OUT}]", "cmp r3, r2")
        asm("ldr r2, [r3]")
        asm.add("r2", "r2", tile * tiles * products.input_bytes * products.weights.words)
        asm("str r2, [r3]")
    return asm


def _reduction(
    name: str, source: Image, result: Image, entry: Thumb, finish: _Finish, scratch_words: int
) -> Reduction:
    first = _clear(entry.core, scratch_words).built("clear_sums", f"Clears {scratch_words} words.")
    each = entry.built(name, f"Adds one row into {result.channels} sums.")
    last = _store(entry.core, result, finish).built("store_sums", f"Scales {result.channels} sums.")
    layout = "bias and scaling" + (", for each channel" if len(finish.constants) > 1 else "")
    constants = PackedConstants(words(finish.constants).tobytes(), layout)
    return reduction_kernel(
        f"dsp {name}", source, (first, each, last), 4 * scratch_words, constants
    )


def _clear(core: Core, count: int) -> Thumb:
    asm = Thumb(core, "dsp")
    asm("movs r0, #0")
    with asm.loop(count, "r1"):
        asm.store_words(["r0"], "r3")
    asm("bx lr")
    return asm


def _store(core: Core, result: Image, finish: _Finish) -> Thumb:
    asm = Thumb(core, "dsp")
    loaded = REGISTERS[4:][: finish.constants.shape[1]]
    shared = len(finish.constants) == 1
    with asm.function():
        asm("ldr r1, [r1]")
        if shared:
            asm.load_words(loaded, "r2")
        with asm.loop(result.channels, "lr"):
            if not shared:
                asm.load_words(loaded, "r2")
            asm("ldr r0, [r3], #4", f"add r0, r0, {loaded[0]}")
            finish.emit(asm, "r0", REGISTERS[5:])
            asm(f"{STORE[result.dtype]} r0, [r1], #{item_bytes(result.dtype)}")
    return asm
