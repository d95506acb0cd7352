"""Chooses the tiles of a convolution or dense layer, and offers a kernel for each choice."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

from cgen._backend.kernels.kernel import MAX_POINTERS, Built, Kernel, window_rows
from cgen._backend.kernels.offers import multirow_kernel, window_kernel
from cgen._backend.kernels.packing import PackedConstants
from cgen._backend.kernels.patches import is_worth_peeling
from cgen._backend.kernels.requantization import accumulator_bounds, saturated_bounds
from cgen._backend.kernels.walk import Row
from cgen._base.cores.core import Core
from cgen._base.dtypes import item_bytes
from cgen._lowering.layers.forms import Form, IntegerConv, Window

from ..thumb import MAX_OFFSET, pairs_loads
from .epilogue import RESULT_TYPES, DspScaling, best_scaling, scalings, shared_scaling
from .filters import FilterLoop, PatchTiles
from .patch import Patch
from .pipelined import products_for
from .products import WeightStorage
from .records import alike_filters, filter_records, second_filters, weight_storage
from .rows import Tiles, longest_loop, row_routine
from .strips import strips_of
from .wide_winograd import WideWinogradTiles, suits_wide_winograd, wide_winograd_constants
from .winograd import WinogradTiles, suits_winograd, winograd_constants

_LEAN_CODE_BYTES = 400
_COMPACT_CODE_BYTES = 130


@dataclass(frozen=True)
class _TileChoice:
    pixels: int
    code_bytes: int
    direct: bool = False
    # The pixels lie below each other, in an image that is one pixel wide.
    vertical: bool = False


def has_narrow_types(conv: IntegerConv) -> bool:
    """Whether every operand fits a signed halfword, and the result at most a word."""
    result_fits = conv.result.dtype in (*RESULT_TYPES, "int32")
    return conv.source.dtype in RESULT_TYPES and result_fits and conv.weights_fit(16)


def convolutions(form: Form, core: Core) -> Iterator[Kernel]:
    if not isinstance(form, IntegerConv) or form.depthwise or not has_narrow_types(form):
        return
    if form.window.size[0] >= MAX_POINTERS or not is_worth_peeling(form, unrolled=True):
        return
    layer = _DspConvolution(form, core)
    tiles = [_TileChoice(1, _LEAN_CODE_BYTES)] if layer.long_sums else _tiles(form, core)
    for tile in tiles:
        yield from layer.kernels(tile)
    yield from layer.winograd_kernels()


def _tiles(conv: IntegerConv, core: Core) -> list[_TileChoice]:
    fast = longest_loop(core)
    source, result, window = conv.source, conv.result, conv.window
    if result.width > 1:
        widest = min(3, result.width, 1 + MAX_OFFSET // result.pixel_bytes)
        # Pairs of pixels leave no odd tile in an even row, and so need less code.
        lean = min(widest, 3 if result.width % 2 and result.width % 3 == 0 else 2)
        # Two pairs also beat a tile of three and a single pixel.
        second_code_bytes = fast if result.width == 4 else _LEAN_CODE_BYTES
        compact = _TileChoice(1, _COMPACT_CODE_BYTES)
        return [_TileChoice(widest, fast), _TileChoice(lean, second_code_bytes), compact]
    tiles = [_TileChoice(1, fast)]
    rows = min(3, result.height)
    few_pointers = len(window_rows(source, window, rows).offsets) + rows <= MAX_POINTERS
    if rows > 1 and source.width == window.size[1] == 1 and not window.padding[1] and few_pointers:
        tiles.append(_TileChoice(rows, fast, vertical=True))
    plain = window.taps == conv.groups == 1 and not window.padding[1]
    if plain and item_bytes(source.dtype) == 1 and source.channels % 4 == 0:
        sizes = (fast, _COMPACT_CODE_BYTES)
        return [*tiles, *(_TileChoice(1, size, direct=True) for size in sizes)]
    return [*tiles, _TileChoice(1, _COMPACT_CODE_BYTES)]


class _DspConvolution:
    """Holds the proofs that a layer's kernels share."""

    def __init__(self, conv: IntegerConv, core: Core) -> None:
        self._conv, self._core = conv, core
        bounds = accumulator_bounds(conv)
        self.long_sums = not bounds.fit(32).all()
        self._bounds = saturated_bounds(conv.output, bounds) or bounds
        self._storage = weight_storage(conv)
        self._may_pack = self._storage is WeightStorage.PACKED and not self.long_sums

    def _packs(self, scaling: DspScaling) -> bool:
        return self._may_pack and bool(scaling.raisable[second_filters(self._conv)].all())

    @cached_property
    def _fastest(self) -> DspScaling | None:
        """Packing saves more than any epilogue does."""
        first = None
        for scaling in scalings(self._conv.output, self._bounds, self._conv.result.dtype):
            first = first or scaling
            if self._packs(scaling) or not self._may_pack:
                return scaling
        return first

    @cached_property
    def _shared(self) -> DspScaling | None:
        shared = shared_scaling(self._conv.output, self._bounds, self._conv.result.dtype)
        if shared and not self._packs(shared) and self._fastest and self._packs(self._fastest):
            return None
        return shared

    def _scaling(self, tile: _TileChoice) -> tuple[DspScaling | None, bool]:
        """The scaling, and whether all filters share its words."""
        conv = self._conv
        compact = tile.code_bytes == _COMPACT_CODE_BYTES
        if (compact or conv.result.height == conv.result.width == 1) and self._shared:
            return self._shared, True
        if compact:
            scaling = best_scaling(conv.output, self._bounds, conv.result.dtype, fixed_shift=False)
            return scaling and scaling.tersely(), False
        return self._fastest, False

    def _suits_eight(self, tile: _TileChoice, scaling: DspScaling) -> bool:
        """Eight filters share each input, but leave only four registers for everything else."""
        conv = self._conv
        return (
            tile.code_bytes > _LEAN_CODE_BYTES
            and conv.result.channels % (8 * conv.groups) == 0
            and scaling.epilogue.registers <= 4
            and not pairs_loads(self._core)
        )

    def kernels(self, tile: _TileChoice) -> Iterator[Kernel]:
        conv = self._conv
        scaling, shared = self._scaling(tile)
        if scaling is None:
            return
        several_pairs = tile.pixels == 1 and conv.result.channels > 2 * conv.groups
        pairs = 2 if several_pairs and not self.long_sums else 1
        weights = self._storage
        if weights is WeightStorage.PACKED and not self._packs(scaling):
            weights = WeightStorage.BYTES
        if pairs == 2 and weights is WeightStorage.PACKED and self._suits_eight(tile, scaling):
            pairs = 4
        seen = _as_one_row(conv) if tile.vertical else conv
        patch = _patch(seen)
        products = products_for(self._core)(
            patch, tile.pixels, pairs, weights, tile.direct, tile.code_bytes, self.long_sums
        )
        alike = 1 if shared else alike_filters(conv, products, scaling)
        constants = filter_records(seen, products, scaling, shared, alike)
        result = replace(conv.result, height=1)
        loop = FilterLoop(products, result, scaling.epilogue, shared, tile.vertical, alike)
        loop = loop.fitted(self._core)
        pointed = patch.columns(tile.pixels) if tile.vertical else ()
        tiles = PatchTiles(loop, conv.input_zero_point, len(constants.data) // conv.groups, pointed)
        method = f"{tile.pixels}x{2 * pairs}" + ("_direct" if tile.direct else "")
        if tile.vertical:
            yield self._vertical_kernel(tiles, method, constants)
        elif tile.direct:
            yield replace(self._kernel(tiles, method, constants, 0), safe_offset=None)
        else:
            yield self._kernel(tiles, method, constants, products.input_bytes)
        for strips in strips_of(tiles, self._core) if tile.code_bytes > _LEAN_CODE_BYTES else ():
            kernel = self._kernel(strips, f"{method}_strips", constants, strips.scratch_bytes)
            yield replace(kernel, reuse=strips.reuse(conv.result.height))

    def winograd_kernels(self) -> Iterator[Kernel]:
        conv, scaling = self._conv, self._fastest
        if scaling is None or self.long_sums or not suits_winograd(conv, scaling):
            return
        result = replace(conv.result, height=1)
        fields = (_patch(conv), result, scaling.epilogue, conv.input_zero_point, self._core)
        tiles, constants = WinogradTiles(*fields), winograd_constants(conv, scaling)
        yield self._kernel(tiles, "winograd", constants, tiles.scratch_bytes)
        if suits_wide_winograd(conv, scaling):
            tiles, constants = WideWinogradTiles(*fields), wide_winograd_constants(conv, scaling)
            yield self._kernel(tiles, "wide_winograd", constants, tiles.scratch_bytes)

    def _routine(self, tiles: Tiles, method: str) -> Built:
        conv, size = self._conv, "x".join(map(str, self._conv.window.size))
        channels = f"from {conv.source.channels} to {conv.result.channels} channels"
        return row_routine(
            self._core, tiles, f"conv{size}_{method}", f"{size} convolution {channels}."
        )

    def _kernel(
        self, tiles: Tiles, method: str, constants: PackedConstants, scratch: int
    ) -> Kernel:
        conv, row, pixels = self._conv, self._routine(tiles, method), tiles.runs[0].tile_pixels
        name = f"dsp {row.routine.name}"
        kernel = window_kernel(
            name, conv, row, constants, pixels, buffered=True, scratch_bytes=scratch
        )
        return kernel if conv.groups == 1 else replace(kernel, safe_offset=None)

    def _vertical_kernel(
        self, tiles: PatchTiles, method: str, constants: PackedConstants
    ) -> Kernel:
        """One tile in each call, with a row for each of its pixels."""
        rows, scratch = tiles.loop.products.pixels, tiles.loop.products.input_bytes

        def build(pixels: int) -> Built:
            return self._routine(tiles.narrowed(pixels), method)

        name = f"dsp {build(rows).routine.name}"
        kernel = multirow_kernel(name, self._conv, rows, build, constants, rows, scratch)
        # Without groups, im2col has read all of the call's input before anything is stored.
        return replace(kernel, safe_offset=0 if self._conv.groups == 1 else None)


def _patch(conv: IntegerConv) -> Patch:
    row = Row.of(conv)
    return Patch(row.source, row.window, conv.groups)


def _as_one_row(conv: IntegerConv) -> IntegerConv:
    """An image that is one pixel wide, laid on its side. Its padding comes as rows."""
    window = conv.window
    size, strides, dilation = (
        pair[::-1] for pair in (window.size, window.strides, window.dilation)
    )
    return replace(
        conv, window=Window(size, strides, dilation), weights=conv.weights.swapaxes(1, 2)
    )
