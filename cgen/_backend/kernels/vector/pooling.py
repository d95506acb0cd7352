"""Pools and sums over whole images: channels in the lanes, and one result pixel at a time."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from cgen._backend.kernels.assembly.pointers import Pointer
from cgen._backend.kernels.kernel import (
    WHOLE,
    Built,
    Kernel,
)
from cgen._backend.kernels.offers import reduction_kernel, window_kernel
from cgen._backend.kernels.patches import (
    TileRun,
    covers_image,
    is_worth_peeling,
    reads_padding_rows,
)
from cgen._backend.kernels.requantization import global_sum_bounds
from cgen._backend.kernels.vector.machine import Combination, VectorMachine
from cgen._backend.kernels.vector.scaling import (
    LaneOp,
    VectorEpilogue,
    all_stored,
    division_steps,
    scaling,
)
from cgen._backend.kernels.walk import Row
from cgen._base.cores.core import Core
from cgen._base.dtypes import integer_range, item_bytes
from cgen._base.numbers import round_up
from cgen._lowering.layers.forms import AveragePool, Form, GlobalSum, Image, MaxPool

_UNROLLED_TAPS = 9

_Pool = MaxPool | AveragePool


def _clamp(pool: _Pool) -> tuple[int, int]:
    low, high = integer_range(pool.result.dtype)
    return int(max(pool.low, low)), int(min(pool.high, high))


def _mean(pool: AveragePool, taps: int) -> VectorEpilogue | None:
    steps = division_steps(taps, pool.division, pool.source.dtype)
    return None if steps is None else VectorEpilogue(steps, pool.result.dtype, 0, *_clamp(pool))


def _fold(
    asm: VectorMachine, how: Combination, row: Pointer, dtype: str, offsets: range, counter: str
) -> None:
    """Combines the strips at some offsets into vector 0."""
    turn = max(1, min(len(offsets), _UNROLLED_TAPS))
    turns = len(offsets) // turn
    if turns:
        with asm.advancing(turns, counter, turn * offsets.step, row):
            for offset in offsets[:turn]:
                asm.read(1, row.at(offset), dtype)
                asm.combine(how, 0, 1)
    for offset in offsets[turns * turn :]:
        asm.read(1, row.at(offset), dtype)
        asm.combine(how, 0, 1)


def window_pools(isa: type[VectorMachine], form: Form, core: Core) -> Iterator[Kernel]:
    if not isinstance(form, _Pool) or not all_stored((form.source.dtype, form.result.dtype)):
        return
    if not is_worth_peeling(form):
        return
    source, window, row = form.source, form.window, Row.of(form)
    runs = row.runs()
    if isinstance(form, AveragePool):
        divides = all(_mean(form, window.size[0] * len(run.inside[0])) for run in runs)
        if reads_padding_rows(form) or not divides or covers_image(form):
            return
    asm = isa(core)
    _, out, column, counter = asm.registers[:4]
    with asm.kernel(used=8):
        asm.load_word(out, out)
        asm.constant(column, asm.look_back + row.first_tap_offset)
        for run in runs:
            with asm.loop(run.tiles, counter):
                _pool_pixel(asm, form, run)
    kind = "max" if isinstance(form, MaxPool) else "average"
    size = f"{window.size[0]}x{window.size[1]}"
    built = asm.built(f"{kind}_pool{size}", f"{size} {kind} pool of {source.channels} channels.")
    yield window_kernel(f"{isa.title} {built.routine.name}", form, built)


def _pool_pixel(asm: VectorMachine, pool: _Pool, run: TileRun) -> None:
    table, out, column = asm.registers[:3]
    source, window, (taps,) = pool.source, pool.window, run.inside
    item, step = item_bytes(source.dtype), window.dilation[1] * source.pixel_bytes
    offsets = range(taps.start * step, taps.stop * step, step)
    mean = _mean(pool, window.size[0] * len(taps)) if isinstance(pool, AveragePool) else None
    bits = 32 if mean else 8 * item
    lanes, (low, high) = asm.lanes(source.channels, bits), _clamp(pool)
    with asm.strips(source.channels, lanes, bits):
        asm.splat(0, 0 if mean else low)
        for row in asm.each_row(window.size[0], table, column, rolled=window.taps > _UNROLLED_TAPS):
            _fold(asm, "add" if mean else "max", row, source.dtype, offsets, asm.registers[5])
        if mean:
            asm.finish(mean, [Pointer(out).next])
        else:
            asm.clamp(0, integer_range(source.dtype)[0], high, source.dtype)
            asm.write(0, Pointer(out).next, source.dtype)
        asm.add(column, column, lanes * item)
    passed = round_up(source.channels, lanes)
    asm.add(out, out, (source.channels - passed) * item_bytes(pool.result.dtype))
    asm.add(column, column, window.strides[1] * source.pixel_bytes - passed * item)


def global_pools(isa: type[VectorMachine], form: Form, core: Core) -> Iterator[Kernel]:
    if not isinstance(form, GlobalSum | AveragePool) or not all_stored([form.source.dtype]):
        return
    source, epilogue = form.source, _global_epilogue(form)
    if epilogue is None or not all_stored([form.result.dtype]):
        return
    one_row = replace(source, height=1, width=source.height * source.width)
    whole = _sum_routine(isa, core, one_row, epilogue, kept=False)
    yield Kernel(f"{isa.title} global_sum", (WHOLE,), WHOLE, whole.routine, whole.cost)
    if source.height == 1:
        return
    steps = (
        _clear_routine(isa, core, source),
        _sum_routine(isa, core, source, None, kept=True),
        _sum_routine(isa, core, replace(source, width=0), epilogue, kept=True),
    )
    yield reduction_kernel(f"{isa.title} running_sum", source, steps, 4 * source.channels)


def _global_epilogue(form: GlobalSum | AveragePool) -> VectorEpilogue | None:
    pixels = form.source.height * form.source.width
    if isinstance(form, AveragePool):
        return _mean(form, pixels) if covers_image(form) else None
    scaled = scaling(form.output, global_sum_bounds(form), form.result.dtype)
    return scaled.epilogue.after(LaneOp.ADD, -form.input_zero_point * pixels) if scaled else None


def _clear_routine(isa: type[VectorMachine], core: Core, source: Image) -> Built:
    asm = isa(core)
    with asm.kernel(used=4), asm.strips(source.channels, asm.lanes(source.channels, 32)):
        asm.splat(0, 0)
        asm.write(0, Pointer(asm.registers[3]).next, "int32")
    return asm.built("clear_sums", f"Clears the sums of {source.channels} channels.")


def _sum_routine(
    isa: type[VectorMachine],
    core: Core,
    source: Image,
    epilogue: VectorEpilogue | None,
    *,
    kept: bool,
) -> Built:
    """Adds up a row, on top of the sums `kept` in scratch. Without an epilogue they stay there."""
    asm = isa(core)
    start, out, counter, sums, row = asm.registers[:5]
    lanes = asm.lanes(source.channels, 32)
    with asm.kernel(used=5):
        if source.width:
            asm.load_word(start, start)
        if epilogue:
            asm.load_word(out, out)
        with asm.strips(source.channels, lanes):
            if kept:
                asm.read(0, Pointer(sums).next if epilogue else Pointer(sums).at(0), "int32")
            else:
                asm.splat(0, 0)
            if source.width:
                asm.add(row, start, asm.look_back)
                offsets = range(0, source.row_bytes, source.pixel_bytes)
                _fold(asm, "add", Pointer(row, asm.look_back), source.dtype, offsets, counter)
                asm.add(start, start, lanes * item_bytes(source.dtype))
            if epilogue:
                asm.finish(epilogue, [Pointer(out).next])
            else:
                asm.write(0, Pointer(sums).next, "int32")
    if not source.width:
        return asm.built("scale_sums", f"Scales the sums of {source.channels} channels.")
    return asm.built("sum_pixels", f"Sums {source.width} pixels of {source.channels} channels.")
