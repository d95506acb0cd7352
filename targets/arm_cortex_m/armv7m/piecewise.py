"""Functions that differ by channel, in Thumb-2: compilers miss that `ssat` shifts and clamps."""

from __future__ import annotations

from collections.abc import Iterator

from cgen._backend.kernels.assembly.pointers import Pointer
from cgen._backend.kernels.kernel import ENTRY_PARAMETERS, Built, Kernel
from cgen._backend.kernels.packing import whole_and_rest
from cgen._backend.kernels.portable.piecewise import by_channels
from cgen._base.cores.core import Core
from cgen._base.dtypes import integer_range
from cgen._lowering.layers.forms import LINE_SHIFT, Form, Piecewise

from ..saturation import Saturation
from .machine import Armv7Machine

# Their slopes and offsets stay in registers.
_MOST_LINES = 3


def piecewise_kernels(form: Form, core: Core) -> Iterator[Kernel]:
    if not isinstance(form, Piecewise) or len(form.all_lines) > _MOST_LINES:
        return
    if not form.bend or len(form.bend.below) == len(form.bend.above) == 1:
        yield from by_channels("piecewise", form, lambda unroll: _row(form, core, unroll))


def _row(form: Piecewise, core: Core, unroll: int) -> Built:
    machine, image = Armv7Machine(core), form.result
    source, result, constants = (machine.pointer() for _ in range(3))
    for pointer in (source, result):
        machine.load_at(pointer.register, pointer.register, 0, "word")
    with machine.loop(image.channels, constants):
        words = machine.take_several(2 * len(form.all_lines))
        machine.read_words(words, constants)
        for rounds, pixels in whole_and_rest(image.width, unroll):
            with machine.loop(rounds, source):
                _pixels(machine, form, (source, result), pixels, words)
        for pointer in (source, result):
            pointer.advance(1 - image.row_bytes)
    summary = f"Applies each channel's own function to {image.width} pixels."
    return machine.finish("piecewise", summary, ENTRY_PARAMETERS)


def _pixels(
    machine: Armv7Machine,
    form: Piecewise,
    rows: tuple[Pointer, Pointer],
    count: int,
    words: list[str],
) -> None:
    """Each step is taken for all of them, so that none waits for its own result."""
    asm, values, (source, result) = machine.code, machine.take_several(count), rows
    lines = (f"{slope}, {offset}" for slope, offset in zip(words[::2], words[1::2]))

    def finish(bounds: tuple[int, int] | None) -> None:
        saturation = Saturation("int8", *(bounds or integer_range("int8")))
        for value in values:
            asm.add(value, value, -saturation.origin << LINE_SHIFT)
            saturation.emit(asm, value, LINE_SHIFT)

    for value in values:
        machine.load(value, source.at(), "signed byte")
        source.advance(form.source.channels)
    if bend := form.bend:
        below, above, compare = next(lines), next(lines), "cmp" if bend.pivot >= 0 else "cmn"
        for value in values:
            asm(f"{compare} {value}, #{abs(bend.pivot)}", "ite lt")
            asm(f"mlalt {value}, {value}, {below}", f"mlage {value}, {value}, {above}")
        finish(bend.bounds)
    for line, operands in zip(form.lines, lines):
        asm(*(f"mla {value}, {value}, {operands}" for value in values))
        finish(line.bounds)
    for value in values:
        machine.store(value, result.at(), "byte")
        result.advance(form.result.channels)
