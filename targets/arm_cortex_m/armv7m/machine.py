"""Selects Armv7-M instructions for the scalar kernels.

A long multiplication takes up to five cycles on Cortex-M3, so only requantization uses one. Loads
in a row overlap, but not those that move their base, so the product loops use offsets.
"""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import AbstractContextManager

from cgen._backend.kernels.assembly.pointers import Location, Pointer
from cgen._backend.kernels.scalar.machine import (
    BYTE_RANGE,
    STORES,
    Access,
    Operation,
    ScalarMachine,
    Tuning,
)
from cgen._backend.kernels.scalar.values import Place, Register, Shifted, Value

from ..saturation import Saturation
from ..thumb import ACCESS_SUFFIXES, CALLEE_SAVED, MAX_OFFSET, REGISTERS, Thumb, address, listed

_MNEMONICS = {
    "add": "add",
    "subtract": "sub",
    "and": "and",
    "multiply": "mul",
    "left": "lsl",
    "right": "asr",
    "unsigned right": "lsr",
}


def _operand(value: Value) -> str:
    if isinstance(value, Shifted):
        return f"{value.register}, {'lsl' if value.amount > 0 else 'asr'} #{abs(value.amount)}"
    return f"#{value}" if isinstance(value, int) else str(value)


class Armv7Machine(ScalarMachine):
    tuning = Tuning(
        convolution_filters={2: 4, 3: 2, 4: 2},
        packed_dense_groups=2,
        dense_groups=2,
        depthwise_accumulators=6,
        product_bytes=6.6,
        step_cycles=2,
        span_cycles=2,
    )
    work_registers = REGISTERS
    borrows_for_products = 0
    code: Thumb
    assembly = Thumb

    def frame(self, local_bytes: int, used: set[Register]) -> AbstractContextManager[None]:
        return self.code.function(local_bytes, [each for each in CALLEE_SAVED if each in used])

    def accumulators(self, count: int) -> list[Register]:
        """The high registers, so that loads into the low ones can have 16-bit encodings."""
        return self.registers.take(count, self.registers.free(self.work_registers)[-count:])

    def branch_back(self, pointer: Register, end: Place, label: int) -> None:
        with self.scope():
            self.code(f"cmp {pointer}, {self.in_register(end)}")
        self.code.branch_back("ne", label)

    def reaches(self, offset: int, access: Access) -> bool:
        return -255 <= offset <= MAX_OFFSET

    def load_at(self, register: Register, base: Register, offset: int, access: Access) -> None:
        self.code(f"ldr{ACCESS_SUFFIXES[access]} {register}, {address(base, offset)}")

    def store_at(self, register: Register, base: Register, offset: int, access: Access) -> None:
        self.code(f"str{ACCESS_SUFFIXES[access]} {register}, {address(base, offset)}")

    def write(self, register: Register, pointer: Pointer, size: int = 1) -> None:
        suffix = ACCESS_SUFFIXES[STORES[size]]
        self.code(f"str{suffix} {register}, [{self.step(pointer, size)}], #{size}")

    def read_words(self, registers: Sequence[Register], pointer: Pointer) -> None:
        self.code.load_words(registers, self.step(pointer, 4 * len(registers)))

    def spill(self, registers: Sequence[Register], start: Location) -> None:
        with self.scope():
            base = self.take() if start.offset else start.pointer.register
            self.add_constant(base, start.pointer.register, start.offset)
            self.code(f"stm {base}, {listed(registers)}")

    def shifted(self, value: Register | Shifted, amount: int) -> Register | Shifted:
        if isinstance(value, Shifted):
            return Shifted(value.register, value.amount + amount)
        return Shifted(value, amount)

    def subtract(self, result: Place, first: Value, second: Value) -> None:
        if isinstance(first, Shifted) and isinstance(result, str) and isinstance(second, str):
            self.code(f"rsb {result}, {second}, {_operand(first)}")
        else:
            super().subtract(result, first, second)

    def copy(self, result: Register, source: Register) -> None:
        self.code(f"mov {result}, {source}")

    def constant(self, register: Register, value: int) -> None:
        self.code.constant(register, value)

    def add_constant(self, result: Register, source: Register, amount: int) -> None:
        self.code.add(result, source, amount)

    def holds(self, operation: Operation, second: Value) -> bool:
        shifts_operand = isinstance(second, Shifted) and operation in ("add", "subtract", "and")
        return shifts_operand or super().holds(operation, second)

    def operate(
        self, operation: Operation, result: Register, first: Register, second: Value
    ) -> None:
        self.code(f"{_MNEMONICS[operation]} {result}, {first}, {_operand(second)}")

    def multiply_add(
        self, total: Register, first: Register, second: Register, addend: Value | None, spent: bool
    ) -> None:
        with self.scope():
            if addend is None:
                self.code(f"mul {total}, {first}, {second}")
            else:
                self.code(f"mla {total}, {first}, {second}, {self.in_register(addend)}")

    def multiply_high(self, register: Register, multiplier: Place) -> None:
        with self.scope():
            low = self.take()
            self.code(f"smull {low}, {register}, {register}, {self.in_register(multiplier, low)}")

    def add_carry(self, register: Register, first: Register, second: Register) -> None:
        self.code(f"cmn {first}, {second}", f"adc {register}, {register}, #0")

    @staticmethod
    def clamp_origin(low: int, high: int) -> int:
        return 0 if high - low <= BYTE_RANGE else Saturation("int16", low, high).origin

    def clamp(self, register: Register, low: int, high: int) -> None:
        if high - low > BYTE_RANGE:
            Saturation("int16", low, high).emit(self.code, register)
            return
        self.code(f"{'ssat' if high <= 127 else 'usat'} {register}, #8, {register}")
        if low > (-128 if high <= 127 else 0):
            self._limit(register, low, "lt")
        if high not in (127, 255):
            self._limit(register, high, "gt")

    def _limit(self, register: Register, bound: int, condition: str) -> None:
        compare, move = ("cmp", "mov") if bound >= 0 else ("cmn", "mvn")
        self.code(f"{compare} {register}, #{abs(bound)}", f"it {condition}")
        self.code(f"{move}{condition} {register}, #{max(bound, ~bound)}")
