"""Kernels that compute a row in slices, for `--step`.

The generators make a kernel for each slice. A routine in C moves the row pointers on to the slice
whose turn it is, and calls that kernel.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from cgen._backend.kernels.c_builder import CALLER, SCRATCH, CBuilder
from cgen._backend.kernels.kernel import ENTRY_PARAMETERS, Built, Cost, Kernel, Reduction, Routine
from cgen._backend.kernels.packing import aligned
from cgen._backend.planner.binding import generator_tiers, with_callees
from cgen._backend.planner.bounds import call_instructions
from cgen._base.cores.core import Core
from cgen._base.names import counted
from cgen._base.numbers import round_up
from cgen._ir.loops.worst_case import BYTE_COPY
from cgen._lowering.layers.forms import Form
from cgen._lowering.layers.slices import Slice, by_filters, by_pixels, with_finest_pixels

SLICE_PARAMETER = "cgen_i32 *slice"

# At most: the routine that picks a slice, each pointer that it moves, and a call of `memcpy`.
_PICKING_INSTRUCTIONS, _POINTER_INSTRUCTIONS, _COPY_INSTRUCTIONS = 80, 12, 50
# What those usually take of that.
_USUAL_SHARE = 0.7
# Kernels are slow on fewer pixels than their tile has. Taking fewer filters instead may pay.
_TILE_PIXELS = (10, 6, 4)
# How much flash counts against time, in the one offer and in the other.
_FLASH_WEIGHTS = (0.1, 10.0)


class _Staging(NamedTuple):
    """Where in the scratch a slice's result and source rows lie, if they are copied."""

    results_at: int
    # The bytes between two runs in the whole result.
    run_step: int
    sources_at: int
    source_step: int


class Slicer:
    def __init__(self, form: Form, batch: int, limit: int, core: Core) -> None:
        """No slice will take more instructions than `limit`."""
        self._form = with_finest_pixels(form)
        self._batch = batch
        self._limit = limit
        self._core = core

    def kernels(self, row_instructions: float) -> Iterator[Kernel]:
        """`row_instructions` is about what a whole row takes."""
        form, batch = self._form, self._batch
        share, width = min(self._limit / row_instructions, 1), form.result.width
        whole_pixels = self._fitting(partial(by_pixels, form, batch), share)
        yield from whole_pixels
        tiles = [min(pixels, width) for pixels in _TILE_PIXELS] + [1] * (not whole_pixels)
        for pixels in dict.fromkeys(tiles):
            if pixels > share * width or not whole_pixels:
                yield from self._fitting(partial(by_filters, form, batch, pixels=pixels), share)

    def _fitting(self, cut: Callable[[float], list[Slice]], share: float) -> list[Kernel]:
        """With the largest slices that keep to the limit."""
        while slices := cut(share):
            offers = {key: self._offers(each) for key, each in {s.key: s for s in slices}.items()}
            if not all(offers.values()):
                return []
            longest = max(min(found.values()) for found in offers.values())
            if longest <= self._limit:
                choices = (self._choose(slices, offers, weight) for weight in _FLASH_WEIGHTS)
                return [self._joined(slices, each) for each in dict.fromkeys(choices) if each]
            largest = max(each.form.result.row_bytes for each in slices)
            share = largest / self._form.result.row_bytes * min(self._limit / longest, 0.98)
        return []

    def _offers(self, piece: Slice) -> dict[Kernel, float]:
        """The kernels of the best tier that has any, each with the most instructions of a turn."""
        for generators in generator_tiers(self._core):
            made = (
                kernel for generate in generators for kernel in generate(piece.form, self._core)
            )
            rowwise = (
                k for k in made if len(k.output.offsets) == 1 and not isinstance(k, Reduction)
            )
            if found := {kernel: self._instructions(piece, kernel) for kernel in rowwise}:
                return found
        return {}

    def _instructions(self, piece: Slice, kernel: Kernel) -> float:
        return call_instructions(kernel, self._core) + self._around(piece, kernel)

    def _around(self, piece: Slice, kernel: Kernel) -> int:
        pointers = 1 + sum(len(reach.offsets) for reach in kernel.inputs)
        copies = [(len(kernel.inputs[0].offsets), piece.form.source.row_bytes)] * piece.is_gathered
        copies += [self._scattered_runs(piece)] * piece.is_scattered
        copying = sum(count * (_COPY_INSTRUCTIONS + size * BYTE_COPY) for count, size in copies)
        return _PICKING_INSTRUCTIONS + pointers * _POINTER_INSTRUCTIONS + copying

    def _scattered_runs(self, piece: Slice) -> tuple[int, int]:
        """How many runs of bytes it has in the result, and their length."""
        own = piece.form.result
        runs = own.width if own.channels < self._form.result.channels else 1
        return runs, own.row_bytes // runs

    def _choose(
        self, slices: Sequence[Slice], offers: dict[Any, dict[Kernel, float]], flash_weight: float
    ) -> tuple[Kernel, ...]:
        """A kernel for each slice, or none if they cannot agree on the rows that they read."""
        chosen: dict[Any, Kernel] = {}
        stored: dict[Any, int] = {}

        def flash(kernel: Kernel) -> dict[Any, int]:
            routines = with_callees(kernel.routines)
            code = {each: each.code_bytes + each.table_bytes for each in routines}
            return {kernel.constants: len(kernel.constants), **code}

        def expense(kernel: Kernel) -> float:
            total = sum((stored | flash(kernel)).values())
            return kernel.cost.cycles(self._core) * math.pow(1 + total, flash_weight)

        uses = Counter(each.key for each in slices)
        for key, _ in uses.most_common():
            usable = [
                kernel
                for kernel, instructions in offers[key].items()
                if instructions <= self._limit
                and kernel.inputs == next(iter(chosen.values()), kernel).inputs
            ]
            if not usable:
                return ()
            chosen[key] = min(usable, key=expense)
            stored |= flash(chosen[key])
        return tuple(chosen[each.key] for each in slices)

    def _joined(self, slices: Sequence[Slice], kernels: Sequence[Kernel]) -> Kernel:
        first, pairs = kernels[0], list(zip(slices, kernels))
        starts, constants = {}, b""
        for blob in dict.fromkeys(kernel.constants for kernel in kernels):
            starts[blob], constants = len(constants), aligned(constants + blob)
        routines = list(dict.fromkeys(kernel.entry for kernel in kernels))
        columns = {
            **{name: [s.offsets[at] for s in slices] for at, name in enumerate(_sides(first))},
            "constants": [starts[kernel.constants] for kernel in kernels],
            "routine": [routines.index(kernel.entry) for kernel in kernels],
        }
        results_at = sources_at = round_up(max(kernel.scratch_bytes for kernel in kernels), 4)
        if slices[0].is_scattered:
            columns["runs"], columns["run_bytes"] = map(
                list, zip(*map(self._scattered_runs, slices))
            )
            sources_at += round_up(max(each.form.result.row_bytes for each in slices), 4)
        columns["gathered_bytes"] = [s.form.source.row_bytes * s.is_gathered for s in slices]
        source_step = round_up(max(columns["gathered_bytes"]), 4)
        scratch_bytes = sources_at + source_step * len(first.inputs[0].offsets)
        staging = _Staging(results_at, self._form.result.pixel_bytes, sources_at, source_step)
        around = sum(self._around(*pair) for pair in pairs) * first.calls * _USUAL_SHARE
        layout = first.constants_layout
        return Kernel(
            f"{first.name} in {counted(len(slices), 'slice')}",
            first.inputs,
            first.output,
            _next_slice(columns, routines, first, staging),
            sum((kernel.cost for kernel in kernels), Cost(c_instructions=around)),
            constants,
            layout if len(starts) == 1 else f"for each of {len(starts)} kinds of slice: {layout}",
            constant_passes=max(
                sum(kernel.constant_passes for kernel in kernels) // len(starts), 1
            ),
            scratch_bytes=scratch_bytes,
            scratch_alignment=max(kernel.scratch_alignment for kernel in kernels),
            slice_instructions=max(self._instructions(*pair) for pair in pairs),
        )


def _sides(kernel: Kernel) -> list[str]:
    further = (f"operand_{number}" for number in range(2, len(kernel.inputs)))
    return [*["source", "other"][: len(kernel.inputs)], *further, "result"]


def _next_slice(
    columns: dict[str, list[int]],
    routines: Sequence[Routine],
    first: Kernel,
    staging: _Staging,
) -> Routine:
    """`columns` has a number for each slice, under each name. Those that vary make a table."""
    code, count = CBuilder(CALLER), len(columns["result"])
    varying = {name: values for name, values in columns.items() if len(set(values)) > 1}
    size = 2 if max(map(max, columns.values())) < 1 << 16 else 4

    def value(name: str) -> str:
        return f"at[{list(varying).index(name)}]" if name in varying else str(columns[name][0])

    def moved(pointer: str, name: str, kind: str = "const char") -> str:
        return f"({kind} *){pointer} + {value(name)}" if any(columns[name]) else pointer

    if varying:
        code(
            f"/* For each slice: {', '.join(varying).replace('_', ' ')}. Places are offsets. */", 0
        )
        code(f"static const uint{8 * size}_t slices[{count * len(varying)}] = {{", 0)
        for row in zip(*varying.values()):
            code(f"    {', '.join(map(str, row))},", 0)
        code("};", 0)
        code(f"const uint{8 * size}_t *at = &slices[*slice * {len(varying)}];", 4)
    sides = [side for side, reach in zip(_sides(first), first.inputs) for _ in reach.offsets]
    code(f"const void *from[{len(sides)}];", 0)
    for row_number, side in enumerate(sides):
        code(f"from[{row_number}] = {moved(f'in[{row_number}]', side)};", 4)
    if staging.source_step:
        with (
            code.block(f"if ({value('gathered_bytes')} > 0)"),
            code.loop("y", len(first.inputs[0].offsets)) as y,
        ):
            copy = SCRATCH + y * staging.source_step + staging.sources_at
            code(f"from[{y}] = memcpy({copy}, from[{y}], {value('gathered_bytes')});", 8)
    result = moved("out[0]", "result", "char")
    code(f"void *const to = {SCRATCH + staging.results_at if 'runs' in columns else result};", 4)
    code(f"*slice = *slice < {count - 1} ? *slice + 1 : 0;", 4)
    arguments = "from", "&to", moved("constants", "constants"), "scratch"
    if len(routines) == 1:
        code.call(Built(routines[0], Cost()), *arguments)
    else:
        code(f"switch ({value('routine')}) {{", 4)
        for number, routine in enumerate(routines):
            with code.block(f"case {number}:"):
                code.call(Built(routine, Cost()), *arguments)
                code("break;")
        code("}", 0)
    if "runs" in columns:
        code(f"char *const result = {result};", 2)
        with code.block(f"for (size_t x = 0; x < {value('runs')}; ++x)"):
            length = value("run_bytes")
            code(
                f"memcpy(result + x * {staging.run_step}, (char *)to + x * {length}, {length});", 8
            )
    summary = f"Computes the next of the {counted(count, 'slice')} of a row."
    parameters = (*ENTRY_PARAMETERS, SLICE_PARAMETER)
    built = code.built("next_slice", summary, parameters, variables=len(sides) + 1)
    return replace(built.routine, table_bytes=count * len(varying) * size)
