"""TFLite's softmax of 8-bit values. A pixel takes three loops: its maximum, its sum, its result.

VQRDMULH is gemmlowp's rounding product, so the reciprocal of the sum is found in a vector too.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from cgen._backend.kernels.kernel import Kernel
from cgen._backend.kernels.offers import rowwise_kernel
from cgen._backend.kernels.packing import PackedConstants
from cgen._base.cores.core import Core
from cgen._base.dtypes import integer_range, item_bytes
from cgen._base.numbers import round_up
from cgen._ir.ops.integer import arithmetic
from cgen._lowering.layers.forms import Form, Softmax

from ..thumb import Thumb

_SOURCE, _RESULT, _TABLE, _PIXELS = "r0", "r1", "r2", "r3"
_TOTAL, _CURSOR, _SHIFT, _TEMPORARY = "r4", "r5", "r6", "r12"
# In every lane: the largest input, the last index of the table, and the reciprocal of the sum.
_LARGEST, _LAST, _INVERSE = "q2", "q3", "q4"
_LANES = 4


def softmax_kernels(form: Form, core: Core) -> Iterator[Kernel]:
    if not isinstance(form, Softmax) or form.source.channels >= arithmetic.SOFTMAX_SATURATES_FROM:
        return
    source, result, asm = form.source, form.result, Thumb(core, "helium")
    table = arithmetic.softmax_table(form.multiplier, form.shift)
    with asm.function(saved=(_TOTAL, _CURSOR, _SHIFT)):
        asm("vpush {d8-d9}", f"ldr {_SOURCE}, [{_SOURCE}]", f"ldr {_RESULT}, [{_RESULT}]")
        _fill(asm, _LAST, len(table) - 1)
        with asm.loop(source.width, _PIXELS):
            _find_largest(asm, form)
            asm.constant(_TOTAL, 0)
            with _each_power(asm, form):
                asm("vrshr.u32 q1, q1, #12", f"vaddva.u32 {_TOTAL}, q1")
            _invert_total(asm, 8 * item_bytes(result.dtype))
            _store_shares(asm, form)
            asm.add(_SOURCE, _SOURCE, source.pixel_bytes)
        asm("vpop {d8-d9}")
    row = asm.built("softmax", f"The softmax of {source.width} times {source.channels} elements.")
    powers = PackedConstants(table.astype("<i4").tobytes(), "exp, by the distance from the maximum")
    safe_offset = 0 if result.pixel_bytes == source.pixel_bytes else None
    yield rowwise_kernel("helium softmax", [source], result, row, powers, safe_offset=safe_offset)


def _fill(asm: Thumb, vector: str, value: int) -> None:
    asm.constant(_TEMPORARY, value)
    asm(f"vdup.32 {vector}, {_TEMPORARY}")


def _sign(form: Softmax) -> str:
    return "u" if form.source.dtype == "uint8" else "s"


def _find_largest(asm: Thumb, form: Softmax) -> None:
    asm.constant(_TOTAL, integer_range(form.source.dtype)[0])
    asm(f"mov {_CURSOR}, {_SOURCE}")
    with asm.predicated_loop(form.source.channels, 16):
        asm(f"vldrb.u8 q0, [{_CURSOR}], #16", f"vmaxv.{_sign(form)}8 {_TOTAL}, q0")
    asm(f"vdup.32 {_LARGEST}, {_TOTAL}")


@contextmanager
def _each_power(asm: Thumb, form: Softmax) -> Iterator[None]:
    """A loop that has the exponentials in q1."""
    asm(f"mov {_CURSOR}, {_SOURCE}")
    with asm.predicated_loop(form.source.channels, _LANES):
        asm(f"vldrb.{_sign(form)}32 q0, [{_CURSOR}], #{_LANES}", f"vsub.i32 q0, {_LARGEST}, q0")
        asm(f"vmin.u32 q0, q0, {_LAST}", f"vldrw.u32 q1, [{_TABLE}, q0, uxtw #2]")
        yield


def _invert_total(asm: Thumb, bits: int) -> None:
    asm.comment("The reciprocal of the sum by Newton's method, and the shift that goes with it.")
    asm(f"clz {_SHIFT}, {_TOTAL}", f"lsl {_TOTAL}, {_TOTAL}, {_SHIFT}")
    asm(f"lsr {_TOTAL}, {_TOTAL}, #1", f"sub {_SHIFT}, {_SHIFT}, #{43 - bits}")
    _fill(asm, "q0", arithmetic.NEWTON_SLOPE)
    asm.constant(_CURSOR, arithmetic.NEWTON_START)
    asm(f"vqrdmulh.s32 q0, q0, {_TOTAL}", f"vadd.i32 {_INVERSE}, q0, {_CURSOR}")
    _fill(asm, "q1", 1 << 29)
    for _ in range(3):
        asm(f"vqrdmulh.s32 q0, {_INVERSE}, {_TOTAL}", "vsub.i32 q0, q1, q0")
        asm(f"vqrdmulh.s32 q0, q0, {_INVERSE}", "vshl.i32 q0, q0, #2")
        asm(f"vadd.i32 {_INVERSE}, {_INVERSE}, q0")
    asm(f"vqadd.s32 {_INVERSE}, {_INVERSE}, {_INVERSE}")


def _store_shares(asm: Thumb, form: Softmax) -> None:
    result, size = form.result, item_bytes(form.result.dtype)
    asm.constant(_TOTAL, integer_range(result.dtype)[0])
    with _each_power(asm, form):
        asm(
            f"vqrdmulh.s32 q1, q1, {_INVERSE}",
            f"vrshl.s32 q1, {_SHIFT}",
            f"vadd.i32 q1, q1, {_TOTAL}",
        )
        # A whole share is one step beyond the range, so narrowing must saturate.
        sign = "u" if result.dtype == "uint8" else "s"
        asm(*(f"vqmovnb.{sign}{bits} q1, q1" for bits in (32, 16)[: 3 - size]))
        asm(f"vstr{'bh'[size - 1]}.32 q1, [{_RESULT}], #{_LANES * size}")
    asm.add(_RESULT, _RESULT, (result.channels - round_up(result.channels, _LANES)) * size)
