"""Additions, products and table look-ups, a row at a time."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from cgen._backend.kernels.assembly.pointers import Pointer
from cgen._backend.kernels.elementwise import linear_add
from cgen._backend.kernels.kernel import Built, Kernel
from cgen._backend.kernels.offers import rowwise_kernel
from cgen._backend.kernels.packing import PackedConstants
from cgen._backend.kernels.requantization import scaled_bound, uniform_bounds
from cgen._backend.kernels.vector.machine import Combination, VectorMachine
from cgen._backend.kernels.vector.scaling import (
    LaneOp,
    LaneStep,
    VectorEpilogue,
    all_stored,
    rescale_recipe,
    scaling,
    steps_of,
)
from cgen._base.cores.core import Core
from cgen._base.cores.instructions import Area
from cgen._base.dtypes import integer_range, item_bytes
from cgen._base.numbers import round_up
from cgen._lowering.layers.forms import Add, Binary, Form, Image, Lookup, Multiply


@dataclass(frozen=True)
class _VectorFormula:
    # What is done to each operand before they meet.
    operands: tuple[tuple[LaneStep, ...], ...]
    # A number means adding that multiple of the second.
    meeting: Combination | int
    epilogue: VectorEpilogue


def binary_kernels(isa: type[VectorMachine], form: Form, core: Core) -> Iterator[Kernel]:
    if not isinstance(form, Add | Multiply):
        return
    source, other, result = form.source, form.other, form.result
    if not all_stored(image.dtype for image in (source, other, result)):
        return
    formula = (_line(form) or _sum(form)) if isinstance(form, Add) else _product(form)
    if formula is None:
        return
    narrows = item_bytes(result.dtype) <= min(item_bytes(source.dtype), item_bytes(other.dtype))
    reads_once = (other.width, other.channels) == (result.width, result.channels)
    safe_offset = 0 if narrows and reads_once else None
    routines = (_binary_routine(isa, core, form, formula, compact=each) for each in (False, True))
    for built in dict.fromkeys(routines):
        name = f"{isa.title} {built.routine.name}"
        yield rowwise_kernel(
            name, (source, other), result, built, safe_offset=safe_offset, in_place=narrows
        )


def _line(add: Add) -> _VectorFormula | None:
    line = linear_add(add)
    if line is None:
        return None
    # Shifts that round can be a part of narrowing. The offset makes up for the halves they add.
    early = min(line.shift, 16)
    offset = line.offset - sum(1 << (bits - 1) for bits in {early, line.shift})
    first = steps_of([(LaneOp.MULTIPLY, line.first), (LaneOp.ADD, offset)])
    shifts = steps_of([(LaneOp.ROUND_RIGHT, early), (LaneOp.ROUND_RIGHT, line.shift - early)])
    epilogue = VectorEpilogue(shifts, add.result.dtype, 0, add.output.low, add.output.high)
    return _VectorFormula((first, ()), line.second, epilogue)


def _largest(image: Image, zero_point: int) -> int:
    return max(abs(limit - zero_point) for limit in integer_range(image.dtype))


def _sum(add: Add) -> _VectorFormula | None:
    operands, largest_sum = [], 0
    for image, zero, rescale in zip(
        (add.source, add.other), add.input_zero_points, add.input_rescales
    ):
        largest = _largest(image, zero) << add.left_shift
        recipe = rescale_recipe(rescale, uniform_bounds(-largest, largest))
        if recipe is None:
            return None
        centring = steps_of([(LaneOp.ADD, -zero), (LaneOp.SHIFT_LEFT, add.left_shift)])
        operands.append(centring + steps_of(recipe))
        largest_sum += scaled_bound(rescale, largest)
    return _scaled(add, tuple(operands), "sub" if add.subtract else "add", largest_sum)


def _product(form: Multiply) -> _VectorFormula | None:
    operands = tuple(steps_of([(LaneOp.ADD, -zero)]) for zero in form.input_zero_points)
    first, second = map(_largest, (form.source, form.other), form.input_zero_points)
    return _scaled(form, operands, "mul", first * second)


def _scaled(
    form: Binary, operands: tuple[tuple[LaneStep, ...], ...], meeting: Combination, largest: int
) -> _VectorFormula | None:
    if largest >= 1 << 31:
        return None
    scaled = scaling(form.output, uniform_bounds(-largest, largest), form.result.dtype)
    return _VectorFormula(operands, meeting, scaled.epilogue) if scaled else None


def _as_one_pixel(form: Binary) -> tuple[Image, Image, Image]:
    """The rows of the operands and of the result, with all pixels as one if they can be."""
    images = (form.source, form.other, form.result)
    sizes = (form.other.width, form.other.channels)
    if sizes not in ((1, 1), (form.result.width, form.result.channels)):
        return images
    source, other, result = (replace(i, width=1, channels=i.width * i.channels) for i in images)
    return source, other, result


def _binary_routine(
    isa: type[VectorMachine], core: Core, form: Binary, formula: _VectorFormula, *, compact: bool
) -> Built:
    asm = isa(core)
    source, other, result = _as_one_pixel(form)
    table = counter = asm.registers[0]
    target, first, second = map(Pointer, asm.registers[1:4])
    lanes = asm.lanes(result.channels, 32)

    def strip() -> None:
        asm.read(0, first.next, source.dtype)
        if other.channels == 1:
            asm.read_one(1, second, other.dtype)
        else:
            asm.read(1, second.next, other.dtype)
        _compute(asm, formula)
        asm.finish(formula.epilogue, [target.next])

    areas = {
        first.register: Area.SOURCE,
        second.register: Area.SOURCE,
        target.register: Area.RESULT,
    }
    with asm.kernel(used=4):
        asm.load_word(target.register, target.register)
        asm.load_word(first.register, table)
        asm.load_word(second.register, table, 4)
        with asm.pointing(areas), asm.loop(result.width, counter):
            done = 0 if compact else asm.overlap_strips(result.channels // lanes, lanes, strip)
            if rest := result.channels - done * lanes:
                with asm.strips(rest, lanes):
                    strip()
            if result.width > 1:
                for pointer, image in ((first, source), (second, other), (target, result)):
                    streamed = image.channels > 1 or pointer is not second
                    passed = round_up(result.channels, lanes) * item_bytes(image.dtype) * streamed
                    step = image.pixel_bytes if image.width > 1 else 0
                    asm.add(pointer.register, pointer.register, step - passed)
    name = "add" if isinstance(form, Add) else "multiply"
    return asm.built(name, f"Combines two rows of {result.width * result.channels} elements.")


def _compute(asm: VectorMachine, formula: _VectorFormula) -> None:
    for vector, steps in enumerate(formula.operands):
        for step in steps:
            asm.apply(step, [vector])
    if isinstance(formula.meeting, int):
        asm.add_multiple(0, 1, formula.meeting)
    else:
        asm.combine(formula.meeting, 0, 1)


def lookups(isa: type[VectorMachine], form: Form, core: Core) -> Iterator[Kernel]:
    if not isinstance(form, Lookup) or item_bytes(form.result.dtype) != 1:
        return
    asm, count = isa(core), form.source.row_bytes
    source, target, table = asm.registers[:3]
    with asm.kernel(used=4):
        asm.load_word(source, source)
        asm.load_word(target, target)
        with asm.strips(count, asm.lanes(count, 8), 8):
            asm.read(1, Pointer(source).next, "int8")
            asm.look_up(0, 1, table)
            asm.write(0, Pointer(target).next, "int8")
    built = asm.built("lookup", f"Looks up {count} bytes in a table.")
    # Indices are the operand's bits, read as unsigned.
    entries = np.roll(form.table, integer_range(form.source.dtype)[0])
    packed = PackedConstants(
        entries.astype(form.result.dtype).tobytes(), "the result for each unsigned byte"
    )
    name = f"{isa.title} lookup"
    yield rowwise_kernel(
        name, [form.source], form.result, built, packed, safe_offset=0, in_place=True
    )
