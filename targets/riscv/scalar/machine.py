"""Selects RV32IM instructions for the scalar kernels."""

from __future__ import annotations

from contextlib import AbstractContextManager

from cgen._backend.kernels.scalar.machine import (
    BYTE_RANGE,
    Access,
    Operation,
    ScalarMachine,
    Tuning,
)
from cgen._backend.kernels.scalar.values import Place, Register, Value

from ..assembly import CALLEE_SAVED, REGISTERS, RiscV, is_immediate

_LOADS = {"word": "lw", "signed half": "lh", "byte": "lbu", "signed byte": "lb"}
_STORES = {"word": "sw", "half": "sh", "byte": "sb"}
_MNEMONICS = {
    "add": "add",
    "subtract": "sub",
    "and": "and",
    "multiply": "mul",
    "high product": "mulhsu",
    "left": "sll",
    "right": "sra",
    "unsigned right": "srl",
}


class Rv32Machine(ScalarMachine):
    tuning = Tuning(
        convolution_filters={2: 8, 3: 7, 4: 5, 5: 4, 6: 3},
        packed_dense_groups=6,
        dense_groups=4,
        depthwise_accumulators=12,
        product_bytes=8,
        step_cycles=1,
        span_cycles=1,
    )
    work_registers = REGISTERS
    has_fast_high_products = True
    code: RiscV
    assembly = RiscV

    def frame(self, local_bytes: int, used: set[Register]) -> AbstractContextManager[None]:
        return self.code.function(local_bytes, [each for each in CALLEE_SAVED if each in used])

    def branch_back(self, pointer: Register, end: Place, label: int) -> None:
        with self.scope():
            self.code.branch_back("bne", f"{pointer}, {self.in_register(end)}", label)

    def reaches(self, offset: int, access: Access) -> bool:
        return is_immediate(offset)

    def load_at(self, register: Register, base: Register, offset: int, access: Access) -> None:
        self.code(f"{_LOADS[access]} {register}, {offset}({base})")

    def store_at(self, register: Register, base: Register, offset: int, access: Access) -> None:
        self.code(f"{_STORES[access]} {register}, {offset}({base})")

    def copy(self, result: Register, source: Register) -> None:
        self.code(f"mv {result}, {source}")

    def constant(self, register: Register, value: int) -> None:
        self.code.constant(register, value)

    def add_constant(self, result: Register, source: Register, amount: int) -> None:
        with self.scope():
            small = result != source or is_immediate(amount)
            self.code.add(result, source, amount, None if small else self.take())

    def operate(
        self, operation: Operation, result: Register, first: Register, second: Value
    ) -> None:
        suffix = "i" if isinstance(second, int) else ""
        self.code(f"{_MNEMONICS[operation]}{suffix} {result}, {first}, {second}")

    def multiply_add(
        self, total: Register, first: Register, second: Register, addend: Value | None, spent: bool
    ) -> None:
        with self.scope():
            # A product of its own lets the next load into `first` start before the addition.
            product = (
                total if addend != total else first if spent and not self.free else self.take()
            )
            self.code(f"mul {product}, {first}, {second}")
            if addend is not None:
                self.add(total, total, product if addend == total else addend)

    def multiply_high(self, register: Register, multiplier: Place) -> None:
        with self.scope():
            self.code(f"mulh {register}, {register}, {self.in_register(multiplier)}")

    def add_carry(self, register: Register, first: Register, second: Register) -> None:
        self.code(f"add {first}, {first}, {second}", f"sltu {first}, {first}, {second}")
        self.add(register, register, first)

    @staticmethod
    def clamp_origin(low: int, high: int) -> int:
        return low if high - low == BYTE_RANGE else high

    def clamp(self, register: Register, low: int, high: int) -> None:
        with self.scope():
            mask = self.take()
            if high - low == BYTE_RANGE:
                # Outside the range this leaves 0, less 1 above it, which as a byte is 255.
                self.code(f"sltiu {mask}, {register}, 256", f"mul {mask}, {mask}, {register}")
                self.code(
                    f"slti {register}, {register}, 256", f"add {register}, {register}, {mask}"
                )
                self.add(register, register, low - 1)
                return
            self.code(f"srai {mask}, {register}, 31", f"and {register}, {register}, {mask}")
            self.add(register, register, high - low)
            self.code(f"sgtz {mask}, {register}", f"mul {register}, {register}, {mask}")
            self.add(register, register, low)
