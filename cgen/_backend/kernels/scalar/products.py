"""The product loop of a convolution: one tile of gathered pixels against a run of filters.

The constants hold a record for each tile of filters: its weights as `[step][filter]` bytes, padded
to a word, and then each filter's bias and epilogue words.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from cgen._backend.kernels.assembly.pointers import Pointer
from cgen._backend.kernels.kernel import Built
from cgen._backend.kernels.packing import padded, records, tiled
from cgen._backend.kernels.scalar.epilogue import ScalarEpilogue
from cgen._backend.kernels.scalar.lanes import LaneGroup, separated, word_count
from cgen._backend.kernels.scalar.machine import ScalarMachine
from cgen._backend.kernels.scalar.values import Place, Register
from cgen._base.cores.core import Core
from cgen._base.dtypes import Array

_PARAMETERS = ("const void *operands", "const void *constants", "void *out")


@dataclass(frozen=True)
class ProductLoop:
    groups: tuple[LaneGroup, ...]
    filters: int  # in a tile
    tiles: int
    steps: int
    pixel_bytes: int  # of the result
    epilogue: ScalarEpilogue
    unroll: int


def product_records(weights: Array, channel_words: Array, filters: int) -> bytes:
    """Lays out `[filter, step]` weights for tiles of so many filters."""
    by_step = tiled(weights, filters).transpose(0, 2, 1).astype(np.int8)
    flat = padded(by_step.reshape(len(by_step), -1), 4, axis=1)
    return records(flat, tiled(channel_words, filters))


@lru_cache(maxsize=512)
def product_routine(isa: type[ScalarMachine], core: Core, products: ProductLoop) -> Built:
    machine = isa(core)
    operands, constants, out = machine.pointer(), machine.pointer(), machine.pointer()
    words, filters = word_count(products.groups), products.filters
    with machine.loop(products.tiles, constants):
        machine.code.comment(f"{filters} x {words} accumulators")
        needed = words * filters + min(words, filters) + 2
        with accumulating(machine, out, needed, filters, words) as sums:
            unroll = products.unroll
            for step in machine.steps(products.steps, constants, unroll, peel=1):
                _multiply_step(machine, sums.rows, operands, constants, is_first=step == 0)
            operands.advance(-4 * words * products.steps)
            constants.advance(-filters * products.steps % 4)
        machine.code.comment("for each filter: separate the pixels, requantize, store")
        for row in sums.each_row():
            _finish_filter(machine, products, row, constants, out)
    pixels = sum(group.sums for group in products.groups)
    summary = (
        f"Multiplies {pixels} gathered pixels of {products.steps} values "
        f"by {products.tiles * filters} filters."
    )
    return machine.finish(f"multiply_{pixels}x{filters}", summary, _PARAMETERS)


class Accumulators:
    """Rows of accumulators. Several rows go through the stack, so that one loop finishes all."""

    def __init__(self, machine: ScalarMachine, rows: int, words: int) -> None:
        self._machine = machine
        self._saved = machine.local(rows * words) if rows > 1 else None
        self.rows: list[list[Register]] = []

    def save(self) -> None:
        if self._saved:
            registers = [register for row in self.rows for register in row]
            self._machine.spill(registers, self._saved)
            for register in registers:
                self._machine.registers.release(register)

    def each_row(self) -> Iterator[Sequence[Place]]:
        """Yields once, within a loop over the rows."""
        if self._saved is None:
            yield self.rows[0]
            return
        machine = self._machine
        saved = machine.pointer_to(self._saved)
        with machine.loop(len(self.rows), saved):
            yield machine.read_values(len(self.rows[0]), saved)


@contextmanager
def accumulating(
    machine: ScalarMachine, out: Pointer, needed: int, rows: int, words: int
) -> Iterator[Accumulators]:
    """Provides accumulators, parking `out` unless `needed` registers are free without that."""
    sums = Accumulators(machine, rows, words)
    # A single row stays in its registers, so these must not include that of `out`.
    early = [machine.accumulators(words)] if rows == 1 else []
    with machine.parked(out, needed):
        sums.rows = early or [machine.accumulators(words) for _ in range(rows)]
        with machine.scope():
            yield sums
        sums.save()


def _multiply_step(
    machine: ScalarMachine,
    sums: list[list[Register]],
    operands: Pointer,
    weights: Pointer,
    is_first: bool,
) -> None:
    """Holds the operands or the weights, whichever are fewer, and streams the others past them."""
    filters, words = len(sums), len(sums[0])

    def accumulate(total: Register, streamed: Register, held: Register, spent: bool) -> None:
        machine.multiply_add(total, streamed, held, None if is_first else total, spent)

    if words <= filters and filters > 1:
        held, weight = machine.take_several(words), machine.take()
        machine.read_words(held, operands)
        for row in sums:
            machine.read_byte(weight, weights)
            for total, operand in zip(row, held):
                accumulate(total, weight, operand, spent=operand == held[-1])
        return
    held = machine.take_several(filters)
    for weight in held:
        machine.read_byte(weight, weights)
    streamed = machine.take_several(min(words, max(1, machine.free - 3 * (filters > 1))))
    for first in range(0, words, len(streamed)):
        batch = streamed[: words - first]
        machine.read_words(batch, operands)
        for word, operand in enumerate(batch, start=first):
            for row, weight in zip(sums, held):
                accumulate(row[word], operand, weight, spent=weight == held[-1])


def _finish_filter(
    machine: ScalarMachine,
    products: ProductLoop,
    row: Sequence[Place],
    constants: Pointer,
    out: Pointer,
) -> None:
    bias, *scaling = machine.read_values(1 + products.epilogue.words, constants)
    accumulators, offset = iter(row), 0
    for group in products.groups:
        members = [next(accumulators) for _ in range(group.words)]
        for register, value in separated(machine, group, members):
            machine.add(register, bias, value)
            products.epilogue.emit(machine, register, scaling)
            machine.store(register, out.at(offset), "byte")
            offset += products.pixel_bytes
    out.advance(1)
