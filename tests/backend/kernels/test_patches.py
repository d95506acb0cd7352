"""Borders and row pointers of sliding windows."""

from itertools import pairwise, product

from cgen._backend.kernels.kernel import window_rows
from cgen._backend.kernels.patches import (
    TileRun,
    inside_taps,
    row_pointers,
    row_safe_offset,
    tile_runs,
)
from cgen._lowering.layers.forms import Image, Window

SAME_3X3 = Window(size=(3, 3), padding=(1, 1))


def image(width, channels=1):
    return Image(9, width, channels, "int8")


def test_inside_taps_are_those_whose_column_exists():
    for taps, stride, dilation, padding, x in product((1, 4), (1, 2), (1, 3, 7), (0, 5), range(8)):
        window = Window((1, taps), (1, stride), (1, dilation), (0, padding))
        columns = [x * stride + tap * dilation - padding for tap in range(taps)]
        expected = [tap for tap, column in enumerate(columns) if 0 <= column < 5]
        assert list(inside_taps(image(5), window, x)) == expected


def test_interior_tiles_share_a_run():
    whole = range(3)
    assert tile_runs(image(9), image(9), SAME_3X3, 2) == [
        TileRun(0, 1, (range(1, 3), whole)),
        TileRun(2, 3, (whole, whole)),
        TileRun(8, 1, (range(2),)),
    ]


def test_runs_give_every_pixel_its_own_taps():
    sizes = product((1, 4), (1, 3), (1, 7), (0, 5), (1, 2, 3), (1, 5, 16))
    for taps, stride, dilation, padding, pixels, width in sizes:
        window = Window((1, taps), (1, stride), (1, dilation), (0, padding))
        runs = tile_runs(image(9), image(width), window, pixels)
        expanded = [inside for run in runs for inside in run.inside * run.tiles]
        assert expanded == [inside_taps(image(9), window, x) for x in range(width)]
        assert all(left.inside != right.inside for left, right in pairwise(runs))


def test_row_pointers_lead_to_the_rows_of_each_tap():
    window = Window(size=(3, 1), strides=(2, 1), dilation=(3, 1), padding=(1, 0))
    offsets = window_rows(image(1), window, 2).offsets
    rows = [[offsets[index] for index in taps] for taps in row_pointers(image(1), window, 2)]
    assert rows == [[-1, 2, 5], [1, 4, 7]]


def test_a_buffered_tile_may_overwrite_what_only_it_reads():
    pixels = image(8, channels=4)
    assert row_safe_offset(pixels, pixels, Window(), 2, buffered=True) == 0
    assert row_safe_offset(pixels, pixels, Window(), 2, buffered=False) == 8
    assert row_safe_offset(pixels, pixels, SAME_3X3, 2, buffered=True) == 4
    assert row_safe_offset(pixels, image(8, channels=5), Window(), 2, buffered=True) == 6
