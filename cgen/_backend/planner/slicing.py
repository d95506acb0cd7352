"""Cuts the row of a tuned kernel into slices: some of its pixels, or some filters of one pixel.

A slice is a smaller form, so the generators make its code without knowing of slices. A routine in
C moves the row pointers on to the slice, and calls that code.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from cgen._backend.kernels.c_builder import CALLER, CBuilder
from cgen._backend.kernels.kernel import ENTRY_PARAMETERS, Built, Cost, Kernel, Reach, Reduction
from cgen._backend.kernels.packing import aligned
from cgen._backend.planner.binding import with_callees
from cgen._backend.planner.bounds import call_instructions
from cgen._base.cores.core import Core
from cgen._base.dtypes import item_bytes
from cgen._base.names import counted
from cgen._lowering.layers.forms import (
    AveragePool,
    Binary,
    Convolution,
    FloatConv,
    Form,
    Image,
    IntegerConv,
    Lookup,
    MatMul,
    MaxPool,
    Softmax,
)

SLICE_PARAMETER = "cgen_i32 *slice"

# The routine that picks a slice, and each pointer that it moves.
_PICKING_INSTRUCTIONS, _POINTER_INSTRUCTIONS = 80, 12
_MOST_SLICES = 4096
# Sizes that fill the tiles of most kernels, the best first.
_PIXEL_MULTIPLES, _FILTER_MULTIPLES = (12, 6, 4, 3, 2, 1), (16, 4, 2, 1)
# How much flash counts against time, in the one offer and in the other.
_FLASH_WEIGHTS = (0.1, 10.0)


class _Slice(NamedTuple):
    form: Form
    # Bytes from the start of a row: of each operand, and last of the result.
    offsets: tuple[int, ...]
    # Slices with equal keys have equal forms.
    key: tuple[Any, ...]


def sliced_kernels(
    form: Form,
    batch: int,
    offer: Callable[[Form], Sequence[Kernel]],
    row_instructions: float,
    limit: int,
    core: Core,
) -> list[Kernel]:
    """Kernels whose slices each take at most `limit`. `offer` gives those for a smaller form."""
    form = _with_elements_as_pixels(form)
    if not isinstance(
        form, Convolution | MaxPool | AveragePool | Binary | Lookup | Softmax | MatMul
    ):
        return []
    rows = form.window.size[0] if isinstance(form, Convolution | MaxPool | AveragePool) else 2
    picking = _PICKING_INSTRUCTIONS + (rows + 1) * _POINTER_INSTRUCTIONS
    room = limit - picking
    share = min(room / row_instructions, 1)
    while slices := _cut(form, batch, share):
        offers = {}
        for each in slices:
            if each.key not in offers:
                kernels = filter(_takes_one_row, offer(each.form))
                offers[each.key] = {kernel: call_instructions(kernel, core) for kernel in kernels}
        if not all(offers.values()):
            return []
        longest = max(min(found.values()) for found in offers.values())
        if longest <= room:
            fitting = {key: [k for k in found if found[k] <= room] for key, found in offers.items()}
            choices = (_choose(slices, fitting, weight, core) for weight in _FLASH_WEIGHTS)
            return [_joined(slices, each, picking, core) for each in dict.fromkeys(choices) if each]
        share = _largest_share(form, slices) * min(room / longest, 0.98)
    return []


def _takes_one_row(kernel: Kernel) -> bool:
    return len(kernel.output.offsets) == 1 and not isinstance(kernel, Reduction)


def _with_elements_as_pixels(form: Any) -> Any:
    """Where channels are all treated alike, a row can be cut between any two."""
    sides = _sides(form)
    shapes = {(getattr(form, side).width, getattr(form, side).channels) for side in sides}
    if not isinstance(form, Binary | Lookup) or len(shapes) > 1:
        return form
    width = form.result.width * form.result.channels
    images = {side: replace(getattr(form, side), width=width, channels=1) for side in sides}
    return replace(form, **images)


def _sides(form: Form) -> tuple[str, ...]:
    return ("source", *["other"] * isinstance(form, Binary | MatMul), "result")


def _largest_share(form: Form, slices: Sequence[_Slice]) -> float:
    return max(each.form.result.row_bytes for each in slices) / form.result.row_bytes


def _cut(form: Form, batch: int, share: float) -> list[_Slice]:
    """Slices of at most this share of a row, or none if there are no such."""
    width, filters = form.result.width, form.result.channels
    for pixels in _sizes(int(width * share), _PIXEL_MULTIPLES, width):
        slices = [_columns(form, x, min(x + pixels, width)) for x in range(0, width, pixels)]
        if _are_usable(form, batch, slices):
            return list(filter(None, slices))
    if not isinstance(form, Convolution) or form.groups > 1:
        return []
    for count in _sizes(
        min(int(width * filters * share), filters), _FILTER_MULTIPLES, width * filters
    ):
        pixels_of_row = (_columns(form, x, x + 1) for x in range(width))
        starts = range(0, filters, count)
        slices = [
            pixel and _filters(pixel, f, f + count) for pixel in pixels_of_row for f in starts
        ]
        if _are_usable(form, batch, slices):
            return list(filter(None, slices))
    return []


def _sizes(most: int, multiples: Sequence[int], total: int) -> Iterator[int]:
    """Round sizes that waste little come first. Odd ones may be needed for alignment."""
    sizes = [most - most % each for each in multiples if most % each <= most // 8]
    sizes += range(most, max(most - 4, 0), -1)
    return (size for size in dict.fromkeys(sizes) if size > 0 and total <= size * _MOST_SLICES)


def _are_usable(form: Form, batch: int, slices: Sequence[_Slice | None]) -> bool:
    """A kernel counts on rows as aligned as their length is."""

    def is_aligned(whole: Image, part: Image, offset: int) -> bool:
        between_rows = whole.row_bytes if whole.height * batch > 1 else 0
        return math.gcd(offset, between_rows, 4) % math.gcd(part.row_bytes, 4) == 0

    return all(
        each is not None
        and all(
            is_aligned(getattr(form, side), getattr(each.form, side), offset)
            for side, offset in zip(_sides(form), each.offsets)
        )
        for each in slices
    )


def _columns(form: Any, start: int, stop: int) -> _Slice | None:
    """None if all their windows lie in the padding."""
    spans = dict.fromkeys(_sides(form), (start, stop))
    changes: dict[str, Any] = {}
    if isinstance(form, MatMul) or (isinstance(form, Binary) and form.other.width == 1):
        spans["other"] = (0, form.other.width)
    if isinstance(form, Convolution | MaxPool | AveragePool):
        window, source = form.window, form.source
        left = start * window.strides[1] - window.padding[1]
        reach = (stop - start - 1) * window.strides[1] + (window.size[1] - 1) * window.dilation[1]
        first, end = max(left, 0), min(left + reach + 1, source.width)
        if first >= end:
            return None
        # A row of an odd length needs no alignment, and a column more does no harm.
        if source.pixel_bytes % 4 and (end - first) % 2 == 0 and end < source.width:
            end += 1
        spans["source"] = first, end
        changes["window"] = replace(window, padding=(window.padding[0], first - left))
    for side, (first, end) in spans.items():
        changes[side] = replace(getattr(form, side), width=end - first)
    offsets = tuple(first * getattr(form, side).pixel_bytes for side, (first, _) in spans.items())
    return _Slice(replace(form, **changes), offsets, tuple(changes.values()))


def _filters(pixel: _Slice, start: int, stop: int) -> _Slice:
    conv, taken = pixel.form, slice(start, stop)
    assert isinstance(conv, Convolution)
    weights, bias = conv.weights[taken], conv.bias[taken]
    result = replace(conv.result, channels=len(weights))
    conv = replace(conv, result=result, weights=weights, bias=bias)
    if isinstance(conv, IntegerConv) and conv.output.rescale.multiplier.size > 1:
        scale = conv.output.rescale
        scale = replace(scale, multiplier=scale.multiplier[taken], shift=scale.shift[taken])
        conv = replace(conv, output=replace(conv.output, rescale=scale))
    if isinstance(conv, FloatConv) and conv.weight_scales is not None:
        conv = replace(conv, weight_scales=conv.weight_scales[taken])
    source_offset, result_offset = pixel.offsets
    result_offset += start * item_bytes(result.dtype)
    return _Slice(conv, (source_offset, result_offset), (*pixel.key, start))


def _choose(
    slices: Sequence[_Slice], offers: dict[Any, list[Kernel]], flash_weight: float, core: Core
) -> tuple[Kernel, ...]:
    """A kernel for each slice, or none if they cannot agree on the rows that they read."""
    chosen: dict[Any, Kernel] = {}
    stored: dict[Any, int] = {}

    def flash(kernel: Kernel) -> dict[Any, int]:
        code = {each: each.code_bytes + each.table_bytes for each in with_callees(kernel.routines)}
        return {kernel.constants: len(kernel.constants), **code}

    def expense(kernel: Kernel) -> float:
        total = sum((stored | flash(kernel)).values())
        return kernel.cost.cycles(core) * math.pow(1 + total, flash_weight)

    keys = [each.key for each in slices]
    for key in sorted(offers, key=keys.count, reverse=True):
        agreeing = [k for k in offers[key] if all(k.inputs == c.inputs for c in chosen.values())]
        if not agreeing:
            return ()
        chosen[key] = min(agreeing, key=expense)
        stored |= flash(chosen[key])
    return tuple(chosen[key] for key in keys)


def _joined(
    slices: Sequence[_Slice], kernels: Sequence[Kernel], picking: int, core: Core
) -> Kernel:
    first, distinct = kernels[0], list(dict.fromkeys(kernels))
    blobs = list(dict.fromkeys(kernel.constants for kernel in distinct))
    starts, constants = {}, b""
    for blob in blobs:
        starts[blob], constants = len(constants), aligned(constants + blob)
    table = [(*each.offsets, starts[kernel.constants]) for each, kernel in zip(slices, kernels)]
    entry = _picker(table, kernels, first.inputs)
    work = sum((kernel.cost for kernel in kernels), Cost())
    passes = sum(kernel.constant_passes for kernel in kernels) // len(blobs)
    layout = first.constants_layout
    return Kernel(
        f"{first.name} in {counted(len(slices), 'slice')}",
        first.inputs,
        first.output,
        entry.routine,
        work + Cost(c_instructions=picking) * (len(slices) * first.calls),
        constants,
        layout if len(blobs) == 1 else f"for each of {len(blobs)} kinds of slice: {layout}",
        constant_passes=max(passes, 1),
        scratch_bytes=max(kernel.scratch_bytes for kernel in distinct),
        scratch_alignment=max(kernel.scratch_alignment for kernel in distinct),
        slice_instructions=picking + max(call_instructions(kernel, core) for kernel in distinct),
    )


def _picker(
    offsets: Sequence[tuple[int, ...]], kernels: Sequence[Kernel], inputs: Sequence[Reach]
) -> Built:
    """`offsets` are those of each slice: into each operand, the result and the constants."""
    routines = list(dict.fromkeys(kernel.entry for kernel in kernels))
    rows = [(*each, routines.index(kernel.entry)) for each, kernel in zip(offsets, kernels)]
    width = len(rows[0]) - (len(routines) == 1)
    size = 2 if max(map(max, rows)) < 1 << 16 else 4
    code = CBuilder(CALLER)
    code("/* For each slice: its offsets into the operands, the result and the constants. */", 0)
    code(f"static const uint{8 * size}_t slices[{len(rows) * width}] = {{", 0)
    for row in rows:
        code(f"    {', '.join(map(str, row[:width]))},", 0)
    code("};", 0)
    code(f"const uint{8 * size}_t *at = &slices[*slice * {width}];", 4)
    operands = [number for number, reach in enumerate(inputs) for _ in reach.offsets]
    code(f"const void *from[{len(operands)}];", 0)
    for row_number, operand in enumerate(operands):
        code(f"from[{row_number}] = (const char *)in[{row_number}] + at[{operand}];", 4)
    code(f"void *const to = (char *)out[0] + at[{len(inputs)}];", 4)
    code(f"*slice = *slice < {len(rows) - 1} ? *slice + 1 : 0;", 4)
    own = "constants"
    if any(row[len(inputs) + 1] for row in rows):
        own = f"(const char *)constants + at[{len(inputs) + 1}]"
    if len(routines) == 1:
        code.call(Built(routines[0], Cost()), "from", "&to", own, "scratch")
    else:
        code(f"switch (at[{width - 1}]) {{", 4)
        for number, routine in enumerate(routines):
            code(f"case {number}:", 2)
            with code.block():
                code.call(Built(routine, Cost()), "from", "&to", own, "scratch")
                code("break;")
        code("}", 0)
    summary = f"Computes the next of the {counted(len(rows), 'slice')} of a row."
    parameters = (*ENTRY_PARAMETERS, SLICE_PARAMETER)
    routine, cost = code.built("next_slice", summary, parameters, variables=len(operands) + 1)
    return Built(replace(routine, table_bytes=len(rows) * width * size), cost)
