"""Floats to bytes. Helium cannot divide, so a rough quotient picks the threshold that decides."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from cgen._backend.kernels.kernel import Kernel
from cgen._backend.kernels.offers import rowwise_kernel
from cgen._backend.kernels.packing import PackedConstants, words
from cgen._base.cores.core import Core
from cgen._lowering.layers.forms import Form, Quantize

from ..thumb import Thumb
from .vectors import LANES


def quantize_kernels(form: Form, core: Core) -> Iterator[Kernel]:
    if not isinstance(form, Quantize):
        return
    asm, op, count = Thumb(core, "helium_float"), form.operator, form.result.row_bytes
    thresholds = op.thresholds()
    with asm.function(saved=("r4", "r5")):
        asm("vpush {d8-d13}", "ldr r0, [r0]", "ldr r1, [r1]")
        for vector, value in (("q4", int(thresholds[-1])), ("q5", op.a_min), ("q6", op.a_max)):
            asm.constant("r3", value)
            asm(f"vdup.32 {vector}, r3")
        reciprocal = int(np.float32(1 / op.scale).view(np.int32))
        for register, value in zip(("r3", "r4", "r5"), (reciprocal, op.zero_point, op.nan_result)):
            asm.constant(register, value)
        asm.constant("r12", 1)
        with asm.predicated_loop(count, LANES):
            asm.comment("the magnitude, its whole steps, and one more from their threshold on")
            asm("vldrw.u32 q0, [r0], #16", "vabs.f32 q1, q0", "vmin.u32 q1, q1, q4")
            asm("vmul.f32 q2, q1, r3", "vcvt.u32.f32 q2, q2", "vldrw.u32 q3, [r2, q2, uxtw #2]")
            asm("vpt.s32 ge, q1, q3", "vaddt.i32 q2, q2, r12")
            asm.comment("the sign, the zero point, the clamp, and what a NaN gives")
            asm("vpt.s32 lt, q0, r12", "vnegt.s32 q2, q2", "vadd.i32 q2, q2, r4")
            asm("vmax.s32 q2, q2, q5", "vmin.s32 q2, q2, q6")
            asm("vpt.f32 ne, q0, q0", "vdupt.32 q2, r5", "vstrb.32 q2, [r1], #4")
        asm("vpop {d8-d13}")
    row = asm.built("quantize", f"Quantizes {count} floats.")
    table = PackedConstants(words(thresholds).tobytes(), "the least float for each number of steps")
    yield rowwise_kernel(
        "helium_float quantize", [form.source], form.result, row, table, safe_offset=0
    )
