"""The product loop for int16 windows whose sums may not fit 32 bits.

VMLALDAVA sums in a pair of registers, so there is room for only two filters at a time. Each sum is
saturated to 32 bits before it is scaled.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from cgen._backend.kernels.assembly.pointers import Pointer
from cgen._backend.kernels.packing import padded, records, tiled
from cgen._backend.kernels.vector.convolution import Unrolling, VectorProducts
from cgen._backend.kernels.vector.machine import VectorMachine
from cgen._backend.kernels.vector.scaling import LaneOp
from cgen._base.dtypes import Array, item_bytes
from cgen._base.numbers import round_up

from .machine import Helium

_RESULT, _WINDOW, _STREAM, _CURSOR, _FILTER_COUNT = "r1", "r3", "r5", "r0", "r2"
_SUMS = ("r6, r7", "r8, r9")
_FILTERS, _LANES = 4, 8


@dataclass(frozen=True)
class LongDotProducts(VectorProducts):
    @property
    def pixels(self) -> int:
        return 1

    @property
    def registers(self) -> int:
        return len(Helium.registers)

    @property
    def patch_bytes(self) -> int:
        return self.depth * item_bytes(self.dtype)

    @property
    def advance(self) -> int:
        return round_up(self.filters, _FILTERS) * item_bytes(self.epilogue.dtype)

    @property
    def layout(self) -> str:
        return f"for each {_FILTERS} filters: biases and weights of the even, of the odd; scaling"

    def packed(self, weights: Array, bias: Array, columns: Sequence[tuple[LaneOp, Array]]) -> bytes:
        tiles = tiled(padded(weights.astype(np.int8), _LANES, axis=1), _FILTERS)
        chunks = tiles.reshape(len(tiles), _FILTERS, -1, _LANES).swapaxes(1, 2)
        biases = tiled(bias.astype(np.int64), _FILTERS)
        operands = (Helium.strip_words(*column, _FILTERS) for column in columns)
        even, odd = ((biases[:, lane::2], chunks[:, :, lane::2]) for lane in (0, 1))
        return records(*even, *odd, *operands)

    def emit(self, asm: VectorMachine, pixels: int, result_step: int, unrolling: Unrolling) -> None:
        assert isinstance(asm, Helium)
        stream = Pointer(_STREAM)
        with asm.counted_strips(self.filters, _FILTERS, _FILTER_COUNT):
            for lane in (0, 1):
                asm.comment(f"filters {lane} and {lane + 2} of four")
                asm(f"ldm {_STREAM}!, {{{', '.join(_SUMS)}}}", f"mov {_CURSOR}, {_WINDOW}")
                with asm.predicated_loop(self.depth, _LANES):
                    asm.transfer(
                        "vldr", "q1", Pointer(_CURSOR).next, item_bytes(self.dtype), _LANES
                    )
                    for pair in _SUMS:
                        asm.transfer("vldr", "q2", stream.next, 1, _LANES)
                        asm(f"vmlaldava.s16 {pair}, q1, q2")
                asm(*(f"sqshll {pair}, #32" for pair in _SUMS))
                asm.set_lanes("q0", lane, "r7", "r9")
            asm.finish(self.epilogue, [Pointer(_RESULT).next], stream)
