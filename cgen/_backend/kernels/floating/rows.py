"""The routine that computes a row of a float convolution, tile by tile from the left.

Each tile of pixels passes through all the filters before the next begins. Borders are peeled: a
tile at a border has code of its own, which leaves out the products of taps outside the image.
"""

from __future__ import annotations

from functools import lru_cache, partial

from cgen._backend.kernels.floating.machine import FLOAT_BYTES, FloatMachine
from cgen._backend.kernels.floating.products import FloatTile
from cgen._backend.kernels.floating.tiling import Shape, Tiling
from cgen._backend.kernels.kernel import Built
from cgen._backend.kernels.packing import whole_and_rest
from cgen._backend.kernels.walk import Level, Row, walk_row
from cgen._base.cores.core import Core
from cgen._base.numbers import round_up


@lru_cache(maxsize=256)
def row_routine(isa: type[FloatMachine], core: Core, shape: Shape, tiling: Tiling) -> Built:
    machine, source, result = isa(core, shape.bounds), shape.source, shape.result
    machine.asm.comment(
        f"{machine.result}: result, {machine.stream}: constants, {machine.sources[0]}: source row"
    )
    row = Row(source, result, shape.window, shape.blocks)
    sizes = whole_and_rest(shape.block_filters, tiling.vectors * isa.lanes)

    def next_tile(pixels: int, source_bytes: int) -> None:
        # Depthwise filters have moved the column through a whole pixel.
        machine.move_column(source_bytes - shape.is_depthwise * source.pixel_bytes)
        stream_bytes = sum(
            tiles * _record_bytes(shape, filters, isa.lanes) for tiles, filters in sizes
        )
        machine.add(machine.stream, machine.stream, -shape.blocks * stream_bytes)
        machine.add(machine.result, machine.result, (pixels - 1) * result.pixel_bytes)

    next_group = partial(machine.move_column, row.group_step)
    with machine.function(tiling.registers):
        machine.move_column(row.first_tap_offset)
        for visit in walk_row(row, row.runs(tiling.pixels), machine.loop, next_tile, next_group):
            run = visit.run
            machine.asm.comment(f"{run.tile_pixels}-pixel tiles from column {run.start} on")
            for tiles, filters in sizes:
                with machine.loop(tiles, Level.FILTERS):
                    _compute(FloatTile(machine, shape, tiling, run.inside, filters))
    kind = "depthwise" if shape.is_depthwise else "conv"
    filters = min(tiling.vectors * isa.lanes, shape.block_filters)
    name = f"{kind}_{'hybrid' if shape.has_int8_weights else 'f32'}_{tiling.pixels}x{filters}"
    summary = (
        f"A row of {result.width} pixels: {shape.window.size[0]}x{shape.window.size[1]} window, "
        f"{source.channels} to {result.channels} channels."
    )
    return machine.asm.built(name, summary)


def _record_bytes(shape: Shape, filters: int, lanes: int) -> int:
    """The constants of one tile of filters."""
    weights = shape.window.taps * shape.depth * shape.step_bytes(filters, lanes)
    factors = (1 + shape.has_int8_weights) * round_up(filters, lanes)
    return round_up(weights, FLOAT_BYTES) + factors * FLOAT_BYTES


def _compute(tile: FloatTile) -> None:
    machine, shape = tile.machine, tile.shape
    every_sum = [total for pixel in tile.sums for total in pixel]
    if shape.adds_biases_last:
        machine.clear(every_sum)
    else:
        machine.asm.comment("The sums start from the biases.")
        machine.read_floats(tile.sums[0])
        for pixel in tile.sums[1:]:
            for total, bias in zip(pixel, tile.sums[0]):
                machine.copy(total, bias)
    with machine.each_row(shape.window.size[0]):
        tile.accumulate_row()
    if shape.adds_biases_last:
        _finish(tile)
    machine.clamp(every_sum, tile.weights[0])
    tile.store()
    if shape.is_depthwise:
        machine.move_column(tile.filters * FLOAT_BYTES)


def _finish(tile: FloatTile) -> None:
    machine, is_scaled = tile.machine, tile.shape.has_int8_weights
    machine.asm.comment("The scales, then the biases." if is_scaled else "The biases.")
    weight_bytes = tile.shape.window.taps * tile.shape.depth * tile.step_bytes
    machine.add(machine.stream, machine.stream, -weight_bytes % FLOAT_BYTES)
    for operation in ("mul", "add") if is_scaled else ("add",):
        for batch in tile.batches():
            machine.read_floats(list(batch.values()))
            for pixel in tile.sums:
                for vector, factor in batch.items():
                    machine.update(operation, pixel[vector], factor)
