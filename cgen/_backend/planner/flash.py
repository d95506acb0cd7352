"""Bounds the flash that a plan adds to an image, without a toolchain.

Constants are exact. Code is counted and priced, and each part of a library counts once. The prices
and the parts are measured for each core by `ci/flash_sizes.py`, with gcc at -O2.
"""

from __future__ import annotations

import json
import math
from collections import Counter
from collections.abc import Mapping, Set
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from cgen._backend.planner.code_counts import (
    frame_counts,
    layer_counts,
    routine_calls,
    routine_counts,
)
from cgen._backend.planner.plan import Plan
from cgen._base.cores.core import Core, all_targets
from cgen._lowering.layers.program import Assign, statements

# On the core that needs most.
_MACHINE_BYTES, _CASE_BYTES = 200, 56


@dataclass(frozen=True)
class FlashTable:
    # Bytes for each thing that `code_counts` counts.
    prices: Mapping[str, float]
    # Names, separated by commas -> the bytes that any of these library routines brings along.
    libraries: Mapping[str, int]

    def code_bytes(self, counts: Mapping[str, int]) -> int:
        return math.ceil(sum(self.prices[name] * count for name, count in counts.items()))

    def library_bytes(self, calls: Set[str]) -> int:
        parts = self.libraries.items()
        return sum(size for names, size in parts if not calls.isdisjoint(names.split(", ")))


@cache
def _table(path: Path) -> FlashTable:
    return FlashTable(**json.loads(path.read_text(encoding="utf-8")))


def flash_bytes(plan: Plan, target: Core) -> int:
    return plan.constant_bytes + code_bytes(plan, target)


def code_bytes(plan: Plan, target: Core) -> int:
    """With libraries. Code that is for no core in particular gets the most that any core needs."""
    counts, calls = plan_counts(plan), plan_calls(plan)
    cores = [target] if target.flash_table else all_targets()
    tables = (_table(core.flash_table) for core in cores if core.flash_table)
    most = max(table.code_bytes(counts) + table.library_bytes(calls) for table in tables)
    return most + _stepping_bytes(plan)


def _stepping_bytes(plan: Plan) -> int:
    """What the state machine takes beyond a plain `NAME_run`. Each layer of a chain has a case."""
    cases = sum(1 for _ in statements(plan.program.body))
    return (_MACHINE_BYTES + cases * _CASE_BYTES) * plan.runs_in_steps


def plan_counts(plan: Plan) -> Counter[str]:
    counts = frame_counts(plan)
    for routine in plan.routines:
        counts.update(routine_counts(routine))
    for segment in plan.segments.values():
        for member in segment.members:
            counts.update(layer_counts(member, segment))
    return counts


def plan_calls(plan: Plan) -> set[str]:
    calls = {name for routine in plan.routines for name in routine_calls(routine)}
    copies = [each for each in statements(plan.program.body) if isinstance(each, Assign)]
    calls.update("memcpy" if plan.fill_byte(each) is None else "memset" for each in copies)
    calls.update("memcpy" if len(pattern) > 1 else "memset" for pattern in plan.initial_patterns)
    # A chain clears its counters.
    if any(len(segment.members) > 1 for segment in plan.segments.values()):
        calls.add("memset")
    return calls
