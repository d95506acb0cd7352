"""Float kernels on Helium. A vector holds four filters.

A convolution's inputs stay in core registers, two to a load, since VFMA can multiply a vector by
one of those. That leaves seven of the eight vector registers for sums.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from cgen._backend.kernels.floating.machine import BaseOffset, Product
from cgen._backend.kernels.walk import Level

from ..fpu.frame import TEMPORARY, ThumbMachine
from ..thumb import address


class HeliumFloat(ThumbMachine):
    name = "helium_float"
    lanes = 4
    registers = tuple(f"q{number}" for number in range(8))
    sources = ("r4", "r5", "r6")
    reach = 508
    inputs_per_load = 2
    input_registers = ("r7", "r8", "r9", "r10", "r11", TEMPORARY)

    @contextmanager
    def loop(self, times: int, level: Level) -> Iterator[None]:
        if level != Level.DEPTH:
            with super().loop(times, level):
                yield
            return
        with self.asm.low_overhead_loop(times):
            yield

    def read_floats(self, registers: Sequence[str]) -> None:
        self.asm(*(f"vldrw.u32 {register}, [{self.stream}], #16" for register in registers))

    def read_bytes(self, registers: Sequence[str]) -> None:
        for register in registers:
            self.asm(f"vldrb.s32 {register}, [{self.stream}], #4")
            self.asm(f"vcvt.f32.s32 {register}, {register}")

    def load(self, register: str, place: BaseOffset, count: int) -> None:
        self.asm(f"vldrw{self._predicate(count)}.u32 {register}, {address(*place)}")

    def store(self, register: str, place: BaseOffset, count: int) -> None:
        self.asm(f"vstrw{self._predicate(count)}.32 {register}, {address(*place)}")

    def _predicate(self, count: int) -> str:
        """Limits the next instruction to the first lanes, and gives the suffix that it needs."""
        if count == self.lanes:
            return ""
        self.asm.constant(TEMPORARY, count)
        self.asm(f"vctp.32 {TEMPORARY}", "vpst")
        return "t"

    def load_inputs(self, registers: Sequence[str], place: BaseOffset) -> None:
        mnemonic = "ldrd" if len(registers) == 2 else "ldr"
        self.asm(f"{mnemonic} {', '.join(registers)}, {address(*place)}")

    def clear(self, registers: Sequence[str]) -> None:
        self.asm(*(f"vmov.i32 {register}, #0" for register in registers))

    def copy(self, target: str, source: str) -> None:
        self.asm(f"vmov {target}, {source}")

    def accumulate(self, products: Sequence[Product]) -> None:
        self.asm(*(f"vfma.f32 {', '.join(product)}" for product in products))

    def clamp(self, registers: Sequence[str], spare: str) -> None:
        # VMAXNM would drop a NaN, and "lt" holds for one, so both tests are "gt".
        for bound, is_low in zip(self.bounds, (True, False)):
            if bound is None:
                continue
            self.asm.constant(TEMPORARY, bound)
            self.asm(f"vdup.32 {spare}, {TEMPORARY}")
            for register in registers:
                larger, smaller = (spare, register) if is_low else (register, spare)
                self.asm(f"vpt.f32 gt, {larger}, {smaller}", f"vorrt {register}, {spare}, {spare}")
