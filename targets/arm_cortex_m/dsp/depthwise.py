"""Offers the depthwise kernels that suit a layer."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache

from cgen._backend.kernels.kernel import (
    MAX_POINTERS,
    Built,
    Kernel,
)
from cgen._backend.kernels.offers import window_kernel
from cgen._backend.kernels.patches import is_worth_peeling
from cgen._backend.kernels.requantization import accumulator_bounds
from cgen._backend.kernels.walk import Row
from cgen._base.cores.core import Core
from cgen._base.dtypes import item_bytes
from cgen._lowering.layers.forms import Form, IntegerConv

from ..thumb import Thumb, pairs_loads
from .column import Column
from .convolution import has_narrow_types
from .epilogue import DspScaling, best_scaling
from .products import WeightStorage
from .records import weight_storage
from .sliding import MAX_ROWS, Sliding


def depthwise_convolutions(form: Form, core: Core) -> Iterator[Kernel]:
    if not isinstance(form, IntegerConv) or not form.depthwise or not has_narrow_types(form):
        return
    bounds = accumulator_bounds(form)
    fast = best_scaling(form.output, bounds, form.result.dtype)
    general = best_scaling(form.output, bounds, form.result.dtype, fixed_shift=False)
    if fast is None or general is None:
        return
    if _suits_columns(form):
        yield _column(core, form, fast)
    elif form.window.size[0] <= MAX_ROWS and is_worth_peeling(form, unrolled=True):
        yield _sliding(core, form, fast, compact=False)
        yield _sliding(core, form, general.tersely(), compact=True)


def _suits_columns(conv: IntegerConv) -> bool:
    source, result, window = conv.source, conv.result, conv.window
    return (
        item_bytes(source.dtype) == 1
        and source.channels % 4 == 0
        and result.channels == source.channels
        and result.width <= source.width
        and window.size[0] < MAX_POINTERS
        and window.size[1] == 1
        and window.padding[1] == 0
        and (window.strides[1] == 1 or result.width == 1)
    )


def _column(core: Core, conv: IntegerConv, scaling: DspScaling) -> Kernel:
    source, result = replace(conv.source, height=1), replace(conv.result, height=1)
    plan = Column(source, result, conv.window.size[0], scaling.epilogue)
    safe_offset = result.row_bytes - result.width * source.pixel_bytes
    return replace(_kernel(core, conv, plan, scaling, 1, 4), safe_offset=safe_offset)


def _sliding(core: Core, conv: IntegerConv, scaling: DspScaling, *, compact: bool) -> Kernel:
    # Unpacking takes a cycle for each word that it gives, and saves two bytes of flash for it.
    byte_weights = (compact or 2 * core.flash.cycles_per_byte > 1) and weight_storage(
        conv
    ) is not WeightStorage.HALFWORDS
    cache_bytes = core.flash.loop_bytes
    plan = Sliding(
        Row.of(conv), scaling.epilogue, compact, byte_weights, cache_bytes, pairs_loads(core)
    )
    return _kernel(core, conv, plan, scaling, plan.runs[0].tile_pixels, 1)


def _kernel(
    core: Core,
    conv: IntegerConv,
    plan: Column | Sliding,
    scaling: DspScaling,
    pixels: int,
    channels: int,
) -> Kernel:
    rows, columns = conv.window.size
    name = f"depthwise{rows}x{columns}_{pixels}x{channels}"
    summary = f"{rows}x{columns} depthwise convolution of {conv.source.channels} channels."
    row = _routine(core, plan, name, summary)
    return window_kernel(f"dsp {name}", conv, row, plan.constants(conv, scaling), pixels)


@lru_cache(maxsize=256)
def _routine(core: Core, plan: Column | Sliding, name: str, summary: str) -> Built:
    asm = Thumb(core, "dsp")
    plan.emit(asm)
    return asm.built(name, summary)
