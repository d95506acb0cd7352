"""The products of one tile with one row of its window.

In a convolution one input of each pixel multiplies a weight of each filter. In a depthwise layer
each column of inputs is loaded once, and multiplies every tap that reads it.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import groupby

from cgen._backend.kernels.assembly.pointers import Pointer
from cgen._backend.kernels.floating.machine import (
    FLOAT_BYTES,
    BaseOffset,
    FloatMachine,
    Product,
)
from cgen._backend.kernels.floating.tiling import HELD_TAPS, Shape, Tiling
from cgen._backend.kernels.walk import Level
from cgen._base.numbers import ceil_div

_MAX_UNROLLED_STEPS = 16


class FloatTile:
    """A few pixels by a few filters. `inside` has each pixel's horizontal taps in the image."""

    def __init__(
        self,
        machine: FloatMachine,
        shape: Shape,
        tiling: Tiling,
        inside: Sequence[range],
        filters: int,
    ) -> None:
        self.machine, self.shape, self.filters = machine, shape, filters
        self.step_bytes = shape.step_bytes(filters, machine.lanes)
        self._inside = inside
        self._unrolled_bytes = tiling.unrolled_bytes
        self._vectors = ceil_div(filters, machine.lanes)
        free = iter(machine.registers)
        self.sums = [[next(free) for _ in range(self._vectors)] for _ in inside]
        self.weights = [next(free) for _ in range(tiling.weights)]
        self._inputs = [next(free) for _ in range(tiling.inputs)] or list(machine.input_registers)

    def batches(self) -> Iterator[dict[int, str]]:
        """The vectors of filters, as many at a time as there are registers for their weights."""
        for first in range(0, self._vectors, len(self.weights)):
            yield dict(zip(range(first, self._vectors), self.weights))

    def vectors_at(self, cursor: Pointer, position: int) -> list[tuple[BaseOffset, int]]:
        """For a float of each filter from `position` on: each vector's address and length."""
        lanes = self.machine.lanes
        ((pointer, offset),) = self.machine.cover(cursor, [position], self.filters * FLOAT_BYTES)
        return [
            (BaseOffset(pointer, offset + first * FLOAT_BYTES), min(lanes, self.filters - first))
            for first in range(0, self.filters, lanes)
        ]

    def accumulate_row(self) -> None:
        cursor, taps = Pointer(self.machine.sources[0]), self.shape.window.size[1]
        if self.shape.is_depthwise:
            for first in range(0, taps, HELD_TAPS):
                self._slide(cursor, range(taps)[first : first + HELD_TAPS])
            return
        for pixels, alike in groupby(range(taps), key=self._pixels_using):
            used = list(alike)
            if not pixels:
                skipped = len(used) * self.shape.depth * self.step_bytes
                self.machine.add(self.machine.stream, self.machine.stream, skipped)
            elif self.shape.taps_adjoin:
                self._span(cursor, pixels, used[0], len(used) * self.shape.depth)
            else:
                for tap in used:
                    self._span(cursor, pixels, tap, self.shape.depth)

    def store(self) -> None:
        """Writes the sums, and moves the result on to the next filters."""
        cursor = Pointer(self.machine.result)
        for index, pixel in enumerate(self.sums):
            start = index * self.shape.result.pixel_bytes
            for total, (address, count) in zip(pixel, self.vectors_at(cursor, start)):
                self.machine.store(total, address, count)
        cursor.seek(self.filters * FLOAT_BYTES, self.machine.add)

    def _pixels_using(self, tap: int) -> list[int]:
        return [pixel for pixel, taps in enumerate(self._inside) if tap in taps]

    def _position(self, pixel: int, tap: int) -> int:
        window = self.shape.window
        column = pixel * window.strides[1] + tap * window.dilation[1]
        return column * self.shape.source.pixel_bytes

    def _read_weights(self, registers: Sequence[str]) -> None:
        machine = self.machine
        (machine.read_bytes if self.shape.has_int8_weights else machine.read_floats)(registers)

    def _span(self, cursor: Pointer, pixels: list[int], tap: int, steps: int) -> None:
        """Takes `steps` neighbouring inputs of each pixel, from a tap's first on."""
        machine, unrolled = self.machine, self._unrolled_steps(len(pixels), steps)
        passes, rest = divmod(steps, unrolled)
        if passes == 1:
            passes, rest = 0, steps
        positions = [self._position(pixel, tap) for pixel in pixels]
        span = max(unrolled, rest) * FLOAT_BYTES
        addresses = machine.cover(cursor, positions, span, machine.sources[1:])
        if passes:
            with machine.loop(passes, Level.DEPTH):
                self._steps(pixels, addresses, unrolled)
                for pointer in dict.fromkeys(address.pointer for address in addresses):
                    machine.add(pointer, pointer, unrolled * FLOAT_BYTES)
            cursor.held += passes * unrolled * FLOAT_BYTES
        self._steps(pixels, addresses, rest)

    def _unrolled_steps(self, pixels: int, steps: int) -> int:
        """Whole loads, as many as the budget allows; or somewhat fewer, if that leaves no rest."""
        unit = self.machine.inputs_per_load
        allowed = self._unrolled_bytes // (pixels * self._vectors * self.machine.product_bytes)
        most = max(min(allowed, _MAX_UNROLLED_STEPS) // unit, 1) * unit
        return min(range(most, most // 2, -unit), key=lambda count: steps % count)

    def _steps(self, pixels: list[int], addresses: list[BaseOffset], steps: int) -> None:
        machine, unit = self.machine, self.machine.inputs_per_load
        for first in range(0, steps, unit):
            count = min(unit, steps - first)
            values = [self._inputs[index * unit :][:count] for index in range(len(pixels))]
            for registers, (pointer, offset) in zip(values, addresses):
                machine.load_inputs(registers, BaseOffset(pointer, offset + first * FLOAT_BYTES))
            for step in range(count):
                self._outer_product({pixel: each[step] for pixel, each in zip(pixels, values)})

    def _outer_product(self, values: dict[int, str]) -> None:
        for batch in self.batches():
            self._read_weights(list(batch.values()))
            products = [
                Product(self.sums[pixel][vector], weight, value)
                for vector, weight in batch.items()
                for pixel, value in values.items()
            ]
            self.machine.accumulate(products)

    def _slide(self, cursor: Pointer, taps: range) -> None:
        """Holds the weights of a few depthwise taps, and passes over the columns that they read."""
        readers = defaultdict(list)
        for index, tap in enumerate(taps):
            for pixel in self._pixels_using(tap):
                readers[self._position(pixel, tap)].append((pixel, index * self._vectors))
        self._read_weights(self.weights[: len(taps) * self._vectors])
        for position in sorted(readers):
            for value, (address, count) in zip(self._inputs, self.vectors_at(cursor, position)):
                self.machine.load(value, address, count)
            products = [
                Product(total, weight, value)
                for pixel, first in readers[position]
                for total, weight, value in zip(
                    self.sums[pixel], self.weights[first:], self._inputs
                )
            ]
            self.machine.accumulate(products)
