"""The product loop of a convolution: filters in the lanes, and one vector of sums for each pixel.

Each vector of weights is widened once, and multiplied by one scalar from every pixel's window. No
sum ever crosses lanes.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from cgen._backend.kernels.assembly.pointers import Pointer
from cgen._backend.kernels.packing import for_each, records, tiled
from cgen._backend.kernels.vector.convolution import Unrolling, VectorProducts
from cgen._backend.kernels.vector.machine import VectorMachine
from cgen._backend.kernels.vector.scaling import LaneOp
from cgen._base.dtypes import Array, item_bytes
from cgen._base.numbers import ceil_div, round_up

from .machine import SCALAR_LOADS, Vectors, group_size

_RESULT, _STREAM, _END = "a1", "a5", "a0"
_WINDOWS = ("a3", "a7", "t1")
_ELEMENTS = ("a2", "a4", "a6")
_SUM_REGISTERS = 24
_MOST_PIXELS = 8
# The weights as they are stored, and widened.
_NARROW, _WIDE = "v28", "v24"
# Windows that start this close share a pointer. The rest of a load's reach is for one turn.
_SHARED_BYTES = 1900
# The most instructions in a turn of the loop.
_INSTRUCTIONS = {Unrolling.COMPACT: 0, Unrolling.LEAN: 40, Unrolling.FULL: 100}


@dataclass(frozen=True)
class OuterProducts(VectorProducts):
    @property
    def _lanes(self) -> int:
        return Vectors.product_lanes(self.filters)

    @property
    def _pixels_per_pointer(self) -> int:
        return 1 + _SHARED_BYTES // self.source_step

    @property
    def pixels(self) -> int:
        """As few tiles as can be, and equally wide."""
        room = _SUM_REGISTERS // group_size(self._lanes, 32)
        most = min(room, _MOST_PIXELS, len(_WINDOWS) * self._pixels_per_pointer)
        return ceil_div(self.width, ceil_div(self.width, most))

    @property
    def registers(self) -> int:
        return Vectors.registers.index(_WINDOWS[-1]) + 1

    @property
    def patch_bytes(self) -> int:
        return self.depth * item_bytes(self.dtype)

    @property
    def advance(self) -> int:
        return round_up(self.filters, self._lanes) * item_bytes(self.epilogue.dtype)

    @property
    def layout(self) -> str:
        return f"{for_each(self._lanes, 'filter')}: biases; weights by tap and channel; scaling"

    def packed(self, weights: Array, bias: Array, columns: Sequence[tuple[LaneOp, Array]]) -> bytes:
        lanes = self._lanes
        first, *operands = (
            Vectors.strip_words(*column, lanes) for column in [(LaneOp.ADD, bias), *columns]
        )
        return records(first, tiled(weights.astype(np.int8), lanes).swapaxes(1, 2), *operands)

    def emit(self, asm: VectorMachine, pixels: int, result_step: int, unrolling: Unrolling) -> None:
        assert isinstance(asm, Vectors)
        stream, result = Pointer(_STREAM), Pointer(_RESULT)
        pointers = _WINDOWS[: ceil_div(pixels, self._pixels_per_pointer)]
        for before, pointer in pairwise(pointers):
            asm.add(pointer, before, self._pixels_per_pointer * self.source_step)
        asm.comment(f"{self._lanes} filters at a time: biases, products, scaling")
        with asm.strips(self.filters, self._lanes):
            asm.read_words(0, stream)
            for pixel in range(1, pixels):
                asm.duplicate(pixel, 0)
            self._walk(asm, pixels, pointers, unrolling)
            places = [result.at(pixel * result_step) for pixel in range(pixels)]
            asm.finish(self.epilogue, places, stream)
            asm.seek(result, self._lanes * item_bytes(self.epilogue.dtype))

    def _walk(
        self, asm: Vectors, pixels: int, pointers: Sequence[str], unrolling: Unrolling
    ) -> None:
        """Goes through the windows, and leaves their pointers where they were."""
        item = item_bytes(self.dtype)
        room = max(1, _INSTRUCTIONS[unrolling] // (3 + 2 * pixels))
        fitting = (turn for turn in range(room, 0, -1) if turn + self.depth % turn <= room)
        turn = next(fitting) if self.depth > room else self.depth
        turns = self.depth // turn if self.depth >= 2 * turn else 0
        asm.select(16)
        if turns:
            asm.add(_END, pointers[0], turns * turn * item)
            with asm.repeat(turns, pointers[0], _END):
                self._multiply(asm, pixels, turn)
                for pointer in pointers:
                    asm.add(pointer, pointer, turn * item)
        self._multiply(asm, pixels, self.depth - turns * turn)
        for pointer in pointers:
            asm.add(pointer, pointer, -turns * turn * item)

    def _multiply(self, asm: Vectors, pixels: int, elements: int) -> None:
        """Scalars are loaded a few products ahead of their use."""

        def load(pixel: int, element: int) -> None:
            pointer, index = divmod(pixel, self._pixels_per_pointer)
            offset = index * self.source_step + element * item_bytes(self.dtype)
            register = _ELEMENTS[pixel % len(_ELEMENTS)]
            asm(f"{SCALAR_LOADS[self.dtype]} {register}, {offset}({_WINDOWS[pointer]})")

        for element in range(elements):
            asm.transfer("vle", _NARROW, Pointer(_STREAM).next, 1)
            for pixel in range(min(pixels, len(_ELEMENTS))):
                load(pixel, element)
            asm(f"vsext.vf2 {_WIDE}, {_NARROW}")
            for pixel in range(pixels):
                asm(f"vwmacc.vx {asm.name(pixel)}, {_ELEMENTS[pixel % len(_ELEMENTS)]}, {_WIDE}")
                if pixel + len(_ELEMENTS) < pixels:
                    load(pixel + len(_ELEMENTS), element)
