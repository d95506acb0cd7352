"""Decides whether the outputs of compiled code equal the interpreter's."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from cgen._base.dtypes import Array, is_float
from cgen._lowering.tolerance import allowance


@dataclass(frozen=True)
class Difference:
    count: int
    size: int
    # The first element that differs.
    index: tuple[int, ...]
    actual: object
    expected: object

    def __str__(self) -> str:
        return (
            f"{self.count} of {self.size} elements differ; at {list(self.index)} the target gives "
            f"{self.actual}, the interpreter {self.expected}"
        )


def difference(actual: Array, expected: Array, steps: int = 0) -> Difference | None:
    """Integers may differ by `steps`."""
    assert actual.shape == expected.shape, "broadcasting would hide a difference"
    if actual.dtype == bool:
        # numpy takes any byte but 0 for True, and firmware may not.
        actual, expected = actual.view(np.uint8), expected.astype(np.uint8)
    if is_float(expected.dtype.name):
        with np.errstate(over="ignore"):
            wrong = ~np.isclose(actual, expected, 0, allowance(expected), equal_nan=True)
    elif steps:
        wrong = np.abs(actual.astype(np.int64) - expected) > steps
    else:
        wrong = actual != expected
    if not wrong.any():
        return None
    index = tuple(map(int, np.argwhere(wrong)[0]))
    return Difference(int(wrong.sum()), wrong.size, index, actual[index], expected[index])
