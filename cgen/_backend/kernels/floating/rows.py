"""The routine that computes a row of a float convolution, tile by tile from the left.

Each tile of pixels passes through all the filters before the next begins. Borders are peeled: a
tile at a border has code of its own, which leaves out the products of taps outside the image.
"""

from __future__ import annotations

from functools import lru_cache

from cgen._backend.kernels.assembly import Built
from cgen._backend.kernels.floating.machine import FLOAT_BYTES, Cursor, FloatMachine, Level
from cgen._backend.kernels.floating.products import Tile
from cgen._backend.kernels.floating.tiling import Shape, Tiling, filter_tiles
from cgen._backend.kernels.patches import Run, source_column, tile_runs
from cgen._base.cores.core import Core
from cgen._base.numbers import round_up


@lru_cache(maxsize=256)
def row_routine(isa: type[FloatMachine], core: Core, shape: Shape, tiling: Tiling) -> Built:
    machine, source, result = isa(core, shape.bounds), shape.source, shape.result
    machine.asm.comment(
        f"{machine.result}: result, {machine.stream}: constants, {machine.sources[0]}: source row"
    )
    with machine.function(tiling.registers):
        machine.move_column(source_column(shape.window, 0) * source.pixel_bytes)
        for run in tile_runs(source, result, shape.window, tiling.pixels):
            last = run.start + run.tiles * run.tile_pixels - 1
            machine.asm.comment(f"Pixels {run.start} to {last}, {run.tile_pixels} at a time.")
            with machine.loop(run.tiles, Level.TILES):
                _all_filters(machine, shape, tiling, run)
    kind = "depthwise" if shape.is_depthwise else "conv"
    filters = min(tiling.vectors * isa.lanes, shape.block_filters)
    name = f"{kind}_{'hybrid' if shape.has_int8_weights else 'f32'}_{tiling.pixels}x{filters}"
    summary = (
        f"A row of {result.width} pixels: {shape.window.size[0]}x{shape.window.size[1]} window, "
        f"{source.channels} to {result.channels} channels."
    )
    return machine.asm.built(name, summary)


def _all_filters(machine: FloatMachine, shape: Shape, tiling: Tiling, run: Run) -> None:
    """Computes a tile of pixels, and leaves every pointer ready for the next."""
    source, block_bytes = shape.source, 0
    with machine.loop(shape.blocks, Level.GROUPS):
        for tiles, filters in filter_tiles(shape, tiling.vectors * machine.lanes):
            tile = Tile(machine, shape, tiling, run.inside, filters)
            with machine.loop(tiles, Level.FILTERS):
                _compute(tile)
            block_bytes += tiles * _record_bytes(tile)
        if shape.blocks > 1:
            machine.move_column(shape.depth * FLOAT_BYTES)
    if run.start + run.tile_pixels < shape.result.width:
        passed_pixels = int(shape.groups > 1)
        step = run.tile_pixels * shape.window.strides[1]
        machine.move_column((step - passed_pixels) * source.pixel_bytes)
        machine.add(machine.stream, machine.stream, -shape.blocks * block_bytes)
        machine.add(
            machine.result, machine.result, (run.tile_pixels - 1) * shape.result.pixel_bytes
        )


def _weight_bytes(tile: Tile) -> int:
    return tile.shape.window.taps * tile.shape.depth * tile.step_bytes


def _record_bytes(tile: Tile) -> int:
    factors = (1 + tile.shape.has_int8_weights) * round_up(tile.filters, tile.machine.lanes)
    return round_up(_weight_bytes(tile), FLOAT_BYTES) + factors * FLOAT_BYTES


def _compute(tile: Tile) -> None:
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
    _store(tile)
    if shape.is_depthwise:
        machine.move_column(tile.filters * FLOAT_BYTES)


def _finish(tile: Tile) -> None:
    machine, is_scaled = tile.machine, tile.shape.has_int8_weights
    machine.asm.comment("The scales, then the biases." if is_scaled else "The biases.")
    machine.add(machine.stream, machine.stream, -_weight_bytes(tile) % FLOAT_BYTES)
    for operation in ("mul", "add") if is_scaled else ("add",):
        for batch in tile.batches():
            machine.read_floats(list(batch.values()))
            for pixel in tile.sums:
                for vector, factor in batch.items():
                    machine.update(operation, pixel[vector], factor)


def _store(tile: Tile) -> None:
    machine = tile.machine
    cursor = Cursor(machine, [machine.result])
    for index, pixel in enumerate(tile.sums):
        start = index * tile.shape.result.pixel_bytes
        for total, (address, count) in zip(pixel, tile.vectors_at(cursor, start)):
            machine.store(total, address, count)
    cursor.move_to(tile.filters * FLOAT_BYTES)
