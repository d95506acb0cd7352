"""Helium as a vector machine. It uses integer instructions only.

A vector of 32-bit lanes is one Q register, or with eight lanes two: the even lanes and the odd
ones, which is how widening products and narrowing moves see a register. Vectors start at q0, and
the registers after those in use are temporaries, as is r12.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import cycle

from cgen._backend.kernels.assembly.pointers import Location, Pointer
from cgen._backend.kernels.packing import tiled, words
from cgen._backend.kernels.vector.machine import Combination, Tap, used_strips
from cgen._backend.kernels.vector.scaling import LaneOp, LaneStep, VectorEpilogue
from cgen._base.cores.core import Core
from cgen._base.dtypes import Array, integer_range, item_bytes
from cgen._base.numbers import ceil_div, round_up

from ..thumb import LOAD
from .moves import VECTOR_BYTES, HeliumMoves
from .taps import FACTORS, LaggingSums

# The first register of each strip in one turn of a loop that overlaps them.
_BANKS = (0, 2, 0, 2)

_RIGHT_SHIFTS = (LaneOp.SHIFT_RIGHT, LaneOp.ROUND_RIGHT)
_BY_IMMEDIATE = {
    LaneOp.SHIFT_LEFT: "vshl.i32",
    LaneOp.SHIFT_RIGHT: "vshr.s32",
    LaneOp.ROUND_RIGHT: "vrshr.s32",
}
# A register shifts to the right by being negative.
_BY_REGISTER = {
    LaneOp.ADD: "vadd.i32",
    LaneOp.MULTIPLY: "vmul.i32",
    LaneOp.SHIFT_LEFT: "vshl.s32",
    LaneOp.SHIFT_RIGHT: "vshl.s32",
    LaneOp.ROUND_RIGHT: "vrshl.s32",
    LaneOp.HIGH: "vmulh.s32",
    LaneOp.ROUND_HIGH: "vqrdmulh.s32",
}
_COMBINATIONS = {"add": "vadd.i", "sub": "vsub.i", "mul": "vmul.i", "max": "vmax.s"}


class Helium(HeliumMoves):
    title = feature = "helium"
    # Narrowing keeps the integer pipe busy, and the same product can add the zero point.
    shifts_by_products = "always"

    def __init__(self, core: Core) -> None:
        super().__init__(core)
        self._lanes, self._bits = 4, 32
        # The number of the register that holds vector 0.
        self._bank = 0
        # Whether loads and stores of the operands must be predicated one by one.
        self._masked = False
        self._lagging = LaggingSums(self)

    @contextmanager
    def among_sums(self, lanes: int, temporaries: Sequence[str], *, masked: bool) -> Iterator[None]:
        """For an epilogue that can be mixed with products: it changes no core register."""
        self._lanes, self._bits, self._masked = lanes, 32, masked
        self._temporaries, self._among_sums, self._mask_bytes = cycle(temporaries), True, None
        yield
        self._among_sums = False

    @staticmethod
    def lanes(count: int, bits: int) -> int:
        return 128 // bits

    @staticmethod
    def product_lanes(count: int) -> int:
        return 8

    @staticmethod
    def strip_words(operation: LaneOp, operands: Array, lanes: int) -> Array:
        strips = tiled(-operands if operation in _RIGHT_SHIFTS else operands, lanes)
        return words(strips[:, [*range(0, 8, 2), *range(1, 8, 2)]] if lanes == 8 else strips)

    @contextmanager
    def strips(self, count: int, lanes: int, bits: int = 32) -> Iterator[None]:
        paired = lanes * bits > 128
        if paired:
            self.reserve_vectors(FACTORS)
        self._temporaries = cycle(FACTORS if paired else ("q2", "q3"))
        # A loop's own predicate would cut the last 32-bit lane of an odd count in half.
        if count == lanes or (paired and count % 2):
            with self.counted_strips(count, lanes, "lr", bits):
                yield
            return
        self._lanes, self._bits, self._masked = lanes, bits, False
        with self.predicated_loop(count, lanes):
            yield

    def overlap_strips(self, strips: int, lanes: int, strip: Callable[[], None]) -> int:
        if strips < 2 * len(_BANKS):
            return 0
        self.reserve_vectors(["q4", "q5"])
        self._lanes, self._bits, self._masked = lanes, 32, False
        self._temporaries = cycle(("q4", "q5"))
        with self.low_overhead_loop(strips // len(_BANKS)):
            for bank in _BANKS:
                self._bank = bank
                strip()
        self._bank = 0
        return strips - strips % len(_BANKS)

    @contextmanager
    def counted_strips(
        self, count: int, lanes: int, counter: str, bits: int = 32
    ) -> Iterator[None]:
        """Strips in a plain loop, which predicates nothing but the operands' loads and stores."""
        self._lanes, self._bits, self._masked = lanes, bits, count % lanes > 0
        self._mask_bytes = None
        if not self._masked:
            with self.loop(count // lanes, counter):
                yield
            return
        self.constant(counter, count)
        with self.repeat(ceil_div(count, lanes), "gt"):
            self(f"vctp.{128 // lanes} {counter}")
            yield
            self(f"subs {counter}, {counter}, #{lanes}")

    def set_lanes(self, register: str, lane: int, lower: str, upper: str) -> None:
        """Moves two scalars to 32-bit lane 0 or 1, and to the lane two above it."""
        self(f"vmov {register}[{lane + 2}], {register}[{lane}], {lower}, {upper}")

    def _parts(self, vector: int) -> list[str]:
        count = self._lanes * self._bits // 128
        return [self._name(vector * count + part) for part in range(count)]

    def _name(self, number: int) -> str:
        return f"q{self._bank + number}"

    def _strip(self, verb: str, register: str, place: Location, dtype: str) -> None:
        self.transfer(verb, register, place, item_bytes(dtype), self._lanes, masked=self._masked)

    def read(self, vector: int, source: Location, dtype: str) -> None:
        self._strip("vldr", self._name(vector), source, dtype)

    def read_one(self, vector: int, pointer: Pointer, dtype: str) -> None:
        self(f"{LOAD[dtype]} r12, [{pointer.register}]", f"vdup.32 {self._name(vector)}, r12")

    def read_words(self, vector: int, stream: Pointer) -> None:
        for part in self._parts(vector):
            self.transfer("vldr", part, stream.next, 4, 4)

    def write(self, vector: int, target: Location, dtype: str) -> None:
        self._strip("vstr", self._name(vector), target, dtype)

    def splat(self, vector: int, value: int) -> None:
        self._splat(self._name(vector), value, self._bits)

    def duplicate(self, vector: int, original: int) -> None:
        self(*(f"vmov {to}, {of}" for to, of in zip(self._parts(vector), self._parts(original))))

    def combine(self, how: Combination, vector: int, other: int) -> None:
        result = self._name(vector)
        self(f"{_COMBINATIONS[how]}{self._bits} {result}, {result}, {self._name(other)}")

    def add_multiple(self, vector: int, other: int, factor: int) -> None:
        self(f"vmla.s32 {self._name(vector)}, {self._name(other)}, {self._scalar(factor, 'r12')}")

    def clamp(self, vector: int, low: int, high: int, dtype: str) -> None:
        bits, result = 8 * item_bytes(dtype), self._name(vector)
        for name, bound, limit in zip(("vmax", "vmin"), (low, high), integer_range(dtype)):
            if bound != limit:
                self(f"{name}.s{bits} {result}, {result}, {self._vector(bound, bits)}")

    def look_up(self, vector: int, indices: int, table: str) -> None:
        self(f"vldrb.u8 {self._name(vector)}, [{table}, {self._name(indices)}]")

    def apply(self, step: LaneStep, vectors: Sequence[int], stream: Pointer | None = None) -> None:
        operation, value = step.operation, step.operand
        for registers in zip(*map(self._parts, vectors)):
            if value is None:
                assert stream is not None
                operand = self._read_operand(stream)
            elif operation in _BY_IMMEDIATE or operation is LaneOp.ADD_IF_NEGATIVE:
                operand = f"#{value}"
            else:
                operand = (self._vector if operation is LaneOp.HIGH else self._operand)(value, 32)
            for register in registers:
                if operation is LaneOp.ADD_IF_NEGATIVE:
                    self._add_if_negative(register, operand)
                else:
                    names = _BY_IMMEDIATE if operand[0] == "#" else _BY_REGISTER
                    self(f"{names[operation]} {register}, {register}, {operand}")

    def _read_operand(self, stream: Pointer) -> str:
        operand = next(self._temporaries)
        self.transfer("vldr", operand, stream.at() if self._among_sums else stream.next, 4, 4)
        stream.advance(VECTOR_BYTES * self._among_sums)
        return operand

    def _add_if_negative(self, register: str, operand: str) -> None:
        sign = next(each for each in self._temporaries if each != operand)
        self(f"vshr.{'u' if operand == '#1' else 's'}32 {sign}, {register}, #31")
        if operand[0] == "q":
            self(f"vand {sign}, {sign}, {operand}")
        self(f"vadd.i32 {register}, {register}, {sign}")

    def finish(
        self, epilogue: VectorEpilogue, targets: Sequence[Location], stream: Pointer | None = None
    ) -> None:
        steps, shifts = _fused_shifts(epilogue)
        vectors = range(len(targets))
        registers = [part for vector in vectors for part in self._parts(vector)]
        # The last product of each channel can add the zero point, if a core register may hold it.
        adds = epilogue.steps[-1:] == (LaneStep(LaneOp.ROUND_HIGH, None),) and not self._among_sums
        for step in steps[: len(steps) - adds]:
            self.apply(step, vectors, stream)
        if adds:
            assert stream is not None
            zero_point = self._scalar(epilogue.zero_point, "r12")
            for parts in zip(*map(self._parts, vectors)):
                factor = self._read_operand(stream)
                self(*(f"vqrdmlash.s32 {part}, {factor}, {zero_point}" for part in parts))
            epilogue = replace(epilogue, zero_point=0)
        if epilogue.zero_point and epilogue.dtype != "int8":
            for register in registers:
                self(f"vqadd.s32 {register}, {register}, {self._operand(epilogue.zero_point, 32)}")
        if epilogue.dtype == "int32":
            assert self._lanes == 4
            for vector in vectors:
                self.clamp(vector, epilogue.low, epilogue.high, epilogue.dtype)
        else:
            # Two registers narrow into one: the halves of a vector, or else two vectors.
            for first in range(0, len(registers), 2):
                self._narrow(epilogue, first, registers[first : first + 2], shifts)
            if self._lanes == 4 and len(targets) == 2:
                self("vrev32.16 q1, q0")
        for vector, target in enumerate(targets):
            self._strip("vstr", self._parts(vector)[0], target, epilogue.dtype)

    def _narrow(
        self, epilogue: VectorEpilogue, vector: int, pair: list[str], shifts: tuple[int, int]
    ) -> None:
        result, zero_point = pair[0], epilogue.zero_point
        for register, half in zip(pair, "bt"):
            self._saturate(f"{half}.s32 {result}, {register}", shifts[0])
        if epilogue.dtype == "int8":
            if zero_point:
                self(f"vqadd.s16 {result}, {result}, {self._operand(zero_point, 16)}")
            self._saturate(f"b.s16 {result}, {result}", shifts[1])
        self.clamp(vector, epilogue.low, epilogue.high, epilogue.dtype)

    def _saturate(self, rest: str, shift: int) -> None:
        self(f"vqrshrn{rest}, #{shift}" if shift else f"vqmovn{rest}")

    def add_taps(
        self,
        taps: Sequence[Tap],
        weights: Pointer,
        dtype: str,
        padding: int | None,
        *,
        starts: bool,
    ) -> None:
        sums, held = self._lagging, dict[Location | None, str]()
        for number, (columns, following) in enumerate(zip(taps, [*taps[1:], ()])):
            used = used_strips(columns, padding)
            if not used:
                self.add(weights.register, weights.register, self._lanes)
                continue
            factor = sums.take()
            self._strip("vldr", factor, weights.next, "int8")
            for pixel, column in used.items():
                if column not in held:
                    held[column] = sums.take()
                    if column:
                        self._strip("vldr", held[column], column, dtype)
                    elif padding is not None:
                        self._splat(held[column], padding, 16)
                register, later = held[column], [used[each] for each in used if each > pixel]
                dead = [] if column in (*later, *following[:1]) else [held.pop(column)]
                dead += [] if later else [factor]
                start = self._parts(len(columns) - 1 if starts and number == 0 else pixel)
                sums.add_product(self._parts(pixel), start, register, factor, dead=dead)
        sums.flush()

    def dot_products(self, first: str, matrix: str, rows: int, depth: int, sums: str) -> int:
        totals, pointer = ("r6", "r8", "r10", "r12")[:rows], Pointer(matrix, self.look_back)
        for total in totals:
            self.constant(total, 0)
        with self.strips(depth, 16, 8):
            self.read(0, Pointer(first).next, "int8")
            for row, total in enumerate(totals):
                self.read(1, pointer.at(row * depth), "int8")
                self(f"vmladava.s8 {total}, q0, q1")
            self.seek(pointer, self.look_back + 16)
        self.store_words(totals, sums)
        return round_up(depth, 16)


def _fused_shifts(epilogue: VectorEpilogue) -> tuple[tuple[LaneStep, ...], tuple[int, int]]:
    """The steps that are left if the moves to halfwords and to bytes make the last shifts.

    Only rounding shifts go there: GNU as 2.40 encodes VQSHRN as VQRSHRN.
    """
    steps, shifts = epilogue.steps, [0, 0]
    for step in steps:
        shifts.append(step.operand or 0 if step.operation is LaneOp.ROUND_RIGHT else 0)
    before, last = shifts[-2:]
    to_bytes, centred = epilogue.dtype == "int8", epilogue.zero_point == 0
    if to_bytes and centred and 0 < before <= 16 and 0 < last <= 8:
        return steps[:-2], (before, last)
    if (to_bytes or (centred and epilogue.dtype == "int16")) and 0 < last <= 16:
        return steps[:-1], (last, 0)
    return steps, (0, 0)
