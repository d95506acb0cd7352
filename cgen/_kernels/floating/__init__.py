"""float32 convolutions in assembly, written once in the operations of a `Machine`."""

from __future__ import annotations

from collections.abc import Iterator

from cgen._base.numbers import ceil_div
from cgen._kernels.floating.machine import Machine
from cgen._kernels.floating.rows import row_routine
from cgen._kernels.floating.tiling import COMPACT, FAST, Shape, choose_tiling, constants
from cgen._kernels.kernel import MAX_POINTERS, Kernel, consecutive_rows, window_rows
from cgen._kernels.patches import row_lead, tile_runs
from cgen._kernels.portable.sums import drifts
from cgen._layers.forms import FloatConv, Form
from cgen._target import Target

# Each way in which a tile meets the borders has code for each stretch of its taps. With more pieces
# than this, as under a very wide window, the portable kernels take the layer.
_MAX_PIECES = 80


def float_kernels(isa: type[Machine], conv: Form, core: Target) -> Iterator[Kernel]:
    """A generator of kernels, once it is given an instruction set."""
    if not isinstance(conv, FloatConv) or conv.window.size[0] >= MAX_POINTERS or drifts(conv):
        return
    source, result, window, shape = conv.source, conv.result, conv.window, Shape.of(conv)
    routines = []
    for budget in (FAST, COMPACT):
        tiling = choose_tiling(isa, shape, budget)
        runs = tile_runs(source, result, window, tiling.pixels)
        stretches = min(window.size[1], tiling.pixels) if shape.taps_adjoin else window.size[1]
        if len(runs) * stretches > _MAX_PIECES:
            continue
        routine, cost = row_routine(isa, core, shape, tiling)
        if routine in routines:
            continue
        routines.append(routine)
        yield Kernel(
            f"{isa.name} {routine.name}",
            (window_rows(source, window, 1),),
            consecutive_rows(result, 1),
            isa.entry(routine),
            cost * result.height,
            constants(conv, shape, tiling.vectors, isa.lanes),
            constant_passes=result.height * ceil_div(result.width, tiling.pixels),
            lead=row_lead(source, result, window, tiling.pixels, buffered=False),
        )
