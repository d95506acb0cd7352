"""The sample that `NAME_self_test` runs on the device, and what the interpreter makes of it.

To stay small in flash, an input is a short pattern repeated, an exact output is a checksum, and an
output with a tolerance is a range for some of its elements. The ranges are over bits, so the test
uses no floating point.
"""

from __future__ import annotations

import itertools
import math
import zlib
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cgen._base import limits
from cgen._base.dtypes import Array, integer_range, is_float
from cgen._base.errors import Error
from cgen._ir.interpreter import run_model
from cgen._ir.relay.module import IRModule
from cgen._ir.relay.signature import Port, signature_of
from cgen._ir.samples import random_samples
from cgen._lowering.tolerance import allowance, allowed_steps

# A prime, so that the pattern does not keep step with rows or channels.
_PATTERN_ELEMENTS = 127
_MOST_RANGES = 128
_RUNS_WITH_STATE = 3
# Loud noise can saturate a classifier, whose output then hides a fault; so softer ones compete.
_LOUDNESSES = (1, 1 / 4, 1 / 16)


class Checksum(NamedTuple):
    value: int


class Ranges(NamedTuple):
    """The key of element `i * stride % elements` lies in `lows[i]` to `lows[i] + spans[i]`."""

    bits: int
    stride: int
    lows: list[int]
    spans: list[int]
    # The bits of infinity; None for integers, which are their own keys.
    infinity: int | None


class SelfTest(NamedTuple):
    patterns: list[bytes]
    runs: int
    # One for each output, after the last run.
    checks: list[Checksum | Ranges]

    @property
    def table_bytes(self) -> int:
        ranges = [check for check in self.checks if isinstance(check, Ranges)]
        return sum(map(len, self.patterns)) + sum(len(r.lows) * r.bits // 4 for r in ranges)


def make_self_test(module: IRModule) -> SelfTest:
    signature = signature_of(module["main"])
    runs = _RUNS_WITH_STATE if signature.initial_state else 1
    noise = random_samples(signature.inputs).inputs[0]
    trials = []
    for loudness in _LOUDNESSES:
        sample = [_repeating(*pair, loudness) for pair in zip(signature.inputs, noise)]
        try:
            trials.append(
                (sample, run_model(module, [sample] * runs, limits.INTERPRETER_SECONDS)[-1])
            )
        except Error as error:
            raise error.at("the random sample of --self-test") from None
    sample, outputs = max(trials, key=lambda trial: _variety(trial[1]))
    steps = allowed_steps(module, signature.outputs)
    return SelfTest(
        [_stored(array.ravel()[:_PATTERN_ELEMENTS]) for array in sample],
        runs,
        [_check(array.ravel(), leeway) for array, leeway in zip(outputs, steps)],
    )


def checksum(blocks: Sequence[bytes]) -> int:
    return zlib.adler32(b"".join(blocks))


def _repeating(port: Port, noise: Array, loudness: float) -> Array:
    pattern = noise.ravel()[:_PATTERN_ELEMENTS]
    if port.scale or is_float(port.dtype):
        pattern = (pattern.astype(np.float64) - port.zero_point) * loudness + port.zero_point
    return np.resize(pattern.astype(port.dtype), port.shape)


def _variety(outputs: Sequence[Array]) -> int:
    return sum(len(np.unique(array[np.isfinite(array)])) for array in outputs)


def _stored(array: Array) -> bytes:
    return array.astype(array.dtype.newbyteorder("<")).tobytes()


def _check(expected: Array, steps: int) -> Checksum | Ranges:
    dtype, size, bits = expected.dtype, expected.size, 8 * expected.itemsize
    if not size or not (steps or is_float(dtype.name)):
        return Checksum(checksum([_stored(expected)]))
    count = min(size, _MOST_RANGES)
    # Coprime to the size, the stride meets every channel in turn.
    stride = next(each for each in itertools.count(size // count) if math.gcd(each, size) == 1)
    chosen = np.arange(count) * stride % size
    if is_float(dtype.name):
        lows, highs = (_keys(bound[chosen]) for bound in _float_bounds(expected))
        infinity = int(np.array(np.inf, dtype).view(f"u{dtype.itemsize}"))
    else:
        lowest, highest = integer_range(dtype.name)
        lows = [max(int(value) - steps, lowest) for value in expected[chosen]]
        highs = [min(int(value) + steps, highest) for value in expected[chosen]]
        infinity = None
    spans = [high - low for low, high in zip(lows, highs)]
    return Ranges(bits, stride, [low % (1 << bits) for low in lows], spans, infinity)


def _float_bounds(expected: Array) -> list[Array]:
    finite, largest = np.isfinite(expected), np.finfo(expected.dtype).max
    centre, margin = np.where(finite, expected, 0).astype(np.float64), allowance(expected)
    bounds = [np.clip(centre + side * margin, -largest, largest) for side in (-1, 1)]
    return [np.where(finite, bound, expected).astype(expected.dtype) for bound in bounds]


def _keys(values: Array) -> list[int]:
    """Unsigned numbers in the order of the floats. Every NaN is 0."""
    bits = values.view(f"u{values.itemsize}")
    ordered = np.where(np.signbit(values), ~bits, bits | 1 << 8 * values.itemsize - 1)
    return [int(key) for key in np.where(np.isnan(values), 0, ordered)]
