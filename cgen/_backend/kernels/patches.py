"""Where a sliding window lies in its source, for kernels that peel the borders at compile time.

Rows above and below the image reach a kernel as padding rows, so only columns can lie outside.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise, product

from cgen._backend.kernels.kernel import window_rows
from cgen._base.numbers import ceil_div
from cgen._lowering.layers.forms import AveragePool, Convolution, Image, MaxPool, Window

Windowed = Convolution | MaxPool | AveragePool

# Either comes to some tens of KB of code.
_MAX_RUNS = 256
_MAX_UNROLLED_TAPS = 4096
# The products of an unrolled window take as much code as this many runs.
_LEAST_COPIES = 8


def covers_image(form: Windowed) -> bool:
    """Whether the only window is the whole image."""
    whole = Window((form.source.height, form.source.width), form.window.strides)
    return form.window == whole and form.result.height == form.result.width == 1


def reads_padding_rows(form: Windowed) -> bool:
    """A call cannot tell such a row from one of the image, so it cannot count an average's taps."""
    rows = window_rows(form.source, form.window, 1)
    return any(len(rows.touched(y)) < form.window.size[0] for y in (0, form.result.height - 1))


def source_column(window: Window, x: int, tap: int = 0) -> int:
    """The column that result pixel `x` reads with a horizontal tap. It may lie outside."""
    return x * window.strides[1] + tap * window.dilation[1] - window.padding[1]


def inside_taps(source: Image, window: Window, x: int) -> range:
    """The horizontal taps of result pixel `x` that lie inside the image. There may be none."""
    column, dilation = source_column(window, x), window.dilation[1]
    first = max(0, ceil_div(-column, dilation))
    stop = min(window.size[1], ceil_div(source.width - column, dilation))
    return range(first, stop) if first < stop else range(0)


def row_pointers(source: Image, window: Window, step: int) -> tuple[tuple[int, ...], ...]:
    """At `[y][tap]`, the index in `in` of the row that a call's result row `y` reads with a
    vertical tap, for a kernel that reaches `window_rows(source, window, step)`."""
    offsets = window_rows(source, window, step).offsets
    stride, dilation, top = window.strides[0], window.dilation[0], window.padding[0]
    return tuple(
        tuple(offsets.index(y * stride + tap * dilation - top) for tap in range(window.size[0]))
        for y in range(step)
    )


@dataclass(frozen=True)
class TileRun:
    """Neighbouring tiles of a result row that meet the borders alike, and so can share code."""

    start: int  # the first pixel of the first tile
    tiles: int
    # For each pixel of a tile, its horizontal taps inside the image.
    inside: tuple[range, ...]

    @property
    def tile_pixels(self) -> int:
        return len(self.inside)

    def is_interior(self, window: Window) -> bool:
        return all(len(taps) == window.size[1] for taps in self.inside)


def tile_runs(source: Image, result: Image, window: Window, tile_pixels: int = 1) -> list[TileRun]:
    """Cuts a result row into tiles from the left. The last tile may have fewer pixels."""
    tiles, runs = ceil_div(result.width, tile_pixels), list[TileRun]()
    # Tiles differ only where a tap enters or leaves the image, and at the end of the row.
    changes = {
        ceil_div(edge - source_column(window, 0, tap), window.strides[1]) // tile_pixels + after
        for tap, edge, after in product(range(window.size[1]), (0, source.width), (0, 1))
    }
    cuts = sorted({0, tiles - 1, tiles} | {tile for tile in changes if 0 < tile < tiles})
    for first, stop in pairwise(cuts):
        start = first * tile_pixels
        pixels = range(start, min(start + tile_pixels, result.width))
        inside = tuple(inside_taps(source, window, x) for x in pixels)
        if runs and runs[-1].inside == inside:
            runs[-1] = replace(runs[-1], tiles=runs[-1].tiles + stop - first)
        else:
            runs.append(TileRun(start, stop - first, inside))
    return runs


def border_cases(runs: Sequence[TileRun]) -> tuple[range, ...]:
    """The different sets of horizontal taps that a row's pixels have inside the image."""
    return tuple(dict.fromkeys(taps for run in runs for taps in run.inside))


def is_worth_peeling(form: Windowed, *, unrolled: bool = False) -> bool:
    """Whether code for each run stays small, also if it is `unrolled` over the horizontal taps."""
    runs = len(tile_runs(form.source, form.result, form.window))
    if unrolled:
        return max(runs, _LEAST_COPIES) * form.window.size[1] <= _MAX_UNROLLED_TAPS
    return runs <= _MAX_RUNS


def row_safe_offset(
    source: Image, result: Image, window: Window, tile_pixels: int, *, buffered: bool
) -> int:
    """The `safe_offset` of a kernel that computes one row, tile by tile from the left.

    A `buffered` kernel reads all that a tile needs before it writes any of it.
    """
    safe_offset = 0
    for start in range(0, result.width, tile_pixels):
        stop = min(start + tile_pixels, result.width)
        first_unread = stop if buffered else start
        if first_unread < result.width:
            column = max(0, source_column(window, first_unread))
            safe_offset = max(safe_offset, stop * result.pixel_bytes - column * source.pixel_bytes)
    return safe_offset
