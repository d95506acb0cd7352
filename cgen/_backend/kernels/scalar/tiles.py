"""Chooses the tiles of a convolution: how many pixels meet how many filters in a product loop."""

from __future__ import annotations

from dataclasses import dataclass, replace

from cgen._backend.kernels.kernel import Built
from cgen._backend.kernels.scalar.lanes import (
    LaneGroup,
    groups_for,
    separating_instructions,
    simple_group,
    word_count,
)
from cgen._backend.kernels.scalar.layer import PassRecords, ScalarConv
from cgen._backend.kernels.scalar.products import ProductLoop, product_routine
from cgen._base.numbers import ceil_div

# A partial tile of filters needs a routine of its own, and so must save this factor in tiles.
_PARTIAL_TILE_BURDEN = 1.3
# The most steps in a product loop: in that of a whole tile, and in one that seldom runs.
_LONG_LOOP, _SHORT_LOOP = 24, 4
_COMPACT_FILTERS = 4
# Each span keeps a tile's accumulators on the stack, which is to stay under 512 bytes.
_MOST_SAVED_WORDS = 80
# About the cycles that a filter costs in each tile, besides its products and its sums.
_FILTER_CYCLES = 12
# And those that a turn of the loop over spans costs.
_SPAN_LOOP_CYCLES = 20


@dataclass(frozen=True)
class ConvTile:
    pixels: int
    filters: int
    # Long sums are cut into equal spans, so that each fits a field of so many bits.
    bits: int
    spans: int = 1
    compact: bool = False
    # Of each operand of the product loop.
    item_bytes: int = 4

    @property
    def name(self) -> str:
        return f"conv_{self.pixels}x{self.filters}" + ("_compact" if self.compact else "")

    def groups(self, pixels: int) -> tuple[LaneGroup, ...]:
        return groups_for(pixels, self.bits)

    @property
    def words(self) -> int:
        return word_count(self.groups(self.pixels))

    def operand_bytes(self, layer: ScalarConv) -> int:
        return 4 * layer.steps * self.words

    def routines(self, layer: ScalarConv, pixels: int, constants: PassRecords) -> list[Built]:
        """The product loop of each pass, for this many of the tile's pixels."""
        groups, routines = self.groups(pixels), []
        for each in constants.passes:
            whole = (pixels, each.filters) == (self.pixels, self.filters)
            room = layer.isa.tuning.loop_products(layer.core) // (word_count(groups) * each.filters)
            unroll = 1 if self.compact else max(1, min(room, _LONG_LOOP if whole else _SHORT_LOOP))
            shape = (each.filters, each.tiles, self.spans, layer.steps // self.spans)
            pixel_bytes = layer.conv.result.pixel_bytes
            kinds = (self.item_bytes, layer.has_long_sums)
            products = ProductLoop(groups, *shape, pixel_bytes, layer.epilogue, unroll, *kinds)
            routines.append(product_routine(layer.isa, layer.core, products))
        return routines


def row_tiles(layer: ScalarConv, width: int) -> list[ConvTile]:
    """The fastest tile, and the fastest of those that need less stack, code or scratch."""
    most_words = max(layer.isa.tuning.convolution_filters)
    tiles = [
        _tile(layer, pixels, bits, spans)
        for spans, bits in [(count, layer.sum_bits(count)) for count in layer.span_counts]
        for pixels in range(2, min(width, 2 * most_words) + 1)
        if word_count(groups_for(pixels, bits)) <= most_words
    ]
    tiles.sort(key=lambda tile: _row_cycles(layer, tile, width))
    uncut = [tile for tile in tiles if tile.spans == layer.span_counts[0]]
    even = [tile for tile in tiles if width % tile.pixels == 0]
    narrow = [tile for tile in tiles if tile.words <= max(2, min(3, tiles[0].words - 1))]
    return list(dict.fromkeys([tiles[0], uncut[0], *even[:1], *narrow[:1]]))


def simple_tile(layer: ScalarConv, most_pixels: int, groups: int) -> ConvTile:
    """So many groups with one shared sum each, or as many as the registers hold."""
    group, counts = simple_group(layer.sum_bits()), layer.isa.tuning.convolution_filters
    fitting = [count for count in sorted(counts) if count % group.words == 0][:groups]
    pixels = min(fitting[-1] // group.words * group.sums, most_pixels)
    return _tile(layer, pixels, group.field_bits, layer.span_counts[0])


def compact_tile(layer: ScalarConv, width: int) -> ConvTile:
    tile = simple_tile(layer, width, groups=1)
    return replace(tile, filters=min(tile.filters, _COMPACT_FILTERS), compact=True)


def pixel_tile(layer: ScalarConv, compact: bool) -> ConvTile:
    """For one pixel, whose inputs are not widened to words."""
    most = _COMPACT_FILTERS * (1 if compact else layer.isa.tuning.dense_groups)
    spans = layer.span_counts[0]
    filters = _even_tile(layer.filters, min(most, _MOST_SAVED_WORDS // spans))
    return ConvTile(1, filters, 32, spans, compact, layer.source_bytes)


def _tile(layer: ScalarConv, pixels: int, bits: int, spans: int) -> ConvTile:
    filters_for, words = layer.isa.tuning.convolution_filters, word_count(groups_for(pixels, bits))
    most = min(filters_for[max(words, min(filters_for))], _MOST_SAVED_WORDS // (spans * words))
    return ConvTile(pixels, _even_tile(layer.filters, most), bits, spans)


def _even_tile(filters: int, most: int) -> int:
    """Every tile of filters loads the operands anew, so fewer tiles are better."""

    def burden(size: int) -> float:
        return ceil_div(filters, size) * (_PARTIAL_TILE_BURDEN if filters % size else 1)

    return min(range(min(most, filters), 0, -1), key=burden)


def _row_cycles(layer: ScalarConv, tile: ConvTile, width: int) -> float:
    """Roughly, and without what all tiles spend alike. It spares building each of them."""
    tuning, passes = layer.isa.tuning, ceil_div(layer.filters, tile.filters)

    def tile_cycles(pixels: int) -> float:
        groups = tile.groups(pixels)
        words, separating = word_count(groups), separating_instructions(groups)
        step = passes * (words + tuning.step_cycles) + layer.filters * (2 * words + 1)
        span = separating + 2 * words + (tile.spans > 1) * tuning.span_cycles * pixels
        gathering = separating // 2 + words
        loops = (tile.spans > 1) * passes * _SPAN_LOOP_CYCLES
        finishing = tile.spans * (layer.filters * span + loops) + layer.filters * _FILTER_CYCLES
        return layer.steps * (step + gathering) + finishing

    whole, rest = divmod(width, tile.pixels)
    return whole * tile_cycles(tile.pixels) + (tile_cycles(rest) if rest else 0)
