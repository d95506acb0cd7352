"""The half of the Helium machine that moves data: frame, constants, loads, stores and copies."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import cycle

from cgen._backend.kernels.assembly.pointers import Location
from cgen._backend.kernels.vector.machine import VectorMachine
from cgen._base.cores.core import Core

from ..thumb import CALLEE_SAVED, REGISTERS, Thumb, address

VECTOR_BYTES = 16
_SIZE_LETTERS = {1: "b", 2: "h", 4: "w"}
# A vector load or store holds an offset of up to so many elements, either way.
_REACH = 127
# The bytes that can be moved without a mask.
_PLAIN_WIDTHS = (1, 4, 8, 16)
# Copies keep clear of the sums that a convolution has yet to store.
_COPY = "q2"


class HeliumMoves(Thumb, VectorMachine):
    registers = REGISTERS[:12]
    look_back = 112
    widest_copy = VECTOR_BYTES

    def __init__(self, core: Core) -> None:
        VectorMachine.__init__(self, core)
        self._spare_vectors = ["q4", "q5", "q6", "q7"]
        self._held_vectors: dict[tuple[int, int], str] = {}
        self._temporaries = cycle(("q2", "q3"))
        # Whether all core registers are taken, and operands are read without moving their stream.
        self._among_sums = False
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
