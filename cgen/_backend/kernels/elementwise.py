"""Tables and proofs that make the addition of two int8 operands cheap.

An operand has only 256 values, so its rescaling is a table. A pair has only 65,536, so a cheaper
formula for the whole layer can be proved by trying them all.
"""

from __future__ import annotations

from dataclasses import dataclass
from itertools import product

import numpy as np

from cgen._backend.kernels.requantization import Bounds, exact_scaling, uniform_bounds
from cgen._base.dtypes import Array
from cgen._lowering.layers.forms import Add, Rescale

# How far the factors of a `LinearAdd` may be from the nearest integers, closest first.
_NUDGES = sorted(product(range(-3, 4), repeat=2), key=lambda pair: abs(pair[0]) + abs(pair[1]))
# So few pairs lie close to a step that these many decide nearly every candidate.
_CLOSEST_PAIRS = 128


@dataclass(frozen=True, eq=False)
class AddTables:
    """The sum to requantize is `first[a + 128] + second[b + 128]`, also for a subtraction."""

    first: Array
    second: Array

    @property
    def bounds(self) -> Bounds:
        low = int(self.first.min() + self.second.min())
        return uniform_bounds(low, int(self.first.max() + self.second.max()))


def add_tables(add: Add) -> AddTables | None:
    """None unless both operands are int8 and nothing overflows 32 bits."""
    if (add.source.dtype, add.other.dtype) != ("int8", "int8"):
        return None
    terms = []
    for zero_point, rescale in zip(add.input_zero_points, add.input_rescales):
        shifted = (_int8_values() - zero_point) << add.left_shift
        exact = exact_scaling(rescale, uniform_bounds(int(shifted[0]), int(shifted[-1])))
        if exact is None:
            return None
        terms.append(exact(shifted))
    tables = AddTables(terms[0], -terms[1] if add.subtract else terms[1])
    return tables if tables.bounds.fit(32).all() else None


def is_identity(rescale: Rescale) -> bool:
    """Whether the factor is exactly 1, as it is for the sum in Relay's `qnn.add`."""
    return bool(((rescale.multiplier == 1 << 30) & (rescale.shift == 1)).all())


@dataclass(frozen=True)
class LinearAdd:
    """The result is `(a * first + b * second + offset) >> shift`, clamped.

    `a` and `b` are the stored values; all zero points are in the offset. The sum fits 32 bits.
    """

    first: int
    second: int
    offset: int
    shift: int


def linear_add(add: Add) -> LinearAdd | None:
    """One rounding in place of three, if that gives the same result for every pair of values."""
    tables = add_tables(add)
    exact = exact_scaling(add.output.rescale, tables.bounds) if tables else None
    if tables is None or exact is None:
        return None
    output = add.output
    unclamped = exact(np.add.outer(tables.first, tables.second).ravel()) + output.zero_point
    results = np.clip(unclamped, output.low, output.high)
    shift = 31 - (int(abs(unclamped).max()) + 2).bit_length()
    if shift < 1:
        return None
    scale = 2.0 ** (add.left_shift + shift) * _factor(output.rescale)
    first, second = (round(scale * _factor(rescale)) for rescale in add.input_rescales)
    second = -second if add.subtract else second

    # Each pair of values bounds the offset from below and from above, unless it is clamped.
    a, b = np.repeat(_int8_values(), 256), np.tile(_int8_values(), 256)
    gaps = (results << shift) - a * first - b * second
    floors = _Limits(gaps, a, b).at(results > output.low)
    ceilings = _Limits(-gaps - (1 << shift) + 1, -a, -b).at(results < output.high)
    if len(floors.gaps) == 0 or len(ceilings.gaps) == 0:
        return None
    tight_floors, tight_ceilings = floors.tightest(), ceilings.tightest()
    for nudge in _NUDGES:
        if tight_floors(*nudge) <= -tight_ceilings(*nudge) and floors(*nudge) <= -ceilings(*nudge):
            line = LinearAdd(first + nudge[0], second + nudge[1], floors(*nudge), shift)
            sums = a * line.first + b * line.second + line.offset
            return line if abs(sums).max() < 1 << 31 else None
    return None


@dataclass(frozen=True, eq=False)
class _Limits:
    """Lower bounds on a number, which move as the two factors are nudged."""

    gaps: Array
    a: Array
    b: Array

    def at(self, index: Array) -> _Limits:
        return _Limits(self.gaps[index], self.a[index], self.b[index])

    def tightest(self) -> _Limits:
        count = min(_CLOSEST_PAIRS, len(self.gaps))
        return self.at(np.argpartition(self.gaps, -count)[-count:])

    def __call__(self, first_nudge: int, second_nudge: int) -> int:
        return int((self.gaps - self.a * first_nudge - self.b * second_nudge).max())


def _int8_values() -> Array:
    return np.arange(-128, 128, dtype=np.int64)


def _factor(rescale: Rescale) -> float:
    return float(rescale.multiplier.item() * 2.0 ** (rescale.shift.item() - 31))
