"""Convolutions and dense layers: gather a tile of pixels, then multiply it by every filter.

A tile is some neighbouring pixels of a row, which in a narrow image may go on in the next.
"""

from __future__ import annotations

from functools import partial
from itertools import groupby, pairwise, product
from math import gcd

from cgen._backend.kernels.c_builder import CALLER, SCRATCH, CAddress, CBuilder
from cgen._backend.kernels.kernel import (
    MAX_POINTERS,
    Built,
    Kernel,
    window_rows,
)
from cgen._backend.kernels.offers import multirow_kernel, window_kernel
from cgen._backend.kernels.patches import inside_taps, row_pointers
from cgen._backend.kernels.scalar.dense import (
    GROUP_FILTERS,
    DenseLoop,
    dense_records,
    dense_routine,
)
from cgen._backend.kernels.scalar.epilogue import ScalarScaling
from cgen._backend.kernels.scalar.im2col import Pixel
from cgen._backend.kernels.scalar.lanes import FOUR_IN_THREE, simple_group
from cgen._backend.kernels.scalar.layer import PassRecords, ScalarConv, walk_in_c
from cgen._backend.kernels.scalar.machine import ScalarMachine
from cgen._backend.kernels.scalar.products import product_records
from cgen._backend.kernels.scalar.tiles import (
    ConvTile,
    compact_tile,
    pixel_tile,
    row_tiles,
    simple_tile,
)
from cgen._base.cores.core import Core
from cgen._lowering.layers.forms import IntegerConv

# The most steps in the loop of a dense layer.
_DENSE_LOOP = 16
# In a row of this many pixels, a last group that is not whole costs little.
_NARROW = 10


def convolution_kernels(
    isa: type[ScalarMachine], core: Core, conv: IntegerConv, scaling: ScalarScaling
) -> list[Kernel]:
    """Wide tiles, narrow tiles with less scratch, and single pixels with the least scratch."""
    layer, width = ScalarConv(isa, core, conv, scaling), conv.result.width
    kernels = _across_rows(layer) if width < _NARROW else []
    if width == 1:
        kernels.append(_by_pixels(layer, compact=False))
    else:
        tiles = [*row_tiles(layer, width), compact_tile(layer, width)]
        kernels += [_by_row_tiles(layer, tile) for tile in tiles]
    return [*kernels, _by_pixels(layer, compact=True)]


def _by_row_tiles(layer: ScalarConv, tile: ConvTile) -> Kernel:
    code, constants = CBuilder(CALLER), layer.constants([tile.filters], product_records)
    for run, group, source_offset, out in walk_in_c(code, layer.row, tile.pixels):
        groups = tile.groups(run.tile_pixels)
        im2col = layer.im2col(layer.neighbours(run.inside), groups, tile.compact)
        code.call(im2col, "in", source_offset, SCRATCH)
        constants.multiply(
            code, tile.routines(layer, run.tile_pixels, constants), SCRATCH, out, group
        )
    return window_kernel(
        tile.name,
        layer.conv,
        code.built(tile.name, layer.summary),
        constants.packed,
        tile.pixels,
        buffered=layer.conv.groups == 1,
        scratch_bytes=tile.operand_bytes(layer),
    )


def _across_rows(layer: ScalarConv) -> list[Kernel]:
    """For a narrow image whose rows do not end with a whole group: as many rows as do.

    Nothing is offered where the row pointers are too many, or not evenly spaced.
    """
    conv, (height, width) = layer.conv, (layer.conv.result.height, layer.conv.result.width)
    sums = simple_group(layer.sum_bits()).sums
    step = min(sums // gcd(width, sums), height)
    tile = simple_tile(layer, step * width, groups=2)
    reach = window_rows(conv.source, conv.window, step)
    pointers = row_pointers(conv.source, conv.window, step)
    tap_rows = {below - above for taps in pointers for above, below in pairwise(taps)} or {1}
    if step == 1 or len(tap_rows) > 1 or len(reach.offsets) + step > MAX_POINTERS:
        return []
    constants = layer.constants([tile.filters], product_records)
    name, stride = f"{tile.name}_rows", layer.row.window_step

    def build(rows: int) -> Built:
        code, places = CBuilder(CALLER), list(product(range(rows), range(width)))
        for start in range(0, len(places), tile.pixels):
            members = places[start : start + tile.pixels]
            pixels = tuple(
                Pixel(pointers[y][0], x * stride, inside_taps(conv.source, conv.window, x))
                for y, x in members
            )
            im2col = layer.im2col(pixels, tile.groups(len(pixels)), False, min(tap_rows))
            _call_across_rows(layer, tile, code, im2col, constants, members)
        return code.built(name if rows == step else f"{name}_last", layer.summary)

    scratch_bytes = tile.operand_bytes(layer) + tile.pixels * conv.result.pixel_bytes
    return [multirow_kernel(name, conv, step, build, constants.packed, tile.pixels, scratch_bytes)]


def _call_across_rows(
    layer: ScalarConv,
    tile: ConvTile,
    code: CBuilder,
    im2col: Built,
    constants: PassRecords,
    places: list[tuple[int, int]],
) -> None:
    """One tile. Rows may lie anywhere, so one that spans several is written by way of scratch."""
    pixel_bytes = layer.conv.result.pixel_bytes
    parts = []
    for y, in_row in groupby(places, key=lambda place: place[0]):
        columns = [x for _, x in in_row]
        parts.append((CAddress(f"out[{y}]") + columns[0] * pixel_bytes, len(columns) * pixel_bytes))
    results = SCRATCH + tile.operand_bytes(layer) if len(parts) > 1 else parts[0][0]
    routines = tile.routines(layer, len(places), constants)
    with code.loop("group", layer.conv.groups) as group:
        code.call(im2col, "in", group * layer.row.group_step + layer.row.first_tap_offset, SCRATCH)
        constants.multiply(code, routines, SCRATCH, results, group)
    if len(parts) > 1:
        for target, size in parts:
            code.copy(target, results, size)
            results += size


def _dense_passes(layer: ScalarConv, compact: bool) -> tuple[PassRecords, list[Built]]:
    if not layer.sums_bytes:
        tile = pixel_tile(layer, compact)
        constants = layer.constants([tile.filters], product_records)
        return constants, tile.routines(layer, 1, constants)
    packed, tuning = layer.sum_bits() <= FOUR_IN_THREE.field_bits, layer.isa.tuning
    groups = tuning.packed_dense_groups if packed else tuning.dense_groups
    size = GROUP_FILTERS * (min(groups, 2) if compact else groups)
    rest = layer.filters % size // GROUP_FILTERS * GROUP_FILTERS
    constants = layer.constants([size, rest], partial(dense_records, packed=packed))
    unroll = 1 if compact else min(_DENSE_LOOP, tuning.loop_products(layer.core) // size)
    shapes = [
        DenseLoop(packed, each.filters, each.tiles, layer.steps, layer.epilogue, unroll)
        for each in constants.passes
    ]
    return constants, [dense_routine(layer.isa, layer.core, shape) for shape in shapes]


def _by_pixels(layer: ScalarConv, compact: bool) -> Kernel:
    """One pixel at a time. A window that is one run of bytes is read where it lies."""
    conv, code = layer.conv, CBuilder(CALLER)
    constants, routines = _dense_passes(layer, compact)
    height, width = conv.window.size
    contiguous = height == 1 and (width == 1 or conv.window.dilation[1] == conv.groups == 1)
    scratch_bytes = 0
    for run, group, source_offset, out in walk_in_c(code, layer.row, 1):
        if contiguous and run.is_interior(conv.window):
            source = CAddress("in[0]", read_only=True) + source_offset
        else:
            im2col = layer.im2col(layer.neighbours(run.inside), None, compact)
            code.call(im2col, "in", source_offset, SCRATCH)
            source, scratch_bytes = SCRATCH, layer.steps * layer.source_bytes
        constants.multiply(code, routines, source, out, group)
    name = "dense_compact" if compact else "dense"
    row = code.built(name, layer.summary)
    return window_kernel(name, conv, row, constants.packed, scratch_bytes=scratch_bytes)
