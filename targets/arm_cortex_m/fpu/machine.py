"""Float kernels on the single-precision FPU of Cortex-M4, M7 and M33.

A product is a multiplication and an addition: 2 cycles on Cortex-M4, where VFMA takes 3. Each
addition comes one product late, since a result that is used at once costs a further cycle.
"""

from __future__ import annotations

from collections.abc import Sequence

from cgen._backend.kernels.floating.machine import BaseOffset, Product

from ..thumb import address
from .frame import TEMPORARY, ThumbMachine

_PRODUCTS = ("s0", "s1")
_BYTES = ("r9", "r10", "r11", TEMPORARY)


class ThumbFpu(ThumbMachine):
    name = "fpu"
    reserved = len(_PRODUCTS)
    registers = tuple(f"s{number}" for number in range(len(_PRODUCTS), 32))
    weight_batch = 4
    sources = ("r4", "r5", "r6", "r7", "r8")
    reach = 1020
    product_bytes = 8

    def read_floats(self, registers: Sequence[str]) -> None:
        listed = f"{registers[0]}-{registers[-1]}" if len(registers) > 1 else registers[0]
        self.asm(f"vldmia {self.stream}!, {{{listed}}}")

    def read_bytes(self, registers: Sequence[str]) -> None:
        for first in range(0, len(registers), len(_BYTES)):
            pairs = list(zip(registers[first:], _BYTES))
            self.asm(*(f"ldrsb {byte}, [{self.stream}], #1" for _, byte in pairs))
            self.asm(*(f"vmov {register}, {byte}" for register, byte in pairs))
        self.asm(*(f"vcvt.f32.s32 {register}, {register}" for register in registers))

    def load(self, register: str, place: BaseOffset, count: int) -> None:
        self.asm(f"vldr {register}, {address(*place)}")

    def store(self, register: str, place: BaseOffset, count: int) -> None:
        self.asm(f"vstr {register}, {address(*place)}")

    def clear(self, registers: Sequence[str]) -> None:
        self.asm.constant(TEMPORARY, 0)
        self.asm(*(f"vmov {register}, {TEMPORARY}" for register in registers))

    def copy(self, target: str, source: str) -> None:
        self.asm(f"vmov.f32 {target}, {source}")

    def accumulate(self, products: Sequence[Product]) -> None:
        pending: list[str] = []
        for index, (total, weight, value) in enumerate(products):
            held = _PRODUCTS[index % len(_PRODUCTS)]
            self.asm(f"vmul.f32 {held}, {weight}, {value}", *pending)
            pending = [f"vadd.f32 {total}, {total}, {held}"]
        self.asm(*pending)

    def clamp(self, registers: Sequence[str], spare: str) -> None:
        # Neither condition holds after an unordered comparison.
        for bound, beyond in zip(self.bounds, ("mi", "gt")):
            if bound is None:
                continue
            self.asm.constant(TEMPORARY, bound)
            self.asm(f"vmov {spare}, {TEMPORARY}")
            for register in registers:
                self.asm(f"vcmp.f32 {register}, {spare}", "vmrs APSR_nzcv, fpscr")
                self.asm(f"it {beyond}", f"vmov{beyond}.f32 {register}, {spare}")
