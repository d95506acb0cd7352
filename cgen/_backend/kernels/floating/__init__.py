"""float32 products in assembly, written once in the operations of a `FloatMachine`."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

from cgen._backend.kernels.floating.machine import FloatMachine
from cgen._backend.kernels.floating.matmul import matmul_kernels
from cgen._backend.kernels.floating.rows import row_routine
from cgen._backend.kernels.floating.tiling import COMPACT, FAST, Shape, choose_tiling, constants
from cgen._backend.kernels.kernel import MAX_POINTERS, Generator, Kernel
from cgen._backend.kernels.offers import window_kernel
from cgen._backend.kernels.patches import tile_runs
from cgen._backend.kernels.portable.sums import drifts
from cgen._base.cores.core import Core
from cgen._lowering.layers.forms import FloatConv, Form

# Each way in which a tile meets the borders has code for each span of its taps. With more pieces
# than this, as under a very wide window, the portable kernels take the layer.
_MAX_PIECES = 80


def float_generators(isa: type[FloatMachine]) -> tuple[Generator, ...]:
    return partial(_convolution_kernels, isa), partial(matmul_kernels, isa)


def _convolution_kernels(isa: type[FloatMachine], conv: Form, core: Core) -> Iterator[Kernel]:
    if not isinstance(conv, FloatConv) or conv.window.size[0] >= MAX_POINTERS or drifts(conv):
        return
    source, result, window, shape = conv.source, conv.result, conv.window, Shape.of(conv)
    routines = []
    for budget in (FAST, COMPACT):
        tiling = choose_tiling(isa, shape, budget)
        runs = tile_runs(source, result, window, tiling.pixels)
        spans = min(window.size[1], tiling.pixels) if shape.taps_adjoin else window.size[1]
        if len(runs) * spans > _MAX_PIECES:
            continue
        row = row_routine(isa, core, shape, tiling)
        if row.routine not in routines:
            routines.append(row.routine)
            entry = row._replace(routine=isa.entry(row.routine, tiling.registers))
            packed = constants(conv, shape, tiling.vectors, isa.lanes)
            yield window_kernel(
                f"{isa.name} {row.routine.name}", conv, entry, packed, tiling.pixels
            )
