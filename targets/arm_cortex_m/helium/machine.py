"""Helium as a vector machine. It uses integer instructions only.

A vector of 32-bit lanes is one Q register, or with eight lanes two: the even lanes and the odd
ones, which is how widening products and narrowing moves see a register. Vectors start at q0, and
the registers after those in use are temporaries, as is r12.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import cycle

from cgen._backend.kernels.assembly.pointers import Location, Pointer
from cgen._backend.kernels.packing import tiled, words
from cgen._backend.kernels.vector.machine import Combination, Tap, VectorMachine
from cgen._backend.kernels.vector.scaling import LaneOp, LaneStep, VectorEpilogue
from cgen._base.cores.core import Core
from cgen._base.dtypes import Array, integer_range, item_bytes
from cgen._base.numbers import ceil_div, round_up

from ..thumb import CALLEE_SAVED, LOAD, REGISTERS, Thumb, address
from .taps import FACTORS, LaggingSums

VECTOR_BYTES = 16
_SIZE_LETTERS = {1: "b", 2: "h", 4: "w"}
# A vector load or store holds an offset of up to so many elements, either way.
_REACH = 127
# The bytes that can be moved without a mask.
_PLAIN_WIDTHS = (1, 4, 8, 16)
# Copies keep clear of the sums that a convolution has yet to store.
_COPY = "q2"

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


class Helium(Thumb, VectorMachine):
    title = feature = "helium"
    registers = REGISTERS[:12]
    look_back = 112
    widest_copy = VECTOR_BYTES
    # Narrowing keeps the integer pipe busy, and the same product can add the zero point.
    shifts_by_products = "always"

    def __init__(self, core: Core) -> None:
        VectorMachine.__init__(self, core)
        self._lanes, self._bits = 4, 32
        # Whether loads and stores of the operands must be predicated one by one.
        self._masked = False
        self._spare_vectors = ["q4", "q5", "q6", "q7"]
        self._held_vectors: dict[tuple[int, int], str] = {}
        self._temporaries = cycle(("q2", "q3"))
        # Whether all core registers are taken, and operands are read without moving their stream.
        self._among_sums = False
        self._lagging = LaggingSums(self)
        # How many bytes the mask is known to let through.
        self._mask_bytes: int | None = None

    @contextmanager
    def looping(self, trips: float) -> Iterator[int]:
        self._mask_bytes = None
        with super().looping(trips) as top:
            yield top

    def call(self, label: int) -> None:
        super().call(label)
        self._mask_bytes = None

    @contextmanager
    def _frame(self, local_bytes: int) -> Iterator[None]:
        # One register more than it must, so that the stack stays aligned to doublewords.
        with self.function(saved=("r3", *CALLEE_SAVED)):
            self("vpush {d8-d15}")
            self.add("sp", "sp", -local_bytes)
            yield
            self.add("sp", "sp", local_bytes)
            self("vpop {d8-d15}")

    def add_register(self, result: str, other: str) -> None:
        self(f"add {result}, {result}, {other}")

    def load_next_word(self, register: str, base: str) -> None:
        self.load_words([register], base)

    def reserve_vectors(self, registers: Sequence[str]) -> None:
        """Keeps constants out of these."""
        assert not set(registers) & set(self._held_vectors.values())
        self._spare_vectors = [each for each in self._spare_vectors if each not in registers]

    @property
    def unused_vectors(self) -> list[str]:
        """Those that are neither reserved nor hold a constant so far."""
        return list(self._spare_vectors)

    @contextmanager
    def among_sums(self, lanes: int, temporaries: Sequence[str], *, masked: bool) -> Iterator[None]:
        """For an epilogue that can be mixed with products: it changes no core register."""
        self._lanes, self._bits, self._masked = lanes, 32, masked
        self._temporaries, self._among_sums, self._mask_bytes = cycle(temporaries), True, None
        yield
        self._among_sums = False

    def _splat(self, register: str, value: int, bits: int, scalar: str | None = None) -> None:
        if bits == 8 or 0 <= value < 256:
            self(f"vmov.i{bits} {register}, #{value & 0xFF}")
        elif -256 <= value < 0:
            self(f"vmvn.i{bits} {register}, #{~value}")
        elif self._among_sums and not scalar:
            first, *others = (value & 0xFF << shift for shift in range(0, bits, 8))
            self(f"vmov.i{bits} {register}, #{first}")
            self(*(f"vorr.i{bits} {register}, #{part:#x}" for part in others if part))
        else:
            if scalar:
                self.constant(scalar, value)
            self(f"vdup.{bits} {register}, {scalar or self._scalar(value, 'r12')}")

    def _vector(self, value: int, bits: int) -> str:
        """A register with a constant in all lanes: from the start while there are spare ones."""
        key = (value, bits)
        if key not in self._held_vectors and self._spare_vectors:
            self._held_vectors[key] = self._spare_vectors.pop()
            with self._hoisted():
                self._splat(self._held_vectors[key], value, bits, "r12")
        if key in self._held_vectors:
            return self._held_vectors[key]
        self._splat(temporary := next(self._temporaries), value, bits)
        return temporary

    def _operand(self, value: int, bits: int) -> str:
        """For an instruction that takes either a vector or a scalar."""
        in_scalar = self._spare or value in self._held
        in_vector = self._spare_vectors or (value, bits) in self._held_vectors
        if self._among_sums or (in_vector and not in_scalar):
            return self._vector(value, bits)
        return self._scalar(value, "r12")

    def _address(self, place: Location, size: int, lanes: int) -> str:
        pointer = place.pointer
        if place.increments:
            return f"[{pointer.register}], #{size * lanes}"
        if abs(place.offset) > _REACH * size:
            self.seek(pointer, place.position + self.look_back)
        return address(pointer.register, place.offset)

    def transfer(
        self,
        verb: str,
        register: str,
        place: Location,
        size: int,
        lanes: int,
        *,
        masked: bool = False,
    ) -> None:
        """A "vldr" or "vstr" of `lanes` elements of `size` bytes, signed where it widens."""
        where = self._address(place, size, lanes)
        kind = f"{'s' if verb == 'vldr' else ''}{128 // lanes}"
        if masked:
            self("vpst")
        self(f"{verb}{_SIZE_LETTERS[size]}{'t' * masked}.{kind} {register}, {where}")

    def reach(self, *, words: bool) -> int:
        """How many bytes a pointer may be from a whole vector, either way."""
        return (_REACH * (4 if words else 1)) // VECTOR_BYTES * VECTOR_BYTES

    def load_vector(
        self,
        register: str,
        place: Location,
        size: int,
        lanes: int,
        *,
        aligned: bool,
        moves: bool = False,
    ) -> None:
        """Like `transfer`, but reads words if they are `aligned`, since their offsets go further.

        If it `moves`, the pointer is left at the place.
        """
        if aligned and size * lanes == VECTOR_BYTES and place.offset % 4 == 0:
            size = lanes = 4
        where = self._address(place, size, lanes) + "!" * (moves and place.offset != 0)
        self(f"vldr{_SIZE_LETTERS[size]}.s{128 // lanes} {register}, {where}")
        if moves:
            place.pointer.held = place.position

    def copy_width(self, rest: int, whole: int) -> int:
        if whole < VECTOR_BYTES:
            return whole
        return next((width for width in _PLAIN_WIDTHS if width >= rest), VECTOR_BYTES)

    def copy(self, target: Location, source: Location, width: int) -> None:
        if width == 1:
            self(f"ldrb r12, {self._address(source, 1, 1)}")
            self(f"strb r12, {self._address(target, 1, 1)}")
        else:
            self._move_bytes("vldr", source, width)
            self._move_bytes("vstr", target, width)

    def fill(self, target: Location, value: int, width: int) -> None:
        if width == 1:
            self.constant("r12", value & 0xFF)
            self(f"strb r12, {self._address(target, 1, 1)}")
        else:
            self._splat(_COPY, value, 8)
            self._move_bytes("vstr", target, width)

    def _move_bytes(self, verb: str, place: Location, width: int) -> None:
        masked = width not in _PLAIN_WIDTHS
        if masked and self._mask_bytes != width:
            self.constant("r12", width)
            self("vctp.8 r12")
            self._mask_bytes = width
        self.transfer(verb, _COPY, place, 1, VECTOR_BYTES if masked else width, masked=masked)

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

    @contextmanager
    def predicated_loop(self, count: int, lanes: int) -> Iterator[None]:
        """A low-overhead loop, in whose last turn no instruction touches the lanes past `count`."""
        self.constant("lr", count)
        self(f"dlstp.{128 // lanes} lr, lr")
        with self.looping(ceil_div(count, lanes)) as top:
            yield
            self(f"letp lr, {top}b")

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
        return [f"q{vector * count + part}" for part in range(count)]

    def _strip(self, verb: str, register: str, place: Location, dtype: str) -> None:
        self.transfer(verb, register, place, item_bytes(dtype), self._lanes, masked=self._masked)

    def read(self, vector: int, source: Location, dtype: str) -> None:
        self._strip("vldr", f"q{vector}", source, dtype)

    def read_one(self, vector: int, pointer: Pointer, dtype: str) -> None:
        self(f"{LOAD[dtype]} r12, [{pointer.register}]", f"vdup.32 q{vector}, r12")

    def read_words(self, vector: int, stream: Pointer) -> None:
        for part in self._parts(vector):
            self.transfer("vldr", part, stream.next, 4, 4)

    def write(self, vector: int, target: Location, dtype: str) -> None:
        self._strip("vstr", f"q{vector}", target, dtype)

    def splat(self, vector: int, value: int) -> None:
        self._splat(f"q{vector}", value, self._bits)

    def duplicate(self, vector: int, original: int) -> None:
        self(*(f"vmov {to}, {of}" for to, of in zip(self._parts(vector), self._parts(original))))

    def combine(self, how: Combination, vector: int, other: int) -> None:
        self(f"{_COMBINATIONS[how]}{self._bits} q{vector}, q{vector}, q{other}")

    def add_multiple(self, vector: int, other: int, factor: int) -> None:
        self(f"vmla.s32 q{vector}, q{other}, {self._scalar(factor, 'r12')}")

    def clamp(self, vector: int, low: int, high: int, dtype: str) -> None:
        bits = 8 * item_bytes(dtype)
        for name, bound, limit in zip(("vmax", "vmin"), (low, high), integer_range(dtype)):
            if bound != limit:
                self(f"{name}.s{bits} q{vector}, q{vector}, {self._vector(bound, bits)}")

    def look_up(self, vector: int, indices: int, table: str) -> None:
        self(f"vldrb.u8 q{vector}, [{table}, q{indices}]")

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
            used = {
                pixel: each for pixel, each in enumerate(columns) if each or padding is not None
            }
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
