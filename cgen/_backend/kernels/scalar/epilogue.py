"""From a 32-bit sum to a stored element: the cheapest scaling that is proved exact, then the clamp.

The words of a channel are made here and read here. They include the zero point, and the amount that
the instruction set's clamp wants subtracted.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from cgen._backend.kernels.assembly.pointers import Location
from cgen._backend.kernels.packing import words
from cgen._backend.kernels.requantization import (
    Bounds,
    exact_scaling,
    linear_scaling,
    signed_scaling,
)
from cgen._backend.kernels.scalar.machine import STORES, ScalarMachine
from cgen._backend.kernels.scalar.values import Place, Register, Shifted
from cgen._base.dtypes import Array, integer_range
from cgen._lowering.layers.forms import Requantization

Method = Literal["linear", "signed", "exact"]

# A high word is smaller than this too, so their sum cannot overflow.
_OFFSET_LIMIT = 1 << 30
_WORD_RANGE = integer_range("int32")


@dataclass(frozen=True)
class ScalarEpilogue:
    """All that a routine knows of a requantization."""

    method: Method
    low: int
    high: int
    # Every sum fits the instruction set's `short_bits`.
    is_short: bool = False
    # The lower half of every multiplier is 0, as under the "wide" rounding.
    has_half_multipliers: bool = False
    result_bytes: int = 1

    @property
    def words(self) -> int:
        return 8 if self.method == "exact" else 3

    @property
    def registers(self) -> int:
        """The most that `emit` takes on any instruction set, with that of the value."""
        return 3 if self.is_short else 4

    def held(
        self, machine: ScalarMachine, constants: Sequence[Place], others: int = 0
    ) -> list[Place]:
        """The constants for several values: as many in registers as leave room for `others`."""
        if self.method == "exact":
            return list(constants)
        multiplier, *rest = constants
        return [multiplier, *(machine.held(each, self.registers + others) for each in rest)]

    def emit(self, machine: ScalarMachine, value: Register, constants: Sequence[Place]) -> None:
        """Requantizes in place a value that includes the bias."""
        if self.method == "exact":
            _scale_exactly(machine, value, constants)
        else:
            multiplier, offset, shift = constants
            left = 2 if self.method == "signed" else 0
            if self.is_short:
                machine.multiply_short(value, multiplier, left)
            else:
                if left:
                    machine.compute("left", value, value, left)
                halves = self.has_half_multipliers
                (machine.multiply_high_half if halves else machine.multiply_high)(value, multiplier)
            if self.method == "signed":
                _lower_if_negative(machine, value)
            machine.add(value, value, offset)
            machine.compute("right", value, value, shift)
        if (self.low, self.high) != _WORD_RANGE:
            machine.clamp(value, self.low, self.high)

    def store(self, machine: ScalarMachine, value: Register, place: Location) -> None:
        machine.store(value, place, STORES[self.result_bytes])


def _lower_if_negative(machine: ScalarMachine, value: Register) -> None:
    """Halves go away from zero. The value has one bit more than the first rounding keeps."""
    with machine.scope():
        sign = machine.take()
        machine.move(sign, Shifted(value, -31))
        machine.add(value, value, machine.shifted(sign, 1))


def _scale_exactly(machine: ScalarMachine, value: Register, constants: Sequence[Place]) -> None:
    left, multiplier, low, low_change, high, high_change, shift, zero_point = constants
    with machine.scope():
        original = machine.take()
        machine.compute("left", value, value, left)
        machine.move(original, value)
        kept = machine.set_aside(original, needed=3)
        machine.multiply_high(value, multiplier)
        offset = machine.take()

        def choose_by_sign(word: Place, change: Place) -> None:
            machine.compute("right", offset, kept, 31)
            machine.compute("and", offset, offset, change)
            machine.add(offset, offset, word)

        choose_by_sign(high, high_change)
        machine.add(value, value, offset)
        choose_by_sign(low, low_change)
        product = machine.in_register(kept)
        machine.compute("multiply", product, product, multiplier)
        machine.add_carry(value, product, offset)
    machine.compute("right", value, value, shift)
    machine.add(value, value, zero_point)


@dataclass(frozen=True, eq=False)
class ScalarScaling:
    epilogue: ScalarEpilogue
    # To be added to each channel's bias.
    adjustment: Array
    words: Array  # [channels, epilogue.words]


def plan_scaling(
    isa: type[ScalarMachine], output: Requantization, bounds: Bounds, result_bytes: int = 1
) -> ScalarScaling | None:
    """None if a left shift may overflow, or if `clamp` cannot serve a result of several bytes."""
    is_clamped = (output.low, output.high) != _WORD_RANGE
    if is_clamped and result_bytes > 1 and not 1 << 8 <= output.high - output.low < 1 << 16:
        return None
    origin = isa.clamp_origin(output.low, output.high) if is_clamped else 0
    unadjusted = np.zeros_like(bounds.low)

    def scaling(method: Method, adjustment: Array, *fields: Array) -> ScalarScaling:
        is_short = method != "exact" and _are_short(isa, bounds.moved(adjustment), fields[0])
        halves = result_bytes > 1 and method != "exact" and not (fields[0] & 0xFFFF).any()
        is_short = is_short and not halves
        if is_short:
            multiplier, shift = isa.short_scaling(fields[0], fields[2])
            fields = (multiplier, fields[1], shift)
        epilogue = ScalarEpilogue(method, output.low, output.high, is_short, halves, result_bytes)
        return ScalarScaling(epilogue, adjustment, words(np.stack(fields, axis=1)))

    if line := linear_scaling(output, bounds):
        offset = line.offset - (origin << line.shift)
        if (abs(offset) < _OFFSET_LIMIT).all():
            return scaling("linear", line.adjustment, line.multiplier, offset, line.shift)
    if signed := signed_scaling(output, bounds):
        # With four times the sum, a truncated high word serves where a rounded one would.
        offset = 2 * (signed.offset - (origin << signed.shift)) + 1
        if ((abs(offset) < _OFFSET_LIMIT) & (bounds.fit(30) | (signed.multiplier == 0))).all():
            return scaling("signed", unadjusted, signed.multiplier, offset, signed.shift + 1)
    if exact := exact_scaling(output.rescale, bounds):
        low = (exact.offset, exact.negative_offset - exact.offset)
        high = (exact.offset >> 32, (exact.negative_offset >> 32) - (exact.offset >> 32))
        zero_point = unadjusted + output.zero_point - origin
        fields = (exact.left, exact.multiplier, *low, *high, exact.shift, zero_point)
        return scaling("exact", unadjusted, *fields)
    return None


def _are_short(isa: type[ScalarMachine], sums: Bounds, multiplier: Array) -> bool:
    return isa.short_bits > 0 and bool((sums.fit(isa.short_bits) | (multiplier == 0)).all())
