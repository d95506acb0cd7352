"""Counts the things in a plan that take code. `flash.py` puts a core's price on each."""

from __future__ import annotations

import re
from collections import Counter
from functools import cache, lru_cache

from cgen._backend.kernels.generic import LoopsKernel
from cgen._backend.kernels.kernel import Reduction, Routine
from cgen._backend.planner.binding import Binding
from cgen._backend.planner.library_calls import DOUBLE, FLOAT, LONG, library_calls, without_indexing
from cgen._backend.planner.plan import PlacedSegment, Plan, leaves_image
from cgen._ir.loops.c.runtime import header_text
from cgen._lowering.layers.program import Layer, statements

# The compiler unrolls a loop over this many row pointers, or fewer.
_UNROLLED_ROWS = 4
_KNOWN_ROUTINES = 1024
# With its spills, or as the shifts and additions that the compiler makes of a constant factor.
_OPERATORS_PER_LONG_PRODUCT = 8

_NO_CODE = re.compile(r"/\*.*?\*/|static const [^;]*;|\(void\)\w+;", re.DOTALL)
_HELPER = re.compile(r"static inline \w+ (\w+)\((.*?)\n}", re.DOTALL)
_CALL = re.compile(r"(\w+)\(")
_OPERATOR = re.compile(r" (?:[-+*/%&|^]|<<|>>)=? |\((?:float|double)\)")
_COMPARISON = re.compile(r" (?:[<>]=?|[=!]=) ")
_MARKS = {
    "loop": re.compile(r"\b(?:for|while) \("),
    "branch": re.compile(r"\bif \(| \? "),
    "access": re.compile(r"\["),
    "store": re.compile(r"\] [-+]?= "),
    "large_number": re.compile(r"\b\d{3,}|\d\.\d|0x"),
}


@cache
def _helpers() -> dict[str, str]:
    found = _HELPER.findall(_NO_CODE.sub("", header_text()))
    return dict(found)


def _copied_in(routine: Routine) -> dict[str, str]:
    """The functions that the compiler is expected to copy into a routine, once for each call."""
    inline = [callee for callee in routine.callees if callee.inline]
    texts = {name: text for callee in inline for name, text in _copied_in(callee).items()}
    return _helpers() | texts | {callee.name: _text(callee) for callee in inline}


def _text(routine: Routine) -> str:
    return _NO_CODE.sub("", routine.body)


def _expanded(text: str, functions: dict[str, str]) -> list[str]:
    calls = (name for name in _CALL.findall(text) if name in functions)
    return [text, *(part for name in calls for part in _expanded(functions[name], functions))]


@lru_cache(_KNOWN_ROUTINES)
def routine_calls(routine: Routine) -> frozenset[str]:
    """What it may need from the libraries."""
    if routine.feature:
        return frozenset()
    parts = dict.fromkeys(_expanded(_text(routine), _copied_in(routine)))
    signature = ", ".join(routine.parameters)
    return frozenset(library_calls("\n".join([signature, *parts])))


@lru_cache(_KNOWN_ROUTINES)
def routine_counts(routine: Routine) -> Counter[str]:
    if routine.feature:
        return Counter(assembly_byte=routine.code_bytes)
    if routine.inline:
        return Counter()
    functions = _copied_in(routine)
    own, *copied = _expanded(_text(routine), functions)
    counts = Counter(routine=1, estimated_byte=routine.code_bytes)
    values = without_indexing(own)
    kind = _widest_type(" ".join(routine.parameters) + own)
    counts[f"{kind}_operator"] = len(_OPERATOR.findall(values))
    counts[f"{kind}_comparison"] = len(_COMPARISON.findall(values))
    counts["long_operator"] += _OPERATORS_PER_LONG_PRODUCT * routine.extra_long_products
    counts["index_operator"] = len(_OPERATOR.findall(own)) - len(_OPERATOR.findall(values))
    counts["call"] = sum(name not in functions for name in _CALL.findall(own))
    counts.update({name: len(mark.findall(own)) for name, mark in _MARKS.items()})
    # Much of a copied function folds away, so its parts have prices of their own.
    for text in copied:
        kind = _widest_type(text)
        counts[f"copied_{kind}_operator"] += len(_OPERATOR.findall(text))
        counts[f"copied_{kind}_comparison"] += len(_COMPARISON.findall(text))
    return counts


def _widest_type(text: str) -> str:
    kinds = {"double": DOUBLE, "float": FLOAT, "long": LONG, "int": ""}
    return next(name for name, mark in kinds.items() if re.search(mark, text))


def layer_counts(binding: Binding, segment: PlacedSegment) -> Counter[str]:
    """For the function that points at a layer's rows and calls its kernel."""
    kernel = binding.kernel
    if not kernel.routines:
        return Counter()
    reaches = [*kernel.inputs, *[kernel.output] * len(binding.layer.outputs)]
    chained = len(segment.members) > 1
    counts = Counter(layer=1, layer_loop=(kernel.calls > 1 and not chained) + (binding.batch > 1))
    if isinstance(kernel, LoopsKernel) and kernel.calls == 1:
        counts["argument"] = len(reaches) + bool(kernel.scratch_bytes)
        return counts
    counts["entry"] = 1 + bool(kernel.last) + 2 * isinstance(kernel, Reduction)
    for reach in reaches:
        clipped = leaves_image(reach, kernel.calls)
        counts["clipped_operand" if clipped else "operand"] += 1
        counts["clipped_row" if clipped else "row"] += min(len(reach.offsets), _UNROLLED_ROWS)
    return counts


def frame_counts(plan: Plan) -> Counter[str]:
    """For the public functions, and those that let the layers of a chain take turns."""
    program = plan.program
    chains = [
        len(segment.members) for segment in plan.segments.values() if len(segment.members) > 1
    ]
    others = sum(not isinstance(each, Layer) for each in statements(program.body))
    patterns = zip(plan.initial_patterns, program.state)
    filling_loops = sum(1 < len(pattern) < tensor.nbytes for pattern, tensor in patterns)
    return Counter(
        model=1,
        port=len(program.inputs) + len(program.outputs),
        segment=len(plan.segments),
        chain=len(chains),
        turn=sum(chains),
        statement=others + len(program.state) + 2 * filling_loops,
    )
