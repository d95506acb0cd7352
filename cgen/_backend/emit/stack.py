"""An upper bound of the stack that a run takes on a 32-bit core, at -O2 or -Os.

An assembly routine states its frame. That of a C function is the compiler's choice, so it gets an
allowance; the tests hold every run that they measure against the sum.
"""

from __future__ import annotations

import re

from cgen._backend.emit.pointers import MOST_PORT_VARIABLES
from cgen._backend.emit.routines import float_types
from cgen._backend.kernels.generic import LoopsKernel
from cgen._backend.kernels.kernel import Routine
from cgen._backend.planner.binding import Binding
from cgen._backend.planner.plan import PlacedSegment, Plan
from cgen._base.numbers import round_up
from cgen._ir.loops.c import syntax

# RV32 has the most registers to save, 13, and the strictest alignment of a frame.
_SAVED_BYTES = 64
_FRAME_ALIGNMENT = 16
# Beyond a C routine's own estimate.
_SPILL_BYTES = 64
# `memcpy`, and the compiler's helpers for division and 64-bit integers.
_HELPER_BYTES = 48
# By the widest floating-point type. These are newlib's and picolibc's, with soft float.
_SOFT_FLOAT_BYTES = {"float": 64, "double": 128}
_MATH_BYTES = {"float": 224, "double": 384}
# Reducing a huge angle takes arrays.
_TRIGONOMETRY_BYTES = {"float": 768, "double": 1024}
_TRIGONOMETRY = re.compile(r"(sin|cos|tan)f?")


def stack_bound(plan: Plan) -> int:
    # With the caller's own buffers, `run` lists them and calls `run_io`, and layers take them.
    ports = 4 * min(len(plan.port_offsets), MOST_PORT_VARIABLES)
    outer = _SAVED_BYTES + (2 * _FRAME_ALIGNMENT + 3 * ports if ports else 0)
    # `run` then calls `step`, which may call a function that takes the buffers.
    outer += 2 * _SAVED_BYTES * plan.runs_in_steps
    deepest = max(map(_segment_bytes, plan.segments.values()), default=_HELPER_BYTES)
    return round_up(outer + deepest, _FRAME_ALIGNMENT)


def _segment_bytes(segment: PlacedSegment) -> int:
    deepest = max(map(_layer_bytes, segment.members))
    if len(segment.members) == 1:
        return deepest
    counter = 1 if max(member.kernel.calls for member in segment.members) < 1 << 8 else 4
    return _SAVED_BYTES + round_up(counter * len(segment.members), _FRAME_ALIGNMENT) + deepest


def _layer_bytes(binding: Binding) -> int:
    kernel = binding.kernel
    pointers = round_up(4 * binding.pointers, _FRAME_ALIGNMENT)
    # Of a lone call's arguments at least four are in registers, and it keeps none across the call.
    is_lone_call = isinstance(kernel, LoopsKernel) and kernel.calls == 1
    saved = _FRAME_ALIGNMENT if is_lone_call else _SAVED_BYTES
    return saved + pointers + max(map(_routine_bytes, kernel.routines), default=0)


def _routine_bytes(routine: Routine) -> int:
    if routine.feature:
        return routine.stack_bytes
    deepest = max([_library_bytes(routine), *map(_routine_bytes, routine.callees)])
    return deepest if routine.inline else routine.stack_bytes + _SPILL_BYTES + deepest


def _library_bytes(routine: Routine) -> int:
    types = float_types([routine])
    if not types:
        return _HELPER_BYTES
    widest = "double" if "double" in types else "float"
    functions = syntax.LIBM & {*syntax.words(routine.body)}
    if any(map(_TRIGONOMETRY.fullmatch, functions)):
        return _TRIGONOMETRY_BYTES[widest]
    return (_MATH_BYTES if functions else _SOFT_FLOAT_BYTES)[widest]
