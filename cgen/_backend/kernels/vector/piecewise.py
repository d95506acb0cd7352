"""Functions that differ by channel. Each side of a bend gets the input clamped to that side.

One of them then gives the value at the pivot, so their sum less that value is the result.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from cgen._backend.kernels.assembly.pointers import Pointer
from cgen._backend.kernels.kernel import Kernel
from cgen._backend.kernels.offers import rowwise_kernel
from cgen._backend.kernels.packing import PackedConstants, for_each, records
from cgen._backend.kernels.vector.machine import VectorMachine
from cgen._backend.kernels.vector.scaling import LaneOp, LaneStep, VectorEpilogue
from cgen._base.cores.core import Core
from cgen._base.cores.instructions import Area
from cgen._base.dtypes import Array, integer_range
from cgen._base.numbers import round_up
from cgen._lowering.layers.forms import LINE_SHIFT, Form, Line, Piecewise

_LINE = (LaneStep(LaneOp.MULTIPLY, None), LaneStep(LaneOp.ADD, None))
_SHIFT = LaneStep(LaneOp.ROUND_RIGHT, LINE_SHIFT)


def piecewise_kernels(isa: type[VectorMachine], form: Form, core: Core) -> Iterator[Kernel]:
    if not isinstance(form, Piecewise):
        return
    asm, width, channels = isa(core), form.result.width, form.result.channels
    # Few channels would leave lanes empty, so some pixels count as one.
    fullest = asm.lanes(width * channels, 32)
    together = max(n for n in range(1, max(fullest // channels, 1) + 1) if width % n == 0)
    width, channels = width // together, channels * together
    lanes = asm.lanes(channels, 32)
    table = counter = asm.registers[0]
    target, stream, source = map(Pointer, asm.registers[1:4])
    fields = [asm.strip_words(LaneOp.ADD, np.tile(each, together), lanes) for each in _words(form)]
    data = records(*fields)
    areas = dict(zip(asm.registers[1:4], (Area.RESULT, Area.CONSTANTS, Area.SOURCE)))
    with asm.kernel(used=4):
        asm.load_word(target.register, target.register)
        asm.load_word(source.register, table)
        with asm.pointing(areas), asm.loop(width, counter):
            with asm.strips(channels, lanes):
                asm.read(0, source.next, "int8")
                asm.finish(_compute(asm, form, stream), [target.next])
            if width > 1:
                asm.add(stream.register, stream.register, -len(data))
                for pointer in (source, target):
                    asm.add(
                        pointer.register, pointer.register, channels - round_up(channels, lanes)
                    )
    summary = f"Applies each channel's own function to {form.result.width} pixels."
    packed = PackedConstants(data, f"{for_each(lanes, 'channel')}: each line's slopes and offsets")
    name, row = f"{isa.title} piecewise", asm.built("piecewise", summary)
    yield rowwise_kernel(
        name, [form.source], form.result, row, packed, safe_offset=0, in_place=True
    )


def _words(form: Piecewise) -> list[Array]:
    """Shifts that round can be a part of narrowing. The offsets make up for the half they add."""
    fields = []
    for line in form.all_lines:
        offset = line.offset - (1 << LINE_SHIFT - 1)
        if form.bend and line is form.bend.above[-1]:
            offset = offset - (form.bend.at_pivot << LINE_SHIFT)
        fields += [line.slope, offset]
    return fields


def _compute(asm: VectorMachine, form: Piecewise, stream: Pointer) -> VectorEpilogue:
    """Leaves in vector 0 what the epilogue turns into the result."""

    def apply(lines: Sequence[Line], vector: int) -> None:
        """All but the last shift and clamp."""
        for line in lines:
            for step in _LINE if line is lines[-1] else (*_LINE, _SHIFT):
                asm.apply(step, [vector], stream)
            if line.bounds and line is not lines[-1]:
                asm.clamp(vector, *line.bounds, "int32")

    bounds = None
    if bend := form.bend:
        lowest, highest = integer_range("int32")
        asm.duplicate(1, 0)
        asm.clamp(0, lowest, bend.pivot, "int32")
        asm.clamp(1, bend.pivot, highest, "int32")
        for vector, side in enumerate((bend.below, bend.above)):
            apply(side, vector)
            asm.apply(_SHIFT, [vector])
        asm.combine("add", 0, 1)
        bounds = bend.bounds
    if form.lines:
        if bounds:
            asm.clamp(0, *bounds, "int32")
        apply(form.lines, 0)
        bounds = form.lines[-1].bounds
    steps = (_SHIFT,) if form.lines else ()
    return VectorEpilogue(steps, "int8", 0, *(bounds or integer_range("int8")))
