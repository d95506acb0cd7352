"""The shape of a convolution's tiles, and the packing of their constants.

VMLADAVA adds a whole vector's products to a scalar register. Only the eight even registers can be
its sums, so a tile is two pixels by four filters, or a lone pixel by eight.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cgen._backend.kernels.packing import for_each, records, tiled
from cgen._backend.kernels.vector.convolution import Unrolling, VectorProducts
from cgen._backend.kernels.vector.machine import VectorMachine
from cgen._backend.kernels.vector.scaling import LaneOp
from cgen._base.dtypes import Array, item_bytes
from cgen._base.numbers import ceil_div

from .machine import Helium
from .moves import VECTOR_BYTES
from .tile import RESULT, Chunk, Tile

# A loop takes whole rows, so that a longer one would outgrow the code cache.
_MOST_ROW_BYTES = 192
# The filters in the order in which they are multiplied: one move takes two neighbours to a vector.
_FILTER_ORDER = {4: [0, 2, 1, 3], 8: [0, 4, 2, 6, 1, 5, 3, 7]}
# The first tile of a row runs an epilogue for nothing, so fewer tiles than this gain nothing.
_LEAST_OVERLAPPED = 3


@dataclass(frozen=True)
class DotProducts(VectorProducts):
    result_register = Helium.registers.index(RESULT)

    @property
    def pixels(self) -> int:
        return min(2, self.width)

    @property
    def registers(self) -> int:
        return len(Helium.registers)

    @property
    def row_bytes(self) -> int:
        return self.depth * item_bytes(self.dtype) // self.rows

    @property
    def can_follow_rows(self) -> bool:
        is_whole = self.row_bytes % VECTOR_BYTES == 0 and self.row_bytes <= _MOST_ROW_BYTES
        return is_whole and self.is_aligned and self.width > 1

    @property
    def tile_filters(self) -> int:
        """Eight sums come out in two registers, which only narrowing puts back in order."""
        narrows = self.epilogue.dtype != "int32"
        return 8 if self.width == 1 and self.filters > 4 and narrows else 4

    @property
    def filter_tiles(self) -> int:
        return ceil_div(self.filters, self.tile_filters)

    @cached_property
    def chunks(self) -> list[Chunk]:
        """The last may have fewer, wider lanes. In place it overlaps the one before it."""
        most = VECTOR_BYTES // item_bytes(self.dtype)
        whole, rest = divmod(self.depth, most)
        chunks = [Chunk(index * most, most) for index in range(whole)]
        if rest:
            lanes = next(lanes for lanes in (4, 8, 16) if lanes >= rest)
            start = whole * most if self.direct_step is None else max(self.depth - lanes, 0)
            chunks.append(Chunk(start, lanes))
        return chunks

    @property
    def patch_bytes(self) -> int:
        return sum(self.chunks[-1]) * item_bytes(self.dtype)

    @property
    def advance(self) -> int:
        return self.filters * item_bytes(self.epilogue.dtype)

    @property
    def operand_bytes(self) -> int:
        """Of a tile's biases and scaling."""
        columns = 1 + sum(step.operand is None for step in self.epilogue.steps)
        return 4 * self.tile_filters * columns

    @property
    def header_bytes(self) -> int:
        """An epilogue that lags finds its operands before the weights, also at the first filter."""
        return self.operand_bytes * self.overlaps(self.pixels, Unrolling.FULL)

    @property
    def layout(self) -> str:
        header = "the last biases and scaling; then " * bool(self.header_bytes)
        tiles = for_each(self.tile_filters, "filter")
        return f"{header}{tiles}: interleaved weights; biases; scaling"

    def overlaps(self, pixels: int, unrolling: Unrolling) -> bool:
        """Whether tiles of so many pixels leave their epilogue to the next."""
        tiles = self.filter_tiles * (self.width // pixels if pixels == self.pixels else 1)
        return unrolling > Unrolling.COMPACT and self.groups == 1 and tiles >= _LEAST_OVERLAPPED

    def packed(self, weights: Array, bias: Array, columns: Sequence[tuple[LaneOp, Array]]) -> bytes:
        size, (start, lanes) = self.tile_filters, self.chunks[-1]
        tiles = tiled(weights.astype(np.int8), size)[:, _FILTER_ORDER[size]]
        done = sum(chunk.lanes for chunk in self.chunks[:-1])
        most = self.chunks[0].lanes
        whole = tiles[:, :, :done].reshape(len(tiles), size, done // most, most).swapaxes(1, 2)
        last = np.zeros((len(tiles), size, lanes), np.int8)
        last[:, :, done - start : self.depth - start] = tiles[:, :, done:]
        operands = (Helium.strip_words(*each, size) for each in [(LaneOp.ADD, bias), *columns])
        data = records(whole, last, *operands)
        return data[len(data) - self.header_bytes :] + data

    @contextmanager
    def tiles(
        self, asm: VectorMachine, pixels: int, result_step: int, unrolling: Unrolling
    ) -> Iterator[None]:
        assert isinstance(asm, Helium)
        with Tile(self, asm, pixels, result_step, unrolling).in_a_row():
            yield

    def emit(self, asm: VectorMachine, pixels: int, result_step: int, unrolling: Unrolling) -> None:
        assert isinstance(asm, Helium)
        Tile(self, asm, pixels, result_step, unrolling).emit()
