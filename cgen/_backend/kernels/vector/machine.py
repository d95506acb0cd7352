"""What the shared generators need from a vector unit.

Work goes strip by strip, a fixed number of lanes at a time; a last, shorter strip touches no memory
past its end. Vectors are numbered. Vectors 0 and 1 always exist.
"""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from itertools import cycle
from typing import ClassVar, Literal

from cgen._backend.kernels.assembly import CountingAssembly
from cgen._backend.kernels.assembly.code import Region
from cgen._backend.kernels.assembly.pointers import Location, Pointer
from cgen._backend.kernels.vector.scaling import LaneOp, LaneStep, Products, VectorEpilogue
from cgen._base.cores.core import Core
from cgen._base.dtypes import Array

Combination = Literal["add", "sub", "mul", "max"]
# For each pixel of a tile, the strip that one tap of a depthwise window reads. None is padding.
Tap = tuple[Location | None, ...]
# The most dot products that are taken together.
DOT_ROWS = 4
ROW_REGISTERS = (4, 6, 7)


def used_strips(tap: Tap, padding: int | None) -> dict[int, Location | None]:
    """By their pixels. Without `padding`, those outside the image are left out."""
    return {pixel: strip for pixel, strip in enumerate(tap) if strip or padding is not None}


class VectorMachine(CountingAssembly):
    # The start of its kernels' names.
    title: ClassVar[str]
    feature: ClassVar[str]
    # At least 11 for a generator's own use, beginning with the four arguments.
    registers: ClassVar[tuple[str, ...]]
    # A pointer that is this far ahead of its first access reaches the most without moving.
    look_back: ClassVar[int]
    # The most that `copy` and `fill` take.
    widest_copy: ClassVar[int]
    # In depthwise layers.
    shifts_by_products: ClassVar[Products] = "if shorter"

    def __init__(self, core: Core) -> None:
        super().__init__(core, self.feature)
        self._spare: list[str] = []
        self._held: dict[int, str] = {}
        self._start = Region(1)

    @contextmanager
    def kernel(self, used: int, local_bytes: int = 0) -> Iterator[None]:
        """A whole routine. The `registers` after the first `used` are left to hold constants."""
        self._spare = list(self.registers[used:])
        with self._frame(local_bytes):
            self._start = self.gap()
            yield

    def _hoisted(self) -> AbstractContextManager[None]:
        """What is emitted within goes to the start of the routine."""
        return self.writing(self._start)

    def _scalar(self, value: int, temporary: str) -> str:
        """A register that holds a constant: from the start while there are spare ones."""
        if value not in self._held and self._spare:
            self._held[value] = self._spare.pop()
            with self._hoisted():
                self.constant(self._held[value], value)
        if value in self._held:
            return self._held[value]
        self.constant(temporary, value)
        return temporary

    def seek(self, pointer: Pointer, offset: int) -> None:
        pointer.seek(offset, self.add)

    @contextmanager
    def advancing(self, times: int, counter: str, step: int, *pointers: Pointer) -> Iterator[None]:
        """A loop in which offsets from the pointers count from `step` bytes further each time."""
        starts = [pointer.held for pointer in pointers]
        with self.loop(times, counter):
            yield
            for pointer, start in zip(pointers, starts):
                if times > 1:
                    self.seek(pointer, start + step)
                    pointer.held = start + times * step

    def each_row(
        self, rows: int, table: str, column: str, *, rolled: bool, apart: bool = False
    ) -> Iterator[Pointer]:
        """Points at a column of each row in turn. Rolled, the body is emitted only once.

        The column's register is `look_back` ahead. This uses the `ROW_REGISTERS`. Unrolled
        rows share the first, unless they are kept `apart`.
        """
        registers = [self.registers[index] for index in ROW_REGISTERS]
        if not rolled or rows == 1:
            for index, row in zip(range(rows), cycle(registers if apart else registers[:1])):
                self.load_word(row, table, 4 * index)
                self.add_register(row, column)
                yield Pointer(row, self.look_back)
            return
        row, cursor, counter = registers
        self.add(cursor, table, 0)
        with self.loop(rows, counter):
            self.load_next_word(row, cursor)
            self.add_register(row, column)
            yield Pointer(row, self.look_back)

    def overlap_strips(self, strips: int, lanes: int, strip: Callable[[], None]) -> int:
        """Takes some of so many whole strips of 32-bit lanes, and returns how many.

        Neighbours get other registers for vectors 0 and 1, so that none waits for its own results.
        """
        return 0

    # Scalar code.

    @abstractmethod
    def _frame(self, local_bytes: int) -> AbstractContextManager[None]: ...

    @abstractmethod
    def add_register(self, result: str, other: str) -> None: ...

    @abstractmethod
    def load_next_word(self, register: str, base: str) -> None: ...

    @abstractmethod
    def call(self, label: int) -> None:
        """Calls a subroutine further down."""

    @abstractmethod
    def subroutine(self, label: int, slot: int) -> AbstractContextManager[None]:
        """It may keep its return address in a local word."""

    # Bytes, outside any strip.

    @abstractmethod
    def copy_width(self, rest: int, whole: int) -> int:
        """The bytes to move next, at most `whole`. More than `rest` overlaps what went before."""

    @abstractmethod
    def copy(self, target: Location, source: Location, width: int) -> None: ...

    @abstractmethod
    def fill(self, target: Location, value: int, width: int) -> None: ...

    # Strips.

    @staticmethod
    @abstractmethod
    def lanes(count: int, bits: int) -> int:
        """How many lanes of so many bits a strip should have, for `count` elements in all."""

    @staticmethod
    @abstractmethod
    def product_lanes(count: int) -> int:
        """The same, for 32-bit sums of factors."""

    @staticmethod
    @abstractmethod
    def strip_words(operation: LaneOp, operands: Array, lanes: int) -> Array:
        """A step's operands for each channel, as it reads them: `[strips, lanes]` words."""

    @abstractmethod
    def strips(self, count: int, lanes: int, bits: int = 32) -> AbstractContextManager[None]: ...

    @abstractmethod
    def read(self, vector: int, source: Location, dtype: str) -> None:
        """Loads a strip, and widens it to the lanes."""

    @abstractmethod
    def read_one(self, vector: int, pointer: Pointer, dtype: str) -> None:
        """Loads one element into all lanes."""

    @abstractmethod
    def read_words(self, vector: int, stream: Pointer) -> None:
        """Loads the next `strip_words`."""

    @abstractmethod
    def write(self, vector: int, target: Location, dtype: str) -> None:
        """Stores a strip whose lanes are as wide as the type."""

    @abstractmethod
    def splat(self, vector: int, value: int) -> None: ...

    @abstractmethod
    def duplicate(self, vector: int, original: int) -> None: ...

    @abstractmethod
    def combine(self, how: Combination, vector: int, other: int) -> None: ...

    @abstractmethod
    def add_multiple(self, vector: int, other: int, factor: int) -> None: ...

    @abstractmethod
    def clamp(self, vector: int, low: int, high: int, dtype: str) -> None:
        """For lanes that are as wide as the type."""

    @abstractmethod
    def look_up(self, vector: int, indices: int, table: str) -> None:
        """Bytes from a table, by the unsigned bytes of another vector."""

    @abstractmethod
    def apply(
        self, step: LaneStep, vectors: Sequence[int], stream: Pointer | None = None
    ) -> None: ...

    @abstractmethod
    def finish(
        self, epilogue: VectorEpilogue, targets: Sequence[Location], stream: Pointer | None = None
    ) -> None:
        """Scales and stores the first vectors, one for each target."""

    @abstractmethod
    def add_taps(
        self,
        taps: Sequence[Tap],
        weights: Pointer,
        dtype: str,
        padding: int | None,
        *,
        starts: bool,
    ) -> None:
        """Adds to each pixel's vector its strips, each times the next strip of int8 weights.

        A tap outside the image reads `padding`, or with None is left out.
        If it `starts`, all pixels begin with what the last one's vector holds.
        """

    @abstractmethod
    def dot_products(self, first: str, matrix: str, rows: int, depth: int, sums: str) -> int:
        """Of an int8 row with each row of a matrix, in strips of its own.

        The matrix's register is `look_back` ahead. It stores words at `sums` and moves that on,
        and returns how far it has moved the other two. It may use registers 6, 8 and 10.
        """
