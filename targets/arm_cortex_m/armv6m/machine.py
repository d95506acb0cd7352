"""Selects Armv6-M instructions for the scalar kernels.

Only eight registers take part in arithmetic, and a multiplication overwrites one of its factors.
So sums gather in the high registers, and a convolution takes one filter at a time: then every
operand is used once, and a single `ldm` brings several that may be overwritten.
"""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext

from cgen._backend.kernels.assembly.pointers import Location, Pointer
from cgen._backend.kernels.scalar.machine import Access, Operation, ScalarMachine, Tuning
from cgen._backend.kernels.scalar.values import Place, Register, Value
from cgen._base.dtypes import Array

from ..thumb import ACCESS_SUFFIXES, address, listed
from .assembly import LOW_REGISTERS, Armv6

# A signed load takes its offset from a register, and one `movs` sets that.
_REACH = {"word": 124, "half": 62, "byte": 31, "signed half": 255, "signed byte": 255}
_OFFSET_UNITS = {"word": 4, "half": 2}
_HALFWORD_PAIR_OFFSETS = range(0, 62, 2)
_SHORT_SCALING_OFFSETS = range(0, 54, 2)
_MNEMONICS = {
    "add": "adds",
    "subtract": "subs",
    "and": "ands",
    "multiply": "muls",
    "left": "lsls",
    "right": "asrs",
    "unsigned right": "lsrs",
}
# A multiplier is cut into pieces of so many bits, whose products with a short sum fit a word.
_PIECE_BITS = 11
# How far back `bne` and `b` go, less the instructions that end a loop.
_CONDITIONAL_REACH = 244
_BRANCH_REACH = 2030


class Armv6Machine(ScalarMachine):
    tuning = Tuning(
        convolution_filters=dict.fromkeys(range(2, 7), 1),
        packed_dense_groups=2,
        dense_groups=1,
        depthwise_accumulators=5,
        product_bytes=16,
        step_cycles=3.5,
        span_cycles=6,
    )
    work_registers = LOW_REGISTERS
    # The longest branch overwrites `lr`, which is therefore used last, and only by short loops.
    side_registers = ("r12", "r8", "r9", "r10", "r11", "lr")
    short_bits = 32 - _PIECE_BITS
    code: Armv6
    assembly = Armv6

    def frame(self, local_bytes: int, used: set[Register]) -> AbstractContextManager[None]:
        return self.code.function(local_bytes, used)

    def branch_back(self, pointer: Register, end: Place, label: int) -> None:
        with self.scope():
            self.code(f"cmp {pointer}, {end if isinstance(end, str) else self.in_register(end)}")
        distance = self.code.loop_bytes
        if distance <= _CONDITIONAL_REACH:
            self.code(f"bne {label}b")
            return
        assert distance <= _BRANCH_REACH or "lr" not in self.registers.taken
        done = self.code.new_label()
        self.code(f"beq {done}f", f"{'b' if distance <= _BRANCH_REACH else 'bl'} {label}b")
        self.code.place(done)

    def reaches(self, offset: int, access: Access) -> bool:
        return 0 <= offset <= _REACH[access] and offset % _OFFSET_UNITS.get(access, 1) == 0

    def load_at(self, register: Register, base: Register, offset: int, access: Access) -> None:
        load = f"ldr{ACCESS_SUFFIXES[access]} {register}"
        if access.startswith("signed"):
            self.code(f"movs {register}, #{offset}", f"{load}, [{base}, {register}]")
        else:
            self.code(f"{load}, {address(base, offset)}")

    def store_at(self, register: Register, base: Register, offset: int, access: Access) -> None:
        self.code(f"str{ACCESS_SUFFIXES[access]} {register}, {address(base, offset)}")

    def read_words(self, registers: Sequence[Register], pointer: Pointer) -> None:
        self.code(f"ldm {self.step(pointer, 4 * len(registers))}!, {listed(registers)}")

    def read_operands(self, registers: Sequence[Register], pointer: Pointer) -> None:
        self.read_words(registers, pointer)

    def write_words(self, registers: Sequence[Register], pointer: Pointer) -> None:
        self.code(f"stm {self.step(pointer, 4 * len(registers))}!, {listed(registers)}")

    def copy(self, result: Register, source: Register) -> None:
        self.code(f"mov {result}, {source}")

    def constant(self, register: Register, value: int) -> None:
        self.code.constant(register, value)

    def add_constant(self, result: Register, source: Register, amount: int) -> None:
        mnemonic, size = ("adds", amount) if amount >= 0 else ("subs", -amount)
        if source == "sp":
            self.code(f"add {result}, sp, #{amount}")
        elif result != source and size < 8:
            self.code(f"{mnemonic} {result}, {source}, #{size}")
        elif result != source:
            self.constant(result, size)
            self.code(f"{mnemonic} {result}, {source}, {result}")
        elif size <= 3 * 255:
            self.code(*(f"{mnemonic} {result}, #{min(rest, 255)}" for rest in range(size, 0, -255)))
        else:
            with self.scope():
                spare = self.take() if self.free else None
                holder = spare or next(each for each in LOW_REGISTERS if each != result)
                with nullcontext() if spare else self.code.borrowed(holder):
                    self.constant(holder, size)
                    self.code(f"{mnemonic} {result}, {result}, {holder}")

    def add(self, result: Place, first: Value, second: Value) -> None:
        if result == first and result in self.side_registers and second in LOW_REGISTERS:
            self.code(f"add {result}, {second}")
        else:
            super().add(result, first, second)

    def operate(
        self, operation: Operation, result: Register, first: Register, second: Value
    ) -> None:
        mnemonic = _MNEMONICS[operation]
        if isinstance(second, int):
            self.code(f"{mnemonic} {result}, {first}, #{second}")
        elif operation in ("add", "subtract"):
            self.code(f"{mnemonic} {result}, {first}, {second}")
        elif result == second != first:
            assert operation in ("and", "multiply")
            self.operate(operation, result, result, first)
        else:
            self.move(result, first)
            again = f", {result}" if operation == "multiply" else ""
            self.code(f"{mnemonic} {result}, {second}{again}")

    def multiply_add(
        self, total: Register, first: Register, second: Register, addend: Value | None, spent: bool
    ) -> None:
        with self.scope():
            product = first if spent else self.take()
            self.operate("multiply", product, first, second)
            if addend == total:
                self.code(f"add {total}, {product}")
                return
            if isinstance(addend, str):
                self.code(f"add {product}, {addend}")
            elif addend is not None:
                self.add(product, product, addend)
            self.move(total, product)

    def multiply_high(self, register: Register, multiplier: Place) -> None:
        """From the four products of halves."""
        assert isinstance(multiplier, Location)
        if multiplier.offset not in _HALFWORD_PAIR_OFFSETS:
            self.point_at(multiplier)
        base, offset = multiplier.pointer.register, multiplier.offset
        with self.scope():
            low, middle, half = self.take_several(3)
            self.code(
                f"uxth {low}, {register}",
                f"asrs {register}, {register}, #16",
                f"ldrh {half}, {address(base, offset)}",
                f"mov {middle}, {half}",
                f"muls {middle}, {low}, {middle}",
                f"lsrs {middle}, {middle}, #16",
                f"muls {half}, {register}, {half}",
                f"adds {middle}, {middle}, {half}",
                f"ldrh {half}, {address(base, offset + 2)}",
                f"muls {low}, {half}, {low}",
                f"muls {register}, {half}, {register}",
                f"uxth {half}, {middle}",
                f"adds {low}, {low}, {half}",
                f"lsrs {low}, {low}, #16",
                f"asrs {middle}, {middle}, #16",
                f"adds {register}, {register}, {low}",
                f"adds {register}, {register}, {middle}",
            )

    def multiply_high_half(self, register: Register, multiplier: Place) -> None:
        assert isinstance(multiplier, Location)
        with self.scope():
            low, half = self.take_several(2)
            self.load(half, Location(multiplier.pointer, multiplier.position + 2), "half")
            self.code(
                f"uxth {low}, {register}",
                f"muls {low}, {half}, {low}",
                f"lsrs {low}, {low}, #16",
                f"asrs {register}, {register}, #16",
                f"muls {register}, {half}, {register}",
                f"adds {register}, {register}, {low}",
            )

    @staticmethod
    def short_scaling(multiplier: Array, shift: Array) -> tuple[Array, Array]:
        """Each piece gets a halfword. A shift by a register heeds only its lowest byte."""
        low, middle, high = (
            multiplier >> _PIECE_BITS * n & (1 << _PIECE_BITS) - 1 for n in range(3)
        )
        return low | middle << 16, shift | high << 16

    def multiply_short(self, register: Register, multiplier: Place, left: int) -> None:
        assert isinstance(multiplier, Location)
        if multiplier.offset not in _SHORT_SCALING_OFFSETS:
            self.point_at(multiplier)
        low, middle, high = (
            address(multiplier.pointer.register, multiplier.offset + offset)
            for offset in (0, 2, 10)
        )
        with self.scope():
            carried, piece = self.take_several(2)
            self.code(
                f"ldrh {carried}, {low}",
                f"muls {carried}, {register}, {carried}",
                f"asrs {carried}, {carried}, #{_PIECE_BITS}",
                f"ldrh {piece}, {middle}",
                f"muls {piece}, {register}, {piece}",
                f"adds {carried}, {carried}, {piece}",
                f"asrs {carried}, {carried}, #{_PIECE_BITS}",
                f"ldrh {piece}, {high}",
                f"muls {register}, {piece}, {register}",
                f"adds {register}, {register}, {carried}",
                f"asrs {register}, {register}, #{32 - 2 * _PIECE_BITS - left}",
            )

    def add_carry(self, register: Register, first: Register, second: Register) -> None:
        self.code(f"cmn {first}, {second}", f"movs {first}, #0", f"adcs {register}, {first}")

    def clamp(self, register: Register, low: int, high: int) -> None:
        with self.scope():
            mask = self.take()
            self.code(f"asrs {mask}, {register}, #31", f"ands {register}, {mask}")
            self.add(register, register, high - low)
            self.code(f"asrs {mask}, {register}, #31", f"bics {register}, {mask}")
            self.add(register, register, low)
