"""Maximum and average pools, and global sums.

A sliding pool computes a row in each call. A global one takes the whole image at once, or else
row by row with its running values in the scratch.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from cgen._backend.kernels.c_builder import CBuilder, CIndex, variable
from cgen._backend.kernels.kernel import (
    WHOLE,
    Kernel,
    Reduction,
)
from cgen._backend.kernels.offers import reduction_kernel, window_kernel
from cgen._backend.kernels.patches import (
    TileRun,
    covers_image,
    reads_padding_rows,
    source_column,
    tile_runs,
)
from cgen._backend.kernels.portable.stores import Store, number, pooling, requantizing
from cgen._backend.kernels.portable.sums import lanes_for
from cgen._backend.kernels.requantization import global_sum_bounds
from cgen._base.cores.core import Core
from cgen._base.dtypes import c_type, integer_range, item_bytes
from cgen._ir.loops.sums import LONGEST_SUM
from cgen._lowering.layers.forms import AveragePool, Form, GlobalSum, Image, MaxPool, Window

_DTYPES = ("int8", "uint8", "int16", "uint16", "float32")
_UNROLLED_TAPS = 9
# Each way in which a window meets the borders has its own code.
_MAX_RUNS = 16


@dataclass(frozen=True)
class _Fold:
    """How the elements of one channel are combined."""

    is_maximum: bool
    source: Image
    count: int

    @property
    def name(self) -> str:
        return "maximum" if self.is_maximum else "sum"

    @property
    def dtype(self) -> str:
        return "float32" if self.source.dtype == "float32" else "int32"

    @property
    def kept_dtype(self) -> str | None:
        """The narrowest type that holds a running value. None if even 32 bits may overflow."""
        if self.is_maximum or self.dtype == "float32":
            return self.source.dtype
        largest = max(map(abs, integer_range(self.source.dtype))) * self.count
        return next(
            (each for each in ("int16", "int32") if largest <= integer_range(each)[1]), None
        )

    def drifts(self, terms: int) -> bool:
        """Whether one running value cannot take this many."""
        return not self.is_maximum and self.dtype == "float32" and terms > LONGEST_SUM

    @property
    def start(self) -> str:
        if not self.is_maximum:
            return number(0, self.dtype)
        is_float = self.dtype == "float32"
        return number(-math.inf if is_float else integer_range(self.source.dtype)[0], self.dtype)

    def declare(self, code: CBuilder, starts: list[str]) -> list[str]:
        names = [f"{self.name}{lane}" for lane in range(len(starts))]
        for name, start in zip(names, starts):
            code(f"{c_type(self.dtype)} {name} = {start};")
        return names

    def take(self, code: CBuilder, name: str, element: str) -> None:
        if self.is_maximum:
            helper = "cgen_max_f32" if self.dtype == "float32" else "cgen_max_i32"
            code(f"{name} = {helper}({name}, {element});", 3, *self._operations("maximum"))
        else:
            code(f"{name} += {element};", 2, *self._operations("add"))

    def _operations(self, name: str) -> list[str]:
        return [f"float32 {name}"] if self.dtype == "float32" else []

    def take_pixels(self, code: CBuilder, names: list[str], pixels: int, step: int = 1) -> None:
        """Takes neighbouring channels of the pixels from `source` on, `step` pixels apart."""
        distance = step * self.source.channels
        with code.loop("at", pixels * distance, distance) as at:
            for lane, name in enumerate(names):
                self.take(code, name, f"source[{at + lane}]")


def pool_kernels(form: Form, core: Core) -> Iterator[Kernel]:
    if not isinstance(form, MaxPool | AveragePool | GlobalSum) or form.source.dtype not in _DTYPES:
        return
    pixels = form.source.height * form.source.width
    taps = pixels if isinstance(form, GlobalSum) else form.window.taps
    fold = _Fold(isinstance(form, MaxPool), form.source, taps)
    if fold.kept_dtype is None:
        return
    if isinstance(form, GlobalSum):
        store = _sum_store(form, pixels)
    elif covers_image(form):
        store = pooling(form, pixels, fold.dtype)
    else:
        yield from () if fold.drifts(taps) else _sliding(form, fold)
        return
    if not fold.drifts(pixels):
        yield _at_once(fold, store, form.result)
    if form.source.height > 1 and not fold.drifts(max(form.source.height, form.source.width)):
        yield _row_by_row(fold, fold.kept_dtype, store, form.result)


def _sum_store(form: GlobalSum, pixels: int) -> Store:
    bias = np.array([-form.input_zero_point * pixels])
    return requantizing(form.output, bias, global_sum_bounds(form), "int32", form.result.dtype)


def _at_once(fold: _Fold, store: Store, result: Image) -> Kernel:
    code, lanes = CBuilder(), lanes_for(result.channels)
    code.writer("result", result.dtype, "out[0]")
    with code.loop("c", result.channels, lanes) as c:
        code.reader("source", fold.source.dtype, "in[0]", c)
        names = fold.declare(code, [fold.start] * lanes)
        fold.take_pixels(code, names, fold.count)
        for lane, name in enumerate(names):
            store.emit(code, f"result[{c + lane}]", name)
    entry = code.built(f"global_{fold.name}", f"Folds {fold.count} pixels into one.")
    safe_offset = 0 if result.pixel_bytes <= fold.source.pixel_bytes else None
    name = f"portable {entry.routine.name}"
    return Kernel(name, (WHOLE,), WHOLE, entry.routine, entry.cost, safe_offset=safe_offset)


def _row_by_row(fold: _Fold, kept_dtype: str, store: Store, result: Image) -> Reduction:
    source, lanes = fold.source, lanes_for(result.channels)
    first, each, last = CBuilder(), CBuilder(), CBuilder()
    for code in (first, each, last):
        code.writer("kept", kept_dtype, "scratch")
    with first.loop("c", result.channels) as c:
        first(f"kept[{c}] = {fold.start};")
    with each.loop("c", result.channels, lanes) as c:
        each.reader("source", source.dtype, "in[0]", c)
        places = [f"kept[{c + lane}]" for lane in range(lanes)]
        # In a long float sum each row has a sum of its own.
        is_apart = fold.drifts(fold.count)
        names = fold.declare(each, [fold.start] * lanes if is_apart else places)
        fold.take_pixels(each, names, source.width)
        for place, name in zip(places, names):
            each(f"{place} {'+=' if is_apart else '='} ({c_type(kept_dtype)}){name};")
    last.writer("result", result.dtype, "out[0]")
    with last.loop("c", result.channels) as c:
        store.emit(last, f"result[{c}]", f"kept[{c}]")
    begin = first.built(f"begin_{fold.name}", f"Starts {result.channels} running values.")
    entry = each.built(f"row_{fold.name}", f"Folds a row of {source.width} pixels into them.")
    finish = last.built(f"finish_{fold.name}", "Turns the running values into the result.")
    name, size = f"portable {entry.routine.name}", result.channels * item_bytes(kept_dtype)
    return reduction_kernel(name, source, (begin, entry, finish), size)


def _sliding(pool: MaxPool | AveragePool, fold: _Fold) -> Iterator[Kernel]:
    source, result, window = pool.source, pool.result, pool.window
    runs = tile_runs(source, result, window)
    if (reads_padding_rows(pool) and not fold.is_maximum) or len(runs) > _MAX_RUNS:
        return
    code, is_small = CBuilder(), window.taps <= _UNROLLED_TAPS
    if is_small:
        for row in range(window.size[0]):
            code.reader(f"row{row}", source.dtype, f"in[{row}]")
    code.writer("result", result.dtype, "out[0]")
    for run in runs:
        store = pooling(pool, window.size[0] * len(run.inside[0]), fold.dtype)
        with code.loop("x", run.start + run.tiles, start=run.start, scoped=len(runs) > 1) as x:
            (_unrolled_pixel if is_small else _looped_pixel)(code, fold, window, run, x, store)
            code(f"result += {result.channels};")
    name = "max_pool" if fold.is_maximum else "average_pool"
    summary = f"Pools {window.size[0]}x{window.size[1]} windows into {result.width} pixels."
    yield window_kernel(f"portable {name}", pool, code.built(name, summary))


def _first_element(source: Image, window: Window, run: TileRun, x: CIndex, c: CIndex) -> CIndex:
    """Where channel `c` of the first tap inside the image lies, for result pixel `x`."""
    column = source_column(window, 0, run.inside[0].start)
    return (x * window.strides[1] + column) * source.channels + c


def _unrolled_pixel(
    code: CBuilder, fold: _Fold, window: Window, run: TileRun, x: CIndex, store: Store
) -> None:
    first, *others = (
        f"row{row}[{variable('at') + tap * window.dilation[1] * fold.source.channels}]"
        for row in range(window.size[0])
        for tap in range(len(run.inside[0]))
    )
    with code.loop("c", fold.source.channels) as c:
        code(f"const int32_t at = {_first_element(fold.source, window, run, x, c)};")
        (name,) = fold.declare(code, [first])
        for element in others:
            fold.take(code, name, element)
        store.emit(code, f"result[{c}]", name)


def _looped_pixel(
    code: CBuilder, fold: _Fold, window: Window, run: TileRun, x: CIndex, store: Store
) -> None:
    source, lanes = fold.source, lanes_for(fold.source.channels)
    with code.loop("c", source.channels, lanes) as c:
        names = fold.declare(code, [fold.start] * lanes)
        with code.loop("y", window.size[0]) as y:
            code.reader(
                "source", source.dtype, f"in[{y}]", _first_element(source, window, run, x, c)
            )
            fold.take_pixels(code, names, len(run.inside[0]), window.dilation[1])
        for lane, name in enumerate(names):
            store.emit(code, f"result[{c + lane}]", name)
