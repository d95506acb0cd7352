"""RISC-V vectors (Zve32x) as a vector machine.

A strip has a fixed length, in the smallest register group that holds it at a VLEN of 128, so the
code is right for any VLEN from there. Vectors fill v0 to v23 and factors start at v16. v24 and up
are temporaries, and so are t4 to t6. Only registers that a caller saves are used.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from fractions import Fraction

from cgen._backend.kernels.assembly.pointers import Location, Pointer
from cgen._backend.kernels.packing import tiled, words
from cgen._backend.kernels.vector.machine import Combination, Tap, VectorMachine, used_strips
from cgen._backend.kernels.vector.scaling import LaneOp, LaneStep, VectorEpilogue
from cgen._base.cores.core import Core
from cgen._base.dtypes import Array, integer_range, item_bytes
from cgen._base.numbers import ceil_div, round_up

from ..assembly import ARGUMENTS, RiscV

_LEAST_VLEN = 128
_LARGEST_GROUP = 8
_TEMPORARY, _RAW = "v24", "v28"
_COLUMNS, _WEIGHTS = ("v16", "v20"), "v24"
_LINK, _REST, _LENGTH, _SCALAR = "t0", "t4", "t5", "t6"

_NAMES = {
    LaneOp.ADD: "vadd",
    LaneOp.MULTIPLY: "vmul",
    LaneOp.SHIFT_LEFT: "vsll",
    LaneOp.SHIFT_RIGHT: "vsra",
    LaneOp.ROUND_RIGHT: "vssra",
    LaneOp.HIGH: "vmulh",
    LaneOp.ROUND_HIGH: "vsmul",
}
_SHIFTS = (LaneOp.SHIFT_LEFT, LaneOp.SHIFT_RIGHT, LaneOp.ROUND_RIGHT)
SCALAR_LOADS = {"int8": "lb", "int16": "lh", "int32": "lw"}


def group_size(lanes: int, bits: int) -> int:
    """How many registers hold so many lanes."""
    return 1 << (ceil_div(lanes * bits, _LEAST_VLEN) - 1).bit_length()


class Vectors(RiscV, VectorMachine):
    title, feature = "rvv", "vector"
    registers = (*ARGUMENTS, "t1", "t2", "t3")
    look_back = 0
    widest_copy = _LARGEST_GROUP * _LEAST_VLEN // 8

    def __init__(self, core: Core) -> None:
        VectorMachine.__init__(self, core)
        self._lanes, self._bits = 0, 0
        # What the vector unit is known to be set to: an element width, and a length for copies.
        self._selected: int | None = None
        self._copying: int | None = None
        self._rounds = False

    @contextmanager
    def looping(self, trips: float) -> Iterator[int]:
        self._selected = self._copying = None
        with super().looping(trips) as top:
            yield top

    def place(self, label: int) -> None:
        super().place(label)
        self._selected = self._copying = None

    @contextmanager
    def _frame(self, local_bytes: int) -> Iterator[None]:
        with self.function(local_bytes):
            yield

    def add(self, result: str, source: str, amount: int, temporary: str | None = _SCALAR) -> None:
        super().add(result, source, amount, temporary)

    def add_register(self, result: str, other: str) -> None:
        self(f"add {result}, {result}, {other}")

    def load_next_word(self, register: str, base: str) -> None:
        self.load_word(register, base)
        self.add(base, base, 4)

    def call(self, label: int) -> None:
        self(f"jal {_LINK}, {label}f")
        self._selected = self._copying = None

    @contextmanager
    def subroutine(self, label: int, slot: int) -> Iterator[None]:
        self.place(label)
        yield
        self(f"jr {_LINK}")

    def _type(self, bits: int) -> str:
        """All widths of a strip have the same number of lanes for each register of the widest."""
        group = Fraction(group_size(self._lanes, self._bits) * bits, self._bits)
        multiplier = f"m{group}" if group >= 1 else f"mf{group.denominator}"
        return f"e{bits}, {multiplier}, ta, ma"

    def _set_length(self, length: int) -> None:
        if length < 32:
            self(f"vsetivli zero, {length}, {self._type(self._bits)}")
        else:
            self(f"li {_LENGTH}, {length}", f"vsetvli zero, {_LENGTH}, {self._type(self._bits)}")
        self._selected, self._copying = self._bits, None

    def select(self, bits: int) -> None:
        """Sets the element width, and keeps the length."""
        if self._selected != bits:
            self(f"vsetvli zero, zero, {self._type(bits)}")
            self._selected = bits

    def transfer(self, verb: str, register: str, place: Location, size: int) -> None:
        """A "vle" or "vse" of elements of `size` bytes."""
        pointer = place.pointer
        if not place.increments:
            self.seek(pointer, place.position)
        self(f"{verb}{8 * size}.v {register}, ({pointer.register})")
        if place.increments:
            self.add(pointer.register, pointer.register, size * self._lanes)

    def _with_constant(self, name: str, result: str, source: str, value: int) -> None:
        self(f"{name}.vx {result}, {source}, {self._scalar(value, _SCALAR)}")

    def _splat(self, register: str, value: int) -> None:
        if -16 <= value < 16:
            self(f"vmv.v.i {register}, {value}")
        else:
            self(f"vmv.v.x {register}, {self._scalar(value, _SCALAR)}")

    def copy_width(self, rest: int, whole: int) -> int:
        return min(rest, self.widest_copy)

    def _set_copy_length(self, width: int) -> None:
        self._lanes, self._bits = width, 8
        if self._copying != width:
            self._set_length(width)
            self._copying = width

    def copy(self, target: Location, source: Location, width: int) -> None:
        self._set_copy_length(width)
        self.transfer("vle", "v0", source, 1)
        self.transfer("vse", "v0", target, 1)

    def fill(self, target: Location, value: int, width: int) -> None:
        self._set_copy_length(width)
        self._splat("v0", value)
        self.transfer("vse", "v0", target, 1)

    @staticmethod
    def lanes(count: int, bits: int) -> int:
        """As few strips as can be, and equally long, in whole words of bytes."""
        strips = ceil_div(count * bits, _LARGEST_GROUP * _LEAST_VLEN)
        return round_up(ceil_div(count, strips), 4)

    @staticmethod
    def product_lanes(count: int) -> int:
        return Vectors.lanes(count, 32)

    @staticmethod
    def strip_words(operation: LaneOp, operands: Array, lanes: int) -> Array:
        # The high product with 1 is the sign, and that with 0 is nothing.
        return words(tiled(-operands if operation is LaneOp.ADD_IF_NEGATIVE else operands, lanes))

    @contextmanager
    def strips(self, count: int, lanes: int, bits: int = 32) -> Iterator[None]:
        self._lanes, self._bits = lanes, bits
        strips = ceil_div(count, lanes)
        if strips == 1 or count % lanes == 0:
            self._set_length(min(count, lanes))
            with self.loop(strips, _REST):
                yield
            return
        # Asking for all that is left would give longer strips at a larger VLEN.
        self.constant(_REST, count)
        self.constant(_LENGTH, lanes)
        with self.repeat(strips, "zero", _REST, "blt"):
            whole = self.new_label()
            self(f"bge {_REST}, {_LENGTH}, {whole}f")
            with self.executed(1 / strips):
                self(f"mv {_LENGTH}, {_REST}")
            self.place(whole)
            self(f"vsetvli zero, {_LENGTH}, {self._type(bits)}")
            self._selected = bits
            yield
            self.add(_REST, _REST, -lanes)

    def name(self, vector: int) -> str:
        return f"v{vector * group_size(self._lanes, self._bits)}"

    def _read(self, register: str, source: Location, dtype: str, bits: int) -> None:
        size = item_bytes(dtype)
        widening = bits // (8 * size)
        self.transfer("vle", _RAW if widening > 1 else register, source, size)
        if widening > 1:
            self.select(bits)
            self(f"vsext.vf{widening} {register}, {_RAW}")

    def read(self, vector: int, source: Location, dtype: str) -> None:
        self._read(self.name(vector), source, dtype, self._bits)

    def read_one(self, vector: int, pointer: Pointer, dtype: str) -> None:
        self.select(self._bits)
        self(f"{SCALAR_LOADS[dtype]} {_SCALAR}, 0({pointer.register})")
        self(f"vmv.v.x {self.name(vector)}, {_SCALAR}")

    def read_words(self, vector: int, stream: Pointer) -> None:
        self.read(vector, stream.next, "int32")

    def write(self, vector: int, target: Location, dtype: str) -> None:
        self.transfer("vse", self.name(vector), target, item_bytes(dtype))

    def splat(self, vector: int, value: int) -> None:
        self.select(self._bits)
        self._splat(self.name(vector), value)

    def duplicate(self, vector: int, original: int) -> None:
        registers = group_size(self._lanes, self._bits)
        self(f"vmv{registers}r.v {self.name(vector)}, {self.name(original)}")

    def combine(self, how: Combination, vector: int, other: int) -> None:
        self.select(self._bits)
        self(f"v{how}.vv {self.name(vector)}, {self.name(vector)}, {self.name(other)}")

    def add_multiple(self, vector: int, other: int, factor: int) -> None:
        self.select(self._bits)
        self(f"vmacc.vx {self.name(vector)}, {self._scalar(factor, _SCALAR)}, {self.name(other)}")

    def clamp(self, vector: int, low: int, high: int, dtype: str) -> None:
        for name, bound, limit in zip(("vmax", "vmin"), (low, high), integer_range(dtype)):
            if bound != limit:
                self.select(8 * item_bytes(dtype))
                self._with_constant(name, self.name(vector), self.name(vector), bound)

    def look_up(self, vector: int, indices: int, table: str) -> None:
        self(f"vluxei8.v {self.name(vector)}, ({table}), {self.name(indices)}")

    def _round_halves_up(self) -> None:
        """The calling convention neither sets nor keeps the rounding mode."""
        if not self._rounds:
            self._rounds = True
            with self._hoisted():
                self.comment("csrwi vxrm, 0, which this spelling allows without _zicsr in -march")
                self(".insn i 0x73, 5, zero, zero, 0x00a")

    def apply(self, step: LaneStep, vectors: Sequence[int], stream: Pointer | None = None) -> None:
        operation, value = step.operation, step.operand
        registers = list(map(self.name, vectors))
        self.select(32)
        if operation in (LaneOp.ROUND_HIGH, LaneOp.ROUND_RIGHT):
            self._round_halves_up()
        if operation is LaneOp.ADD_IF_NEGATIVE:
            self._add_if_negative(registers, value, stream)
            return
        if value is None:
            assert stream is not None
            self.transfer("vle", _TEMPORARY, stream.next, 4)
            kind, operand = "vv", _TEMPORARY
        elif operation in _SHIFTS:
            kind, operand = "vi", str(value)
        else:
            kind, operand = "vx", self._scalar(value, _SCALAR)
        self(*(f"{_NAMES[operation]}.{kind} {each}, {each}, {operand}" for each in registers))

    def _add_if_negative(
        self, registers: list[str], value: int | None, stream: Pointer | None
    ) -> None:
        for register in registers:
            if value is None:
                assert stream is not None
                place = stream.next if register == registers[-1] else stream.at(stream.held)
                self.transfer("vle", _TEMPORARY, place, 4)
                self(f"vmulh.vv {_TEMPORARY}, {_TEMPORARY}, {register}")
            else:
                self(f"{'vsrl' if value > 0 else 'vsra'}.vi {_TEMPORARY}, {register}, 31")
            self(f"vadd.vv {register}, {register}, {_TEMPORARY}")

    def finish(
        self, epilogue: VectorEpilogue, targets: Sequence[Location], stream: Pointer | None = None
    ) -> None:
        vectors, bits = range(len(targets)), 8 * item_bytes(epilogue.dtype)
        registers = list(map(self.name, vectors))
        for step in epilogue.steps:
            self.apply(step, vectors, stream)
        # The zero point is added in the narrowest lanes that are wider than the result's.
        for width in (width for width in (32, 16, 8) if width >= bits):
            if width < 32:
                self.select(width)
                self(*(f"vnclip.wi {each}, {each}, 0" for each in registers))
            if epilogue.zero_point and width == min(2 * bits, 32):
                self.select(width)
                zero_point = self._scalar(epilogue.zero_point, _SCALAR)
                self(*(f"vsadd.vx {each}, {each}, {zero_point}" for each in registers))
        for vector, target in enumerate(targets):
            self.clamp(vector, epilogue.low, epilogue.high, epilogue.dtype)
            self.write(vector, target, epilogue.dtype)

    def add_taps(
        self,
        taps: Sequence[Tap],
        weights: Pointer,
        dtype: str,
        padding: int | None,
        *,
        starts: bool,
    ) -> None:
        held: dict[Location | None, str] = {}
        for number, columns in enumerate(taps):
            used = used_strips(columns, padding)
            if not used:
                self.add(weights.register, weights.register, self._lanes)
                continue
            for column in used.values():
                if column in held:
                    continue
                needed = [held[each] for each in columns if each in held]
                factor = next(each for each in _COLUMNS if each not in needed)
                held = {each: held[each] for each in held if held[each] != factor}
                held[column] = factor
                if column:
                    self._read(factor, column, dtype, 16)
                elif padding is not None:
                    self.select(16)
                    self._splat(factor, padding)
            self._read(_WEIGHTS, weights.next, "int8", 16)
            for pixel, column in used.items():
                if starts and number == 0 and pixel < len(columns) - 1:
                    self.duplicate(pixel, len(columns) - 1)
                self.select(16)
                self(f"vwmacc.vv {self.name(pixel)}, {held[column]}, {_WEIGHTS}")

    def dot_products(self, first: str, matrix: str, rows: int, depth: int, sums: str) -> int:
        lanes, pointer = self.lanes(depth, 16), Pointer(matrix)
        self._lanes, self._bits = 1, 32
        self._set_length(1)
        self(*(f"vmv.s.x v{row}, zero" for row in range(rows)))
        with self.strips(depth, lanes, 16):
            self.transfer("vle", "v4", Pointer(first).next, 1)
            for row in range(rows):
                self.transfer("vle", _RAW, pointer.at(row * depth), 1)
                self.select(8)
                self(f"vwmul.vv v8, v4, {_RAW}")
                self.select(16)
                self(f"vwredsum.vs v{row}, v8, v{row}")
            self.seek(pointer, lanes)
        self._lanes, self._bits = 1, 32
        self._set_length(1)
        for row in range(rows):
            self.transfer("vse", f"v{row}", Pointer(sums).next, 4)
        return round_up(depth, lanes)
