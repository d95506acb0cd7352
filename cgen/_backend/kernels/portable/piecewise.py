"""Functions that differ by channel. A row goes by channels, so the lines stay in registers."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from cgen._backend.kernels.c_builder import CBuilder, CIndex
from cgen._backend.kernels.kernel import Built, Kernel
from cgen._backend.kernels.offers import rowwise_kernel
from cgen._backend.kernels.packing import PackedConstants, words
from cgen._backend.kernels.portable.stores import clamp
from cgen._base.cores.core import Core
from cgen._lowering.layers.forms import LINE_SHIFT, Form, Line, Piecewise

_UNROLL = 4


def piecewise_kernels(form: Form, core: Core) -> Iterator[Kernel]:
    if isinstance(form, Piecewise):
        yield from by_channels("portable piecewise", form, lambda unroll: _row(form, unroll))


def by_channels(name: str, form: Piecewise, row: Callable[[int], Built]) -> Iterator[Kernel]:
    """A fast kernel and a compact one. `row` builds the routine, given the pixels in a round."""
    fields = [each for line in form.all_lines for each in (line.slope, line.offset)]
    layout = "for each channel: each line's slope and offset"
    packed = PackedConstants(words(np.stack(fields, axis=1)).tobytes(), layout)
    for unroll in dict.fromkeys([min(_UNROLL, form.result.width), 1]):
        title = name + " compact" * (unroll == 1)
        yield rowwise_kernel(title, [form.source], form.result, row(unroll), packed, in_place=True)


def _row(form: Piecewise, unroll: int) -> Built:
    code, width, channels = CBuilder(), form.result.width, form.result.channels
    count, whole = len(form.all_lines), width - width % unroll
    with code.loop("c", channels) as c:
        code.reader("lines", "int32", "constants", c * (2 * count))
        for n in range(count):
            code(f"const int32_t slope{n} = lines[{2 * n}], offset{n} = lines[{2 * n + 1}];", 2)
        code.reader("source", "int8", "in[0]", c)
        code.writer("result", "int8", "out[0]", c)
        code("int32_t value;", 0)
        for start, stop, step in ((0, whole, unroll), (whole, width, 1)):
            if start < stop:
                with code.loop("i", stop * channels, step * channels, start * channels) as i:
                    for pixel in range(step):
                        _element(code, form, i + pixel * channels)
    summary = f"Applies each channel's own function to {width} pixels."
    return code.built("piecewise", summary, variables=2 * count)


def _element(code: CBuilder, form: Piecewise, i: CIndex) -> None:
    def apply(lines: Sequence[Line], clamps_last: bool = True) -> None:
        for line in lines:
            n = form.all_lines.index(line)
            code(f"value = (value * slope{n} + offset{n}) >> {LINE_SHIFT};", 3)
            if line.bounds and (clamps_last or line is not lines[-1]):
                clamp(code, *line.bounds, "int32")

    code(f"value = source[{i}];")
    if bend := form.bend:
        is_longer = len(bend.below) >= len(bend.above)
        with code.block(f"if (value < {bend.pivot})", times=is_longer):
            apply(bend.below, clamps_last=False)
        with code.block("else", times=not is_longer):
            apply(bend.above, clamps_last=False)
        if bend.bounds:
            clamp(code, *bend.bounds, "int32")
    apply(form.lines)
    code(f"result[{i}] = (int8_t)value;")
