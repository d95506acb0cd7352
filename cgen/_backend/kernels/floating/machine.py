"""The operations that a float kernel needs of an instruction set.

A register holds a vector of `lanes` floats, which for a plain FPU is one. The constants are read
as one stream, in order. The machine also keeps the next row pointer, the column, which is a byte
offset into every source row, and the place of the next result.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import ClassVar, NamedTuple

from cgen._backend.kernels.assembly import Assembly
from cgen._backend.kernels.assembly.pointers import Pointer
from cgen._backend.kernels.kernel import Routine
from cgen._backend.kernels.walk import Level
from cgen._base.cores.core import Core

FLOAT_BYTES = 4


class BaseOffset(NamedTuple):
    pointer: str
    offset: int


class Product(NamedTuple):
    total: str
    weight: str
    value: str


class FloatBounds(NamedTuple):
    """The bits of each bound, or None where there is none."""

    low: int | None
    high: int | None


class FloatMachine(ABC):
    name: ClassVar[str]
    lanes: ClassVar[int] = 1
    # The float registers, cheapest to use first. Neighbours can be loaded together.
    registers: ClassVar[tuple[str, ...]]
    # Weights are loaded in batches, which should have this many registers.
    weight_batch: ClassVar[int] = 1
    # Integer registers: pointers into a source row, and those into the constants and the result.
    sources: ClassVar[tuple[str, ...]]
    stream: ClassVar[str]
    result: ClassVar[str]
    # The largest offset of a load or a store.
    reach: ClassVar[int]
    # For inputs that multiply a whole vector: how many neighbours one load brings, and the
    # registers for them, unless they are among `registers`.
    inputs_per_load: ClassVar[int] = 1
    input_registers: ClassVar[tuple[str, ...]] = ()
    # The code that unrolling spends on one `Product`.
    product_bytes: ClassVar[int] = 4

    asm: Assembly

    def __init__(self, core: Core, bounds: FloatBounds) -> None:
        self.bounds = bounds

    @classmethod
    def entry(cls, routine: Routine, used: int) -> Routine:
        """What a layer calls to run a routine that uses the first `used` of `registers`."""
        return routine

    @abstractmethod
    def function(self, used: int) -> AbstractContextManager[None]:
        """An entry point that uses the first `used` of `registers`. The column starts at 0."""

    @abstractmethod
    def stream_second_operand(self) -> None:
        """Points the stream at the second row pointer's row, in place of the constants."""

    @abstractmethod
    def loop(self, times: int, level: Level) -> AbstractContextManager[None]: ...

    @abstractmethod
    def add(self, result: str, pointer: str, amount: int) -> None: ...

    @abstractmethod
    def move_column(self, amount: int) -> None: ...

    @abstractmethod
    def each_row(self, rows: int) -> AbstractContextManager[None]:
        """A loop that points the first of `sources` at the column of each source row."""

    @abstractmethod
    def read_floats(self, registers: Sequence[str]) -> None:
        """Fills neighbouring registers from the stream."""

    @abstractmethod
    def read_bytes(self, registers: Sequence[str]) -> None:
        """Fills them with int8 values from the stream, converted."""

    @abstractmethod
    def load(self, register: str, place: BaseOffset, count: int) -> None:
        """Touches only the first `count` floats, which are at most a vector."""

    @abstractmethod
    def store(self, register: str, place: BaseOffset, count: int) -> None: ...

    def load_inputs(self, registers: Sequence[str], place: BaseOffset) -> None:
        """Loads up to `inputs_per_load` neighbouring floats, each into a register."""
        (register,) = registers
        self.load(register, place, 1)

    @abstractmethod
    def clear(self, registers: Sequence[str]) -> None: ...

    @abstractmethod
    def copy(self, target: str, source: str) -> None: ...

    @abstractmethod
    def update(self, operation: str, target: str, operand: str) -> None:
        """`operation` is "mul" or "add"."""

    @abstractmethod
    def accumulate(self, products: Sequence[Product]) -> None: ...

    @abstractmethod
    def clamp(self, registers: Sequence[str], spare: str) -> None:
        """Applies the bounds. A NaN stays one."""

    def cover(
        self, pointer: Pointer, positions: Sequence[int], span: int = 0, spares: Sequence[str] = ()
    ) -> list[BaseOffset]:
        """The addresses of ascending positions, each with `span` more bytes within reach.

        The pointer moves only if it must. Positions too far apart for it take spare registers.
        """
        reach, unused = self.reach - span, iter(spares)
        if positions[0] < pointer.held or positions[-1] > pointer.held + reach:
            pointer.seek(positions[0], self.add)
        base, addresses = pointer, []
        for position in positions:
            if position > base.held + reach:
                base = Pointer(next(unused), position)
                self.add(base.register, pointer.register, position - pointer.held)
            addresses.append(BaseOffset(base.register, position - base.held))
        return addresses
