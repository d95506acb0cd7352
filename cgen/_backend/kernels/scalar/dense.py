"""The product loop for a single pixel, where no weight is used twice.

Here the filters share accumulators. A word of the constants holds the weights of four filters as
unsigned bytes, and is cut into three operands (or four, for very long sums) by shifts and a mask.
What making the weights unsigned adds is a multiple of the sum of the inputs, which is found once.

The constants hold a record for each tile: its weights as `[step][group]` words, and then each
filter's bias and epilogue words.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from cgen._backend.kernels.assembly.pointers import Pointer
from cgen._backend.kernels.kernel import Built
from cgen._backend.kernels.packing import records, tiled
from cgen._backend.kernels.scalar.accumulators import Accumulators
from cgen._backend.kernels.scalar.epilogue import ScalarEpilogue
from cgen._backend.kernels.scalar.lanes import FOUR_IN_THREE, separated
from cgen._backend.kernels.scalar.machine import ScalarMachine
from cgen._backend.kernels.scalar.values import Place, Register, Shifted, Value
from cgen._base.cores.core import Core
from cgen._base.cores.instructions import Area
from cgen._base.dtypes import Array
from cgen._base.numbers import ceil_div

GROUP_FILTERS = 4

_PARAMETERS = ("const void *in", "const void *constants", "void *out")
# A group's accumulators, a filter's constants, and a few to work with.
_FINISHING_REGISTERS = 12
# What a step needs beside the accumulators, with the sum of the inputs.
_STEP_REGISTERS = 7
_SUMMING_LOOP = 12
_ALTERNATE_BYTES = 0x00FF00FF
# A weight is stored as `zero + sign * weight`. Packed, the first filter's sum comes out negated.
_SIGNS = {True: (-1, 1, 1, 1), False: (1, 1, 1, 1)}
_ZEROS = {True: (127, 128, 128, 128), False: (128, 128, 128, 128)}


@dataclass(frozen=True)
class DenseLoop:
    # Four sums in three accumulators.
    packed: bool
    # In a tile: whole groups, or fewer than one.
    filters: int
    tiles: int
    steps: int
    epilogue: ScalarEpilogue
    unroll: int

    @property
    def groups(self) -> int:
        return ceil_div(self.filters, GROUP_FILTERS)

    @property
    def words(self) -> int:
        """The accumulators of a group."""
        return 3 if self.packed else 4


def dense_records(weights: Array, channel_words: Array, filters: int, packed: bool) -> bytes:
    """Lays out `[filter, step]` weights for tiles of so many filters."""
    grouped = tiled(weights.astype(np.int16), GROUP_FILTERS).transpose(0, 2, 1)
    stored = (grouped * _SIGNS[packed] + _ZEROS[packed]).astype(np.uint8)
    by_step = tiled(stored, ceil_div(filters, GROUP_FILTERS)).transpose(0, 2, 1, 3)
    return records(by_step, tiled(channel_words, filters))


@lru_cache(maxsize=512)
def dense_routine(isa: type[ScalarMachine], core: Core, dense: DenseLoop) -> Built:
    machine = isa(core)
    source, constants, out = map(machine.pointer, (Area.SOURCE, Area.CONSTANTS, Area.RESULT))
    needed = dense.groups * (dense.words + 1) + 4
    # A single tile, as a slice often is, sums the inputs as it reads them.
    sums_along = dense.tiles == 1 and machine.free >= dense.groups * dense.words + _STEP_REGISTERS
    total: Place | None = None
    if not sums_along:
        total = machine.set_aside(_sum_inputs(machine, dense, source), needed + 2)
    with machine.loop(dense.tiles, constants):
        machine.code.comment(f"{dense.filters} filters")
        sums = Accumulators(machine, dense.groups, dense.words)
        with sums.accumulating(out, constants, needed):
            running = machine.in_register(0) if sums_along else None
            _start_sums(machine, dense, sums.rows, total)
            mask = (
                machine.in_register(_ALTERNATE_BYTES << 8 * machine.has_fast_high_products)
                if dense.packed
                else None
            )
            for _ in machine.steps(dense.steps, constants, dense.unroll):
                _multiply_step(machine, sums.rows, source, constants, mask, running)
            if running:
                _correct_sums(machine, dense, sums.rows, running)
            source.advance(-dense.steps)
        machine.code.comment("for each group: separate the filters, requantize, store")
        with machine.parked(source, needed=_FINISHING_REGISTERS), machine.scope():
            for _ in sums.each_row():
                _finish_group(machine, dense, sums.next_span(), constants, out)
    summary = f"Multiplies {dense.steps} values by {dense.tiles * dense.filters} filters."
    return machine.finish(f"dense_{dense.filters}", summary, _PARAMETERS)


def _sum_inputs(machine: ScalarMachine, dense: DenseLoop, source: Pointer) -> Register:
    machine.code.comment("the sum of the inputs")
    total = machine.in_register(0)
    for _ in machine.steps(dense.steps, source, _SUMMING_LOOP if dense.unroll > 1 else 1):
        value = machine.take()
        machine.read(value, source)
        machine.add(total, total, value)
    source.advance(-dense.steps)
    return total


def _zero_operands(dense: DenseLoop) -> tuple[int, ...]:
    """What each accumulator of a group multiplies by where all weights are 0."""
    word = int.from_bytes(bytes(_ZEROS[dense.packed]), "little")
    packed = (word, word >> 8 & _ALTERNATE_BYTES, word >> 16)
    return packed if dense.packed else (word, word >> 8, word >> 16, word >> 24)


def _start_sums(
    machine: ScalarMachine, dense: DenseLoop, rows: list[list[Register]], total: Place | None
) -> None:
    """Starts each accumulator at minus what it would gather if all weights were 0, or at 0."""
    for index, operand in enumerate(_zero_operands(dense)):
        if total is None:
            machine.move(rows[0][index], 0)
        else:
            machine.compute("multiply", rows[0][index], -operand, total)
        for row in rows[1:]:
            machine.move(row[index], rows[0][index])


def _correct_sums(
    machine: ScalarMachine, dense: DenseLoop, rows: list[list[Register]], total: Register
) -> None:
    """Takes that from accumulators that started at 0."""
    excess = machine.take()
    for index, operand in enumerate(_zero_operands(dense)):
        machine.compute("multiply", excess, operand, total)
        for row in rows:
            machine.subtract(row[index], row[index], excess)


def _multiply_step(
    machine: ScalarMachine,
    rows: list[list[Register]],
    source: Pointer,
    constants: Pointer,
    mask: Register | None,
    input_sum: Register | None,
) -> None:
    value, part = machine.take_several(2)
    machine.read(value, source)
    if input_sum:
        machine.add(input_sum, input_sum, value)
    # With the input in the top byte, the high word of a product comes shifted right by a byte.
    raised = machine.take() if mask and machine.has_fast_high_products else None
    if raised:
        machine.move(raised, Shifted(value, 24))
    batch = min(len(rows), max(1, machine.free))
    words = machine.take_several(batch)
    for index, row in enumerate(rows):
        if index % batch == 0:
            machine.read_operands(words[: len(rows) - index], constants)
        word = words[index % batch]
        for place, total in enumerate(row[1:], start=1):
            if mask and raised and place == 1:
                machine.compute("and", part, mask, word)
                machine.operate("high product", part, raised, part)
                machine.add(total, total, part)
                continue
            if mask and place == 1:
                machine.compute("and", part, mask, Shifted(word, -8))
            else:
                machine.compute("unsigned right", part, word, 8 * place)
            machine.multiply_add(total, part, value, total, spent=True)
        machine.multiply_add(row[0], word, value, row[0], spent=True)


def _finish_group(
    machine: ScalarMachine, dense: DenseLoop, row: Sequence[Place], constants: Pointer, out: Pointer
) -> None:
    sums = _unpacked(machine, row) if dense.packed else _differences(machine, row)
    for index, (register, value) in enumerate(sums):
        if index < dense.filters:
            bias, *scaling = machine.read_values(
                1 + dense.epilogue.words, constants, dense.epilogue.registers - 2
            )
            machine.add(register, bias, value)
            dense.epilogue.emit(machine, register, scaling)
            machine.write(register, out, dense.epilogue.result_bytes)


def _unpacked(machine: ScalarMachine, row: Sequence[Place]) -> Iterator[tuple[Register, Value]]:
    """The whole word gave `-s0 + (s1 << 8) + (s2 << 16) + (s3 << 24)`, and the other operands
    `s1 + (s3 << 16)` and `s2 + (s3 << 8)`. The first is turned into `s0 + (s3 << 24)`."""
    whole, odd, upper = row
    with machine.scope():
        moved = machine.take()
        machine.add(moved, odd, Shifted(machine.in_register(upper), 8))
        machine.subtract(whole, Shifted(moved, 8), whole)
    return separated(machine, FOUR_IN_THREE, row)


def _differences(machine: ScalarMachine, row: Sequence[Place]) -> Iterator[tuple[Register, Value]]:
    """Each accumulator holds its own sum, plus the next accumulator shifted by a byte."""
    for index, accumulator in enumerate(row):
        with machine.scope():
            register = machine.in_register(accumulator)
            if index + 1 < len(row):
                with machine.scope():
                    following = machine.in_register(row[index + 1])
                    machine.subtract(register, register, Shifted(following, 8))
            yield register, register
