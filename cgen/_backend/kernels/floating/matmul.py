"""Products of two run-time float32 matrices, one pair in each call.

It is a dense layer whose stream of weights is the second matrix, read where it lies: a tile takes
a few neighbouring columns of each of its rows.
"""

from __future__ import annotations

from collections.abc import Iterator

from cgen._backend.kernels.floating.machine import FLOAT_BYTES, FloatBounds, FloatMachine
from cgen._backend.kernels.floating.products import FloatTile
from cgen._backend.kernels.floating.tiling import COMPACT, FAST, Shape, Tiling, choose_tiling
from cgen._backend.kernels.kernel import Built, Kernel
from cgen._backend.kernels.offers import rowwise_kernel
from cgen._backend.kernels.packing import whole_and_rest
from cgen._backend.kernels.portable.sums import LONGEST_PRODUCT_SUM
from cgen._backend.kernels.walk import Level, Row, walk_row
from cgen._base.cores.core import Core
from cgen._lowering.layers.forms import FloatMatMul, Form, Window


def matmul_kernels(isa: type[FloatMachine], form: Form, core: Core) -> Iterator[Kernel]:
    if not isinstance(form, FloatMatMul) or form.source.channels > LONGEST_PRODUCT_SUM:
        return
    if form.result.channels < isa.lanes:
        return
    shape = Shape(form.source, form.result, Window(), 1, False, FloatBounds(None, None), True)
    for tiling in dict.fromkeys(choose_tiling(isa, shape, budget) for budget in (FAST, COMPACT)):
        pair = _routine(isa(core, shape.bounds), shape, tiling)
        entry = pair._replace(routine=isa.entry(pair.routine, tiling.registers))
        name = f"{isa.name} {pair.routine.name}"
        yield rowwise_kernel(name, (form.source, form.other), form.result, entry)


class _Tile(FloatTile):
    def _outer_product(self, values: dict[int, str]) -> None:
        super()._outer_product(values)
        stream = self.machine.stream
        self.machine.add(stream, stream, self.shape.result.pixel_bytes - self.step_bytes)


def _routine(machine: FloatMachine, shape: Shape, tiling: Tiling) -> Built:
    source, result, stream, lanes = shape.source, shape.result, machine.stream, machine.lanes
    machine.asm.comment(f"{machine.result}: result, {stream}: second matrix")
    row, odd = Row(source, result, shape.window), result.channels % lanes
    sizes = whole_and_rest(result.channels - odd, tiling.vectors * lanes)

    def multiply(inside: tuple[range, ...], columns: int) -> None:
        tile = _Tile(machine, shape, tiling, inside, columns)
        machine.clear([total for pixel in tile.sums for total in pixel])
        with machine.each_row(1):
            tile.accumulate_row()
        machine.add(stream, stream, tile.step_bytes - source.channels * result.pixel_bytes)
        tile.store()

    def next_tile(pixels: int, source_bytes: int) -> None:
        machine.move_column(source_bytes)
        machine.add(stream, stream, -result.pixel_bytes)
        machine.add(machine.result, machine.result, (pixels - 1) * result.pixel_bytes)

    with machine.function(tiling.registers):
        machine.stream_second_operand()
        for visit in walk_row(row, row.runs(tiling.pixels), machine.loop, next_tile):
            for tiles, columns in sizes:
                with machine.loop(tiles, Level.FILTERS):
                    multiply(visit.run.inside, columns)
            if odd:
                machine.asm.comment("The last vector overlaps the one before.")
                for pointer in (stream, machine.result):
                    machine.add(pointer, pointer, (odd - lanes) * FLOAT_BYTES)
                multiply(visit.run.inside, lanes)
    summary = f"Multiplies {source.width}x{source.channels} by {source.channels}x{result.channels}."
    return machine.asm.built(f"matmul_f32_{tiling.pixels}x{sizes[0][1]}", summary)
