"""Integer arithmetic: simplification, bounds, proofs and systems of inequalities."""

from cgen._ir.loops.analyzer import Analyzer, ConstIntBound
from cgen._ir.loops.inequalities import (
    IntConstraints,
    IntConstraintsTransform,
    solve_linear_inequalities,
)
from cgen.arith import _ffi_api

__all__ = [
    "Analyzer",
    "ConstIntBound",
    "IntConstraints",
    "IntConstraintsTransform",
    "_ffi_api",
    "solve_linear_inequalities",
]
