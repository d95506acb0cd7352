"""Makes a `Kernel` of a generator's routines: the rows that they reach, their cost and overlap."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from cgen._backend.kernels.kernel import (
    WHOLE,
    Built,
    Cost,
    Kernel,
    Reach,
    Reduction,
    consecutive_rows,
    window_rows,
)
from cgen._backend.kernels.packing import NO_CONSTANTS, PackedConstants
from cgen._backend.kernels.patches import Windowed, row_safe_offset
from cgen._base.numbers import ceil_div
from cgen._lowering.layers.forms import Image


def window_kernel(
    name: str,
    form: Windowed,
    row: Built,
    constants: PackedConstants = NO_CONSTANTS,
    tile_pixels: int = 1,
    *,
    buffered: bool = False,
    scratch_bytes: int = 0,
) -> Kernel:
    """`row` computes one row, tile by tile from the left, and reads the constants for each tile.

    A `buffered` routine reads all that a tile needs before it writes any of it.
    """
    source, result, window = form.source, form.result, form.window
    return Kernel(
        name,
        (window_rows(source, window, 1),),
        consecutive_rows(result, 1),
        row.routine,
        row.cost * result.height,
        *constants,
        constant_passes=result.height * ceil_div(result.width, tile_pixels),
        scratch_bytes=scratch_bytes,
        safe_offset=row_safe_offset(source, result, window, tile_pixels, buffered=buffered),
    )


def multirow_kernel(
    name: str,
    form: Windowed,
    rows: int,
    build: Callable[[int], Built],
    constants: PackedConstants,
    tile_pixels: int,
    scratch_bytes: int,
) -> Kernel:
    """Computes several `rows` in each call. `build` makes the routine for a number of rows."""
    source, result = form.source, form.result
    calls, rest = divmod(result.height, rows)
    whole, last = build(rows), build(rest) if rest else None
    return Kernel(
        name,
        (window_rows(source, form.window, rows),),
        consecutive_rows(result, rows),
        whole.routine,
        whole.cost * calls + (last.cost if last else Cost()),
        *constants,
        constant_passes=ceil_div(result.height, rows) * ceil_div(rows * result.width, tile_pixels),
        scratch_bytes=scratch_bytes,
        last=last.routine if last else None,
    )


def rowwise_kernel(
    name: str,
    operands: Sequence[Image],
    result: Image,
    row: Built,
    constants: PackedConstants = NO_CONSTANTS,
    *,
    scratch_bytes: int = 0,
    safe_offset: int | None = None,
    in_place: bool = False,
) -> Kernel:
    """`row` computes a row of the result from the same row of each operand."""
    return Kernel(
        name,
        tuple(consecutive_rows(operand, 1) for operand in operands),
        consecutive_rows(result, 1),
        row.routine,
        row.cost * result.height,
        *constants,
        scratch_bytes=scratch_bytes,
        safe_offset=safe_offset,
        in_place=in_place,
    )


def reduction_kernel(
    name: str,
    source: Image,
    steps: tuple[Built, Built, Built],
    scratch_bytes: int,
    constants: PackedConstants = NO_CONSTANTS,
    scratch_alignment: int = 4,
) -> Reduction:
    """The steps clear the scratch, fold one row into it, and turn it into the result."""
    begin, row, finish = steps
    return Reduction(
        name,
        (Reach(source.height, 1, (0,)),),
        WHOLE,
        row.routine,
        begin.cost + row.cost * source.height + finish.cost,
        *constants,
        scratch_bytes=scratch_bytes,
        scratch_alignment=scratch_alignment,
        begin=begin.routine,
        finish=finish.routine,
        ends_cost=begin.cost + finish.cost,
    )
