"""From an accumulator to a stored value: the cheapest scaling that is proved exact, and a clamp.

An `DspEpilogue` is the code, and holds only what is fixed in instructions. A `DspScaling` adds the
words that the code loads for each channel.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from enum import Enum

import numpy as np

from cgen._backend.kernels.requantization import (
    Bounds,
    exact_scaling,
    linear_scaling,
    signed_scaling,
)
from cgen._base.dtypes import Array, integer_range
from cgen._lowering.layers.forms import Requantization, Rescale

from ..saturation import Saturation
from ..thumb import Thumb

RESULT_TYPES = ("int8", "uint8", "int16")

# A raised accumulator holds its sum shifted left by this much.
RAISE = 8
# The most that a fixed shift may be. Layers that make do with the first can share their code. The
# second leaves room to raise an 8-bit result's offset.
_FIXED_SHIFTS = (4, 13)


class Method(Enum):
    """Each names the words that it loads for a channel, and counts the temporaries it needs."""

    FIXED_SHIFT = (("multiplier", "offset"), 0)
    LINEAR = (("multiplier", "offset", "shift"), 0)
    SIGNED = (("multiplier", "offset", "shift"), 1)
    EXACT = (("left", "multiplier", "nudge", "shift"), 2)

    def __init__(self, words: tuple[str, ...], temporaries: int) -> None:
        self.words, self.temporaries = words, temporaries


@dataclass(frozen=True)
class DspEpilogue:
    method: Method
    clamp: Saturation
    shift: int = 0  # of FIXED_SHIFT
    # Saves a word for an instruction: the shift is the low byte of the offset's word.
    terse: bool = False
    # Of EXACT, whose words have no room for them.
    zero_point: int = 0
    rounding: str = ""

    @property
    def words(self) -> int:
        return len(self.method.words) - self.terse

    @property
    def temporaries(self) -> int:
        return self.method.temporaries

    @property
    def registers(self) -> int:
        return self.words + self.temporaries

    def emit(self, asm: Thumb, value: str, registers: Sequence[str], raised: bool = False) -> None:
        """Finishes `value` in place. `registers` are the channel's words, then the temporaries."""
        if self.method is Method.FIXED_SHIFT:
            asm(f"smmla {value}, {value}, {registers[0]}, {registers[1]}")
            self.clamp.emit(asm, value, self.shift + RAISE * raised)
            return
        # The signed method doubles its value.
        shift = RAISE * raised - (self.method is Method.SIGNED)
        if shift:
            asm(f"{'asr' if shift > 0 else 'lsl'} {value}, {value}, #{abs(shift)}")
        if self.method is Method.EXACT:
            self._exact(asm, value, registers)
        else:
            self._line(asm, value, registers)
        self.clamp.emit(asm, value)

    def _line(self, asm: Thumb, value: str, registers: Sequence[str]) -> None:
        multiplier, offset, shift = registers[0], registers[1], registers[self.words - 1]
        if self.method is Method.SIGNED:
            addend = registers[self.words]
            if self.terse:
                asm(f"asr {addend}, {value}, #31", f"add {addend}, {addend}, {offset}, asr #8")
            else:
                asm(f"add {addend}, {offset}, {value}, asr #31")
            asm(f"smmlar {value}, {value}, {multiplier}, {addend}")
        elif self.terse:
            asm(f"smmul {value}, {value}, {multiplier}", f"add {value}, {value}, {offset}, asr #8")
        else:
            asm(f"smmla {value}, {value}, {multiplier}, {offset}")
        asm(f"asr {value}, {value}, {shift}")

    def _exact(self, asm: Thumb, value: str, registers: Sequence[str]) -> None:
        left, multiplier, nudge, shift, low, high = registers[:6]
        asm(f"lsl {value}, {value}, {left}", f"asr {high}, {value}, #31")
        if self.rounding == "double":
            asm(f"eor {low}, {nudge}, {high}", f"sub {low}, {low}, {high}")
            asm(f"asr {high}, {low}, #31")
        elif self.rounding == "tonearest":
            asm(f"mov {low}, {high}")
        ties_go_up = self.rounding not in ("double", "tonearest")
        asm(f"{'smull' if ties_go_up else 'smlal'} {low}, {high}, {value}, {multiplier}")
        # A shift by 0 keeps the carry, so the last bit shifted out may come from the low word.
        asm(f"lsls {low}, {low}, #1", f"asrs {high}, {high}, {shift}", f"adc {value}, {high}, #0")
        asm.add(value, value, self.zero_point)


@dataclass(frozen=True, eq=False)
class DspScaling:
    epilogue: DspEpilogue
    words: Array  # [channels, epilogue.words]
    # To be added to each channel's bias.
    adjustment: Array
    # Whether each channel's accumulator may be raised.
    raisable: Array

    def tersely(self) -> DspScaling:
        """With fewer words for each channel, if the offsets leave room."""
        if self.epilogue.method not in (Method.LINEAR, Method.SIGNED):
            return self
        multiplier, offset, shift = self.words.T
        if (abs(offset) >= 1 << 23).any():
            return self
        words = np.stack([multiplier, offset << 8 | shift], axis=1)
        return replace(self, epilogue=replace(self.epilogue, terse=True), words=words)

    def words_when(self, raised: Array) -> Array:
        """The words, given which channels are raised."""
        if self.epilogue.method is not Method.FIXED_SHIFT:
            return self.words
        return np.stack([self.words[:, 0], self.words[:, 1] << (RAISE * raised)], axis=1)


def scalings(
    output: Requantization, bounds: Bounds, dtype: str, *, fixed_shift: bool = True
) -> Iterator[DspScaling]:
    """The scalings that are exact within the bounds, fastest first.

    Without `fixed_shift` the code does not depend on the scales, so more layers share it.
    """
    if dtype not in RESULT_TYPES and (output.low, output.high) != integer_range("int32"):
        return
    if output.low > output.high:
        return
    epilogue = DspEpilogue(Method.LINEAR, Saturation(dtype, output.low, output.high))
    origin = epilogue.clamp.origin
    output = Requantization(
        output.rescale, output.zero_point - origin, output.low - origin, output.high - origin
    )
    lines = (
        linear_scaling(output, bounds, common_shift=True, max_shift=most) for most in _FIXED_SHIFTS
    )
    if fixed_shift and (line := next(filter(None, lines), None)):
        fits = _raisable(bounds.moved(line.adjustment), line.multiplier)
        yield DspScaling(
            replace(epilogue, method=Method.FIXED_SHIFT, shift=int(line.shift[0])),
            np.stack([line.multiplier, line.offset], axis=1),
            line.adjustment,
            fits & (abs(line.offset) < 1 << (30 - RAISE)),
        )
    if line := linear_scaling(output, bounds):
        words = np.stack([line.multiplier, line.offset, line.shift], axis=1)
        fits = _raisable(bounds.moved(line.adjustment), line.multiplier)
        yield DspScaling(epilogue, words, line.adjustment, fits)
    elif signed := signed_scaling(output, bounds):
        words = np.stack([signed.multiplier, signed.offset, signed.shift], axis=1)
        fits = _raisable(bounds, signed.multiplier)
        yield DspScaling(replace(epilogue, method=Method.SIGNED), words, 0 * signed.shift, fits)
    elif exact := exact_scaling(output.rescale, bounds):
        nudge = (exact.offset - exact.negative_offset) >> 1
        words = np.stack([exact.left, exact.multiplier, nudge, exact.shift], axis=1)
        epilogue = replace(epilogue, method=Method.EXACT, zero_point=output.zero_point)
        epilogue = replace(epilogue, rounding=output.rescale.rounding)
        yield DspScaling(epilogue, words, 0 * nudge, _raisable(bounds, exact.multiplier))


def best_scaling(
    output: Requantization, bounds: Bounds, dtype: str, *, fixed_shift: bool = True
) -> DspScaling | None:
    return next(scalings(output, bounds, dtype, fixed_shift=fixed_shift), None)


def shared_scaling(output: Requantization, bounds: Bounds, dtype: str) -> DspScaling | None:
    """One row of words for all channels, if they have the same factor."""
    rescale = output.rescale
    if np.ptp(rescale.multiplier) or np.ptp(rescale.shift):
        return None
    first = Rescale(rescale.multiplier.ravel()[:1], rescale.shift.ravel()[:1], rescale.rounding)
    scaling = best_scaling(
        replace(output, rescale=first), bounds.merged(), dtype, fixed_shift=False
    )
    if scaling is None:
        return None
    return replace(scaling, raisable=bounds.moved(scaling.adjustment).fit(32 - RAISE))


def _raisable(bounds: Bounds, multiplier: Array) -> Array:
    return np.asarray(bounds.fit(32 - RAISE) | (multiplier == 0))
