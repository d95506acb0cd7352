"""The product loop of a convolution: VMLADAVA adds a whole vector's products to a scalar register.

Only the eight even registers can be its sums, so a tile is two pixels by four filters, or a lone
pixel by eight. That takes `lr` too: the loops are unrolled instead of being low-overhead ones.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from cgen._backend.kernels.assembly.pointers import Location, Pointer
from cgen._backend.kernels.packing import for_each, records, tiled, words
from cgen._backend.kernels.vector.convolution import Unrolling, VectorProducts
from cgen._backend.kernels.vector.machine import VectorMachine
from cgen._backend.kernels.vector.scaling import LaneOp
from cgen._base.dtypes import Array, item_bytes
from cgen._base.numbers import round_up

from ..thumb import listed
from .machine import Helium

_SUMS = ("r0", "r2", "r4", "r6", "r8", "r10", "r12", "lr")
_RESULT, _STREAM, _FILTER_COUNT, _TURN_COUNT = "r1", "r5", "r9", "r11"
_WINDOWS = ("r3", "r7")
# Windows that fit these registers are loaded once for all filters.
_RESIDENT = ("q4", "q5", "q6", "q7")
# The most instructions for products. The longest loop takes what the code cache has room for.
_INSTRUCTIONS = {Unrolling.COMPACT: 17, Unrolling.LEAN: 72}
_EPILOGUE_BYTES = 128


class _Chunk(NamedTuple):
    """The elements of a window that one vector holds."""

    start: int
    lanes: int


@dataclass(frozen=True)
class DotProducts(VectorProducts):
    @property
    def pixels(self) -> int:
        return min(2, self.width)

    @property
    def registers(self) -> int:
        return len(Helium.registers)

    @property
    def _tile_filters(self) -> int:
        """Eight sums come out in two registers, which only narrowing puts back in order."""
        narrows = self.epilogue.dtype != "int32"
        return 8 if self.width == 1 and self.filters > 4 and narrows else 4

    @cached_property
    def _chunks(self) -> list[_Chunk]:
        """The last may have fewer, wider lanes. In place it overlaps the one before it."""
        most = 16 // item_bytes(self.dtype)
        whole, rest = divmod(self.depth, most)
        chunks = [_Chunk(index * most, most) for index in range(whole)]
        if rest:
            lanes = next(lanes for lanes in (4, 8, 16) if lanes >= rest)
            start = whole * most if self.direct_step is None else max(self.depth - lanes, 0)
            chunks.append(_Chunk(start, lanes))
        return chunks

    @property
    def patch_bytes(self) -> int:
        return sum(self._chunks[-1]) * item_bytes(self.dtype)

    @property
    def advance(self) -> int:
        return round_up(self.filters, self._tile_filters) * item_bytes(self.epilogue.dtype)

    @property
    def layout(self) -> str:
        return f"{for_each(self._tile_filters, 'filter')}: biases; interleaved weights; scaling"

    def packed(self, weights: Array, bias: Array, columns: Sequence[tuple[LaneOp, Array]]) -> bytes:
        size, (start, lanes) = self._tile_filters, self._chunks[-1]
        tiles = tiled(weights.astype(np.int8), size)
        done = sum(chunk.lanes for chunk in self._chunks[:-1])
        most = self._chunks[0].lanes
        whole = tiles[:, :, :done].reshape(len(tiles), size, done // most, most).swapaxes(1, 2)
        last = np.zeros((len(tiles), size, lanes), np.int8)
        last[:, :, done - start : self.depth - start] = tiles[:, :, done:]
        operands = (Helium.strip_words(*column, size) for column in columns)
        return records(words(tiled(bias, size)), whole, last, *operands)

    def emit(self, asm: VectorMachine, pixels: int, result_step: int, unrolling: Unrolling) -> None:
        assert isinstance(asm, Helium)
        size, stream = self._tile_filters, Pointer(_STREAM)
        sums = [_SUMS[pixel * size : (pixel + 1) * size] for pixel in range(pixels)]
        windows = self._point_at_windows(asm, pixels)
        resident = self._load_resident(asm, windows)
        asm.comment(f"{size} filters at a time: biases, products, scaling")
        with asm.counted_strips(self.filters, size, _FILTER_COUNT):
            for registers in sums:
                asm(f"ldm {_STREAM}{'!' * (registers is sums[-1])}, {listed(registers)}")
            if resident:
                for chunk, vectors in zip(self._chunks, resident):
                    self._multiply(asm, chunk, sums, vectors, [])
            else:
                self._walk(asm, sums, windows, unrolling)
            self._move_to_vectors(asm, sums)
            self._store(asm, pixels, result_step, stream)
        asm.seek(windows[0], 0)

    def _point_at_windows(self, asm: Helium, pixels: int) -> list[Pointer]:
        windows = [Pointer(register) for register in _WINDOWS[:pixels]]
        ahead = asm.look_back if 128 < self.patch_bytes <= 128 + asm.look_back else 0
        asm.seek(windows[0], ahead)
        for window in windows[1:]:
            asm.add(window.register, _WINDOWS[0], self.source_step)
            window.held = ahead
        return windows

    def _load_resident(self, asm: Helium, windows: list[Pointer]) -> list[list[str]]:
        """For each chunk, the register of each pixel. Empty if they do not fit."""
        needed = len(self._chunks) * self.pixels
        if needed > len(_RESIDENT) or self.filters <= self._tile_filters:
            return []
        asm.reserve_vectors(_RESIDENT[:needed])
        registers = iter(_RESIDENT)
        resident = [[next(registers) for _ in windows] for _ in self._chunks]
        item = item_bytes(self.dtype)
        for chunk, vectors in zip(self._chunks, resident):
            for vector, window in zip(vectors, windows):
                asm.transfer("vldr", vector, window.at(chunk.start * item), item, chunk.lanes)
        return resident

    def _walk(
        self, asm: Helium, sums: list[tuple[str, ...]], windows: list[Pointer], unrolling: Unrolling
    ) -> None:
        """Goes through the windows, and leaves their pointers where they were."""
        item, chunks = item_bytes(self.dtype), self._chunks
        starts = [window.held for window in windows]
        vectors = ["q0", "q1"][: len(windows)]
        per_chunk = len(windows) + len(sums[0]) * (1 + len(windows))
        full = self.depth // chunks[0].lanes
        cached = (asm.core.flash.loop_bytes - _EPILOGUE_BYTES) // 4
        turn = _turn(full, len(chunks), _INSTRUCTIONS.get(unrolling, cached) // per_chunk)
        done = full // turn * turn if turn < full else 0
        if done or self.patch_bytes > 128 + asm.look_back:
            done = done or full
            for window in windows:
                asm.seek(window, 0)
            with asm.loop(done // turn, _TURN_COUNT):
                for chunk in chunks[:turn]:
                    self._multiply(asm, chunk, sums, vectors, [window.next for window in windows])
            for window in windows:
                window.held = 16 * done
        for chunk in chunks[done:]:
            places = [window.at(chunk.start * item) for window in windows]
            self._multiply(asm, chunk, sums, vectors, places)
        for window, start in zip(windows, starts):
            asm.seek(window, start)

    def _multiply(
        self,
        asm: Helium,
        chunk: _Chunk,
        sums: list[tuple[str, ...]],
        vectors: list[str],
        places: list[Location],
    ) -> None:
        """Loads stand between the products, so that the two overlap."""
        for number, registers in enumerate(zip(*sums)):
            weights = f"q{2 + number % 2}"
            asm.transfer("vldr", weights, Pointer(_STREAM).next, 1, chunk.lanes)
            for pixel, (total, vector) in enumerate(zip(registers, vectors)):
                if places and number == 0:
                    asm.transfer("vldr", vector, places[pixel], item_bytes(self.dtype), chunk.lanes)
                asm(f"vmladava.s{128 // chunk.lanes} {total}, {vector}, {weights}")

    @staticmethod
    def _move_to_vectors(asm: Helium, sums: list[tuple[str, ...]]) -> None:
        quads = [sums[0][::2], sums[0][1::2]] if len(sums[0]) == 8 else sums
        for number, quad in enumerate(quads):
            for lane in (0, 1):
                asm.set_lanes(f"q{number}", lane, quad[lane], quad[lane + 2])

    def _store(self, asm: Helium, pixels: int, result_step: int, stream: Pointer) -> None:
        result = Pointer(_RESULT)
        step = self._tile_filters * item_bytes(self.epilogue.dtype)
        # The first store moves the pointer on, so the second counts from there.
        asm.finish(self.epilogue, [result.next, result.at(result_step - step)][:pixels], stream)
        asm.seek(result, 0)


def _turn(full: int, chunks: int, room: int) -> int:
    """How many of the `full` chunks a loop should take at a time. Code has `room` for so many."""
    if chunks <= room or full <= 1:
        return max(full, 1)
    fitting = [turn for turn in range(1, full) if turn + full % turn + chunks - full <= room]
    return min(fitting, key=lambda turn: (full // turn, turn + full % turn), default=1)
