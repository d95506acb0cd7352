"""The product loop of a convolution: one tile of gathered pixels against a run of filters.

The constants hold a record for each tile of filters: its weights as `[step][filter]` bytes, padded
to a word, and then each filter's bias and epilogue words. A long sum has a coarse bias before them.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from cgen._backend.kernels.assembly.pointers import Pointer
from cgen._backend.kernels.kernel import Built
from cgen._backend.kernels.packing import padded, records, tiled
from cgen._backend.kernels.scalar.accumulators import Accumulators
from cgen._backend.kernels.scalar.epilogue import ScalarEpilogue
from cgen._backend.kernels.scalar.lanes import LaneGroup, separated, word_count
from cgen._backend.kernels.scalar.long_sums import COARSE_SHIFT, saturate
from cgen._backend.kernels.scalar.machine import ScalarMachine
from cgen._backend.kernels.scalar.values import Place, Register, Value
from cgen._base.cores.core import Core
from cgen._base.cores.instructions import Area
from cgen._base.dtypes import Array

_PARAMETERS = ("const void *operands", "const void *constants", "void *out")
# With fewer free, the epilogue gains more from one more register than parking a pointer costs.
_FINISHING_REGISTERS = 8
# A tile with no more sums than this finishes its filters without a loop.
_UNROLLED_SUMS = 14


@dataclass(frozen=True)
class ProductLoop:
    groups: tuple[LaneGroup, ...]
    filters: int  # in a tile
    tiles: int
    spans: int
    steps: int  # in a span
    pixel_bytes: int  # of the result
    epilogue: ScalarEpilogue
    unroll: int
    # Of an operand: a word, or for a single pixel an element of the source.
    item_bytes: int
    has_long_sums: bool

    @property
    def depth(self) -> int:
        return self.spans * self.steps

    @property
    def pixels(self) -> int:
        return sum(group.sums for group in self.groups)


def product_records(weights: Array, channel_words: Array, filters: int) -> bytes:
    """Lays out `[filter, step]` weights for tiles of so many filters."""
    by_step = tiled(weights, filters).transpose(0, 2, 1).astype(np.int8)
    flat = padded(by_step.reshape(len(by_step), -1), 4, axis=1)
    return records(flat, tiled(channel_words, filters))


@lru_cache(maxsize=512)
def product_routine(isa: type[ScalarMachine], core: Core, products: ProductLoop) -> Built:
    machine = isa(core)
    operands, constants, out = map(machine.pointer, (Area.SOURCE, Area.CONSTANTS, Area.RESULT))
    words, filters, depth = word_count(products.groups), products.filters, products.depth
    is_small = filters * products.pixels * products.spans <= _UNROLLED_SUMS
    with machine.loop(products.tiles, constants):
        machine.code.comment(f"{filters} x {words} accumulators")
        sums = Accumulators(machine, filters, words, products.spans)
        with sums.accumulating(out, constants, needed=words * filters + min(words, filters) + 2):
            for step in machine.steps(products.steps, constants, products.unroll, peel=1):
                _multiply_step(
                    machine, sums.rows, operands, constants, products.item_bytes, step == 0
                )
        operands.advance(-products.item_bytes * words * depth)
        constants.advance(-filters * depth % 4)
        machine.code.comment("for each filter: separate the pixels, requantize, store")
        machine.point_at(operands.at())
        with machine.parked(operands, needed=_FINISHING_REGISTERS), machine.scope():
            for _ in sums.each_row(unrolled=is_small and products.unroll > 1):
                _finish_filter(machine, products, sums, constants, out)
    summary = (
        f"Multiplies {products.pixels} gathered pixels of {depth} values "
        f"by {products.tiles * filters} filters."
    )
    return machine.finish(f"multiply_{products.pixels}x{filters}", summary, _PARAMETERS)


def _multiply_step(
    machine: ScalarMachine,
    sums: list[list[Register]],
    operands: Pointer,
    weights: Pointer,
    item_bytes: int,
    is_first: bool,
) -> None:
    """Holds the operands or the weights, whichever are fewer, and streams the others past them."""
    filters, words = len(sums), len(sums[0])

    def read_weights(registers: Sequence[Register]) -> None:
        for register in registers:
            machine.read(register, weights)

    def read_operands(registers: Sequence[Register]) -> None:
        if item_bytes == 4:
            machine.read_operands(registers, operands)
        else:
            machine.read(registers[0], operands, item_bytes)

    if words <= filters and filters > 1:
        read_held, read_streamed, totals = read_operands, read_weights, sums
    else:
        read_held, read_streamed, totals = read_weights, read_operands, list(map(list, zip(*sums)))
    held = machine.take_several(len(totals[0]))
    read_held(held)
    room = machine.free - machine.borrows_for_products * (len(held) > 1 and not is_first)
    streamed = machine.take_several(min(len(totals), max(1, room)))
    for first in range(0, len(totals), len(streamed)):
        batch = streamed[: len(totals) - first]
        read_streamed(batch)
        for value, row in zip(batch, totals[first:]):
            for total, other in zip(row, held):
                spent = other == held[-1]
                machine.multiply_add(total, value, other, None if is_first else total, spent)


def _finish_filter(
    machine: ScalarMachine,
    products: ProductLoop,
    sums: Accumulators,
    constants: Pointer,
    out: Pointer,
) -> None:
    epilogue = products.epilogue

    def finish(pixel: int, register: Register, scaling: Sequence[Place]) -> None:
        epilogue.emit(machine, register, scaling)
        epilogue.store(machine, register, out.at(pixel * products.pixel_bytes))

    if products.spans == 1 and not products.has_long_sums:
        # Separating holds one register throughout.
        bias, *scaling = machine.read_values(1 + epilogue.words, constants)
        scaling = epilogue.held(machine, scaling, others=1)
        bias = machine.held(bias, epilogue.registers + 1)
        for pixel, (register, value) in enumerate(_next_span(machine, products, sums)):
            machine.add(register, bias, value)
            finish(pixel, register, scaling)
    else:
        add_spans = _long_totals if products.has_long_sums else _totals
        totals = add_spans(machine, products, sums, constants)
        scaling = epilogue.held(machine, machine.read_values(epilogue.words, constants, working=2))
        for pixel, total in enumerate(totals):
            with machine.scope():
                finish(pixel, machine.in_register(total), scaling)
    out.advance(epilogue.result_bytes)


def _next_span(
    machine: ScalarMachine, products: ProductLoop, sums: Accumulators
) -> Iterator[tuple[Register, Value]]:
    with machine.scope():
        accumulators = iter(sums.next_span())
        for group in products.groups:
            yield from separated(machine, group, [next(accumulators) for _ in group.lanes])


def _totals(
    machine: ScalarMachine, products: ProductLoop, sums: Accumulators, constants: Pointer
) -> Sequence[Place]:
    """Each pixel's sum over all spans, with the bias."""
    totals = machine.variables(products.pixels, working=4)
    with machine.scope():
        (bias,) = machine.read_values(1, constants, working=3)
        bias = machine.held(bias, working=4)
        for pixel, (_, value) in enumerate(_next_span(machine, products, sums)):
            machine.add(totals[pixel], bias, value)
    with sums.later_spans():
        for pixel, (_, value) in enumerate(_next_span(machine, products, sums)):
            machine.add(totals[pixel], totals[pixel], value)
    return totals


def _long_totals(
    machine: ScalarMachine, products: ProductLoop, sums: Accumulators, constants: Pointer
) -> Sequence[Place]:
    """Like `_totals`, for sums that can pass 32 bits. They are saturated."""
    totals = machine.variables(products.pixels, working=5)
    with machine.scope():
        coarse = machine.variables(products.pixels, working=4)
        for places in (coarse, totals):
            with machine.scope():
                bias = machine.in_register(constants.at())
                for place in places:
                    machine.move(place, bias)
            constants.advance(4)
        with sums.all_spans():
            for pixel, (register, _) in enumerate(_next_span(machine, products, sums)):
                machine.add(totals[pixel], totals[pixel], register)
                machine.compute("right", register, register, COARSE_SHIFT)
                machine.add(coarse[pixel], coarse[pixel], register)
        for total, estimate in zip(totals, coarse):
            saturate(machine, total, estimate)
    return totals
