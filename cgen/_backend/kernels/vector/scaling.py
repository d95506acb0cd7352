"""Turns a rescale into a few operations on 32-bit lanes that give the same bits.

Vector units have TFLite's rounding multiply and a rounding shift as instructions, so its "double"
rounding needs no proof. Roundings that happen once take a plain high product, whose lost bits lie
below the half that the rounding shift adds.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import Literal

import numpy as np

from cgen._backend.kernels.elementwise import is_identity
from cgen._backend.kernels.requantization import (
    Bounds,
    linear_scaling,
    scaled_bound,
    uniform_bounds,
    used_multiplier,
)
from cgen._base.dtypes import Array, integer_range
from cgen._lowering.layers.forms import Requantization, Rescale

STORED_TYPES = ("int8", "int16")

# Up to here, a reciprocal of 31 bits divides every sum of 16-bit values exactly.
_MAX_DIVISOR = 4096
_MAX_BYTE_ZERO_POINT = (1 << 15) - (1 << 8)


class LaneOp(Enum):
    """What a step makes of a lane `x` and its operand `c`."""

    ADD = auto()
    MULTIPLY = auto()
    SHIFT_LEFT = auto()
    SHIFT_RIGHT = auto()
    ROUND_RIGHT = auto()  # x / 2^c, halves up
    HIGH = auto()  # (x * c) >> 32
    ROUND_HIGH = auto()  # x * c / 2^31, halves up
    ADD_IF_NEGATIVE = auto()  # x + c if x < 0. An operand for each channel is 0 or -1.


_NEEDLESS_WITH_ZERO = frozenset(LaneOp) - {
    LaneOp.MULTIPLY,
    LaneOp.HIGH,
    LaneOp.ROUND_HIGH,
}


@dataclass(frozen=True)
class LaneStep:
    operation: LaneOp
    # None if each channel has its own, which is then the next vector among the constants.
    operand: int | None


@dataclass(frozen=True)
class VectorEpilogue:
    """From a sum to a stored value: the steps, then the zero point, then the clamp."""

    steps: tuple[LaneStep, ...]
    dtype: str
    zero_point: int
    low: int
    high: int

    def after(self, operation: LaneOp, operand: int | None) -> VectorEpilogue:
        first = (
            (LaneStep(operation, None),) if operand is None else steps_of([(operation, operand)])
        )
        return replace(self, steps=first + self.steps)


@dataclass(frozen=True, eq=False)
class VectorScaling:
    epilogue: VectorEpilogue
    # The operands of the steps that have one for each channel.
    columns: tuple[tuple[LaneOp, Array], ...]


Recipe = list[tuple[LaneOp, Array | int]]
# When the multiplier should take over the shifts of channels.
Products = Literal["never", "if shorter", "always"]


def steps_of(recipe: Recipe) -> tuple[LaneStep, ...]:
    steps = (LaneStep(operation, _common(operands)) for operation, operands in recipe)
    return tuple(s for s in steps if s.operand != 0 or s.operation not in _NEEDLESS_WITH_ZERO)


def _common(operands: Array | int) -> int | None:
    least = int(np.min(operands))
    return least if least == np.max(operands) else None


def rescale_recipe(rescale: Rescale, bounds: Bounds, *, rectified: bool = False) -> Recipe | None:
    """If `rectified`, results below 0 need only stay at or below 0."""
    multiplier, shift = np.broadcast_arrays(used_multiplier(rescale), rescale.shift)
    if (multiplier < 0).any() or (abs(shift) > 31).any() or not bounds.fit(32).all():
        return None
    if is_identity(rescale) and bounds.fit(31).all():
        return []
    # Any shift suits a multiplier of 0, so it gets one that needs no step of its own.
    shift = np.where(multiplier == 0, shift[multiplier != 0].min(initial=-2), shift)
    if rescale.rounding == "double":
        return [
            (LaneOp.SHIFT_LEFT, np.maximum(shift, 0)),
            (LaneOp.ROUND_HIGH, multiplier),
            (LaneOp.ADD_IF_NEGATIVE, 0 if rectified else np.where(shift < 0, -1, 0)),
            (LaneOp.ROUND_RIGHT, np.maximum(-shift, 0)),
        ]
    if rescale.rounding == "tonearest" and not rectified and _may_tie(multiplier, shift, bounds):
        return None
    left = np.maximum(shift + 2, 0)
    if left.max() > 31 or not bounds.fit(32 - left).all():
        return None
    return [
        (LaneOp.SHIFT_LEFT, left),
        (LaneOp.HIGH, multiplier),
        (LaneOp.ROUND_RIGHT, left - shift - 1),
    ]


def _may_tie(multiplier: Array, shift: Array, bounds: Bounds) -> bool:
    """A product lies halfway only if its factors together have exactly so many trailing zeros."""
    least_tie = (np.int64(1) << (30 - np.minimum(shift, 30))) // (multiplier & -multiplier).clip(1)
    return bool(((multiplier != 0) & (least_tie > 0) & (least_tie <= -bounds.low)).any())


def _shift_as_product(recipe: Recipe, output: Requantization, *, always: bool) -> Recipe:
    """Shifts each channel by multiplying, if that spares the step for halves below 0, or `always`.

    A factor that is 1 too large moves halves away from zero. It changes no other result of up to
    `2^31 / 4^shift`, and keeps the order of larger ones, which are all clamped.
    """
    if len(recipe) < 2 or recipe[-2][0] is not LaneOp.ADD_IF_NEGATIVE:
        return recipe
    is_signed, shift = bool(np.any(recipe[-2][1])), np.asarray(recipe[-1][1], np.int64)
    largest = max(abs(end - output.zero_point) for end in (output.low, output.high)) + 1
    is_exact = largest << (2 * int(shift.max()) * is_signed) < 1 << 30
    if _common(shift) is not None or not is_exact or not (is_signed or always):
        return recipe
    factor = np.minimum((np.int64(1) << (31 - shift)) + is_signed, (1 << 31) - 1)
    return [*recipe[:-2], (LaneOp.ROUND_HIGH, factor)]


def scaling(
    output: Requantization, bounds: Bounds, dtype: str, products: Products = "never"
) -> VectorScaling | None:
    if dtype not in (*STORED_TYPES, "int32") or not bounds.fit(32).all():
        return None
    zero_point = output.zero_point
    recipe = rescale_recipe(output.rescale, bounds, rectified=output.low >= zero_point)
    if recipe is None or not _may_saturate(output, bounds, dtype):
        line = linear_scaling(output, bounds)
        if line is None:
            return None
        zero_point = 0
        recipe = [
            (LaneOp.ADD, line.adjustment),
            (LaneOp.HIGH, line.multiplier),
            (LaneOp.ADD, line.offset),
            (LaneOp.SHIFT_RIGHT, line.shift),
        ]
    elif products != "never":
        recipe = _shift_as_product(recipe, output, always=products == "always")
    columns = tuple((op, np.asarray(values)) for op, values in recipe if _common(values) is None)
    return VectorScaling(
        VectorEpilogue(steps_of(recipe), dtype, zero_point, output.low, output.high), columns
    )


def _may_saturate(output: Requantization, bounds: Bounds, dtype: str) -> bool:
    """An epilogue adds the zero point with saturation, to a byte's value in 16-bit lanes.

    That is right if the clamp hides it, and if the true sum does not wrap.
    """
    distance, rescale = abs(output.zero_point), output.rescale
    if dtype == "int8" and distance > _MAX_BYTE_ZERO_POINT:
        return False
    largest = scaled_bound(rescale, np.maximum(-bounds.low, bounds.high))
    return distance == 0 or largest + distance < 1 << 31


def division_steps(divisor: int, division: str, dtype: str) -> tuple[LaneStep, ...] | None:
    """Divides a sum of so many values of a type.

    The reciprocal is a little too large, which moves exact quotients and halves away from zero.
    """
    if not 0 < divisor <= _MAX_DIVISOR:
        return None
    bits = (divisor - 1).bit_length()
    multiplier = (1 << (30 + bits)) // divisor + 1
    if division == "nearest":
        low, high = integer_range(dtype)
        rescale = Rescale(np.array([multiplier]), np.array([1 - bits]), "upward")
        recipe = rescale_recipe(rescale, uniform_bounds(low * divisor, high * divisor))
        return None if recipe is None else steps_of(recipe)
    return steps_of(
        [
            (LaneOp.SHIFT_LEFT, max(2 - bits, 0)),
            (LaneOp.HIGH, multiplier),
            (LaneOp.SHIFT_RIGHT, max(bits - 2, 0)),
            (LaneOp.ADD_IF_NEGATIVE, 1),
        ]
    )


def all_stored(dtypes: Iterable[str]) -> bool:
    return all(dtype in STORED_TYPES for dtype in dtypes)
