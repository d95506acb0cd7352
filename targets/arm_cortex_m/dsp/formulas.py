"""What an elementwise kernel does to one element: the cheapest formula that is proved exact."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from cgen._backend.kernels.elementwise import AddTables, add_tables, is_identity, linear_add
from cgen._backend.kernels.requantization import product_bounds, scaled_bound, uniform_bounds
from cgen._base.dtypes import Array, integer_range
from cgen._lowering.layers.forms import Add, Multiply, Requantization

from ..saturation import Saturation
from ..thumb import LOAD, Thumb
from .epilogue import DspEpilogue, best_scaling

_TABLE_BYTES = 4 * 256


class Formula(Protocol):
    """Its registers begin with constant words, which stay loaded."""

    @property
    def registers(self) -> int: ...

    def load(self, asm: Thumb, registers: Sequence[str], constants: str) -> None: ...

    def emit(self, asm: Thumb, operands: Sequence[str], registers: Sequence[str]) -> None:
        """Leaves the result in the first operand."""


@dataclass(frozen=True)
class _Line:
    """`(a * first + b * second + offset) >> shift`"""

    clamp: Saturation
    shift: int
    registers = 3

    def load(self, asm: Thumb, registers: Sequence[str], constants: str) -> None:
        asm.load_words(registers, constants)

    def emit(self, asm: Thumb, operands: Sequence[str], registers: Sequence[str]) -> None:
        (a, b), (first, second, offset) = operands, registers
        asm(f"mla {a}, {a}, {first}, {offset}", f"mla {a}, {b}, {second}, {a}")
        if self.clamp.origin:
            asm(f"asr {a}, {a}, #{self.shift}")
            asm.add(a, a, -self.clamp.origin)
        self.clamp.emit(asm, a, 0 if self.clamp.origin else self.shift)


@dataclass(frozen=True)
class _TwoLines:
    """The sum of a `(x * factor + offset) >> shift` for each operand."""

    clamp: Saturation
    shift: int
    registers = 4

    def load(self, asm: Thumb, registers: Sequence[str], constants: str) -> None:
        asm.load_words(registers, constants)

    def emit(self, asm: Thumb, operands: Sequence[str], registers: Sequence[str]) -> None:
        for value, factor, offset in zip(operands, registers[::2], registers[1::2]):
            asm(f"mla {value}, {value}, {factor}, {offset}")
        a, b = operands
        asm(f"asr {a}, {a}, #{self.shift}", f"add {a}, {a}, {b}, asr #{self.shift}")
        self.clamp.emit(asm, a)


@dataclass(frozen=True)
class _Tables:
    """Looks up what each operand adds to the accumulator."""

    epilogue: DspEpilogue

    @property
    def registers(self) -> int:
        return self.epilogue.registers + 2

    def load(self, asm: Thumb, registers: Sequence[str], constants: str) -> None:
        asm.load_words(registers[: self.epilogue.words], constants)
        for index, table in enumerate(registers[-2:]):
            asm.add(table, constants, _TABLE_BYTES * index + _TABLE_BYTES // 2)

    def emit(self, asm: Thumb, operands: Sequence[str], registers: Sequence[str]) -> None:
        for value, table in zip(operands, registers[-2:]):
            asm(f"ldr {value}, [{table}, {value}, lsl #2]")
        asm(f"add {operands[0]}, {operands[0]}, {operands[1]}")
        self.epilogue.emit(asm, operands[0], registers)


@dataclass(frozen=True)
class _AddTerm:
    """An operand of a sum. Without an epilogue its factor is a power of two, within `left`."""

    zero_point: int
    left: int
    epilogue: DspEpilogue | None


@dataclass(frozen=True)
class _RescaledSum:
    """The definition, step by step. The words of three epilogues are too many to stay loaded."""

    terms: tuple[_AddTerm, ...]
    subtract: bool
    # A clamp alone, with what is to be added before it, where the sum's factor is 1.
    last: DspEpilogue | tuple[int, Saturation]
    # The constants, a pointer into them, and what the most demanding epilogue takes.
    registers = 8

    def load(self, asm: Thumb, registers: Sequence[str], constants: str) -> None:
        asm(f"mov {registers[0]}, {constants}")

    def emit(self, asm: Thumb, operands: Sequence[str], registers: Sequence[str]) -> None:
        constants, pointer, *spare = registers

        def finish(epilogue: DspEpilogue, value: str) -> None:
            asm.load_words(spare[: epilogue.words], pointer)
            epilogue.emit(asm, value, spare)

        if isinstance(self.last, DspEpilogue) or any(term.epilogue for term in self.terms):
            asm(f"mov {pointer}, {constants}")
        for value, term in zip(operands, self.terms):
            asm.add(value, value, -term.zero_point)
            if term.left:
                asm(f"lsl {value}, {value}, #{term.left}")
            if term.epilogue:
                finish(term.epilogue, value)
        a, b = operands
        asm(f"{'sub' if self.subtract else 'add'} {a}, {a}, {b}")
        if isinstance(self.last, DspEpilogue):
            finish(self.last, a)
        else:
            asm.add(a, a, self.last[0])
            self.last[1].emit(asm, a)


@dataclass(frozen=True)
class _Product:
    epilogue: DspEpilogue
    zero_points: tuple[int, int]

    @property
    def registers(self) -> int:
        return 1 + self.epilogue.registers

    def load(self, asm: Thumb, registers: Sequence[str], constants: str) -> None:
        asm.load_words(registers[: 1 + self.epilogue.words], constants)

    def emit(self, asm: Thumb, operands: Sequence[str], registers: Sequence[str]) -> None:
        for value, zero_point in zip(operands, self.zero_points):
            asm.add(value, value, -zero_point)
        a, b = operands
        asm(f"mla {a}, {a}, {b}, {registers[0]}")
        self.epilogue.emit(asm, a, registers[1:])


@dataclass(frozen=True)
class Entry:
    """The table's entry for the one operand."""

    size: int
    lowest: int
    registers = 1

    def load(self, asm: Thumb, registers: Sequence[str], constants: str) -> None:
        asm.add(registers[0], constants, -self.lowest * self.size)

    def emit(self, asm: Thumb, operands: Sequence[str], registers: Sequence[str]) -> None:
        load, scale = LOAD[f"int{8 * self.size}"], self.size.bit_length() - 1
        asm(f"{load} {operands[0]}, [{registers[0]}, {operands[0]}, lsl #{scale}]")


def plan_add(add: Add) -> tuple[Formula, Array] | None:
    output, tables = add.output, add_tables(add)
    if output.low > output.high:
        return None
    if tables is None:
        return _rescaled_sum(add)
    clamp = Saturation(add.result.dtype, output.low, output.high)
    if is_identity(output.rescale):
        first = tables.first + output.zero_point - clamp.origin
        if plan := _two_lines(replace(tables, first=first), clamp):
            return plan
    elif line := linear_add(add):
        return _Line(clamp, line.shift), np.array([line.first, line.second, line.offset])
    if scaling := best_scaling(output, tables.bounds, add.result.dtype):
        parts = [scaling.words[0], tables.first + scaling.adjustment, tables.second]
        return _Tables(scaling.epilogue), np.concatenate(parts)
    return None


def _rescaled_sum(add: Add) -> tuple[Formula, Array] | None:
    terms, constants, largest = [], [np.zeros(0, np.int64)], 0
    for image, zero_point, rescale in zip(
        (add.source, add.other), add.input_zero_points, add.input_rescales
    ):
        ends = (np.array(integer_range(image.dtype)) - zero_point) << add.left_shift
        bounds, shift = uniform_bounds(*ends), rescale.shift.item()
        largest += scaled_bound(rescale, int(abs(ends).max()))
        if not bounds.fit(32 - max(shift, 0)).all():
            return None
        if rescale.multiplier.item() == 1 << 30 and add.left_shift + shift > 0:
            terms.append(_AddTerm(zero_point, add.left_shift + shift - 1, None))
            continue
        unclamped = Requantization(rescale, 0, *integer_range("int32"))
        scaling = best_scaling(unclamped, bounds, "int32", fixed_shift=False)
        if scaling is None or scaling.adjustment.any():
            return None
        terms.append(_AddTerm(zero_point, add.left_shift, scaling.epilogue))
        constants.append(scaling.words[0])
    output, bounds = add.output, uniform_bounds(-largest, largest)
    if is_identity(output.rescale) and bounds.fit(31).all():
        clamp = Saturation(add.result.dtype, output.low, output.high)
        last = (output.zero_point - clamp.origin, clamp)
        return _RescaledSum(tuple(terms), add.subtract, last), np.concatenate(constants)
    scaling = best_scaling(output, bounds, add.result.dtype)
    if scaling is None or scaling.adjustment.any():
        return None
    formula = _RescaledSum(tuple(terms), add.subtract, scaling.epilogue)
    return formula, np.concatenate([*constants, scaling.words[0]])


def _two_lines(tables: AddTables, clamp: Saturation) -> tuple[Formula, Array] | None:
    """Each table as a rounded line, where there is one that gives all its entries."""
    shift = 30 - int(abs(np.stack([tables.first, tables.second])).max() + 1).bit_length()
    lines = [_line_through(table, shift) for table in (tables.first, tables.second) if shift > 0]
    if not lines or None in lines:
        return None
    return _TwoLines(clamp, shift), np.array(lines).ravel()


def _line_through(table: Array, shift: int) -> tuple[int, int] | None:
    """Bisects for the factor: where two entries conflict, their order tells which way to go."""
    x = np.arange(-128, 128)
    low, high = (int((table[-1] - table[0] + end) << shift) // 255 + end for end in (-1, 1))
    while low <= high:
        factor = (low + high) // 2
        floors = (table << shift) - x * factor
        if np.ptp(floors) < 1 << shift:
            return factor, int(floors.max())
        low, high = (factor + 1, high) if floors.argmax() > floors.argmin() else (low, factor - 1)
    return None


def plan_multiply(form: Multiply) -> tuple[Formula, Array] | None:
    if scaling := best_scaling(form.output, product_bounds(form), form.result.dtype):
        constants = np.concatenate([scaling.adjustment, scaling.words[0]])
        return _Product(scaling.epilogue, form.input_zero_points), constants
    return None
