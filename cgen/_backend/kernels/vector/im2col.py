"""im2col: copies the windows of a tile's pixels into scratch, each as one run of bytes.

Taps outside the image are given the zero point, so that the product loop knows nothing of borders.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from cgen._backend.kernels.assembly.pointers import Pointer
from cgen._backend.kernels.vector.machine import VectorMachine
from cgen._base.cores.instructions import Area
from cgen._base.numbers import ceil_div
from cgen._lowering.layers.forms import Window

# How many copies one turn of a loop over a long span makes.
_TURN = 4


class _Span(NamedTuple):
    target: int
    source: int | None  # None outside the image
    size: int


@dataclass(frozen=True)
class VectorIm2col:
    window: Window
    # In bytes: what one tap copies, a pixel of the source, and the room for a window in scratch.
    tap_bytes: int
    pixel_bytes: int
    patch_bytes: int
    # The byte that a tap outside the image is made of.
    padding: int

    def emit(self, asm: VectorMachine, inside: tuple[range, ...], most_copies: int) -> None:
        """Takes the row table, the column and the scratch in registers 0, 2 and 3.

        `inside` has each pixel's horizontal taps within the image. Up to `most_copies`, all rows
        are unrolled.
        """
        table, column, scratch = (asm.registers[index] for index in (0, 2, 3))
        rows, row_bytes = self.window.size[0], self.window.size[1] * self.tap_bytes
        spans = [span for pixel, taps in enumerate(inside) for span in self._spans(pixel, taps)]
        copies = sum(ceil_div(span.size, asm.widest_copy) for span in spans)
        rolled = rows > 1 and rows * copies > most_copies
        target = Pointer(scratch)
        with asm.pointing({table: Area.CONSTANTS, scratch: Area.SCRATCH}):
            for index, row in enumerate(asm.each_row(rows, table, column, rolled=rolled)):
                with asm.pointing({row.register: Area.SOURCE}):
                    for span in spans:
                        start = span.target + index * row_bytes
                        self._move(asm, target, row, span._replace(target=start))
                if rolled:
                    asm.seek(target, row_bytes)

    def _spans(self, pixel: int, inside: range) -> Iterator[_Span]:
        start, size = pixel * self.patch_bytes, self.tap_bytes
        first = pixel * self.window.strides[1] * self.pixel_bytes
        step = self.window.dilation[1] * self.pixel_bytes
        if inside.start:
            yield _Span(start, None, inside.start * size)
        together = max(len(inside), 1) if step == size else 1
        for tap in inside[::together]:
            yield _Span(start + tap * size, first + tap * step, together * size)
        if after := self.window.size[1] - inside.stop:
            yield _Span(start + inside.stop * size, None, after * size)

    def _move(self, asm: VectorMachine, target: Pointer, row: Pointer, span: _Span) -> None:
        def move(offset: int, width: int) -> None:
            if span.source is None:
                asm.fill(target.at(span.target + offset), self.padding, width)
            else:
                asm.copy(target.at(span.target + offset), row.at(span.source + offset), width)

        done, turn_bytes = 0, _TURN * asm.widest_copy
        if (turns := span.size // turn_bytes) > 1:
            asm.seek(target, span.target)
            moving = [target]
            if span.source is not None:
                asm.seek(row, span.source)
                moving.append(row)
            with asm.advancing(turns, asm.registers[8], turn_bytes, *moving):
                for offset in range(0, turn_bytes, asm.widest_copy):
                    move(offset, asm.widest_copy)
            done = turns * turn_bytes
        while done < span.size:
            width = asm.copy_width(span.size - done, span.size)
            move(min(done, span.size - width), width)
            done += width
