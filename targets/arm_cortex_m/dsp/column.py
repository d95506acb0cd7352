"""Depthwise convolution of a window that is one tap wide, four 8-bit channels at a time.

The words of two rows are interleaved, so that one SMLAD takes two taps of a channel. The record of
four filters is their biases, their 16-bit weights, then the words of their epilogues.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from cgen._backend.kernels.packing import PackedConstants, records, tiled, words
from cgen._backend.kernels.requantization import folded_bias
from cgen._base.dtypes import item_bytes
from cgen._lowering.layers.forms import Image, IntegerConv

from ..thumb import REGISTERS, STORE, Thumb, address
from .epilogue import DspEpilogue, DspScaling
from .im2col import WIDEN

_TABLE, _OFFSET, _STREAM = "r0", "r1", "r2"
_UPPER, _LOWER, _MIXED = REGISTERS[3:6]
_WEIGHTS, _SUMS = REGISTERS[6:10], REGISTERS[10:]
_OUT, _END, _PIXEL_COUNT, _CONSTANTS, _FRAME_BYTES = 0, 4, 8, 12, 16
_CHANNELS = len(_SUMS)


@dataclass(frozen=True)
class Column:
    source: Image
    result: Image
    rows: int
    epilogue: DspEpilogue

    def constants(self, conv: IntegerConv, scaling: DspScaling) -> PackedConstants:
        weights = tiled(conv.weights[:, :, 0, 0].astype(np.int16), _CHANNELS)
        even = self.rows // 2 * 2
        pairs = weights[:, :, :even].reshape(len(weights), _CHANNELS, even // 2, 2).swapaxes(1, 2)
        biases = tiled(words(folded_bias(conv) + scaling.adjustment), _CHANNELS)
        data = records(biases, pairs, weights[:, :, even:], tiled(words(scaling.words), _CHANNELS))
        return PackedConstants(
            data, "for each 4 channels: biases; 16-bit weights by pair of rows; scaling"
        )

    def emit(self, asm: Thumb) -> None:
        asm.comment(f"{_TABLE}: rows, {_OFFSET}: offset in a row, {_STREAM}: constants")
        with asm.function(_FRAME_BYTES):
            asm("ldr r1, [r1]", f"str r1, [sp, #{_OUT}]", f"str r2, [sp, #{_CONSTANTS}]")
            asm.constant(_OFFSET, 0)
            with asm.stack_loop(self.result.width, _PIXEL_COUNT, _UPPER):
                asm.add(_UPPER, _OFFSET, self.source.pixel_bytes)
                asm(f"str {_UPPER}, [sp, #{_END}]", f"ldr {_STREAM}, [sp, #{_CONSTANTS}]")
                with asm.repeat(self.source.channels // _CHANNELS):
                    self._sum(asm)
                    self._store(asm)
                    asm(f"ldr {_UPPER}, [sp, #{_END}]", f"adds {_OFFSET}, {_OFFSET}, #{_CHANNELS}")
                    asm(f"cmp {_OFFSET}, {_UPPER}")

    def _sum(self, asm: Thumb) -> None:
        widen = WIDEN[self.source.dtype]
        asm.load_words(_SUMS, _STREAM)
        for row in range(0, self.rows - 1, 2):
            asm(f"ldrd {_UPPER}, {_LOWER}, {address(_TABLE, 4 * row)}")
            asm(*(f"ldr {word}, [{word}, {_OFFSET}]" for word in (_UPPER, _LOWER)))
            asm.load_words(_WEIGHTS, _STREAM)
            asm(f"pkhbt {_MIXED}, {_UPPER}, {_LOWER}, lsl #16")
            asm(f"pkhtb {_LOWER}, {_LOWER}, {_UPPER}, asr #16")
            halves = (_MIXED, f"{_MIXED}, ror #8", _LOWER, f"{_LOWER}, ror #8")
            for total, weights, half in zip(_SUMS, _WEIGHTS, halves):
                asm(f"{widen} {_UPPER}, {half}", f"smlad {total}, {_UPPER}, {weights}, {total}")
        if self.rows % 2:
            asm.load_words(_WEIGHTS[:2], _STREAM)
            asm(f"ldr {_LOWER}, {address(_TABLE, 4 * (self.rows - 1))}")
            asm(f"ldr {_LOWER}, [{_LOWER}, {_OFFSET}]")
            asm(f"{widen} {_UPPER}, {_LOWER}", f"{widen} {_LOWER}, {_LOWER}, ror #8")
            for channel, total in enumerate(_SUMS):
                word, odd = divmod(channel, 2)
                operands = f"{(_UPPER, _LOWER)[odd]}, {_WEIGHTS[word]}"
                asm(f"smla{'bt'[word]}{'bt'[odd]} {total}, {operands}, {total}")

    def _store(self, asm: Thumb) -> None:
        epilogue, size = self.epilogue, item_bytes(self.result.dtype)
        asm.comment("Scale and store")
        free = [_LOWER, _MIXED, *_WEIGHTS]
        batch = min(2, (len(free) - epilogue.temporaries) // epilogue.words)
        spares = free[batch * epilogue.words :]
        asm(f"ldr {_UPPER}, [sp, #{_OUT}]")
        asm(f"add {_UPPER}, {_UPPER}, {_OFFSET}, lsl #{size - 1}")
        for channel, total in enumerate(_SUMS):
            if channel % batch == 0:
                asm.load_words(free[: batch * epilogue.words], _STREAM)
            held = free[channel % batch * epilogue.words :][: epilogue.words]
            epilogue.emit(asm, total, [*held, *spares])
            asm(f"{STORE[self.result.dtype]} {total}, {address(_UPPER, channel * size)}")
